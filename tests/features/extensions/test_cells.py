"""A cell that uses PyTorch's C++ API. With no GPU, its tensors are on the CPU and count as the device's."""

import copy
import ctypes
import pickle
import re
import weakref
from unittest.mock import Mock, patch

import numpy as np
import pytest
from IPython.core.error import UsageError

import workbench
from tests.magics.test_drafts import Notebook
from workbench.api.handles.module import summary_of
from workbench.engine.host import extension_build
from workbench.errors import ArgumentError, CompileError, KernelFault, LinkError, NoDeviceError, ToolNotFoundError

torch = pytest.importorskip("torch")

# It has no #include, as the sources of load_inline often do not.
SOURCE = """
__constant__ float shift[2];
__device__ int launches;
struct Pair { int n; const float* x; float* y; };

template <class T> __global__ void scale(const T* x, T* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i];
}
__global__ void overrun(float* y, int n) {
    if (threadIdx.x <= n) y[threadIdx.x] = 1;
}
__global__ void shifted(Pair pair) { pair.y[threadIdx.x] = pair.x[threadIdx.x] + shift[1], atomicAdd(&launches, 1); }
__global__ void rows(torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> x) {
    x[threadIdx.x][0] += x.size(1);
}
__global__ void staged(float* y) {
    extern __shared__ float tile[];
    tile[20000] = 3, *y = tile[20000];
}
inline int blocks_for(int n) { return (n + 63) / 64; }
void launch_overrun(float* y, int n) { overrun<<<1, 32>>>(y, n); }

torch::Tensor times(torch::Tensor x, double factor = 2) {
    TORCH_CHECK(x.is_cuda() && x.dim() == 1, "x must be a CUDA vector, and has the shape ", x.sizes());
    c10::cuda::CUDAGuard guard(x.device());
    auto y = torch::empty_like(x = x.contiguous());
    AT_DISPATCH_FLOATING_TYPES_AND(at::kBFloat16, x.scalar_type(), "times", [&] {
        scale<<<blocks_for(x.numel()), 64, 0, at::cuda::getCurrentCUDAStream()>>>(
            x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), factor, x.numel());
    });
    if (x.numel()) C10_CUDA_KERNEL_LAUNCH_CHECK();
    else cudaGetLastError();
    return y;
}
void fill(torch::Tensor y, int n) { launch_overrun(y.data_ptr<float>(), n); }
namespace inner {
std::tuple<std::vector<at::Tensor>, int64_t> halves(const at::Tensor& x, std::optional<at::Tensor> into = {}) {
    auto y = into.value_or(torch::zeros_like(x));
    int half = x.numel() / 2;
    scale<<<1, 64>>>(x.data_ptr<float>() + half, y.data_ptr<float>() + 1, 10, half);
    return {y.split(half), half};
}
}
torch::Tensor with_state(torch::Tensor x, float by) {
    auto y = torch::empty_like(x);
    float* scratch;
    C10_CUDA_CHECK(cudaMalloc(&scratch, x.nbytes()));
    cudaMemset(scratch, 0, x.nbytes());
    cudaMemcpy(scratch + 1, x.data_ptr<float>(), x.nbytes() - 4, cudaMemcpyDeviceToDevice);
    cudaMemcpyToSymbol(shift, &by, sizeof by, sizeof by);
    shifted<<<1, x.numel()>>>({int(x.numel()), scratch, y.data_ptr<float>()});
    C10_CUDA_CHECK(cudaFree(scratch));
    return y;
}
int count() {
    int value;
    cudaMemcpyFromSymbol(&value, launches, sizeof value);
    return value;
}
void widen(torch::Tensor x) { rows<<<1, x.size(0)>>>(x.packed_accessor32<float, 2, torch::RestrictPtrTraits>()); }
std::vector<bool> where(torch::Tensor x) {
    auto host = x.cpu();
    host.zero_();
    return {x.is_cuda(), host.is_cuda(), host.view(-1).is_cuda(), host.cuda().is_cuda(), torch::ones(1).is_cuda(),
            (x + 1).is_cuda(), torch::zeros({1}, torch::kCUDA).is_cuda(), x.sum().item<float>() != 0,
            at::cuda::getCurrentDeviceProperties()->warpSize == 32};
}
torch::Tensor large_tile(torch::Tensor y, bool opts_in) {
    if (opts_in) cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);
    staged<<<1, 1, 90000>>>(y.data_ptr<float>());
    return y;
}
double bumped(torch::Tensor x) { return x.add_(1).item<double>(); }
void mistake(torch::Tensor x, int which) {
    float on_stack[32];
    if (which == 0) launch_overrun(torch::zeros({32}).data_ptr<float>(), 1);
    if (which == 1) launch_overrun(on_stack, 1);
    if (which == 2) overrun<<<1, 2048>>>(x.data_ptr<float>(), 1);
    if (which == 3) exit(3);
    if (which == 4) assert(x.dim() == 7);
    if (which == 5) *(volatile float*)nullptr = 1;
}
"""
OPERATORS = """#include <torch/library.h>
__global__ void add(const float* x, float* y, float a) { y[threadIdx.x] = x[threadIdx.x] + a + EXTRA; }
at::Tensor plus(const at::Tensor& x, double a) {
    auto y = at::empty_like(x);
    add<<<1, x.numel(), 0, c10::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>(), y.data_ptr<float>(), a);
    return y;
}
TORCH_LIBRARY(of_a_cell, m) { m.def("plus(Tensor x, float a=1) -> Tensor"); }
TORCH_LIBRARY_IMPL(of_a_cell, CUDA, m) { m.impl("plus", &plus); }
TORCH_LIBRARY_IMPL(of_a_cell, Meta, m) { m.impl("plus", [](const at::Tensor& x, double) { return x.clone(); }); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("renamed", &plus); }
"""


