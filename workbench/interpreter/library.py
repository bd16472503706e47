"""Builds the C++ under native/ with g++, and keeps the results by their content.

Processes that want the same file take turns on a lock, so it is built once. It is written aside and renamed into place.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
import shlex
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.engine import cache
from workbench.engine.toolkit.install_hints import install_hint
from workbench.errors import Error, ToolNotFoundError
from workbench.process.scratch import ScratchFolder
from workbench.process.tools import WAKE_SECONDS, run_tool, side_by_side

NATIVE = Path(__file__).with_name("native")

_FLAGS = (
    *(
        "-std=c++17",
        "-pipe",
        "-fPIC",
        "-pthread",
        "-fvisibility=hidden",
        "-fno-semantic-interposition",
        "-fno-stack-protector",
    ),
    *("-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"),
)
_FAST = ("-O2", "-ftree-vectorize", "-fvect-cost-model=dynamic", "-fpeel-loops")
# Each folder of the core is one translation unit. The last runs once in a launch, so it is not worth much optimizing.
_CORE = {"execution": (*_FAST, "-fno-tree-slp-vectorize"), "handlers": _FAST, "device": ("-Og",)}
# What /proc/cpuinfo must list, and what g++ is then told. Each level adds to the one before.
_X86_LEVELS = (
    ("avx2 fma f16c bmi1 bmi2 abm popcnt", "-mavx2 -mfma -mf16c -mbmi -mbmi2 -mlzcnt -mpopcnt -mtune=haswell"),
    ("avx512f avx512bw avx512dq avx512vl", "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512"),
)
_INCLUDE = re.compile(rb'^\s*#\s*include "([^"]+)"', re.MULTILINE)
_UNUSED_SECONDS = 30 * 24 * 3600


def start_building(build: Callable[[], object]) -> None:
    """Runs a build in the background. A failure shows when its library is needed."""

    def work() -> None:
        with contextlib.suppress(Error, OSError, RuntimeError):  # the last means that Python is exiting
            build()

    threading.Thread(target=work, name="building the CPU executor", daemon=True).start()


def core() -> Path:
    """Nearly every kernel needs the common family too, so it is built beside the core."""
    setup = _setup()
    target, parts = _core(setup)
    if not target.exists():
        _build_all([*parts, _family("common", setup)])
    return target.build()


def families(names: Iterable[str]) -> dict[str, Path]:
    targets = {name: _family(name, _setup()) for name in sorted(names)}
    _build_all(targets.values())
    return {name: target.path for name, target in targets.items()}


def build(source: Path, flags: Sequence[str] = ()) -> Path:
    """A shared library of another source. The flags come last, so they may name libraries."""
    return _Target(source.stem, [source], (*_FAST, "-shared", *flags), ".so", _setup()).build()


class _Setup(NamedTuple):
    """What a build depends on that may change while a process runs."""

    folder: Path
    search_path: str | None
    extra_flags: str


def _setup() -> _Setup:
    return _Setup(_folder(), os.environ.get("PATH"), os.environ.get("WORKBENCH_CPU_CXXFLAGS", ""))


@functools.cache
def _core(setup: _Setup) -> tuple[_Target, list[_Target]]:
    parts = [
        _Target(name, sorted((NATIVE / name).glob("*.cpp")), (*flags, "-c"), ".o", setup)
        for name, flags in _CORE.items()
    ]
    return _Target("core", [], ("-shared", *(str(part.path) for part in parts), "-ldl"), ".so", setup), parts


@functools.cache
def _family(name: str, setup: _Setup) -> _Target:
    return _Target(name, [NATIVE / "families" / f"{name}.cpp"], (*_FAST, "-shared"), ".so", setup)


def _build_all(targets: Iterable[_Target]) -> None:
    if tasks := [target.build for target in targets if not target.exists()]:
        side_by_side(tasks)


class _Target:
    def __init__(self, name: str, sources: Sequence[Path], flags: Sequence[str], suffix: str, setup: _Setup) -> None:
        compiler, identity = _compiler()
        extra = shlex.split(setup.extra_flags)
        flags = [*_FLAGS, *_processor_flags(), *flags, *extra]
        included = [word for source in sources for word in ("-include", str(source))]
        self._command = [compiler, f"-I{NATIVE}", *included, "-x", "c++", os.devnull, "-x", "none", *flags]
        self.path = setup.folder / f"{name}-{cache.digest_of(identity, flags, _digest(tuple(sources)))[:32]}{suffix}"

    def exists(self) -> bool:
        try:
            os.utime(self.path)
        except FileNotFoundError:
            return False
        return True

    def build(self) -> Path:
        if self.exists():
            return self.path
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.path.with_suffix(".lock"), "w") as lock:
            while not _succeeds(lambda: fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)):
                time.sleep(WAKE_SECONDS / 5)
            if not self.exists():
                self._compile()
                _remove_unused(self.path.parent)
        return self.path

    def _compile(self) -> None:
        unfinished = self.path.with_suffix(f".{os.getpid()}.unfinished")
        try:
            run = run_tool([*self._command, "-o", unfinished], environment={"LD_PRELOAD": ""})  # no sanitizer in g++
            if run.returncode:
                raise Error(f"g++ could not build the CPU executor. It needs g++ 9 or later.\n{run.stdout[-4000:]}")
            os.replace(unfinished, self.path)
        finally:
            unfinished.unlink(missing_ok=True)


def _succeeds(attempt: Callable[[], None]) -> bool:
    try:
        attempt()
    except BlockingIOError:
        return False
    return True


def _remove_unused(folder: Path) -> None:
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                path.unlink()


def _folder() -> Path:
    if shared := os.environ.get("WORKBENCH_CPU_LIBRARIES"):
        return Path(shared).absolute()
    return (root / "interpreter").resolve() if (root := cache.folder()) else _temporary_folder().path


@functools.cache
def _temporary_folder() -> ScratchFolder:
    return ScratchFolder("interpreter")


def _compiler() -> tuple[str, object]:
    """Its path, and a value that changes when it is replaced."""
    if not (path := shutil.which("g++")):
        raise ToolNotFoundError(f"Running a kernel on the CPU needs g++, which was not found. {install_hint('g++')}")
    status = os.stat(path)
    return path, (os.path.realpath(path), status.st_size, status.st_mtime_ns, os.uname().machine)


@functools.cache
def _processor_flags() -> tuple[str, ...]:
    """Other processors than x86-64 list none of these features, and get g++'s defaults."""
    with open("/proc/cpuinfo") as lines:
        features = set(next((line for line in lines if line.startswith("flags")), "").split())
    flags: list[str] = []
    for needed, added in _X86_LEVELS:
        if not features.issuperset(needed.split()):
            break
        flags += added.split()
    return tuple(flags)


@functools.cache
def _digest(sources: tuple[Path, ...]) -> str:
    """Of the sources, and of every header under native/ that they reach."""
    paths = list(sources)
    for path in paths:
        for name in map(os.fsdecode, _INCLUDE.findall(_content(path))):
            paths += [each for each in (path.parent / name, NATIVE / name) if each not in paths and each.exists()]
    return cache.digest_of(*map(_content, paths))


_content = functools.cache(Path.read_bytes)
