"""Built code as the executors load it, and the values of its module's variables."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from workbench.formats.arch import Arch
from workbench.formats.binaries.cubin import Variable

if TYPE_CHECKING:
    from workbench.interpreter.cudart.linking import CpuCode

_numbers = itertools.count(1)


class LoadedImage(Protocol):
    """One executor's copy of an image, which has its own copy of the variables."""

    variables: tuple[Variable, ...]

    @property
    def in_graph(self) -> bool:
        """Whether a CUDA graph has captured it, and so can run it at any time."""

    def read(self, symbol: str) -> bytes | None:
        """None if it does not have the value."""

    def write(self, symbol: str, data: bytes) -> None: ...


class VariableStore:
    """One module's variables, wherever it runs.

    Each executor, GPU and template instance loads a copy of its own. The copy that ran last, the holder, has the
    current values, and they are copied from it to whichever copy runs next. Hold `lock` from that move to the launch.
    """

    def __init__(self) -> None:
        self.holder: LoadedImage | None = None
        self._holder_image: Image | None = None  # keeps the holder from being unloaded
        self._in_graphs: dict[LoadedImage, Image | None] = {}
        self._values: dict[str, bytes] = {}
        self.lock = threading.RLock()

    def move_to(self, loaded: LoadedImage, image: Image | None) -> None:
        with self.lock:
            if loaded is not self.holder and loaded.variables:
                if self.holder and self.holder.in_graph:
                    self._in_graphs[self.holder] = self._holder_image
                values = self.snapshot()
                for variable in loaded.variables:
                    if variable.name in values:
                        loaded.write(variable.symbol, values[variable.name])
                self._values, self.holder, self._holder_image = values, loaded, image

    def return_to_graphs(self) -> None:
        """Copies the variables back to the images in CUDA graphs, which can be replayed at any time unnoticed."""
        with self.lock:
            if self._in_graphs and self.holder and not self.holder.in_graph:
                for loaded, image in list(self._in_graphs.items()):
                    self.move_to(loaded, image)

    def snapshot(self) -> dict[str, bytes]:
        """The current value, by name, of each variable that may differ from its initial value."""
        with self.lock:
            values = dict(self._values)
            for variable in self.holder.variables if self.holder else ():
                if variable.is_mutable and (data := self._held(variable.name)):
                    values[variable.name] = data
            return values

    def read(self, name: str) -> bytes | None:
        """A variable's current value, or None if it still has its initial value."""
        with self.lock:
            return self._held(name) or self._values.get(name)

    def write(self, name: str, data: bytes) -> None:
        with self.lock:
            self._values[name] = data
            for loaded in filter(None, {self.holder, *self._in_graphs}):
                if symbol := _symbol_in(loaded, name):
                    loaded.write(symbol, data)

    def _held(self, name: str) -> bytes | None:
        symbol = _symbol_in(self.holder, name) if self.holder else None
        return self.holder.read(symbol) if self.holder and symbol else None


def _symbol_in(loaded: LoadedImage, name: str) -> str | None:
    return next((variable.symbol for variable in loaded.variables if variable.name == name), None)


class PtxText(NamedTuple):
    """One of the PTX modules that make up an image."""

    text: str
    path: str | None = None  # for PTX that the user wrote: the file that its lines are reported in


@dataclass(frozen=True, eq=False)
class Image:
    """Code that an executor can load. It is unloaded some time after the last reference to it is dropped."""

    cubin: bytes
    ptx: Callable[[], tuple[PtxText, ...]]  # a function, since the PTX of linked code takes a second link
    arch: Arch
    variables: tuple[Variable, ...]
    store: VariableStore
    prints: bool
    asserts: bool
    label: str  # what its source is called in what it prints
    number: int = field(init=False, default_factory=lambda: next(_numbers))
    is_library: bool = False  # `cubin` is then a shared library of host functions and their kernels
    for_cpu: Callable[[], CpuCode] | None = None  # such a library, linked for the CPU; it may raise NoDeviceError

    def bytes_of(self, variable: Variable) -> bytes:
        """Its current value."""
        return self.store.read(variable.name) or self.initial_bytes(variable)

    def initial_bytes(self, variable: Variable) -> bytes:
        start = variable.offset
        return bytes(variable.size) if start is None else self.cubin[start : start + variable.size]

    def values(self) -> dict[str, bytes]:
        """The current values, by symbol, that a newly loaded copy must be given."""
        values = self.store.snapshot()
        return {variable.symbol: values[variable.name] for variable in self.variables if variable.name in values}
