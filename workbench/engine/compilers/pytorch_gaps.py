"""Tells from a failed build whether our small PyTorch header is to blame, or the source."""

from __future__ import annotations

import re

from workbench.common.notices import notify
from workbench.engine import drafts
from workbench.engine.source.pytorch.usage import HALF_MACROS, OWN_HEADERS
from workbench.engine.source.unit import Unit
from workbench.errors import BuildError, CompileError, ToolNotFoundError
from workbench.formats.reports.diagnostics import Diagnostic, missing_headers, parse_log

_SPACES = r"\b(?:at|c10|torch|caffe2|py|pybind11|workbench_torch)"
_ABOUT_API = re.compile(rf"{_SPACES}(?:::|[\"'\u2019])|\b(?:(?:AT|TORCH|C10|PYBIND11)_|gpuAtomic|Py[A-Z_])\w*")
# The first two are nvcc's words, and the rest are g++'s.
_UNKNOWN_NAME = re.compile(
    r"""has\ no\ member\ "(\w+)" | identifier\ "(\w+)"\ is\ undefined | no\ member\ named\ ['\u2018](\w+)
      | (\w+)['\u2019]\ (?:is\ not\ a\ member|(?:was|has)\ not\ (?:been\ )?declared|in\ namespace)""",
    re.VERBOSE,
)
_UNSURE = "the workbench's smaller header gave the error: "
_HALF_OPERATION = re.compile(r"(no operator|no suitable co\w+).*\b(__half2?|half2?|(__)?nv_bfloat16)\b", re.DOTALL)


class NeedsRealHeaders(Exception):
    """Raised for a draft, which does not take the slow route."""


def lacks_pytorch(unit: Unit, log: str) -> bool:
    """Whether a source that was built without PyTorch turns out to include it."""
    return not unit.pytorch and any(name.startswith(("torch/", "ATen/", "c10/")) for name in missing_headers(log))


def gap_in(unit: Unit, log: str) -> str:
    """What PyTorch's own headers might have, in words that follow "because". Empty if they would not help."""
    error = next((each for each in parse_log(log) if each.severity == "error"), None)
    if not unit.pytorch or unit.pytorch.why_real or not error or "data_ptr<T>() takes only" in error.message:
        return ""
    said, line = "\n".join([error.message, *error.detail]), _line_of(unit, error)
    if unknown := _UNKNOWN_NAME.search(error.message):
        name = unknown[unknown.lastindex or 0]
        is_theirs = _ABOUT_API.search(said) and unit.pytorch.installation.has_name(name)
        return f"it uses `{name}`" if is_theirs else ""
    if 'followed by "::"' in said and (qualified := re.findall(rf"{_SPACES}::\w+::\w+", line)):
        return f"it uses `{qualified[0]}`"
    is_ours = _ABOUT_API.search(said) or (error.file or "").startswith(("pytorch/", str(OWN_HEADERS)))
    return f"{_UNSURE}{error.message.partition(chr(10))[0]}" if is_ours else ""


def _line_of(unit: Unit, error: Diagnostic) -> str:
    lines = unit.request.source.split("\n")
    return lines[error.line - 1] if error.file == unit.path and error.line and error.line <= len(lines) else ""


def announce_real_headers(unit: Unit, label: str, has_kernels: bool, failure: Exception | None = None) -> None:
    """Call it before a build against PyTorch's own headers. `failure` is that of the build against ours."""
    assert unit.pytorch
    cause = f"{label} needs PyTorch's own headers, because {unit.pytorch.why_real}"
    # Such an error is most often the source's own, which PyTorch's headers would give too.
    likely = failure if unit.pytorch.why_real.startswith(_UNSURE) and isinstance(failure, BuildError) else None
    if has_kernels and not unit.pytorch.installation.has_cuda:
        if likely:
            note = (
                "This error came from the workbench's small header for PyTorch's C++ API. PyTorch's own headers were "
                "not tried, because they need a CUDA build of PyTorch."
            )
            raise CompileError(f"{likely}\n{note}", likely.diagnostics, likely.log)
        raise ToolNotFoundError(
            f"{cause}. This PyTorch is a CPU build, which cannot build CUDA extensions. Install a CUDA build, or do "
            "that part in Python." + (f"\n{failure}" if failure else "")
        )
    if work := drafts.current():
        if likely and work.on_likely_errors:
            work.on_likely_errors(likely.diagnostics)
        raise NeedsRealHeaders(f"it needs PyTorch's own headers, as {unit.pytorch.why_real}")
    notify(f"{cause}. They take about a minute to compile.")


def hint_for(unit: Unit, log: str) -> str:
    if not unit.pytorch or f"-D{HALF_MACROS[0]}" not in unit.options.macros or not _HALF_OPERATION.search(log):
        return ""
    options = " ".join(f"-U{name}" for name in HALF_MACROS)
    return f"\nPyTorch turns off the operators and conversions of half and bfloat16. To have them, add: {options}"
