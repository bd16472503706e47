"""The user's folders and files. A failure or a kill leaves the old file as it was."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from workbench.errors import ArgumentError


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise ArgumentError("The working folder has been deleted. Change to another, with os.chdir or %cd.") from None


def working_folder_or_root() -> str:
    """For a child process, which needs some folder even if ours has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return "/"


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ArgumentError(f"Cannot make the folder {folder}: {error.strerror}.") from None


def files_under(folder: Path, skips: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Leaves out hidden files and folders, links to folders, and the subfolders that `skips` accepts."""

    def refuse(error: OSError) -> NoReturn:
        raise ArgumentError(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        if Path(parent) != folder and skips(Path(parent)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        # A pipe would block. A broken link is kept, to be reported.
        yield from (path for path in paths if os.path.isfile(path) or not os.path.exists(path))


def write_atomically(path: Path, data: bytes) -> None:
    """Writes to a path that the user chose: a link there is followed, and the file keeps its permissions."""
    target = Path(os.path.realpath(path))
    try:
        mode = target.stat().st_mode
    except OSError:
        mode = None  # writing will say why, unless the file is just new
    if mode is not None and not stat.S_ISREG(mode):
        raise ArgumentError(f"Cannot write {path}: it is {'a folder' if stat.S_ISDIR(mode) else 'not a plain file'}.")
    _write_aside(target, data, path, mode, durable=True)


def replace_file(path: Path, data: bytes) -> None:
    """Writes to a name that came out of a file: a link there is replaced, and never followed."""
    _write_aside(path, data, path, None, durable=False)


def _write_aside(target: Path, data: bytes, shown: Path, mode: int | None, *, durable: bool) -> None:
    aside = target.with_name(f".{os.urandom(8).hex()}.unfinished")
    try:
        try:
            with aside.open("xb") as file:
                if mode is not None:
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            aside.replace(target)
        finally:
            aside.unlink(missing_ok=True)
    except OSError as error:
        raise ArgumentError(f"Cannot write {shown}: {error.strerror}.") from None
