"""A kernel's bug costs the launch and nothing else, and the error says where it is."""

import numpy as np
import pytest

import workbench
from workbench.engine.toolkit.toolchain import Toolchain

SOURCE = """\
__global__ void fill(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
__global__ void wild(float* y, long long at) { y[0] = 5; if (threadIdx.x == 3 && blockIdx.x == 1) y[at] = 1; }
__global__ void misaligned(float* y) { *(float*)((char*)y + 2) = 1; }
__global__ void trap(float* y) { if (threadIdx.x == 2) __trap(); }
__global__ void check(float* y) { printf("checking\\n"); assert(blockIdx.x != 1); }
__global__ void saxpy(float a, const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] += a * x[i]; }
__device__ void poke(float* y, long long at) {
    y[at] = 1;
}
__global__ void nested(float* y) { poke(y, -1); }
__global__ void once(int* flag) { if (*flag == 0) { *flag = 1; __threadfence_system(); flag[1LL << 40] = 1; } }
__global__ void flood() { printf("line %d\\n", blockIdx.x * blockDim.x + threadIdx.x); }
__constant__ long long reach;
__global__ void by_variable(float* y) { y[reach] = 1; }
__global__ void shared(float* y, int at) { __shared__ volatile float tile[32]; tile[at] = 1; *y = tile[0]; }
"""


@pytest.fixture(scope="module")
def module():
    return workbench.compile(SOURCE)


def fault_of(launch, *values):
    with pytest.raises(workbench.KernelFault) as caught:
        launch(*values)
    print(caught.value)
    return caught.value


@pytest.mark.gpu
def test_illegal_address_costs_nothing_else(module):
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    kept, tensor, y = cupy.arange(4), torch.ones(4, device="cuda"), np.zeros(8, "float32")
    fault = fault_of(module["wild"][2, 8], y, 1 << 40)
    assert (fault.line, fault.thread, fault.block, fault.argument) == (2, (3, 0, 0), (1, 0, 0), "y")
    assert SOURCE.split("\n")[1] in str(fault) and "may have been partly written" in str(fault)
    assert not y.any() and (kept + 1).tolist() == [1, 2, 3, 4]
    module["fill"][1, 2](tensor.zero_())
    assert tensor.tolist() == [1, 1, 0, 0]


