"""A kernel whose warps mostly wait for global memory, while no unit of the GPU is near its peak."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from workbench.analysis.stalls import explain
from workbench.common.wording import count
from workbench.features.advice.findings import Problem
from workbench.features.advice.kernel_code import Access, KernelCode, arrays_of
from workbench.features.profiling import figures
from workbench.features.profiling.stalls import FEW_SAMPLES, stalls_in
from workbench.formats.listing import Instruction

NAME = "memory_latency"
COUNTERS = (*figures.THROUGHPUT.values(), *figures.OCCUPANCY.values())
BUSY = 0.7  # from this share of its peak, a unit's throughput is the limit
_MOST, _FEW_WARPS, _WIDEST = 0.5, 0.4, 16


def memory_stalls(stalls: Mapping[str, int]) -> int:
    return sum(samples for reason, samples in stalls.items() if explain(reason)[0] == "global memory")


def find(kernel: KernelCode, totals: Mapping[str, float], waits: Mapping[Instruction, int]) -> Problem | None:
    """`waits` has the memory stalls that each instruction caused, less those that another finding explains."""
    stalls, throughput = stalls_in(totals), figures.fractions(figures.THROUGHPUT, totals)
    total, waited = sum(stalls.values()), memory_stalls(stalls)
    if total < FEW_SAMPLES or waited < _MOST * total or not throughput or max(throughput.values()) >= BUSY:
        return None
    if sum(waits.values()) < _MOST * waited:
        return None
    busiest = max(throughput, key=throughput.__getitem__)
    awaited = [each for each in kernel.accesses if waits.get(each.instruction)]
    causes, fixes = zip(*_causes(awaited, waits, figures.fractions(figures.OCCUPANCY, totals)), strict=True)
    return Problem(
        sorted((each for each in waits if waits[each]), key=lambda each: -waits[each]),
        f"Warps spend {waited / total:.0%} of their stalls waiting for global memory, yet the busiest unit, {busiest}, "
        f"runs at only {throughput[busiest]:.0%} of its peak. {' '.join(causes)}",
        "An access takes hundreds of cycles, so memory reaches its bandwidth only while many bytes are in flight.",
        " ".join(fixes),
    )


def _causes(
    awaited: list[Access], waits: Mapping[Instruction, int], occupancy: Mapping[str, float]
) -> Iterator[tuple[str, str]]:
    """Why too few bytes are in flight, each cause with its fix. There is always at least one."""
    # Only threads that take neighbouring elements can take several at once.
    narrow = [each for each in awaited if each.size < _WIDEST and each.kind != "atomic" and each.stride == each.size]
    is_narrow = sum(waits[each.instruction] for each in narrow) >= _MOST * sum(waits.values())
    if is_narrow:
        size = max(narrow, key=lambda each: waits[each.instruction]).size
        yield (
            f"Each thread accesses {arrays_of(each for each in narrow if each.size == size)} only "
            f"{count(size, 'byte')} at a time.",
            f"Give each thread {_WIDEST // size} neighbouring elements, and move them as one `uint4` or a struct with "
            "`alignas(16)`.",
        )
    achieved, possible = occupancy.get("achieved", 1), occupancy.get("theoretical", 1)
    if achieved < _FEW_WARPS:
        yield (
            f"The multiprocessors hold only {achieved:.0%} of the warps that they could.",
            "Launch more blocks, and give them equal work."
            if achieved < _MOST * possible
            else "Let more warps fit: use fewer registers, less shared memory or another block size.",
        )
    elif not is_narrow:
        yield (
            "Each thread has too few accesses in flight.",
            "Issue several independent loads before the first is used: unroll the loop, give each thread more "
            "elements, or fetch the next tile early with `cp.async`.",
        )
