"""The host's time for one direct launch."""

import ctypes

from tests.benchmarks.harness import at_most, medians

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""
MAPS = """#include <cuda.h>
using Map = CUtensorMap;
__global__ void plain(const float* a, const float* b, float* c, int n) { c[threadIdx.x] += 1; }
__global__ void mapped(const __grid_constant__ Map a, const __grid_constant__ Map b, float* c, int n) {
    c[threadIdx.x] += 1;
}"""
CALLS = 500  # few enough that the driver's queue never fills


def bare_launch(cubin, x, y, n):
    """`cuLaunchKernel` through cuda.bindings, with everything packed once."""
    from cuda.bindings import driver

    function = driver.cuModuleGetFunction(driver.cuModuleLoadData(cubin)[1], b"saxpy")[1]
    values = (ctypes.c_float(2), ctypes.c_void_p(x), ctypes.c_void_p(y), ctypes.c_int(n))
    table = (ctypes.c_void_p * 4)(*map(ctypes.addressof, values))
    arguments = (function, 1, 1, 1, 256, 1, 1, 0, driver.CUstream(0), ctypes.addressof(table), 0)
    return driver.cuLaunchKernel, arguments, (values, table)


def tensor_map_rows():
    import cupy

    import workbench
    from workbench import TensorMap

    module, (a, b, c) = workbench.compile(MAPS), cupy.zeros((3, 256, 256), "float32")
    plain, mapped, maps = module["plain"], module["mapped"], [TensorMap(each, (32, 32)) for each in (a, b)]

    def arrays():
        for _ in range(CALLS):
            plain.direct[1, 32](a, b, c, 256)

    def made_once():
        for _ in range(CALLS):
            mapped.direct[1, 32](maps[0], maps[1], c, 256)

    def made_anew():
        for _ in range(CALLS):
            mapped.direct[1, 32](TensorMap(a, (32, 32)), TensorMap(b, (32, 32)), c, 256)

    contenders, rounds = {"arrays": arrays, "made once": made_once, "made for each launch": made_anew}, 31
    times = {name: seconds / CALLS for name, seconds in medians(contenders, rounds).items()}
    assert c.get()[0, 0] == CALLS * rounds * len(contenders)
    plain_time = times.pop("arrays")
    return [at_most(f"two tensor maps, {name}", each, "plain arrays", plain_time, 1.5) for name, each in times.items()]


def run():
    import cupy
    import numpy as np

    import workbench

    module = workbench.compile(SAXPY)
    saxpy, raw, n = module["saxpy"], cupy.RawKernel(SAXPY, "saxpy"), 256
    x, y = cupy.ones(1024, "float32"), cupy.zeros(1024, "float32")
    bound = saxpy.direct[1, 256].bind(2.0, x, y, n)
    launch_kernel, packed, _keep = bare_launch(module.cubin, x.data.ptr, y.data.ptr, n)
    a32, n32 = np.float32(2), np.int32(n)

    def direct():
        for _ in range(CALLS):
            saxpy.direct[1, 256](2.0, x[:n], y[:n], n)

    def raw_kernel():
        for _ in range(CALLS):
            raw((1,), (256,), (a32, x[:n], y[:n], n32))

    def bound_direct():
        for _ in range(CALLS):
            bound()

    def bare():
        for _ in range(CALLS):
            launch_kernel(*packed)

    contenders = {"direct": direct, "raw": raw_kernel, "bound": bound_direct, "bare": bare}
    rounds = 61
    times = {name: seconds / CALLS for name, seconds in medians(contenders, rounds).items()}
    assert y.get()[0] == 2 * CALLS * rounds * len(contenders)
    return [
        at_most("`.direct` launch on fresh CuPy views", times["direct"], "RawKernel", times["raw"], 1),
        at_most("bound direct launch", times["bound"], "bare `cuLaunchKernel`", times["bare"], 1.15),
        *tensor_map_rows(),
    ]
