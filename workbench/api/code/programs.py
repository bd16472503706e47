"""A source with a main(): built with its other files, and run in a process of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.analysis.cpu_findings import Describer
from workbench.analysis.findings import Finding, Source, findings_of
from workbench.analysis.memory import PADDING
from workbench.analysis.program_outcome import INPUT_ENDED, outcome_of, signal_name
from workbench.api.environment import current_gpu
from workbench.common.files import replace_file
from workbench.common.notices import notify
from workbench.engine import drafts
from workbench.engine.builds import journal
from workbench.engine.host import programs
from workbench.engine.source import cutlass
from workbench.engine.source.values import Input, Request
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import ArgumentError, Error, KernelFault, NoDeviceError, ProgramError
from workbench.formats.origins import SourceText
from workbench.formats.reports.sanitizer import read_report
from workbench.process import program_run
from workbench.process.scratch import ScratchFolder
from workbench.runtime.executors.choosing import runs_on_cpu, would_use_cpu
from workbench.runtime.gpu import driver
from workbench.runtime.program_output import ProgramOutput
from workbench.runtime.sanitizer import sanitizer_command
from workbench.views.findings import SanitizerReport, notify_of, place_of

if TYPE_CHECKING:
    from workbench.interpreter.cudart.linking import CpuCode

NOT_RUN = "The program was not run: "  # the pytest plugin looks for these words
# A loop on `cin >> x` at the end of the input cannot be seen from outside, but its prompts can.
_MAX_BYTES_WITHOUT_INPUT = 16 << 20


@dataclass(frozen=True)
class Run:
    arguments: tuple[str, ...] = ()
    stdin: bytes | Path | None = None
    timeout: float | None = None
    executor: str | None = None  # None follows `settings.executor`


class _Ending(NamedTuple):
    status: int | None  # None if it was stopped at its time limit
    report: str  # what program_watch.c and the CPU's runtime wrote


@dataclass(frozen=True)
class Program:
    executable: programs.Executable
    toolchain: Toolchain
    source: Source

    @property
    def obstacle(self) -> str | None:
        """Why it cannot run on a GPU here. A program that makes no CUDA call needs none."""
        return driver.absence() if self.executable.built.needs_gpu else None

    def write(self, path: Path) -> None:
        """Always the executable for a GPU."""
        _write_executable(path, self.executable.built.executable)

    @contextlib.contextmanager
    def command(self, arguments: Sequence[str] = (), on_cpu: CpuCode | None = None) -> Iterator[list[str]]:
        if self.obstacle and not on_cpu:
            raise NoDeviceError(f"{NOT_RUN}it needs a GPU, and {self.obstacle}.")
        with ScratchFolder("program") as folder:
            path = folder / "cuda_exec.out"
            _write_executable(path, on_cpu.binary if on_cpu else self.executable.built.executable)
            yield [str(path), *arguments]

    def run(self, how: Run) -> None:
        """On the CPU or a GPU, as `how` and the settings say. Raises ProgramError or KernelFault."""
        if self._uses_cpu(how):
            self._run_on_cpu(how, None)
        else:
            self.run_on_gpu(how)

    def run_on_gpu(self, how: Run, under: Sequence[str] = (), *, shown: bool = True) -> None:
        """`under` is a tool's command."""
        output = ProgramOutput(shown)
        with self.command(how.arguments) as command:
            ending = self._execute([*under, *command], Path(command[0]).parent, how, output, {})
        _check_ending(ending, how, None, shown=shown, last_lines=output.ending)

    def _uses_cpu(self, how: Run) -> bool:
        return self.executable.built.needs_gpu and would_use_cpu(how.executor)

    def _execute(
        self, command: Sequence[str], folder: Path, how: Run, output: ProgramOutput, variables: dict[str, str]
    ) -> _Ending:
        fed = how.stdin is not None or not self.executable.built.reads_input

        def on_output(data: bytes) -> None:
            output.feed(data)
            if not fed and output.held_back > _MAX_BYTES_WITHOUT_INPUT:
                raise ProgramError(INPUT_ENDED)

        (report := folder / "report").touch()
        variables = {**variables, "WORKBENCH_REPORT": str(report)}
        try:
            status = program_run.run(command, how.stdin or b"", variables, how.timeout, on_output)
        except TimeoutError:
            status = None
        finally:
            output.finish()
        return _Ending(status, report.read_text(errors="replace"))

    def _run_on_cpu(self, how: Run, tool: str | None) -> None:
        """What the sanitizer's `tool` would find is a fault. The interpreter's other warnings are notices."""
        from workbench.api.code import cpu_code

        runs_on_cpu(how.executor)  # tells the user, if this is a fallback
        code = cpu_code.CpuLink("The program", self.source, self.toolchain, self.executable.relinkable)()
        with self.command(how.arguments, code) as command:
            (manifest := Path(command[0]).with_name("manifest")).write_bytes(code.manifest)
            variables = {"WORKBENCH_MANIFEST": str(manifest), "WORKBENCH_SANITIZE": tool or ""}
            ending = self._execute(command, manifest.parent, how, ProgramOutput(), variables)
        warnings, fault = cpu_code.findings_in(ending.report, code, Describer(self.source))
        found = []
        for kernel, findings in warnings.items():
            found += [finding for finding in findings if finding.tool == tool]
            notify_of(kernel, [finding for finding in findings if finding.tool != tool])
        if tool:
            _raise_findings(SanitizerReport("the program", (tool,), (*found, *([fault[1]] if fault else []))))
        _check_ending(ending, how, fault)

    def profile(self, how: Run, profiler: str, options: Sequence[str]) -> None:
        tool = str(self.toolchain.require(profiler, "--profile"))
        keeps_clocks = profiler == "ncu" and not any(word.startswith("--clock-control") for word in options)
        self.run_on_gpu(how, [tool, *(["--clock-control=none"] if keeps_clocks else []), *options])

    def sanitize(self, how: Run, tool: str) -> SanitizerReport:
        """Raises KernelFault if the tool finds anything."""
        if self._uses_cpu(how):
            self._run_on_cpu(how, tool)
            return SanitizerReport("the program", (tool,), ())
        sanitizer = sanitizer_command(self.toolchain.require("compute-sanitizer", "--sanitize"), tool, PADDING >> 8)
        failure: Error | None = None
        with ScratchFolder("sanitizer") as folder:
            (log := folder / "report.log").touch()
            try:
                self.run_on_gpu(how, [*sanitizer, f"--log-file={log}"])
            except (KernelFault, ProgramError) as error:
                failure = error
            report = read_report(log.read_text(errors="replace"))
        found = SanitizerReport("the program", (tool,), tuple(findings_of(tool, report.records, self.source, (), ())))
        _raise_findings(found)
        if failure or report.failure:
            raise failure or Error(f"compute-sanitizer could not check the program: {report.failure}")
        return found


