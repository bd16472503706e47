"""Drafts, given to the kernel's side as the page's messages would be. tests/browser has the page's side."""

import queue
import threading
import time
from unittest.mock import Mock

import psutil
import pytest

import workbench
from tests.engine.test_processes import ENDLESS
from workbench.api.code.dependencies import notebook
from workbench.api.handles.module import compiled_of, summary_of
from workbench.engine import cache
from workbench.engine.builds import builder
from workbench.engine.compilers import compiling, nvcc, pch
from workbench.engine.toolkit import nvrtc_library, pool
from workbench.magics.cells.commands import PARSERS
from workbench.magics.drafts import scheduler
from workbench.magics.drafts.channel import Channel
from workbench.magics.versions import history

PATIENCE = 120


class Notebook:
    def __init__(self, shell):
        self.shell, self.names = shell, shell.user_ns
        self._kernel = Mock()
        self._kernel.session.send = lambda socket, kind, content, parent: parent["replies"].put(content["data"])
        runner = shell.magics_manager.registry["CellMagics"]._runner
        self._channel = Channel(self._kernel, lambda *draft: runner.draft(PARSERS, *draft))

    def send(self, text):
        replies = queue.Queue()
        self._channel.handle_msg({"content": {"data": {"cell": "one", "text": text}}, "replies": replies})
        return replies

    def draft(self, text):
        return final(self.send(text))

    def run(self, text):
        self.shell.run_cell(text, cell_id="one").raise_error()
        return self.names.get("m")


def final(replies):
    while not (reply := replies.get(timeout=PATIENCE))["final"]:
        pass
    return reply["marks"]


def places(marks):
    return [(mark["line"], mark["column"], mark["severity"]) for mark in marks]


def kernel(value, flags="--as m"):
    return f"%%cuda {flags}\n__global__ void drafted(int* x) {{\n  *x = {value};\n}}"


@pytest.fixture
def page(shell, cell):
    return Notebook(shell)


@pytest.fixture
def compiles(monkeypatch):
    monkeypatch.setattr(compiling, "_compile", spy := Mock(wraps=compiling._compile))
    return spy


def test_a_draft_leaves_no_trace_until_a_run_takes_its_build(page, compiles, tmp_path, monkeypatch, capsys):
    page.run(kernel(1, "--as before"))
    capsys.readouterr()
    workbench.settings.dump_dir = tmp_path / "dumps"
    monkeypatch.setattr(history, "moved", entered := Mock(wraps=history.moved))
    names, stored, text = dict(page.names), set(cache.folder().iterdir()), kernel(2, "--as m --launch 'ran = 1'")
    compiles.reset_mock()
    assert page.draft(text) == page.draft(kernel(3, "--header mine.cuh")) == []
    assert (page.names, set(cache.folder().iterdir()), notebook.headers) == (names, stored, {})
    assert not entered.called and not workbench.settings.dump_dir.exists() and capsys.readouterr() == ("", "")

    monkeypatch.setattr(builder, "describe", described := Mock(wraps=builder.describe))
    module = page.run(text)
    assert compiles.call_count == 2 and summary_of(module).seconds is None and page.names["ran"] == 1
    assert not described.called
    assert cache.folder() / compiled_of(module).build.key in set(cache.folder().iterdir()) - stored


@pytest.mark.parametrize("value", ["4", "4 +"])
def test_a_run_joins_the_draft_that_is_under_way(page, compiles, monkeypatch, value):
    has_joined, serves = threading.Event(), scheduler._serves
    compiles.side_effect = lambda unit: has_joined.wait(PATIENCE) and compiles._mock_wraps(unit)
    monkeypatch.setattr(scheduler, "_serves", lambda *both: (serves(*both), has_joined.set())[0])
    page.send(kernel(value))
    error = page.shell.run_cell(kernel(value), cell_id="one").error_in_exec
    assert compiles.call_count == 1
    assert "expected an expression" in str(error) if "+" in value else page.names["m"]["drafted"]