@pytest.fixture
def names(shell, cell):
    cell("cuda --as m", SOURCE)
    return type("Names", (), {"__getattr__": lambda _, name: shell.user_ns[name]})()


@pytest.fixture
def counted(executor):
    return lambda n, **options: torch.arange(n, dtype=torch.float32, device="cpu" if executor == "cpu" else "cuda").to(
        **options
    )


def line_of(text):
    return SOURCE[: SOURCE.index(text)].count("\n") + 2


def test_its_functions_become_names_and_its_summary_lists_them(shell, cell, capsys):
    module = cell("cuda --as m", SOURCE)
    assert "times(Tensor x, float factor=2.0) -> Tensor" in capsys.readouterr().out
    assert shell.user_ns["halves"] is module.functions["halves"]
    assert not {"blocks_for", "launch_overrun"} & {*shell.user_ns, *module.functions}
    assert "FMUL" in module.sass and shell.user_ns["overrun"].resources.registers


def test_a_function_takes_and_returns_tensors(names, counted):
    x = counted(100)
    assert torch.equal(names.times(x), 2 * x) and torch.equal(names.times(x[::2], factor=3), 3 * x[::2])
    assert torch.equal(names.times(x.bfloat16()), 2 * x.bfloat16()) and names.times(x[:0]).shape == (0,)
    (first, second), half = names.halves(counted(6))
    assert (first.tolist(), second.tolist(), half) == ([0, 30, 40], [50, 0, 0], 3)
    names.halves(counted(4), into=x[10:14])
    assert x[9:15].tolist() == [9, 10, 20, 30, 13, 14]
    names.widen((table := counted(6).view(2, 3)).t())
    assert table.tolist() == [[2, 3, 4], [3, 4, 5]]


def test_errors_are_those_of_pytorch_or_name_the_argument(names, counted):
    with pytest.raises(RuntimeError, match=r"^x must be a CUDA vector, and has the shape \[1, 2\]$"):
        names.times(counted(2)[None])
    with pytest.raises(NotImplementedError, match="\"times\" not implemented for 'Long'"):
        names.times(counted(2).long())
    with pytest.raises(
        ArgumentError, match=r"needs Tensor for argument 1, and got a NumPy array. Pass torch.from_numpy"
    ):
        names.times(np.ones(2))
    with pytest.raises(ArgumentError, match="has no parameter called `size`"):
        names.times(counted(2), size=1)


def test_a_value_that_cannot_be_converted_midway_does_not_run_the_function_again(names):
    x = torch.tensor([1j])
    with pytest.raises(RuntimeError, match="such as a complex number"):
        names.bumped.cpu(x)
    assert x.item() == 1 + 1j


