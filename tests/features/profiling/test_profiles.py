"""From a report to a profile. The reports are written here: test_on_gpu.py has the real ones."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.error import UsageError

import workbench
from tests import masking
from tests.features.profiling.samples import RMS_NORM, SECTORS, SOURCE, STALL, START, TENSOR, report, transpose_counters
from workbench.api.launches.launch import call_of
from workbench.engine.toolkit.toolchain import Toolchain
from workbench.features.advice.kernel_code import KernelCode
from workbench.features.inspector.answers import Answers
from workbench.features.profiling import roofline
from workbench.features.profiling.collectors import cupti_collector
from workbench.features.profiling.collectors.collection import NeedsNsight
from workbench.features.profiling.command import Target, profile
from workbench.features.profiling.figures import Roofline, Work, without_constant_loads
from workbench.features.profiling.launched import launched_in
from workbench.features.profiling.plan import plan_for
from workbench.features.profiling.targets import of_launch
from workbench.formats.arch import Arch
from workbench.magics.lines.expressions import split_flags
from workbench.magics.lines.profiling import PARSER
from workbench.runtime.cupti.activity import Activity
from workbench.runtime.cupti.profiler import Measurements, Traced
from workbench.runtime.gpu import driver
from workbench.runtime.model.spec import Geometry

DURATION = "gpu__time_duration.sum"


@pytest.fixture(autouse=True)
def no_cpu_fallback(restored_settings):
    """These reports are written ahead, so the tests take the GPU's route on any machine."""
    workbench.settings.cpu_fallback = False


@pytest.fixture(scope="module")
def module():
    return workbench.compile(SOURCE, arch="sm_90", name="cell.cu")


@pytest.fixture(scope="module")
def code(module):
    return module._display().code()


@pytest.fixture
def launch(module):
    return module["transpose"][(1, 4), (32, 8)].bind(*np.zeros((2, 32, 32), np.float32), 32)


@pytest.fixture
def counters(module, code):
    return transpose_counters(code.lowest(module["transpose"].symbol).listing)


@pytest.fixture
def tools(monkeypatch):
    """Where the profilers are taken to be. CUPTI is taken to be too old."""
    monkeypatch.setattr(cupti_collector, "usable_cupti", Mock(side_effect=NeedsNsight("CUPTI is old")))
    places, find = {"ncu": Path("ncu"), "nsys": None}, Toolchain.find
    monkeypatch.setattr(Toolchain, "find", lambda self, name: places[name] if name in places else find(self, name))
    monkeypatch.setattr("shutil.which", lambda name: None)
    return places


@pytest.fixture
def profile_of(module, code, launch, tools):
    """Profiles a target whose runs leave these reports. `commands` and `sections` are what ncu was given."""

    def make(*reports, log="", analyses=None, kernels=None, program=False, timeout=None, metrics=None, of=None):
        def run(command, timeout):
            make.commands.append(command)
            if command[0] == "nsys":
                return "no report"
            data = pending.pop(0)
            if isinstance(data, Exception):
                raise data
            folder = Path(command[command.index("--export") + 1]).parent
            make.sections.append(re.findall(r' Name: "(.*)"', (folder / "sections/Workbench.section").read_text()))
            (folder / "log").write_text(log)
            if data is not None:
                (folder / "profile.ncu-rep").write_bytes(data)
            return "the program's output"

        pending, make.commands, make.sections = list(reports), [], []
        known = None if program else (module["transpose"]._info, call_of(launch).shape.geometry)
        target = of_launch(call_of(of)) if of else Target("it", code, run, lambda: None, known)
        return profile(replace(target, run=run, check=lambda: None), analyses, kernels, False, timeout, metrics)

    return make


@pytest.fixture
def measured(module, counters, profile_of):
    return profile_of(report([(module["transpose"].symbol, counters)]))


