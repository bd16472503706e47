"""The engine's entry point, which turns a request into a build."""

from __future__ import annotations

from dataclasses import replace

from workbench.common.recent import Recent
from workbench.engine import drafts
from workbench.engine.builds import journal
from workbench.engine.compilers import compiling, describing, failures, output_cache
from workbench.engine.compilers.results import Build
from workbench.engine.compilers.undefined import needs_device_runtime
from workbench.engine.source.unit import Unit
from workbench.engine.source.values import Output, Request
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import BuildError
from workbench.formats.binaries.cubin import read_cubin

_recent: Recent[Build] = Recent(32)
# Held apart, so that drafts push no real build out. A run still gets their output from the cache, which then keeps it.
_drafted: Recent[Build] = Recent(2)


def build(request: Request, toolchain: Toolchain, label: str = "cell") -> tuple[Build, bool]:
    """The build, and whether it came from the cache. `label` names the source in errors."""
    with journal.noting_failure([(request, label)], toolchain):
        result, cached = _build(request, toolchain, label)
    journal.note(result, toolchain, label)
    return result, cached


def _build(request: Request, toolchain: Toolchain, label: str) -> tuple[Build, bool]:
    if not request.links and request.language in ("cuda", "ptx") and not request.options.asks_for_link:
        unit = Unit.read(request, toolchain)
        try:
            if not unit.launches_from_device:
                return _build_whole(unit, label)
        except BuildError as error:
            if not needs_device_runtime(error.log):
                raise
    from workbench.engine.link.linking import build_linked  # a plain edit does not need the linker's modules

    return build_linked(request, toolchain, label)


def _build_whole(unit: Unit, label: str) -> tuple[Build, bool]:
    result = _recent.get(unit.key)
    if result and output_cache.is_current(result.output):
        return replace(result, request=unit.request), True
    output, cached, keep = compiling.obtain(unit, label)
    drafted = _drafted.get(unit.key)
    result = replace(drafted, request=unit.request) if drafted and drafted.output == output else describe(unit, output)
    if keep:
        (_drafted if drafts.current() else _recent).keep(unit.key, result)
    return result, cached


def describe(unit: Unit, output: Output) -> Build:
    contents = read_cubin(output.cubin)
    return Build(
        unit.key,
        unit.request,
        unit.headers.digest,
        output,
        contents,
        describing.kernels_of([(unit, output)], output, contents),
        describing.own_variables(unit, contents),
        describing.templates_of(unit, output),
        failures.diagnostics_of(unit, output),
        unit.header_cells,
    )
