"""A checked twin reports what the CPU executor does, in the same words, and nothing in correct code."""

import functools
import os
import re
import signal
import threading
from collections import Counter

import numpy as np
import pytest

import workbench
from tests.runtime.bounds.on_cpu import run_twin, twin_of
from workbench.api.launches import twin_builds
from workbench.api.launches.launch import call_of
from workbench.formats.binaries.products import unfused_products
from workbench.runtime.bounds import report, schedule
from workbench.runtime.model.spec import BoundsSpec, Extent

SOURCE = """
struct Pair { const float* from; float* to; };
__device__ float table[8];
__constant__ float weights[4] = {1, 2, 3, 4};
__device__ __noinline__ void put(float* p, int i) { p[i] = 1; }
__device__ __noinline__ float depth(float* above, int n) {
    float own[4] = {above[n % 4], 1, 2, 3};
    return n ? depth(own, n - 1) : own[0];
}
#define KERNEL(name) __global__ void name(const float* x, float* y, int n)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
KERNEL(write) { if (I <= n) y[I] = 1; }
KERNEL(before) { y[(int)I - n] = 1; }
KERNEL(read) { y[I] = x[I + n]; }
KERNEL(atomic) { atomicAdd(y + I + n, 1); }
KERNEL(vector) { reinterpret_cast<float4*>(y)[I / 4 + n] = {1, 2, 3, 4}; }
KERNEL(neighbours) { const float* p = x + I / 2 + n; y[I] = p[0] + p[1] +
    p[2]; }
KERNEL(variable) { table[I % 8 + n] = 1; }
KERNEL(constant) { y[I] = weights[I % 4 + n]; }
KERNEL(shared) { __shared__ float a[32], b[32]; a[threadIdx.x + n] = b[threadIdx.x] = 1; __syncthreads();
    y[I] = a[31 - threadIdx.x] + b[31 - threadIdx.x]; }
KERNEL(reversed) { __shared__ float a[32]; a[threadIdx.x + n] = 1; __syncthreads(); y[I] = a[31 - threadIdx.x + n]; }
KERNEL(dynamic) { extern __shared__ float s[]; s[threadIdx.x + n] = 1; __syncthreads(); y[I] = s[5]; }
KERNEL(local) { float own[8] = {}; own[I % 8 + n] = 1; y[I] = own[I % 7]; }
KERNEL(called) { put(y, I + n); }
KERNEL(either) { (I % 2 ? y : table)[I % 8 + n * (I % 2)] = 1; }
KERNEL(kept) { float* volatile p = y; p[I + n] = 1; }
KERNEL(copy) { __shared__ float s[32];
    asm volatile("{ cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.wait_all; }"
        :: "r"((unsigned)__cvta_generic_to_shared(s + threadIdx.x + n)), "l"(x + 2 * I), "r"(I < 32 ? 4 : 0)
        : "memory");
    y[I] = s[threadIdx.x]; }
KERNEL(guarded) { asm volatile("{ .reg .pred p; setp.lt.u32 p, %1, %2; @p st.f32 [%0], 0f3F800000; }"
    :: "l"(y + 2 * I), "r"(I), "r"(32 + n)); }
__global__ void pair(Pair p, int n) { p.to[I + n] = p.from[I]; }
KERNEL(heap) { float* p = (float*)malloc(64); p[n] = x[I]; put(p, 1); y[I] = p[n] + p[1]; free(p); }
KERNEL(recursive) { float own[4] = {x[I], 5, 6, 7}; y[I] = depth(own, 3 + n); }
KERNEL(difference) { volatile long gap = y - x; const float* p = x + I; *(float*)((long)p + ((long)y - (long)x)) = 2; }
KERNEL(rounded) { __shared__ char s[320]; char* p = (char*)(((size_t)s + 127) & ~127ul); p[threadIdx.x + n] = 3;
    y[I] = p[threadIdx.x]; }
"""
# A value of n that is right, and one that is not.
FAULTS = {
    "write": (63, 64),
    "before": (0, 3),
    "read": (0, 1 << 14 + 1),
    "atomic": (0, 1),
    "vector": (0, 2),
    "variable": (0, 1),
    "shared": (0, 2),
    "reversed": (0, 16),
    "dynamic": (0, 1),
    "local": (0, 1000),
    "called": (0, 5),
    "either": (0, 60),
    "kept": (0, 1),
    "copy": (0, 1),
    "guarded": (0, 1),
    "pair": (0, 1),
    "rounded": (0, 400),
}
WARNINGS = {"read": (0, 1), "neighbours": (30, 31), "constant": (0, 2)}
CORRECT = {
    **{name: right for name, (right, _) in (FAULTS | WARNINGS).items()},
    "heap": 3,
    "recursive": 0,
    "difference": 0,
}


