"""Pins: what `--expect` can ask of a kernel's generated code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.analysis.kernel_names import is_named, kernel_list, name_of, resembles
from workbench.common.wording import count, some_of
from workbench.errors import FormatError, ToolNotFoundError
from workbench.features.expect.expectations import Expectation, Key, Outcome, whole_number
from workbench.features.expect.opcode_patterns import OpcodePattern
from workbench.formats.binaries.cubin import spill_addresses
from workbench.formats.binaries.sections import contents_of
from workbench.formats.cpp.demangle import demangle
from workbench.formats.kernels import KernelInfo
from workbench.formats.listing import Instruction, Position
from workbench.formats.ptx.header import read_ptx
from workbench.formats.sass.disassembly import SPILL_MARK

if TYPE_CHECKING:
    from workbench.analysis.code import Code

_FIGURE = Key(whole_number, of_kernels=True, is_figure=True)
KEYS = {
    **dict.fromkeys(("registers", "spills", "stack", "shared"), _FIGURE),
    "uses": Key(OpcodePattern.parse, of_kernels=True),
    "never": Key(OpcodePattern.parse_known, of_kernels=True),
}
_MAX_KERNELS, _MAX_PLACES, _MAX_INSTRUCTIONS, _MAX_WIDTH = 3, 5, 3, 160
_MARKS_SPILLS = re.compile(rb"release (1[3-9]|[2-9]\d)\.")


class _Kernel(NamedTuple):
    code: Code
    symbol: str
    info: KernelInfo | None  # None for PTX that was not assembled

    @property
    def name(self) -> str:
        return self.info.name if self.info else name_of(self.symbol)

    def instructions(self, language: str = "sass") -> list[Instruction] | None:
        """The instructions of the kernel and its callees, or None if there is no code in that language."""
        part = self.code.part(language, self.symbol)
        if part is None or not part.listing:
            return None
        rows = enumerate(part.listing.lines)
        padding = part.padding if language == "sass" else ()
        return [each for row, line in rows if row not in padding for each in line.instructions]


class _Violation(NamedTuple):
    what: str  # follows the kernel's name
    offenders: Callable[[], Sequence[Instruction]] = tuple


def check(pin: Expectation, codes: Sequence[Code], templates: Sequence[str] = ()) -> Outcome:
    """Checks the pin against each kernel that it names. `templates` are the templates that have no instance."""
    everything = [kernel for code in codes for kernel in _kernels_of(code)]
    chosen = [each for each in everything if pin.kernel is None or is_named(pin.kernel, each.symbol, each.info)]
    chosen = chosen or [each for each in everything if resembles(pin.kernel or "", each.symbol)]
    if not chosen:
        return Outcome(pin, _no_match(pin, everything, templates), kernels=())

    def title(kernel: _Kernel) -> str:
        overloaded = sum(each.code is kernel.code and each.name == kernel.name for each in everything) > 1
        name = demangle(kernel.symbol) if overloaded else kernel.name
        return f"{name} in {kernel.code.label}" if len(codes) > 1 else name

    violation_of = _figure if KEYS[pin.key].is_figure else _opcodes
    broken = [(kernel, violation) for kernel in chosen if (violation := violation_of(pin, kernel))]
    shown = broken[:_MAX_KERNELS]
    differences = [f"{title(kernel)} {violation.what}" for kernel, violation in shown]
    if len(broken) > len(shown):
        differences.append(f"and it fails in {count(len(broken) - len(shown), 'more kernel')}")
    lines = [line for kernel, violation in shown for line in _offending_lines(kernel, title(kernel), violation)]
    return Outcome(pin, "; ".join(differences) or None, tuple(lines), tuple(each.name for each in chosen))


def _kernels_of(code: Code) -> list[_Kernel]:
    if code.cubin:
        return [_Kernel(code, kernel.symbol, kernel) for kernel in code.all_kernels]
    return [_Kernel(code, symbol, None) for symbol in read_ptx(code.ptx or "").entries]


def _no_match(pin: Expectation, everything: Sequence[_Kernel], templates: Sequence[str]) -> str:
    names = list(dict.fromkeys(each.name for each in everything))
    text = f"no kernel has that name. {kernel_list(names, 5)}" if names else "there is no kernel to check"
    if templates:
        text += f". A template is checked by instance, as in `{templates[0]}<...>: {pin.key}{pin.relation}{pin.value}`"
    return text


def _opcodes(pin: Expectation, kernel: _Kernel) -> _Violation | None:
    pattern: OpcodePattern = pin.value
    instructions = kernel.instructions(pattern.language)
    if instructions is None:
        return _Violation(f"has no {pattern.language.upper()} to check")
    return (_uses if pin.key == "uses" else _never)(pattern, instructions)


def _uses(pattern: OpcodePattern, instructions: Sequence[Instruction]) -> _Violation | None:
    if any(map(pattern.matches, instructions)):
        return None
    if near := [each for each in instructions if pattern.shares_opcode(each)]:
        return _Violation(f"has only {some_of(list(dict.fromkeys(each.mnemonic for each in near)))}", lambda: near)
    unknown_opcode = pattern.unknown_opcode()
    return _Violation(f"has none ({unknown_opcode})" if unknown_opcode else "has none")


def _never(pattern: OpcodePattern, instructions: Sequence[Instruction]) -> _Violation | None:
    found = list(filter(pattern.matches, instructions))
    return _Violation(f"has {count(len(found), 'such instruction')}", lambda: found) if found else None


def _figure(pin: Expectation, kernel: _Kernel) -> _Violation | None:
    if kernel.info is None:
        return _Violation("has no machine code to check")
    resources = kernel.info.resources
    figure, phrase, offenders = {
        "registers": (resources.registers, "uses {:,} registers", _at_peak_registers),
        "stack": (resources.stack_bytes, "uses {:,} B of stack", _with_opcodes("STL", "LDL")),
        "shared": (resources.shared_bytes, "uses {:,} B of shared memory", _with_opcodes("STS", "LDS", "ATOMS")),
        "spills": (_spilled(kernel) if pin.key == "spills" else 0, "spills {:,} B", _spill_code),
    }[pin.key]
    if figure is None:
        unknown = "stores to its stack, and a cubin from before CUDA 13 does not say whether that is a spill"
        return _Violation(unknown, lambda: _spill_code(kernel))
    if pin.key == "stack" and not figure and _may_use_stack(kernel) and (found := offenders(kernel)):
        return _Violation("uses a stack whose size the compiler cannot tell, as recursion does", lambda: found)
    if pin.admits(figure):
        return None
    return _Violation(phrase.format(figure), (lambda: offenders(kernel)) if figure > pin.value else tuple)


def _spilled(kernel: _Kernel) -> int | None:
    """Counts the spilled bytes in the SASS, since the compiler's figure omits linked functions and files lack it."""
    assert kernel.info and kernel.code.elf
    reported = kernel.info.resources.spill_bytes
    if not reported and not _may_use_stack(kernel):
        return 0
    stores = [each for each in kernel.instructions() or () if each.opcode in ("STL", "STS")]
    spills, is_complete = _marked(kernel, stores)
    marked = sum(map(_bytes_stored, spills))
    would_be_marked = is_complete and _MARKS_SPILLS.search(contents_of(kernel.code.elf, ".note.nv.tkinfo"))
    if marked or would_be_marked or reported is not None or all(each.opcode != "STL" for each in stores):
        return max(marked, reported or 0)
    return None


