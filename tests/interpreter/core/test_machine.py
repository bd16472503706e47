"""The interpreter's own interface: cores, counts, linking, refusals, interrupts and hand-written PTX."""

import _thread
import struct
import threading
from pathlib import Path

import numpy as np
import pytest

import workbench
from tests.interpreter.core.test_findings import LINES
from workbench.interpreter.machine import Checks, LoadedProgram, Region, Shape, addresses_of
from workbench.interpreter.program import Program

HEAD = ".version 8.0\n.target sm_90\n.address_size 64\n"


def kernel_of(body, before=""):
    """PTX whose kernel `k` stores %r0 for each thread."""
    return f"""{HEAD}{before}
.visible .entry k(.param .u64 out) {{
    .reg .b32 %r<8>; .reg .b64 %rd<4>; .reg .pred %p<2>;
    mov.u32 %r1, %tid.x;
    {body}
    ld.param.u64 %rd0, [out]; mad.wide.u32 %rd0, %r1, 4, %rd0; st.global.u32 [%rd0], %r0;
}}"""


def run(loaded, name, grid, block, *values, **options):
    """A value is an array, or the bytes of a parameter. No padding is put between them."""
    arrays = [each for each in values if isinstance(each, np.ndarray)]
    regions = [Region(str(index), each.ctypes.data, each.nbytes) for index, each in enumerate(arrays)]
    addresses = iter(addresses_of(regions))
    parameters = b"".join(each if isinstance(each, bytes) else struct.pack("Q", next(addresses)) for each in values)
    return loaded.launch(name, Shape((grid, 1, 1), (block, 1, 1)), parameters, regions, **options)


def results_of(*texts):
    outcome = run(LoadedProgram(Program(texts)), "k", 1, 4, out := np.zeros(4, np.int32))
    assert not outcome.fault and not outcome.warnings
    return out.tolist()


@pytest.fixture(scope="module")
def loaded():
    source = Path(__file__).with_name("findings.cu").read_text()
    return LoadedProgram(Program([str(workbench.compile(source.replace("__global__", 'extern "C" __global__')).ptx)]))


def test_findings_are_the_same_on_any_number_of_cores(loaded):
    def outcomes(name, block, *values):
        return {run(loaded, name, 999, block, np.zeros(64, np.int32), *values, workers=each) for each in (1, 2, 7, 16)}

    (raced,) = outcomes("no_second_barrier", 64, struct.pack("i", 2))
    assert raced.warnings and all(each.count % 999 == 0 and each.place.block == (0, 0, 0) for each in raced.warnings)
    (faulted,) = outcomes("asserts", 64)
    assert faulted.fault.place.block == (2, 0, 0) and faulted.output.count(b"Assertion") == 1


def test_only_atomics_and_printing_keep_a_kernel_on_one_core(loaded):
    names = ("reverse", "asserts", "early_total", "never_unlocked", "after_free")
    serial = [name for name in names if any(each.is_serial for each in loaded.program.check(name).functions)]
    assert serial == ["never_unlocked", "after_free"]


