"""Says where a launch went wrong. On a GPU that takes a replay under compute-sanitizer; the CPU knows at once."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.analysis.cpu_findings import Describer
from workbench.analysis.findings import Finding, assertion_finding, findings_of
from workbench.analysis.memory import PADDING, describe_overrun, spans_of
from workbench.api.code.compiled import Compiled
from workbench.common.notices import notify
from workbench.config import settings
from workbench.errors import Error, KernelFault, NoDeviceError
from workbench.formats.reports.sanitizer import read_report
from workbench.interpreter.outcome import CannotRun
from workbench.runtime.bounds import schedule
from workbench.runtime.executors.choosing import gpu_for
from workbench.runtime.executors.protocol import PreparedLaunch
from workbench.runtime.executors.replay import replay
from workbench.runtime.model.failures import CpuRun, LaunchFailure
from workbench.runtime.sanitizer import sanitizer_command
from workbench.views.findings import notify_of, place_of

if TYPE_CHECKING:
    from workbench.api.launches.checked import CheckedLaunch

_MOST_WAITS = 5
_AFTERMATH = "Host arrays are as they were. Device arrays may have been partly written. The next launch will work."


def describer(compiled: Compiled, launch: PreparedLaunch, run: CpuRun) -> Describer:
    paths = [each.path for each in launch.image.ptx()]
    return Describer(compiled.source, spans_of(launch.regions, run.addresses), launch.arguments.null_pointers, paths)


def warn(compiled: Compiled, launch: PreparedLaunch, run: CpuRun | None) -> None:
    """Shows what the CPU found in a launch that still ran to its end."""
    if run and run.outcome.warnings:
        notify_of(launch.function.name, describer(compiled, launch, run).findings(run.outcome.warnings))


@contextlib.contextmanager
def explained(
    compiled: Compiled, launch: PreparedLaunch, on_copies: bool = False, checked: CheckedLaunch | None = None
) -> Iterator[None]:
    """Turns what an executor raises into the user's error."""
    try:
        yield
    except LaunchFailure as failure:
        raise explain(compiled, launch, failure, on_copies, checked) from None
    except KeyboardInterrupt:
        if checked and (lines := _waiting_lines(checked)):
            notify("\n".join([f"{launch.function.name} was interrupted.", *lines]))
        raise
    except CannotRun as refusal:
        written = next((each.path for each in launch.image.ptx() if each.path and not refusal.frames), None)
        place = compiled.source.locate([(written, refusal.ptx_line)] if written else refusal.frames)
        headline = f"{launch.function.name} needs a GPU: the CPU cannot run {refusal.what}."
        raise NoDeviceError("\n".join([headline, *place_of(Finding("", "", *place))])) from None


def _waiting_lines(checked: CheckedLaunch) -> list[str]:
    waits = checked.where_waiting()[:_MOST_WAITS]
    return [line for each in waits for line in (f"Threads were {each.message}", *place_of(each))]


def replay_under(
    tool: str, compiled: Compiled, launch: PreparedLaunch, timeout: float | None, unfilled: frozenset[int] = frozenset()
) -> tuple[list[Finding], str | None]:
    """The tool's findings, and what the kernel did if it faulted."""
    gpu, sanitizer = gpu_for(launch), compiled.toolchain.require("compute-sanitizer", "Checking a launch")
    command = sanitizer_command(sanitizer, tool, PADDING)
    try:
        run = replay(command, gpu, launch.image, launch.spec, launch.regions, timeout, unfilled)
    except TimeoutError:
        raise Error(f"The replay under {tool} did not end within {timeout:g} s.") from None
    report = read_report(run.output)
    if report.failure:
        raise Error(f"compute-sanitizer could not check the launch: {report.failure}")
    spans = spans_of(launch.regions, run.addresses)
    return findings_of(tool, report.records, compiled.source, spans, launch.arguments.null_pointers), run.failure


def explain(
    compiled: Compiled,
    launch: PreparedLaunch,
    failure: LaunchFailure,
    on_copies: bool = False,
    checked: CheckedLaunch | None = None,
) -> KernelFault:
    schedule.note_fault()
    what, argument = failure.what, None
    if failure.overrun:
        what, argument = describe_overrun(failure.overrun, launch.regions[failure.overrun.region])
    finding, note = assertion_finding(failure.output, compiled.source), None
    if failure.place:
        finding = Finding("assert", what, *compiled.source.locate([failure.place]))
    if (run := failure.on_cpu) and run.outcome.fault:
        finding = describer(compiled, launch, run).finding(run.outcome.fault)
        finding = replace(finding, message=what) if failure.timed_out else finding
    if checked and failure.report:
        finding = checked.fault(failure.report)
    if finding is None and failure.replayable:
        finding, note = _first_finding(compiled, launch, argument)
    details = place_of(finding) if finding else []
    if checked and failure.timed_out:
        details += _waiting_lines(checked)
    if finding and failure.overrun:
        details.append(f"That thread {finding.message}.")
    elif finding:
        what, argument = finding.message, finding.argument
    from workbench.formats.ptx.usage import reads_environment_registers, uses_dynamic_shared

    # grid.sync() finds its workspace through these registers, and traps if the launch gave it none.
    spec = launch.spec
    if "trap" in what and not (spec.call or spec.geometry.cooperative) and reads_environment_registers(compiled.ptx):
        details.append("If it calls grid.sync(), launch it with .configure(grid, block, cooperative=True).")
    ptx = compiled.build.output.ptx
    if not (spec.call or spec.geometry.shared_bytes) and uses_dynamic_shared(ptx, spec.symbol):
        details.append(
            "Its `extern __shared__` array has no room, as the launch gives it 0 bytes. "
            "Give its size: [grid, block, shared_bytes]."
        )
    aftermath = "It ran on copies, so its arrays are as they were." if on_copies or failure.on_cpu else _AFTERMATH
    fault = KernelFault(
        "\n".join([f"{launch.function.name} {what}.", *details, *filter(None, [note, aftermath, failure.losses])])
    )
    fault.argument = argument
    if finding:
        fault.line, fault.thread, fault.block = finding.line, finding.thread, finding.block
    return fault


def _first_finding(
    compiled: Compiled, launch: PreparedLaunch, argument: str | None
) -> tuple[Finding | None, str | None]:
    if launch.arguments.process_bound:
        return (None, f"No line is known: {launch.arguments.process_bound[0]}, so the launch cannot be replayed.")
    try:
        findings, _ = replay_under("memcheck", compiled, launch, settings.replay_timeout)
    except Error as error:
        return None, f"No line is known. {error}"
    if not findings:
        return None, (
            "No line is known: a replay under compute-sanitizer did not fault. The fault may depend on timing, "
            "on memory outside the arguments, or on data that the launch overwrote."
        )
    return min(findings, key=lambda finding: finding.argument != argument), None
