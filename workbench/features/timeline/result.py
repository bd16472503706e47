"""The result of `launch.timeline`: each zone's time, as text, as a picture and as a trace."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.common.files import write_atomically
from workbench.common.wording import count
from workbench.features.timeline import picture
from workbench.features.timeline.records import Recording
from workbench.views import html
from workbench.views.printable import printable
from workbench.views.quantities import columns, duration

_HEADING = ("zone", "share", "in each warp", "warps", "visits")


@dataclass(frozen=True)
class Zone:
    """Both figures are of the warps that entered the zone, and include the zones inside it but not their recording."""

    seconds: float  # in each warp, on average
    share: float  # of their time, from the start of their first zone to the end of their last
    warps: int
    visits: int


def _without_recording(visits: NDArray[Any], warps: NDArray[Any]) -> list[NDArray[Any]]:
    """The visits' starts and stops, on a clock for each warp that stands still while the warp records a visit."""
    # The warps are put one after another, so that one search serves them all.
    starts = visits["start"] + warps * 2 * (visits["start"] + visits["seconds"]).max()
    stops = starts + visits["seconds"]
    order = np.argsort(stops, kind="stable")
    # A visit is recorded as it stops, and the cost is in the next record. Divergent lanes may record side by side.
    ends = stops[order]
    costs = np.append(np.minimum(visits["recording"][order][1:], np.diff(ends)), 0)
    totals = np.cumsum(costs)
    corners = np.stack([ends, ends + costs], axis=1).ravel(), np.stack([totals - costs, totals], axis=1).ravel()
    return [each - np.interp(each, *corners) for each in (starts, stops)]


class Timeline:
    """`zones` has each zone by name. `overhead` is 0.05 if timing the zones made the launch 5% slower."""

    def __init__(self, kernel: str, recording: Recording, seconds: float, plain_seconds: float) -> None:
        self._kernel, self._recording, self._plain_seconds = kernel, recording, plain_seconds
        self.overhead, visits = seconds / plain_seconds - 1, recording.visits
        _, firsts, warps = np.unique(picture.warp_numbers(visits), return_index=True, return_inverse=True)
        starts, stops = _without_recording(visits, warps)
        ends = np.zeros(len(firsts))
        np.maximum.at(ends, warps, stops)
        lives, lengths = ends - starts[firsts], stops - starts
        self.zones: dict[str, Zone] = {}
        for number, name in enumerate(recording.names):
            is_own = visits["zone"] == number
            total, own = float(lengths[is_own].sum()), np.unique(warps[is_own])
            self.zones[name] = Zone(total / len(own), total / float(lives[own].sum()), len(own), int(is_own.sum()))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes a trace that Perfetto opens, with a process for each multiprocessor and a thread for each warp."""
        write_atomically(path := Path(path).expanduser(), json.dumps({"traceEvents": list(self._events())}).encode())
        return path

    def _events(self) -> Iterator[dict[str, Any]]:
        visits, threads = self._recording.visits, dict[tuple[int, int, int], int]()
        for sm in np.unique(visits["sm"]).tolist():
            yield {"ph": "M", "name": "process_name", "pid": sm + 1, "args": {"name": f"SM {sm}"}}
        for zone, sm, block, warp, start, seconds, _ in visits.tolist():
            is_new = (sm, block, warp) not in threads
            place = {"pid": sm + 1, "tid": threads.setdefault((sm, block, warp), 1000 + len(threads))}
            if is_new:
                yield {"ph": "M", "name": "thread_name", **place, "args": {"name": f"block {block}, warp {warp}"}}
            yield {"ph": "X", "name": self._recording.names[zone], **place, "ts": start * 1e6, "dur": seconds * 1e6}

    def to_json(self) -> dict[str, Any]:
        zones = {name: asdict(zone) for name, zone in self.zones.items()}
        return {"kernel": self._kernel, "overhead": self.overhead, "zones": zones}

    def _heading(self) -> str:
        visits, entered = self._recording.visits, self._recording.entered
        used = count(len(np.unique(visits["sm"])), "multiprocessor")
        lines = [
            f"{self._kernel} takes {duration(self._plain_seconds)}, on {used}. "
            f"Timing its zones changes that by {self.overhead:+.1%}."
        ]
        if entered > len(visits):
            lines.append(f"Only the first {len(visits):,} of {entered:,} visits are kept. Launch on less data for all.")
        return "\n".join(lines)

    def _rows(self) -> list[list[str]]:
        return [
            [printable(name), f"{zone.share:.1%}", duration(zone.seconds), f"{zone.warps:,}", f"{zone.visits:,}"]
            for name, zone in self.zones.items()
        ]

    def __repr__(self) -> str:
        return "\n".join([self._heading(), *columns([_HEADING, *self._rows()], "  ")])

    def _repr_html_(self) -> str:
        rows: list[list[html.Cell | str]] = [
            [
                html.Cell([html.tag("span", "■ ", style=f"color:{picture.colour(number)}"), name], "text-align:left"),
                *rest,
            ]
            for number, (name, *rest) in enumerate(self._rows())
        ]
        table = html.table(rows, "padding:2px 10px", heading=_HEADING)
        return html.frame(html.preformatted(self._heading()), table, picture.pictures_of(self._recording.visits))
