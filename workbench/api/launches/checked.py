"""A launch of a checked twin, and its report told as the CPU's findings are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.analysis.cpu_findings import Describer
from workbench.analysis.findings import Finding
from workbench.analysis.memory import spans_of
from workbench.api.code.compiled import Compiled
from workbench.formats.binaries.cubin import Dim3
from workbench.interpreter import outcome
from workbench.interpreter.positions import Positions
from workbench.runtime.bounds.checks import Array, Check
from workbench.runtime.bounds.report import Record, read_report
from workbench.runtime.bounds.waits import Wait, waiting
from workbench.runtime.executors.protocol import PreparedLaunch
from workbench.runtime.model.spec import TwinReport

_START = 1 << 60  # a report has only distances, so every array is described as if it were here


@dataclass(frozen=True)
class CheckedLaunch:
    launch: PreparedLaunch  # of the twin
    arguments: Sequence[str]  # the name of each pointer that the twin has bounds for
    checks: Sequence[Check]
    waits: Sequence[Wait]
    positions: Positions
    compiled: Compiled
    ptx_path: str | None  # if the user wrote the PTX

    def fault(self, report: TwinReport) -> Finding:
        record = read_report(report.data)[0]
        assert record
        return self._finding(record, report)

    def warnings(self, report: TwinReport) -> list[Finding]:
        findings = (self._finding(record, report) for record in read_report(report.data)[1])
        return sorted(findings, key=lambda each: (each.line or 0, each.block[::-1] if each.block else (), each.thread))

    def where_waiting(self) -> list[Finding]:
        """For a launch that was stopped: the lines that its threads were going round, or were held at."""
        describer = Describer(self.compiled.source, ptx_paths=[self.ptx_path])
        places = {
            describer.locate(outcome.Place(0, line, self.positions.frames(line), (0, 0, 0), (0, 0, 0))): is_loop
            for is_loop, line in waiting(self.waits, self.launch.readings)
        }
        found = (Finding("", "in a loop" if places[each] else "at a barrier", *each) for each in places if each[1])
        return sorted(found, key=lambda each: each.line or 0)

    def _finding(self, record: Record, report: TwinReport) -> Finding:
        check, launch = self.checks[record.check], self.launch
        array = check.arrays[record.origin]
        nearest, spans, nulls = self._nearest(array, report), [], list[str]()
        span = check.span if isinstance(check.span, int) else record.size
        base = nearest.address + record.excess + (nearest.size - span if record.excess > 0 else 0) - check.low
        # Of the accesses that share the check, the first that is outside.
        access, ptx_line, size = next(
            (access, line, size)
            for access, line in check.accesses
            for size in [access.size if isinstance(access.size, int) else span]
            if not nearest.address <= base + access.offset <= nearest.address + nearest.size - size
        )
        address = base + access.offset
        if nearest.kind == "region":
            name = self.arguments[array.origin.argument]
            spans = [each for each in spans_of(launch.regions, [_START] * len(launch.regions)) if each.name == name]
            address, nulls = (address, []) if spans else (0, [name])
        space = "constant" if array.origin.space == "const" else array.origin.space
        thread, block = (
            _index(record.thread, launch.spec.geometry.block),
            _index(record.block, launch.spec.geometry.grid),
        )
        place = outcome.Place(0, ptx_line, self.positions.frames(ptx_line), thread, block)
        found = outcome.Access(access.kind, space, size, address, None if nulls else nearest)  # type: ignore[arg-type]
        describer = Describer(self.compiled.source, spans, nulls, [self.ptx_path])
        return describer.finding(outcome.Finding("out_of_bounds", "", place, found))

    def _nearest(self, array: Array, report: TwinReport) -> outcome.Nearest:
        origin, spec = array.origin, self.launch.spec
        if origin.name and array.size is None:
            return outcome.Nearest("dynamic_shared", "", _START, spec.geometry.shared_bytes)
        if origin.name:
            return outcome.Nearest(
                "stack" if origin.space == "local" else "variable", origin.name, _START, array.size or 0
            )
        extent = spec.bounds.extents[origin.argument] if spec.bounds else None
        offset, size = extent.bounds(report.copied) if extent else (0, 0)
        return outcome.Nearest("region", "", _START + offset, size)


def _index(number: int, shape: Dim3) -> Dim3:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])
