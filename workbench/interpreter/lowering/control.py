"""Lowers branches, calls and the ends of threads."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.formats.cpp.demangle import demangle
from workbench.formats.ptx import syntax
from workbench.interpreter.lowering.builder import Builder, Lowerer
from workbench.interpreter.lowering.code import NO_FUNCTION, CallSite, Exit, Extent, Input, Segment, Slot
from workbench.interpreter.lowering.memory import load_from_frame, store_to_frame
from workbench.interpreter.lowering.types import size_of, width_of
from workbench.interpreter.steps import Unsupported, Value

# The functions that a GPU's driver gives every kernel: the types of the result and of the arguments.
_SYSTEM_CALLS = {
    "vprintf": ("u32", ("u64", "u64")),
    "malloc": ("u64", ("u64",)),
    "free": (None, ("u64",)),
    "__assertfail": (None, ("u64", "u64", "u32", "u64", "u64")),
}
# Hints, and orderings that hold anyway: one thread runs each block, and launches follow one another.
_NO_EFFECT = [
    "fence",
    "membar",
    "prefetch",
    "prefetchu",
    "applypriority",
    "discard",
    "griddepcontrol",
    "setmaxnreg",
    "pmevent",
]


def _label(builder: Builder, operand: syntax.Operand) -> Segment:
    if not isinstance(operand, syntax.Symbol):
        raise Unsupported("its target is not a label")
    return builder.label(operand.name, operand.scope)


def _branch(builder: Builder, instruction: syntax.Instruction) -> None:
    target = _label(builder, instruction.operands[0])
    if builder.guard is None:
        builder.end(Exit.JUMP, [target])
    else:
        following = Segment()
        builder.end(Exit.BRANCH, [following, target], builder.guard, following).negated = builder.negated


def _branch_by_table(builder: Builder, instruction: syntax.Instruction) -> None:
    index, name = instruction.operands
    if not isinstance(name, syntax.Symbol) or (name.name, name.scope) not in builder.target_lists:
        raise Unsupported("it has no list of targets")
    targets = [_label(builder, each) for each in builder.target_lists[name.name, name.scope].targets]
    with builder.unguarded():
        builder.end(Exit.TABLE, targets, builder.input(index, "u32"))


def _register_parameters(builder: Builder, variables: Sequence[syntax.Variable]) -> list[tuple[Value, int]]:
    return [
        (Value(syntax.Register(each.name, each.type), each.type), builder.frame.extents[each.name, 0].offset)
        for each in variables
        if each.space == "reg"
    ]


def enter(builder: Builder, function: syntax.Function) -> None:
    """Parameters that are registers arrive in the frame, like the others."""
    for value, offset in _register_parameters(builder, function.parameters):
        load_from_frame(builder, value, offset)


def leave(builder: Builder, _: syntax.Instruction | None = None) -> None:
    with builder.unguarded():
        results = builder.symbols.functions.definitions[builder.function.index].node.results
        for value, offset in _register_parameters(builder, results):
            store_to_frame(builder, builder.input(*value), value.type, offset)
        builder.end(Exit.EXIT if builder.function.is_kernel else Exit.RETURN, [])


def _exit(builder: Builder, _: syntax.Instruction) -> None:
    with builder.unguarded():
        builder.end(Exit.EXIT, [])


def _call(builder: Builder, instruction: syntax.Instruction) -> None:
    operands = list(instruction.operands)
    results = first.items if isinstance(first := operands[0], syntax.Arguments) and operands.pop(0) else ()
    target = operands[0]
    arguments = next((each.items for each in operands if isinstance(each, syntax.Arguments)), ())
    with builder.unguarded():
        extents, spare = [], builder.frame.spare
        for position, each in enumerate((*arguments, *results)):
            if isinstance(each, syntax.Symbol):
                extents.append(builder.frame.extents[each.name, each.scope])
                continue
            type = each.type if isinstance(each, syntax.Register) else _constant_type(each)
            extents.append(Extent(spare, size_of(type)))
            if position < len(arguments):
                store_to_frame(builder, builder.input(each, type), type, spare)
            spare += 8
        _transfer(builder, target, extents[: len(arguments)], extents[len(arguments) :])
        for each, extent in zip(results, extents[len(arguments) :], strict=True):
            if isinstance(each, syntax.Register):
                load_from_frame(builder, Value(each, each.type), extent.offset)


def _constant_type(operand: syntax.Operand) -> str:
    return f"f{operand.width}" if isinstance(operand, syntax.Float) else "u64"


def _transfer(builder: Builder, target: syntax.Operand, arguments: list[Extent], results: list[Extent]) -> None:
    if not isinstance(target, syntax.Symbol):
        builder.pause(Exit.CALL, builder.input(target, "u64")).call = CallSite(NO_FUNCTION, arguments, results)
    elif (callee := builder.symbols.function(builder.function.unit, target.name)) is not None:
        builder.pause(Exit.CALL).call = CallSite(callee, arguments, results)
    elif target.name in _SYSTEM_CALLS:
        _system_call(builder, target.name, arguments, results)
    else:
        raise Unsupported(f"it calls {demangle(target.name)}, which no PTX defines")


def _system_call(builder: Builder, name: str, arguments: list[Extent], results: list[Extent]) -> None:
    result_type, types = _SYSTEM_CALLS[name]
    if [each.size for each in arguments] != [size_of(type) for type in types]:
        raise Unsupported(f"it passes {name} the wrong number or size of arguments")
    inputs: list[Input] = [
        builder.computed(f"load.frame.{type}", width_of(type), [], extent.offset)
        for type, extent in zip(types, arguments, strict=True)
    ]
    outputs = [Slot(width_of(result_type))] if result_type else []
    builder.emit(name, outputs, inputs, pure=False)
    if result_type and results and results[0].size >= size_of(result_type):
        store_to_frame(builder, outputs[0], result_type, results[0].offset)
    builder.function.is_serial |= name != "__assertfail"


def _trap(builder: Builder, _: syntax.Instruction) -> None:
    builder.emit("trap", [], [], pure=False)


def _sleep(builder: Builder, instruction: syntax.Instruction) -> None:
    builder.emit("nanosleep", [], [builder.input(instruction.operands[0], "u32")], pure=False)


LOWERERS: dict[str, Lowerer] = {
    "bra": _branch,
    "brx": _branch_by_table,
    "call": _call,
    "ret": leave,
    "exit": _exit,
    "trap": _trap,
    "brkpt": _trap,
    "nanosleep": _sleep,
    **dict.fromkeys(_NO_EFFECT, lambda builder, instruction: None),
}