@pytest.mark.parametrize(("stride", "sectors", "conflicts"), [(1, 4, 0), (2, 8, 1), (3, 12, 0), (32, 32, 31)])
def test_counts(loaded, stride, sectors, conflicts):
    x, y = np.zeros(1024 + 64, np.float32), np.zeros(32, np.float32)
    x = x[-x.ctypes.data % 256 // 4 :]
    counts = run(loaded, "strided", 3, 32, x, y, struct.pack("i", stride), checks=Checks(counts=True)).counts

    def total(line, field):
        return sum(getattr(each, field) for each in counts if each.frames and each.frames[-1][1] == line)

    assert (total(LINES["strided_load"], "global_requests"), total(LINES["strided_load"], "global_sectors")) == (
        3,
        3 * sectors,
    )
    assert (total(LINES["strided_store"], "shared_requests"), total(LINES["strided_store"], "bank_conflicts")) == (
        3,
        3 * conflicts,
    )
    assert [total(LINES["strided_store"] + offset, "divergent_branches") for offset in (1, 2)] == [0, 3]
    assert (total(LINES["strided_store"] + 1, "instructions") > 0) and {
        each.thread_instructions % 48 for each in counts
    } == {0}


def test_an_interrupt_stops_the_kernel(loaded):
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        run(loaded, "endless", 8, 32, np.zeros(2, np.uint32))
    assert not run(loaded, "nothing", 1, 1, np.zeros(1, np.uint32)).fault


@pytest.mark.parametrize(("grid", "block"), [(0, 1), (1, 0), (1, 1025), (2**31, 1)])
def test_a_bad_shape_is_a_fault(loaded, grid, block):
    assert run(loaded, "nothing", grid, block, np.zeros(1, np.uint32)).fault.kind == "invalid_launch"


def test_modules_link_by_name():
    declared = ".extern .func (.reg .b32 r) f(.reg .b32 a); .extern .global .u32 shared; .global .u32 own = 1;"
    body = "call (%r0), f, (%r1); ld.global.u32 %r2, [shared]; ld.global.u32 %r3, [own]; mad.lo.u32 %r0, %r2, %r3, %r0;"
    weak = f"{HEAD}.weak .func (.reg .b32 r) f(.reg .b32 a) {{ mov.u32 r, 0; ret; }}"
    strong = f"""{HEAD}.visible .global .u32 shared = 100; .global .u32 own = 7;
        .visible .func (.reg .b32 r) f(.reg .b32 a) {{
            .reg .b32 b; ld.global.u32 b, [own]; mul.lo.u32 r, a, b; ret; }}"""
    assert results_of(kernel_of(body, declared), weak, strong) == [100, 107, 114, 121]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov.u32 %r0, 5; setp.lt.u32 %p0, %r1, 2; @!%p0 mov.u32 %r0, %r1; @%p0 add.u32 %r0, %r0, 1;", [6, 6, 2, 3]),
        ("setp.eq.u32 %p0, %r1, 1; mov.u32 %r0, 9; @%p0 ret;", [9, 0, 9, 9]),
        ("setp.eq.u32 %p0, %r1, 1; @%p0 add.u32 %r0, %r1, 8;", [0, 9, 0, 0]),
        ("add.u32 %r2, %r1, 1; mov.u32 %r0, %r2; add.u32 %r2, %r2, 10; add.u32 %r0, %r0, %r2;", [12, 14, 16, 18]),
        (".reg .v2 .b32 v; mov.v2.b32 v, {%r1, 8}; mov.v2.b32 v, {v.y, v.x}; sub.u32 %r0, v.x, v.y;", [8, 7, 6, 5]),
        (
            ".global .s8 bytes[] = {-1, -2}; ld.global.s8 %rd1, [bytes+1];"
            "shr.u64 %rd1, %rd1, 60; cvt.u32.u64 %r0, %rd1;",
            [15] * 4,
        ),
        (".const .u32 t[4] = {5, 6, 7, 8}; ld.const.u32 %r0, t[%r1];", [5, 6, 7, 8]),
    ],
    ids=["guards", "guarded return", "unset register", "stale copy", "vector register", "wide register", "element"],
)
def test_hand_written_ptx(body, expected):
    assert results_of(kernel_of(body)) == expected


def test_loads_stores_and_atomics_of_128_bits():
    """Each thread swaps in its own number twice over. Then only the last thread's comparison matches."""
    body = """.reg .b128 %q<3>; cvt.u64.u32 %rd1, %r1; mov.b128 %q0, {%rd1, %rd1}; mov.b128 %q1, {7, 8};
        st.global.b128 [cell], %q1; atom.global.exch.b128 %q2, [cell], %q0;
        mov.b128 %q1, {100, 200}; atom.global.cas.b128 %q1, [cell], %q0, %q1; ld.global.b128 %q1, [cell];
        mov.b128 {%rd1, %rd2}, %q2; mad.lo.u64 %rd3, %rd1, 10, %rd2;
        mov.b128 {%rd1, %rd2}, %q1; sub.u64 %rd1, %rd2, %rd1; add.u64 %rd3, %rd3, %rd1; cvt.u32.u64 %r0, %rd3;"""
    assert results_of(kernel_of(body, ".global .align 16 .b8 cell[16];")) == [178, 100, 111, 122]


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ('asm volatile("wgmma.fence.sync.aligned;");', "wgmma.fence.sync.aligned"),
        (
            'asm volatile("prefetch.tensormap [%0]; tensormap.replace.tile.rank.global.b1024.b32 [%0], 1;" :: "l"(y));',
            "tensormap.replace",
        ),
    ],
)
def test_what_cannot_run_is_refused_before_the_launch(statement, name):
    source = f"__global__ void k(int* y) {{\n*y = 1;\nif (threadIdx.x == 99) {statement}\n}}\n"
    source += "__global__ void other(int* y) { *y = 2; }"
    module, y = workbench.compile(source, arch="sm_90a"), np.zeros(1, np.int32)
    with pytest.raises(workbench.NoDeviceError, match=name) as caught:
        module["k"].cpu[1, 1](y)
    assert "asm volatile" in str(caught.value) and y[0] == 0
    module["other"].cpu[1, 1](y)
    assert y[0] == 2


def test_a_call_to_what_no_ptx_defines_is_refused():
    with pytest.raises(workbench.NoDeviceError, match=r"calls cudaLaunchDeviceV2.*line 8 of the PTX"):
        Program([kernel_of("call cudaLaunchDeviceV2, ();", ".extern .func cudaLaunchDeviceV2();")]).check("k")
