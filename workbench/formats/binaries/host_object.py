"""A bundle inside a relocatable object, for a host linker."""

from __future__ import annotations

import platform
import re

from workbench.errors import ArgumentError
from workbench.formats.binaries import elf, oxart

_MACHINES = {"x86_64": 62, "aarch64": 183}
_ET_REL, _SHT_PROGBITS, _SHT_STRTAB = 1, 1, 3
# Linkers honour GNU_RETAIN only in an object that names GNU as its OS ABI.
_ALLOC_AND_RETAIN, _OSABI_GNU = 0x200002, 3
# Weak, so that two objects of one name can be linked together.
_WEAK_OBJECT, _HIDDEN = 0x21, 2


def anchor_symbol(name: str) -> str:
    """Referring to it pulls the object out of an archive. A module has no version, so that part is 0.0.0."""
    return f"cuda_oxide_artifact_anchor_246e25db_{re.sub(r'[^A-Za-z0-9]', '_', name)}_0_0_0"


def write_host_object(bundle: bytes, name: str) -> bytes:
    machine = platform.machine()
    if machine not in _MACHINES:
        raise ArgumentError(f"Host objects are written for {' and '.join(_MACHINES)}, not {machine}. Write a .oxart.")
    strings = [anchor_symbol(name), oxart.SECTION, ".note.GNU-stack", ".symtab", ".strtab"]
    table = "\0".join(["", *strings, ""]).encode()
    anchor, *names = (table.index(f"\0{text}\0".encode()) + 1 for text in strings)
    symbols = bytes(elf.SYMBOL.size) + elf.SYMBOL.pack(anchor, _WEAK_OBJECT, _HIDDEN, 1, 0, len(bundle))
    sections = [  # type, flags, contents, then link, info, alignment and entry size
        (_SHT_PROGBITS, _ALLOC_AND_RETAIN, bundle, (0, 0, 8, 0)),
        (_SHT_PROGBITS, 0, b"", (0, 0, 1, 0)),  # without it, the program would get an executable stack
        (elf.SHT_SYMTAB, 0, symbols, (4, 1, 8, elf.SYMBOL.size)),
        (_SHT_STRTAB, 0, table, (0, 0, 1, 0)),
    ]
    body, headers, offset = [], [bytes(elf.SECTION.size)], elf.HEADER.size
    for section_name, (type_, flags, contents, rest) in zip(names, sections, strict=True):
        headers.append(elf.SECTION.struct.pack(section_name, type_, flags, 0, offset, len(contents), *rest))
        body.append(contents + bytes(-len(contents) % 8))
        offset += len(body[-1])
    header = elf.HEADER.struct.pack(
        *(elf.MAGIC, 2, 1, 1, _OSABI_GNU, 0, b"", _ET_REL, _MACHINES[machine], 1, 0, 0, offset, 0),
        *(elf.HEADER.size, 0, 0, elf.SECTION.size, len(headers), len(sections)),
    )
    return b"".join([header, *body, *headers])
