"""Whether a twin rounds as its kernel does. ptxas may fuse a product with a sum, but not across a check's branch."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.formats.binaries.products import unfused_products
from workbench.formats.ptx.syntax import Function, Operand
from workbench.runtime.bounds.provenance import instructions_of

_FLOATS = frozenset(["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"])
_ROUNDINGS = frozenset(["rn", "rz", "rm", "rp"])


def rounds_alike(functions: Iterable[Function], symbol: str, plain: bytes, twin: bytes) -> bool:
    return not any(map(may_fuse, functions)) or unfused_products(plain, symbol) == unfused_products(twin, symbol)


def may_fuse(function: Function) -> bool:
    """Only instructions with no explicit rounding may be fused, and most such pairs already are in the PTX."""
    products: set[Operand] = set()
    for each in instructions_of(function):
        if len(each.operands) < 2:
            continue
        is_free = not _FLOATS.isdisjoint(each.modifiers) and _ROUNDINGS.isdisjoint(each.modifiers)
        uses_product = not products.isdisjoint(each.operands[1:])
        if is_free and uses_product and each.opcode in ("add", "sub"):
            return True
        if (is_free and each.opcode in ("mul", "div")) or (uses_product and each.opcode in ("mov", "neg", "abs")):
            products.add(each.operands[0])
    return False
