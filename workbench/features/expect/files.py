"""Checks expectations of compiled files. The engine is loaded only for a pin, which needs their code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.api.load.binaries import undamaged
from workbench.api.load.payload_choice import nothing_for, ranked
from workbench.errors import ArgumentError
from workbench.features.expect import binary_expectations, pins
from workbench.features.expect.expectations import Expectation, parse_expectation
from workbench.features.expect.view import Outcomes
from workbench.formats.arch import Arch
from workbench.views.layout import Layout
from workbench.views.printable import printable

if TYPE_CHECKING:
    from workbench.analysis.code import Code

KEYS = {**pins.KEYS, **binary_expectations.KEYS}


def parse_for_file(texts: Iterable[str]) -> list[Expectation]:
    return [parse_expectation(text, KEYS) for text in texts]


def check_file(expectations: Sequence[Expectation], layout: Layout, arch: Arch | None) -> Outcomes:
    with undamaged(layout):
        codes = list(_codes(layout, arch)) if any(each.key in pins.KEYS for each in expectations) else []
        groups, data = layout.groups, layout.binary.data
        checked = (
            pins.check(each, codes) if each.key in pins.KEYS else binary_expectations.check(each, groups, data)
            for each in expectations
        )
        return Outcomes(tuple(checked))


def _codes(layout: Layout, arch: Arch | None) -> Iterator[Code]:
    """The code that each bundle or fatbin would run on `arch`, or by default on each of its own targets."""
    from workbench.api.load.materializing import candidate_of
    from workbench.api.load.payload_code import code_of_payload

    data = layout.binary.data
    for group in layout.groups:
        candidates = [candidate_of(payload, group, data) for payload in group.payloads]
        targets = [arch] if arch else sorted({each.target for each in candidates if each.target})
        chosen = {best: None for target in targets for best in ranked(candidates, target)[:1]}
        if arch and candidates and not chosen:
            raise ArgumentError(printable(f"{group.name} {nothing_for(candidates, str(arch))}."))
        for candidate in chosen or candidates:
            code = code_of_payload(data, candidate.payload, group, arch)
            yield replace(code, label=f"{code.label} for {code.arch}") if len(chosen) > 1 else code
