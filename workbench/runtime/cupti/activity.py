"""The GPU's own timestamps for what this process runs, through CUPTI's activity records."""

from __future__ import annotations

import ctypes
import threading
from typing import Any, NamedTuple, Self

from workbench.runtime.cupti.library import Cupti
from workbench.runtime.gpu import driver
from workbench.runtime.model.spec import Geometry

# CUpti_ActivityKind. Kernels are traced one at a time, as Nsight Compute runs them: to trace them side by side,
# CUPTI adds code to each block.
MEMCPY, MEMSET, KERNEL = 1, 2, 3
DEVICE_TO_DEVICE = 8
_FORCED = 1
_BUFFER_BYTES = 8 << 20
_tracing = threading.Lock()
_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p


class Activity(NamedTuple):
    start: int  # in nanoseconds
    end: int
    kernel: bytes | None  # None for a copy or a fill, which has none of the rest
    stream: int | None = None
    geometry: Geometry | None = None
    registers: int = 0
    static_shared_bytes: int = 0
    in_graph: bool = False


class Record(ctypes.Structure):
    """The fields that the three kinds share in every release since CUDA 12, and those of a kernel's record."""

    _fields_ = (
        ("kind", ctypes.c_uint32),
        ("direction", ctypes.c_uint8),  # of a copy
        ("_before_registers", ctypes.c_uint8),
        ("registers", ctypes.c_uint16),
        ("_before_times", ctypes.c_uint8 * 8),
        ("start", ctypes.c_uint64),
        ("end", ctypes.c_uint64),
        ("_before_stream", ctypes.c_uint8 * 16),
        ("stream", ctypes.c_uint32),
        ("grid", ctypes.c_int32 * 3),
        ("block", ctypes.c_int32 * 3),
        ("static_shared_bytes", ctypes.c_int32),
        ("dynamic_shared_bytes", ctypes.c_int32),
        ("_before_name", ctypes.c_uint8 * 20),
        ("name", ctypes.c_char_p),
        ("_before_graph_node", ctypes.c_uint8 * 32),
        ("graph_node", ctypes.c_uint64),
    )

    def as_kernel(self) -> Activity:
        geometry = Geometry(tuple(self.grid), tuple(self.block), self.dynamic_shared_bytes)
        resources = self.registers, self.static_shared_bytes
        return Activity(self.start, self.end, self.name, self.stream, geometry, *resources, bool(self.graph_node))


_Size = ctypes.c_size_t
_finished: list[tuple[int, int]] = []  # each buffer's address, and the bytes that are filled


@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_void_p), ctypes.POINTER(_Size), ctypes.POINTER(_Size))  # type: ignore[untyped-decorator]
def _give_buffer(buffer: Any, size: Any, most_records: Any) -> None:
    buffer[0], size[0], most_records[0] = _libc.malloc(_Size(_BUFFER_BYTES)), _BUFFER_BYTES, 0


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, _Size, _Size)  # type: ignore[untyped-decorator]
def _take_buffer(context: int, stream: int, buffer: int, size: int, filled: int) -> None:
    _finished.append((buffer, filled))


class Trace:
    """While it is entered, the work of this process on any GPU is recorded."""

    def __init__(self, cupti: Cupti) -> None:
        self._cupti, self._check = cupti.raw, cupti.check

    def __enter__(self) -> Self:
        _tracing.acquire()
        try:
            # PyTorch's profiler registers its own in the same way, each time that it starts.
            self._check("cuptiActivityRegisterCallbacks", _give_buffer, _take_buffer)
            for kind in (KERNEL, MEMCPY, MEMSET):
                self._check("cuptiActivityEnable", kind)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for kind in (KERNEL, MEMCPY, MEMSET):
                self._cupti.cuptiActivityDisable(kind)
            self._cupti.cuptiActivityFlushAll(_FORCED)
            while _finished:
                _libc.free(ctypes.c_void_p(_finished.pop()[0]))
        finally:
            _tracing.release()

    def take(self) -> list[Activity]:
        """Waits for the GPU, and gives what it did since the last call. Copies to and from the host are left out."""
        driver.check("cuCtxSynchronize")
        self._check("cuptiActivityFlushAll", _FORCED)
        found: list[Activity] = []
        while _finished:
            address, filled = _finished.pop()
            buffer, pointer = ctypes.c_void_p(address), ctypes.POINTER(Record)()
            while filled and not self._cupti.cuptiActivityGetNextRecord(buffer, _Size(filled), ctypes.byref(pointer)):
                record = pointer.contents
                if record.kind == KERNEL:
                    found.append(record.as_kernel())
                elif record.kind == MEMSET or (record.kind == MEMCPY and record.direction == DEVICE_TO_DEVICE):
                    found.append(Activity(record.start, record.end, None))
            _libc.free(buffer)
        return found
