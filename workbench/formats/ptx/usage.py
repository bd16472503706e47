"""What the bodies of a PTX module's functions use. A kernel's own body does not include the functions that it calls."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator

from workbench.formats.ptx.lines import source_position
from workbench.formats.ptx.parser import body_text, parse_readable
from workbench.formats.ptx.statements import NAMES, split
from workbench.formats.ptx.syntax import Function, Instruction, Statement, Symbol, Variable


def _functions(text: str, symbol: str | None = None) -> list[Function]:
    return [each for each in parse_readable(text).functions.values() if symbol in (None, each.name)]


def _statements(function: Function, word: str) -> Iterator[Statement]:
    """Nothing is parsed unless the word occurs in the body."""
    return function.body.walk() if function.body and word in body_text(function) else iter(())


def _first_use(function: Function, names: Collection[str]) -> int | None:
    """The line on which the body first has one of the names."""
    code = body_text(function)
    uses = NAMES.finditer(code) if any(name in code for name in names) else ()
    use = next((each for each in uses if each[0] in names), None)
    return function.body.line + code.count("\n", 0, use.start()) if use and function.body else None


def mnemonics(text: str, symbol: str | None = None) -> list[str]:
    """The mnemonics in one kernel's own body, or in the whole module, in order."""
    statements = (each for function in _functions(text, symbol) for each in split(body_text(function)))
    return ["".join(each.parts["mnemonic"].split()) for each in statements if each.kind == "code"]


@functools.lru_cache(maxsize=16)  # each launch with a texture asks
def texture_reads(text: str, symbol: str) -> frozenset[str]:
    """How a kernel's own body reads textures: "fetch" for tex1Dfetch, and "sample" for the rest."""
    reads = [each for each in mnemonics(text, symbol) if each.startswith("tex.")]
    return frozenset("fetch" if ".1d." in each and each.endswith(".s32") else "sample" for each in reads)


def uses_dynamic_shared(text: str, symbol: str) -> bool:
    """Whether a kernel's own body names an `extern __shared__` array."""
    if ".extern" not in text:
        return False
    arrays = {name for name, each in parse_readable(text).variables.items() if _is_dynamic_shared(each)}
    return any(
        _first_use(function, arrays) or any(map(_is_dynamic_shared, _statements(function, ".extern")))
        for function in _functions(text, symbol)
    )


def _is_dynamic_shared(item: Statement) -> bool:
    return isinstance(item, Variable) and (item.linkage, item.space, item.shape) == ("extern", "shared", (None,))


def reads_environment_registers(text: str) -> bool:
    """The driver passes the workspace of a cooperative launch in %envreg1 and %envreg2."""
    return any(_first_use(function, ("%envreg1", "%envreg2")) for function in _functions(text))


def has_wide_shared_addresses(text: str) -> bool:
    """Whether the address of a shared variable is taken in 64 bits, where 32 would do."""
    outer = {name for name, each in parse_readable(text).variables.items() if each.space == "shared"}
    for function in _functions(text):
        inner = set()
        for statement in _statements(function, "mov" if outer else ".shared"):
            match statement:
                case Variable(space="shared"):
                    inner.add(statement.name)
                case Instruction("mov", ["u64" | "b64"], [_, Symbol(name)]) if name in inner or name in outer:
                    return True
    return False


def uses_of(text: str, symbol: str) -> Iterator[tuple[str, int, tuple[str, int] | None]]:
    """Each function that uses the symbol, with the line of its first use and that line's source position."""
    for function in _functions(text):
        if line := _first_use(function, [symbol]):
            yield function.name, line, source_position(text, line)
