"""`launch.time` and `workbench.compare`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.api.code.compiled import Compiled
from workbench.api.environment import current_toolchain
from workbench.api.launches import diagnosis
from workbench.api.launches.brackets import Configured, Launchable
from workbench.api.launches.launch import Launch, call_of
from workbench.common.notices import notify
from workbench.engine.compilers import compiling
from workbench.engine.source.unit import Unit
from workbench.engine.source.values import Request
from workbench.errors import ArgumentError
from workbench.features.timing import peaks
from workbench.features.timing.held_arrays import arrays_in
from workbench.features.timing.view import Comparison, Timing
from workbench.features.timing.work import Work, amount
from workbench.formats.ptx.usage import mnemonics
from workbench.runtime.arguments.arrays import View
from workbench.runtime.arguments.scalars import describe
from workbench.runtime.cupti import library as cupti
from workbench.runtime.executors import guarded
from workbench.runtime.executors.choosing import gpu_for
from workbench.runtime.executors.protocol import PreparedLaunch
from workbench.runtime.gpu import devices, driver
from workbench.runtime.timing import sampling, stopwatch
from workbench.runtime.timing.bench import bench, exclusive_use

_AS_A_CALL = (
    "To time it in this process, use workbench.compare([lambda: kernel.direct[grid, block](...)]). "
    "Memory that the kernel writes through those addresses is then not restored between runs."
)


def compare(
    contenders: Mapping[str, Callable[[], object]] | Iterable[Callable[[], object]],
    *,
    bytes: float | None = None,
    flops: float | None = None,
    precision: str | None = None,
    cold: bool = True,
) -> Comparison:
    """Time several things on the GPU, as `launch.time()` does, and show them in one chart.

    contenders: a list, or a dict by name, of bound launches and of functions that call CuPy or PyTorch.
    """
    if callable(contenders) or not isinstance(contenders, Iterable) or not (named := _named(contenders)):
        raise ArgumentError('Give a list or a dict of what to time, as in {"mine": launch, "CuPy": lambda: x + y}.')
    sizes = amount("bytes", bytes), amount("flops", flops)
    peaks.check_precision(precision)
    for name, contender in named.items():
        _check_contender(name, contender)
    calls = {name: call_of(each) for name, each in named.items() if isinstance(each, Launch)}
    launches = {name: call.prepare() for name, call in calls.items()}
    arrays = {name: list(arrays_in(each)) for name, each in named.items() if name not in launches}
    driver.require_for_times("Timing")
    gpu = _only_gpu(launches.values(), [view for views in arrays.values() for view in views])
    if launches:
        bench(gpu)  # its process starts meanwhile
    setup, work, times = stopwatch_setup(gpu), work_on(gpu, *sizes, precision or precision_of(launches.values())), []
    for name, contender in named.items():
        if isinstance(contender, Launch):
            samples = _time_launch(calls[name].callee.compiled, launches[name], gpu, setup, cold)
        else:
            samples = _time_call(name, contender, arrays[name], gpu, setup, cold)
        if not all(samples.seconds):
            raise ArgumentError(f"{name} gave the GPU no work to time. Copies to and from the host do not count.")
        if samples.streams > 1:
            notify(
                f"{name} launches kernels on {samples.streams} streams. They are timed one at a time and added up, "
                "so any overlap between them is not counted."
            )
        times.append(Timing(name, gpu.name, bool(cold), samples.seconds, samples.is_stable, work))
    return Comparison(times)


def _named(contenders: Iterable[Any]) -> dict[str, Any]:
    if isinstance(contenders, Mapping):
        return {str(name): contender for name, contender in contenders.items()}
    return numbered((default_name(contender), contender) for contender in contenders)


def default_name(contender: Any) -> str:
    if isinstance(contender, Launch):
        return str(contender.kernel.name)
    return str(getattr(contender, "__name__", "call")).replace("<lambda>", "call")


def numbered(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Makes a dict of the pairs, and adds a number to each name that is repeated."""
    named: dict[str, Any] = {}
    for name, value in pairs:
        spellings = (name if number == 1 else f"{name} ({number})" for number in range(1, len(named) + 2))
        named[next(spelling for spelling in spellings if spelling not in named)] = value
    return named


def _check_contender(name: str, contender: Any) -> None:
    if isinstance(contender, Launch):
        call_of(contender).arguments.check_portable(_AS_A_CALL)
    elif isinstance(contender, Launchable | Configured) or not callable(contender):
        raise ArgumentError(
            f"{name} is {describe(contender)}. Give a launch, as in kernel[grid, block].bind(...), "
            "or a function that takes no arguments, as in lambda: x + y."
        )


def _only_gpu(launches: Iterable[PreparedLaunch], views: Sequence[View]) -> devices.Device:
    ordinals = {gpu_for(launch).ordinal for launch in launches} | {
        view.device for view in views if view.device is not None
    }
    if len(ordinals) > 1:
        raise ArgumentError(f"These use GPUs {' and '.join(map(str, sorted(ordinals)))}. Time them on one.")
    return devices.device(next(iter(ordinals), None))


def _time_launch(
    compiled: Compiled, launch: PreparedLaunch, gpu: devices.Device, setup: stopwatch.StopwatchSetup, cold: bool
) -> sampling.Samples:
    worker = bench(gpu)
    with diagnosis.explained(compiled, launch, on_copies=True), worker.reserved(clear=True):
        worker.hold(launch.regions, {})
        worker.run(launch.image, launch.spec, launch.timeout, setup, quiet=True)
        return worker.measure(launch.image, cold, sampling.CAREFUL, launch.timeout)


def _time_call(
    name: str,
    function: Callable[[], object],
    views: Sequence[View],
    gpu: devices.Device,
    setup: stopwatch.StopwatchSetup,
    cold: bool,
) -> sampling.Samples:
    def spans(on_device: bool) -> list[stopwatch.Span]:
        chosen = (view.span for view in views if (view.device is not None) == on_device and not view.readonly)
        return sorted({(start, stop - start) for start, stop in chosen})

    def run() -> None:
        before = guarded.latest_launch()
        function()
        if guarded.latest_launch() != before:
            raise ArgumentError(
                f"{name} makes a guarded launch, which runs in another process and would not be counted. "
                "Give the launch itself, as in kernel[grid, block].bind(...), or use .direct inside the function."
            )

    try:
        with exclusive_use(gpu):
            return stopwatch.time_call(run, spans(True), spans(False), gpu.ordinal, setup, cold)
    except driver.DriverError as error:
        raise error.for_this_process() from None


@functools.cache
def stopwatch_setup(gpu: devices.Device) -> stopwatch.StopwatchSetup:
    unit = Unit.read(Request(stopwatch.HELPERS, "ptx", gpu.arch, Path("/")), current_toolchain())
    return stopwatch.StopwatchSetup(cupti.require(), compiling.obtain(unit, "the stopwatch")[0].cubin)


def precision_of(launches: Iterable[PreparedLaunch]) -> str:
    """The precision whose peak applies. For a host function, all the kernels of its module count."""
    return peaks.precision_of(
        mnemonics(ptx.text, None if each.spec.call else each.spec.symbol)
        for each in launches
        for ptx in each.image.ptx()
    )


def work_on(gpu: devices.Device, bytes: float | None, flops: float | None, precision: str) -> Work:
    clock, bandwidth = devices.rates(gpu)
    return Work(bytes, flops, precision, bandwidth, peaks.peak_flops(precision, gpu.arch, gpu.multiprocessors, clock))
