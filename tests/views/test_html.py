"""Names, paths and source text stay text in the HTML of every result."""

import base64
import importlib
import inspect
import pkgutil
import re
from dataclasses import replace

import numpy as np
import pytest

import workbench
from tests.surface import needs_pytorch
from workbench.analysis.findings import Finding
from workbench.features.checking.closeness import Verdict
from workbench.features.checking.view import Check
from workbench.features.diffs.result import Diff
from workbench.features.doctor.view import Environment, Part
from workbench.features.profiling.accesses import Excess
from workbench.features.profiling.collectors.collection import KernelTime
from workbench.features.profiling.figures import Roofline
from workbench.features.profiling.figures import Work as Arithmetic
from workbench.features.profiling.kernel_profile import KernelProfile, RankedFinding, StalledLine
from workbench.features.profiling.plan import plan_for
from workbench.features.profiling.result import Profile
from workbench.features.profiling.view import DryRun, ProfileView
from workbench.features.sweeps.result import SweepTable
from workbench.features.sweeps.rows import Case, Row
from workbench.features.timeline.records import VISIT, Recording
from workbench.features.timeline.result import Timeline
from workbench.features.timing.view import Comparison, Timing
from workbench.features.timing.work import Work
from workbench.features.tuning.result import Tuning
from workbench.features.tuning.trials import OK, WRONG, Outcome, Trial
from workbench.formats.binaries import oxart
from workbench.views import html
from workbench.views.findings import SanitizerReport

HOSTILE = "\"'><xss>&"
SOURCE = f"__global__ void k(float* x) {{\nint unused; x[threadIdx.x] *= 0.9; }}  // {HOSTILE}"


def results(folder):
    module = workbench.compile(SOURCE, name=HOSTILE, arch="sm_90")
    advice = workbench.advise(module)
    (folder / HOSTILE).write_bytes(oxart.write_bundle(HOSTILE, "sm_90", [("cubin", HOSTILE, module.cubin)], [], 0))
    times = [Timing(f"{HOSTILE}{n}", HOSTILE, True, (n, n), False, Work(1, 1, HOSTILE)) for n in range(1, 13)]
    trials = [Trial({HOSTILE: time.name}, Outcome(OK, HOSTILE, "sm_90", "", 8, time)) for time in times]
    trials.append(Trial({HOSTILE: HOSTILE}, Outcome(WRONG, HOSTILE, "sm_90", HOSTILE)))
    finding = replace(RankedFinding(**vars(advice[0])), kernel=HOSTILE, message=f"`{HOSTILE}`", fix=HOSTILE)
    shares, roofline = {HOSTILE: 0.5}, Roofline(1e11, 4e12, (Arithmetic("FP32", 1e10, 1e13),))
    tables = (Excess(HOSTILE, 1, HOSTILE, 8, 1),), ()
    figures = shares, shares, shares, roofline, {HOSTILE: 5}, {}
    kernel = KernelProfile(HOSTILE, HOSTILE, (1, 1, 1), (1, 1, 1), 1.0, *figures, *tables, (finding,))
    kernel = replace(
        kernel, stalled_lines=(StalledLine(HOSTILE, 1, HOSTILE, {HOSTILE: 5}),), metrics={HOSTILE: HOSTILE}
    )
    view = ProfileView(HOSTILE, HOSTILE, [kernel], [KernelTime(HOSTILE, 1, 1)], {}, [HOSTILE], HOSTILE, [finding])
    plan, inspector = DryRun(HOSTILE, (HOSTILE,), plan_for(None)), workbench.inspect(module)
    outcomes = module.expect("k: spills=0")
    pinned = replace(outcomes.all[0], difference=HOSTILE)
    counted = module["k"].cpu[1, 1].bind(np.ones(1, np.float32)).profile()
    watch = module["k"].cpu[1, 1].bind(np.ones(1, np.float32)).watch(f'sizeof("\\{HOSTILE}")', line=2)
    visits = np.array([(0, 0, 0, 0, 0, 1, 0)], VISIT)
    case = Case({HOSTILE: HOSTILE, "x": HOSTILE}, 1)
    rows = Row(case, HOSTILE, "ok", "", 0, times[0]), Row(case, HOSTILE, "error", f"{HOSTILE}\n{HOSTILE}")
    return [
        SweepTable(rows, (HOSTILE,), HOSTILE, (HOSTILE,)),
        workbench.diff(*[Profile(replace(view, problem=None), plan, None, None)] * 2),
        *(counted, counted._view, watch, Timeline(HOSTILE, Recording((HOSTILE,), visits, 1), 1, 1)),
        *(module, module._summary, advice, replace(outcomes, all=(pinned,))),
        *(inspector, inspector.pane("source"), inspector.pane("symbols"), workbench.inspect(folder / HOSTILE)),
        workbench.diff(module, workbench.compile(SOURCE.replace("0.9", "0.9f") + "!", arch="sm_90")),
        Environment((Part(HOSTILE, False, HOSTILE), Part(HOSTILE, True, HOSTILE)), True, True),
        SanitizerReport(HOSTILE, ("memcheck",), (Finding("memcheck", HOSTILE, HOSTILE, 1, HOSTILE),)),
        Check(HOSTILE, (Verdict(HOSTILE, "float32", 0, 0, np.zeros(2, bool), 0),)),
        *(times[0], Comparison(times), Tuning(HOSTILE, trials), plan, view, Profile(view, plan, None, None)),
    ]


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return results(tmp_path_factory.mktemp("html"))


def assert_stays_text(markup):
    pictures = [base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]*)', markup)]
    assert "&lt;xss&gt;" in markup
    assert not any(re.search(r"<xss|<[^>]*\"'|&amp;(lt|amp|quot)", each) for each in [markup, *pictures])


def test_hostile_text_is_escaped_exactly_once(shown):
    for result in shown:
        assert type(result._repr_html_()) is str and result._repr_html_().startswith('<div class="wb-static">')
        assert_stays_text(result._repr_html_())


def test_a_saved_diff_is_escaped_too(shown, tmp_path):
    next(each for each in shown if isinstance(each, Diff)).save(tmp_path / "diff.html")
    assert_stays_text((tmp_path / "diff.html").read_text())


def test_every_repr_html_is_among_those_tested(shown):
    methods = set()
    for each in pkgutil.walk_packages(workbench.__path__, "workbench."):
        if each.name.split(".")[1] in ("api", "features", "views") and not needs_pytorch(each.name):
            classes = inspect.getmembers(importlib.import_module(each.name), inspect.isclass)
            methods |= {kind._repr_html_ for _, kind in classes if hasattr(kind, "_repr_html_")}
    assert methods == {type(result)._repr_html_ for result in shown}


def test_text_and_attributes_are_escaped_and_markup_is_not():
    made = html.tag("a", "<", [html.tag("br"), ["'"]], class_='"', data_x=1, open=True, hidden=False, id=None)
    assert made == '<a class="&quot;" data-x="1" open>&lt;<br>&#x27;</a>'
