"""What a PTX module declares: its target, its functions' parameters and its variables. No body is parsed.

The parser is imported on first use. Every build imports this module, and a build of C++ needs no parser.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.formats.arch import Arch
from workbench.formats.cpp import cpptypes
from workbench.formats.prototypes import VOID, Prototype, Value

if TYPE_CHECKING:
    from workbench.formats.ptx.syntax import Module, Variable

_ARCH = re.compile(r"(?:sm|compute)_[1-9][0-9]{1,2}[af]?")
_BITS = {f"{letter}{bits}": bits for letter in "bsuf" for bits in (8, 16, 32, 64, 128)}
_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}
_FLOATS = {16: "__half", 32: "float", 64: "double"}


@dataclass(frozen=True)
class PtxParameter:
    name: str
    type: cpptypes.Type


@dataclass(frozen=True)
class PtxModule:
    target: Arch | None
    entries: dict[str, tuple[PtxParameter, ...]]


def _parse(text: str) -> Module:
    from workbench.formats.ptx.parser import parse_readable

    return parse_readable(text)


def target_of(text: str) -> Arch | None:
    """The start of the text is enough, since the target comes before .address_size."""
    from workbench.formats.ptx import declarations
    from workbench.formats.ptx.statements import blank_comments, find
    from workbench.formats.ptx.tokens import Damage

    for part in (text[: max(text.find(".address_size"), 0)], text):  # a comment may hold that word too
        for statement in find(blank_comments(part), "target"):
            with contextlib.suppress(Damage):
                values = map(str, declarations.directive(statement).values)
                if arch := next(filter(_ARCH.fullmatch, values), None):
                    return Arch.parse(arch)
    return None


def read_ptx(text: str) -> PtxModule:
    entries = {
        name: tuple(PtxParameter(each.name, _type(each.type, each.shape)) for each in function.parameters)
        for name, function in _parse(text).functions.items()
        if function.kind == "entry"
    }
    return PtxModule(target_of(text), entries)


@functools.lru_cache(maxsize=256)
def _type(name: str, shape: tuple[int | None, ...]) -> cpptypes.Type:
    if not (bits := _BITS.get(name)):
        return cpptypes.Bits("unknown", 0)
    spelling = f".{name}" + "".join("[]" if extent is None else f"[{extent}]" for extent in shape)
    if name[0] == "f" and not shape and isinstance(real := cpptypes.known(_FLOATS.get(bits, "")), cpptypes.Scalar):
        return cpptypes.Scalar(spelling, real.dtype, real.size)
    # Compilers write .u32 for signed integers too, so the letter says only that it is an integer.
    return cpptypes.Bits(spelling, bits // 8, integer=name[0] in "su" and not shape)


def _stored(text: str) -> Iterator[Variable]:
    return (each for each in _parse(text).variables.values() if each.space in ("global", "const"))


def variable_elements(text: str) -> dict[str, tuple[cpptypes.Type, bool]]:
    """Each module-level variable's element type, and whether it is an array. `.bN` has none."""
    found = {}
    for variable in _stored(text):
        if (bits := _BITS.get(variable.type)) and (letter := variable.type[0]) != "b":
            name = (_FLOATS if letter == "f" else _INTEGERS).get(bits, "")
            if element := cpptypes.known(f"unsigned {name}" if letter == "u" else name):
                found[variable.name] = (element, bool(variable.shape) or variable.vector > 1)
    return found


def pointees(text: str, prefix: str) -> dict[str, str]:
    """For each variable with the prefix in its name, the symbol whose address initializes it."""
    from workbench.formats.ptx.syntax import Symbol, leaves

    chosen = (each for each in _stored(text) if prefix in each.name)
    return {each.name: leaf.name for each in chosen for leaf in leaves([each.initializer]) if isinstance(leaf, Symbol)}


def definitions(text: str) -> dict[str, str]:
    """Each defined symbol's kind: kernel, device-function or variable."""
    found = {each.name: "variable" for each in _stored(text) if each.linkage != "extern"}
    for name, function in _parse(text).functions.items():
        if function.body:
            found[name] = "kernel" if function.kind == "entry" else "device-function"
    return found


def ptx_prototypes(text: str) -> Iterator[Prototype]:
    """The prototype of each function that is defined or declared. A declaration may stand inside another function."""
    from workbench.formats.ptx.parser import body_text
    from workbench.formats.ptx.syntax import Function

    for outer in (each for each in _parse(text).items if isinstance(each, Function)):
        inner = outer.body.walk() if outer.body and ".func" in body_text(outer) else ()
        for each in (outer, *(statement for statement in inner if isinstance(statement, Function))):
            result = _value(each.results[0]) if each.results else VOID
            yield Prototype(each.name, each.line, each.body is not None, (result, *map(_value, each.parameters)))


def _value(parameter: Variable) -> Value:
    bits, letter = _BITS.get(parameter.type, 0), parameter.type[:1]
    if not 0 < bits <= 64 or parameter.shape:
        return Value("bytes", None)
    return Value(f".{parameter.type}", max(bits // 8, 4), None if letter == "b" else letter == "f")
