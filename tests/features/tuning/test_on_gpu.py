"""The kernels that wait do so by the GPU's own clock, so these tests do not depend on how fast anything is."""

import concurrent.futures
import multiprocessing
import signal
import threading

import numpy as np
import pytest

import workbench
from tests.features.samples import SCALE, SOURCE, N, scale_sweep
from workbench.features.tuning import sweeping
from workbench.runtime.gpu import devices
from workbench.runtime.timing import bench

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["numpy", "cupy", "torch"])
def array(request):
    library = pytest.importorskip(request.param)
    return (lambda values: library.tensor(values, device="cuda")) if request.param == "torch" else library.array


def test_timing_leaves_the_arrays_as_they_were_and_gives_rates(module, array):
    x, y = array(np.ones(N, np.float32)), array(np.ones(N, np.float32))
    time = module["saxpy"][N // 256, 256].bind(2.0, x, y, N).time(bytes=12 * N, flops=2 * N)
    assert y.tolist() == [1] * N and len(time.samples) >= 10
    assert time.bytes_per_second == 12 * N / time.median and 0 < time.share_of_peak_bytes < 1
    assert "of the fp32 peak" in repr(time)


def test_every_repeat_starts_from_the_same_arrays_and_variables(module):
    assert module["once"][1, 1].bind(np.zeros(1, np.int32)).time(cold=False).median > 0
    assert module.globals["launches"] == 0


def test_the_time_is_the_gpus_own(module):
    times = workbench.compare([module["wait"][1, 1].bind(nanoseconds) for nanoseconds in (50_000, 200_000)])
    assert [min(time.samples) for time in times.values()] == pytest.approx([50e-6, 200e-6], abs=8e-6)


def test_a_cold_cache_holds_none_of_the_arrays(module):
    launch = module["hop"][1, 1].bind(np.arange(1024, 1024 * 502, dtype=np.int32), np.zeros(1, np.int32))
    assert min(launch.time().samples) > 1.3 * min(launch.time(cold=False).samples)


def test_calls_are_timed_without_pythons_waits_and_their_arrays_are_put_back(module):
    import time

    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    x, t, side = cupy.ones(N, "f4"), torch.ones(N, device="cuda"), cupy.cuda.Stream(non_blocking=True)

    def dawdle():
        module["wait"].direct[1, 1](50_000)
        time.sleep(0.002)
        module["wait"].direct[1, 1, 0, side](50_000)

    times = workbench.compare(
        {"two": dawdle, "cupy": lambda: cupy.add(x, x, out=x), "torch": lambda: t.add_(1), "copy": x.copy}
    )
    assert min(times["two"].samples) == pytest.approx(100e-6, abs=16e-6)
    assert x.tolist() == t.tolist() == [1] * N and all(each.median > 0 for each in times.values())
    host = np.zeros(4, np.float32)
    assert workbench.compare([lambda: module["amplify"].direct[1, 4](host)])["call"].median > 0
    with pytest.raises(workbench.ArgumentError, match="makes a guarded launch"):
        workbench.compare([lambda: (module["amplify"][1, 4](host), x + x)])
    with pytest.raises(workbench.ArgumentError, match="no work to time"):
        workbench.compare([x.get])
    assert not host.any()


def test_pytorchs_profiler_and_ours_take_turns():
    torch = pytest.importorskip("torch")
    t = torch.ones(N, device="cuda")
    for _ in range(2):
        assert workbench.compare([lambda: t + 1])["call"].median > 0
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            (t + 1).cpu()
        assert any("elementwise" in event.key for event in profile.key_averages())


def test_host_functions_and_textures_are_timed_and_checked(with_nvcc):
    source = """__global__ void sample(cudaTextureObject_t image, float* y) {
        y[threadIdx.x] = tex2D<float>(image, threadIdx.x, 0);
    }
    __global__ void bump(float* y) { y[threadIdx.x] += 1; }
    void bump_twice(float* y) { bump<<<1, 4>>>(y); bump<<<1, 4>>>(y); }"""
    module, image, y = workbench.compile(source), np.arange(8, dtype="f4").reshape(2, 4), np.zeros(4, "f4")
    launches = [module["sample"][1, 4].bind(workbench.Texture(image), y), module.functions["bump_twice"].bind(y)]
    assert launches[0].check(image[0]) and launches[1].check(2)
    assert list(workbench.compare(launches)) == ["sample", "bump_twice"] and not y.any()


def test_the_magic_times_one_or_several(shell):
    cupy = pytest.importorskip("cupy")
    shell.run_cell_magic("cuda", "--quiet", SOURCE)
    shell.user_ns["x"] = cupy.ones(256, "f4")
    one = shell.run_line_magic("cuda_time", "--bytes (3 * x.nbytes) saxpy[1, 256](1.0, x, x, 256) --warm")
    assert (one.name, one.cold, one.work.bytes) == ("saxpy", False, 3072)
    assert list(shell.run_line_magic("cuda_time", "saxpy[1, 256](1.0, x, x, 256), x + x")) == ["saxpy", "x + x"]


def test_a_fault_or_a_hang_while_timing_costs_nothing(module):
    y = np.zeros(4, np.float32)
    with pytest.raises(workbench.KernelFault, match="ran on copies") as caught:
        module["wild"][1, 1].bind(y).time()
    assert "1LL << 40" in SOURCE.splitlines()[caught.value.line - 1]
    with pytest.raises(workbench.KernelFault, match=r"time limit of 0\.2 s"):
        module["wait"].configure(1, 1, timeout=0.2).bind(5_000_000_000).time()
    with pytest.raises(workbench.KernelFault, match="past the end of `y`"):
        module["amplify"][1, 8].bind(y).check(1)
    bench.bench(devices.device())._worker.process.kill()
    bench.bench(devices.device())._worker.process.wait()
    assert module["amplify"][1, 4].bind(y).check(1)


def test_a_check_runs_on_copies_and_shows_what_is_wrong(module, array):
    x, y = array(np.arange(1000, dtype=np.float32)), array(np.ones(1000, np.float32))
    assert module["saxpy"][4, 256].bind(2.0, x, y, 1000).check(2 * x + y)
    with pytest.raises(workbench.ExpectationError, match=r"within y\[768:1000\]") as caught:
        module["saxpy"][3, 256].bind(2.0, x, y, 1000).check(lambda a, x, y, n: a * x + y)
    assert caught.value.check.wrong["y"].sum() == 232 and y.tolist() == [1] * 1000


def test_a_check_is_not_fooled_by_an_earlier_result():
    module, y = workbench.compile(SOURCE), np.full(8, 3, np.float32)
    module.globals["gain"] = 3
    assert module["amplify"][1, 8].bind(y).check(3)
    with pytest.raises(workbench.ExpectationError, match="scrambled"):
        module["amplify"][1, 4].bind(y).check(3)


def test_a_check_reads_bfloat16_tensors(module):
    torch = pytest.importorskip("torch")
    x = torch.linspace(1, 2, 32, device="cuda", dtype=torch.bfloat16)
    assert "32 bfloat16" in repr(module["halve"][1, 32].bind(x).check(x / 2))


def test_each_way_to_fail_is_recorded_and_the_sweep_goes_on(scaling, array):
    x, y = array(np.arange(1, N + 1, dtype=np.float32)), array(np.zeros(N, np.float32))
    scaling.globals["factor"] = 2
    sweep = scale_sweep(arguments=(x, y, N), reference=2 * x, macros={"MODE": range(8)}, block=[128, 2048], timeout=4)
    result = workbench.tune(scaling["scale"], **sweep)
    statuses = ["ok", "build failed", "fault", "hang", "wrong", "fault", "wrong", "ok"]
    assert [each.status for each in result[::2]] == statuses, result
    assert {each.status for each in result[1::2]} == {"launch refused", "build failed"}
    assert "y[2048:4096]" in result[8].message and "past the end of `y`" in result[10].message
    assert result.best.parameters == {"MODE": 0, "block": 128} and not y.any()
    result.launch()
    assert y.tolist() == (2 * x).tolist()


def test_templates_and_options_are_swept(scaling):
    space = {"template": {"Value": "float", "ITEMS": [1, 4]}, "options": ["", "--use_fast_math"]}
    result = workbench.tune(scaling["copy"], **scale_sweep(grid=lambda ITEMS: N // 128 // ITEMS, bytes=8 * N, **space))
    assert [each.status for each in result] == ["ok"] * 4 and "GB/s" in repr(result)
    assert result.kernel.name == f"copy<float, {result.best.parameters['ITEMS']}, true>"
    assert result.launch.check(result.launch.arguments[0])


def test_a_sweep_resumes_after_an_interrupt(scaling, monkeypatch):
    tested, test, spinning = [], sweeping._Tester.test, workbench.compile(SCALE, options=["-DMODE=3"])["scale"]
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupting(self, kernel, candidate):
        tested.append(candidate.parameters["block"])
        if len(tested) == 3:  # the stop button, while a variant spins
            threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
            kernel = spinning
        return test(self, kernel, candidate)

    monkeypatch.setattr(sweeping._Tester, "test", interrupting)
    with pytest.raises(KeyboardInterrupt):
        workbench.tune(scaling["scale"], **scale_sweep(block=[32, 64, 128, 256]))
    result = workbench.tune(scaling["scale"], **scale_sweep(block=[32, 64, 128, 256]))
    assert tested == [32, 64, 128, 128, 256] and [each.status for each in result] == ["ok"] * 4


def spread(scaling, executor):
    result = workbench.tune(scaling["scale"], **scale_sweep(macros={"MODE": [7, 1, 2, 4, 0]}, executor=executor))
    assert [each.status for each in result] == ["ok", "build failed", "fault", "wrong", "ok"], result
    assert result.best.parameters == {"MODE": 0} and list(result.rankings) == [devices.device().name]
    result.launch()
    assert (result.launch.arguments[1] == result.launch.arguments[0]).all()


def test_a_dask_cluster_spreads_a_sweep(scaling, cluster):
    spread(scaling, cluster.get_executor())
    assert all(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_threads_and_processes_spread_a_sweep(scaling):
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        spread(scaling, threads)
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        spread(scaling, processes)
