"""Other libraries' kernels. Stand-ins with the same attributes run everywhere, and the real ones where installed."""

import json
import re
import sys
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest
from IPython.core.error import UsageError

import workbench
from tests.masking import masked
from workbench.api.load.foreign_kernels import module_of
from workbench.features.inspector.answers import Answers

THEIRS = """extern "C" __global__ void theirs(float* x) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[127 - threadIdx.x];
}"""
MINE = "__global__ void mine(float* x) { x[threadIdx.x] *= 2; }\n"
INDUCTOR = "torch._inductor.runtime.triton_heuristics"


def object_of(module, **attributes):
    return type("Theirs", (), {"__module__": module, **attributes})()


@pytest.fixture(scope="module")
def built():
    return workbench.compile(THEIRS, arch="sm_90")


@pytest.fixture(scope="module")
def mine():
    return workbench.compile(MINE + MINE.replace("mine", "other"), arch="sm_90")


def triton_kernel(built, shared=131_072, warps=4):
    asm, metadata = {"cubin": built.cubin, "ptx": built.ptx}, SimpleNamespace(shared=shared, num_warps=warps)
    return object_of("triton.compiler", name="theirs", asm=asm, metadata=metadata)


def test_a_triton_kernel_has_its_launchs_shared_memory_and_block(built):
    inspector = workbench.inspect(triton_kernel(built))
    assert "registers, 131,072 B dynamic shared, blocks of 128 threads" in repr(inspector)
    at = inspector.occupancy(128)
    assert (at.block, at.blocks, at.warps, at.limited_by) == (128, 1, 4, ("shared memory",))
    assert inspector.occupancy(128, 131_072) == at
    assert (inspector.occupancy(128, 65_536).blocks, inspector.occupancy(256).blocks) == (3, 0)
    assert re.search(r"(?s)128 +1 +6 .*shared memory.*includes its 131,072 B", repr(inspector.pane("occupancy")))
    answer = Answers(inspector._code).to({"ask": "occupancy", "about": {"symbol": "theirs", "shared": 0}})
    assert [(each["block"], each["blocks"]) for each in answer["points"] if each["blocks"]] == [(128, 1)]
    [finding] = workbench.advise(triton_kernel(built), analyses="occupancy")
    assert "131,072 bytes of shared memory" in finding.message and "in blocks of 128 threads" in finding.message


def test_a_notebook_that_saved_no_dynamic_shared_memory_still_passes(built):
    assert masked(repr(workbench.inspect(triton_kernel(built)))).endswith(masked("\n    8 registers, 0 B shared"))


def test_a_kernel_for_another_makers_gpu_is_refused():
    with pytest.raises(workbench.ArgumentError, match="for an NVIDIA GPU"):
        workbench.inspect(object_of("triton.compiler", name="k", asm={"hsaco": b""}))


def autotuner(*scopes):
    launchers = [FunctionType((lambda: None).__code__, scope) for scope in scopes]
    for launcher in launchers:
        launcher.cache_hash = "HASH"
    return object_of(INDUCTOR, launchers=launchers, fn=SimpleNamespace(__name__="theirs"), triton_meta={"device": 0})


def test_inductors_kernel_is_found_in_memory_or_in_tritons_cache(built, tmp_path, monkeypatch):
    assert module_of(autotuner({"bin": triton_kernel(built)})).cubin == built.cubin
    monkeypatch.setitem(sys.modules, INDUCTOR, SimpleNamespace(triton_cache_dir=lambda device: str(tmp_path)))
    with pytest.raises(workbench.ArgumentError, match=r"HASH/theirs\.cubin.*use_static_cuda_launcher = False"):
        module_of(autotuner({}))
    (folder := tmp_path / "HASH").mkdir()
    (folder / "theirs.cubin").write_bytes(built.cubin)
    (folder / "theirs.ptx").write_text(built.ptx)
    (folder / "theirs.json").write_text(json.dumps({"shared": 512, "num_warps": 8}))
    assert "512 B dynamic shared, blocks of 256 threads" in repr(workbench.inspect(autotuner({})))
    with pytest.raises(workbench.ArgumentError, match=r"compiled 2 ways.*run the compiled function once"):
        module_of(autotuner({}, {}))


@pytest.mark.parametrize("library", ["triton", "cupy", "numba"])
def test_our_kernel_is_compared_with_theirs(built, mine, library):
    code = SimpleNamespace(name="theirs", get_cubin=lambda: built.cubin, get_asm_str=lambda: built.ptx)
    theirs = {
        "triton": triton_kernel(built),
        "cupy": object_of("cupy._core.raw", name="theirs", code=MINE + THEIRS, options=()),
        "numba": object_of("numba.cuda.dispatcher", _codelibrary=code),
    }[library]
    result = workbench.diff(mine["mine"], theirs, only="ptx,resources")
    assert result.kernels == {"theirs": "changed"} and "bar.sync" in str(result)
    assert ("128 threads in a block and 131,072 B" in repr(result)) == (library == "triton")
    assert workbench.diff(theirs, mine["mine"], only="ptx").kernels == {"mine": "changed"}