@functools.cache
def module(*options):
    return workbench.compile(SOURCE, options=list(options))


def bound(name, n, *options, executor="cpu", x=..., y=...):
    x = np.arange(64, dtype=np.float32) if x is ... else x
    y = np.zeros(64, np.float32) if y is ... else y
    workbench.settings.executor = executor
    kernel = module(*options)[name][3 if name == "write" else 2, 32, 128]
    return kernel.bind((x, y), n) if name == "pair" else kernel.bind(x, y, n)


def fault_of(launch):
    with pytest.raises(workbench.KernelFault) as caught:
        launch()
    return caught.value


def facts(fault):
    return str(fault).split("\n")[0].split(" ", 1)[1].rstrip("."), fault.line, fault.thread, fault.block, fault.argument


def facts_of_finding(finding):
    return finding.message, finding.line, finding.thread, finding.block, finding.argument


@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimized", "debug"])
def test_correct_code_gives_no_report_and_the_same_bytes(options):
    for name, n in CORRECT.items():
        launch = bound(name, n, *options)
        twin = run_twin(launch)
        launch()
        assert (name, twin.fault, twin.warnings) == (name, None, [])
        arrays = launch.arguments[0] if name == "pair" else launch.arguments[:2]
        assert sorted(each.tobytes() for each in twin.results) == sorted(each.tobytes() for each in arrays), name


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_access_does_not_happen_and_is_told_as_on_the_cpu(name):
    launch = bound(name, FAULTS[name][1])
    assert facts_of_finding(run_twin(launch).fault) == facts(fault_of(launch))


@pytest.mark.parametrize("name", WARNINGS)
def test_a_read_just_outside_is_the_warning_of_the_cpu(name, capsys):
    launch = bound(name, WARNINGS[name][1])
    twin = run_twin(launch)
    launch()
    (warning,) = twin.warnings
    assert twin.fault is None
    expected = f"{warning.message}.\n  at cell:{warning.line}, in thread {warning.thread} of block {warning.block}"
    assert expected in capsys.readouterr().err.replace("source:", "cell:")


def test_a_write_that_lands_in_another_argument_is_held_to_its_own():
    y, x = np.split(np.zeros(128, np.float32), 2)
    launch = bound("atomic", 1, x=x, y=y)
    assert run_twin(launch).fault.message == "atomically updated 4 bytes just past the end of `y`, 64 float32"


def test_a_null_pointer_is_named():
    launch = bound("read", 0, x=None)
    assert facts_of_finding(run_twin(launch).fault) == facts(fault_of(launch))


def test_reads_at_constant_offsets_share_one_check():
    assert [len(each.accesses) for each in run_twin(bound("neighbours", 0)).checks] == [3, 1]


def test_a_view_is_held_to_its_storage_and_a_copy_to_itself():
    spec, page = BoundsSpec((Extent(0, 100, (-40, 400)), Extent(1, 100, (-40, 400))), 0), 2 << 20
    table = np.frombuffer(report.bounds_table(spec, [page + 40, 3 * page + 65536], copied=[1]), np.uint64)
    assert table.tolist() == [page, 400, page, 400 + 32768, 3 * page + 65536, 100, 3 * page + 32768, 100 + 65536]


WITHOUT_TWINS = {
    "stored": "__device__ float a[4], *p; __global__ void other() { p = a; } __global__ void k(float* y) { *y = *a; }",
    "initialized": "__device__ float a[4], *p = a; __global__ void k(float* y) { *y = *p; }",
    "called": "__device__ void f() {} __global__ void k(float* y) { void (*volatile p)() = f; p(); }",
}


