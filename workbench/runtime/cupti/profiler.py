"""Measures kernels in this process with all three of CUPTI's profilers, which have to take turns."""

from __future__ import annotations

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.common.wording import guess
from workbench.runtime.cupti.activity import Activity, Trace
from workbench.runtime.cupti.callbacks import around_launches
from workbench.runtime.cupti.counters import Chip, Model, model_of_gpu, read_counters, reading_counters
from workbench.runtime.cupti.instruction_counts import InstructionCounter
from workbench.runtime.cupti.library import Cupti
from workbench.runtime.cupti.pc_sampling import ByInstruction, Sampler, period_for
from workbench.runtime.gpu import driver

Call = Callable[[], object]
_MOST_EXTRA_SAMPLES = 16  # times what a kernel needs, which it gets when a shorter one sets the period


@dataclass
class Measurements:
    """Of one launch, under Nsight Compute's names."""

    totals: dict[str, float] = field(default_factory=dict)
    samples: ByInstruction = field(default_factory=dict)
    counts: ByInstruction = field(default_factory=dict)


class Traced(NamedTuple):
    launches: list[Activity]  # in the order that they started
    cubins: dict[str, bytes]  # by symbol. A kernel that only a graph launches has none.


class Choice(NamedTuple):
    """One launch of a kernel."""

    earlier: int  # how many launches of that kernel the call makes before it
    nanoseconds: int


def metric_hint(name: str, forms: Sequence[str], bases: Sequence[str]) -> str:
    """Suggests one of `forms`, the full names that start as `name` does. With none, it suggests another of `bases`."""
    base, dot, suffix = name.partition(".")
    if not forms:
        return guess(base, bases).replace("?", f"{dot}{suffix}?")
    example = f"{base}.sum" if f"{base}.sum" in forms else forms[0]
    return guess(name, forms) if dot else f" It needs a suffix, as in {example}."


class Profiler:
    def __init__(self, cupti: Cupti) -> None:
        self._cupti = cupti
        self._model: Model | None = None

    @functools.cached_property
    def _chip(self) -> Chip:
        self._cupti.request("cuptiProfilerInitialize")
        self._model = self._model or model_of_gpu(self._cupti)
        return Chip(self._cupti, self._model)

    @functools.cached_property
    def _counter(self) -> InstructionCounter:
        return InstructionCounter(self._chip)

    def unknown(self, names: Sequence[str]) -> dict[str, str]:
        """The metrics that this GPU lacks, each with a sentence that suggests another, or with none."""
        return {
            name: metric_hint(name, self._chip.forms(name.partition(".")[0]), self._chip.bases)
            for name in names
            if not self._chip.has(name)
        }

    def detach(self) -> None:
        """CUPTI forgets the process, until it is next used.

        The sampler needs that first. It learns of a module only at the module's first launch since CUPTI attached, and
        may take its addresses for those of one that was unloaded.
        """
        driver.check("cuCtxSynchronize")
        if chip := vars(self).pop("_chip", None):
            chip.close()
        self._cupti.check("cuptiFinalize")

    def measure_kernel(self, prepare: Call, launch: Call, names: Sequence[str], counts: bool) -> Measurements:
        """`launch` runs one kernel to its end, and `prepare` comes before each of its runs."""
        prepare()
        started = time.perf_counter_ns()
        launch()
        period = period_for(time.perf_counter_ns() - started)
        prepare()
        self.detach()
        with Sampler(self._cupti, period) as sampler, sampler.sampling() as samples:
            launch()
        totals = read_counters(self._chip, list(filter(self._chip.has, names)), prepare, launch)
        measured = Measurements(totals, dict(samples))
        if counts:
            prepare()
            with self._counter.counting() as measured.counts:
                launch()
        return measured

    def trace(self, call: Call) -> Traced:
        """Makes the call once."""
        # The callbacks come first: if another profiler has them, the trace would take its records away.
        with around_launches(self._cupti, lambda _: contextlib.nullcontext()) as cubins, Trace(self._cupti) as trace:
            call()
            launches = [each for each in trace.take() if each.kernel]
        return Traced(sorted(launches, key=lambda each: each.start), cubins)

    def measure_call(
        self, call: Call, chosen: Mapping[str, Choice], names: Sequence[str], counts: bool
    ) -> dict[str, Measurements]:
        """Makes the call twice, and a third time for `counts`. A kernel that it no longer launches has no totals."""
        measured = {symbol: Measurements() for symbol in chosen}
        lengths = [each.nanoseconds for each in chosen.values()]

        def run(part: str, measuring: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
            seen = Counter[str]()

            @contextlib.contextmanager
            def into(symbol: str) -> Iterator[None]:
                with measuring() as values:
                    yield
                setattr(measured[symbol], part, dict(values))

            def around(symbol: str) -> contextlib.AbstractContextManager[None] | None:
                seen[symbol] += 1
                return into(symbol) if symbol in chosen and seen[symbol] == chosen[symbol].earlier + 1 else None

            with around_launches(self._cupti, around):
                call()
                driver.check("cuCtxSynchronize")

        self.detach()
        with Sampler(self._cupti, period_for(max(min(lengths), max(lengths) / _MOST_EXTRA_SAMPLES))) as sampler:
            run("samples", sampler.sampling)
        known = list(filter(self._chip.has, names))
        run("totals", lambda: reading_counters(self._chip, known))
        if counts:
            run("counts", self._counter.counting)
        return measured


@functools.cache
def profiler(path: str, ordinal: int) -> Profiler:
    """This process's, for the GPU whose context is current."""
    return Profiler(Cupti(path))
