"""Reading the tools' files. Where ncu is installed, also against ncu itself, which needs no GPU for that."""

import contextlib
import csv
import re
import shlex
import sqlite3
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.profiling.samples import START, report
from workbench import ArgumentError, FormatError
from workbench.features.profiling.collectors import nsight
from workbench.features.profiling.figures import roofline_counters
from workbench.features.profiling.plan import plan_for
from workbench.formats.arch import Arch
from workbench.formats.reports.ncu_report import read_report

WHOLE = st.integers(0, 2**64 - 1)
VALUES = WHOLE | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5)
INSTANCES = st.dictionaries(WHOLE, st.integers(0, 2**60), min_size=1, max_size=4)
COUNTERS = st.dictionaries(st.sampled_from("abcdef"), VALUES | INSTANCES)
SMALL = report([("k", {"a": 1.5, "b": {START: 3}}), ("j", {"c": "text"})], b"cubin", {"k": START})


@given(st.lists(st.tuples(st.text(max_size=8), COUNTERS), max_size=3))
def test_what_was_written_is_read(launches):
    results = read_report(report(launches, b"cubin"))
    assert [(each.symbol, {**each.totals, **each.texts, **each.instances}) for each in results] == launches
    assert all((each.block, each.binary.cubin) == ((32, 8, 1), b"cubin") for each in results)


def test_a_cut_report_is_an_error_or_its_first_launches():
    whole = read_report(SMALL)
    refused = 0
    for length in range(len(SMALL)):
        try:
            results = read_report(SMALL[:length])
        except FormatError:
            refused += 1
        else:
            assert results == whole[: len(results)]
    assert refused == len(SMALL) - 3


@given(st.integers(0, len(SMALL) - 1), st.binary(min_size=1, max_size=6))
def test_damage_raises_only_our_error(at, junk):
    with contextlib.suppress(FormatError):
        assert len(read_report(SMALL[:at] + junk + SMALL[at + len(junk) :])) <= 2


def test_another_format_is_named():
    with pytest.raises(FormatError, match="in format 8, and only format 7"):
        read_report(report([], version=8))


@pytest.mark.parametrize(("entry", "starts"), [(START, {"k": START, "f": 16}), (4096, {"k": 4096})])
def test_functions_start_where_this_launch_had_them(entry, starts):
    [result] = read_report(report([("k", {"launch__function_pcs": {0: entry}})], b"", {"k": START, "f": 16}))
    assert result.starts == starts


def test_a_trace_is_summed_by_kernel(tmp_path):
    path = tmp_path / "a ?#%.sqlite"
    assert nsight.read_trace(path) == []
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript("""
            CREATE TABLE StringIds (id INTEGER, value TEXT);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start INTEGER, end INTEGER, mangledName INTEGER);
            INSERT INTO StringIds VALUES (1, 'often'), (2, 'once');
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (0, 1000, 1), (2000, 3000, 1), (4000, 9000, 2);""")
    assert nsight.read_trace(path) == [("once", 5e-6, 1), ("often", 2e-6, 2)]


def test_progress_follows_the_log(tmp_path):
    session = nsight.Session(tmp_path / "ncu", tmp_path)
    assert session.status() == "starting"
    lines = ['==PROF== Profiling "a" - 0: 0%....50%....100% - 9 passes', '==PROF== Profiling "_ZN2ns1kEv": 0%....50%.']
    (tmp_path / "log").write_text("\n".join(lines))
    assert session.status() == "ns::k 50%"


@pytest.fixture(scope="module")
def ncu(toolchain):
    return toolchain.find("ncu") or pytest.skip("Nsight Compute is not installed")


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "==ERROR==" not in done.stdout, done.stdout + done.stderr
    return done.stdout


