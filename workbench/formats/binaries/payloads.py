"""A cubin, PTX or IR payload inside a file, and how to decompress it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from workbench.errors import ArgumentError, FormatError
from workbench.formats.binaries.binary_data import Bytes, damaged

# In the order that a loader prefers them.
SUFFIXES = {"cubin": ".cubin", "ptx": ".ptx", "nvvm-ir": ".ll", "ltoir": ".ltoir"}
TITLES = {"cubin": "cubin", "ptx": "PTX", "nvvm-ir": "NVVM IR", "ltoir": "LTO-IR"}
MAX_UNPACKED = 1 << 30
_LZ4_BEST_RATIO = 255


def parse_kinds(words: str | Iterable[str]) -> list[str]:
    """Each word is a kind, or several with commas between."""
    items = [words] if isinstance(words, str) else words
    kinds = [kind.strip().lower() for item in items for kind in str(item).split(",")]
    if unknown := [kind for kind in kinds if kind not in SUFFIXES]:
        raise ArgumentError(f"{unknown[0]!r} is not a kind of payload. The kinds are: {', '.join(SUFFIXES)}.")
    return list(dict.fromkeys(kinds))


@dataclass(frozen=True, slots=True)
class Packing:
    method: str  # zstd, lz4, or one that cannot be read here: zlib or scrambled
    unpacked_length: int
    length_field: int  # where the file states unpacked_length
    part: tuple[int, int] | None = None  # its start and end, where several payloads are packed as one


@dataclass(frozen=True, slots=True)
class Payload:
    kind: str
    name: str
    target: str  # as its container states it; empty if nothing does
    offset: int  # in the file
    length: int  # as stored
    packing: Packing | None = None
    padded: bool = False  # zeros follow its text

    @property
    def readable(self) -> bool:
        return self.packing is None or self.packing.method in ("zstd", "lz4")

    @property
    def unpacked_length(self) -> int:
        if self.packing is None:
            return self.length
        start, end = self.packing.part or (0, self.packing.unpacked_length)
        return end - start

    def read(self, data: Bytes) -> bytes:
        if self.packing and not self.readable:
            raise FormatError(
                f"{self.name}, at offset {self.offset}, is compressed in a way that only NVIDIA's tools can read "
                f"({self.packing.method}). To read it, build it with nvcc --compress-mode=none."
            )
        contents = data[self.offset : self.offset + self.length]
        if self.packing:
            contents = self._unpack(contents, self.packing)[slice(*self.packing.part or (None,))]
        return contents.rstrip(b"\0") if self.padded else contents

    def _unpack(self, packed: bytes, packing: Packing) -> bytes:
        claimed, field = packing.unpacked_length, f"the unpacked length of {self.name}"
        limit = min(MAX_UNPACKED, len(packed) * _LZ4_BEST_RATIO) if packing.method == "lz4" else MAX_UNPACKED
        if claimed > limit:
            raise damaged(field, packing.length_field, f"is {claimed}, over the limit of {limit}")
        try:
            contents = (_lz4 if packing.method == "lz4" else _zstd)(packed, claimed)
        except ValueError as error:
            raise damaged(f"the data of {self.name}", self.offset, f"is not valid {packing.method}: {error}") from None
        if len(contents) != claimed:
            found = "more" if len(contents) > claimed else len(contents)
            raise damaged(field, packing.length_field, f"is {claimed}, and the data unpacks to {found}")
        return contents


def _lz4(packed: bytes, claimed: int) -> bytes:
    from lz4 import block

    try:
        return bytes(block.decompress(packed, uncompressed_size=claimed))
    except block.LZ4BlockError:
        raise ValueError("a block is corrupt, or longer than stated") from None


def _zstd(packed: bytes, claimed: int) -> bytes:
    """As a stream, so that memory follows what the data holds, and not what it claims."""
    import zstandard

    parts, length = [], 0
    try:
        for part in zstandard.ZstdDecompressor().read_to_iter(packed):
            parts.append(part)
            if (length := length + len(part)) > claimed:
                break
    except zstandard.ZstdError as error:
        raise ValueError(str(error).rpartition(": ")[2]) from None
    return b"".join(parts)
