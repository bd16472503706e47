"""Makes a kernel's checked twin: decides which accesses share a check, and prints the module with the checks in it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.formats.ptx import syntax
from workbench.formats.ptx.printer import unparse
from workbench.formats.ptx.syntax import (
    Block,
    Function,
    Instruction,
    Label,
    Module,
    Operand,
    Register,
    Symbol,
    Variable,
    leaves,
)
from workbench.runtime.bounds.accesses import Access, accesses_of
from workbench.runtime.bounds.checks import FAULT, REGISTERS, Array, Check
from workbench.runtime.bounds.hoisting import hoisted
from workbench.runtime.bounds.provenance import Origin, Provenance, element_bytes, instructions_of, written_registers
from workbench.runtime.bounds.report import BOUNDS, BOUNDS_BYTES, FAULT_WORDS, MOST_WAITS, ORIGIN_BITS, REPORT, WAITS
from workbench.runtime.bounds.waits import TURNS, Wait, marked, wait_at

_MAY_LEAVE = frozenset(["bra", "brx", "call", "ret", "exit", "trap"])
_MOST_ARRAYS = 1 << ORIGIN_BITS
# An address that could not be followed is compared with every argument, which stops being cheap.
_MOST_UNFOLLOWED = 16


class Twin(NamedTuple):
    ptx: str
    checks: list[Check]
    waits: list[Wait]
    functions: list[Function]  # the plain ones that it has a copy of
    has_function_pointers: bool


def make_twin(module: Module, symbol: str, pointers: Sequence[tuple[int, int]]) -> Twin:
    """`pointers` are the array arguments, each as a parameter's index and an offset within it."""
    kernel = module.functions[symbol]
    reached, has_function_pointers = _reached(module, kernel)
    functions = [each for each in reached.values() if isinstance(each, Function) and each.body]
    numbers = {(kernel.parameters[index].name, offset): number for number, (index, offset) in enumerate(pointers)}
    printer = _Printer(
        Provenance(module, functions, numbers), len(pointers), float(module.directive("version")[0]) >= 9
    )
    header, lines = list[str](), list[str]()
    for item in module.items:
        if isinstance(item, syntax.Directive) and item.name in ("version", "target", "address_size"):
            header.append(unparse(replace(item, values=tuple(each for each in item.values if each != "debug"))))
        elif isinstance(item, Function | Variable) and item.name not in reached:
            continue
        elif isinstance(item, Function) and item.body:
            lines += printer.function(item)
        elif not isinstance(item, syntax.File | syntax.Section):
            lines.append(unparse(item))
    header.append(f".visible .const .align 16 .b8 {BOUNDS}[{max(len(pointers), 1) * BOUNDS_BYTES}];")
    header.append(f".visible .global .align 8 .u64 {REPORT}[{FAULT_WORDS + len(printer.checks)}];")
    header += [f".visible .global .align 4 .u32 {WAITS}[{MOST_WAITS}];"] if printer.waits else []
    return Twin("\n".join([*header, *lines, ""]), printer.checks, printer.waits, functions, has_function_pointers)


def _reached(module: Module, kernel: Function) -> tuple[dict[str, Function | Variable], bool]:
    """The kernel and all that it names, by way of functions and initializers, and whether it has a function pointer."""
    everything: dict[str, Function | Variable] = {**module.variables, **module.functions}
    reached, unread, has_function_pointers = {kernel.name: everything[kernel.name]}, [everything[kernel.name]], False
    while unread:
        for opcode, operands in _uses(unread.pop()):
            for name in {each.name for each in leaves(operands) if isinstance(each, Symbol)} & everything.keys():
                has_function_pointers |= opcode != "call" and isinstance(everything[name], Function)
                if name not in reached:
                    unread.append(reached.setdefault(name, everything[name]))
            has_function_pointers |= opcode == "call" and any(isinstance(each, Register) for each in operands)
    return reached, has_function_pointers


def _uses(item: Function | Variable) -> list[tuple[str, Sequence[Operand | None]]]:
    if isinstance(item, Variable):
        return [("", [item.initializer])]
    return [(each.opcode, each.operands) for each in instructions_of(item)]


def stores_own_addresses(module: Module) -> bool:
    """Whether a pointer to one of the module's variables or functions can outlive a launch. A twin has its own."""
    stored = Provenance(module, [each for each in module.functions.values() if each.body], {}).stored()
    return any(each.space in ("global", "const", "function") and not each.name.startswith("$str") for each in stored)


