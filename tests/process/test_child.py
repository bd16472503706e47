"""The protocol that every Python child process of ours speaks."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest

import workbench
from workbench.process import tools
from workbench.process.child import Child, ChildDied, Transcript

SERVICE = """
import ctypes, os, sys, time
from workbench.errors import ArgumentError

class Service:
    def __init__(self, greeting="hello"):
        if not greeting:
            raise ArgumentError("no greeting")
        self.greeting = greeting

    def echo(self, value):
        return self.greeting, value

    def run(self, code):
        return eval(code)

    def refuse(self):
        print("about to refuse", flush=True)
        raise ArgumentError("refused")

    def chatter(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            os.write(1, b"x" * 100)
"""
NAME = "some_service:Service"
HANG = "ctypes.PyDLL(None).sleep(60)"  # holds the interpreter's lock
TOOL = ["sh", "-c", 'echo before; "$@"; status=$?; sleep 0.1; echo after $status', "tool"]


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    (tmp_path / "services").mkdir()
    (tmp_path / "services" / "some_service.py").write_text(SERVICE)
    monkeypatch.syspath_prepend(tmp_path / "services")
    return tmp_path / "services"


def ends(pid):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if ") Z " in Path(f"/proc/{pid}/stat").read_text():
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.02)
    return False


def test_results_errors_and_output_come_back():
    output = Transcript()
    with Child(NAME, "hi") as child:
        assert child.request("echo", bytes(5_000_000)) == ("hi", bytes(5_000_000))
        with pytest.raises(workbench.ArgumentError, match="refused"):
            child.request("refuse", relay=output)
        assert str(output) == "about to refuse\n"
        child.request("run", "print('y' * 300_000, end='')", relay=output)
        assert child.finish(output) == 0
    assert output.count(b"y") == 300_000 and child.stopped


def test_a_service_that_cannot_be_made_says_why():
    child = Child(NAME, "")
    with pytest.raises(workbench.ArgumentError, match="no greeting"):
        child.request("echo", 1)
    assert child.stopped
    with pytest.raises(ChildDied, match="No module named 'absent'") as death:
        Child("absent:Service").request("echo", 1)
    assert not death.value.got_request


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [("1 / 0", 1, "ZeroDivisionError"), ("os._exit(3)", 3, "status 3"), ("os.kill(os.getpid(), 9)", -9, "SIGKILL")],
)
def test_a_death_is_reported_with_its_cause(code, status, words):
    with pytest.raises(ChildDied, match=words) as death:
        Child(NAME).request("run", code)
    assert (death.value.status, death.value.got_request) == (status, True)


def test_a_request_to_a_dead_child_is_known_not_to_have_run():
    child = Child(NAME)
    child.request("echo", 1)
    child.process.kill()
    with pytest.raises(ChildDied) as death:
        child.request("echo", 1)
    assert not death.value.got_request


@pytest.mark.parametrize("call", [("run", HANG), ("chatter", 60)])
def test_a_time_limit_stops_it(call):
    child = Child(NAME)
    with pytest.raises(TimeoutError):
        child.request(*call, timeout=0.1)
    assert child.process.returncode == -signal.SIGKILL


def test_an_interrupt_stops_it():
    child = Child(NAME)
    child.request("echo", 1)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        child.request("run", HANG)
    assert child.process.returncode == -signal.SIGKILL


def test_an_interrupt_reaches_the_children_of_other_threads():
    children = []

    def task():
        with Child(NAME) as child:
            children.append(child)
            child.request("echo", 1)
            os.kill(os.getpid(), signal.SIGINT)
            child.request("run", HANG)

    with pytest.raises(KeyboardInterrupt):
        tools.side_by_side([task])
    assert children[0].process.returncode == -signal.SIGKILL


def test_descriptors_are_inherited():
    reading, writing = os.pipe()
    with Child(NAME, descriptors=[writing]) as child:
        child.request("run", f"os.write({writing}, b'through')")
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert pipe.read() == b"through"


def test_a_tool_has_the_last_word():
    output = Transcript()
    with Child(NAME, tool=TOOL) as child:
        assert child.request("echo", 1, relay=output) == ("hello", 1)
        child.finish(output)
    with pytest.raises(ChildDied):
        Child(NAME, tool=TOOL).request("run", "os._exit(3)", relay=output)
    assert str(output) == "before\nafter 0\nbefore\nafter 3\n"


def test_a_lifetime_ends_the_tool_and_its_target():
    child = Child(NAME, tool=TOOL, lifetime=2)
    pid = child.request("run", "os.getpid()")
    with pytest.raises(TimeoutError):
        child.request("run", HANG)
    assert pid != child.process.pid and ends(pid)


def test_a_missing_tool_is_named():
    with pytest.raises(workbench.ToolNotFoundError, match="no-such-tool did not start"):
        Child(NAME, tool=["no-such-tool"])


def test_it_survives_a_fork_and_dies_with_its_parent(python, service):
    code = f"""
import os, sys, threading, time
sys.path.append({str(service)!r})
from workbench.process.child import Child
child = Child({NAME!r})
if not (fork := os.fork()):
    child.stop()
    os.close(1), os.close(2), time.sleep(60)
print(child.request("run", "os.getpid()"), fork, flush=True)
threading.Timer(0.2, os.kill, (os.getpid(), 9)).start()
child.request("run", {HANG!r})"""
    pid, fork = map(int, python(code, check=False).split())
    try:
        assert ends(pid)
    finally:
        os.kill(fork, signal.SIGKILL)


def test_the_gpu_worker_imports_neither_numpy_nor_the_engine():
    with Child(NAME) as child:
        modules = child.request("run", "__import__('workbench.runtime.executors.worker_main') and list(sys.modules)")
    assert not [name for name in modules if name.startswith(("numpy", "workbench.api", "workbench.engine"))]


def test_a_child_starts_when_the_working_folder_has_been_deleted(tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    with Child(NAME) as child:
        assert child.request("echo", 1) == ("hello", 1)
