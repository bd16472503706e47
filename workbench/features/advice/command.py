"""`workbench.advise`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.analysis.code import Code
from workbench.api.builds.building import named_arch
from workbench.api.code.rebuilding import code_of
from workbench.api.environment import current_gpu, current_toolchain
from workbench.api.handles.display import inspection_of
from workbench.api.handles.kernel import Kernel, Overloads, Template, info_of, instances_of, overloads_of
from workbench.api.handles.module import Module, compiled_of, members_of
from workbench.api.launches.launch import Launch, call_of
from workbench.api.load import materializing
from workbench.api.load.binaries import is_source_file, open_layout, undamaged
from workbench.api.load.foreign_kernels import module_of
from workbench.api.load.loading import load, own_target
from workbench.api.load.payload_choice import nothing_for, ranked
from workbench.errors import ArgumentError
from workbench.features.advice import omissions
from workbench.features.advice.choosing import Names, choose_analyses, choose_kernels
from workbench.features.advice.findings import Finding
from workbench.features.advice.running import caveats_of, findings_for
from workbench.features.advice.view import Advice
from workbench.features.inspector.binary_inspector import BinaryInspector, layout_of
from workbench.features.inspector.result import Inspector, subject_of
from workbench.formats.kernels import KernelInfo
from workbench.views.layout import Layout
from workbench.views.printable import printable


class _Build(NamedTuple):
    code: Code
    kernels: Sequence[KernelInfo]


def advise(x: Any, *, kernels: Names = None, analyses: Names = None, arch: str | int | None = None) -> Advice:
    """Find what slows these kernels down, by analysing their SASS. It needs no GPU.

    x: a module, a kernel, a template, a bound launch, a file, or a kernel of Numba, CuPy or Triton.
    kernels, analyses: names, as "a,b" or ["a", "b"]. The default is all of them.
    arch: for a file, the target to analyse. The default is this GPU's if the file has code for it, or else its own.
    """
    chosen = choose_analyses(analyses)
    label, builds, notes = _open(x, arch)
    available = [kernel for build in builds for kernel in build.kernels]
    if not available:
        raise ArgumentError(" ".join([f"{label} has no built kernel to advise on.", *notes]))
    wanted = {kernel.symbol for kernel in choose_kernels(available, kernels)}
    geometry = call_of(x).shape.geometry if isinstance(x, Launch) else None
    block, shared_bytes = (geometry.block, geometry.shared_bytes) if geometry else (None, 0)
    findings: list[Finding] = []
    analysed: list[KernelInfo] = []
    unfollowed: list[str] = []
    targets, notes = [], [note for note in notes if kernels is None or note.startswith(omissions.LEFT_OUT)]
    for code, its_kernels in builds:
        if these := [kernel for kernel in its_kernels if kernel.symbol in wanted]:
            findings += findings_for(code, these, chosen, block=block, shared_bytes=shared_bytes, unfollowed=unfollowed)
            wanted -= {kernel.symbol for kernel in these}
            analysed += these
            targets.append(str(code.arch))
            notes += caveats_of(code)
    notes += omissions.of_addresses(unfollowed)
    names = tuple(analysis.name for analysis in chosen)
    return Advice(
        label, ", ".join(dict.fromkeys(targets)), tuple(analysed), names, tuple(findings), tuple(dict.fromkeys(notes))
    )


def _open(x: Any, arch: str | int | None) -> tuple[str, list[_Build], list[str]]:
    """Gives a label for `x`, its builds, and notes on the kernels that are left out."""
    if is_source_file(x):
        return _open(load(x, arch=arch), None)
    if isinstance(x, BinaryInspector | str | os.PathLike | bytes | bytearray | memoryview):
        layout = layout_of(x) if isinstance(x, BinaryInspector) else open_layout(x)
        with undamaged(layout):
            return layout.label, *_in_file(layout, arch)
    if arch is not None:
        raise ArgumentError(
            "`arch` chooses among the targets in a binary file. This code is built already, for one target. "
            "Leave `arch` out, or build the code again for that target."
        )
    if isinstance(x, Inspector):
        code, symbol = subject_of(x)
        kernels = [kernel for kernel in code.all_kernels if symbol in (None, kernel.symbol)]
        return code.label, [_Build(code, kernels)], list(code.caveats())
    if isinstance(x, Launch):
        return _open(x.kernel, None)
    if isinstance(x, Module):
        return compiled_of(x).label, *_built(list(members_of(x).handles.values()))
    if isinstance(x, Kernel | Template | Overloads):
        return x.name, *_built([x])
    return _open(module_of(x, "advise on", "a module, a kernel, a bound launch or a path"), None)


def _built(handles: list[Any]) -> tuple[list[_Build], list[str]]:
    """Groups the kernels by build, since a template instance that was built on first use has its own cubin."""
    by_build: dict[int, list[Kernel]] = {}
    notes = []
    for handle in (each for one in handles for each in overloads_of(one)):
        kernels: list[Any] = [handle]
        if isinstance(handle, Template):
            kernels = instances_of(handle).built_of(handle.name)
        if not kernels:
            notes.append(f"The template {handle.name} has no instance yet. Launch it, or call its .instance(...).")
        for kernel in kernels:
            by_build.setdefault(id(compiled_of(kernel)), []).append(kernel)
    builds = [_Build(inspection_of(group[0]).code(), list(map(info_of, group))) for group in by_build.values()]
    return builds, notes


def _in_file(layout: Layout, arch: str | int | None) -> tuple[list[_Build], list[str]]:
    """Gives the code of the payload that would run, from each bundle or fatbin, and notes on what is left out."""
    data, toolchain, gpu = layout.binary.data, current_toolchain(), current_gpu()
    wanted = named_arch(arch)
    every = [
        (group, [materializing.candidate_of(each, group, data) for each in group.payloads if each.readable])
        for group in layout.groups
    ]
    groups, notes = [each for each in every if each[1]], omissions.of_payloads(every, wanted)
    if wanted and groups and not any(ranked(candidates, wanted) for _, candidates in groups):
        held = (each for _, candidates in groups for each in candidates)
        error = f"{layout.label} {nothing_for(held, str(wanted))}. Choose another arch."
        raise ArgumentError(" ".join([error, *omissions.of_payloads(every, None)]))
    builds = []
    for group, candidates in groups:
        target = wanted or (gpu.arch if gpu and ranked(candidates, gpu.arch) else own_target(candidates, toolchain))
        for choice in ranked(candidates, target)[:1]:
            label = printable(choice.payload.name) or layout.label
            built = materializing.materialize(choice.payload, group, data, choice.built_for(target), toolchain, label)
            code = code_of(built[0], toolchain, label)
            builds.append(_Build(code, code.all_kernels))
    return builds, notes
