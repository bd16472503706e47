"""Puts what CUPTI measured into the form of Nsight Compute's results, which the rest of a profile reads."""

from __future__ import annotations

import math
from collections import Counter

from workbench.features.advice.findings import SAMPLES
from workbench.features.profiling.figures import OCCUPANCY
from workbench.features.profiling.stalls import REASON
from workbench.formats.reports.ncu_report import Binary, Result
from workbench.runtime.cupti.profiler import Measurements
from workbench.runtime.gpu.devices import Device
from workbench.runtime.model.occupancy import Demand, occupancy
from workbench.runtime.model.spec import Geometry
from workbench.runtime.model.target_limits import nearest_known

# Nsight Compute works these out from the launch, and so do we.
OF_THE_LAUNCH = (
    *("launch__grid_size", "launch__block_size", "launch__thread_count", "launch__registers_per_thread"),
    *("launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic"),
    *("launch__waves_per_multiprocessor", OCCUPANCY["theoretical"]),
)
_FUNCTION_BYTES = 1 << 32  # CUPTI gives offsets, so each function is taken to be loaded this far after the last


def result_of(
    symbol: str, geometry: Geometry, demand: Demand, measured: Measurements, gpu: Device, cubin: bytes = b""
) -> Result:
    samples = {name: values for name, values in measured.samples.items() if name.startswith(REASON)}
    every = sum((values for name, values in samples.items() if not name.endswith("_not_issued")), Counter())
    by_instruction = {**samples, SAMPLES: every, **measured.counts}
    functions = dict.fromkeys([symbol, *(function for values in by_instruction.values() for function, _ in values)])
    starts = {function: index * _FUNCTION_BYTES for index, function in enumerate(functions)}
    instances = {
        name: {starts[function] + offset: value for (function, offset), value in values.items()}
        for name, values in by_instruction.items()
    }
    totals = {name: float(sum(values.values())) for name, values in by_instruction.items()}
    totals |= measured.totals | _of_the_launch(geometry, demand, gpu)
    texts = {"device__attribute_display_name": gpu.name}
    return Result(symbol, geometry.grid, geometry.block, totals, texts, instances, Binary(cubin, starts))


def _of_the_launch(geometry: Geometry, demand: Demand, gpu: Device) -> dict[str, float]:
    blocks, threads = math.prod(geometry.grid), math.prod(geometry.block)
    room = occupancy(demand, nearest_known(gpu.arch), threads, geometry.shared_bytes)
    waves = blocks / (max(room.blocks, 1) * gpu.multiprocessors)
    resources = demand.registers, demand.shared_bytes, geometry.shared_bytes
    values = blocks, threads, blocks * threads, *resources, waves, 100 * room.fraction
    return dict(zip(OF_THE_LAUNCH, values, strict=True))
