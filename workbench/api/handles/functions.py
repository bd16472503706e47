"""`module.functions`: a source's C++ host functions, called as its kernels are launched."""

from __future__ import annotations

import difflib
import enum
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, cast

from workbench.api.code.compiled import Compiled
from workbench.api.code.cpu_code import CpuLink
from workbench.api.handles.kernel import normal_spelling
from workbench.api.launches import operators
from workbench.api.launches.call import Call, Callee, choose_overload
from workbench.api.launches.launch import Launch, call_of
from workbench.api.picklable import Picklable
from workbench.common.wording import count
from workbench.engine.host.host_build import HostLibrary, build_library
from workbench.errors import ArgumentError, UnknownNameError
from workbench.formats.cpp import cpptypes
from workbench.formats.host_functions import FunctionInfo
from workbench.formats.kernels import Parameter, template_name
from workbench.runtime.arguments import scalars
from workbench.runtime.arguments.keywords import by_position
from workbench.runtime.arguments.shape import Shape, make_shape
from workbench.runtime.arguments.variable_values import decode_variable
from workbench.runtime.arguments.wrappers import by_parameter
from workbench.runtime.model.image import Image
from workbench.runtime.model.spec import NO_GEOMETRY

_PLAIN_DATA = "numbers, enums and plain structs"


class Functions(Mapping[str, "HostFunction"], Picklable):
    """Maps names to host functions. Overloads are listed by signature, and their bare name chooses at the call."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled

    @functools.cached_property
    def _library(self) -> HostLibrary:
        return build_library(self._compiled.build, self._compiled.toolchain, self._compiled.label)

    @functools.cached_property
    def _image(self) -> Image:
        """The library, which executors load in place of the cubin. It shares the module's variables."""
        own = self._compiled.image
        # Host code can write to constant memory, so that too has to be read back.
        variables = tuple(replace(variable, space="device") for variable in self._library.variables)
        assert self._library.relinkable
        label, source, toolchain = self._compiled.label, self._compiled.source, self._compiled.toolchain
        for_cpu = CpuLink(f"The host code of {label}", source, toolchain, self._library.relinkable)
        return replace(own, cubin=self._library.code, variables=variables, is_library=True, for_cpu=for_cpu)

    @functools.cached_property
    def _by_key(self) -> Mapping[str, FunctionInfo]:
        names = [function.name for function in self._library.functions]
        return MappingProxyType(
            {each.name if names.count(each.name) == 1 else each.overload_name: each for each in self._library.functions}
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self._by_key)

    def __getitem__(self, name: str) -> HostFunction:
        spelling, functions = normal_spelling(str(name)), self._library.functions
        found = [each for each in functions if spelling in (each.name, normal_spelling(each.overload_name))]
        found = found or [each for each in functions if each.name.endswith(f"::{spelling}")]
        names = list(dict.fromkeys(each.name for each in found))
        if len(names) == 1:
            return HostFunction(self._compiled, self._image, tuple(found))
        raise UnknownNameError(f"There is no host function {name!r}. {self._advice(template_name(spelling), names)}")

    def _advice(self, name: str, alike: list[str]) -> str:
        build = self._compiled.build
        if self._compiled.loaded_file or build.request.language != "cuda":
            return "Only a module that is built from CUDA C++ has host functions."
        if any(f"::{each}".endswith(f"::{name}") for each in self._library.templates):
            return f"{name} is a template. Add a plain function that calls the instance that you want."
        if name in [*(template_name(kernel.name) for kernel in build.kernels), *(t.name for t in build.templates)]:
            return f'It is a kernel: module["{name}"][grid, block](...).'
        close = alike or difflib.get_close_matches(name, list(self), n=1)
        guess = f"Did you mean {' or '.join(close)}? " if close else ""
        return f"{guess}Those defined in {self._compiled.label} itself are: {', '.join(self) or 'none'}."

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        return "functions", {"code": self._compiled}

    def __repr__(self) -> str:
        return "\n".join(function.signature for function in self._library.functions) or "<no host functions>"


