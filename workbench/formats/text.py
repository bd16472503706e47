"""Source text as people save it, made into the one form that the rest of the code reads."""

from __future__ import annotations

import codecs
import contextlib
import re
import unicodedata
from pathlib import Path

import webencodings
from pygments.util import guess_decode

from workbench.common.notices import notify
from workbench.errors import ArgumentError, FormatError

MAX_SOURCE_BYTES = 64 << 20
_ACCENTED_STRING = re.compile(r'(?m)^(?:[^"\n/]|/(?!/)|"[ !#-~]*+")*+("[^"\n]*+")')
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _check_size(source: str | bytes) -> None:
    if len(source) > MAX_SOURCE_BYTES:
        raise FormatError(f"The source is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB.")


def normalize(text: str) -> str:
    """Drop a byte-order mark and a C string's terminator, and make every line end in LF."""
    _check_size(text)
    text = text.removeprefix("\ufeff").rstrip("\0").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise FormatError(f"Line {line} holds a NUL byte, so this is not source text. Is it a binary file?")
    return text.encode(errors="replace").decode()


def _decode(data: bytes) -> tuple[str, str]:
    """The text and its encoding: what a byte-order mark announces, else UTF-8 if it is valid, else Windows-1252."""
    text, encoding = webencodings.decode(data, guess_decode(data)[1])
    return text, encoding.name


def decode(data: bytes) -> str:
    return _decode(data)[0]


def byte_order_mark(path: Path) -> str | None:
    """The encoding that a mark at the file's start announces."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(3)
        return "UTF-8" if start == codecs.BOM_UTF8 else "UTF-16" if start[:2] in _UTF16_MARKS else None
    return None


def describe_character(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'character').lower()})"


def read_source(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise ArgumentError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        _check_size(data)  # its text may be shorter
        text, encoding = _decode(data)
        text = normalize(text)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    # A few words do not show which older encoding they are in, and a wrong one garbles them. Comments do not matter.
    if not encoding.startswith("utf") and (string := _ACCENTED_STRING.search(text)):
        line = text.count("\n", 0, string.start()) + 1
        notify(
            f"{path} is not UTF-8, so it was read as {encoding}, and line {line} has the string {string[1]}. "
            "If that is garbled, save the file as UTF-8.",
            once=(path, string[1]),
        )
    return text