def test_freed_memory_is_released_at_once():
    from workbench.features.extensions.memory import Memory

    memory, pointer = Memory(), ctypes.c_uint64()
    hooks = memory.allocating_hooks("cpu")
    hooks["cudaMalloc"](ctypes.addressof(pointer), 1000)
    storage = weakref.ref(memory.find(pointer.value).array.untyped_storage())
    assert storage() is not None
    assert hooks["cudaFree"](pointer.value) == 0 and storage() is None


def test_host_code_has_allocations_copies_and_variables(names, counted):
    assert names.with_state(counted(3) + 5, 0.5).tolist() == [0.5, 5.5, 6.5]
    assert names.count() == names.m.globals["launches"] == 3 and names.m.globals["shift"].tolist() == [0, 0.5]
    assert names.large_tile(counted(1), True) == 3


def test_host_code_sees_which_tensors_are_on_the_device(names, counted):
    assert names.where(counted(3)) == [True, False, False, True, False, True, True, True, True]


def test_a_write_past_a_tensor_names_its_line_and_costs_only_the_call(names, isolated_executor):
    workbench.settings.check_bounds = "always"
    y = torch.zeros(8, device="cpu" if isolated_executor == "cpu" else "cuda")
    with pytest.raises(KernelFault, match="just past the end of `y`, 8 float32") as fault:
        names.fill(y, 8)
    assert fault.value.line == line_of("y[threadIdx.x] = 1") and fault.value.thread == (8, 0, 0)
    names.fill(y, 7)
    assert y.sum() == 8


@pytest.mark.parametrize(
    ("which", "error", "message"),
    [
        (0, ArgumentError, r"`y` points into a tensor on the CPU. .* x.options\(\)"),
        (1, ArgumentError, "`y` points into no tensor"),
        (2, ArgumentError, "2,?048"),
        (3, KernelFault, r"mistake called exit\(3\)"),
        (4, KernelFault, r"failed the assertion `x.dim\(\) == 7` on line \d+"),
        (5, KernelFault, "crashed in host code"),
    ],
)
def test_a_mistake_in_host_code_is_an_error(names, isolated_executor, which, error, message):
    x = torch.ones(4, device="cpu" if isolated_executor == "cpu" else "cuda")
    with pytest.raises(error, match=message):
        names.mistake(x, which)
    assert names.times(x).sum() == 8


def test_more_shared_memory_than_the_kernel_was_allowed_is_an_error(names):
    with pytest.raises(ArgumentError, match=r"90,000 B of dynamic shared memory.*cudaFuncSetAttribute"):
        names.large_tile.cpu(torch.ones(1), False)


def test_its_launches_can_be_looked_into(names, counted):
    (launch,) = names.times.launches(counted(70), 3)
    assert "grid (2, 1, 1) and block (64, 1, 1)" in repr(launch) and launch.arguments[2:] == (3, 70)
    launch.check(lambda x, y, a, n: {"y": a * x})
    assert np.asarray(launch.watch("i * a", line=line_of("if (i < n)"), block=1)).ravel()[2] == 198
    (displaced,) = names.halves.launches(x := counted(4), into=(y := counted(4)))
    x += 1
    displaced()
    assert y.tolist() == [0, 30, 40, 3]


def test_a_magic_takes_a_call_for_the_launch_that_it_makes(names, shell):
    shell.user_ns["x"] = torch.ones(4)
    assert "scale<float>" in repr(shell.run_line_magic("cuda_profile", "times.cpu(x)"))
    assert "scale<float>" in repr(shell.run_line_magic("cuda_profile", "times.cpu.launches(x)[0]"))
    assert "Kernels: the hottest" in repr(shell.run_line_magic("cuda_profile", "--dry-run times('a call would fail')"))
    with pytest.raises(UsageError, match=r"where launches no kernel. Choose one launch, as in where.launches"):
        shell.run_line_magic("cuda_profile", "where.cpu(x)")


@pytest.mark.gpu
def test_a_call_is_timed_whole(names, shell):
    shell.user_ns["x"] = torch.ones(4, device="cuda")
    assert 0 < shell.run_line_magic("cuda_time", "times(x)").median < 1e-3


