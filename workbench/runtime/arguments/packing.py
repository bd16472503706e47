"""Checks a call's values against a kernel's parameters, and packs them."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.common.wording import count
from workbench.errors import ArgumentError
from workbench.formats.cpp import cpptypes
from workbench.formats.cpp.cpptypes import Type
from workbench.formats.kernels import KernelInfo, Parameter
from workbench.runtime.arguments import scalars
from workbench.runtime.arguments.arrays import View, view_of
from workbench.runtime.arguments.dtypes import check_elements
from workbench.runtime.arguments.wrappers import (
    LENGTH,
    Displaced,
    Slice,
    Strided,
    TensorMap,
    Texture,
    by_parameter,
    tensor_map_spec,
    texture_spec,
)
from workbench.runtime.gpu.streams import stream_handle
from workbench.runtime.model.spec import Descriptor

if TYPE_CHECKING:
    from workbench.formats.host_functions import FunctionInfo

_UNTYPED_POINTER = cpptypes.Pointer(cpptypes.Void(), const=False)


class Reference(NamedTuple):
    """An array argument, with the offset in the parameters at which the executor writes its address."""

    offset: int
    name: str
    view: View
    writable: bool
    descriptor: Descriptor | None
    type: Type
    value: Any

    @property
    def displacement(self) -> int:
        return self.value.displacement if isinstance(self.value, Displaced) else 0


class Arguments:
    def __init__(self, size: int) -> None:
        self.data = bytearray(size)
        self.references: list[Reference] = []
        self.null_pointers: list[str] = []
        self.process_bound: list[str] = []  # a reason for each argument that is valid only in this process
        self.streams: list[tuple[int, int]] = []  # each one's offset and handle

    def refreshed(self) -> Arguments:
        """Packs the arrays again, because a tensor may have been resized and the current stream may have changed."""
        fresh = Arguments(0)
        fresh.data, fresh.null_pointers = self.data.copy(), self.null_pointers
        for reference in self.references:
            try:
                fresh.put_whole(reference.type, reference.value, reference.offset, reference.name)
            except ArgumentError as error:
                raise ArgumentError(f"`{reference.name}` has changed since it was bound: {error}.") from None
        fresh.process_bound, fresh.streams = self.process_bound, self.streams
        return fresh

    def check_portable(self, fix: str) -> None:
        if self.process_bound:
            raise ArgumentError(f"{self.process_bound[0]}, which a worker process cannot use. {fix}")

    def put_whole(self, type_: Type, value: Any, offset: int, name: str) -> None:
        """Packs a whole parameter, which unlike a field or an element may be a Slice."""
        if isinstance(value, Slice) and isinstance(type_, cpptypes.Pointer | cpptypes.Bits):
            self._put_pointer(type_, value, offset, name)
        else:
            self.put(type_, value, offset, name)

    def put(self, type_: Type, value: Any, offset: int, name: str) -> None:
        if isinstance(type_, cpptypes.Scalar):
            self._write(offset, scalars.encode_scalar(type_, value))
        elif isinstance(value, Slice):
            raise ArgumentError("a Slice fills two kernel parameters. Here, pass the array and its length separately")
        elif isinstance(value, Texture | TensorMap) and not isinstance(type_, cpptypes.Struct):
            self._put_descriptor(type_, value, offset, name)
        elif isinstance(type_, cpptypes.Pointer):
            self._put_pointer(type_, value, offset, name)
        elif isinstance(type_, cpptypes.Enum):
            self._write(offset, scalars.encode_enum(type_, value))
        elif isinstance(type_, cpptypes.Vector | cpptypes.Array):
            self._put_sequence(type_, value, offset, name)
        elif isinstance(type_, cpptypes.Struct):
            self._put_struct(type_, value, offset, name)
        elif isinstance(type_, cpptypes.Handle):
            self._put_raw_handle(type_, value, offset, name)
        elif not isinstance(type_, cpptypes.Bits):
            raise ArgumentError(f"the layout of {type_.name} is not known")
        elif type_.size == 8 and (
            value is None or isinstance(value, Strided) or (view_of(value) and not isinstance(value, bytes))
        ):
            self._put_pointer(type_, value, offset, name)
        else:
            self._write(offset, scalars.encode_bits(type_, value))

    def _write(self, offset: int, data: bytes) -> None:
        self.data[offset : offset + len(data)] = data

    def _put_pointer(self, type_: cpptypes.Pointer | cpptypes.Bits, value: Any, offset: int, name: str) -> None:
        if value is None:
            self.null_pointers.append(name)
            return
        pointer = type_ if isinstance(type_, cpptypes.Pointer) else _UNTYPED_POINTER
        strided = isinstance(value, Strided)
        view = view_of(value.array if strided or isinstance(value, Slice | Displaced) else value)
        if view is None:
            fix = "Make it one with np.asarray(..., dtype=...)"
            if isinstance(value, int):
                fix = "A bare address has no size or type: wrap it in an array, or pass None for a null pointer"
            raise ArgumentError(f"it takes an array, and got {scalars.describe(value)}. {fix}")
        check_elements(view, pointer.target)
        if view.strides is not None and not strided:
            raise ArgumentError(
                f"the array is not contiguous (shape {view.shape}, strides {view.strides}), and the kernel would "
                "read it as if it were. Pass a copy from ascontiguousarray(...) or .contiguous(), "
                "or workbench.Strided(...) if the kernel follows the strides itself"
            )
        if view.readonly and not pointer.const and pointer is type_:
            raise ArgumentError("the array is read-only. Declare the pointer const, or pass a .copy()")
        if cpptypes.holds_addresses(pointer.target):
            self.process_bound.append(f"`{name}` is an array that holds addresses")
        if isinstance(value, Slice):
            # Written here, so that it follows a tensor that is resized after `bind`.
            elements = view.size * view.itemsize // (cpptypes.size_of(pointer.target) or view.itemsize)
            self._write(offset + 8, elements.to_bytes(8, "little"))
        writable = not pointer.const and not view.readonly
        self.references.append(Reference(offset, name, view, writable, None, type_, value))

    def _put_descriptor(self, type_: Type, value: Texture | TensorMap, offset: int, name: str) -> None:
        view = view_of(value.array)
        assert view is not None
        untyped = isinstance(type_, cpptypes.Bits)
        descriptor: Descriptor
        if isinstance(value, Texture) and (type_ == cpptypes.TEXTURE or (untyped and cpptypes.size_of(type_) == 8)):
            descriptor = texture_spec(value, view)
        elif isinstance(value, TensorMap) and (
            cpptypes.TENSOR_MAP in (type_, getattr(type_, "target", None))
            or (untyped and cpptypes.size_of(type_) in (8, 128))
        ):
            descriptor = tensor_map_spec(value, view)._replace(by_pointer=cpptypes.size_of(type_) == 8)
        else:
            wanted = cpptypes.TEXTURE if isinstance(value, Texture) else cpptypes.TENSOR_MAP
            raise ArgumentError(f"a {type(value).__name__} is for a {wanted.name}. Pass the array itself")
        writable = isinstance(value, TensorMap) and not view.readonly
        self.references.append(Reference(offset, name, view, writable, descriptor, type_, value))

    def _put_raw_handle(self, type_: cpptypes.Handle, value: Any, offset: int, name: str) -> None:
        if type_ == cpptypes.STREAM:
            return self._put_stream(value, offset)
        value = getattr(value, "ptr", value)  # CuPy's texture and surface objects
        is_raw = isinstance(value, bytes) if type_ == cpptypes.TENSOR_MAP else isinstance(value, int | np.integer)
        if not is_raw:
            wrapper = {
                cpptypes.TEXTURE: "workbench.Texture(array)",
                cpptypes.TENSOR_MAP: "workbench.TensorMap(array, box)",
            }
            raise ArgumentError(f"it takes {wrapper.get(type_, 'a surface object')}, and got {scalars.describe(value)}")
        self._write(offset, scalars.encode_bits(type_, value))
        self.process_bound.append(f"`{name}` is a raw {type_.name}")

    def _put_stream(self, value: Any, offset: int) -> None:
        if (handle := 0 if value is None else stream_handle(value)) is None:
            raise ArgumentError(
                "it takes a CuPy, PyTorch, Numba or cuda.core stream, or None for the default stream, "
                f"and got {scalars.describe(value)}"
            )
        self._write(offset, handle.to_bytes(8, "little"))
        self.streams.append((offset, handle))

    def _put_sequence(self, type_: cpptypes.Vector | cpptypes.Array, value: Any, offset: int, name: str) -> None:
        element = type_.element
        if type_.name in ("float2", "double2") and isinstance(number := scalars.plain(value), complex):
            value = (number.real, number.imag)
        elif isinstance(value, np.void) and value.dtype.names:
            value = value.item()
        elif isinstance(value, bytes) and element.name == "char" and len(value) <= type_.count:
            value = np.frombuffer(value.ljust(type_.count, b"\0"), np.int8)
        is_sequence = isinstance(value, Sequence | ctypes.Array) and not isinstance(value, str)
        if not (is_sequence or (isinstance(value, np.ndarray) and value.ndim)) or len(value) != type_.count:
            raise ArgumentError(f"{type_.name} takes a sequence of {type_.count}, and got {scalars.describe(value)}")
        for index, item in enumerate(value):
            self._put_part(element, item, offset + index * cpptypes.size_of(element), name, f"[{index}]")

    def _put_struct(self, type_: cpptypes.Struct, value: Any, offset: int, name: str) -> None:
        if isinstance(value, bytes) and len(value) == type_.size:
            self._write(offset, value)
            if cpptypes.holds_addresses(type_):
                self.process_bound.append(f"`{name}` is given as bytes that hold addresses")
            return
        for field, item in zip(type_.fields, _field_values(type_, value), strict=True):
            self._put_part(field.type, item, offset + field.offset, name, f".{field.name}")

    def _put_part(self, type_: Type, value: Any, offset: int, name: str, step: str) -> None:
        try:
            self.put(type_, value, offset, name + step)
        except ArgumentError as error:
            text = str(error)
            raise ArgumentError(text if text.startswith("in `") else f"in `{name}{step}`, {text}") from None


def _field_values(type_: cpptypes.Struct, value: Any) -> list[Any]:
    """The value of each field of a struct, matched by name if `value` has names and otherwise by position."""
    names = [field.name for field in type_.fields]
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = value.reshape(())[()]
    if isinstance(value, np.void) and value.dtype.names:
        unnamed = value.dtype.names[0] == "f0" and "f0" not in names
        value = list(value) if unnamed else {name: value[name] for name in value.dtype.names}  # type: ignore[call-overload]
    elif isinstance(value, ctypes.Structure):
        value = {field[0]: getattr(value, field[0]) for field in value._fields_}
    elif isinstance(value, Texture | TensorMap | Strided):
        value = None
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping) and value.keys() == set(names):
        return [value[name] for name in names]
    if isinstance(value, tuple | list) and len(value) == len(names):
        return list(value)
    got = f"the fields {', '.join(map(str, value))}" if isinstance(value, Mapping) else scalars.describe(value)
    raise ArgumentError(f"{type_.name} takes a tuple or a dict of its fields ({', '.join(names)}), and got {got}")


def _check_slice(address: Parameter, length: Parameter) -> None:
    is_address = isinstance(address.ctype, cpptypes.Pointer | cpptypes.Bits)
    is_length = isinstance(length.ctype, cpptypes.Bits) or getattr(length.ctype, "dtype", "") in ("int64", "uint64")
    if not (is_address and is_length and address.size == length.size == length.offset - address.offset == 8):
        raise ArgumentError(
            f"a Slice fills a pointer and a 64-bit count, but these parameters are `{address}` and `{length}`"
        )


def pack(kernel: KernelInfo | FunctionInfo, values: Sequence[Any]) -> Arguments:
    parameters, given = kernel.parameters, len(values)
    if any(isinstance(value, Slice) for value in values):
        values = by_parameter(values)
    if len(values) != len(parameters):
        note = ", with each Slice as two" * (len(values) != given)
        raise ArgumentError(
            f"{kernel.signature} takes {count(len(parameters), 'argument')}, and got {len(values)}{note}."
        )
    arguments = Arguments(parameters[-1].offset + parameters[-1].size if parameters else 0)
    for index, (parameter, value) in enumerate(zip(parameters, values, strict=True), start=1):
        type_ = parameter.ctype
        if value is LENGTH:
            continue
        if isinstance(type_, cpptypes.Named):
            type_ = cpptypes.Bits(type_.name, parameter.size)
        elif isinstance(value, Texture) and getattr(type_, "dtype", None) == "uint64":
            type_ = cpptypes.TEXTURE  # under a typedef that the scan did not follow
        try:
            if isinstance(value, Slice):
                _check_slice(parameter, parameters[index])
            arguments.put_whole(type_, value, parameter.offset, parameter.name or f"argument {index}")
        except ArgumentError as error:
            noun = "kernel" if isinstance(kernel, KernelInfo) else "function"
            raise ArgumentError(
                f"Argument {index}, `{parameter}`: {str(error).rstrip('.')}.\nThe {noun} is {kernel.signature}"
            ) from None
    return arguments
