"""A timeline of a matmul with TMA, wgmma, and producer and consumer warps, beside hand-written clock64."""

from tests.benchmarks.harness import Row, duration
from tests.features.timeline.pipelined_gemm import bound, shares_by_hand
from workbench.runtime.gpu import devices, driver

N = 4096


def rows_for(width):
    launch = bound(N, width)
    timeline, seconds = launch.timeline(), launch.time(cold=False).median
    by_hand = bound(N, width, "-DBY_HAND").time(cold=False).median / seconds - 1
    overheads = f"{timeline.overhead:.1%}", f"{by_hand:.1%} (clock64)"
    yield Row(f"tiles of 128 x {width}", duration(seconds), result=f"{2 * N**3 / seconds / 1e12:.0f} TFLOP/s")
    yield Row("the overhead of its zones", *overheads, "", "at most 10%", timeline.overhead <= 0.1)
    for name, theirs in shares_by_hand(N, width).items():
        ours = timeline.zones[name].share
        shown = f"{ours:.1%}", f"{theirs:.1%} (clock64)", f"{100 * (ours - theirs):+.1f} points"
        yield Row(f'the share of "{name}"', *shown, "within 10 points", abs(ours - theirs) <= 0.1)


def run():
    if driver.absence() or devices.device().arch.number != 90:
        return [Row("a timeline", "needs a Hopper GPU")]
    return [*rows_for(256), *rows_for(128)]
