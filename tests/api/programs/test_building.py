"""Building whole programs: libraries, several files, old calls, the cache and the short cut."""

import contextlib
import os
import subprocess
import threading

import pytest

import workbench
from tests.api.programs.samples import HELLO, printing
from workbench.analysis.program_outcome import outcome_of
from workbench.engine.host import nvcc_steps
from workbench.process import tools


def imports(program, tmp_path):
    program.write(tmp_path / "built")
    return subprocess.check_output(["ldd", tmp_path / "built"], text=True)


@pytest.mark.no_gpu
def test_with_no_gpu_and_no_fallback_it_builds_and_says_why_it_did_not_run(cell, shell):
    workbench.settings.cpu_fallback = False
    with pytest.raises(workbench.NoDeviceError, match=r"^The program was not run: it needs a GPU, and "):
        cell("%%cuda --as M", HELLO)
    assert "hello()" in cell.summaries[0]
    assert "vprintf" in shell.user_ns["M"].ptx
    assert {line.sources[0].line for line in workbench.inspect(shell.user_ns["hello"]).sass} >= {3}


@pytest.mark.no_gpu
def test_the_watch_sees_a_launch_that_the_runtime_refuses(cell, shell, tmp_path):
    source = """template <int N> __global__ void k() {}
    int main(int count, char**) { k<3><<<dim3(2, 3), 64, 16>>>(); if (count > 1) cudaGetLastError(); }"""
    cell("%%cuda --as M", source)
    shell.user_ns["M"]._compiled.program.write(tmp_path / "built")

    def outcome(*arguments):
        (report := tmp_path / "report").write_text("")
        status = subprocess.call([tmp_path / "built", *arguments], env={"WORKBENCH_REPORT": str(report)})
        return outcome_of(status, report.read_text())

    ignored, checked = outcome(), outcome("check")
    assert ignored.failures[0].startswith("k<3>")
    assert "never ran: cudaError" in ignored.failures[0]
    assert (checked.failures, checked.warnings, ignored.warnings) == ((), ignored.failures, ())


def test_an_unchanged_program_runs_no_compiler(cell, monkeypatch, tmp_path):
    (tmp_path / "value.h").write_text("#define VALUE 1")
    source = printing("VALUE", '#include "value.h"')
    assert cell("%%cuda", source) == "1\n"
    with monkeypatch.context() as patch:
        patch.setattr("workbench.engine.host.programs.make", lambda recipe: pytest.fail("it compiled"))
        assert cell("%%cuda", source) == "1\n"
    assert "from the cache" in cell.summaries[0]
    (tmp_path / "value.h").write_text("#define VALUE 2")
    assert cell("%%cuda", source) == "2\n"


def test_libraries_are_linked_by_their_headers(cell, shell, toolchain, tmp_path):
    if not (toolchain.header("cublas_v2.h") and toolchain.header("cufft.h")):
        pytest.skip("this toolkit has no cuBLAS or no cuFFT")
    headers = "".join(f"#include <{name}.h>\n" for name in ("cublas_v2", "cufft", "curand", "cuda", "omp"))
    calls = "cublasGetProperty(MAJOR_VERSION, &v); cufftGetVersion(&v); curandGetVersion(&v); cuDriverGetVersion(&v);"
    with contextlib.suppress(workbench.NoDeviceError):  # the CPU does not run these libraries
        cell("%%cuda --as M", f"{headers}int main() {{ int v; {calls} return omp_get_max_threads() < 1; }}")
    needed = imports(shell.user_ns["M"]._compiled.program, tmp_path)
    for name in ("cublas", "cufft", "curand", "gomp"):
        assert f"lib{name}.so" in needed
    assert [line.split()[0] for line in needed.splitlines() if "not found" in line] in ([], ["libcuda.so.1"])
    assert "libcuda.so.1" in needed


