"""Kernels, kernel templates and sets of overloads."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.api.code.compiled import Compiled
from workbench.api.handles.display import Display, Inspectable, display_of, inspection_of
from workbench.api.handles.template_arguments import example_call, in_order
from workbench.api.launches.brackets import Launchable
from workbench.api.launches.call import Callee, choose_overload
from workbench.errors import ArgumentError
from workbench.formats.cpp import cpptypes
from workbench.formats.cpp.declarations import QUALIFIERS, Declaration
from workbench.formats.cpp.demangle import packed_spelling
from workbench.formats.kernels import KernelInfo, Parameter, Resources, template_name
from workbench.runtime.arguments.arrays import view_of
from workbench.runtime.arguments.keywords import Signature
from workbench.runtime.arguments.wrappers import Strided, by_parameter
from workbench.views.summary import figures, template_signature


class Kernel(Launchable, Inspectable):
    """One built `__global__` function. Launch it with `kernel[grid, block](...)`."""

    _compiled: Compiled
    _info: KernelInfo

    def __init__(self, compiled: Compiled, info: KernelInfo) -> None:
        super().__init__(info.name)
        vars(self).update(_compiled=compiled, _info=compiled.typed(info))

    @property
    def symbol(self) -> str:
        return self._info.symbol

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._info.parameters

    @property
    def resources(self) -> Resources:
        return self._info.resources

    @functools.cached_property
    def _resolved(self) -> KernelInfo:
        return self._compiled.resolved(self._info)

    def _select(self, values: Sequence[Any]) -> Callee:
        return Callee(self._compiled, self._compiled.image, self._resolved, self)

    def _signatures(self) -> list[Signature]:
        return [(self._info.signature, [each.name for each in self.parameters])]

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        return "kernel", {"code": self._compiled, "symbol": self.symbol}

    def _display(self) -> Display:
        return display_of(self._compiled, repr(self), [self._info], self.symbol)

    def __repr__(self) -> str:
        return f"{self._info.signature}\n    {figures(self.resources)}"


def info_of(kernel: Kernel) -> KernelInfo:
    return kernel._info


class Overloads(Launchable, Inspectable):
    """Kernels that share a name. A launch chooses the only one that accepts its arguments."""

    _kernels: tuple[Launchable, ...]

    def __init__(self, name: str, kernels: Sequence[Launchable]) -> None:
        super().__init__(name)
        vars(self).update(_kernels=tuple(kernels))

    def _select(self, values: Sequence[Any]) -> Callee:
        # As in C++, a plain function comes before a template.
        groups = [[each for each in self._kernels if isinstance(each, kind)] for kind in (Kernel, Template)]
        choices = [[functools.partial(each._select, values) for each in group] for group in groups]
        return choose_overload(self.name, choices, values, "module")

    def _signatures(self) -> list[Signature]:
        return [signature for kernel in self._kernels for signature in kernel._signatures()]

    def instance(self, /, *arguments: Any, **named: Any) -> Kernel:
        """An instance of the template among these overloads."""
        for candidate in self._kernels:
            if isinstance(candidate, Template):
                return candidate.instance(*arguments, **named)
        raise ArgumentError(f"{self.name} is not a template.")

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        return "overloads", {"name": self.name, "kernels": list(self._kernels)}

    def _display(self) -> Display:
        first = self._kernels[0]
        assert isinstance(first, Inspectable)
        return inspection_of(first)._replace(summary=repr(self))

    def __repr__(self) -> str:
        return "\n".join(map(repr, self._kernels))


def overloads_of(value: Any) -> Sequence[Any]:
    """The members of a set of overloads, or a list of just `value` if it is anything else."""
    return value._kernels if isinstance(value, Overloads) else [value]


class Instances:
    """A module's template instances, each built once."""

    def __init__(self, compiled: Compiled, built: Sequence[Kernel]) -> None:
        self.compiled = compiled
        self.by_spelling = {normal_spelling(kernel.name): kernel for kernel in built}
        self._by_symbol = {kernel.symbol: kernel for kernel in built}
        self.asked_for: list[str] = []  # their spellings, which a cell's history can keep without the code

    def get(self, expression: str) -> Kernel:
        spelling = normal_spelling(expression)
        if spelling not in self.by_spelling:
            compiled = self.compiled.with_instance(spelling)
            symbol = compiled.build.output.symbols.get(spelling)
            info = next((kernel for kernel in compiled.build.kernels if kernel.symbol == symbol), None)
            if info is None:
                raise ArgumentError(f"{expression} is not a kernel.")
            self.add(spelling, Kernel(compiled, info))
            self.asked_for.append(spelling)
        return self.by_spelling[spelling]

    @property
    def added(self) -> dict[str, Kernel]:
        """The instances that were built on demand, and not instantiated in the source, by their spelling."""
        return {name: kernel for name, kernel in self.by_spelling.items() if kernel._compiled is not self.compiled}

    def add(self, spelling: str, kernel: Kernel) -> None:
        self.by_spelling[spelling] = self._by_symbol.setdefault(kernel.symbol, kernel)

    def built_of(self, template: str) -> list[Kernel]:
        return [kernel for kernel in self._by_symbol.values() if template_name(kernel.name) == template]

    def display(self, template: str, summary: str) -> Display:
        """Shows the template's newest instance, or its module if it has no instance yet."""
        built = self.built_of(template)
        return inspection_of(built[-1])._replace(summary=summary) if built else display_of(self.compiled, summary)


