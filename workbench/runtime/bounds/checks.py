"""The PTX of one bounds check: a comparison on the kernel's own path, and the code that it jumps to if that fails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.formats.ptx.printer import unparse
from workbench.formats.ptx.syntax import Guard, Register, Symbol
from workbench.runtime.bounds.accesses import Access
from workbench.runtime.bounds.provenance import Origin, element_bytes
from workbench.runtime.bounds.report import (
    BOUNDS,
    BOUNDS_BYTES,
    EXCESS_BITS,
    FAULT_WORDS,
    PAYLOAD_BITS,
    REPORT,
    THREAD_BITS,
)

# A read this far outside is only a warning, as on the CPU.
_NEAR_BYTES = {"global": 64 << 10, "const": 64 << 10, "shared": 4 << 10, "local": 4 << 10}
_PAYLOAD = (1 << PAYLOAD_BITS) - 1
_MOST_BLOCKS = (1 << (64 - PAYLOAD_BITS - THREAD_BITS)) - 2
_FAR = (1 << (2 * PAYLOAD_BITS - 1)) - 1


class Array(NamedTuple):
    origin: Origin
    size: int | None  # None for an argument, and for dynamic shared memory


@dataclass
class Check:
    """Accesses of one kind at constant offsets from one address. They are within one of `arrays`, or they are bad."""

    number: int
    arrays: list[Array]
    is_followed: bool  # if not, `arrays` are all the arguments, and only their surroundings are out of bounds
    guard: Guard | None
    accesses: list[tuple[Access, int]] = field(default_factory=list)  # each with its line of PTX

    @property
    def first(self) -> Access:
        return self.accesses[0][0]

    @property
    def low(self) -> int:
        return min(access.offset for access, _ in self.accesses)

    @property
    def span(self) -> int | Register:
        if isinstance(size := self.first.size, Register):
            return size
        return max(each.offset + each.size for each, _ in self.accesses if isinstance(each.size, int)) - self.low

    @property
    def bits(self) -> int:
        """These spaces' addresses wrap at 32 bits, whatever the width of their register."""
        return 32 if self.first.space in ("shared", "local", "const") else 64

    def comparison(self) -> Iterator[str]:
        bits, access = self.bits, self.first
        yield from self._operands()
        yield f"setp.ne.u{bits} %wb_bad, %wb{bits}_span, 0;"
        for array in self.arrays:
            yield from self._offset_and_room(array)
            # The number of offsets that fit does not change in a loop, which leaves one comparison for each access.
            yield f"add.s{bits} %wb{bits}_room, %wb{bits}_room, 1; max.s{bits} %wb{bits}_room, %wb{bits}_room, 0;"
            yield f"setp.ge.and.u{bits} %wb_bad, %wb{bits}_offset, %wb{bits}_room, %wb_bad;"
        for index in () if self.is_followed else range(len(self.arrays)):
            yield f"ld.const.v2.u64 {{%wb64_start, %wb64_length}}, [{BOUNDS}+{index * BOUNDS_BYTES + 16}];"
            yield "sub.s64 %wb64_offset, %wb64_at, %wb64_start;"
            yield f"setp.lt.or.u64 %wb_near, %wb64_offset, %wb64_length, {'%wb_near' if index else 0};"
        if not self.is_followed:
            yield "and.pred %wb_bad, %wb_bad, %wb_near;"
        if self.guard:
            yield f"setp.eq.and.u32 %wb_near, 0, 0, {'!' * self.guard.negated}{unparse(self.guard.predicate)};"
            yield "and.pred %wb_bad, %wb_bad, %wb_near;"
        if access.unless:
            yield f"setp.eq.xor.u32 %wb_near, 0, 0, {unparse(access.unless)};"
            yield "and.pred %wb_bad, %wb_bad, %wb_near;"

    def failure(self) -> Iterator[str]:
        """Finds the nearest array. After a read just outside it, the thread goes on from the end of this code."""
        bits = self.bits
        for index, array in enumerate(self.arrays):
            yield from self._offset_and_room(array)
            yield f"setp.ge.s{bits} %wb_near, %wb{bits}_offset, 0;"
            yield f"@%wb_near sub.s{bits} %wb{bits}_offset, %wb{bits}_offset, %wb{bits}_room;"
            yield "cvt.s64.s32 %wb64_offset, %wb32_offset;" * (bits == 32)
            if index:
                yield "abs.s64 %wb_a, %wb64_offset; abs.s64 %wb_b, %wb_excess; setp.lt.s64 %wb_near, %wb_a, %wb_b;"
            nearer = "@%wb_near " * bool(index)
            yield f"{nearer}mov.s64 %wb_excess, %wb64_offset; {nearer}mov.u64 %wb_origin, {index};"
        yield f"mov.u64 %wb_check, {self.number};"
        yield "cvt.u64.u32 %wb64_span, %wb32_span;" * (bits == 32)
        if self.first.kind != "read":
            yield "bra $wb_fault;"
            return
        near = min(_NEAR_BYTES[each.origin.space] for each in self.arrays)
        yield f"abs.s64 %wb_a, %wb_excess; setp.gt.u64 %wb_near, %wb_a, {near}; @%wb_near bra $wb_fault;"
        yield _THREAD
        yield f"and.b64 %wb_a, %wb_excess, {(1 << EXCESS_BITS) - 1};"
        yield f"mad.lo.u64 %wb_a, %wb_origin, {1 << EXCESS_BITS}, %wb_a;"
        yield _record(FAULT_WORDS + self.number, "%wb_a")
        if any(each.origin.space == "shared" for each in self.arrays):
            # A GPU traps on a read beyond the block's shared memory, and a fault that was recorded would then be lost.
            yield f"ld.volatile.global.u64 %wb_a, [{REPORT}]; setp.ne.s64 %wb_near, %wb_a, -1; @%wb_near exit;"

    def _operands(self) -> Iterator[str]:
        bits, base, span = self.bits, self.first.base, self.span
        if isinstance(base, Symbol):
            yield self._address(self.arrays[0].origin, f"%wb{bits}_at")
        else:
            yield _widened(f"%wb{bits}_at", bits, base)
        yield f"add.s{bits} %wb{bits}_at, %wb{bits}_at, {self.low};"
        yield (
            f"mov.u{bits} %wb{bits}_span, {span};" if isinstance(span, int) else _widened(f"%wb{bits}_span", bits, span)
        )

    def _address(self, origin: Origin, register: str) -> str:
        return f"{'mov' if self.first.space else f'cvta.{origin.space}'}.u{self.bits} {register}, {origin.name};"

    def _bounds(self, array: Array) -> Iterator[str]:
        bits, origin = self.bits, array.origin
        if not origin.name:
            yield f"ld.const.v2.u64 {{%wb64_start, %wb64_length}}, [{BOUNDS}+{origin.argument * BOUNDS_BYTES}];"
            return
        yield self._address(origin, f"%wb{bits}_start")
        if array.size is not None:
            yield f"mov.u{bits} %wb{bits}_length, {array.size};"
        else:
            yield "mov.u32 %wb32_length, %dynamic_smem_size;" + " cvt.u64.u32 %wb64_length, %wb32_length;" * (
                bits == 64
            )

    def _offset_and_room(self, array: Array) -> Iterator[str]:
        """The accesses fit if their offset in the array is from 0 to the room."""
        bits = self.bits
        yield from self._bounds(array)
        yield f"sub.s{bits} %wb{bits}_offset, %wb{bits}_at, %wb{bits}_start;"
        yield f"sub.s{bits} %wb{bits}_room, %wb{bits}_length, %wb{bits}_span;"


