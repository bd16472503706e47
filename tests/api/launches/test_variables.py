"""A module's variables follow its launches, and survive what goes wrong in other launches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench

SOURCE = """
__device__ int counter;
__constant__ int step = 1;
__global__ void count(int* out) { *out = counter += step; }
__global__ void spin(volatile int* flag) {
    counter = -1;
    for (long long start = clock64(); !*flag && clock64() - start < 20000000000LL;) {}
}
"""


def time_out(module):
    with pytest.raises(workbench.KernelFault, match="time limit") as caught:
        module["spin"].configure(1, 1, timeout=0.2)(np.zeros(1, "int32"))
    return str(caught.value)


def test_a_timeout_leaves_every_modules_variables_as_they_were(isolated_executor):
    one, other, out = workbench.compile(SOURCE), workbench.compile(SOURCE), np.zeros(1, "int32")
    for module in (one, other, other, one, one):
        module["count"][1, 1](out)
    assert "have gone back" not in time_out(one)
    assert (one.globals["counter"], other.globals["counter"]) == (3, 2)
    other["count"][1, 1](out)
    assert out[0] == 3


@pytest.mark.gpu
def test_a_timeout_names_the_variables_that_were_too_large_to_save():
    workbench.settings.check_bounds = "never"  # moving to another twin saves them
    module = workbench.compile(SOURCE + "__device__ int table[1 << 20];\n__global__ void mark() { table[0] = 1; }")
    module["mark"][1, 1]()
    assert "`table`) have gone back to the values" in time_out(module)


def test_threads_on_different_executors_lose_no_update(executor):
    module = workbench.compile(SOURCE)

    def count(launcher):
        out = np.zeros(1, "int32")
        for _ in range(100):
            launcher[1, 1](out)

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, [module["count"], module["count"].direct]))
    assert module.globals["counter"] == 200


@pytest.mark.gpu
def test_threads_on_both_fast_paths_lose_no_update():
    cupy, module = pytest.importorskip("cupy"), workbench.compile(SOURCE)

    def count(launcher):
        launch = launcher[1, 1].bind(cupy.zeros(1, "int32"))
        for _ in range(1000):
            launch()

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, [module["count"], module["count"].direct]))
    assert module.globals["counter"] == 2000


@pytest.mark.gpu
def test_a_graph_sees_assignments_and_other_executors_launches():
    cupy, module = pytest.importorskip("cupy"), workbench.compile(SOURCE)
    out, count = cupy.zeros(1, "int32"), module["count"]
    with cupy.cuda.Stream(non_blocking=True) as stream:
        count.direct[1, 1](out)
        stream.begin_capture()
        count.direct[1, 1](out)
        graph = stream.end_capture()
        for _ in range(2):
            count[1, 1](out)
        module.globals["step"] = 10
        graph.launch()
        assert out.get()[0] == 13
        count[1, 1](out)
        assert out.get()[0] == module.globals["counter"] == 23
