"""Makes host code ready for the CPU: links it against our runtime, lowers its kernels, and caches the result."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.engine import cache
from workbench.engine.compilers.undefined import undefined_in, undefined_on_host
from workbench.engine.host.relinking import Relinkable
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import Error, LinkError, NoDeviceError
from workbench.formats.arch import Arch
from workbench.interpreter import library
from workbench.interpreter.cudart.manifest import ModuleImage, Resources, Target, write_manifest
from workbench.interpreter.cudart.modules import modules_in
from workbench.interpreter.lowering.table import families_of
from workbench.interpreter.program import Program


@dataclass(frozen=True)
class CpuCode:
    binary: bytes = field(repr=False)  # an executable or a shared library
    manifest: bytes = field(repr=False)
    modules: tuple[tuple[str, ...], ...] = field(repr=False)  # the PTX of each
    runtime: Path
    target: Target
    families: dict[str, Path]  # the interpreter's libraries that the manifest names


class MissingCalls(NoDeviceError):
    """The code calls functions that only NVIDIA's libraries have."""

    names: Sequence[str] = ()


def runtime_library(toolchain: Toolchain) -> Path:
    """It is built against this toolkit's headers, since the layouts of its structures differ between releases."""
    core = library.core()
    headers = [word for folder in toolchain.include_dirs for word in ("-isystem", str(folder))]
    release = f"-DWB_TOOLKIT={cache.digest_of(toolchain.identity)[:16]}"  # so that an upgrade in place builds anew
    links = [str(core), "-Xlinker", f"-rpath={core.parent}", "-Wl,-Bsymbolic", "-ldl"]
    return library.build(library.NATIVE / "cudart" / "cudart.cpp", flags=["-O0", *headers, release, *links])


def start_building(toolchain: Toolchain) -> None:
    library.start_building(lambda: runtime_library(toolchain))


def prepare(host: Relinkable, toolchain: Toolchain, target: Target) -> CpuCode:
    """Raises NoDeviceError for code that needs a GPU."""
    runtime = runtime_library(toolchain)
    key = cache.key_of("code for the CPU", host.identity, runtime, target, _lowering_digest())
    stored = pickle.loads(payload) if (payload := cache.load(key)) else None
    if isinstance(stored, NoDeviceError):
        raise stored
    if isinstance(stored, CpuCode) and library.families(stored.families) == stored.families:
        return stored
    try:
        binary, log = host.link(runtime)
        if not binary:
            raise _link_error(log)
        code = _lowered(binary, runtime, target)
    except NoDeviceError as refusal:
        cache.store(key, pickle.dumps(refusal))
        raise
    cache.store(key, pickle.dumps(code))
    return code


def _link_error(log: str) -> Error:
    """It linked against NVIDIA's libraries, so whatever is undefined now is theirs."""
    if not (names := [*undefined_on_host(log), *undefined_in(log)]):
        return LinkError(f"The code did not link for the CPU.\n{log.strip()[-3000:]}", log=log)
    error = MissingCalls(f"The CPU does not have {', '.join(names)}.")
    error.names = names
    return error


def _lowered(binary: bytes, runtime: Path, target: Target) -> CpuCode:
    modules, images, functions = modules_in(binary, Arch(target.arch)), [], set()
    for module in modules:
        program = Program(module.texts)
        kernels = [
            Resources(each.symbol, each.registers, each.shared_bytes, each.stack_bytes) for each in module.entries
        ]
        images.append(ModuleImage(module.fatbin, program.serialize(), kernels))
        functions |= {each for name in program.kernel_names for each in program.check(name).functions}
    texts = tuple(module.texts for module in modules)
    return CpuCode(
        binary, write_manifest(target, images), texts, runtime, target, library.families(families_of(functions))
    )


@functools.cache
def _lowering_digest() -> str:
    return cache.digest_of(*(path.read_bytes() for path in sorted(library.NATIVE.parent.rglob("*.py"))))
