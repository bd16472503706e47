"""Reads and writes snapshot folders."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.api.code.compiled import Compiled
from workbench.api.environment import current_toolchain
from workbench.common.files import replace_file
from workbench.common.wording import some_of
from workbench.engine.compilers.disassembler import disassemble
from workbench.errors import ArgumentError, FormatError
from workbench.features.diffs.artifacts import artifact_of, unused_name
from workbench.features.diffs.comparison.comparing import Side
from workbench.formats import snapshot
from workbench.formats.snapshot import MANIFEST, Artifact, Entry
from workbench.process.tools import side_by_side


def sass_of(cubin: bytes) -> str:
    return disassemble(cubin, current_toolchain())


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():  # a pipe could block
            raise ArgumentError(f"Cannot read {path}: it is not a plain file.")
        return path.read_bytes()
    except OSError as error:
        raise ArgumentError(f"Cannot read {path}: {error.strerror}.") from None


def is_snapshot(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and snapshot.is_manifest(read_file(folder / MANIFEST))


def _entries(folder: Path) -> list[Entry]:
    try:
        return snapshot.read_manifest(read_file(folder / MANIFEST))
    except FormatError as error:
        raise FormatError(f"{folder / MANIFEST}: {error}") from None


def read_snapshot(folder: Path, label: str) -> Side:
    entries = _entries(folder)
    if missing := [name for entry in entries for name in snapshot.files_of(entry) if not (folder / name).is_file()]:
        raise FormatError(f"{label} lacks {some_of(missing)}, which its manifest lists. Take the snapshot again.")
    artifacts = []
    for entry in entries:
        try:
            artifacts.append(snapshot.decode_entry(entry, lambda name: read_file(folder / name)))
        except FormatError as error:
            raise FormatError(f"{label}, build {entry['name']}: {error}") from None
    return Side(label, artifacts, "snapshot")


def _with_sass(artifact: Artifact) -> Artifact:
    return replace(artifact, sass=sass_of(artifact.cubin)) if artifact.cubin and artifact.sass is None else artifact


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[list[Entry]]:
    """Locks the folder against other threads and processes, and gives the entries of its snapshot."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise ArgumentError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield _entries(folder) if is_snapshot(folder) else []
    finally:
        os.close(descriptor)


def _store(folder: Path, before: list[Entry], kept: list[Entry], artifacts: Sequence[Artifact]) -> list[Entry]:
    """Only files that a manifest lists are ever replaced or removed."""
    encoded = [snapshot.encode(artifact) for artifact in artifacts]
    entries = [*kept, *(entry for entry, _ in encoded)]
    files = {name: data for _, own in encoded for name, data in own.items()}
    ours = {name for entry in before for name in snapshot.files_of(entry)}
    if is_snapshot(folder):  # a write that was cut off leaves files that no manifest lists yet
        ours |= {MANIFEST} | {
            n for n in files.keys() - ours if (folder / n).is_file() and read_file(folder / n) == files[n]
        }
    if others := [name for name in [*files, MANIFEST] if name not in ours and os.path.lexists(folder / name)]:
        raise ArgumentError(f"{folder} holds {some_of(others)}, which no snapshot wrote. Choose another folder.")
    if MANIFEST not in ours:
        replace_file(folder / MANIFEST, snapshot.write_manifest([]))
    for name, data in files.items():
        with contextlib.suppress(OSError):  # writing will say why
            (folder / name).parent.mkdir(exist_ok=True)
        replace_file(folder / name, data)
    replace_file(folder / MANIFEST, snapshot.write_manifest(entries))
    for name in ours - {MANIFEST} - {name for entry in entries for name in snapshot.files_of(entry)}:
        (folder / name).unlink(missing_ok=True)
    return entries


def write_snapshot(folder: Path, artifacts: Sequence[Artifact]) -> list[Entry]:
    """Writes a snapshot, which replaces the one that is in the folder."""
    complete = side_by_side([functools.partial(_with_sass, each) for each in artifacts])
    with _held(folder) as before:
        return _store(folder, before, [], complete)


def dump(compiled: Compiled, folder: Path) -> None:
    """Adds a build to the snapshot in the folder, unless it is there."""
    artifact = _with_sass(artifact_of(compiled))
    with _held(folder) as before:
        for entry in before:
            if entry["name"].partition("+")[0] == artifact.name:
                again, files = snapshot.encode(replace(artifact, name=entry["name"]))
                if again == entry and all((folder / n).is_file() and read_file(folder / n) == files[n] for n in files):
                    return
        name = unused_name(artifact.name, (entry["name"] for entry in before))
        _store(folder, before, before, [replace(artifact, name=name)])
