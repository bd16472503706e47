import re

import numpy as np
import pytest

import workbench
from tests import binary_samples as samples
from tests.binary_samples import PTX, code, needs_gcc, patched, run, saxpy_bundle, small_bundle
from workbench import ArgumentError, CompileError, FormatError, LinkError, NoDeviceError, Slice
from workbench.api.environment import current_gpu
from workbench.api.load import loading
from workbench.api.load.payload_choice import Candidate, ranked
from workbench.formats.arch import Arch
from workbench.formats.binaries.cubin import read_cubin
from workbench.formats.binaries.elf import Elf
from workbench.formats.binaries.oxart import Entry, write_bundle
from workbench.formats.binaries.payloads import Payload

KINDS = ["cubin", "ptx", "nvvm-ir", "ltoir"]
TOO_NEW = PTX.replace("8.0", "99.9")


@pytest.mark.parametrize(("first", "title"), list(enumerate(["cubin", "PTX", "NVVM IR", "LTO-IR"])))
def test_the_best_payload_becomes_a_cubin(first, title):
    module = workbench.load(saxpy_bundle(*reversed(KINDS[first:])), arch="sm_90")
    assert repr(module).startswith(f"Loaded for sm_90, from the {title} of k\n")
    assert [entry.symbol for entry in read_cubin(module.cubin).entries] == ["saxpy"]
    assert [parameter.size for parameter in module["saxpy"].parameters] == [4, 8, 8, 8, 8]


@pytest.mark.parametrize(
    ("gpu", "order"),
    [
        ("sm_75", []),
        ("sm_86", ["cubin sm_86", "cubin sm_80", "ptx sm_80"]),
        ("sm_90", ["ptx sm_90a", "ptx sm_80", "ltoir sm_90"]),
        ("sm_103", ["ptx sm_100f", "ptx sm_80", "ltoir sm_90"]),
        ("sm_120", ["ptx sm_80", "ltoir sm_90"]),
    ],
)
def test_what_serves_a_gpu(gpu, order):
    held = ["ltoir sm_90", "ptx sm_80", "ptx sm_90a", "ptx sm_100f", "cubin sm_80", "cubin sm_86", "cubin sm_89"]
    candidates = [Candidate(Payload(each.split()[0], each, "", 0, 0), Arch.parse(each.split()[1])) for each in held]
    assert [each.payload.name for each in ranked(candidates, Arch.parse(gpu))] == order


def test_ptx_serves_where_the_cubin_does_not():
    module = workbench.load(saxpy_bundle("cubin", "ptx", arch="sm_80"), arch="sm_90")
    assert module.arch == "sm_90" and "from the PTX" in repr(module)


@pytest.mark.parametrize("kinds", [("ptx", "cubin"), ("nvvm-ir",), ("ltoir",)])
def test_a_float_parameter_is_known_wherever_ptx_can_be_had(kinds):
    assert workbench.load(saxpy_bundle(*kinds), arch=90)["saxpy"].parameters[0].ctype.dtype == "float32"


def test_a_target_that_cannot_run_names_both_sides(monkeypatch):
    data = saxpy_bundle("ptx", "cubin", arch="sm_100")
    with pytest.raises(ArgumentError, match="PTX for sm_100, cubin for sm_100, and nothing that runs on sm_90"):
        workbench.load(data, arch="sm_90")
    monkeypatch.setattr(loading, "current_gpu", lambda: None)
    assert workbench.load(data).arch == "sm_100"


@pytest.mark.gpu
def test_a_target_that_this_gpu_cannot_run():
    here = current_gpu().arch
    other = "sm_90" if here.number // 10 == 8 else "sm_80"
    with pytest.raises(NoDeviceError, match=f"cubin for {other}, and nothing that runs on this .*, which is {here}"):
        workbench.load(saxpy_bundle("cubin", arch=other))


def test_ptx_that_is_too_new_names_both_versions(toolchain):
    with pytest.raises(CompileError, match=rf"(?s)99\.9.*{re.escape(toolchain.version)}"):
        workbench.load(small_bundle(text=TOO_NEW), arch=90)
    payloads = [("ptx", "new.ptx", TOO_NEW.encode()), ("nvvm-ir", "k.ll", code("nvvm-ir"))]
    module = workbench.load(write_bundle("k", "sm_90", payloads, []), arch=90)
    assert "saxpy" in module and "new.ptx needs a newer toolkit" in repr(module)


@pytest.mark.parametrize("kind", ["ptx", "nvvm-ir"])
@pytest.mark.parametrize(("options", "fused"), [(0, True), (1, False)])
def test_contraction_follows_the_bundle(kind, options, fused):
    separate = workbench.compile(samples.SAXPY, arch=90, options=["--fmad=false"]).ptx.replace(".rn.f32", ".f32")
    payload = (kind, "k", separate.encode() if kind == "ptx" else code(kind))
    assert ("FFMA" in workbench.load(write_bundle("k", "sm_90", [payload], [], options), arch=90).sass) == fused


