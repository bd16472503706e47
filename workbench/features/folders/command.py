"""Builds every source of a folder. Each leaves a cubin, a log, and a record that explains its next rebuild."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from workbench.api.builds.building import build_module
from workbench.api.environment import current_toolchain
from workbench.api.handles.module import Module, compiled_of, summary_of
from workbench.common.files import files_under, make_folder, replace_file, working_folder
from workbench.engine.source.options import parse_options
from workbench.errors import ArgumentError, BuildError, Error
from workbench.features.folders import reasons
from workbench.features.folders.view import SourceResult
from workbench.formats.arch import Arch

_SUFFIXES = (".cu", ".ptx")


class FolderBuilder:
    def __init__(
        self, folder: Path, output: Path, arch: str | None, options: Sequence[str], links: Sequence[str]
    ) -> None:
        # What would fail every source alike is said once, before anything is written.
        parse_options(options, working_folder())
        current_toolchain()
        self._arch = None if arch is None else str(Arch.parse(arch))
        self._folder, self.output, self._options, self._links = folder, output, options, links
        linked = {os.path.realpath(link) for link in links}
        sources = (path for path in files_under(folder) if path.suffix.lower() in _SUFFIXES)
        self.sources = [path for path in sources if os.path.realpath(path) not in linked]
        if not self.sources:
            raise ArgumentError(f"There is no .cu or .ptx file to build in {folder}.")

    def build(self, source: Path) -> tuple[SourceResult, Module | None]:
        base = self.output / source.relative_to(self._folder)
        cubin, log, record = (base.with_name(base.name + suffix) for suffix in (".cubin", ".log", ".json"))
        make_folder(base.parent)
        try:
            module = build_module(source, arch=self._arch, options=self._options, link=self._links)
        except Error as error:
            _update(log, self._log(source, str(error), error.log if isinstance(error, BuildError) else ""))
            _update(record, json.dumps(reasons.FAILED).encode())
            with contextlib.suppress(OSError):
                cubin.unlink()  # the old code must not pass for the new
            return SourceResult(source, "failed", (), log, error=error), None
        compiled, summary = compiled_of(module), summary_of(module)
        facts, cached = reasons.facts_of(compiled.build, compiled.toolchain), summary.seconds is None
        why = reasons.reasons_for(reasons.read_facts(_contents(record), facts), facts, cached)
        if _update(cubin, module.cubin) and not why:
            why = ("its cubin was missing or had changed",)
        _update(log, self._log(source, repr(summary), compiled.build.output.log))
        _update(record, json.dumps(facts, indent=1).encode())
        state = "built" if not cached else "cached" if why else "unchanged"
        return SourceResult(source, state, why, log, cubin, summary), module

    def _log(self, source: Path, shown: str, compiler_log: str) -> bytes:
        words = [*([f"-arch={self._arch}"] if self._arch else []), *self._options]
        head = f"{source}, with CUDA {current_toolchain().version}. Options: {' '.join(words) or 'none'}"
        raw = [f"The compiler's log:\n{compiler_log.strip()}"] if compiler_log.strip() else []
        return "\n\n".join([head, shown, *raw]).encode(errors="replace") + b"\n"


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _update(path: Path, data: bytes) -> bool:
    """Writes the file only if it differs, so that make sees no new timestamp. Returns whether it did."""
    differs = _contents(path) != data
    if differs:
        replace_file(path, data)
    return differs
