"""What went wrong in a program's run, from its status and from the report of engine/host/program_watch.c."""

from __future__ import annotations

import math
import signal
from dataclasses import dataclass, replace

from workbench.analysis.kernel_names import name_of
from workbench.runtime.model.occupancy import MAX_BLOCK
from workbench.runtime.model.target_limits import DEFAULT_SHARED_BYTES, MAX_BLOCK_SIZES, MAX_GRID_SIZES

# After one of these, every call in the process fails with the same code.
_FAULTS = {700, 702, 710, 714, 715, 716, 717, 718, 719}
_ASSERTION = 710
_CAUSES = {
    "cudaErrorLaunchOutOfResources": "The block's threads need more registers than there are. Use fewer threads.",
    "cudaErrorNoKernelImageForDevice": "It was built for another GPU. Leave out the -arch option.",
    "cudaErrorCooperativeLaunchTooLarge": "A cooperative grid must fit on the GPU at once. Use fewer blocks.",
    "cudaErrorInsufficientDriver": "The driver is missing, or older than the toolkit. Run: %cuda_info",
}
_SIGNALS = {
    signal.SIGSEGV: "Host code used a bad address, such as a null or a device pointer, or overflowed its stack.",
    signal.SIGABRT: "It called abort(), failed an assert or left an exception uncaught.",
    signal.SIGFPE: "Host code divided an integer by zero.",
    signal.SIGKILL: "The system does that when it runs out of memory.",
}
INPUT_ENDED = (
    "The program was stopped: its standard input had ended, and it kept asking for more. "
    'Give it input with --stdin "TEXT" or --stdin-file FILE.'
)


@dataclass(frozen=True)
class Event:
    kind: str  # launch, fault or unchecked
    code: int
    name: str
    text: str
    kernel: str  # empty if it is not known
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int
    seen: bool = False  # whether the program asked for an error afterwards


@dataclass(frozen=True)
class Outcome:
    failures: tuple[str, ...]
    warnings: tuple[str, ...]
    faulted: bool


def read_events(report: str) -> list[Event]:
    """The program can write to the report too, so a line of another form is passed over."""
    events: list[Event] = []
    for line in report.split("\n"):
        if line == "seen":
            events = [replace(event, seen=True) for event in events]
            continue
        try:
            kind, code, name, text, symbol, grid, block, shared = line.split("\t")
            kernel = name_of(symbol)
            sizes = (tuple(map(int, grid.split())), tuple(map(int, block.split())))
            events.append(Event(kind, int(code), name, text, kernel, *sizes, int(shared)))
        except ValueError:
            continue
    return events


def outcome_of(status: int, report: str, known_fault: str | None = None) -> Outcome:
    """`known_fault` describes a kernel's fault, where more is known of it than the report's error code."""
    events = read_events(report)
    faults = [event for event in events if event.code in _FAULTS]
    launches = [event for event in events if event.kind == "launch" and event.code not in _FAULTS]
    failures = [_launch(event) for event in launches if not event.seen]
    warnings = [_launch(event) for event in launches if event.seen]
    if known_fault:
        failures.append(known_fault)
    elif faults:
        # A launch can report an earlier kernel's fault, so its own kernel is not named.
        failures.append(_fault(faults[-1] if faults[-1].kind == "fault" else replace(faults[-1], kernel="")))
    elif not launches:
        unchecked = (event for event in events if event.kind != "launch")
        warnings += [f"A CUDA call failed with {e.name} ({e.text}), and the program did not say so." for e in unchecked]
    if "input" in report.split("\n"):
        failures.append(INPUT_ENDED)
    elif status:
        failures.append(_ending(status))
    return Outcome(tuple(dict.fromkeys(failures)), tuple(dict.fromkeys(warnings)), bool(faults or known_fault))


def _launch(event: Event) -> str:
    has_shape = any(event.grid + event.block)
    shape = f"<<<{_sizes(event.grid)}, {_sizes(event.block)}{f', {event.shared}' * bool(event.shared)}>>>" * has_shape
    cause = _CAUSES.get(event.name) or (_past_a_limit(event) if has_shape else "")
    return f"{event.kernel or 'A kernel'}{shape} never ran: {event.name} ({event.text}). {cause}".rstrip()


def _sizes(sizes: tuple[int, ...]) -> str:
    return str(sizes[0]) if sizes[1:] == (1, 1) else f"dim3{sizes}"


def _past_a_limit(event: Event) -> str:
    if 0 in event.grid + event.block:
        return f"Its {'grid' if 0 in event.grid else 'block'} is empty. Round a division up: (n + size - 1) / size."
    if math.prod(event.block) > MAX_BLOCK:
        return f"A block has at most {MAX_BLOCK:,} threads, and this one has {math.prod(event.block):,}."
    for what, sizes, limits in (("block", event.block, MAX_BLOCK_SIZES), ("grid", event.grid, MAX_GRID_SIZES)):
        for axis, size, limit in zip("xyz", sizes, limits, strict=False):
            if size > limit:
                return f"A {what}'s {axis} is at most {limit:,}."
    if event.shared > DEFAULT_SHARED_BYTES:
        return "Shared memory over 48 KB needs cudaFuncSetAttribute, with cudaFuncAttributeMaxDynamicSharedMemorySize."
    return ""


def _fault(event: Event) -> str:
    where = "" if event.code == _ASSERTION else " To find the line, add --sanitize."
    return f"{event.kernel or 'A kernel'} faulted: {event.name} ({event.text}).{where}"


def signal_name(status: int) -> str | None:
    if status >= 0:
        return None
    return next((known.name for known in signal.Signals if known == -status), f"signal {-status}")


def _ending(status: int) -> str:
    if status > 0:
        return f"The program exited with status {status}."
    cause = next((text for number, text in _SIGNALS.items() if number == -status), "")
    return f"The program was ended by {signal_name(status)} ({signal.strsignal(-status)}). {cause}".rstrip()
