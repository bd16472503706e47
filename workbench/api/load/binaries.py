"""Opens a compiled file, for the command line, the inspector and `workbench.load`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeGuard

from workbench.common.wording import some_of
from workbench.errors import ArgumentError, FormatError, UnknownNameError
from workbench.formats.binaries.binary import Binary, Group, read_binary
from workbench.formats.binaries.binary_data import Bytes, Damage, open_bytes
from workbench.formats.listing import collector_paused
from workbench.views.layout import Layout
from workbench.views.printable import printable

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


def is_source_file(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith((".cu", ".cuh"))


@collector_paused()
def open_layout(source: Source, bundle: str | int | None = None) -> Layout:
    """A damaged file opens, with the parts that could be read. The caller raises its `damage_errors`."""
    data: Bytes
    if isinstance(source, bytes | bytearray | memoryview):
        label, data = "bytes", bytes(source)
    elif isinstance(source, str) and (source.count("\n") > 1 or "\0" in source):
        raise ArgumentError("A string is taken as a path. Build source text with workbench.compile, or pass bytes.")
    elif isinstance(source, str | os.PathLike):
        label, data = os.fspath(source), open_bytes(Path(os.path.expanduser(source)))
    else:
        raise ArgumentError(f"Give a file's path or its bytes, not {type(source).__name__}.")
    try:
        binary = read_binary(data, Path(label).name)
    except FormatError as error:
        raise named(error, label) from None
    return Layout(label, binary, binary.groups if bundle is None else _chosen(binary, label, bundle))


def named(error: FormatError, label: str) -> FormatError:
    """The same error with the file's name in front, and its field and offset as attributes."""
    result = FormatError(printable(f"{label}: {error}"))
    if isinstance(damage := error.args[0], Damage):
        result.field, result.offset = damage.field, damage.offset
    return result


@contextlib.contextmanager
def undamaged(layout: Layout) -> Iterator[None]:
    """Refuses a damaged file, and puts its name in front of any damage that is found later."""
    if errors := damage_errors(layout):
        raise errors[0]
    try:
        yield
    except FormatError as error:
        raise named(error, layout.label) from None


def damage_errors(layout: Layout) -> list[FormatError]:
    return [named(FormatError(damage), layout.label) for damage in layout.binary.damage]


def _chosen(binary: Binary, label: str, bundle: str | int) -> Sequence[Group]:
    groups = binary.groups
    if found := [group for group in groups if group.name == bundle]:
        return found
    if str(bundle).isdecimal() and len(str(bundle)) < 20 and int(bundle) < len(groups):
        return [groups[int(bundle)]]
    if binary.damage:
        raise named(FormatError(binary.damage[0]), label)
    names = some_of([group.name for group in groups]) or "none"
    raise UnknownNameError(printable(f"{label} has no bundle {bundle!r}. It has: {names}."))
