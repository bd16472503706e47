"""Host functions with no GPU: the library, its types, the checks of arguments, and the calls that launch nothing."""

import os
import sys

import numpy as np
import pytest

import workbench
from workbench import ArgumentError
from workbench.api.handles.functions import decode_result
from workbench.api.launches.launch import call_of
from workbench.engine.host import host_build
from workbench.engine.source.options import parse_options
from workbench.engine.source.unit import Unit
from workbench.engine.source.values import Request
from workbench.formats.arch import Arch
from workbench.formats.reports.diagnostics import SOURCE_PATH
from workbench.runtime.gpu import driver
from workbench.runtime.gpu.host_library import LoadedLibrary, Report, failure_in
from workbench.runtime.model.spec import HostCall

X = np.zeros(4, "float32")


class Stream:
    def __cuda_stream__(self):
        return 0, 0x1234


def entered(function, *values):
    """The call that an executor makes, for a function that needs no GPU. Gives its result, or its failure."""
    launch = call_of(function.bind(*values)).prepare()
    info, arguments, call = launch.function, launch.arguments, launch.spec.call
    library = LoadedLibrary(launch.image.cubin)
    report, result = library.enter(call, [parameter.offset for parameter in info.parameters], bytes(arguments.data))
    if driver.absence():
        report.last_error = 0  # the runtime's complaint that there is no driver
    return failure_in(report, call, result) or decode_result(info.result, result)


def test_an_unloaded_library_keeps_no_file_open(functions):
    code = functions["run"]._image.cubin
    LoadedLibrary(code).unload()  # the libraries that it needs may open files of their own
    before = len(os.listdir("/proc/self/fd"))
    library = LoadedLibrary(code)
    library.unload()
    assert len(os.listdir("/proc/self/fd")) <= before


def test_names_and_signatures(module, functions):
    assert {"run", "outer::run_job", "mix", "twice(int)", "twice(int2)"} <= set(functions)
    assert not {"place", "axpy", "hidden", "identity"} & set(functions)
    assert repr(functions["run"]) == "run(float a, const float* x, float* y, int n, cudaStream_t stream = ...)"
    assert functions["run_job"].name == "outer::run_job"
    assert [(p.name, p.type, p.size) for p in functions["run_job"].parameters] == [
        ("job", "Job", 40),
        ("mode", "Mode", 2),
    ]
    assert "warning" not in repr(module)  # Python is what calls the static ones


@pytest.mark.parametrize(
    ("name", "advice"),
    [("runn", "Did you mean run"), ("axpy", "It is a kernel"), ("identity<int>", "is a template"), (3, "are: run, ")],
)
def test_unknown_names(functions, name, advice):
    with pytest.raises(KeyError, match=advice):
        functions[name]


def test_arguments_and_results(functions):
    assert entered(functions["mix"], -3, 2.0**40, 65535, True, 8.0, (1, 1, 9)) == -3 + 2**40 + 65535 + 1 + 8 + 9
    assert entered(functions["twice"], 21) == 42
    assert entered(functions["twice"], (1, 2)).item() == (2, 4.0)
    flipped = entered(functions["flip"], "Add")
    assert (flipped, flipped.name) == (-4, "Subtract") and entered(functions["flip"], flipped) == 0
    assert entered(functions["misalignment"], "a", bytes(128)) == 0


def test_defaults(functions):
    assert [entered(functions["sum"], *values) for values in [(1,), (1, 2), (1, 2, (3, 0.5))]] == [111, 103, 6]
    assert entered(functions["titled"], 1) == 5


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("run", (1, X, X), "takes 4 to 5 arguments, and got 3"),
        ("run", (1, X.astype("float64"), X, 4), r"(?s)`const float\* x`: the array holds float64.*The function is run"),
        ("run", (1, X, X, 2**31), "`int n`: .* does not fit"),
        ("run", (1, X, X, 4, 0), "stream, or None for the default stream, and got the int 0"),
        ("run_job", ((X, X, 4, 1.0, None), "Multiply"), "Mode has no member 'Multiply'"),
        ("twice", (1.5,), "No overload of twice"),
        ("titled", (1, "title"), "Argument 2, `const std::string& title`: Python can give"),
        ("increment", (1,), "Argument 1, `int& n`: Python can give"),
        ("describe", (), "cannot come back"),
    ],
)
def test_bad_arguments(functions, name, values, message):
    with pytest.raises(ArgumentError, match=message):
        functions[name].bind(*values)


def test_streams_are_found_inside_structs(functions):
    bound = functions["run_job"].bind({"x": X, "y": X, "n": 4, "scale": 1, "stream": Stream()}, "Add")
    assert isinstance(bound, workbench.Launch) and call_of(bound).arguments.streams == [(32, 0x1234)]


