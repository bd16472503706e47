"""`workbench diff`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from workbench.api.builds.build_flags import add_build_flags
from workbench.cli import Report
from workbench.cli.build_setup import setup_of
from workbench.errors import ArgumentError
from workbench.features.diffs.command import diff_sides, needs_cubin, parse_aspects
from workbench.features.diffs.inputs import read_side
from workbench.features.diffs.revisions import read_revisions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "workbench diff [FLAGS] OLD NEW\n       workbench diff [FLAGS] --git REV1 REV2 PATH..."
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a source, notebook, compiled file, snapshot or folder of dumped files"
    )
    parser.add_argument("--git", nargs=2, metavar=("REV1", "REV2"), help="compare the paths as two revisions have them")
    parser.add_argument(
        "--only", action="append", metavar="A,B", help="what counts, of source, ptx, sass and resources"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write one HTML file, which needs no network")
    parser.add_argument("--new-arch", metavar="ARCH", help="the new side's target, in place of --arch")
    parser.add_argument(
        "--new-option",
        action="append",
        default=[],
        metavar="OPTION",
        help="a compiler option for the new side alone, as in: --new-option=-maxrregcount=32",
    )
    add_build_flags(parser)
    parser.epilog = (
        f"Exits with 1 if the sides differ or a build fails, and with 2 for any other error. {parser.epilog}"
    )


def run(flags: argparse.Namespace) -> Report:
    only, paths = parse_aspects(flags.only), [Path(path).expanduser() for path in flags.paths]
    old = replace(setup_of(flags), assemble=needs_cubin(only))
    new = replace(old, arch=flags.new_arch or old.arch, options=(*old.options, *flags.new_option))
    notes: list[str] = []
    if flags.git:
        sides, notes = read_revisions(flags.git, paths, (old, new))
    elif len(paths) == 2:
        old.check_used(paths)
        replace(new, options=tuple(flags.new_option), link=()).check_used(paths[1:])
        sides = [read_side(*each) for each in zip(paths, flags.paths, (old, new), strict=True)]
    else:
        raise ArgumentError("Give two things to compare, OLD and NEW, or two revisions: --git REV1 REV2 PATH...")
    result = diff_sides(sides[0], sides[1], only, notes)
    if flags.html:
        result.save(flags.html)
    return Report(result, succeeded=result.same)
