"""A build as a snapshot keeps it, and the snapshot's manifest. docs/reference/formats.md describes the format."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from workbench.errors import FormatError
from workbench.formats.kernels import Resources
from workbench.formats.text import decode, normalize

MANIFEST = "manifest.json"
FORMAT, VERSION = "kernel-workbench-snapshot", 1
SUFFIXES = {"source": ".cu", "ptx": ".ptx", "sass": ".sass", "cubin": ".cubin"}

Entry = dict[str, Any]

_INSIDE = re.compile(r"(?:headers/)?[^/\\\0.][^/\\\0]*")


@dataclass(frozen=True, eq=False)
class Artifact:
    """One build. A field is None if it is unknown or absent."""

    name: str
    arch: str | None = None
    toolchain: str | None = None
    compiler: str | None = None  # None where it was not built here, so that its options are unknown too
    options: tuple[str, ...] = ()
    source: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    ptx: str | None = field(default=None, repr=False)
    sass: str | None = field(default=None, repr=False)
    cubin: bytes | None = field(default=None, repr=False)
    kernels: Mapping[str, Resources] | None = field(default=None, repr=False)  # by symbol
    notes: tuple[str, ...] = ()


def encode(artifact: Artifact) -> tuple[Entry, dict[str, bytes]]:
    """Its entry in the manifest, and its files."""
    names = {part: artifact.name + suffix for part, suffix in SUFFIXES.items() if getattr(artifact, part) is not None}
    files = {
        name: artifact.cubin if part == "cubin" else getattr(artifact, part).encode() for part, name in names.items()
    }
    headers = {}
    for label, text in sorted((artifact.headers or {}).items()):
        headers[label] = f"headers/{hashlib.sha256(text.encode()).hexdigest()[:16]}.h"
        files[headers[label]] = text.encode()
    kernels = artifact.kernels
    entry = {
        **{name: getattr(artifact, name) for name in ("name", "arch", "toolchain", "compiler")},
        "options": list(artifact.options),
        "files": names,
        "headers": None if artifact.headers is None else headers,
        "kernels": None if kernels is None else {symbol: _figures(kernels[symbol]) for symbol in sorted(kernels)},
        "notes": list(artifact.notes),
    }
    return entry, {name: data or b"" for name, data in files.items()}


def write_manifest(entries: Iterable[Entry]) -> bytes:
    builds = sorted(entries, key=lambda entry: entry["name"])
    text = json.dumps({"format": FORMAT, "version": VERSION, "builds": builds}, indent=1, ensure_ascii=False)
    return f"{text}\n".encode(errors="replace")


def is_manifest(data: bytes) -> bool:
    """Another tool's folder may hold a manifest.json of its own."""
    return FORMAT in decode(data)


def read_manifest(data: bytes) -> list[Entry]:
    """Keys that this version does not know are ignored."""
    try:
        manifest = json.loads(decode(data))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"It is not valid JSON: {error}.") from None
    if _field(manifest, "format", str) != FORMAT:
        raise FormatError(f"Its format is not {FORMAT}.")
    if (version := _field(manifest, "version", int)) != VERSION:
        raise FormatError(
            f"It has version {version}, and this workbench reads version {VERSION}. Upgrade the workbench."
        )
    entries: list[Entry] = _field(manifest, "builds", list)
    for entry in entries:
        _check(entry)
    return entries


def _field(owner: Any, key: str, kind: Any) -> Any:
    value = owner.get(key) if isinstance(owner, dict) else ...
    if not isinstance(value, kind) or isinstance(value, bool):
        raise FormatError(f"Its field {key!r} is missing, or of the wrong type.")
    return value


def _check(entry: Entry) -> None:
    _field(entry, "name", str)
    for key in ("arch", "toolchain", "compiler"):
        _field(entry, key, str | None)
    for key in ("options", "notes"):
        for item in _field(entry, key, list | None) or ():
            _field({key: item}, key, str)
    _field(entry, "files", dict)
    _field(entry, "headers", dict | None)
    for name in files_of(entry):
        if not isinstance(name, str) or not _INSIDE.fullmatch(name):
            raise FormatError(f"It lists the file {name!r}, which is not inside the snapshot.")
    for figures in (_field(entry, "kernels", dict | None) or {}).values():
        for each in fields(Resources):
            _field(figures, each.name, int | None if each.name == "spill_bytes" else int)


def files_of(entry: Entry) -> list[str]:
    return [*entry["files"].values(), *(entry.get("headers") or {}).values()]


def decode_entry(entry: Entry, read: Callable[[str], bytes]) -> Artifact:
    def text(name: str | None) -> str | None:
        return None if name is None else normalize(decode(read(name)))

    files, headers, kernels = entry["files"], entry.get("headers"), entry.get("kernels")
    return Artifact(
        entry["name"],
        entry.get("arch"),
        entry.get("toolchain"),
        entry.get("compiler"),
        tuple(entry.get("options") or ()),
        text(files.get("source")),
        None if headers is None else {label: text(name) or "" for label, name in headers.items()},
        text(files.get("ptx")),
        text(files.get("sass")),
        read(files["cubin"]) if "cubin" in files else None,
        None if kernels is None else {symbol: _resources(figures) for symbol, figures in kernels.items()},
        tuple(entry.get("notes") or ()),
    )


def _figures(resources: Resources) -> dict[str, Any]:
    return {each.name: getattr(resources, each.name) for each in fields(Resources)}


def _resources(figures: dict[str, Any]) -> Resources:
    return Resources(figures["registers"], figures["shared_bytes"], figures["stack_bytes"], figures.get("spill_bytes"))
