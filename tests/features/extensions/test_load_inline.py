"""`workbench.load_inline` takes PyTorch's arguments, and its functions run as PyTorch's do."""

import inspect
from unittest.mock import patch

import pytest

import workbench
from workbench.errors import ArgumentError, CompileError, NoDeviceError

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DECLARATION = "torch::Tensor shifted(torch::Tensor x);"
CUDA = """#include <c10/cuda/CUDAStream.h>
#include "amount.h"
__global__ void shift(const half* x, half* y) { y[threadIdx.x] = x[threadIdx.x] + half(AMOUNT * FACTOR); }
torch::Tensor shifted(torch::Tensor x) {
    auto y = torch::empty_like(x);
    shift<<<1, x.numel(), 0, c10::cuda::getCurrentCUDAStream()>>>((half*)x.data_ptr<at::Half>(), (half*)y.data_ptr());
    return y;
}"""


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("Ann's headers")).joinpath("amount.h").write_text("#define AMOUNT 3")
    return workbench.load_inline(
        name="shifting",
        cpp_sources=[DECLARATION, "int level() { return LEVEL; }"],
        cuda_sources=CUDA,
        functions={"shifted": "Adds six", "level": ""},
        extra_cflags=["-O3", "-DLEVEL=4", "-march=native"],
        extra_cuda_cflags=["-O3 -DFACTOR=2", "-U__CUDA_NO_HALF_OPERATORS__", "-U__CUDA_NO_HALF_CONVERSIONS__"],
        extra_ldflags=["", "-lm", "-l dl", "-Wl,--as-needed", "-Xlinker", "-O1"],
        extra_include_paths=[folder, f"{torch.__path__[0]}/include"],
    )


def halves():
    return torch.arange(3, dtype=torch.float16, device=DEVICE)


def test_it_has_pytorchs_parameters_in_pytorchs_order():
    from torch.utils.cpp_extension import load_inline

    ours, theirs = (inspect.signature(each).parameters.values() for each in (workbench.load_inline, load_inline))
    assert [(each.name, each.default) for each in ours] == [(each.name, each.default) for each in theirs]


def test_it_gives_a_module_of_functions(extension):
    assert inspect.ismodule(extension) and extension.__name__ == "shifting" and extension.level() == 4
    assert extension.shifted(halves()).tolist() == [6, 7, 8]


def test_an_error_has_the_line_of_the_source_as_it_was_given():
    with pytest.raises(CompileError, match=r"cuda.cu:2:\d+: error: identifier \"y\""):
        workbench.load_inline("broken", DECLARATION, "torch::Tensor shifted(torch::Tensor x) {\n return y; }")
    with pytest.raises(ArgumentError, match="builds no SYCL"):
        workbench.load_inline("other", "", sycl_sources="void f();")


@pytest.mark.no_gpu
def test_a_shared_memory_limit_that_was_raised_natively_holds_for_intercepted_launches():
    source = """__global__ void staged(float* y) { extern __shared__ float tile[]; tile[20000] = 3, *y = tile[20000]; }
    void run(torch::Tensor y) { staged<<<1, 1, 90000>>>(y.data_ptr<float>()); }
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
        cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);
        m.def("run", run);
    }"""
    with patch("workbench.features.extensions.running.would_use_cpu", return_value=False):  # it loads as on a GPU
        module = workbench.load_inline("staging", "", source)
    assert len(module.run.launches(y := torch.zeros(1))) == 1 and y == 3


@pytest.mark.no_gpu
def test_with_no_gpu_and_no_fallback_a_call_is_an_error(extension):
    workbench.settings.cpu_fallback = False
    with pytest.raises(NoDeviceError):
        extension.shifted(halves())


@pytest.mark.gpu
def test_a_call_waits_for_nothing_and_a_graph_captures_it(extension):
    x, stream = halves(), torch.cuda.Stream()
    extension.shifted(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
        y = extension.shifted(x)
        assert not stream.query()
    stream.synchronize()
    assert y.tolist() == [6, 7, 8]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = extension.shifted(x)
    x += 10
    graph.replay()
    assert y.tolist() == [16, 17, 18]


@pytest.mark.gpu
def test_both_headers_see_the_same_device_and_stream():
    source = """#include <ATen/cuda/CUDAContext.h>
    #include <c10/cuda/CUDAGuard.h>
    std::string seen(torch::Tensor x) {
        const at::cuda::OptionalCUDAGuard guard(device_of(x));
        return c10::str(x.device(), x.is_cuda(), int{x.get_device()}, x.cpu().device(), x.cpu().cuda().device(),
                        torch::empty({1}, torch::kCUDA).device(), torch::tensor({1}, x.options()).device(),
                        (void*)at::cuda::getCurrentCUDAStream().stream(),
                        (void*)at::cuda::getDefaultCUDAStream().stream(),
                        int{c10::cuda::current_device()}, at::cuda::getCurrentDeviceProperties()->multiProcessorCount);
    }"""
    ours, theirs = (
        workbench.load_inline("seeing", "std::string seen(torch::Tensor);", start + source, functions="seen")
        for start in ("", "#include <ATen/TensorUtils.h>\n")
    )
    with torch.cuda.stream(torch.cuda.Stream()):
        assert ours.seen(halves()) == theirs.seen(halves())
