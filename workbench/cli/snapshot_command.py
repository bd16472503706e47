"""`workbench snapshot`."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.api.builds.build_flags import add_build_flags
from workbench.cli import Report
from workbench.cli.build_setup import setup_of
from workbench.common.wording import count
from workbench.errors import ArgumentError
from workbench.features.diffs.inputs import expand, read_all
from workbench.features.diffs.snapshots import write_snapshot
from workbench.formats.snapshot import Entry
from workbench.views.printable import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="a source, notebook or compiled file, or a folder of sources",
    )
    parser.add_argument(
        "-o", dest="folder", type=Path, required=True, metavar="DIR", help="a snapshot that is there is replaced"
    )
    add_build_flags(parser)


@dataclass(frozen=True)
class _Written:
    folder: Path
    builds: list[Entry]

    def __str__(self) -> str:
        lines = [f"{self.folder}: {count(len(self.builds), 'build')}"]
        for build in self.builds:
            code = f"{build['arch']}, {count(len(build['kernels']), 'kernel')}" if build["kernels"] else "no kernels"
            lines += [f"  {build['name']}: {code}", *(f"    {note}" for note in build["notes"])]
        return "\n".join(map(printable, lines))

    def to_json(self) -> dict[str, Any]:
        return {"folder": str(self.folder), "builds": self.builds}


def run(flags: argparse.Namespace) -> Report:
    setup, inputs = setup_of(flags), expand(flags.inputs)
    setup.check_used(list(inputs))
    if inside := [path for path in inputs if flags.folder.resolve() in (path.resolve(), path.resolve().parent)]:
        raise ArgumentError(f"The snapshot could replace its input, {inside[0].name}. Choose another folder.")
    if not (artifacts := read_all(inputs, setup)):
        raise ArgumentError(f"There is no %%cuda or %%ptx cell in {', '.join(map(str, flags.inputs))}.")
    return Report(_Written(flags.folder, write_snapshot(flags.folder, artifacts)))
