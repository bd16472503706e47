"""What `launch.profile()` and `module.profile()` give."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from workbench.analysis.code import Code
from workbench.api.handles.display import Display, Inspectable
from workbench.common.files import write_atomically
from workbench.errors import ArgumentError, Error, NoDeviceError
from workbench.features.inspector.showing import answers_about
from workbench.features.profiling.counted_kernel import CountedKernel
from workbench.features.profiling.counts_view import CountsView
from workbench.features.profiling.kernel_profile import KernelProfile, RankedFinding
from workbench.features.profiling.launched import LaunchedKernel
from workbench.features.profiling.view import DryRun, ProfileView
from workbench.views.showing import show_with_widget


class Profile(Inspectable):
    """Measurements of one or more kernels, and the advice that they confirm."""

    def __init__(
        self,
        view: ProfileView,
        plan: DryRun,
        code: Code,
        symbol: str | None,
        report: Callable[[], bytes] | None = None,
        counted: CountedKernel | None = None,
    ) -> None:
        self._view, self._plan, self._code, self._symbol, self._report = view, plan, code, symbol, report
        self._counts = CountsView(counted, is_instead=True) if counted else None

    @property
    def counted(self) -> CountedKernel | None:
        """The CPU's counts of the launch, if a GPU's counters could not be read and the CPU could run it."""
        return self._counts.kernel if self._counts else None

    @property
    def kernels(self) -> tuple[KernelProfile, ...]:
        """The profiled kernels, the hottest first."""
        return tuple(self._view.kernels)

    @property
    def launched(self) -> tuple[LaunchedKernel, ...]:
        """Every kernel that a Python call or a host function launched, the hottest first."""
        return tuple(self._view.launched)

    @property
    def findings(self) -> tuple[RankedFinding, ...]:
        """The findings of each kernel in turn, ranked by their share of its stalls."""
        counted = self._counts.findings if self._counts else ()
        return (*self._view.unmeasured, *counted, *(finding for kernel in self.kernels for finding in kernel.findings))

    @property
    def timings(self) -> Mapping[str, float]:
        """How long each part of the profiling took, in seconds."""
        return dict(self._view.timings or {})

    @property
    def problem(self) -> str | None:
        """Why nothing was measured, and the fix. The findings are then the static advice, and those of `counted`."""
        return self._view.problem

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report that Nsight Compute's own window opens. A launch is run again under ncu to make it."""
        target = report_path(path)
        if self.problem:
            raise Error(f"There is no report to save, because nothing was measured. {self.problem}")
        if not self._report:
            raise Error(
                "Nsight Compute cannot run a call in this process. Put the call in a script, and run ncu on that."
            )
        write_atomically(target, self._report())

    def to_json(self) -> dict[str, Any]:
        view = self._view
        return {
            "subject": view.label,
            "device": view.device or None,
            "problem": self.problem,
            "plan": self._plan.to_json(),
            "hottest": [each.to_json() for kernels in (view.hottest, view.launched) for each in kernels],
            "kernels": [kernel.to_json() for kernel in self.kernels],
            "findings": [finding.to_json() for finding in self.findings],
            "counted": self.counted and self.counted.to_json(),
            "timings": self.timings,
            "notes": list(view.notes),
        }

    def _display(self) -> Display:
        code = self._code
        return Display(repr(self), lambda: code, self._symbol)

    def _ipython_display_(self) -> None:
        _show(self, "code" if self.counted or any(kernel.stalls for kernel in self.kernels) else None)

    def _repr_html_(self) -> str:
        return self._view._repr_html_() + (self._counts._repr_html_() if self._counts else "")

    def __repr__(self) -> str:
        return repr(self._view) + (f"\n\n{self._counts!r}" if self._counts else "")


class CountedProfile(Inspectable):
    """What each line of a kernel's PTX did in a launch on the CPU, and the static advice. It has no times."""

    problem = None
    timings: Mapping[str, float] = MappingProxyType({})

    def __init__(self, kernel: CountedKernel, code: Code) -> None:
        self._view, self._code = CountsView(kernel), code

    @property
    def kernels(self) -> tuple[CountedKernel]:
        """The one kernel, with its `counts` in all and those of its `lines`."""
        return (self._view.kernel,)

    @property
    def findings(self) -> tuple[RankedFinding, ...]:
        """The uncoalesced accesses and bank conflicts that the counts show, and then the static advice."""
        return self._view.kernel.findings

    def save(self, path: str | os.PathLike[str]) -> None:
        raise NoDeviceError("A report for Nsight Compute needs a GPU. To keep the CPU's counts, use .to_json().")

    def to_json(self) -> dict[str, Any]:
        kernel = self._view.kernel.to_json()
        return {
            "subject": kernel["name"],
            "device": "CPU",
            "counts_of": "PTX",
            "problem": None,
            "kernels": [kernel],
            "findings": kernel["findings"],
        }

    def _display(self) -> Display:
        code = self._code
        return Display(repr(self), lambda: code, self._view.kernel.symbol)

    def _ipython_display_(self) -> None:
        _show(self, "code")

    def _repr_html_(self) -> str:
        return self._view._repr_html_()

    def __repr__(self) -> str:
        return repr(self._view)


def _show(profile: Profile | CountedProfile, tab: str | None) -> None:
    """With `tab`, the inspector under the profile starts open."""
    _, code, symbol = profile._display()
    static = {"text/plain": repr(profile), "text/html": profile._repr_html_()}
    if code().cubin or code().ptx:
        show_with_widget(static, answers_about(code), symbol, tab)
    else:  # the call launched only libraries' kernels
        from IPython.display import display

        display(static, raw=True)


def report_path(path: str | os.PathLike[str]) -> Path:
    target = Path(os.path.expanduser(path))
    if target.suffix != ".ncu-rep":
        raise ArgumentError(f"Nsight Compute opens only files that end in .ncu-rep, and {target} does not.")
    if not target.parent.is_dir():
        raise ArgumentError(f"Cannot write {target}: there is no folder {target.parent}.")
    return target
