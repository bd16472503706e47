"""One payload of a compiled file, as the `Code` that the inspector, diffs and pins read."""

from __future__ import annotations

from workbench.analysis.code import Code
from workbench.api.code.rebuilding import code_of
from workbench.api.environment import current_toolchain
from workbench.api.load import materializing
from workbench.api.load.loading import own_target
from workbench.errors import ArgumentError, BuildError, ToolNotFoundError
from workbench.formats.arch import Arch
from workbench.formats.binaries.binary import Group
from workbench.formats.binaries.binary_data import Bytes
from workbench.formats.binaries.payloads import Payload
from workbench.formats.saved_types import split_types
from workbench.views.printable import printable


def code_of_payload(data: Bytes, payload: Payload, group: Group, target: Arch | None = None) -> Code:
    """Builds a payload for `target`, or else for its own target, whichever GPU this machine has."""
    toolchain, label = current_toolchain(), printable(payload.name)
    candidate = materializing.candidate_of(payload, group, data)
    if payload.kind == "cubin":
        cubin = split_types(payload.read(data))[0]
        ptx = materializing.ptx_beside(payload, group, data) or None
        return Code(label, candidate.target, ptx, cubin, toolchain=toolchain)
    arch = candidate.built_for(target or own_target([candidate], toolchain))
    try:
        built = materializing.materialize(payload, group, data, arch, toolchain, label)[0]
    except (BuildError, ArgumentError, ToolNotFoundError) as error:
        if payload.kind != "ptx":
            raise
        caveats = [f"There is no SASS. {error}"]
        ptx = materializing.text_of(payload, data)
        return Code(label, candidate.target, ptx, toolchain=toolchain, caveats=lambda: caveats)
    return code_of(built, toolchain, label)
