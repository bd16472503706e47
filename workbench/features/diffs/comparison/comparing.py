"""Compares the builds of two sides. If they have nothing in common to compare, that is an error."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from workbench.common.wording import some_of
from workbench.errors import ArgumentError, FormatError
from workbench.features.diffs.comparison.alignment import is_same
from workbench.features.diffs.comparison.changes import (
    ASPECTS,
    Circumstance,
    CodeChange,
    Comparison,
    KernelChange,
    SourceChange,
)
from workbench.features.diffs.comparison.own_source import OwnSource
from workbench.features.diffs.comparison.pairing import Pairing, kernel_names, pair_artifacts
from workbench.features.diffs.comparison.ptx_rows import ptx_definitions
from workbench.features.diffs.comparison.rows import Row, signature_of, without_counters, without_numbering
from workbench.features.diffs.comparison.sass_rows import sass_definitions
from workbench.features.diffs.comparison.source_rows import has_same_tokens, source_rows
from workbench.formats.cpp.demangle import split_signature
from workbench.formats.kernels import Resources, template_name
from workbench.formats.listing import collector_paused
from workbench.formats.snapshot import Artifact
from workbench.process.tools import side_by_side
from workbench.views.summary import moved_resources

Pair = tuple[Artifact, Artifact]
_FILES = {"source": ".cu", "ptx": ".ptx", "sass": ".sass", "resources": ".cubin"}


@dataclass(frozen=True)
class Side:
    label: str
    artifacts: Sequence[Artifact]
    # One of "build", "version" (of one cell), "snapshot" and "folder" (of dumped files, with no manifest).
    form: str = "build"
    symbols: Collection[str] | None = None  # the kernels that the user chose


@dataclass(eq=False)
class _Entity:
    kind: str
    signature: str
    build: str
    resources: Resources | None = None
    code: dict[str, Sequence[Row]] = field(default_factory=dict)

    @functools.cached_property
    def name(self) -> str:
        return split_signature(self.signature)[0]


def compare(old: Side, new: Side, only: Collection[str] | None, disassemble: Callable[[bytes], str]) -> Comparison:
    wanted = [aspect for aspect in ASPECTS if only is None or aspect in only]
    builds = pair_artifacts(old.artifacts, new.artifacts)
    notes = _require_files(old, new, builds.pairs, wanted, chosen=only is not None)
    with collector_paused():
        kernels = _kernel_changes(old, new, builds, wanted, disassemble)
        sources = list(_source_changes(builds)) if "source" in wanted else []
        differs = sources or any(each.kind == "variable" for each in kernels)
        if differs and (own := _own_sources(old, new, builds.pairs)):
            code = kernels if {"ptx", "sass"} & set(wanted) else _kernel_changes(old, new, builds, ["ptx"], disassemble)
            kernels, code = (_without_variables_of_others(each, own) for each in (kernels, code))
            same_code = bool(code) and all(each.status == "same" for each in code)
            builds.pairs = [_without_edits_to_others(builds.pairs[0], *own, same_code)]
            sources = sources and list(_source_changes(builds))
    # Kernels may pair across builds that do not.
    pairs = builds.pairs or [(a, b) for a in old.artifacts[:1] for b in new.artifacts[:1]]
    compared = [aspect for aspect in wanted if any(_has(a, aspect) and _has(b, aspect) for a, b in pairs)]
    statuses = {kernel.status for kernel in kernels if kernel.kind == "kernel"}
    has_pair = any(kernel.status not in ("added", "removed") for kernel in kernels)
    is_disjoint = statuses == {"added", "removed"} and old.form != "version"
    if is_disjoint or not (has_pair or (builds.pairs and (kernels or "source" in compared))):
        raise ArgumentError(f"Nothing matches, so nothing was compared. {_contents(old)} {_contents(new)}")
    everything = [*old.artifacts, *new.artifacts]
    notes += [f"{each.name}: " * (len(everything) > 2) + note for each in everything for note in each.notes]
    circumstances = list(dict.fromkeys(_circumstances(pairs)))
    return Comparison(old.label, new.label, circumstances, compared, kernels, sources, list(dict.fromkeys(notes)))


def _names(side: Side) -> set[str]:
    """The names of the kernels that the user chose, as their definitions spell them."""
    return {template_name(split_signature(signature_of(each))[0]).split("::")[-1] for each in side.symbols or ()}


def _own_sources(old: Side, new: Side, pairs: Sequence[Pair]) -> tuple[OwnSource, OwnSource] | None:
    """None unless the two sides are versions of some chosen kernels, whose definitions can be found."""
    if len(pairs) != 1 or not (names := _names(old)) or names != _names(new):
        return None
    before, after = (OwnSource({**(each.headers or {}), "": each.source or ""}, names) for each in pairs[0])
    return (before, after) if before.has_kernels and after.has_kernels else None


def _without_variables_of_others(changes: list[KernelChange], own: Iterable[OwnSource]) -> list[KernelChange]:
    return [each for each in changes if each.kind != "variable" or any(side.may_use(each.name) for side in own)]


def _without_edits_to_others(pair: Pair, old: OwnSource, new: OwnSource, same_code: bool) -> Pair:
    """Takes out of two versions of some kernels' source the edits that belong to the rest of that source."""
    edited = old.edited(new)
    unused = edited - old.used - new.used
    # A macro or a constant counts only if the kernels' code shows that they depend on it.
    if same_code and edited == unused:
        return replace(pair[0], source=pair[1].source, headers=pair[1].headers), pair[1]
    before, after = (
        replace(each, source=files.pop(""), headers=each.headers and files)
        for each, files in zip(pair, (old.without(unused), new.without(unused)), strict=True)
    )
    return before, after


