"""What a family of instructions hands to the lowering: the steps that run one PTX instruction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from workbench.formats.ptx import syntax


class Unsupported(Exception):
    """The instruction cannot run on the CPU. The lowering adds its name and line to the reason, which may be empty."""


class Value(NamedTuple):
    """One scalar operand, and the PTX type that the handler reads or writes it as: u32, f64, f16x2, pred, b128...

    The lowering makes a row of an immediate, a special register, a variable's address, `r+4` or `!p`, and drops a
    result that goes to `_`. Where a register is wider than the type, it truncates an input and extends an output.
    """

    operand: syntax.Operand
    type: str


class GenericAddress(NamedTuple):
    """An input of type u64: the generic address of `[base+offset]`, or of a plain register or variable."""

    operand: syntax.Operand
    space: str = ""  # as the instruction names it: global, shared, shared::cta, shared::cluster, local, const or ""


@dataclass(frozen=True, slots=True)
class Step:
    """One call of a handler, under the instruction's guard."""

    family: str  # native/families/FAMILY.cpp
    handler: str  # the name that the family registers
    outputs: Sequence[Value] = ()
    inputs: Sequence[Value | GenericAddress] = ()
    flags: int = 0  # 32 bits, for the handler
    pure: bool = True  # it has no side effect, and each lane's outputs depend only on that lane's inputs
    whole_warp: bool = False  # the lanes wait here until all that have not exited have come, as for mma.sync
    serial: bool = False  # other blocks can see when it runs, as with a global atomic, so blocks take turns on one core


Selector: TypeAlias = Callable[[syntax.Instruction], Sequence[Step]]


def elements(operand: syntax.Operand) -> tuple[syntax.Operand, ...]:
    """The scalars of `{a, b}` or of a vector register, or a scalar by itself."""
    if isinstance(operand, syntax.Vector):
        return tuple(operand.items)
    if isinstance(operand, syntax.Register) and operand.vector > 1 and not operand.component:
        return tuple(replace(operand, component=axis) for axis in "xyzw"[: operand.vector])
    return (operand,)


def temporary(name: str, type: str) -> syntax.Register:
    """A register that carries a value from one step of an instruction to a later one."""
    return syntax.Register(name, type, scope=-1)
