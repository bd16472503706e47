"""Loads an extension's library into this process, and finds its functions."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import importlib.util
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from workbench.api.code.compiled import Compiled
from workbench.api.code.extensions import library_of
from workbench.api.launches.operators import prepare_for_torch_compile
from workbench.common.wording import count
from workbench.engine.host.extension_build import Library
from workbench.errors import ArgumentError, KernelFault, LinkError, UnknownNameError
from workbench.features.extensions import registration
from workbench.features.extensions.functions import ExtensionFunction, Overload, Overloads, Run
from workbench.features.extensions.hooks import Ended, torch
from workbench.features.extensions.interception import DeviceCode
from workbench.features.extensions.registration import Definition
from workbench.features.extensions.running import Runner, Way
from workbench.formats.binaries.elf import Elf
from workbench.formats.cpp.demangle import demangle
from workbench.process.memory_files import library_path


class Extension(Mapping[str, ExtensionFunction]):
    """Its functions by name. Making one registers its operators."""

    def __init__(self, library: Library, compiled: Compiled | None, label: str, way: Way) -> None:
        prepare_for_torch_compile()
        self._way = way
        self._functions: dict[str, ExtensionFunction] = {}
        self.attributes: dict[str, Any] = {}  # what else its Python module has
        self.operators: set[str] = set()  # those of its names that TORCH_LIBRARY gives
        with library_path(library.code) as path:
            native = _load(path, label)
            symbols = {} if library.why_real else dict(_result_of(native.workbench_symbols))
            code = DeviceCode(compiled, symbols) if compiled else None
            self._runner = Runner(label, library, code, not way.prefers_direct)
            if library.why_real:
                self._open_real(native, path)
            else:
                self._open(native)
        self.why_direct = self._runner.why_direct

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __getitem__(self, name: str) -> ExtensionFunction:
        if name not in self._functions:
            known = ", ".join(self) or "none"
            raise UnknownNameError(f"There is no function {name!r}. Those of {self._runner.label} are: {known}.")
        return self._functions[name]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "<no functions>"

    def _add(self, name: str, signature: str, run: Run) -> None:
        self._functions[name] = ExtensionFunction(name, signature, run, self._way)

    def _open(self, native: ctypes.PyDLL) -> None:
        found: list[tuple[Any, ...]] = []
        enter, run_blocks = _result_of(native.workbench_open)
        try:
            enter(run_blocks, self._runner.opening_hooks() | {"define": lambda *each: found.append(each)}, False)
        except Ended as ending:
            raise KernelFault(f"While {self._runner.label} was being loaded, it {ending}.") from None
        bound: dict[str, Overloads] = {}
        definitions = []
        for kind, space, key, name, described, extras in found:
            function = Overloads(name, self._runner, enter, is_for_cpu=key in ("CPU", "Meta"))
            function = bound.setdefault(name, function) if kind == "module" else function
            function.members += [_overload(name, described, extras)] if described else []
            if kind != "module":
                definitions.append(Definition(kind, space, key, name, function if described else None))
        if definitions:
            registration.register(definitions, self._runner.library.spaces, self._runner.label)
        self._add_operators([f"{each.space}::{each.operator}" for each in definitions if each.kind == "def"])
        for name, function in bound.items():
            self._add(name, function.signature, function.run)
            self.operators.discard(name)

    def _open_real(self, native: ctypes.PyDLL, path: str) -> None:
        library = self._runner.library
        register = native.workbench_register
        register.restype = ctypes.c_char_p
        if library.spaces:
            registration.claim(library.spaces, functools.partial(register, False))
        before = set(torch._C._dispatch_get_all_op_names())
        if refusal := register(True):
            cause = refusal.decode().partition("Exception raised from")[0].strip()  # a C++ backtrace follows
            raise LinkError(f"PyTorch refused to register the operators of {self._runner.label}: {cause}")
        names = set(torch._C._dispatch_get_all_op_names())
        own = [name for name in names if name not in before or name.partition("::")[0] in library.spaces]
        for name in own:
            registration.renew(*name.split("::"))
        self._add_operators(own)
        for name, value in _python_module(library.code, path).items():
            if type(value).__name__ == "builtin_function_or_method":
                self._add(name, value.__doc__.partition("\n")[0], functools.partial(self._run_real, value))
                self.operators.discard(name)
            elif not name.startswith("__"):
                self.attributes[name] = value

    def _run_real(self, function: Callable[..., Any], way: Way, values: Sequence[Any], named: Mapping[str, Any]) -> Any:
        self._runner.hooks(way, values)  # it raises if the function cannot run this way
        return function(*values, **named)

    def _add_operators(self, qualified: Sequence[str]) -> None:
        for space, name in sorted({tuple(each.partition(".")[0].split("::")) for each in qualified}):
            if schemas := torch._C._jit_get_schemas_for_operator(f"{space}::{name}"):
                self._add(name, "\n".join(map(str, schemas)), registration.call_of_operator(space, name))
                self.operators.add(name)


def extension_of(compiled: Compiled) -> Extension:
    return Extension(library_of(compiled), compiled, compiled.label, Way())


def _load(path: str, label: str) -> ctypes.PyDLL:
    try:
        return ctypes.PyDLL(path)
    except OSError as error:
        missing = re.search(r"undefined symbol: (\w+)", str(error))
        cause = (
            missing and f"Nothing defines `{demangle(missing[1])}`. Define it, with the types that it is declared with."
        )
        raise LinkError(f"{label} did not link. {cause or error}") from None


def _result_of(function: Any) -> Any:
    function.restype = ctypes.py_object
    return function()


def _overload(name: str, function: tuple[int, str, str], extras: Sequence[Any]) -> Overload:
    """Each of `extras` is a docstring, or what pybind11::arg says: a name, and perhaps a default."""
    address, types, result = function
    described, spelled = [each for each in extras if isinstance(each, tuple)], types.splitlines()
    if described and len(described) != len(spelled):
        raise ArgumentError(
            f"`{name}` has {count(len(spelled), 'parameter')}, and its m.def names {len(described)}. "
            "Give a py::arg for every parameter, or for none."
        )
    defaults = {each[0]: each[1] for each in described if each[1:]}
    return Overload(address, spelled, result, [each[0] for each in described], defaults)


def _python_module(code: bytes, path: str) -> dict[str, Any]:
    names = [symbol.name for symbol in Elf(code).symbols() if symbol.name.startswith("PyInit_")]
    if not names:
        return {}
    # pybind11 keeps one module for each name, so each library is imported as if from a package of its own.
    name = f"workbench_{secrets.token_hex(4)}.{names[0].removeprefix('PyInit_')}"
    spec = importlib.util.spec_from_loader(name, loader := importlib.machinery.ExtensionFileLoader(name, path))
    assert spec
    loader.exec_module(module := importlib.util.module_from_spec(spec))
    return vars(module)
