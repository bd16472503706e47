"""One profiled launch: its figures, and its findings ranked and confirmed."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from workbench.analysis.code import Code
from workbench.analysis.kernel_names import name_of
from workbench.analysis.stalls import Site, Stalls, site_of
from workbench.features.advice.findings import Analysis, Finding, Measured
from workbench.features.advice.kernel_code import KernelCode
from workbench.features.advice.running import finding_of, findings_for, place_of
from workbench.features.profiling import accesses, figures, latency
from workbench.features.profiling.accesses import Excess
from workbench.features.profiling.blame import at_their_causes
from workbench.features.profiling.plan import Plan
from workbench.features.profiling.stalls import FEW_SAMPLES, stalls_in
from workbench.formats.binaries.cubin import Dim3
from workbench.formats.listing import Instruction
from workbench.formats.reports.ncu_report import DURATION, Result

_LEAST_STALLS = 0.02  # below this share, an access is wasteful but holds nothing up


@dataclass(frozen=True)
class RankedFinding(Finding):
    confirmed: bool | None = None  # None where it was not measured
    stall_share: float | None = None  # of the kernel's stalls, those at its instructions or waiting for them


@dataclass(frozen=True)
class StalledLine:
    """The stalls that were sampled at one source line. Code with no line information has one for each instruction."""

    file: str | None
    line: int | None
    text: str | None  # of the line, or else of the instruction
    stalls: Mapping[str, int]  # samples by reason, the most first

    @property
    def samples(self) -> int:
        return sum(self.stalls.values())


@dataclass(frozen=True)
class KernelProfile:
    """Shares are from 0 to 1. What the chosen analyses did not need is empty, or None."""

    name: str
    symbol: str
    grid: Dim3
    block: Dim3
    seconds: float
    throughput: Mapping[str, float]  # of each unit's peak
    occupancy: Mapping[str, float]
    hit_rates: Mapping[str, float]
    roofline: figures.Roofline | None
    stalls: Mapping[str, int]  # samples, by reason
    counters: Mapping[str, float] = field(repr=False)  # under Nsight Compute's names
    uncoalesced: tuple[Excess, ...] | None = None
    bank_conflicts: tuple[Excess, ...] | None = None
    findings: tuple[RankedFinding, ...] = ()
    stalled_lines: tuple[StalledLine, ...] = ()  # the most stalled first
    metrics: Mapping[str, float | str | None] = field(default_factory=dict)  # those that the user named

    def to_json(self) -> dict[str, Any]:
        return {**asdict(replace(self, findings=())), "findings": [finding.to_json() for finding in self.findings]}


def figures_of(result: Result, plan: Plan) -> KernelProfile:
    """The part of a kernel's profile that needs only its counters, and not its code."""

    def totals(analysis: str) -> Mapping[str, float]:
        return result.totals if analysis in plan.needs else {}

    return KernelProfile(
        name_of(result.symbol),
        result.symbol,
        result.grid,
        result.block,
        result.totals[DURATION] / 1e9,
        figures.fractions(figures.THROUGHPUT, totals("throughput")),
        figures.fractions(figures.OCCUPANCY, totals("occupancy")),
        figures.fractions(figures.HIT_RATES, totals("caches")),
        figures.roofline_of(totals("roofline"), plan.arch),
        stalls_in(result.totals),
        {name: value for name, value in result.totals.items() if not name.startswith("device__")},
        metrics={name: result.totals.get(name, result.texts.get(name)) for name in plan.metrics},
    )


