"""A comparison as HTML: a page that stands alone, the parts that the widget shows, and a saved cell's output."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from workbench.common.wording import count
from workbench.features.diffs import text_view
from workbench.features.diffs.comparison.alignment import Step
from workbench.features.diffs.comparison.changes import ASPECTS, CodeChange, Comparison, KernelChange
from workbench.features.diffs.comparison.subsequence import common
from workbench.views import html
from workbench.views.html import Content, div, tag
from workbench.views.jupyter import FRONTEND
from workbench.views.printable import printable

_TOKEN = re.compile(r"\s+|[\w$%']+|.")
_MAX_TEXT = 2000
_OPEN_ROWS = 3000  # a page folds what follows them, so that a browser stays quick
_TINTS = {"+": "background:rgba(34,160,107,.16)", "-": "background:rgba(229,72,77,.16)", "@": html.MUTED}
_PAGE_START = Markup(
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">\n'
    '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">\n'
)


def heading(comparison: Comparison) -> Content:
    muted = [text_view.verdict(comparison), *(f"Note: {note}" for note in comparison.notes)]
    return [
        [tag("p", printable(line), class_="circumstance") for line in text_view.circumstances(comparison)],
        tag("h1", printable(text_view.headline(comparison))),
        [tag("p", printable(line), class_="muted") for line in muted],
    ]


def findings(kernel: KernelChange) -> Content:
    """The changes in resources come first, together on one line."""
    lines = list(map(printable, text_view.findings(kernel)))
    first, last = bool(kernel.old_signature), bool(kernel.old_signature) + len(kernel.resources)
    figures = div(tag("b", ", ".join(lines[first:last]))) if kernel.resources else ""
    return [figures, *(tag("div", line, class_="muted") for line in [*lines[:first], *lines[last:]])]


def tally(code: CodeChange) -> Content:
    return tag("span", f"+{code.added:,}", class_="plus"), " ", tag("span", f"-{code.removed:,}", class_="minus")


def shown_steps(code: CodeChange, whole: bool) -> list[Step | int]:
    """The steps to show. A number stands for that many unchanged rows, which are folded."""
    if whole:
        return list(code.steps)
    shown: list[Step | int] = []
    end = 0
    for hunk in [*code.hunks(), range(len(code.steps), len(code.steps))]:
        shown += [hunk.start - end] if hunk.start > end else []
        shown += code.steps[hunk.start : hunk.stop]
        end = hunk.stop
    return shown


def column_headings(comparison: Comparison) -> Markup:
    labels = {"Old": comparison.old, "New": comparison.new}
    titles = (side if label == side.lower() else f"{side}: {printable(label)}" for side, label in labels.items())
    return tag("tr", (tag("th", title, colspan=2, scope="colgroup", title=title) for title in titles))


def row(step: Step | int, language: str) -> Markup:
    """Beside SASS stand its addresses, and beside the rest its line numbers."""
    if isinstance(step, int):
        return tag("tr", tag("td", f"{count(step, 'line')} the same", colspan=4), class_="fold")
    texts = [
        printable(line.text.expandtabs(4)[:_MAX_TEXT]) + "…" * (len(line.text) > _MAX_TEXT) if line else ""
        for line in step[:2]
    ]
    cells = []
    marked = _marked(*texts) if step.old and step.new and not step.same else texts
    for line, text, side in zip(step[:2], marked, ("old", "new"), strict=True):
        look = None if step.same else side if line else "none"
        address = f"{line.address:04x}" if line and line.address is not None else ""
        place = address if language == "sass" else str((line and line.number) or "")
        cells += [tag("th", place, class_=look), tag("td", text, class_=look)]
    return tag("tr", *cells, class_=None if step.same else "change")


def _marked(old: str, new: str) -> Sequence[Content]:
    """Both lines, each with a mark on the tokens that the other lacks."""
    tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    matches = common(*tokens)
    lines = []
    for side, own in enumerate(tokens):
        kept, parts = {match[side] for match in matches}, [""]
        for index, token in enumerate(own):
            if index in kept or token.isspace():
                parts[-1] += token
            else:
                parts += [tag("mark", token), ""]
        lines.append(parts)
    return lines


def _body(comparison: Comparison) -> Iterator[Content]:
    kernels, written = text_view.differing(comparison), 0

    def section(title: str, language: str, code: CodeChange) -> Markup:
        nonlocal written
        steps = shown_steps(code, whole=False)
        is_open = written < _OPEN_ROWS and len(steps) < _OPEN_ROWS
        written += len(steps) * is_open
        columns = [tag("col", class_="number"), tag("col")] * 2
        rows = Markup("\n").join(row(step, language) for step in steps)
        table = tag("table", columns, tag("thead", column_headings(comparison)), tag("tbody", rows), class_="code")
        return html.details([printable(title), " ", tally(code)], table, is_open=is_open)

    def overview(index: int, name: str, kernel: KernelChange) -> Content:
        has_code = any(not code.same for code in kernel.code.values())
        title = tag("a", printable(name), href=f"#k{index}") if has_code else printable(name)
        status = tag("td", kernel.status, class_=kernel.status)
        return tag("tr", status, tag("th", title), tag("td", findings(kernel))), "\n"

    rows = (overview(index, *each) for index, each in enumerate(kernels))
    yield tag("header", heading(comparison)), tag("table", "\n", rows, class_="kernels")
    yield from (section(f"Source of {each.name}", "source", each.code) for each in comparison.sources)
    for index, (name, kernel) in enumerate(kernels):
        changed = (section(f"{ASPECTS[k]} of {name}", k, code) for k, code in kernel.code.items() if not code.same)
        yield tag("div", "\n", ((each, "\n") for each in changed), id=f"k{index}")


def page(comparison: Comparison) -> str:
    """A whole HTML page. It has no script, so that it also shows where a CI service forbids scripts."""
    title = tag("title", printable(text_view.headline(comparison)))
    style = tag("style", Markup((FRONTEND / "diff" / "diff.css").read_text(encoding="utf-8")))
    main = tag("main", "\n", ((part, "\n") for part in _body(comparison)), class_="diff page")
    return html.render([_PAGE_START, title, "\n", style, "\n", tag("body", main), Markup("</html>\n")])


def static(text: str) -> str:
    """The brief text, with its added and removed lines tinted."""
    runs = itertools.groupby(text.split("\n"), key=lambda line: _TINTS.get(line[:1], ""))
    spans = (div("\n".join(lines), "\n", style=style) for style, lines in runs)
    return html.frame(div(spans, style=f"{html.MONO};white-space:pre-wrap"))
