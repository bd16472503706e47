"""The profiler's process. It is a bench, whose runs CUPTI measures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from workbench.runtime.cupti.library import Cupti
from workbench.runtime.cupti.profiler import Choice, Measurements, Profiler, Traced
from workbench.runtime.gpu import driver
from workbench.runtime.timing.bench_main import BenchService
from workbench.runtime.timing.stopwatch import CacheControl, StopwatchSetup


class ProfilingService(BenchService):
    """The parent calls `start` first. The rest measure the code of the last `choose`."""

    _profiler: Profiler | None = None

    def start(self, setup: StopwatchSetup, metrics: Sequence[str]) -> dict[str, str]:
        """Gives those of the metrics that the GPU lacks."""
        if not self._profiler:
            self._profiler, self._cache = Profiler(Cupti(setup.cupti)), CacheControl(setup, self._for_ever)
        return self._profiler.unknown(metrics)

    def _prepare(self) -> None:
        self._restore()
        self._cache.fill(None)
        driver.check("cuCtxSynchronize")

    def _call(self) -> None:
        self._restore()
        self._launch_and_wait()

    def measure_kernel(self, names: Sequence[str], counts: bool) -> Measurements:
        assert self._profiler
        return self._profiler.measure_kernel(self._prepare, self._launch_and_wait, names, counts)

    def trace_function(self) -> Traced:
        assert self._profiler
        return self._profiler.trace(self._call)

    def measure_function(
        self, chosen: Mapping[str, Choice], names: Sequence[str], counts: bool
    ) -> dict[str, Measurements]:
        assert self._profiler
        return self._profiler.measure_call(self._call, chosen, names, counts)
