"""Gives each thread registers in which its zones keep their place, which C++ has no way to declare.

zones.cuh declares them in a scope of their own at each use, set to 0. Moving them to the top of the function lets
their values last from one zone to the next.
"""

from __future__ import annotations

from dataclasses import replace

from workbench.formats.ptx.parser import parse
from workbench.formats.ptx.printer import unparse
from workbench.formats.ptx.syntax import Block, Function, Instruction, Integer, Statement, Variable

_PREFIX = "wb_zone_"


def with_lasting_registers(ptx: str) -> str:
    module = parse(ptx)
    items = (_in_function(each) if isinstance(each, Function) else each for each in module.items)
    return unparse(replace(module, items=tuple(items)))


def _in_function(function: Function) -> Function:
    if not function.body:
        return function
    moved = {unparse(each): each for each in function.body.walk() if _sets_up(each)}
    return replace(function, body=Block((*moved.values(), *_without_set_up(function.body).statements)))


def _without_set_up(block: Block) -> Block:
    kept = (each for each in block.statements if not _sets_up(each))
    return replace(block, statements=tuple(_without_set_up(each) if isinstance(each, Block) else each for each in kept))


def _sets_up(statement: Statement) -> bool:
    match statement:
        case Variable(name=name):
            return name.startswith(_PREFIX)
        case Instruction(opcode="mov", operands=(target, Integer(value=0))):
            return getattr(target, "name", "").startswith(_PREFIX)
    return False
