"""A launch's shape: what stands between <<< and >>>."""

from __future__ import annotations

import math
import numbers
import operator
from dataclasses import dataclass
from typing import Any

from workbench.errors import ArgumentError
from workbench.formats.binaries.cubin import Dim3
from workbench.runtime.gpu.streams import stream_handle
from workbench.runtime.model.spec import Geometry

_ORDER = "The brackets hold [grid, block, shared_bytes, stream], in the order of <<<>>>."


@dataclass(frozen=True)
class Shape:
    geometry: Geometry
    stream: int | None = None
    device: int | None = None
    timeout: float | None = None
    stream_owner: Any = None  # held so that the stream is not destroyed


def from_brackets(key: Any) -> Shape:
    if not isinstance(key, tuple) or not 2 <= len(key) <= 4:
        raise ArgumentError(f"A launch needs a grid and a block, as in kernel[4, 256]. {_ORDER}")
    return make_shape(*key)


def make_shape(
    grid: Any,
    block: Any,
    shared_bytes: Any = 0,
    stream: Any = None,
    cluster: Any = None,
    cooperative: bool = False,
    device: Any = None,
    timeout: Any = None,
) -> Shape:
    if not is_integer(shared_bytes) or shared_bytes < 0:
        raise ArgumentError(f"shared_bytes must be an int, 0 or more, not {shared_bytes!r}. {_ORDER}")
    handle = None if stream is None else stream_handle(stream)
    if stream is not None and handle is None:
        raise ArgumentError(f"The stream must be a CuPy, PyTorch, Numba or cuda.core stream, not {stream!r}. {_ORDER}")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and 0 < float(timeout) < math.inf):
        raise ArgumentError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    geometry = Geometry(
        _dimensions("grid", grid),
        _dimensions("block", block),
        operator.index(shared_bytes),
        None if cluster is None else _dimensions("cluster", cluster),
        bool(cooperative),
    )
    return Shape(geometry, handle, _device_number(device), None if timeout is None else float(timeout), stream)


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def check_whole(key: tuple[Any, ...]) -> None:
    """The quick part of `from_brackets`, for a key that equals one that has passed it."""
    for part in key[:3]:
        for size in part if type(part) is tuple else (part,):
            if type(size) is not int and not is_integer(size):
                from_brackets(key)


def _dimensions(what: str, value: Any) -> Dim3:
    sizes = list(value) if isinstance(value, tuple | list) else [value]
    if not 1 <= len(sizes) <= 3 or not all(map(is_integer, sizes)):
        division = " To round a division up, write (n + block - 1) // block." * any(
            isinstance(size, float) for size in sizes
        )
        raise ArgumentError(f"The {what} must be an int, or a tuple of up to three, not {value!r}.{division}")
    if min(sizes) < 1:
        raise ArgumentError(f"The {what} is {value!r}, and each of its sizes must be at least 1.")
    x, y, z = [*map(operator.index, sizes), 1, 1][:3]
    return x, y, z


def _device_number(device: Any) -> int | None:
    if device is None:
        return None
    for number in (device, *(getattr(device, name, None) for name in ("device_id", "id", "index"))):
        if is_integer(number):
            return operator.index(number)  # type: ignore[arg-type]
    raise ArgumentError(f"device must be a GPU's number, or a CuPy or PyTorch device that has one, not {device!r}.")
