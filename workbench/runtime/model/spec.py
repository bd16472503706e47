"""Describes a launch as a value that can be sent to another process, so it holds no addresses."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, NamedTuple

from workbench.formats.binaries.cubin import Dim3


class Geometry(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False


class TextureSpec(NamedTuple):
    dtype: str
    channels: int
    texel_bytes: int
    extent: tuple[int, ...]  # x first
    filter: str
    address: str
    normalized: bool
    as_float: bool
    fetch: bool


class TensorMapSpec(NamedTuple):
    dtype: str
    itemsize: int
    extent: tuple[int, ...]  # innermost first, as are the next two
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int
    l2_promotion: int
    fill_nan: bool
    by_pointer: bool = False


Descriptor = TextureSpec | TensorMapSpec
# Where in the parameters an address goes, the region and offset that it points to, and what wraps it.
Patch = tuple[int, int, int, Descriptor | None]


NO_GEOMETRY = Geometry((0, 0, 0), (0, 0, 0))  # a host function chooses its own


class HostCall(NamedTuple):
    """What a call of a host function needs in addition to the fields of a kernel's launch."""

    entry: int
    result_size: int
    result_is_status: bool  # it could be a cudaError_t
    streams: tuple[tuple[int, int], ...]  # each one's offset in the parameters, and its handle in the caller
    folder: str


class Extent(NamedTuple):
    """What a kernel may touch through an array argument: a copy of its region, or the storage that it is a view of."""

    region: int
    region_size: int
    storage: tuple[int, int]  # an offset from the region's start, which may be negative, and a size

    def bounds(self, copied: Container[int]) -> tuple[int, int]:
        return (0, self.region_size) if self.region in copied else self.storage


class BoundsSpec(NamedTuple):
    """What a launch of a checked twin needs in addition."""

    extents: tuple[Extent | None, ...]  # None for a null pointer
    checks: int
    can_wait: bool = False  # it has a loop or a named barrier


class LaunchSpec(NamedTuple):
    image: int
    symbol: str
    geometry: Geometry
    offsets: tuple[int, ...]
    parameters: bytes
    patches: tuple[Patch, ...]
    call: HostCall | None = None
    bounds: BoundsSpec | None = None

    def plain(self) -> tuple[Any, ...]:
        """Plain tuples pickle several times faster than named ones."""
        return (self.image, self.symbol, tuple(self.geometry), *self[3:])

    @classmethod
    def from_plain(cls, fields: tuple[Any, ...]) -> LaunchSpec:
        return cls(fields[0], fields[1], Geometry(*fields[2]), *fields[3:])


class Overrun(NamedTuple):
    """Bytes that changed in a guard zone. Offsets count from the region's first byte."""

    region: int
    start: int
    stop: int
    reaches_edge: bool


class TwinReport(NamedTuple):
    """A worker's answer to the launch of a checked twin."""

    data: bytes
    copied: tuple[int, ...]  # the regions whose bounds were those of a copy
    is_stuck: bool = False  # other threads still wait for one that ended at its fault
