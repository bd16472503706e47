import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest

import workbench

SCALE = "__global__ void scale(float* y) { y[threadIdx.x] *= 3.0f; }\n"
SHIFT = "__global__ void shift(int* y) { y[threadIdx.x] <<= 2; }\n"


def write(**files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def one_target():
    workbench.settings.arch = "sm_80"


def test_exit_statuses_and_only(command):
    write(**{"a.cu": SCALE, "b.cu": SCALE.replace("y", "out"), "c.cu": SHIFT})
    assert command("diff", "a.cu", "a.cu").status == 0
    assert command("diff", "a.cu", "b.cu", "--html", "d.html").status == 1 and "<mark>out" in Path("d.html").read_text()
    assert command("diff", "a.cu", "b.cu", "--only", "ptx,sass", "--only", "resources").status == 0
    status, _, err = command("diff", "a.cu", "c.cu", "--only", "ptx")
    assert status == 2 and "a.cu has scale. c.cu has shift." in err
    for words in (["a.cu"], ["a.cu", "no.cu"], ["a.cu", "a.cu", "--only", "x"], ["a.cu", "a.cu", "--html", "a.cu"]):
        assert command("diff", *words).status == 2
    done = command("diff", "a.cu", "a.cu", "--new-arch", "sm_90", "--new-option=-ftz=true", "--only=ptx", "--json")
    assert done.status == 1 and [each["what"] for each in done.json["circumstances"]] == ["target", "options"]


def test_a_source_compares_with_what_it_was_compiled_to(command):
    write(**{"k.cu": SCALE})
    for name in ("k.cubin", "k.ptx", "k.oxart", "k.o"):
        command("compile", "k.cu", "-o", name)
        status, out, _ = command("diff", "k.cu", name)
        assert status == 0 and f"Note: {name} has no source." in out and "Kernels: 1 same" in out, out
    assert "and none for sm_90" in command("diff", "k.cubin", "k.cubin", "--arch", "90").err
    assert "no effect" in command("diff", "k.cubin", "k.cubin", "-DX").err


def test_a_snapshot(command):
    write(
        **{"k.cu": '#include "sub/n.cuh"\n' + SCALE.replace("3.0f", "N"), "sub/n.cuh": "#define N 3.0f", "s.cu": SHIFT}
    )
    assert command("snapshot", "k.cu", "s.cu", "-o", "old").status == 0
    assert {f"k.{suffix}" for suffix in ("cu", "ptx", "sass", "cubin")} < contents("old").keys()
    assert command("diff", "old", "old").status == 0
    write(**{"sub/n.cuh": "#define N 5.0f", "new/notes.txt": "mine"})
    command("snapshot", "s.cu", "k.cu", "-o", "new")
    done = command("diff", "old", "new", "--json")
    assert [source["name"] for source in done.json["sources"]] == ["sub/n.cuh"] and done.status == 1
    assert [(k["name"], k["status"]) for k in done.json["kernels"]] == [("scale", "changed"), ("shift", "same")]
    command("snapshot", "s.cu", "-o", "new")
    assert set(contents("new")) == {"manifest.json", "notes.txt", "s.cu", "s.ptx", "s.sass", "s.cubin"}
    assert "removed: scale" in command("diff", "old", "new").out
    Path("new/s.ptx").unlink()
    status, _, err = command("diff", "old", "new")
    assert status == 2 and "new lacks s.ptx" in err


def test_a_snapshot_replaces_none_of_the_users_files(command):
    write(**{"k.cu": SCALE, "src/k.cu": SHIFT, "bad.cu": "oops"})
    before = contents(".")
    assert [command("snapshot", "k.cu", "-o", folder).status for folder in (".", "src", "bad.cu")] == [2, 2, 2]
    assert command("snapshot", "k.cu", "bad.cu", "-o", "out").status == 1
    assert contents(".") == before
    names = [build["name"] for build in command("snapshot", "k.cu", "src/k.cu", "-o", "out", "--json").json["builds"]]
    assert names == ["k-cu", "src-k-cu"]


@pytest.mark.parametrize("route", ["nvrtc", "nvcc"])
def test_the_same_input_gives_the_same_bytes(command, python, tmp_path, route, request):
    source = '#include "h.cuh"\nnamespace { __global__ void k(int* p) { *p = twice(*p); } }\n'
    if route == "nvcc":
        request.getfixturevalue("with_nvcc")
        source += "int main() { k<<<1, 1>>>(nullptr); }"
    write(
        **{"a/k.cu": source, "b/k.cu": source, "odd name/h.cuh": "static __device__ int twice(int x) { return 2 * x; }"}
    )
    words = ["snapshot", "k.cu", "-o", "out", "--arch=80", "-I", str(tmp_path / "odd name"), "--"]
    words += ["-G"] * (route == "nvcc")
    for folder in "ab":
        code = f"from workbench.cli import main; assert main({words}) == 0"
        python(code, cwd=tmp_path / folder, WORKBENCH_CACHE_DIR=tmp_path / folder / "cache")
    assert contents("a/out") == contents("b/out") and b"_GLOBAL__N_" in contents("a/out")["k.ptx"]
    assert json.loads(contents("a/out")["manifest.json"])["builds"][0]["compiler"] == route


VERSION_1 = {
    "manifest.json": """{"format": "kernel-workbench-snapshot", "version": 1, "builds": [{
        "name": "k", "arch": "sm_80", "toolchain": "CUDA 12.8.93", "compiler": "nvrtc", "options": ["-DN=1"],
        "files": {"source": "k.cu", "ptx": "k.ptx", "sass": "k.sass"}, "headers": {"n.cuh": "headers/01.h"},
        "kernels": {"_Z1kv": {"registers": 4, "shared_bytes": 0, "stack_bytes": 0, "spill_bytes": null}},
        "notes": []}]}""",
    "k.cu": "__global__ void k() {}",
    "k.ptx": ".version 8.0\n.target sm_80\n.visible .entry _Z1kv()\n{\nret;\n}",
    "k.sass": '.section .text._Z1kv,"ax"\n.other _Z1kv,@"STO_CUDA_ENTRY"\n/*0000*/ EXIT ;',
    "headers/01.h": "#define M 1",
}


def write_version_1(folder, *edits):
    for name, text in VERSION_1.items():
        for old, new in edits:
            text = text.replace(old, new)
        write(**{f"{folder}/{name}": text})


def test_a_snapshot_of_version_1_opens(command):
    write_version_1("old")
    write_version_1("new", ("12.8.93", "13.0.88"), (": 4,", ': 8, "later": 1,'), ("EXIT", "KILL"), ("M 1", "M 2"))
    status, out, _ = command("diff", "old", "new")
    assert status == 1 and out.startswith("The toolchain differs: CUDA 12.8.93 -> CUDA 13.0.88\n")
    assert "changed: k\n    registers 4 -> 8\n    SASS instructions 1: EXIT -1, KILL +1\n" in out
    assert "+ #define M 2" in out and command("diff", "old", "new", "--only", "ptx").status == 0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (('"version": 1', '"version": 2'), "version 2"),
        (('"k.cu"', '"../old/k.cu"'), "not inside the snapshot"),
        ((": 4,", ': "4",'), "'registers'"),
        (("[]}]}", ""), "not valid JSON"),
        (('"builds": [{', '"builds": [], "x": [{'), "Nothing matches"),
        ((".section", ".gone"), "holds none of"),
        ((".entry", ".gone"), "holds none of"),
    ],
)
def test_a_bad_snapshot_is_refused(command, edit, message):
    write_version_1("old")
    write_version_1("new", edit)
    status, _, err = command("diff", "old", "new")
    assert status == 2 and message in err


