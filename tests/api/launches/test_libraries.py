"""Other libraries' arrays and streams."""

import numpy as np
import pytest

import workbench
from workbench.runtime.gpu import devices

pytestmark = pytest.mark.gpu
cupy = pytest.importorskip("cupy")
torch = pytest.importorskip("torch")

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
__global__ void add(float* x, float a, int n) { if (threadIdx.x < n) x[threadIdx.x] += a; }
__global__ void copy(const float* from, float* to) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void narrow(__nv_bfloat16* b, const __nv_fp8_e4m3* f) { b[threadIdx.x] = float(f[threadIdx.x]); }
__global__ void slow_fill(float* x) {
    for (long long start = clock64(); clock64() - start < 100000000;) {}
    x[threadIdx.x] = 7;
}
__global__ void indirect(float** rows) { rows[0][0] = 5; }
__global__ void quads(float4* x) { x->x = 1; }
"""


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@pytest.fixture(scope="module")
def module():
    return workbench.compile(SOURCE)


@pytest.mark.parametrize("wrap", [OnlyDlpack, OnlyInterface, lambda array: torch.as_tensor(array, device="cuda")])
def test_device_array_protocols(module, executor, wrap):
    x = cupy.zeros(8, "float32")
    module["add"][1, 4](wrap(x[2:]), 1.0, 4)
    assert x.tolist() == [0, 0, 1, 1, 1, 1, 0, 0]


def test_numba_array_and_stream(module, executor, monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda 0.30 needs it to import
    from numba import cuda

    stream = cuda.stream()
    x = cuda.to_device(np.zeros(4, "float32"), stream=stream)
    module["add"][1, 4, 0, stream](x, 1.0, 4)
    stream.synchronize()
    assert x.copy_to_host().tolist() == [1] * 4


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_tensors_that_need_care(module, executor, device):
    weights = torch.zeros(4, device=device, requires_grad=True)
    module["add"][1, 4](weights, 2.0, 4)
    assert weights.tolist() == [2] * 4
    for wrap in (lambda tensor: tensor, OnlyDlpack):
        wide = torch.zeros(2, dtype=torch.bfloat16, device=device)
        module["narrow"][1, 2](wrap(wide), wrap(torch.tensor([1.5, -2], device=device).to(torch.float8_e4m3fn)))
        assert wide.tolist() == [1.5, -2]


@pytest.mark.parametrize("allocate", [cupy.cuda.malloc_managed, cupy.cuda.malloc_async])
def test_memory_that_ipc_cannot_share(module, executor, allocate):
    with cupy.cuda.using_allocator(allocate):
        x = cupy.arange(6, dtype="float32")
    module["add"][1, 4](x[1:5], 10.0, 4)
    module["copy"][1, 1](x[1:3], x[:2])
    assert x.tolist() == [11, 11, 12, 13, 14, 5]


def test_expandable_segments(python):
    code = f"""
