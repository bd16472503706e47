import json
import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from IPython.core.error import UsageError
from pygments.token import Error, Keyword

import workbench
from workbench.analysis.code import Code
from workbench.api.load.foreign_kernels import module_of
from workbench.features.inspector import PANES
from workbench.features.inspector.answers import Answers
from workbench.features.inspector.result import Inspector
from workbench.features.inspector.showing import static_bundle
from workbench.views.lexers import PtxLexer, SassLexer

SOURCE = """#include <cuda/std/type_traits>
__device__ __forceinline__ float wave(float x) { return __sinf(x); }
__device__ __forceinline__ float twice(float x) { return 2 * wave(x); }
__device__ __noinline__ float far(float x) { return x * x + 1; }
extern "C" __global__ void nest(float* x, int n) {
    __shared__ float tile[64];
    float sum = 0;
    #pragma unroll 1
    for (int i = 0; i < n; ++i)
        #pragma unroll 1
        for (int j = 0; j < i; ++j)
            sum += twice(x[i * j]);
    tile[threadIdx.x] = far(sum);
    __syncthreads();
    x[n + threadIdx.x] = tile[63 - threadIdx.x];
}
__global__ void over(int* x) { *x = 1; }
__global__ void over(double* x) { *x *= *x; }
template <class T> __global__ void fill(T* x) { *x = 7; }
"""


@pytest.fixture(scope="module")
def module():
    return workbench.compile(SOURCE, arch="sm_90", name="M")


def ask(x, question, variant=None, **about):
    code = x if isinstance(x, Code) else x._display().code()
    return json.loads(json.dumps(Answers(code).to({"ask": question, "about": about, "variant": variant})))


def edited(module):
    magic, _, ptx = ask(module, "ptx_cell")["text"].partition("\n")
    return workbench.compile(ptx, language="ptx", arch=magic.split()[2], options=magic.split()[4:])


def test_an_instruction_is_traced_through_inlining_to_its_ptx_and_source(module):
    seen = workbench.inspect(module["nest"])
    [sass] = (each for each in seen.sass if each.mnemonic == "MUFU.SIN")
    [ptx] = (each for each in seen.ptx if each.opcode == "sin")
    assert sass.sources == ptx.sources
    assert [position.line for position in sass.sources] == [2, 3, 12]
    assert "sin.approx" in module.ptx.split("\n")[sass.ptx_line - 1]


def test_loops_nest_and_the_mix_leaves_out_padding(module):
    seen = workbench.inspect(module["nest"])
    [inner] = (block for block in seen.flow.blocks if any(each.opcode == "MUFU" for each in block.instructions))
    assert (len(seen.flow.loops), inner.depth) == (2, 2)
    assert (seen.mix["MUFU"], seen.mix["BAR"], "NOP" in seen.mix) == (1, 1, False)


def test_live_registers_stay_within_the_kernels(module, toolchain):
    seen = workbench.inspect(module["nest"])
    assert "warning" not in module.sass
    if toolchain.release[0] == 12 and "cu13" in toolchain.find("nvdisasm").parts:
        with pytest.raises(workbench.FormatError, match="older CUDA release"):
            _ = seen.live_registers
        return
    assert len(seen.live_registers) == len(seen.sass)
    assert 3 < max(seen.live_registers) <= module["nest"].resources.registers


def test_kernels_overloads_and_templates_open_at_their_own_code(module):
    def stores(x):
        return {each.mnemonic for each in workbench.inspect(x).sass if each.opcode == "STG"}

    assert stores(module["over(double*)"]) == {"STG.E.64"}
    assert stores(module) == {"STG.E", "STG.E.64"}
    assert repr(workbench.inspect(module["over"])) == repr(module["over"])
    instance = module["fill<char>"]
    assert stores(instance) == stores(module["fill"]) == {"STG.E.U8"}


def test_library_constants_and_probes_are_kept_out_of_the_way(module):
    names = [row["demangled"] for row in ask(module, "symbols")["symbols"] if not row["noise"]]
    assert sorted(names) == ["far(float)", "nest", "over(double*)", "over(int*)"]
    assert not re.search("__workbench_|_ZN4cuda", ask(module, "ptx_cell")["text"])


def test_encodings_are_those_that_nvdisasm_prints(module, toolchain, tmp_path):
    module.save(tmp_path / "m.cubin")
    printed = subprocess.check_output([toolchain.find("nvdisasm"), "-c", "-hex", tmp_path / "m.cubin"], text=True)
    assert " ".join(ask(module, "encodings", symbol=None)["words"]).split() == re.findall(r"/\* 0x(\w{16})", printed)


