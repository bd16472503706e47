"""A launch as a value: a kernel, a shape and checked arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from workbench.api import handover
from workbench.api.launches import operators, sanitizing
from workbench.api.launches.call import Call
from workbench.api.picklable import Picklable
from workbench.formats.reports.sanitizer import TOOLS
from workbench.runtime.model.failures import LaunchFailure
from workbench.views.findings import SanitizerReport


class Launch(Picklable):
    """A kernel, a shape and checked arguments. Each call launches it again."""

    __slots__ = ("_call", "_repeat", "_unbound")

    def __init__(self, call: Call, unbound: Picklable) -> None:
        """`unbound` is what an unpickled launch binds its arguments to."""
        self._call, self._unbound = call, unbound
        self._repeat: Callable[[], bool] | None = None
        operators.prepare_for_torch_compile()

    @property
    def kernel(self) -> Any:
        return self._call.callee.handle

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What was bound. An unpickled launch has arrays of its own, and its results are in these."""
        return tuple(self._call.values)

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        from workbench.api.launches.pickled_arguments import arguments_state

        call = call_of(self)
        return "launch", {"target": self._unbound, **arguments_state(call.callee.function, call.arguments)}

    def __call__(self) -> None:
        try:
            if self._repeat is not None and self._repeat():
                return
        except LaunchFailure as failure:
            raise call_of(self).explain(failure) from None
        if operators.is_traced():
            return
        fast_path = call_of(self).run()[1]
        self._repeat = fast_path.bind(self._call.values) if fast_path else None

    def time(
        self, *, bytes: float | None = None, flops: float | None = None, precision: str | None = None, cold: bool = True
    ) -> Any:
        """The GPU's time for the launch, on copies of its arrays, repeated until the median is stable.

        bytes, flops: what one launch does, for GB/s or TFLOP/s and the share of this GPU's peak.
        precision: whose peak the flops are held to, such as "fp32" or "fp16-tensor". The default is read from the PTX.
        cold: whether each run starts with an empty L2 cache, or with the arrays in it.
        """
        return handover.compare([self], bytes=bytes, flops=flops, precision=precision, cold=cold)[self.kernel.name]

    def check(self, reference: Any, *, rtol: float | None = None, atol: float | None = None, numpy: bool = True) -> Any:
        """Launch on copies of the arrays, and raise ExpectationError unless the results match the reference.

        reference: an array, a dict of arrays by parameter name, or a function of the arguments that gives either.
        rtol, atol: an element may be off by atol + rtol * abs(expected). The defaults suit the array's type.
        numpy: whether a reference function gets NumPy copies. With False, it gets copies of the arguments' own kind.
        """
        return handover.check(call_of(self), reference, rtol, atol, numpy)

    def sanitize(
        self, tools: Iterable[str] = TOOLS, *, uninitialized: Iterable[str] = (), timeout: float | None = None
    ) -> SanitizerReport:
        """Replay the launch under compute-sanitizer's tools, or on the CPU its own checks, on copies of its arrays.

        `uninitialized` names the arrays that are pure outputs, so that initcheck reports a read of them.
        `timeout` limits each tool, in seconds.
        """
        return sanitizing.sanitize(call_of(self), tools, uninitialized, timeout)

    def profile(
        self,
        analyses: str | Iterable[str] | None = None,
        *,
        kernels: str | Iterable[str] | None = None,
        metrics: str | Iterable[str] | None = None,
        dry_run: bool = False,
        timeout: float | None = None,
    ) -> Any:
        """Read the GPU's counters and stalls for the launch, on copies of its arrays. A dry run gives only the plan.

        On the CPU, count what each line of the PTX does instead, with no times.

        metrics: more counters to collect, by Nsight Compute's names, such as ["dram__bytes_read.sum"].
        """
        return handover.profile_launch(call_of(self), analyses, kernels, dry_run, timeout, metrics)

    def watch(self, expression: str, *, line: int, block: int | tuple[int, ...] = 0) -> Any:
        """A C++ expression's value in each thread of a block, each time that it reaches a line. Runs on copies.

        line: the line's number in the kernel's cell. The value is taken just before that line runs.
        block: the block's number, or its (x, y, z).
        """
        return handover.watch(call_of(self), expression, line, block)

    def timeline(self) -> Any:
        """Where each warp's time goes, by the scopes that WB_ZONE("name") marks. Runs on a GPU, on copies."""
        return handover.timeline(call_of(self))

    def __repr__(self) -> str:
        geometry = self._call.shape.geometry
        shared = f", and {geometry.shared_bytes:,} B of dynamic shared memory" * bool(geometry.shared_bytes)
        return f"<Launch of {self.kernel.name} with grid {geometry.grid} and block {geometry.block}{shared}>"


def call_of(launch: Launch) -> Call:
    """The value that features work on, with its arrays as they are now."""
    return launch._call.refreshed()
