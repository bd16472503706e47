"""The guarded executor: launches run in a worker process, which is all that a fault can cost."""

from __future__ import annotations

import atexit
import functools
import threading
import time
from collections.abc import Sequence
from typing import Any

from workbench.common.forks import fork_safe_lock
from workbench.common.notices import notify
from workbench.errors import Error
from workbench.formats.arch import Arch
from workbench.process.child import ChildDied
from workbench.process.interrupts import uninterrupted
from workbench.runtime.arguments.quick_packing import DECLINED, QuickPacker, quick_packer
from workbench.runtime.arguments.regions import Region, captured, copy_memory, wait_for_arguments, wait_for_pinned
from workbench.runtime.executors.fast_paths import GuardedFastPath
from workbench.runtime.executors.protocol import Completion, FastPath, PreparedLaunch
from workbench.runtime.executors.sharing import SharedAllocations
from workbench.runtime.executors.transfers import Transfer, batches
from workbench.runtime.executors.worker import Worker
from workbench.runtime.executors.worker_images import WorkerImage, WorkerImages
from workbench.runtime.executors.worker_runs import request_run
from workbench.runtime.gpu import devices, driver, streams
from workbench.runtime.model.failures import LaunchFailure
from workbench.runtime.model.image import Image
from workbench.runtime.model.limits import Limits
from workbench.runtime.model.spec import LaunchSpec, TwinReport

IDLE_SECONDS = 0.25
# A fully checked launch first saves its own module's variables, if they are this small.
_SAVED_BYTES = 1 << 20


