"""The limits of a target such as sm_90, for a launch on the CPU, where there is no driver to ask."""

from __future__ import annotations

import math

from workbench.formats.arch import Arch
from workbench.formats.kernels import KernelInfo
from workbench.runtime.model import limits
from workbench.runtime.model.limits import Limits
from workbench.runtime.model.occupancy import MAX_BLOCK, MULTIPROCESSORS, WARP, Demand, Multiprocessor, occupancy
from workbench.runtime.model.spec import Geometry

MAX_BLOCK_SIZES, MAX_GRID_SIZES = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
DEFAULT_SHARED_BYTES = 48 << 10  # a block's limit, unless cudaFuncSetAttribute raises it
# How many multiprocessors the largest GPU of each target has. It bounds a cooperative grid.
_LARGEST_GPU = {70: 80, 75: 72, 80: 108, 86: 84, 87: 16, 89: 142, 90: 132, 100: 148, 103: 160, 110: 20, 120: 188}


def _nearest(known: list[int], arch: Arch) -> int:
    """The newest of these targets that is no newer than `arch`, or else the oldest."""
    return max((number for number in known if number <= arch.number), default=min(known))


def nearest_known(arch: Arch) -> Arch:
    """The nearest target whose occupancy can be worked out."""
    return Arch(_nearest(list(MULTIPROCESSORS), arch))


def multiprocessor_of(arch: Arch) -> Multiprocessor:
    nearest = MULTIPROCESSORS[nearest_known(arch).number]
    return nearest if arch.number >= 70 else nearest._replace(shared_kib=48)


def largest_gpu(arch: Arch) -> int:
    return _LARGEST_GPU[_nearest(list(_LARGEST_GPU), arch)]


def limits_of(arch: Arch) -> Limits:
    kib = multiprocessor_of(arch).shared_kib
    usable = (kib - (arch.number >= 80)) << 10  # from sm_80 on, the driver keeps 1 KiB of each block
    return Limits(str(arch), arch, MAX_BLOCK, MAX_BLOCK_SIZES, MAX_GRID_SIZES, usable)


def check_occupancy(geometry: Geometry, kernel: KernelInfo, arch: Arch) -> None:
    """Refuses what a GPU's driver would: a block, a cluster or a cooperative grid that does not fit at once."""
    threads, blocks, registers = math.prod(geometry.block), math.prod(geometry.grid), kernel.resources.registers
    known = nearest_known(arch)
    if not occupancy(Demand(registers, 0), known, threads).blocks:
        limit = max(size for size in range(WARP, threads, WARP) if occupancy(Demand(registers, 0), known, size).blocks)
        raise limits.too_many_registers(registers, threads, limit)
    largest_cluster = 16 if arch.number // 10 in (9, 10) else 8
    if geometry.cluster and (size := math.prod(geometry.cluster)) > largest_cluster:
        raise limits.cluster_too_large(size, largest_cluster)
    if geometry.cooperative:
        each = occupancy(Demand(registers, kernel.resources.shared_bytes), known, threads, geometry.shared_bytes).blocks
        if blocks > (limit := each * largest_gpu(arch)):
            raise limits.grid_not_resident(threads, blocks, limit)
