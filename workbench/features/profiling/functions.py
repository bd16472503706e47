"""`workbench.profile`: the kernels that any Python call launches, whoever wrote them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from workbench.analysis.kernel_names import is_named, unknown_kernel
from workbench.api.handles.module import Module
from workbench.api.launches.brackets import Configured, Launchable
from workbench.api.launches.launch import Launch
from workbench.config import settings
from workbench.errors import ArgumentError, ToolNotFoundError
from workbench.features.advice.choosing import Names, split_names
from workbench.features.profiling.collectors import cupti_collector
from workbench.features.profiling.collectors.collection import Collected, CountersForbidden, NeedsNsight
from workbench.features.profiling.command import profile_of_collected
from workbench.features.profiling.launched import LaunchedKernel, launched_in
from workbench.features.profiling.plan import plan_for
from workbench.features.profiling.view import DryRun
from workbench.features.timing.command import default_name
from workbench.runtime.arguments.scalars import describe
from workbench.runtime.cupti.profiler import profiler
from workbench.runtime.executors import guarded
from workbench.runtime.gpu import devices, driver
from workbench.runtime.timing.bench import exclusive_use
from workbench.views.progress import Progress


def profile(
    function: Callable[[], object] | Launch | Module,
    analyses: Names = None,
    *,
    kernels: Names = None,
    metrics: Names = None,
    dry_run: bool = False,
) -> Any:
    """List the kernels that a function launches, and profile the three that take the most time.

    The function is called five times in this process, or four if no analysis needs counts of instructions.

    analyses, metrics: as for `launch.profile`.
    kernels: the names of the kernels to profile, in place of the hottest.
    """
    if isinstance(function, Launch | Module):
        return function.profile(analyses, kernels=kernels, metrics=metrics, dry_run=dry_run)
    if isinstance(function, Launchable | Configured) or not callable(function):
        raise ArgumentError(
            f"Cannot profile {describe(function)}. Give a function that takes no arguments, as in lambda: model(x), "
            "or a launch, as in kernel[grid, block].bind(...)."
        )
    return profile_call(function, default_name(function), analyses, kernels, metrics, dry_run)


def profile_call(
    function: Callable[[], object],
    label: str,
    analyses: Names,
    kernels: Names,
    metrics: Names,
    dry_run: bool,
    is_warm: bool = False,
) -> Any:
    """`is_warm` says that the function has just been called."""
    named = None if kernels is None else tuple(split_names(kernels, "kernels", ""))
    plan = plan_for(analyses, metrics, None if driver.absence() else devices.device().arch)
    if dry_run:
        return DryRun(label, named, plan)
    driver.require_for_times("Profiling a Python call")
    gpu, progress = devices.device(), Progress()
    try:
        measuring = profiler(cupti_collector.usable_cupti(), gpu.ordinal)
        if not is_warm:
            function()  # it may compile or tune, and our own launches are guarded and checked this once
        with _in_this_process(label, gpu), cupti_collector.explained():
            with progress.part("timing the kernels"):
                launched = launched_in(measuring.trace(function))
            symbols = _symbols_of(named or (), launched)
            try:
                with progress.part("collecting counters"), cupti_collector.explained():
                    cupti_collector.check_metrics(measuring.unknown(cupti_collector.beyond_the_launch(plan)))
                    measure = functools.partial(measuring.measure_call, function)
                    collected = cupti_collector.measured_kernels(launched, symbols, plan, gpu, measure)
            except CountersForbidden as error:
                collected = Collected((), (), (), launched, str(error))
            finally:
                measuring.detach()  # or it would slow every later launch
    except NeedsNsight as reason:
        raise ToolNotFoundError(
            f"{reason}, and Nsight Compute cannot profile a call in this process. Run `workbench doctor`."
        ) from None
    return profile_of_collected(None, DryRun(label, named, plan), collected, gpu.name, progress)


@contextlib.contextmanager
def _in_this_process(label: str, gpu: devices.Device) -> Iterator[None]:
    """CUPTI sees only this process, so our own launches are direct for now."""
    executor, latest = settings.executor, guarded.latest_launch()
    try:
        settings.executor = "direct" if executor == "guarded" else executor
        with exclusive_use(gpu), devices.Current(gpu.ordinal):
            yield
    except driver.DriverError as error:
        raise error.for_this_process() from None
    finally:
        settings.executor = executor
        if guarded.latest_launch() != latest:
            raise ArgumentError(
                f"{label} makes a launch that was bound as a guarded one, which runs in another process. "
                "Bind it with kernel.direct[grid, block], or profile that launch itself."
            )


def _symbols_of(names: Sequence[str], launched: Sequence[LaunchedKernel]) -> list[str]:
    for name in names:
        if not any(is_named(name, each.symbol) for each in launched):
            raise unknown_kernel(name, [each.name[:80] for each in launched])
    return [each.symbol for each in launched if any(is_named(name, each.symbol) for name in names)]
