"""Headers are trimmed only where that changes nothing but the time."""

import pytest

import workbench
from tests.machine_code import machine_code
from workbench.engine.toolkit import nvrtc_library

GROUPS, FLOATS = "_CG_LIMIT_INCLUDED_DEPENDENCIES", "CCCL_DISABLE_FP16_SUPPORT"
CG = "".join(f"#include <cooperative_groups{part}.h>\n" for part in ("", "/reduce", "/scan", "/memcpy_async"))
CG += "namespace cg = cooperative_groups;\n"
HALVES = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
CUB = "#include <cub/block/block_reduce.cuh>\n"

COLLECTIVES = """
struct Pair { float a; int b; };
struct Wide { double parts[4]; };

template <class T> __global__ void shuffles(T* x) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    x[threadIdx.x] = tile.shfl_xor(cg::coalesced_threads().shfl(x[threadIdx.x], 0), 1);
}
template <class T> __global__ void sums(T* x) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    T total = cg::reduce(warp, x[threadIdx.x], cg::plus<T>());
    x[threadIdx.x] = cg::inclusive_scan(cg::coalesced_threads(), total, cg::plus<T>());
}
template <class T> __global__ void bits(T* x) {
    auto group = cg::labeled_partition(cg::coalesced_threads(), int(x[0]));
    T some = cg::reduce(group, cg::reduce(group, x[threadIdx.x], cg::bit_or<T>()), cg::bit_and<T>());
    x[threadIdx.x] = cg::reduce(group, cg::reduce(group, some, cg::bit_xor<T>()), cg::less<T>());
}
__global__ void whole_grid(int* x) {
    __shared__ int staged[256];
    auto block = cg::this_thread_block();
    staged[threadIdx.x] = x[threadIdx.x];
    cg::this_grid().sync();
    x[threadIdx.x] = cg::reduce(cg::tiled_partition<128>(block), staged[255 - threadIdx.x], cg::greater<int>());
}
"""
INTEGERS = ["char", "unsigned char", "short", "int", "unsigned", "long", "unsigned long long"]
NUMBERS = [*INTEGERS, "float", "double", "half", "__nv_bfloat16"]
INSTANCES = {"bits": INTEGERS, "sums": NUMBERS, "shuffles": [*NUMBERS, "bool", "float4", "int*", "Pair", "Wide"]}
COLLECTIVES += "".join(f"template __global__ void {k}({t}*);\n" for k, types in INSTANCES.items() for t in types)

BLOCKS = """
#include <cub/cub.cuh>
template <class T> __global__ void k(T* x) {
    __shared__ typename cub::BlockRadixSort<T, 64, 2>::TempStorage sort;
    __shared__ typename cub::BlockScan<T, 64>::TempStorage scan;
    __shared__ typename cub::BlockReduce<T, 64>::TempStorage reduce;
    T items[2] = {x[threadIdx.x], x[threadIdx.x + 64]};
    cub::BlockRadixSort<T, 64, 2>(sort).Sort(items);
    cub::BlockScan<T, 64>(scan).InclusiveSum(items, items);
    x[threadIdx.x] = cub::BlockReduce<T, 64>(reduce).Sum(items);
}
""" + "".join(f"template __global__ void k({name}*);\n" for name in ("short", "int", "float", "double"))


@pytest.fixture
def switches(monkeypatch):
    """Those that each run of NVRTC was given."""
    runs, compile = [], nvrtc_library.Nvrtc.compile

    def watched(self, source, options, *rest):
        runs.append([macro for macro in (GROUPS, FLOATS) if f"-D{macro}" in options])
        return compile(self, source, options, *rest)

    monkeypatch.setattr(nvrtc_library.Nvrtc, "compile", watched)
    return runs


@pytest.mark.parametrize(
    ("source", "switch", "kernels"),
    [
        (HALVES + CG + COLLECTIVES, GROUPS, 35),
        pytest.param(CG + HALVES + COLLECTIVES, GROUPS, 35, marks=pytest.mark.long),
        (BLOCKS, FLOATS, 4),
    ],
    ids=["halves, then groups", "groups, then halves", "CUB"],
)
def test_the_kernels_are_the_same_with_whole_headers(switches, source, switch, kernels):
    trimmed, whole = workbench.compile(source), workbench.compile(source, options=[f"-U{switch}"])
    assert switches == [[switch], []]
    ours, expected = machine_code(trimmed.cubin), machine_code(whole.cubin)
    assert len(expected) == kernels and [name for name in expected if ours[name] != expected[name]] == []
    assert trimmed._summary.diagnostics == whole._summary.diagnostics


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (CG + "__global__ void k(int* x) { cuda::atomic_ref<int>(*x) += 1; }", []),
        (CG + "__global__ void k(char4* x) {}", []),
        (CG + "__global__ void k(ITEM* x) {}", ["-DITEM=signed char"]),
        (CG + "struct S {};\n__device__ S operator +(S, S) { return {}; }", []),
        (CG + "__global__ void k(int* x) { cg::memcpy_async(cg::this_thread_block(), x, x + 1, 4); }", []),
        (CG + "__global__ void k() {}", ["-G"]),
        (CG + "__global__ void k() {}", ["-rdc=true"]),
        (CUB + '#include "cuda_fp16.h"\n__global__ void k() {}', []),
        (CUB + "#include <cuda/barrier>\n__global__ void k() {}", []),
    ],
    ids=["libcu++", "signed bytes", "a macro", "an operator", "a copy", "debug", "linked", "halves", "barrier"],
)
def test_a_source_that_could_tell_gets_whole_headers(monkeypatch, source, options):
    def stop(self, source, options, *rest):
        raise InterruptedError([macro for macro in (GROUPS, FLOATS) if f"-D{macro}" in options])

    monkeypatch.setattr(nvrtc_library.Nvrtc, "compile", stop)
    with pytest.raises(InterruptedError, match=r"^\[\]$"):
        workbench.compile(source, options=options)


def test_an_instance_that_could_tell_gets_whole_headers(switches):
    module = workbench.compile(CG + "template <class T> __global__ void k(T* x) {}")
    module["k<float>"], module["k<signed char>"]
    assert switches == [[GROUPS], [GROUPS], []]


def test_a_name_that_only_whole_headers_bring_stays_on_the_fast_route(switches):
    module = workbench.compile("#include <cooperative_groups.h>\n__global__ void k(uint32_t* x) { *x = 1; }")
    assert (switches, module._summary.compiler, module._summary.diagnostics) == ([[GROUPS], []], "nvrtc", ())


@pytest.mark.parametrize(("slip", "message"), [("*x = 1", 'expected a ";"'), ("*x = cuont;", '"cuont" is undefined')])
def test_a_slip_is_not_built_again_with_whole_headers(switches, slip, message):
    with pytest.raises(workbench.CompileError, match=message):
        workbench.compile(CG + f"__global__ void k(int* x) {{ {slip} }}")
    assert switches == [[GROUPS]]
