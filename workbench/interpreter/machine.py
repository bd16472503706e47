"""Runs a program's kernels in this process, through native/device/python_entry.cpp."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_uint32, c_uint64, c_void_p
from dataclasses import astuple, dataclass
from pathlib import Path

from workbench.errors import ArgumentError, Error
from workbench.interpreter import library
from workbench.interpreter.lowering.table import TableWriter
from workbench.interpreter.outcome import Dim3, Outcome
from workbench.interpreter.program import Program
from workbench.process.tools import WAKE_SECONDS

_FIRST_ADDRESS, _KEPT_ALIGNMENT = 0x2000_0000_0000, 256
_REGION_SPACING = 0x13_5F3A_9D00  # irregular, so that a round but wild index does not land in the next region


@dataclass(frozen=True)
class Shape:
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False


@dataclass(frozen=True)
class Checks:
    """Bounds, alignment and barriers are always checked."""

    shared_races: bool = True
    global_races: bool = False
    unwritten_reads: bool = False
    counts: bool = False


@dataclass(frozen=True)
class Region:
    """Memory of this process that a kernel uses in place."""

    name: str
    host_address: int
    size: int
    writable: bool = True
    unwritten: bool = False  # reading it before the kernel writes it is a finding, under `Checks.unwritten_reads`
    residue: int | None = None  # what its address is modulo 256, as kernels see it; by default, as on the host


def addresses_of(regions: Sequence[Region]) -> list[int]:
    """Where kernels see the regions: far apart, and the same in every run."""
    addresses, start = [], _FIRST_ADDRESS
    for region in regions:
        addresses.append(start + (region.host_address if region.residue is None else region.residue) % _KEPT_ALIGNMENT)
        start += (region.size * 2 // _REGION_SPACING + 1) * _REGION_SPACING
    return addresses


class _RegionRecord(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("host", c_void_p),
        ("size", c_uint64),
        ("address", c_uint64),
        ("writable", c_uint32),
        ("unwritten", c_uint32),
    )


class _LaunchRecord(ctypes.Structure):
    _fields_ = (
        ("kernel", c_char_p),
        ("parameters", c_char_p),
        ("regions", ctypes.POINTER(_RegionRecord)),
        ("stop", ctypes.POINTER(c_int)),
        ("numbers", c_uint32 * 18),
    )


@functools.cache
def _open(path: Path) -> ctypes.CDLL:
    try:
        native = ctypes.CDLL(str(path))
    except OSError as error:
        raise Error(
            f"The CPU executor's library did not load: {error}. Delete {path.parent} to have it built again."
        ) from None
    for name, result, arguments in (
        ("wb_open", c_void_p, ()),
        ("wb_close", None, (c_void_p,)),
        ("wb_load", c_char_p, (c_void_p, c_char_p, c_uint64)),
        ("wb_variable", c_void_p, (c_void_p, c_char_p)),
        ("wb_launch", c_char_p, (c_void_p, c_void_p)),
        ("wb_output", c_void_p, (c_void_p, c_void_p)),
    ):
        function = getattr(native, name)
        function.restype, function.argtypes = result, arguments
    return native


class LoadedProgram:
    """A program with memory for its variables. Calls from several threads take turns."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._native = _open(library.core())
        self._session = self._native.wb_open()
        self._closer = weakref.finalize(self, self._native.wb_close, self._session)
        self._closer.atexit = False  # a thread may still be running a kernel
        self._lock = threading.RLock()
        self._writer = TableWriter()
        self._kernels: set[str] = set()
        self._load([])

    def close(self) -> None:
        with self._lock:
            self._closer()

    def _check_open(self) -> None:
        if not self._closer.alive:
            raise Error("This program is no longer loaded on the CPU.")

    def _load(self, names: list[str]) -> None:
        table = self.program.serialize(names, self._writer)
        if failure := self._native.wb_load(self._session, table, len(table)):
            self.close()
            raise Error(f"The CPU executor could not load the code: {failure.decode(errors='replace')}.")
        self._kernels.update(names)

    def _variable_address(self, name: str) -> int:
        with self._lock:
            self._check_open()
            self._load([])
            return int(self._native.wb_variable(self._session, name.encode()))

    def read_variable(self, name: str) -> bytes | None:
        """None if the PTX lacks it, as when the compiler has dropped it."""
        if not self.program.has_variable(name):
            return None
        with self._lock:
            return bytes((ctypes.c_char * self.program.variable_size(name)).from_address(self._variable_address(name)))

    def write_variable(self, name: str, data: bytes) -> None:
        """No kernel can read a variable that the PTX lacks, so there is nothing to do for one."""
        if not self.program.has_variable(name):
            return
        if len(data) > (size := self.program.variable_size(name)):
            raise ArgumentError(f"{name} has {size} bytes, so {len(data)} do not fit in it.")
        with self._lock:
            ctypes.memmove(self._variable_address(name), data, len(data))

    def launch(
        self,
        name: str,
        shape: Shape,
        parameters: bytes,
        regions: Sequence[Region] = (),
        *,
        checks: Checks | None = None,
        timeout: float | None = None,
        workers: int = 0,
    ) -> Outcome:
        """A fault is part of the outcome, and so is a timeout. `workers` limits the host's threads, unless it is 0."""
        packed = parameters[: self.program.check(name).parameter_bytes]  # a C struct of them may end with padding
        records = (_RegionRecord * len(regions))()
        for position, (each, address) in enumerate(zip(regions, addresses_of(regions), strict=True)):
            records[position] = _RegionRecord(
                each.name.encode(),
                each.host_address,
                each.size,
                address,
                each.writable,
                each.unwritten,
            )
        numbers: tuple[int, ...] = (len(packed), len(regions), *shape.grid, *shape.block, *(shape.cluster or (0, 0, 0)))
        numbers += (shape.shared_bytes, shape.cooperative, workers, *astuple(checks or Checks()))
        if not all(0 <= number < 2**32 for number in numbers):
            raise ArgumentError(f"No launch can have this shape: {shape}.")
        stop = c_int()
        record = _LaunchRecord(name.encode(), packed, records, ctypes.pointer(stop), numbers)
        with self._lock:
            self._check_open()
            if name not in self._kernels:
                self._load([name])
            json = _run_stoppably(lambda: self._native.wb_launch(self._session, ctypes.byref(record)), stop, timeout)
            if json is None:
                raise Error("The CPU executor has no addresses left for this launch's arrays.")
            size = c_uint64()
            output = ctypes.string_at(self._native.wb_output(self._session, ctypes.byref(size)), size.value)
        return self.program.read_outcome(json, output)


def _run_stoppably(run: Callable[[], bytes | None], stop: c_int, timeout: float | None) -> bytes | None:
    """Python sees an interrupt only between its own steps, so the kernel runs in another thread."""
    results: list[bytes | None] = []
    ended = threading.Event()

    def work() -> None:
        try:
            results.append(None if stop.value < 0 else run())
        finally:
            ended.set()

    deadline = None if timeout is None else time.monotonic() + timeout
    thread = threading.Thread(target=work, name="kernel on the CPU", daemon=True)
    try:
        thread.start()
        while not ended.wait(WAKE_SECONDS if deadline is None else min(WAKE_SECONDS, deadline - time.monotonic())):
            if deadline is not None and time.monotonic() >= deadline:
                stop.value, deadline = 1, None
    except BaseException:
        stop.value = -1
        # The kernel's memory must outlive it, however often the stop button is pressed.
        while thread.ident is not None and not ended.is_set():
            with contextlib.suppress(KeyboardInterrupt):
                ended.wait()
        raise
    return results[0]
