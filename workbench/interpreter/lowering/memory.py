"""Lowers moves, loads, stores, atomics and the instructions that convert addresses."""

from __future__ import annotations

from workbench.formats.ptx import syntax
from workbench.interpreter.lowering.builder import SPACES, WINDOWS, Builder, Lowerer, expect_modifiers, space_of
from workbench.interpreter.lowering.code import (
    STRONG_FLAG,
    SYSTEM_SCOPE_FLAG,
    Addressing,
    Constant,
    Extent,
    Input,
    Slot,
    Source,
    Space,
    plain_number,
)
from workbench.interpreter.lowering.types import size_of, width_of
from workbench.interpreter.steps import GenericAddress, Step, Unsupported, Value, elements

_ADDRESSING = {Space.SHARED: Addressing.SHARED, Space.LOCAL: Addressing.LOCAL}
_STRONG = frozenset({"volatile", "relaxed", "acquire", "release", "acq_rel", "mmio"})
_HINTS = frozenset({"weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "cta", "cluster", "gpu", "sys"})
_ACCESS_MODIFIERS = _STRONG | _HINTS | frozenset(SPACES) | {"v2", "v4", "v8"}
_ATOMIC_TYPES = {"add": "u32 u64 f32 f64", "cas": "u16 u32 u64", "inc": "u32", "dec": "u32", "": ""}
_ATOMIC_TYPES |= dict.fromkeys(("and", "or", "xor", "exch"), "u32 u64") | dict.fromkeys(
    ("min", "max"), "u32 u64 s32 s64"
)
_ATOMIC_OPERATIONS = frozenset(_ATOMIC_TYPES)
_WIDE_ATOMIC_TYPES = ("f16", "bf16", "f16x2", "bf16x2", "f32", "b128")


def _checked_type(instruction: syntax.Instruction, known: frozenset[str] = _ACCESS_MODIFIERS) -> str:
    """PTX lets the modifiers come in any order."""
    rest = [each for each in instruction.modifiers if each not in known and not each.startswith(("L1::", "L2::"))]
    if not rest:
        raise Unsupported("it has no type")
    expect_modifiers(rest[:-1], known)
    return rest[-1]


def _memory_type(type: str, is_load: bool) -> str:
    size = size_of(type)
    return f"{'s' if is_load and type[0] == 's' and size < 4 else 'u'}{8 * size}"


def _emit_access(
    builder: Builder,
    instruction: syntax.Instruction,
    handler: str,
    address: syntax.Operand,
    outputs: list[Slot],
    values: list[Input],
) -> None:
    base, offset, space = builder.pointer(address, space_of(instruction))
    is_strong = instruction.opcode in ("atom", "red") or not _STRONG.isdisjoint(instruction.modifiers)
    builder.function.is_serial |= is_strong and space not in WINDOWS
    inputs = [base, plain_number(offset), builder.function.new_site(), plain_number(0), *values]
    flags = _ADDRESSING.get(space, Addressing.WIDE) | STRONG_FLAG * is_strong
    flags |= SYSTEM_SCOPE_FLAG * (handler.startswith("atomic.") and "sys" in instruction.modifiers)
    builder.emit(handler, outputs, inputs, flags, pure=False).has_address = True


def _parameter_offset(extents: dict[tuple[str, int | None], Extent], address: syntax.Operand, size: int) -> int | None:
    """Where an access is, if it names one of these and stays inside it."""
    if isinstance(address, syntax.Address) and isinstance(address.base, syntax.Symbol):
        extent = extents.get((address.base.name, address.base.scope))
        if extent and 0 <= address.offset <= extent.size - size:
            return extent.offset + address.offset
    return None


def _load(builder: Builder, instruction: syntax.Instruction) -> None:
    type, address = _checked_type(instruction), instruction.operands[1]
    results = list(elements(instruction.operands[0]))
    if type == "b128":
        halves = [Slot(8), Slot(8)]
        _emit_access(builder, instruction, "load.u64", address, list(halves), [])
        builder.emit("join", [builder.output(results[0], type)], halves)
        return
    size = size_of(type)
    if space_of(instruction).startswith("param"):
        if (offset := _parameter_offset(builder.frame.kernel_parameters, address, size * len(results))) is not None:
            source = Source.SIGNED_PARAMETER if type[0] == "s" else Source.PARAMETER
            for position, result in enumerate(results):
                builder.assign(Value(result, type), Constant(width_of(type), offset + position * size, source, size))
            return
        if (offset := _parameter_offset(builder.frame.extents, address, size * len(results))) is not None:
            for position, result in enumerate(results):
                load_from_frame(builder, Value(result, type), offset + position * size)
            return
    outputs = [builder.output(result, type) for result in results]
    _emit_access(builder, instruction, f"load.{_memory_type(type, True)}", address, outputs, [])


def load_from_frame(builder: Builder, result: Value, offset: int) -> None:
    builder.emit(f"load.frame.{_memory_type(result.type, True)}", [builder.output(*result)], [], offset)


def store_to_frame(builder: Builder, value: Input, type: str, offset: int) -> None:
    builder.emit(f"store.frame.{_memory_type(type, False)}", [], [value], offset, pure=False)


def _store(builder: Builder, instruction: syntax.Instruction) -> None:
    type, address = _checked_type(instruction), instruction.operands[0]
    values = [builder.input(each, type) for each in elements(instruction.operands[1])]
    if type == "b128":
        type, values = "u64", [builder.computed("half", 8, values, half) for half in (0, 1)]
    size = size_of(type)
    is_parameter = space_of(instruction).startswith("param")
    if is_parameter and (offset := _parameter_offset(builder.frame.extents, address, size * len(values))) is not None:
        for position, value in enumerate(values):
            store_to_frame(builder, value, type, offset + position * size)
        return
    _emit_access(builder, instruction, f"store.{_memory_type(type, False)}", address, [], values)


def _atomic(builder: Builder, instruction: syntax.Instruction) -> None:
    type = _checked_type(instruction, _ACCESS_MODIFIERS | _ATOMIC_OPERATIONS | {"noftz"})
    operation = next((each for each in instruction.modifiers if each in _ATOMIC_OPERATIONS), "")
    has_result = instruction.opcode == "atom"
    results = list(elements(instruction.operands[0])) if has_result else []
    address, *values = instruction.operands[has_result:]
    values = [each for value in values[: 1 + (operation == "cas")] for each in elements(value)]
    is_vector = len(values) > 1 and operation != "cas"
    if type in _WIDE_ATOMIC_TYPES and (type != "f32" or is_vector):
        space_name = space_of(instruction)
        operands: list[Value | GenericAddress] = [
            GenericAddress(address, space_name),
            *(Value(each, type) for each in values),
        ]
        outputs = [Value(each, type) for each in results]
        is_serial = SPACES[space_name] not in WINDOWS
        builder.emit_step(Step("wide_atomics", f"{operation}.{type}", outputs, operands, pure=False, serial=is_serial))
        return
    name = type if type[0] == "f" or (type[0] == "s" and operation in ("min", "max")) else f"u{type[1:]}"
    if "noftz" in instruction.modifiers or name not in _ATOMIC_TYPES[operation].split():
        raise Unsupported()
    inputs, written = [builder.input(each, type) for each in values], [builder.output(each, type) for each in results]
    _emit_access(builder, instruction, f"atomic.{operation}.{name}", address, written, inputs)


def move(builder: Builder, instruction: syntax.Instruction) -> None:
    """Of a scalar, or of a vector element by element."""
    type = _checked_type(instruction, frozenset({"v2", "v4"}))
    result, source = instruction.operands
    if isinstance(source, syntax.SpecialRegister) and isinstance(result, syntax.Vector):
        source = syntax.Vector([syntax.SpecialRegister(source.name, axis) for axis in "xyzw"])
    values = [builder.input(each, type) for each in elements(source)]
    if type == "b128":
        builder.emit(
            "join", [builder.output(result, type)], [builder.computed("half", 8, values, half) for half in (0, 1)]
        )
        return
    if len(values) > 1:  # the results may be among the sources
        values = [builder.computed(f"move.{8 * each.width}", each.width, [each]) for each in values]
    for each, value in zip(elements(result), values, strict=True):
        builder.assign(Value(each, type), value)


def _convert_address(builder: Builder, instruction: syntax.Instruction) -> None:
    type, space_name = _checked_type(instruction, frozenset(SPACES) | {"to"}), space_of(instruction)
    result, source = instruction.operands
    if "to" not in instruction.modifiers:
        address = builder.generic(source, space_name)
    else:
        address = builder.input(source, "u32" if SPACES[space_name] is Space.SHARED else "u64")
    builder.assign(Value(result, type), address)


def _is_in_space(builder: Builder, instruction: syntax.Instruction) -> None:
    name = space_of(instruction)
    special = {"const": Space.CONSTANT, "shared::cluster": Space.GENERIC}
    space = Space.PARAM if name.startswith("param") else special.get(name, SPACES[name])
    result, address = instruction.operands
    builder.emit("is_in_space", [builder.output(result, "pred")], [builder.input(address, "u64")], space, pure=False)


def _map_to_block(builder: Builder, instruction: syntax.Instruction) -> None:
    result, address, rank = instruction.operands
    type = instruction.modifiers[-1]
    inputs = [builder.input(address, type), builder.input(rank, "u32")]
    builder.emit(f"map_to_block.{type[1:]}", [builder.output(result, type)], inputs)


def _block_rank(builder: Builder, instruction: syntax.Instruction) -> None:
    result, address = instruction.operands
    builder.emit("block_rank", [builder.output(result, "u32")], [builder.input(address, "u32")])


def _create_policy(builder: Builder, instruction: syntax.Instruction) -> None:
    builder.assign(Value(instruction.operands[0], "b64"), Constant(8, 0))


def _allocate(builder: Builder, instruction: syntax.Instruction) -> None:
    result, size, *rest = instruction.operands
    alignment = max([16, *(each.value for each in rest if isinstance(each, syntax.Integer))])
    inputs = [builder.input(size, "u64")]
    builder.emit("alloca", [builder.output(result, "u64")], inputs, alignment, pure=False)


def _save_stack(builder: Builder, instruction: syntax.Instruction) -> None:
    builder.emit("stacksave", [builder.output(instruction.operands[0], "u32")], [], pure=False)


def _restore_stack(builder: Builder, instruction: syntax.Instruction) -> None:
    builder.emit("stackrestore", [], [builder.input(instruction.operands[0], "u32")], pure=False)


LOWERERS: dict[str, Lowerer] = {
    "ld": _load,
    "ldu": _load,
    "st": _store,
    "atom": _atomic,
    "red": _atomic,
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "mapa": _map_to_block,
    "getctarank": _block_rank,
    "createpolicy": _create_policy,
    "alloca": _allocate,
    "stacksave": _save_stack,
    "stackrestore": _restore_stack,
}