def test_a_kernel_of_the_cell_can_be_launched_alone(names, counted):
    x, y = counted(4, dtype=torch.float64), counted(4, dtype=torch.float64)
    names.scale[1, 4](x, y, 5, 4)
    assert y.tolist() == [0, 5, 10, 15]


def test_a_function_in_an_operator_compiles_into_one_graph(names, counted):
    @workbench.torch_op
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return names.times(x)

    assert torch.compile(lambda x: doubled(x) + 1, fullgraph=True, backend="aot_eager")(counted(3)).tolist() == [
        1,
        3,
        5,
    ]


def test_a_bare_call_breaks_a_compiled_graph_once(names, counted):
    times, graphs = names.times, []
    compiled = torch.compile(lambda x: times(x + 1) + 1, backend=lambda graph, inputs: graphs.append(graph) or graph)
    assert compiled(counted(3)).tolist() == [3, 5, 7] and len(graphs) == 2


def test_a_model_that_holds_a_function_can_be_copied_and_a_pickle_is_refused(names):
    assert copy.deepcopy(names.times) is names.times
    with pytest.raises(ArgumentError, match="Pickle its module"):
        pickle.dumps(names.times)


def test_a_rerun_replaces_its_registration_and_a_failed_one_retires_its_names(shell, cell, counted):
    x = counted(2)
    cell("cuda -DEXTRA=0", OPERATORS)
    operator = torch.ops.of_a_cell.plus.default
    assert operator(x).tolist() == [1, 2] and shell.user_ns["plus"](x, a=2).tolist() == [2, 3]
    cell("cuda -DEXTRA=10", OPERATORS)
    assert operator(x).tolist() == torch.ops.of_a_cell.plus(x).tolist() == [11, 12]
    assert shell.user_ns["renamed"](x, 0).tolist() == [10, 11] and operator(x.to("meta")).is_meta
    with pytest.raises(CompileError, match='"EXTRA" is undefined'):
        cell("cuda", OPERATORS)
    with pytest.raises(CompileError, match="`renamed` cannot be used: its cell failed"):
        shell.user_ns["renamed"](x, 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return torch::zeroes({1});", 'has no member "zeroes"'),
        ("return x + y;", '"y" is undefined'),
        ("x.data_ptr<float4>(); return x;", r"reinterpret_cast<half\*>"),
        ("half h; h + h; return x;", "-U__CUDA_NO_HALF_OPERATORS__"),
    ],
)
def test_a_mistake_in_the_source_does_not_wait_for_pytorchs_headers(cell, capsys, body, message):
    with pytest.raises(CompileError, match=message):
        cell("cuda", f"torch::Tensor f(torch::Tensor x) {{ {body} }}")
    assert "about a minute" not in capsys.readouterr().err


@pytest.mark.skipif(torch.version.cuda is not None, reason="this is about PyTorch's CPU build")
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("#include <ATen/cuda/Atomic.cuh>\n", "it includes <ATen/cuda/Atomic.cuh>"),
        ("at::Tensor f(at::Tensor x) { return x.index({0}); }", "it uses `index`"),
        ("at::Tensor f(at::Tensor x) { return torch::nn::functional::gelu(x); }", "it uses `torch::nn::functional`"),
    ],
)
def test_a_source_that_needs_more_names_the_cause(cell, source, cause):
    with pytest.raises(ToolNotFoundError, match=f"needs PyTorch's own headers, because {cause}. This PyTorch is a CPU"):
        cell("cuda", source)


@pytest.mark.skipif(torch.version.cuda is not None, reason="this is about PyTorch's CPU build")
def test_an_error_that_is_likely_the_sources_own_is_a_compile_error(cell):
    with pytest.raises(CompileError, match=r'(?s)no suitable conversion function from "at::Tensor".*small header'):
        cell("cuda", "int f(torch::Tensor x) { return x; }")


def test_the_standard_headers_that_come_with_pytorchs_need_no_include(shell, cell):
    cell("cuda", """
        double implied(torch::Tensor x) {
            timeval now;
            gettimeofday(&now, nullptr), usleep(1), errno = EDOM;
            pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
            TORCH_CHECK(!pthread_mutex_lock(&lock) && time(nullptr) > 0 && isdigit('1') && PRId64[0] == 'l');
            return FLT_MAX * thrust::complex<float>(1, 0).real() / cuda::std::numeric_limits<int>::digits;
        }""")  # fmt: skip
    assert shell.user_ns["implied"](torch.ones(1)) == pytest.approx(torch.finfo().max / 31)


