"""`workbench.compile`: chooses the target, and calls the engine."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.api.code.compiled import Compiled
from workbench.api.code.dependencies import Dependencies, Link, notebook
from workbench.api.environment import current_gpu, current_toolchain
from workbench.api.handles.module import Module, compiled_of, summary_of
from workbench.api.launches import twins_ahead
from workbench.common.files import working_folder
from workbench.common.notices import notify
from workbench.config import settings
from workbench.engine.builds.builder import build
from workbench.engine.compilers.results import Build
from workbench.engine.source.options import parse_options
from workbench.engine.source.values import Input, Request
from workbench.engine.toolkit import libraries, pool
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import ArgumentError, LinkError, ToolNotFoundError
from workbench.formats.arch import Arch
from workbench.formats.ptx.header import target_of
from workbench.formats.text import normalize, read_source
from workbench.runtime.executors.choosing import start_worker
from workbench.runtime.gpu.devices import Device

if TYPE_CHECKING:
    from workbench.api.code.programs import Program

DEFAULT_ARCH = Arch(90)
_OLDEST = {12: Arch(50), 13: Arch(75)}


def compile(
    source: str | os.PathLike[str],
    *,
    language: str = "cuda",
    arch: str | int | None = None,
    options: Iterable[str] = (),
    link: Any = (),
    name: str | None = None,
) -> Module:
    """Build CUDA C++ or PTX.

    source: the text, or a Path. A path that ends in .ptx is PTX.
    arch: such as "sm_90". The default is the current GPU's, or sm_90 if there is none.
    options: compiler options, one to an item, as nvcc spells them.
    link: modules, files, names of libraries and device functions, or Python functions by C name: {"op": f}.
    name: what errors call this source.
    """
    start_worker()
    return build_module(source, language=language, arch=arch, options=options, link=link, name=name)


def build_module(source: str | os.PathLike[str], **choices: Any) -> Module:
    """Builds a module without starting a worker process. The arguments are those of `prepare`."""
    return prepare(source, **choices).build()


@dataclass(frozen=True)
class Prepared:
    """A build that is ready to run: its target has been chosen, and its links have been resolved."""

    request: Request
    links: tuple[Link, ...]
    toolchain: Toolchain
    label: str
    started: float
    reason: Callable[[Arch], str | None]  # explains the choice of target in the summary

    @property
    def _linked_request(self) -> Request:
        return replace(self.request, links=tuple(link.input for link in self.links))

    def build(self) -> Module:
        request = self._linked_request
        try:
            with twins_ahead.beside_build(request, self.toolchain):
                return self.module(*build(request, self.toolchain, self.label))
        except LinkError as error:
            from workbench.api.code.links import explain_undefined

            explain_undefined(error)
            raise

    def build_program(self, others: Sequence[Input] = (), objects: Sequence[Path] = ()) -> list[Module]:
        """Gives a module for each CUDA file, or one for all if their device code is linked. All share the program."""
        from workbench.api.code.programs import program_of

        program = program_of(self._linked_request, self.toolchain, self.label, others, objects)
        return [
            replace(self, label=label, links=() if index else self.links).module(
                each, program.executable.cached, program
            )
            for index, (each, label) in enumerate(program.executable.builds)
        ]

    def build_extension(self) -> Module:
        """For a source that uses PyTorch's C++ API. One run of nvcc gives its kernels and its functions."""
        from workbench.api.code.extensions import build_library
        from workbench.engine.host.programs import File

        library, result, cached = build_library([File(self._linked_request, self.label)], self.toolchain)
        assert result
        compiled_of(module := self.module(result, cached)).extension_library = library
        return module

    def module(self, result: Build, cached: bool, program: Program | None = None) -> Module:
        seconds = None if cached else time.perf_counter() - self.started
        compiled = Compiled(result, self.toolchain, self.label, links=self.links)
        if program:
            compiled.program = program
        output = result.output
        for notice in output.notices:
            notify(f"{self.label}: {notice}")
        return Module(compiled, compiled.summary(self.reason(output.arch), seconds, why_nvcc=output.why_nvcc))


