"""nvJitLink's C interface, in a compiler process."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from workbench.engine.toolkit.c_calls import as_text, fetch, load, strings

_INPUT_TYPES = {"cubin": 1, "ptx": 2, "ltoir": 3, "fatbin": 4, "object": 5, "archive": 6}


class NvJitLinkCalls:
    def __init__(self, path: str, failure: str) -> None:
        self._library = load(path, failure)

    def release(self) -> tuple[int, int] | None:
        """None before CUDA 12.3, which has no call for it."""
        if not hasattr(self._library, "nvJitLinkVersion"):
            return None
        major, minor = ctypes.c_uint(), ctypes.c_uint()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        return major.value, minor.value

    def link(self, inputs: Sequence[tuple[str, bytes]], options: Sequence[str]) -> tuple[bytes, str]:
        """Returns the cubin (with -ptx, the PTX), empty on failure, and the log, which names inputs as <index>."""
        handle = ctypes.c_void_p()
        status = self._call("Create", ctypes.byref(handle), len(options), strings(options))
        if status and not handle:
            return b"", f"error: nvJitLink does not take the options {' '.join(options)}"
        try:
            refused = ""
            for index, (kind, data) in enumerate(inputs):
                size, name = ctypes.c_size_t(len(data)), b"<%d>" % index
                if not status and (status := self._call("AddData", handle, _INPUT_TYPES[kind], data, size, name)):
                    refused = f"\nerror: nvJitLink cannot read <{index}>"
            status = status or self._call("Complete", handle)
            code = (
                b"" if status else fetch(self._call, "GetLinkedPtx" if "-ptx" in options else "GetLinkedCubin", handle)
            )
            log = b"\n".join(fetch(self._call, getter, handle) for getter in ("GetErrorLog", "GetInfoLog"))
            return code, as_text(log) + refused
        finally:
            self._call("Destroy", ctypes.byref(handle))

    def _call(self, function: str, *arguments: Any) -> int:
        name = f"nvJitLink{function}"
        status: int = self._library[name if hasattr(self._library, name) else f"__{name}_12_0"](*arguments)
        return status
