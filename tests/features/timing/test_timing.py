"""All of timing that needs no GPU."""

import functools
import json
import random
import tempfile
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.error import UsageError

import workbench
from tests.features.samples import SOURCE
from workbench.features.timing import peaks
from workbench.features.timing.held_arrays import arrays_in
from workbench.features.timing.view import Comparison, Timing
from workbench.features.timing.work import Work
from workbench.formats.arch import Arch
from workbench.formats.ptx.usage import mnemonics
from workbench.magics.lines.expressions import split_flags
from workbench.magics.lines.timing import contenders_in
from workbench.magics.parsing import MagicParser
from workbench.runtime.cupti.activity import Activity
from workbench.runtime.timing import bench, sampling, stopwatch
from workbench.runtime.timing.sampling import MARK
from workbench.views.quantities import duration


def test_a_repeat_is_the_time_that_the_gpu_was_busy_between_its_marks():
    activities = [
        Activity(1, 90, None),  # putting the arrays back
        Activity(100, 110, MARK),
        Activity(200, 300, b"first"),
        Activity(250, 280, None),
        Activity(1000, 1050, b"after a wait for Python"),
        Activity(1100, 1110, MARK),
        Activity(1200, 1900, b"workbench_sweep"),
        Activity(2000, 2010, MARK),
        Activity(2100, 2110, MARK),
    ]
    random.Random(0).shuffle(activities)
    assert sampling.repeats_in(activities, 2) == [150e-9, 0]
    with pytest.raises(workbench.Error, match="recorded 2 of 3"):
        sampling.repeats_in(activities, 3)
    with pytest.raises(workbench.Error, match="no timestamps"):
        sampling.repeats_in([*activities, Activity(0, 0, b"lost")], 2)


def collected(time_at):
    now = 0.0

    def repeat(times):
        nonlocal now
        found = []
        for _ in range(times):
            found.append(time_at(now))
            now += found[-1] + 1e-4
        return found

    return sampling.collect(repeat, sampling.CAREFUL, lambda: now), now


def test_repeats_go_on_until_the_median_is_stable():
    chance = random.Random(0)
    steady, _ = collected(lambda now: 5e-3 if now < 0.04 else 1e-3)
    noisy, _ = collected(lambda now: chance.gauss(1e-4, 3e-6))
    assert steady[:2] == ((1e-3,) * 10, True)
    assert noisy.is_stable and len(noisy.seconds) > 50 and np.median(noisy.seconds) == pytest.approx(1e-4, rel=0.01)


def test_repeats_end_when_their_time_is_up():
    chance = random.Random(0)
    wild, took = collected(lambda now: chance.uniform(1e-3, 1e-2))
    assert not wild.is_stable and 1 < took < 1.2
    slow, took = collected(lambda now: 2.0)
    assert slow[:2] == ((2.0,) * 3, True) and took <= sampling.longest(sampling.CAREFUL, 2.0)


@given(st.lists(st.integers(0, 1 << 30), max_size=4))
def test_warming_covers_each_array_once(sizes):
    arrays = [(index << 32, size, index == 0) for index, size in enumerate(sizes)]
    sweeps = stopwatch.warming(arrays)
    for index, (reached, size, is_written) in enumerate(arrays):
        for address, length, writes in sweeps[index :: len(arrays)]:
            assert (address, writes) == (reached, is_written)
            reached += length
        assert reached == (index << 32) + size


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_the_sweep_keeps_its_load(arch):
    assert "LDG" in workbench.compile(stopwatch.HELPERS, language="ptx", arch=arch).sass


@pytest.mark.parametrize(
    ("precision", "arch", "multiprocessors", "gigahertz", "published"),
    [
        ("fp32", 75, 40, 1.59, 8.1),  # T4
        ("fp16-tensor", 75, 40, 1.59, 65),
        ("fp64", 80, 108, 1.41, 9.7),  # A100
        ("fp16", 80, 108, 1.41, 78),
        ("tf32-tensor", 80, 108, 1.41, 156),
        ("fp16-tensor", 80, 108, 1.41, 312),
        ("fp32", 89, 128, 2.52, 82.6),  # RTX 4090
        ("fp32", 90, 132, 1.98, 67),  # H100 SXM, whose data sheet has tensor cores at a lower clock
        ("fp8-tensor", 90, 132, 1.83, 1979),
    ],
)
def test_peaks_are_those_of_the_data_sheets(precision, arch, multiprocessors, gigahertz, published):
    peak = peaks.peak_flops(precision, Arch(arch), multiprocessors, gigahertz * 1e9)
    assert peak == pytest.approx(published * 1e12, rel=0.01)


