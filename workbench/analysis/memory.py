"""Says where an address lies, in terms of a launch's arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.common.wording import count
from workbench.formats.reports.sanitizer import Access
from workbench.runtime.arguments.regions import Region
from workbench.runtime.model.spec import Overrun

# A replay leaves this many bytes unused after each array, so an address within them is blamed on that array.
PADDING = 1 << 20
_VERBS = {"read": "read", "write": "wrote", "atomic": "atomically updated"}


@dataclass(frozen=True)
class Span:
    """An array argument, at the address that it had in the run being explained."""

    name: str
    start: int
    stop: int
    elements: int
    dtype: str
    writable: bool

    def distance(self, address: int) -> int:
        return max(self.start - address, address - self.stop + 1, 0)

    def __str__(self) -> str:
        if not self.name:
            return f"an allocation of {count(self.stop - self.start, 'byte')}"
        return f"`{self.name}`, {self.elements:,} {self.dtype}"


def spans_of(regions: Sequence[Region], addresses: Sequence[int]) -> list[Span]:
    return [
        Span(reference.name, start + shift, stop + shift, view.size, view.dtype, reference.writable)
        for region, address in zip(regions, addresses, strict=True)
        for reference in region.references
        for view, shift in [(reference.view, address - region.start)]
        for start, stop in [view.span]
    ]


def _relative(title: object, first: int, end: int, start: int, stop: int) -> str:
    """Where the bytes from `start` to `stop` lie beside an array that runs from `first` to `end`."""
    if stop <= first:
        return f"{'just' if stop == first else count(first - start, 'byte')} before the start of {title}"
    if stop > end:
        gap = start - end
        return (
            f"{'across' if gap < 0 else 'just past' if gap == 0 else count(gap, 'byte') + ' past'} the end of {title}"
        )
    return f"at byte {start - first:,} of {title}"


def _joined(did: str, where: str) -> str:
    return f"{did}{',' * where[0].isdigit()} {where}"


def describe_place(access: Access, title: object, first: int, end: int) -> str:
    """What an access did, beside the array or variable that runs from `first` to `end`."""
    assert access.address is not None
    where = _relative(title, first, end, access.address, access.address + access.size)
    misaligned = f", an address that is not a multiple of {access.size}" * access.misaligned
    return _joined(f"{_VERBS[access.kind]} {count(access.size, 'byte')}", where) + misaligned


def describe_overrun(overrun: Overrun, region: Region) -> tuple[str, str]:
    """Describes a write that was found in a guard zone, and gives the name of the nearest argument."""
    spans = spans_of([region], [0])
    span = min(spans, key=lambda span: (span.distance(overrun.start), not span.writable))
    width = (span.stop - span.start) // span.elements if span.elements else 1
    # A written byte may equal the pattern's by chance, so round outwards to whole elements.
    start = overrun.start - (overrun.start - span.start) % width
    stop = overrun.stop + (span.start - overrun.stop) % width
    extent = f"{'at least ' * overrun.reaches_edge}{count(stop - start, 'byte')}"
    return _joined(f"wrote {extent}", _relative(span, span.start, span.stop, start, stop)), span.name


def describe_access(
    access: Access, spans: Sequence[Span], null_pointers: Sequence[str], line_text: str
) -> tuple[str, str | None]:
    """Describes an invalid access, and gives the name of the argument that it was meant for, if that is clear."""
    did = f"{_VERBS[access.kind]} {count(access.size, 'byte')}"
    address = access.address
    if access.space != "global" or address is None:
        problem = "at a misaligned address in" if access.misaligned else "outside"
        return (f"{did} {problem} {access.space} memory", None)
    on_line = set(re.findall(r"\w+", line_text))
    if address < PADDING:
        names = [name for name in null_pointers if name in on_line] or list(null_pointers)
        name = names[0] if len(names) == 1 else None
        return f"{did} through a null pointer{f': `{name}` is None' if name else ''}", name
    if not spans:  # a whole program's memory has no names
        start, size = access.allocation or (0, 0)
        block = Span("", start, start + size, size, "bytes", True)
        if size and block.distance(address) <= PADDING:
            return describe_place(access, block, block.start, block.stop), None
        return (
            f"{did} in global memory" + f", an address that is not a multiple of {access.size}" * access.misaligned,
            None,
        )
    possible = [span for span in spans if span.writable or access.kind == "read"] or list(spans)
    named = [span for span in possible if span.name in on_line]
    near = [span for span in spans if span.distance(address) <= PADDING // 2]
    candidates = near or next((group for group in (named, possible) if len(group) == 1), [])
    if not candidates:
        return f"{did} at an address far from every array argument", None
    span = min(candidates, key=lambda span: (span.distance(address), span not in named, span not in possible))
    return describe_place(access, span, span.start, span.stop), span.name
