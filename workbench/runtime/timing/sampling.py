"""Turns the GPU's timestamps into a stable time. Nothing here calls the driver."""

from __future__ import annotations

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from workbench.errors import Error
from workbench.runtime.cupti.activity import Activity

MARK = b"workbench_mark"  # an empty kernel, which runs before and after each repeat
_TIMER_STEP = 32e-9
_BATCH_SECONDS, _LARGEST_BATCH = 0.02, 200
_FEWEST = 3


class Policy(NamedTuple):
    warm_up: float  # in seconds of the wall clock, as is the next
    budget: float
    enough: int  # repeats, before stability is judged
    precision: float  # of the median, as a share of it


CAREFUL = Policy(0.05, 1.0, 10, 0.005)
BRISK = Policy(0.0, 0.1, 5, 0.01)  # for each variant of a sweep, which has just run once


class Samples(NamedTuple):
    seconds: tuple[float, ...]
    is_stable: bool
    streams: int = 1  # the most that one repeat launched kernels on


def repeats_in(activities: Iterable[Activity], expected: int) -> list[float]:
    """The seconds for which the GPU was busy between each pair of marks. Its waits for the host do not count."""
    times: list[float] = []
    busy, reached, is_inside = 0, 0, False
    for start, end, kernel, *_ in sorted(activities, key=lambda activity: activity.start):
        if not 0 < start <= end:
            raise Error("CUPTI gave no timestamps for some of the work. Free some GPU memory, and time it again.")
        if kernel == MARK:
            times += [busy / 1e9] * is_inside
            busy, is_inside = 0, not is_inside
        elif is_inside:
            busy += max(end - max(start, reached), 0)
            reached = max(reached, end)
    if len(times) != expected or is_inside:
        raise Error(f"CUPTI recorded {len(times)} of {expected} repeats. Stop any other profiler, and time it again.")
    return times


def streams_in(activities: Iterable[Activity]) -> int:
    """The most streams that the kernels between two marks used."""
    runs = itertools.groupby(sorted(activities, key=lambda each: each.start), lambda each: each.kernel == MARK)
    return max((len({each.stream for each in run if each.kernel}) for is_mark, run in runs if not is_mark), default=1)


def nanoseconds_per_tick(ticks: Sequence[int], nanoseconds: Sequence[int]) -> float:
    """From the timestamps of some marks, and the host's clock just after each. Near 1, the ticks are nanoseconds."""
    steps = zip(itertools.pairwise(ticks), itertools.pairwise(nanoseconds), strict=True)
    ratio = statistics.median((after - before) / (end - start) for (start, end), (before, after) in steps)
    return 1.0 if abs(ratio - 1) < 0.03 else ratio


def is_stable(seconds: Sequence[float], policy: Policy) -> bool:
    """Whether the median's 95% confidence interval, which assumes no distribution, is narrow enough."""
    if len(seconds) < policy.enough:
        return False
    ordered = sorted(seconds)
    skipped = max(math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))), 0)
    half_width = (ordered[-1 - skipped] - ordered[skipped]) / 2
    return half_width <= max(policy.precision * statistics.median(ordered), _TIMER_STEP)


def longest(policy: Policy, each: float) -> float:
    """The longest that `collect` can take, in seconds, if no repeat takes more than `each`."""
    return policy.warm_up + policy.budget + (_FEWEST + 1) * each


def collect(
    repeat: Callable[[int], list[float]], policy: Policy, clock: Callable[[], float] = time.perf_counter
) -> Samples:
    """`repeat(n)` runs the work n times, and gives the time of each."""
    pace = _BATCH_SECONDS  # of the wall clock, for one repeat

    def batch(most: int) -> list[float]:
        nonlocal pace
        size, started = max(min(int(_BATCH_SECONDS / pace), most), 1), clock()
        times = repeat(size)
        pace = max(clock() - started, 1e-9) / size
        return times

    warm_at = clock() + policy.warm_up
    while clock() < warm_at:
        batch(_LARGEST_BATCH)
    seconds: list[float] = []
    deadline = clock() + policy.budget
    while not is_stable(seconds, policy) and (len(seconds) < _FEWEST or clock() < deadline):
        seconds += batch(min(max(policy.enough - len(seconds), len(seconds) // 2), _LARGEST_BATCH))
    # Work that is too slow for many repeats is stable if those that it had agree.
    return Samples(tuple(seconds), is_stable(seconds, policy._replace(enough=_FEWEST)))
