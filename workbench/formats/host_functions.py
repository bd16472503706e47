"""The host functions that a source defines, and the description of a built one."""

from __future__ import annotations

from dataclasses import dataclass, replace

from workbench.formats.cpp import cpptypes
from workbench.formats.cpp.declarations import Declaration
from workbench.formats.cpp.reader import Reading
from workbench.formats.kernels import Parameter

_WIDEST_ALIGNMENT = 128


@dataclass(frozen=True)
class FunctionInfo:
    name: str
    entry: int  # its number in the library
    parameters: tuple[Parameter, ...]  # one that Python cannot give has a Named type
    required: int
    result: cpptypes.Type  # Named if it cannot come back
    signature: str
    overload_name: str  # with all of its parameters' types, also those left to their defaults

    @property
    def symbol(self) -> str:
        return self.name

    def taking(self, count: int) -> FunctionInfo:
        """With the rest of its parameters left to their defaults."""
        return replace(self, parameters=self.parameters[:count])


def describe_function(
    definition: Declaration, entry: int, result: cpptypes.Type, types: list[cpptypes.Type]
) -> FunctionInfo:
    parameters, end = [], 0
    for declared, type_ in zip(definition.parameters, types, strict=True):
        type_ = cpptypes.Named(declared.type) if isinstance(type_, cpptypes.Named) else _with_streams(type_)
        size = cpptypes.size_of(type_)
        end += -end % min(size & -size or 1, _WIDEST_ALIGNMENT)  # a size is a multiple of its alignment
        parameters.append(Parameter(declared.name, type_, end, size))
        end += size
    shown = [f"{parameter}{' = ...' * (index >= definition.required)}" for index, parameter in enumerate(parameters)]
    signature = f"{definition.name}({', '.join(shown)})"
    overload_name = f"{definition.name}({', '.join(parameter.type for parameter in parameters)})"
    return FunctionInfo(
        definition.name, entry, tuple(parameters), definition.required, result, signature, overload_name
    )


def _with_streams(type_: cpptypes.Type) -> cpptypes.Type:
    if isinstance(type_, cpptypes.Struct):
        return replace(type_, fields=tuple(replace(field, type=_with_streams(field.type)) for field in type_.fields))
    is_stream = isinstance(type_, cpptypes.Pointer) and type_.target.name == "CUstream_st"
    return cpptypes.STREAM if is_stream else type_


def host_definitions(reading: Reading) -> list[Declaration]:
    """The host functions that the main source defines, except C's variadic ones, which Python cannot call."""
    return [
        each
        for each in reading.of_kind("host", "function")
        if each.on_host and each.end and (is_template(each) or not any(p.is_pack for p in each.parameters))
    ]


def is_template(function: Declaration) -> bool:
    return function.template is not None or any("auto" in parameter.words for parameter in function.parameters)