@pytest.mark.parametrize("options", [[], ["-maxrregcount=24", "--fmad=false", "-DN=1"]])
def test_edited_ptx_builds_to_the_same_instructions(options):
    module = workbench.compile(SOURCE, arch="sm_90", options=options)
    before, after = (workbench.inspect(each["nest"]).sass for each in (module, edited(module)))
    assert [each.mnemonic for each in before] == [each.mnemonic for each in after]


def test_edited_ptx_keeps_the_options_of_a_ptx_source(module):
    unoptimized = workbench.compile(module.ptx, language="ptx", arch="sm_90", options=["-O0"])
    assert ask(unoptimized, "ptx_cell")["text"].startswith("%%ptx --arch sm_90 -- -O0\n")


def test_the_ptx_of_a_debug_build_can_be_edited_too():
    assert "nest" in edited(workbench.compile(SOURCE, arch="sm_90", options=["-G"]))


def test_edited_ptx_gives_the_same_results(executor):
    module, start = workbench.compile(SOURCE), np.linspace(0, 3, 128, dtype=np.float32)
    first, second = start.copy(), start.copy()
    module["nest"][1, 64](first, 4)
    edited(module)["nest"][1, 64](second, 4)
    assert (first == second).all() and (first != start).any()


def test_a_cubin_alone_or_ptx_alone_fills_what_it_can(module):
    whole = module._display().code()
    cubin, ptx = Code("a.cubin", whole.arch, cubin=module.cubin), Code("a.ptx", ptx=module.ptx)
    assert ask(cubin, "overview")["panes"] == ["source", "sass"]
    assert ask(ptx, "overview")["panes"] == ["source", "ptx"]
    assert cubin.demand("nest") == whole.demand("nest")
    assert Inspector(cubin).ptx is None and Inspector(ptx).sass is None
    assert Inspector(ptx, "nest").mix["sin"] == 1
    for code in (cubin, ptx):
        assert all(Inspector(code).pane(name).lines for name in PANES)
        assert json.loads(json.dumps(Inspector(code).to_json()))["label"] == code.label


def test_sass_is_not_linked_to_ptx_that_it_did_not_come_from(module):
    other = replace(module._display().code(), ptx="\n" + module.ptx)
    assert {each.ptx_line for each in Inspector(other).sass} == {None}


def test_a_linked_module_shows_each_source_and_origin_and_rebuilds(shell):
    shell.run_cell_magic("cuda", "--header half.cuh", "#define HALF 0.5f")
    shell.run_cell_magic("cuda", "--as lib", "__device__ float wave(float x) { return __sinf(x); }")
    user = '#include "half.cuh"\n__device__ float wave(float);\n__global__ void k(float* x) { *x = HALF * wave(*x); }'
    shell.run_cell_magic("cuda", "--as M --link lib", user)
    module = shell.user_ns["M"]
    seen = workbench.inspect(module)
    [sine] = (each for each in seen.sass if each.mnemonic == "MUFU.SIN")
    assert ask(module, "source", path=sine.sources[0].file)["label"] == "lib"
    assert seen.ptx and ("wave(float)", "lib") in [(symbol.demangled, symbol.origin) for symbol in seen.symbols]
    assert ask(module, "overview", {"arch": "sm_86", "options": "", "instance": ""})["arch"] == "sm_86"


def test_a_changed_header_is_noticed(tmp_path):
    (tmp_path / "n.h").write_text("#define N 1\n")
    module = workbench.compile('#include "n.h"\n__global__ void k(int* x) { *x = N; }', options=[f"-I{tmp_path}"])
    assert ask(module, "overview")["caveats"] == []
    (tmp_path / "n.h").write_text("#define N 22\n")
    assert "header has changed" in ask(module, "overview")["caveats"][0]
    with pytest.raises(workbench.CompileError, match="rerun its cell"):
        ask(module, "overview", {"arch": "sm_86", "options": "", "instance": ""})


