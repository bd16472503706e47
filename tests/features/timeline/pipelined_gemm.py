"""Launches pipelined_gemm.cu, which the timeline's test and its benchmark share."""

from pathlib import Path

import numpy as np

import workbench

ZONES = ("wait for a tile", "multiply", "store", "wait for room", "load")


def bound(n, width, *options):
    module = workbench.compile(Path(__file__).with_suffix(".cu"), arch="sm_90a", options=[f"-DWIDTH={width}", *options])
    a, b = np.random.default_rng(0).integers(-2, 3, (2, n, n)).astype(np.float16)
    maps = (workbench.TensorMap(each, (rows, 64), swizzle=128) for each, rows in ((a, 128), (b, width)))
    spent = np.zeros((n // 128, n // width, 9, len(ZONES) + 1), np.int64)
    launch = module["gemm"][(n // width, n // 128), 288, 4 * 128 * (128 + width) + 1024]
    return launch.bind(*maps, np.zeros((n, n), np.float32), n, spent)


def shares_by_hand(n, width):
    """Each zone's part of the time of the warps that enter it."""
    (launch := bound(n, width, "-DBY_HAND"))()
    a, b, c, _, spent = launch.arguments
    np.testing.assert_array_equal(c[:8], a.array[:8].astype(np.float32) @ b.array.astype(np.float32).T)
    warps = spent.reshape(-1, len(ZONES) + 1)
    return {name: warps[:, zone].sum() / warps[warps[:, zone] > 0, -1].sum() for zone, name in enumerate(ZONES)}
