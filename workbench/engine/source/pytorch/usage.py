"""Whether a source uses PyTorch's C++ API, and the headers and options that it is then built with."""

from __future__ import annotations

import re
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.engine.source.headers import Headers
from workbench.engine.source.options import Options
from workbench.engine.source.pytorch import operators
from workbench.engine.source.pytorch.installation import Installation, installed
from workbench.formats.cpp.cuda_source import Scan

OWN_HEADERS = Path(__file__).parent / "include"
FOLDER, PRELUDE = "pytorch", "workbench_prelude.h"  # beside the staged source
HALF_MACROS = tuple(
    f"__CUDA_NO_{name}__" for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
)

HINT = re.compile(r"torch|TORCH|ATen|c10|at\s*::|(?i:pybind11)")  # a quick test, which every use passes
_HEADER = re.compile(r"(torch|ATen|c10|pybind11)/")
_USE = re.compile(r"(?<![\w:])(?:::)?(?:torch|at|c10)\s*::|\b(?:TORCH_CHECK|TORCH_LIBRARY\w*|PYBIND11_MODULE)\s*\(")
_OWN_STANDIN = re.compile(
    r"\b(?:namespace|struct|class)\s+(?:torch|at|c10)\b|#\s*define\s+(?:TORCH_CHECK|TORCH_LIBRARY|PYBIND11_MODULE)"
)
# Our header has what sources use of these.
_REPLACED = re.compile(
    r"""( torch/(extension|types|all|torch|library|script|cuda)
        | ATen/(ATen|Tensor|core/Tensor|Dispatch|Functions|Operators|AccumulateType|OpMathType|DeviceGuard|ops/\w+)
        | ATen/cuda/(CUDAContext|CUDAContextLight|Exceptions) | c10/cuda/CUDA(Guard|Stream|Exception|Functions)
        | c10/core/(ScalarType|Scalar|DeviceGuard) | c10/util/(Optional|Exception|ArrayRef)
        | pybind11/(pybind11|stl) )\.h""",
    re.VERBOSE,
)
# These of PyTorch's own are small, and need none that ours replaces.
_STANDALONE = re.compile(
    r"(c10/util/(Half|BFloat16|BFloat16-math|Float8_\w+|irange)|c10/macros/Macros|torch/version)\.h"
)
_THREADS = re.compile(r"#\s*pragma\s+omp|\bstd::(?:j?thread|async)\b|\bpthread_create\b")
# PyTorch's headers bring in all of these. Each costs time, so ours does only if the source has a word that needs it.
_IMPLIED = (
    (r"(?i)(?<![a-z])(?:half|b?float16|bf16)|REDUCED_FLOAT|DISPATCH.*_AND|__h[a-z]|\bh2?(?:exp|log|r?sqrt|rcp|sin|cos)",
     "c10/util/Half.h c10/util/BFloat16.h"),
    (r"(?<!k)Float8_|DISPATCH.*_AND(?s:.*)Float8_", "c10/util/Float8_e4m3fn.h c10/util/Float8_e5m2.h"),
    (r"\bstd\b(?!::(?:min|max|abs|sqrt|exp|ceil|vector|tuple|optional)\b)|\b(?:str|msg)\b", "stdexcept string"),
    (r"\b(?:FLT|L?DBL)_[A-Z]", "cfloat"),
    (r"\berrno\b|\bE(?:DOM|RANGE|INVAL|NOMEM)\b", "cerrno"),
    (r"\bPRI[diouxX]|\bstrto[iu]max\b", "cinttypes"),
    (r"\bva_(?:list|start)\b", "cstdarg"),
    (r"\b(?:is(?:al(?:num|pha)|x?digit|space|upper|lower|print|punct)|to(?:upper|lower))\b", "cctype"),
    (r"\b(?:time|clock_gettime|strftime|nanosleep)\s*\(|\bCLOCKS_PER_SEC\b", "ctime"),
    (r"\bgettimeofday\b", "sys/time.h"),
    (r"\b(?:u?sleep|getpid|sysconf)\s*\(", "unistd.h"),
    (r"\bpthread_", "pthread.h"),
    (r"\birange\b", "c10/util/irange.h"),
    (r"\bTORCH_VERSION", "torch/version.h"),
    (r"\bcu[A-Z]|\bCU[a-z_]|\bCUDA_(?:VERSION|SUCCESS|ERROR_)", "cuda.h"),
    (
        r"using\s+namespace\s+std|\bstd::(?!(?:vector|string|tuple|make_tuple|get|tie|pair|make_pair|optional|nullopt"
        r"|array|min|max|swap|move|numeric_limits|runtime_error|invalid_argument|to_string|is_same|is_same_v|abs|sqrt"
        r"|exp|log|pow|tanh|ceil|floor|size_t|u?int\d+_t|printf|memcpy|memset)\b)",
        "algorithm atomic bitset chrono complex condition_variable deque forward_list functional iomanip iostream "
        "iterator list map memory mutex numeric queue set shared_mutex sstream stack thread typeindex unordered_map "
        "unordered_set valarray variant",
    ),
)  # fmt: skip


