"""The bench's process: it holds copies of a launch's arrays, and runs code on them from the same state each time."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from workbench.runtime.executors.worker_main import Service
from workbench.runtime.gpu import driver
from workbench.runtime.gpu.launcher import patched_parameters
from workbench.runtime.model.spec import LaunchSpec, Overrun
from workbench.runtime.output import flush_c_streams
from workbench.runtime.timing import sampling
from workbench.runtime.timing.stopwatch import MemorySnapshot, Span, Stopwatch, StopwatchSetup


class BenchService(Service):
    """The parent calls `upload` and `keep`, and then for each kernel `choose`, `once`, and `download` or `measure`."""

    def __init__(self, uuid: str, window: int) -> None:
        super().__init__(uuid, window)
        self._for_arrays, self._for_code, self._for_ever = ExitStack(), ExitStack(), ExitStack()
        self._stopwatch: Stopwatch | None = None

    def clear(self) -> None:
        self._for_code.close()
        self._for_arrays.close()
        self._staging.release()
        self._copies = {}

    def keep(self, sizes: list[int], written: list[tuple[int, int, int]]) -> None:
        """Saves the outputs, to restore them before each run. `written` has each part's region, offset and size."""
        outputs = {index for index, _, _ in written}
        self._spans = [(self._copies[index], size, index in outputs) for index, size in enumerate(sizes)]
        self._arrays = MemorySnapshot(
            [(self._copies[index] + at, size) for index, at, size in written], self._for_arrays
        )

    def choose(
        self,
        plain: tuple[Any, ...],
        cubin: bytes,
        values: dict[str, bytes],
        changing: list[str],
        setup: StopwatchSetup | None,
    ) -> None:
        """Loads the code to run. `values` sets its variables, and those in `changing` are restored before each run."""
        spec = LaunchSpec.from_plain(plain)
        self._for_code.close()
        if setup and not self._stopwatch:  # before the load, since CUPTI has to see the code arrive
            self._stopwatch = Stopwatch(setup, self._for_ever)
        self.load(0, list(self._modules), cubin, spec.call is not None)
        module = self._modules[0]
        for symbol, data in values.items():
            module.write(symbol, data)
        places: list[Span] = [place for symbol in changing if (place := module.find(symbol))]
        self._variables = MemorySnapshot(places, self._for_code)
        self._arrays.restore()
        # Textures and tensor maps are made once, so that their copies are not timed.
        parameters = patched_parameters(spec, [address for address, *_ in self._spans], 0, self._for_code)
        self._spec = spec._replace(parameters=bytes(parameters), patches=())

    def _launch(self) -> None:
        self._modules[0].launch(self._spec, (), 0, self._for_code)

    def _restore(self) -> None:
        self._arrays.restore()
        self._variables.restore()

    def _launch_and_wait(self) -> None:
        try:
            self._launch()
            driver.check("cuCtxSynchronize")
        finally:
            flush_c_streams()

    def once(self) -> Overrun | None:
        self._launch_and_wait()
        return self._staging.overrun()

    def measure(self, cold: bool, policy: sampling.Policy) -> sampling.Samples:
        assert self._stopwatch
        try:
            return self._stopwatch.measure(self._launch, self._restore, None if cold else self._spans, policy)
        finally:
            flush_c_streams()
