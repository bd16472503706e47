"""A Python child process that holds one object, the service, whose methods the parent calls by name."""

from __future__ import annotations

import contextlib
import math
import os
import select
import signal
import socket
import sys
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from workbench.common.files import working_folder_or_root
from workbench.errors import Error
from workbench.process import tools
from workbench.process.channel import Channel

_living: weakref.WeakSet[Child] = weakref.WeakSet()


class OutputSink(Protocol):
    def feed(self, data: bytes) -> None: ...


class Transcript(bytearray):
    """Collects all that a child prints."""

    def feed(self, data: bytes) -> None:
        self.extend(data)

    def __str__(self) -> str:
        return self.decode(errors="replace")


class ChildDied(Error):
    """The child ended without being told to."""

    got_request = True  # False if the request cannot have run
    status = 0  # negative for a signal


class Child:
    """Starting one returns at once, and the first request waits until it is ready. Use it from one thread at a time.

    It never outlives this process. In a forked copy of this process it counts as stopped, and is left running.
    """

    start_seconds: float | None = None  # how long the first request waits for the service to be made

    def __init__(
        self,
        service: str,
        *arguments: Any,
        tool: Sequence[str | Path] = (),
        descriptors: Sequence[int] = (),
        lifetime: float | None = None,
        site_packages: bool = True,
    ) -> None:
        """`service` is "module:Class", and the class is called with `arguments` in the child.

        `tool` is the start of a command that runs the rest, such as compute-sanitizer and its options.
        `descriptors` are inherited under the same numbers. `lifetime` limits all requests together, in seconds.
        Without `site_packages` the child starts sooner, and should import only the standard library and our own code.
        """
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = tools.start(
                [*tool, *_python_command(site_packages), service, str(theirs.fileno())],
                env={**os.environ, "LC_ALL": "C"} if tool else None,
                pass_fds=(theirs.fileno(), *descriptors),
            )
        assert self.process.stdout is not None
        self._channel = Channel(ours)
        self._output = self.process.stdout.fileno()
        os.set_blocking(self._output, False)
        self._events = select.poll()
        self._events.register(ours, select.POLLIN)
        self._events.register(self._output, select.POLLIN)
        self.ready = self.stopped = self._output_ended = False
        self._has_tool, self._last_output = bool(tool), b""
        self._deadline = math.inf if lifetime is None else time.monotonic() + lifetime
        _living.add(self)
        with contextlib.suppress(ConnectionError):  # the first request reports a child that is dead already
            self._channel.send(arguments)

    def __enter__(self) -> Self:
        """The child is stopped at the end of the block, or by an interrupt of the `tools.side_by_side` around it."""
        with contextlib.ExitStack() as scope:
            scope.callback(self.stop)
            scope.enter_context(tools.interruptible(self.process))
            self._scope = scope.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._scope.close()

    def request(
        self,
        method: str,
        *arguments: Any,
        relay: OutputSink | None = None,
        timeout: float | None = None,
        wait_while_printing: bool = False,
    ) -> Any:
        """Returns the method's result, or raises its error. What the child prints meanwhile goes to `relay`.

        Anything that breaks the exchange off stops the child: an interrupt, a TimeoutError or ChildDied.
        With `wait_while_printing`, the timeout does not apply while output is arriving.
        """
        try:
            self.send(method, *arguments, relay=relay)
            return self.receive(relay, timeout, wait_while_printing)
        except KeyboardInterrupt:  # it may come between the two
            self.stop()
            raise

    def send(self, method: str, *arguments: Any, relay: OutputSink | None = None) -> None:
        """The first half of `request`."""
        try:
            if not self.ready:
                _, error = self._reply(relay, self.start_seconds)
                if error:
                    raise error
                self.ready = True
            self._channel.send((method, arguments))
        except (EOFError, ConnectionError):
            raise self._death(relay, got_request=False) from None
        except BaseException:
            self.stop()
            raise

    def wait(self, relay: OutputSink | None = None) -> None:
        """Returns when `receive` would not block. An interrupt leaves the child at its work."""
        for has_reply in self._waits(relay, None):
            if has_reply:
                return
            tools.check_cancelled()

    def receive(
        self, relay: OutputSink | None = None, timeout: float | None = None, wait_while_printing: bool = False
    ) -> Any:
        """The second half of `request`."""
        try:
            result, error = self._reply(relay, timeout, wait_while_printing)
            if relay is not None and error:
                self.drain(relay)
        except (EOFError, ConnectionError) as broken:
            # A socket that is closed with a message unread resets, where it would otherwise just end.
            raise self._death(relay, got_request=isinstance(broken, EOFError)) from None
        except BaseException:
            self.stop()
            raise
        if error:
            raise error
        return result

    def finish(self, relay: OutputSink | None = None) -> int:
        """Lets the child exit by itself, so that it and its tool can write their last output. Returns the status."""
        try:
            self._channel.connection.shutdown(socket.SHUT_WR)
            self._events.unregister(self._channel.connection)
            waits = self._waits(relay, None)
            while not self._output_ended:
                next(waits)
            return self.process.wait()
        finally:
            self.stop()

    def _reply(self, relay: OutputSink | None, timeout: float | None, wait_while_printing: bool = False) -> Any:
        start = self._channel.spin()
        if start is None:
            any(self._waits(relay, timeout, wait_while_printing))
        return self._channel.receive(start)

    def _waits(self, relay: OutputSink | None, timeout: float | None, while_printing: bool = False) -> Iterator[bool]:
        """Waits briefly and relays output, again and again. Each time it yields whether a reply has come."""
        deadline = self._deadline if timeout is None else min(self._deadline, time.monotonic() + timeout)
        while True:
            wait = min(deadline - time.monotonic(), tools.WAKE_SECONDS)
            events = self._events.poll(max(wait, 0) * 1000)
            has_reply = any(descriptor != self._output for descriptor, _ in events)
            if events and not has_reply:
                self._pass_on(relay)
            yield has_reply
            if wait <= 0 and not (events and while_printing):
                raise TimeoutError

    def drain(self, relay: OutputSink | None) -> None:
        """Relays the output that is waiting."""
        while self._pass_on(relay):
            pass

    def _pass_on(self, relay: OutputSink | None) -> bool:
        """Returns whether there was any output."""
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return False
        if data:
            self._last_output = (self._last_output + data)[-2000:]
            if relay is not None:
                relay.feed(data)
        elif not self._output_ended:
            self._output_ended = True
            self._events.unregister(self._output)
        return bool(data)

    def _death(self, relay: OutputSink | None, got_request: bool) -> ChildDied:
        try:
            if self._has_tool:  # it may still be writing its report
                self.finish(relay)
            else:
                self.drain(relay)
        finally:
            self.stop()
        status, last_output = self.process.returncode, self._last_output.decode(errors="replace").strip()
        how = (
            f"was ended by {signal.Signals(-status).name}."
            if status < 0
            else f"ended with status {status}: {last_output}"
        )
        death = ChildDied(f"The worker process {how}")
        death.got_request, death.status = got_request, status
        return death

    def stop(self) -> None:
        """Returns once the child is gone, and no longer has any of our memory open."""
        if not self.stopped:
            if self.process.returncode is None:  # afterwards its id may be another process's
                tools.kill(self.process)
            self.process.wait()
            self._disown()

    def _disown(self) -> None:
        self.stopped = True
        for end in (self._channel.connection, self.process.stdin, self.process.stdout):
            if end:
                end.close()


def _python_command(site_packages: bool) -> list[str]:
    """The child gets this process's import path, without the working folder unless this package is in it."""
    root, here = str(Path(__file__).absolute().parents[2]), working_folder_or_root()
    entries = [entry or here for entry in sys.path if isinstance(entry, str)]
    paths = [*(entry for entry in entries if entry != here or entry == root), root]
    code = f"import sys; sys.path[:] = {paths!r}; from workbench.process.serving import serve; serve(*sys.argv[1:])"
    return [sys.executable, "-P" if site_packages else "-IS", "-c", code]


def _disown_all() -> None:
    """A forked copy of this process that kept our pipes open would keep the children alive after us."""
    for child in list(_living):
        child._disown()


os.register_at_fork(after_in_child=_disown_all)
