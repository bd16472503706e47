"""`workbench.profile` and `%cuda_profile` of any Python call. CUPTI stays in a process, so each test has its own."""

import textwrap

import numpy as np
import pytest

import workbench
from workbench.runtime.gpu import driver

START = """
import re, sys, pytest, workbench
from tests.features.profiling.samples import SOURCE
def shown(profile):
    print(profile)
    assert "could not place" not in repr(profile)
    assert profile.problem is None and profile._repr_html_() and __import__("json").dumps(profile.to_json())
    return profile
"""


@pytest.fixture
def run(python, tmp_path):
    """From a file, since Triton reads its kernels' source."""

    def run(library, code):
        pytest.importorskip(library)
        (path := tmp_path / "script.py").write_text(f"{START}import {library}\n{textwrap.dedent(code)}")
        python(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')")

    return run


def test_what_is_not_a_call():
    for value in (3, workbench.compile("__global__ void k() {}")["k"]):
        with pytest.raises(workbench.ArgumentError, match="Give a function that takes no arguments"):
            workbench.profile(value)


def test_a_dry_run_calls_nothing():
    assert "lts__t_sector_hit_rate.pct" in repr(workbench.profile(pytest.fail, "caches", dry_run=True))


def test_the_magics_dry_run_does_not_call_a_function_that_it_is_given(shell):
    shell.user_ns.update(model=pytest.fail, layers=[pytest.fail])
    for function in ("model", "layers[0]", "lambda: model(1)"):
        assert "Kernels: the hottest" in repr(shell.run_line_magic("cuda_profile", f"--dry-run {function}"))


def test_a_repeated_flag_adds_to_the_list(shell):
    plans = [
        repr(shell.run_line_magic("cuda_profile", f"--dry-run {flags} abs"))
        for flags in ("--analysis caches --analysis occupancy", "--analysis caches,occupancy", "--analysis occupancy")
    ]
    assert plans[0] == plans[1] != plans[2]


@pytest.mark.no_gpu
def test_a_call_needs_a_gpu_and_is_not_made_without_one(shell):
    with pytest.raises(workbench.NoDeviceError, match="Profiling a Python call needs a GPU"):
        workbench.profile(pytest.fail)
    with pytest.raises(workbench.NoDeviceError, match="Profiling a Python call needs a GPU"):
        shell.run_line_magic("cuda_profile", "abs(-1)")


def test_a_launch_is_bound_and_not_run_however_it_is_written(shell):
    kernel, x = workbench.compile("__global__ void k(float* x) { *x = 1; }")["k"], np.zeros(1, np.float32)
    shell.user_ns.update(k=kernel, x=x, shaped=kernel[1, 1], rest=iter([kernel]), launches=[kernel[1, 1].bind(x)])
    shell.user_ns["make_launch"] = lambda: kernel[1, 1].bind(x)
    written = ("shaped(x)", "k[1, 1].bind(x)", "k.configure(1, 1)(x)", "next(rest)[1, 1](x)")
    for launch in (*written, "launches[0]", "make_launch()"):
        assert "Kernels: k\n" in repr(shell.run_line_magic("cuda_profile", f"--dry-run {launch}"))
    assert not x.any()
    with pytest.raises(workbench.ArgumentError, match="needs a grid"):
        shell.run_line_magic("cuda_profile", "--dry-run k(x)")


def test_with_a_gpu_the_magic_makes_the_first_call_and_sees_local_variables(shell, monkeypatch):
    monkeypatch.setattr(driver, "absence", lambda: None)
    monkeypatch.setattr("workbench.features.profiling.functions.profile_call", lambda call, *_, **__: call())
    shell.user_ns.update(x="global", seen=(seen := []))
    magic = shell.find_line_magic("cuda_profile")
    magic("seen.append(x)", local_ns={"x": "call"})
    magic("lambda: seen.append(x)", local_ns={"x": "lambda"})
    assert seen == ["call", "call", "lambda"]


@pytest.mark.gpu
def test_a_forward_and_backward_pass(run):
    run("torch", """
        x, calls = torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16, requires_grad=True), []
        def step():
            calls.append(1)
            torch.softmax(x @ x, 1).sum().backward()
        for times in (5, 10):
            profile = shown(workbench.profile(step))
            assert len(calls) == times and len(profile.launched) > 6 and len(profile.kernels) == 3
            assert all(sum(each.stalls.values()) > 1000 and each.throughput["SM"] > 0 for each in profile.kernels)
        product = next(each for each in profile.kernels if each.throughput["tensor cores"] > 0.2)
        work = product.roofline.work[0]
        assert work.precision == "tensor BF16" and work.rate * product.seconds == pytest.approx(2 * 2048**3, rel=0.2)
        softmax = next(each for each in profile.launched if "softmax" in each.name.lower())
        assert "MUFU" in workbench.inspect(softmax).mix
        assert "SASS" in repr(workbench.diff(workbench.compile(SOURCE)["transpose"], softmax))
        with pytest.raises(workbench.Error, match="Put the call in a script"):
            profile.save("a.ncu-rep")

        x.grad = None
        def later():
            x.detach().cumsum(1)
        later()
        assert sum(shown(workbench.profile(later, "caches")).kernels[0].stalls.values()) > 1000

        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
            with pytest.raises(workbench.Error, match="Another profiler"):
                workbench.profile(step)
        assert any("softmax" in each.key.lower() for each in theirs.key_averages())
    """)  # fmt: skip


@pytest.mark.gpu
def test_triton_and_a_compiled_function(run):
    run("triton", """
        import torch, triton.language as tl
        from IPython.core.interactiveshell import InteractiveShell
        @triton.jit
        def squared(x, y, N: tl.constexpr):
            at = tl.program_id(0) * N * N + tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
            tile = tl.load(x + at)
            tl.store(y + at, tl.dot(tile, tile))
        x, y = torch.ones(4096, 64, 64, device="cuda").half(), torch.empty(4096, 64, 64, device="cuda")
        shell = InteractiveShell.instance(user_ns={"squared": squared, "x": x, "y": y})
        shell.run_line_magic("load_ext", "workbench")
        profile = shown(shell.run_line_magic("cuda_profile", "squared[(4096,)](x, y, 64)"))
        [listed], [kernel] = profile.launched, profile.kernels
        assert listed.shared_bytes == squared[(1,)](x, y, 64).metadata.shared > 0 and listed.block == (128, 1, 1)
        assert kernel.stalled_lines[0].file.endswith("script.py") and kernel.stalled_lines[0].text
        assert f"{listed.shared_bytes:,} B" in repr(workbench.inspect(listed))
        compiled = torch.compile(lambda x: (x.sin() * 2).sum(-1))
        assert shown(workbench.profile(lambda: compiled(y))).kernels[0].name.startswith("triton_")
    """)  # fmt: skip


@pytest.mark.gpu
def test_cupy_a_graph_and_our_own_launches(run):
    run("cupy", """
        module, (a, b) = workbench.compile(SOURCE), cupy.ones((2, 2048, 2048), "float32")
        def both():
            cupy.add(a, a, out=b)
            module["transpose"][(8, 32), (32, 8)](a, b, 256)
            module["transpose"][(64, 256), (32, 8)](a, b, 2048)
        profile = shown(workbench.profile(both, kernels="transpose"))
        assert [(each.name[:8], each.launches) for each in profile.launched] == [("transpos", 2), ("cupy_add", 1)]
        [kernel] = profile.kernels
        assert [(row.line, row.actual) for row in kernel.uncoalesced] == [(5, 2048**2)]
        assert "out[x * n + y]" in kernel.uncoalesced[0].text
        assert not workbench.diff(module["transpose"], profile.launched[0])
        assert workbench.settings.executor == "guarded"
        with pytest.raises(workbench.ArgumentError, match="Did you mean transpose"):
            workbench.profile(both, kernels="transposed")
        bound = module["transpose"][(8, 32), (32, 8)].bind(a, b, 256)
        with pytest.raises(workbench.ArgumentError, match="bound as a guarded one"):
            workbench.profile(lambda: bound())
        with pytest.raises(workbench.ArgumentError, match="No kernel was launched"):
            workbench.profile(lambda: None)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            cupy.add(a, a, out=b)
            graph = stream.end_capture()
        assert "runs only in a CUDA graph" in repr(shown(workbench.profile(graph.launch)))
        assert workbench.compare([lambda: cupy.add(a, a, out=b)])["call"].median > 0
    """)  # fmt: skip


@pytest.mark.gpu
def test_numba(run):
    run("numba", """
        import numpy as np
        np.row_stack = np.vstack  # numba-cuda needs this, which NumPy 2.5 lacks
        from numba import cuda
        @cuda.jit(lineinfo=True)
        def strided(x):
            x[cuda.grid(1) * 8] += 1
        x = cuda.to_device(np.zeros(1 << 23, np.float32))
        [kernel] = shown(workbench.profile(lambda: strided[4096, 256](x))).kernels
        assert "x[cuda.grid(1) * 8]" in kernel.uncoalesced[0].text
    """)  # fmt: skip
