"""One description of a kernel, joined from its cubin entry, its types and its declaration."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from workbench.formats.binaries.cubin import Entry
from workbench.formats.cpp import cpptypes
from workbench.formats.cpp.declarations import QUALIFIERS, Declaration, DeclaredParameter
from workbench.formats.cpp.demangle import demangle, split_signature
from workbench.formats.ptx.header import PtxParameter


@dataclass(frozen=True)
class Parameter:
    name: str | None
    ctype: cpptypes.Type = field(repr=False)
    offset: int
    size: int

    @property
    def type(self) -> str:
        return self.ctype.name

    def __str__(self) -> str:
        if self.name and "(*)" in self.type:
            return self.type.replace("(*)", f"(*{self.name})", 1)
        return f"{self.type} {self.name}" if self.name else self.type

    def __repr__(self) -> str:
        return f"Parameter(name={self.name!r}, type={self.type!r}, size={self.size})"


@dataclass(frozen=True)
class Resources:
    registers: int
    shared_bytes: int
    stack_bytes: int
    spill_bytes: int | None  # None where the compiler's report is not at hand


@dataclass(frozen=True)
class LaunchResources(Resources):
    """The resources of a kernel whose compiler also fixes its block and its dynamic shared memory, as Triton does."""

    dynamic_shared_bytes: int
    threads: int  # in a block


@dataclass(frozen=True)
class KernelInfo:
    name: str  # with namespaces and template arguments
    parameters: tuple[Parameter, ...]
    resources: Resources
    entry: Entry

    @property
    def symbol(self) -> str:
        return self.entry.symbol

    @property
    def dynamic_shared_bytes(self) -> int:
        """What every launch of the kernel asks for. It is 0 where each launch chooses for itself."""
        return self.resources.dynamic_shared_bytes if isinstance(self.resources, LaunchResources) else 0

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    @property
    def overload_name(self) -> str:
        return f"{self.name}({', '.join(parameter.type for parameter in self.parameters)})"


def template_name(name: str) -> str:
    """`ns::reduce<float>` gives `ns::reduce`."""
    return name.partition("<")[0].strip()


def generic_name(symbol: str) -> str:
    """An instance of a generic Rust kernel is its name, then a hash of its types."""
    return re.sub(r"_TID_[0-9a-fA-F]{32}$", "", symbol)


def describe(
    entry: Entry,
    resources: Resources,
    *,
    types: Sequence[cpptypes.Type] | None = None,
    declarations: Sequence[Declaration] = (),
    ptx_parameters: Sequence[PtxParameter] = (),
) -> KernelInfo:
    """The parameters' types are `types`, or else those in the mangled name. With neither, only sizes are known."""
    name, spelled = split_signature(demangle(entry.symbol))
    count = len(entry.slots)
    if types is None and spelled is not None:
        types = [cpptypes.parse_type(text) for text in spelled]
    names: list[str | None] = [None] * count
    if len(ptx_parameters) == count:
        names = [None if re.search(r"_param_\d+$", p.name) else p.name for p in ptx_parameters]
    if types is None or not _fit(types, entry):
        types = _untyped(entry, ptx_parameters)
    if declaration := _declaration_of(name, types, declarations):
        names = [parameter.name for parameter in _unpacked(declaration, count)]
        # Mangled names spell these typedefs as plain integers.
        types = [
            _handle_named_in(" ".join(declared.words), type_) or type_
            for declared, type_ in zip(_unpacked(declaration, len(types)), types, strict=True)
        ]
    parameters = (Parameter(n, t, *slot) for n, t, slot in zip(names, types, entry.slots, strict=True))
    return KernelInfo(name, tuple(parameters), resources, entry)


def _fit(types: Sequence[cpptypes.Type], entry: Entry) -> bool:
    return len(types) == len(entry.slots) and all(
        cpptypes.size_of(type_) in (0, size) for type_, (_, size) in zip(types, entry.slots, strict=True)
    )


def _untyped(entry: Entry, declared: Sequence[PtxParameter]) -> list[cpptypes.Type]:
    if len(declared) != len(entry.slots):
        return [cpptypes.Bits(f"{size} bytes", size) for _, size in entry.slots]
    return [
        parameter.type if cpptypes.size_of(parameter.type) == size else cpptypes.Bits(parameter.type.name, size)
        for parameter, (_, size) in zip(declared, entry.slots, strict=True)
    ]


def _handle_named_in(spelling: str, type_: cpptypes.Type) -> cpptypes.Type | None:
    for handle in (cpptypes.TEXTURE, cpptypes.SURFACE):
        if re.search(rf"\b{handle.name}\b(?!.*>)", spelling):
            return cpptypes.Pointer(handle, type_.const) if isinstance(type_, cpptypes.Pointer) else handle
    return None


def _declaration_of(
    name: str, types: Sequence[cpptypes.Type], declarations: Sequence[Declaration]
) -> Declaration | None:
    candidates = [
        declaration
        for declaration in declarations
        if template_name(name) == declaration.linked_name and len(_unpacked(declaration, len(types))) == len(types)
    ]

    def likeness(declaration: Declaration) -> tuple[bool, int, int]:
        shared_words = sum(
            len(ours & theirs) - len(ours ^ theirs)
            for declared, type_ in zip(_unpacked(declaration, len(types)), types, strict=True)
            for ours, theirs in [(_words(" ".join(declared.words)), _words(type_.name))]
        )
        named = sum(parameter.name is not None for parameter in declaration.parameters)
        return (declaration.template is not None) == ("<" in name), shared_words, named

    # A definition follows its forward declaration, so the last of equals wins.
    return max(reversed(candidates), key=likeness, default=None)


def _unpacked(declaration: Declaration, count: int) -> Sequence[DeclaredParameter]:
    """The declared parameters, with a final pack repeated to make `count` of them. A pack's members have no names."""
    parameters = declaration.parameters
    if len(parameters) == count or not (parameters and parameters[-1].is_pack):
        return parameters
    return [*parameters[:-1], *[replace(parameters[-1], name=None)] * (count - len(parameters) + 1)]


def _words(spelling: str) -> set[str]:
    return set(re.findall(r"\w+|\*", spelling)) - QUALIFIERS
