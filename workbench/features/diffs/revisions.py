"""Files as a git revision has them. They come from git's objects, so the work tree and the index are untouched."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from workbench.common.files import working_folder
from workbench.common.wording import some_of
from workbench.engine.source.options import parse_options
from workbench.errors import ArgumentError, Error, ToolNotFoundError
from workbench.features.diffs.comparison.comparing import Side
from workbench.features.diffs.inputs import IN_A_FOLDER, BuildSetup, expand, read_all
from workbench.formats.snapshot import MANIFEST
from workbench.formats.text import decode
from workbench.process.scratch import ScratchFolder

_LINK, _SUBMODULE = "120000", "160000"
_FILE_NAME = re.compile(r"[\w.+-]+")
_HEAD = 1024


class _Entry(NamedTuple):
    mode: str
    digest: str
    path: Path


def _git(folder: Path, *words: str) -> bytes:
    if not shutil.which("git"):
        raise ToolNotFoundError("--git needs git, which was not found. Install it with the system's package manager.")
    done = subprocess.run(["git", "-C", str(folder), *words], capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise ArgumentError(f"git {words[0]}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def read_revisions(
    revisions: Sequence[str], paths: Sequence[Path], setups: Sequence[BuildSetup]
) -> tuple[list[Side], list[str]]:
    """Builds one side from each revision, and gives notes on the submodules that differ."""
    near = next(folder for folder in (paths[0].resolve(), *paths[0].resolve().parents) if folder.is_dir())
    root = Path(os.fsdecode(_git(near, "rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()
    inside = [path.parent.resolve() / path.name if path.name not in ("", "..") else path.resolve() for path in paths]
    if outside := [str(path) for path in inside if not path.is_relative_to(root)]:
        raise ArgumentError(f"{some_of(outside)} is outside the repository {root}.")
    wanted = [path.relative_to(root) for path in inside]
    listings = [_listing(root, revision) for revision in revisions]
    lacking = [
        f"{revision} lacks {some_of(missing)}."
        for revision, entries in zip(revisions, listings, strict=True)
        if (missing := [str(path) for path in wanted if not any(each.path.is_relative_to(path) for each in entries)])
    ]
    if lacking:
        raise ArgumentError(" ".join(lacking))
    sides = []
    # Both revisions are built in one place, since a header's path gets into the code.
    with ScratchFolder("git") as folder:
        tree = folder.resolve() / "tree"
        for revision, entries, setup in zip(revisions, listings, setups, strict=True):
            _write_tree(root, entries, wanted, " ".join([*setup.options, *setup.link]), tree)
            moved = _moved(setup, root, tree)
            try:
                with contextlib.chdir(tree):
                    moved.check_used(list(inputs := expand(wanted)))
                    sides.append(Side(revision, read_all(inputs, moved), "snapshot"))
            except Error as error:
                error.args = (f"At {revision}: {str(error).replace(f'{tree}{os.sep}', '')}",)
                raise
            shutil.rmtree(tree)
    old, new = ({each[1:] for each in entries if each.mode == _SUBMODULE} for entries in listings)
    modules = sorted({str(path) for _, path in old ^ new})
    return sides, [f"The submodule {path} differs, and both sides used the work tree's copy." for path in modules]


def _listing(root: Path, revision: str) -> list[_Entry]:
    try:
        tree = _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}").decode().strip()
    except ArgumentError:
        raise ArgumentError(f"{revision!r} is not a revision of {root}. In a shallow clone, fetch it first.") from None
    entries = []
    for record in _git(root, "ls-tree", "-r", "-z", tree).split(b"\0")[:-1]:
        head, _, name = record.partition(b"\t")
        mode, _, digest = head.decode().split()
        path = Path(os.fsdecode(name))
        if not path.is_absolute() and ".." not in path.parts:
            entries.append(_Entry(mode, digest, path))
    return entries


def _write_tree(root: Path, entries: list[_Entry], wanted: list[Path], mentioned: str, tree: Path) -> None:
    """Writes the wanted files, then each file that a written one mentions by name. Others are never read."""
    first, by_name = [], defaultdict(list)
    for entry in entries:
        is_input = entry.path.suffix in IN_A_FOLDER or entry.path.name == MANIFEST
        is_inside = is_input and any(entry.path.is_relative_to(each) for each in wanted)
        if is_inside or entry.path in wanted or entry.mode in (_LINK, _SUBMODULE):
            first.append(entry)
        else:
            by_name[entry.path.name].append(entry)
    odd = [name for name in by_name if not _FILE_NAME.fullmatch(name)]

    def named_in(text: str) -> list[_Entry]:
        names = {*_FILE_NAME.findall(text), *(name for name in odd if name in text)}
        return [entry for name in names for entry in by_name.pop(name, ())]

    for folder in {entry.path.parent for entry in entries}:
        (tree / folder).mkdir(parents=True, exist_ok=True)
    links: dict[Path, Path] = {}
    pending, pipe = [*first, *named_in(mentioned)], subprocess.PIPE
    with subprocess.Popen(["git", "-C", str(root), "cat-file", "--batch"], stdin=pipe, stdout=pipe) as git:
        for entry in pending:
            data = os.fsencode(root / entry.path) if entry.mode == _SUBMODULE else _blob(git, entry)
            if entry.mode in (_LINK, _SUBMODULE):
                links[tree / entry.path] = Path(os.fsdecode(data))
            else:
                (tree / entry.path).write_bytes(data)
            pending += named_in(decode(data)) if b"\0\0" not in data[:_HEAD] else ()
    # Links are made last, so that no file is written through one.
    for path, target in links.items():
        if not os.path.lexists(path):
            path.symlink_to(target)


def _blob(git: subprocess.Popen[bytes], entry: _Entry) -> bytes:
    assert git.stdin and git.stdout
    git.stdin.write(f"{entry.digest}\n".encode())
    git.stdin.flush()
    head = git.stdout.readline().split()
    if head[1:2] != [b"blob"]:
        raise ArgumentError(f"git cannot read {entry.path}. In a partial clone, fetch it first.")
    return bytes(git.stdout.read(int(head[2]) + 1)[:-1])


def _moved(setup: BuildSetup, root: Path, tree: Path) -> BuildSetup:
    """Points the setup's paths into the revision's tree, except for those that git does not have."""

    def place(path: Path) -> str:
        real = path.resolve()
        there = tree / real.relative_to(root) if real.is_relative_to(root) else real
        return str(there if there.exists() else real)

    def if_file(word: str) -> str:
        return moved if os.path.isfile(moved := place(Path(word))) else word

    parsed = parse_options(setup.options, working_folder())
    parsed = replace(
        parsed,
        pre_includes=tuple(map(if_file, parsed.pre_includes)),
        quote_dirs=tuple(Path(place(folder)) for folder in parsed.quote_dirs),
    )
    arch = [f"-arch={parsed.arch}"] if parsed.arch and not parsed.target else []
    options = (*arch, *parsed.words(map(place, parsed.include_dirs)), *parsed.host_linking)
    return replace(setup, options=options, link=tuple(map(if_file, setup.link)))