def test_the_figures(measured):
    [kernel] = measured.kernels
    assert (kernel.name, kernel.seconds, kernel.block) == ("transpose", 25e-6, (32, 8, 1))
    assert kernel.throughput == {"SM": 0.125, "DRAM": 0.25}
    assert (kernel.occupancy, kernel.hit_rates) == ({"achieved": 0.8}, {"L2": 0.5})
    assert kernel.stalls == {"long_scoreboard": 600, "drain": 200, "wait": 100, "lg_throttle": 100}
    assert kernel.roofline == Roofline(5e11, 2e12, (Work("FP32", 5e11, 4e13),))
    assert [(row.line, row.actual, row.ideal) for row in kernel.uncoalesced] == [(5, 32_000, 4000)]
    assert list(measured.timings) == ["collecting counters", "reading the report", "analysing"]


def test_a_finding_has_the_stalls_that_its_instructions_cause(module, counters, profile_of):
    counters[SECTORS] = dict.fromkeys(counters[SECTORS], 32_000)
    result = profile_of(report([(module["transpose"].symbol, counters)]), analyses="use_shared,uncoalesced_access")
    assert [(each.analysis, each.line, each.stall_share, each.confirmed) for each in result.findings] == [
        ("uncoalesced_access", 4, 0.6, True),
        ("use_shared", 5, 0.3, True),
        ("uncoalesced_access", 5, 0.3, True),
    ]


def test_findings_that_the_counters_do_not_bear_out(module, counters, profile_of):
    def verdicts():
        result = profile_of(report([(module["transpose"].symbol, counters)]), analyses="use_shared,uncoalesced_access")
        return {each.analysis: each.confirmed for each in result.findings}

    counters |= {f"{STALL}drain": {START: 0}, f"{STALL}lg_throttle": {START: 0}, "inst_executed": {START: 4096}}
    assert verdicts() == {"use_shared": False, "uncoalesced_access": False}
    del counters["inst_executed"]
    assert verdicts()["use_shared"] is None


def test_only_what_is_needed_is_collected(module, launch, counters, profile_of):
    result = profile_of(report([(module["transpose"].symbol, counters)]), analyses=" bank_conflicts,bank_conflicts")
    expected = [DURATION, "smsp__pcsamp_sample_count", "group:smsp__pcsamp_warp_stall_reasons"]
    expected += ["memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"]
    [collected] = profile_of.sections
    assert [name for name in collected if not name.startswith(STALL)] == expected
    assert launch.profile("bank_conflicts", dry_run=True).to_json()["counters"] == collected
    assert "--clock-control none" in " ".join(profile_of.commands[0])
    [kernel] = result.kernels
    assert (kernel.throughput, kernel.roofline, kernel.uncoalesced, kernel.bank_conflicts) == ({}, None, None, ())


def test_text_html_and_json(module, counters, profile_of):
    counters[SECTORS] = dict.fromkeys(counters[SECTORS], 32_000)
    result = profile_of(report([(module["transpose"].symbol, counters)]))
    text, html = repr(result), result._repr_html_()
    for phrase in ("25.0 µs", "500 GFLOP/s and 1.00 FLOP a byte: 25% of the memory roof", "8.0x: 32,000 sectors"):
        assert phrase in text and phrase in html
    assert "confirmed, 60% of the stalls, at cell.cu:4" in text and "did not give: " in text
    assert "&lt;script&gt;" in html and "<script" not in html
    assert len(ElementTree.fromstring(base64.b64decode(re.search('base64,(.*?)"', html)[1])).findall("{*}circle")) == 1
    data = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert (data["findings"][0]["stall_share"], data["kernels"][0]["throughput"]["DRAM"]) == (0.6, 0.25)


@given(st.floats(1e3, 4e12), st.floats(1, 6e13), st.floats(1e11, 6e13))
def test_a_rooflines_point_is_inside_the_picture(bandwidth, rate, peak):
    image = roofline.image(Roofline(bandwidth, 4e12, (Work("FP32", rate, peak),)), "")
    picture = ElementTree.fromstring(base64.b64decode(re.search('base64,(.*)"', image)[1]))
    point = picture.find("{*}circle")
    assert 52 <= float(point.get("cx")) <= 392 and 10 <= float(point.get("cy")) <= 194


