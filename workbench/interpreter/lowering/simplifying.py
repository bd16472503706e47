"""Removes operations that need not run: copies, the steps of an element's address, and results that nothing uses."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from workbench.interpreter.lowering.code import (
    INDEX_SHIFT_POSITION,
    SIGNED_INDEX_FLAG,
    Addressing,
    Constant,
    Input,
    Operation,
    Segment,
    Slot,
    Source,
)

_MOVES = ("move.32", "move.64", "move.pred")
_SUMS = ("add.s64", "add.u64", "add.s32", "add.u32")
_WIDENINGS = {"cvt.s64.s32": "s32", "cvt.u64.u32": "u32", "mul.wide.s32": "s32", "mul.wide.u32": "u32"}
_ADDRESSES = (Source.IMMEDIATE, Source.VARIABLE, Source.SHARED)


class _Scaled(NamedTuple):
    """A value that is `index << shift`. The kind ends the name of the handler that adds it to a base."""

    value: Input
    kind: str
    shift: int
    start: Constant | None = None  # of the array, if this is the address of its element


def simplify(segments: list[Segment]) -> None:
    _propagate_constants(segments)
    for segment in segments:
        _simplify_within(segment)
    _remove_unused(segments)


def _substitute(operation: Operation, known: dict[Input, Input]) -> None:
    operation.inputs = [known.get(each, each) for each in operation.inputs]
    if operation.guard is not None:
        operation.guard = known.get(operation.guard, operation.guard)


def _substitute_in_exit(segment: Segment, known: dict[Input, Input]) -> None:
    if segment.last:
        _substitute(segment.last, known)
    if segment.operand is not None:
        segment.operand = known.get(segment.operand, segment.operand)


def _propagate_constants(segments: list[Segment]) -> None:
    """A register whose only write is of a constant or of a special register becomes that row."""
    writes = Counter(slot for segment in segments for each in segment.all_operations() for slot in each.outputs)
    known: dict[Input, Input] = {}
    for segment in segments:
        for operation in segment.operations:
            _substitute(operation, known)
            is_candidate = (
                operation.family == "core" and len(operation.outputs) == 1 and writes[operation.outputs[0]] == 1
            )
            if is_candidate and (value := _folded(operation)) is not None:
                known[operation.outputs[0]] = value
        _substitute_in_exit(segment, known)


def _folded(operation: Operation) -> Input | None:
    if not operation.inputs or isinstance(first := operation.inputs[0], Slot):
        return None
    if operation.handler in _MOVES:
        return first
    if not isinstance(first, Constant):
        return None
    if operation.handler == "truncate":
        return first._replace(width=4)
    is_small = first.source in (Source.IMMEDIATE, Source.SHARED) and first.value < 2**31
    if operation.handler in ("extend.u32", "to_generic") and is_small:
        return first._replace(width=8, value=first.value + (operation.flags << 32))
    if (
        operation.handler.startswith("offset.")
        and first.source in _ADDRESSES
        and isinstance(step := operation.inputs[1], Constant)
    ):
        return first._replace(value=(first.value + step.value) % 2**64)
    return None


def _simplify_within(segment: Segment) -> None:
    """Uses a copy's source in its place, and adds an index to a base in one operation, while neither has changed."""
    copies: dict[Input, Input] = {}
    scaled: dict[Input, _Scaled] = {}
    dependents: dict[Input, list[Slot]] = {}
    for operation in segment.operations:
        if copies:
            _substitute(operation, copies)
        index = None
        if operation.mnemonic in _SUMS:
            index = _add_in_one_step(operation, scaled)
        elif operation.mnemonic:
            index = _as_scaled(operation, scaled)
        elif operation.has_address:
            _address_by_index(operation, scaled)
        is_copy = operation.family == "core" and operation.handler in _MOVES
        for slot in operation.outputs:
            for stale in (slot, *dependents.pop(slot, ())):
                copies.pop(stale, None)
                scaled.pop(stale, None)
        if (is_copy or index) and operation.guard is None:
            slot, source = operation.outputs[0], index.value if index else operation.inputs[0]
            if source is not slot:
                dependents.setdefault(source, []).append(slot)
                scaled.update({slot: index}) if index else copies.update({slot: source})
    _substitute_in_exit(segment, copies)


def _add_in_one_step(operation: Operation, scaled: dict[Input, _Scaled]) -> _Scaled | None:
    for base, other in (operation.inputs, operation.inputs[::-1]):
        if (index := scaled.get(other)) and not index.start:
            operation.family, operation.handler = "core", f"element.{index.kind}"
            operation.inputs, operation.flags = [base, index.value], index.shift
            is_element = index.kind in ("s32", "u32") and index.shift <= 16
            return index._replace(start=base) if is_element and isinstance(base, Constant) else None
    return None


def _address_by_index(operation: Operation, scaled: dict[Input, _Scaled]) -> None:
    """An access to an element of an array then needs no row of 64-bit addresses."""
    if (index := scaled.get(operation.inputs[0])) and index.start:
        operation.inputs[0], operation.inputs[3] = index.value, index.start
        operation.flags += Addressing.INDEXED - Addressing.WIDE
        operation.flags |= SIGNED_INDEX_FLAG * (index.kind == "s32") | index.shift << INDEX_SHIFT_POSITION


def _as_scaled(operation: Operation, scaled: dict[Input, _Scaled]) -> _Scaled | None:
    mnemonic = operation.mnemonic
    if mnemonic not in _WIDENINGS and mnemonic not in ("shl.b32", "shl.b64"):
        return None
    first, last = operation.inputs[0], operation.inputs[-1]
    if mnemonic.startswith("cvt"):
        return _Scaled(first, _WIDENINGS[mnemonic], 0)
    if not isinstance(last, Constant) or last.source is not Source.IMMEDIATE:
        return None
    if mnemonic.startswith("mul"):
        is_power = last.value.bit_count() == 1 and last.value < 2**31
        return _Scaled(first, _WIDENINGS[mnemonic], last.value.bit_length() - 1) if is_power else None
    inner = scaled.get(first)
    if not inner or inner.start:
        inner = _Scaled(first, mnemonic[-2:], 0)
    return inner._replace(shift=inner.shift + last.value) if inner.shift + last.value < 32 else None


def _remove_unused(segments: list[Segment]) -> None:
    uses: Counter[Input | None] = Counter()
    for segment in segments:
        uses.update(
            [segment.operand, *(value for each in segment.all_operations() for value in (each.guard, *each.inputs))]
        )
    for segment in reversed(segments):
        kept = []
        for operation in reversed(segment.operations):
            if any(map(uses.get, operation.outputs)):
                kept.append(operation)
            elif operation.pure:
                for value in (operation.guard, *operation.inputs):
                    uses[value] -= 1
            else:
                if operation.handler.startswith("atomic."):  # race detection needs to know that it acquires nothing
                    operation.outputs = []
                kept.append(operation)
        segment.operations = kept[::-1]
        if (last := segment.last) and last.handler.startswith("shuffle.") and not uses[last.outputs[1]]:
            del last.outputs[1]
