"""What the widget's front end asks for, as JSON values. Each question names its variant, so no state is shared."""

from __future__ import annotations

import functools
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype

from workbench.analysis import opcodes, stalls
from workbench.analysis.code import Code, Part, Variant
from workbench.analysis.counts import CountedCode
from workbench.engine.compilers import disassembler
from workbench.engine.toolkit import nvrtc_library
from workbench.errors import ArgumentError
from workbench.features.inspector.controls import variant_from
from workbench.features.inspector.panes import why_empty
from workbench.features.inspector.symbols import is_noise, origin_of, readable_name, short_names
from workbench.formats.arch import Arch
from workbench.formats.binaries import sections
from workbench.formats.binaries.sections import is_internal
from workbench.formats.listing import Instruction, Line, Position, collector_paused
from workbench.formats.ptx.editing import for_editing
from workbench.formats.reports.diagnostics import PTX_PATH
from workbench.runtime.model.occupancy import by_block_size
from workbench.views.lexers import lexer_for
from workbench.views.summary import figures

Json = dict[str, Any]

_MAX_LEXED, _MAX_LINE = 32_000, 2000
_STYLES = {
    Comment.Preproc: "directive",
    Comment.PreprocFile: "string",
    Comment: "comment",
    Keyword.Type: "type",
    Keyword: "keyword",
    Name.Builtin: "register",
    Name.Function: "label",
    Number: "number",
    String: "string",
}
_KINDS = {"code": "i", "label": "l", "structure": "s", "directive": "d", "comment": "c", "blank": "b"}


class Answers:
    def __init__(self, code: Code) -> None:
        self._first = code.shown
        self._rebuilt: tuple[Variant, Code] | None = None

    @collector_paused()
    def to(self, question: Json) -> Json:
        code = self.code_for(question.get("variant"))
        return _ANSWERS[question["ask"]](code, **question.get("about", {}))

    def code_for(self, wanted: Json | None) -> Code:
        if wanted is None or self._first.rebuilder is None:
            return self._first
        variant = variant_from(wanted["arch"], wanted["options"], wanted["instance"])
        if variant == self._first.rebuilder.current:
            return self._first
        if self._rebuilt is None or self._rebuilt[0] != variant:
            self._rebuilt = variant, self._first.rebuilder.build(variant).shown
        return self._rebuilt[1]


def _overview(code: Code) -> Json:
    code.start_disassembly()
    beside = {kernel.symbol: figures(kernel.resources) for kernel in code.all_kernels}
    if code.rebuilder and not beside:
        beside = dict.fromkeys(code.functions, "compiled alone; a caller may inline it")
    rebuild = None
    if code.rebuilder:
        arch, options, instance = code.rebuilder.current
        numbers = nvrtc_library.load(code.tools).architectures()
        targets = {Arch.parse(arch), *map(Arch, numbers), *(Arch(number, "a") for number in numbers if number >= 90)}
        rebuild = {
            "variant": {"arch": arch, "options": shlex.join(options), "instance": instance},
            "architectures": [str(target) for target in sorted(targets)],
            "templates": code.rebuilder.templates,
            "suggestions": code.rebuilder.suggestions,
        }
    # PTX with no line information is its own source.
    ptx = code.part("ptx", None)
    has_source = ptx.files != [PTX_PATH] if ptx else bool(code.cubin)
    return {
        "label": code.label,
        "arch": str(code.arch or ""),
        "panes": ["source"] * has_source + ["ptx"] * bool(code.ptx) + ["sass"] * bool(code.cubin),
        "functions": [{"symbol": s, "name": name, "figures": beside.get(s)} for s, name in code.functions.items()],
        "files": list(code.sources),
        "labels": {PTX_PATH: code.label} | {path: source.label for path, source in code.sources.items()},
        "rebuild": rebuild,
        "empty": why_empty(code),
        "caveats": list(code.caveats()),
    }