def test_their_kernel_is_compared_with_a_module_or_another_of_theirs(built, mine):
    theirs = triton_kernel(built)
    assert workbench.diff(built, theirs, only="ptx").same
    assert workbench.diff(workbench.compile(MINE, arch="sm_90"), theirs, only="ptx").kernels == {"theirs": "changed"}
    with pytest.raises(workbench.ArgumentError, match="Nothing matches"):
        workbench.diff(mine, theirs, only="ptx")
    result = workbench.diff(theirs, triton_kernel(built, 65_536, 8), only="resources")
    assert "dynamic shared 131,072 -> 65,536 B" in repr(result) and "threads 128 -> 256" in repr(result)
    assert masked(repr(result)).endswith("changed: theirs")


@pytest.mark.parametrize("magic", ["cuda_sanitize", "cuda_timeline", "cuda_advise"])
def test_a_magic_refuses_their_launch_and_does_not_run_it(shell, mine, magic):
    launched = []
    jit = object_of("triton.runtime.jit", __getitem__=lambda self, grid: launched.append)
    shell.user_ns.update(jit=jit, M=mine)
    for line in ("jit[(4,)](1)", 'M["mine"](1)'):
        with pytest.raises(UsageError, match=r"not a launch of a Workbench kernel.*workbench\.inspect"):
            shell.run_line_magic(magic, line)
    assert not launched


@pytest.fixture
def triton(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    global tl
    tl = pytest.importorskip("triton.language")
    return sys.modules["triton"]


def test_a_real_triton_matmul(triton, mine):
    @triton.jit
    def matmul(a, b, c, n):
        rows, depth = tl.arange(0, 128), tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for k in range(0, 4096, 64):
            left = tl.load(a + rows[:, None] * 4096 + k + depth[None, :])
            total += tl.dot(left, tl.load(b + (k + depth[:, None]) * 4096 + rows[None, :]))
        tl.store(c + rows[:, None] * 4096 + rows[None, :], total.to(tl.float16))

    aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    source = triton.compiler.ASTSource(matmul, {"a": "*fp16", "b": "*fp16", "c": "*fp16", "n": "i32"}, attrs=aligned)
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    compiled = triton.compile(source, target=target, options={"num_stages": 4, "num_warps": 8})
    inspector = workbench.inspect(compiled)
    assert "131,072 B dynamic shared, blocks of 256 threads" in repr(inspector)  # four stages of two 16 KiB tiles
    assert (inspector.occupancy(256).blocks, inspector.occupancy(256).fraction) == (1, 0.125)
    assert "HGMMA" in str(workbench.diff(mine["mine"], compiled, only="sass"))


@pytest.mark.parametrize("is_static", [True, False])
def test_a_real_inductor_kernel(triton, monkeypatch, is_static):
    """Only the calls that need a driver are replaced."""
    heuristics = pytest.importorskip(INDUCTOR)
    launching = pytest.importorskip("torch._inductor.runtime.static_triton_launcher")
    config = pytest.importorskip("torch._inductor.config")
    monkeypatch.setattr(heuristics.triton_helpers, "set_driver_to_gpu", lambda: None)
    loader = SimpleNamespace(_load_kernel=lambda *arguments: (1, 0, 0))
    monkeypatch.setattr(launching.StaticallyLaunchedCudaKernel, "C_impl", loader)
    monkeypatch.setattr(triton.compiler.CompiledKernel, "_init_handles", lambda self: None)

    @triton.jit
    def total(x, y):
        tl.store(y, tl.sum(tl.load(x + tl.arange(0, 1024))))

    device = sys.modules["torch._inductor.runtime.hints"].DeviceProperties("cuda", 0, 132, 90, warp_size=32)
    meta = {"signature": {"x": "*fp32", "y": "*fp32"}, "device": device, "constants": {}, "configs": [{}]}
    kind, about = heuristics.HeuristicType.POINTWISE, {"grid_type": "FixedGrid", "fixed_grid": [1, 1, 1]}
    about["extra_launcher_args"] = []
    kernel = heuristics.CachingAutotuner(total, meta, [triton.Config({}, 8)], None, [], True, kind, inductor_meta=about)
    with config.patch(use_static_cuda_launcher=is_static):
        kernel.precompile(warm_cache_only=True)
    kernel.launchers = [each.make_launcher() for each in kernel.compile_results]
    assert getattr(kernel.launchers[0], "_is_static", False) == is_static
    assert "32 B dynamic shared, blocks of 256 threads" in repr(workbench.inspect(kernel))  # a float for each warp


def test_a_real_cupy_kernel(mine):
    theirs = pytest.importorskip("cupy").RawKernel(MINE + THEIRS, "theirs")
    assert workbench.diff(mine["mine"], theirs, only="ptx").kernels == {"theirs": "changed"}


@pytest.mark.gpu
def test_an_inductor_kernel_that_has_run(triton, mine):
    torch = pytest.importorskip("torch")
    from torch._inductor.codecache import PyCodeCache

    torch.compile(lambda x: x.softmax(1))(torch.rand(64, 4096, device="cuda"))
    kernel = next(each for each in vars(PyCodeCache.modules[-1]).values() if hasattr(each, "launchers"))
    assert f"blocks of {32 * kernel.launchers[0].config.num_warps} threads" in repr(workbench.inspect(kernel))
    assert list(workbench.diff(mine["mine"], kernel).kernels.values()) == ["changed"]


@pytest.mark.gpu
def test_a_numba_kernel_is_compared(mine, monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda 0.30 needs it to import
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit("void(float32[::1])")
    def double(x):
        x[cuda.threadIdx.x] *= 2

    assert list(workbench.diff(mine["mine"], double).kernels.values()) == ["changed"]
