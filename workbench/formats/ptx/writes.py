"""Which of a kernel's parameters it may write memory through, found by following their values through its PTX."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from workbench.formats.ptx.parser import parse_readable
from workbench.formats.ptx.syntax import (
    Address,
    Arguments,
    Coordinates,
    Function,
    Instruction,
    Operand,
    Register,
    Symbol,
    leaves,
)

# A parameter's index, and the bytes of it that were used: all of them, if its address was taken.
Part = tuple[int, range]

_WRITTEN, _MEMORY = "an address that is written to", "any value in memory"
_ALL_BYTES = range(1 << 16)
_ONLY_READ = frozenset(["prefetch", "prefetchu", "applypriority", "fence"])


@functools.lru_cache(maxsize=64)
def written_parameters(text: str, symbol: str) -> frozenset[Part] | None:
    """None if the module lacks the kernel. The order of instructions is ignored, so it errs toward more."""
    functions = parse_readable(text).functions
    if symbol not in functions or not functions[symbol].body:
        return None
    sources: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
    reached = [functions[symbol]]
    for function in reached:
        for statement in function.body.walk() if function.body else ():
            if isinstance(statement, Instruction):
                callee = _callee(statement, functions)
                reached += [callee] if callee and all(callee is not each for each in reached) else []
                for target, source in _flows(statement, function, callee):
                    sources[target].add(source)
    found: list[Hashable] = [_WRITTEN]
    seen = set(found)
    for node in found:
        found += (fresh := sources[node] - seen)
        seen |= fresh
    return frozenset(node for node in seen if isinstance(node, tuple) and isinstance(node[1], range))


def _callee(instruction: Instruction, functions: dict[str, Function]) -> Function | None:
    names = [each.name for each in instruction.operands if isinstance(each, Symbol)]
    return functions.get(names[0]) if instruction.opcode == "call" and names else None


def _flows(
    instruction: Instruction, function: Function, callee: Function | None
) -> Iterator[tuple[Hashable, Hashable]]:
    """Each pair of a place that gets a value, and a place that the value may come from."""
    own = [each.name for each in function.parameters] if function.kind == "entry" else []

    def nodes(operands: Sequence[Operand], part: range = _ALL_BYTES) -> list[Hashable]:
        named = [each for each in leaves(operands) if isinstance(each, Register | Symbol)]
        return [
            (own.index(each.name), part)
            if each.name in own and not each.scope
            else (function.name, each.name, each.scope or 0)
            for each in named
            if getattr(each, "type", "") != "pred"
        ]

    opcode, (first, *rest) = instruction.opcode, instruction.operands or [Arguments(())]
    in_parameters = any(modifier.startswith("param") for modifier in instruction.modifiers)
    addresses = [each for each in instruction.operands if isinstance(each, Address | Coordinates)]
    values = nodes([each for each in rest if each not in addresses])
    targets: list[Hashable] = []
    if opcode == "call":
        lists = [nodes(each.items) for each in instruction.operands if isinstance(each, Arguments)]
        results = lists.pop(0) if isinstance(first, Arguments) and lists else []
        arguments = lists[0] if lists else []
        if callee and callee.body:
            yield from zip([(callee.name, each.name, 0) for each in callee.parameters], arguments, strict=False)
            yield from zip(results, [(callee.name, each.name, 0) for each in callee.results], strict=False)
        elif not (callee and callee.name in ("vprintf", "__assertfail")):  # unknown code may do anything
            targets, values = [_WRITTEN, *results], [*arguments, _MEMORY]
    elif in_parameters and addresses and opcode == "ld":
        start = getattr(addresses[0], "offset", 0)
        targets, values = nodes([first]), nodes(addresses, range(start, start + _size(instruction)))
    elif in_parameters and addresses:
        targets = nodes(addresses)
    elif addresses and opcode not in _ONLY_READ:
        if first in addresses or opcode == "atom":
            words = set(re.split(r"\W", instruction.mnemonic))
            # A copy also names the space of its source.
            is_private = bool(words & {"local", "shared"}) and not words & {"cp", "cp_fenceproxy"}
            if not is_private:
                yield from ((_WRITTEN, each) for each in nodes(addresses[:1]))
            yield from ((_MEMORY, each) for each in values)
        targets, values = [] if first in addresses or _size(instruction) < 8 else nodes([first]), [_MEMORY]
    elif not addresses:
        targets = nodes([first])
        # A pointer inside a struct is loaded through the struct's address.
        yield from ((_MEMORY, each) for each in values if isinstance(each, tuple) and isinstance(each[1], range))
    yield from ((target, value) for target in targets for value in values)


def _size(instruction: Instruction) -> int:
    """How many bytes a load moves."""
    bits = re.search(r"(?:\.v(\d+))?\.[a-z]+(\d+)$", instruction.mnemonic)
    return int(bits[1] or 1) * int(bits[2]) // 8 if bits else 8
