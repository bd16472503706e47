"""Gives another build of a module's source the values that the module's variables have now."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.api.code.compiled import Compiled


def changed_values(base: Compiled) -> dict[str, bytes]:
    """The variables that have changed since the build. The others may get new initial values from a macro."""
    values = base.image.store.snapshot()
    for each in base.image.variables:
        if values.get(each.name) == base.image.initial_bytes(each):
            del values[each.name]
    return values


def inherit_values(compiled: Compiled, values: Mapping[str, bytes]) -> None:
    """Copies the original kernel's variables to a variant, except those whose size a macro has changed."""
    for variable in compiled.image.variables:
        if variable.name in values and len(values[variable.name]) == variable.size:
            compiled.image.store.write(variable.name, values[variable.name])
