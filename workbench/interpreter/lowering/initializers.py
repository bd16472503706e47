"""The sizes and the initial bytes of global and constant variables."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.formats.ptx import syntax
from workbench.interpreter.lowering.symbols import Symbols
from workbench.interpreter.lowering.types import bits_of, bytes_in, size_of
from workbench.interpreter.steps import Unsupported


class Relocation(NamedTuple):
    """Some bytes of a variable's address, which is known only once it is loaded."""

    offset: int
    variable: int
    addend: int
    first_byte: int
    size: int


@dataclass
class Image:
    data: bytearray = field(default_factory=bytearray)  # zeros follow it
    relocations: list[Relocation] = field(default_factory=list)


def variable_size(variable: syntax.Variable) -> int:
    """An array with no first extent takes it from its initializer."""
    if variable.shape[:1] == (None,) and isinstance(variable.initializer, syntax.Vector):
        inner = math.prod(extent or 0 for extent in variable.shape[1:]) * variable.vector
        return len(variable.initializer.items) * inner * size_of(variable.type)
    return bytes_in(variable)


def image_of(symbols: Symbols, unit: int, variable: syntax.Variable) -> Image:
    image, size = Image(), size_of(variable.type)
    extents = [extent or 0 for extent in variable.shape] + [variable.vector] * (variable.vector > 1)

    def place(value: syntax.Operand, offset: int, depth: int) -> None:
        if not isinstance(value, syntax.Vector):
            image.data += bytes(offset - len(image.data))
            image.data += _scalar(symbols, unit, value, variable.type, image).to_bytes(size, "little")
            return
        is_nested = any(isinstance(item, syntax.Vector) for item in value.items[:1])
        stride = size * math.prod(extents[depth + 1 :]) if is_nested else size
        for position, item in enumerate(value.items):
            place(item, offset + position * stride, depth + 1)

    if variable.initializer is not None:
        place(variable.initializer, 0, 0)
    if len(image.data) > variable_size(variable):
        raise Unsupported("its initializer has more elements than it can hold")
    return image


def _scalar(symbols: Symbols, unit: int, value: syntax.Operand, type: str, image: Image) -> int:
    if isinstance(value, syntax.Integer | syntax.Float):
        return bits_of(value, type)
    first_byte, size = 0, size_of(type)
    if isinstance(value, syntax.Masked):
        first_byte, size, value = (value.mask.bit_length() - 1) // 8, 1, value.value
    if isinstance(value, syntax.Generic):
        value = value.symbol
    if isinstance(value, syntax.Integer):
        whole = value.value
    elif not isinstance(value, syntax.Symbol):
        raise Unsupported("its initializer is not understood")
    elif (index := symbols.variables.find(unit, value.name)) is not None:
        image.relocations.append(Relocation(len(image.data), index, value.offset, first_byte, min(size, 8)))
        whole = 0
    elif value.name in symbols.declared_functions[unit]:
        whole = symbols.function_address(unit, value.name)
    else:
        raise Unsupported(f"its initializer needs {value.name}, which no PTX defines")
    return whole >> 8 * first_byte & (1 << 8 * size) - 1
