"""The part of a PyTorch extension's function that other code must know without importing PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any


class ExtensionCall:
    """A cell may give the name of one to a newer one, and `torch.compile` does not trace into its call."""

    _run: Callable[[Any, Sequence[Any], Mapping[str, Any]], Any]
    _way: Any

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        return self._run(self._way, values, named)


def executor_of(call: ExtensionCall) -> str | None:
    """None follows `settings.executor`."""
    executor: str | None = call._way.executor
    return executor
