"""Whole programs, beside nvcc4jupyter."""

import contextlib
import functools
import io
import itertools
import os
import subprocess
import threading

from tests.benchmarks.harness import at_most, faster, medians, timed
from workbench.runtime.gpu import devices

PROGRAM = r"""#include <cstdio>
#include <iostream>
#include <vector>
__global__ void add(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += x[i] + EDIT;
}
int main() {
    const int n = 1 << 16;
    std::vector<float> host(n, 1);
    float *x, *y;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    cudaMemcpy(x, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemcpy(y, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    add<<<n / 256, 256>>>(x, y, n);
    cudaMemcpy(host.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost);
    std::cout << "result " << host[0] + EDIT << "\n";
}
"""


def peers_flags():
    """By default nvcc4jupyter leaves its PTX to the driver, which is slower, and fails if the toolkit is the newer."""
    return f'-c "-arch {devices.device().arch}"'


def run():
    from IPython.core.interactiveshell import InteractiveShell
    from nvcc4jupyter import NVCCPlugin

    from workbench.api.environment import current_toolchain

    toolchain, shell, edits = current_toolchain(), InteractiveShell.instance(), itertools.count(1)
    os.environ["PATH"] = f"{toolchain.find('nvcc').parent}{os.pathsep}{os.environ['PATH']}"  # the same nvcc for both
    os.environ["LIBRARY_PATH"] = str(toolchain.nvrtc.parent)
    shell.run_line_magic("load_ext", "workbench")
    with contextlib.redirect_stdout(io.StringIO()):
        theirs = functools.partial(NVCCPlugin(shell).cuda, peers_flags())
    ours = functools.partial(shell.run_cell_magic, "cuda", "--as M")

    def edit(magic, number=None):
        """Each edit changes both the host's and the device's code."""
        number = number or next(edits)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            magic(PROGRAM.replace("EDIT", str(number)))
        assert f"result {2 + 2 * number}\n" in printed.getvalue(), printed.getvalue()

    first = timed(edit, ours)
    for thread in threading.enumerate():
        if thread.name == "workbench-host-pch":
            thread.join()
    edited = medians({"ours": lambda: edit(ours), "theirs": lambda: edit(theirs)}, 3)
    edit(ours, number := next(edits))
    with shell.user_ns["M"]._compiled.program.command() as command:
        again = medians({"ours": lambda: edit(ours, number), "bare": lambda: subprocess.check_output(command)}, 7)
    assert shell.user_ns["M"]._compiled.program.executable.cached
    return [
        faster("edited program", edited["ours"], "nvcc4jupyter", edited["theirs"], 1.5),
        faster("first program, with empty caches", first, "nvcc4jupyter", edited["theirs"]),
        at_most("unchanged program", again["ours"], "the bare executable", again["bare"], 1.2),
    ]