@dataclass(frozen=True, eq=False, repr=False)
class HostFunction(Picklable):
    """A C++ host function, or a set of overloads. Call it, or `bind` it."""

    _compiled: Compiled
    _image: Image
    _overloads: tuple[FunctionInfo, ...]
    _shape: Shape = field(default=Shape(NO_GEOMETRY))
    _executor: str | None = None  # None follows `settings.executor`

    @property
    def name(self) -> str:
        return self._overloads[0].name

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        if len(self._overloads) > 1:
            choices = " or ".join(f'module.functions["{each.overload_name}"]' for each in self._overloads)
            raise ArgumentError(f"{self.name} is overloaded. Choose one: {choices}.")
        return self._overloads[0].parameters

    @property
    def direct(self) -> HostFunction:
        """The same function, run in this process and unguarded."""
        return replace(self, _executor="direct")

    @property
    def cpu(self) -> HostFunction:
        """The same function, with its kernels run on the CPU."""
        return replace(self, _executor="cpu")

    def configure(self, *, device: Any = None, timeout: float | None = None) -> HostFunction:
        """The same function on another GPU, or with a time limit in seconds."""
        return replace(self, _shape=replace(make_shape(1, 1, device=device, timeout=timeout), geometry=NO_GEOMETRY))

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        return None if operators.is_traced() else _result_of(self._call(values, named))

    def bind(self, /, *values: Any, **named: Any) -> BoundFunction:
        """Check the arguments now, and call later. Arrays are held by reference."""
        call = self._call(values, named)
        chosen = tuple(each for each in self._overloads if each.entry == call.callee.function.entry)
        return BoundFunction(call, replace(self, _overloads=chosen))

    def _call(self, values: Sequence[Any], named: Mapping[str, Any]) -> Call:
        if named:
            signatures = [
                (each.signature, [parameter.name for parameter in each.parameters]) for each in self._overloads
            ]
            values = by_position(signatures, values, named)
        choices = [functools.partial(self._select, overload, values) for overload in self._overloads]
        callee = (
            choices[0]() if len(choices) == 1 else choose_overload(self.name, [choices], values, "module.functions")
        )
        return Call(callee, self._shape, self._executor, values, callee.pack(values))

    def _select(self, overload: FunctionInfo, values: Sequence[Any]) -> Callee:
        function = _taking(overload, values)
        return Callee(self._compiled, self._image, function, function)

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        """The library is for one machine's linker and loader, so it is built again where it is unpickled."""
        name = self.name if len(self._overloads) > 1 else self._overloads[0].overload_name
        choices = {"device": self._shape.device, "timeout": self._shape.timeout, "executor": self._executor}
        return "function", {"code": self._compiled, "name": name, **choices}

    def __repr__(self) -> str:
        return "\n".join(function.signature for function in self._overloads)


class BoundFunction(Launch):
    """A host function with checked arguments. Each call runs it again, and returns its result."""

    __slots__ = ()

    def __call__(self) -> Any:
        return _result_of(call_of(self))

    def __repr__(self) -> str:
        return f"<Launch of the host function {self.kernel.name}>"


def _result_of(call: Call) -> Any:
    assert isinstance(call.callee.function, FunctionInfo)
    return decode_result(call.callee.function.result, call.run()[0])


def _taking(function: FunctionInfo, values: Sequence[Any]) -> FunctionInfo:
    """Checks that Python can make this call, and drops the default parameters that `values` do not fill."""
    given, most = len(by_parameter(values)), len(function.parameters)
    if not function.required <= given <= most:
        fewest = f"{function.required} to " * (function.required < most)
        raise ArgumentError(f"{function.signature} takes {fewest}{count(most, 'argument')}, and got {given}.")
    if isinstance(function.result, cpptypes.Named) or cpptypes.holds_addresses(function.result):
        raise ArgumentError(
            f"The result of {function.signature} cannot come back to Python: only {_PLAIN_DATA} with no pointers can. "
            "Add a function that calls it, and that writes the result to an array."
        )
    for index, parameter in enumerate(function.parameters[:given], start=1):
        if isinstance(parameter.ctype, cpptypes.Named):
            raise ArgumentError(
                f"Argument {index}, `{parameter}`: Python can give arrays, streams, {_PLAIN_DATA}, by value or by "
                f"const reference. Add a function that makes this argument and calls {function.name}."
            )
    return function.taking(given)


def decode_result(type_: cpptypes.Type, data: bytes) -> Any:
    if isinstance(type_, cpptypes.Void):
        return None
    if isinstance(type_, cpptypes.Scalar) and "int" in type_.dtype:
        return int.from_bytes(data, "little", signed=not type_.dtype.startswith("u"))
    if isinstance(type_, cpptypes.Enum):
        number = decode_result(type_.underlying, data)
        return next((member for member in _members(type_) if member == number), number)
    return scalars.plain(decode_variable(type_, data))


@functools.lru_cache(maxsize=64)
def _members(type_: cpptypes.Enum) -> tuple[int, ...]:
    """The enum's members as an IntEnum, so that they show their names and cudaSuccess is still false."""
    allowed = [(name, number) for name, number in type_.members if not name.startswith("_") and name != "mro"]
    return tuple(cast(Any, enum.IntEnum)(type_.name or "enum", allowed))