def busy_fork():
    """The process that is compiling an endless draft."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        for process in list(pool.shared.processes):
            for fork in psutil.Process(process.child.process.pid).children():
                if process.owes_reply and fork.status() != psutil.STATUS_ZOMBIE and fork.cpu_times().user > 0.1:
                    return fork
        time.sleep(0.01)
    raise TimeoutError


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_newer_draft_or_any_cell_cancels_a_draft_and_no_precompiled_header_is_lost(page, toolchain):
    page.run(kernel(5))
    pch.wait()
    for cancel in (lambda: page.draft(kernel(6)), lambda: page.run("pass")):
        compilers = list(pool.shared.processes)
        replies, fork = page.send(f"%%cuda\n{ENDLESS}"), busy_fork()
        cancel()
        assert final(replies) is None
        while not has_ended(fork):  # it has been killed, and is freeing its memory
            time.sleep(0.01)
        assert any(each.precompiled and each.is_alive for each in compilers) == nvrtc_library.load(toolchain).has_pch
    log = compiled_of(page.run(kernel(6))).build.output.log
    assert ("using precompiled header" in log) == nvrtc_library.load(toolchain).has_pch


def test_errors_and_warnings_are_marked_where_they_are(page):
    assert places(page.draft("\n\n" + kernel("7 +"))) == [(3, 11, "error")]
    assert places(page.draft(kernel("8; int unused"))) == [(3, 15, "warning")]
    template = "%%cuda\ntemplate <class T> __global__ void unused(T* x) {\n  *x = mistyped;\n}"
    assert places(page.draft(template)) == [(3, 8, "warning")]
    [mark] = page.draft(kernel(9, "--arch sm_1x"))
    assert mark["line"] == 1 and "sm_1x" in mark["message"]
    ptx = "%%ptx\n.version 8.0\n.target sm_75\n.address_size 64\n.entry k() {\n  nonsense.b32 %r1;\n}"
    assert places(page.draft(ptx))[0][::2] == (6, "error")


def test_an_undefined_name_is_marked_before_nvcc_has_confirmed_it(page, with_nvcc, monkeypatch):
    is_marked = threading.Event()

    def never_ends(*arguments):
        is_marked.wait(PATIENCE)
        raise KeyboardInterrupt

    monkeypatch.setattr(nvcc, "compile_unit", never_ends)
    replies = page.send(kernel("MISSING"))
    early = replies.get(timeout=PATIENCE)
    is_marked.set()
    assert not early["final"] and places(early["marks"]) == [(3, 8, "error")] and final(replies) is None


def test_a_flags_expression_keeps_the_value_of_the_last_run(page):
    page.run("values = [10, 11]")
    flags = "--as m -DN={values.pop()}"
    assert page.draft(kernel("N", flags)) is None
    page.run(kernel("N", flags))
    checked = kernel("N; static_assert(N == 11)", flags)
    assert page.draft(checked) == [] and page.names["values"] == [10]
    with pytest.raises(workbench.CompileError, match="static assertion"):
        page.run(checked)


@pytest.mark.parametrize(
    "flags", ["--name saved.cu", "--link op=calls.append(1)", "--link function", "-- --time=written.csv", "--help"]
)
def test_what_would_do_more_than_build_is_not_drafted(page, compiles, tmp_path, capsys, flags):
    page.run("calls = []\ndef function(x): return x")
    assert page.draft(kernel(12, flags)) is None
    assert not compiles.called and not page.names["calls"] and capsys.readouterr() == ("", "")
    assert not any((tmp_path / "notebook").iterdir())


def test_a_setting_turns_drafts_off(page, compiles):
    workbench.settings.drafts = False
    assert page.draft(kernel(13)) is None and not compiles.called


def test_a_programs_draft_is_built_and_not_run(page, with_nvcc, monkeypatch):
    from workbench.engine.host import host_pch
    from workbench.magics.cells import program_cells

    monkeypatch.setattr(program_cells, "run", ran := Mock())
    monkeypatch.setattr(host_pch.Split, "_precompile", precompiled := Mock())
    workbench.settings.cpu_fallback = False
    text = "%%cuda --as m\nint main() { int drafted; }"
    assert places(page.draft(text)) == [(2, 18, "warning")] and not ran.called and not precompiled.called
    assert compiled_of(page.run(text)).program.executable.cached and ran.called


def test_an_inspectors_question_gives_way_to_a_cell_and_is_answered_after_it(page):
    from workbench.process.tools import run_tool

    attempts, is_answered = queue.Queue(), threading.Event()

    def answer():
        attempts.put(has_run := "ran" in page.names)
        run_tool(["sleep", "0" if has_run else "600"])
        is_answered.set()

    page.shell._workbench_runner._drafter.scheduler.between_cells(answer)
    assert attempts.get(timeout=PATIENCE) is False
    page.run("ran = True")
    assert is_answered.wait(PATIENCE) and attempts.get_nowait() is True
