"""The result of `workbench.advise`, with its text and HTML."""

from __future__ import annotations

import collections
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from workbench.common.wording import count
from workbench.features.advice.findings import Finding
from workbench.formats.kernels import KernelInfo
from workbench.views import html
from workbench.views.findings import FindingSequence
from workbench.views.html import Content, div, tag
from workbench.views.printable import clipped, printable

_WIDTH, _LONGEST_LINE = 110, 300
_MOST_IN_HTML, _INSTRUCTIONS_IN_TEXT, _INSTRUCTIONS_IN_HTML = 50, 2, 12


@dataclass(frozen=True, repr=False)
class Advice(FindingSequence[Finding]):
    """A sequence of findings, which is empty if there is nothing to say. Get one from `workbench.advise`."""

    label: str
    arch: str
    _kernels: tuple[KernelInfo, ...]
    analyses: tuple[str, ...]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names of the kernels that were analysed."""
        return tuple(kernel.name for kernel in self._kernels)

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "arch": self.arch,
            "kernels": [{"name": kernel.name, "symbol": kernel.symbol} for kernel in self._kernels],
            "analyses": list(self.analyses),
            "findings": [finding.to_json() for finding in self.findings],
            "notes": list(self.notes),
        }

    def _headline(self) -> str:
        total, troubled = len(self._kernels), len({finding.symbol for finding in self.findings})
        among = f" in {troubled:,} of {count(total, 'kernel')}" if troubled else f" in {count(total, 'kernel')}"
        found = count(len(self), "finding") if self.findings else "no findings"
        return printable(f"Advice for {self.label}, on {self.arch}: {found}{among * (total > 1)}.")

    def _titles(self) -> dict[str, str]:
        """Overloads are told apart by their parameters."""
        names = collections.Counter(self.kernels)
        return {k.symbol: k.name if names[k.name] == 1 else k.overload_name for k in self._kernels}

    def __repr__(self) -> str:
        titles = self._titles()
        parts = ("\n".join(finding_lines(finding, titles[finding.symbol])) for finding in self.findings)
        return "\n\n".join([self._headline(), *parts, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        titles, hidden = self._titles(), len(self) - _MOST_IN_HTML
        cards = (finding_html(finding, titles[finding.symbol]) for finding in self.findings[:_MOST_IN_HTML])
        notes = [*[f"{hidden:,} more are not shown. Choose kernels, or print the advice."] * (hidden > 0), *self.notes]
        return html.frame(div(self._headline()), cards, (div(note, style=html.MUTED) for note in notes))


def finding_lines(finding: Finding, kernel: str) -> Iterator[str]:
    yield printable(f"{finding.analysis}: {_place(finding, kernel)}")
    yield from _quoted(finding)
    for label, text in (("", finding.message), ("Why: ", finding.why), ("Fix: ", finding.fix)):
        yield textwrap.fill(
            printable(text),
            _WIDTH,
            initial_indent=f"  {label}",
            subsequent_indent=" " * (2 + len(label)),
            break_on_hyphens=False,
        )
    if finding.instructions:
        yield f"  SASS: {'; '.join(_instructions(finding, _INSTRUCTIONS_IN_TEXT))}"


def finding_html(finding: Finding, kernel: str) -> Markup:
    listing = html.preformatted("\n".join(_instructions(finding, _INSTRUCTIONS_IN_HTML)))
    return div(
        div(tag("b", finding.analysis, style=html.WARNING), " ", _place(finding, kernel)),
        map(html.preformatted, _quoted(finding)),
        div(_with_code(finding.message), " ", tag("span", _with_code(finding.why), style=html.MUTED)),
        div(tag("b", "Fix:"), " ", _with_code(finding.fix)),
        html.details(count(len(finding.instructions), "instruction"), listing) if finding.instructions else "",
        style="margin:8px 0;padding-left:10px;border-left:3px solid var(--jp-warn-color1,#f59e0b)",
    )


def _place(finding: Finding, kernel: str) -> str:
    return clipped(re.sub(r"\[abi:\w+\]", "", kernel), _LONGEST_LINE) + (
        f", at {finding.file}:{finding.line}" if finding.line else ""
    )


def _quoted(finding: Finding) -> list[str]:
    return [f"{finding.line:>5} | {clipped(finding.text.expandtabs(4).strip(), _LONGEST_LINE)}"] if finding.text else []


def _instructions(finding: Finding, most: int) -> list[str]:
    shown = [printable(f"/*{each.address or 0:04x}*/ {each}") for each in finding.instructions[:most]]
    return shown + [f"and {len(finding.instructions) - most:,} more"] * (len(finding.instructions) > most)


def _with_code(text: str) -> Content:
    return [tag("code", part) if index % 2 else part for index, part in enumerate(re.split(r"`([^`]+)`", text))]
