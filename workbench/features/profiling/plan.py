"""Which counters a profile collects, and for which kernels."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from workbench.errors import ArgumentError
from workbench.features.advice.analyses import analyses
from workbench.features.advice.choosing import Names, analysis_names, split_names
from workbench.features.advice.findings import Analysis
from workbench.features.profiling import figures, latency, stalls
from workbench.features.profiling.accesses import PATTERNS
from workbench.formats.arch import Arch
from workbench.formats.reports.ncu_report import DURATION

HOTTEST = 3
_METRIC = re.compile(r"[A-Za-z]\w*(\.\w+)*", re.ASCII)


class Counters(NamedTuple):
    kernel: tuple[str, ...] = ()
    instruction: tuple[str, ...] = ()


# Any finding is ranked by its stalls.
ALWAYS = Counters((DURATION,), stalls.COUNTERS)
_MEASURED = {
    "throughput": Counters(tuple(figures.THROUGHPUT.values())),
    "roofline": Counters(figures.ROOFLINE),
    "caches": Counters(tuple(figures.HIT_RATES.values())),
    "occupancy": Counters(tuple(figures.OCCUPANCY.values())),
    latency.NAME: Counters(latency.COUNTERS),
    **{name: Counters((), pattern.counters) for name, pattern in PATTERNS.items()},
}


@dataclass(frozen=True)
class Plan:
    needs: Mapping[str, Counters]  # by analysis
    metrics: tuple[str, ...] = ()  # that the user named
    arch: Arch | None = None  # the code's target, on which the roofline's counters depend

    @property
    def counters(self) -> Counters:
        return _joined(ALWAYS, *self.needs.values(), Counters(self.metrics))

    @property
    def static(self) -> list[Analysis]:
        """Those that read the code. What a profile counts for itself needs no such estimate."""
        return [analysis for name, analysis in analyses().items() if name in self.needs and name not in PATTERNS]


def plan_for(names: Names, metrics: Names = None, arch: Arch | None = None, with_tensor_cores: bool = True) -> Plan:
    known = {name: Counters(each.kernel_counters, each.instruction_counters) for name, each in analyses().items()}
    known |= {name: _joined(known.get(name, Counters()), counters) for name, counters in _MEASURED.items()}
    known["roofline"] = _joined(known["roofline"], Counters(figures.roofline_counters(arch, with_tensor_cores)))
    return Plan({name: known[name] for name in analysis_names(names, sorted(known))}, _metric_names(metrics), arch)


def _metric_names(metrics: Names) -> tuple[str, ...]:
    if metrics is None or (isinstance(metrics, list | tuple) and not metrics):
        return ()
    example = "A metric has Nsight Compute's full name, such as dram__bytes_read.sum."
    names = split_names(metrics, "metrics", example)
    if malformed := [name for name in names if not _METRIC.fullmatch(name)]:
        raise ArgumentError(f"{malformed[0]!r} is not the name of one metric. {example}")
    return tuple(names)


def _joined(*needs: Counters) -> Counters:
    return Counters(*(tuple(dict.fromkeys(itertools.chain(*kind))) for kind in zip(*needs, strict=True)))
