"""A Jupyter workbench for CUDA kernels. In a notebook, start with `%load_ext workbench`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from workbench.common import forks as _forks  # noqa: F401 (it must watch forks from our first import on)
from workbench.platforms import require_linux as _require_linux

if TYPE_CHECKING:
    from workbench.api.builds.building import compile as compile
    from workbench.api.builds.building import find_library as find_library
    from workbench.api.builds.run_defaults import Profiler as Profiler
    from workbench.api.builds.run_defaults import set_defaults as set_defaults
    from workbench.api.code.device_functions import device_function as device_function
    from workbench.api.handles.kernel import Kernel as Kernel
    from workbench.api.handles.module import Module as Module
    from workbench.api.launches.launch import Launch as Launch
    from workbench.api.load.loading import load as load
    from workbench.config import settings as settings
    from workbench.errors import ArgumentError as ArgumentError
    from workbench.errors import CompileError as CompileError
    from workbench.errors import Error as Error
    from workbench.errors import ExpectationError as ExpectationError
    from workbench.errors import FormatError as FormatError
    from workbench.errors import KernelFault as KernelFault
    from workbench.errors import LinkError as LinkError
    from workbench.errors import NoDeviceError as NoDeviceError
    from workbench.errors import ProgramError as ProgramError
    from workbench.errors import ToolNotFoundError as ToolNotFoundError
    from workbench.features.advice.command import advise as advise
    from workbench.features.diffs.command import diff as diff
    from workbench.features.extensions.inline import load_inline as load_inline
    from workbench.features.inspector.command import inspect as inspect
    from workbench.features.profiling.functions import profile as profile
    from workbench.features.pytorch.operators import torch_op as torch_op
    from workbench.features.sweeps.command import sweep as sweep
    from workbench.features.timing.command import compare as compare
    from workbench.features.tuning.command import tune as tune
    from workbench.runtime.arguments.wrappers import Slice as Slice
    from workbench.runtime.arguments.wrappers import Strided as Strided
    from workbench.runtime.arguments.wrappers import TensorMap as TensorMap
    from workbench.runtime.arguments.wrappers import Texture as Texture

# Each name is imported on first use, so that a worker process loads only what it runs.
_EXPORTS = {
    "api.builds.building": "compile find_library",
    "api.builds.run_defaults": "Profiler set_defaults",
    "api.code.device_functions": "device_function",
    "api.handles.kernel": "Kernel",
    "api.handles.module": "Module",
    "api.launches.launch": "Launch",
    "api.load.loading": "load",
    "config": "settings",
    "errors": "ArgumentError CompileError Error ExpectationError FormatError KernelFault LinkError NoDeviceError "
    "ProgramError ToolNotFoundError",
    "features.advice.command": "advise",
    "features.diffs.command": "diff",
    "features.extensions.inline": "load_inline",
    "features.inspector.command": "inspect",
    "features.profiling.functions": "profile",
    "features.pytorch.operators": "torch_op",
    "features.sweeps.command": "sweep",
    "features.timing.command": "compare",
    "features.tuning.command": "tune",
    "runtime.arguments.wrappers": "Slice Strided TensorMap Texture",
}
_HOMES = {name: f"workbench.{home}" for home, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    if _HOMES[name] != "workbench.errors":
        _require_linux()
    if name == "compile":
        _start_compiler()
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def _start_compiler() -> None:
    from workbench.engine.toolkit.nvrtc_library import start_early

    start_early()


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    _require_linux()
    _start_compiler()
    from workbench.magics import register

    register(shell)