@pytest.mark.parametrize("source", WITHOUT_TWINS.values(), ids=WITHOUT_TWINS)
def test_only_a_kernel_that_may_use_its_own_addresses_has_no_twin_and_it_says_so_once(source, capsys):
    built, y = workbench.compile(source + "__global__ void apart(float* y) { *y = 1; }"), np.zeros(1, np.float32)
    assert twin_of(built["apart"].cpu[1, 1].bind(y))
    assert [twin_of(built["k"].cpu[1, 1].bind(y)) for _ in range(2)] == [None, None]
    assert re.fullmatch("k runs without bounds checks. It may use pointers to its .*\n", capsys.readouterr().err)


def test_a_twin_and_its_plain_kernel_share_their_variables():
    built = workbench.compile("__device__ int calls = 5; __global__ void k(int* y) { *y = ++calls; }")
    (launch := built["k"].cpu[1, 1].bind(np.zeros(1, np.int32)))()
    assert run_twin(launch).results[0].view(np.int32) == [7]


def test_products_are_counted_as_the_disassembler_counts_them():
    built = workbench.compile("""#include <cuda_fp16.h>
        __global__ void k(float* f, double* d, half2* h) { f[0] *= f[1] * f[2]; f[3] += f[4] * f[5]; d[0] *= d[1];
        h[0] *= h[1]; }""", arch="sm_75")  # fmt: skip
    expected = Counter(re.findall(r"\b(FMUL|DMUL|HMUL2)\b", str(built.sass)))
    assert unfused_products(built.cubin, built["k"].symbol) == expected == {"FMUL": 2, "DMUL": 1, "HMUL2": 1}


def test_the_first_launches_of_each_shape_and_size_are_checked():
    def checked(launch, times):
        spec, due = call_of(launch).prepare().spec, 0
        for _ in range(times):
            if schedule.is_due(spec, launch.arguments):
                due += 1
                schedule.note_launch(spec, launch.arguments)
        return due

    launch = bound("write", 63)
    for setting, expected in [("never", 0), ("first", 3), ("first", 0), ("always", 9)]:
        workbench.settings.check_bounds = setting
        assert checked(launch, 9) == expected
    workbench.settings.check_bounds = "first"
    assert checked(bound("write", 63, y=np.zeros(65, np.float32)), 9) == 3
    fault_of(bound("write", 64))
    assert checked(launch, 9) == 3


@pytest.mark.gpu
@pytest.mark.parametrize("name", FAULTS)
def test_a_gpu_raises_the_fault_of_the_cpu(name):
    workbench.settings.check_bounds = "always"
    right, wrong = FAULTS[name]
    launch = bound(name, wrong, executor="guarded")
    assert facts(fault_of(launch)) == facts(fault_of(bound(name, wrong)))
    bound(name, right, executor="guarded")()


@pytest.mark.gpu
@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimized", "debug"])
def test_a_gpu_gives_the_same_bytes_with_checks_and_without(options, capsys):
    for name, n in CORRECT.items():
        results = []
        for workbench.settings.check_bounds in ("never", "always"):
            (launch := bound(name, n, *options, y=(y := np.zeros(64, np.float32)), executor="guarded"))()
            results.append(y.tobytes())
        assert results[0] == results[1], launch
    assert not capsys.readouterr().err


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_the_next_device_array_is_not_overwritten(library):
    workbench.settings.check_bounds = "first"
    arrays = pytest.importorskip(library)
    y, after = (
        arrays.zeros(128, dtype=arrays.float32, **{"device": "cuda"} if library == "torch" else {}) for _ in "ab"
    )
    write = module()["write"][5, 32]
    for _ in range(9):
        write(y, y[:64], 127)  # a view may reach the whole of its storage
    with pytest.raises(workbench.KernelFault, match="wrote 4 bytes just past the end of `y`, 128 float32"):
        write(y, y, 128)
    assert not after.any()


