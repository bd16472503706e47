"""Arguments that say how an array is to be passed. Each keeps its array, and is encoded at the launch."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from workbench.errors import ArgumentError
from workbench.runtime.arguments.arrays import View, contiguous_strides, view_of
from workbench.runtime.gpu.descriptors import ADDRESS_MODES, TENSOR_MAP_TYPES, TEXTURE_FORMATS
from workbench.runtime.model.spec import TensorMapSpec, TextureSpec

LENGTH = object()  # a placeholder for the second parameter that a Slice fills
_MOST_REMEMBERED = 256
_valid_tensor_maps: set[Hashable] = set()


def _view(wrapper: Any) -> View:
    view = view_of(wrapper.array)
    if view is None:
        raise ArgumentError(f"{type(wrapper).__name__} takes an array, not a {type(wrapper.array).__name__}.")
    return view


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ArgumentError(message)


@dataclass(frozen=True, eq=False)
class Strided:
    """Pass a view's first element's address, although the view is not contiguous."""

    array: Any

    def __post_init__(self) -> None:
        _view(self)


@dataclass(frozen=True, eq=False)
class Displaced:
    """A pointer that host code has computed, some bytes into an array. The kernel may reach all of the array."""

    array: Any
    displacement: int


@dataclass(frozen=True, eq=False)
class Slice:
    """Pass an array as a Rust slice, which is two parameters: its address, then its count of elements in 64 bits."""

    array: Any

    def __post_init__(self) -> None:
        _require(_view(self).strides is None, "A slice's array must be contiguous. Pass a contiguous copy.")


def by_parameter(values: Sequence[Any]) -> list[Any]:
    """One value for each parameter that these fill: each Slice is followed by `LENGTH`."""
    return [each for value in values for each in ((value, LENGTH) if isinstance(value, Slice) else (value,))]


@dataclass(frozen=True, eq=False)
class Texture:
    """Pass an array as a `cudaTextureObject_t`. Its last axis is x.

    channels: 2 or 4 makes the last axis the channels of a texel, as for `tex2D<float4>`.
    filter: "point" or "linear".
    address: "clamp", "border", "wrap" or "mirror".
    normalized: coordinates run from 0 to 1.
    as_float: 8-bit and 16-bit integers are read as floats from 0 (or -1) to 1.
    fetch: the array is plain memory for `tex1Dfetch`.
    """

    array: Any
    _: KW_ONLY
    channels: int = 1
    filter: str = "point"
    address: str = "clamp"
    normalized: bool = False
    as_float: bool = False
    fetch: bool = False

    def __post_init__(self) -> None:
        texture_spec(self, _view(self))


@dataclass(frozen=True, eq=False, init=False)
class TensorMap:
    """Pass an array as a `CUtensorMap`, for Hopper's tensor memory accelerator.

    box: the tile's shape, in the order of the array's own axes.
    swizzle: 0, 32, 64 or 128 bytes.
    l2_promotion: 0, 64, 128 or 256 bytes.
    fill_nan: elements outside the array are read as NaN, and not as zero.
    """

    array: Any
    box: tuple[int, ...]
    _: KW_ONLY
    swizzle: int = 0
    l2_promotion: int = 0
    fill_nan: bool = False

    def __init__(
        self, array: Any, box: tuple[int, ...], *, swizzle: int = 0, l2_promotion: int = 0, fill_nan: bool = False
    ) -> None:
        # Launches in a loop often make their maps anew. A frozen dataclass's own __init__ takes a fifth as long as a
        # launch, and checking a map takes twice as long.
        vars(self).update(array=array, box=box, swizzle=swizzle, l2_promotion=l2_promotion, fill_nan=fill_nan)
        if (key := tensor_map_key(self)) not in _valid_tensor_maps:
            tensor_map_spec(self, _view(self))
            if len(_valid_tensor_maps) >= _MOST_REMEMBERED:
                _valid_tensor_maps.clear()
            _valid_tensor_maps.update([key] if key else [])


def tensor_map_key(tensor_map: TensorMap) -> Hashable | None:
    """All that the map depends on, if its array is CuPy's or PyTorch's and that is quick to read."""
    array = tensor_map.array
    try:
        options = *tensor_map.box, tensor_map.swizzle, tensor_map.l2_promotion, tensor_map.fill_nan
        hash(options)
        if (module := type(array).__module__) == "cupy":
            return array.data.ptr, array.shape, array.strides, array.dtype, options
        if module.startswith("torch") and array.is_cuda and not array.is_neg():
            return array.data_ptr(), array.shape, array.stride(), array.dtype, options
    except (AttributeError, RuntimeError, TypeError):  # the full checks say what is wrong
        pass
    return None


def texture_spec(texture: Texture, view: View) -> TextureSpec:
    channels, shape = texture.channels, view.shape
    _require(view.dtype in TEXTURE_FORMATS, f"A texture holds one of {', '.join(TEXTURE_FORMATS)}, not {view.dtype}.")
    _require(view.strides is None, "A texture's array must be contiguous. Pass a contiguous copy.")
    _require(channels in (1, 2, 4), f"A texture has 1, 2 or 4 channels, not {channels!r}.")
    if channels > 1:
        _require(shape[-1:] == (channels,), f"With {channels} channels the last axis must be {channels}, not {shape}.")
        shape = shape[:-1]
    _require(1 <= len(shape) <= 3 and view.size, f"A texture has one to three axes, none empty, not {shape}.")
    _require(texture.filter in ("point", "linear"), f"filter must be 'point' or 'linear', not {texture.filter!r}.")
    _require(
        texture.address in ADDRESS_MODES, f"address must be one of {', '.join(ADDRESS_MODES)}, not {texture.address!r}."
    )
    _require(
        texture.normalized or texture.address in ("clamp", "border"),
        f"address={texture.address!r} needs normalized=True. Without it, the GPU would clamp instead.",
    )
    integers = "int" in view.dtype
    _require(not texture.as_float or (integers and view.itemsize < 4), "as_float is for 8-bit and 16-bit integers.")
    _require(texture.filter == "point" or not integers or texture.as_float, "Filtering integers needs as_float=True.")
    _require(
        not texture.fetch or (texture.filter, texture.address, texture.normalized) == ("point", "clamp", False),
        "tex1Dfetch does not sample, so fetch=True takes no filter, address or normalized.",
    )
    return TextureSpec(
        view.dtype,
        channels,
        channels * view.itemsize,
        (view.size // channels,) if texture.fetch else shape[::-1],
        texture.filter,
        texture.address,
        bool(texture.normalized),
        bool(texture.as_float),
        bool(texture.fetch),
    )


def check_texture_reads(textures: list[tuple[str, TextureSpec]], reads: frozenset[str]) -> None:
    """A texture of the wrong kind reads as zeros, with no error from the GPU."""
    for name, spec in textures:
        _require(
            spec.fetch or reads != {"fetch"},
            f"The kernel reads `{name}` with tex1Dfetch. Pass workbench.Texture(array, fetch=True).",
        )
        _require(not spec.fetch or reads != {"sample"}, f"The kernel samples `{name}`, so leave out fetch=True.")


def tensor_map_spec(tensor_map: TensorMap, view: View) -> TensorMapSpec:
    box = tuple(tensor_map.box) if isinstance(tensor_map.box, tuple | list) else (tensor_map.box,)
    shape, itemsize, swizzle = view.shape, view.itemsize, tensor_map.swizzle
    strides = view.strides or contiguous_strides(shape, itemsize)
    _require(view.dtype in TENSOR_MAP_TYPES or itemsize in (1, 2), f"A tensor map cannot hold {view.dtype}.")
    _require(1 <= len(shape) <= 5 and view.size, f"A tensor map has one to five axes, none empty, not {shape}.")
    _require(
        len(box) == len(shape) and all(isinstance(size, numbers.Integral) and 1 <= int(size) <= 256 for size in box),
        f"The box needs a size from 1 to 256 for each of the array's {len(shape)} axes, not {tensor_map.box!r}.",
    )
    _require(strides[-1] == itemsize, "A tensor map's last axis must be contiguous. Pass a contiguous copy.")
    _require(
        all(stride > 0 and stride % 16 == 0 for stride in strides[:-1]),
        f"A tensor map's rows must be a multiple of 16 bytes apart, and the strides are {strides}. Pad the rows.",
    )
    _require(
        view.device is None or view.address % 16 == 0, "A tensor map's array must start at a multiple of 16 bytes."
    )
    row = box[-1] * itemsize
    _require(row % 16 == 0, f"The box's last axis must be a multiple of 16 bytes, not {row}.")
    _require(swizzle in (0, 32, 64, 128), f"swizzle must be 0, 32, 64 or 128, not {swizzle!r}.")
    _require(not swizzle or row <= swizzle, f"The box's last axis has {row} bytes, more than the swizzle's {swizzle}.")
    promotion = tensor_map.l2_promotion
    _require(promotion in (0, 64, 128, 256), f"l2_promotion must be 0, 64, 128 or 256, not {promotion!r}.")
    _require(
        not tensor_map.fill_nan or view.dtype in ("float16", "bfloat16", "float32", "float64"),
        f"fill_nan needs floats of 16 bits or more, and the array holds {view.dtype}.",
    )
    return TensorMapSpec(
        view.dtype,
        itemsize,
        shape[::-1],
        strides[-2::-1],
        tuple(map(int, box[::-1])),
        swizzle,
        promotion,
        bool(tensor_map.fill_nan),
    )
