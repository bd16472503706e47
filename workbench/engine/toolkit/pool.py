"""The child processes that run NVRTC, libNVVM and nvJitLink.

None of those libraries is loaded into the user's process. There they could not be interrupted, a crash would take the
notebook with it, and a later `import torch` would get our release of them in place of its own.
"""

from __future__ import annotations

import contextlib
import contextvars
import mmap
import os
import signal
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from workbench.common.files import working_folder_or_root
from workbench.engine import drafts
from workbench.errors import CompileError, Error
from workbench.process import scratch, tools
from workbench.process.child import Child, ChildDied, Transcript
from workbench.process.memory_files import memory_file

# One builds while the other precompiles. Any more, which threads needed, end when they have been idle for a while.
_KEPT, _SPARE_SECONDS = 2, 5.0
_MOST, _BYTES_FOR_EACH = 32, 512 << 20
# NVRTC does not look at the cancel flag while it reads C++. It gets this long to stop before it is killed.
_GRACE_SECONDS = 3.0


class Library(NamedTuple):
    title: str  # for messages
    loader: tuple[str, ...]  # "module:Class" of its interface in the child, and that class's arguments


class CompilerCrash(CompileError):
    """A compiler process ended in the middle of a call."""


class CompilerProcess:
    """Whoever has reserved it may call it, from one thread."""

    def __init__(self, expected: Library | None) -> None:
        descriptor = memory_file("workbench-cancel")
        try:
            os.ftruncate(descriptor, 2)
            self.cancel_flag = mmap.mmap(descriptor, 0)
            service, loader = f"{__package__}.service:CompilerService", expected and expected.loader
            self.child = Child(service, descriptor, loader, descriptors=[descriptor], site_packages=False)
        finally:
            os.close(descriptor)
        self.is_reserved = self.owes_reply = False
        self.draft: drafts.DraftWork | None = None  # the draft that has reserved it
        self.idle_since = time.monotonic()
        self.precompiled: weakref.WeakSet[Any] = weakref.WeakSet()  # the headers that would be lost with it
        self.unwanted: list[int] = []  # its descriptors to close at the next call
        self.printed = Transcript()  # during the last call

    @property
    def is_alive(self) -> bool:
        return not self.child.stopped and self.child.process.poll() is None

    def call(self, library: Library, method: str, *arguments: Any) -> Any:
        if not self.draft:
            return self._request("call", library, method, arguments)
        tools.check_cancelled()
        result = self._request("call_in_fork", library, method, arguments)
        tools.check_cancelled()
        return result

    def _request(self, how: str, library: Library, method: str, arguments: tuple[Any, ...]) -> Any:
        unwanted = [self.unwanted.pop() for _ in range(len(self.unwanted))]
        self.printed.clear()
        self.owes_reply = True  # it stays set after an interrupt, wherever that comes
        try:
            self.child.send(how, library.loader, method, arguments, working_folder_or_root(), unwanted)
            if not self.draft:  # a cancelled draft's call returns at once
                self.child.wait(self.printed)
            result = self.child.receive(self.printed)
        except ChildDied as death:
            if not self.child.ready:
                raise Error(f"A process for {library.title} did not start. {death} Run `workbench doctor`.") from None
            raise _crash(library, death.status, str(self.printed)) from None
        except Error:
            self.owes_reply = False
            raise
        self.owes_reply = False
        self.child.drain(self.printed)
        return result

    def cancel(self) -> None:
        """Asks it to give up its call, and waits for that. If it takes too long, the process is stopped."""
        self.cancel_flag[0] = 1
        with contextlib.suppress(Error, TimeoutError):
            if not self.child.stopped:
                self.child.receive(timeout=_GRACE_SECONDS)
        self.cancel_flag[0], self.owes_reply = 0, False


def _crash(library: Library, status: int, printed: str) -> CompilerCrash:
    if status == -signal.SIGKILL:
        what = "was killed, as happens when memory runs out. Free some memory, and build again"
    else:
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        what = f"crashed on this code ({how}). Undo the last edit, or try another release of CUDA"
    return CompilerCrash(f"{library.title} {what}. Nothing else was lost.\n{printed[-2000:]}".strip(), log=printed)


def capacity() -> int:
    """How many compilers this machine has the cores and the memory for."""
    import psutil

    room: int = psutil.virtual_memory().available // _BYTES_FOR_EACH
    return max(1, min(len(os.sched_getaffinity(0)), room, _MOST))


