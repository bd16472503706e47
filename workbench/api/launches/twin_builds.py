"""Makes and assembles a kernel's checked twin, and remembers the latest by the PTX that they came from."""

from __future__ import annotations

from concurrent.futures import Future
from typing import NamedTuple

from workbench.common.recent import Recent
from workbench.engine.compilers.ptxas import assemble_like
from workbench.engine.source.values import Request
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.formats.arch import Arch
from workbench.formats.ptx.parser import parse
from workbench.formats.ptx.syntax import Module
from workbench.runtime.bounds.fusion import may_fuse
from workbench.runtime.bounds.schedule import Arrays
from workbench.runtime.bounds.twin import Twin, make_twin


class Assembled(NamedTuple):
    module: Module  # the plain one
    twin: Twin
    log: str
    cubin: bytes  # empty if ptxas failed


_SMALL_BYTES = 24 << 10
_assembled: Recent[Future[Assembled | None]] = Recent(8)


def assembled(ptx: str, arrays: Arrays, request: Request, arch: Arch, toolchain: Toolchain) -> Assembled | None:
    """None if the PTX has no such kernel. If another thread is assembling the same twin, this waits for it."""
    key = ptx, arrays, request.language, request.options, arch, toolchain
    if (earlier := _assembled.get(key)) and not earlier.exception():
        return earlier.result()
    _assembled.keep(key, future := Future[Assembled | None]())
    try:
        module, result = parse(ptx, lazy=True), None
        kernel = module.functions.get(arrays.symbol)
        if kernel and all(index < len(kernel.parameters) for index, _ in arrays.places):
            twin = make_twin(module, arrays.symbol, arrays.places)
            result = Assembled(module, twin, *assemble_like(request, arch, toolchain, twin.ptx, _is_simple(twin)))
        future.set_result(result)
        return result
    except BaseException as error:
        future.set_exception(error)
        raise


def _is_simple(twin: Twin) -> bool:
    is_small = len(twin.ptx) < _SMALL_BYTES and len(twin.functions) == 1
    return is_small and not may_fuse(twin.functions[0]) and "setmaxnreg" not in twin.ptx
