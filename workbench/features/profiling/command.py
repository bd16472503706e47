"""Profiles anything that can be run under a tool: a launch, a host function's call or a program."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from workbench.analysis.code import Code
from workbench.analysis.stalls import SampledCode, Stalls
from workbench.common.notices import notify
from workbench.errors import ArgumentError, Error, NoDeviceError, ToolNotFoundError
from workbench.features.advice.choosing import Names, choose_kernels
from workbench.features.advice.running import findings_for
from workbench.features.profiling.collectors import cupti_collector, nsight_collector
from workbench.features.profiling.collectors.collection import Collected, CountersForbidden, NeedsNsight, Target
from workbench.features.profiling.counting import count_launch
from workbench.features.profiling.kernel_profile import KernelProfile, RankedFinding, figures_of, profile_of
from workbench.features.profiling.launched import code_of
from workbench.features.profiling.plan import Plan, plan_for
from workbench.features.profiling.result import CountedProfile, Profile
from workbench.features.profiling.stalls import FEW_SAMPLES, too_brief
from workbench.features.profiling.view import DryRun, ProfileView
from workbench.formats.binaries import sections
from workbench.formats.binaries.elf import Elf
from workbench.formats.kernels import KernelInfo
from workbench.formats.reports.ncu_report import Result
from workbench.runtime.executors.choosing import would_use_cpu
from workbench.views.progress import Progress

_SAMPLED = 20e-6  # a kernel that takes this many seconds is sure to be sampled
_CPU_SECONDS = 10.0  # a launch that was sized for a GPU can take the CPU hours


def profile(
    target: Target, analyses: Names, kernels: Names, dry_run: bool, timeout: float | None, metrics: Names = None
) -> Profile | CountedProfile | DryRun:
    if timeout is not None and (
        isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf
    ):
        raise ArgumentError(f"The timeout must be a positive number of seconds, not {timeout!r}.")
    plan = plan_for(analyses, metrics, target.code.arch, _may_use_tensor_cores(target))
    candidates = [target.launch[0]] if target.launch else target.code.all_kernels
    named = choose_kernels(candidates, kernels) if kernels is not None or target.launch else None
    outline = DryRun(target.label, None if named is None else tuple(kernel.name for kernel in named), plan)
    if dry_run:
        return outline
    if would_use_cpu(target.call.executor if target.call else None):
        if target.call is None or target.launch is None:
            raise NoDeviceError(
                f"Profiling {'a host function' if target.call else 'a program'} needs a GPU. The CPU counts one launch "
                "at a time: use kernel[grid, block].bind(...).profile(), or %cuda_profile kernel[grid, block](...)."
            )
        if plan.metrics:
            raise NoDeviceError("Nsight Compute's metrics need a GPU. Leave them out to get the CPU's own counts.")
        return CountedProfile(*count_launch(target.call, target.code, plan, timeout))
    target.check()
    target.code.start_disassembly()
    progress, symbols = Progress(), [each.symbol for each in named or ()]
    try:
        with _time_limit(target, timeout):
            collected = _collect(target, plan, symbols, timeout, progress)
    except (ToolNotFoundError, CountersForbidden) as error:
        return _without_counters(target, outline, named or candidates, str(error), timeout)

    def report() -> bytes:
        if collected.report:
            return collected.report
        notify(f"Running {target.label} again under Nsight Compute, on its arrays as they are now, for the report.")
        with _time_limit(target, timeout):
            return nsight_collector.collect(target, plan, symbols, timeout, Progress()).report

    device = next((each.texts.get("device__attribute_display_name") for each in collected.results), None)
    return profile_of_collected(target, outline, collected, device or "the GPU", progress, report)


def _collect(target: Target, plan: Plan, named: Sequence[str], timeout: float | None, progress: Progress) -> Collected:
    """CUPTI is much the quicker, but cannot be put into a program."""
    notes = []
    try:
        if target.call:
            return cupti_collector.collect(target, plan, named, timeout, progress)
    except NeedsNsight as reason:
        notes.append(f"Nsight Compute made this profile, because {reason}.")
        target.code.tools.require("ncu", f"{reason}, so profiling")
    collected = nsight_collector.collect(target, plan, named, timeout, progress)
    return collected._replace(notes=[*collected.notes, *notes])


@contextlib.contextmanager
def _time_limit(target: Target, timeout: float | None) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise Error(
            f"The profile of {target.label} did not end within {timeout:g} s. A kernel runs once for each pass "
            "of counters, so choose fewer analyses or give a longer timeout."
        ) from None


def profile_of_collected(
    target: Target | None,
    outline: DryRun,
    collected: Collected,
    device: str,
    progress: Progress,
    report: Callable[[], bytes] | None = None,
) -> Profile:
    """A Python call has no target, and no report."""
    notes = list(collected.notes)
    with progress.part("analysing"):
        profiles, code = _kernel_profiles(collected, outline.plan, target, notes)
    view = ProfileView(outline.subject, device, profiles, collected.times, progress.timings, notes, collected.problem)
    return Profile(replace(view, launched=collected.launched), outline, code, next(iter(code.stalls), None), report)


def _may_use_tensor_cores(target: Target) -> bool:
    """Their counters cost passes. Only a launch whose whole PTX is at hand can be seen not to need them."""
    is_whole = target.launch and target.code.ptx and not (target.call and target.call.callee.compiled.build.objects)
    return not is_whole or bool(re.search(r"\.mma|\bmma\.", target.code.ptx or ""))


def _without_counters(
    target: Target, outline: DryRun, kernels: Sequence[KernelInfo], problem: str, timeout: float | None
) -> Profile:
    """The static advice, and for one launch, the CPU's counts if it can run the kernel in time."""
    block, shared_bytes = (target.launch[1].block, target.launch[1].shared_bytes) if target.launch else (None, 0)
    found = findings_for(target.code, kernels, outline.plan.static, block=block, shared_bytes=shared_bytes)
    view = ProfileView(target.label, "", problem=problem, unmeasured=[RankedFinding(**vars(each)) for each in found])
    code, counted = target.code, None
    if target.call and target.launch:
        try:
            counted, code = count_launch(target.call, code, outline.plan, timeout or _CPU_SECONDS)
        except Error as error:
            view = replace(view, notes=[f"The CPU could not count this launch instead. {error}"])
    return Profile(view, outline, code, kernels[0].symbol if kernels else None, counted=counted)


