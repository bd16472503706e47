"""The counts of a launch on the CPU, as text and static HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.common.wording import count
from workbench.features.profiling.counted_kernel import CountedKernel, SourceLineCounts
from workbench.features.profiling.kernel_profile import RankedFinding
from workbench.features.profiling.view import TABLE_CELL, code_at, findings_html, findings_text, place_at, title_html
from workbench.interpreter.outcome import Counts
from workbench.views import html
from workbench.views.html import Cell, div
from workbench.views.printable import printable

_MOST_LINES, _WIDTH = 20, 110
_COLUMNS = ("instructions", "divergent branches", "global sectors", "bank conflicts")
_KEY = (
    "These are counts of the PTX, and not a GPU's measurements, so there are no times. An instruction counts once for "
    "each warp that runs it. In brackets is the average for one request by a warp: 32 neighbouring floats take 4 "
    "sectors of 32 bytes, and a 32-way bank conflict counts 31."
)


@dataclass(frozen=True, repr=False)
class CountsView:
    kernel: CountedKernel
    is_instead: bool = False  # it follows the static advice, in a profile that could not read a GPU's counters

    @property
    def _headline(self) -> str:
        kernel = self.kernel
        title = "Counted on the CPU instead" if self.is_instead else f"Profile of {kernel.name} on the CPU"
        return printable(f"{title}, with grid {kernel.grid} and block {kernel.block}")

    @property
    def findings(self) -> tuple[RankedFinding, ...]:
        return tuple(each for each in self.kernel.findings if each.confirmed or not self.is_instead)

    def _shown(self) -> list[SourceLineCounts]:
        """In the source's order. Of a long kernel, the lines that have the largest share of any count."""
        lines, total = self.kernel.lines, _values(self.kernel.counts)

        def share(line: SourceLineCounts) -> float:
            return max(own / whole for own, whole in zip(_values(line), total, strict=True) if whole)

        largest = sorted(lines, key=share, reverse=True)[:_MOST_LINES]
        return [line for line in lines if line in largest]

    def _rows(self) -> Iterator[tuple[str, list[str], str]]:
        for line in self._shown():
            yield place_at(line.file, line.line), _figures(line), code_at(line.text)
        hidden = len(self.kernel.lines) - _MOST_LINES
        yield "total", _figures(self.kernel.counts), f"with {count(hidden, 'more line')}, in .lines" * (hidden > 0)

    def __repr__(self) -> str:
        rows = [("line", list(_COLUMNS), ""), *self._rows()]
        first = max(len(place) for place, _, _ in rows)
        widths = [max(map(len, column)) for column in zip(*(figures for _, figures, _ in rows), strict=True)]
        table = [
            "  ".join([place.ljust(first), *map(str.rjust, figures, widths), code]).rstrip()
            for place, figures, code in rows
        ]
        advice = ["Findings", *findings_text(self.findings)]
        return "\n".join([self._headline, "", *table, "", textwrap.fill(_KEY, _WIDTH), "", *advice])

    def _repr_html_(self) -> str:
        right = "text-align:right"
        heading = [Cell("line", html.MUTED), *(Cell(name, f"{right};{html.MUTED}") for name in _COLUMNS)]
        rows = (
            [
                Cell(place, html.MUTED),
                *(Cell(figure, right) for figure in figures),
                Cell(code, f"{html.MONO};white-space:normal"),
            ]
            for place, figures, code in self._rows()
        )
        return html.frame(
            div(self._headline, style=html.MUTED),
            title_html("The PTX's counts"),
            html.table([heading, *rows], TABLE_CELL, row_style="background:none"),
            div(_KEY, style=f"{html.MUTED};margin:6px 0"),
            title_html("Findings"),
            findings_html(self.findings),
        )


def _values(counts: Counts) -> tuple[int, ...]:
    return counts.instructions, counts.divergent_branches, counts.global_sectors, counts.bank_conflicts


def _figures(counts: Counts) -> list[str]:
    return [
        f"{counts.instructions:,}",
        f"{counts.divergent_branches:,}",
        _with_average(counts.global_sectors, counts.global_requests),
        _with_average(counts.bank_conflicts, counts.shared_requests),
    ]


def _with_average(total: int, requests: int) -> str:
    """A line that makes no such request has nothing in the column."""
    return f"{total:,} ({round(total / requests, 1):g} each)" if requests else ""
