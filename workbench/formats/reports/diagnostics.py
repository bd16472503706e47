"""Compiler logs, read into errors, warnings and resource figures."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass, replace

from workbench.formats.cpp.cuda_source import blank_comments
from workbench.formats.text import describe_character

# Every source is compiled under these names, so that no folder or cell label gets into a build.
SOURCE_PATH = "/workbench/cell.cu"
PTX_PATH = "/workbench/cell.ptx"
# Where NVRTC reports a fault in a name expression. The nvcc route uses the same name.
NAMES_PATH = "__nv_name_map"

_SEVERITY = r"(?:catastrophic |fatal |internal )?(?P<severity>[Ee]rror|[Ww]arning|note|remark|fatal|info)"
_MESSAGE = r"(?: #[\w-]+)?\s*: (?P<message>.*)"
_HEADS = [
    re.compile(rf"ptxas (?P<file>.*?), line (?P<line>\d+); {_SEVERITY}{_MESSAGE}"),
    re.compile(rf"(?P<file>\S.*?)\((?P<line>\d+)\): {_SEVERITY}{_MESSAGE}"),
    re.compile(rf"(?P<file>\S.*?):(?P<line>\d+):(?:(?P<column>\d+):)? {_SEVERITY}{_MESSAGE}"),
    re.compile(rf"(?:(?:ptxas|nvcc|nvrtc|cc1plus|<command-line>|At end of source):? +)?{_SEVERITY}{_MESSAGE}"),
]
_SEVERITIES = {"fatal": "error", "remark": "note"}
_NOISE = re.compile(r"Ptx assembly aborted|precompiled header|for the PCH")
_LOST_PERFORMANCE = re.compile(r"Performance Loss|\(C7\d+\)|ignored")
_UNUSED_KERNEL = re.compile(r'function "(?:<unnamed>::)?([\w:]+)[^"]*" was declared but never referenced')
_MISSING_HEADER = re.compile(r'cannot open source file "([^"]+)"|fatal error: (\S+): No such file')
_PROPERTIES = re.compile(r"Function properties for (\S+)\n.*?(\d+) bytes spill stores")
_USED = re.compile(r"Compiling entry function '([^']+)'.*?Used \d+ registers([^\n]*)", re.DOTALL)


@dataclass(frozen=True)
class Diagnostic:
    severity: str  # error, warning, note or performance
    message: str
    file: str | None = None
    line: int | None = None
    column: int | None = None  # from 1, in characters
    text: str | None = None  # the source line
    detail: tuple[str, ...] = ()

    def render(self, label: str) -> str:
        file = label if self.file in (SOURCE_PATH, PTX_PATH) else self.file
        place = ":".join(str(part) for part in (file, self.line, self.column) if part)
        lines = [f"{place}{': ' * bool(place)}{self.severity}: {self.message}"]
        if self.text is not None:
            lines.append(f"{self.line:>5} | {self.text.expandtabs(4)}")
            if self.column:
                lines.append(f"      | {' ' * _width(self.text[: self.column - 1].expandtabs(4))}^")
        return "\n".join([*lines, *(f"        {line}" for line in self.detail)]).replace(SOURCE_PATH, label)

    def to_json(self, label: str) -> dict[str, object]:
        return {**vars(self), "file": label if self.file in (SOURCE_PATH, PTX_PATH) else self.file}

    def names_unused_function(self) -> str | None:
        match = _UNUSED_KERNEL.fullmatch(self.message)
        return match[1] if match else None


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def parse_log(log: str) -> list[Diagnostic]:
    """Read the logs of NVRTC, nvcc, the host preprocessor and ptxas."""
    found: list[tuple[re.Match[str], list[str]]] = []
    body: list[str] = []
    for line in log.split("\n"):
        if line[:1].isspace():
            body.append(line)
            continue
        body = []
        if head := next((match for pattern in _HEADS if (match := pattern.match(line))), None):
            found.append((head, body))
    diagnostics = (_diagnostic(head, body) for head, body in found)
    return list(dict.fromkeys(diagnostic for diagnostic in diagnostics if diagnostic))


def _diagnostic(head: re.Match[str], body: list[str]) -> Diagnostic | None:
    fields = head.groupdict()
    severity, message = fields["severity"].lower(), fields["message"].strip()
    if _NOISE.search(message) or (severity == "info" and not _LOST_PERFORMANCE.search(message)):
        return None
    severity = "performance" if severity == "info" else _SEVERITIES.get(severity, severity)
    file = PTX_PATH if head[0].startswith("ptxas") and fields.get("file") else fields.get("file")
    line = int(fields["line"]) if file else None
    if "column" in fields:  # the host compiler, which quotes the source in a form of its own
        return Diagnostic(severity, message, file, line, int(fields["column"] or 0) or None)
    text = column = None
    if caret := next((index for index, row in enumerate(body) if index and row.strip() == "^"), 0):
        text = body[caret - 1][2:]
        column = len(text.encode()[: body[caret].index("^") - 2].decode(errors="ignore")) + 1
        body = body[: caret - 1] + body[caret + 1 :]
    detail = tuple(row.strip() for row in body if row.strip())
    return Diagnostic(severity, message, file, line, column, text, detail)


def with_source_line(diagnostic: Diagnostic, source: str) -> Diagnostic:
    """Quote the line as the user wrote it. nvcc quotes it preprocessed, and ptxas not at all."""
    lines = source.split("\n")
    if diagnostic.line is None or not 0 < diagnostic.line <= len(lines):
        return diagnostic
    text = lines[diagnostic.line - 1]
    column = diagnostic.column
    if column is None or diagnostic.text not in (None, text):
        column = _column(diagnostic, text)
    hints = _pasted_character(source, diagnostic.line) if diagnostic.severity == "error" and not text.isascii() else ()
    return replace(diagnostic, text=text, column=column, detail=(*diagnostic.detail, *hints))


@functools.lru_cache(maxsize=1)
def _lines_without_comments(source: str) -> tuple[str, ...]:
    """A comment may start on an earlier line, so the whole source is scanned, but only once for all its errors."""
    return tuple(blank_comments(source).split("\n"))


def _pasted_character(source: str, line: int) -> tuple[str, ...]:
    """A hint for the line's first character that C++ refuses outside a comment or a string, such as a curly quote."""
    code = re.sub(r'"[^"]*"', lambda match: " " * len(match[0]), _lines_without_comments(source)[line - 1])
    odd = re.search(r"[^\x00-\x7f\w]", code)
    return (f"Column {odd.start() + 1} holds {describe_character(odd[0])}. Retype it in ASCII.",) if odd else ()


