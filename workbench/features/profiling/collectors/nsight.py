"""Runs a command under Nsight Compute or Nsight Systems, and says why when that fails."""

from __future__ import annotations

import contextlib
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from workbench.analysis.kernel_names import name_of
from workbench.errors import Error, UnknownNameError
from workbench.features.profiling.collectors.collection import CountersForbidden, KernelTime
from workbench.formats.reports.ncu_report import DURATION, read_report
from workbench.process.tools import run_tool
from workbench.runtime.cupti.profiler import metric_hint

# Runs what is to be profiled under this command, and returns the output.
Runner = Callable[[Sequence[str]], str]

MOST_TIMED = 1000  # launches. Under ncu each takes milliseconds, however short it is.
_STATUS = re.compile(r'==PROF== Profiling "(.*)"[^\n:]*:([^\n]*)')
_IF_BUSY = "If other programs are using the GPU, try again when it is idle."
_HINTS = {
    "LaunchFailed": f"{_IF_BUSY} Or the kernel faulted: launch it, or use %cuda_sanitize, to find the line.",
    "driver resource was unavailable": "Another profiler holds the counters. Stop it, or run: dcgmi profile --pause",
    "Failed to prepare kernel": _IF_BUSY,
    "LibraryNotLoaded": "This driver or sandbox does not offer profiling.",
    "as the output log file": "Set TMPDIR to a folder with no % in its path.",
    "not compatible": "Install the Nsight Compute that goes with this driver.",
}
_KERNEL_TIMES = """
    SELECT value, SUM("end" - start), COUNT(*) FROM CUPTI_ACTIVITY_KIND_KERNEL
    JOIN StringIds ON StringIds.id = mangledName GROUP BY value"""