def test_a_peak_that_is_not_known_is_not_guessed():
    assert peaks.peak_flops("fp8-tensor", Arch(80), 108, 1e9) is peaks.peak_flops("fp32", Arch(990), 1, 1e9) is None


def test_the_precision_is_read_from_each_kernels_own_code():
    module = workbench.compile(
        """#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void single(float* x) { *x = *x * x[1] + 1; }
        __global__ void twice(double* x) { *x = *x * x[1] + 1; }
        __global__ void moves(int* x) { *x = x[1]; }
        __global__ void tensor(const half* x, float* y) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a;
            fragment<matrix_b, 16, 16, 16, half, row_major> b;
            fragment<accumulator, 16, 16, 16, float> c;
            fill_fragment(c, 0);
            load_matrix_sync(a, x, 16);
            load_matrix_sync(b, x, 16);
            mma_sync(c, a, b, c);
            store_matrix_sync(y, c, 16, mem_row_major);
        }"""
    )
    bodies = {name: mnemonics(module.ptx, kernel.symbol) for name, kernel in module.kernels.items()}
    found = {name: peaks.precision_of([body]) for name, body in bodies.items()}
    assert found == {"single": "fp32", "twice": "fp64", "moves": "fp32", "tensor": "fp16-tensor"}
    assert peaks.precision_of([bodies["moves"], bodies["twice"]]) == "fp64"


def timing(name="<k>", microseconds=(9, 10, 10, 11, 30), is_stable=True):
    work = Work(2e7, 1e8, "fp32", 4e12, 5e13)
    return Timing(name, "A GPU", True, tuple(each / 1e6 for each in microseconds), is_stable, work)


def test_a_timing_gives_its_median_spread_and_rates():
    assert repr(timing()).splitlines() == [
        "Time of <k> on A GPU, with a cold L2 cache",
        "  10.0 µs ± 5.0%, the median of 5 runs",
        "  2,000 GB/s (50% of the memory peak)",
        "  10 TFLOP/s (20% of the fp32 peak)",
        "  Peak: memory 4 TB/s, fp32 50 TFLOP/s.",
    ]
    assert json.loads(json.dumps(timing().to_json()))["share_of_peak_bytes"] == pytest.approx(0.5)
    assert "had not settled" in repr(timing(is_stable=False))
    assert "past the peak" in repr(timing(microseconds=(1, 1, 1)))


def test_a_comparison_is_one_chart_with_its_names_as_text():
    chart = Comparison([timing(), timing("peer", (40, 40, 40))])
    assert [line.split()[:2] for line in repr(chart).splitlines()[1:3]] == [["<k>", "█" * 6], ["peer", "█" * 24]]
    assert "4.00x" in repr(chart) and chart["peer"].median == 40e-6 and "other" not in chart
    assert "<k>" not in chart._repr_html_() + timing()._repr_html_() and "width:60px" in chart._repr_html_()


def test_durations_have_three_digits():
    shown = [duration(seconds) for seconds in (3.2e-7, 9.9996e-4, 0.01234, 75)]
    assert shown == ["0.32 µs", "1.00 ms", "12.3 ms", "75.0 s"]


def test_bad_requests_are_refused_before_any_gpu_is_needed(module):
    x = np.zeros(4, np.float32)
    launch = module["saxpy"][1, 4].bind(1.0, x, x, 4)
    refusals = {
        "positive number": lambda: launch.time(bytes=-1),
        "one of fp64": lambda: launch.time(flops=1, precision="float"),
        "a list or a dict": lambda: workbench.compare(launch),
        r"\.bind": lambda: workbench.compare([module["saxpy"][1, 4]]),
        "lambda": lambda: workbench.compare({"result": x}),
        "holds addresses.*compare": lambda: module["chase"][1, 1].bind(np.zeros(1, np.uint64)).time(),
    }
    for message, request in refusals.items():
        with pytest.raises(workbench.ArgumentError, match=message):
            request()


