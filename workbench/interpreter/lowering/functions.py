"""Lowers one function of PTX to segments of operations."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from workbench.formats.ptx import syntax
from workbench.interpreter.families.fusing import fuse
from workbench.interpreter.families.table import SELECTORS
from workbench.interpreter.lowering import collectives, control, memory
from workbench.interpreter.lowering.builder import Builder
from workbench.interpreter.lowering.code import Exit, Function
from workbench.interpreter.lowering.frames import FrameLayout, blocks_in
from workbench.interpreter.lowering.order import ordered
from workbench.interpreter.lowering.simplifying import simplify
from workbench.interpreter.lowering.symbols import Symbols
from workbench.interpreter.lowering.words import use_short_cuts
from workbench.interpreter.steps import Unsupported, elements

_LOWERERS = collectives.LOWERERS | control.LOWERERS | memory.LOWERERS


class Refusal(Exception):
    """Something on a line of PTX cannot run on the CPU."""

    def __init__(self, unit: int, line: int, name: str, reason: str) -> None:
        self.unit, self.line, self.name, self.reason = unit, line, name, reason


def lower(symbols: Symbols, index: int) -> Function:
    unit, node = symbols.functions.definitions[index]
    body = node.body or syntax.Block(())
    statements = list(body.walk())
    if "debug" not in symbols.modules[unit].directive("target"):
        statements = fuse(statements)
    try:
        frame = FrameLayout(node, body)
        function = Function(
            index, unit, node.kind == "entry", frame.parameters, frame.results, frame.size, frame.alignment
        )
        builder = Builder(symbols, function, frame)
        builder.line = node.line
        control.enter(builder, node)
    except Unsupported as reason:
        raise Refusal(unit, node.line, node.name, str(reason)) from None
    scopes = {
        id(each): block.scope
        for block in blocks_in(body)
        for each in block.statements
        if isinstance(each, syntax.Label | syntax.Targets)
    }
    builder.target_lists = {
        (each.name, scopes[id(each)]): each for each in statements if isinstance(each, syntax.Targets)
    }
    has_vectors = any(
        isinstance(each, syntax.Variable) and each.space == "reg" and each.vector > 1 for each in statements
    )
    for statement in statements:
        if isinstance(statement, syntax.Instruction):
            try:
                _lower_instruction(builder, _with_vectors_spelled_out(statement) if has_vectors else statement)
            except Unsupported as reason:
                raise Refusal(unit, statement.line, statement.mnemonic, str(reason)) from None
        elif isinstance(statement, syntax.Label):
            label = builder.label(statement.name, scopes[id(statement)])
            builder.end(Exit.JUMP, [label], then=label)
    builder.guard = None
    control.leave(builder)
    function.segments = ordered(function.segments)
    simplify(function.segments)
    use_short_cuts(function)
    return function


def _with_vectors_spelled_out(instruction: syntax.Instruction) -> syntax.Instruction:
    operands = (
        syntax.Vector(items) if len(items := elements(each)) > 1 and isinstance(each, syntax.Register) else each
        for each in instruction.operands
    )
    return replace(instruction, operands=tuple(operands))


def _is_plain_move(instruction: syntax.Instruction) -> bool:
    """The other kind packs or unpacks."""
    has_vector = any(isinstance(each, syntax.Vector) for each in instruction.operands)
    return not has_vector or "v2" in instruction.modifiers or "v4" in instruction.modifiers


def _lower_instruction(builder: Builder, instruction: syntax.Instruction) -> None:
    builder.line, builder.guard = instruction.line, None
    if not (instruction.opcode == "mov" and getattr(instruction.operands[0], "scope", 0) == -1):  # fusing adds those
        builder.segment.lines.append(instruction.line)
    if instruction.guard:
        builder.guard, builder.negated = builder.input(instruction.guard.predicate, "pred"), instruction.guard.negated
    opcode = instruction.opcode
    if opcode == "mov" and _is_plain_move(instruction):
        memory.move(builder, instruction)
        return
    select = SELECTORS.get(".".join((opcode, *instruction.modifiers[:1])))
    if not select and opcode in _LOWERERS:
        _LOWERERS[opcode](builder, instruction)
        return
    if not (select := select or SELECTORS.get(opcode)):
        raise Unsupported()
    steps = select(instruction)
    # A step may write the guard's own predicate, which later steps must not see.
    if builder.guard is not None and len(steps) > 1:
        builder.guard = builder.computed("move.pred", 0, [builder.guard])
    with builder.unguarded() if any(step.whole_warp for step in steps) else contextlib.nullcontext():
        for step in steps:
            builder.emit_step(step, instruction.mnemonic if len(steps) == 1 else "")
