"""A build, with what is made from it on first use: PTX, SASS and types. A module and its kernels share one."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from workbench.analysis.findings import Source
from workbench.api import handover
from workbench.api.code.dependencies import Dependencies, Dependency, Link, notebook
from workbench.api.picklable import Picklable
from workbench.common.notices import notify
from workbench.config import settings
from workbench.engine import drafts
from workbench.engine.builds import variants
from workbench.engine.compilers.disassembler import disassemble
from workbench.engine.compilers.results import Build
from workbench.engine.source import cutlass
from workbench.engine.source.pytorch import installation
from workbench.engine.source.unit import Unit, defines_main, singled_out_integers, uses_pytorch
from workbench.engine.source.values import Input
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import BuildError
from workbench.formats.cpp import cpptypes
from workbench.formats.kernels import KernelInfo, template_name
from workbench.formats.origins import SourceText
from workbench.formats.reports.diagnostics import PTX_PATH
from workbench.runtime.model.image import Image, PtxText, VariableStore
from workbench.views.summary import Summary

if TYPE_CHECKING:
    from workbench.api.code.programs import Program
    from workbench.engine.host.extension_build import Library
    from workbench.formats.binaries.dwarf import DebugTypes
    from workbench.formats.binaries.oxart import Entry
    from workbench.formats.saved_types import SavedTypes

_PACKAGE = Path(__file__).parents[2]  # a line of one of our own headers is reported as the user's line that called it


@dataclass(frozen=True)
class LoadedFile:
    """What a module remembers of the file that `workbench.load` read it from."""

    types: SavedTypes | None
    payloads: Mapping[str, bytes]  # by kind, so that saving can write those that cannot be made again
    entries: tuple[Entry, ...] = ()
    options: int = 0


class Compiled(Picklable):
    _living: ClassVar[weakref.WeakValueDictionary[int, Compiled]] = weakref.WeakValueDictionary()

    @classmethod
    def living(cls) -> list[Compiled]:
        """Every one that something still refers to, the newest first."""
        return [each for reference in reversed(cls._living.valuerefs()) if (each := reference())]

    def __init__(
        self,
        build: Build,
        toolchain: Toolchain,
        label: str,
        store: VariableStore | None = None,
        links: tuple[Link, ...] = (),
        loaded_file: LoadedFile | None = None,
        is_instrumented: bool = False,  # it has a probe of ours in it, and so is never dumped
    ) -> None:
        self.build, self.toolchain, self.label, self.links = build, toolchain, label, links
        self.loaded_file = loaded_file  # for code from `workbench.load`
        self.provides: Dependency | None = None  # set by the cell that gives it a name
        self.twins: dict[Hashable, Any] = {}  # its kernels with bounds checks, which api/launches/twins.py builds
        self.extension_library: Library | None = None  # set by the cell of a PyTorch extension
        self.notices_shown: set[str] = set()
        self.dependencies = self._find_dependencies() if links or build.sources else None
        self.image = Image(
            build.output.cubin,
            functools.cache(functools.partial(_ptx_texts, build, toolchain, loaded_file)),
            build.output.arch,
            build.variables,
            store or VariableStore(),
            prints=build.contents.imports("vprintf"),
            asserts=build.contents.imports("__assertfail"),
            label=label,
        )
        self._living[self.image.number] = self
        if settings.dump_dir and not is_instrumented and not drafts.current():
            handover.dump(self, settings.dump_dir)

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        return "code", handover.pickled_code(self)

    def summary(self, arch_reason: str | None = None, seconds: float | None = None, **details: Any) -> Summary:
        """`details` are the summary's other fields, such as `loaded_from`."""
        build, output = self.build, self.build.output
        found = (build.kernels, build.templates, build.diagnostics)
        return Summary(self.label, str(output.arch), arch_reason, output.compiler, seconds, *found, **details)

    def spelling_of(self, dtype: str) -> str | None:
        """The C++ type of a dtype, as a template argument. `long long` would miss what is written for `int64_t`."""
        return f"{dtype}_t" if f"{dtype}_t" in self._singled_out else cpptypes.spelling_of(dtype)

    @functools.cached_property
    def _singled_out(self) -> frozenset[str]:
        return singled_out_integers(Unit.read(self.build.request, self.toolchain))

    @property
    def header_dependencies(self) -> tuple[Dependency, ...]:
        """The header cells that the module's own source includes."""
        unit = self.build.objects[0].unit if self.build.objects else None
        cells = unit.header_cells if unit else () if self.build.objects else self.build.sources
        return tuple(Dependency(notebook.header(cell.label), cell.text) for cell in cells)

    def _find_dependencies(self) -> Dependencies | None:
        cells = [*self.header_dependencies, *(dependency for link in self.links for dependency in link.dependencies)]
        # A linked file may include a header cell too.
        held = {dependency.cell for dependency in cells}
        files = [obj.unit for obj in self.build.objects[1:] if obj.unit]
        included = (Dependency(notebook.header(cell.label), cell.text) for unit in files for cell in unit.header_cells)
        cells += [dependency for dependency in included if dependency.cell not in held and dependency.is_current]
        captured = [
            f"{link.input.label} captures the device array `{name}`"
            for link in self.links
            if not isinstance(link.input, Input)
            for name in link.input.capture.device_arrays
        ]
        return Dependencies(tuple(cells), tuple(captured)) if cells or captured else None

    @property
    def source(self) -> Source:
        request = self.build.request
        own = [SourceText(request.path, self.label, "cuda", request.source)] if request.path else []
        libraries = (*self.toolchain.include_dirs, *cutlass.include_dirs(), *installation.include_dirs(), _PACKAGE)
        return Source(self.label, request.source, libraries, (*own, *self.build.sources))

    def check_current(self, own_cell: str = "the module's cell") -> None:
        """Raises if a cell that it was built from has changed. `own_cell` is what the error calls an unnamed cell."""
        if self.dependencies:
            self.dependencies.check_current(self.provides.cell.title if self.provides else own_cell)

    def note_if_stale(self) -> None:
        """Names the cells to rerun, if one that it was built from has changed. Whatever shows the code calls this."""
        if self.dependencies and not self.dependencies.is_current():
            linked = {origin.symbol for origin in self.build.origins if origin.label}
            own = [each.name for each in self.build.kernels if each.symbol not in linked]
            name = next(map(template_name, [*own, *(each.name for each in self.build.templates)]), None)
            unnamed = f"the cell that defines `{name}`" if name else "the module's cell"
            changes = self.dependencies.changes(self.provides.cell.title if self.provides else unnamed)
            notify(f"This is old code: {changes}", once=(changes, self.build.request.source))

    @functools.cached_property
    def ptx(self) -> str:
        """The module's PTX, or an empty string if it has none."""
        return self.build.output.ptx or _linked_ptx(self.build, self.toolchain)

    @functools.cached_property
    def program(self) -> Program | None:
        """The executable, or None if the source has no main(). A cell sets this, and otherwise it is built here."""
        if not defines_main(self.build.request, self.toolchain):
            return None
        from workbench.api.code.programs import program_of
        from workbench.engine.host.programs import NoMain

        try:
            return program_of(self.build.request, self.toolchain, self.label)
        except NoMain:
            return None

    @functools.cached_property
    def is_extension(self) -> bool:
        """Whether its source uses PyTorch's C++ API."""
        return self.build.output.uses_pytorch or uses_pytorch(self.build.request, self.toolchain)

    @functools.cached_property
    def sass(self) -> str:
        return disassemble(self.build.output.cubin, self.toolchain, self.ptx)

    @functools.cached_property
    def debug_types(self) -> DebugTypes | None:
        """The types from a debug build, or None if the code has no C++ source."""
        if self.build.request.language != "cuda":
            return None
        return variants.debug_types(self.build, self.toolchain, self.label)

    @property
    def declared_types(self) -> DebugTypes | SavedTypes | None:
        """The C++ types of parameters and variables, from the loaded file or else from a debug build."""
        return self.loaded_file.types if self.loaded_file else self.debug_types

    def templates_without_instance(self, added: Iterable[str] = ()) -> list[str]:
        """The names of the templates that have no code yet. `added` are the instances that were built separately."""
        names = (*added, *(kernel.name for kernel in self.build.kernels))
        built = {template_name(name) for name in names if name.endswith(">")}
        return [template.name for template in self.build.templates if template.name not in built]

    def with_instance(self, expression: str) -> Compiled:
        build = variants.with_instance(self.build, expression, self.toolchain, self.label)
        # An instance has no summary of its own to show its warnings in.
        for diagnostic in build.diagnostics:
            if diagnostic not in self.build.diagnostics:
                notify(diagnostic.render(self.label))
        for notice in build.output.notices:
            if notice not in self.build.output.notices:
                notify(f"{expression}: {notice}")
        instance = Compiled(build, self.toolchain, self.label, self.image.store, self.links)
        instance.provides, instance.dependencies = self.provides, self.dependencies
        return instance

    def typed(self, kernel: KernelInfo) -> KernelInfo:
        """Adds the C++ types of an `extern "C"` kernel whose declaration could not be read from the source."""
        return self._from_debug_build(kernel) if is_untyped(kernel) else kernel

    def resolved(self, kernel: KernelInfo) -> KernelInfo:
        """Adds the layouts of the kernel's structs and the members of its enums."""
        if all(cpptypes.is_resolved(parameter.ctype) for parameter in kernel.parameters):
            return kernel
        return self._from_debug_build(kernel)

    def _from_debug_build(self, kernel: KernelInfo) -> KernelInfo:
        try:
            types = self.debug_types.parameters.get(kernel.symbol, ()) if self.debug_types else ()
        except BuildError as error:
            raise type(error)(
                f"The types of {kernel.name}'s parameters come from a second build, with -G, which failed.\n{error}"
            ) from None
        if len(types) != len(kernel.parameters):
            return kernel
        parameters = (
            parameter if _is_known(parameter.ctype) else replace(parameter, ctype=type_)
            for parameter, type_ in zip(kernel.parameters, types, strict=True)
        )
        return replace(kernel, parameters=tuple(parameters))