def _column(diagnostic: Diagnostic, text: str) -> int:
    code = blank_comments(text)
    visible = [index for index, character in enumerate(code) if not character.isspace()]
    if diagnostic.text is not None and diagnostic.column is not None:
        quoted, packed = diagnostic.text, "".join(code.split())
        before = "".join(quoted[: diagnostic.column - 1].split())
        after = "".join(quoted[diagnostic.column - 1 :].split())
        if packed.startswith(before) and len(before) < len(visible):
            return visible[len(before)] + 1
        if after and packed.endswith(after):
            return visible[-len(after)] + 1
    for name in re.findall(r"""['"]([^'"]+)['"]""", diagnostic.message):
        if name in code:
            return code.index(name) + 1
    return visible[0] + 1 if visible else 1


def unclosed_brace(code: str, first_line: int) -> int | None:
    """The offset of the `{` that lacks its `}`, if the indentation shows it. `code` has no comments or literals.

    A compiler names the outermost one, on `first_line`, since each later `}` closes the block inside its own.
    """
    opened: list[tuple[int, int]] = []  # each brace's offset, and the indentation of its statement
    offset, statement = 0, None
    for number, line in enumerate(code.split("\n"), 1):
        words = line.strip()
        indentation = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        if words and not words.startswith("#"):
            if words.startswith("}") and number > first_line and opened and indentation < opened[-1][1]:
                return opened[-1][0]
            statement = indentation if statement is None else min(statement, indentation)
            for brace in re.finditer("[{}]", line):
                if brace[0] == "{":
                    opened.append((offset + brace.start(), statement))
                else:
                    del opened[-1:]
            statement = None if words.endswith((";", "{", "}", ":")) else statement
        offset += len(line) + 1
    return None


def missing_headers(log: str) -> list[str]:
    return [by_nvrtc or by_gcc for by_nvrtc, by_gcc in _MISSING_HEADER.findall(log)]


def spill_bytes(log: str, symbols: Container[str] = ()) -> dict[str, int]:
    """Bytes of spill stores for each function, from `ptxas -v`.

    A kernel's figure includes the functions that are private to it, which are in `symbols` as $kernel$function.
    """
    spills: dict[str, int] = {}
    for part in log.split("Compiling entry function '"):
        kernel = part.partition("'")[0]
        for name, stores in _PROPERTIES.findall(part):
            spills[name] = int(stores)
            if f"${kernel}${name}" in symbols and kernel in spills:
                spills[kernel] += int(stores)
    return spills


def shared_bytes(log: str) -> dict[str, int]:
    """Static shared memory for each kernel, without the part that the driver reserves."""
    sizes = {name: re.search(r"(\d+) bytes smem", rest) for name, rest in _USED.findall(log)}
    return {name: int(match[1]) if match else 0 for name, match in sizes.items()}
