"""Loads a shared library of host functions, and calls them in the current context."""

from __future__ import annotations

import contextlib
import ctypes
import enum
import functools
import os
import resource
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from workbench.errors import ArgumentError, Error
from workbench.formats.cpp.demangle import demangle
from workbench.process.memory_files import library_path
from workbench.runtime import output
from workbench.runtime.gpu import driver
from workbench.runtime.gpu.launcher import patched_parameters, read_device, write_device
from workbench.runtime.model.failures import HostFailure
from workbench.runtime.model.spec import HostCall, LaunchSpec

_ALIGNMENT = 128  # a tensor map's
_INVALID_SYMBOL = 13
_Ending = enum.IntEnum("_Ending", ["RETURNED", "THREW", "EXITED", "ABORTED", "ASSERTED", "UNMATCHED"], start=0)


class Report(ctypes.Structure):
    """How a host function ended. The layout is that of the struct in engine/host/caller.cpp."""

    _fields_ = (
        ("ending", ctypes.c_int),
        ("number", ctypes.c_int),
        ("last_error", ctypes.c_int),
        ("text", ctypes.c_char * 2048),
        ("origin", ctypes.c_char * 1024),
        ("last_error_text", ctypes.c_char * 256),
    )


def failure_in(report: Report, call: HostCall, result: bytes) -> Error | None:
    """A kernel's fault comes first, since it is what makes a CHECK macro exit or throw."""
    if (fault := driver.DriverError("A host function", report.last_error)).fault:
        return fault
    text, origin = (part.decode(errors="replace") for part in (report.text, report.origin))
    error = report.last_error_text.decode()
    aside = f". The last CUDA error was: {error}" if report.last_error else ""
    match report.ending:
        case _Ending.THREW:
            kind = demangle(f"_ZTS{origin.lstrip('*')}").removeprefix("typeinfo name for ")
            return HostFailure(f"threw {kind}{': ' * bool(text)}{text.rstrip().rstrip('.')}{aside}")
        case _Ending.EXITED:
            return HostFailure(f"called exit({report.number}){aside}", True)
        case _Ending.ABORTED:
            return HostFailure(f"called abort(){aside}", True)
        case _Ending.ASSERTED:
            return HostFailure(f"failed the assertion `{text}` on the host{aside}", True, (origin, report.number))
        case _Ending.UNMATCHED:
            return ArgumentError("C++ finds this call ambiguous among the function's overloads. Give every argument.")
    if report.last_error and not (call.result_is_status and int.from_bytes(result, "little") == report.last_error):
        return HostFailure(
            f"left a CUDA error unchecked: {error}. If a launch failed, its kernel never ran: look at its grid, block "
            "and shared memory. An error that is expected must be cleared, with cudaGetLastError()"
        )
    return None


class LoadedLibrary:
    in_graph = False

    def __init__(self, code: bytes) -> None:
        self._file = ExitStack()  # it stays open, since a tool such as compute-sanitizer may read it by its path
        try:
            self._library = ctypes.CDLL(self._file.enter_context(library_path(code)))
        except OSError as error:
            self._file.close()
            raise Error(f"The host functions could not be loaded: {error}") from None
        self._library.workbench_call.restype = None

    def enter(self, call: HostCall, offsets: Sequence[int], parameters: bytes) -> tuple[Report, bytes]:
        """Calls the function, and gives the report of how it ended and the bytes of its result."""
        storage = ctypes.create_string_buffer(len(parameters) + _ALIGNMENT)
        start = ctypes.addressof(storage) + -ctypes.addressof(storage) % _ALIGNMENT
        ctypes.memmove(start, parameters, len(parameters))
        pointers = (ctypes.c_void_p * len(offsets))(*(start + offset for offset in offsets))
        report, result = Report(), ctypes.create_string_buffer(call.result_size)
        self._library.workbench_call(call.entry, len(offsets), pointers, result, ctypes.byref(report))
        return report, result.raw

    def call(self, spec: LaunchSpec, addresses: Sequence[int], stream: int, cleanup: ExitStack) -> bytes:
        """Calls the function, and raises if it failed. Its kernels may still be running afterwards."""
        assert spec.call
        parameters, context = bytes(patched_parameters(spec, addresses, stream, cleanup)), driver.current_context()
        report, result = self.enter(spec.call, spec.offsets, parameters)
        if driver.current_context() != context:  # it called cudaSetDevice
            driver.check("cuCtxSetCurrent", ctypes.c_void_p(context))
        if failure := failure_in(report, spec.call, result):
            raise failure
        return result

    def launch(self, spec: LaunchSpec, addresses: Sequence[int], stream: int, cleanup: ExitStack) -> bytes:
        """Calls the function and waits for its kernels. It may use any stream, so all are synchronized around it."""
        driver.check("cuCtxSynchronize")
        try:
            return self.call(spec, addresses, stream, cleanup)
        finally:
            driver.check("cuCtxSynchronize")

    def find(self, symbol: str) -> tuple[int, int] | None:
        """A variable's address and size, or None if host code cannot see it."""
        address, size = ctypes.c_void_p(), ctypes.c_size_t()
        status = self._library.workbench_variable(symbol.encode(), ctypes.byref(address), ctypes.byref(size))
        if status not in (0, _INVALID_SYMBOL):
            raise driver.DriverError("cudaGetSymbolAddress", status)
        return (address.value, size.value) if address.value and not status else None

    def read(self, symbol: str) -> bytes | None:
        return read_device(*place) if (place := self.find(symbol)) else None

    def write(self, symbol: str, data: bytes) -> None:
        if place := self.find(symbol):
            write_device(place[0], data)

    def unload(self) -> None:
        """Closes only the file, because the library's threads and the handlers that it has registered may still run."""
        self._file.close()


class IsolatedLibrary(LoadedLibrary):
    """A library in a worker or a replay, which has to recreate the caller's streams and working folder."""

    def __init__(self, code: bytes) -> None:
        _prepare_process()
        super().__init__(code)
        self._streams: list[Any] = []

    def enter(self, call: HostCall, offsets: Sequence[int], parameters: bytes) -> tuple[Report, bytes]:
        data = bytearray(parameters)
        given = list(dict.fromkeys(handle for _, handle in call.streams if handle))
        while len(self._streams) < len(given):
            self._streams.append(self._new_stream())
        for offset, handle in call.streams:
            data[offset : offset + 8] = int(handle and self._streams[given.index(handle)]).to_bytes(8, "little")
        with contextlib.suppress(OSError):
            os.chdir(call.folder)
        with output.unbuffered():
            return super().enter(call, offsets, bytes(data))

    def _new_stream(self) -> Any:
        return driver.call("cuStreamCreate", 0)


@functools.cache
def _prepare_process() -> None:
    """Gives host code an empty stdin, while the pipe from the parent stays open, and turns core files off."""
    os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
