"""Loads cubins and launches their kernels in the current context. Every GPU executor uses this."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from workbench.errors import NoDeviceError
from workbench.runtime.gpu import descriptors, devices, driver
from workbench.runtime.model import limits
from workbench.runtime.model.spec import Geometry, LaunchSpec

_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4  # CUlaunchAttributeID
_PORTABLE_CLUSTER = 8
_MAX_CONFIGS = 256
_NO_BINARY_FOR_GPU = 209


class _Attribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint64), ("value", ctypes.c_uint32 * 16))


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("shared_bytes", ctypes.c_uint32),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("count", ctypes.c_uint32),
    )


def make_config(geometry: Geometry, stream: int) -> Any:
    """Makes a CUlaunchConfig, and gives a ctypes reference that keeps it alive."""
    attributes = [_Attribute(_COOPERATIVE, (1,))] if geometry.cooperative else []
    attributes += [_Attribute(_CLUSTER_DIMENSION, geometry.cluster)] if geometry.cluster else []
    array = (_Attribute * len(attributes))(*attributes) if attributes else None
    return ctypes.byref(_Config(geometry.grid, geometry.block, geometry.shared_bytes, stream, array, len(attributes)))


class ParameterBlock:
    """The parameters' bytes, and the table of pointers into them that the driver takes."""

    __slots__ = ("buffer", "table")

    def __init__(self, offsets: Sequence[int], size: int) -> None:
        self.buffer = ctypes.create_string_buffer(size + 1)
        start = ctypes.addressof(self.buffer)
        self.table = ctypes.byref((ctypes.c_void_p * len(offsets))(*(start + offset for offset in offsets)))


class Function:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.pointer = ctypes.c_void_p.from_param(int(handle))  # ctypes passes this on with no conversion
        self.spare_blocks: list[ParameterBlock] = []  # a thread takes one out while it launches
        self._configs: dict[tuple[Geometry, int], Any] = {}

    def launch(self, geometry: Geometry, offsets: Sequence[int], parameters: bytes, stream: int) -> None:
        config = self._config(geometry, stream)
        try:
            block = self.spare_blocks.pop()
        except IndexError:
            block = ParameterBlock(offsets, len(parameters))
        block.buffer.raw = parameters
        driver.check("cuLaunchKernelEx", config, self.pointer, block.table, None)
        self.spare_blocks.append(block)

    def _config(self, geometry: Geometry, stream: int) -> Any:
        if (config := self._configs.get((geometry, stream))) is None:
            self._prepare_shape(geometry)
            if len(self._configs) >= _MAX_CONFIGS:
                self._configs.clear()
            config = self._configs[geometry, stream] = make_config(geometry, stream)
        return config

    def _attribute(self, name: str, value: int | None = None) -> int:
        which = getattr(driver.bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        if value is not None:
            driver.call("cuFuncSetAttribute", self._handle, which, value)
        return int(driver.call("cuFuncGetAttribute", which, self._handle))

    def _prepare_shape(self, geometry: Geometry) -> None:
        """Sets the function attributes that the shape needs, and checks the limits that only a loaded kernel knows."""
        threads, blocks = math.prod(geometry.block), math.prod(geometry.grid)
        if threads > (limit := self._attribute("MAX_THREADS_PER_BLOCK")):
            raise limits.too_many_registers(self._attribute("NUM_REGS"), threads, limit)
        if geometry.shared_bytes and geometry.shared_bytes > self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES"):
            self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", geometry.shared_bytes)
        if geometry.cluster and (size := math.prod(geometry.cluster)) > _PORTABLE_CLUSTER:
            self._attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
            largest = ctypes.c_int()
            config = make_config(geometry._replace(cluster=None), 0)
            driver.check("cuOccupancyMaxPotentialClusterSize", ctypes.byref(largest), self.pointer, config)
            if size > largest.value:
                raise limits.cluster_too_large(size, largest.value)
        if geometry.cooperative and blocks > (limit := self._resident_blocks(threads, geometry.shared_bytes)):
            raise limits.grid_not_resident(threads, blocks, limit)

    def _resident_blocks(self, threads: int, shared_bytes: int) -> int:
        each = driver.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", self._handle, threads, shared_bytes)
        return int(each * devices.attribute(driver.call("cuCtxGetDevice"), "MULTIPROCESSOR_COUNT"))


def patched_parameters(spec: LaunchSpec, addresses: Sequence[int], stream: int, cleanup: ExitStack) -> bytearray:
    data = bytearray(spec.parameters)
    for offset, region, delta, descriptor in spec.patches:
        address = addresses[region] + delta
        if descriptor is None:
            encoded = address.to_bytes(8, "little")
        else:
            encoded = descriptors.encode(descriptor, address, stream, cleanup)
        data[offset : offset + len(encoded)] = encoded
    return data


def read_device(address: int, size: int) -> bytes:
    data = bytearray(size)
    driver.check("cuCtxSynchronize")
    driver.call("cuMemcpyDtoH", data, address, size)
    return bytes(data)


def write_device(address: int, data: bytes) -> None:
    driver.check("cuCtxSynchronize")
    driver.call("cuMemcpyHtoD", address, data, len(data))
    driver.check("cuCtxSynchronize")


class LoadedModule:
    in_graph = False  # a graph can be replayed at any time, so a module that one has captured stays loaded

    def __init__(self, cubin: bytes) -> None:
        try:
            self._handle = driver.call("cuModuleLoadData", cubin)
        except driver.DriverError as error:
            if error.status not in (driver.INVALID_IMAGE, _NO_BINARY_FOR_GPU):
                raise
            raise NoDeviceError(
                f"The driver, which is for CUDA {driver.version()[0]}, refused this cubin: {error} "
                "Run `workbench doctor` to see whether the toolkit is too new for it."
            ) from None
        self._functions: dict[str, Function] = {}

    def function(self, symbol: str) -> Function:
        if symbol not in self._functions:
            self._functions[symbol] = Function(driver.call("cuModuleGetFunction", self._handle, symbol.encode()))
        return self._functions[symbol]

    def launch(self, spec: LaunchSpec, addresses: Sequence[int], stream: int, cleanup: ExitStack) -> None:
        """`addresses` says where each region is. Close `cleanup` once the kernel is done."""
        data = patched_parameters(spec, addresses, stream, cleanup)
        self.function(spec.symbol).launch(spec.geometry, spec.offsets, bytes(data), stream)

    def find(self, symbol: str) -> tuple[int, int]:
        """A variable's address and size."""
        address, size = driver.call("cuModuleGetGlobal", self._handle, symbol.encode())
        return int(address), size

    def read(self, symbol: str) -> bytes:
        return read_device(*self.find(symbol))

    def write(self, symbol: str, data: bytes) -> None:
        write_device(self.find(symbol)[0], data)

    def unload(self) -> None:
        driver.check("cuCtxSynchronize")
        driver.call("cuModuleUnload", self._handle)
