"""The kernels that a call launched, each of which can be inspected and compared."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from workbench.analysis.code import Code
from workbench.analysis.kernel_names import name_of
from workbench.api.code.compiled import Compiled
from workbench.api.environment import current_toolchain
from workbench.api.handles.display import Display, Inspectable, display_of
from workbench.engine.compilers.disassembler import disassemble_only
from workbench.errors import ArgumentError
from workbench.formats.arch import Arch
from workbench.formats.binaries import sections
from workbench.formats.binaries.cubin import Dim3
from workbench.formats.binaries.device_code import stated_target
from workbench.formats.binaries.elf import Elf
from workbench.formats.kernels import KernelInfo, LaunchResources
from workbench.formats.listing import Listing
from workbench.runtime.cupti.activity import Activity
from workbench.runtime.cupti.profiler import Choice, Traced
from workbench.runtime.model.spec import Geometry
from workbench.views.quantities import duration


class LongestLaunch(NamedTuple):
    geometry: Geometry
    choice: Choice | None  # None if only a graph launches the kernel
    cubin: bytes


@dataclass(frozen=True, repr=False)
class LaunchedKernel(Inspectable):
    """The shape and the shared memory, which is static and dynamic together, are those of its longest launch."""

    name: str
    symbol: str
    seconds: float  # of all its launches
    launches: int
    grid: Dim3
    block: Dim3
    registers: int
    shared_bytes: int
    _longest: LongestLaunch = field(compare=False)

    @functools.cached_property
    def _compiled(self) -> Compiled | None:
        """The workbench's own build of it, which has its source and its PTX."""
        builds = [each for each in Compiled.living() if any(k.symbol == self.symbol for k in each.build.kernels)]
        ran = builds and self._longest.cubin and _machine_code(self._longest.cubin, self.symbol)
        return next((each for each in builds if _machine_code(each.image.cubin, self.symbol) == ran), None)

    @functools.cached_property
    def _code(self) -> Code:
        if self._compiled:
            return display_of(self._compiled, "").code()
        if not self._longest.cubin:
            raise ArgumentError(f"Only a CUDA graph launches {self.name[:200]}, so CUPTI did not give its code.")
        arch = Arch.parse(target) if (target := stated_target("cubin", self._longest.cubin)) else None
        whole = Code(self.name[:200], arch, cubin=self._longest.cubin, toolchain=current_toolchain())
        info = next(each for each in whole.all_kernels if each.symbol == self.symbol)
        return replace(_OneKernel(**whole.given_fields()), kernels=(self._as_launched(info),))

    def _as_launched(self, info: KernelInfo) -> KernelInfo:
        dynamic, threads = self._longest.geometry.shared_bytes, math.prod(self.block)
        return replace(
            info, resources=LaunchResources(**vars(info.resources), dynamic_shared_bytes=dynamic, threads=threads)
        )

    def _display(self) -> Display:
        code = self._code
        return Display(repr(self), lambda: code, self.symbol)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        return f"{self.name[:200]}: {duration(self.seconds)} in all, with {shape_of(self)}"


@dataclass(frozen=True, eq=False)
class _OneKernel(Code):
    """A library's cubin may hold thousands of kernels, which would take minutes to disassemble."""

    @functools.cached_property
    def functions(self) -> dict[str, str]:
        return {each.symbol: each.signature for each in self.all_kernels}

    def start_disassembly(self) -> None:
        pass

    @property
    def is_disassembled(self) -> bool:
        return True

    @functools.cached_property
    def _sass(self) -> Listing:
        return self.read_sass(sass_of(self))


def sass_of(code: Code) -> str:
    assert code.cubin
    return disassemble_only(code.cubin, code.tools, [each.symbol for each in code.all_kernels])


def _machine_code(cubin: bytes, symbol: str) -> bytes:
    return sections.contents_of(Elf(cubin), f".text.{symbol}")


def shape_of(kernel: LaunchedKernel) -> str:
    return f"grid {kernel.grid}, block {kernel.block}, {kernel.registers} registers, {kernel.shared_bytes:,} B shared"


def longest_of(kernel: LaunchedKernel) -> LongestLaunch:
    return kernel._longest


def code_of(kernel: LaunchedKernel) -> Code:
    return kernel._code


def compiled_of(kernel: LaunchedKernel) -> Compiled | None:
    return kernel._compiled


def launched_in(traced: Traced) -> list[LaunchedKernel]:
    """The hottest first."""
    by_symbol: dict[str, list[Activity]] = {}
    for each in traced.launches:
        by_symbol.setdefault((each.kernel or b"").decode(), []).append(each)
    kernels = (_launched(symbol, own, traced.cubins.get(symbol, b"")) for symbol, own in by_symbol.items())
    return sorted(kernels, key=lambda each: -each.seconds)


def _launched(symbol: str, launches: Sequence[Activity], cubin: bytes) -> LaunchedKernel:
    direct = [each for each in launches if not each.in_graph]
    longest = max(direct or launches, key=lambda each: each.end - each.start)
    choice = Choice(direct.index(longest), longest.end - longest.start) if direct and cubin else None
    assert longest.geometry
    grid, block, dynamic, *_ = longest.geometry
    seconds = sum(each.end - each.start for each in launches) / 1e9
    shape = grid, block, longest.registers, longest.static_shared_bytes + dynamic
    return LaunchedKernel(
        name_of(symbol), symbol, seconds, len(launches), *shape, LongestLaunch(longest.geometry, choice, cubin)
    )
