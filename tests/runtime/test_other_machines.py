"""Decisions that depend on a machine that the tests may never see."""

import pytest

from workbench.features.profiling import figures
from workbench.formats.arch import Arch
from workbench.runtime.cupti import library as cupti
from workbench.runtime.cupti.activity import Activity
from workbench.runtime.executors.sharing import can_share
from workbench.runtime.executors.worker import Worker
from workbench.runtime.gpu import devices
from workbench.runtime.gpu.driver import DriverError
from workbench.runtime.sanitizer import sanitizer_command
from workbench.runtime.timing import sampling
from workbench.runtime.timing.sampling import MARK

SERVICE = """
from workbench.runtime.gpu.driver import DriverError
class Failing:
    def __init__(self, uuid, window): pass
    def fail(self, status): raise DriverError("cuLaunchKernelEx", status)
"""


def test_arrays_are_not_exported_under_wsl():
    assert not can_share("5.15.167.4-microsoft-standard-WSL2") and can_share("6.8.0-45-generic")


@pytest.mark.parametrize(("status", "replaced"), [(999, True), (226, True), (810, True), (911, True), (2, False)])
def test_a_worker_is_stopped_after_any_error_that_may_last(tmp_path, monkeypatch, status, replaced):
    (tmp_path / "failing.py").write_text(SERVICE)
    monkeypatch.syspath_prepend(tmp_path)
    with Worker("", "failing:Failing") as worker:
        with pytest.raises(DriverError):
            worker.request("fail", status)
        assert worker.stopped == replaced


@pytest.mark.parametrize("help_text", ["--strip-paths arg", "--show-backtrace arg"])
def test_the_sanitizer_gets_only_options_that_it_has(tmp_path, help_text):
    (program := tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\necho '{help_text}'")
    program.chmod(0o755)
    assert ("--strip-paths=no" in sanitizer_command(program, "memcheck", 0)) == ("strip" in help_text)


def test_cupti_suits_the_driver():
    both = ["/nvidia/cu13/lib/libcupti.so.13", "/nvidia/cuda_cupti/lib/libcupti.so.12"]
    assert (cupti.suitable(both, 13), cupti.suitable(both, 12), cupti.suitable(both[:1], 12)) == (*both, None)


def test_timestamps_that_are_not_nanoseconds():
    host = [0, 20_000_000, 40_100_000, 90_000_000]  # the last reading was late
    assert sampling.nanoseconds_per_tick([0, 20_000_000, 40_000_000, 60_000_000], host) == 1
    assert sampling.nanoseconds_per_tick([0, 50_000_000, 100_000_000, 150_000_000], host) == pytest.approx(0.4, 0.01)


def test_streams_are_counted_within_a_repeat():
    def activities(*streams):
        return [Activity(at, at + 1, b"k" if stream else MARK, stream) for at, stream in enumerate(streams)]

    assert sampling.streams_in(activities(0, 7, 7, 0, 0, 8, 0)) == 1
    assert sampling.streams_in(activities(0, 7, 8, 0)) == 2


def test_an_integrated_gpu_has_no_memory_peak():
    assert devices.bandwidth(5_001_000, 256, False) == pytest.approx(320e9, 0.01)  # a T4
    assert devices.bandwidth(1_300_000, 128, True) is None


def test_the_roofline_counts_paired_instructions():
    counters = (*figures.ROOFLINE, *figures.roofline_counters(Arch(100), with_tensor_cores=False))
    totals = dict.fromkeys(counters, 0.0) | dict.fromkeys(figures.ROOFLINE[:4], 1.0)
    for name, value in {"fadd2": 1, "fmul2": 10, "ffma2": 100, "ffma": 1000}.items():
        totals |= {counter: value for counter in totals if f"_{name}_" in counter}
    (work,) = figures.roofline_of(totals).work
    assert (work.precision, work.rate) == ("FP32", 2422)
