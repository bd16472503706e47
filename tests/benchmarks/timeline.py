"""A timeline of a matmul with TMA, wgmma, and producer and consumer warps, beside hand-written clock64."""

from tests.benchmarks.harness import Row, duration
from tests.features.timeline.pipelined_gemm import bound, shares_by_hand
from workbench.runtime.gpu import devices, driver

N = 4096


def run():
    if driver.absence() or devices.device().arch.number != 90:
        return [Row("a timeline", "needs a Hopper GPU")]
    launch = bound(N)
    timeline, seconds = launch.timeline(), launch.time(cold=False).median
    rows = [
        Row("the plain matmul", duration(seconds), result=f"{2 * N**3 / seconds / 1e12:.0f} TFLOP/s"),
        Row("the overhead of its zones", f"{timeline.overhead:.1%}", "", "", "at most 10%", timeline.overhead <= 0.1),
    ]
    for name, theirs in shares_by_hand(N).items():
        ours = timeline.zones[name].share
        shown = f"{ours:.1%}", f"{theirs:.1%} (clock64)", f"{100 * (ours - theirs):+.1f} points"
        rows.append(Row(f'the share of "{name}"', *shown, "within 10 points", abs(ours - theirs) <= 0.1))
    return rows
