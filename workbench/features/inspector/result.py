"""What `workbench.inspect` gives for a module or a kernel."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from workbench.analysis.code import Code
from workbench.analysis.flow import Flow
from workbench.features.inspector import panes
from workbench.features.inspector.showing import show, static_bundle
from workbench.features.inspector.symbols import is_noise
from workbench.formats.binaries.cubin import Symbol
from workbench.formats.binaries.sections import Section, read_sections
from workbench.formats.listing import Listing
from workbench.runtime.model.occupancy import Occupancy, occupancy
from workbench.views.summary import Summary, figures

_TABS = {"flow": "flow", "mix": "mix", "occupancy": "occupancy", "symbols": "symbols", "sections": "symbols"}


class Inspector:
    """One kernel and the functions that it calls, or a whole module. Get one from `workbench.inspect`."""

    def __init__(self, code: Code, symbol: str | None = None, summary: Summary | str | None = None) -> None:
        self._code, self._symbol = code, symbol
        self._summary = summary or _summary_of(code)

    @property
    def ptx(self) -> Listing | None:
        return self._listing("ptx")

    @property
    def sass(self) -> Listing | None:
        return self._listing("sass")

    def _listing(self, language: str) -> Listing | None:
        return part.listing if (part := self._code.part(language, self._symbol)) else None

    @property
    def mix(self) -> dict[str, int]:
        """How often each opcode occurs in the SASS, without the padding at a function's end."""
        counts: Counter[str] = Counter()
        for share in self._code.lowest(self._symbol).mix:
            counts[share.opcode] += share.total
        return dict(counts.most_common())

    @property
    def flow(self) -> Flow:
        """The basic blocks and the loops of the SASS."""
        return self._code.lowest(self._symbol).flow

    @functools.cached_property
    def live_registers(self) -> list[int]:
        """One count for each instruction of `sass`."""
        counts = self._code.live_registers(self.sass) if self.sass else {}
        return [counts.get(each.function, {}).get(each.address or 0, 0) for each in self.sass or ()]

    @property
    def symbols(self) -> Sequence[Symbol]:
        """The cubin's symbols, without the constants that the compiler and its libraries add."""
        return [symbol for symbol in self._code.all_symbols if not is_noise(symbol)]

    @property
    def sections(self) -> Sequence[Section]:
        return read_sections(self._code.elf) if self._code.elf else ()

    def occupancy(self, block: int, shared_bytes: int = 0) -> Occupancy:
        """The occupancy for blocks of this many threads and this much dynamic shared memory. It needs no GPU.

        A Triton kernel's own dynamic shared memory counts, unless another amount is given.
        """
        kernels = self._code.all_kernels
        demand = self._code.demand(self._symbol or (kernels[0].symbol if len(kernels) == 1 else None))
        return occupancy(demand, self._code.known_arch, block, shared_bytes)

    def pane(self, name: str) -> panes.Pane:
        """One pane, whole, as text and static HTML."""
        return panes.pane(self._code, name, self._symbol)

    def to_json(self) -> dict[str, Any]:
        listings = {"ptx": self.ptx, "sass": self.sass}
        return {
            "label": self._code.label,
            "arch": str(self._code.arch) if self._code.arch else None,
            **{name: None if code is None else [each.to_json() for each in code] for name, code in listings.items()},
            "mix": self.mix,
            "symbols": [{**asdict(symbol), "demangled": symbol.demangled} for symbol in self.symbols],
            "sections": [asdict(section) for section in self.sections],
        }

    def _show(self, pane: str | None = None) -> None:
        static = self.pane(pane) if pane else None
        show(self._summary, lambda: self._code, self._symbol, tab=_TABS.get(pane or "", "code"), pane=static)

    def _ipython_display_(self) -> None:
        self._show()

    def _repr_html_(self) -> str:
        return static_bundle(self._summary)["text/html"]

    def __repr__(self) -> str:
        return str(self._summary)


def subject_of(inspector: Inspector) -> tuple[Code, str | None]:
    """Its code, and the symbol of its kernel if it shows only one."""
    return inspector._code, inspector._symbol


def _summary_of(code: Code) -> str:
    beside = {kernel.symbol: f"\n    {figures(kernel.resources)}" for kernel in code.all_kernels}
    heading = f"{code.label}, for {code.arch}" if code.arch else code.label
    return "\n".join([heading, *(name + beside.get(symbol, "") for symbol, name in code.functions.items())])
