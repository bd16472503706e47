"""`launch.time()` beside Nsight Compute's duration, with the same cache setting and the clocks left alone."""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import workbench
from tests.benchmarks.harness import Row, duration, timed
from workbench.api.environment import current_toolchain
from workbench.features.profiling.collectors.nsight import Session
from workbench.formats.reports.ncu_report import DURATION, read_report
from workbench.process.tools import run_tool
from workbench.runtime.gpu import driver

SOURCE = """
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + col];
    c[row * n + col] = sum;
}"""
REPEATS = 7


def launches():
    import cupy

    module, found = workbench.compile(SOURCE), {}
    for power in (14, 18, 20, 22, 24, 27):
        n = 1 << power
        found[f"saxpy of 2^{power}"] = (
            module["saxpy"].direct[n // 256, 256].bind(2.0, cupy.ones(n, "f4"), cupy.ones(n, "f4"), n)
        )
    for n in (128, 512, 1024, 3072):
        arrays = map(cupy.asarray, np.random.default_rng(0).random((3, n, n), np.float32))
        found[f"matmul of {n}"] = module["matmul"].direct[(n // 16, n // 16), (16, 16)].bind(*arrays, n)
    return found


def repeat_each():
    for launch in launches().values():
        for _ in range(REPEATS):
            launch()
    driver.check("cuCtxSynchronize")


def by_ncu(ncu, cold):
    """Each launch's median."""
    program = [sys.executable, "-c", f"import {__name__} as topic; topic.repeat_each()"]
    with tempfile.TemporaryDirectory() as folder:
        session = Session(ncu, Path(folder))
        options = ["--cache-control", "all" if cold else "none", "--kernel-name", "regex:saxpy|matmul"]
        report = session.run(lambda tool: run_tool([*tool, *program]).stdout, [*session.prepare([DURATION]), *options])
    times = [result.totals[DURATION] / 1e9 for result in read_report(report, [DURATION])]
    return [statistics.median(times[start : start + REPEATS]) for start in range(0, len(times), REPEATS)]


def run():
    ncu = current_toolchain().find("ncu")
    if driver.absence() or not ncu:
        return [Row("timing", "needs a GPU and Nsight Compute")]
    rows, found = [], launches()
    short = next(iter(found.values()))
    costs = [Row(f"the wait for {which} time()", duration(timed(short.time))) for which in ("the first", "a later")]
    for cold in (True, False):
        for (name, launch), peer in zip(found.items(), by_ncu(ncu, cold), strict=True):
            ours = launch.time(cold=cold).median
            result, met = (
                f"{(ours - peer) * 1e6:+.2f} µs, {ours / peer - 1:+.1%}",
                abs(ours - peer) <= max(peer / 20, 1e-6),
            )
            title = f"{name}, {'cold' if cold else 'warm'}"
            rows.append(Row(title, duration(ours), f"{duration(peer)} (ncu)", result, "within 5% or 1 µs", met))
    return rows + costs