def _part(code: Code, language: str, symbol: str | None) -> Part:
    if (part := code.part(language, symbol)) is None:
        raise ArgumentError(f"There is no {language.upper()}.")
    return part


def _listing(code: Code, language: str, symbol: str | None) -> Json:
    """A PTX or SASS listing as parallel lists, each with one item for each row."""
    part = _part(code, language, symbol)
    lines = part.listing.lines
    places: dict[tuple[Position, ...], int] = {(): 0}
    row_of = {line.number: row for row, line in enumerate(lines)}
    firsts = [line.instructions[0] if line.instructions else None for line in lines]
    depths = [0] * len(lines)
    for block in part.flow.blocks:
        depths[block.rows.start : block.rows.stop] = [block.depth] * len(block.rows)
    mnemonics = {each.mnemonic for each in part.listing}
    text = [_clipped(line.text) for line in lines]
    return {
        "text": text,
        "kinds": "".join("d" if row in part.padding else _KINDS[line.kind] for row, line in enumerate(lines)),
        "numbers": [each and each.address for each in firsts] if language == "sass" else list(row_of),
        "ptxLines": [each and each.ptx_line for each in firsts],
        "places": [places.setdefault(line.sources, len(places)) for line in lines],
        "chains": list(places),
        "depths": depths,
        "targets": {
            row: [row_of[target] for target in each.targets if target in row_of]
            for row, each in enumerate(firsts)
            if each and each.targets
        },
        "files": part.files,
        "meanings": {mnemonic: opcodes.explain(language, mnemonic) for mnemonic in mnemonics},
        "names": short_names("\n".join(row for row in text if "_Z" in row)),
        "count": sum(len(block.instructions) for block in part.flow.blocks if block.reachable),
        **(_heat(code, firsts, symbol) if language == "sass" and isinstance(code, stalls.SampledCode) else {}),
        **(_counts(code, lines, symbol) if language == "ptx" and isinstance(code, CountedCode) else {}),
    }


def _counts(code: CountedCode, lines: Sequence[Line], symbol: str | None) -> Json:
    counts = code.counts_of(symbol)
    return {"counts": {row: vars(counts[line.number]) for row, line in enumerate(lines) if line.number in counts}}


def _heat(code: stalls.SampledCode, rows: Sequence[Instruction | None], symbol: str | None) -> Json:
    sampled = code.stalls_of(symbol)
    found = {row: sampled[site] for row, each in enumerate(rows) if each and (site := stalls.site_of(each)) in sampled}
    return {"stalls": found, "reasons": {reason: stalls.explain(reason) for each in found.values() for reason in each}}


def _clipped(text: str) -> str:
    """Shortens a long line. An array's initializer can be one line of several megabytes."""
    return text if len(text) <= _MAX_LINE else text[:_MAX_LINE] + " ..."


def _source(code: Code, path: str) -> Json:
    label, text = code.source(path)
    if text is None:
        return {"label": label, "rows": None}
    rows: list[list[tuple[str, str]]] = [[]]
    for style, value in _styled(text.removesuffix("\n") + "\n", path):
        for index, piece in enumerate(value.split("\n")):
            rows += [[]] if index else []
            rows[-1] += [(style, _clipped(piece))] if piece else []
    return {"label": label, "rows": rows[:-1]}


def _styled(text: str, path: str) -> Iterator[tuple[str, str]]:
    """Highlights only the start of a large file, because Pygments would take seconds over all of it."""
    end = text.rfind("\n", 0, _MAX_LEXED) + 1
    if end:
        yield from ((_style_of(token), value) for token, value in lexer_for(path).get_tokens(text[:end]))
    yield "", text[end:]


@functools.cache
def _style_of(token: Any) -> str:
    return next((style for family, style in _STYLES.items() if is_token_subtype(token, family)), "")


def _live(code: Code, symbol: str | None) -> Json:
    listing = _part(code, "sass", symbol).listing
    counts = code.live_registers(listing)
    firsts = (line.instructions[0] if line.instructions else None for line in listing.lines)
    return {"counts": [each and counts.get(each.function, {}).get(each.address or 0) for each in firsts]}


