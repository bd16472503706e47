"""Collects a plan's counters with Nsight Compute, after a first run that finds the hottest kernels if need be."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from workbench.features.profiling.collectors import nsight
from workbench.features.profiling.collectors.collection import Collected, KernelTime, Target, never_launched
from workbench.features.profiling.collectors.nsight import Runner, Session
from workbench.features.profiling.plan import HOTTEST, Plan
from workbench.formats.reports.ncu_report import DURATION, Result, read_report
from workbench.process.scratch import ScratchFolder
from workbench.views.progress import Progress


def collect(target: Target, plan: Plan, named: Sequence[str], timeout: float | None, progress: Progress) -> Collected:
    """`named` are the symbols of the kernels to profile. With none, the hottest are profiled."""
    ncu = target.code.tools.require("ncu", "Profiling")

    def run(tool: Sequence[str]) -> str:
        return target.run(tool, timeout)

    with ScratchFolder("profile") as folder:
        times, notes = ([], []) if named else _kernel_times(target, ncu, folder, run, progress)
        symbols = named or [kernel.symbol for kernel in times[:HOTTEST]]
        session = Session(ncu, folder / "counters")
        with progress.part("collecting counters", session.status):
            sources = {path: source.text for path, source in target.code.sources.items() if source.text}
            command = session.prepare(*plan.counters, sources)
            report = session.run(run, command if target.launch else command + nsight.first_launches(symbols))
        with progress.part("reading the report"):
            results = _longest_launches(read_report(report), symbols)
        if not results:
            raise session.empty_profile_error()
        notes += never_launched(symbols, {result.symbol for result in results})
        if session.exit_code:
            notes.append(f"Under the profiler, {target.label} exited with {session.exit_code}.")
    if named:
        results.sort(key=lambda result: -result.totals[DURATION])
    # ncu only warns of a name that it does not know. One that it knows can also lack a value, as 0 / 0 does.
    given = {name for result in results for name in (*result.totals, *result.texts)}
    if absent := [name for name in plan.metrics if name not in given]:
        nsight.check_metrics(ncu, absent)
    return Collected(results, times, notes, report=report)


def _kernel_times(
    target: Target, ncu: Path, folder: Path, run: Runner, progress: Progress
) -> tuple[list[KernelTime], list[str]]:
    """Each kernel's time, the hottest first, and notes on how it was taken."""
    notes = []
    if nsys := target.code.tools.find("nsys") or shutil.which("nsys"):
        with progress.part("timing with Nsight Systems"):
            if times := nsight.times_by_nsys(Path(nsys), folder, run):
                return times, []
        notes.append("Nsight Systems saw no kernel, so Nsight Compute timed them.")
    session = Session(ncu, folder / "times")
    with progress.part("timing the kernels", session.status):
        times = nsight.times_by_ncu(session, run)
    if sum(each.launches for each in times) >= nsight.MOST_TIMED:
        notes.append(f"Only the first {nsight.MOST_TIMED:,} launches were timed. Name any later kernels.")
    return times, notes


def _longest_launches(results: Sequence[Result], symbols: Sequence[str]) -> list[Result]:
    timed = sorted((each for each in results if each.totals.get(DURATION)), key=lambda each: each.totals[DURATION])
    longest = {each.symbol: each for each in timed}
    return [longest[symbol] for symbol in symbols if symbol in longest]
