"""Times work in the current context, and restores the memory and the L2 cache before each repeat."""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from workbench.runtime.cupti.activity import Trace
from workbench.runtime.cupti.library import Cupti
from workbench.runtime.gpu import devices, driver
from workbench.runtime.gpu.launcher import LoadedModule
from workbench.runtime.model.spec import Geometry
from workbench.runtime.timing import sampling

# workbench_sweep reads one word of each 32-byte sector, and optionally writes it back.
HELPERS = f"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry {sampling.MARK.decode()}() {{ ret; }}
.visible .entry workbench_sweep(.param .u64 start, .param .u64 sectors, .param .u32 writes) {{
    .reg .pred %past, %dirty;
    .reg .u32 %block, %thread, %word;
    .reg .u64 %index, %address, %count;
    ld.param.u64 %address, [start];
    ld.param.u64 %count, [sectors];
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %index, %thread;
    mad.wide.u32 %index, %block, 256, %index;
    setp.ge.u64 %past, %index, %count;
    @%past ret;
    mad.lo.u64 %address, %index, 32, %address;
    ld.param.u32 %word, [writes];
    setp.ne.u32 %dirty, %word, 0;
    ld.volatile.global.u32 %word, [%address];
    @%dirty st.volatile.global.u32 [%address], %word;
    ret;
}}
"""
_SECTOR, _THREADS = 32, 256
_FLUSH_SIZES = 4  # of the L2 cache, which does not always evict its oldest line
_PIECE_BYTES, _MOST_PIECES = 8 << 20, 32
_CALIBRATION_MARKS, _CALIBRATION_SECONDS, _MINUTE = 6, 0.02, 60e9
_ONE_THREAD = Geometry((1, 1, 1), (1, 1, 1))

Span = tuple[int, int]  # an address on the GPU, and a size
Sweep = tuple[int, int, bool]  # a span, and whether it is written


def warming(arrays: Sequence[Sweep]) -> list[Sweep]:
    """The sweeps that leave the L2 cache as a run does. If the arrays do not all fit, it holds the end of each."""
    pieces = min(-(-sum(size for _, size, _ in arrays) // _PIECE_BYTES), _MOST_PIECES)
    return [
        (address + size * piece // pieces, size * (piece + 1) // pieces - size * piece // pieces, is_written)
        for piece in range(pieces)
        for address, size, is_written in arrays
    ]


class StopwatchSetup(NamedTuple):
    """What any process needs to make a `Stopwatch`."""

    cupti: str
    cubin: bytes  # of HELPERS


class MemorySnapshot:
    """A copy of some device memory, which `restore` writes back."""

    def __init__(self, spans: Iterable[Span], cleanup: ExitStack) -> None:
        self._copies = [(address, driver.allocate(size, cleanup), size) for address, size in spans if size]
        for address, copy, size in self._copies:
            driver.call("cuMemcpyDtoDAsync", copy, address, size, 0)

    def restore(self) -> None:
        for address, copy, size in self._copies:
            driver.call("cuMemcpyDtoDAsync", address, copy, size, 0)


class CacheControl:
    """Sets what the L2 cache holds."""

    def __init__(self, setup: StopwatchSetup, cleanup: ExitStack) -> None:
        module = LoadedModule(setup.cubin)
        cleanup.callback(module.unload)
        self.mark, self._sweeper = module.function(sampling.MARK.decode()), module.function("workbench_sweep")
        size = _FLUSH_SIZES * devices.attribute(driver.call("cuCtxGetDevice"), "L2_CACHE_SIZE")
        # The filler is only read, or the timed kernel would have to wait for dirty lines to be written back.
        self._filler = (driver.allocate(size, cleanup), size, False)

    def fill(self, cached: Sequence[Sweep] | None) -> None:
        """With None, the cache is flushed."""
        for address, size, writes in [self._filler] if cached is None else warming(cached):
            if size:
                start = address - address % _SECTOR
                sectors = -(-(address + size - start) // _SECTOR)
                geometry = Geometry((-(-sectors // _THREADS), 1, 1), (_THREADS, 1, 1))
                self._sweeper.launch(geometry, (0, 8, 16), struct.pack("<QQI", start, sectors, writes), 0)


class Stopwatch:
    def __init__(self, setup: StopwatchSetup, cleanup: ExitStack) -> None:
        self._cache = CacheControl(setup, cleanup)
        self._mark = self._cache.mark
        self._trace = cleanup.enter_context(Trace(Cupti(setup.cupti)))
        self._tick = self._calibrate()

    def _calibrate(self) -> float:
        """PyTorch's profiler leaves CUPTI counting the CPU's cycles. By default it counts nanoseconds since 1970."""
        ticks, nanoseconds = [], []
        for _ in range(_CALIBRATION_MARKS):
            self._mark.launch(_ONE_THREAD, (), b"", 0)
            driver.check("cuCtxSynchronize")
            nanoseconds.append(time.monotonic_ns())
            ticks += [each.end for each in self._trace.take() if each.kernel == sampling.MARK]
            if len(ticks) != len(nanoseconds) or abs(ticks[0] - time.time_ns()) < _MINUTE:
                return 1.0  # a missing record is reported when the work is timed
            time.sleep(_CALIBRATION_SECONDS)
        return sampling.nanoseconds_per_tick(ticks, nanoseconds)

    def measure(
        self,
        run: Callable[[], object],
        restore: Callable[[], None],
        cached: Sequence[Sweep] | None,
        policy: sampling.Policy,
    ) -> sampling.Samples:
        """`cached` is what the L2 cache holds when each repeat starts. With None, the cache is flushed."""

        def repeat(times: int) -> list[float]:
            for _ in range(times):
                restore()
                self._cache.fill(cached)
                self._mark.launch(_ONE_THREAD, (), b"", 0)
                # The work may use any stream. Also, a kernel that is queued behind another measures 0.5 µs longer.
                driver.check("cuCtxSynchronize")
                run()
                driver.check("cuCtxSynchronize")
                self._mark.launch(_ONE_THREAD, (), b"", 0)
            activities = self._trace.take()
            streams.append(sampling.streams_in(activities))
            return [seconds * self._tick for seconds in sampling.repeats_in(activities, times)]

        streams = [1]
        self._trace.take()
        return sampling.collect(repeat, policy)._replace(streams=max(streams))


def time_call(
    function: Callable[[], object],
    spans: Sequence[Span],
    on_host: Sequence[Span],
    ordinal: int,
    setup: StopwatchSetup,
    cold: bool,
) -> sampling.Samples:
    """Times a function in this process. `spans` and `on_host` are restored before each repeat, and at the end."""
    cached = None if cold else [(address, size, False) for address, size in spans]
    copies = [(address, bytes((ctypes.c_char * size).from_address(address))) for address, size in on_host if size]

    def restore() -> None:
        driver.check("cuCtxSynchronize")
        for address, data in copies:
            ctypes.memmove(address, data, len(data))
        saved.restore()
        driver.check("cuCtxSynchronize")

    with devices.Current(ordinal), ExitStack() as cleanup:
        driver.check("cuCtxSynchronize")
        saved = MemorySnapshot(spans, cleanup)
        driver.check("cuCtxSynchronize")
        cleanup.callback(restore)
        function()  # it may compile, and that must not count as the warm-up
        driver.check("cuCtxSynchronize")
        return Stopwatch(setup, cleanup).measure(function, restore, cached, sampling.CAREFUL)
