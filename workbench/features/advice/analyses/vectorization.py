"""Narrow accesses to neighbouring bytes, which one wide access could make, and streams of narrow elements."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from workbench.common.wording import count
from workbench.features.advice.dataflow.polynomial import Polynomial
from workbench.features.advice.findings import EXECUTED, IDEAL_SECTORS, SECTORS, Analysis, Measured, Problem
from workbench.features.advice.kernel_code import Access, KernelCode, arrays_of
from workbench.formats.sass.operands import registers_in

_TYPES = {16: "`float4` or `int4`", 8: "`float2` or `int2`", 4: "`uchar4`, `half2` or `int`"}
_NARROW, _FULL_REQUEST = 2, 4  # in bytes for each thread, which are also the sectors of a warp's request
_MOST_WORK = 32  # instructions for each narrow access, beyond which they hide its cost


def find(kernel: KernelCode) -> Iterator[Problem]:
    yield from _runs(kernel)
    if loads := _narrow_stream(kernel):
        size = min(load.size for load in loads)
        yield Problem(
            kernel.listed(kernel.deepest_first(load.at for load in loads)),
            f"Each thread loads {arrays_of(loads)} only {count(size, 'byte')} at a time.",
            f"A warp's request brings {32 * size} bytes where it could bring 512, so too few are under way to keep "
            "the memory busy.",
            f"Give each thread {16 // size} neighbouring elements, and move them as one `uint4` or a struct with "
            "`alignas(16)`. Take what is left over one by one.",
        )


def _narrow_stream(kernel: KernelCode) -> list[Access]:
    """The loads of one small element for each thread, if those are most of what the kernel does."""
    if not any(each.kind == "load" and each.size <= _NARROW for each in kernel.accesses):
        return []
    # Beside wide accesses, narrow ones take the ends of an array.
    wide = {each.pointer for each in kernel.accesses if each.size > _NARROW}
    if any(each.size == 16 or each.kind == "atomic" for each in kernel.accesses) or kernel.each("ATOMS", "LDGSTS"):
        return []
    depth = max(kernel.depth(each.at) for each in kernel.accesses)
    deepest = (each for each in kernel.accesses if kernel.depth(each.at) == depth)
    busiest = [each for each in deepest if all(kernel.active_lanes(each.at) or [False])]
    narrow = [each for each in busiest if each.size <= _NARROW]
    loads = [each for each in narrow if each.kind == "load" and each.stride]
    if not all(_is_streamed(each) for each in busiest) or any(each.pointer in {None, *wide} for each in loads):
        return []
    blocks = [index for index, block in enumerate(kernel.graph.blocks) if block.depth >= depth]
    is_deepest = all(kernel.graph.blocks[index].depth == depth for index in blocks)
    is_light = is_deepest and kernel.work_in(blocks) <= _MOST_WORK * len(narrow)
    return loads if is_light and 2 * len(narrow) >= len(busiest) else []


def _is_streamed(access: Access) -> bool:
    """Whether a warp takes neighbouring elements with no shift, as a stencil has, or one value that stays the same."""
    kernel, loop = access.kernel, access.kernel.graph.loop_of(access.at)
    if access.stride == 0:
        return not (loop and kernel.threads.changes_in(access.address, loop))
    step = kernel.threads.step(access.base, loop) if loop else None
    is_aligned = access.address.offset % 16 == (step or 0) % 16 == 0
    return access.stride == access.size and is_aligned and not access.is_volatile


def _runs(kernel: KernelCode) -> Iterator[Problem]:
    runs: dict[int, tuple[int, list[Access]]] = {}
    for group in _groups(kernel):
        if found := _widest(kernel, group):
            runs |= {access.at: found for access in found[1]}
    by_line = collections.defaultdict(list)
    for at in sorted(runs):
        by_line[kernel.position(runs[at][1][0].instruction)].append(at)
    for positions in by_line.values():
        width, (first, *_) = runs[positions[0]]
        arrays = arrays_of(runs[at][1][0] for at in positions)
        yield Problem(
            kernel.listed(positions),
            f"Each thread moves {width} neighbouring bytes of {arrays} in {width // first.size} pieces.",
            "Each piece is an instruction and a request of its own, and uses only part of the sectors that it touches.",
            f"Move them as one {_TYPES[width]}, through `reinterpret_cast` or a struct with `alignas({width})`. "
            f"The array must start at a multiple of {width} bytes, as a new allocation does.",
        )


def _groups(kernel: KernelCode) -> Iterator[dict[int, Access]]:
    """Groups the accesses of a basic block whose addresses differ by a constant. Each is keyed by its offset."""
    candidates = collections.defaultdict(list)
    for access in kernel.accesses:
        if access.kind != "atomic" and access.size < 16 and not access.is_volatile:
            # A compiler reaches neighbouring bytes through one register.
            each, block = access.instruction, kernel.graph.block_of[access.at]
            register = registers_in(each.arguments.rpartition("[")[2])[:1]
            candidates[block, each.predicate, access.kind, access.size, *register].append(access)
    for together in candidates.values():
        groups: dict[Polynomial, dict[int, Access]] = {}
        for access in together if len(together) > 1 else ():
            groups.setdefault(access.base, {})[access.address.offset] = access
        yield from (group for group in groups.values() if len(group) > 1)


def _widest(kernel: KernelCode, group: dict[int, Access]) -> tuple[int, list[Access]] | None:
    any_one = next(iter(group.values()))
    for width in _TYPES:
        pieces = range(0, width, any_one.size)
        starts = [start for start in group if start % width == 0 and all(start + piece in group for piece in pieces)]
        if len(pieces) < 2 or not starts or not any_one.pointer or (any_one.stride or 0) < width:
            continue
        # To join two fields of a larger struct gains too little.
        if len(pieces) == 2 and any_one.stride != width:
            continue
        if kernel.threads.alignment(any_one.index.where(bool)) % width == 0:
            return width, [group[start + piece] for start in starts for piece in pieces]
    return None


def is_confirmed(measured: Measured) -> bool:
    sectors = measured.total(SECTORS)
    is_narrow = 0 < sectors < _FULL_REQUEST * measured.total(EXECUTED)
    return measured.matters() and (is_narrow or sectors > 1.5 * measured.total(IDEAL_SECTORS))


ANALYSIS = Analysis(
    "vectorization",
    "Narrow accesses that one wide access could make",
    find,
    is_confirmed,
    instruction_counters=(EXECUTED, SECTORS, IDEAL_SECTORS),
    unfollowed=KernelCode.unfollowed,
)