def test_a_missing_library_gets_its_command(cell, toolchain):
    if toolchain.header("nvjpeg.h"):
        pytest.skip("this toolkit has every library")
    for line, source in (("%%cuda", printing(1, "#include <nvjpeg.h>")), ('%%cuda -c "-l nvjpeg"', printing(1))):
        with pytest.raises(workbench.ToolNotFoundError, match=r"needs nvJPEG.* Run: \w+ install .*nvjpeg"):
            cell(line, source)


def test_the_users_own_files_and_libraries(cell, tmp_path):
    (folder := tmp_path / "a$b;c").mkdir()

    def make_library(value):
        (tmp_path / "lib.c").write_text(f"int from_library(void) {{ return {value}; }}")
        subprocess.check_call(["gcc", "-c", "lib.c"])
        subprocess.check_call(["ar", "rcs", folder / "libmine.a", "lib.o"])

    make_library(100)
    (tmp_path / "plain.c").write_text("int from_c(void) { int class = 20; return class; }")
    source = printing("from_library() + from_c()", 'extern "C" { int from_library(); int from_c(); }')
    assert cell('%%cuda -c "plain.c -L a$b;c -lmine"', source) == "120\n"
    make_library(300)
    assert cell('%%cuda -c "plain.c -L a$b;c -lmine"', source) == "320\n"
    with pytest.raises(workbench.LinkError, match=r"Nothing defines `from_library`"):
        cell('%%cuda -c "plain.c"', source)
    with pytest.raises(workbench.ArgumentError, match="shell"):
        cell('%%cuda -c "-Xlinker ;touch"', source)


def test_device_calls_across_files_are_linked(cell, shell):
    cell("%%cuda --as lib", "__device__ __noinline__ int twice(int x) { return 2 * x; }")
    source = "__device__ int twice(int);\n__global__ void k(int* x) { *x = twice(*x); }\nint main() { k<<<1, 1>>>(0); }"
    workbench.settings.fail_cells = False  # on a GPU it faults
    cell("%%cuda --as M --link lib", source)
    origins = {symbol.name: symbol.origin for symbol in shell.user_ns["M"].symbols}
    assert (origins["_Z5twicei"], origins["_Z1kPi"]) == ("lib", "M")


def test_a_main_that_the_preprocessor_removes(cell, shell):
    assert cell("%%cuda", "__global__ void k() {}\n#ifdef TEST\nint main() { return 1; }\n#endif") == ""
    assert (shell.user_ns["k"].name, cell.warned) == ("k", "")


def test_calls_that_cuda_13_removed(cell, toolchain):
    if toolchain.release < (13, 0):
        pytest.skip("this toolkit still has them")
    cell("%%cuda", "int main() {\n  cudaThreadSynchronize();\n}")
    assert "cell:3:3: warning: CUDA 13 removed cudaThreadSynchronize" in cell.summaries[0]
    calls = [
        ("cudaThreadExit();", "Use cudaDeviceReset."),
        ("cudaDeviceProp p; p.clockRate;", "cudaDeviceGetAttribute(&value, cudaDevAttrClockRate, device)"),
        ("cudaMemPrefetchAsync(nullptr, 4, 0);", "Use cudaMemPrefetchAsync(pointer, bytes, cudaMemLocation{"),
        ("cudaMemAdvise(nullptr, 4, cudaMemAdviseSetReadMostly, 0);", "Use cudaMemAdvise(pointer"),
        ("cudaBindTexture(0, 0, 0);", "cudaTextureObject_t"),
    ]
    with pytest.raises(workbench.CompileError) as caught:
        cell("%%cuda", "int main() {\n" + "\n".join(call for call, _ in calls) + "\n}")
    for line, (_, advice) in enumerate(calls, 3):
        assert any(advice in "".join(found.detail) for found in caught.value.diagnostics if found.line == line), advice


