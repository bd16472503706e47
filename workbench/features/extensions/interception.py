"""Hands the launches of an extension's host code to an executor, as if Python had made them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Mapping
from ctypes import c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.api.code.compiled import Compiled
from workbench.api.handles.kernel import Kernel, info_of
from workbench.api.launches.brackets import Configured
from workbench.api.launches.call import Call, Callee
from workbench.api.launches.launch import Launch
from workbench.errors import ArgumentError
from workbench.features.extensions.hooks import Hooks, torch
from workbench.features.extensions.memory import Memory, finish_work_on
from workbench.formats.binaries.cubin import Variable
from workbench.formats.cpp import cpptypes
from workbench.formats.kernels import Parameter
from workbench.runtime.arguments import scalars
from workbench.runtime.arguments.packing import Arguments
from workbench.runtime.arguments.shape import Shape, make_shape
from workbench.runtime.arguments.variable_values import decode_variable
from workbench.runtime.model.target_limits import DEFAULT_SHARED_BYTES

_MAX_DYNAMIC_SHARED = 8  # a cudaFuncAttribute
_COOPERATIVE, _CLUSTER = 2, 4  # each a cudaLaunchAttributeID
_INVALID_VALUE, _INVALID_CONFIGURATION = 1, 9
_LOWEST_ADDRESS = 1 << 16


class _Attribute(ctypes.Structure):
    _fields_ = (("id", c_int), ("padding", c_int), ("value", c_uint * 16))


class _Configuration(ctypes.Structure):
    """A cudaLaunchConfig_t."""

    _fields_ = (
        *(("grid", c_uint * 3), ("block", c_uint * 3), ("shared", c_size_t), ("stream", c_void_p)),
        *(("attributes", ctypes.POINTER(_Attribute)), ("attribute_count", c_uint)),
    )


class _Stream(NamedTuple):
    handle: int


@dataclass
class DeviceCode:
    """What lasts from one call of an extension to the next."""

    compiled: Compiled
    symbols: Mapping[int, str]  # of kernels and variables, by the address that host code knows them by
    memory: Memory = field(default_factory=Memory)
    shared_limits: dict[int, int] = field(default_factory=dict)  # that cudaFuncSetAttribute raised, by kernel

    @functools.cached_property
    def kernels(self) -> dict[int, Kernel]:
        by_symbol = {info.symbol: info for info in self.compiled.build.kernels}
        return {at: Kernel(self.compiled, by_symbol[name]) for at, name in self.symbols.items() if name in by_symbol}

    def shared_limit(self, kernel: int) -> int:
        """The most dynamic shared memory that a launch may ask for."""
        return self.shared_limits.get(kernel, DEFAULT_SHARED_BYTES - self.kernels[kernel].resources.shared_bytes)

    def set_attribute(self, kernel: int, attribute: int, value: int, *_: int) -> None:
        if c_int(attribute).value == _MAX_DYNAMIC_SHARED:
            self.shared_limits[kernel] = c_int(value).value


@dataclass
class Interception:
    """One call of a function."""

    code: DeviceCode
    executor: str
    is_on_device: Callable[[Any], bool]  # of a tensor
    recorded: list[Launch] | None = None
    _last_error: int = 0

    def hooks(self) -> Hooks:
        to_symbol, from_symbol = self._copy_to_symbol, self._copy_from_symbol
        return {
            "is_guarded": True,  # a crash in host code is then caught
            "data_ptr": self.code.memory.data_ptr,
            "launch": self._launch,
            "cudaLaunchKernelExC": lambda configuration, kernel, values, *_: self._launch(
                configuration, kernel, values
            ),
            "cudaGetLastError": self._take_error,
            "cudaPeekAtLastError": lambda *_: self._last_error or None,
            **dict.fromkeys(["cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync"], to_symbol),
            **dict.fromkeys(["cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync"], from_symbol),
        }

    def _take_error(self, *_: int) -> int | None:
        error, self._last_error = self._last_error, 0
        return error or None

    def _launch(self, configured: int, address: int, pointers: int, is_cooperative: int = 0) -> int:
        configuration, kernel = _Configuration.from_address(configured), self.code.kernels[address]
        if 0 in configuration.grid:  # as for an empty batch, where most host code does not look at the error
            self._last_error = _INVALID_CONFIGURATION
            return self._last_error
        info, shape = info_of(kernel), self._shape(configuration, bool(is_cooperative))
        if configuration.shared > (limit := self.code.shared_limit(address)):
            raise ArgumentError(
                f"{info.name} is launched with {configuration.shared:,} B of dynamic shared memory, and may have "
                f"{limit:,}. Raise that first, with "
                "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)."
            )
        arguments = Arguments(max((each.offset + each.size for each in info.parameters), default=0))
        places = (c_void_p * len(info.parameters)).from_address(pointers) if info.parameters else ()
        try:
            values = [self._pack(each, place, arguments) for each, place in zip(info.parameters, places, strict=True)]
        except ArgumentError as error:
            raise ArgumentError(f"In a launch of {info.signature}, {error}") from None
        call = Call(
            Callee(self.code.compiled, self.code.compiled.image, info, kernel), shape, self.executor, values, arguments
        )
        call.run()
        if self.recorded is not None:
            self.recorded.append(Launch(call, Configured(kernel, shape, self.executor)))
        return 0

    def _shape(self, configuration: _Configuration, is_cooperative: bool) -> Shape:
        named = {each.id: each.value for each in configuration.attributes[: configuration.attribute_count]}
        # Another executor waits for every stream. A null handle must not turn into the current stream.
        stream = _Stream(configuration.stream or 0) if self.executor == "direct" else None
        return make_shape(
            *(tuple(configuration.grid), tuple(configuration.block), configuration.shared, stream),
            cluster=named[_CLUSTER][:3] if _CLUSTER in named else None,
            cooperative=is_cooperative or bool(_COOPERATIVE in named and named[_COOPERATIVE][0]),
        )

    def _pack(self, parameter: Parameter, place: int, arguments: Arguments) -> Any:
        """Gives the value that Python would have passed. Any word that points into a known storage is a pointer."""
        data, type_, name = ctypes.string_at(place, parameter.size), parameter.ctype, parameter.name or "a parameter"
        arguments.data[parameter.offset : parameter.offset + parameter.size] = data
        is_pointer = isinstance(type_, cpptypes.Pointer)
        untyped = cpptypes.Pointer(cpptypes.Void(), const=isinstance(type_, cpptypes.Pointer) and type_.const)
        value = scalars.plain(decode_variable(type_, data)) if isinstance(type_, cpptypes.Scalar) else data
        if is_pointer and not any(data):
            arguments.put_whole(untyped, None, parameter.offset, name)
            return None
        for at in range(0, parameter.size - 7, 8) if not isinstance(value, float) else ():
            address = int.from_bytes(data[at : at + 8], "little")
            if found := address >= _LOWEST_ADDRESS and self.code.memory.find(address):
                if not self.is_on_device(found.array):
                    raise ArgumentError(
                        f"`{name}` points into a tensor on the CPU. Make it on the GPU: pass x.options() where it is "
                        "made, or call .cuda() on it."
                    )
                array = found if found.displacement else found.array
                arguments.put_whole(untyped, array, parameter.offset + at, f"{name}+{at}" if at else name)
                value = array if parameter.size == 8 else value
            elif is_pointer and self.executor != "direct":
                raise ArgumentError(
                    f"`{name}` points into no tensor and no cudaMalloc allocation. It may point to host memory, to a "
                    "temporary tensor that is gone, or far outside its tensor."
                )
        if isinstance(type_, cpptypes.Pointer) and cpptypes.holds_addresses(type_.target):
            arguments.process_bound.append(f"`{name}` is an array that holds addresses")
        return value

    def _variable(self, address: int, size: int, offset: int) -> Variable | None:
        symbol = self.code.symbols.get(address)
        variable = next((each for each in self.code.compiled.build.variables if each.symbol == symbol), None)
        if not variable or offset + size > variable.size:
            self._last_error = _INVALID_VALUE
            return None
        return variable

    def _copy_to_symbol(self, address: int, source: int, size: int, offset: int, *_: int) -> int:
        if not (variable := self._variable(address, size, offset)):
            return self._last_error
        if size:
            image, given = self.code.compiled.image, self.code.memory.bytes_at(source, size, "cudaMemcpyToSymbol")
            finish_work_on(given)
            data = bytearray(image.bytes_of(variable))
            data[offset : offset + size] = given.cpu().numpy().tobytes()
            image.store.write(variable.name, bytes(data))
        return 0

    def _copy_from_symbol(self, destination: int, address: int, size: int, offset: int, *_: int) -> int:
        if not (variable := self._variable(address, size, offset)):
            return self._last_error
        if size:
            data = bytearray(self.code.compiled.image.bytes_of(variable)[offset : offset + size])
            target = self.code.memory.bytes_at(destination, size, "cudaMemcpyFromSymbol")
            finish_work_on(target.copy_(torch.frombuffer(data, dtype=torch.uint8)))
        return 0
