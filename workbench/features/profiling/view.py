"""A profile and its plan, as text and static HTML."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup

from workbench.analysis.stalls import explain
from workbench.common.wording import count
from workbench.features.advice.view import finding_html, finding_lines
from workbench.features.profiling import latency, roofline
from workbench.features.profiling.accesses import Excess
from workbench.features.profiling.collectors.collection import KernelTime
from workbench.features.profiling.figures import Roofline
from workbench.features.profiling.kernel_profile import KernelProfile, RankedFinding, StalledLine
from workbench.features.profiling.launched import LaunchedKernel, shape_of
from workbench.features.profiling.plan import ALWAYS, Plan
from workbench.features.profiling.stalls import FEW_SAMPLES, REASON
from workbench.views import html
from workbench.views.html import Cell, Content, div, tag
from workbench.views.printable import printable
from workbench.views.quantities import columns, duration, with_prefix

_BAR, _MOST_ROWS, _MOST_FINDINGS, _MOST_KERNELS, _MAX_TEXT = 20, 5, 6, 8, 160
# As in the inspector's style sheet.
_COLOURS = {
    "global memory": "#e5484d",
    "shared memory": "#e8930c",
    "synchronization": "#a05cf0",
    "arithmetic": "#22a06b",
    "other": "#8b93a1",
}
_BLUE = "#3b82f6"
_NOTHING = "Nothing found."
_STATUSES = {True: "confirmed", False: "not confirmed", None: "not measured"}
TABLE_CELL = "padding:1px 10px 1px 0;background:none;white-space:nowrap;text-align:left"


class Bar(NamedTuple):
    label: str
    share: float
    colour: str = _BLUE
    remark: str = ""


@dataclass(frozen=True, repr=False)
class DryRun(html.ShownAsText):
    """What a profile would collect."""

    subject: str
    kernels: tuple[str, ...] | None  # None: the hottest, which a first run finds
    plan: Plan

    def to_json(self) -> dict[str, Any]:
        return {
            "subject": self.subject,
            "kernels": self.kernels and list(self.kernels),
            "analyses": {name: [*needs.kernel, *needs.instruction] for name, needs in self.plan.needs.items()},
            "counters": [*self.plan.counters.kernel, *self.plan.counters.instruction],
        }

    def __repr__(self) -> str:
        kernels = ", ".join(self.kernels) if self.kernels else "the hottest, by a first run that only times them"
        lines = [f"Plan for {self.subject}, with the GPU's clocks left as they are", f"Kernels: {kernels}"]
        for name, needs in {"always": ALWAYS, **self.plan.needs}.items():
            sampled = dict.fromkeys(f"{REASON}*" if REASON in each else each for each in needs.instruction)
            counters = [*needs.kernel, *(f"{counter}, by instruction" for counter in sampled)]
            lines += [f"{name}:", *(f"    {counter}" for counter in counters or ["nothing more"])]
        lines += ["metrics:", *(f"    {name}" for name in self.plan.metrics)] if self.plan.metrics else []
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class ProfileView:
    label: str
    device: str
    kernels: Sequence[KernelProfile] = ()
    hottest: Sequence[KernelTime] = ()
    timings: Mapping[str, float] | None = None
    notes: Sequence[str] = ()
    problem: str | None = None
    unmeasured: Sequence[RankedFinding] = ()  # the static advice, where there is a problem
    launched: Sequence[LaunchedKernel] = ()

    @property
    def _is_empty(self) -> bool:
        return bool(self.problem) and not self.launched

    @property
    def _headline(self) -> str:
        return (
            f"Nothing was measured of {self.label}." if self._is_empty else f"Profile of {self.label} on {self.device}"
        )

    @property
    def _footer(self) -> list[str]:
        parts = ", ".join(f"{name} {duration(seconds)}" for name, seconds in (self.timings or {}).items())
        left_out = len(self.kernels) - _MOST_KERNELS
        more = [f"... and {count(left_out, 'more kernel')}, in .kernels"] if left_out > 0 else []
        if len(self.launched) > _MOST_KERNELS:
            more.append(
                f"The {_MOST_KERNELS} hottest of {len(self.launched):,} kernels are listed. All are in .launched."
            )
        return [*more, *self.notes, *([f"Time taken: {parts}."] if parts and not self._is_empty else [])]

    @property
    def _time_bars(self) -> list[Bar]:
        kernels: list[KernelTime | LaunchedKernel] = [*self.hottest, *self.launched]
        total = sum(each.seconds for each in kernels) or 1
        return [
            Bar(
                each.name[:80],
                each.seconds / total,
                remark=f"{duration(each.seconds)}, {each.launches:,} launch{'es' * (each.launches > 1)}"
                + (f", {shape_of(each)}" if isinstance(each, LaunchedKernel) else ""),
            )
            for each in kernels[:_MOST_KERNELS]
        ]

    def __repr__(self) -> str:
        lines = [self._headline]
        lines += [self.problem] if self.problem else []
        if self._is_empty:
            lines += ["", "The static advice:", *findings_text(self.unmeasured, named=True)]
        lines += _bars_text("Time on the GPU", self._time_bars)
        for kernel in self.kernels[:_MOST_KERNELS]:
            lines += ["", f"{kernel.name[:_MAX_TEXT]}: {_launch(kernel)}"]
            lines += [line for title, bars in _gauges(kernel) for line in _bars_text(title, bars)]
            lines += [f"Roofline: {sentence}" for sentence in _roofline_sentences(kernel.roofline)]
            for title, rows in _tables(kernel):
                lines += [f"{title}{'' if rows else ': none'}", *columns(rows, "  ")]
            lines += ["", "Findings, by their share of the stalls"]
            lines += findings_text(kernel.findings, verdict=_verdict(kernel))
        return "\n".join([*lines, "", *self._footer]).rstrip()

    def _repr_html_(self) -> str:
        return html.frame(
            div(self._headline, style=html.WARNING if self._is_empty else html.MUTED),
            html.preformatted(self.problem, html.WARNING) if self.problem else "",
            [title_html("The static advice"), findings_html(self.unmeasured, named=True)] if self._is_empty else "",
            _bars_html("Time on the GPU", self._time_bars),
            map(_kernel_html, self.kernels[:_MOST_KERNELS]),
            (div(text, style=f"{html.MUTED};margin:6px 0") for text in self._footer),
        )


def _launch(kernel: KernelProfile) -> str:
    return f"{duration(kernel.seconds)}, with grid {kernel.grid} and block {kernel.block}"


def _gauges(kernel: KernelProfile) -> Iterator[tuple[str, list[Bar]]]:
    units = {unit: share for unit, share in kernel.throughput.items() if share or unit != "tensor cores"}
    for title, shares in (("Throughput, of the peak", units), ("Occupancy", kernel.occupancy)):
        yield title, [Bar(*item) for item in shares.items()]
    yield "Cache hits", [Bar(*item) for item in kernel.hit_rates.items()]
    total = sum(kernel.stalls.values())
    stalls = [
        Bar(reason, samples / total, _COLOURS[explain(reason)[0]], f"waiting for {explain(reason)[1]}")
        for reason, samples in list(kernel.stalls.items())[:4]
        if samples >= total / 100
    ]
    yield f"Stalls, of {count(total, 'sample')}", stalls


def _roofline_sentences(line: Roofline | None) -> list[str]:
    if line is None:
        return []
    traffic = f"DRAM moves {with_prefix(line.bandwidth, 'B/s')} of {with_prefix(line.peak_bandwidth, 'B/s')}."
    return [
        f"{work.precision} runs at {with_prefix(work.rate, f'{work.unit}/s')} and "
        f"{line.intensity(work):,.2f} {work.unit} a byte: "
        f"{work.rate / line.roof(work):.0%} of the {'compute' if line.roof(work) == work.peak else 'memory'} roof."
        for work in line.work
    ] + [traffic if line.work else f"{traffic} There is no floating-point work to plot."]


def _tables(kernel: KernelProfile) -> Iterator[tuple[str, list[tuple[str, str, str]]]]:
    """Each has a title, and rows of a place or a name, a figure, and a line of code."""
    if lines := kernel.stalled_lines[:_MOST_ROWS]:
        total = sum(kernel.stalls.values())
        figures = (f"{line.samples / total:>4.0%}, most in {next(iter(line.stalls))}" for line in lines)
        yield "Lines with the most stalls", list(map(_row, lines, figures))
    for title, unit, rows in (
        ("Uncoalesced accesses", "sectors", kernel.uncoalesced),
        ("Bank conflicts", "wavefronts", kernel.bank_conflicts),
    ):
        if rows is not None:
            shown = f", the worst {_MOST_ROWS} of {len(rows):,} lines" if len(rows) > _MOST_ROWS else ""
            yield title + shown, [_row(row, _ratio(row, unit)) for row in rows[:_MOST_ROWS]]
    if kernel.metrics:
        yield "Metrics", [(name, metric_text(value), "") for name, value in kernel.metrics.items()]


def _row(at: Excess | StalledLine, figure: str) -> tuple[str, str, str]:
    return place_at(at.file, at.line), figure, code_at(at.text)


def metric_text(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return printable(value or "no value")
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _verdict(kernel: KernelProfile) -> str:
    """What is said of a kernel with no finding."""
    unit, share = max(kernel.throughput.items(), key=lambda item: item[1], default=("", 0))
    if share >= latency.BUSY:
        return f"Nothing found. The busiest unit, {unit}, runs at {share:.0%} of its peak, so give it less to do."
    total = sum(kernel.stalls.values())
    if total < FEW_SAMPLES:
        return _NOTHING
    reason, samples = next(iter(kernel.stalls.items()))
    return f"No chosen analysis explains the stalls. In {samples / total:.0%}, a warp waits for {explain(reason)[1]}."


def _ratio(row: Excess, unit: str) -> str:
    return f"{row.actual / row.ideal:.1f}x: {row.actual:,} {unit} for {row.ideal:,}"


def place_at(file: str | None, line: int | None) -> str:
    return printable(f"{(file or '')[-60:]}:{line}") if line else "(no line)"


def code_at(text: str | None) -> str:
    return printable((text or "").expandtabs(4).strip()[:_MAX_TEXT])


def _status_of(finding: RankedFinding, named: bool) -> str:
    share = "" if finding.stall_share is None else f"{finding.stall_share:.0%} of the stalls"
    return ", ".join(filter(None, [_STATUSES[finding.confirmed], share, f"in {finding.kernel}" * named]))


def _rest(findings: Sequence[RankedFinding], verdict: str) -> list[str]:
    if len(findings) > _MOST_FINDINGS:
        return [f"... and {len(findings) - _MOST_FINDINGS:,} more, in .findings"]
    return [] if findings else [verdict]


def _bars_text(title: str, bars: Sequence[Bar]) -> list[str]:
    width = max((len(bar.label) for bar in bars), default=0)
    rows = [
        f"  {bar.label:<{width}} {bar.share:>4.0%} {'█' * round(_BAR * min(bar.share, 1)):<{_BAR}} {bar.remark}"
        for bar in bars
    ]
    return [title, *map(str.rstrip, rows)] if rows else []


def findings_text(findings: Sequence[RankedFinding], named: bool = False, verdict: str = _NOTHING) -> Iterator[str]:
    for finding in findings[:_MOST_FINDINGS]:
        yield from finding_lines(finding, _status_of(finding, named))
    yield from _rest(findings, verdict)


def title_html(text: str) -> Markup:
    return div(text, style="font-weight:600;margin-top:8px")


def _bars_html(title: str, bars: Sequence[Bar]) -> Content:
    def row(bar: Bar) -> list[Cell]:
        fill = div(style=f"width:{min(bar.share, 1):.0%};height:8px;background:{bar.colour}")
        track = div(fill, style="width:110px;background:rgba(128,136,150,.2)")
        remark = [Cell(bar.remark, html.MUTED)] if bar.remark else []
        return [Cell(bar.label), Cell(f"{bar.share:.0%}", "text-align:right"), Cell(track), *remark]

    return div(title_html(title), html.table(map(row, bars), TABLE_CELL, row_style="background:none")) if bars else ""


def findings_html(findings: Sequence[RankedFinding], named: bool = False, verdict: str = _NOTHING) -> Iterator[Content]:
    for each in findings[:_MOST_FINDINGS]:
        yield div(finding_html(each, _status_of(each, named)), style="opacity:.6" if each.confirmed is False else "")
    yield (div(text, style=html.MUTED) for text in _rest(findings, verdict))


def _kernel_html(kernel: KernelProfile) -> Iterator[Content]:
    yield div(tag("b", kernel.name[:_MAX_TEXT], style=html.MONO), " ", _launch(kernel), style="margin-top:10px")
    panels = [_bars_html(title, bars) for title, bars in _gauges(kernel)]
    if kernel.roofline:
        sentences = _roofline_sentences(kernel.roofline)
        picture = roofline.image(kernel.roofline, " ".join(sentences)) if kernel.roofline.work else ""
        panels.append(div(title_html("Roofline"), (div(each, style="") for each in sentences), picture))
    yield (div(each, style="display:inline-block;vertical-align:top;margin-right:24px") for each in panels if each)
    for title, rows in _tables(kernel):
        cells = ([Cell(place, html.MUTED), Cell(figure), Cell(code, html.MONO)] for place, figure, code in rows)
        table = title_html(title), html.table(cells, TABLE_CELL, row_style="background:none")
        yield table if rows else div(f"{title}: none", style=f"{html.MUTED};margin-top:8px")
    yield title_html("Findings, by their share of the stalls"), findings_html(kernel.findings, verdict=_verdict(kernel))
