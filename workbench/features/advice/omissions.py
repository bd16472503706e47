"""Notes on what advice left out, so that "no findings" never stands for code that was not judged."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from workbench.api.load.payload_choice import Candidate, ranked
from workbench.common.wording import count, some_of
from workbench.features.advice.findings import Analysis
from workbench.features.advice.kernel_code import KernelCode
from workbench.formats.arch import Arch
from workbench.formats.binaries.binary import Group
from workbench.views.printable import clipped, printable

LEFT_OUT = "Left out:"  # notebook tests ignore a note that starts with this
_LONGEST_NAME = 60


def unfollowed_places(kernel: KernelCode, analyses: Sequence[Analysis]) -> Iterator[str]:
    """Where the kernel has accesses whose address these analyses need, and cannot follow."""
    found = {at for ask in {each.unfollowed for each in analyses} if ask for at in ask(kernel)}
    if lines := kernel.by_line(sorted(found)):
        name, position = clipped(kernel.info.name, _LONGEST_NAME), kernel.position(kernel.instructions[lines[0][0]])
        more = f" and {count(len(lines) - 1, 'more line')}" * (len(lines) > 1)
        file = os.path.basename(kernel.code.source(position.file).label) if position else ""
        yield f"{name} ({file}:{position.line}{more})" if position else name


def of_addresses(places: Sequence[str]) -> list[str]:
    note = (
        "the pattern of the accesses in {}. Their addresses come from memory, or from a size or a "
        "computation that cannot be followed. A profile counts them."
    )
    return [f"{LEFT_OUT} {note.format(some_of(list(dict.fromkeys(places))))}"] if places else []


def of_payloads(groups: Sequence[tuple[Group, Sequence[Candidate]]], arch: Arch | None) -> list[str]:
    """Each bundle or fatbin comes with those of its payloads that can be read."""
    packed = [each.name for group, _ in groups for each in group.payloads if not each.readable]
    others = [group.name for group, candidates in groups if arch and candidates and not ranked(candidates, arch)]
    notes = {
        "{}, packed in a way that only NVIDIA's own tools undo. Build with nvcc --compress-mode=none.": packed,
        f"{{}}, with nothing that runs on {arch}. Choose another arch.": others,
    }
    return [f"{LEFT_OUT} {printable(note.format(some_of(names)))}" for note, names in notes.items() if names]
