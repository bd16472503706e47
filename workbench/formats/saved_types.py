"""C++ types for code that is saved without its source.

A bundle has no field for them, so they travel in the code, as one line: `// workbench-types 1 {JSON}`. It is a comment
at the end of PTX, and lies past the end of a cubin. Nothing may follow LTO-IR, so there it is a global's value.
"""

from __future__ import annotations

import hashlib
import json
import re
import typing
from dataclasses import dataclass, field, fields
from typing import Any

from workbench.errors import FormatError
from workbench.formats.binaries.cubin import PROBE_PREFIX
from workbench.formats.cpp import cpptypes
from workbench.formats.cpp.cpptypes import Type

_VERSION = 1
_MARK = b"\n// workbench-types "
_LINE = re.compile(rb"(\d{1,9}) ([^\r\n]*)\r?\n?")
_CLASSES = {kind.__name__: kind for kind in (*typing.get_args(Type), cpptypes.Field)}
_MAX_DEPTH = 64


@dataclass(frozen=True)
class SavedTypes:
    """The tables are keyed by symbol. A parameter is a pair of its name and its type."""

    kernels: dict[str, tuple[tuple[str | None, Type], ...]] = field(default_factory=dict)
    variables: dict[str, Type] = field(default_factory=dict)
    constants: tuple[str, ...] = ()  # the variables that are const


def as_line(types: SavedTypes) -> bytes:
    text = json.dumps(vars(types), default=lambda part: {"is": type(part).__name__, **vars(part)})
    return b"%s%d %s\n" % (_MARK, _VERSION, text.encode())


def as_global(types: SavedTypes) -> str:
    """CUDA C++, to add to a source. The name comes from the content, so that several can be linked together."""
    line = as_line(types)
    name = f"{PROBE_PREFIX}types_{hashlib.sha256(line).hexdigest()[:16]}"
    return f"\n__device__ __attribute__((used, weak)) char {name}[] = {json.dumps(line.decode())};\n"


def split_types(data: bytes) -> tuple[bytes, SavedTypes | None]:
    """The code without a line that was added at its end."""
    start = data.rfind(_MARK)
    if start < 0:
        return data, None
    line = _LINE.match(data, start + len(_MARK))
    if line and int(line[1]) != _VERSION:
        raise FormatError(
            f"Its argument types are in format {int(line[1])}, and this workbench reads {_VERSION}. "
            "Upgrade the workbench."
        )
    try:
        if line is None:
            raise ValueError("there is no version")
        record = json.loads(line[2])
        kernels = {
            symbol: tuple((_checked(name, str | None), _decode(type_, Type)) for name, type_ in parameters)
            for symbol, parameters in record["kernels"].items()
        }
        variables = {symbol: _decode(type_, Type) for symbol, type_ in record["variables"].items()}
        constants = tuple(_checked(symbol, str) for symbol in record["constants"])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise FormatError(f"Its argument types, at offset {start + 1} of the payload, are damaged: {error}.") from None
    return data[:start] if line.end() == len(data) else data, SavedTypes(kernels, variables, constants)


def _checked(value: Any, wanted: Any) -> Any:
    if not isinstance(value, wanted):
        raise TypeError(f"a {type(value).__name__} is out of place")
    return value


def _decode(value: Any, wanted: Any, depth: int = 0) -> Any:
    """Builds the value that an annotation in cpptypes asks for."""
    if depth > _MAX_DEPTH:
        raise ValueError("they nest too deeply")
    if typing.get_origin(wanted) is tuple:
        kinds = typing.get_args(wanted)
        pairs = zip(value, [kinds[0]] * len(value) if kinds[-1] is ... else kinds, strict=True)
        return tuple(_decode(item, kind, depth + 1) for item, kind in pairs)
    if not isinstance(value, dict):
        return _checked(value, wanted)
    kind = _CLASSES[value["is"]]
    hints = typing.get_type_hints(kind)
    result = kind(*(_decode(value[each.name], hints[each.name], depth + 1) for each in fields(kind)))
    if not _is_possible(result):
        raise ValueError(f"no C++ type is like this {kind.__name__}")
    return _checked(result, wanted)


def _is_possible(type_: Any) -> bool:
    """Checks sizes and offsets, because the packing of arguments trusts them."""
    if isinstance(type_, cpptypes.Scalar):
        model = cpptypes.known(cpptypes.spelling_of(type_.dtype) or "")
        sizes = {"complex64": 8, "complex128": 16}
        return type_.size == (cpptypes.size_of(model) if model else sizes.get(type_.dtype))
    if isinstance(type_, cpptypes.Struct):
        return all(0 <= each.offset <= type_.size - cpptypes.size_of(each.type) for each in type_.fields)
    if isinstance(type_, cpptypes.Vector):
        return type_.count > 0 and type_.alignment > 0
    if isinstance(type_, cpptypes.Handle):
        return type_ in (cpptypes.TEXTURE, cpptypes.SURFACE, cpptypes.TENSOR_MAP)
    if isinstance(type_, cpptypes.Pointer):
        return type_.size == 8
    return getattr(type_, "count", 0) >= 0 and getattr(type_, "size", 0) >= 0