def notebook(name, *cells):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells]), name)


def test_a_notebook_is_built_with_its_flags_headers_and_links(command):
    cells = [
        "raise SystemExit",
        "%%cuda --header n.cuh\n#define N 3",
        '%%cuda --as lib\n#include "n.cuh"\n__device__ int grow(int x) { return N * x; }',
        "%%cuda --link lib -DSTEP=7 --arch sm_86\n"
        "__device__ int grow(int); __global__ void k(int* p) { *p = grow(*p) + STEP; }",
        "%%ptx\n.version 8.0\n.target sm_80\n.address_size 64\n.visible .entry idle() { ret; }",
        "%%cuda_group_save -g shared -n two.h\n#define TWO 2",
        '%%cuda -c "-DONE=1 -arch sm_75"\n#include "two.h"\n__global__ void old(int* p) { *p = ONE + TWO; }',
        "%%cuda --link op=f\n__global__ void calls_python() {}",
    ]
    notebook("a.ipynb", *cells)
    builds = {each["name"]: each for each in command("snapshot", "a.ipynb", "-o", "old", "--json").json["builds"]}
    assert list(builds) == ["a.n", "a.lib", "a.k", "a.idle", "a.two", "a.old", "a.calls_python"]
    assert (builds["a.k"]["arch"], builds["a.k"]["options"]) == ("sm_86", ["-DSTEP=7"])
    assert (
        list(builds["a.calls_python"]["files"]) == ["source"] and "from Python" in builds["a.calls_python"]["notes"][0]
    )
    notebook("a.ipynb", f"%%cuda\n{SCALE}", *(cell.replace("N 3", "N 5") for cell in cells))
    kernels = command("diff", "old", "a.ipynb", "--only", "ptx", "--json").json["kernels"]
    statuses = {kernel["name"]: kernel["status"] for kernel in kernels if kernel["kind"] == "kernel"}
    assert statuses == {"k": "changed", "idle": "same", "old": "same", "scale": "added"}
    notebook("bad.ipynb", "1", "%%cuda --oops\nx")
    assert "bad.ipynb, cell 2: unrecognized arguments: --oops" in command("snapshot", "bad.ipynb", "-o", "x").err
    write(**{"bad.ipynb": "[]"})
    assert "not a Jupyter notebook" in command("snapshot", "bad.ipynb", "-o", "x").err