def _contents(side: Side) -> str:
    kernels = sorted({name for artifact in side.artifacts for name in kernel_names(artifact)})
    files = f" in {some_of([artifact.name for artifact in side.artifacts])}" if side.form != "build" else ""
    return f"{side.label} has {some_of(kernels) or 'no kernel'}{files}."


def _has(artifact: Artifact, aspect: str) -> bool:
    if aspect == "resources":
        return artifact.kernels is not None
    return getattr(artifact, aspect) is not None or (aspect == "sass" and artifact.cubin is not None)


def _require_files(old: Side, new: Side, pairs: list[Pair], wanted: list[str], *, chosen: bool) -> list[str]:
    """Raises an error for a missing file. If a side cannot have it, as a cubin has no source, gives a note."""
    strict = chosen or ("folder" in (old.form, new.form) and "build" not in (old.form, new.form))
    problems, notes = list[str](), list[str]()
    for aspect in wanted:
        for side, own, other in ((old, 0, 1), (new, 1, 0)):
            lacking = [p[own].name for p in pairs if _has(p[other], aspect) and not _has(p[own], aspect)]
            if lacking and side.form == "folder":
                problems.append(f"{side.label} lacks {some_of([name + _FILES[aspect] for name in lacking])}.")
            elif lacking:
                where = f" for {some_of(lacking)}" if len(side.artifacts) > 1 else ""
                (problems if strict else notes).append(f"{side.label} has no {ASPECTS[aspect]}{where}.")
        if chosen and not any(_has(each, aspect) for each in (*old.artifacts, *new.artifacts)):
            problems.append(f"Neither side has {ASPECTS[aspect]}.")
    if wanted == ["source"] and any(a.source and a.compiler and a.headers is None for pair in pairs for a in pair):
        problems.append("A header has changed since one side was built, and its old text is gone.")
    if problems:
        raise ArgumentError("\n".join([*problems, "Supply what is missing, or choose what to compare with --only."]))
    return notes


def _circumstances(pairs: list[Pair]) -> Iterator[Circumstance]:
    for what, name in (("toolchain", "toolchain"), ("target", "arch"), ("compiler", "compiler")):
        for old, new in pairs:
            if (before := getattr(old, name)) and (after := getattr(new, name)) and before != after:
                yield Circumstance(what, before, after)
    for old, new in pairs:
        if old.compiler and new.compiler and old.options != new.options:
            yield Circumstance("options", " ".join(old.options) or "none", " ".join(new.options) or "none")


def _source_changes(builds: Pairing[Artifact]) -> Iterator[SourceChange]:
    files: list[tuple[str, str, str | None, str | None]] = []
    for old, new in builds.pairs:
        if old.source is not None and new.source is not None:
            files.append((new.name, new.name, old.source, new.source))
        if old.headers is not None and new.headers is not None:
            names = sorted({*old.headers, *new.headers})
            files += [(name, new.name, old.headers.get(name), new.headers.get(name)) for name in names]
    files += [(each.name, each.name, each.source, None) for each in builds.old]
    files += [(each.name, each.name, None, each.source) for each in builds.new]
    seen = set()
    for name, build, before, after in files:
        if before != after and (name, before, after) not in seen:
            seen.add((name, before, after))
            old_rows, new_rows = source_rows(before or ""), source_rows(after or "")
            if not has_same_tokens(old_rows, new_rows):
                yield SourceChange(name, build, CodeChange(old_rows, new_rows, False))


def _is_identical(old: Artifact, new: Artifact) -> bool:
    same = (old.cubin, old.ptx, old.sass, old.kernels) == (new.cubin, new.ptx, new.sass, new.kernels)
    return same and bool(old.kernels)


