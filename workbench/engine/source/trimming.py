"""NVIDIA's switches that keep its headers from reading what a source does not use.

NVRTC walks all that a precompiled header holds, in every build, so a smaller one is the only way to a faster edit.
A switch is set only where the kernels come out the same without it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.engine.source.unit import Unit


@dataclass(frozen=True)
class _Switch:
    macro: str
    for_headers: tuple[str, ...]  # how their names start
    unless: re.Pattern[str]  # is found in the code, in its headers' names or in the instances to build


_SWITCHES = (
    # Cooperative groups then use traits and functors of their own in place of libcu++'s. Those count fewer types as
    # integers, and take their operands by value, which changes the code for a struct with its own operators.
    # In CUDA 13.0, memcpy_async also works out its addresses with other instructions.
    _Switch(
        "_CG_LIMIT_INCLUDED_DEPENDENCIES",
        ("cooperative_groups",),
        re.compile(
            r"\bcuda\s*(::|/)|namespace\s+cuda\b|_CG_|CCCL|LIBCUDACXX|memcpy_async(?!\.h)"
            r"|\b(signed|int(_[a-z]+)?8_t|char[1-4]|char\d+_t|wchar_t)\b|int128|\boperator\b(?!\s*[(\[])"
        ),
    ),
    # This one takes out bfloat16 and the smaller floats too. CUDA 13.5's <cuda/barrier> does not compile with it.
    _Switch(
        "CCCL_DISABLE_FP16_SUPPORT",
        ("cub/",),
        re.compile(r"(?i:half|bfloat|(?<![a-z])(bf16|fp(16|8|6|4)))|\bw?mma\b|cublas|\bcuda/(?!std/)|CCCL|LIBCUDACXX"),
    ),
)


def trimming_macros(unit: Unit, names: Sequence[str]) -> list[str]:
    """Sources that are linked must agree on their headers, and with -G a header's functions show in the code."""
    if unit.request.product != "cubin" or unit.options.debug or not unit.headers.complete:
        return []
    included = unit.headers.external
    switches = [switch for switch in _SWITCHES if any(name.startswith(switch.for_headers) for name in included)]
    if not switches:
        return []
    text = "\n".join([unit.all_code, *included, *names])
    return [f"-D{switch.macro}" for switch in switches if not switch.unless.search(text)]