def profile_of(result: Result, plan: Plan, code: Code) -> tuple[KernelProfile, Stalls]:
    """Gives the profile of a kernel in `code`, and its stalls at the instructions where they were sampled."""
    info = next(each for each in code.all_kernels if each.symbol == result.symbol)
    shared_bytes = int(result.totals.get("launch__shared_mem_per_block_dynamic", 0))
    kernel = KernelCode(code, info, result.block, shared_bytes)
    sampled = _by_instruction(result, kernel)
    charged = at_their_causes(kernel, sampled)
    profile = figures_of(result, plan)
    all_stalls = sum(profile.stalls.values())

    def counters_at(each: Instruction) -> Mapping[str, float]:
        return charged.get(site_of(each), {})

    def ranked(finding: Finding, confirmed: bool | None) -> RankedFinding:
        own = sum(sum(stalls_in(counters_at(each)).values()) for each in set(finding.instructions))
        share = own / all_stalls if all_stalls and finding.instructions else None
        return RankedFinding(**vars(finding), confirmed=confirmed, stall_share=share)

    static = {analysis.name: analysis for analysis in plan.static}
    findings = []
    for finding in findings_for(code, [info], plan.static, block=result.block, shared_bytes=shared_bytes):
        measured = Measured(result.totals, [counters_at(each) for each in finding.instructions])
        findings.append(ranked(finding, _is_confirmed(static[finding.analysis], measured)))
    tables: dict[str, tuple[Excess, ...]] = {}
    for name, pattern in accesses.PATTERNS.items():
        if name not in plan.needs:
            continue
        rows, total = [], sum(result.instances.get(pattern.counter, {}).values())
        for problem, actual, ideal in accesses.wasteful(kernel, pattern, counters_at):
            finding = finding_of(kernel, name, problem)
            rows.append(Excess(finding.file, finding.line, finding.text, actual, ideal))
            if accesses.matters(rows[-1], total):
                share = ranked(finding, None).stall_share
                findings.append(ranked(finding, all_stalls < FEW_SAMPLES or (share or 0) >= _LEAST_STALLS))
        tables[name] = tuple(sorted(rows, key=lambda row: row.ideal - row.actual))
    if latency.NAME in plan.needs:
        explained = {site_of(each) for finding in findings if finding.confirmed for each in finding.instructions}
        unexplained = (each for each in kernel.instructions if site_of(each) not in explained)
        waits = {each: latency.memory_stalls(stalls_in(counters_at(each))) for each in unexplained}
        if waiting := latency.find(kernel, result.totals, waits):
            findings.append(ranked(finding_of(kernel, latency.NAME, waiting), True))
    stalls = {site: own for site, counters in sampled.items() if (own := stalls_in(counters))}
    profile = replace(
        profile,
        name=info.name,
        roofline=profile.roofline and figures.without_constant_loads(profile.roofline, kernel.part.listing),
        uncoalesced=tables.get("uncoalesced_access"),
        bank_conflicts=tables.get("bank_conflicts"),
        findings=tuple(sorted(findings, key=lambda finding: (-(finding.stall_share or 0), not finding.confirmed))),
        stalled_lines=_stalled_lines(kernel, stalls),
    )
    return profile, stalls


def _stalled_lines(kernel: KernelCode, stalls: Stalls) -> tuple[StalledLine, ...]:
    lines: dict[tuple[str | None, int | None, str | None], Counter[str]] = {}
    place = functools.cache(lambda position: place_of(kernel, position))
    for each in kernel.part.listing:
        if own := stalls.get(site_of(each)):
            position = kernel.position(each)
            key = place(position) if position else (None, None, f"/*{each.address or 0:04x}*/ {each}")
            lines.setdefault(key, Counter()).update(own)
    rows = (StalledLine(*key, dict(samples.most_common())) for key, samples in lines.items())
    return tuple(sorted(rows, key=lambda row: -row.samples))


def _is_confirmed(analysis: Analysis, measured: Measured) -> bool | None:
    needed = (*analysis.kernel_counters, *analysis.instruction_counters)
    if needed and not any(counter in measured.kernel for counter in needed):
        return None
    return analysis.is_confirmed(measured)


def _by_instruction(result: Result, kernel: KernelCode) -> dict[Site, dict[str, float]]:
    starts = result.starts
    sites = {
        starts[each.function] + (each.address or 0): site_of(each)
        for each in kernel.part.listing
        if each.function in starts
    }
    counters: dict[Site, dict[str, float]] = {}
    for name, values in result.instances.items():
        for address in values.keys() & sites.keys():
            counters.setdefault(sites[address], {})[name] = values[address]
    return counters
