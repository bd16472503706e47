"""The forms of mov that pack several registers into one, or unpack one. The core runs the others."""

from __future__ import annotations

from workbench.formats.ptx import syntax
from workbench.interpreter.families.arithmetic.forms import Form, Lowering, constant, width
from workbench.interpreter.steps import Unsupported, Value


def join(form: Form, parts: list[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    low, high = join(form, parts[: len(parts) // 2]), join(form, parts[len(parts) // 2 :])
    if width(low.type) == 8:
        return Value(form.modular("mad", high, 256, form.extended(low)).operand, "b16")
    if width(low.type) == 64:
        return form.step("join", "b128", low, high, family="core")
    return form.packed(low, high)


def split(form: Form, whole: Value, count: int) -> list[Value]:
    """The parts, lowest first. A part of under 32 bits has the higher ones above it, which its readers ignore."""
    if count == 1:
        return [whole]
    size = width(whole.type) // 2
    if size == 64:
        low, high = (form.step("half", "b64", whole, flags=half, family="core") for half in (0, 1))
    elif size == 32:
        low, high = form.step("lower.64", "b32", whole), form.step("upper.64", "b32", whole)
    else:
        low, high = (
            form.step(f"extend.u{size}", f"b{size}", whole),
            form.step("shr.u32", f"b{size}", whole, constant(size)),
        )
    return split(form, low, count // 2) + split(form, high, count // 2)


def _move(form: Form) -> Value | None:
    source = form.source(form.type)
    destination = form.operands[0]
    vector = destination if isinstance(destination, syntax.Vector) else source.operand
    if (
        not isinstance(vector, syntax.Vector)
        or len(vector.items) not in (1, 2, 4)
        or width(form.type) < 8 * len(vector.items)
    ):
        raise Unsupported("it neither packs a vector into a register nor unpacks one")
    if vector is not destination:
        return join(form, [Value(item, f"b{width(form.type) // len(vector.items)}") for item in vector.items])
    # Storing the last part first lets its step write straight to the register.
    for part, item in reversed(list(zip(split(form, source, len(vector.items)), vector.items, strict=True))):
        form.store(part, item)
    return None


FORMS: dict[tuple[str, str], Lowering] = {("mov", "{.b16,.b32,.b64,.b128}"): _move}