def prepare(
    source: str | os.PathLike[str],
    *,
    language: str = "cuda",
    arch: str | int | None = None,
    options: Iterable[str] = (),
    name: str | None = None,
    link: Any = (),
    instances: tuple[str, ...] = (),
) -> Prepared:
    started, here = time.perf_counter(), working_folder()
    if language not in ("cuda", "ptx"):
        raise ArgumentError(f"language must be 'cuda' or 'ptx', not {language!r}.")
    if isinstance(options, str):
        raise ArgumentError(f"options must be a list with one option in each item, such as {options.split()!r}.")
    if isinstance(source, os.PathLike):
        path = Path(source)
        text, folder, label = read_source(path), path.absolute().parent, name or str(path)
        language = "ptx" if path.suffix.lower() == ".ptx" else language
    elif not isinstance(source, str):
        raise ArgumentError(f"source must be text or a Path, not {type(source).__name__}.")
    elif source.endswith((".cu", ".cuh", ".ptx")) and not any(mark in source for mark in "\n;{#"):
        raise ArgumentError(f"{source!r} looks like a file's name. To build the file, pass Path({source!r}).")
    else:
        text, folder, label = normalize(source), here, name or "cell"
    if language == "cuda":
        pool.shared.start_early()
    gpu = current_gpu()
    parsed = parse_options(tuple(map(str, options)), here, named_arch(arch) or (gpu.arch if gpu else None))
    if isinstance(source, os.PathLike):  # nvcc looks for these in the working folder, not in the file's
        found = (os.path.abspath(name) if os.path.isfile(name) else name for name in parsed.pre_includes)
        parsed = replace(parsed, pre_includes=tuple(found))
    if notebook.headers:
        parsed = replace(parsed, header_cells=notebook.headers)
    named, toolchain = named_arch(arch, parsed.arch), current_toolchain()
    own = target_of(text) if language == "ptx" else None
    start = named or (gpu.arch if gpu else _without_gpu(own, toolchain))
    request = Request(text, language, start, folder, parsed, may_retarget=named is None, instances=instances)
    links = () if link is None or (isinstance(link, list | tuple) and not link) else _links(link, request, toolchain)
    return Prepared(
        request, links, toolchain, label, started, lambda built: None if named else _reason(built, start, own, gpu)
    )


def relink(module: Module, link: Any) -> Module:
    from workbench.api.code.links import replace_links

    started, old = time.perf_counter(), compiled_of(module)
    request = replace(old.build.request, arch=old.build.output.arch, may_retarget=False)
    links = replace_links(old.links, _links(link, request, old.toolchain), old)
    cells = (*old.header_dependencies, *(dependency for kept in links for dependency in kept.dependencies))
    Dependencies(cells, ()).check_current(old.provides.cell.title if old.provides else "the module's cell")
    return Prepared(request, links, old.toolchain, old.label, started, lambda _: summary_of(module).arch_reason).build()


def _links(link: Any, request: Request, toolchain: Toolchain) -> tuple[Link, ...]:
    from workbench.api.code.links import Resolver

    return tuple(Resolver(request.arch, request.options, toolchain).links(link))


def named_arch(argument: str | int | None, in_options: Arch | None = None) -> Arch | None:
    named = None if argument is None else Arch.parse(argument)
    if named and in_options and named != in_options:
        raise ArgumentError(f"arch is {named}, and the options name {in_options}. Give one of them.")
    return named or in_options or (Arch.parse(settings.arch) if settings.arch else None)


def _without_gpu(own: Arch | None, toolchain: Toolchain) -> Arch:
    return max(own, _OLDEST.get(toolchain.release[0], _OLDEST[13])) if own else DEFAULT_ARCH


def _reason(built: Arch, start: Arch, own: Arch | None, gpu: Device | None) -> str:
    if gpu is None and own:
        return "its own .target" if built == own else f"the oldest target here; its .target is {own}"
    if built == start:
        return "this GPU" if gpu else "the default, as there is no GPU"
    unusable = f"; this GPU is {gpu.arch}" if gpu and not built.runs_on(gpu.arch) else ""
    return f"the source needs it{unusable}"


def find_library(name: str, *, arch: str | int | None = None, kind: str | None = None) -> Path:
    """The file of a device library, such as "libdevice", "cudadevrt", "nvshmem_device" or one of your own.

    arch: 90, "sm90", "sm_90" or "sm_90a". The default is what a build would target.
    kind: a file suffix such as "ltoir", "bc" or "a". The default prefers what allows link-time optimization.
    """
    target = named_arch(None) if arch is None else libraries.parse_arch(arch)
    target = target or (gpu.arch if (gpu := current_gpu()) else DEFAULT_ARCH)
    try:
        toolchain = current_toolchain()
    except ToolNotFoundError:  # finding a file needs no compiler
        toolchain = None
    return libraries.find(name, target, kind, toolchain)
