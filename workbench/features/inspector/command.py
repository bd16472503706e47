"""`workbench.inspect`."""

from __future__ import annotations

import os
from typing import Any

from workbench.api.handles.display import Inspectable, inspection_of
from workbench.api.launches.launch import Launch
from workbench.api.load.binaries import is_source_file
from workbench.api.load.foreign_kernels import module_of
from workbench.api.load.loading import load
from workbench.features.inspector.binary_inspector import BinaryInspector, inspect_binary
from workbench.features.inspector.result import Inspector


def inspect(x: Any) -> Any:
    """The inspector for a compiled file, a module, a template, or a kernel: ours, Numba's, CuPy's or Triton's."""
    if isinstance(x, Inspector | BinaryInspector):
        return x
    if isinstance(x, Inspectable):
        summary, code, symbol = inspection_of(x)
        return Inspector(code().shown, symbol, summary)
    if isinstance(x, str | os.PathLike | bytes | bytearray | memoryview):
        return inspect(load(x)) if is_source_file(x) else inspect_binary(x)
    return inspect(x.kernel if isinstance(x, Launch) else module_of(x))