def test_the_inspector_has_the_stalls_where_they_were_sampled(module, measured):
    def stalls(name, variant=None):
        question = {"ask": "listing", "about": {"language": "sass", "symbol": module[name].symbol}, "variant": variant}
        answer = Answers(workbench.inspect(measured)._code).to(question)
        return {answer["text"][row].split()[0][:3]: each for row, each in answer.get("stalls", {}).items()}

    assert stalls("transpose")["STG"] == {"long_scoreboard": 600, "lg_throttle": 100}
    assert stalls("tiled") == stalls("transpose", {"arch": "sm_80", "options": "", "instance": ""}) == {}


def test_saving(module, counters, measured, tmp_path):
    measured.save(tmp_path / "a.ncu-rep")
    assert (tmp_path / "a.ncu-rep").read_bytes() == report([(module["transpose"].symbol, counters)])
    with pytest.raises(workbench.ArgumentError, match=r"end in \.ncu-rep"):
        measured.save(tmp_path / "a.txt")


def test_a_programs_hottest_kernels_are_chosen(module, counters, profile_of, tools):
    tools["nsys"] = Path("nsys")
    hot, once, cold = (module[name].symbol for name in ("transpose", "matmul", "tiled"))
    times = [(cold, 1.0), *[(hot, 400.0)] * 3, (once, 1000.0), ("library", 500.0)]
    full = [(once, {DURATION: 9.0}), (hot, {DURATION: 5.0}), (hot, counters), ("library", {DURATION: 7.0})]
    first = report([(symbol, {DURATION: time}) for symbol, time in times])
    result = profile_of(first, report(full), program=True, log="==ERROR== The application returned an error code (3).")
    assert profile_of.sections[0] == [DURATION]
    assert profile_of.commands[-1][-1] == f"::regex:^({hot}|{once}|library)$:1"
    assert [(each.name, each.seconds) for each in result.kernels] == [
        ("transpose", 25e-6),
        ("matmul", 9e-9),
        ("library", 7e-9),
    ]
    assert [(each["name"], each["launches"]) for each in result.to_json()["hottest"]][:2] == [
        ("transpose", 3),
        ("matmul", 1),
    ]
    for note in ("Nsight Systems saw no kernel", "exited with 3", "library has no line information", "too briefly"):
        assert note in repr(result)


def test_named_kernels_need_no_first_run(module, counters, profile_of):
    result = profile_of(report([(module["transpose"].symbol, counters)]), program=True, kernels="tiled, transpose")
    assert len(profile_of.commands) == 1 and [each.name for each in result.kernels] == ["transpose"]
    assert "Never launched: tiled." in repr(result)


@pytest.mark.parametrize(
    ("named", "profiled", "missed"), [([], ["d", "c", "b"], []), (["a", "z", "c"], ["c", "a"], ["Never launched: z."])]
)
def test_cupti_measures_the_named_kernels_of_a_call_or_else_the_hottest(named, profiled, missed):
    shape = Geometry((1, 1, 1), (32, 1, 1))
    ran = [Activity(0, time, name.encode(), 0, shape, 16) for time, name in enumerate("abcd", 1)]
    kernels = launched_in(Traced(ran, dict.fromkeys("abcd", b"cubin")))

    def measure(choices, names, counts):
        return {symbol: Measurements({DURATION: choice.nanoseconds}) for symbol, choice in choices.items()}

    gpu = Mock(arch=Arch.parse("sm_90"), multiprocessors=1)
    collected = cupti_collector.measured_kernels(kernels, named, plan_for("caches"), gpu, measure)
    assert [each.symbol for each in collected.results] == profiled and collected.notes == missed


