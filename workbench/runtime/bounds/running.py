"""Launches a twin in the worker, and reads its report."""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from workbench.runtime.bounds.report import BOUNDS, REPORT, WAITS, bounds_table, empty_report, has_fault
from workbench.runtime.gpu import driver
from workbench.runtime.gpu.launcher import LoadedModule
from workbench.runtime.model.spec import LaunchSpec, TwinReport

_NOT_READY, _NON_BLOCKING = 600, 1
_LOOK_SECONDS = 0.1


def run_twin(
    module: LoadedModule, spec: LaunchSpec, addresses: Sequence[int], copied: Sequence[int], readings: memoryview
) -> TwinReport:
    """A thread ends at its fault, and others may then wait for it for ever, so a long launch's report is read early.

    `readings` keeps the last two of the twin's waits, in memory that the parent can read once it has killed us.
    """
    assert spec.bounds
    module.write(BOUNDS, bounds_table(spec.bounds, addresses, copied))
    module.write(REPORT, empty_report(spec.bounds))
    place, stream, cleanup, had_fault = module.find(REPORT), _side_stream(), ExitStack(), False
    waits, earlier = spec.bounds.can_wait and module.find(WAITS), b""
    module.launch(spec, addresses, 0, cleanup)
    while not _ends_within(_LOOK_SECONDS):
        if waits:
            latest = _read_beside_kernel(*waits, stream)
            readings[:], earlier = (earlier or latest) + latest, latest
        data = _read_beside_kernel(*place, stream)
        if had_fault:  # by now the record is whole. The worker will be stopped, and nothing needs cleaning up.
            return TwinReport(data, tuple(copied), is_stuck=True)
        had_fault = has_fault(data)
    with cleanup:
        return TwinReport(module.read(REPORT), tuple(copied))


def _ends_within(seconds: float) -> bool:
    start = time.monotonic()
    while driver.raw("cuStreamQuery")(None) == _NOT_READY:
        if (waited := time.monotonic() - start) > seconds:
            return False
        time.sleep(waited / 50)
    return True


@functools.cache
def _side_stream() -> Any:
    return driver.call("cuStreamCreate", _NON_BLOCKING)


def _read_beside_kernel(address: int, size: int, stream: Any) -> bytes:
    data = ctypes.create_string_buffer(size)
    driver.call("cuMemcpyDtoHAsync", ctypes.addressof(data), address, size, stream)
    driver.call("cuStreamSynchronize", stream)
    return data.raw
