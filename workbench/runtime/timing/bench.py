"""The bench: a second worker, which checks and times launches on copies of their arrays.

It keeps CUPTI, and the faults of a sweep, away from the worker that holds the modules' variables.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from workbench.errors import ArgumentError
from workbench.process.child import ChildDied
from workbench.runtime.arguments.regions import Region, copy_memory, ready_to_copy
from workbench.runtime.executors.transfers import batches
from workbench.runtime.executors.worker import Worker
from workbench.runtime.executors.worker_runs import request_run
from workbench.runtime.gpu import devices, driver
from workbench.runtime.model.failures import LaunchFailure
from workbench.runtime.model.image import Image
from workbench.runtime.model.spec import LaunchSpec
from workbench.runtime.timing import sampling
from workbench.runtime.timing.stopwatch import StopwatchSetup

if TYPE_CHECKING:
    from workbench.runtime.arguments.host_copies import Bytes

_this_thread = threading.local()


class Bench:
    """The parent's handle on the bench. Use it inside `reserved()`. Its methods raise LaunchFailure."""

    service, idle_seconds = "workbench.runtime.timing.bench_main:BenchService", 60.0

    def __init__(self, gpu: devices.Device) -> None:
        self._gpu = gpu
        self._lock = threading.Lock()
        self._retirement: threading.Timer | None = None
        self._start()

    def _start(self) -> None:
        self._worker = Worker(self._gpu.uuid, self.service)
        self._held: object = None  # identifies the arrays that it has copies of
        self._is_empty = True

    @contextlib.contextmanager
    def reserved(self, clear: bool = False) -> Iterator[None]:
        """Takes exclusive use of the bench and its GPU. With `clear`, the copies are freed afterwards."""
        with self._lock:
            if self._retirement:
                self._retirement.cancel()
            if self._worker.stopped or self._worker.process.poll() is not None:
                self._worker.stop()
                self._start()
            try:
                with exclusive_use(self._gpu):
                    yield
            except driver.DriverError as error:
                raise error.for_this_process() from None
            finally:
                if clear:
                    with contextlib.suppress(ChildDied):
                        self.clear()
                if self._worker.stopped:
                    self._start()
                self._retirement = threading.Timer(self.idle_seconds, self._retire)
                self._retirement.daemon = True
                self._retirement.start()

    def _retire(self) -> None:
        """Stops the idle process, which frees the GPU memory of its context."""
        with self._lock:
            if threading.current_thread() is self._retirement:
                self._worker.stop()

    def hold(self, regions: Sequence[Region], replaced: Mapping[int, Bytes], owner: object = None) -> None:
        """Copies the regions, or their bytes in `replaced`, to the bench. The same `owner` reuses its copies."""
        held = (owner, [(region.start, region.size, region.written()) for region in regions], list(replaced))
        if owner is not None and held == self._held:
            return
        self.clear()
        self._is_empty = False
        extents: Any = {index: (region.size, region.phase) for index, region in enumerate(regions)}
        with ready_to_copy(regions):
            for transfers in batches((index, 0, region.size) for index, region in enumerate(regions)):
                for index, offset, size, at in transfers:
                    region, other = regions[index], replaced.get(index)
                    start, on_device = (region.start, region.on_device) if other is None else (other.ctypes.data, False)
                    copy_memory(self._worker.window_address + at, start + offset, size, on_device)
                self._worker.request("upload", extents, transfers)
                extents = None
        written = [(index, *part) for index, region in enumerate(regions) for part in region.written()]
        self._worker.request("keep", [region.size for region in regions], written)
        self._held = held

    def clear(self) -> None:
        self._held = None
        if not (self._is_empty or self._worker.stopped):
            self._worker.request("clear")
        self._is_empty = True

    def forget(self) -> None:
        """Marks the copies as invalid, because a kernel that went wrong may have written anywhere."""
        self._held = None

    def run(
        self, image: Image, spec: LaunchSpec, timeout: float | None, setup: StopwatchSetup | None, quiet: bool = False
    ) -> None:
        """Launches once on the copies. `measure` can follow only if `setup` is given."""
        changing = [variable.symbol for variable in image.variables if variable.space != "constant"]
        self._worker.request("choose", spec.plain(), image.cubin, image.values(), changing, setup)
        try:
            request_run(self._worker, image, "once", (), timeout, quiet)
        except LaunchFailure:
            self.forget()
            raise

    def read(self, region: int, into: Bytes) -> None:
        """Copies a region back from the bench, as the last run left it."""
        for transfers in batches([(region, 0, into.size)]):
            self._worker.request("download", transfers, False)
            for _, offset, size, at in transfers:
                copy_memory(into.ctypes.data + offset, self._worker.window_address + at, size, False)

    def read_variable(self, symbol: str) -> bytes:
        """A variable of the code that ran last, as that run left it."""
        data: bytes = self._worker.request("read", 0, symbol)
        return data

    def measure(self, image: Image, cold: bool, policy: sampling.Policy, timeout: float | None) -> sampling.Samples:
        """Times the launch that `run` made last. `timeout` limits each repeat."""
        limit = timeout and sampling.longest(policy, timeout)
        samples: sampling.Samples = request_run(self._worker, image, "measure", (cold, policy), limit, quiet=True)
        return samples


@contextlib.contextmanager
def exclusive_use(gpu: devices.Device) -> Iterator[None]:
    """Locks the GPU against this user's other timings, such as a cluster's workers, which would slow each other."""
    if getattr(_this_thread, "has_turn", False):  # it would wait for itself
        raise ArgumentError(
            "A function that is being timed or profiled cannot call time, check, tune or profile. "
            "Give the launch itself."
        )
    path = os.path.join(tempfile.gettempdir(), f"kernel-workbench-{os.getuid()}-{gpu.uuid}.lock")
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        _this_thread.has_turn = True
        yield
    finally:
        _this_thread.has_turn = False
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough once a child has been forked
        os.close(descriptor)


B = TypeVar("B", bound=Bench)
_benches: dict[tuple[type[Bench], int], Any] = {}
_starting = threading.Lock()


def bench(gpu: devices.Device) -> Bench:
    """The GPU's bench. The first call starts its process in the background."""
    return bench_of_kind(Bench, gpu)


def bench_of_kind(kind: type[B], gpu: devices.Device) -> B:
    with _starting:
        if (kind, gpu.ordinal) not in _benches:
            _benches[kind, gpu.ordinal] = kind(gpu)
        return cast(B, _benches[kind, gpu.ordinal])
