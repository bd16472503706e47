"""The marks that a twin leaves where it can wait, so that a launch that does not end can say where it is.

Each loop and each named barrier has a word in a variable, which the worker reads while the kernel runs. A loop stores
its thread's count of turns now and then, so its word keeps changing. A barrier's word counts the threads inside it.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from workbench.formats.ptx.printer import unparse
from workbench.formats.ptx.syntax import Instruction, Symbol
from workbench.runtime.bounds.report import MOST_WAITS, WAITS

TURNS = ".reg .b32 %wb_turns;\nmov.b32 %wb_turns, 0;"
_TURNS_BETWEEN_MARKS = 1024


class Wait(NamedTuple):
    is_loop: bool
    ptx_line: int


def wait_at(instruction: Instruction, labels_above: set[str]) -> Wait | None:
    """A block's barrier is left out: it opens as soon as every other thread has arrived or ended."""
    operands = instruction.operands
    if instruction.opcode == "bra" and isinstance(operands[0], Symbol) and operands[0].name in labels_above:
        return Wait(True, instruction.line)
    is_named = instruction.opcode in ("bar", "barrier") and len(operands) == 2 and "sync" in instruction.modifiers
    return Wait(False, instruction.line) if is_named and not instruction.guard else None


def marked(instruction: Instruction, wait: Wait, number: int) -> list[str]:
    word = f"[{WAITS}+{4 * number}]"
    if not wait.is_loop:
        return [f"red.global.add.s32 {word}, 1;", unparse(instruction), f"red.global.add.s32 {word}, -1;"]
    return [
        f"add.u32 %wb_turns, %wb_turns, 1; and.b32 %wb_x, %wb_turns, {_TURNS_BETWEEN_MARKS - 1};",
        f"setp.eq.u32 %wb_near, %wb_x, 0; @%wb_near st.volatile.global.u32 {word}, %wb_turns;",
        unparse(instruction),
    ]


def waiting(waits: Sequence[Wait], readings: bytes) -> list[Wait]:
    """Those that threads were at. `readings` are two of the variable, which were taken one after the other."""
    words = [word for (word,) in struct.iter_unpack("<I", readings)]
    pairs = zip(waits, words[:MOST_WAITS], words[MOST_WAITS:], strict=False)
    return [wait for wait, before, after in pairs if (before != after if wait.is_loop else before and after)]