def test_a_draft_is_built_but_registers_nothing_and_skips_pytorchs_headers(shell, cell):
    page, text = Notebook(shell), "%%cuda --as m -DEXTRA=0\n" + OPERATORS.replace("of_a_cell", "of_a_draft")
    assert page.draft(text) == [] and not hasattr(torch.ops.of_a_draft, "plus") and "plus" not in page.names
    assert summary_of(page.run(text)).seconds is None and hasattr(torch.ops.of_a_draft, "plus")
    started = Mock(wraps=extension_build._compile)
    with patch.object(extension_build, "_compile", started):
        page.draft(text + "#include <ATen/cuda/Atomic.cuh>")
    assert not started.called


def test_code_that_runs_as_it_is_loaded_reaches_the_kernels(cell, counted):
    source = """__constant__ float factor;
    static at::Tensor kept = torch::ones({2}, torch::kCUDA);
    __global__ void apply(float* x, const float* y) { x[threadIdx.x] += factor * y[threadIdx.x]; }
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
        float seven = 7;
        cudaMemcpyToSymbol(factor, &seven, sizeof seven);
        m.def("run", [](at::Tensor x) { return apply<<<1, 2>>>(x.data_ptr<float>(), kept.data_ptr<float>()), x; });
    }"""
    assert cell("cuda --as m", source).functions["run"](counted(2)).tolist() == [7, 8]


def test_a_function_that_is_only_declared_is_named(cell):
    with pytest.raises(LinkError, match=r"Nothing defines `helper\(at::Tensor, int\)`"):
        cell("cuda", "at::Tensor helper(at::Tensor, int);\nat::Tensor f(at::Tensor x) { return helper(x, 1); }")


def test_host_code_that_needs_a_gpu_is_refused_on_the_cpu_and_may_run_direct(cell, capsys):
    module = cell("cuda --as m", "void f(at::Tensor x) { void* p; cudaMallocManaged(&p, 4); cudaFree(p); }")
    assert (
        "run direct, with no guard and no bounds checks, because it calls cudaMallocManaged" in capsys.readouterr().out
    )
    with pytest.raises(NoDeviceError, match="needs a GPU, because it calls cudaMallocManaged"):
        module.functions["f"].cpu(torch.ones(1))


def test_an_include_under_a_condition_counts_only_where_it_is_read():
    source = "#ifdef BOUND\n#include <torch/extension.h>\nint64_t rank(at::Tensor x) { return x.dim(); }\n#endif\n"
    source += "__global__ void k() {}"
    assert "nvrtc" in repr(workbench.compile(source + "// new"))
    assert workbench.compile(source, options=["-DBOUND"]).functions["rank"].cpu(torch.ones(1, 1)) == 2


@pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch's own headers need its CUDA build")
def test_both_headers_give_the_same_machine_code():
    def instructions(start):
        module = workbench.compile(
            f"{start}#include <c10/cuda/CUDAGuard.h>\n#include <ATen/cuda/CUDAContext.h>{SOURCE}"
        )
        kernels = module.sass.split(".section\t.text.")[1:]
        return sorted(re.findall(r"/\*\w{4}\*/\s+([^`;]+)", each) for each in kernels)

    ours = instructions("")
    assert len(ours) == 7 and all(ours) and ours == instructions("#include <ATen/TensorUtils.h>\n")


@pytest.mark.gpu
def test_a_source_that_needs_more_runs_direct_with_pytorchs_headers(shell, cell, capsys):
    cell(
        "cuda", "#include <ATen/cuda/Atomic.cuh>\n#include <c10/cuda/CUDAStream.h>\n" + OPERATORS.replace("EXTRA", "0")
    )
    assert "run direct" in capsys.readouterr().out
    x = torch.ones(2, device="cuda")
    assert shell.user_ns["plus"](x).tolist() == shell.user_ns["renamed"](x, 1).tolist() == [2, 2]
