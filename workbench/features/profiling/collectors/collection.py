"""What a collector is given and what it gives back. Nothing else in a profile depends on how counters are read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workbench.analysis.code import Code
from workbench.analysis.kernel_names import name_of
from workbench.api.launches.call import Call
from workbench.errors import Error
from workbench.features.profiling.launched import LaunchedKernel
from workbench.formats.kernels import KernelInfo
from workbench.formats.reports.ncu_report import Result
from workbench.runtime.model.spec import Geometry

_FORBIDDEN = """\
The driver does not let this user read the GPU's counters (ERR_NVGPUCTRPERM). An administrator can allow it: put
`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia-profiling.conf, and reboot.
Or run as root, and start a container with --cap-add SYS_ADMIN. See https://developer.nvidia.com/ERR_NVGPUCTRPERM"""


@dataclass(frozen=True)
class Target:
    label: str
    code: Code
    # Runs the target under a tool's command, within a time limit, and returns the output.
    run: Callable[[Sequence[str], float | None], str]
    check: Callable[[], object]  # raises if it cannot run here
    launch: tuple[KernelInfo, Geometry] | None = None  # where it is one known launch
    call: Call | None = None  # None for a program


class KernelTime(NamedTuple):
    symbol: str
    seconds: float  # of all its launches
    launches: int

    @property
    def name(self) -> str:
        return name_of(self.symbol)

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "seconds": self.seconds, "launches": self.launches}


class Collected(NamedTuple):
    results: Sequence[Result]  # one launch of each kernel, the hottest first
    times: Sequence[KernelTime]  # of every kernel, if a first run of a program had to find the hottest
    notes: Sequence[str]
    launched: Sequence[LaunchedKernel] = ()  # by a Python call or a host function
    problem: str | None = None  # why those were only timed
    report: bytes = b""  # for Nsight Compute's own window


def never_launched(wanted: Sequence[str], launched: Collection[str]) -> list[str]:
    """The note on the kernels that were asked for and did not run, if there are any. Both are lists of symbols."""
    missed = [name_of(symbol) for symbol in wanted if symbol not in launched]
    return [f"Never launched: {', '.join(missed)}."] if missed else []


class CountersForbidden(Error):
    def __str__(self) -> str:
        return _FORBIDDEN


class NeedsNsight(Exception):
    """Its text says why CUPTI cannot make the profile."""
