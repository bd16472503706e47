"""The fast route from CUDA C++ to a cubin."""

from __future__ import annotations

import contextvars
import functools
import os
import re
from collections.abc import Callable, Sequence

from workbench.engine.cache import digest_of
from workbench.engine.compilers import failures, pch
from workbench.engine.source.headers import without_marks
from workbench.engine.source.standins import NAMES_STD, NEW_NAME, OVERLOADS, PRELUDE, RENAMED, USES_STD
from workbench.engine.source.trimming import trimming_macros
from workbench.engine.source.unit import Unit
from workbench.engine.source.values import Output
from workbench.engine.toolkit import nvrtc_library
from workbench.formats.arch import Arch
from workbench.process.scratch import ScratchFolder

# What --minimal leaves out: textures, surfaces, launches, and the runtime's types and macros.
_NEEDS_RUNTIME = re.compile(r"\b(?:cuda[A-Z_]|CUDA|CU[a-z_]|(?:tex|surf)(?:[123]D|Cubemap)|__CUDART|__\w+_H__)|<<<")
_OLD_LIBCUDACXX_PART = "cuda/std/detail/libcxx/include/limits"
_HOST_MACROS = "workbench_host_macros.h"
# NVRTC spends the last third of a plain kernel's build on its cubin. A caller that can use the PTX in that time sets
# this. It is called as the build starts, with the target and a function that compiles the source again, to PTX alone.
wants_ptx_early = contextvars.ContextVar[Callable[[Arch, Callable[[], str]], None] | None]("early PTX", default=None)


def compile_unit(unit: Unit, arch: Arch, names: Sequence[str]) -> Output:
    options = options_for(unit, arch, unit.all_code)
    if _is_plain(unit):
        output = _compile(unit, arch, [*options, "--minimal"], names)
        if output.cubin or "is undefined" not in output.log:
            return output
    if macros := trimming_macros(unit, names):
        output = _compile(unit, arch, [*options, *macros], names)
        if output.cubin or not failures.more_headers_might_help(output):
            return output
    return _compile(unit, arch, options, names)


def compile_once(unit: Unit, arch: Arch) -> Output:
    """Only the first and quickest of `compile_unit`'s tries, so its errors may come from what that leaves out."""
    shortcuts = ["--minimal"] if _is_plain(unit) else trimming_macros(unit, ())
    return _compile(unit, arch, [*options_for(unit, arch, unit.all_code), *shortcuts], ())


def _is_plain(unit: Unit) -> bool:
    """Whether --minimal may be tried. It is a tenth faster, but the toolkit's headers do not compile that way."""
    plain = unit.headers.complete and unit.headers.external <= unit.standins.self_contained
    return plain and unit.toolchain.release >= (12, 4) and not _NEEDS_RUNTIME.search(unit.all_code)


def _compile(unit: Unit, arch: Arch, options: list[str], names: Sequence[str]) -> Output:
    nvrtc = nvrtc_library.load(unit.toolchain)
    source, headers = _texts(unit)
    headers, options = _without_clashes(unit, headers, options)
    prefix = pch.prefix_of(unit, nvrtc, options, headers)
    with pch.process_for(prefix) as (process, precompiled):
        if "--minimal" in options and (start := wants_ptx_early.get()):
            only_ptx = [f"-arch={arch.virtual}", *options[1:]]
            start(arch, lambda: nvrtc.compile(source, only_ptx, headers, names, unit.path).ptx)
        options = [*options, precompiled.option] if precompiled else options
        result = nvrtc.compile(source, options, headers, names, unit.path, process)
    if prefix and precompiled and "using precompiled header" not in result.log:
        pch.discard(prefix)
    log = (precompiled.warnings if precompiled else "") + result.log
    log, host_files = log.replace(NEW_NAME, ""), unit.standins.host_files
    return Output("nvrtc", arch, log, result.ptx, result.cubin, result.symbols, host_files, unit.dialect)


def compile_plainly(unit: Unit, arch: Arch, options: list[str]) -> Output:
    """With just these options, and with no precompiled header."""
    source, headers = _texts(unit)
    return Output("nvrtc", arch, nvrtc_library.load(unit.toolchain).compile(source, options, headers).log)


def _texts(unit: Unit) -> tuple[str, dict[str, str]]:
    """The source, and the headers that NVRTC finds by their names before it looks in any folder."""
    found, offered = unit.headers, unit.standins.texts
    if not found.external and found.complete:
        offered = {name: offered[name] for name in (PRELUDE, OVERLOADS, "limits.h")}
    headers = {name: text for name, text in offered.items() if name not in found.paths or name in found.external}
    if unit.dialect.macros:
        headers[_HOST_MACROS] = "".join(f"#define {name} {text}\n" for name, text in unit.dialect.macros)
    source, cells = unit.texts(str(unit.request.folder))
    return source, headers | without_marks(found) | cells


def _without_clashes(unit: Unit, headers: dict[str, str], options: list[str]) -> tuple[dict[str, str], list[str]]:
    """In CUDA 12.5, libcu++ includes its own parts as "limits" and the like, and a named header would hide those.

    So the stand-ins with such names become files in an include folder, where only <limits> finds them.
    """
    if unit.toolchain.release >= (12, 8) or not (part := unit.toolchain.header(_OLD_LIBCUDACXX_PART)):
        return headers, options
    offered, parts = unit.standins.texts, os.listdir(part.parent)
    clashing = {name: text for name, text in headers.items() if name in parts and offered.get(name) == text}
    others = {name: text for name, text in headers.items() if name not in clashing}
    return others, [f"-I{_folder_with(tuple(clashing.items())).path}", *options]


@functools.cache
def _folder_with(files: tuple[tuple[str, str], ...]) -> ScratchFolder:
    folder = ScratchFolder("standins")
    for name, text in files:
        (folder.path / name).write_text(f'#line 1 "{name}"\n{text}')
    return folder


def options_for(unit: Unit, arch: Arch, code: str) -> list[str]:
    search, folder = unit.search, str(unit.request.folder)
    of_host = set(search.system) - set(map(str, unit.toolchain.include_dirs))
    folders = [each for each in search.folders if each not in of_host]
    folders += map(str, unit.cutlass.include_dirs if unit.cutlass else ())
    needs_folder = unit.headers.computed or unit.headers.borrowed or not unit.headers.complete
    return [
        f"-arch={arch}",
        "-Xptxas=-v",
        *unit.options.line_information,
        # The engine has a cache of its own, and NVRTC's would start the driver and lose ptxas's report.
        *(["--no-cache"] if unit.toolchain.release >= (12, 9) else []),
        # Otherwise the names in an anonymous namespace hold the process's id and folder.
        *(["--frandom-seed=1"] if unit.toolchain.release >= (12, 9) else []),
        *(["--device-int128"] if "int128" in code else []),
        *([f"-D{USES_STD}"] if NAMES_STD.search(code) else []),
        *(f"-D__WORKBENCH_RENAMES_{name}" for name in sorted(set(RENAMED.findall(code)))),
        # A precompiled header is chosen by the options, so they must tell which stand-ins it holds.
        f"-D__WORKBENCH_STANDINS_{unit.standins.digest}_{digest_of(unit.dialect)[:16]}",
        *(f"-I{each}" for each in [*folders, *[folder] * bool(needs_folder)]),
        *(f"--pre-include={name}" for name in [PRELUDE, *[_HOST_MACROS] * bool(unit.dialect.macros)]),
        *(f"--pre-include={name}" for name in unit.pre_includes(folder)),
        *unit.options.macros,
        *unit.options.for_nvrtc(),
    ]