import torch, workbench
x = torch.zeros(4, device="cuda")
workbench.compile({SOURCE!r})["add"][1, 4](x, 3.0, 4)
print(x.tolist())"""
    assert python(code, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True") == "[3.0, 3.0, 3.0, 3.0]\n"


def test_launch_sees_work_queued_on_a_side_stream(module, executor):
    for _ in range(2):  # the second launch takes the shortcut
        x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            module["slow_fill"].direct[1, 4](x)
            module["copy"][1, 4](x, y)
            assert y.tolist() == [7] * 4


def test_guarded_launch_sees_a_side_stream_that_was_left(module):
    x, y = torch.zeros(4, device="cuda"), np.zeros(4, "float32")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        module["slow_fill"].direct[1, 4](x)
    module["copy"][1, 4](x, y)
    assert y.tolist() == [7] * 4


def test_two_libraries_on_two_streams(module, executor):
    x, y = cupy.zeros(4, "float32"), torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        module["slow_fill"].direct[1, 4](x)
        module["copy"][1, 4](x, y)
        assert y.tolist() == [7] * 4


def test_explicit_stream_waits_for_the_arrays_stream(module, executor):
    stream = cupy.cuda.Stream(non_blocking=True)
    for _ in range(2):
        x, y = cupy.zeros(4, "float32"), cupy.zeros(4, "float32")
        module["slow_fill"].direct[1, 4](x)
        module["copy"][1, 4, 0, stream](x, y)
        stream.synchronize()
        assert y.tolist() == [7] * 4


def test_direct_launch_is_asynchronous(module):
    x = cupy.zeros(4, "float32")
    with cupy.cuda.Stream() as stream:
        module["slow_fill"].direct[1, 4](x)
        assert not stream.done
        stream.synchronize()


def test_graph_capture_outlives_the_module():
    import gc

    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    add = workbench.compile(SOURCE)["add"]
    bound = add.direct[1, 4].bind(x, 10.0, 4)
    bound()
    add[1, 4](x, 0.0, 4)  # leaves a shortcut, which must notice the capture too
    with torch.cuda.graph(graph):
        add.direct[1, 4](x, 1.0, 4)
        bound()
        with pytest.raises(workbench.ArgumentError, match=r"captured.*\.direct"):
            add[1, 4](x, 1.0, 4)
        with pytest.raises(workbench.ArgumentError, match="host arrays"):
            add.direct[1, 4](np.zeros(4, "float32"), 1.0, 4)
    del add, bound
    gc.collect()
    workbench.compile(SOURCE)["add"].direct[1, 4](x, 0.0, 4)  # a load is when unwanted modules go
    graph.replay()
    graph.replay()
    assert x.tolist() == [32] * 4


def test_pointers_inside_an_array_need_direct(module):
    row = cupy.zeros(1, "float32")
    rows = np.array([row.data.ptr], "uint64")
    with pytest.raises(workbench.ArgumentError, match=r"`rows`.*\.direct"):
        module["indirect"][1, 1](rows)
    module["indirect"].direct[1, 1](rows)
    assert row[0] == 5


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_the_shortcut_still_checks(module, gpu_executor, library):
    def zeros(size, dtype="float32"):
        array = cupy.zeros(size, dtype)
        return array if library == "cupy" else torch.as_tensor(array, device="cuda")

    add, quads, x = module["add"][1, 4], module["quads"][1, 1], zeros(8)
    for _ in range(4):  # the first three check bounds
        add(x, 0.5, 4)
        quads(zeros(4))
    assert add._fast_paths and quads._fast_paths
    for launch, values, message in [
        (add, (zeros(8, "float64"), 1.0, 4), "float64"),
        (add, (x[::2], 1.0, 4), "not contiguous"),
        (add, (x, 1.0, 2**31), "does not fit"),
        (add, (x, 1e39, 4), "too large"),
        (add, (x, 1.0, 4.0), "an integer"),
        (add, (x, 1.0), "3 arguments"),
        (quads, (x[1:5],), "multiple of 16"),
        (quads, (x[:2],), "whole number"),
    ]:
        with pytest.raises(workbench.ArgumentError, match=message):
            launch(*values)
    assert x.tolist() == [2] * 4 + [0] * 4


TILES = """#include <cuda.h>
__global__ void copy_tile(const __grid_constant__ CUtensorMap map, float* out) {
    __shared__ alignas(128) float tile[64];
    __shared__ unsigned long long barrier;
    unsigned to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(at) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 64;"
                 "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2, {0, 0}], [%0];"
                 :: "r"(at), "r"(to), "l"(&map) : "memory");
    for (unsigned done = 0, tries = 0; !done && tries < 1 << 20; tries++)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at) : "memory");
    for (int i = 0; i < 16; i++) out[i] = tile[i];
}"""


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_repeated_launch_follows_its_tensor_maps(library):
    if devices.device().arch.number < 90:
        pytest.skip("needs sm_90")
    own = (lambda array: array) if library == "cupy" else (lambda array: torch.as_tensor(array, device="cuda"))
    copy_tile, out = workbench.compile(TILES)["copy_tile"].direct[1, 1], own(cupy.zeros(16, "float32"))
    table = own(cupy.arange(1024, dtype="float32").reshape(32, 32))
    for view, box in [(table, (2, 8)), (table[4:], (2, 8)), (table, (4, 4)), (table[::2], (4, 4))] * 2:
        copy_tile(workbench.TensorMap(view, box), out)
        assert out.tolist() == view[: box[0], : box[1]].reshape(-1).tolist()
    assert copy_tile._fast_paths
    with pytest.raises(workbench.ArgumentError, match="multiple of 16 bytes"):
        workbench.TensorMap(table[:, 1:], (2, 8))


def test_bound_launch_follows_a_tensor_that_moves(module, executor):
    x = torch.zeros(4, device="cuda")
    launch = module["add"][1, 4].bind(x, 1.0, 4)
    launch()
    launch()
    x.data = torch.zeros(4, device="cuda")
    launch()
    assert x.tolist() == [1] * 4


def test_launches_from_many_threads(module, executor):
    from concurrent.futures import ThreadPoolExecutor

    def count_to(amount):
        x = cupy.zeros(4, "float32") if amount % 2 else np.zeros(4, "float32")
        for _ in range(50):
            module["add"][1, 4](x, float(amount), 4)
        return x.tolist()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count_to, range(6))) == [[50 * amount] * 4 for amount in range(6)]
