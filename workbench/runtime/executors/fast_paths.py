"""The fast paths of the two GPU executors, for launches on plain numbers and CuPy or PyTorch arrays."""

from __future__ import annotations

import functools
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
        self._spec, self._numbers = launch.spec, packer.numbers()
        self._target = (launch.image.number, launch.spec.symbol, tuple(launch.spec.geometry), packer.offsets)

    def run(self, values: Sequence[Any]) -> bool:
        """Raises LaunchFailure."""
        packer, shape = self._packer, self._shape
        try:
            numbers = self._numbers(values)
        except DECLINED:
            return False
        if schedule.is_due(self._spec, values):
            return False
        if driver.is_capturing(packer.stream()) or (shape.stream and driver.is_capturing(shape.stream)):
            return False
        timeout = shape.timeout or settings.timeout
        return self._repeat(self._image, self._target, packer, numbers, timeout)


# A launch takes 4 µs, so each Python call on the way to it counts. A thread takes a block out while it launches.
_DIRECT_LAUNCH = """
def run(values):
    try:
        block = spare_blocks.pop()
    except IndexError:
        block = new_block()
    try:
        {checks}
        pack_into(block.buffer, 0, {numbers})
        if (stream := current_stream()) or own_stream:
            return queue(block, stream)
        return not launch(on_default_stream, function, block.table, None)
    except DECLINED:
        return False
    finally:
        spare_blocks.append(block)
"""


class DirectFastPath(FastPath):
    def __init__(self, launch: PreparedLaunch, packer: QuickPacker, module: LoadedModule) -> None:
        self._packer, self._queue = packer, (queue := _Queue(launch, module))
        self._new_block = functools.partial(ParameterBlock, packer.offsets, packer.layout.size)
        vars(self)["run"] = packer.compile(
            _DIRECT_LAUNCH,
            spare_blocks=queue.function.spare_blocks,
            new_block=self._new_block,
            pack_into=packer.layout.pack_into,
            current_stream=packer.stream,
            own_stream=launch.shape.stream,
            queue=queue,
            launch=queue.launch,
            on_default_stream=queue.on_default_stream,
            function=queue.function.pointer,
            DECLINED=DECLINED,
        )

    def bind(self, values: Sequence[Any]) -> Callable[[], bool] | None:
        """Packs once, since a CuPy array never changes. A tensor can, through `resize_`, `t_` or `.data`."""
        if any(library_of(getattr(value, "array", value)) == "torch" for value in values):
            return super().bind(values)
        block, queue, current_stream = self._new_block(), self._queue, self._packer.stream
        try:
            self._packer.layout.pack_into(block.buffer, 0, *self._packer.numbers()(values))
        except DECLINED:
            return None
        if queue.shape.stream:
            return lambda: queue(block, current_stream())
        # A launch on the default stream is two foreign calls and no more.
        native, config, function, table = queue.launch, queue.on_default_stream, queue.function.pointer, block.table
        return lambda: queue(block, on) if (on := current_stream()) else not native(config, function, table, None)


class _Queue:
    """Launches a block of parameters on the stream of its arrays."""

    def __init__(self, launch: PreparedLaunch, module: LoadedModule) -> None:
        self._image, self._module = launch.image, module  # the image keeps the module from being unloaded
        self.shape, self.function = launch.shape, module.function(launch.spec.symbol)
        self.launch, self.on_default_stream = driver.raw("cuLaunchKernelEx"), make_config(launch.shape.geometry, 0)
        self._configs: dict[int, Any] = {}

    def __call__(self, block: ParameterBlock, stream: int) -> bool:
        config = self._configs.get(stream)
        if config is None:
            if self.shape.stream not in (None, stream) or len(self._configs) > _MAX_STREAMS:
                return False  # two streams need ordering
            config = self._configs[stream] = make_config(self.shape.geometry, stream)
        if stream and not self._module.in_graph:
            self._module.in_graph = driver.is_capturing(stream)
        return not self.launch(config, self.function.pointer, block.table, None)