DIFFERENTIAL = r"""#include <algorithm>
#include <cstdio>
using namespace std;
#include <stdexcept>
#include <vector>
namespace { __device__ int hidden; __global__ void unnamed(int* x) { *x = hidden; } }
template <class T> __global__ void scale(T* x, T a) { x[threadIdx.x] *= a; }
template __global__ void scale<float>(float*, float);
__host__ __device__ int side() {
#ifdef __CUDA_ARCH__
    return 1;
#else
    return 0;
#endif
}
int main() {
    int unused;
    vector<int> v{3, 1, EDIT};
    sort(v.begin(), v.end());
    try { v.at(9); } catch (const out_of_range&) { puts("caught"); }
    printf("%d %d %d %s:%d\n", v[2], side(), __CUDA_ARCH_LIST__, __FILE__, __LINE__);
    void* volatile kept = (void*)unnamed;
    char* text = "warned of by both compilers";
    return (!text || !kept) * RESULT;
}
"""


@pytest.mark.parametrize(
    "flags", ["", pytest.param('-c "-O3 -std=c++20 -Xcompiler -Wall --use_fast_math"', marks=pytest.mark.long)]
)
def test_the_short_cut_behaves_as_plain_nvcc(cell, shell, toolchain, monkeypatch, tmp_path, flags):
    if toolchain.release not in nvcc_steps.TESTED_RELEASES:
        pytest.skip(f"the short cut is off for CUDA {toolchain.version}")
    workbench.settings.arch = "sm_90"
    commands, run_tool = [], tools.run_tool
    monkeypatch.setattr(nvcc_steps, "run_tool", lambda words, **how: commands.append(words) or run_tool(words, **how))

    def behaviour(edit, route):
        source = DIFFERENTIAL.replace("EDIT", str(edit))
        workbench.settings.cache_dir = tmp_path / route
        printed = cell(f"%%cuda --as M {flags}", source.replace("RESULT", "1"))
        module, warnings = shell.user_ns["M"], cell.summaries[0].partition("\n")[2]
        assert module._compiled.program.executable.built.route == route
        with pytest.raises(workbench.CompileError) as caught:
            cell(f"%%cuda {flags}", source)
        code = {k.name: [str(line.opcode) for line in workbench.inspect(k).sass] for k in module.kernels.values()}
        return printed, warnings, str(caught.value), code

    cell(f"%%cuda {flags}", DIFFERENTIAL.replace("EDIT", "7").replace("RESULT", "1"))
    for thread in threading.enumerate():
        if thread.name == "workbench-host-pch":
            thread.join()
    fast = behaviour(8, "steps")
    assert any("rest.cpp" in command for command in commands)
    monkeypatch.setattr(nvcc_steps, "TESTED_RELEASES", set())
    assert behaviour(8, "plain") == fast
    assert fast[0] == "caught\n8 0 900 /workbench/cell.cu:22\n"
    assert '"unused" was declared' in fast[1]
    assert set(fast[3]) == {"unnamed", "scale<float>"}


def test_unknown_flags_and_variables_go_to_plain_nvcc(cell, shell, monkeypatch):
    assert cell('%%cuda --as M -c "-Xcompiler -funsigned-char"', printing("(char)200 > 0")) == "1\n"
    assert shell.user_ns["M"]._compiled.program.executable.built.route == "plain"
    monkeypatch.setitem(os.environ, "NVCC_APPEND_FLAGS", "-DADDED=4")
    assert cell("%%cuda --as M", printing("ADDED")) == "4\n"
    assert shell.user_ns["M"]._compiled.program.executable.built.route == "plain"


@pytest.mark.parametrize("text", ["", "#$ gcc a\n#$ g++ b", "nvcc warning : x", '#$ gcc "a'])
def test_steps_that_we_do_not_know_are_left_to_nvcc(text):
    assert nvcc_steps.read_dryrun(text) is None


def test_a_linkers_option_may_come_twice(cell):
    flags = " ".join(f"-Xlinker --defsym -Xlinker {name}=main" for name in ("one", "two"))
    source = printing("int((long)one - (long)two + 7)", 'extern "C" { int one(); int two(); }')
    assert cell(f'%%cuda -c "{flags}"', source) == "7\n"
