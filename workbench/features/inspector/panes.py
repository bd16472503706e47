"""The inspector's panes as text and static HTML, for where there is no widget."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter, TerminalFormatter
from pygments.lexer import Lexer

from workbench.analysis.code import Code
from workbench.common.wording import count
from workbench.errors import ArgumentError
from workbench.features.inspector.symbols import is_noise, origin_of, readable_name
from workbench.formats.binaries.sections import read_sections
from workbench.formats.listing import printed
from workbench.formats.ptx.usage import uses_dynamic_shared
from workbench.formats.reports.diagnostics import PTX_PATH
from workbench.runtime.model.occupancy import by_block_size
from workbench.views import html
from workbench.views.html import div, tag
from workbench.views.lexers import PtxLexer, SassLexer, lexer_for
from workbench.views.quantities import columns

_BAR = 24
_FOR_A_KERNEL = "For a kernel, you can also run: %cuda_inspect name.instance(...)"


@dataclass(frozen=True, repr=False)
class Pane:
    title: str
    lines: Sequence[str]
    lexer: Lexer | None = None
    left_out: int = 0

    def first(self, number: int) -> Pane:
        return replace(self, lines=self.lines[:number], left_out=self.left_out + max(len(self.lines) - number, 0))

    def _framed(self, body: str) -> str:
        return "\n".join([f"--- {self.title} ---", body, *filter(None, [self._rest])])

    @property
    def _rest(self) -> str:
        return f"... and {count(self.left_out, 'more line')}, in the inspector" if self.left_out else ""

    def __repr__(self) -> str:
        return self._framed("\n".join(self.lines))

    def coloured(self) -> str:
        """The pane's text with colours for a terminal."""
        text = "\n".join(self.lines)
        return self._framed(
            pygments.highlight(text, self.lexer, TerminalFormatter()).rstrip("\n") if self.lexer else text
        )

    def _repr_html_(self) -> str:
        text = "\n".join(self.lines)
        style = f"{html.MONO};margin:2px 0;padding:4px 8px;white-space:pre;overflow:auto;max-height:32em"
        code = tag("pre", _highlighted(text, self.lexer) if self.lexer else text, style=style)
        title = div(self.title, style=f"{html.MUTED};margin-top:6px")
        return html.frame(title, tag("div", code, class_="highlight"), div(self._rest, style=html.MUTED))


def _highlighted(text: str, lexer: Lexer) -> Markup:
    """Pygments escapes the text, and Jupyter's themes colour its classes. Spans that get no colour are dropped."""
    markup = pygments.highlight(text, lexer, HtmlFormatter(nowrap=True))
    return Markup(re.sub(r'<span class="[wpn]">([^<]*)</span>', r"\1", markup))


def pane(code: Code, name: str, function: str | None) -> Pane:
    if name not in _PANES:
        raise ArgumentError(f"There is no pane {name!r}. The panes are: {', '.join(_PANES)}.")
    title, make = _PANES[name]
    shown = code.functions[function] if function and name not in ("symbols", "sections") else code.label
    if name in ("ptx", "sass", "flow", "mix") and (reason := why_empty(code)):
        made = _plain(reason, *[_FOR_A_KERNEL] * bool(code.rebuilder and code.rebuilder.templates), *code.caveats())
    else:
        made = make(code, function)
    return replace(made, title=f"{title} of {shown[:200]}{f', for {code.arch}' if code.arch else ''}")


def why_empty(code: Code) -> str | None:
    """Says what to do where a source has built to no function at all."""
    if code.functions or not code.rebuilder:
        return None
    if examples := code.rebuilder.suggestions:
        return f"A template has code only in its instances. Type one into the inspector, such as {examples[0]}."
    return "There is no code to show. A member of a class template gets code only where it is called."


def _plain(*lines: str) -> Pane:
    return Pane("", lines)


def _bar(part: float, whole: float) -> str:
    return "█" * round(_BAR * part / whole) if whole else ""


