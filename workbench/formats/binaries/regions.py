"""A binary as a tree of byte ranges, down to single fields. Each level is made when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from workbench.common.wording import count
from workbench.formats.binaries import archive, elf, fatbin, oxart
from workbench.formats.binaries.binary import Binary, Group, Part, Span
from workbench.formats.binaries.binary_data import Bytes, Record, skip_zeros
from workbench.formats.binaries.fatbin import Fatbin, Image
from workbench.formats.binaries.oxart import Bundle
from workbench.formats.binaries.payloads import TITLES, Payload

CONTAINERS = {"raw": ".oxart bundles", "elf": "ELF file", "archive": "archive", "fatbin": "fatbin", **TITLES}
_ELF_TYPES = {1: "relocatable object", 2: "executable", 3: "shared library or position-independent executable"}
_MACHINES = {62: "x86-64", 183: "AArch64", elf.EM_CUDA: "CUDA"}
_MEANINGS: dict[Record, Mapping[str, Callable[[int], str | None]]] = {
    oxart.HEADER: {"options": oxart.describe_options},
    oxart.PAYLOAD: {"kind": oxart.PAYLOAD_KINDS.get},
    oxart.ENTRY: {"kind": oxart.ENTRY_KINDS.get, "flags": lambda flags: "has metadata" if flags & 1 else "no metadata"},
    fatbin.IMAGE: {"kind": fatbin.KINDS.get, "architecture": "sm_{}".format, "flags": hex},
    elf.HEADER: {"type": _ELF_TYPES.get, "machine": _MACHINES.get, "OS ABI": {3: "GNU"}.get, "flags": hex},
}


class Region(NamedTuple):
    role: str  # file, member, section, device, table, bundle, fatbin, header, record, field, name, payload, padding
    name: str
    offset: int
    length: int
    value: str = ""  # what its bytes mean
    parts: Callable[[], Iterable[Region]] | None = None
    payload: Payload | None = None
    group: Group | None = None

    def holds(self, offset: int) -> bool:
        return 0 <= offset - self.offset < self.length


def children(region: Region, data: Bytes) -> list[Region]:
    """A region's parts in file order, with the gaps as regions too. A bundle's parts may overlap."""
    if region.parts is None:
        return []
    found, covered = [], region.offset
    end = region.offset + region.length
    for part in sorted((part for part in region.parts() if part.length), key=lambda part: part.offset):
        if part.offset > covered:
            found.append(_gap(data, covered, part.offset))
        found.append(part)
        covered = max(covered, part.offset + part.length)
    return [*found, _gap(data, covered, end)] if covered < end else found


def _gap(data: Bytes, start: int, end: int) -> Region:
    if skip_zeros(data, start, end) == end:
        return Region("padding", "padding", start, end - start)
    return Region("unread", "other bytes", start, end - start)


def root_of(binary: Binary) -> Region:
    whole, data = binary.whole, binary.data
    if whole.container != "archive":
        return _part(data, whole, "file")

    def members() -> Iterator[Region]:
        yield Region("header", "magic", 0, len(archive.MAGIC), repr(archive.MAGIC.decode()))
        for member in binary.members:
            yield _record(data, archive.HEADER, member.header, member.offset, "header")
            yield _part(data, member, "member")

    return Region("file", whole.name, 0, whole.length, "archive", members)


def _part(data: Bytes, part: Part, role: str) -> Region:
    def parts() -> Iterator[Region]:
        if part.container in ("elf", "cubin"):
            yield _record(data, elf.HEADER, part.offset, part.offset + part.length, "header")
            yield from (_span(data, span) for span in part.spans)
        if part.container != "cubin":
            yield from (_group(data, group) for group in part.groups)

    region = Region(role, part.name, part.offset, part.length, CONTAINERS.get(part.container, ""))
    if part.container in TITLES:
        group = part.groups[0]
        region = region._replace(value=describe_payload(group.payloads[0]), payload=group.payloads[0], group=group)
    return region._replace(parts=parts) if part.container in ("raw", "fatbin", "elf", "cubin") else region


def _span(data: Bytes, span: Span) -> Region:
    if span.role != "device":
        return Region(span.role, span.name, span.offset, span.length)
    held = count(len(span.groups), "bundle" if span.name == oxart.SECTION else "fatbin")
    return Region("device", span.name, span.offset, span.length, held, lambda: (_group(data, g) for g in span.groups))


def _group(data: Bytes, group: Group) -> Region:
    if isinstance(group, Bundle):
        options = f", {oxart.describe_options(group.options)}" if group.options else ""
        value = f"bundle for {group.target}, version {group.version}{options}" if group.version else "not a bundle"
        name = group.name or "(no name)"
        return Region("bundle", name, group.offset, group.length, value, partial(_bundle, data, group), group=group)
    assert isinstance(group, Fatbin)
    value = count(len(group.payloads), "image")
    return Region("fatbin", group.name, group.offset, group.length, value, partial(_fatbin, data, group), group=group)


def _bundle(data: Bytes, bundle: Bundle) -> Iterator[Region]:
    start, end = bundle.offset, bundle.offset + bundle.length
    yield _record(data, oxart.HEADER, start, end, "header", "header")
    if not bundle.version:
        return
    name_length, target_length, payload_count, entry_count = oxart.HEADER.read(data, start, end)[4:8]
    yield _text("name", start + oxart.HEADER.size, bundle.name)
    yield _text("target", start + oxart.HEADER.size + name_length, bundle.target)
    values = {}
    for payload, (record, text) in zip(bundle.payloads, bundle.placements, strict=False):
        values[record] = f"{payload.kind}, {payload.name}"
        yield _text("payload name", text, payload.name)
        yield _payload(payload, bundle)
    for entry, (record, text) in zip(bundle.entries, bundle.placements[len(bundle.payloads) :], strict=True):
        values[record] = f"{entry.kind} {entry.symbol}" + f", metadata {entry.metadata}" * (entry.metadata is not None)
        yield _text("symbol", text, entry.symbol)
    first = start + oxart.HEADER.size + name_length + target_length
    for index, record in zip(range(payload_count + entry_count), range(first, end, oxart.ENTRY.size), strict=False):
        layout = oxart.PAYLOAD if index < payload_count else oxart.ENTRY
        yield _record(data, layout, record, end, "record", value=values.get(record, "not read"))


def _fatbin(data: Bytes, group: Fatbin) -> Iterator[Region]:
    yield _record(data, fatbin.HEADER, group.offset, group.offset + group.length, "header")
    for image in group.images:
        yield _image_header(data, image)
        yield from (_payload(payload, group) for payload in image.payloads)


def _image_header(data: Bytes, image: Image) -> Region:
    header = _record(data, fatbin.IMAGE, image.offset, image.offset + image.length, "record")
    return header._replace(length=image.header_length)


def describe_payload(payload: Payload) -> str:
    packing = f", {payload.packing.method}, {payload.unpacked_length:,} bytes unpacked" if payload.packing else ""
    return f"{TITLES[payload.kind]}{f' for {payload.target}' if payload.target else ''}{packing}"


def _payload(payload: Payload, group: Group) -> Region:
    value = describe_payload(payload)
    return Region("payload", payload.name or "(no name)", payload.offset, payload.length, value, None, payload, group)


def _text(name: str, offset: int, text: str) -> Region:
    return Region("name", name, offset, len(text.encode()), text)


def _record(data: Bytes, layout: Record, start: int, end: int, role: str, name: str = "", value: str = "") -> Region:
    """A record's region, which is cut short at `end`."""
    length = min(layout.size, end - start)

    def fields() -> Iterator[Region]:
        values = layout.struct.unpack(data[start : start + length].ljust(layout.size, b"\0"))
        for (field, (offset, size)), raw in zip(layout.spans.items(), values, strict=True):
            if offset + size <= length:
                yield Region("field", field, start + offset, size, _decoded(layout, field, raw))

    return Region(role, name or layout.name, start, length, value, fields)


def _decoded(layout: Record, field: str, raw: Any) -> str:
    if isinstance(raw, bytes):
        return raw.decode().rstrip() if raw.isascii() and raw.decode().isprintable() else raw.hex(" ")
    meaning = _MEANINGS.get(layout, {}).get(field, lambda _: None)(raw)
    return f"{raw} ({meaning})" if meaning else str(raw)