@pytest.mark.gpu
def test_threads_that_wait_for_a_faulted_one_do_not_hang_the_launch():
    workbench.settings.check_bounds = "always"
    waiting = workbench.compile("""__global__ void k(volatile int* flag) {
        if (threadIdx.x == 32) { flag[5] = 1; flag[0] = 1; }
        for (long start = clock64(); threadIdx.x == 0 && !flag[0] && clock64() - start < 20e9;) {}
    }""")
    with pytest.raises(workbench.KernelFault, match="past the end of `flag`"):
        waiting["k"].configure(1, 64, timeout=5)(np.zeros(1, np.int32))


STUCK = """__global__ void k(volatile int* flag, int by_barrier) {
    for (int i = 0; i < 5000; i++) flag[1] = i;
    if (threadIdx.x < 32 && by_barrier) asm volatile("bar.sync 1, 64;");
    for (long start = clock64(); !flag[0] && clock64() - start < 20e9;) {}
    asm volatile("bar.arrive 1, 64;");
}"""


def test_only_loops_that_still_turn_and_barriers_that_hold_threads_are_waits():
    checked = twin_of(workbench.compile(STUCK)["k"].cpu[1, 64].bind(np.zeros(2, np.int32), 1))
    readings, kinds = np.zeros((2, report.MOST_WAITS), np.uint32), [each.is_loop for each in checked.waits]
    assert kinds[0] and kinds[-1] and kinds.count(False) == 1
    readings[:, 0], readings[:, kinds.index(False)], readings[:, len(kinds) - 1] = 4096, 32, (1024, 9216)
    checked.launch.readings = readings.tobytes()
    assert [(each.message, each.line) for each in checked.where_waiting()] == [("at a barrier", 3), ("in a loop", 4)]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("by_barrier", "lines"), [(0, ["in a loop", "4"]), (1, ["at a barrier", "3", "in a loop", "4"])]
)
def test_a_launch_past_its_time_limit_says_where_it_waited(by_barrier, lines):
    launch = workbench.compile(STUCK)["k"].configure(1, 64, timeout=0.6).bind(np.zeros(2, np.int32), by_barrier)
    assert [part for each in re.findall(r"were (.*)\n  at cell:(\d)", str(fault_of(launch))) for part in each] == lines


@pytest.mark.gpu
def test_an_interrupted_launch_says_where_it_waited(capsys):
    kernel = workbench.compile(STUCK)["k"][1, 32]
    kernel(np.ones(2, np.int32), 0)
    threading.Timer(0.8, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(np.zeros(2, np.int32), 0)
    assert "k was interrupted.\nThreads were in a loop\n  at cell:4" in capsys.readouterr().err


@pytest.mark.gpu
@pytest.mark.parametrize("name", FAULTS | WARNINGS)
def test_nothing_that_memcheck_finds_is_missed(name, capsys):
    launch, lines = bound(name, (FAULTS | WARNINGS)[name][1], executor="guarded"), set()
    try:
        launch()
    except workbench.KernelFault as fault:
        lines.add(fault.line)
    lines |= set(map(int, re.findall(r"at cell:(\d+)", capsys.readouterr().err)))
    assert lines and lines >= {each.line for each in launch.sanitize(["memcheck"])[:1]}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a second core")
def test_the_twin_of_an_edit_is_assembled_beside_its_build(monkeypatch):
    def bound_edit(factor):
        built = workbench.compile(f"__global__ void edited(float* y) {{ y[threadIdx.x] *= {factor}; }}")
        return built["edited"].cpu[1, 2].bind(np.ones(2, np.float32))

    def assemble(*arguments):
        threads.append(threading.current_thread())
        has_begun.set()
        return assemble_like(*arguments)

    threads, has_begun, assemble_like = [], threading.Event(), twin_builds.assemble_like
    twin_of(bound_edit(2))
    monkeypatch.setattr(twin_builds, "assemble_like", assemble)
    launch = bound_edit(3)
    assert has_begun.wait(30)
    assert run_twin(launch).results[0].view(np.float32).tolist() == [3, 3]
    assert len(threads) == 1 and threads[0] is not threading.main_thread()