def _kernel_profiles(
    collected: Collected, plan: Plan, target: Target | None, notes: list[str]
) -> tuple[list[KernelProfile], SampledCode]:
    """Gives each kernel's profile, and the code for the inspector, which is the first kernel's that has any."""
    own, results = target.code if target else Code("the call"), collected.results
    launched = {each.symbol: each for each in collected.launched}

    @functools.cache
    def reported(cubin: bytes) -> Code:
        return replace(own, ptx=None, cubin=cubin, symbols=None, kernels=None, rebuilder=None)

    def code_for(result: Result) -> Code | None:
        if target and (target.launch or _is_in(own, result)):
            return own
        if not _has_lines(result):
            return None
        return reported(result.binary.cubin) if target else code_of(launched[result.symbol])

    kernels = []
    stalls: dict[Code, dict[str, Stalls]] = {}
    for result in results:
        code = code_for(result)
        if code is None:
            kernel = figures_of(result, plan)
            notes.append(
                f"{kernel.name[:200]} has no line information, as a library's kernels do, so it gets no advice."
            )
        else:
            kernel, stalls.setdefault(code, {})[result.symbol] = profile_of(result, plan, code)
        if (code and kernel.stalls and not kernel.stalled_lines) or (not kernel.stalls and kernel.seconds > _SAMPLED):
            notes.append(f"The profiler could not place the stall samples of {kernel.name[:200]}.")
        elif sum(kernel.stalls.values()) < FEW_SAMPLES:
            notes.append(too_brief(kernel.name[:200]))
        kernels.append(kernel)
    given = {name for each in results[:1] for name in (*each.totals, *each.texts)}
    if absent := [name for name in plan.counters.kernel if given and name not in given]:
        notes.append(f"This GPU did not give: {', '.join(absent)}.")
    return kernels, SampledCode.of(*next(iter(stalls.items()), (own, {})))


def _is_in(code: Code, result: Result) -> bool:
    """Whether the kernel that ran is in this code. A program is built separately, so its SASS may differ."""
    text = sections.contents_of(code.elf, f".text.{result.symbol}") if code.elf else b""
    ran = result.binary.cubin
    return bool(text) and (not ran or text == sections.contents_of(Elf(ran), f".text.{result.symbol}"))


def _has_lines(result: Result) -> bool:
    return bool(result.binary.cubin and sections.contents_of(Elf(result.binary.cubin), ".debug_line"))
