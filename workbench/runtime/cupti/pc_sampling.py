"""Where warps stall: at a fixed interval, each multiprocessor records one warp's instruction and what it waits for."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from ctypes import c_char_p, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p

from workbench.runtime.cupti.library import Cupti
from workbench.runtime.gpu import driver

# For each counter, its value at each instruction, which is a function's symbol and an offset from its start.
ByInstruction = dict[str, Counter[tuple[str, int]]]

# CUpti_PCSamplingConfigurationAttributeType
_PERIOD, _REASONS, _HARDWARE_BYTES, _MODE, _STARTS_AND_STOPS, _BUFFER, _SLEEP = 1, 2, 4, 5, 6, 8, 9
_CONTINUOUS = 1
_NAME_BYTES, _INSTRUCTIONS_AT_ONCE = 128, 2048
# The defaults, of 512 MB and 100 ms, would add a third of a second.
_OPTIONS = {_MODE: _CONTINUOUS, _STARTS_AND_STOPS: 1, _HARDWARE_BYTES: 64 << 20, _SLEEP: 1}
_SHORTEST_PERIOD, _LONGEST_PERIOD = 5, 31
_SAMPLES_OF_A_MULTIPROCESSOR, _CYCLES_IN_A_NANOSECOND = 1200, 2


class _Attribute(ctypes.Structure):
    _fields_ = (("kind", c_uint32), ("status", c_uint32), ("data", c_uint64 * 3))


class _Reason(ctypes.Structure):
    _fields_ = (("index", c_uint32), ("samples", c_uint32))


class _Instruction(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("cubin", c_uint64),
        ("offset", c_uint64),
        ("function_index", c_uint64),
        ("function", c_char_p),
        ("count", c_size_t),
        ("reasons", ctypes.POINTER(_Reason)),
        ("launch", c_uint32),
    )


class _Samples(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("room", c_size_t),
        ("total", c_uint64),
        ("dropped", c_uint64),
        ("count", c_size_t),
        ("remaining", c_size_t),
        ("range", c_uint64),
        ("instructions", c_void_p),
        ("of_other_kernels", c_uint64),
        ("was_full", c_uint8),
    )


def period_for(nanoseconds: float) -> int:
    """The power of two of cycles that gives a kernel of this length enough samples, and no more."""
    period = math.ceil(math.log2(max(nanoseconds * _CYCLES_IN_A_NANOSECOND / _SAMPLES_OF_A_MULTIPROCESSOR, 1)))
    return min(max(period, _SHORTEST_PERIOD), _LONGEST_PERIOD)


class Sampler(contextlib.AbstractContextManager["Sampler"]):
    """While it is open, nothing else can read the GPU's counters."""

    def __init__(self, cupti: Cupti, period: int) -> None:
        self._cupti, self._context = cupti, driver.current_context()
        self._ask("Enable")
        try:
            self._names = self._reasons()
            self._rows = (_Instruction * _INSTRUCTIONS_AT_ONCE)()
            self._room = (_Reason * len(self._names) * _INSTRUCTIONS_AT_ONCE)()
            for row, room in zip(self._rows, self._room, strict=True):
                row.size, row.reasons = ctypes.sizeof(_Instruction), room
            self._buffer = _Samples(ctypes.sizeof(_Samples), len(self._rows), instructions=ctypes.addressof(self._rows))
            indexes = (c_uint32 * len(self._names))(*self._names)
            settings = {
                **{kind: (value,) for kind, value in _OPTIONS.items()},
                _PERIOD: (period,),
                _REASONS: (len(indexes), ctypes.addressof(indexes)),
                _BUFFER: (ctypes.addressof(self._buffer),),
            }
            attributes = (_Attribute * len(settings))(*(_Attribute(kind, 0, data) for kind, data in settings.items()))
            self._ask("SetConfigurationAttribute", count=len(attributes), attributes=attributes)
        except BaseException:
            self._ask("Disable")
            raise

    def _ask(self, function: str, **fields: object) -> None:
        self._cupti.request(f"cuptiPCSampling{function}", context=self._context, **fields)

    def _reasons(self) -> dict[int, str]:
        count = (c_size_t * 1)()
        self._ask("GetNumStallReasons", count=count)
        indexes, texts = (c_uint32 * count[0])(), (ctypes.c_char * _NAME_BYTES * count[0])()
        pointers = (c_void_p * count[0])(*map(ctypes.addressof, texts))
        self._ask("GetStallReasons", count=count[0], indexes=indexes, names=pointers)
        return {index: text.value.decode() for index, text in zip(indexes, texts, strict=True)}

    @contextlib.contextmanager
    def sampling(self) -> Iterator[ByInstruction]:
        """Samples the kernels that the block launches."""
        samples: ByInstruction = defaultdict(Counter)
        driver.check("cuCtxSynchronize")
        self._ask("Start")
        try:
            yield samples
            driver.check("cuCtxSynchronize")
        finally:
            self._ask("Stop")  # this fills the buffer, and the rest has to be asked for
        self._read(samples)
        while True:
            self._ask("GetData", buffer=self._buffer)
            if not self._read(samples) and not self._buffer.remaining:
                return

    def _read(self, samples: ByInstruction) -> int:
        count, self._buffer.count = self._buffer.count, 0
        for row in self._rows[:count]:
            place = (row.function or b"").decode(), row.offset
            for reason in row.reasons[: row.count]:
                samples[self._names[reason.index]][place] += reason.samples
        return int(count)

    def __exit__(self, *exception: object) -> None:
        self._ask("Disable")