def test_the_code_that_ran_is_the_code_that_is_judged(profile_of):
    other = workbench.compile(SOURCE, arch="sm_90", options=["-G"])["transpose"]
    listing = workbench.inspect(other).sass
    at = START + next(each.address for each in listing if each.opcode in ("ST", "STG") and each.line == 5)
    counters = {DURATION: 1.0, SECTORS: {at: 64}, f"{SECTORS}_ideal": {at: 8}}
    data = report([(other.symbol, counters)], other._compiled.build.output.cubin, {other.symbol: START})
    result = profile_of(data, program=True, kernels="transpose", analyses="uncoalesced_access")
    assert [(each.line, each.text) for each in result.findings] == [(5, "    out[x * n + y] = value;")]


@pytest.mark.parametrize("program", [False, True])
@pytest.mark.parametrize("missing", [False, True])
def test_without_counters_there_is_still_the_static_advice(profile_of, tools, tmp_path, missing, program):
    tools["ncu"] = None if missing else tools["ncu"]
    result = profile_of(None, log="==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", program=program)
    fix = "install -c conda-forge nsight-compute" if missing else "NVreg_RestrictProfilingToAdminUsers=0"
    assert fix in result.problem and fix in repr(result) and fix in result._repr_html_()
    assert result.kernels == () and "use_shared: not measured" in repr(result)
    assert ("use_shared", 5, None) in [(each.analysis, each.line, each.confirmed) for each in result.findings]
    with pytest.raises(workbench.Error, match="no report to save"):
        result.save(tmp_path / "a.ncu-rep")


@pytest.mark.parametrize("program", [False, True])
@pytest.mark.parametrize("duration", ["no file", "empty file", "no launch", 0.0, float("nan")])
def test_an_empty_profile_is_an_error(module, profile_of, duration, program):
    files = {"no file": None, "empty file": b"", "no launch": report([])}
    data = files.get(duration, report([(module["transpose"].symbol, {DURATION: duration})]))
    with pytest.raises(workbench.Error, match=r"(?s)The profile is empty. None of .* were profiled.*program's output"):
        profile_of(data, log="==WARNING== No kernels were profiled.", program=program)


@pytest.mark.parametrize("failure", ["LaunchFailed", "Failed to prepare kernel for profiling"])
def test_a_failure_that_a_busy_gpu_can_cause_says_so(profile_of, failure):
    with pytest.raises(workbench.Error, match=r"The profile is empty. If other programs are using the GPU"):
        profile_of(None, log=f"==ERROR== {failure}")


def test_a_run_that_fails_or_does_not_end(profile_of):
    with pytest.raises(workbench.Error, match=r"(?s)empty.*it ran a trap"):
        profile_of(workbench.Error("it ran a trap"))
    with pytest.raises(workbench.Error, match="did not end within 2 s"):
        profile_of(TimeoutError(), timeout=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"analyses": "rooflin"}, "Did you mean roofline. The analyses are: bank_conflicts, .*use_shared"),
        ({"analyses": "roofline,"}, "empty item"),
        ({"metrics": 'a" }'}, "not the name of one metric"),
        ({"metrics": ["regex:.*"]}, "not the name of one metric"),
        ({"metrics": [3]}, "Give the metrics by name"),
        ({"kernels": "tiled"}, "The kernels are: transpose"),
        *(({"timeout": bad}, "positive number") for bad in (0, True, "3", float("nan"))),
    ],
)
def test_bad_choices(launch, options, message):
    with pytest.raises(workbench.ArgumentError, match=message):
        launch.profile(**options)


def test_what_cannot_be_profiled(module, launch, monkeypatch):
    with pytest.raises(workbench.ArgumentError, match="has no main"):
        module.profile()
    monkeypatch.setattr(driver, "_start", lambda: "there is none")
    monkeypatch.setattr("workbench.runtime.gpu.devices.device", lambda *arguments: driver.library())
    with pytest.raises(workbench.NoDeviceError):
        launch.profile()