def _source(code: Code, function: str | None) -> Pane:
    part = code.part("ptx", function) or code.lowest(function)
    path = next(iter(part.files or code.sources), None)
    if path is None or (path == PTX_PATH and path not in code.sources):
        return _plain("There is no line information, so the source is not known.")
    source = code.source(path)
    if source.text is None:
        return _plain(f"{path} is not on this machine.")
    return Pane("", source.text.strip("\n").split("\n"), lexer_for(path))


def _listing(language: str, lexer: Callable[[], Lexer]) -> Callable[[Code, str | None], Pane]:
    def make(code: Code, function: str | None) -> Pane:
        if (part := code.part(language, function)) is None:
            return _plain(f"There is no {language.upper()}.")
        kept = (line for row, line in enumerate(part.listing.lines) if row not in part.padding)
        lines = [printed(line) for line in kept if line.kind in ("code", "label", "structure")]
        return Pane("", [line.expandtabs(4) for line in lines], lexer())

    return make


def _flow(code: Code, function: str | None) -> Pane:
    rows = [
        (index, block.label or "", len(block.instructions), block.depth, ", ".join(map(str, block.successors)) or "end")
        for index, block in enumerate(code.lowest(function).flow.blocks)
        if block.reachable
    ]
    return _plain(*columns([("block", "label", "instructions", "loop depth", "goes to"), *rows]))


def _mix(code: Code, function: str | None) -> Pane:
    mix = code.lowest(function).mix
    rows = [(*share, _bar(share.total, mix[0].total)) for share in mix]
    return _plain(*columns([("opcode", "kind", "count", "in loops", ""), *rows]))


def _occupancy(code: Code, function: str | None) -> Pane:
    kernels = [kernel for kernel in code.all_kernels if function in (None, kernel.symbol)]
    if not kernels or code.arch is None:
        return _plain("Occupancy needs a kernel that is built for a known target.")
    lines = []
    for kernel in kernels:
        demand = code.demand(kernel.symbol)
        rows = [
            (at.block, at.blocks, round(100 * at.fraction), _bar(at.fraction, 1), ", ".join(at.limited_by))
            for at in by_block_size(demand, code.arch)
            if at.block in (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, demand.max_threads, demand.required_threads)
        ]
        lines += [kernel.name] * (len(kernels) > 1) + columns([("threads", "blocks", "%", "", "limited by"), *rows])
        if kernel.dynamic_shared_bytes:
            lines.append(f"This includes its {kernel.dynamic_shared_bytes:,} B of dynamic shared memory.")
        elif uses_dynamic_shared(code.ptx or "", kernel.symbol):
            lines.append("This leaves out its dynamic shared memory: see inspect(...).occupancy(block, shared_bytes).")
    return _plain(*lines)


def _symbols(code: Code, function: str | None) -> Pane:
    shown = [symbol for symbol in code.all_symbols if not is_noise(symbol)]
    rows = [(s.kind, s.binding, s.size, origin_of(s, code.label), readable_name(s)) for s in shown]
    hidden = len(code.all_symbols) - len(shown)
    note = [f"Left out: {count(hidden, 'symbol')} of the compiler and its libraries."] if hidden else []
    return _plain(*columns([("kind", "binding", "size", "defined in", "name"), *rows]), *note)


def _sections(code: Code, function: str | None) -> Pane:
    if code.elf is None:
        return _plain("There is no cubin.")
    sections = read_sections(code.elf)
    largest = max((section.size for section in sections), default=0)
    rows = [(each.role, each.offset, each.size, _bar(each.size, largest), each.name) for each in sections]
    return _plain(*columns([("role", "offset", "size", "", "name"), *rows]))


_PANES: dict[str, tuple[str, Callable[[Code, str | None], Pane]]] = {
    "source": ("Source", _source),
    "ptx": ("PTX", _listing("ptx", PtxLexer)),
    "sass": ("SASS", _listing("sass", SassLexer)),
    "flow": ("Control flow", _flow),
    "mix": ("Instruction mix", _mix),
    "occupancy": ("Occupancy", _occupancy),
    "symbols": ("Symbols", _symbols),
    "sections": ("Sections", _sections),
}
