"""The workbench's settings. Each takes its first value from the variable WORKBENCH_<NAME>."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from workbench.errors import ArgumentError

EXECUTORS = ("guarded", "direct", "cpu")


class Definition(NamedTuple):
    default: Any
    convert: Callable[[Any], Any]
    expected: str
    help: str


def _positive(value: Any) -> float:
    if isinstance(value, bool) or not 0 < float(value) < float("inf"):
        raise ValueError(value)
    return float(value)


def _one_of(*choices: str) -> Callable[[Any], str]:
    return lambda value: choices[choices.index(value)]


def _switch(value: Any) -> bool:
    return ("false", "0", "no", "off", "true", "1", "yes", "on").index(str(value).lower()) >= 4


def _path(value: Any) -> Path:
    return Path(value).expanduser().absolute()


def _paths(value: Any) -> tuple[Path, ...]:
    items = os.fspath(value).split(os.pathsep) if isinstance(value, str | os.PathLike) else value
    return tuple(_path(item) for item in items if item)


DEFINITIONS = {
    "arch": Definition(None, str, "a target such as sm_90", "The target of builds that name none."),
    "cache_dir": Definition(None, _path, "a folder", "Where builds are kept."),
    "cache_size_mb": Definition(1024.0, _positive, "a positive number", "The disk cache's cap."),
    "dump_dir": Definition(None, _path, "a folder", "Where every build is also written, as a snapshot."),
    "toolkit": Definition(None, _path, "a folder", "The CUDA toolkit to use, in place of the one found."),
    "library_path": Definition(None, _paths, "a list of folders", "Where device libraries are looked for first."),
    "executor": Definition(
        "guarded", _one_of(*EXECUTORS), "'guarded', 'direct' or 'cpu'", "Where kernel[...](...) runs."
    ),
    "check_bounds": Definition(
        "first",
        _one_of("first", "always", "never"),
        "'first', 'always' or 'never'",
        "Which guarded launches check each access against its array.",
    ),
    "cpu_fallback": Definition(True, _switch, "True or False", "Whether code runs on the CPU if there is no GPU."),
    "timeout": Definition(None, _positive, "a positive number of seconds", "A guarded launch's time limit."),
    "fail_cells": Definition(True, _switch, "True or False", "Whether a failed build or run fails its cell."),
    "drafts": Definition(True, _switch, "True or False", "Whether JupyterLab builds a cell while it is typed."),
    "replay_timeout": Definition(
        30.0, _positive, "a positive number of seconds", "The time limit for finding a fault's line."
    ),
}


class Settings:
    """Assign to an attribute to change it. None restores the default."""

    arch: str | None
    cache_dir: Path | None
    cache_size_mb: float
    dump_dir: Path | None
    toolkit: Path | None
    library_path: tuple[Path, ...] | None
    executor: str
    check_bounds: str
    cpu_fallback: bool
    timeout: float | None
    fail_cells: bool
    drafts: bool
    replay_timeout: float

    def __init__(self) -> None:
        for name in DEFINITIONS:
            variable = f"WORKBENCH_{name.upper()}"
            self._store(name, os.environ.get(variable) or None, variable)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in DEFINITIONS:
            raise ArgumentError(f"There is no setting {name!r}. The settings are: {', '.join(DEFINITIONS)}.")
        self._store(name, value, f"The setting {name}")

    def _store(self, name: str, value: Any, origin: str) -> None:
        definition = DEFINITIONS[name]
        try:
            vars(self)[name] = definition.default if value is None else definition.convert(value)
        except (TypeError, ValueError, OverflowError, RuntimeError):  # the last is for ~name with no such user
            raise ArgumentError(f"{origin} must be {definition.expected}, not {value!r}.") from None

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


settings = Settings()