def test_a_setting_dumps_every_build(command):
    workbench.settings.dump_dir = "dump"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(workbench.compile, [SCALE, SHIFT, SCALE]))
    workbench.compile(SCALE.replace("3.0f", "5.0f"))
    workbench.compile("template <class T> __global__ void zero(T* p) { *p = 0; }")["zero<int>"]
    workbench.settings.dump_dir = None
    names = [build["name"] for build in json.loads(Path("dump/manifest.json").read_text())["builds"]]
    assert names == ["scale", "scale+2", "shift", "zero", "zero_int"]
    assert "Kernels: 4 same" in command("diff", "dump", "dump").out


def dump_like_nvfuser(folder, factors, first=0):
    """Its runtime comes before each kernel, its PTX ends in a NUL, and its script sorts the files into folders."""
    for number, factor in enumerate(factors, first):
        name = f"nvfuser_pointwise_f{number}_c1_r0_g0"
        kernel = f"__global__ void {name}(float* T0) {{\n*T0 *= {factor};\n}}"
        source = f"namespace {{\ntypedef int nvfuser_index_t;\n{kernel}\n}}"
        ptx = workbench.compile(source).ptx
        write(**{f"{folder}/cuda/__tmp_{name}.cu": source, f"{folder}/ptx/__tmp_{name}.ptx": ptx + "\0"})
    write(**{f"{folder}/stdout": "PRINTING", f"{folder}/manifest.json": "{}"})


