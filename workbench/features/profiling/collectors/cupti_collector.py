"""Collects a plan's counters through CUPTI: of a launch or a host function in a worker, and of a Python call here."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from workbench.api.launches import diagnosis
from workbench.api.launches.call import Call
from workbench.errors import ArgumentError, Error, UnknownNameError
from workbench.features.profiling.collectors.collection import (
    Collected,
    CountersForbidden,
    NeedsNsight,
    Target,
    never_launched,
)
from workbench.features.profiling.collectors.cupti_results import OF_THE_LAUNCH, result_of
from workbench.features.profiling.launched import LaunchedKernel, launched_in, longest_of
from workbench.features.profiling.plan import HOTTEST, Plan
from workbench.features.timing.command import stopwatch_setup
from workbench.formats.reports.ncu_report import DURATION, Result
from workbench.runtime.cupti import counters, library
from workbench.runtime.cupti.instruction_counts import NAMES
from workbench.runtime.cupti.profiler import Choice, Measurements
from workbench.runtime.executors.choosing import gpu_for
from workbench.runtime.executors.protocol import PreparedLaunch
from workbench.runtime.gpu import devices, driver
from workbench.runtime.model.failures import LaunchFailure
from workbench.runtime.model.occupancy import Demand
from workbench.runtime.timing.bench import bench_of_kind
from workbench.runtime.timing.profiling import ProfilingBench
from workbench.views.progress import Progress

Measure = Callable[[Mapping[str, Choice], Sequence[str], bool], Mapping[str, Measurements]]
# The names that only Nsight Compute has start with one of these.
_NSIGHTS_OWN = ("launch__", "device__", "profiler__", "derived__", "memory_", "group", "numa__", "smsp__pcsamp")
_TAKEN = (
    "Another profiler is using the GPU's counters. Stop it, or if it is DCGM, run: dcgmi profile --pause. "
    "torch.profiler holds on to CUPTI from its first use, so after that only a new process can profile a Python call."
)


def usable_cupti() -> str:
    """Its path."""
    path = library.locate(driver.version()[0])
    if not path or not counters.is_supported(library.Cupti(path)):
        raise NeedsNsight("CUPTI is older than CUDA 12.6" if path else "CUPTI is not installed")
    return path


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except library.CuptiError as error:
        if error.is_forbidden:
            raise CountersForbidden from None
        raise Error(_TAKEN) if error.is_taken else error from None


def collect(target: Target, plan: Plan, named: Sequence[str], timeout: float | None, progress: Progress) -> Collected:
    """`named` are the symbols of the kernels to profile. With none, the hottest are profiled."""
    assert target.call
    usable_cupti()
    launch = target.call.prepare()
    worker, image = bench_of_kind(ProfilingBench, gpu := gpu_for(launch)), launch.image
    with _failures(target.call, launch), worker.reserved(clear=True):
        with progress.part("starting"):
            check_metrics(worker.unknown_metrics(stopwatch_setup(gpu), beyond_the_launch(plan)))
            worker.hold(launch.regions, {})
            worker.run(image, launch.spec, timeout, None, quiet=True)
        with progress.part("collecting counters"):
            if not target.launch:
                kernels = launched_in(worker.ask(image, "trace_function", timeout=timeout))
                measure = functools.partial(worker.ask, image, "measure_function", timeout=timeout)
                return measured_kernels(kernels, named, plan, gpu, measure)
            measured = worker.ask(image, "measure_kernel", plan.counters.kernel, _counts(plan), timeout=timeout)
    kernel, geometry = target.launch
    result = result_of(kernel.symbol, geometry, target.code.demand(kernel.symbol), measured, gpu)
    if not result.totals.get(DURATION):
        raise Error("The profile is empty. If other programs are using the GPU, try again when it is idle.")
    return Collected([result], (), _absent_counts(plan, [result]))


@contextlib.contextmanager
def _failures(call: Call, launch: PreparedLaunch) -> Iterator[None]:
    with explained(), diagnosis.explained(call.callee.compiled, launch, on_copies=True):
        try:
            yield
        except LaunchFailure as failure:
            raise TimeoutError if failure.timed_out else failure from None


def beyond_the_launch(plan: Plan) -> list[str]:
    """The user's metrics that the GPU has to count."""
    return [name for name in plan.metrics if name not in OF_THE_LAUNCH]


def check_metrics(unknown: Mapping[str, str]) -> None:
    for name, hint in unknown.items():
        if not name.startswith(_NSIGHTS_OWN) and name not in NAMES.values():
            raise UnknownNameError(f"This GPU has no metric {name!r}.{hint}")
    if unknown:
        raise NeedsNsight(f"CUPTI does not have the metric {next(iter(unknown))}")


def _counts(plan: Plan) -> bool:
    return not set(NAMES.values()).isdisjoint(plan.counters.instruction)


def _absent_counts(plan: Plan, results: Sequence[Result]) -> list[str]:
    wanted = (name for name in plan.counters.instruction if name in NAMES.values())
    absent = [name for name in wanted if any(name not in each.totals for each in results)]
    return [f"CUPTI cannot count these on this GPU, so findings may be missing: {', '.join(absent)}."] * bool(absent)


def measured_kernels(
    kernels: Sequence[LaunchedKernel],
    named: Sequence[str],
    plan: Plan,
    gpu: devices.Device,
    measure: Measure,
) -> Collected:
    """Measures the longest launch of each of a call's `kernels` whose symbol is `named`, or else of the hottest."""
    chosen = [each for each in kernels if each.symbol in named] if named else kernels[:HOTTEST]
    if not chosen:
        raise ArgumentError(
            f"The profile is empty. {'None of the chosen kernels' if kernels else 'No kernel'} was launched."
        )
    choices = {each.symbol: choice for each in chosen if (choice := longest_of(each).choice)}
    measured = measure(choices, plan.counters.kernel, _counts(plan)) if choices else {}
    results, notes = [], []
    for each in chosen:
        if each.symbol not in choices:
            notes.append(f"{each.name[:200]} runs only in a CUDA graph, whose kernels are timed but not profiled.")
        elif not measured[each.symbol].totals.get(DURATION):
            notes.append(f"{each.name[:200]} was not profiled, because it is not launched in every call.")
        else:
            geometry, _, cubin = longest_of(each)
            demand = Demand(each.registers, each.shared_bytes - geometry.shared_bytes)
            results.append(result_of(each.symbol, geometry, demand, measured[each.symbol], gpu, cubin))
    notes += _absent_counts(plan, results) + never_launched(named, {each.symbol for each in kernels})
    return Collected(results, (), notes, kernels)
