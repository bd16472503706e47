"""Host code on the CPU, for programs and host functions alike: its device, and why some of it needs a GPU."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.analysis.cpu_findings import Describer
from workbench.analysis.findings import Finding, Source
from workbench.analysis.kernel_names import name_of
from workbench.common.notices import notify
from workbench.common.wording import some_of
from workbench.engine.compilers.host_libraries import nvidia_runtime
from workbench.engine.host.program_build import reads_clock
from workbench.engine.host.relinking import Relinkable
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.errors import NoDeviceError, ToolNotFoundError
from workbench.formats.arch import Arch
from workbench.formats.reports.diagnostics import SOURCE_PATH
from workbench.interpreter.cudart import linking
from workbench.interpreter.cudart.manifest import Target
from workbench.interpreter.cudart.reports import read_reports
from workbench.interpreter.outcome import CannotRun
from workbench.interpreter.program import Program
from workbench.runtime.model.target_limits import largest_gpu, multiprocessor_of
from workbench.views.findings import place_of

_VERSION_SUFFIX = re.compile(r"(_v\d+)?(_pt(sz|ds))?$")  # NVIDIA's headers add it to the name that users write
_OWNERS = {
    "cublas": "cuBLAS",
    "cufft": "cuFFT",
    "curand": "cuRAND's host API",
    "cusparse": "cuSPARSE",
    "cusolver": "cuSOLVER",
    "cudnn": "cuDNN",
    "npp": "NPP",
    "cu[A-Z]": "the driver API",
    "__cudaCDP|cuda(LaunchDevice|GetParameterBuffer)": "dynamic parallelism",
}


@dataclass(frozen=True)
class CpuLink:
    """Call it when the code is about to run on the CPU. Raises NoDeviceError, with a name and a line, if it cannot."""

    name: str  # what messages call the code
    source: Source
    toolchain: Toolchain
    host: Relinkable

    def __call__(self) -> linking.CpuCode:
        code = self._code
        if reads_clock(self.host.imports):
            notice = f"{self.name} runs on the CPU, so any time or rate that it measures says nothing about a GPU."
            notify(notice, once=notice)
        return code

    @functools.cached_property
    def _code(self) -> linking.CpuCode:
        per_thread = any(name.endswith(("_ptsz", "_ptds")) for name in self.host.imports)
        target = target_for(self.host.arch, self.toolchain, per_thread)
        try:
            return linking.prepare(self.host, self.toolchain, target)
        except linking.MissingCalls as missing:
            names = list(dict.fromkeys(_VERSION_SUFFIX.sub("", symbol) for symbol in missing.names))
            what, frames = describe_missing(names), _first_call(names, self.source, self.host.ptx)
        except CannotRun as refusal:
            what, frames = f"{refusal.what} cannot run on the CPU", list(refusal.frames)
        place = place_of(Finding("", what, *self.source.locate(frames)))
        raise NoDeviceError("\n".join([f"{self.name} needs a GPU: {what}.", *place]))


def findings_in(
    report: str, code: linking.CpuCode, describer: Describer
) -> tuple[dict[str, list[Finding]], tuple[str, Finding] | None]:
    """The warnings of each kernel, and the first kernel that faulted, with its fault."""
    launches = [(name_of(symbol), outcome) for symbol, outcome in read_reports(report, code.modules)]
    warnings = {
        kernel: describer.findings(each for name, outcome in launches if name == kernel for each in outcome.warnings)
        for kernel in dict(launches)
    }
    faults = ((kernel, describer.finding(outcome.fault)) for kernel, outcome in launches if outcome.fault)
    return warnings, next(faults, None)


def target_for(arch: Arch, toolchain: Toolchain, per_thread: bool = False) -> Target:
    """The device that host code finds. With `per_thread`, each thread has a default stream of its own."""
    if not (cudart := nvidia_runtime(toolchain)) or cudart.suffix == ".a":
        raise ToolNotFoundError(f"Running host code on the CPU needs libcudart.so, which {toolchain.root} lacks.")
    each = multiprocessor_of(arch)
    limits = (largest_gpu(arch), each.warps, each.blocks, each.shared_kib << 10)
    return Target(f"CPU (interpreting {arch})", str(cudart), arch.number, *limits, per_thread)


def describe_missing(names: Sequence[str]) -> str:
    owners = [owner for pattern, owner in _OWNERS.items() if any(re.match(pattern, name) for name in names)]
    lacking = " or ".join(owners) or ("those" if names[1:] else "that")
    return f"it calls {some_of(names)}, and the CPU does not have {lacking}"


def _first_call(names: Sequence[str], source: Source, ptx: Sequence[str]) -> list[tuple[str, int]]:
    """The first of these calls in the user's host code, or else the inlined frames of one in device code."""
    call = re.compile(rf"\b({'|'.join(map(re.escape, names))})(_v\d+)?\s*\(")
    for path, text in [(SOURCE_PATH, source.text), *((other.path, other.text) for other in source.others)]:
        for number, line in enumerate(text.split("\n"), 1):
            if call.search(line.partition("//")[0]):
                return [(path, number)]
    try:  # lowering stops at a call of a function that the PTX does not define
        program = Program(ptx)
        for kernel in program.kernel_names:
            program.check(kernel)
    except CannotRun as refusal:
        return list(refusal.frames) if any(name in refusal.what for name in names) else []
    return []
