"""What `workbench.inspect` gives for a compiled file."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.api.load.binaries import Source, damage_errors, named, open_layout
from workbench.api.load.payload_choice import best_kind
from workbench.api.load.payload_code import code_of_payload
from workbench.common.notices import notify
from workbench.common.wording import some_of
from workbench.errors import ArgumentError, Error, FormatError, UnknownNameError
from workbench.features.inspector import layout_html, panes
from workbench.features.inspector.result import Inspector
from workbench.features.inspector.showing import static_bundle
from workbench.formats.binaries.payloads import Payload
from workbench.views.jupyter import Answerer
from workbench.views.layout import Layout
from workbench.views.printable import printable
from workbench.views.showing import show_either, show_with_widget

_MAX_PANES = 4


class BinaryInspector:
    """A file's layout. Get one from `workbench.inspect`."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def to_json(self) -> dict[str, Any]:
        """What `workbench inspect --json` prints."""
        return self._layout.to_json()

    def payload(self, which: str | None = None, *, bundle: str | None = None) -> Inspector:
        """The inspector for one payload, by its name or its kind. The default is the one nearest to machine code."""
        layout = self._layout
        found = [
            (payload, group)
            for group in layout.groups
            for payload in group.payloads
            if bundle in (None, group.name) and which in (None, payload.name, payload.kind)
        ]
        if not found:
            names = some_of([payload.name for payload in layout.binary.payloads]) or "none"
            raise UnknownNameError(printable(f"{layout.label} has no such payload. It has: {names}."))
        best = best_kind(payload for payload, _ in found)
        if len(choices := [pair for pair in found if pair[0].kind == best]) > 1:
            names = some_of([f"{payload.name} in {group.name}" for payload, group in choices])
            raise ArgumentError(printable(f"Choose one with .payload(name, bundle=...). There are: {names}."))
        try:
            return Inspector(code_of_payload(layout.binary.data, *choices[0]).shown)
        except FormatError as error:
            raise named(error, layout.label) from None

    def _show(self, pane: str | None = None) -> None:
        layout = self._layout

        def answers() -> Answerer:
            from workbench.features.inspector.layout_answers import LayoutAnswers

            return LayoutAnswers(layout, functools.partial(code_of_payload, layout.binary.data))

        if not pane:
            return show_either(self, answers, "layout")
        if sum(len(_best_of(group.payloads)) for group in layout.groups) <= 1:
            only = self.payload()
            if pane != "ptx" or only._code.ptx or all(each.kind != "ptx" for each in layout.binary.payloads):
                return only._show(pane)
        try:
            heading = repr(self.payload())
        except Error:  # several payloads are as near to machine code, or a notice will say why this one does not open
            heading = printable(layout.headline)
        show_with_widget(static_bundle(heading, *_panes_of(layout, pane)), answers, None, "layout")

    def _ipython_display_(self) -> None:
        self._show()

    def _repr_html_(self) -> str:
        return layout_html.render(self._layout)

    def __repr__(self) -> str:
        return repr(self._layout)

    def __str__(self) -> str:
        return str(self._layout)


def _best_of(payloads: Sequence[Payload]) -> list[Payload]:
    """Those that are nearest to machine code."""
    best = payloads and best_kind(payloads)
    return [each for each in payloads if each.kind == best]


def _panes_of(layout: Layout, name: str) -> list[panes.Pane]:
    """The pane of each bundle's best payloads, as far as a cell has room. A notice names those that are left out."""
    choices = []
    for group in layout.groups:
        ptx = [each for each in group.payloads if each.kind == "ptx" and name == "ptx"]
        choices += [(payload, group) for payload in ptx or _best_of(group.payloads)]
    titles = [printable(f"{payload.name} in {group.name}")[:200] for payload, group in choices]
    shown = []
    for title, choice in zip(titles, choices[:_MAX_PANES], strict=False):
        try:
            code = code_of_payload(layout.binary.data, *choice).shown
            shown.append(panes.pane(replace(code, label=title), name, None))
        except Error as error:
            notify(f"Left out: {title}. {error}"[:1000])
    if rest := titles[_MAX_PANES:]:
        notify(f"Left out: {some_of(rest)}. Choose one with workbench.inspect(path).payload(name, bundle=...).")
    return shown


def layout_of(inspector: BinaryInspector) -> Layout:
    return inspector._layout


def inspect_binary(source: Source) -> BinaryInspector:
    """If the file is damaged, a notebook shows the parts that could be read, and then the error."""
    layout = open_layout(source)
    inspector = BinaryInspector(layout)
    if errors := damage_errors(layout):
        if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
            inspector._show()
        raise errors[0]
    return inspector
