"""`kernel[grid, block]`: what takes a launch's shape, and then its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from workbench.api.launches import operators
from workbench.api.launches.call import Call, Callee
from workbench.api.launches.launch import Launch
from workbench.api.picklable import Picklable
from workbench.config import EXECUTORS, settings
from workbench.errors import ArgumentError
from workbench.formats.kernels import KernelInfo
from workbench.runtime.arguments.keywords import Signature, by_position
from workbench.runtime.arguments.shape import Shape, check_whole, from_brackets, make_shape
from workbench.runtime.executors.protocol import FastPath
from workbench.runtime.model.failures import LaunchFailure
from workbench.runtime.model.limits import check_against_kernel

_MAX_SHAPES = 256
SKIPPED = cast("Configured", operators.Skipped())


def _no_attribute(owner: object, name: str, shaped: str) -> AttributeError:
    call = {"bind": "", "time": ".time()", "check": ".check(...)", "profile": ".profile()", "sanitize": ".sanitize()"}
    call |= {"watch": ".watch(...)", "timeline": ".timeline()"}
    hint = f". Write {shaped}.bind(...){call[name]}" if name in call else ""
    return AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{hint}")


class Launchable(Picklable):
    """What a kernel, a template and a set of overloads share."""

    name: str
    direct: Launcher
    cpu: Launcher
    _launchers: dict[str, Launcher]

    def __init__(self, name: str) -> None:
        launchers = {executor: Launcher(self, executor) for executor in EXECUTORS}
        vars(self).update(name=name, direct=launchers["direct"], cpu=launchers["cpu"], _launchers=launchers)
        operators.prepare_for_torch_compile()

    def _select(self, values: Sequence[Any]) -> Callee:
        """The kernel that takes these arguments."""
        raise NotImplementedError

    def _signatures(self) -> list[Signature]:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Configured:
        return self._launchers[(operators.current.get() or settings).executor][key]

    def configure(self, grid: Any, block: Any, **options: Any) -> Configured:
        """The long form of the brackets. Takes shared_bytes, stream, cluster, cooperative, device and timeout."""
        return self._launchers[(operators.current.get() or settings).executor].configure(grid, block, **options)

    def __call__(self, *values: Any, **named: Any) -> None:
        raise ArgumentError(f"A launch needs a grid and a block: {self.name}[grid, block](...).")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise _no_attribute(self, name, f"{vars(self).get('name')}[grid, block]")

    __iter__ = None  # or __getitem__ would make it look like a sequence

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} is immutable.")


class Launcher(Picklable):
    """Takes a launch's shape, for one executor."""

    __slots__ = ("_executor", "_kernel", "_shapes")

    def __init__(self, kernel: Launchable, executor: str) -> None:
        self._kernel, self._executor = kernel, executor
        self._shapes: dict[Any, Configured] = {}

    def __getitem__(self, key: Any) -> Configured:
        try:
            configured = self._shapes[key]
            if type(key[0]) is not int or type(key[1]) is not int or len(key) > 2:
                check_whole(key)  # 2.0 and True find the entries of 2 and 1
            return configured
        except (KeyError, TypeError) as miss:  # a list, a symbolic size or some streams have no hash
            if isinstance(key, tuple) and key and operators.skips(key[0]):
                return SKIPPED
            can_keep = isinstance(miss, KeyError)
        configured = Configured(self._kernel, from_brackets(key), self._executor)
        if len(self._shapes) >= _MAX_SHAPES:
            self._shapes.clear()
        return self._shapes.setdefault(key, configured) if can_keep else configured

    def configure(
        self,
        grid: Any,
        block: Any,
        *,
        shared_bytes: int = 0,
        stream: Any = None,
        cluster: Any = None,
        cooperative: bool = False,
        device: Any = None,
        timeout: float | None = None,
    ) -> Configured:
        """The long form of `[grid, block, shared_bytes, stream]`. `timeout` is in seconds."""
        if operators.skips(grid):
            return SKIPPED
        if self._executor == "direct" and timeout is not None:
            raise ArgumentError("Only a guarded launch can be stopped, so a direct one takes no timeout.")
        shape = make_shape(grid, block, shared_bytes, stream, cluster, cooperative, device, timeout)
        return Configured(self._kernel, shape, self._executor)

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        return "launcher", {"kernel": self._kernel, "executor": self._executor}

    def __repr__(self) -> str:
        return f"<a {self._executor} launcher: index it with [grid, block]>"


class Configured(Picklable):
    """A kernel with its shape. Call it to launch, or `bind` it."""

    __slots__ = ("_executor", "_fast_paths", "_kernel", "_latest", "_shape")

    def __init__(self, kernel: Launchable, shape: Shape, executor: str) -> None:
        self._kernel, self._shape, self._executor = kernel, shape, executor
        self._fast_paths: dict[tuple[type, ...], FastPath] = {}
        self._latest: FastPath | None = None  # it is tried first, since finding one by its types takes time

    def __call__(self, /, *values: Any, **named: Any) -> None:
        if named:
            values = by_position(self._kernel._signatures(), values, named)
        try:
            if (latest := self._latest) is not None and latest.run(values):
                return
            fast_path = self._fast_paths.get(tuple(map(type, values)))
            if fast_path is not None and fast_path is not latest and fast_path.run(values):
                self._latest = fast_path
                return
        except LaunchFailure as failure:
            raise self._call(values).explain(failure) from None
        if not operators.is_traced() and (fast_path := self._call(values).run()[1]):
            self._latest = self._fast_paths[tuple(map(type, values))] = fast_path

    def bind(self, /, *values: Any, **named: Any) -> Launch:
        """Check the arguments now, and launch later. Arrays are held by reference."""
        if operators.is_traced():
            return SKIPPED.bind()
        call = self._call(by_position(self._kernel._signatures(), values, named) if named else values)
        assert isinstance(call.callee.function, KernelInfo)
        check_against_kernel(self._shape.geometry, call.callee.function)
        return Launch(call, Configured(call.callee.handle, self._shape, self._executor))

    def _call(self, values: Sequence[Any]) -> Call:
        callee = self._kernel._select(values)
        return Call(callee, self._shape, self._executor, values, callee.pack(values))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise _no_attribute(self, name, "kernel[grid, block]")

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        shape = self._shape
        if shape.stream is not None:
            raise ArgumentError(
                "A launch on a stream cannot be pickled: the stream means nothing in another process. "
                "Leave it out of the launch, or pickle the kernel and configure it there."
            )
        state = {**shape.geometry._asdict(), "device": shape.device, "timeout": shape.timeout}
        return "configured", {"kernel": self._kernel, "shape": state, "executor": self._executor}

    def __repr__(self) -> str:
        geometry = self._shape.geometry
        return f"<a kernel with grid {geometry.grid} and block {geometry.block}: call it with its arguments>"
