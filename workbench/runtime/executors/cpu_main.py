"""The CPU executor's worker: it interprets PTX, on copies of the arrays in memory that it shares with its parent."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

from workbench.interpreter import library
from workbench.interpreter.machine import Checks, LoadedProgram, Region, Shape, addresses_of
from workbench.interpreter.program import Program
from workbench.interpreter.textures import DESCRIPTOR_BYTES, TextureDescriptor
from workbench.process.memory_files import SharedMemory
from workbench.runtime.model.failures import CpuRun
from workbench.runtime.model.spec import LaunchSpec, TextureSpec

if TYPE_CHECKING:
    from workbench.interpreter.cudart.linking import CpuCode
    from workbench.runtime.executors.cpu_libraries import CpuLibrary

# A region's offset in the shared memory, its size, its address modulo 256, and whether nothing has written it yet.
Extent = tuple[int, int, int, bool]


class CpuService:
    """Each public method is a request that the parent can make."""

    def __init__(self, descriptor: int) -> None:
        library.start_building(library.core)
        self._memory = SharedMemory(descriptor)
        self._programs: dict[int, LoadedProgram | CpuLibrary] = {}

    def load(self, image: int, unwanted: list[int], code: list[str] | CpuCode) -> None:
        """`code` is PTX, or a library of host functions."""
        for number in (image, *unwanted):
            if number in self._programs:
                self._programs.pop(number).close()
        if isinstance(code, list):
            self._programs[image] = LoadedProgram(Program(code))
        else:
            from workbench.runtime.executors.cpu_libraries import CpuLibrary

            self._programs[image] = CpuLibrary(code)

    def read(self, image: int, symbol: str) -> bytes | None:
        return self._programs[image].read_variable(symbol)

    def write(self, image: int, symbol: str, data: bytes) -> None:
        self._programs[image].write_variable(symbol, data)

    def run(self, spec: LaunchSpec, extents: list[Extent], checks: dict[str, Any], timeout: float | None) -> CpuRun:
        start = self._memory.address()
        regions = [
            Region(str(index), start + offset, size, unwritten=unwritten, residue=residue)
            for index, (offset, size, residue, unwritten) in enumerate(extents)
        ]
        objects = {
            offset: ctypes.create_string_buffer(DESCRIPTOR_BYTES) for offset, _, _, texture in spec.patches if texture
        }
        regions += [
            Region("a texture object", ctypes.addressof(each), len(each), writable=False, residue=0)
            for each in objects.values()
        ]
        addresses, parameters = tuple(addresses_of(regions)), bytearray(spec.parameters)
        handles = iter(addresses[len(extents) :])
        for offset, region, delta, texture in spec.patches:
            value = addresses[region] + delta
            if isinstance(texture, TextureSpec):
                objects[offset].raw, value = _descriptor_of(texture).pack(value), next(handles)
            parameters[offset : offset + 8] = value.to_bytes(8, "little")
        if not isinstance(program := self._programs[spec.image], LoadedProgram):
            outcome, result = program.run(spec, bytes(parameters), regions, Checks(**checks))
            return CpuRun(outcome, addresses[: len(extents)], result)
        outcome = program.launch(
            spec.symbol, Shape(*spec.geometry), bytes(parameters), regions, checks=Checks(**checks), timeout=timeout
        )
        return CpuRun(outcome, addresses[: len(extents)])


def _descriptor_of(texture: TextureSpec) -> TextureDescriptor:
    return TextureDescriptor(
        texture.dtype,
        texture.channels,
        texture.extent,
        texture.filter,
        (texture.address, texture.address, texture.address),
        texture.normalized,
        texture.as_float,
        "linear_memory" if texture.fetch else "plain",
    )
