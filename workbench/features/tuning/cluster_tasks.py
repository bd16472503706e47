"""Hands a sweep's variants to an executor, a few to each task."""

from __future__ import annotations

import concurrent.futures
import itertools
import pickle
import sys
from collections.abc import Generator, Sequence
from typing import Any

from workbench.errors import ArgumentError
from workbench.features.timing.held_arrays import arrays_in
from workbench.features.tuning.sweeping import Sweep, run_pickled
from workbench.features.tuning.trials import Outcome
from workbench.process.tools import WAKE_SECONDS

_TASKS, _MOST_IN_A_TASK = 8, 8  # each task carries the arrays, and an interrupt loses those that are running


def executor_of(given: Any) -> concurrent.futures.Executor:
    executor = given.get_executor() if hasattr(given, "get_executor") else given  # a Dask client
    if not isinstance(executor, concurrent.futures.Executor):
        raise ArgumentError(f"executor must be a concurrent.futures.Executor or a Dask client, not {given!r}.")
    return executor


def run(sweep: Sweep, indexes: Sequence[int], executor: concurrent.futures.Executor) -> Generator[tuple[int, Outcome]]:
    for candidate in sweep.candidates:
        _check_portable(candidate.arguments)
    # Dask and Ray import cloudpickle, which can also send a class that a notebook defined.
    payload = sys.modules.get("cloudpickle", pickle).dumps(sweep, pickle.HIGHEST_PROTOCOL)
    size = max(min(len(indexes) // _TASKS, _MOST_IN_A_TASK), 1)
    waiting: set[concurrent.futures.Future[Any]] = set()
    try:
        for start in range(0, len(indexes), size):
            waiting.add(executor.submit(run_pickled, payload, list(indexes[start : start + size])))
        while waiting:
            done, waiting = concurrent.futures.wait(waiting, WAKE_SECONDS, concurrent.futures.FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield from future.result()
    finally:
        for future in waiting:
            future.cancel()


def _check_portable(arguments: Sequence[Any]) -> None:
    """Refuses arrays that a pickle would change, since it gives each one contiguous host memory of its own."""
    views = {id(view.owner): view for view in arrays_in(arguments)}.values()
    spans = sorted(view.span for view in views if view.size)
    overlap = any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans))
    if overlap or any(view.device is not None or view.strides is not None for view in views):
        raise ArgumentError(
            "With an executor, the arguments must be contiguous NumPy arrays that do not overlap. "
            "Pass copies: .get() in CuPy, .cpu().numpy() in PyTorch, or .copy() in NumPy."
        )
