"""`module.for_numba`: a cell's device function, for a Numba kernel to call."""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import Any

from workbench.api.code.compiled import Compiled
from workbench.api.code.device_functions import read_signature
from workbench.engine.cache import digest_of
from workbench.engine.link import linking
from workbench.engine.link.link_errors import mismatch_error
from workbench.engine.python import numba_bridge, signatures
from workbench.engine.python.signatures import Signature
from workbench.engine.source.interface import Name
from workbench.errors import ArgumentError, UnknownNameError
from workbench.formats.cpp import cpptypes

# One set of objects for each module: Numba links each object once, and would link two equal ones twice.
_exports: weakref.WeakKeyDictionary[Compiled, tuple[list[Name], list[Any]]] = weakref.WeakKeyDictionary()


def declare(compiled: Compiled, name: str, signature: Any) -> Any:
    if compiled.provides and not compiled.provides.is_current:
        raise ArgumentError(f"This is an old build of {compiled.provides.cell.title}. Use the new one.")
    compiled.check_current(f"the cell `{compiled.label}`")
    functions, linked = _exports.get(compiled) or _exports.setdefault(compiled, _export(compiled))
    spelling = "".join(name.split())
    found = [function for function in functions if spelling in ("".join(function.key.split()), function.base)]
    if len(found) != 1:
        choices = ", ".join(function.key for function in found or functions) or "none"
        problem = "is overloaded" if found else "is not a device function that other code can link to"
        raise UnknownNameError(f"{name!r} {problem}. Choose from: {choices}.")
    function, given = found[0], None if signature is None else read_signature(signature)
    declared = _signature(function) if function.signature else given
    if declared is None:
        raise ArgumentError(f'PTX does not give the types of {name}. Name them: for_numba("{name}", "int32(int32)").')
    if given and not given.agrees_with(declared):
        raise mismatch_error(
            name, [f"{compiled.label} defines it as {function.spelled_type}", f"it is wanted as {given}"]
        )
    if not _is_callable(declared):
        raise ArgumentError(f"Numba passes only numbers and pointers to C, and {name} is {function.spelled_type}.")
    return numba_bridge.declare(_symbol(function, compiled), declared, linked)


def _signature(function: Name) -> Signature:
    assert function.signature
    result, *parameters = (
        signatures.by_value(cpptypes.parse_type(text)) for text in [function.signature[0], *function.signature[1]]
    )
    return Signature(result, tuple(parameters))


def _is_callable(signature: Signature) -> bool:
    return all(passed.by == "value" for passed in (signature.result, *signature.parameters))


def _symbol(function: Name, compiled: Compiled) -> str:
    if function.prototype:
        return function.prototype.symbol
    return f"cell_{digest_of(function.key, compiled.build.key)[:12]}" if "(" in function.key else function.key


def _export(compiled: Compiled) -> tuple[list[Name], list[Any]]:
    """Numba calls C names, so each C++ function gets a wrapper that has one."""
    request, toolchain = replace(compiled.build.request, arch=compiled.build.output.arch), compiled.toolchain
    own = linking.objects_of(request, toolchain, compiled.label)[0]
    functions = [name for name in own.names or () if name.kind == "function" and name.defined and name.shared]
    wrappers = []
    for function in functions:
        if function.signature and "(" in function.key and _is_callable(_signature(function)):
            result, spellings = function.signature
            parameters = ", ".join(f"__workbench_type<{text}> a{index}" for index, text in enumerate(spellings))
            call = f"{function.base}({', '.join(f'a{index}' for index in range(len(spellings)))})"
            wrappers.append(
                f'extern "C" __device__ {result} {_symbol(function, compiled)}({parameters}) {{ return {call}; }}'
            )
    if wrappers:
        source = "\n".join([request.source, "template <class __T> using __workbench_type = __T;", *wrappers, ""])
        request = replace(request, source=source)
    objects = linking.objects_of(request, toolchain, compiled.label)
    return functions, [numba_bridge.linkable(obj.kind, obj.code, obj.label, toolchain.release) for obj in objects]
