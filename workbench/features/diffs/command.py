"""`workbench.diff`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.api.handles.kernel import Kernel, Overloads, Template, instances_of, overloads_of
from workbench.api.handles.module import Module, compiled_of
from workbench.api.load.foreign_kernels import module_of, symbol_of
from workbench.errors import ArgumentError
from workbench.features.diffs.artifacts import artifact_of, artifacts_of_binary, base_name, toolchain_of
from workbench.features.diffs.comparison.changes import ASPECTS
from workbench.features.diffs.comparison.comparing import Side, compare
from workbench.features.diffs.comparison.pairing import kernel_names
from workbench.features.diffs.inputs import BuildSetup, read_side
from workbench.features.diffs.result import Diff
from workbench.features.diffs.snapshots import sass_of
from workbench.features.profiling import launched
from workbench.features.profiling.comparison import ProfileDiff, diff_profiles
from workbench.features.profiling.result import CountedProfile, Profile
from workbench.formats.kernels import LaunchResources, Resources, template_name
from workbench.formats.sass.disassembly import without_ptx_positions
from workbench.formats.snapshot import Artifact


def diff(old: Any, new: Any, *, only: str | Iterable[str] | None = None) -> Any:
    """Compare two modules, kernels, files, snapshots or folders of dumped files, or two profiles.

    only: what counts, of "source", "ptx", "sass" and "resources". The default is all that both sides have.
    """
    return diff_labelled(old, new, parse_aspects(only), ("old", "new"))


def diff_labelled(
    old: Any, new: Any, only: Sequence[str] | None, labels: Sequence[str], form: str = ""
) -> Diff | ProfileDiff:
    """Compares two values, and uses the labels to name those that have no path."""
    if any(isinstance(each, Profile | CountedProfile) for each in (old, new)):
        if only is not None:
            raise ArgumentError("`only` chooses among the parts of a build, so leave it out for profiles.")
        return diff_profiles(old, new, labels)
    setup = BuildSetup(assemble=needs_cubin(only))
    instances = [*_instances(old), *_instances(new)]
    read = [_side(value, label, instances, setup) for value, label in zip((old, new), labels, strict=True)]
    sides = _narrowed_to_foreign_kernels(read)
    if (sides[0].symbols is None) != (sides[1].symbols is None):
        raise ArgumentError(
            "One side is a kernel, and the other a whole module or file. Give two kernels, or two modules."
        )
    return diff_sides(replace(sides[0], form=form or sides[0].form), sides[1], only, _launch_notes(sides))


def diff_sides(old: Side, new: Side, only: Sequence[str] | None, notes: Sequence[str] = ()) -> Diff:
    comparison = compare(old, new, only, sass_of)
    return Diff(replace(comparison, notes=[*notes, *comparison.notes]))


def needs_cubin(only: Sequence[str] | None) -> bool:
    return only is None or "sass" in only or "resources" in only


def parse_aspects(words: str | Iterable[str] | None) -> list[str] | None:
    if words is None:
        return None
    items = [words] if isinstance(words, str) else words
    aspects = [aspect.strip().lower() for item in items for aspect in str(item).split(",")] or [""]
    if unknown := [aspect for aspect in aspects if aspect not in ASPECTS]:
        raise ArgumentError(f"{unknown[0]!r} is not something to compare. Choose from: {', '.join(ASPECTS)}.")
    return aspects


def _instances(value: Any) -> list[str]:
    """The template arguments that have been used, such as `<float, 256>`."""
    return [
        spelling[len(member.name) :]
        for member in overloads_of(value)
        if isinstance(member, Template)
        for spelling in instances_of(member).by_spelling
        if template_name(spelling) == member.name
    ]


def _side(value: Any, label: str, instances: Sequence[str], setup: BuildSetup) -> tuple[Side, str | None]:
    """The side, and its kernel's symbol if the value is another library's kernel."""
    if isinstance(value, str | os.PathLike):
        return read_side(_path(value), os.fspath(value), setup), None
    if isinstance(value, bytes | bytearray | memoryview):
        return Side(label, artifacts_of_binary(bytes(value), "bytes", None, assemble=setup.assemble)), None
    if isinstance(value, Kernel | Template | Overloads):
        return _side_of_kernels(value, label, instances), None
    if isinstance(value, launched.LaunchedKernel):
        return Side(label, [_artifact_of_launched(value)], symbols={value.symbol}), None
    module = value if isinstance(value, Module) else module_of(value, "compare", "a module, a kernel or a path")
    return Side(label, [artifact_of(compiled_of(module))]), None if module is value else symbol_of(value, module)


def _artifact_of_launched(kernel: launched.LaunchedKernel) -> Artifact:
    if compiled := launched.compiled_of(kernel):
        return artifact_of(compiled, whole=False)
    code = launched.code_of(kernel)
    resources = {each.symbol: each.resources for each in code.all_kernels}
    sass = without_ptx_positions(launched.sass_of(code))
    return Artifact(
        base_name(kernel.name), str(code.arch), toolchain_of(None, code.cubin), sass=sass, kernels=resources
    )


def _narrowed_to_foreign_kernels(read: Sequence[tuple[Side, str | None]]) -> list[Side]:
    """Another library's kernel stands for its whole module, unless it faces a kernel or nothing would pair by name."""
    sides = [side for side, _ in read]
    if not any(symbol for _, symbol in read):
        return sides
    old_names, new_names = ({name for each in side.artifacts for name in kernel_names(each)} for side in sides)
    if old_names & new_names and not any(side.symbols for side in sides):
        return sides
    chosen = [side.symbols or ({symbol} if symbol else set(_resources(side))) for side, symbol in read]
    if any(side.symbols is None and len(symbols) != 1 for side, symbols in zip(sides, chosen, strict=True)):
        return sides
    return [replace(side, symbols=symbols) for side, symbols in zip(sides, chosen, strict=True)]


def _resources(side: Side) -> dict[str, Resources]:
    return {symbol: each for artifact in side.artifacts for symbol, each in (artifact.kernels or {}).items()}


def _launch_notes(sides: Sequence[Side]) -> list[str]:
    """Where only one kernel fixes its launch, its figures cannot be compared, and would otherwise go unsaid."""
    notes = [
        f"{side.label} is launched with {each.threads} threads in a block and {each.dynamic_shared_bytes:,} B of "
        "dynamic shared memory. The other kernel leaves both to its launch."
        for side in sides
        for each in _resources(side).values()
        if side.symbols and isinstance(each, LaunchResources)
    ]
    return notes if len(notes) == 1 else []


def _path(value: str | os.PathLike[str]) -> Path:
    if isinstance(value, str) and any(mark in value for mark in "\n;\0"):
        raise ArgumentError("A string is taken as a path. Build source text with workbench.compile first.")
    return Path(os.path.expanduser(value))


def _side_of_kernels(value: Kernel | Template | Overloads, label: str, instances: Sequence[str]) -> Side:
    """A template stands for the instances that either side has built."""
    kernels = [member for member in overloads_of(value) if isinstance(member, Kernel)]
    for template in (member for member in overloads_of(value) if isinstance(member, Template)):
        kernels += [instances_of(template).get(template.name + arguments) for arguments in dict.fromkeys(instances)]
    if not kernels:
        raise ArgumentError(
            f"{value.name} is a template with no instance yet. Launch it, or call {value.name}.instance(...), first."
        )
    builds = {id(compiled_of(kernel)): compiled_of(kernel) for kernel in kernels}.values()
    artifacts = [artifact_of(compiled, whole=False) for compiled in builds]
    return Side(label, artifacts, symbols=frozenset(kernel.symbol for kernel in kernels))
