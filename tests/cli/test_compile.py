from pathlib import Path

import pytest

import workbench
from tests.binary_samples import SAXPY, needs_gcc, run


@pytest.fixture(autouse=True)
def source(command):
    Path("k.cu").write_text(SAXPY)


def test_the_summary_as_json(command):
    done = command("compile", "k.cu", "--arch", "sm_86", "--json")
    assert (done.status, done.json["arch"], done.json["kernels"][0]["name"]) == (0, "sm_86", "saxpy")


@pytest.mark.parametrize(
    ("words", "kinds", "options"),
    [
        ([], ["ptx", "cubin"], 0),
        (["--payload", "cubin", "--", "--fmad=false"], ["cubin"], 1),
        (["--payload", "ltoir,ptx", "--payload", "cubin", "--", "-lineinfo"], ["ltoir", "ptx", "cubin"], 2),
        (["--", "-G", "-fmad=false"], ["ptx", "cubin"], 5),
    ],
)
def test_a_bundle(command, words, kinds, options):
    assert command("compile", "k.cu", "--arch", "sm_86", "-o", "k.oxart", *words).status == 0
    found = command("inspect", "k.oxart", "--json").json
    (bundle,) = found["bundles"]
    assert [payload["kind"] for payload in bundle["payloads"]] == kinds and not found["problems"]
    assert [bundle[key] for key in ("name", "target", "options")] == ["k", "sm_86", options]
    assert [entry["symbol"] for entry in bundle["entries"]] == ["saxpy"]


@needs_gcc
def test_an_object_survives_the_linkers_garbage_collection(command):
    Path("main.c").write_text("int main(void) { return 0; }")
    command("compile", "k.cu", "--arch", "sm_86", "-o", "k.o")
    run("gcc", "main.c", "k.o", "-Wl,--gc-sections", "-o", "app")
    pins = ("version=1", "kind=cubin", "target=sm_86", "symbol=saxpy")
    assert command("inspect", "app", *(f"--expect={pin}" for pin in pins)).status == 0
    assert workbench.load("app", arch="sm_86")["saxpy"].parameters[1].type == "const float*"


def test_linked_code_is_in_the_bundle(command):
    Path("twice.cu").write_text("__device__ float twice(float x) { return 2 * x; }")
    Path("k.cu").write_text("__device__ float twice(float); __global__ void k(float* x) { *x = twice(*x); }")
    words = ["compile", "k.cu", "--arch", "sm_80", "--link", "twice.cu", "-o"]
    assert command(*words, "k.oxart").status == 0
    module = workbench.load("k.oxart", arch="sm_90")
    assert "from the PTX" in repr(module) and "FADD" in module.sass and module["k"].parameters[0].name == "x"
    assert "links other code" in command(*words, "k.ltoir").err


def test_a_failed_build_keeps_the_old_output(command):
    Path("k.cu").write_text("__global__ void k() { oops; }")
    Path("k.oxart").write_text("old")
    done = command("compile", "k.cu", "-o", "k.oxart", "--json")
    assert (done.status, done.json["error"], Path("k.oxart").read_text()) == (1, "CompileError", "old")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["compile", "k.cu", "-o", "k.cu"], "would replace the input"),
        (["compile", "k.cu", "-o", "k.exe"], "End its name in one of .oxart"),
        (["compile", "k.cu", "-o", "no/k.oxart"], "Cannot write no/k.oxart"),
        (["compile", "k.cu", "-o", "k.oxart", "--payload", "sass"], "'sass' is not a kind of payload"),
        (["compile", "k.cu", "-o", "k.oxart", "--payload", "nvvm-ir"], "has no NVVM IR"),
        (["compile", "k.cu", "-o", "k.ptx", "--payload", "ptx"], "Only a bundle has payloads"),
        (["compile", "k.cu", "--payload", "ptx"], "Name the bundle too"),
        (["compile", "absent.cu"], "Cannot read absent.cu"),
        (["inspect", "k.cu"], "is source, and has no layout"),
        (["inspect", "k.cuh", "--bundle", "0", "--expect", "spills=0"], "is source, and has no bundles"),
        (["doctor", "--", "-G"], "builds nothing"),
    ],
)
def test_bad_use(command, tmp_path, words, complaint):
    done = command(*words)
    assert done.status == 2 and complaint in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["k.cu"]


@pytest.mark.parametrize("words", [["compile"], ["advise"], ["snapshot", "-o", "out"]])
def test_a_suffix_in_capitals_is_source_too(command, words):
    Path("K.CU").write_text("__global__ void k(int* x) { *x = N; }")
    assert command(*words, "K.CU", "-DN=1").status == 0


def test_doctor(command, toolchain):
    done = command("doctor")
    assert done.status == 0 and f"CUDA {toolchain.version}" in done.out
