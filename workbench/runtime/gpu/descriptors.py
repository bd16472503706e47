"""Creates texture objects and tensor maps, in the process that launches the kernel."""

from __future__ import annotations

import ctypes
from contextlib import ExitStack
from typing import Any

from workbench.errors import ArgumentError
from workbench.runtime.gpu import driver
from workbench.runtime.model.spec import Descriptor, TensorMapSpec, TextureSpec

TEXTURE_FORMATS = {
    "float32": "FLOAT",
    "float16": "HALF",
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
}
ADDRESS_MODES = {"wrap": 0, "clamp": 1, "mirror": 2, "border": 3}
# CUtensorMapDataType. The accelerator only moves other 8-bit and 16-bit types, so unsigned ones stand in.
_BY_CODE = ("uint8", "uint16", "uint32", "int32", "uint64", "int64", "float16", "float32", "float64", "bfloat16")
TENSOR_MAP_TYPES = {name: code for code, name in enumerate(_BY_CODE)}
_READ_AS_INTEGER, _NORMALIZED_COORDINATES = 1, 2


def outlives_the_call(descriptor: Descriptor | None) -> bool:
    """Whether the descriptor uses GPU resources that must be kept until the kernel has finished."""
    return descriptor is not None and (isinstance(descriptor, TextureSpec) or descriptor.by_pointer)


def encode(descriptor: Descriptor, address: int, stream: int, cleanup: ExitStack) -> bytes:
    """The parameter's bytes, for an array at `address`."""
    try:
        if isinstance(descriptor, TextureSpec):
            return _texture(descriptor, address, stream, cleanup).to_bytes(8, "little")
        encoded = encode_tensor_map(descriptor, address)
    except driver.DriverError as error:
        if error.fault or error.status == driver.OUT_OF_MEMORY:
            raise
        raise ArgumentError(f"The driver refused {descriptor}: it is past a limit of this GPU. {error}") from None
    if not descriptor.by_pointer:
        return encoded
    copy = driver.allocate(len(encoded), cleanup)
    driver.call("cuMemcpyHtoDAsync", copy, encoded, len(encoded), stream)
    return copy.to_bytes(8, "little")


def _texture(spec: TextureSpec, address: int, stream: int, cleanup: ExitStack) -> int:
    cuda = driver.bindings()
    texel = getattr(cuda.CUarray_format, f"CU_AD_FORMAT_{TEXTURE_FORMATS[spec.dtype]}")
    resource = cuda.CUDA_RESOURCE_DESC()
    if spec.fetch:
        size = spec.extent[0] * spec.texel_bytes
        if address % 512:  # the texture unit needs this alignment, which a slice may lack
            source, address = address, driver.allocate(size, cleanup)
            driver.call("cuMemcpyDtoDAsync", address, source, size, stream)
        resource.resType = cuda.CUresourcetype.CU_RESOURCE_TYPE_LINEAR
        linear = resource.res.linear
        linear.devPtr, linear.format, linear.numChannels, linear.sizeInBytes = (address, texel, spec.channels, size)
    else:
        resource.resType = cuda.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
        resource.res.array.hArray = _cuda_array(spec, texel, address, stream, cleanup)
    sampling = cuda.CUDA_TEXTURE_DESC()
    sampling.addressMode = [cuda.CUaddress_mode(ADDRESS_MODES[spec.address])] * 3
    sampling.filterMode = cuda.CUfilter_mode(int(spec.filter == "linear"))
    as_integer = "int" in spec.dtype and not spec.as_float
    sampling.flags = _READ_AS_INTEGER * as_integer | _NORMALIZED_COORDINATES * spec.normalized
    texture = driver.call("cuTexObjectCreate", resource, sampling, None)
    cleanup.callback(cuda.cuTexObjectDestroy, texture)
    return int(texture)


def _cuda_array(spec: TextureSpec, texel: Any, address: int, stream: int, cleanup: ExitStack) -> Any:
    cuda = driver.bindings()
    width, height, depth = (*spec.extent, 0, 0)[:3]
    layout = cuda.CUDA_ARRAY3D_DESCRIPTOR()
    layout.Width, layout.Height, layout.Depth = width, height, depth
    layout.Format, layout.NumChannels = texel, spec.channels
    array = driver.call("cuArray3DCreate", layout)
    cleanup.callback(cuda.cuArrayDestroy, array)
    copy = cuda.CUDA_MEMCPY3D()
    copy.srcMemoryType, copy.srcDevice = cuda.CUmemorytype.CU_MEMORYTYPE_UNIFIED, address
    copy.dstMemoryType, copy.dstArray = cuda.CUmemorytype.CU_MEMORYTYPE_ARRAY, array
    copy.srcPitch = copy.WidthInBytes = width * spec.texel_bytes
    copy.srcHeight = copy.Height = max(height, 1)
    copy.Depth = max(depth, 1)
    driver.call("cuMemcpy3DAsync", copy, stream)
    return array


def encode_tensor_map(spec: TensorMapSpec, address: int) -> bytes:
    storage = ctypes.create_string_buffer(256)
    aligned = -(-ctypes.addressof(storage) // 128) * 128
    sizes, steps = ctypes.c_uint64 * 5, ctypes.c_uint32 * 5
    driver.check(
        "cuTensorMapEncodeTiled",
        ctypes.c_void_p(aligned),
        TENSOR_MAP_TYPES.get(spec.dtype, TENSOR_MAP_TYPES.get(f"uint{8 * spec.itemsize}")),
        len(spec.extent),
        ctypes.c_void_p(address),
        sizes(*spec.extent),
        sizes(*spec.strides),
        steps(*spec.box),
        steps(1, 1, 1, 1, 1),
        0,
        (0, 32, 64, 128).index(spec.swizzle),
        (0, 64, 128, 256).index(spec.l2_promotion),
        int(spec.fill_nan),
    )
    return ctypes.string_at(aligned, 128)