def _kernel_changes(
    old: Side, new: Side, builds: Pairing[Artifact], wanted: list[str], disassemble: Callable[[bytes], str]
) -> list[KernelChange]:
    if wanted == ["source"]:
        return []
    changes, pairs = [], []
    for before, after in builds.pairs:
        if old.symbols == new.symbols and _is_identical(before, after):
            unread = _entities(after, ["resources"], new.symbols, None, None)
            changes += [KernelChange("same", each.kind, each.name, each.signature, each.build) for each in unread]
        else:
            pairs.append((before, after))
    unread_builds = [*(each for pair in pairs for each in pair), *builds.old, *builds.new]
    cubins = list({each.cubin for each in unread_builds if "sass" in wanted and each.cubin and each.sass is None})
    listings = dict(zip(cubins, side_by_side([functools.partial(disassemble, each) for each in cubins]), strict=True))

    def read(side: Side, artifact: Artifact, other: Artifact) -> list[_Entity]:
        aspects = [aspect for aspect in wanted if _has(artifact, aspect) and _has(other, aspect)]
        sass = artifact.sass or listings.get(artifact.cubin or b"")
        return _entities(artifact, aspects, side.symbols, sass, other.cubin and artifact.cubin)

    rest = Pairing(
        (entity for each in builds.old for entity in read(old, each, each)),
        (entity for each in builds.new for entity in read(new, each, each)),
    )
    for before, after in pairs:
        within = Pairing(read(old, before, after), read(new, after, before))
        _pair_by_name(within)
        rest.pairs += within.pairs
        rest.old += within.old
        rest.new += within.new
    _pair_by_name(rest)
    for aspect in ("sass", "ptx"):
        rest.by(functools.partial(_code_of, aspect), unique=False)
    if len(old.symbols or ()) == len(new.symbols or ()) == 1:
        rest.by(lambda entity: entity.kind == "kernel" or None)
    changes += [_change(before, after) for before, after in rest.pairs]
    for status, left in (("added", rest.new), ("removed", rest.old)):
        changes += [_unpaired(status, each) for each in left]
    if old.symbols is not None:
        changes = [each for each in changes if each.kind == "kernel" or each.status == "changed"]
    return sorted(changes, key=lambda each: (each.kind != "kernel", each.build, each.signature))


def _pair_by_name(pairing: Pairing[_Entity]) -> None:
    pairing.by(lambda entity: (entity.kind, entity.signature), unique=False)
    pairing.by(lambda entity: (entity.kind, entity.name))
    pairing.by(lambda entity: (entity.kind, without_counters(entity.name)))


def _code_of(aspect: str, entity: _Entity) -> tuple[object, ...] | None:
    """The key that finds a renamed function by its code. Variables have none, since equal values prove nothing."""
    rows = entity.code.get(aspect)
    return (entity.kind, *without_numbering(rows)) if rows and entity.kind != "variable" else None


def _entities(
    artifact: Artifact, aspects: Iterable[str], symbols: Collection[str] | None, sass: str | None, cubin: bytes | None
) -> list[_Entity]:
    found: dict[str, _Entity] = {}

    def entity(symbol: str, kind: str) -> _Entity:
        return found.get(symbol) or found.setdefault(symbol, _Entity(kind, signature_of(symbol), artifact.name))

    for aspect in aspects:
        if aspect == "resources":
            for symbol, resources in (artifact.kernels or {}).items():
                entity(symbol, "kernel").resources = resources
        elif aspect != "source":
            definitions = (
                ptx_definitions(artifact.ptx or "") if aspect == "ptx" else sass_definitions(sass or "", cubin)
            )
            # A link has PTX only for what went through LTO.
            is_whole = aspect == "sass" or artifact.compiler != "nvJitLink"
            if is_whole and artifact.kernels and not any(each.kind == "kernel" for each in definitions.values()):
                raise FormatError(f"The {ASPECTS[aspect]} of {artifact.name} holds none of its kernels. Dump it again.")
            for symbol, definition in definitions.items():
                entity(symbol, definition.kind).code[aspect] = definition.rows
    return [each for symbol, each in found.items() if symbols is None or symbol in symbols or each.kind == "variable"]


def _unpaired(status: str, entity: _Entity) -> KernelChange:
    listings = ((aspect, entity.code[aspect]) for aspect in ASPECTS if aspect in entity.code)
    is_new = status == "added"
    code = {aspect: CodeChange(() if is_new else rows, rows if is_new else (), False) for aspect, rows in listings}
    return KernelChange(status, entity.kind, entity.name, entity.signature, entity.build, code=code)


def _change(old: _Entity, new: _Entity) -> KernelChange:
    rows = {aspect: (old.code.get(aspect, ()), new.code.get(aspect, ())) for aspect in old.code | new.code}
    code = {aspect: CodeChange(*rows[aspect], is_same(*rows[aspect])) for aspect in ASPECTS if aspect in rows}
    moved = moved_resources(old.resources, new.resources) if old.resources and new.resources else {}
    renamed = without_counters(old.signature) != without_counters(new.signature)
    status = "changed" if moved or not all(each.same for each in code.values()) else "renamed" if renamed else "same"
    was = old.signature if old.signature != new.signature else None
    return KernelChange(
        status, new.kind, new.name, new.signature, new.build, was, moved, code if status != "same" else {}
    )