def _encodings(code: Code, symbol: str | None) -> Json:
    """Reads each instruction's encoding from the cubin's section, so that nvdisasm need not print it."""
    listing = _part(code, "sass", symbol).listing
    assert code.elf
    data = {name: sections.contents_of(code.elf, f".text.{name}") for name in listing.functions}
    size = 8 if code.arch and code.arch.number < 70 else 16

    def words(line: Line) -> str:
        if not line.instructions:
            return ""
        start, section = line.instructions[0].address or 0, data[line.instructions[0].function]
        return " ".join(section[at : at + 8][::-1].hex() for at in range(start, start + size, 8))

    return {"words": [words(line) for line in listing.lines]}


def _flow(code: Code, symbol: str | None) -> Json:
    part = code.lowest(symbol)
    headers = {loop.header: loop.blocks for loop in part.flow.loops}
    blocks = [
        {
            "index": index,
            "rows": [block.rows.start, block.rows.stop],
            "label": block.label,
            "successors": block.successors,
            "depth": block.depth,
            "loop": headers.get(index),
            "kinds": Counter(opcodes.kind_of(part.listing.language, each) for each in block.instructions),
            "lines": sorted({each.line for each in block.instructions if each.line}),
            "last": str(block.instructions[-1])[:200],
        }
        for index, block in enumerate(part.flow.blocks)
        if block.reachable
    ]
    names = short_names("\n".join(f"{block['label']} {block['last']}" for block in blocks))
    return {"blocks": blocks, "language": part.listing.language, "names": names}


def _mix(code: Code, symbol: str | None) -> Json:
    part = code.lowest(symbol)
    language = part.listing.language
    return {"shares": [{**share._asdict(), "meaning": opcodes.explain(language, share.opcode)} for share in part.mix]}


def _occupancy(code: Code, symbol: str | None, shared: int) -> Json:
    demand = code.demand(symbol)
    return {"demand": asdict(demand), "points": [asdict(at) for at in by_block_size(demand, code.known_arch, shared)]}


def _symbols(code: Code) -> Json:
    return {
        "symbols": [
            {
                **{name: getattr(symbol, name) for name in ("name", "kind", "binding", "section", "size")},
                **({"section": "inlined"} if symbol.inlined else {}),
                "demangled": readable_name(symbol),
                "origin": origin_of(symbol, code.label),
                "noise": is_noise(symbol),
            }
            for symbol in code.all_symbols
        ],
        "sections": [asdict(section) for section in sections.read_sections(code.elf)] if code.elf else [],
        "size": len(code.cubin or b""),
    }


def _file(code: Code, pane: str, path: str) -> Json:
    """A pane's whole text, as the compiler wrote it."""
    if pane == "sass" and code.cubin:
        return {"text": disassembler.disassemble(code.cubin, code.tools, code.ptx)}
    return {"text": (code.ptx if pane == "ptx" else code.source(path).text) or ""}


def _ptx_cell(code: Code) -> Json:
    options = code.rebuilder.current.options if code.rebuilder else ()
    if any(source.text == code.ptx for source in code.sources.values()):  # a PTX source's options are all for ptxas
        for_ptxas = [option for option in options if option not in ("-G", "-g")]
    else:
        for_ptxas = [option for option in options if option.startswith(("-Xptxas", "-maxrregcount", "--fmad", "-fmad"))]
    words = [*(["--arch", str(code.arch)] if code.arch else []), *(["--", *for_ptxas] if for_ptxas else [])]
    return {"text": f"{shlex.join(['%%ptx', *words])}\n{for_editing(code.ptx or '', is_internal)}"}


_ANSWERS: dict[str, Callable[..., Json]] = {
    answer.__name__.lstrip("_"): answer
    for answer in (_overview, _listing, _source, _live, _encodings, _flow, _mix, _occupancy, _symbols, _file, _ptx_cell)
}
