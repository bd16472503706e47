"""`workbench inspect`."""

from __future__ import annotations

import argparse
from pathlib import Path

from workbench.api.load.binaries import damage_errors, is_source_file, open_layout
from workbench.cli import Report
from workbench.errors import ArgumentError
from workbench.formats.arch import Arch
from workbench.views.printable import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a bundle, ELF file, archive, fatbin, cubin, PTX or IR")
    parser.add_argument("--bundle", metavar="NAME", help="only this bundle or fatbin, by name or by position from 0")
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="PIN",
        help="exit with 1 unless this holds: registers<=32, spills=0, uses=HMMA, kind=cubin, symbol=NAME and so on",
    )
    parser.add_argument("--arch", help="check the kernels only as this target would run them (default: every target)")


def run(flags: argparse.Namespace) -> Report:
    if flags.expect or flags.arch is not None:
        return _check_expectations(flags)
    if is_source_file(flags.file) and Path(flags.file).is_file():
        raise ArgumentError(
            f"{flags.file} is source, and has no layout. Build it with `workbench compile`, or add --expect."
        )
    layout = open_layout(flags.file, flags.bundle)
    return Report(layout, errors=damage_errors(layout))


def _check_expectations(flags: argparse.Namespace) -> Report:
    from workbench.features.expect import files
    from workbench.features.expect.view import WithOutcomes

    if flags.expect and is_source_file(flags.file):
        from workbench.api.builds.building import build_module
        from workbench.api.handles.module import summary_of
        from workbench.features.expect import command as expecting

        if flags.bundle is not None:
            raise ArgumentError(f"{flags.file} is source, and has no bundles. Leave out --bundle.")
        expectations = expecting.parse_for_module(flags.expect)
        module = build_module(Path(flags.file), arch=flags.arch)
        outcomes = expecting.check_modules(expectations, [module])
        return Report(WithOutcomes(summary_of(module), outcomes), outcomes.failures)
    expectations, arch = files.parse_for_file(flags.expect), None if flags.arch is None else Arch.parse(flags.arch)
    if arch and not any(files.KEYS[each.key].of_kernels for each in expectations):
        raise ArgumentError("--arch chooses the code that a pin checks. Add one, as in: --expect spills=0")
    layout = open_layout(flags.file, flags.bundle)
    if layout.binary.damage:
        return Report(layout, errors=damage_errors(layout))
    outcomes = files.check_file(expectations, layout, arch)
    lines = [layout.headline, *(f"warning: {problem}" for problem in layout.problems())]
    return Report(WithOutcomes(layout, outcomes, "\n".join(map(printable, lines))), outcomes.failures)
