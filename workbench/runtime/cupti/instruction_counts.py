"""Exact counts for each instruction, for which CUPTI patches a kernel's machine code. It calls them SASS metrics."""

from __future__ import annotations

import contextlib
import ctypes
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from ctypes import c_char_p, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p

from workbench.runtime.cupti.counters import Chip
from workbench.runtime.cupti.pc_sampling import ByInstruction
from workbench.runtime.gpu import driver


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


def metric_ids(chip: Chip) -> dict[str, int]:
    name = c_char_p(chip.name.encode())
    metrics = (_Metric * chip.cupti.request("cuptiSassMetricsGetNumOfMetrics", chip=name, count=0).count)()
    chip.cupti.request("cuptiSassMetricsGetMetrics", chip=name, count=len(metrics), metrics=metrics)
    return {each.name.decode(): each.id for each in metrics}


@contextlib.contextmanager
def counting(chip: Chip, names: Sequence[str]) -> Iterator[ByInstruction]:
    """Counts the kernels that the block launches. A metric that the GPU lacks is left out."""
    request, counts = chip.cupti.request, defaultdict[str, Counter[tuple[str, int]]](Counter)
    chosen = {number: name for name, number in metric_ids(chip).items() if name in names}
    choices = (_Choice * len(chosen))(*map(_Choice, chosen))
    device, context = c_uint32(int(driver.call("cuCtxGetDevice"))), driver.current_context()
    with contextlib.ExitStack() as cleanup:
        request("cuptiSassMetricsSetConfig", count=len(choices), choices=choices, device=device)
        cleanup.callback(request, "cuptiSassMetricsUnsetConfig", device=device)
        request("cuptiSassMetricsEnable", context=context, patches_on_launch=c_uint8(1))
        cleanup.callback(request, "cuptiSassMetricsDisable", context=context, dropped=0)
        yield counts
        driver.check("cuCtxSynchronize")
        sizes = request("cuptiSassMetricsGetDataProperties", context=context, records=0, instances=0)
        if not sizes.records:
            return
        records, room = (_Record * sizes.records)(), (_Value * sizes.instances * sizes.records)()
        for record, values in zip(records, room, strict=True):
            record.size, record.values = ctypes.sizeof(_Record), values
        fields = {"context": context, "count": len(records), "instances": sizes.instances, "records": records}
        request("cuptiSassMetricsFlushData", ctypes.sizeof(c_void_p), **fields)
        for record, values in zip(records, room, strict=True):
            for each in values:
                if each.value and each.id in chosen:
                    counts[chosen[each.id]][record.function.decode(), record.offset] += each.value