def _write_executable(path: Path, code: bytes) -> None:
    replace_file(path, code)
    path.chmod(0o755)


def _fault(message: str, finding: Finding | None) -> KernelFault:
    fault = KernelFault(message)
    if finding:
        fault.line, fault.thread, fault.block = finding.line, finding.thread, finding.block
    return fault


def _raise_findings(report: SanitizerReport) -> None:
    if report:
        raise _fault(repr(report), report[0])


def _check_ending(
    ending: _Ending, how: Run, fault: tuple[str, Finding] | None, *, shown: bool = True, last_lines: str = ""
) -> None:
    """`fault` is the kernel that faulted on the CPU, with what it did."""
    if (status := ending.status) is None and not fault:
        raise ProgramError(f"The program was stopped at its time limit of {how.timeout:g} s.")
    described = fault and "\n".join([f"{fault[0]} {fault[1].message}.", *place_of(fault[1])])
    outcome = outcome_of(status := status or 0, ending.report, described)
    if shown and outcome.warnings:
        notify("\n".join(outcome.warnings))
    if outcome.failures:
        hidden = [f"Its output ended with:\n{last_lines}"] if not shown and last_lines else []
        message = "\n".join([*outcome.failures, *hidden])
        if outcome.faulted:
            raise _fault(message, fault and fault[1])
        error = ProgramError(message)
        error.status, error.signal = status if status >= 0 else None, signal_name(status)
        raise error


def program_of(
    request: Request, toolchain: Toolchain, label: str, others: Sequence[Input] = (), objects: Sequence[Path] = ()
) -> Program:
    linked = []
    for link in request.links:
        if not isinstance(link, Input) or link.language != "cuda":
            raise ArgumentError(
                f"A program with a main() can --link CUDA C++ cells and files, and {link.label} is neither. "
                'Give objects and libraries to the compiler, as in: -c "kernels.o -lname"'
            )
        linked.append(link)
    files = [programs.File(replace(request, links=()), label)]
    files += [programs.other_file(each, request, index) for index, each in enumerate([*others, *linked], 1)]
    gpu = current_gpu()
    if would_use_cpu() and not drafts.current():
        from workbench.interpreter.cudart.linking import start_building

        start_building(toolchain)
    with journal.noting_failure(files, toolchain):
        executable = programs.build_program(files, objects, gpu.arch if gpu else None, toolchain)
    for built, name in executable.builds:
        journal.note(built, toolchain, name)
    texts = [
        SourceText(file.request.path, file.label, "cuda", file.request.source) for file in files if file.request.path
    ]
    texts += [text for each, _ in executable.builds for text in each.sources]
    libraries = (*toolchain.include_dirs, *cutlass.include_dirs())
    return Program(executable, toolchain, Source(label, request.source, libraries, tuple(texts)))
