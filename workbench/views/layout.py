"""A binary's layout as a value: its text and its JSON."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from workbench.analysis.entries import EntryCheck, check_entries
from workbench.common.wording import count
from workbench.errors import FormatError
from workbench.formats.binaries import regions
from workbench.formats.binaries.binary import Binary, Group, Loose, Part
from workbench.formats.binaries.binary_data import chunks
from workbench.formats.binaries.device_code import definitions
from workbench.formats.binaries.fatbin import Fatbin
from workbench.formats.binaries.oxart import Bundle
from workbench.formats.binaries.payloads import Payload
from workbench.formats.binaries.regions import Region
from workbench.formats.cpp.demangle import demangle
from workbench.formats.listing import collector_paused
from workbench.views.printable import first_lines, printable

_ROWS_BYTES, _NOTICES_BYTES = 6000, 1500
_MAX_CHECKED_IN_A_CELL = 200


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    label: str
    binary: Binary
    groups: Sequence[Group]  # those to show
    _checks: dict[int, EntryCheck] = field(default_factory=dict, init=False)  # by the bundle's offset

    @functools.cached_property
    def root(self) -> Region:
        return regions.root_of(self.binary)

    @functools.cached_property
    def _shown(self) -> set[int]:
        return set(map(id, self.groups))

    def check(self, bundle: Bundle) -> EntryCheck:
        if bundle.offset not in self._checks:
            self._checks[bundle.offset] = check_entries(bundle, self.binary.data)
        return self._checks[bundle.offset]

    def children(self, region: Region) -> list[Region]:
        found = regions.children(region, self.binary.data)
        return [child for child in found if child.group is None or id(child.group) in self._shown]

    def is_damaged(self, region: Region) -> bool:
        return any(region.holds(damage.offset) for damage in self.binary.damage)

    @property
    def headline(self) -> str:
        whole, groups = self.binary.whole, self.binary.groups
        held = [
            count(number, noun)
            for noun, kind in (("bundle", Bundle), ("fatbin", Fatbin), ("device file", Loose))
            if (number := sum(isinstance(group, kind) for group in groups))
        ]
        start = f"{self.label}: {self.root.value}, {count(whole.length, 'byte')}"
        contents = ", ".join(held) or "no device code" + " that could be read" * bool(self.binary.damage)
        return start if self.root.payload else f"{start}, {contents}"

    def problems(self, limit: int | None = None) -> list[str]:
        """Where a bundle's entries or target disagree with its payloads."""
        bundles = [group for group in self.groups if isinstance(group, Bundle)]
        found = [f"{bundle.name}: {problem}" for bundle in bundles[:limit] for problem in self.check(bundle).problems]
        if limit and len(bundles) > limit:
            found.append(f"The entries of the first {limit} bundles were checked. `workbench inspect` checks all.")
        return found

    def notices(self) -> list[str]:
        """What a cell shows above the drawing."""
        notices = [*map(str, self.binary.damage), *self.problems(_MAX_CHECKED_IN_A_CELL)]
        return first_lines(notices, _NOTICES_BYTES, "... `workbench inspect` lists the rest")

    def first_rows(self) -> list[str]:
        """The headline, then as many rows as suit a cell."""
        return first_lines(self.lines(), _ROWS_BYTES, "... print() it to see the rest")

    def rows(self, region: Region, depth: int = 0) -> Iterator[tuple[int, Region]]:
        """Each region inside this one, with its depth. Fields, and members with no device code, stay folded."""
        for child in self.children(region):
            yield depth, child
            if self.unfolds(child):
                yield from self.rows(child, depth + 1)

    def unfolds(self, region: Region) -> bool:
        if region.role == "member":
            return self.is_damaged(region) or any(c.role == "device" or c.group for c in self.children(region))
        return region.role in ("device", "bundle", "fatbin") or (region.parts is not None and self.is_damaged(region))

    def entry_lines(self, bundle: Bundle) -> list[str]:
        check = self.check(bundle)
        lines = []
        for entry, by_payload in check.verdicts:
            places: dict[str, list[str]] = {}
            for payload, verdict in zip(check.payloads, by_payload, strict=True):
                places.setdefault(verdict, []).append(payload.kind)
            states = "; ".join(f"{verdict} in {', '.join(kinds)}" for verdict, kinds in places.items())
            lines.append(f"{entry.kind} {demangle(entry.symbol)}: {states or 'no payload to check'}")
        return lines

    def _defined(self) -> dict[str, str]:
        """The symbols that the file defines, if it is a single cubin, PTX or IR payload."""
        payload = self.root.payload
        try:
            return (payload and definitions(payload.kind, payload.read(self.binary.data))) or {}
        except FormatError:
            return {}  # reading the file has noted the damage

    def lines(self) -> Iterator[str]:
        width = max(len(str(self.binary.whole.length)), len("offset"))
        yield self.headline
        if self.root.parts:
            yield f"{'offset':>{width}}  {'length':>{width}}"
        for depth, region in self.rows(self.root):
            mark = "  <- damaged" if self.binary.damage and self.is_damaged(region) and not self.unfolds(region) else ""
            value = f": {region.value}" if region.value else ""
            yield f"{region.offset:>{width}}  {region.length:>{width}}  {'  ' * depth}{region.name}{value}{mark}"
            if region.role == "bundle" and isinstance(region.group, Bundle):
                yield from (f"{'':{2 * width + 6 + 2 * depth}}* {line}" for line in self.entry_lines(region.group))
        yield from (f"{kind} {demangle(symbol)}" for symbol, kind in self._defined().items() if symbol[0] not in ".$")

    @collector_paused()
    def __str__(self) -> str:
        return "\n".join(map(printable, [*self.lines(), *(f"warning: {problem}" for problem in self.problems())]))

    def __repr__(self) -> str:
        return "\n".join([*self.first_rows(), *self.notices()])

    @collector_paused()
    def to_json(self) -> dict[str, Any]:
        binary = self.binary
        return {
            "file": self.label,
            **_part_json(binary.whole),
            "members": [{"name": member.name, **_part_json(member)} for member in binary.members],
            "bundles": [self._bundle_json(group) for group in self.groups if isinstance(group, Bundle)],
            "fatbins": [_fatbin_json(group) for group in self.groups if isinstance(group, Fatbin)],
            "payloads": [_payload_json(group.payloads[0]) for group in self.groups if isinstance(group, Loose)],
            "symbols": [{"symbol": symbol, "kind": kind} for symbol, kind in self._defined().items()],
            "problems": self.problems(),
            "damage": [asdict(damage) for damage in binary.damage],
        }

    def _bundle_json(self, bundle: Bundle) -> dict[str, Any]:
        return {
            **{key: getattr(bundle, key) for key in ("name", "target", "version", "options", "offset", "length")},
            "payloads": [{**_payload_json(payload), "sha256": self._digest(payload)} for payload in bundle.payloads],
            "entries": [
                {**verdict.entry._asdict(), "in_payloads": list(verdict.by_payload)}
                for verdict in self.check(bundle).verdicts
            ],
            "damaged": bundle.damage is not None,
        }

    def _digest(self, payload: Payload) -> str:
        digest = hashlib.sha256()
        for chunk in chunks(self.binary.data, payload.offset, payload.offset + payload.length):
            digest.update(chunk)
        return digest.hexdigest()


def _part_json(part: Part) -> dict[str, Any]:
    sections = [span for span in part.spans if span.role != "table"]
    return {
        "container": part.container or None,
        "offset": part.offset,
        "length": part.length,
        "sections": [{"name": span.name, "offset": span.offset, "length": span.length} for span in sections],
    }


def _fatbin_json(fatbin: Fatbin) -> dict[str, Any]:
    return {
        **{key: getattr(fatbin, key) for key in ("name", "offset", "length")},
        "payloads": [_payload_json(payload) for payload in fatbin.payloads],
        "damaged": fatbin.damage is not None,
    }


def _payload_json(payload: Payload) -> dict[str, Any]:
    return {
        **{key: getattr(payload, key) for key in ("kind", "name", "offset", "length", "unpacked_length")},
        "target": payload.target or None,
        "compression": payload.packing.method if payload.packing else None,
    }
