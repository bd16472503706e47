"""Chooses how one call of an extension's function runs, as a set of hooks."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.api.code.cpu_code import describe_missing
from workbench.api.launches import operators
from workbench.api.launches.launch import Launch
from workbench.config import settings
from workbench.engine.host.extension_build import Library
from workbench.engine.host.programs import second_target
from workbench.errors import ArgumentError, NoDeviceError
from workbench.features.extensions.emulation import Emulation
from workbench.features.extensions.hooks import NATIVE, Hooks, torch
from workbench.features.extensions.interception import DeviceCode, Interception
from workbench.runtime.executors.choosing import runs_on_cpu, would_use_cpu
from workbench.runtime.gpu import devices

# These give handles or memory that mean something only in this process, or launch by another way.
_BINDS_TO_PROCESS = re.compile(
    r"""cu[A-Z]\w+ | cuda\w+_pt(sz|ds) | cudaGetDriverEntryPoint\w* | cudaGraph\w+ | cudaStreamBeginCapture\w*
      | cudaCreate(Texture|Surface)Object | cudaMalloc(Managed|Pitch|Host|3D|FromPoolAsync) | cudaHost(Alloc|Register)
      | cudaGetSymbolAddress""",
    re.VERBOSE,
)
_NEEDS_NO_HOOK = re.compile(r"__cudaPushCallConfiguration|cudaGetError(Name|String)|cudaLaunch(Cooperative)?Kernel")
_CHANGES_MEMORY = re.compile(r"launch|cudaLaunch\w+|cudaMem\w+|cudaFree\w*|cudaMalloc\w*")


class Way(NamedTuple):
    """What the caller chose."""

    executor: str | None = None  # None follows `settings.executor`
    prefers_direct: bool = False  # as PyTorch's own extensions and operators run
    recorded: list[Launch] | None = None  # collects the launches


@dataclass
class Runner:
    label: str
    library: Library
    code: DeviceCode | None  # None if it has no CUDA source
    shares_state: bool  # its calls may go to several executors, which must see the same variables and allocations
    _has_run_direct: bool = False  # so the next direct call needs no checks

    @functools.cached_property
    def why_direct(self) -> str:
        """Why its launches cannot go to another process, in words that follow "because"."""
        if self.library.why_real:
            return f"it needs PyTorch's own headers, as {self.library.why_real}"
        bound = next(filter(_BINDS_TO_PROCESS.fullmatch, self.library.imports), None)
        return f"it calls {bound}, whose result another process cannot use" if bound else ""

    def hooks(self, way: Way, values: Sequence[Any]) -> Hooks:
        if (code := self.code) is None:
            return NATIVE
        operator = operators.current.get()
        name = way.executor or (operator or settings).executor
        name = "direct" if way.prefers_direct and name == "guarded" else name
        if name == "direct" and self._has_run_direct and way.recorded is None and not (operator and operator.is_traced):
            return self._direct
        on_cpu = runs_on_cpu(name)
        if self.why_direct:
            return self._only_direct(way, on_cpu)
        if operators.is_traced():
            return self._traced(code, on_cpu)
        if name == "direct" and not on_cpu and way.recorded is None and not self._moves_variables:
            self._has_run_direct = True
            return self._direct
        if on_cpu and not any(isinstance(value, torch.Tensor) and value.is_cuda for value in values):
            return self._checked_for_cpu(_emulated(code, way.recorded))
        return self._direct | Interception(code, name, _is_on_gpu, way.recorded).hooks()

    def opening_hooks(self) -> Hooks:
        """For the blocks of PYBIND11_MODULE and TORCH_LIBRARY, which may set variables and kernels' attributes."""
        if not self.code or self.why_direct:
            return NATIVE
        if would_use_cpu():
            return _emulated(self.code)
        if not self.shares_state:
            return self._recording(self.code)
        return self._recording(self.code) | Interception(self.code, settings.executor, _is_on_gpu).hooks()

    @functools.cached_property
    def _moves_variables(self) -> bool:
        return bool(self.shares_state and self.code and self.code.compiled.image.variables)

    @functools.cached_property
    def _direct(self) -> Hooks:
        assert self.code
        arch, gpu = self.code.compiled.image.arch, devices.device()
        if not second_target(arch, gpu.arch):
            gpu.check_target(self.label, arch)
        return NATIVE if self.why_direct else self._recording(self.code)

    def _recording(self, code: DeviceCode) -> Hooks:
        """These record what a later call must know if its launches are intercepted."""
        hooks = NATIVE | {"cudaFuncSetAttribute": code.set_attribute}
        return hooks | code.memory.allocating_hooks("cuda") if self.shares_state else hooks

    def _only_direct(self, way: Way, on_cpu: bool) -> Hooks:
        if on_cpu:
            raise NoDeviceError(f"{self.label} needs a GPU, because {self.why_direct}.")
        if way.recorded is not None or operators.is_traced():
            raise ArgumentError(
                f"The launches of {self.label} cannot be listed, or traced by torch.compile, because {self.why_direct}."
            )
        return self._direct

    def _traced(self, code: DeviceCode, on_cpu: bool) -> Hooks:
        """Its tensors have no memory, so it only allocates."""
        emulated = _emulated(code)
        skipped = dict.fromkeys(filter(_CHANGES_MEMORY.fullmatch, emulated), lambda *_: 0)
        hooks = self._checked_for_cpu(emulated) if on_cpu else self._direct
        if library_call := next((name for name in self.library.imports if "cuda" not in name), None):
            raise ArgumentError(f"torch.compile cannot trace {self.label}, because it calls {library_call}.")
        return hooks | skipped | {"data_ptr": lambda tensor: 0}

    def _checked_for_cpu(self, hooks: Hooks) -> Hooks:
        unhooked = (name for name in self.library.imports if name not in hooks)
        if missing := [name for name in unhooked if not _NEEDS_NO_HOOK.fullmatch(name)]:
            raise NoDeviceError(f"{self.label} needs a GPU: {describe_missing(missing)}.")
        return hooks


def _emulated(code: DeviceCode, recorded: list[Launch] | None = None) -> Hooks:
    emulation = Emulation(code)
    return NATIVE | emulation.hooks(Interception(code, "cpu", emulation.is_on_device, recorded).hooks())


def _is_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cuda or tensor.is_pinned())
