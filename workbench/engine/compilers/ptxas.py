"""The route from PTX to a cubin."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.engine.source.unit import Unit
from workbench.engine.source.values import Output, Request
from workbench.engine.toolkit import nvjitlink
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import ArgumentError
from workbench.formats.arch import Arch
from workbench.process.scratch import ScratchFolder
from workbench.process.tools import run_tool


def compile_unit(unit: Unit, arch: Arch) -> Output:
    from workbench.formats.ptx.lines import with_own_lines

    options = unit.options
    if options.macros or options.include_dirs or options.pre_includes:
        raise ArgumentError("PTX has no preprocessor, so -D, -U, -I and -include do not apply. Leave them out.")
    ptxas = unit.toolchain.require("ptxas", "Assembling PTX")
    source = unit.request.source
    command = [str(ptxas), f"-arch={arch}", "-v", *options.line_information, *options.for_ptxas()]
    log, cubin = _assemble(command, with_own_lines(source, unit.path))
    if not cubin:  # report on the user's text, not on ours
        log, cubin = _assemble(command, source)
    return Output("ptxas", arch, log, source, cubin)


def for_later_target(unit: Unit, compiled: Output, arch: Arch) -> Output:
    """The code of a C++ source that was compiled as an earlier virtual architecture, as -gencode may ask."""
    if not compiled.cubin or unit.request.product == "ltoir":
        return replace(compiled, arch=arch)
    ptxas, options = unit.toolchain.require("ptxas", "A -gencode whose code= differs from its arch="), unit.options
    log, cubin = _assemble(
        [ptxas, f"-arch={arch}", "-v", *options.line_information, *options.for_assembly()], compiled.ptx
    )
    front_end = re.split(r"^ptxas ", compiled.log, maxsplit=1, flags=re.MULTILINE)[0]
    return replace(compiled, arch=arch, log=front_end + log, cubin=cubin)


def assemble_like(request: Request, arch: Arch, toolchain: Toolchain, ptx: str, is_simple: bool) -> tuple[str, bytes]:
    """ptxas's log and cubin for a rewritten copy of the request's PTX. The cubin is empty if it failed.

    Half of ptxas's time for a simple kernel goes into starting. nvJitLink has the same assembler in a warm process,
    but always makes relocatable code, which is slower with calls and ignores `setmaxnreg`.
    """
    options = request.options.for_ptxas() if request.language == "ptx" else request.options.for_assembly()
    options = [each for each in options if each != "-c"]
    if is_simple and not options and toolchain.nvjitlink and not nvjitlink.newer_release(toolchain):
        inputs = [("ptx", ptx.encode("ascii", "replace") + b"\0")]
        cubin, log = nvjitlink.link(toolchain, inputs, [f"-arch={arch}"], isolated=False)
        return log, cubin
    return _assemble([toolchain.require("ptxas", "Assembling PTX"), f"-arch={arch}", *options], ptx)


def _assemble(command: Sequence[str | Path], text: str) -> tuple[str, bytes]:
    with ScratchFolder("ptxas") as folder:
        # ptxas refuses anything but ASCII, even in a comment.
        (folder / "cell.ptx").write_text(text + "\n", encoding="ascii", errors="replace")
        run = run_tool([*command, "cell.ptx", "-o", "cell.cubin"], folder=folder)
        return run.stdout, b"" if run.returncode else (folder / "cell.cubin").read_bytes()
