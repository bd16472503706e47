"""Reads the kind, the target and the defined symbols of a cubin, PTX, NVVM IR or LTO-IR."""

from __future__ import annotations

import re
import struct

from workbench.errors import FormatError
from workbench.formats.binaries import elf
from workbench.formats.binaries.binary_data import Bytes
from workbench.formats.binaries.sections import contents_of
from workbench.formats.ptx import header
from workbench.formats.ptx.statements import is_ptx
from workbench.formats.text import decode

_LTOIR_MAGIC = b"\xed\x43\x4e\x7f"
_LTOIR_ARCH, _LTOIR_SPECIFIC = 0x01, 0x20
_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_HEAD = 1 << 16

_IR_NAME = r'@([\w$.-]++|"[^"\n]*+")'
_IR_FUNCTION = re.compile(rf"^[ \t]*+define\b([^@\n]*+){_IR_NAME}", re.MULTILINE)
_IR_VARIABLE = re.compile(rf"^[ \t]*+{_IR_NAME} *= *+(?!external\b)", re.MULTILINE)
_IR_KERNEL = re.compile(rf'{_IR_NAME},[^@\n]*?!"kernel", *i32 1')


def kind_of(head: bytes) -> str | None:
    """The kind of device code that starts with these bytes, if it is any."""
    if head.startswith(elf.MAGIC):
        return "cubin" if head[18:20] == elf.EM_CUDA.to_bytes(2, "little") else None
    if head.startswith(_LTOIR_MAGIC):
        return "ltoir"
    if head.startswith(_BITCODE_MAGICS):
        return "nvvm-ir"
    text = decode(head[:_HEAD])
    if is_ptx(text):
        return "ptx"
    is_ir = re.search(r'^[ \t]*+(?:target triple *= *"nvptx|!nvvmir\.version\b)', text, re.MULTILINE)
    return "nvvm-ir" if is_ir and "\0" not in text.rstrip("\0") else None


def is_bitcode(data: bytes) -> bool:
    return data.startswith(_BITCODE_MAGICS)


def stated_target(kind: str, data: Bytes, start: int = 0, end: int | None = None) -> str:
    """The target that the code names. NVVM IR names none, and gives an empty string."""
    end = len(data) if end is None else end
    if kind == "cubin":
        return _cubin_target(elf.Elf(data, start, end))
    if kind == "ltoir":
        return _ltoir_target(data[start : min(start + 256, end)])
    target = header.target_of(decode(data[start : min(start + _HEAD, end)])) if kind == "ptx" else None
    return str(target) if target else ""


def _ltoir_target(head: bytes) -> str:
    """Tagged values follow its header, which NVIDIA does not document. A family target reads as a plain one."""
    first, last = (int.from_bytes(head[at : at + 2], "little") for at in (12, 16))
    table = head[first:last]
    tags = dict(struct.iter_unpack("<HH", table[: len(table) // 4 * 4]))
    number, rest = divmod(tags.get(_LTOIR_ARCH, 0), 10)
    return f"sm_{number}{'a' * (tags.get(_LTOIR_SPECIFIC) == 1)}" if 50 <= number < 1000 and not rest else ""


def _cubin_target(file: elf.Elf) -> str:
    if file.abi_version < 8:
        return f"sm_{file.flags & 0xFF}{'a' if file.flags & 0x800 else ''}"
    target = f"sm_{file.flags >> 8 & 0xFF}"
    # Only the note of the tool's command line tells a family target from a plain one.
    note = contents_of(file, ".note.nv.tkinfo")
    match = re.search(rb"-arch[ =]" + target.encode() + rb"([af])", note)
    return target + (match[1].decode() if match else "")


def require_kind(kind: str, data: bytes) -> None:
    found = kind_of(data[:_HEAD])
    if found != kind and not (kind == "nvvm-ir" and found is None and b"define " in data):
        raise FormatError(f"A payload is marked as {kind}, and holds {found or 'something else'}.")


def definitions(kind: str, data: bytes) -> dict[str, str] | None:
    """Each symbol's kind: kernel, device-function or variable. None for bitcode and LTO-IR, which are opaque."""
    require_kind(kind, data)
    if kind == "cubin":
        return _cubin_definitions(data)
    if kind == "ltoir" or is_bitcode(data):
        return None
    return header.definitions(decode(data)) if kind == "ptx" else _ir_definitions(decode(data))


def _cubin_definitions(data: bytes) -> dict[str, str]:
    found = {}
    for symbol in elf.Elf(data).symbols():
        if symbol.name and symbol.section and symbol.type != elf.STT_SECTION:
            if symbol.type != elf.STT_FUNC:
                found[symbol.name] = "variable"
            elif symbol.is_kernel:
                found[symbol.name] = "kernel"
            else:  # a kernel's private copy of a function is named $kernel$function
                name = symbol.name
                found.setdefault(name.split("$", 2)[-1] if name.startswith("$") else name, "device-function")
    return found


def _ir_definitions(text: str) -> dict[str, str]:
    code = re.sub(r'("[^"\n]*+")|;[^\n]*', lambda match: match[1] or "", text)
    kernels = set(_IR_KERNEL.findall(code))
    found = {name.strip('"'): "variable" for name in _IR_VARIABLE.findall(code) if not name.startswith("llvm.")}
    for attributes, name in _IR_FUNCTION.findall(code):
        found[name.strip('"')] = "kernel" if name in kernels or "ptx_kernel" in attributes else "device-function"
    return found