def test_the_magics_line():
    flags, expression = split_flags(
        PARSER, """--dry-run --kernels "r<float, 2>" k[1, 2](a - -b, 'x') --args='-n 4 --all'"""
    )
    assert (flags.dry_run, flags.kernels, flags.args) == (True, ["r<float, 2>"], "-n 4 --all")
    assert expression == "k[1, 2](a - -b, 'x')"


def test_the_magic(shell, module, launch):
    shell.user_ns.update(M=module, launch=launch, a=np.zeros(4, np.float32))
    for subject in ("launch", 'M["transpose"][1, 32](a, a, 2)'):
        plan = repr(shell.run_line_magic("cuda_profile", f"--dry-run --analysis caches {subject}"))
        assert "Kernels: transpose" in plan and "lts__t_sector_hit_rate.pct" in plan and "throughput" not in plan
    for line, message in {
        "": "Give a launch",
        "a": "is not a launch",
        "--analyse x launch": "unrecognized",
        "--args 4 launch": "is for a module's program",
        "--dry-run --save a.ncu-rep launch": "takes no --save",
    }.items():
        with pytest.raises(UsageError, match=message):
            shell.run_line_magic("cuda_profile", line)
    for line, message in {
        "M": "has no main",
        "--save a.txt launch": "ncu-rep",
        "--save no/a.ncu-rep M": "no folder",
    }.items():
        with pytest.raises(workbench.ArgumentError, match=message):
            shell.run_line_magic("cuda_profile", line)


@pytest.mark.parametrize(("name", "precisions"), [("matmul", ["FP32"]), ("halves", ["FP16", "FP32"])])
def test_loading_a_constant_is_not_half_arithmetic(name, precisions):
    source = SOURCE + "#include <cuda_fp16.h>\n__global__ void halves(__half* h) { h[1] *= h[0]; }"
    code = workbench.inspect(workbench.compile(source, arch="sm_90")[name]).sass
    assert any(each.opcode in ("HFMA2", "HMUL2") for each in code)
    measured = Roofline(1, 2, (Work("FP16", 1, 2), Work("FP32", 1, 2)))
    assert [work.precision for work in without_constant_loads(measured, code).work] == precisions


def masked(result):
    return masking.masked(repr(result))


def test_the_lines_with_the_most_stalls_are_named(module, counters, profile_of):
    result = profile_of(report([(module["transpose"].symbol, counters)]), analyses="caches")
    first, *others = result.kernels[0].stalled_lines
    assert (first.line, first.stalls) == (5, {"long_scoreboard": 600, "lg_throttle": 100})
    assert sum(each.samples for each in others) == 300
    assert "cell.cu:5   70%, most in long_scoreboard  out[x * n + y] = value;" in repr(result)
    assert "70%, most in long_scoreboard" in result._repr_html_()
    assert "No chosen analysis explains the stalls. In 60%, a warp waits for data from global" in repr(result)


def test_code_with_no_line_information_has_its_instructions_named(module, profile_of, monkeypatch):
    monkeypatch.setattr(KernelCode, "position", lambda self, instruction: None)
    counters = {DURATION: 1.0, "launch__function_pcs": {0: START}, f"{STALL}wait": {START: 7, START + 16: 3}}
    lines = profile_of(report([(module["transpose"].symbol, counters)]), analyses="caches").kernels[0].stalled_lines
    assert [(each.line, each.text[:8], each.samples) for each in lines] == [
        (None, "/*0000*/", 7),
        (None, "/*0010*/", 3),
    ]


