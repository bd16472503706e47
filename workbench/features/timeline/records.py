"""Reads what zones.cuh recorded, and puts every multiprocessor's zones on one clock."""

from __future__ import annotations

import codecs
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MULTIPROCESSORS, RECORD_BYTES = 256, 16
VARIABLES = tuple(
    f"workbench_timeline::{name}" for name in ("slots_reserved", "zone_records", "clock_readings", "visits_dropped")
)
_TIMES = "start", "seconds", "recording"  # the last is what recording its thread's visit before it took
VISIT = np.dtype([("zone", "u4"), ("sm", "u2"), ("block", "u4"), ("warp", "u2"), *((name, "f8") for name in _TIMES)])

_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
# Before the H100, the nanosecond timer moves in steps of a microsecond.
_SHORTEST_BASELINE_NANOSECONDS = 50_000


class Recording(NamedTuple):
    names: tuple[str, ...]  # in the order that they were first entered
    visits: NDArray[Any]  # of type VISIT, by start
    entered: int  # how many there were, with those that there was no room for


def read_recording(contents: Mapping[str, bytes], texts: Iterable[str], nominal_hertz: float) -> Recording:
    """`contents` has the bytes of each of VARIABLES. The zones' names are among the strings in `texts`."""
    reserved = np.frombuffer(contents[VARIABLES[0]], np.uint32)
    dropped = int(np.frombuffer(contents[VARIABLES[3]], np.uint32).sum())
    records = np.frombuffer(contents[VARIABLES[1]], np.uint32).reshape(MULTIPROCESSORS, -1, 4)
    readings = np.frombuffer(contents[VARIABLES[2]], np.int64).reshape(MULTIPROCESSORS, 2, 2)
    hertz, parts = _measured_hertz(readings) or nominal_hertz, []
    origin = min((readings[sm, 0, 0] for sm in np.flatnonzero(reserved)), default=0)
    for sm in np.flatnonzero(reserved):
        slots, (nanoseconds, cycles) = records[sm], readings[sm, 0]
        is_visit = slots[:, 1] > 0
        headers = np.maximum.accumulate(np.where(is_visit, 0, slots[:, 0] * np.arange(len(slots))))
        own, owners = slots[is_visit], slots[headers[is_visit]]
        # The first reading is from the end of the first zone. Later starts are found step by step, as the clock wraps.
        first = -((int(cycles) - int(own[0, 0])) % (1 << 32))
        starts = first + np.cumsum(np.diff(own[:, 0], prepend=own[:1, 0]).view(np.int32), dtype=np.int64)
        part = np.empty(len(own), VISIT)
        part["zone"], part["sm"], part["warp"], part["block"] = own[:, 2], sm, owners[:, 2], owners[:, 3]
        part["seconds"], part["recording"] = own[:, 1] / hertz, own[:, 3] / hertz
        part["start"] = (nanoseconds - origin) / 1e9 + starts / hertz
        parts.append(part)
    visits = np.concatenate([np.empty(0, VISIT), *parts])
    visits = visits[np.argsort(visits["start"], kind="stable")]
    visits["start"] -= visits["start"][0] if len(visits) else 0
    hashes, firsts, positions = np.unique(visits["zone"], return_index=True, return_inverse=True)
    order, known = np.argsort(firsts), _names_by_hash(texts)
    visits["zone"] = np.argsort(order)[positions]
    names = tuple(known.get(int(each), f"zone {each:x}") for each in hashes[order])
    return Recording(names, visits, len(visits) + dropped)


def _measured_hertz(readings: NDArray[np.int64]) -> float | None:
    """A busy GPU runs well below its nominal clock, so that is used only for a launch too short to measure it."""
    both = readings[readings[:, :, 0].all(axis=1)]
    nanoseconds, cycles = max((both[:, 1] - both[:, 0]).tolist(), default=(0, 0))
    return float(cycles / nanoseconds * 1e9) if nanoseconds >= _SHORTEST_BASELINE_NANOSECONDS else None


def _names_by_hash(texts: Iterable[str]) -> dict[int, str]:
    strings = {codecs.escape_decode(each.encode(), "ignore")[0] for text in texts for each in _STRING.findall(text)}
    return {_hash(each): each.decode(errors="replace") for each in strings}


def _hash(name: bytes) -> int:
    """FNV-1a."""
    return functools.reduce(lambda so_far, byte: (so_far ^ byte) * 16777619 % (1 << 32), name, 2166136261)
