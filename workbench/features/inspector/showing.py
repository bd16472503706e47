"""Shows code as a static summary, with the inspector's widget under it. Every build does, so this imports little."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.views import html
from workbench.views.jupyter import Answerer, running_kernel
from workbench.views.printable import largest_bundle
from workbench.views.showing import show_with_widget
from workbench.views.summary import Summary

if TYPE_CHECKING:
    from workbench.analysis.code import Code
    from workbench.features.inspector.panes import Pane
    from workbench.views.widget import InspectorWidget

# A saved cell may take 30 KB, which also has to hold the widget's loader and the notebook's indentation.
_MAX_BYTES, _MAX_SUMMARY_BYTES = 24_000, 16_000


def show(
    summary: Summary | str,
    code: Callable[[], Code],
    symbol: str | None = None,
    *,
    tab: str | None = None,
    pane: Pane | None = None,
    cell: str | None = None,
) -> InspectorWidget | None:
    """`code` is called when the widget is first opened. With `tab`, it starts open."""
    if pane and running_kernel() is None:
        print(summary, pane.coloured() if sys.stdout.isatty() else pane, sep="\n")
        return None
    return show_with_widget(static_bundle(summary, pane), answers_about(code), symbol, tab, cell)


def answers_about(code: Callable[[], Code]) -> Callable[[], Answerer]:
    def make() -> Answerer:
        from workbench.features.inspector.answers import Answers

        return Answers(code())

    return make


def static_bundle(summary: Summary | str, *panes: Pane | None) -> dict[str, str]:
    """Text and HTML, cut to what a saved cell may hold."""
    bundle = largest_bundle(lambda number: _bundle(_shortened(summary, number)), 32, _MAX_SUMMARY_BYTES)
    if not (shown := [pane for pane in panes if pane]):
        return bundle

    def with_panes(number: int) -> dict[str, str]:
        parts = [bundle, *(_bundle(pane.first(number)) for pane in shown)]
        return {mime: "\n".join(part[mime] for part in parts) for mime in bundle}

    return largest_bundle(with_panes, min(max(len(pane.lines) for pane in shown), 500), _MAX_BYTES)


def _bundle(value: Any) -> dict[str, str]:
    if isinstance(value, str):
        return {"text/plain": value, "text/html": html.frame(html.preformatted(value))}
    return {"text/plain": repr(value), "text/html": value._repr_html_()}


def _shortened(summary: Summary | str, number: int) -> Summary | str:
    if isinstance(summary, str):
        return summary if len(summary) <= 200 * number else summary[: 200 * number] + " ..."
    return replace(summary, most=number)