@pytest.fixture
def waiting(profile_of):
    """Profiles an RMSNorm that has 74% of its stalls at the first use of its first load."""

    def make(source=RMS_NORM, dram=39.0, achieved=90.0, possible=100.0, analyses=None):
        kernel = workbench.compile(source, arch="sm_90")["rms_norm"]
        code = list(workbench.inspect(kernel).sass)
        load = next(each for each in code if each.opcode == "LDG")
        use = next(each for each in code if each.address > load.address and load.operands[0] in each.operands[1:])
        counters = {
            DURATION: 1e5,
            "launch__function_pcs": {0: START},
            "inst_executed": {START + each.address: 4096 for each in code},
            SECTORS: {START + load.address: 8192},
            f"{SECTORS}_ideal": {START + load.address: 8192},
            "smsp__pcsamp_sample_count": {START + use.address: 740, START: 260},
            f"{STALL}long_scoreboard": {START + use.address: 740},
            f"{STALL}wait": {START: 260},
            "sm__throughput.avg.pct_of_peak_sustained_elapsed": 30.0,
            "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": dram,
            "sm__warps_active.avg.pct_of_peak_sustained_active": achieved,
            "sm__maximum_warps_per_active_cycle_pct": possible,
        }
        launch = kernel[4, 256].bind(None, None, None, 0)
        return profile_of(report([(kernel.symbol, counters)]), analyses=analyses, of=launch)

    return make


def test_narrow_loads_that_leave_memory_idle_are_a_finding(waiting):
    [finding] = waiting(analyses="memory_latency").findings
    assert (finding.analysis, finding.line, finding.confirmed, finding.stall_share) == ("memory_latency", 6, True, 0.74)
    for phrase in ("74% of their stalls", "DRAM, runs at only 39%", "accesses `x` only 2 bytes at a time"):
        assert phrase in finding.message
    assert "8 neighbouring elements" in finding.fix


def test_the_waiting_is_explained_once_whether_or_not_the_static_advice_sees_it(waiting):
    def confirmed(source):
        return [each.analysis for each in waiting(source).findings if each.confirmed]

    assert confirmed(RMS_NORM) == ["vectorization"]
    assert confirmed(RMS_NORM.replace("parts[threadIdx.x / 32] = sum", "atomicAdd(parts, sum)")) == ["memory_latency"]


@pytest.mark.parametrize(
    ("figures", "fix"),
    [
        ({}, "independent loads"),
        ({"achieved": 10.0}, "more blocks"),
        ({"achieved": 24.0, "possible": 25.0}, "warps fit"),
    ],
)
def test_other_causes_of_waiting_have_other_fixes(waiting, figures, fix):
    gathering = RMS_NORM.replace("float v = x[i]", "float v = x[i * i]")
    [finding] = waiting(gathering, analyses="memory_latency", **figures).findings
    assert fix in finding.fix and "neighbouring" not in finding.fix


def test_waiting_for_memory_that_is_busy_is_no_finding(waiting):
    result = waiting(dram=88.0, analyses="memory_latency,throughput")
    assert result.findings == () and "The busiest unit, DRAM, runs at 88% of its peak" in repr(result)


def tensor_counters(path, rate, peak):
    name = f"sm__ops_path_tensor_{path}.sum"
    return {f"{name}.per_cycle_elapsed": rate, f"{name}.peak_sustained": peak}


def test_the_roofline_counts_tensor_cores(module, counters, profile_of):
    counters |= tensor_counters("op_hgmma_src_bf16_dst_fp32_sparsity_off", 300e3, 500e3)
    counters |= tensor_counters("op_hmma_src_bf16_dst_fp32_sparsity_off", 50e3, 250e3)
    counters |= tensor_counters("src_bf16_dst_fp32", 350e3, 1000e3)  # their total, which must not count again
    counters |= tensor_counters("op_igmma_src_int8_sparsity_on", 20e3, 2000e3)
    counters |= tensor_counters("src_fp8_sparsity_off", 0.0, 1000e3)
    data = report([(module["transpose"].symbol, counters)])
    result = profile_of(data, program=True, kernels="transpose", analyses="roofline")
    assert "sm__ops_path_tensor_op_hgmma_src_fp16_sparsity_off.sum.peak_sustained" in profile_of.sections[0]
    busiest, *others = result.kernels[0].roofline.work
    assert (busiest.precision, busiest.rate, busiest.rate / busiest.peak) == ("tensor BF16", 7e14, pytest.approx(0.8))
    assert [each.precision for each in others] == ["FP32", "sparse tensor INT8"]
    assert "tensor BF16 runs at 700 TFLOP/s and 1,400.00 FLOP a byte: 80% of the compute roof" in repr(result)
    assert "INT8 runs at 40 TOP/s" in repr(result)
    picture = base64.b64decode(re.search('base64,(.*?)"', result._repr_html_())[1])
    assert len(ElementTree.fromstring(picture).findall("{*}circle")) == 3


