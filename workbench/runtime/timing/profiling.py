"""The parent's handle on the profiler's process. CUPTI's profilers cannot share the bench with its timer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.runtime.cupti.library import CuptiError
from workbench.runtime.executors.worker_runs import request_run
from workbench.runtime.model.image import Image
from workbench.runtime.timing.bench import Bench
from workbench.runtime.timing.stopwatch import StopwatchSetup


class ProfilingBench(Bench):
    service = "workbench.runtime.timing.profiling_main:ProfilingService"
    idle_seconds = 600.0  # it takes a second to start, and a profile takes minutes to read and act on

    def unknown_metrics(self, setup: StopwatchSetup, metrics: Sequence[str]) -> dict[str, str]:
        """Call it first. Each name comes with a sentence that suggests another, or with none."""
        unknown: dict[str, str] = self._worker.request("start", setup, metrics)
        return unknown

    def ask(self, image: Image, method: str, *arguments: Any, timeout: float | None) -> Any:
        """Measures the code that `run` launched last."""
        try:
            return request_run(self._worker, image, method, arguments, timeout, quiet=True)
        except CuptiError:
            self._worker.stop()  # CUPTI may be left in the middle of a measurement
            raise