def _widened(target: str, bits: int, register: Register) -> str:
    own = 8 * element_bytes(register.type)
    return f"{f'mov.b{bits}' if own == bits else f'cvt.u{bits}.u{own}'} {target}, {unparse(register)};"


def _record(word: int, payload: str) -> str:
    return f"or.b64 %wb_a, {payload}, %wb_thread; red.global.min.u64 [{REPORT}+{8 * word}], %wb_a;"


_OF_EACH_WIDTH = ("at", "span", "start", "length", "offset", "room")
REGISTERS = f"""\
.reg .pred %wb_bad, %wb_near;
.reg .b32 %wb_x, %wb_y, %wb_z, {", ".join(f"%wb32_{name}" for name in _OF_EACH_WIDTH)};
.reg .b64 %wb_a, %wb_b, %wb_thread, %wb_check, %wb_origin, %wb_excess;
.reg .b64 {", ".join(f"%wb64_{name}" for name in _OF_EACH_WIDTH)};"""

# The thread's number in the grid, shifted to leave room for a payload.
_THREAD = f"""\
mov.u32 %wb_x, %ctaid.z; mov.u32 %wb_y, %nctaid.y; mov.u32 %wb_z, %ctaid.y; mad.lo.u32 %wb_x, %wb_x, %wb_y, %wb_z;
mov.u32 %wb_y, %nctaid.x; mov.u32 %wb_z, %ctaid.x; cvt.u64.u32 %wb_b, %wb_z; mad.wide.u32 %wb_b, %wb_x, %wb_y, %wb_b;
mov.u32 %wb_x, %tid.z; mov.u32 %wb_y, %ntid.y; mov.u32 %wb_z, %tid.y; mad.lo.u32 %wb_x, %wb_x, %wb_y, %wb_z;
mov.u32 %wb_y, %ntid.x; mov.u32 %wb_z, %tid.x; mad.lo.u32 %wb_x, %wb_x, %wb_y, %wb_z; cvt.u64.u32 %wb_thread, %wb_x;
min.u64 %wb_b, %wb_b, {_MOST_BLOCKS}; mad.lo.u64 %wb_thread, %wb_b, {1 << THREAD_BITS}, %wb_thread;
shl.b64 %wb_thread, %wb_thread, {PAYLOAD_BITS};"""

# A thread ends at its fault, so each writes these words once, and the lowest thread's are all that is left.
FAULT = f"""\
$wb_fault:
{_THREAD}
{_record(0, "%wb_check")}
{_record(1, "%wb_origin")}
and.b64 %wb_a, %wb64_span, {_PAYLOAD}; {_record(2, "%wb_a")}
min.s64 %wb_excess, %wb_excess, {_FAR}; max.s64 %wb_excess, %wb_excess, {-_FAR};
and.b64 %wb_a, %wb_excess, {_PAYLOAD}; {_record(3, "%wb_a")}
shr.u64 %wb_a, %wb_excess, {PAYLOAD_BITS}; and.b64 %wb_a, %wb_a, {_PAYLOAD}; {_record(4, "%wb_a")}
exit;"""
