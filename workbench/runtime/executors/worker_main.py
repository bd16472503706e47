"""The guarded executor's other half: the process that a kernel's fault takes down."""

from __future__ import annotations

import ctypes
import mmap
from contextlib import ExitStack
from typing import Any

from workbench.errors import Error, NoDeviceError
from workbench.runtime.bounds.report import has_fault
from workbench.runtime.bounds.running import run_twin
from workbench.runtime.executors.transfers import WINDOW_BYTES, Transfer
from workbench.runtime.gpu import devices, driver
from workbench.runtime.gpu.host_library import IsolatedLibrary
from workbench.runtime.gpu.launcher import LoadedModule
from workbench.runtime.gpu.staging import Staging
from workbench.runtime.model.spec import Geometry, LaunchSpec, Overrun, TwinReport
from workbench.runtime.output import flush_c_streams, merge_c_streams

_PRINTF_BYTES = 16 << 20
_LAZY_PEER_ACCESS = 1


class _IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


def enter_device(uuid: str) -> None:
    """By its identity, since CUDA_VISIBLE_DEVICES may have changed since the parent started."""
    gpu = next((gpu for gpu in devices.all_devices() if gpu.uuid == uuid), None)
    if gpu is None:
        raise NoDeviceError("CUDA_VISIBLE_DEVICES has changed, and now hides this GPU. Restart the process.")
    devices.Current(gpu.ordinal).__enter__()


class Service:
    """Each public method is a message that the parent can send."""

    def __init__(self, uuid: str, window: int) -> None:
        merge_c_streams()
        enter_device(uuid)
        driver.call("cuCtxSetLimit", driver.bindings().CUlimit.CU_LIMIT_PRINTF_FIFO_SIZE, _PRINTF_BYTES)
        self._window = mmap.mmap(window, 0)
        self._window_address = ctypes.addressof(ctypes.c_char.from_buffer(self._window))
        # Pinning only makes copies faster, so a platform that refuses it still works.
        driver.bindings().cuMemHostRegister(self._window_address, WINDOW_BYTES, 0)
        self._modules: dict[int, LoadedModule | IsolatedLibrary] = {}
        self._shared: dict[int, int] = {}  # the parent's allocations, by buffer id
        self._staging = Staging()
        self._copies: dict[int, int] = {}

    def load(self, image: int, unwanted: list[int], cubin: bytes, is_library: bool) -> None:
        for number in unwanted:
            self._modules.pop(number).unload()
        self._modules[image] = IsolatedLibrary(cubin) if is_library else LoadedModule(cubin)

    def read(self, image: int, symbol: str) -> bytes | None:
        return self._modules[image].read(symbol)

    def write(self, image: int, symbol: str, data: bytes) -> None:
        self._modules[image].write(symbol, data)

    def open(self, buffer_id: int, handle: bytes) -> int | None:
        """Its address here."""
        address = ctypes.c_uint64()
        opener = driver.raw("cuIpcOpenMemHandle_v2")
        if opener(ctypes.byref(address), _IpcHandle.from_buffer_copy(handle), _LAZY_PEER_ACCESS):
            return None
        self._shared[buffer_id] = address.value
        return address.value

    def close(self, buffer_ids: list[int]) -> None:
        for buffer_id in buffer_ids:
            driver.call("cuIpcCloseMemHandle", self._shared.pop(buffer_id))

    def upload(self, extents: dict[int, tuple[int, int]] | None, transfers: list[Transfer]) -> None:
        """A launch's first upload brings the extents of all its copies."""
        if extents:
            self._copies = self._staging.place(extents, 0)
        for region, offset, size, at in transfers:
            driver.call("cuMemcpyHtoD", self._copies[region] + offset, self._window_address + at, size)

    def download(self, transfers: list[Transfer], is_last: bool) -> None:
        for region, offset, size, at in transfers:
            driver.call("cuMemcpyDtoH", self._window_address + at, self._copies[region] + offset, size)
        if is_last:
            self._staging.release()

    def repeat(self, target: tuple[Any, ...], parameters: bytes) -> None:
        """A launch whose parameters already hold this process's addresses."""
        image, symbol, geometry, offsets = target
        module = self._modules[image]
        assert isinstance(module, LoadedModule)
        module.function(symbol).launch(Geometry._make(geometry), offsets, parameters, 0)
        try:
            driver.check("cuCtxSynchronize")
        finally:
            flush_c_streams()

    def run(
        self,
        spec: tuple[Any, ...],
        places: list[tuple[int, int] | None],
        upload: tuple[Any, ...] | None,
        download: tuple[Any, ...] | None,
    ) -> Overrun | TwinReport | bytes | None:
        """A place is a buffer id and an offset in it, or None for a copy. The bytes are a host function's result."""
        launch = LaunchSpec.from_plain(spec)
        try:
            if upload:
                self.upload(*upload)
            addresses = [
                self._copies[index] if place is None else self._shared[place[0]] + place[1]
                for index, place in enumerate(places)
            ]
            module = self._modules[launch.image]
            result: TwinReport | bytes | None
            if launch.bounds and isinstance(module, LoadedModule):
                copied = [index for index, place in enumerate(places) if place is None]
                result = run_twin(module, launch, addresses, copied, memoryview(self._window)[WINDOW_BYTES:])
                if has_fault(result.data):
                    if not result.is_stuck:
                        self._staging.release()
                    return result
            else:
                with ExitStack() as cleanup:
                    result = module.launch(launch, addresses, 0, cleanup)
                    driver.check("cuCtxSynchronize")
            if download and not (overrun := self._staging.overrun()):
                self.download(*download)
            elif download:
                self._staging.release()
                return overrun
        except Error:
            self._staging.release()
            raise
        finally:
            flush_c_streams()
        return result