class Pool:
    """Threads share it. It starts processes as they are needed."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.processes: list[CompilerProcess] = []
        self._is_trimming = False

    def start_early(self, expected: Library | None = None) -> None:
        """Lets the first process start, and load the library, while the caller does something else."""
        with self._changed:
            if not self.processes:
                self._start(expected)

    def _start(self, expected: Library | None = None) -> CompilerProcess:
        self.processes.append(process := CompilerProcess(expected))
        with contextlib.suppress(FileNotFoundError):
            scratch.remove_abandoned(tempfile.gettempdir())
        return process

    @contextlib.contextmanager
    def reserved(
        self, wanted: CompilerProcess | None = None, patience: float = 0, *, to_precompile: bool = False
    ) -> Iterator[CompilerProcess]:
        """Gives `wanted` if it is free within `patience` seconds, and otherwise any process.

        Precompiled headers gather in one process, and other work goes to the rest, which cost nothing to kill.
        """
        process, deadline = None, time.monotonic() + patience
        if draft := drafts.current():
            draft.on_cancel.add(self._stop_cancelled_drafts)
        try:
            with self._changed:
                while not (process := self._choose(wanted, deadline, to_precompile)):
                    self._changed.wait(tools.WAKE_SECONDS)
                    tools.check_cancelled()
                process.is_reserved, process.draft = True, draft
            yield process
        finally:
            # A call that was interrupted is ended by a kill, unless precompiled headers would be lost.
            if process and process.owes_reply and process.precompiled:
                threading.Thread(target=self._release_when_cancelled, args=[process], daemon=True).start()
            elif process:
                self._release(process)

    def _choose(self, wanted: CompilerProcess | None, deadline: float, to_precompile: bool) -> CompilerProcess | None:
        for ended in [each for each in self.processes if not each.is_reserved and not each.is_alive]:
            self._remove(ended)
        if any(each.draft and each.draft.stopped for each in self.processes):
            return None  # it is about to be free, and no other process need start in its place
        if wanted in self.processes and wanted and (not wanted.is_reserved or time.monotonic() < deadline):
            return None if wanted.is_reserved else wanted
        if free := [each for each in self.processes if not each.is_reserved]:
            return (max if to_precompile else min)(free, key=lambda each: len(each.precompiled))
        # One more than the capacity, so that precompiling never keeps a build waiting.
        return self._start() if len(self.processes) < _KEPT or len(self.processes) <= capacity() else None

    def _stop_cancelled_drafts(self) -> None:
        with self._changed:
            for each in self.processes:
                if each.draft and each.draft.stopped:
                    each.cancel_flag[0] = 1

    def _release_when_cancelled(self, process: CompilerProcess) -> None:
        process.cancel()
        self._release(process)

    def _release(self, process: CompilerProcess) -> None:
        with self._changed:
            process.is_reserved, process.draft, process.idle_since = False, None, time.monotonic()
            process.cancel_flag[0] = 0
            if (process.owes_reply or process.child.stopped) and process in self.processes:
                self._remove(process)
            if len(self.processes) > _KEPT and not self._is_trimming:
                self._is_trimming = True
                threading.Thread(target=self._trim, daemon=True).start()
            self._changed.notify_all()

    def _trim(self) -> None:
        while self._is_trimming:
            time.sleep(_SPARE_SECONDS)
            with self._changed:
                for each in sorted(self.processes, key=lambda each: -len(each.precompiled))[_KEPT:]:
                    if not each.is_reserved and time.monotonic() - each.idle_since >= _SPARE_SECONDS:
                        self._remove(each)
                self._is_trimming = len(self.processes) > _KEPT

    def _remove(self, process: CompilerProcess) -> None:
        self.processes.remove(process)
        process.child.stop()

    def close(self) -> None:
        """Ends the processes. None may be reserved."""
        with self._changed:
            for process in list(self.processes):
                self._remove(process)


shared = Pool()
# A thread whose builds should not disturb the notebook's sets a pool of its own here. It gets no precompiled headers.
private: contextvars.ContextVar[Pool | None] = contextvars.ContextVar("pool", default=None)


def current() -> Pool:
    return private.get() or shared


def call(library: Library, method: str, *arguments: Any) -> Any:
    """Runs a method of the library's interface in any process."""
    with current().reserved() as process:
        return process.call(library, method, *arguments)


def _start_afresh() -> None:
    """The processes belong to the original of a forked copy, and one of its threads may have held the lock."""
    global shared
    shared = Pool()


os.register_at_fork(after_in_child=_start_afresh)
