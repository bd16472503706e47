"""The paths that `snapshot` and `diff` are given. Sources and notebooks are built, and the rest is read."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.api.builds.building import build_module
from workbench.api.handles.module import compiled_of
from workbench.common.files import files_under, working_folder
from workbench.errors import ArgumentError, FormatError
from workbench.features.diffs.artifacts import (
    artifact_of,
    artifact_of_dump,
    artifacts_of_binary,
    base_name,
    unused_name,
)
from workbench.features.diffs.comparison.comparing import Side
from workbench.features.diffs.snapshots import is_snapshot, read_file, read_snapshot
from workbench.formats.arch import Arch
from workbench.formats.binaries.device_code import kind_of
from workbench.formats.snapshot import MANIFEST, SUFFIXES, Artifact
from workbench.formats.text import read_source

_CUDA = (".cu", ".cuh")
IN_A_FOLDER = (".cu", ".ptx", ".ipynb")


@dataclass(frozen=True)
class BuildSetup:
    """The target, options and links with which sources and notebooks are built for a diff or a snapshot."""

    arch: str | None = None
    options: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    assemble: bool = True  # False where PTX is all that will be compared
    # The caller supplies this, because a notebook's cells are parsed by the magics, which a feature cannot import.
    build_notebook: Callable[[Path, BuildSetup], list[Artifact]] | None = None

    def check_used(self, paths: Sequence[Path]) -> None:
        if (self.options or self.link) and not any(path.suffix.lower() in (*_CUDA, ".ipynb") for path in paths):
            given = " ".join([*self.options, *self.link])
            raise ArgumentError(f"No input is a .cu file or a notebook, so {given} would have no effect.")


def read_side(path: Path, label: str, setup: BuildSetup) -> Side:
    if not path.is_dir():
        return Side(label, _of_file(path, base_name(path.stem), setup))
    side = read_snapshot(path, label) if is_snapshot(path) else Side(label, _read_dump(path, label), "folder")
    return replace(side, artifacts=_for_target(side, setup))


def _for_target(side: Side, setup: BuildSetup) -> Sequence[Artifact]:
    if setup.arch is None:
        return side.artifacts
    arch = str(Arch.parse(setup.arch))
    if all(each.arch != arch for each in side.artifacts):
        raise ArgumentError(f"{side.label} holds nothing for {arch}. A folder is compared as it is, and never built.")
    return [each for each in side.artifacts if each.arch in (arch, None)]


def expand(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file, or snapshot, with its base name. A folder stands for the sources and notebooks in it."""
    names: dict[Path, str] = {}
    for path in paths:
        if not path.is_dir() or is_snapshot(path):
            names.setdefault(Path(os.path.abspath(path)), path.stem)
        elif inside := _files_under(path, IN_A_FOLDER):
            names |= {Path(os.path.abspath(each)): str(each.relative_to(path).with_suffix("")) for each in inside}
        else:
            raise ArgumentError(f"{path} has no file that ends in {', '.join(IN_A_FOLDER)}.")
    uses = Counter(names.values())
    for name in [name for name, times in uses.items() if times > 1]:
        sharing = [path for path in names if names[path] == name]
        names |= {path: os.path.relpath(path, os.path.commonpath(sharing)).replace(".", "-") for path in sharing}
    return {path: base_name(names[path]) for path in sorted(names)}


def read_all(inputs: dict[Path, str], setup: BuildSetup) -> list[Artifact]:
    def read() -> Iterator[Artifact]:
        for path, name in inputs.items():
            near = Path(os.path.relpath(path)) if path.is_relative_to(working_folder()) else path
            yield from read_side(near, str(near), setup).artifacts if path.is_dir() else _of_file(near, name, setup)

    artifacts: list[Artifact] = []
    for artifact in read():
        artifacts.append(replace(artifact, name=unused_name(artifact.name, (each.name for each in artifacts))))
    return artifacts


def _of_file(path: Path, name: str, setup: BuildSetup) -> list[Artifact]:
    if path.suffix.lower() in _CUDA:
        module = build_module(path, arch=setup.arch, options=setup.options, link=setup.link)
        return [artifact_of(compiled_of(module), name)]
    if path.suffix == ".sass":
        return [_read_dumped(name, [path])]
    if path.suffix != ".ipynb":
        arch = Arch.parse(setup.arch) if setup.arch else None
        return artifacts_of_binary(path, name, arch, assemble=setup.assemble)
    if setup.build_notebook is None:
        raise ArgumentError(f"{path} is a notebook. Compare notebooks in a terminal: workbench diff OLD NEW")
    return [replace(each, name=f"{name}.{each.name}") for each in setup.build_notebook(path, setup)]


def _files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return sorted(path for path in files_under(folder, skips=is_snapshot) if path.suffix in suffixes)


def _read_dump(folder: Path, label: str) -> list[Artifact]:
    """Files that share a name are one build, also where they are sorted into cuda/ and ptx/."""
    paths = _files_under(folder, SUFFIXES.values())
    if not paths:
        raise ArgumentError(f"{label} has no {MANIFEST}, and no file that ends in {', '.join(SUFFIXES.values())}.")
    repeated = {Path(name).stem for name, times in Counter(path.name for path in paths).items() if times > 1}
    builds: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        place = [part for part in path.relative_to(folder).parent.parts if part not in ("cuda", "ptx", "sass", "cubin")]
        name = "/".join([*place, path.stem]) if path.stem in repeated else path.stem
        clashes = any(other.suffix == path.suffix for other in builds[name])
        builds[str(path.relative_to(folder).with_suffix("")) if clashes else name].append(path)
    return [_read_dumped(name, files) for name, files in builds.items()]


def _read_dumped(name: str, paths: Sequence[Path]) -> Artifact:
    texts = {path.suffix: read_source(path) for path in paths if path.suffix != ".cubin"}
    cubin = next((read_file(path) for path in paths if path.suffix == ".cubin"), None)
    for path in paths:
        head = cubin if path.suffix == ".cubin" else texts[path.suffix].encode()
        if path.suffix in (".ptx", ".cubin") and kind_of(head or b"") != path.suffix[1:]:
            raise FormatError(f"{path} is not a valid {path.suffix} file. It may have been cut short.")
        if path.suffix == ".sass" and not any(mark in texts[".sass"] for mark in (".text.", "Function : ")):
            if cubin is None:
                raise FormatError(f"{path} is not what nvdisasm or cuobjdump prints. Put its .cubin beside it.")
            del texts[".sass"]
    try:
        return artifact_of_dump(name, texts.get(".cu"), texts.get(".ptx"), texts.get(".sass"), cubin)
    except FormatError as error:
        raise FormatError(f"{paths[0].with_suffix('.cubin')}: {error}") from None