@pytest.mark.gpu
def test_a_fault_in_a_repeated_launch(module):
    y = pytest.importorskip("cupy").zeros(8, "float32")
    for at in (1, 2):
        module["wild"][2, 8](y, at)
    assert fault_of(module["wild"][2, 8], y, 1 << 40).line == 2
    module["wild"][2, 8](y, 3)
    assert y.tolist() == [5, 1, 1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("check_bounds", ["first", "never"])
def test_missing_bounds_check(module, executor, check_bounds):
    workbench.settings.check_bounds = check_bounds
    y = np.zeros(1000, "float32")
    fault = fault_of(module["fill"][4, 256], y)
    assert "wrote 4 bytes just past the end of `y`, 1,000 float32" in str(fault)
    has_guard_zones = executor == "direct" or (executor, check_bounds) == ("guarded", "never")
    assert ("wrote 96 bytes" in str(fault)) == has_guard_zones  # checks stop a thread before it writes
    assert (fault.line, fault.thread, fault.block) == (1, (232, 0, 0), (3, 0, 0))
    assert not y.any()


def test_missing_bounds_check_in_saxpy(module, isolated_executor):
    x, y = np.ones(1023, "float32"), np.ones(1023, "float32")
    fault = fault_of(module["saxpy"][4, 256], 2.0, x, y)
    assert "wrote 4 bytes just past the end of `y`" in str(fault) and fault.line == 6


def test_write_before_the_start_in_an_inlined_function(module, isolated_executor):
    fault = fault_of(module["nested"][1, 1], np.zeros(8, "float32"))
    assert "just before the start of `y`" in str(fault) and fault.line == 8


@pytest.mark.parametrize(
    ("kernel", "values", "line", "message"),
    [
        ("misaligned", [np.zeros(8, "float32")], 3, "not a multiple of 4"),
        ("trap", [np.zeros(8, "float32")], 4, "ran a trap"),
        ("fill", [None], 1, "null pointer: `y` is None"),
        ("shared", [np.zeros(8, "float32"), 100_000], 15, "shared memory"),
    ],
)
def test_other_faults(module, kernel, values, line, message, isolated_executor):
    fault = fault_of(module[kernel][1, 4], *values)
    assert message in str(fault) and fault.line == line


def test_assert_prints_and_names_its_line(module, capsys, isolated_executor):
    with pytest.raises(workbench.KernelFault, match=r"failed the assertion `blockIdx.x != 1`") as caught:
        module["check"][2, 1](None)
    assert (caught.value.line, caught.value.block) == (5, (1, 0, 0))
    output = capsys.readouterr().out
    assert output.startswith("checking\n") and "cell:5: void check" in output


@pytest.mark.gpu
def test_a_replay_that_does_not_fault_names_no_line(module):
    workbench.settings.check_bounds = "never"
    flag = pytest.importorskip("cupy").zeros(1, "int32")
    fault = fault_of(module["once"][1, 1], flag)
    assert "did not fault" in str(fault) and fault.line is None and flag[0] == 1


def test_variables_reach_the_replay_and_the_next_worker(isolated_executor):
    module, y = workbench.compile(SOURCE), np.zeros(4, "float32")
    module.globals["reach"] = 1 << 40
    assert fault_of(module["by_variable"][1, 1], y).line == 14
    assert fault_of(module["by_variable"][1, 1], y).line == 14
    module.globals["reach"] = 2
    module["by_variable"][1, 1](y)
    assert y.tolist() == [0, 0, 1, 0]


def test_fault_in_ptx_names_its_line(isolated_executor):
    text = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry k(.param .u64 p)\n{\n.reg .b64 %a;\n"
    text += "ld.param.u64 %a, [p];\nst.global.u32 [%a+16], 1;\nret;\n}"
    fault = fault_of(workbench.compile(text, language="ptx")["k"][1, 1], np.zeros(4, "int32"))
    assert fault.line == 8 and fault.argument == "p"


def test_grid_sync_without_a_cooperative_launch_names_the_fix(isolated_executor):
    source = "#include <cooperative_groups.h>\n__global__ void k() { cooperative_groups::this_grid().sync(); }"
    assert "cooperative=True" in str(fault_of(workbench.compile(source)["k"][2, 32]))


@pytest.mark.gpu
def test_without_the_sanitizer(module, monkeypatch):
    workbench.settings.check_bounds = "never"
    monkeypatch.setattr(Toolchain, "find", lambda self, program: None)
    fault = fault_of(module["wild"][2, 8], np.zeros(8, "float32"), 1 << 40)
    assert "illegal address" in str(fault) and "cuda-sanitizer-api" in str(fault)


@pytest.mark.gpu
def test_the_replay_has_a_time_limit(module):
    workbench.settings.check_bounds, workbench.settings.replay_timeout = "never", 0.01
    fault = fault_of(module["wild"][2, 8], np.zeros(8, "float32"), 1 << 40)
    assert "did not end within 0.01 s" in str(fault) and fault.line is None


def test_a_flood_of_output_is_cut_off(module, executor, capsys):
    module["flood"][400, 256]()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 2001 and "output cut off" in lines[-1]


@pytest.mark.gpu
def test_a_direct_fault_says_to_restart(python):
    code = f"""
import numpy, workbench
try:
    workbench.compile({SOURCE!r})["wild"][2, 8](numpy.zeros(8, "float32"), 1 << 40)
except workbench.KernelFault as fault:
    print(fault)"""
    assert "the process has to restart" in python(code, WORKBENCH_EXECUTOR="direct")
