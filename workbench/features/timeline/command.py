"""Builds a kernel again with its zones timed, and runs it on the bench beside the plain code."""

from __future__ import annotations

import statistics
from pathlib import Path

from workbench.api.code.compiled import Compiled
from workbench.api.launches import diagnosis
from workbench.api.launches.call import Call
from workbench.api.launches.probes import probed_call, probed_kernel
from workbench.engine.source.unit import Unit
from workbench.errors import ArgumentError
from workbench.features.timeline.records import MULTIPROCESSORS, RECORD_BYTES, VARIABLES, Recording, read_recording
from workbench.features.timeline.registers import with_lasting_registers
from workbench.features.timeline.result import Timeline
from workbench.features.timing.command import stopwatch_setup
from workbench.runtime.executors.choosing import gpu_for
from workbench.runtime.gpu import devices, driver
from workbench.runtime.timing import sampling
from workbench.runtime.timing.bench import bench

_HEADER = Path(__file__).with_name("zones.cuh")
# For each multiprocessor. A launch that enters more zones is built and run again with the larger room, of 64 MiB.
_FIRST_ROOM, _MOST_ROOM = 1 << 12, (64 << 20) // MULTIPROCESSORS // RECORD_BYTES
_HOW = 'Put WB_ZONE("name"); at the start of each scope to time, in the kernel\'s cell or in a header that it includes.'


def timeline(call: Call) -> Timeline:
    kernel = probed_kernel(call, "A timeline")
    if not any("WB_ZONE" in text for text in texts_of(call.callee.compiled)):
        raise ArgumentError(f"{kernel.name} has no zones. {_HOW}")
    driver.require_for_times("A timeline")
    recording, seconds = _record(call, _FIRST_ROOM)
    if recording.entered > len(recording.visits):
        recording, seconds = _record(call, _MOST_ROOM)
    if not recording.entered:
        raise ArgumentError(f"No thread of {kernel.name} entered a zone. {_HOW}")
    return Timeline(kernel.name, recording, seconds, _run(call, call, ())[1])


def with_zones(call: Call, room: int) -> Call:
    source = call.callee.compiled.build.request.source
    return probed_call(call, source, _HEADER, f"-DWORKBENCH_ZONES_KEPT={room}", rewrite=with_lasting_registers)


def texts_of(compiled: Compiled) -> list[str]:
    unit = Unit.read(compiled.build.request, compiled.toolchain)
    return [*(each.source for each in unit.scans), *compiled.build.request.options.macros]


def _record(call: Call, room: int) -> tuple[Recording, float]:
    contents, seconds = _run(call, with_zones(call, room), VARIABLES)
    hertz = devices.rates(gpu_for(call.prepare()))[0]
    return read_recording(contents, texts_of(call.callee.compiled), hertz), seconds


def _run(users: Call, call: Call, names: tuple[str, ...]) -> tuple[dict[str, bytes], float]:
    """The named variables after one run, and the median time of further runs."""
    launch = call.prepare()
    gpu, symbols = gpu_for(launch), {each.name: each.symbol for each in call.callee.compiled.build.contents.variables}
    setup, worker = stopwatch_setup(gpu), bench(gpu)
    with diagnosis.explained(users.callee.compiled, launch, on_copies=True), worker.reserved(clear=True):
        worker.hold(launch.regions, {})
        worker.run(launch.image, launch.spec, launch.timeout, setup, quiet=True)
        contents = {name: worker.read_variable(symbols[name]) for name in names}
        samples = worker.measure(launch.image, False, sampling.CAREFUL, launch.timeout)
    return contents, statistics.median(samples.seconds)
