"""Arguments that are given by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.errors import ArgumentError
from workbench.runtime.arguments.wrappers import Slice, by_parameter

# A function as errors show it, and the names of its parameters.
Signature = tuple[str, Sequence[str | None]]


def by_position(overloads: Sequence[Signature], values: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
    """All the values in the order of the parameters. The overloads that have these names must agree on it."""
    orders, refusals = set(), []
    for shown, names in overloads:
        try:
            orders.add(_order(names, values, named))
        except ArgumentError as error:
            refusals.append(f"{shown} {error}")
    if len(orders) != 1:
        raise ArgumentError(
            "The overloads take these names in different orders. Give the arguments by position."
            if orders
            else "\n".join(refusals)
        )
    return (*values, *(named[name] for name in orders.pop()))


def _order(names: Sequence[str | None], values: Sequence[Any], named: Mapping[str, Any]) -> tuple[str, ...]:
    position = len(by_parameter(values))
    for name in named:
        if name not in names:
            raise ArgumentError(f"has no parameter called `{name}`.")
        if name in names[:position]:
            raise ArgumentError(f"got `{name}` both by position and by name.")
    order: list[str] = []
    while len(order) < len(named):
        if position >= len(names):
            raise ArgumentError("got the length of a Slice by name too. A Slice fills both of its parameters.")
        if (next_name := names[position]) is None or next_name not in named:
            raise ArgumentError(f"got no value for {f'`{next_name}`' if next_name else f'parameter {position + 1}'}.")
        order.append(next_name)
        position += 1 + isinstance(named[next_name], Slice)
    return tuple(order)
