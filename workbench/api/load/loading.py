"""`workbench.load`: chooses a bundle, then its best payload for the target."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path

from workbench.api.builds import building
from workbench.api.code.compiled import Compiled, LoadedFile
from workbench.api.environment import current_gpu, current_toolchain
from workbench.api.handles.module import Module
from workbench.api.load import materializing
from workbench.api.load.binaries import Source, is_source_file, open_layout, undamaged
from workbench.api.load.payload_choice import Candidate, nothing_for, ranked
from workbench.common.wording import some_of
from workbench.engine.toolkit import nvrtc_library
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import ArgumentError, CompileError, FormatError, NoDeviceError
from workbench.formats.arch import Arch
from workbench.formats.binaries.binary import Group
from workbench.formats.binaries.binary_data import Bytes
from workbench.formats.binaries.device_code import definitions
from workbench.formats.binaries.oxart import Bundle
from workbench.formats.binaries.payloads import TITLES
from workbench.runtime.executors.choosing import start_worker
from workbench.views.layout import Layout
from workbench.views.printable import printable


def load(source: Source, *, arch: str | int | None = None, bundle: str | int | None = None) -> Module:
    """Make a module from a compiled file, or from its bytes. Only running it needs a GPU.

    arch: such as "sm_90". The default is the current GPU's, or the file's own if there is none.
    bundle: which one, by name or by position from 0, if the file holds several.
    """
    if is_source_file(source):
        return building.compile(Path(os.path.expanduser(source)), arch=arch)
    started = time.perf_counter()
    wanted = building.named_arch(arch)
    layout = open_layout(source, bundle)
    with undamaged(layout):
        return _load(layout, _the_group(layout), wanted, started)


def _the_group(layout: Layout) -> Group:
    groups = layout.groups
    if not groups:
        raise FormatError("It holds no device code: no .oxart section, and no fatbin.")
    if len(groups) > 1:
        # nvcc gives a program a fatbin with no kernels, for its device link.
        with_kernels = (group for group in groups if _may_have_kernels(group, layout.binary.data))
        groups = list(itertools.islice(with_kernels, 2)) or groups
    if len(groups) > 1:
        positions = {id(group): index for index, group in enumerate(layout.binary.groups)}
        names = some_of([f"{group.name} ({positions[id(group)]})" for group in layout.groups])
        raise ArgumentError(printable(f"{layout.label} holds {names}. Choose one by name or position, with bundle=."))
    return groups[0]


def _may_have_kernels(group: Group, data: Bytes) -> bool:
    if isinstance(group, Bundle):
        return True
    found = (definitions(each.kind, each.read(data)) if each.readable else None for each in group.payloads)
    return any(symbols is None or "kernel" in symbols.values() for symbols in found)


def _load(layout: Layout, group: Group, wanted: Arch | None, started: float) -> Module:
    data, toolchain, gpu = layout.binary.data, current_toolchain(), current_gpu()
    start_worker()
    name = printable(group.name if isinstance(group, Bundle) else Path(layout.label).name)
    if not group.payloads:
        raise FormatError(f"{name} has no payload.")
    readable = [payload for payload in group.payloads if payload.readable] or group.payloads
    candidates = [materializing.candidate_of(payload, group, data) for payload in readable]
    arch = wanted or (gpu.arch if gpu else own_target(candidates, toolchain))
    choices = ranked(candidates, arch)
    if not choices:
        if wanted or not gpu:
            raise ArgumentError(f"{name} {nothing_for(candidates, str(arch))}. Choose another arch.")
        raise NoDeviceError(
            f"{name} {nothing_for(candidates, f'this {gpu.name}')}, which is {arch}. "
            f"Build it for {arch}. To inspect it without running it, pass one of its own targets as arch."
        )
    notes: list[str] = []
    for choice in choices:
        label = printable(choice.payload.name) or name
        try:
            built, types = materializing.materialize(
                choice.payload, group, data, choice.built_for(arch), toolchain, label
            )
            break
        except CompileError as error:
            if "Unsupported .version" not in error.log or choice is choices[-1]:
                raise
            notes.append(f"{label} needs a newer toolkit than CUDA {toolchain.version}, and was passed over.")
    materializing.require_entries(built, choice.payload, group, label)
    ptx = next((each.payload for each in choices if each.payload.kind == "ptx"), None)  # which the CPU can run
    loaded_file = LoadedFile(
        types,
        {p.kind: p.read(data) for p in group.payloads if p is choice.payload or p is ptx or isinstance(group, Bundle)},
        *((group.entries, group.options) if isinstance(group, Bundle) else ()),
    )
    reason = None if wanted else f"this GPU is {gpu.arch}" if gpu else "there is no GPU to choose by"
    seconds, origin = time.perf_counter() - started, f"the {TITLES[choice.payload.kind]} of {name}"
    compiled = Compiled(built, toolchain, label, loaded_file=loaded_file)
    return Module(compiled, compiled.summary(reason, seconds, notes=tuple(notes), loaded_from=origin))


def own_target(candidates: Sequence[Candidate], toolchain: Toolchain) -> Arch:
    """Chooses a target when there is no GPU: the default if one of several payloads runs on it, else the newest."""
    targets = {candidate.target for candidate in candidates if candidate.target}
    if not targets or (len(targets) > 1 and ranked(candidates, building.DEFAULT_ARCH)):
        return building.DEFAULT_ARCH
    if any(candidate.payload.kind == "cubin" for candidate in candidates):
        return max(targets)
    return max(*targets, Arch(min(nvrtc_library.load(toolchain).architectures())))