class Session:
    """One run of ncu, with its files in a folder of its own."""

    def __init__(self, ncu: Path, folder: Path) -> None:
        self._ncu, self._folder = ncu, folder
        self._log, self._report = folder / "log", folder / "profile.ncu-rep"
        self._output = ""

    def prepare(
        self,
        kernel_counters: Iterable[str],
        instruction_counters: Iterable[str] = (),
        sources: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Writes ncu's files, and gives the start of its command. `sources` are copied into the report."""
        # With a folder of one section, ncu loads neither its own sections nor its rules. And a counter that the GPU
        # lacks is only a warning in a section, where --metrics would fail.
        sections, texts = self._folder / "sections", self._folder / "sources"
        sections.mkdir(parents=True)
        (sections / "Workbench.section").write_text(section_text(kernel_counters, instruction_counters))
        texts.mkdir()
        for path, text in (sources or {}).items():
            with contextlib.suppress(OSError):  # only Nsight Compute's own window would miss it
                (texts / Path(path).name).write_text(text, encoding="utf-8")
        return [
            *(str(self._ncu), "--config-file", "off", "--clock-control", "none", "--apply-rules", "no"),
            *("--section-folder", str(sections), "--section", "Workbench"),
            *(("--import-source", "yes", "--source-folders", str(texts)) if sources else ()),
            *("--log-file", str(self._log), "--export", str(self._report)),
        ]

    @property
    def log(self) -> str:
        try:
            return self._log.read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def status(self) -> str:
        """What ncu is doing now."""
        if not (found := _STATUS.findall(self.log)):
            return "starting"
        name, steps = found[-1]
        return " ".join([name_of(name)[:80], *re.findall(r"\d+%", steps)[-1:]])

    def run(self, runner: Runner, command: Sequence[str]) -> bytes:
        """Runs the command, and gives the bytes of its report."""
        try:
            self._output, failed = runner(command), False
        except Error as error:
            self._output, failed = str(error), True
        if "ERR_NVGPUCTRPERM" in self.log + self._output:
            raise CountersForbidden
        if failed or not self._report.exists() or not self._report.stat().st_size:
            raise self.empty_profile_error()
        return self._report.read_bytes()

    def empty_profile_error(self) -> Error:
        """The error for a run that measured nothing, with what ncu and the program said."""
        said = "\n".join(filter(None, [self.log.strip()[-2000:], self._output.strip()[-1500:]]))
        hints = [hint for sign, hint in _HINTS.items() if sign in said]
        if "No kernels were profiled" in said and "==ERROR==" not in said:
            hints.append("None of the chosen kernels was launched.")
        return Error("\n".join([" ".join(["The profile is empty.", *hints]), *filter(None, [said])]))

    @property
    def exit_code(self) -> int:
        """The exit code of the profiled program."""
        match = re.search(r"application returned an error code \((\d+)\)", self.log)
        return int(match[1]) if match else 0


def section_text(kernel_counters: Iterable[str], instruction_counters: Iterable[str]) -> str:
    def block(title: str, counters: Iterable[str]) -> str:
        metrics = "".join(f'  Metrics {{ Label: "{name}" Name: "{name}" }}\n' for name in counters)
        return f"{title} {{\n{metrics}}}\n" if metrics else ""

    head = 'Identifier: "Workbench"\nDisplayName: "Kernel Workbench"\nOrder: 1\n'
    return head + block("Header", kernel_counters) + block("SourceMetrics", instruction_counters)


def check_metrics(ncu: Path, names: Sequence[str]) -> None:
    """Raises for the first of these metrics that ncu does not know on this GPU."""

    def listed(*options: str) -> list[str]:
        return re.findall(r"(?m)^(\S+) +(?:Counter|Ratio|Throughput)\b", run_tool([ncu, *options]).stdout)

    bases = ",".join(dict.fromkeys(name.partition(".")[0] for name in names))
    known = listed("--query-metrics-mode", "suffix", "--metrics", bases)
    known += [name for kind in ("source", "launch") for name in listed("--query-metrics-collection", kind)]
    for name in (name for name in names if name not in known):
        forms = [each for each in known if each.startswith(name.partition(".")[0] + ".")]
        hint = metric_hint(name, forms, () if forms else listed("--query-metrics"))
        raise UnknownNameError(
            f"Nsight Compute gave no value for the metric {name!r}, and does not list it for this GPU.{hint} "
            "`ncu --query-metrics` lists the metrics."
        )


def first_launches(symbols: Iterable[str]) -> list[str]:
    """ncu's options for the first launch of each of these kernels, in each of its shapes."""
    return ["--kernel-name-base", "mangled", "--kernel-id", f"::regex:^({'|'.join(map(re.escape, symbols))})$:1"]


def times_by_ncu(session: Session, runner: Runner) -> list[KernelTime]:
    command = [*session.prepare([DURATION]), "--cache-control", "none", "--launch-count", str(MOST_TIMED)]
    times: dict[str, list[float]] = {}
    for result in read_report(session.run(runner, command), [DURATION]):
        times.setdefault(result.symbol, []).append(result.totals.get(DURATION, 0) / 1e9)
    if not any(map(any, times.values())):
        raise session.empty_profile_error()
    return _hottest_first(KernelTime(symbol, sum(each), len(each)) for symbol, each in times.items())


def times_by_nsys(nsys: Path, folder: Path, runner: Runner) -> list[KernelTime]:
    """Times the kernels. The list is empty where Nsight Systems does not work, as in many containers."""
    options = ["--trace=cuda", "--cuda-graph-trace=node", "--sample=none", "--cpuctxsw=none", "--export=sqlite"]
    try:
        runner([str(nsys), "profile", *options, f"--output={folder / 'trace'}"])
    except Error:
        return []
    return read_trace(folder / "trace.sqlite")


def read_trace(path: Path) -> list[KernelTime]:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            rows = database.execute(_KERNEL_TIMES).fetchall()
    except sqlite3.Error:  # with no kernel in the trace, there is no such table
        return []
    return _hottest_first(KernelTime(symbol, nanoseconds / 1e9, launches) for symbol, nanoseconds, launches in rows)


def _hottest_first(times: Iterable[KernelTime]) -> list[KernelTime]:
    return sorted(times, key=lambda time: -time.seconds)
