"""The variables through which a twin learns its arrays' bounds, and reports what it found.

Threads write the report with atomic minimums of words that start with their own number, so the lowest thread's
record wins whatever the order. The first words hold one fault. Each check then has a word for a read that is just
outside an array.
"""

from __future__ import annotations

import struct
from collections.abc import Container, Sequence
from typing import NamedTuple

from workbench.runtime.gpu.staging import GUARD_BYTES
from workbench.runtime.model.spec import BoundsSpec

BOUNDS, REPORT, WAITS = "__workbench_bounds", "__workbench_report", "__workbench_waits"
MOST_WAITS = 512  # waits.py says what their words hold
READINGS_BYTES = 2 * 4 * MOST_WAITS
BOUNDS_BYTES = 32  # of each array: its start and length, then those of its surroundings
PAYLOAD_BITS, THREAD_BITS = 24, 10
# A fault's words hold its check, its origin, its size, and two halves of its excess.
FAULT_WORDS = 5
# A read's one word holds its origin and its excess.
ORIGIN_BITS, EXCESS_BITS = 6, 18

_NOTHING = (1 << 64) - 1
_NULL_START = 1 << 62  # far from every address, so that a read through a null pointer is not just outside it
_PAGE_BYTES = 2 << 20


def bounds_table(spec: BoundsSpec, addresses: Sequence[int], copied: Container[int]) -> bytes:
    """An array's surroundings are in a guard zone or on its own pages, so they are never the heap of `malloc`."""
    words = []
    for extent in spec.extents:
        start, length = _NULL_START, 0
        if extent:
            offset, length = extent.bounds(copied)
            start = addresses[extent.region] + offset
        low = max(start - GUARD_BYTES, start // _PAGE_BYTES * _PAGE_BYTES)
        high = min(start + length + GUARD_BYTES, -(-(start + length) // _PAGE_BYTES) * _PAGE_BYTES)
        words += [start, length, low, high - low]
    return struct.pack(f"<{len(words)}Q", *words) or bytes(BOUNDS_BYTES)


def empty_report(spec: BoundsSpec) -> bytes:
    return _NOTHING.to_bytes(8, "little") * (FAULT_WORDS + spec.checks)


class Record(NamedTuple):
    check: int
    origin: int  # among the check's own
    excess: int  # bytes past the array's end, or if negative, before its start
    size: int  # of a fault whose size was in a register
    block: int
    thread: int


def has_fault(report: bytes) -> bool:
    return int.from_bytes(report[:8], "little") != _NOTHING


def read_report(report: bytes) -> tuple[Record | None, list[Record]]:
    """The fault, and the reads that were just outside an array."""
    words = [word for (word,) in struct.iter_unpack("<Q", report)]

    def split(word: int) -> tuple[int, tuple[int, int]]:
        thread, payload = divmod(word, 1 << PAYLOAD_BITS)
        return payload, divmod(thread, 1 << THREAD_BITS)

    fault, reads = None, []
    if has_fault(report):
        check, origin, size, low, high = (split(word)[0] for word in words[:FAULT_WORDS])
        excess = _signed(high << PAYLOAD_BITS | low, 2 * PAYLOAD_BITS)
        fault = Record(check, origin, excess, size, *split(words[0])[1])
    for check, word in enumerate(words[FAULT_WORDS:]):
        if word != _NOTHING:
            payload, place = split(word)
            origin, excess = divmod(payload, 1 << EXCESS_BITS)
            reads.append(Record(check, origin, _signed(excess, EXCESS_BITS), 0, *place))
    return fault, reads


def _signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)
