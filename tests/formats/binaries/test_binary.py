"""Host files, fatbins, and recognition by content."""

import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests import binary_samples as samples
from tests.binary_samples import PTX, needs_gcc, patched, payloads_of, run, small_bundle, small_fatbin
from tests.fuzz.exercise import exercise
from tests.fuzz.seeds import seeds
from workbench import ArgumentError, FormatError
from workbench.formats.binaries import binary_data, elf
from workbench.formats.binaries.binary import read_binary
from workbench.formats.binaries.device_code import definitions, stated_target
from workbench.formats.binaries.host_object import anchor_symbol, write_host_object

HOST = write_host_object(small_bundle(), "small")


@pytest.fixture(scope="module")
def sound_files():
    return seeds()


def names_in(path):
    binary = read_binary(path.read_bytes())
    assert not binary.damage
    return [group.name for group in binary.groups]


@pytest.mark.parametrize("kind", ["ptx", "cubin", "nvvm-ir", "ltoir"])
def test_code_is_recognized_whatever_its_name(kind):
    assert read_binary(samples.code(kind), "k.oxart").whole.container == kind


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + PTX.replace("\n", "\r\n").encode(),
        PTX.encode("utf-16"),
        f"// .target sm_50\n/* caf\xe9 */\n\n{PTX}\0".encode("cp1252"),
    ],
)
def test_ptx_as_people_save_it(data):
    (payload,) = read_binary(data).payloads
    assert (payload.kind, payload.target) == ("ptx", "sm_80")
    assert definitions("ptx", data) == {"go": "kernel", "helper": "device-function"}


@pytest.mark.parametrize("data", [b"", bytes(64), b"__global__ void k() {}", b"MZ\x90\0", b"!<thin>\n"])
def test_anything_else_is_refused(data):
    with pytest.raises(FormatError, match="The magic, at offset 0"):
        read_binary(data)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_90a", "sm_100f", "sm_120a"])
def test_a_cubin_states_its_target(arch):
    assert stated_target("cubin", workbench.compile("__global__ void k() {}", arch=arch).cubin) == arch


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_120"])
def test_lto_ir_states_its_target(arch):
    assert stated_target("ltoir", samples.code("ltoir", arch)) == arch


def test_declarations_and_comments_define_nothing():
    text = f"""{PTX} // .entry commented()
        .extern .func (.param .b32 r) outside(.param .b32 x);
        .extern .global .u32 elsewhere;
        .visible .global .align 4 .b8 table[8];
        .func (.param .b32 r) inner(.param .b32 x) {{ ld.global.u32 %r1, [table]; ret; }}"""
    assert definitions("ptx", text.encode()) == {
        **{"go": "kernel", "helper": "device-function", "inner": "device-function", "table": "variable"}
    }
    assert definitions("nvvm-ir", samples.code("nvvm-ir")) == {
        **{"saxpy": "kernel", "__iket_meta_info": "variable", samples.LONG_NAME: "variable"}
    }


@needs_gcc
def test_bundles_survive_linking_stripping_and_archiving(tmp_path):
    long = "a_member_with_a_long_name"
    for name in ("first", long):
        (tmp_path / f"{name}.o").write_bytes(write_host_object(small_bundle(name), name))
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    objects = ["first.o", f"{long}.o"]
    run("gcc", "main.c", *objects, "-Wl,--gc-sections,--fatal-warnings", "-s", "-o", "app", cwd=tmp_path)
    run("gcc", "-shared", *objects, "-Wl,--gc-sections", "-o", "both.so", cwd=tmp_path)
    run("ar", "rcs", "both.a", "main.c", *objects, cwd=tmp_path)
    run(tmp_path / "app")
    assert [names_in(tmp_path / name) for name in ("app", "both.so", "both.a")] == [["first", long]] * 3
    assert [member.name for member in read_binary((tmp_path / "both.a").read_bytes()).members][-2:] == objects

    run("gcc", "main.c", f"-Wl,--gc-sections,-u,{anchor_symbol(long)}", "both.a", "-o", "pulled", cwd=tmp_path)
    assert names_in(tmp_path / "pulled") == [long]
    run("objcopy", "--rename-section", ".oxart=.oxlink", "first.o", cwd=tmp_path)
    assert names_in(tmp_path / "first.o") == []


def test_a_host_object_as_another_reader_sees_it(tmp_path):
    from elftools.elf.elffile import ELFFile

    (tmp_path / "k.o").write_bytes(HOST)
    with (tmp_path / "k.o").open("rb") as stream:
        file = ELFFile(stream)
        section, anchor = file.get_section_by_name(".oxart"), file.get_section_by_name(".symtab").get_symbol(1)
        assert (HOST[7], section["sh_flags"], section["sh_addralign"]) == (3, 0x200002, 8)
        assert section.data() == small_bundle()
        assert anchor.name == "cuda_oxide_artifact_anchor_246e25db_small_0_0_0"
        assert anchor["st_other"]["visibility"] == "STV_HIDDEN"


