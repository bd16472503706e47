"""What every executor takes, and what it offers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from workbench.common.files import working_folder_or_root
from workbench.config import settings
from workbench.formats.arch import Arch
from workbench.formats.cpp import cpptypes
from workbench.formats.kernels import KernelInfo
from workbench.runtime.arguments.packing import Arguments
from workbench.runtime.arguments.regions import Region, plan
from workbench.runtime.arguments.shape import Shape
from workbench.runtime.arguments.writes import mark_changed
from workbench.runtime.model.failures import CpuRun
from workbench.runtime.model.image import Image, LoadedImage
from workbench.runtime.model.limits import Limits, check_against_kernel
from workbench.runtime.model.spec import HostCall, LaunchSpec, TwinReport

if TYPE_CHECKING:
    from workbench.formats.host_functions import FunctionInfo


@dataclass(slots=True)
class PreparedLaunch:
    """One launch of a kernel, or one call of a host function, which any executor can run."""

    image: Image
    function: KernelInfo | FunctionInfo
    shape: Shape
    arguments: Arguments
    spec: LaunchSpec
    regions: list[Region]
    readings: bytes = b""  # of a checked twin's waits, which the executor leaves here however the launch ends

    @property
    def timeout(self) -> float | None:
        return self.shape.timeout or settings.timeout


def prepare(image: Image, function: KernelInfo | FunctionInfo, shape: Shape, arguments: Arguments) -> PreparedLaunch:
    """It needs no driver."""
    spec, regions = plan(image.number, function, shape.geometry, arguments)
    if isinstance(function, KernelInfo):
        check_against_kernel(shape.geometry, function)
    else:
        result, folder = function.result, working_folder_or_root()
        is_status = result.name in ("cudaError", "int", "unsigned int")
        call = HostCall(function.entry, cpptypes.size_of(result), is_status, tuple(arguments.streams), folder)
        spec = spec._replace(call=call)
    return PreparedLaunch(image, function, shape, arguments, spec, regions)


class Completion(NamedTuple):
    result: bytes = b""  # a host function's
    on_cpu: CpuRun | None = None  # it may hold warnings
    report: TwinReport | None = None  # so may this


class FastPath:
    """Repeats a launch that has passed every check, with new values of the same Python types.

    If a value differs from the first call's in type, dtype, layout or device, `run` returns False without launching,
    and the caller takes the fully checked path.
    """

    def run(self, values: Sequence[Any]) -> bool:
        raise NotImplementedError

    def bind(self, values: Sequence[Any]) -> Callable[[], bool] | None:
        return functools.partial(self.run, values)


@dataclass
class ConditionalFastPath(FastPath):
    """It launches only while `condition` is true, and holds `lock` from that test to the launch."""

    inner: FastPath
    condition: Callable[[], bool]
    lock: AbstractContextManager[Any] = field(default_factory=nullcontext)

    def run(self, values: Sequence[Any]) -> bool:
        with self.lock:
            return self.condition() and self.inner.run(values)

    def bind(self, values: Sequence[Any]) -> Callable[[], bool] | None:
        if (bound := self.inner.bind(values)) is None:
            return None

        def launch() -> bool:
            with self.lock:
                return self.condition() and bound()

        return launch


@dataclass
class MarkingFastPath(FastPath):
    """It tells autograd of the tensors that the kernel writes, which are the values at `indexes`."""

    inner: FastPath
    indexes: Sequence[int]

    def run(self, values: Sequence[Any]) -> bool:
        if launched := self.inner.run(values):
            mark_changed([getattr(values[index], "array", values[index]) for index in self.indexes])
        return launched


class Executor(Protocol):
    def limits(self, target: Arch) -> Limits:
        """What a launch of code for this target is held to."""

    def load(self, image: Image) -> LoadedImage:
        """This executor's copy of the image, through which its variables are read and written."""

    def run(self, launch: PreparedLaunch) -> Completion:
        """Raises LaunchFailure.

        If the image has variables, the caller holds their store's lock.
        """

    def fast_path(self, launch: PreparedLaunch, values: Sequence[Any]) -> FastPath | None:
        """A cheaper way to repeat the launch that has just run, if there is one."""
