"""Moves the checks of a run of reads to its start.

ptxas moves no load across a check's branch. With a check before each load, a warp would wait for one load before it
issued the next, and an unrolled loop would lose most of its speed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from workbench.formats.ptx.syntax import Address, Instruction, Location, Register, SpecialRegister, Statement, leaves
from workbench.runtime.bounds.checks import Check
from workbench.runtime.bounds.provenance import written_registers

_INDEXING = frozenset(["add", "sub", "mul", "mad", "shl", "shr", "and", "or", "xor", "cvt", "cvta", "mov"])
# A check may pass these, since they change nothing but their own registers.
_HARMLESS = _INDEXING | {"ld", "fma", "min", "max", "abs", "neg", "setp", "selp", "prmt", "ex2", "rcp", "rsqrt", "div"}
_ORDERED = frozenset(["cc", "volatile", "relaxed", "acquire", "mmio"])


def hoisted(items: Iterable[Statement | Check]) -> Iterator[Statement | Check]:
    """The checks keep their order, and take with them the integer arithmetic that their addresses come from."""
    held: list[Statement] = []
    read, written = set[str](), set[str]()  # by the instructions that are held back
    for item in items:
        if isinstance(item, Location):
            continue
        if isinstance(item, Check):
            base, is_plain = item.first.base, not (item.guard or item.first.unless) and isinstance(item.span, int)
            if item.first.kind == "read" and is_plain and base.name not in written:
                yield item
                continue
        elif isinstance(item, Instruction) and _is_harmless(item):
            uses, results = _registers(item), {each.name for each in written_registers(item)}
            if _is_indexing(item) and uses.isdisjoint(written) and results.isdisjoint(read):
                yield item
            else:
                held.append(item)
                read |= uses
                written |= results
            continue
        yield from [*held, item]
        held, read, written = [], set(), set()
    yield from held


def _is_harmless(instruction: Instruction) -> bool:
    reads_clock = any(isinstance(each, SpecialRegister) for each in leaves(instruction.operands))
    return instruction.opcode in _HARMLESS and _ORDERED.isdisjoint(instruction.modifiers) and not reads_clock


def _is_indexing(instruction: Instruction) -> bool:
    has_floats = any(each.startswith(("f", "bf", "tf", "e4", "e5")) for each in instruction.modifiers)
    return instruction.opcode in _INDEXING and not has_floats


def _registers(instruction: Instruction) -> set[str]:
    """All that it names, with those that it writes."""
    operands = [each.base if isinstance(each, Address) else each for each in instruction.operands]
    guard = [instruction.guard.predicate] if instruction.guard else []
    return {each.name for each in leaves([*operands, *guard]) if isinstance(each, Register)}
