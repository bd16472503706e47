"""Packs plain numbers, CuPy or PyTorch arrays and their tensor maps in about a microsecond.

A packer is made from values that the full path has accepted, and serves later values of the same Python types.
It makes every check that depends on the values, and leaves a value that fails one to the full path. A call for each
argument would cost as much as the launch, so the checks are compiled into one function, as a dataclass's methods are.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from workbench.errors import Error
from workbench.formats.cpp import cpptypes
from workbench.formats.kernels import KernelInfo, Parameter
from workbench.runtime.arguments.arrays import library_of, view_of
from workbench.runtime.arguments.dtypes import alignment_of
from workbench.runtime.arguments.scalars import STRUCT_CODES
from workbench.runtime.arguments.wrappers import TensorMap, tensor_map_key, tensor_map_spec
from workbench.runtime.gpu import descriptors, devices, streams

# What a packer raises for values that differ. A tensor under torch.vmap has no memory of its own.
DECLINED = (ValueError, struct.error, OverflowError, RuntimeError)

_IS_LIKE = {
    "cupy": "({v}.dtype is {v}_dtype or {v}.dtype == {v}_dtype) and {v}._c_contiguous"
    " and ({v}_data := {v}.data).device_id == device and not ({v}_address := {v}_data.ptr) % {alignment}",
    "torch": "{v}.dtype is {v}_dtype and {v}.layout is {v}_layout and {v}.is_cuda and {v}.is_contiguous()"
    " and {v}.get_device() == device and not {v}.is_neg() and not ({v}_address := {v}.data_ptr()) % {alignment}",
}
_TENSOR_MAP_BYTES, _MOST_TENSOR_MAPS = 128, 256


class _Part(NamedTuple):
    """How one argument is packed. Its Python names all start with the argument's own."""

    code: str  # for `struct`
    expression: str
    conditions: Sequence[str] = ()
    library: str | None = None


@dataclass(frozen=True, slots=True)
class QuickPacker:
    layout: struct.Struct
    offsets: tuple[int, ...]
    pointers: tuple[int, ...]  # the indexes of the addresses
    has_tensor_maps: bool  # they hold this process's addresses
    stream: streams.StreamSource
    _checks: str
    _numbers: str
    _scope: dict[str, Any]

    def compile(self, template: str, **names: Any) -> Callable[[Sequence[Any]], Any]:
        """Makes the function `run(values)` that the template defines, which can use these `names`.

        In it, `{checks}` raises unless the values suit, and `{numbers}` lists them, with addresses for the arrays.
        """
        exec(_code(template.format(checks=self._checks, numbers=self._numbers)), scope := self._scope | names)
        return cast("Callable[[Sequence[Any]], Any]", scope.pop("run"))  # or the two would be a cycle

    def numbers(self) -> Callable[[Sequence[Any]], list[Any]]:
        return self.compile("def run(values):\n    {checks}\n    return [{numbers}]")


def quick_packer(kernel: object, values: Sequence[Any], device: int) -> QuickPacker | None:
    if not isinstance(kernel, KernelInfo) or len(values) != len(kernel.parameters):
        return None  # a host function, or a Slice, which fills two parameters
    scope: dict[str, Any] = {"device": device, "decline": _decline, "encoded": functools.partial(_encoded, device, {})}
    codes, parts, end = "<", list[_Part](), 0
    for index, (parameter, value) in enumerate(zip(kernel.parameters, values, strict=True)):
        if (part := _part(f"v{index}", parameter, value, scope)) is None:
            return None
        scope[f"v{index}_type"] = type(value)
        parts.append(part)
        codes, end = f"{codes}{parameter.offset - end}x{part.code}", parameter.offset + parameter.size
    if len(libraries := {part.library for part in parts} - {None}) != 1:
        return None
    names = [f"v{index}" for index in range(len(parts))]
    conditions = [f"type({name}) is {name}_type" for name in names] + [c for part in parts for c in part.conditions]
    return QuickPacker(
        struct.Struct(codes),
        tuple(parameter.offset for parameter in kernel.parameters),
        tuple(index for index, part in enumerate(parts) if part.library),
        any(isinstance(value, TensorMap) for value in values),
        (streams.cupy_stream if "cupy" in libraries else streams.torch_stream)(device),
        f"{', '.join(names)}, = values; {' and '.join(conditions)} or decline()",
        ", ".join(part.expression for part in parts),
        scope,
    )


@functools.lru_cache(maxsize=256)
def _code(source: str) -> CodeType:
    return compile(source, "<quick packer>", "exec")


def _decline() -> NoReturn:
    raise ValueError


def _part(name: str, parameter: Parameter, value: Any, scope: dict[str, Any]) -> _Part | None:
    type_ = parameter.ctype
    if isinstance(value, TensorMap):
        if parameter.size != _TENSOR_MAP_BYTES or not (library := library_of(value.array)):
            return None
        scope[f"{name}_array"] = type(value.array)
        return _Part(f"{parameter.size}s", f"encoded({name})", [f"type({name}.array) is {name}_array"], library)
    if isinstance(type_, cpptypes.Scalar):
        return _Part(code, name) if (code := _takes_as_is(type_, value)) else None
    target = type_.target if isinstance(type_, cpptypes.Pointer) else None
    if isinstance(type_, cpptypes.Bits) and parameter.size == 8:
        target = cpptypes.Void()
    if target is not None and value is None:
        return _Part("Q", "0")
    if not isinstance(target, cpptypes.Scalar | cpptypes.Vector | cpptypes.Void) or not (library := library_of(value)):
        return None
    scope |= {f"{name}_dtype": value.dtype, f"{name}_layout": getattr(value, "layout", None)}
    conditions = [_IS_LIKE[library].format(v=name, alignment=alignment_of(target))]
    if isinstance(target, cpptypes.Vector):
        conditions.append(f"{name}.nbytes >= {target.size}")
    if library == "torch" and value.is_complex():
        conditions.append(f"not {name}.is_conj()")
    return _Part("Q", f"{name}_address", conditions, library)


def _takes_as_is(type_: cpptypes.Scalar, value: Any) -> str | None:
    """The `struct` code, if `struct` converts and range-checks this type of value as the full path would."""
    if type_.dtype == "bool":
        return "?" if type(value) is bool else None
    kinds = (int, np.integer) if "int" in type_.dtype else (int, float, np.integer, np.floating)
    return STRUCT_CODES.get(type_.dtype) if isinstance(value, kinds) else None


def _encoded(device: int, recent: dict[Hashable, bytes], tensor_map: TensorMap) -> bytes:
    """A tensor map depends only on where its array is and how it is laid out, so the driver encodes each once."""
    if (encoded := recent.get(key := tensor_map_key(tensor_map))) is None:
        try:
            if key is None or not (view := view_of(tensor_map.array)) or view.device != device:
                raise ValueError
            with devices.Current(device):
                encoded = descriptors.encode_tensor_map(tensor_map_spec(tensor_map, view), view.address)
        except Error:
            raise ValueError from None
        if len(recent) >= _MOST_TENSOR_MAPS:
            recent.clear()
        recent[key] = encoded
    return encoded
