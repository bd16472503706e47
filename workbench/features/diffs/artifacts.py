"""Modules, compiled files and dumped files, as the artifacts that snapshots keep and diffs compare."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from workbench.analysis.code import Code
from workbench.api.code.compiled import Compiled
from workbench.api.load import materializing
from workbench.api.load.binaries import open_layout, undamaged
from workbench.api.load.payload_choice import best_kind
from workbench.api.load.payload_code import code_of_payload
from workbench.engine.source.unit import Unit
from workbench.errors import ArgumentError, FormatError
from workbench.formats.arch import Arch
from workbench.formats.binaries import sections
from workbench.formats.binaries.binary import Group
from workbench.formats.binaries.binary_data import Bytes
from workbench.formats.binaries.device_code import stated_target
from workbench.formats.binaries.elf import Elf
from workbench.formats.binaries.payloads import Payload
from workbench.formats.kernels import template_name
from workbench.formats.origins import HEADER_PREFIX
from workbench.formats.snapshot import Artifact
from workbench.formats.text import read_source

_RELEASE = re.compile(r"Cuda compilation tools, release [\d.]+, V([\d.]+\d)")
_MAX_NAME = 100


def base_name(text: str) -> str:
    """Turns any text into a safe file name, with no folder in it."""
    name = re.sub(r"[^\w.-]+", "_", text.replace("/", "-")).lstrip(".-")
    return name.encode()[:_MAX_NAME].decode(errors="ignore") or "build"


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Adds `+2`, `+3` and so on to a name that is taken. A diff recognizes that suffix as a counter."""
    folded = {other.casefold() for other in taken}
    numbered = (f"{name}+{number}" if number > 1 else name for number in range(1, len(folded) + 2))
    return next(each for each in numbered if each.casefold() not in folded)


def natural_name(compiled: Compiled) -> str:
    """Names a build after its file, its module or its first kernel, and never after its cell's position."""
    build, label = compiled.build, compiled.label
    names = [kernel.name for kernel in build.kernels] or [template.name for template in build.templates]
    own = template_name(names[0]) if label == "cell" and names else Path(label).stem
    return base_name(build.request.instances[0].rstrip(">") if build.request.instances else own)


def artifact_of(compiled: Compiled, name: str | None = None, *, whole: bool = True) -> Artifact:
    """Describes a build. `whole` is false if only some of its kernels will be compared."""
    compiled.note_if_stale()
    build, request = compiled.build, compiled.build.request
    is_cuda, options = request.language == "cuda", request.options
    headers = _headers(compiled) if is_cuda else None
    unbuilt = compiled.templates_without_instance() if whole else []
    notes = [f"The template {name} has no instance, so only its source counts." for name in unbuilt]
    if is_cuda and headers is None:
        notes.append("A header has changed since one side was built, so the headers' text was not compared.")
    return Artifact(
        name or natural_name(compiled),
        str(build.output.arch),
        toolchain_of(compiled.ptx, build.output.cubin),
        None if compiled.loaded_file or not request.source else build.output.compiler,
        (*options.macros, *(f"-include={Path(each).name}" for each in options.pre_includes), *options.others),
        request.source if is_cuda else None,
        headers,
        compiled.ptx or None,
        None,
        build.output.cubin,
        {kernel.symbol: kernel.resources for kernel in build.kernels},
        tuple(notes),
    )


def _headers(compiled: Compiled) -> dict[str, str] | None:
    """The user's headers and the linked sources, by names that hold no folder of this machine."""
    build, request = compiled.build, compiled.build.request
    headers = Unit.read(request, compiled.toolchain).headers
    if headers.digest != build.headers_digest:
        return None
    folders = [os.path.normpath(folder) for folder in (request.folder, *request.options.include_dirs)]
    texts = {Path(source.label).name: source.text for source in build.sources if source.text}
    for path in headers.files:
        if not path.startswith(HEADER_PREFIX):
            holder = max(
                (folder for folder in folders if Path(path).is_relative_to(folder)), key=len, default=folders[0]
            )
            texts[unused_name(os.path.relpath(path, holder), texts)] = read_source(Path(path))
    return texts


