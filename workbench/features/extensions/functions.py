"""An extension's function as users hold it, and how a call finds its overload."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

from workbench.api.handles.extension_call import ExtensionCall
from workbench.api.launches.launch import Launch
from workbench.common.wording import count
from workbench.errors import ArgumentError, KernelFault
from workbench.features.extensions.hooks import NATIVE, Ended, Hooks, Mismatch
from workbench.features.extensions.running import Runner, Way
from workbench.runtime.arguments import scalars

Run = Callable[[Way, Sequence[Any], Mapping[str, Any]], Any]


@dataclass(frozen=True, eq=False, repr=False)
class ExtensionFunction(ExtensionCall):
    """A C++ function that takes and returns tensors."""

    name: str
    signature: str
    _run: Run
    _way: Way

    @property
    def __name__(self) -> str:
        return self.name

    @property
    def direct(self) -> ExtensionFunction:
        """The same function, with its kernels launched as PyTorch's are: in this process, and without waiting."""
        return replace(self, _way=self._way._replace(executor="direct"))

    @property
    def cpu(self) -> ExtensionFunction:
        """The same function, with its kernels run on the CPU."""
        return replace(self, _way=self._way._replace(executor="cpu"))

    def launches(self, /, *values: Any, **named: Any) -> list[Launch]:
        """Call it, and give the launches that it made, to time, profile, sanitize or watch."""
        recorded: list[Launch] = []
        self._run(self._way._replace(recorded=recorded), values, named)
        return recorded

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"{self.name} belongs to a PyTorch extension and cannot be pickled. Pickle its module.")

    def __deepcopy__(self, memo: object) -> ExtensionFunction:
        return self

    def __repr__(self) -> str:
        return self.signature


class Overload(NamedTuple):
    address: int
    types: Sequence[str]  # as an operator's schema spells them
    result: str
    names: Sequence[str] = ()  # empty if the source gives none
    defaults: Mapping[str, Any] = {}

    def signature(self, name: str) -> str:
        names = self.names or [""] * len(self.types)
        parameters = (
            f"{type_} {each}".strip() + (f"={self.defaults[each]!r}" if each in self.defaults else "")
            for type_, each in zip(self.types, names, strict=True)
        )
        return f"{name}({', '.join(parameters)}) -> {self.result}"

    def in_order(self, values: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        rest, given = self.names[len(values) :], {**self.defaults, **named}
        for name in named.keys() - rest:
            raise ArgumentError(f"got `{name}` twice" if name in self.names else f"has no parameter called `{name}`")
        ordered = [*values, *(given[name] for name in rest if name in given)]
        if len(ordered) != len(self.types):
            missing = next((name for name in rest if name not in given), None)
            total = f"takes {count(len(self.types), 'argument')}, and got {len(ordered)}"
            raise ArgumentError(f"got no value for `{missing}`" if missing else total)
        return ordered


@dataclass
class Overloads:
    name: str
    runner: Runner
    enter: Callable[..., Any]  # the library's one entry point
    members: list[Overload] = field(default_factory=list)
    is_for_cpu: bool = False  # it is an operator's implementation for CPU or meta tensors, and sees them as they are

    @property
    def signature(self) -> str:
        return "\n".join(each.signature(self.name) for each in self.members)

    def run(self, way: Way, values: Sequence[Any], named: Mapping[str, Any]) -> Any:
        hooks, first = NATIVE if self.is_for_cpu else self.runner.hooks(way, values), self.members[0]
        try:
            if not named and len(values) == len(first.types) and len(self.members) == 1:
                try:
                    return self.enter(first.address, hooks, False, *values)
                except Mismatch:
                    pass  # nothing has run, and the general way explains it
            return self._first_that_fits(hooks, values, named)
        except Ended as ending:
            raise KernelFault(f"{self.name} {ending}. Its tensors may have been partly written.") from None
        finally:
            if "is_guarded" in hooks and self.runner.code:
                self.runner.code.memory.held.clear()

    def _first_that_fits(self, hooks: Hooks, values: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """As in pybind11, an overload that needs no conversion comes first."""
        refusals = {}
        for is_strict in (True, False)[len(self.members) == 1 :]:
            for each in self.members:
                try:
                    ordered = each.in_order(values, named)
                except ArgumentError as error:
                    refusals[each.address] = f"{each.signature(self.name)} {error}."
                    continue
                try:
                    return self.enter(each.address, hooks, is_strict, *ordered)
                except Mismatch as mismatch:
                    index = mismatch.args[0]
                    refusals[each.address] = (
                        f"{each.signature(self.name)} needs {each.types[index]} for argument {index + 1}, "
                        f"and got {_described(ordered[index])}."
                    )
        raise ArgumentError("\n".join(refusals.values()))


def _described(value: Any) -> str:
    is_numpy = type(value).__name__ == "ndarray"
    return "a NumPy array. Pass torch.from_numpy(...)" if is_numpy else scalars.describe(value)
