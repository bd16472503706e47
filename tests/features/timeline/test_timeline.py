"""`WB_ZONE` and `launch.timeline`."""

import json
import subprocess

import numpy as np
import pytest

import workbench
from tests.features.timeline.recorded import on_interpreter
from workbench.features.timeline import records
from workbench.features.timeline.result import Timeline

SOURCE = """#include <cstdio>
#define PHASE "st\\"<b>öre"
__host__ __device__ float twice(float x) { WB_ZONE("twice"); return 2 * x; }
__global__ void k(float* y, int n) {
    WB_ZONE("all");
    for (int i = 0; i < n; i++) { WB_ZONE("loop"); y[threadIdx.x] = twice(y[threadIdx.x]); }
    if (threadIdx.x > 40) { WB_ZONE(PHASE); y[threadIdx.x] = 1; }
}"""
WITHOUT = (
    SOURCE.replace('WB_ZONE("twice");', "").replace('WB_ZONE("all");', "").replace('WB_ZONE("loop");', "")
).replace("WB_ZONE(PHASE);", "")


def bound(source=SOURCE):
    return workbench.compile(source)["k"][1, 64].bind(np.ones(64, np.float32), 3)


def test_a_zone_is_nothing_in_a_plain_build_and_in_an_export(tmp_path, with_nvcc):
    module = workbench.compile(SOURCE)
    assert "Kernels: 1 same." in repr(workbench.diff(module, workbench.compile(WITHOUT)))
    module.export(tmp_path / "out")
    subprocess.run(["sh", "build.sh"], cwd=tmp_path / "out", check=True, capture_output=True)


def test_a_program_may_have_zones(cell, capsys):
    cell("cuda", SOURCE + '\nint main() { printf("twice: %g", twice(21)); }')
    assert "twice: 42" in capsys.readouterr().out


def test_each_warp_records_each_visit(tmp_path):
    timeline = on_interpreter(bound())
    counts = {name: (zone.warps, zone.visits) for name, zone in timeline.zones.items()}
    assert counts == {"all": (2, 2), "loop": (2, 6), "twice": (2, 6), 'st"<b>öre': (1, 1)}
    assert 0 < timeline.zones["twice"].share < timeline.zones["loop"].share < timeline.zones["all"].share
    assert timeline.zones["all"].share == pytest.approx(1)
    assert "<b>" not in timeline._repr_html_()
    events = json.loads(timeline.save(tmp_path / "trace.json").read_text())["traceEvents"]
    assert [each["args"]["name"] for each in events if each["ph"] == "M"] == [
        "SM 0",
        "block 0, warp 0",
        "block 0, warp 1",
    ]
    assert sum(each["ph"] == "X" for each in events) == 15
    with pytest.raises(workbench.ArgumentError, match="Cannot write"):
        timeline.save(tmp_path / "absent" / "trace.json")


def test_visits_that_there_was_no_room_for_are_counted():
    assert "Only the first 3 of 15 visits are kept" in repr(on_interpreter(bound(), room=4))


def test_multiprocessors_are_put_on_one_clock_at_the_measured_rate():
    runs, kept, readings = (
        np.zeros(256, np.uint32),
        np.zeros((256, 4, 4), np.uint32),
        np.zeros((256, 2, 2), np.int64),
    )
    load = records._hash(b"load")
    # At 2 GHz. The clock of the first wraps between its zones, and the second starts 1 µs later.
    runs[[0, 7]], start = (4, 4), (1 << 32) - 1000
    kept[0], kept[7, 0] = [[1, 0, 0, 0], [start, 400, load, 0], [199_000, 400, load, 2400], [0] * 4], [1, 0, 3, 9]
    kept[7, 1] = [5000, 2000, load, 0]
    readings[0], readings[7, 0] = [[10_200, start + 400], [110_200, start + 200_400]], [12_000, 7000]
    variables = runs, kept, readings, np.uint32([0, 5])
    contents = dict(zip(records.VARIABLES, (each.tobytes() for each in variables), strict=True))
    recording = records.read_recording(contents, ['WB_ZONE("load")'], 1e9)
    expected = [(0, 0, 0, 0, 0, 0.2e-6, 0), (0, 7, 9, 3, 1e-6, 1e-6, 0), (0, 0, 0, 0, 100e-6, 0.2e-6, 1.2e-6)]
    assert np.allclose(recording.visits.tolist(), expected, atol=1e-12)
    assert recording.entered == 8
    zone = Timeline("k", recording, 1, 1).zones["load"]
    assert (zone.seconds, zone.share) == pytest.approx((0.7e-6, 1.4 / 100))


def test_a_kernel_with_no_zones_is_told_how_to_mark_them():
    with pytest.raises(workbench.ArgumentError, match=r'k has no zones. Put WB_ZONE\("name"\);'):
        bound(WITHOUT).timeline()


@pytest.mark.no_gpu
def test_the_time_of_the_cpu_is_never_shown(shell):
    shell.user_ns["launch"] = bound()
    with pytest.raises(workbench.NoDeviceError, match="A timeline needs a GPU"):
        shell.run_line_magic("cuda_timeline", "launch")


@pytest.mark.gpu
def test_shares_agree_with_clock64():
    module = workbench.compile("""
        __device__ long long spin(int cycles) { long long start = clock64(); while (clock64() - start < cycles) {}
            return clock64() - start; }
        __global__ void k(long long* spent) {
            for (int i = 0; i < 300; i++) {
                { WB_ZONE("short"); long long own = spin(10000); if (!(threadIdx.x + blockIdx.x)) spent[0] += own; }
                { WB_ZONE("long"); long long own = spin(30000); if (!(threadIdx.x + blockIdx.x)) spent[1] += own; }
            }
        }""")
    launch = module["k"][64, 128].bind(spent := np.zeros(2, np.int64))
    timeline = launch.timeline()
    launch()
    assert timeline.zones["short"].visits == 64 * 4 * 300
    assert timeline.zones["long"].share == pytest.approx(spent[1] / spent.sum(), abs=0.03)
    assert sum(zone.seconds for zone in timeline.zones.values()) == pytest.approx(launch.time().median, rel=0.1)
    assert abs(timeline.overhead) < 0.1
