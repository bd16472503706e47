"""A comparison as plain text. The HTML and the widget use its sentences too."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from workbench.common.wording import all_of, count
from workbench.features.diffs.comparison.changes import ASPECTS, CodeChange, Comparison, KernelChange
from workbench.views.printable import first_lines, printable
from workbench.views.summary import movements

_STATUSES = ("changed", "renamed", "added", "removed", "same")
_MAX_OPCODES = 8
# What a saved cell holds.
_BRIEF_KERNELS, _BRIEF_LINES, _BRIEF_BYTES = 12, 40, 8000
_MORE = "... print() or .save() gives all of it"


def circumstances(comparison: Comparison) -> list[str]:
    return [
        f"The {what} differ{'s' * (what != 'options')}: {old} -> {new}" for what, old, new in comparison.circumstances
    ]


def verdict(comparison: Comparison) -> str:
    compared = all_of([ASPECTS[aspect] for aspect in comparison.compared] or ["names"])
    statuses = Counter(each.status for each in comparison.kernels if each.kind == "kernel")
    tally = ", ".join(f"{statuses[status]:,} {status}" for status in _STATUSES if statuses[status])
    return f"Compared {compared}." + (f" Kernels: {tally}." if tally else "")


def headline(comparison: Comparison) -> str:
    return f"{'The same' if comparison.same else 'Different'}: {comparison.old} -> {comparison.new}"


def distinct_names(kernels: Sequence[KernelChange]) -> list[str]:
    names, signatures = Counter(each.name for each in kernels), Counter(each.signature for each in kernels)
    return [
        each.name if names[each.name] == 1 else each.signature + f" in {each.build}" * (signatures[each.signature] > 1)
        for each in kernels
    ]


def differing(comparison: Comparison) -> list[tuple[str, KernelChange]]:
    """The kernels that are not the same on both sides, each with a unique name."""
    named = zip(distinct_names(comparison.kernels), comparison.kernels, strict=True)
    found = [(name if each.kind == "kernel" else f"{each.kind} {name}", each) for name, each in named]
    return sorted((pair for pair in found if pair[1].status != "same"), key=lambda p: _STATUSES.index(p[1].status))


def findings(kernel: KernelChange) -> list[str]:
    """Describes a kernel's change: its old name, its resources and its instruction mix."""
    lines = [f"was {kernel.old_signature}, is {kernel.signature}"] if kernel.old_signature else []
    lines += movements(kernel.resources)
    for aspect, code in kernel.edits.items():
        if kernel.kind != "variable":
            old, new = code.instructions
            moved = [f"{opcode} {after - before:+,}" for opcode, (before, after) in code.mix.items()]
            mix = ", ".join(moved[:_MAX_OPCODES]) + ", ..." * (len(moved) > _MAX_OPCODES) or "the same mix"
            lines.append(f"{ASPECTS[aspect]} instructions {old:,}{f' -> {new:,}' * (old != new)}: {mix}")
    return lines


def _overview(comparison: Comparison, most: int | None) -> Iterator[str]:
    yield from circumstances(comparison)
    yield headline(comparison)
    yield verdict(comparison)
    yield from (f"Note: {note}" for note in comparison.notes[:most])
    kernels = differing(comparison)
    for name, kernel in kernels[:most]:
        yield f"{kernel.status}: {name}"
        yield from (f"    {line}" for line in findings(kernel))
    if most is not None and len(kernels) > most:
        yield f"... and {len(kernels) - most:,} more"


def _sections(comparison: Comparison) -> Iterator[tuple[str, CodeChange]]:
    yield from ((f"source: {each.name}", each.code) for each in comparison.sources)
    for name, kernel in differing(comparison):
        yield from ((f"{ASPECTS[aspect]}: {name}", code) for aspect, code in kernel.edits.items())


def _hunks(code: CodeChange) -> Iterator[str]:
    for hunk in code.hunks():
        steps = code.steps[hunk.start : hunk.stop]
        old = next((step.old.number for step in steps if step.old and step.old.number), 0)
        new = next((step.new.number for step in steps if step.new and step.new.number), 0)
        yield f"@@ -{old} +{new} @@"
        yield from (f"{sign} {text.expandtabs(4)}" for sign, _, text in code.unified(hunk))


def _title(title: str, code: CodeChange) -> list[str]:
    return ["", f"=== {title} ({count(code.added, 'line')} added, {code.removed:,} removed)"]


def whole(comparison: Comparison) -> str:
    sections = (line for title, code in _sections(comparison) for line in (*_title(title, code), *_hunks(code)))
    return "\n".join(map(printable, itertools.chain(_overview(comparison, None), sections)))


def brief(comparison: Comparison) -> str:
    def lines() -> Iterator[str]:
        yield from _overview(comparison, _BRIEF_KERNELS)
        for title, code in _sections(comparison):
            shown = list(itertools.islice(_hunks(code), _BRIEF_LINES + 1))
            yield from (*_title(title, code), *shown[:_BRIEF_LINES], *[_MORE] * (len(shown) > _BRIEF_LINES))

    return "\n".join(first_lines(lines(), _BRIEF_BYTES, _MORE))