def test_only_a_kernel_that_uses_tensor_cores_pays_for_their_counters(launch):
    assert "ops_path_tensor" not in repr(launch.profile(dry_run=True))
    plan = workbench.compile(TENSOR, arch="sm_80")["products"][1, 32].bind(None, 1).profile(dry_run=True)
    assert "sm__ops_path_tensor_src_fp16_dst_fp32_sparsity_off.sum.per_cycle_elapsed" in repr(plan)
    # A notebook that saved its plan before these counters were collected still passes.
    assert masked(plan).replace("products", "transpose") == masked(launch.profile(dry_run=True))
    assert "memory_latency" not in masked(plan) and "occupancy:\n    sm__warps_active" in masked(plan)


def test_named_metrics_are_collected_and_shown(module, counters, profile_of):
    wanted = {"dram__bytes_read.sum": 1_048_576.0, "launch__func_cache_config": "CachePreferNone", DURATION: 25e3}
    result = profile_of(report([(module["transpose"].symbol, counters | wanted)]), metrics=list(wanted))
    assert result.kernels[0].metrics == result.to_json()["kernels"][0]["metrics"] == wanted
    assert [profile_of.sections[0].count(name) for name in wanted] == [1, 1, 1]
    assert re.search(r"dram__bytes_read.sum +1,048,576", repr(result)) and "1,048,576" in result._repr_html_()


def test_a_metric_with_no_value_is_an_error_only_if_ncu_does_not_know_it(module, counters, profile_of, tools, tmp_path):
    tools["ncu"] = tmp_path / "ncu"
    tools["ncu"].write_text("#!/bin/sh\necho 'l1tex__t_sector_hit_rate.pct  Ratio  %'")
    tools["ncu"].chmod(0o755)
    data = report([(module["transpose"].symbol, counters)])
    assert re.search(r"hit_rate.pct +no value", repr(profile_of(data, metrics="l1tex__t_sector_hit_rate.pct")))
    with pytest.raises(workbench.ArgumentError, match=r"'l1tex__t_sector_hit_rate.pc'.*Did you mean .*rate.pct\?"):
        profile_of(data, metrics="l1tex__t_sector_hit_rate.pc")


def test_metrics_in_the_magic_and_on_the_cpu(shell, module, launch):
    shell.user_ns["launch"] = launch
    plan = shell.run_line_magic("cuda_profile", "--metrics a.sum, b.avg --dry-run launch --metrics c")
    assert repr(plan).endswith("metrics:\n    a.sum\n    b.avg\n    c")
    with pytest.raises(workbench.NoDeviceError, match="metrics need a GPU"):
        module["transpose"].cpu[1, 1].bind(None, None, 0).profile(metrics="a.sum")


FORBIDDEN = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission"


def test_without_permission_the_cpu_counts_the_launch(launch, profile_of):
    result = profile_of(None, log=FORBIDDEN, of=launch)
    assert "NVreg_RestrictProfilingToAdminUsers=0" in result.problem and result.kernels == ()
    # Each of the 32 warps stores to 32 rows.
    assert {each.line: each.global_sectors for each in result.counted.lines}[5] == 32 * 32
    assert [(each.analysis, each.confirmed) for each in result.findings] == [
        ("use_shared", None),
        ("uncoalesced_access", True),
    ]
    assert repr(result).count("use_shared:") == 1
    for phrase in ("NVreg_Restrict", "Counted on the CPU instead", "1,024 (32 each)"):
        assert phrase in repr(result) and phrase in result._repr_html_()
    assert json.loads(json.dumps(result.to_json()))["counted"]["counts"] == vars(result.counted.counts)
    assert masked(result) == masked(result._view) and workbench.diff(result, result).same


