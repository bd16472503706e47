"""Finds CUPTI, and calls it."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from workbench.engine.toolkit.install_hints import cupti_install_hint
from workbench.engine.toolkit.toolchain import installed_libraries
from workbench.errors import Error, ToolNotFoundError
from workbench.runtime.gpu import driver

# Statuses: the driver reserves the counters for administrators, or another profiler has them.
_FORBIDDEN, _TAKEN = (35, 40), (26, 36, 39)


class CuptiError(Error):
    def __init__(self, function: str, status: int, name: str, path: str) -> None:
        super().__init__(function, status, name, path)
        self.function, self.status, self.name, self.path = function, status, name, path

    @property
    def is_forbidden(self) -> bool:
        return self.status in _FORBIDDEN

    @property
    def is_taken(self) -> bool:
        return self.status in _TAKEN

    def __str__(self) -> str:
        return (
            f"CUPTI, which reads the GPU's timer and counters, failed with {self.name} in {self.function}. "
            "If another program is profiling or using the GPU, try again when it is idle. "
            f"Otherwise check that {self.path} suits the driver and the GPU."
        )


def locate(major: int) -> str | None:
    """The copy that this process has loaded already, as PyTorch does, or else the newest that is installed."""
    loaded = re.findall(r"/.*/libcupti\.so\S*", Path("/proc/self/maps").read_text())
    installed = sorted(map(str, installed_libraries("libcupti.so.??")), key=lambda path: -int(path[-2:]))
    return suitable([*loaded, *installed], major)


def suitable(paths: Iterable[str], major: int) -> str | None:
    """The first that is not for a newer CUDA than the driver. conda names the file itself by year, as in .so.2025."""
    numbered = ((path, re.search(r"\.so\.(\d\d)\b", path)) for path in paths)
    return next((path for path, number in numbered if not number or int(number[1]) <= major), None)


def require() -> str:
    major = driver.version()[0]
    if path := locate(major):
        return path
    raise ToolNotFoundError(f"Timing needs CUPTI, which was not found. {cupti_install_hint(major)}")


class Cupti:
    def __init__(self, path: str) -> None:
        self.path, self.raw = path, ctypes.CDLL(path)

    def check(self, function: str, *arguments: Any) -> None:
        if status := self.raw[function](*arguments):
            name = ctypes.c_char_p()
            self.raw.cuptiGetResultString(status, ctypes.byref(name))
            raise CuptiError(function, status, (name.value or b"?").decode(), self.path)

    def request(self, function: str, unsized: int = 0, /, **fields: Any) -> Any:
        """Calls a function that takes one struct, and gives the struct with its outputs filled in.

        Each such struct starts with its size and a null pointer. `fields` are the rest, in the header's order. An
        integer stands for a `size_t` or a pointer, and an array for a pointer to it. `unsized` is how
        many of its last bytes the header leaves out of the size.
        """
        values = {name: _as_field(value) for name, value in fields.items()}
        layout: Any = tuple((name, type(value)) for name, value in values.items())
        kind, size = _struct(layout)
        parameters = kind(size - unsized, None, **values)
        self.check(function, ctypes.byref(parameters))
        return parameters


def _as_field(value: Any) -> Any:
    if isinstance(value, ctypes.Array | ctypes.Structure):
        value = ctypes.addressof(value)
    return ctypes.c_size_t(value) if isinstance(value, int) else value


@functools.cache
def _struct(fields: tuple[tuple[str, Any], ...]) -> tuple[Any, int]:
    """The size that CUPTI expects leaves out the padding after the last field."""
    every = [("struct_size", ctypes.c_size_t), ("private", ctypes.c_void_p), *fields]
    kind = type("Parameters", (ctypes.Structure,), {"_fields_": every})
    last = getattr(kind, every[-1][0])
    return kind, last.offset + last.size
