"""Gathers a function's operations into segments, and turns PTX's operands into rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from workbench.formats.ptx import syntax
from workbench.interpreter.lowering import special_registers
from workbench.interpreter.lowering.code import (
    ALL_LANES,
    LOCAL_WINDOW,
    PARAMETER_ADDRESS,
    SHARED_WINDOW,
    STACK_ORIGIN,
    Constant,
    Exit,
    Function,
    Input,
    Operation,
    Segment,
    SharedVariable,
    Slot,
    Source,
    Space,
)
from workbench.interpreter.lowering.frames import FrameLayout, Key
from workbench.interpreter.lowering.symbols import DYNAMIC_SHARED, RESERVED_SHARED, Symbols
from workbench.interpreter.lowering.types import alignment_of, bits_of, bytes_in, element_size, width_of
from workbench.interpreter.steps import GenericAddress, Step, Unsupported, Value

SPACES = {"global": Space.GLOBAL, "const": Space.GLOBAL, "local": Space.LOCAL, "": Space.GENERIC}
SPACES |= dict.fromkeys(("shared", "shared::cta", "shared::cluster"), Space.SHARED)
SPACES |= dict.fromkeys(("param", "param::entry", "param::func"), Space.GENERIC)
WINDOWS = {Space.SHARED: SHARED_WINDOW, Space.LOCAL: LOCAL_WINDOW}
RESERVED_NAME = "%reserved_smem"
_COMPONENTS = {name: position % 4 for position, name in enumerate("xyzwrgba")}


class Pointer(NamedTuple):
    base: Input  # 32 bits in shared and local memory, and otherwise 64
    offset: int
    space: Space


class Builder:
    def __init__(self, symbols: Symbols, function: Function, frame: FrameLayout) -> None:
        self.symbols, self.function, self.frame = symbols, function, frame
        self.segment = Segment()
        function.segments.append(self.segment)
        self.line = 0
        self.guard: Input | None = None
        self.negated = False
        self.target_lists: dict[Key, syntax.Targets] = {}
        self._labels: dict[Key, Segment] = {}
        self._slots: dict[tuple[str, int, int], Slot] = {}
        self._extensions: list[tuple[str, Slot, Slot]] = []

    # Segments

    def label(self, name: str, scope: int | None) -> Segment:
        return self._labels.setdefault((name, scope), Segment())

    def end(
        self, exit: Exit, successors: Sequence[Segment], operand: Input | None = None, then: Segment | None = None
    ) -> Segment:
        """Ends the present segment and returns it. What follows goes into `then`, or into a new one."""
        ended, self.segment = self.segment, then or Segment()
        ended.exit, ended.successors, ended.operand, ended.line = exit, list(successors), operand, self.line
        self.function.segments.append(self.segment)
        return ended

    def pause(self, exit: Exit, operand: Input | None = None) -> Segment:
        """Ends the present segment with an exit after which the lanes go straight on."""
        following = Segment()
        return self.end(exit, [following], operand, following)

    @contextlib.contextmanager
    def unguarded(self) -> Iterator[None]:
        """An exit takes no guard, so the lanes that fail the guard branch around it."""
        if self.guard is None:
            yield
            return
        inside, after = Segment(), Segment()
        self.end(Exit.BRANCH, [inside, after], self.guard, inside).negated = not self.negated
        self.guard = None
        yield
        self.end(Exit.JUMP, [after], then=after)

    # Operations

    def emit(
        self,
        handler: str,
        outputs: Sequence[Slot],
        inputs: Sequence[Input],
        flags: int = 0,
        *,
        pure: bool = True,
        family: str = "core",
    ) -> Operation:
        operation = Operation(
            family, handler, list(outputs), list(inputs), flags, self.line, pure, self.guard, self.negated
        )
        self.segment.operations.append(operation)
        self._extend_outputs()
        return operation

    def emit_exit(
        self,
        exit: Exit,
        handler: str,
        outputs: Sequence[Slot],
        inputs: Sequence[Input],
        flags: int = 0,
        *,
        lanes: Input | None = None,
        family: str = "core",
    ) -> None:
        self.pause(exit, lanes).last = Operation(
            family, handler, list(outputs), list(inputs), flags, self.line, pure=False
        )
        self._extend_outputs()

    def _extend_outputs(self) -> None:
        while self._extensions:
            handler, wide, narrow = self._extensions.pop()
            self.segment.operations.append(
                Operation("core", handler, [wide], [narrow], 0, self.line, True, self.guard, self.negated)
            )

    def computed(self, handler: str, width: int, inputs: Sequence[Input], flags: int = 0, *, pure: bool = True) -> Slot:
        """The result of an operation that has no guard."""
        result = Slot(width)
        self.segment.operations.append(Operation("core", handler, [result], list(inputs), flags, self.line, pure))
        return result

    def move(self, output: Slot, value: Input) -> None:
        self.emit(f"move.{8 * output.width or 'pred'}", [output], [value])

    def emit_step(self, step: Step, mnemonic: str = "") -> None:
        inputs = [
            self.generic(*each) if isinstance(each, GenericAddress) else self.input(*each) for each in step.inputs
        ]
        outputs = [self.output(*each) for each in step.outputs]
        self.function.is_serial |= step.serial
        if step.whole_warp:
            self.emit_exit(
                Exit.COLLECTIVE,
                step.handler,
                outputs,
                inputs,
                step.flags,
                lanes=Constant(4, ALL_LANES),
                family=step.family,
            )
        else:
            self.emit(step.handler, outputs, inputs, step.flags, pure=step.pure, family=step.family).mnemonic = mnemonic

    # Operands

    def slot(self, register: syntax.Register) -> Slot:
        key = (register.name, register.scope, _COMPONENTS.get(register.component, 0) if register.vector > 1 else 0)
        if (slot := self._slots.get(key)) is None:
            slot = self._slots[key] = Slot(width_of(register.type))
        return slot

    def output(self, operand: syntax.Operand, type: str) -> Slot:
        width = width_of(type)
        if isinstance(operand, syntax.Sink):
            return Slot(width)
        if not isinstance(operand, syntax.Register):
            raise Unsupported("its result is not a register")
        slot = self.slot(operand)
        if slot.width == width:
            return slot
        if {slot.width, width} != {4, 8}:
            raise Unsupported(f"{operand.name} cannot hold a .{type}")
        written = Slot(width)
        handler = "truncate" if width == 8 else "extend.s32" if type[0] == "s" else "extend.u32"
        self._extensions.append((handler, slot, written))
        return written

    def input(self, operand: syntax.Operand, type: str) -> Input:
        return self.resized(self._value(operand, type), width_of(type))

    def resized(self, value: Input, width: int) -> Input:
        if value.width == width:
            return value
        if {value.width, width} != {4, 8}:
            raise Unsupported("an operand does not have its type")
        return self.computed("truncate" if width == 4 else "extend.u32", width, [value])

    def _value(self, operand: syntax.Operand, type: str) -> Input:
        match operand:
            case syntax.Register():
                return self.slot(operand)
            case syntax.Integer() | syntax.Float():
                return Constant(min(width_of(type), 8), bits_of(operand, type))
            case syntax.SpecialRegister(name, component):
                return self._special(f"{name}.{component}" if component else name)
            case syntax.Symbol() | syntax.Element():
                return self._address_of(operand)[0]
            case syntax.Unary("!", inner):
                return self.computed("negate", 0, [self.input(inner, "pred")])
            case syntax.Binary("+", left, syntax.Integer(offset)):
                return self.displaced(self._value(left, type), offset)
        raise Unsupported("an operand is not understood")

    def _special(self, name: str) -> Input:
        if (row := special_registers.ROWS.get(name)) is not None:
            return row
        if (shift := special_registers.CLOCKS.get(name)) is not None:
            return self.computed("clock", 8, [], shift, pure=False)
        if (offset := special_registers.RESERVED_OFFSETS.get(name)) is not None:
            self.function.shared[RESERVED_SHARED] = SharedVariable(
                RESERVED_NAME, special_registers.RESERVED_SHARED_BYTES, 16
            )
            return Constant(4, offset, Source.SHARED, RESERVED_SHARED)
        raise Unsupported(f"it reads {name}")

    def displaced(self, value: Input, offset: int) -> Input:
        if not offset:
            return value
        if value.width not in (4, 8):
            raise Unsupported("an operand does not have its type")
        return self.computed(f"offset.{8 * value.width}", value.width, [value, Constant(value.width, offset % 2**64)])

    # Addresses

    def _address_of(self, operand: syntax.Symbol | syntax.Element) -> tuple[Input, Space]:
        """It has 64 bits. That of a shared variable is within shared memory, and every other is generic."""
        symbol = operand.array if isinstance(operand, syntax.Element) else operand
        unit, key = self.function.unit, (symbol.name, symbol.scope)
        variable = self.frame.variables.get(key) or self.symbols.declared_variables[unit].get(symbol.name)
        if variable is None:
            if symbol.name not in self.symbols.declared_functions[unit]:
                raise Unsupported(f"it takes the address of {symbol.name}")
            return Constant(8, self.symbols.function_address(unit, symbol.name)), Space.GLOBAL
        address, space = self._variable_address(variable, key)
        if isinstance(operand, syntax.Symbol):
            return self.displaced(address, symbol.offset), space
        size = element_size(variable)
        if operand.index:
            address = self.computed(
                "element.s32", 8, [address, self.input(operand.index, "s32")], size.bit_length() - 1
            )
        return self.displaced(address, operand.offset * size), space

    def _variable_address(self, variable: syntax.Variable, key: Key) -> tuple[Input, Space]:
        if extent := self.frame.kernel_parameters.get(key):
            return Constant(8, PARAMETER_ADDRESS + extent.offset), Space.GLOBAL
        if extent := self.frame.extents.get(key):
            if self.function.is_kernel:
                return Constant(8, LOCAL_WINDOW + STACK_ORIGIN + extent.offset), Space.LOCAL
            return self.computed("frame_address", 8, [], extent.offset), Space.LOCAL
        names, scope = self.symbols.shared if variable.space == "shared" else self.symbols.variables, key[1]
        if scope is None or variable.linkage == "extern":
            number = names.find(self.function.unit, variable.name)
        else:
            number = self.symbols.inner_variable(self.function.index, scope, variable)
        if variable.space == "shared":
            size = None if number is None else bytes_in(names.definitions[number].node)
            number = DYNAMIC_SHARED if number is None else RESERVED_SHARED + 1 + number
            self.function.shared.setdefault(number, SharedVariable(variable.name, size, alignment_of(variable)))
            return Constant(8, 0, Source.SHARED, number), Space.SHARED
        if number is None:
            raise Unsupported(f"it uses {variable.name}, which no PTX defines")
        return Constant(8, 0, Source.VARIABLE, number), Space.GLOBAL

    def pointer(self, operand: syntax.Operand, space_name: str) -> Pointer:
        """`[base+offset]`, or a plain register or variable, in the space that an instruction names."""
        base, offset = (operand.base, operand.offset) if isinstance(operand, syntax.Address) else (operand, 0)
        space = SPACES[space_name]
        if isinstance(base, syntax.Symbol | syntax.Element):
            value, own_space = self._address_of(base)
            space = own_space if space is Space.GENERIC else space
        else:
            value = Constant(8, 0) if base is None else self._value(base, "u64")
        if not -(2**31) <= offset < 2**31:
            value, offset = self.displaced(value, offset), 0
        return Pointer(self.resized(value, 4 if space in WINDOWS else 8), offset, space)

    def generic(self, operand: syntax.Operand, space_name: str) -> Input:
        base, offset, space = self.pointer(operand, space_name)
        address = self.displaced(base, offset)
        return self.computed("to_generic", 8, [address], WINDOWS[space] >> 32) if space in WINDOWS else address

    def assign(self, result: Value, value: Input) -> None:
        value = self.resized(value, width_of(result.type))
        self.move(self.output(*result), value)


Lowerer: TypeAlias = Callable[[Builder, syntax.Instruction], None]


def space_of(instruction: syntax.Instruction) -> str:
    return next((modifier for modifier in instruction.modifiers if modifier in SPACES), "")


def expect_modifiers(modifiers: Sequence[str], known: frozenset[str]) -> None:
    """A modifier that is new to us may change what the instruction means."""
    for modifier in modifiers:
        if modifier not in known:
            raise Unsupported(f"it has the modifier .{modifier}")