def toolchain_of(ptx: str | None, cubin: bytes | None) -> str | None:
    """The CUDA release that built the code, as the PTX and the cubin record it."""
    note = sections.contents_of(Elf(cubin), ".note.nv.tkinfo").decode(errors="replace") if cubin else ""
    found = (_RELEASE.search(text) for text in ((ptx or "")[:2000], note))
    versions = dict.fromkeys(match[1] for match in found if match)
    return f"CUDA {', assembled by '.join(versions)}" if versions else None


def artifact_of_dump(name: str, source: str | None, ptx: str | None, sass: str | None, cubin: bytes | None) -> Artifact:
    """Another tool's files are taken as they are. Nothing is built."""
    target = stated_target("cubin", cubin) if cubin else stated_target("ptx", (ptx or "").encode())
    listed = re.search(r"(?:\.target\s+|code for )(sm_\d+[af]?)", (sass or "")[:2000])
    arch = target or (listed[1] if listed else None)
    kernels = Code(name, Arch.parse(arch) if arch else None, cubin=cubin).all_kernels
    resources = {kernel.symbol: kernel.resources for kernel in kernels} if cubin else None
    return Artifact(name, arch, toolchain_of(ptx, cubin), None, (), source, None, ptx, sass, cubin, resources)


def artifacts_of_binary(source: Path | bytes, name: str, arch: Arch | None, *, assemble: bool = True) -> list[Artifact]:
    """Gives an artifact for each target of each bundle or fatbin. PTX and IR are built for `arch`, if given."""
    layout = open_layout(source)
    data = layout.binary.data
    with undamaged(layout):
        found = [(group, *each) for group in layout.groups for each in _best_payloads(group, data)]
        if not found:
            raise FormatError("It holds no device code.")
        chosen = [(g, p, target) for g, p, target in found if arch is None or target == arch]
        if not chosen and arch and all(p.kind != "cubin" for _, p, _ in found):
            chosen = [(g, p, arch) for g, p, _ in found]
        if not chosen:
            targets = ", ".join(sorted({str(target) for _, _, target in found}))
            raise ArgumentError(f"{layout.label} has code for {targets}, and none for {arch}.")
        owners, targets_used = Counter(id(g) for g, _, _ in chosen), {target for _, _, target in chosen}
        artifacts: list[Artifact] = []
        for group, payload, target in chosen:
            parts = [name, *[group.name] * (len(owners) > 1), *[str(target)] * (len(targets_used) > 1)]
            own = unused_name(".".join(map(base_name, parts)), (each.name for each in artifacts))
            artifacts.append(_of_payload(own, payload, group, data, arch, assemble))
        return artifacts


def _best_payloads(group: Group, data: Bytes) -> Iterator[tuple[Payload, Arch | None]]:
    """For each target, the payloads that are nearest to machine code."""
    candidates = [materializing.candidate_of(payload, group, data) for payload in group.payloads]
    for target in dict.fromkeys(candidate.target for candidate in candidates):
        payloads = [candidate.payload for candidate in candidates if candidate.target == target]
        best = best_kind(payloads)
        yield from ((payload, target) for payload in payloads if payload.kind == best)


def _of_payload(name: str, payload: Payload, group: Group, data: Bytes, arch: Arch | None, assemble: bool) -> Artifact:
    if payload.kind == "ptx" and not assemble:
        return artifact_of_dump(name, None, materializing.text_of(payload, data), None, None)
    code = code_of_payload(data, payload, group)
    if arch and code.arch != arch and code.rebuilder:
        code = code.rebuilder.build(code.rebuilder.current._replace(arch=str(arch)))
    artifact = artifact_of_dump(name, None, code.ptx, None, code.cubin)
    kernels = {kernel.symbol: kernel.resources for kernel in code.all_kernels} if code.cubin else None
    return replace(artifact, kernels=kernels, notes=tuple(caveat.partition("\n")[0] for caveat in code.caveats()))
