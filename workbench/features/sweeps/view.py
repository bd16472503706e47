"""A sweep's progress, its table and its failures, as text and as HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.common.wording import count
from workbench.features.sweeps import plot
from workbench.features.sweeps.rows import FAILURES, OK, UNCHECKED, Row, caption, label
from workbench.features.timing.view import conditions, rates, table_of_times, with_spread
from workbench.views import html
from workbench.views.quantities import columns

_BAR, _FAILURES_SHOWN, _MOST_PANELS, _MOST_ROWS, _OPEN_ROWS = 20, 10, 12, 200, 24
_ALL_ROWS = "The result has them all, as a list of dicts that pandas.DataFrame takes."


def progress_line(rows: Sequence[Row], total: int) -> str:
    filled, failed = _BAR * len(rows) // total, sum(row.status in FAILURES for row in rows)
    return f"{'█' * filled:░<{_BAR}} {len(rows):,} of {total:,}" + f", {failed:,} failed" * bool(failed)


class View(NamedTuple):
    rows: Sequence[Row]
    records: Sequence[Mapping[str, Any]]
    contenders: Sequence[str]
    baseline: str
    notes: Sequence[str]
    figure: str
    x: str | None

    def as_text(self) -> str:
        failures = [line.partition("\n")[0] for line in self._failures(_FAILURES_SHOWN)]
        return "\n".join([self._title(), *columns(self._table(with_bars=True), "  "), *failures, *self._notes()])

    def as_html(self) -> str:
        panels, notes = plot.panels(self.rows, self.contenders, self.figure, self.x), list(self._notes())
        notes += [f"Only {_MOST_PANELS} of the {len(panels):,} plots are shown."] * (len(panels) > _MOST_PANELS)
        parts = [
            html.preformatted(self._title()),
            html.div(panels[:_MOST_PANELS], style="display:flex;flex-wrap:wrap;gap:8px"),
        ]
        if table := self._table(with_bars=False):
            is_open = len(self.rows) <= _OPEN_ROWS or not panels
            parts.append(html.details("Table", table_of_times(table[1:], table[0]), style=html.MONO, is_open=is_open))
        for first, _, rest in (failure.partition("\n") for failure in self._failures(_MOST_ROWS)):
            style = f"{html.MONO};{html.WARNING}"
            parts.append(
                html.details(first, html.preformatted(rest), style=style) if rest else html.div(first, style=style)
            )
        return html.frame(parts, (html.preformatted(note, html.MUTED) for note in notes))

    def _title(self) -> str:
        counts, cases = Counter(row.status for row in self.rows), len({row.case for row in self.rows})
        tally = ", ".join(f"{counts[each]:,} {each}" for each in (OK, UNCHECKED, *FAILURES) if counts[each])
        where = next((f" {conditions(row.timing.gpu, row.timing.cold)}" for row in self.rows if row.timing), "")
        return f"Sweep of {count(cases, 'case')}{where}: {tally or 'no rows'}"

    def _table(self, with_bars: bool) -> list[list[str]]:
        """The first row is the heading. A column that would be empty is left out."""
        if not self.rows:
            return []
        measure = plot.FIGURES[self.figure].of
        longest = max((measure(row.timing) for row in self.rows if row.timing), default=0) * with_bars
        heading = [
            *self.rows[0].case.values,
            "contender",
            "status",
            "max error",
            "time",
            f"speedup over {self.baseline}",
            "rate",
        ]
        body = []
        for row, record in zip(self.rows[:_MOST_ROWS], self.records, strict=False):
            time, error, speedup = row.timing, row.largest_error, record["speedup"]
            cells = [*map(label, row.case.values.values()), row.contender, "✕ " * (row.status in FAILURES) + row.status]
            cells += ["" if error is None else f"{error:.2g}", with_spread(time) if time else ""]
            cells += [f"{speedup:.2f}x" if speedup else "", ", ".join(rates(time)) if time else ""]
            body.append([*cells, "█" * max(round(_BAR * measure(time) / longest), 1) if time and longest else ""])
        kept = [column for column in zip([*heading, self.figure], *body, strict=True) if any(column[1:])]
        return [list(cells) for cells in zip(*kept, strict=True)]

    def _failures(self, most: int) -> Iterator[str]:
        failed = [row for row in self.rows if row.message]
        yield from (f"{row.contender}, with {caption(row.case.values)}: {row.message}" for row in failed[:most])
        yield from [f'And {len(failed) - most:,} more. Each row has its "message".'] * (len(failed) > most)

    def _notes(self) -> Iterator[str]:
        if len(self.rows) > _MOST_ROWS:
            yield f"Only {_MOST_ROWS} of the {len(self.rows):,} rows are shown. {_ALL_ROWS}"
        times = [row.timing for row in self.rows if row.timing]
        if unstable := sum(not time.is_stable for time in times):
            yield f"{unstable:,} of the times had not settled. Another program may be using the GPU."
        if any((time.share_of_peak_flops or 0) > 1 for time in times):
            yield "A rate is past its peak. Check the count of flops, or name the unit that does them with `precision`."
        yield from self.notes