def test_another_tools_folders(command):
    dump_like_nvfuser("old", [3, 5])
    dump_like_nvfuser("shifted", [3, 5], first=1)
    status, out, _ = command("diff", "old", "shifted")
    assert status == 0 and "Compared source and PTX. Kernels: 2 same." in out
    dump_like_nvfuser("new", [7, 3, 5])
    assert "Kernels: 1 added, 2 same.\nadded: nvfuser_pointwise_f0_" in command("diff", "old", "new").out
    dump_like_nvfuser("edited", [3, 9], first=1)
    assert "Kernels: 1 changed, 1 same.\nchanged: nvfuser_pointwise_f2_" in command("diff", "old", "edited").out
    Path("shifted/ptx/__tmp_nvfuser_pointwise_f2_c1_r0_g0.ptx").unlink()
    status, _, err = command("diff", "old", "shifted")
    assert status == 2 and "shifted lacks __tmp_nvfuser_pointwise_f2_c1_r0_g0.ptx" in err
    assert command("diff", "old", "shifted", "--only", "source").status == 0
    assert "Neither side has SASS" in command("diff", "old", "old", "--only", "sass").err
    write(**{"other/k.cu": SCALE, "empty/log": "", "cut/k.ptx": ""})
    assert [command("diff", a, b).status for a, b in [("old", "other"), ("empty", "empty"), ("cut", "cut")]] == [2] * 3


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_two_revisions(command, monkeypatch):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *words], check=True)

    git("init", "-q")
    write(**{"q.cu": '#include "n.cuh"\n' + SCALE.replace("3.0f", "N")})
    write(**{"src/k.cu": "#include <n.cuh>\n" + SCALE.replace("3.0f", "N")})
    for factor in ("3.0f", "3.0f // again", "5.0f"):
        write(**{"include/n.cuh": '#include "real n.h"', "include/real n.h": f"#define N {factor}"})
        git("add", ".")
        git("commit", "-qm", factor, "--no-gpg-sign")
    write(**{"include/real n.h": "#error not committed", "src/new.cu": SHIFT})
    before = contents(".")
    with monkeypatch.context() as patch:
        patch.chdir("src")
        assert command("diff", "--git", "HEAD~2", "HEAD~1", "k.cu", "-I../include").status == 0
        status, out, _ = command("diff", "--git", "HEAD~1", "HEAD", ".", "-I", "../include")
        assert status == 1 and "HEAD~1 -> HEAD" in out and "changed: scale" in out and "+ #define N 5.0f" in out
        assert command("diff", "--git", "HEAD~1", "HEAD", "new.cu")[::2] == (
            2,
            "HEAD~1 lacks src/new.cu. HEAD lacks src/new.cu.\n",
        )
        assert "'nope' is not a revision" in command("diff", "--git", "nope", "HEAD", "k.cu").err
        assert command("diff", "--git", "HEAD~1", "HEAD", "k.cu").err.startswith("At HEAD~1: ")
        assert command("diff", "--git", "HEAD", "HEAD", "../q.cu", "--", "-Xcompiler=-iquote../include").status == 0
    assert contents(".") == before


def test_an_unreadable_subfolder_is_not_taken_for_an_empty_one(command, monkeypatch):
    write(**{"old/k.cu": SCALE, "new/k.cu": SCALE, "new/locked/s.cu": SHIFT})
    scandir = os.scandir

    def refusing(path):  # chmod would not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert command("diff", "old", "new")[::2] == (2, "Cannot read new/locked: Permission denied.\n")


@pytest.mark.parametrize(
    "flags", ["--arch sm_75", '-c "-arch sm_75"', "-- -arch sm_75", "-- --gpu-architecture=sm_75 -DN=1"]
)
def test_a_given_target_replaces_a_cells_own_however_it_is_spelled(command, flags):
    notebook("a.ipynb", f"%%cuda {flags}\n{SCALE}")
    (build,) = command("snapshot", "a.ipynb", "-o", "out", "--arch", "86", "--json").json["builds"]
    assert (build["arch"], build["options"]) == ("sm_86", ["-DN=1"] * ("-DN" in flags))