@pytest.mark.parametrize(
    ("how", "what", "spoils"),
    [
        (0, "threw std::runtime_error: no <such> size", False),
        (1, "threw int", False),
        (2, "called exit(3)", True),
        (3, "called abort()", True),
        (4, "failed the assertion `how != 4` on the host", True),
    ],
)
def test_a_function_that_does_not_return(functions, line_of, how, what, spoils):
    failure = entered(functions["fail"], how, None)
    assert (failure.what, failure.spoils_process) == (what, spoils)
    assert failure.place == ((SOURCE_PATH, line_of("assert(how")) if how == 4 else None)


def test_which_error_counts():
    returns_it, is_void = HostCall(0, 4, True, (), ""), HostCall(0, 0, False, (), "")
    left = Report(last_error=9, last_error_text=b"invalid configuration")
    assert failure_in(left, returns_it, (9).to_bytes(4, "little")) is None
    assert "unchecked: invalid configuration" in failure_in(left, returns_it, bytes(4)).what
    assert "unchecked" in failure_in(left, is_void, b"").what
    assert failure_in(Report(ending=2, number=1, last_error=700), is_void, b"").fault == "accessed an illegal address"


@pytest.mark.no_gpu
def test_with_no_fallback_a_call_needs_a_gpu(functions):
    workbench.settings.cpu_fallback = False
    for function in (functions["twice"], functions["twice"].direct):
        with pytest.raises(workbench.NoDeviceError):
            function(1)


def test_no_compiler_runs_until_it_must(sample, functions, monkeypatch):
    names = list(functions)
    monkeypatch.setattr(host_build, "run_in", None)
    assert list(sample("launchers.cu").functions) == names
    assert not workbench.compile("__global__ void k() {}").functions
    unbuilt = workbench.compile("__host__ __device__ int f() { return 1; }").functions
    with pytest.raises(TypeError, match="not callable"):
        unbuilt["f"]


def test_what_only_looks_like_a_host_function(with_nvcc):
    source = """
    #define PASTE(a, b) a##b
    PASTE(__glo, bal__) void kernel(int* x) { *x = 1; }
    void odd(
    #ifdef WIDE
        long n
    #else
        int n
    #endif
    ) {}
    #define ENCLOSED namespace inner { void out_of_reach() {} }
    ENCLOSED
    int sound(int N_) { return N_ + N; }
    """
    functions = workbench.compile(source, options=["-DN=4", "-std=c++14"]).functions
    assert list(functions) == ["odd", "sound"] and entered(functions["sound"], 1) == 5


def test_a_missing_definition_is_named(with_nvcc):
    with pytest.raises(workbench.LinkError, match=r"Nothing defines absent\(int\)"):
        workbench.compile("int absent(int);\nint f() { return absent(1); }").functions["f"]


def test_the_driver_api_links_with_no_driver(sample):
    module = sample("tma_gemm.cu", arch="sm_90a")
    assert b"libcuda.so.1" in module.functions["run_gemm"]._image.cubin
    assert "cp.async.bulk.tensor" in module.ptx


@pytest.fixture
def no_wheel(monkeypatch, tmp_path):
    from workbench.engine.source import cutlass

    installed = {str(folder.parents[2]) for folder in cutlass.include_dirs()[:1]}
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # which has the whole path put back afterwards
    sys.path[:] = [entry for entry in sys.path if entry not in installed]


def small_cutlass(include, value):
    for name, text in {
        "cutlass/cutlass.h": f"#define VALUE {value}\n",
        "cute/x.hpp": "#include <cutlass/cutlass.h>\n",
    }.items():
        (include / name).parent.mkdir(parents=True, exist_ok=True)
        (include / name).write_text(text)


USES_CUTE = "#include <cute/x.hpp>\n__global__ void k(int* x) { *x = VALUE; }\n"


def test_cutlass_is_found_in_its_wheel(no_wheel, tmp_path, monkeypatch):
    with pytest.raises(workbench.ToolNotFoundError, match="pip install --no-deps nvidia-cutlass"):
        workbench.compile(USES_CUTE)
    monkeypatch.syspath_prepend(tmp_path)
    for value in (12345, 678901):  # as in an upgrade
        small_cutlass(tmp_path / "cutlass_library/source/include", value)
        assert str(value) in workbench.compile(USES_CUTE).ptx
    if driver.absence():
        assert workbench.compile(USES_CUTE).arch == "sm_90a"


def test_the_users_own_cutlass_is_not_mixed_with_the_wheel(tmp_path, monkeypatch, toolchain):
    small_cutlass(tmp_path / "cutlass_library/source/include", 1)
    small_cutlass(tmp_path / "own", 2)
    monkeypatch.syspath_prepend(tmp_path)
    source = USES_CUTE + "#include <cutlass/util/other.h>\n"
    request = Request(source, "cuda", Arch(90), tmp_path, parse_options(["-Iown"], tmp_path))
    assert Unit.read(request, toolchain).cutlass is None
