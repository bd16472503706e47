import pytest

import workbench
from workbench.formats.ptx.writes import written_parameters

HEAD = """
struct Pair { float* from; float* to; };
__device__ __noinline__ void put(float* from, float* to) { *to = *from; }
__device__ __noinline__ float* next(float* p) { return p + 1; }
extern "C" __global__ void k(float* a, float* b, long long* index, Pair pair, int n) {
"""


@pytest.mark.parametrize("options", [[], ["-G"]], ids=["optimized", "debug"])
@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("b[threadIdx.x] = a[threadIdx.x];", {1}),
        ("atomicAdd(a, b[0]);", {0}),
        ("b[index[0]] = a[0];", {1}),
        ("(n ? a : b)[0] = 1;", {0, 1}),
        ("for (float* p = b; p < b + n; p++) *p = *a++;", {1}),
        ("put(a, b);", {1}),
        ("*next(a) = *b;", {0}),
        ('printf("%p %f", a, *b);', set()),
        ("__shared__ float s[32]; s[n] = a[0]; __syncthreads(); b[0] = s[1];", {1}),
        ("float* volatile kept[2] = {b, b + 1}; *kept[n] = *a;", {1}),
        ("reinterpret_cast<float4*>(b)[0] = reinterpret_cast<float4*>(a)[0];", {1}),
    ],
)
def test_the_pointers_that_are_written_through(body, written, options):
    ptx = workbench.compile(f"{HEAD}{body} }}", options=options).ptx
    assert {index for index, _ in written_parameters(ptx, "k")} & {0, 1, 2} == written


def test_one_pointer_of_a_struct():
    ptx = workbench.compile(HEAD + "*pair.to = *pair.from; }").ptx
    assert written_parameters(ptx, "k") == {(3, range(8, 16))}
    assert written_parameters(ptx, "absent") is None


def test_a_tensor_map_that_is_copied_out_of_shared_memory():
    ptx = """.entry k(.param .u64 map) { .reg .b64 %to, %from; ld.param.u64 %to, [map];
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%to], [%from], 128; }"""
    assert written_parameters(ptx, "k") == {(0, range(8))}