def test_without_permission_a_launch_that_the_cpu_cannot_finish_keeps_its_advice(profile_of, monkeypatch):
    monkeypatch.setattr("workbench.features.profiling.command._CPU_SECONDS", 0.1)
    kernel = workbench.compile("__global__ void spin(volatile int* x) { while (!x[0]) x[1] += 1; }")["spin"]
    result = profile_of(None, log=FORBIDDEN, of=kernel[1, 1].bind(np.zeros(2, np.int32)))
    assert result.counted is None and "ERR_NVGPUCTRPERM" in result.problem
    assert re.search(r"The CPU could not count this launch instead.*0.1 s", repr(result))
    assert masked(result).endswith("The static advice:\nNothing found.")
    with pytest.raises(workbench.ArgumentError, match="Nothing was measured in old"):
        workbench.diff(result, result)


def test_a_diff_of_two_profiles(module, counters, measured, profile_of, shell):
    counters |= {DURATION: 10_000.0, "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": 62.0}
    counters |= {f"{STALL}drain": {START: 0}, f"{STALL}barrier": {START: 200}, "device__attribute_display_name": "B"}
    faster = profile_of(report([(module["transpose"].symbol, counters)]), analyses="throughput")
    result = workbench.diff(measured, faster)
    [kernel] = result.kernels
    assert result and not result.same and workbench.diff(measured, measured).same
    assert kernel.figures["time"] == {"duration": (25e-6, 10e-6)}
    assert kernel.figures["throughput"] == {"SM": (0.125, 0.125), "DRAM": (0.25, 0.62)}
    assert (kernel.figures["stalls"]["drain"], kernel.figures["stalls"]["barrier"]) == ((0.2, 0), (0, 0.2))
    assert "25.0 µs -> 10.0 µs  2.50x faster" in repr(result) and "2.50x slower" in repr(
        workbench.diff(faster, measured)
    )
    for phrase in ("2.50x faster", "+37 points", "-20 points", "different GPUs", "not compared: arithmetic, global"):
        assert phrase in repr(result) and phrase in result._repr_html_()
    data = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert data["kernels"][0]["figures"]["throughput"]["DRAM"] == {"old": 0.25, "new": 0.62}
    shell.user_ns.update(slow=measured, fast=faster)
    assert masked(shell.run_line_magic("cuda_diff", "slow fast")) == "Profiles compared: slow -> fast [measured]"


def test_a_diff_pairs_the_kernels_of_programs_by_name(module, profile_of):
    def program(**times):
        data = report([(module[name].symbol, {DURATION: time}) for name, time in times.items()])
        return profile_of(data, program=True, kernels=list(times), analyses="caches")

    old = program(transpose=9.0, tiled=4.0)
    result = workbench.diff(old, program(matmul=7.0, tiled=2.0))
    assert [(each.name, each.figures["time"]["duration"]) for each in result.kernels] == [("tiled", (4e-9, 2e-9))]
    assert result.notes[:2] == ("Only old has transpose.", "Only new has matmul.")
    with pytest.raises(workbench.ArgumentError, match="No kernel is in both"):
        workbench.diff(old, program(matmul=7.0))


def test_what_a_profile_cannot_be_compared_with(module, measured):
    counted = module["transpose"].cpu[1, 1].bind(*np.zeros((2, 1), np.float32), 1).profile("caches")
    for other, only, message in [
        (counted, None, "CPU's counts"),
        (module, None, "is a Module"),
        (measured, "sass", "only"),
    ]:
        with pytest.raises(workbench.ArgumentError, match=message):
            workbench.diff(measured, other, only=only)
