"""The same launch, of a kernel that is built again with a probe of ours in it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from workbench.api.code.compiled import Compiled
from workbench.api.code.variable_copies import changed_values, inherit_values
from workbench.api.launches.call import Call, Callee
from workbench.engine.builds import builder, variants
from workbench.engine.compilers.ptxas import assemble_like
from workbench.engine.compilers.results import Build
from workbench.engine.source.options import parse_options
from workbench.errors import ArgumentError, CompileError
from workbench.formats.binaries.cubin import read_cubin
from workbench.formats.kernels import KernelInfo

Rewrite = Callable[[str], str]
_REGISTERS_OF_A_QUARTER = 512  # for each lane, in one of the four parts of a multiprocessor


def probed_kernel(call: Call, work: str) -> KernelInfo:
    """Raises if the call cannot be probed. `work` starts the error's sentence, as "A watch" does."""
    compiled, _, kernel, _ = call.callee
    if not isinstance(kernel, KernelInfo):
        raise ArgumentError(f"{kernel.name} is a host function. {work} needs a launch of the kernel that it calls.")
    if compiled.build.request.language != "cuda" or compiled.loaded_file:
        raise ArgumentError(f"{work} rebuilds a kernel's CUDA C++, and {compiled.label} has none.")
    call.prepare().arguments.check_portable(
        f"{work} always runs in a worker. Pass each array as an argument of its own."
    )
    return kernel


def probed_call(call: Call, source: str, header: Path, *options: str, rewrite: Rewrite | None = None) -> Call:
    """`header` comes before `source`. The new code has its own copy of the module's variables.

    `rewrite` changes the new PTX, unless the code is linked or relocatable.
    """
    base, _, kernel, handle = call.callee
    assert isinstance(kernel, KernelInfo)
    variants.check_headers(base.build, base.toolchain, base.label)
    build = _build(base, source, header, rewrite, *options)
    # The probe's registers must not make the block too large to launch.
    most = _REGISTERS_OF_A_QUARTER // math.ceil(math.prod(call.shape.geometry.block) / 128) // 8 * 8
    symbol = _counterpart(kernel, build).symbol
    if any(each.symbol == symbol and each.registers > most for each in build.contents.entries):
        build = _build(base, source, header, rewrite, *options, f"-maxrregcount={most}")
    compiled = Compiled(build, base.toolchain, base.label, links=base.links, is_instrumented=True)
    inherit_values(compiled, changed_values(base))
    probed = replace(_counterpart(kernel, build), parameters=kernel.parameters)
    return replace(call, callee=Callee(compiled, compiled.image, probed, handle))


def _build(base: Compiled, source: str, header: Path, rewrite: Rewrite | None, *options: str) -> Build:
    request = base.build.request
    own = replace(parse_options(options, request.folder), pre_includes=(str(header),))
    request = replace(request, source=source, options=request.options.overridden_by(own), arch=base.build.output.arch)
    build = builder.build(request, base.toolchain, base.label)[0]
    if not rewrite or build.objects or "-rdc=true" in request.options.others:
        return build
    log, cubin = assemble_like(request, build.output.arch, base.toolchain, ptx := rewrite(build.output.ptx), False)
    if not cubin:
        raise CompileError(f"{base.label} did not assemble with our probes in it.\n{log}")
    return replace(build, output=replace(build.output, ptx=ptx, cubin=cubin), contents=read_cubin(cubin))


def _counterpart(kernel: KernelInfo, build: Build) -> KernelInfo:
    """By name, since the symbol of a kernel in an unnamed namespace follows the source's text."""
    return next(each for each in build.kernels if each.overload_name == kernel.overload_name)
