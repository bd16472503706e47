"""From an edit to a result, beside CuPy's RawKernel and cuda.core."""

import functools
import itertools
import time

from tests.benchmarks.harness import at_most, faster, in_jupyter, medians, run_cell, timed
from workbench import settings

# Each leaves 256 + EDIT in y[0], given 256 ones in x.
CELLS = {
    "plain kernel": """
extern "C" __global__ void k(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 256) y[i] = 256.0f * x[i] + EDIT;
}""",
    "fp16 + cooperative groups": """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
extern "C" __global__ void k(const float* x, float* y) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    float sum = cg::reduce(warp, __half2float(__float2half(x[threadIdx.x])), cg::plus<float>());
    if (threadIdx.x == 0) y[0] = 8 * sum + EDIT;
}""",
    "CUB": """
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
extern "C" __global__ void k(const float* x, float* y) {
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) y[0] = sum + EDIT;
}""",
}
# Naming libcu++ makes cooperative groups read all of their headers. This case has no target.
UNTRIMMED = "fp16 + cooperative groups + libcu++"
CELLS[UNTRIMMED] = CELLS["fp16 + cooperative groups"].replace(
    "y[0] = 8 * sum + EDIT", "cuda::atomic_ref<float>(*y).store(8 * sum + EDIT)"
)
# Each contender's cell for a source.
WAYS = {
    "guarded": lambda source: f'%%cuda --launch "k[1, 256](x, y)"\n{source}',
    "direct": lambda source: f'%%cuda --launch "k.direct[1, 256](x, y)"\n{source}',
    "CuPy": lambda source: f'cupy.RawKernel({source!r}, "k", options=("-std=c++17",))((1,), (256,), (x, y))',
    "cuda.core": lambda source: (
        f'kernel = core.Program({source!r}, code_type="c++", options=options).compile("cubin").get_kernel("k")\n'
        "core.launch(device.default_stream, core.LaunchConfig(grid=1, block=256), kernel, x.data.ptr, y.data.ptr)"
    ),
}


class Contenders:
    """Each runs as one cell that builds and launches."""

    def __init__(self):
        import cupy
        from cuda import core
        from IPython import get_ipython

        from workbench.api.environment import current_toolchain

        self.edits, self.y, device = itertools.count(1), cupy.zeros(256, "float32"), core.Device()
        device.set_current()
        includes = [str(folder) for folder in current_toolchain().include_dirs]
        options = core.ProgramOptions(std="c++17", arch=f"sm_{device.arch}", include_path=includes)
        x = cupy.ones(256, "float32")
        get_ipython().user_ns.update(x=x, y=self.y, cupy=cupy, core=core, device=device, options=options)
        run_cell("%load_ext workbench")

    def edit(self, build_and_launch, cell, number=None):
        number = number or next(self.edits)
        build_and_launch(cell.replace("EDIT", f"{number}.0f"))
        assert self.y.get()[0] == 256 + number

    def guarded(self, source):
        run_cell(WAYS["guarded"](source))

    def unchecked(self, source):
        before, settings.check_bounds = settings.check_bounds, "never"
        self.guarded(source)
        settings.check_bounds = before

    def direct(self, source):
        run_cell(WAYS["direct"](source))

    def raw_kernel(self, source):
        run_cell(WAYS["CuPy"](source))

    def cuda_core(self, source):
        run_cell(WAYS["cuda.core"](source))


def first_builds(bench, cell):
    """The times of a series of edits with no pause, from its first build on, and of a first edit after a pause."""
    series = [timed(bench.edit, bench.guarded, cell) for _ in range(4)]
    fresh = f"#define PAUSE\n{cell}"  # a macro ahead of the headers makes a new set
    time.sleep(timed(bench.edit, bench.guarded, fresh))
    return series, timed(bench.edit, bench.guarded, fresh)


def rows_for(bench, name, cell):
    plain = name == "plain kernel"
    ours = {
        "guarded": bench.guarded,
        "direct": bench.direct,
        **({"guarded, no bounds checks": bench.unchecked} if plain else {}),
    }
    ways = {**ours, "CuPy": bench.raw_kernel, "cuda.core": bench.cuda_core}
    contenders = {way: functools.partial(bench.edit, how, cell) for way, how in ways.items()}
    series, after_pause = first_builds(bench, cell)
    times = medians(contenders, 61 if plain else 5)
    peer = min(("CuPy", "cuda.core"), key=times.get)
    compare, target = (at_most, 1) if plain else (faster, None if name == UNTRIMMED else 5)
    targets = {**dict.fromkeys(ours, target), **({"guarded": 1.25} if plain else {})}
    rows = [compare(f"edit to result, {name}, {way}", times[way], peer, times[peer], targets[way]) for way in ours]
    if plain:
        unchanged = functools.partial(bench.edit, bench.guarded, cell, next(bench.edits))
        rerun = medians({"unchanged": unchanged}, 31)["unchanged"]
        return [*rows, faster("unchanged cell", rerun, "an edited one", times["guarded"], 5)]
    return [
        *rows,
        at_most(f"first build, {name}", series[0], peer, times[peer], 1.5),
        at_most("the edit right after it", series[1], peer, times[peer]),
        faster("that edit after a pause", after_pause, peer, times[peer]),
        at_most("no build of a series is slower than the peer's: the slowest", max(series), peer, times[peer], 1),
    ]


def measure():
    bench = Contenders()
    return [row for name, cell in CELLS.items() for row in rows_for(bench, name, cell)]


def run():
    return in_jupyter(__name__, "measure")
