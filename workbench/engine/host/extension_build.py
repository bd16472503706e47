"""Builds a PyTorch extension into a shared library, and its device code into an ordinary build."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.common.notices import notify
from workbench.engine import cache
from workbench.engine.builds import builder
from workbench.engine.compilers import failures, host_libraries, nvcc, output_cache, pytorch_gaps
from workbench.engine.compilers.results import Build
from workbench.engine.host import nvcc_steps, program_build
from workbench.engine.host.extension_exports import exports_of
from workbench.engine.host.program_build import NEEDS_GPU, ProgramInputs, imports_of, is_host_only, nvcc_for, output_of
from workbench.engine.host.programs import File, second_target
from workbench.engine.source import targets
from workbench.engine.source.host_headers import compiler_identity
from workbench.engine.source.pytorch.installation import installed
from workbench.engine.source.pytorch.usage import OWN_HEADERS
from workbench.engine.source.unit import Unit
from workbench.engine.source.values import Output
from workbench.engine.toolkit.install_hints import install_hint
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import LinkError, ToolNotFoundError
from workbench.formats.arch import Arch
from workbench.process.scratch import ScratchFolder
from workbench.process.tools import run_in, side_by_side

_SUPPORT = Path(__file__).parent / "extension_support"
_TORCH_LIBRARIES = ("c10", "torch", "torch_cpu", "torch_python", "c10_cuda", "torch_cuda")


@dataclass(frozen=True)
class _Object:
    output: Output
    code: bytes  # empty if it did not compile
    host_files: dict[str, str]


@dataclass(frozen=True)
class Library:
    code: bytes = field(repr=False)
    output: Output | None = field(repr=False)  # of its CUDA source, if it has one
    imports: tuple[str, ...]  # what its own code calls in NVIDIA's libraries
    spaces: frozenset[str]  # the namespaces of operators that it takes for its own
    why_real: str  # why it was built against PyTorch's own headers, in words that follow "because"
    host_files: dict[str, str] = field(repr=False)


def build_extension(
    files: Sequence[File], gpu: Arch | None, toolchain: Toolchain
) -> tuple[Library, Build | None, bool]:
    """The library, the build of its one CUDA file if it has any, and whether they came from the cache.

    A cell is one file, whose functions are exported if it exports none itself.
    """
    units = [Unit.read(file.request, toolchain).with_pytorch() for file in files]
    for unit, file in zip(units, files, strict=True):
        if unit.request.links or unit.options.asks_for_link or unit.launches_from_device:
            raise LinkError(
                f"{file.label} is a PyTorch extension, whose device code cannot be linked to other code. "
                "Put that code in a header cell (%%cuda --header), and include it."
            )
        if unit.has_main:
            notify(f"{file.label} is a PyTorch extension, so its main() is not run. Call its functions from Python.")
    key = cache.key_of("extension", [unit.key for unit in units], gpu)
    cached = output_cache.load(key, Library)
    library = cached or _make(units, [file.label for file in files], gpu)
    if not cached and all(unit.key_is_current() for unit in units):
        output_cache.store(key, library)
    on_device = next((unit for unit in units if not is_host_only(unit)), None)
    build = builder.describe(on_device, library.output) if on_device and library.output else None
    return library, build, cached is not None


def _make(units: list[Unit], labels: list[str], gpu: Arch | None, failure: Exception | None = None) -> Library:
    units[0].toolchain.require("nvcc", "A PyTorch extension")
    program_build.require_host_compiler("A PyTorch extension")
    if why_real := next((unit.pytorch.why_real for unit in units if unit.pytorch and unit.pytorch.why_real), ""):
        units = [unit.with_pytorch(why_real) for unit in units]
        pytorch_gaps.announce_real_headers(units[0], labels[0], not all(map(is_host_only, units)), failure)
    tasks: list[Callable[[], Any]] = [lambda: [] if why_real else [_support_code()]]
    tasks += [functools.partial(_object_for_any_target, unit, gpu, len(units) == 1) for unit in units]
    support, *objects = side_by_side(tasks)
    for unit, label, made in zip(units, labels, objects, strict=True):
        if not made.code:
            error = failures.error_for(unit, made.output, label)
            if gap := pytorch_gaps.gap_in(unit, made.output.log):
                return _make([each.with_pytorch(gap) for each in units], labels, gpu, error)
            raise error
    code, linked_files = _link(units, [*(each.code for each in objects), *support], why_real, labels[0])
    output = next((made.output for unit, made in zip(units, objects, strict=True) if not is_host_only(unit)), None)
    imports = sorted({name for made in objects for name in imports_of(made.code) if NEEDS_GPU.fullmatch(name)})
    stamps = {path: then for made in objects for path, then in made.host_files.items()}
    opening = rf"\bTORCH_LIBRARY{'(?:_FRAGMENT)?' * bool(why_real)}\s*\(\s*(\w+)"
    spaces = frozenset(name for unit in units for name in re.findall(opening, unit.all_code))
    return Library(code, output, tuple(imports), spaces, why_real, stamps | linked_files)


def _object_for_any_target(unit: Unit, gpu: Arch | None, exports: bool) -> _Object:
    """An edit of load_inline's CUDA source leaves its C++ source's object in the cache."""
    key = cache.key_of("extension's object", unit.key)
    if is_host_only(unit) and (made := output_cache.load(key, _Object)):
        return made
    arch = targets.first_target(unit)
    if not (made := _compile(unit, arch, gpu, exports)).code:
        targets.check_supported(unit, arch)
        retries = (_compile(unit, other, gpu, exports) for other in targets.other_targets(unit, arch, made.output.log))
        return next((each for each in retries if each.code), made)
    if is_host_only(unit) and unit.key_is_current():
        output_cache.store(key, made)
    return made


def _compile(unit: Unit, arch: Arch, gpu: Arch | None, exports: bool) -> _Object:
    inputs = ProgramInputs((unit,), (), arch, second_target(arch, gpu), False)
    compiler = [*nvcc_for(inputs), nvcc.FOR_LIBRARY]
    source = "main.cpp" if is_host_only(unit) else "cell.cu"
    with ScratchFolder("extension") as folder:
        epilogue = exports_of(unit) if exports and not is_host_only(unit) else []
        staged = nvcc.stage(unit, folder, epilogue, source, host_libraries.compile_flags(unit))
        steps = None
        if not is_host_only(unit) and nvcc_steps.applies_to(unit):
            steps = nvcc_steps.plan(staged, compiler, ["-nodlink"])
        if steps:
            # With PyTorch's own headers, a precompiled one would take a minute and a gigabyte.
            passed, log = nvcc_steps.build(steps, staged, precompiles=not (unit.pytorch and unit.pytorch.why_real))
        else:
            passed, log = program_build.compile_object(compiler, staged, inputs)
        if not passed:
            return _Object(output_of(staged, arch, log), b"", {})
        read = nvcc_steps.files_read(steps, folder) if steps else None
        return _Object(
            output_of(staged, arch, log), program_build.object_of(staged).read_bytes(), staged.host_files(read)
        )


def _support_code() -> bytes:
    def make() -> bytes:
        with ScratchFolder("extension") as folder:
            for name in ("workbench_methods.h", "workbench_operators.h"):
                (folder / name).touch()
            flags = ["-std=c++17", "-O1", "-fPIC", "-fvisibility=hidden", "-I.", f"-I{OWN_HEADERS}"]
            run = run_in(folder, ["g++", *flags, f"-I{installed().include_dirs[0]}", "-c", _SUPPORT / "support.cpp"])
            if run.returncode:
                raise ToolNotFoundError(f"g++ cannot compile C++17 here. {install_hint('g++')}\n{run.stdout}")
            return (folder / "support.o").read_bytes()

    return cache.obtain(cache.key_of("extension support", compiler_identity()), make)


@functools.cache
def _wrapped() -> list[str]:
    """The functions whose calls the linker sends to the support code."""
    text = "".join((_SUPPORT / name).read_text() for name in ("calls.cpp", "runtime.cpp"))
    return re.findall(r"(?:(?<!define )\bWRAP(?:_LAUNCH)?\(|\b__wrap_)(\w+)", text)


def _link(units: Sequence[Unit], objects: Sequence[bytes], why_real: str, label: str) -> tuple[bytes, dict[str, str]]:
    """Python's own functions stay undefined, so a function that is missing shows only when the library is loaded."""
    with ScratchFolder("extension") as folder:
        names = [f"part{index}.o" for index in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            (folder / name).write_bytes(code)
        linking = host_libraries.prepare(units, folder)
        (folder / "torch").symlink_to(installed().root / "lib")
        flags = ["-Ltorch", *linking.flags, "-Xlinker=-Bsymbolic,--exclude-libs=ALL", "-nodlink", "-shared"]
        if why_real:  # the process has loaded these by the time that it loads the library
            flags += [f"-l{name}" for name in _TORCH_LIBRARIES if (folder / f"torch/lib{name}.so").exists()]
        else:
            flags.append("-Xlinker=" + ",".join(f"--wrap={name}" for name in _wrapped()))
        compiler = units[0].toolchain.require("nvcc", "A PyTorch extension")
        run = run_in(folder, [compiler, "-Wno-deprecated-gpu-targets", *names, *flags, "-o", "extension.so"])
        if not run.returncode:
            return (folder / "extension.so").read_bytes(), linking.files
    if advice := host_libraries.how_to_get_missing(run.stdout, units[0].toolchain):
        raise ToolNotFoundError(f"{label} needs {advice}")
    raise LinkError(f"{label} did not link.\n{run.stdout.strip()[-3000:]}", log=run.stdout)
