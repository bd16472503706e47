"""A profile beside Nsight Compute's: the time from the call to the result, and whether their figures agree."""

import tempfile
from pathlib import Path

import numpy as np

import workbench
from tests.benchmarks.cpu import cases
from tests.benchmarks.harness import Row, at_most, duration, faster, medians, timed
from tests.features.profiling.samples import SOURCE
from workbench.api.environment import current_toolchain
from workbench.api.launches.launch import call_of
from workbench.features.profiling.targets import of_launch
from workbench.runtime.cupti.instruction_counts import NAMES
from workbench.runtime.gpu import driver

ROUNDS = 3


def by_nsight(launch):
    """CUPTI lacks this metric, which sends the whole profile to ncu."""
    return launch.profile(metrics="device__attribute_warp_size")


def time_rows(ncu):
    arrays = np.random.default_rng(0).random((2, 2048, 2048), np.float32)
    # Each profile gets a cubin of its own, so that it pays for its disassembly.
    modules = [workbench.compile("\n" * shift + SOURCE) for shift in range(2 * ROUNDS + 2)]
    launches = [module["transpose"][(64, 256), (32, 8)].bind(*arrays, 2048) for module in modules]
    fresh, profiles = iter(launches), []

    def ours(analyses):
        profiles.append(next(fresh).profile(analyses))
        assert profiles[-1].kernels and profiles[-1].findings, profiles[-1]

    def full():
        with tempfile.TemporaryDirectory() as folder:
            command = [str(ncu), "--set", "full", "--clock-control", "none", "--export", f"{folder}/full"]
            output = of_launch(call_of(launches[0])).run(command, None)
            assert "==PROF== Report" in output and "==ERROR==" not in output, output

    first, theirs = timed(ours, None), timed(by_nsight, next(fresh))
    times = medians({"one": lambda: ours("use_shared"), "all": lambda: ours(None), "full": full}, ROUNDS)
    return [
        faster("a profile for one analysis", times["one"], "ncu --set full", times["full"], 10),
        faster("a profile for every analysis", times["all"], "ncu --set full", times["full"], 5),
        *(Row(f"of which {part}", duration(seconds)) for part, seconds in profiles[-1].timings.items()),
        at_most("the first of a process", first, "the same counters through ncu", theirs, 1),
    ]


def agreement_rows():
    module = workbench.compile(Path(__file__).with_name("cpu_kernels.cu").read_text())
    for name, (grid, block, arrays, n) in cases(scale=4).items():
        launch = module[name][grid, block].bind(*arrays, n)
        ours, theirs = launch.profile().kernels[0], by_nsight(launch).kernels[0]
        unequal = {
            count: (ours.counters[count], theirs.counters.get(count, 0))
            for count in NAMES.values()
            if ours.counters[count] != theirs.counters.get(count, 0)
        }
        points = 100 * max(abs(share - theirs.throughput[unit]) for unit, share in ours.throughput.items())
        lines = [kernel.stalled_lines[0].line for kernel in (ours, theirs)]
        result = f"{unequal or 'equal counts'}, throughputs within {points:.1f} points"
        met = not unequal and points <= 5 and lines[0] == lines[1]
        yield Row(name, f"most stalls at line {lines[0]}", f"line {lines[1]} (ncu)", result, "the same, within 5", met)


def run():
    ncu = current_toolchain().find("ncu")
    if driver.absence() or not ncu:
        return [Row("a profile", "needs a GPU and Nsight Compute")]
    return [*time_rows(ncu), *agreement_rows()]
