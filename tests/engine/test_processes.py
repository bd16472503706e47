"""NVIDIA's compiler libraries run in child processes."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import workbench
from workbench.engine.compilers import pch
from workbench.engine.toolkit import pool
from workbench.runtime.bounds import schedule

# The compiler works out 16,384 constants, which takes minutes and little memory. An optimizer could give up sooner.
ENDLESS = """__host__ __device__ constexpr unsigned churn(unsigned x) {
    for (int i = 0; i < 20000; i++) x = x * 5 + 1;
    return x;
}
template <unsigned FROM, unsigned N> constexpr unsigned sum = sum<FROM, N / 2> + sum<FROM + N / 2, N / 2>;
template <unsigned FROM> constexpr unsigned sum<FROM, 1> = churn(FROM);
__global__ void k(unsigned* x) { *x = sum<0, 16384>; }"""


def names(module):
    return [kernel.name for kernel in module._summary.kernels]


def kernel(number):
    return f"__global__ void k{number}(int* x) {{ *x = {number}; }}"


def when_compiling(action):
    """Calls `action` with the compiler process, once that has worked for a while."""
    pch.wait()

    def busy():
        return [each for each in pool.shared.processes if each.owes_reply and each.child.ready]

    def watch():
        while not busy():
            time.sleep(0.01)
        time.sleep(0.2)
        pch.wait()  # another process may be making a header beside the build
        while not (processes := busy()):
            time.sleep(0.01)
        action(processes[0].child.process.pid)

    threading.Thread(target=watch, daemon=True).start()


def test_the_stop_button_ends_a_build_and_its_compiler():
    pch.wait()
    pool.shared.close()  # a process that held precompiled headers would be given time to stop by itself
    compilers = []
    when_compiling(lambda pid: compilers.append(psutil.Process(pid)) or os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        workbench.compile(ENDLESS)
    assert not compilers[0].is_running()
    assert names(workbench.compile(kernel(1))) == ["k1"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a second core")
def test_the_stop_button_ends_the_build_of_a_checked_twin_too():
    def busy():
        return sum(each.owes_reply and each.is_alive for each in pool.shared.processes)

    def interrupt_both():
        while busy() < 2:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    pch.wait()
    schedule.note_twin(schedule.Arrays("k", "_Z1kPj", ((0, 0),)))
    threading.Thread(target=interrupt_both, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        workbench.compile(ENDLESS)
    deadline = time.monotonic() + 20
    while busy() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not busy()


@pytest.mark.parametrize(
    ("cause", "message"),
    [(signal.SIGSEGV, r"NVRTC crashed on this code \(Segmentation fault\)"), (signal.SIGKILL, "memory runs out")],
)
def test_a_compiler_that_dies_costs_only_its_build(cause, message):
    when_compiling(lambda pid: os.kill(pid, cause))
    with pytest.raises(workbench.CompileError, match=message):
        workbench.compile(ENDLESS)
    assert names(workbench.compile(kernel(int(cause)))) == [f"k{int(cause)}"]


def test_threads_build_at_once_and_the_spare_processes_end(monkeypatch):
    monkeypatch.setattr(pool, "shared", pool.Pool())
    monkeypatch.setattr(pool, "capacity", lambda: 3)
    monkeypatch.setattr(pool, "_SPARE_SECONDS", 0.3)
    counts = []

    def build(number):
        module = workbench.compile(kernel(number))
        counts.append(len(pool.shared.processes))
        return names(module)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(build, range(100, 116))) == [[f"k{number}"] for number in range(100, 116)]
    assert max(counts) == 4
    pch.wait()
    while len(pool.shared.processes) > 2:
        time.sleep(0.05)
    pool.shared.close()


def test_a_fork_while_another_thread_builds_can_build(python, tmp_path):
    code = f"""
import itertools, os, signal, threading, time, warnings, workbench
warnings.simplefilter("ignore", DeprecationWarning)
def build_for_ever():
    for number in itertools.count():
        workbench.compile("__global__ void k(int* x) {{ *x = %d; }}" % number)
threading.Thread(target=build_for_ever, daemon=True).start()
children = []
for pause in (0.02, 0.05, 0.1, 0.3, 0.01):  # the first ones come while the thread is still importing
    time.sleep(pause)
    if not (pid := os.fork()):
        signal.alarm(170)
        os._exit(len(workbench.compile({kernel(0)!r} + " // %d" % os.getpid())._summary.kernels))
    children.append(pid)
print([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children], flush=True)
os._exit(0)"""
    assert python(code, WORKBENCH_CACHE_DIR=tmp_path) == "[1, 1, 1, 1, 1]\n"


def test_no_compiler_library_is_loaded_into_the_notebook(python, tmp_path):
    code = """
import re, workbench
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "workbench")
shell.run_line_magic("cuda_info", "")
op = workbench.compile("__device__ float op(float x) { return 2 * x; }")
workbench.compile("__device__ float op(float); __global__ void k(float* x) { *x = op(*x); }", link=[op])
from workbench.api.environment import current_toolchain
from workbench.engine.toolkit import nvvm
nvvm.load(current_toolchain())
print("loaded:", set(re.findall(r"lib(?:nvrtc|nvJitLink|nvvm)", open("/proc/self/maps").read())))"""
    assert python(code, IPYTHONDIR=tmp_path).endswith("loaded: set()\n")


def test_the_next_process_removes_what_a_killed_one_left_and_nothing_else(python, tmp_path, with_nvcc):
    (temporary := tmp_path / "temporary").mkdir()
    (temporary / "workbench-groups-of_a_release").mkdir()
    killed = """
import glob, os, psutil, threading, time, workbench
threading.Thread(target=workbench.compile, args=["__global__ void k() {}  void f() { k<<<1, 1>>>(); }"]).start()
while not glob.glob(os.environ["TMPDIR"] + "/workbench-nvcc-*/*"):
    time.sleep(0.01)
os.kill(os.getpid(), 9)"""
    python(killed, check=False, TMPDIR=temporary, WORKBENCH_CACHE_DIR=tmp_path)
    assert list(temporary.glob("workbench-nvcc-*"))
    living = f"""
import os, subprocess, sys, tempfile
from workbench.process import scratch
scratch.remove_abandoned = lambda parent: None
with scratch.ScratchFolder("living"):
    subprocess.run([sys.executable, "-c", "import workbench; workbench.compile({kernel(0)!r})"], check=True)
    print(sorted(name.split("-")[1] for name in os.listdir(tempfile.gettempdir())))"""
    assert python(living, TMPDIR=temporary, WORKBENCH_CACHE_DIR=tmp_path) == "['groups', 'living']\n"


def test_a_build_of_cpp_does_not_import_the_ptx_parser(python):
    code = f"""
import sys, workbench
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "workbench")
workbench.settings.cpu_fallback = False
shell.run_cell_magic("cuda", "", {kernel(200)!r})
print([name for name in sys.modules if name.startswith("workbench.formats.ptx.")])"""
    assert "ptx.header" in (imported := python(code)) and "ptx.syntax" not in imported
