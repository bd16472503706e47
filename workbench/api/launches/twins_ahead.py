"""A kernel that was checked lately is likely to be checked after its next edit, so that twin is assembled early."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

from workbench.api.code.compiled import Compiled
from workbench.engine import drafts
from workbench.engine.compilers import nvrtc
from workbench.engine.source.values import Request
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import Error
from workbench.formats.arch import Arch
from workbench.process.tools import ToolGroup
from workbench.runtime.bounds import schedule


@contextlib.contextmanager
def beside_build(request: Request, toolchain: Toolchain) -> Iterator[None]:
    """While NVRTC makes the plain cubin, a second compiler process stops at the PTX and goes on to the twin."""

    group = ToolGroup()

    def work(arch: Arch, ptx: Callable[[], str]) -> None:
        group.join()
        _assemble(ptx, request, arch, toolchain)

    def start(arch: Arch, ptx: Callable[[], str]) -> None:
        threading.Thread(target=work, args=(arch, ptx), daemon=True).start()

    is_wanted = schedule.likely_twins(request.source) and not drafts.current() and len(os.sched_getaffinity(0)) > 1
    token = nvrtc.wants_ptx_early.set(start if is_wanted and not request.links else None)
    try:
        yield
    except KeyboardInterrupt:
        group.cancel()
        raise
    finally:
        nvrtc.wants_ptx_early.reset(token)


def after_draft(compiled: Compiled) -> None:
    """It is part of the draft's work, and is cancelled with it."""
    build = compiled.build
    if not build.objects:
        _assemble(lambda: compiled.image.ptx()[0].text, build.request, build.output.arch, compiled.toolchain)


def _assemble(read_ptx: Callable[[], str], request: Request, arch: Arch, toolchain: Toolchain) -> None:
    if not (likely := schedule.likely_twins(request.source)):
        return
    from workbench.api.launches.twin_builds import assembled

    # A launch that needs the twin meets an error again, and reports it. An interrupt says that the work was cancelled.
    with contextlib.suppress(Error, KeyboardInterrupt):
        if ptx := read_ptx():
            for arrays in likely:
                assembled(ptx, arrays, request, arch, toolchain)
