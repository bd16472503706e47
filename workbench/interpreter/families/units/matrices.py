"""mma, and the instructions that move its operands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.formats.ptx import syntax
from workbench.interpreter.families.units.catalog import Catalog, spaces_of
from workbench.interpreter.steps import GenericAddress, Selector, Step, Unsupported, Value, elements

_MMA = "mma.sync.aligned."
ROUNDING = "{,.rn,.rz,.rm,.rp}"
MOVES = Catalog(
    "{ldmatrix,stmatrix}.sync.aligned.m8n8.{x1,x2,x4}{,.trans}{,.shared,.shared::cta}.b16",
    "movmatrix.sync.aligned.m8n8.trans.b16",
)
PRODUCTS = Catalog(
    _MMA + "m8n8k4.{row,col}.{row,col}.{f16.f16.f16.f16,f32.f16.f16.f16,f32.f16.f16.f32}",
    _MMA + "{m16n8k8,m16n8k16}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}",
    _MMA + "{m16n8k4,m16n8k8}.row.col.f32.tf32.tf32.f32",
    _MMA + "{m16n8k16,m16n8k32}.row.col.f32.{e4m3,e5m2}.{e4m3,e5m2}.f32",
    _MMA + "{m16n8k16,m16n8k32}.row.col.f16.{e4m3,e5m2}.{e4m3,e5m2}.f16",
    _MMA + "{m8n8k4,m16n8k4,m16n8k8,m16n8k16}.row.col" + ROUNDING + ".f64.f64.f64.f64",
    _MMA + "{m8n8k16,m16n8k16,m16n8k32}.row.col{,.satfinite}.s32.{s8,u8}.{s8,u8}.s32",
    _MMA + "{m8n8k32,m16n8k32,m16n8k64}.row.col{,.satfinite}.s32.{s4,u4}.{s4,u4}.s32",
    _MMA + "{m8n8k128,m16n8k128,m16n8k256}.row.col.s32.b1.b1.s32.{xor,and}.popc",
)

# The bits of each type, in the order of Type in native/matrices/fragments.h.
BITS = {"f16": 16, "bf16": 16, "tf32": 32, "e4m3": 8, "e5m2": 8, "f32": 32, "f64": 64, "s32": 32}
BITS |= {"s8": 8, "u8": 8, "s4": 4, "u4": 4, "b1": 1}
_VARIANTS = {"rz": 1, "rm": 2, "rp": 3, "satfinite": 1, "xor": 2}

# After an instruction that touches memory, so that its accesses are ordered before what any of the lanes does next.
MEET = Step("matrices", "meet", pure=False, whole_warp=True)


class Shape(NamedTuple):
    m: int
    n: int
    k: int


def shape_of(instruction: syntax.Instruction) -> Shape:
    return Shape(*map(int, re.findall(r"\.m(\d+)n(\d+)k(\d+)", instruction.mnemonic)[0]))


def types_of(instruction: syntax.Instruction) -> list[str]:
    return [word for word in instruction.modifiers if word in BITS]


def register_count(element_count: int, type_: str) -> int:
    """How many registers each lane needs for a warp to hold so many elements."""
    return element_count * BITS[type_] // (32 * max(BITS[type_], 32))


def registers(operand: syntax.Operand, type_: str, count: int) -> list[Value]:
    if len(elements(operand)) != count:
        raise Unsupported(f"one of its operands must have {count} registers")
    return [Value(each, {"f64": "f64", "f32": "f32", "tf32": "f32"}.get(type_, "b32")) for each in elements(operand)]


def warp_step(handler: str, outputs: Sequence[Value], inputs: Sequence[Value | GenericAddress], flags: int = 0) -> Step:
    return Step("matrices", handler, outputs, inputs, flags, pure=False, whole_warp=True)


def _type_flags(types: Sequence[str]) -> int:
    return sum(list(BITS).index(type_) << 4 * position for position, type_ in enumerate(types))


def product(instruction: syntax.Instruction, types: Sequence[str], operands: Sequence[Sequence[Value]]) -> Step:
    """One mma, in the variant that the instruction names. The types and the operands are those of D, A, B and C."""
    d, a, b, c = operands
    variant = sum(_VARIANTS.get(word, 0) for word in instruction.modifiers)
    handler = {"f64": "mma.double", "s32": "mma.integer"}.get(types[0], "mma.float")
    return warp_step(
        handler, d, [*a, *b, *c], _type_flags(types) | len(a) // len(b) << 16 | len(b) << 18 | variant << 24
    )


def _select_product(instruction: syntax.Instruction) -> list[Step]:
    is_sparse = any(word.startswith("sp") for word in instruction.modifiers)
    PRODUCTS.require(instruction, "sparse matrices need a GPU" if is_sparse else "")
    (m, n, k), types = shape_of(instruction), types_of(instruction)
    products = 4 if (m, types[1]) == (8, "f16") else 1
    d, a, b, c = (
        registers(operand, type_, register_count(products * size, type_))
        for operand, type_, size in zip(instruction.operands, types, (m * n, m * k, k * n, m * n), strict=True)
    )
    if products == 1:
        return [product(instruction, types, (d, a, b, c))]
    a_layout, b_layout = (word for word in instruction.modifiers if word in ("row", "col"))
    variant = (a_layout == "col") | (b_layout == "row") << 1
    return [warp_step("mma.quad_pairs", d, [*a, *b, *c], _type_flags(types) | variant << 24)]


def _select_move(instruction: syntax.Instruction) -> list[Step]:
    MOVES.require(instruction)
    opcode, (first, second) = instruction.opcode, instruction.operands
    if opcode == "movmatrix":
        return [warp_step(opcode, [Value(first, "b32")], [Value(second, "b32")])]
    count = next(int(word[1]) for word in instruction.modifiers if word in ("x1", "x2", "x4"))
    space, transposes = spaces_of(instruction)[0], "trans" in instruction.modifiers
    if opcode == "ldmatrix":
        return [warp_step(opcode, registers(first, "f16", count), [GenericAddress(second, space)], transposes), MEET]
    return [warp_step(opcode, [], [GenericAddress(first, space), *registers(second, "f16", count)], transposes), MEET]


SELECTORS: dict[str, Selector] = {
    "mma": _select_product,
    "ldmatrix": _select_move,
    "stmatrix": _select_move,
    "movmatrix": _select_move,
}
