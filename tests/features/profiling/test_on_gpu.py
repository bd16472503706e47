import subprocess

import numpy as np
import pytest

import workbench
from tests.features.profiling.samples import RMS_NORM, SOURCE, TENSOR
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.features.profiling.collectors import cupti_collector

pytestmark = pytest.mark.gpu
HOST = """
#include <cstdlib>
__global__ void once(float* x) { for (int i = 0; i < 20000; ++i) x[threadIdx.x] = sinf(x[threadIdx.x]); }
__global__ void often(float* x) { x[blockIdx.x * 8192 + threadIdx.x * 32] += 1; }
__global__ void never(float* x) { *x = 0; }
void both(float* x, int rounds) {
    for (int i = 0; i < rounds; ++i) often<<<128, 256>>>(x);
    once<<<1, 32>>>(x);
}
"""
MAIN = """
int main(int count, char** words) {
    float* x;
    cudaMalloc(&x, 4 << 20);
    cudaMemset(x, 0, 4 << 20);
    both(x, atoi(words[1]));
    return cudaDeviceSynchronize();
}
"""


@pytest.fixture
def ncu(toolchain):
    return toolchain.find("ncu") or pytest.skip("Nsight Compute is not installed")


@pytest.fixture(autouse=True)
def without_nsight(request, monkeypatch):
    """Only the tests that ask for ncu can find it."""
    find = Toolchain.find
    if "ncu" not in request.fixturenames:
        monkeypatch.setattr(Toolchain, "find", lambda self, name: None if name == "ncu" else find(self, name))


@pytest.fixture(scope="module")
def module():
    return workbench.compile(SOURCE)


def matrices(count, n):
    return list(np.random.default_rng(0).random((count, n, n), np.float32))


def shown(profile):
    """For a failure's report."""
    print(profile, [kernel.counters for kernel in profile.kernels], sep="\n")
    assert profile.problem is None and "could not place" not in repr(profile)
    return profile


