"""One view of any library's array: where its bytes are, and what they mean."""

from __future__ import annotations

import array
import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import ArgumentError
from workbench.runtime.arguments import dlpack
from workbench.runtime.gpu import devices, streams


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes; None: C-contiguous
    dtype: str
    itemsize: int
    readonly: bool
    device: int | None  # None: host memory
    stream: int | None
    owner: Any
    record: np.dtype[Any] | None = None  # the dtype of a structured array

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest address of the array, and the address just past its highest byte."""
        if self.strides is None or not self.size:
            return self.address, self.address + self.size * self.itemsize
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return self.address + below, self.address + above + self.itemsize


def contiguous_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _unless_contiguous(
    shape: tuple[int, ...], strides: tuple[int, ...] | None, itemsize: int
) -> tuple[int, ...] | None:
    if strides is None or 0 in shape:
        return None
    axes = zip(shape, strides, contiguous_strides(shape, itemsize), strict=True)
    return None if all(extent == 1 or stride == plain for extent, stride, plain in axes) else tuple(strides)


@functools.lru_cache(maxsize=256)
def _dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.hasobject or not dtype.isnative:
        problem = "Python objects" if dtype.hasobject else "big-endian numbers"
        raise ArgumentError(f"the array holds {problem} ({dtype}). Convert it with .astype(...)")
    return "records" if dtype.names else "characters" if dtype.kind == "S" else dtype.name


def library_of(value: Any) -> str | None:
    """The name of CuPy's or PyTorch's module, for one of their arrays on a GPU."""
    for name, kind in (("cupy", "ndarray"), ("torch", "Tensor")):
        if name in sys.modules and isinstance(value, getattr(sys.modules[name], kind)):
            return name if getattr(value, "is_cuda", True) else None
    return None


def view_of(value: Any) -> View | None:
    """Describes an array of any library, or gives None if the value is not an array."""
    kind = type(value)
    if kind is np.ndarray:
        return _numpy_view(value)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return _cupy_view(value)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _torch_view(value, torch)
    if interface := _cuda_array_interface(value):
        return _interface_view(value, interface)
    if isinstance(value, np.ndarray):
        return _numpy_view(value)
    if hasattr(kind, "__dlpack__"):
        return _dlpack_view(value)
    if isinstance(value, bytes | bytearray | memoryview | array.array):
        return _numpy_view(np.asarray(memoryview(value)))
    return None


def _numpy_view(value: np.ndarray[Any, Any]) -> View:
    dtype, flags = value.dtype, value.flags
    return View(
        value.ctypes.data,
        value.shape,
        None if flags.c_contiguous else value.strides,
        _dtype_name(dtype),
        dtype.itemsize,
        not flags.writeable,
        None,
        None,
        value,
        dtype if dtype.names else None,
    )


def _cupy_view(value: Any) -> View:
    dtype, data = value.dtype, value.data
    device = data.device_id
    return View(
        data.ptr,
        value.shape,
        None if value._c_contiguous else value.strides,
        _dtype_name(dtype),
        dtype.itemsize,
        False,
        device,
        streams.normalized(streams.cupy_stream(device)()),
        value,
        dtype if dtype.names else None,
    )


def _torch_view(value: Any, torch: Any) -> View:
    if value.layout is not torch.strided or not (value.is_cuda or value.is_cpu):
        raise ArgumentError(f"the tensor is {value.layout} on {value.device}. Pass a dense CUDA or CPU tensor")
    if value.is_conj() or value.is_neg():
        raise ArgumentError("the tensor is a lazy view. Pass tensor.resolve_conj().resolve_neg()")
    try:
        address, storage = value.data_ptr(), value.untyped_storage()
    except RuntimeError:
        raise ArgumentError(
            "the tensor has no memory of its own, as happens under torch.vmap, torch.func and tracing. "
            "Launch outside the transform, on a plain tensor"
        ) from None
    itemsize, device = value.element_size(), value.get_device() if value.is_cuda else None
    strides = None if value.is_contiguous() else tuple(stride * itemsize for stride in value.stride())
    stream = None if device is None else streams.normalized(streams.torch_stream(device)())
    dtype = str(value.dtype).removeprefix("torch.")
    # The storage is held, and not the tensor, whose .data can be swapped for another.
    return View(address, tuple(value.shape), strides, dtype, itemsize, False, device, stream, storage)


def _cuda_array_interface(value: Any) -> dict[str, Any] | None:
    """The value's interface, or None if it has none or DLPack is needed, which can name bfloat16 and fp8."""
    try:
        interface: dict[str, Any] = value.__cuda_array_interface__
    except (AttributeError, TypeError, RuntimeError):
        return None
    is_opaque = interface["typestr"][1] == "V" and _lacks_fields(interface)
    return None if is_opaque and hasattr(value, "__dlpack__") else interface


def _lacks_fields(interface: dict[str, Any]) -> bool:
    return not any(field[0] for field in interface.get("descr") or ())


def _interface_view(value: Any, interface: dict[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise ArgumentError("the array has a mask, which a kernel would ignore. Pass its data")
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = np.dtype(interface["typestr"] if _lacks_fields(interface) else interface["descr"])
    (address, readonly), shape = interface["data"], tuple(interface["shape"])
    device = devices.device().ordinal
    if math.prod(shape):
        allocation = devices.allocation_at(address)
        if not allocation.memory_type:
            raise ArgumentError(f"its __cuda_array_interface__ points to {address:#x}, which is not CUDA memory")
        device = allocation.device
    stream = interface.get("stream")
    return View(
        address or 0,
        shape,
        _unless_contiguous(shape, interface.get("strides"), dtype.itemsize),
        _dtype_name(dtype),
        dtype.itemsize,
        bool(readonly),
        device,
        streams.normalized(stream or 0),
        value,
        dtype if dtype.names else None,
    )


def _dlpack_view(value: Any) -> View:
    try:
        view = View(**dlpack.export(value))
    except BufferError as error:
        raise ArgumentError(f"the array cannot be shared through DLPack: {error}") from None
    return view._replace(strides=_unless_contiguous(view.shape, view.strides, view.itemsize))