def test_ncu_takes_our_options_and_our_section(ncu, tmp_path):
    counters = plan_for(None).counters
    command = nsight.Session(ncu, tmp_path).prepare(*counters, {"/a/cell.cu": ""})
    output_of(*command, *nsight.first_launches(["a", "b$c"]), "--list-sections")
    listed = output_of(ncu, "--section-folder", tmp_path / "sections", "--section", "Workbench", "--list-metrics")
    assert {*counters.kernel, *counters.instruction} <= set(listed.split()), listed


def test_ncu_knows_every_counter(ncu):
    counters = plan_for(None).counters
    hardware = [name for name in counters.kernel if "." in name]
    bases = ",".join({name.partition(".")[0] for name in hardware})
    known = output_of(ncu, "--chips", "gh100", "--query-metrics-mode", "suffix", "--metrics", bases)
    for collection in ("source", "groups", "warpsampling"):
        known += output_of(ncu, "--chips", "gh100", "--query-metrics-collection", collection)
    assert {*hardware, *counters.instruction} - set(known.split()) == set()


def test_one_of_ncus_own_reports_reads_as_in_ncu(ncu):
    roots = [*ncu.resolve().parents[:2], *ncu.resolve().parents[1].glob("nsight-compute*")]
    samples = [path for root in roots for path in root.glob("extras/samples/*/transposeCoalesced.ncu-rep")]
    [result] = read_report(samples[0].read_bytes()) if samples else pytest.skip("this ncu has no samples")
    rows = list(csv.DictReader(output_of(ncu, "-i", samples[0], "--page", "source", "--csv").splitlines()[1:]))
    assert int(rows[0]["Address"], 16) == result.starts[result.symbol]
    for column, name in (("stall_mio", "mio_throttle"), ("stall_long_sb", "long_scoreboard")):
        ours = result.instances[f"smsp__pcsamp_warps_issue_stalled_{name}"]
        assert [ours.get(int(row["Address"], 16), 0) for row in rows] == [int(row[column]) for row in rows]
    raw = output_of(ncu, "-i", samples[0], "--page", "raw", "--print-units", "base")
    shown = re.search(r"gpu__time_duration.sum +\w+ +([\d,]+)", raw)[1]
    assert result.totals["gpu__time_duration.sum"] == int(shown.replace(",", ""))


CHIPS = {75: "tu102", 80: "ga100", 86: "ga102", 87: "ga10b", 89: "ad102", 90: "gh100"}
CHIPS |= {100: "gb100", 103: "gb110", 110: "gb10b", 120: "gb202", 121: "gb20b"}


def ncu_for(chip, ncu, folder):
    """An ncu that answers for this chip, as it would on a machine that had one."""
    (folder / "ncu").write_text(f'#!/bin/sh\nexec {shlex.quote(str(ncu))} --chips {chip} "$@"')
    (folder / "ncu").chmod(0o755)
    return folder / "ncu"


@pytest.mark.parametrize(("number", "chip"), CHIPS.items())
def test_ncu_knows_each_architectures_own_counters(ncu, number, chip):
    if chip not in output_of(ncu, "--list-chips"):
        pytest.skip(f"this ncu is older than {chip}")
    counters = set(roofline_counters(Arch(number), with_tensor_cores=True))
    bases = ",".join({name.partition(".")[0] for name in counters})
    known = output_of(ncu, "--chips", chip, "--query-metrics-mode", "suffix", "--metrics", bases)
    assert counters and counters - set(known.split()) == set()


def test_ncu_tells_a_known_metric_from_a_misspelt_one(ncu, tmp_path):
    ncu = ncu_for("gh100", ncu, tmp_path)
    nsight.check_metrics(ncu, ["lts__t_sector_hit_rate.pct", "memory_l1_wavefronts_shared", "launch__grid_size"])
    for name, hint in {
        "dram__byte_read.sum": r"Did you mean dram__bytes_read\.sum\?",
        "dram__bytes_read.summ": r"Did you mean dram__bytes_read\.sum\?",
        "dram__bytes_read": r"needs a suffix, as in dram__bytes_read\.sum\.",
    }.items():
        with pytest.raises(ArgumentError, match=hint):
            nsight.check_metrics(ncu, [name])