def normal_spelling(expression: str) -> str:
    return packed_spelling(expression).replace(",", ", ")


class Template(Launchable, Inspectable):
    """A kernel template. A launch deduces its types from the arrays where it can."""

    _compiled: Compiled
    _declaration: Declaration
    _instances: Instances

    def __init__(self, declaration: Declaration, instances: Instances) -> None:
        super().__init__(declaration.name)
        vars(self).update(_compiled=instances.compiled, _declaration=declaration, _instances=instances)

    def instance(self, /, *arguments: Any, **named: Any) -> Kernel:
        """The kernel for these template arguments, in order or by name: C++ text, ints, bools or NumPy dtypes."""
        spelled = [self._spell(argument) for argument in arguments]
        if named:
            spelled = in_order(self._declaration, spelled, {name: self._spell(value) for name, value in named.items()})
        return self._instances.get(f"{self.name}<{', '.join(spelled)}>")

    def _spell(self, argument: Any) -> str:
        return spell(argument, self._compiled.spelling_of)

    def _select(self, values: Sequence[Any]) -> Callee:
        deduced = {}
        for parameter in self._declaration.template_parameters:
            if parameter.name and not parameter.is_pack and (spelling := self._deduce(parameter.name, values)):
                deduced[parameter.name] = spelling
            elif not parameter.default:
                raise ArgumentError(
                    f"{template_signature(self._declaration)} is a template, and the arrays do not say what "
                    f"`{parameter.declarator}` is. Name its arguments, as in "
                    f"{example_call(self._declaration)}[grid, block](...)."
                )
        return self.instance(**deduced)._select(values)

    def _signatures(self) -> list[Signature]:
        return [(template_signature(self._declaration), [each.name for each in self._declaration.parameters])]

    def _deduce(self, type_name: str, values: Sequence[Any]) -> str | None:
        for parameter, value in zip(self._declaration.parameters, by_parameter(values), strict=False):
            words = "".join(word for word in parameter.words if word not in QUALIFIERS)
            is_array = words == f"{type_name}*" or (words.startswith(f"{type_name}[") and "][" not in words)
            if is_array and (view := view_of(value.array if isinstance(value, Strided) else value)):
                return self._compiled.spelling_of(view.dtype)
        return None

    def _pickled(self) -> tuple[str, dict[str, Any]]:
        added = {name: each for name, each in self._instances.added.items() if template_name(each.name) == self.name}
        return "template", {"code": self._compiled, "name": self.name, "instances": added}

    def _display(self) -> Display:
        return self._instances.display(self.name, repr(self))

    def __repr__(self) -> str:
        return f"{template_signature(self._declaration)}\n    a template, built on first use"


def declaration_of(template: Template) -> Declaration:
    return template._declaration


def instances_of(template: Template) -> Instances:
    """The instances of all the templates in its module."""
    return template._instances


def spell(argument: Any, spelling_of: Callable[[str], str | None] = cpptypes.spelling_of) -> str:
    if isinstance(argument, bool | np.bool_):
        return "true" if argument else "false"
    if isinstance(argument, str | int | np.integer):
        return str(argument)
    is_dtype = isinstance(argument, np.dtype) or (isinstance(argument, type) and issubclass(argument, np.generic))
    name = np.dtype(argument).name if is_dtype else str(argument).partition("torch.")[2]
    if spelling := spelling_of(name):
        return spelling
    raise ArgumentError(
        f'A template argument is C++ text such as "float", an int, a bool or a dtype, not {argument!r}.'
    )