def test_a_naive_transpose(module):
    source, target = matrices(2, 2048)
    before = target.copy()
    profile = shown(module["transpose"][(64, 256), (32, 8)].bind(source, target, 2048).profile())
    [kernel] = profile.kernels
    assert np.array_equal(target, before)
    assert [(row.line, row.actual, row.ideal) for row in kernel.uncoalesced] == [(5, 2048**2, 2048**2 // 8)]
    assert kernel.bank_conflicts == () and kernel.roofline.work == ()
    assert {"SM", "L1", "L2", "DRAM"} <= set(kernel.throughput) and set(kernel.hit_rates) == {"L1", "L2"}
    assert 0 < kernel.occupancy["achieved"] <= 1.05 and 0 < kernel.occupancy["theoretical"] <= 1
    assert kernel.roofline.bandwidth * kernel.seconds > source.nbytes / 2
    [heat] = workbench.inspect(profile)._code.stalls.values()
    assert sum(sum(each.values()) for each in heat.values()) > 0.95 * sum(kernel.stalls.values()) > 0
    assert {("use_shared", 5), ("uncoalesced_access", 5)} <= {
        (f.analysis, f.line) for f in profile.findings if f.confirmed
    }


def test_saving_runs_the_launch_again_under_nsight_compute(module, ncu, tmp_path, capsys):
    profile = module["transpose"][(8, 32), (32, 8)].bind(*matrices(2, 256), 256).profile("caches")
    profile.save(tmp_path / "saved.ncu-rep")
    command = [ncu, "--import", tmp_path / "saved.ncu-rep", "--page", "source", "--print-source", "cuda,sass"]
    assert "out[x * n + y]" in subprocess.run(command, capture_output=True, text=True).stdout
    assert "again under Nsight Compute" in capsys.readouterr().err


def test_nsight_compute_stands_in_for_an_old_cupti_and_has_more_metrics(module, ncu, monkeypatch):
    launch = module["transpose"][(8, 32), (32, 8)].bind(*matrices(2, 256), 256)
    profile = shown(launch.profile("caches", metrics="device__attribute_warp_size"))
    assert profile.kernels[0].metrics == {"device__attribute_warp_size": 32}
    assert "because CUPTI does not have the metric device__attribute_warp_size" in repr(profile)
    monkeypatch.setattr(cupti_collector.counters, "is_supported", lambda cupti: False)
    assert "because CUPTI is older than CUDA 12.6" in repr(shown(launch.profile("caches")))


def test_each_pass_starts_from_the_same_arrays_and_variables():
    module = workbench.compile("""__device__ int runs;
        __global__ void k(int* flag, float* y) { if (runs++ || (*flag)++) __trap(); y[0] = 1; }""")
    assert shown(module["k"][1, 1].bind(np.zeros(1, np.int32), np.zeros(1, np.float32)).profile()).kernels[0].seconds


def test_a_function_that_is_not_inlined_has_its_own_stalls_and_counts():
    module = workbench.compile("""__device__ __noinline__ float far(const float* x, int i) {
            return x[i * 32] / 3; }
        __global__ void k(const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = far(x, i); }""")
    [kernel] = shown(module["k"][4096, 256].bind(np.ones(1 << 25, "f"), np.ones(1 << 20, "f")).profile()).kernels
    assert [(row.line, row.actual, row.ideal) for row in kernel.uncoalesced] == [(2, 1 << 20, 1 << 17)]
    assert kernel.stalled_lines[0].line == 2
    assert sum(each.samples for each in kernel.stalled_lines) == sum(kernel.stalls.values())


def test_a_time_limit_ends_a_profile():
    kernel = workbench.compile("__global__ void k() { for (long t = clock64(); clock64() - t < 10e9;) {} }")["k"]
    with pytest.raises(workbench.Error, match=r"did not end within 0\.3 s"):
        kernel[1, 1].bind().profile(timeout=0.3)


def test_bank_conflicts_alone(module):
    profile = shown(module["tiled"][(64, 64), (32, 8)].bind(*matrices(2, 2048), 2048).profile("bank_conflicts"))
    [kernel], [finding] = profile.kernels, profile.findings
    assert [(row.line, row.actual / row.ideal) for row in kernel.bank_conflicts] == [(12, 32)]
    assert finding.confirmed and "32-way" in finding.message
    assert not [name for name in kernel.counters if "throughput" in name]


def test_the_roofline_counts_a_products_arithmetic(module):
    profile = shown(module["matmul"][(32, 128), (32, 8)].bind(*matrices(3, 1024), 1024).profile("roofline,use_shared"))
    [kernel] = profile.kernels
    work = kernel.roofline.work[0]
    assert work.precision == "FP32" and work.rate < work.peak
    assert work.rate * kernel.seconds == pytest.approx(2 * 1024**3, rel=0.25)
    assert (profile.findings[0].analysis, profile.findings[0].line, profile.findings[0].confirmed) == (
        "use_shared",
        17,
        True,
    )
    assert profile.findings[0].stall_share > 0.3


def test_a_fault_is_an_error():
    kernel = workbench.compile("__global__ void k(int* p) { p[1ll << 40] = 1; }")["k"]
    with pytest.raises(workbench.KernelFault, match=r"(?s)at cell:1.*It ran on copies"):
        print(kernel[1, 1].bind(np.zeros(1, np.int32)).profile("caches"))


def test_a_programs_hottest_kernels(with_nvcc, ncu):
    profile = shown(workbench.compile(HOST + MAIN).profile("uncoalesced_access", arguments=[5]))
    assert [(each["name"], each["launches"]) for each in profile.to_json()["hottest"]] == [("once", 1), ("often", 5)]
    assert [kernel.name for kernel in profile.kernels] == ["once", "often"]
    assert [row.line for row in profile.kernels[1].uncoalesced] == [4]


def test_a_host_functions_named_kernels(with_nvcc):
    call = workbench.compile(HOST).functions["both"].bind(np.zeros(1 << 20, np.float32), 3)
    profile = shown(call.profile("uncoalesced_access", kernels="often, never"))
    assert [(kernel.name, [row.line for row in kernel.uncoalesced]) for kernel in profile.kernels] == [("often", [4])]
    assert "Never launched: never." in repr(profile)
    assert [(each.name, each.launches) for each in profile.launched] == [("once", 1), ("often", 3)]


def test_the_roofline_counts_the_tensor_cores_products():
    blocks, warps, rounds = 4096, 8, 1000
    launch = workbench.compile(TENSOR)["products"][blocks, 32 * warps].bind(np.zeros(1 << 20, np.float32), rounds)
    [kernel] = shown(launch.profile("roofline")).kernels
    work = kernel.roofline.work[0]
    assert work.precision == "tensor FP16" and work.rate < work.peak
    assert work.rate * kernel.seconds == pytest.approx(blocks * warps * rounds * 2 * 16 * 8 * 8, rel=0.25)


def test_named_metrics(module):
    launch = module["transpose"][(8, 32), (32, 8)].bind(*matrices(2, 256), 256)
    wanted = {"smsp__inst_executed_op_global_ld.sum": 256**2 // 32, "launch__grid_size": 256}
    assert shown(launch.profile("caches", metrics=list(wanted))).kernels[0].metrics == wanted
    with pytest.raises(workbench.ArgumentError, match=r"Did you mean dram__bytes_read\.sum"):
        launch.profile("caches", metrics="dram__byte_read.sum")


def test_scalar_bfloat16_loads_are_explained():
    bfloat16, n = pytest.importorskip("ml_dtypes").bfloat16, 4096
    x, y = np.ones((2, n, n), bfloat16)
    profile = shown(workbench.compile(RMS_NORM)["rms_norm"][n, 256].bind(x, np.ones(n, bfloat16), y, n).profile())
    assert profile.kernels[0].stalled_lines[0].line in (6, 13)
    assert any(each.confirmed and "only 2 bytes at a time" in each.message for each in profile.findings)


def test_a_diff_shows_that_tiles_make_a_transpose_faster(module):
    arguments = *matrices(2, 4096), 4096
    old = shown(module["transpose"][(128, 512), (32, 8)].bind(*arguments).profile())
    new = shown(module["tiled"][(128, 128), (32, 8)].bind(*arguments).profile())
    figures = workbench.diff(old, new).kernels[0].figures
    assert figures["time"]["duration"].new < figures["time"]["duration"].old
    assert figures["excess"]["global sectors"] == (4096**2 * 7 // 8, 0)
