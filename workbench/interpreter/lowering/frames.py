"""Places a function's parameters and local variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from workbench.formats.ptx import syntax
from workbench.interpreter.lowering.code import Extent
from workbench.interpreter.lowering.types import aligned, alignment_of, bytes_in

Key: TypeAlias = tuple[str, int | None]  # a name and its scope


def blocks_in(block: syntax.Block) -> Iterator[syntax.Block]:
    """The block itself, and every one inside it."""
    yield block
    for statement in block.statements:
        if isinstance(statement, syntax.Block):
            yield from blocks_in(statement)


def _declared_in(block: syntax.Block, space: str) -> list[syntax.Variable]:
    return [each for each in block.statements if isinstance(each, syntax.Variable) and each.space == space]


def parameter_extents(parameters: Iterable[syntax.Variable], start: int = 0) -> list[Extent]:
    extents = []
    for parameter in parameters:
        size, alignment = (4, 4) if parameter.type == "pred" else (bytes_in(parameter), alignment_of(parameter))
        extents.append(Extent(aligned(start, alignment), size))
        start = sum(extents[-1])
    return extents


class FrameLayout:
    """A frame holds a device function's parameters and results, then the arguments of its calls, then local variables.

    The last of these end the stack, so that an overrun of them is out of bounds.
    """

    def __init__(self, function: syntax.Function, body: syntax.Block) -> None:
        self.variables: dict[Key, syntax.Variable] = {
            (each.name, 0): each for each in function.parameters + function.results
        }
        self.extents: dict[Key, Extent] = {}
        self.kernel_parameters: dict[Key, Extent] = {}
        self.size, self.alignment = 0, 16
        if function.kind == "entry":
            self.parameters, self.results = parameter_extents(function.parameters), []
            self.kernel_parameters = dict(zip(self.variables, self.parameters, strict=True))
        else:
            self.parameters = self._place(function.parameters, 0, 0)
            self.results = self._place(function.results, 0, self.size)
        self._place_arguments(body, self.size)
        # A call may also pass registers and constants. They are copied here first.
        self.spare = aligned(self.size, 16)
        calls = [each for each in body.walk() if isinstance(each, syntax.Instruction) and each.opcode == "call"]
        if most := max((sum(map(_is_value, _passed(call))) for call in calls), default=0):
            self.size = self.spare + 8 * most
        for block in blocks_in(body):
            self._place(_declared_in(block, "local"), block.scope, self.size)
            for each in block.statements:
                if isinstance(each, syntax.Variable) and each.space != "reg":
                    self.variables[each.name, block.scope] = each

    def _place(self, variables: Iterable[syntax.Variable], scope: int, start: int) -> list[Extent]:
        variables = list(variables)
        extents = parameter_extents(variables, start)
        for variable, extent in zip(variables, extents, strict=True):
            self.extents[variable.name, scope] = extent
            self.size = max(self.size, sum(extent))
            self.alignment = max(self.alignment, variable.align or 1)
        return extents

    def _place_arguments(self, block: syntax.Block, start: int) -> None:
        """Blocks that lie side by side share their room."""
        if extents := self._place(_declared_in(block, "param"), block.scope, start):
            start = sum(extents[-1])
        for statement in block.statements:
            if isinstance(statement, syntax.Block):
                self._place_arguments(statement, start)


def _passed(call: syntax.Instruction) -> list[syntax.Operand]:
    return [item for operand in call.operands if isinstance(operand, syntax.Arguments) for item in operand.items]


def _is_value(operand: syntax.Operand) -> bool:
    return not isinstance(operand, syntax.Symbol)
