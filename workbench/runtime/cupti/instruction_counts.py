"""Exact counts for each instruction, for which CUPTI patches a kernel's machine code. It calls them SASS metrics."""

from __future__ import annotations

import contextlib
import ctypes
from collections import Counter
from collections.abc import Iterator
from ctypes import c_char_p, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p

from workbench.runtime.cupti.counters import Chip
from workbench.runtime.cupti.pc_sampling import ByInstruction
from workbench.runtime.gpu import driver

# Nsight Compute's name for each.
NAMES = {
    "smsp__sass_inst_executed": "inst_executed",
    "smsp__sass_thread_inst_executed_pred_on": "thread_inst_executed_true",
    "smsp__sass_sectors_mem_global": "memory_l2_theoretical_sectors_global",
    "smsp__sass_sectors_mem_global_ideal": "memory_l2_theoretical_sectors_global_ideal",
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared": "memory_l1_wavefronts_shared",
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal": "memory_l1_wavefronts_shared_ideal",
    "smsp__sass_branch_targets_threads_divergent": "smsp__branch_targets_threads_divergent",
    "smsp__sass_branch_targets_threads_uniform": "smsp__branch_targets_threads_uniform",
}


class _Metric(ctypes.Structure):
    _fields_ = (("id", c_uint64), ("name", c_char_p), ("description", c_char_p))


class _Choice(ctypes.Structure):
    _fields_ = (("id", c_uint64), ("granularity", c_uint8))  # 0 sums over the GPU


class _Value(ctypes.Structure):
    _fields_ = (("id", c_uint64), ("value", c_uint64))


class _Record(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("private", c_void_p),
        ("cubin", c_uint32),
        ("function_index", c_uint32),
        ("function", c_char_p),
        ("offset", c_uint32),
        ("values", ctypes.POINTER(_Value)),
    )


class InstructionCounter:
    """Make only one for each GPU in a process, since CUPTI refuses a second choice of metrics."""

    def __init__(self, chip: Chip) -> None:
        self._request, name = chip.cupti.request, c_char_p(chip.name.encode())
        metrics = (_Metric * self._request("cuptiSassMetricsGetNumOfMetrics", chip=name, count=0).count)()
        self._request("cuptiSassMetricsGetMetrics", chip=name, count=len(metrics), metrics=metrics)
        self._names = {each.id: NAMES[each.name.decode()] for each in metrics if each.name.decode() in NAMES}
        choices = (_Choice * len(self._names))(*map(_Choice, self._names))
        device = c_uint32(int(driver.call("cuCtxGetDevice")))
        self._request("cuptiSassMetricsSetConfig", count=len(choices), choices=choices, device=device)

    @contextlib.contextmanager
    def counting(self) -> Iterator[ByInstruction]:
        """Counts the kernels that the block launches. A metric that the GPU lacks is left out."""
        counts: ByInstruction = {name: Counter() for name in self._names.values()}
        context = driver.current_context()
        self._request("cuptiSassMetricsEnable", context=context, patches_on_launch=c_uint8(1))
        try:
            yield counts
            driver.check("cuCtxSynchronize")
            for place, each in self._flush(context):
                if each.value and each.id in self._names:
                    counts[self._names[each.id]][place] += each.value
        finally:
            self._request("cuptiSassMetricsDisable", context=context, dropped=0)

    def _flush(self, context: int) -> Iterator[tuple[tuple[str, int], _Value]]:
        sizes = self._request("cuptiSassMetricsGetDataProperties", context=context, records=0, instances=0)
        records, room = (_Record * sizes.records)(), (_Value * sizes.instances * sizes.records)()
        for record, values in zip(records, room, strict=True):
            record.size, record.values = ctypes.sizeof(_Record), values
        if records:
            fields = {"context": context, "count": len(records), "instances": sizes.instances, "records": records}
            self._request("cuptiSassMetricsFlushData", ctypes.sizeof(c_void_p), **fields)
        for record, values in zip(records, room, strict=True):
            yield from (((record.function.decode(), record.offset), each) for each in values)