def test_bundles_are_found_without_a_section_table():
    cut, stripped = read_binary(HOST[:-400]), read_binary(patched(HOST, 40, "Q", 0) + small_fatbin())
    assert [each.field for each in cut.damage] == ["the ELF header's section table offset"] and not stripped.damage
    assert [[group.name for group in each.groups] for each in (cut, stripped)] == [["small"], ["small", "fatbin0"]]


def test_a_section_count_that_is_kept_in_section_zero():
    table = elf.Elf(HOST).sections[0].header
    data = patched(patched(HOST, 60, "HH", 0, 0xFFFF), table + 32, "QI", 5, 4)
    assert [group.name for group in read_binary(data).groups] == ["small"]


@pytest.mark.parametrize(
    ("offset", "form", "value", "field"),
    [(4, "B", 1, "class"), (40, "Q", 2**63, "section table offset"), (60, "H", 9999, "section count")],
)
def test_a_damaged_member_does_not_hide_the_next(offset, form, value, field):
    binary = read_binary(samples.archive_of(("bad.o/", patched(HOST, offset, form, value)), ("good.o/", HOST)))
    assert [(each.field, each.offset) for each in binary.damage] == [(f"the ELF header's {field}", 68 + offset)]
    assert [group.name for group in binary.groups] == ["small", "small"]


@pytest.mark.parametrize("flags", ["--compress-mode=none", "--compress-mode=speed", "--compress-mode=size", "--concat"])
def test_fatbins_against_nvidias_tools(toolchain, tmp_path, flags):
    fatbinary, cuobjdump = toolchain.find("fatbinary"), toolchain.find("cuobjdump")
    if not fatbinary or not cuobjdump or flags.partition("=")[0] not in run(fatbinary, "--help"):
        pytest.skip(f"needs cuobjdump, and a fatbinary with {flags}")
    cubins = {target: samples.code("cubin", target) for target in ("sm_80", "sm_90a")}
    for target, cubin in cubins.items():
        (tmp_path / target).write_bytes(cubin)
    (tmp_path / "k.ptx").write_text(PTX)
    images = [f"--image3=kind=elf,sm={target[3:]},file={target}" for target in cubins]
    run(fatbinary, "--create=k", "--compress-all", flags, *images, "--image3=kind=ptx,sm=80,file=k.ptx", cwd=tmp_path)
    found = payloads_of((tmp_path / "k").read_bytes())
    ours = {target: data for kind, target, data in found if kind == "cubin"}
    assert list(ours) == re.findall(r"sm_\w+", run(cuobjdump, "--list-elf", "k", cwd=tmp_path))
    assert all(ours[target].rstrip(b"\0") == cubin.rstrip(b"\0") for target, cubin in cubins.items())
    assert [data.split() for kind, _, data in found if kind == "ptx"] == [PTX.encode().split()]


@pytest.mark.parametrize("method", ["zstd", "lz4"])
@pytest.mark.parametrize("claimed", [5, 1 << 29, 1 << 62])
def test_a_claimed_length_allocates_nothing(sound_files, method, claimed):
    data = patched(sound_files[method], 16 + 56, "Q", claimed)
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match=r"of fatbin0\.sm_80\.ptx, at offset (72|80)"):
            payloads_of(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_zeros_may_lie_between_fatbins():
    assert payloads_of(small_fatbin() + bytes(24) + small_fatbin()) == [("ptx", "sm_80", PTX.encode())] * 2


@pytest.mark.parametrize("name", ["object", "archive", "fatbin", "zstd"])
def test_every_truncation_is_noticed(sound_files, name):
    data = sound_files[name]
    members = read_binary(data).members
    # An archive has no length of its own, so a cut between two members leaves a sound one.
    sound = {8, *(member.offset + member.length + pad for member in members for pad in (0, 1))} if members else ()
    for length in range(len(data)):
        layout = exercise(data[:length])
        assert layout is None or layout.binary.damage or length in sound


@settings(max_examples=400)
@given(st.data())
def test_mutations_raise_nothing_but_format_errors(sound_files, draw):
    data = bytearray(sound_files[draw.draw(st.sampled_from(sorted(sound_files)))])
    values = st.sampled_from([b"\0" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f"]) | st.binary(min_size=1, max_size=2)
    for offset, value in draw.draw(st.lists(st.tuples(st.integers(0, len(data) - 8), values), max_size=4)):
        data[offset : offset + len(value)] = value
    exercise(bytes(data))


def test_a_large_file_that_is_rewritten_while_open(tmp_path, monkeypatch):
    monkeypatch.setattr(binary_data, "_READ_WHOLE", 0)
    path = tmp_path / "k.o"
    path.write_bytes(HOST)
    binary = read_binary(binary_data.open_bytes(path))
    assert binary.payloads[0].read(binary.data) == PTX.encode()
    path.write_bytes(b"")
    with pytest.raises(FormatError, match="has changed since it was opened"):
        binary.payloads[0].read(binary.data)


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(ArgumentError, match="it is a folder"):
        binary_data.open_bytes(tmp_path)
    with pytest.raises(ArgumentError, match="No such file"):
        binary_data.open_bytes(tmp_path / "absent")
