"""The result of `launch.watch`: a masked array, with its text."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.common.wording import count
from workbench.features.watch.heat_map import HeatMaps
from workbench.features.watch.probed import Recording
from workbench.features.watch.samples import Samples
from workbench.formats.binaries.cubin import Dim3
from workbench.views import html
from workbench.views.printable import printable
from workbench.views.quantities import columns
from workbench.views.showing import show_either

_SHOWN_VISITS, _SHOWN_THREADS = 4, 8


class Watch:
    """An expression's values in one block, by visit to the line and then by thread. Index it as an array."""

    def __init__(
        self,
        kernel: str,
        expression: str,
        line: int,
        block: Dim3,
        threads: Dim3,
        recording: Recording,
        notes: tuple[str, ...],
    ) -> None:
        self.expression, self.line, self.block, self.notes = expression, line, block, notes
        self._kernel, self._recording, self._samples = kernel, recording, Samples(recording, threads)

    @functools.cached_property
    def values(self) -> np.ma.MaskedArray[Any, Any]:
        """By visit, by thread (z, y, x) and by element. A thread that did not make a visit is masked in it."""
        samples, data = self._samples, self._recording.values.copy()
        if data.dtype.kind in "fc":
            data[~samples.reached] = np.nan
        values = np.ma.MaskedArray(data, mask=False)
        values[~samples.reached] = np.ma.masked
        return values.reshape(len(data), *samples.block_shape, *data.shape[2:])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __getitem__(self, key: Any) -> Any:
        return self.values[key]

    def __len__(self) -> int:
        return len(self._recording.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """`np.asarray` drops the mask. Under it, floats are NaN and other types are zero."""
        return self.values.astype(dtype or self.values.dtype, copy=bool(copy))

    def _heading(self) -> Iterator[str]:
        visits, samples = self._recording.visits, self._samples
        yield (
            f"{printable(self.expression)} ({self._recording.type.name}) just before line {self.line}, "
            f"in block {self.block} of {self._kernel}"
        )
        if not visits.any():
            yield f"None of its {count(len(visits), 'thread')} reached the line."
        else:
            fewest, most = int(visits[visits > 0].min()), int(visits.max())
            often = "once" if most == 1 else f"{most:,} times" if fewest == most else f"{fewest:,} to {most:,} times"
            yield f"{np.count_nonzero(visits):,} of its {count(len(visits), 'thread')} reached the line, {often} each."
        for name, test in (("NaN", np.isnan), ("Infinite", np.isinf)):
            if found := samples.search(test):
                where = f"in visit {found.visit} of {samples.thread_name(found.thread)}"
                yield f"{name}: {count(found.total, 'value')}, the first {where}."
        yield from self.notes

    def __repr__(self) -> str:
        samples = self._samples
        threads = np.flatnonzero(self._recording.visits)[:_SHOWN_THREADS]
        visits = range(min(len(self), _SHOWN_VISITS))
        rows = [
            [samples.thread_name(t), *(samples.brief(v, t) if samples.reached[v, t] else "-" for v in visits)]
            for t in threads
        ]
        table = columns([["", *(f"visit {visit}" for visit in visits)], *rows], "  ") if rows else []
        return "\n".join([*self._heading(), *table])

    def _heat_maps(self) -> HeatMaps:
        return HeatMaps("\n".join(self._heading()), self._samples)

    def _repr_html_(self) -> str:
        return html.frame(self._heat_maps().static())

    def _ipython_display_(self) -> None:
        show_either(self, self._heat_maps, "watch")
