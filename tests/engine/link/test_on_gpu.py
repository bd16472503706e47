"""Linked code, run."""

import numpy as np
import pytest

import workbench
from workbench import ArgumentError, KernelFault, LinkError
from workbench.api.load.foreign_kernels import module_of

MAP = """extern "C" __device__ float op(float);
__global__ void k(float* x) { x[threadIdx.x] = op(x[threadIdx.x]); }"""
OP = 'extern "C" __device__ float op(float x) { return x * 2; }'
PTX = """.version 8.0
.target sm_75
.address_size 64
.visible .func (.param .f32 r) op(.param .f32 x) {
    .reg .f32 a;
    ld.param.f32 a, [x];
    add.f32 a, a, a;
    st.param.f32 [r], a;
    ret;
}"""


def mapped(module):
    x = np.arange(8, dtype=np.float32)
    module["k"][1, 8](x)
    return x.tolist()


@pytest.fixture
def numba_cuda():
    from workbench.engine.python.numba_bridge import cuda

    return cuda


def test_each_kind_of_link(executor):
    for link in (workbench.compile(OP), workbench.compile(PTX, language="ptx"), {"op": lambda x: x + x}):
        module = workbench.compile(MAP, link=[link])
        assert mapped(module) == list(range(0, 16, 2))
    assert mapped(module.link(op=lambda x: -x)) == list(range(0, -8, -1))


def test_structs_and_bools(executor):
    source = """struct P { char c; double d; };
extern "C" __device__ P larger(P, const P&);
extern "C" __device__ bool odd(const int*, int);
__global__ void k(P* p, const int* n) { if (odd(n, 1)) p[2] = larger(p[0], p[1]); }"""
    link = {"larger": lambda a, b: a if a.d > b.d else b, "odd": lambda n, i: n[i] % 2 == 1}
    p = np.array([(1, 2.5), (7, 9.5), (0, 0)], np.dtype([("c", "i1"), ("d", "f8")], align=True))
    workbench.compile(source, link=link)["k"][1, 1](p, np.array([2, 3], np.int32))
    assert p[2].item() == (7, 9.5)


def test_a_linked_variable(executor):
    library = workbench.compile(f"__constant__ float gain = 2; {OP.replace('2', 'gain')}")
    module = workbench.compile(MAP, link=[library])
    module.globals["gain"] = 5.0
    assert mapped(module)[1] == 5


def test_dynamic_parallelism(gpu_executor):
    module = workbench.compile("""__global__ void child(int* x) { x[threadIdx.x] = threadIdx.x + 1; }
__global__ void parent(int* x) { child<<<1, 4>>>(x); }""")
    x = np.zeros(4, np.int32)
    module["parent"][1, 1](x)
    assert x.tolist() == [1, 2, 3, 4]


@pytest.mark.gpu
def test_a_captured_device_array_is_state(numba_cuda):
    cupy = pytest.importorskip("cupy")
    calls = cupy.zeros(1, cupy.int32)

    def op(x):
        numba_cuda.atomic.add(calls, 0, 1)
        return x

    kernel, x = workbench.compile(MAP, link=[op])["k"], cupy.ones(8, cupy.float32)
    for _ in range(3):
        kernel.direct[1, 8](x)
    assert calls.item() == 24
    with pytest.raises(ArgumentError, match=r"\.direct"):
        kernel[1, 8](x)


@pytest.mark.gpu
def test_the_fast_path_runs_no_old_code(shell, gpu_executor):
    cupy = pytest.importorskip("cupy")
    shell.run_cell(f"%%cuda --quiet --as lib\n{OP}").raise_error()
    shell.run_cell(f"%%cuda --quiet --link lib\n{MAP}").raise_error()
    configured, x = shell.user_ns["k"][1, 8], cupy.ones(8, cupy.float32)
    launches = [lambda: configured(x), configured.bind(x)]
    for launch in launches * 3:
        launch()
    assert configured._fast_paths
    shell.run_cell(f"%%cuda --quiet --as lib\n{OP.replace('2', '3')}").raise_error()
    for launch in launches:
        with pytest.raises(LinkError, match="Rerun"):
            launch()
    assert x[0].item() == 64


def test_a_fault_names_the_linked_cell(toolchain, isolated_executor):
    if isolated_executor == "guarded" and not toolchain.find("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    library = workbench.compile("__device__ void put(int* p) {\n    p[1 << 28] = 1;\n}", name="lib")
    module = workbench.compile("__device__ void put(int*); __global__ void k(int* p) { put(p); }", link=[library])
    with pytest.raises(KernelFault, match=r"(?s)lib.*p\[1 << 28\]") as caught:
        module["k"][1, 1](np.zeros(1, np.int32))
    assert caught.value.line == 2


@pytest.mark.gpu
def test_numba_calls_a_cell_and_is_inspected(numba_cuda):
    library = workbench.compile(f"{OP} __device__ float cube(float x) {{ return x * x * x; }}")
    op, cube = library.for_numba("op"), library.for_numba("cube")

    @numba_cuda.jit
    def kernel(x):
        i = numba_cuda.threadIdx.x
        x[i] = op(cube(x[i]))

    x = numba_cuda.to_device(np.arange(4, dtype=np.float32))
    kernel[1, 4](x)
    assert x.copy_to_host().tolist() == [0, 2, 16, 54]
    module = module_of(kernel)
    assert len(module.kernels) == 1 and ".entry" in module.ptx and "STG" in module.sass


@pytest.mark.gpu
def test_cupy_is_inspected():
    cupy = pytest.importorskip("cupy")
    module = module_of(cupy.RawKernel('extern "C" __global__ void one(float* x) { *x = N; }', "one", ("-DN=1",)))
    assert "0f3F800000" in module.ptx or "1065353216" in module.ptx  # 1.0f, as each toolkit spells it


@pytest.mark.gpu
def test_triton_is_inspected():
    torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
    global tl
    import triton.language as tl

    @triton.jit
    def fill(x):
        tl.store(x + tl.arange(0, 32), 1.0)

    compiled = fill[(1,)](torch.zeros(32, device="cuda"))
    assert list(module_of(fill).kernels) == ["fill"]
    assert module_of(compiled).cubin == compiled.asm["cubin"]
