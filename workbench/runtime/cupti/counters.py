"""A kernel's hardware counters, through CUPTI's range profiler. Only a few can be read in each run of the kernel."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_char_p, c_int, c_uint8, c_uint16, c_uint32
from dataclasses import dataclass, field
from typing import Any

from workbench.common.recent import Recent
from workbench.engine.toolkit.c_calls import strings
from workbench.runtime.cupti.library import Cupti, CuptiError
from workbench.runtime.gpu import driver

_COUNTER, _RATIO, _THROUGHPUT = range(3)  # CUpti_MetricType
_ONE_RANGE_FOR_EACH_KERNEL = 1
_KERNEL_REPLAY, _USER_REPLAY = 2, 3


def is_supported(cupti: Cupti) -> bool:
    """The range profiler came with CUDA 12.6."""
    return hasattr(cupti.raw, "cuptiRangeProfilerEnable")


@dataclass(frozen=True)
class Model:
    """A model of GPU. It has the passes that have been planned for it, which outlast CUPTI's own objects."""

    name: str
    availability: ctypes.Array[ctypes.c_char] | None = None  # which of its counters this context may read
    configurations: Recent[ctypes.Array[ctypes.c_char]] = field(default_factory=lambda: Recent(32))


def model_of_gpu(cupti: Cupti) -> Model:
    """That of the current context."""
    device, context = int(driver.call("cuCtxGetDevice")), driver.current_context()
    name = cupti.request("cuptiDeviceGetChipName", device=device, name=c_char_p()).name
    size = cupti.request("cuptiProfilerGetCounterAvailability", context=context, size=0, image=0).size
    image = ctypes.create_string_buffer(size)
    cupti.request("cuptiProfilerGetCounterAvailability", context=context, size=size, image=image)
    return Model(name.decode(), image)


class Chip:
    """The metrics that a model of GPU has, and how they are read."""

    def __init__(self, cupti: Cupti, model: Model) -> None:
        self.cupti, self.name, self._model = cupti, model.name, model
        self._forms: dict[str, list[str]] = {}
        self._host = self._new_host()
        self._kinds = {
            base: kind
            for kind in (_COUNTER, _RATIO, _THROUGHPUT)
            for listed in [self._ask("GetBaseMetrics", kind=c_int(kind), names=0, count=0)]
            for base in _names_at(listed.names, listed.count)
        }

    def close(self) -> None:
        self._ask("Deinitialize")

    def _new_host(self) -> int:
        fields = {"chip": c_char_p(self.name.encode()), "availability": self._model.availability or 0, "host": 0}
        return int(self.cupti.request("cuptiProfilerHostInitialize", kind=c_int(0), **fields).host)

    def _ask(self, function: str, host: int = 0, /, **fields: Any) -> Any:
        return self.cupti.request(f"cuptiProfilerHost{function}", host=host or self._host, **fields)

    @property
    def bases(self) -> list[str]:
        """The metrics' names without their suffixes."""
        return list(self._kinds)

    def forms(self, base: str) -> list[str]:
        """The full names of a metric, one for each suffix."""
        if base in self._kinds and base not in self._forms:
            kind, name = c_int(self._kinds[base]), c_char_p(base.encode())
            listed = self._ask("GetSubMetrics", kind=kind, base=name, count=0, names=0)
            self._forms[base] = [base + suffix for suffix in _names_at(listed.names, listed.count)]
        return self._forms.get(base, [])

    def has(self, name: str) -> bool:
        return name in self.forms(name.partition(".")[0])

    def configuration(self, names: Sequence[str]) -> ctypes.Array[ctypes.c_char]:
        """Says which counters each pass reads."""
        if (image := self._model.configurations.get(key := tuple(names))) is None:
            host = self._new_host()  # a host keeps every metric that it is given
            try:
                self._ask("ConfigAddMetrics", host, names=strings(names), count=len(names))
                image = ctypes.create_string_buffer(self._ask("GetConfigImageSize", host, size=0).size)
                self._ask("GetConfigImage", host, size=len(image), image=image)
            finally:
                self._ask("Deinitialize", host)
            self._model.configurations.keep(key, image)
        return image

    def evaluate(self, data: ctypes.Array[ctypes.c_char], names: Sequence[str]) -> dict[str, float]:
        """A metric with no value, such as a ratio of two zeros, is left out."""
        values = (ctypes.c_double * len(names))()
        fields = {"names": strings(names), "count": len(names), "values": values}
        self._ask("EvaluateToGpuValues", data=data, size=len(data), range=0, **fields)
        return {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)}


def _names_at(address: int, count: int) -> list[str]:
    return [(name or b"").decode() for name in (c_char_p * count).from_address(address)] if count else []


def read_counters(
    chip: Chip, names: Sequence[str], prepare: Callable[[], object], launch: Callable[[], object]
) -> dict[str, float]:
    """Calls `prepare` and then `launch`, which starts one kernel, once for each pass."""
    with _Session(chip, names, _USER_REPLAY) as session:
        is_done = False
        while not is_done:
            prepare()
            session.start()
            launch()
            is_done = session.stop()
        return session.values()


@contextlib.contextmanager
def reading_counters(chip: Chip, names: Sequence[str]) -> Iterator[dict[str, float]]:
    """CUPTI repeats the one kernel that the block launches, and restores the GPU's memory between the passes."""
    values: dict[str, float] = {}
    with _Session(chip, names, _KERNEL_REPLAY) as session:
        session.start()
        try:
            yield values
        finally:
            session.stop()
        values |= session.values()


class _Session(contextlib.AbstractContextManager["_Session"]):
    def __init__(self, chip: Chip, names: Sequence[str], replay: int) -> None:
        self._chip, self._names, self._configuration = chip, names, chip.configuration(names)
        self._replay = replay
        context = driver.current_context()
        self._profiler = chip.cupti.request("cuptiRangeProfilerEnable", context=context, profiler=0).profiler
        try:
            sizes = {"count": len(names), "ranges": 1, "nodes": c_uint32(1), "size": 0}
            self._data = ctypes.create_string_buffer(
                self._ask("GetCounterDataSize", names=strings(names), **sizes).size
            )
            self._ask("CounterDataImageInitialize", size=len(self._data), data=self._data)
            self._configure()
        except CuptiError:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._ask("Disable")

    def _ask(self, function: str, **fields: Any) -> Any:
        return self._chip.cupti.request(f"cuptiRangeProfiler{function}", profiler=self._profiler, **fields)

    def _configure(self) -> None:
        self._ask(
            "SetConfig",
            configuration_size=len(self._configuration),
            configuration=self._configuration,
            data_size=len(self._data),
            data=self._data,
            range=c_int(_ONE_RANGE_FOR_EACH_KERNEL),
            replay=c_int(self._replay),
            most_ranges=1,
            levels=c_uint16(1),
            lowest_level=c_uint16(1),
            pass_index=0,
            level=c_uint16(1),
        )

    def start(self) -> None:
        self._ask("Start")

    def stop(self) -> bool:
        """Whether that was the last pass."""
        return bool(self._ask("Stop", pass_index=0, level=0, is_done=c_uint8()).is_done)

    def values(self) -> dict[str, float]:
        self._ask("DecodeData", dropped=0)
        return self._chip.evaluate(self._data, self._names)
