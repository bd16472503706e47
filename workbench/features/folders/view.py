"""What `workbench compile DIR` shows."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.common.wording import count
from workbench.errors import Error
from workbench.views.printable import printable
from workbench.views.summary import Summary

STATES = ("built", "cached", "unchanged", "failed")


@dataclass(frozen=True)
class SourceResult:
    source: Path
    state: str
    reasons: tuple[str, ...]  # how it differs from the last run
    log: Path
    cubin: Path | None = None
    summary: Summary | None = None
    error: Error | None = None

    def __str__(self) -> str:
        remarks = [f"see {self.log}"] if self.error else list(self.reasons)
        if self.summary and self.summary.diagnostics:
            remarks.append(f"{count(len(self.summary.diagnostics), 'warning')} in {self.log}")
        return printable(f"{self.state:<10} {self.source}{': ' * bool(remarks)}{'; '.join(remarks)}")

    def to_json(self) -> dict[str, Any]:
        return {
            "source": str(self.source),
            "state": self.state,
            "reasons": list(self.reasons),
            "log": str(self.log),
            "cubin": self.cubin and str(self.cubin),
            "summary": self.summary and self.summary.to_json(),
            "error": self.error and type(self.error).__name__,
            "message": self.error and str(self.error),
        }


@dataclass(frozen=True)
class FolderBuild:
    output: Path
    results: tuple[SourceResult, ...]

    @property
    def counts(self) -> dict[str, int]:
        return {state: sum(result.state == state for result in self.results) for state in STATES}

    def __str__(self) -> str:
        counts = ", ".join(f"{number:,} {state}" for state, number in self.counts.items() if number)
        total = f"{count(len(self.results), 'source')}: {counts}. The cubins and logs are in {self.output}."
        return "\n".join([*map(str, self.results), printable(total)])

    def to_json(self) -> dict[str, Any]:
        return {"output": str(self.output), **self.counts, "sources": [result.to_json() for result in self.results]}