class _Printer:
    def __init__(self, provenance: Provenance, arguments: int, takes_hints: bool) -> None:
        self._provenance, self._arguments, self._takes_hints = provenance, arguments, takes_hints
        self.checks: list[Check] = []
        self.waits: list[Wait] = []
        self._labels: set[str] = set()  # of the function, so far

    def function(self, function: Function) -> Iterator[str]:
        assert function.body
        failures, self._labels = list[str](), set()
        body = list(self._block(function, function.body, failures))
        yield unparse(replace(function, body=None)).removesuffix(";")
        yield from ["{", REGISTERS, TURNS, *body, "ret;", *failures, FAULT, "}"]

    def _block(self, function: Function, block: Block, failures: list[str]) -> Iterator[str]:
        for each in hoisted(self._with_checks(function, block)):
            if isinstance(each, Check):
                yield from each.comparison()
                fail, resume = f"$wb_fail_{each.number}", f"$wb_resume_{each.number}"
                if block is function.body:  # out of the way, so that a check that passes takes no branch
                    yield f"@%wb_bad bra {fail};"
                    failures += [f"{fail}:", self._frequency(1), *each.failure(), f"bra {resume};"]
                else:  # an inner block's labels cannot be seen from outside it
                    yield from [f"@!%wb_bad bra {resume};", self._frequency(1), *each.failure()]
                yield from [f"{resume}:", self._frequency(1000)]
            elif isinstance(each, Block):
                yield from ["{", *self._block(function, each, failures), "}"]
            elif (
                isinstance(each, Instruction) and len(self.waits) < MOST_WAITS and (wait := wait_at(each, self._labels))
            ):
                yield from marked(each, wait, len(self.waits))
                self.waits.append(wait)
            else:
                self._labels |= {each.name} if isinstance(each, Label) else set()
                yield unparse(each)

    def _frequency(self, times: int) -> str:
        """Without this hint, ptxas puts each check's failure back among the kernel's own code."""
        return f'.pragma "frequency {times}";' if self._takes_hints else ""

    def _with_checks(self, function: Function, block: Block) -> list[syntax.Statement | Check]:
        """An access joins an earlier one's check if it is sure to follow it, with the same address register."""
        result: list[syntax.Statement | Check] = []
        open_checks: dict[Hashable, dict[Hashable, Check]] = {}  # by base
        for statement in block.statements:
            for access in accesses_of(statement) if isinstance(statement, Instruction) else ():
                assert isinstance(statement, Instruction)
                can_share = not (statement.guard or access.unless) and isinstance(access.size, int)
                shared = open_checks.setdefault(access.base, {}) if can_share else {}
                check = shared.get(key := (access.kind, access.space))
                if check is None and (check := self._new_check(function, access, statement.guard)):
                    result.append(shared.setdefault(key, check))
                if check:
                    check.accesses.append((access, statement.line))
            result.append(statement)
            for each in statement.walk() if isinstance(statement, Block) else [statement]:
                if isinstance(each, Label) or (isinstance(each, Instruction) and each.opcode in _MAY_LEAVE):
                    open_checks.clear()
                for register in written_registers(each) if isinstance(each, Instruction) else ():
                    open_checks.pop(register, None)
        return result

    def _new_check(self, function: Function, access: Access, guard: syntax.Guard | None) -> Check | None:
        arrays = [
            self._array(function, each, access) for each in sorted(self._provenance.origins(function, access.base))
        ]
        if followed := [each for each in arrays if each] if all(arrays) and len(arrays) <= _MOST_ARRAYS else []:
            end = access.offset + access.size if isinstance(access.size, int) else math.inf
            if isinstance(access.base, Symbol) and 0 <= access.offset <= end <= (followed[0].size or 0):
                return None
            self.checks.append(Check(len(self.checks), followed, True, guard))
        elif access.space in ("", "global") and isinstance(access.base, Register):
            if not 0 < self._arguments <= _MOST_UNFOLLOWED:
                return None
            every = [Array(Origin("global", argument=number), None) for number in range(self._arguments)]
            self.checks.append(Check(len(self.checks), every, False, guard))
        else:
            return None
        return self.checks[-1]

    def _array(self, function: Function, origin: Origin, access: Access) -> Array | None:
        """None if its bounds cannot be named in this function."""
        if access.space not in ("", origin.space) or origin.space not in ("global", "shared", "local", "const"):
            return None
        if not origin.name:
            return Array(origin, None)
        variable = self._provenance.variables[origin]
        if origin.function not in ("", function.name) or origin.scope:
            return None
        if None in variable.shape:
            return Array(origin, None) if origin.space == "shared" else None
        return Array(origin, element_bytes(variable.type) * variable.vector * math.prod(filter(None, variable.shape)))
