"""The fast paths of the two GPU executors, for launches on plain numbers and CuPy or PyTorch arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.config import settings
from workbench.runtime.arguments.arrays import library_of
from workbench.runtime.arguments.quick_packing import DECLINED, QuickPacker
from workbench.runtime.bounds import schedule
from workbench.runtime.executors.protocol import FastPath, PreparedLaunch
from workbench.runtime.gpu import driver
from workbench.runtime.gpu.launcher import LoadedModule, ParameterBlock, make_config

_MAX_STREAMS = 64


class GuardedFastPath(FastPath):
    """`repeat` launches on memory that the worker already has open, and returns False if it has not."""

    def __init__(self, launch: PreparedLaunch, packer: QuickPacker, repeat: Callable[..., bool]) -> None:
        self._image, self._shape, self._packer, self._repeat = launch.image, launch.shape, packer, repeat
        self._spec = launch.spec
        self._target = (launch.image.number, launch.spec.symbol, tuple(launch.spec.geometry), packer.offsets)

    def run(self, values: Sequence[Any]) -> bool:
        """Raises LaunchFailure."""
        packer, shape = self._packer, self._shape
        try:
            numbers = list(packer.numbers(values))
        except DECLINED:
            return False
        if schedule.is_due(self._spec, values):
            return False
        if driver.is_capturing(packer.stream()) or (shape.stream and driver.is_capturing(shape.stream)):
            return False
        timeout = shape.timeout or settings.timeout
        return self._repeat(self._image, self._target, packer, numbers, timeout)


class DirectFastPath(FastPath):
    def __init__(self, launch: PreparedLaunch, packer: QuickPacker, module: LoadedModule) -> None:
        self._image = launch.image  # keeps the module from being unloaded
        self._shape, self._packer = launch.shape, packer
        self._module, self._function = module, module.function(launch.spec.symbol)
        self._configs: dict[int, Any] = {}  # by the arrays' stream
        self._on_default_stream = make_config(launch.shape.geometry, 0)
        self._launch = driver.raw("cuLaunchKernelEx")

    def _queue(self, block: ParameterBlock, stream: int) -> bool:
        config = self._configs.get(stream)
        if config is None:
            if self._shape.stream not in (None, stream) or len(self._configs) > _MAX_STREAMS:
                return False  # two streams need ordering
            config = self._configs[stream] = make_config(self._shape.geometry, stream)
        if stream and not self._module.in_graph:
            self._module.in_graph = driver.is_capturing(stream)
        return not self._launch(config, self._function.pointer, block.table, None)

    def run(self, values: Sequence[Any]) -> bool:
        packer, function = self._packer, self._function
        try:
            block = function.spare_blocks.pop()
        except IndexError:
            block = ParameterBlock(packer.offsets, packer.layout.size)
        try:
            packer.fill(block.buffer, values)
            if (stream := packer.stream()) or self._shape.stream:
                return self._queue(block, stream)
            return not self._launch(self._on_default_stream, function.pointer, block.table, None)
        except DECLINED:
            return False
        finally:
            function.spare_blocks.append(block)

    def bind(self, values: Sequence[Any]) -> Callable[[], bool] | None:
        """Packs once, since a CuPy array never changes. A tensor can, through `resize_`, `t_` or `.data`."""
        if any(library_of(getattr(value, "array", value)) == "torch" for value in values):
            return super().bind(values)
        block = ParameterBlock(self._packer.offsets, self._packer.layout.size)
        try:
            self._packer.fill(block.buffer, values)
        except DECLINED:
            return None
        queue, current_stream = self._queue, self._packer.stream
        if self._shape.stream:
            return lambda: queue(block, current_stream())
        # A launch on the default stream is two foreign calls and no more.
        native, config, function, table = self._launch, self._on_default_stream, self._function.pointer, block.table
        return lambda: queue(block, on) if (on := current_stream()) else not native(config, function, table, None)