def test_timing_inside_timing_is_refused_and_does_not_wait_for_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gpu = types.SimpleNamespace(uuid="any")
    for _ in range(2):
        with (
            bench.exclusive_use(gpu),
            pytest.raises(workbench.ArgumentError, match="the launch itself"),
            bench.exclusive_use(gpu),
        ):
            pass


SHARED = np.zeros(1)


def test_the_arrays_that_a_function_names_are_found():
    held, listed, bound = np.zeros(2), [np.zeros(3)], np.zeros(4)

    def inner(extra):
        return [SHARED + each for each in listed]

    function = functools.partial(lambda extra: inner(held), bound)
    assert sorted(view.size for view in arrays_in(function)) == [1, 2, 3, 4]


def test_the_magic_binds_launches_and_runs_nothing(shell):
    shell.run_cell_magic("cuda", "--quiet", SOURCE)
    names = shell.user_ns
    names |= {"x": np.zeros(4, np.float32), "calls": []}
    names["launch"] = names["amplify"][1, 4].bind(names["x"])
    found = contenders_in(
        "amplify[1, 4](x), amplify.configure(1, 2)(x), launch, calls.append(1), calls.pop().real.conjugate()", names
    )
    assert list(found)[:4] == ["amplify", "amplify (2)", "launch", "calls.append(1)"] and names["calls"] == []
    assert [isinstance(each, workbench.Launch) for each in found.values()] == [True, True, True, False, False]
    found["calls.append(1)"]()
    assert names["calls"] == [1]
    assert list(contenders_in('{"mine": launch, "sum": x + 1}', names)) == ["mine", "sum"]
    with pytest.raises(workbench.ArgumentError, match="needs a grid"):
        contenders_in("amplify(x)", names)
    for line, message in (("", "Say what to time"), ("--bytes nope launch", "--bytes takes"), ("--cool x", "--cool")):
        with pytest.raises(UsageError, match=message):
            shell.run_line_magic("cuda_time", line)


def test_the_magic_takes_indexing_as_work_unless_it_gives_a_launch(module):
    x = np.zeros(4, np.float32)
    names = {"np": np, "x": x, "launches": [module["amplify"][1, 4].bind(x)]}
    launch, gather, changing = contenders_in("launches[0], x[[2, 1]], np.add(x, 1, out=x).T", names).values()
    assert launch is names["launches"][0] and not x.any()
    assert changing().tolist() == [1] * 4 and gather().tolist() == [1, 1]
    with pytest.raises(UsageError, match="cannot unpack a list"):
        contenders_in("[*launches, x + x]", names)


PARSER = MagicParser("%magic", "")
PARSER.add_argument("--value")
PARSER.add_argument("--switch", action="store_true")
VALUES = {
    "a,b": "a,b",
    "a , b": "a,b",
    '"r<float, 2>"': "r<float, 2>",
    "'--all --n 4'": "--all --n 4",
    'k(int),"r<float, 2>"': "k(int),r<float, 2>",
    "(3 * x.nbytes)": "(3 * x.nbytes)",
    'd["a b"].size': 'd["a b"].size',
}
SUBJECTS = ["k[1, (2, 3)](a, --b)", 'f("x --value y")', "a - -b", "it's  a file.cubin", "open(.cubin", "a, b", ""]


@given(
    st.sampled_from(list(VALUES)),
    st.sampled_from(SUBJECTS),
    st.sampled_from(["=", " ", " = "]),
    st.permutations(range(3)),
)
def test_flags_stand_on_either_side_of_the_subject(value, subject, joint, order):
    parts = [f"--value{joint}{value}", "--switch", subject]
    flags, rest = split_flags(PARSER, " ".join(parts[index] for index in order))
    assert (flags.value, flags.switch, rest) == (VALUES[value], True, subject)


def test_a_comment_holds_no_flags():
    flags, rest = split_flags(PARSER, "k[1, 1](x) --value a  # then try --switch, or --other")
    assert (flags.value, flags.switch, rest) == ("a", False, "k[1, 1](x)  # then try --switch, or --other")


def test_the_rest_of_a_value_does_not_join_the_subject():
    with pytest.raises(UsageError, match=r"'\* n' is left over after --value"):
        split_flags(PARSER, "x + y --value 12 * n")
