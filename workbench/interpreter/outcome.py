"""What a launch on the CPU gives back: plain values that can be pickled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from workbench.errors import NoDeviceError

Dim3: TypeAlias = tuple[int, int, int]
Kind: TypeAlias = Literal[
    "out_of_bounds",  # a fault, or a warning for a read just outside an array, which gives zeros
    "misaligned",
    "read_only",  # a write to constant memory, a parameter or a region that is not writable
    "split_barrier",  # `other` is the barrier at which other threads wait
    "deadlock",  # `other`, if there is one, is where other threads wait
    "trap",
    "assertion",
    "stack_overflow",
    "bad_call",  # through a pointer that is not a function of that signature, or a branch outside its table
    "bad_free",
    "misuse",  # an instruction's own rule was broken; a warning where a GPU lets it pass
    "invalid_launch",
    "out_of_memory",
    "stopped",  # by the time limit; the place is where one thread was
    "race",  # `other` is the earlier access
    "unwritten_read",
]


@dataclass(frozen=True)
class Place:
    """An instruction, and one thread that ran it."""

    unit: int  # which of the program's PTX texts
    ptx_line: int
    frames: tuple[tuple[str, int], ...]  # files and lines, innermost first, through inlining and calls
    thread: Dim3
    block: Dim3


@dataclass(frozen=True)
class Nearest:
    """The array that an address is in or nearest to."""

    kind: Literal["region", "variable", "allocation", "freed", "dynamic_shared", "stack", "parameters"]
    name: str  # a region's own, or a variable's as in the PTX; empty for the others
    address: int
    size: int


@dataclass(frozen=True)
class Access:
    kind: Literal["read", "write", "atomic"]
    space: Literal["global", "shared", "local", "constant", "param"]
    size: int
    address: int  # in shared and local memory, within that space
    nearest: Nearest | None  # None for a null or wild address


@dataclass(frozen=True)
class Finding:
    """One kind of problem at one instruction, shown by its first occurrence in the lowest block."""

    kind: Kind
    message: str  # completes "The kernel ..."; empty where `access` tells it
    place: Place | None
    access: Access | None = None
    other: Place | None = None
    other_kind: Literal["read", "write", "atomic"] | None = None  # of a race's earlier access
    count: int = 1


@dataclass(frozen=True)
class Counts:
    """An instruction or a request counts once for each warp that runs it. `thread_instructions` counts each thread."""

    instructions: int = 0
    thread_instructions: int = 0
    divergent_branches: int = 0
    global_requests: int = 0
    global_sectors: int = 0  # of 32 bytes
    shared_requests: int = 0
    bank_conflicts: int = 0  # passes over shared memory beyond the fewest that each request needs


@dataclass(frozen=True, kw_only=True)
class LineCounts(Counts):
    """What one line of PTX did."""

    unit: int
    ptx_line: int
    frames: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Outcome:
    fault: Finding | None = None
    warnings: tuple[Finding, ...] = ()
    output: bytes = b""  # from printf, then a failed assert's line as a GPU prints it
    output_dropped: int = 0  # bytes beyond the limit
    counts: tuple[LineCounts, ...] = ()


class CannotRun(NoDeviceError):
    """`what` names the instruction or variable, and says why where there is more to say. `frames` are its source."""

    what: str = ""
    ptx_line: int = 0
    frames: tuple[tuple[str, int], ...] = ()
