"""Lists of the exact instruction forms that a selector accepts. The tests hold each listed form to a GPU's outputs."""

from __future__ import annotations

import re
from functools import cached_property

from workbench.formats.ptx import syntax
from workbench.interpreter.families.arithmetic.forms import expand
from workbench.interpreter.steps import Unsupported, elements

# Types, layouts and state spaces mean different things in different positions. Other modifiers may come in any order.
_POSITIONAL = re.compile(r"(b|s|u|f|bf|tf)\d+(x2)?|e\dm\d|row|col|global|shared(::\w+)?")


def _canonical(mnemonic: str) -> tuple[str, ...]:
    return tuple(sorted(mnemonic.split("."), key=lambda word: "" if _POSITIONAL.fullmatch(word) else word))


class Catalog:
    def __init__(self, *patterns: str) -> None:
        self._patterns = patterns

    @cached_property
    def mnemonics(self) -> list[str]:
        return [mnemonic for pattern in self._patterns for mnemonic in expand(pattern)]

    @cached_property
    def _accepted(self) -> frozenset[tuple[str, ...]]:
        return frozenset(map(_canonical, self.mnemonics))

    def require(self, instruction: syntax.Instruction, reason: str = "") -> None:
        if _canonical(instruction.mnemonic) not in self._accepted:
            raise Unsupported(reason)


def vector_elements(instruction: syntax.Instruction, operand: syntax.Operand) -> tuple[syntax.Operand, ...]:
    """Exactly as many as its `.v2` or `.v4` says, or one."""
    count = 4 if "v4" in instruction.modifiers else 2 if "v2" in instruction.modifiers else 1
    if len(elements(operand)) != count:
        raise Unsupported(f"its data must be {count} registers")
    return elements(operand)


def spaces_of(instruction: syntax.Instruction) -> list[str]:
    """The state spaces that it names, in order, and then "" for a generic address."""
    return [word for word in instruction.modifiers if word == "global" or word.startswith("shared")] + [""]
