"""Phrases that many messages share: counts, lists of names and suggestions."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def all_of(names: Sequence[str]) -> str:
    """`a, b and c`."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def guess(typed: str, known: Iterable[str]) -> str:
    """A sentence to append, or nothing if no name is close."""
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(typed, list(known), n=1))
