"""Writes the records that native/device/module.cpp reads: little-endian 32-bit words."""

from __future__ import annotations

import enum
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from workbench.formats.ptx import syntax
from workbench.interpreter.lowering.code import (
    ALL_LANES,
    Constant,
    Exit,
    Extent,
    Function,
    Input,
    Operation,
    plain_number,
)
from workbench.interpreter.lowering.initializers import Image, variable_size
from workbench.interpreter.lowering.kernels import Kernel
from workbench.interpreter.lowering.rows import Rows

_Record = enum.IntEnum("_Record", "HANDLER VARIABLES FUNCTION KERNEL", start=0x57420001)


def _wide(value: int) -> tuple[int, int]:
    return value & 0xFFFFFFFF, value >> 32 & 0xFFFFFFFF


def _text(text: str | bytes | bytearray) -> array[int]:
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return array("I", len(data).to_bytes(4, "little") + data + bytes(-len(data) % 4))


def _extents(extents: Sequence[Extent]) -> list[int]:
    return [len(extents), *(number for extent in extents for number in extent)]


def families_of(functions: Iterable[Function]) -> set[str]:
    operations = (each for function in functions for segment in function.segments for each in segment.all_operations())
    return {each.family for each in operations} - {"core"}


class TableWriter:
    """Writes one module's table, in as many parts as are asked for. A later part relies on the earlier ones."""

    def __init__(self) -> None:
        self.variable_count = 0
        self.functions: set[int] = set()
        self._handlers: dict[tuple[str, str], int] = {}
        self._words = array("I")

    def take(self) -> bytes:
        words, self._words = self._words, array("I")
        return words.tobytes()

    def add_variables(self, variables: Sequence[tuple[syntax.Variable, Image]]) -> None:
        words = self._words
        words.extend((_Record.VARIABLES, len(variables)))
        for variable, image in variables:
            words += _text(variable.name)
            words.extend((variable.space == "const", *_wide(variable_size(variable))))
            words += _text(image.data)
            words.append(len(image.relocations))
            for each in image.relocations:
                words.extend((*_wide(each.offset), each.variable, *_wide(each.addend), each.first_byte, each.size))
        self.variable_count += len(variables)

    def add_kernel(self, kernel: Kernel, libraries: Mapping[str, Path]) -> None:
        for function in kernel.functions:
            if function.index not in self.functions:
                self._add_function(function, libraries)
                self.functions.add(function.index)
        words, own = self._words, kernel.functions[0]
        words.append(_Record.KERNEL)
        words += _text(kernel.name)
        words.extend((own.index, any(each.is_serial for each in kernel.functions), kernel.needs_cluster))
        words.extend((*_extents(kernel.parameters), kernel.parameter_bytes, kernel.shared_bytes, own.local_bytes))
        words.extend((kernel.max_threads, *kernel.required_block, *kernel.required_cluster, len(kernel.shared)))
        for number, variable, address in kernel.shared:
            words += _text(variable.name)
            words.extend((number, address, variable.size or 0, variable.size is None))

    def _handler(self, operation: Operation, libraries: Mapping[str, Path]) -> int:
        key = (operation.family, operation.handler)
        if key not in self._handlers:
            self._handlers[key] = len(self._handlers)
            self._words.extend((_Record.HANDLER, self._handlers[key]))
            self._words += _text("" if operation.family == "core" else str(libraries[operation.family]))
            self._words += _text(operation.handler)
        return self._handlers[key]

    def _add_function(self, function: Function, libraries: Mapping[str, Path]) -> None:
        rows = Rows(function.segments)

        def operand(value: Input | None) -> tuple[int, int]:
            if value is None:
                return 0, 0
            width, offset, area = rows[value]
            return offset, area | width << 16

        positions = {segment: position for position, segment in enumerate(function.segments)}
        operands: list[int] = []
        instructions: list[int] = []
        segments: list[int] = []
        targets: list[int] = []
        calls: list[list[int]] = []
        count = 0
        for segment in function.segments:
            segments += (count, count + len(segment.operations), segment.exit)
            start, operations = count, list(segment.all_operations())
            for each in operations:
                if each.members:  # they follow the segment
                    each.inputs[4] = plain_number(start + len(operations))
                    operations += each.members
                values = (*each.outputs, *each.inputs)
                guard = 0 if each.guard is None else 1 + each.negated
                instructions += (
                    self._handler(each, libraries),
                    each.flags,
                    len(each.outputs),
                    len(values),
                    each.line,
                    guard,
                )
                for value in (*values, each.guard) if guard else values:
                    operands += operand(value)
                count += 1
            successors = [positions[each] for each in segment.successors] or [0]
            if segment.exit is Exit.TABLE:
                segments += (0, len(targets), len(segment.successors))
                targets += successors
            elif segment.call:
                segments += (successors[0], len(calls), 0)
                calls.append([segment.call.callee, *_extents(segment.call.arguments), *_extents(segment.call.results)])
            elif segment.exit is Exit.COLLECTIVE:
                segments += (successors[0], 0, segment.operand == Constant(4, ALL_LANES))
            else:
                segments += (successors[0], successors[-1], ALL_LANES * segment.negated)
            segments += (*operand(segment.operand), segment.line)

        words = self._words
        words.extend((_Record.FUNCTION, function.index, function.unit, function.is_kernel, *rows.sizes.values()))
        words.extend((function.site_count, rows.unset_bytes, function.local_bytes, function.local_alignment))
        words.extend((*_extents(function.parameters), *_extents(function.results), len(rows.constants)))
        for constant in rows.constants:
            words.extend((constant.source, *operand(constant), constant.number, *_wide(constant.value)))
        words.extend((len(operands) // 2, *operands, count, *instructions, len(function.segments), *segments))
        words.extend((len(targets), *targets, len(calls), *(number for call in calls for number in call)))
