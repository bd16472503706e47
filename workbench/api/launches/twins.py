"""Builds a kernel's checked twin on its first checked launch, or says why the plain code runs instead."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from workbench.api.code.compiled import Compiled
from workbench.api.launches.checked import CheckedLaunch
from workbench.api.launches.twin_builds import assembled
from workbench.common.notices import notify
from workbench.errors import Error
from workbench.formats.binaries.cubin import read_cubin
from workbench.formats.cpp import cpptypes
from workbench.formats.kernels import KernelInfo
from workbench.interpreter.positions import Positions
from workbench.runtime.arguments.packing import Reference
from workbench.runtime.bounds import schedule
from workbench.runtime.bounds.checks import Check
from workbench.runtime.bounds.fusion import rounds_alike
from workbench.runtime.bounds.storage import storage_of
from workbench.runtime.bounds.twin import stores_own_addresses
from workbench.runtime.bounds.waits import Wait
from workbench.runtime.executors.protocol import PreparedLaunch
from workbench.runtime.model.image import Image, PtxText
from workbench.runtime.model.occupancy import Demand, occupancy
from workbench.runtime.model.spec import BoundsSpec, Extent
from workbench.runtime.model.target_limits import nearest_known


class _Built(NamedTuple):
    image: Image
    checks: list[Check]
    waits: list[Wait]
    positions: Positions
    registers: int


def checked_launch(compiled: Compiled, launch: PreparedLaunch) -> CheckedLaunch | None:
    kernel, pointers = launch.function, _pointers(launch)
    assert isinstance(kernel, KernelInfo)
    twins, key = compiled.twins, (kernel.symbol, tuple(pointers))
    if key not in twins:
        try:
            twins[key] = _build(compiled, kernel, list(pointers))
        except Error as error:
            twins[key] = str(error)
    twin: _Built | str = twins[key]  # a string says why there is none
    if isinstance(twin, _Built) and not _fits(twin, kernel, launch):
        twin = f"With the checks, it needs {twin.registers} registers, which is too many for this launch's shape."
    if isinstance(twin, str):
        if (notice := f"{kernel.name} runs without bounds checks. {twin}") not in compiled.notices_shown:
            compiled.notices_shown.add(notice)
            notify(notice)
        return None
    bounds = BoundsSpec(
        tuple(each and _extent(launch, each) for each in pointers.values()), len(twin.checks), bool(twin.waits)
    )
    own = replace(launch, image=twin.image, spec=launch.spec._replace(image=twin.image.number, bounds=bounds))
    parameters = {each.offset: each.name or "a pointer" for each in kernel.parameters}
    names = [each.name if each else parameters[offset] for offset, each in pointers.items()]
    return CheckedLaunch(own, names, twin.checks, twin.waits, twin.positions, compiled, launch.image.ptx()[0].path)


def _pointers(launch: PreparedLaunch) -> dict[int, Reference | None]:
    """The array arguments and the null pointers, by their offsets in the parameters."""
    data, references = launch.spec.parameters, {each.offset: each for each in launch.arguments.references}
    nulls = {
        each.offset: None
        for each in launch.function.parameters
        if isinstance(each.ctype, cpptypes.Pointer) and not any(data[each.offset : each.offset + 8])
    }
    return {offset: each for offset, each in sorted((nulls | references).items()) if not (each and each.descriptor)}


def _extent(launch: PreparedLaunch, reference: Reference) -> Extent:
    index = next(region for offset, region, _, _ in launch.spec.patches if offset == reference.offset)
    region, (start, stop) = launch.regions[index], storage_of(reference.view)
    return Extent(index, region.size, (start - region.start, stop - start))


def _build(compiled: Compiled, kernel: KernelInfo, offsets: list[int]) -> _Built | str:
    image, texts = compiled.image, compiled.image.ptx()
    if len(texts) != 1:
        return "It was linked from several pieces of machine code." if texts else "It has no PTX."
    starts = [each.offset for each in kernel.parameters]
    places = [max((i, offset - start) for i, start in enumerate(starts) if start <= offset) for offset in offsets]
    schedule.note_twin(arrays := schedule.Arrays(kernel.name.rpartition("::")[2], kernel.symbol, tuple(places)))
    if not (built := assembled(texts[0].text, arrays, compiled.build.request, image.arch, compiled.toolchain)):
        return "It has no PTX."
    module, (ptx, checks, waits, functions, has_function_pointers), log, cubin = built
    if not cubin:
        return f"ptxas refused the checked code: {log.strip().splitlines()[0]}"
    if not compiled.build.request.options.debug and not rounds_alike(functions, kernel.symbol, image.cubin, cubin):
        return "The checks might change which products are fused with sums, and so the last bits of its results."
    contents = read_cubin(cubin)
    kept = {each.symbol for each in contents.variables}
    variables = tuple(each for each in image.variables if each.symbol in kept)
    if (
        has_function_pointers
        or any(each.relocated for each in variables)
        or (variables and stores_own_addresses(module))
    ):
        return "It may use pointers to its module's variables or functions, which a checked copy would not share."
    twin = Image(
        cubin, lambda: (PtxText(ptx),), image.arch, variables, image.store, image.prints, image.asserts, image.label
    )
    return _Built(twin, checks, waits, Positions(module), contents.entries[0].registers)


def _fits(twin: _Built, kernel: KernelInfo, launch: PreparedLaunch) -> bool:
    """A cooperative grid may be sized to fill the GPU, so it needs room for as many blocks as the plain kernel has."""
    geometry, arch = launch.spec.geometry, nearest_known(launch.image.arch)
    plain, checked = (
        occupancy(Demand(registers, 0), arch, math.prod(geometry.block)).blocks
        for registers in (kernel.resources.registers, twin.registers)
    )
    return checked >= (plain if geometry.cooperative else min(plain, 1))