def test_a_source_that_is_a_pipe_counts_as_absent(module, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert ask(module, "source", path=str(tmp_path / "pipe"))["rows"] is None


def test_a_large_source_keeps_every_line(module, tmp_path):
    lines = [f"int v{number} = f({number}); // é" for number in range(40_000)]
    (tmp_path / "large.cuh").write_text("\n".join(lines))
    rows = ask(module, "source", path=str(tmp_path / "large.cuh"))["rows"]
    assert ["".join(text for _, text in row) for row in rows] == lines
    assert rows[0][0] == ["type", "int"]


def test_the_lexers_read_real_output_whole(module):
    for lexer, text, opcode in ((PtxLexer(), module.ptx, "sin.approx.f32"), (SassLexer(), module.sass, "MUFU.SIN")):
        tokens = list(lexer.get_tokens(text))
        assert (Keyword, opcode) in tokens
        assert Error not in dict(tokens)
        assert "".join(value for _, value in tokens).strip() == text.strip()


def test_a_saved_output_is_small_whatever_the_cell(module):
    name = "<" * 3000
    kernels = [replace(module._summary.kernels[0], name=name)] * 200
    summary = replace(module._summary, kernels=kernels, notes=(name,) * 200)
    pane = replace(workbench.inspect(module).pane("sass"), lines=["  FFMA R1, R2, R3, R4"] * 50_000)
    bundle = static_bundle(summary, pane)
    assert len(json.dumps({mime: text.splitlines(True) for mime, text in bundle.items()}, indent=7)) < 26_000
    assert "<<" not in bundle["text/html"]
    assert "FFMA" in bundle["text/plain"] and "more lines, in the inspector" in bundle["text/plain"]


def test_with_no_front_end_the_magics_print(shell, capsys):
    shell.run_cell_magic("cuda", "--as M --show ptx", "__global__ void k(int* x) { *x = 1; }")
    assert re.search(r"(?s)^Built for.*--- PTX of M.*st\.global", capsys.readouterr().out)
    shell.run_line_magic("cuda_inspect", 'M["k"] --show occupancy')
    assert "limited by" in capsys.readouterr().out
    shell.run_cell("k")
    assert capsys.readouterr().out.count("k(int* x)") == 1


def test_bad_input_names_the_fix(shell, module):
    with pytest.raises(workbench.ArgumentError, match="Cannot inspect a"):
        workbench.inspect(3)
    with pytest.raises(workbench.ArgumentError, match="The panes are: source, ptx"):
        workbench.inspect(module).pane("asm")
    with pytest.raises(workbench.ArgumentError, match="Choose one: nest, over"):
        workbench.inspect(module).occupancy(32)
    for line, said in (("", "Say what"), ("nosuch", "not a file"), ("--show asm k", "invalid choice")):
        with pytest.raises(UsageError, match=said):
            shell.run_line_magic("cuda_inspect", line)
    shell.run_cell("%%cuda\n__global__ void broken() { 1 }")
    with pytest.raises(workbench.CompileError, match="failed to build"):
        shell.run_line_magic("cuda_inspect", "broken")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_another_librarys_kernel_has_only_its_own_shared_memory(arch):
    built = workbench.compile(SOURCE, arch=arch)
    asm = {"cubin": built.cubin, "ptx": built.ptx}
    theirs = type("CompiledKernel", (), {"__module__": "triton.compiler", "name": "nest", "asm": asm})()
    assert module_of(theirs)["nest"].resources.shared_bytes == 64 * 4


@pytest.mark.parametrize(
    ("typed", "arch", "options"),
    [
        ("--fast-math -D N=1", "sm_90", "-DN=1 --use_fast_math"),
        ("-std=c++17 --std 20 -- -maxrregcount=32", "sm_90", "-std=c++20 -maxrregcount=32"),
        ("--arch 80 -UN -DN=2 --fmad false", "sm_80", "-UN -DN=2 --fmad=false"),
        ("-gencode arch=compute_80,code=sm_90", "sm_90", "-gencode=arch=compute_80,code=sm_90"),
    ],
)
def test_the_options_field_takes_the_magics_flags(typed, arch, options):
    module = workbench.compile("__global__ void k(float* x) { *x = 1 / *x; }", arch="sm_90")
    built = ask(module, "overview", {"arch": "sm_90", "options": typed, "instance": ""})["rebuild"]["variant"]
    assert (built["arch"], built["options"]) == (arch, options)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("--link lib", "cell's first line"),
        ("--std", "expected one"),
        ("'", "quotation"),
        ("-arch=sm_80", "the architecture menu is set to"),
    ],
)
def test_the_options_field_explains_what_it_refuses(module, typed, said):
    with pytest.raises(workbench.ArgumentError, match=said):
        ask(module, "overview", {"arch": "sm_90", "options": typed, "instance": ""})