def _linked_ptx(build: Build, toolchain: Toolchain) -> str:
    """The PTX of what went through link-time optimization, which takes a second link."""
    if not build.objects:
        return ""
    from workbench.engine.link.linking import linked_ptx

    return linked_ptx(build, toolchain)


def _ptx_texts(build: Build, toolchain: Toolchain, loaded_file: LoadedFile | None) -> tuple[PtxText, ...]:
    """All the PTX that the cubin was made from, or that a file holds beside it."""
    parts = [
        (each.unit.request, each.output) for each in build.objects if each.kind == "cubin" and each.unit and each.output
    ]
    texts = [PtxText(_linked_ptx(build, toolchain))]
    for request, output in parts if build.objects else [(build.request, build.output)]:
        is_written = request.language == "ptx"
        texts.append(PtxText(request.source, request.path or PTX_PATH) if is_written else PtxText(output.ptx))
    if loaded_file and not any(each.text for each in texts):
        texts.append(PtxText(loaded_file.payloads.get("ptx", b"").rstrip(b"\0").decode(errors="replace")))
    return tuple(each for each in texts if each.text)


def is_untyped(kernel: KernelInfo) -> bool:
    """Whether only the size is known of one of its parameters."""
    return any(isinstance(parameter.ctype, cpptypes.Bits) for parameter in kernel.parameters)


def _is_known(type_: cpptypes.Type) -> bool:
    return cpptypes.is_resolved(type_) and not isinstance(type_, cpptypes.Bits)
