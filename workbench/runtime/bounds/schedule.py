"""Which guarded launches run the checked twin, as `settings.check_bounds` says."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from workbench.common.notices import cell_run
from workbench.common.recent import Recent
from workbench.config import settings
from workbench.runtime.model.spec import LaunchSpec

FIRST_LAUNCHES = 3
_MOST_REMEMBERED = 8


class Arrays(NamedTuple):
    """Where a kernel takes arrays, which is all that its twin depends on besides its PTX."""

    name: str  # as the source spells it
    symbol: str
    places: tuple[tuple[int, int], ...]  # each is a parameter's index and an offset within it


_latest_twins: tuple[Arrays, ...] = ()
_checked: Recent[int] = Recent(256)
_faults = 0


def _key(spec: LaunchSpec, values: Sequence[Any]) -> Hashable:
    sizes = tuple([getattr(value, "nbytes", 0) for value in values])
    return spec.image, spec.symbol, spec.geometry, sizes, cell_run(), _faults


def is_due(spec: LaunchSpec, values: Sequence[Any]) -> bool:
    if settings.check_bounds != "first":
        return settings.check_bounds == "always"
    return (_checked.get(_key(spec, values)) or 0) < FIRST_LAUNCHES


def note_launch(spec: LaunchSpec, values: Sequence[Any]) -> None:
    key = _key(spec, values)
    _checked.keep(key, (_checked.get(key) or 0) + 1)


def note_twin(arrays: Arrays) -> None:
    global _latest_twins
    _latest_twins = (arrays, *(each for each in _latest_twins if each.symbol != arrays.symbol))[:_MOST_REMEMBERED]


def likely_twins(source: str) -> list[Arrays]:
    """The kernels that were checked lately and that the source names, the latest first."""
    if settings.check_bounds == "never" or settings.executor != "guarded":
        return []
    return [each for each in _latest_twins if re.search(rf"\b{re.escape(each.name)}\s*\(", source)]


def note_fault() -> None:
    """Every kernel's next launches are checked again."""
    global _faults
    _faults += 1
