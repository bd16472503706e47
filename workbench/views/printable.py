"""Makes text from a file safe to print, and shortens it to what a saved cell may hold."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable

from workbench.views import html

_BYTES_PER_LINE = 12  # a notebook's file indents and quotes each line of an output


def printable(text: str) -> str:
    """Control characters become escapes, so that a name cannot steer a terminal or start a line of its own."""
    if text.isprintable():
        return text
    return "".join(mark if mark.isprintable() else mark.encode("unicode_escape").decode() for mark in text)


def _cost(text: str) -> int:
    """The bytes that the text takes as HTML in a notebook's JSON."""
    return len(json.dumps(html.render(text))) - 2


def clipped(text: str, budget: int) -> str:
    shown = whole = printable(text[: budget + 1])
    while _cost(shown) > budget:
        shown = shown[: min(len(shown) - 1, len(shown) * budget // _cost(shown))]
    return shown if shown == whole else f"{shown}..."


def first_lines(lines: Iterable[str], budget: int, ending: str) -> list[str]:
    """Keeps the lines that fit in `budget` bytes, and puts `ending` in place of the rest."""
    kept = []
    for line in lines:
        kept.append(clipped(line, 400))
        budget -= _cost(kept[-1]) + _BYTES_PER_LINE
        if budget < 0:
            return [*kept[:-1], ending]
    return kept


def largest_bundle(make: Callable[[int], dict[str, str]], number: int, limit: int) -> dict[str, str]:
    """`make` shows this many items. The number is lowered until the saved output takes at most `limit` bytes."""
    while True:
        bundle = make(number)
        size = len(json.dumps(bundle)) + _BYTES_PER_LINE * sum(text.count("\n") for text in bundle.values())
        if size <= limit or number == 0:
            return bundle
        number = min(number - 1, number * limit // size)