def _marked(kernel: _Kernel, instructions: Sequence[Instruction]) -> tuple[list[Instruction], bool]:
    """Finds the spills among these, and says whether the cubin's notes were readable. CUDA 13.0 prints no marks."""
    assert kernel.code.elf
    functions = {each.function for each in instructions}
    noted = {name: spill_addresses(contents_of(kernel.code.elf, f".nv.info.{name}")) for name in functions}
    found = [
        each for each in instructions if SPILL_MARK in each.arguments or each.address in (noted[each.function] or ())
    ]
    return found, None not in noted.values()


def _may_use_stack(kernel: _Kernel) -> bool:
    """A quick test that can save running nvdisasm. With recursion, the cubin's stack size omits the callees."""
    assert kernel.info
    return bool(kernel.info.resources.stack_bytes) or any(each.kind == "function" for each in kernel.code.all_symbols)


def _bytes_stored(store: Instruction) -> int:
    return next((int(each.lstrip("US")) // 8 for each in store.modifiers if re.fullmatch(r"[US]?\d+", each)), 4)


def _with_opcodes(*opcodes: str) -> Callable[[_Kernel], list[Instruction]]:
    return lambda kernel: [each for each in kernel.instructions() or () if each.opcode in opcodes]


def _spill_code(kernel: _Kernel) -> list[Instruction]:
    return _marked(kernel, list(kernel.instructions() or ()))[0] or _with_opcodes("STL", "LDL")(kernel)


def _at_peak_registers(kernel: _Kernel) -> list[Instruction]:
    """The instructions at which the most registers are live."""
    live = kernel.code.live_registers(kernel.code.lowest(kernel.symbol).listing)
    counts = [(live.get(each.function, {}).get(each.address or 0, 0), each) for each in kernel.instructions() or ()]
    peak = max((number for number, _ in counts), default=0)
    return [each for number, each in counts if number == peak > 0]


def _offending_lines(kernel: _Kernel, title: str, violation: _Violation) -> Iterator[str]:
    try:
        offenders = violation.offenders()
    except (ToolNotFoundError, FormatError) as error:  # the verdict stands without its lines
        yield f"  The lines of {title} cannot be shown. {error}"
        return
    places = Counter(each.sources[-1:] for each in offenders)
    shown = [place for place, _ in places.most_common(_MAX_PLACES)]
    for place in sorted(shown):
        yield from _quoted(kernel.code, title, *place)
        here = [each for each in offenders if each.sources[-1:] == place]
        yield from (f"      | {str(each).removesuffix(SPILL_MARK).rstrip()}" for each in here[:_MAX_INSTRUCTIONS])
        if len(here) > _MAX_INSTRUCTIONS:
            yield f"      | ... and {len(here) - _MAX_INSTRUCTIONS:,} more"
    if len(places) > len(shown):
        yield f"  ... and {count(len(places) - len(shown), 'more line')} of {title}"


def _quoted(code: Code, title: str, position: Position | None = None) -> Iterator[str]:
    if position is None:
        yield f"  in {title}"
        return
    file = code.source(position.file)
    yield f"  at {file.label}:{position.line}, in {title.removesuffix(f' in {file.label}')}"
    if (text := file.line(position.line)).strip():
        yield f"{position.line:>5} | {text.expandtabs(4)[:_MAX_WIDTH]}"