class GuardedExecutor:
    def __init__(self, gpu: devices.Device) -> None:
        self._gpu = gpu
        self.lock = threading.RLock()
        self._last_used = 0.0
        self._closer: threading.Thread | None = None
        self._start()

    def _start(self) -> None:
        self.worker = Worker(self._gpu.uuid)
        self.shared = SharedAllocations(self.worker)
        self._images = WorkerImages(self.worker, self.lock)

    def limits(self, target: Arch) -> Limits:
        return self._gpu.limits

    def load(self, image: Image) -> WorkerImage:
        with image.store.lock, self.lock:
            if self.worker.stopped:
                self._start()
            return self._images.load(image, image.cubin, image.is_library)

    def run(self, launch: PreparedLaunch) -> Completion:
        ordinal, regions, stream = self._gpu.ordinal, launch.regions, launch.shape.stream
        try:
            if given := [handle for _, handle in launch.arguments.streams if handle]:
                stream = next(filter(driver.is_capturing, given), given[0])
            if stream is not None or (regions and regions[-1].on_device):  # device regions sort last
                with devices.Current(ordinal):
                    wait_for_arguments(regions, stream)
                    wait_for_pinned(regions)
                    return self._run(launch)
            if any(map(driver.is_capturing, streams.current_streams(ordinal))):
                raise captured()
            wait_for_pinned(regions)
            return self._run(launch)  # this process needs no context of its own
        except driver.DriverError as error:
            raise error.for_this_process() from None

    def fast_path(self, launch: PreparedLaunch, values: Sequence[Any]) -> FastPath | None:
        loaded = self._images.loaded.get(launch.image.number)
        packer = quick_packer(launch.function, values, self._gpu.ordinal)
        if loaded is None or packer is None or packer.has_tensor_maps:
            return None
        return GuardedFastPath(launch, packer, functools.partial(self._repeat, self.worker, loaded))

    def _run(self, launch: PreparedLaunch) -> Completion:
        with launch.image.store.lock, self.lock:
            try:
                try:
                    return self._launch(launch.image, launch.spec, launch.regions, launch.timeout)
                except ChildDied as error:  # killed from outside, before the kernel started
                    self._report_losses(error)
                    return self._launch(launch.image, launch.spec, launch.regions, launch.timeout)
            except BaseException as error:
                self._report_losses(error)
                raise
            finally:
                if launch.spec.bounds and launch.spec.bounds.can_wait:
                    launch.readings = self.worker.take_readings()
                self._after_launch()

    def _repeat(
        self,
        worker: Worker,
        loaded: WorkerImage,
        image: Image,
        target: tuple[Any, ...],
        packer: QuickPacker,
        numbers: list[Any],
        timeout: float | None,
    ) -> bool:
        """Launches on memory that this worker already has open, and returns False if it has not."""
        with self.lock:
            if worker.stopped:
                return False
            for index in packer.pointers:
                numbers[index] = numbers[index] and self.shared.translate(numbers[index])
            try:
                parameters = packer.layout.pack(*numbers)
            except DECLINED:
                return False
            if not devices.is_current(self._gpu.ordinal) or driver.raw("cuCtxSynchronize")():
                return False
            try:
                self._images.before_launch(loaded, 0)
                request_run(worker, image, "repeat", (target, parameters), timeout)
                self._images.after_launch(loaded)
            except BaseException as error:
                self._report_losses(error)
                if not isinstance(error, ChildDied):
                    raise
                return False
            finally:
                self._after_launch()
            return True

    def _report_losses(self, error: BaseException) -> None:
        if self.worker.stopped and (losses := self._images.losses()):
            if isinstance(error, LaunchFailure):
                error.losses = losses
            else:
                notify(losses)

    def _after_launch(self) -> None:
        self._last_used = time.monotonic()
        if self.worker.stopped:
            self._start()
        elif self._closer is None and self.shared.open:
            self._closer = threading.Thread(target=self._close_when_idle, name="workbench-idle", daemon=True)
            self._closer.start()

    def _launch(self, image: Image, spec: LaunchSpec, regions: list[Region], timeout: float | None) -> Completion:
        loaded = self.load(image)
        self._images.before_launch(loaded, _SAVED_BYTES)
        places = self.shared.places(regions)
        if None not in places:
            return self._request_run(image, (spec.plain(), places, None, None), timeout)
        copied = {index: regions[index] for index, place in enumerate(places) if place is None}
        extents: dict[int, tuple[int, int]] | None = {i: (region.size, region.phase) for i, region in copied.items()}
        *uploads, last_upload = batches((index, 0, region.size) for index, region in copied.items())
        downloads = batches((index, *part) for index, region in copied.items() for part in region.written())
        for transfers in uploads:
            self._copy(transfers, regions, inward=True)
            self.worker.request("upload", extents, transfers)
            extents = None
        self._copy(last_upload, regions, inward=True)
        message = (spec.plain(), places, (extents, last_upload), (downloads[0], len(downloads) == 1))
        result = self._request_run(image, message, timeout)
        with uninterrupted():  # or an array could be left half new
            for index, transfers in enumerate(downloads):
                try:
                    if index:
                        self.worker.request("download", transfers, index == len(downloads) - 1)
                except ChildDied as error:
                    raise Error(f"The kernel ran, but its arrays were only partly copied back. {error}") from None
                self._copy(transfers, regions, inward=False)
        return result

    def _copy(self, transfers: list[Transfer], regions: list[Region], inward: bool) -> None:
        for index, offset, size, at in transfers:
            ends = (self.worker.window_address + at, regions[index].start + offset)
            destination, source = ends if inward else ends[::-1]
            copy_memory(destination, source, size, regions[index].on_device)

    def _request_run(self, image: Image, message: tuple[Any, ...], timeout: float | None) -> Completion:
        try:
            reply = request_run(self.worker, image, "run", message, timeout)
            return Completion(report=reply) if isinstance(reply, TwinReport) else Completion(reply or b"")
        finally:
            if not self.worker.stopped:
                self._images.after_launch(self._images.loaded[image.number])

    def _close_when_idle(self) -> None:
        """Lets go of the user's arrays, so that deleting one frees its memory."""
        while True:
            time.sleep(IDLE_SECONDS)
            if time.monotonic() - self._last_used < IDLE_SECONDS:
                continue
            with self.lock:
                if time.monotonic() - self._last_used >= IDLE_SECONDS:
                    try:
                        self.shared.close(list(self.shared.open))
                    except Error:
                        self.worker.stop()
                        self._start()
                    self._closer = None
                    return


_executors: dict[int, GuardedExecutor] = {}
_starting = fork_safe_lock()


def executor(gpu: devices.Device) -> GuardedExecutor:
    """The first call starts the GPU's worker in the background."""
    if gpu.ordinal not in _executors:
        with _starting:
            if gpu.ordinal not in _executors:
                _executors[gpu.ordinal] = GuardedExecutor(gpu)
                if gpu.is_exclusive:
                    notify(
                        f"GPU {gpu.ordinal} is in exclusive-process mode, so CuPy or PyTorch cannot use it beside the "
                        'worker of guarded launches. To use them, set workbench.settings.executor = "direct" first.'
                    )
    return _executors[gpu.ordinal]


def latest_launch() -> float:
    """When it ended, on any GPU."""
    return max((running._last_used for running in _executors.values()), default=0.0)


@atexit.register
def _stop_workers() -> None:
    for running in _executors.values():
        running.worker.stop()