@pytest.mark.parametrize("kind", KINDS[1:])
def test_full_debug_follows_the_bundle(kind):
    plain, debug = (workbench.load(saxpy_bundle(kind, options=options), arch=90).cubin for options in (2, 4))
    sections = [{section.name for section in Elf(cubin).sections} for cubin in (plain, debug)]
    assert [".nv_debug_info_reg_sass" in names for names in sections] == [False, True]
    assert ".nv_debug_line_sass" in sections[0]


@pytest.mark.parametrize("target", ["sm_90", "compute_90", "libdevice", "nvvm-ir"])
def test_metadata_globals_are_in_the_final_cubin(target):
    module = workbench.load(write_bundle("k", target, [("nvvm-ir", "k.ll", code("nvvm-ir"))], []), arch=90)
    defined = {symbol.name for symbol in Elf(module.cubin).symbols() if symbol.section}
    assert {"__iket_meta_info", samples.LONG_NAME} <= defined
    assert bytes(module.globals["__iket_meta_info"]) == b"meta"


def test_metadata_globals_survive_as_lto_ir(tmp_path):
    workbench.load(saxpy_bundle("nvvm-ir"), arch=90).save(tmp_path / "k.oxart", payloads="ltoir")
    cubin = workbench.load(tmp_path / "k.oxart", arch=90).cubin
    assert {"__iket_meta_info", samples.LONG_NAME} <= {symbol.name for symbol in Elf(cubin).symbols()}


@pytest.mark.parametrize(("kind", "error"), [("cubin", FormatError), ("ltoir", LinkError)])
def test_a_listed_kernel_must_be_there(kind, error):
    with pytest.raises(error, match="lacks the kernel absent"):
        workbench.load(write_bundle("k", "sm_90", [(kind, "k", code(kind))], [Entry("absent", "kernel")]), arch=90)


def test_choosing_a_bundle():
    data = small_bundle() + saxpy_bundle("ptx")
    with pytest.raises(ArgumentError, match=r"holds small \(0\), k \(1\)\. Choose one"):
        workbench.load(data, arch=90)
    with pytest.raises(ArgumentError, match=r"no bundle 'other'\. It has: small, k"):
        workbench.load(data, bundle="other")
    assert [list(workbench.load(data, bundle=each, arch=90).kernels) for each in ("k", 0)] == [["saxpy"], ["go"]]


def test_a_generic_kernel_by_its_plain_name():
    symbol = f"go_TID_{'0f' * 16}"
    assert workbench.load(PTX.replace("go", symbol).encode(), arch=90)["go"].symbol == symbol


@pytest.mark.parametrize(("source", "complaint"), [(PTX, "taken as a path"), ("a\0b", "pass bytes"), (3, "not int")])
def test_what_is_neither_a_path_nor_bytes(source, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        workbench.load(source)


def test_damage_is_an_error_with_its_place():
    with pytest.raises(FormatError, match="payload record's data length, at offset 50") as caught:
        workbench.load(patched(small_bundle(), 50, "I", 10**9))
    assert (caught.value.field, caught.value.offset) == ("the payload record's data length", 50)
    with pytest.raises(FormatError, match="marked as cubin, and holds ptx"):
        workbench.load(write_bundle("k", "sm_90", [("cubin", "k", PTX.encode())], []))


@needs_gcc
@pytest.mark.parametrize("flags", [[], ["-c", "-rdc=true"]], ids=["program", "relocatable"])
def test_what_nvcc_builds(toolchain, with_nvcc, tmp_path, flags):
    (tmp_path / "k.cu").write_text("__global__ void twice(float* x) { *x *= 2; }\nint main() {}")
    run(toolchain.find("nvcc"), "-arch=sm_80", f"-L{toolchain.root}/lib", *flags, "k.cu", "-o", "app", cwd=tmp_path)
    for arch in ("sm_80", "sm_90"):
        module = workbench.load(tmp_path / "app", arch=arch)
        assert (module.arch, module["twice"].parameters[0].type, Elf(module.cubin).type) == (arch, "float*", 2)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_runs(executor, kind):
    if (executor, kind) == ("cpu", "cubin"):
        pytest.skip("the CPU runs PTX")
    saxpy = workbench.load(saxpy_bundle(kind, arch=str(gpu.arch if (gpu := current_gpu()) else "sm_90")))["saxpy"]
    x, y = np.arange(128, dtype=np.float32), np.ones(128, np.float32)
    saxpy[1, 128](2.0, Slice(x[:100]), Slice(y[:100]))
    np.testing.assert_array_equal(y, np.where(x < 100, 2 * x + 1, 1))


@pytest.mark.gpu
def test_slices_of_device_arrays_can_be_bound(executor):
    cupy = pytest.importorskip("cupy")
    x, y = cupy.arange(100, dtype=cupy.float32), cupy.zeros(100, cupy.float32)
    launch = workbench.compile(samples.SAXPY)["saxpy"][1, 128].bind(1.0, Slice(x), Slice(y))
    launch(), launch()
    np.testing.assert_array_equal(y.get(), 2 * np.arange(100))