@dataclass(frozen=True)
class PyTorch:
    installation: Installation
    why_real: str  # why it needs PyTorch's own headers, in words that follow "because"; empty for ours
    code: str = field(repr=False)  # of the source and its headers
    included: frozenset[str] = field(repr=False)  # PyTorch's headers that those name

    @property
    def include_dirs(self) -> list[Path]:
        python = [Path(sysconfig.get_path("include"))] if self.why_real else []
        return [OWN_HEADERS, *self.installation.include_dirs, *python]

    def files(self, on_device: bool) -> dict[str, str]:
        """The texts of the headers in `FOLDER`, which is searched first. `PRELUDE` goes before the source."""
        if self.why_real:
            # pybind11 doubles the time, and load_inline's CUDA source does not get it.
            binds = not on_device or re.search(r"PYBIND11_MODULE|\b(?:py|pybind11)::", self.code)
            names = ["torch/extension.h" if binds else "torch/types.h", *["cuda.h"] * on_device]
            return {PRELUDE: _includes([*names, "workbench/replaceable.h"])}
        calls = re.findall(r"(\.|->)?\s*\b(\w+)\s*\(", self.code)
        declared = operators.declare(
            self.installation,
            {name for mark, name in calls if mark},
            {name for mark, name in calls if not mark},
        )
        names = [name for pattern, names in _IMPLIED if re.search(pattern, self.code) for name in names.split()]
        if on_device and re.search(r"\bthrust::complex\b|\bcuda::std::", self.code):  # c10::complex brings these in
            names.append("thrust/complex.h")
        names += ["cuda_runtime_api.h"] * any("/cuda/" in name for name in self.included)
        return {
            **dict.fromkeys(filter(_REPLACED.fullmatch, self.included), ""),
            PRELUDE: _includes([*names, "workbench/small_api.h"]),
            "workbench_methods.h": declared.methods,
            "workbench_operators.h": declared.definitions,
        }

    def options(self, own: Options) -> Options:
        """With what PyTorch adds to each extension's. The user's own come later, and so prevail."""
        macros = [*(f"-D{name}" for name in HALF_MACROS), "-DTORCH_EXTENSION_NAME=extension"]
        named = {macro[2:].partition("=")[0] for macro in own.macros}
        macros = [macro for macro in macros if macro[2:].partition("=")[0] not in named]
        others = [] if any(each.startswith("-std=") for each in own.others) else [self.installation.standard]
        others += [each for each in ["--expt-relaxed-constexpr"] if each not in own.others]
        return replace(own, macros=(*macros, *own.macros), others=(*others, *own.others))


def is_used(source: Scan, scans: Sequence[Scan], headers: Headers, options: Options) -> bool:
    """Whether it surely is. A use under an #if or in a header shows only when a build without PyTorch fails."""
    if any(map(_HEADER.match, headers.paths)):  # the user's own -I leads to a copy
        return False
    if any(map(_HEADER.match, options.pre_includes)):
        return True
    if not any(map(_HEADER.match, headers.external)) and not _USE.search(source.code):
        return False
    for text, is_include in _unconditional(source):
        if _HEADER.match(text) if is_include else _USE.search(text):
            return is_include or not any(_OWN_STANDIN.search(each.code) for each in scans)
    return False


def pytorch_for(code: str, headers: Headers, why_real: str = "") -> PyTorch:
    included = frozenset(filter(_HEADER.match, headers.external))
    others = sorted(name for name in included if not _REPLACED.fullmatch(name) and not _STANDALONE.fullmatch(name))
    if not why_real and (others or "Python.h" in headers.external):
        why_real = f"it includes <{[*others, 'Python.h'][0]}>"
    if not why_real and (threads := _THREADS.search(code)):  # our tensors call Python, which only one thread may
        why_real = f"it starts threads with {' '.join(threads[0].split())}"
    return PyTorch(installed(), why_real, code, included)


def _unconditional(source: Scan) -> Iterator[tuple[str, bool]]:
    """Each stretch of code and each included name that no #if encloses, and whether it is such a name."""
    depth = position = 0
    for directive in source.directives:
        if not depth:
            yield source.code[position : directive.start], False
            if directive.name == "include":
                yield directive.argument[1:], True
        depth += directive.name.startswith("if") - (directive.name == "endif")
        position = directive.end
    yield source.code[position:], False


def _includes(names: Sequence[str]) -> str:
    return "".join(f"#include <{name}>\n" for name in names)
