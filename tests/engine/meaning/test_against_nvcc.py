"""A source has the values and the types that plain nvcc gives it."""

import itertools
from collections import Counter

import pytest

import workbench
from tests.engine.meaning.differential import run_series
from tests.engine.meaning.plain_nvcc import C_HEADERS, PROBES, includes, ptx_of, values_in, vocabulary

pytestmark = pytest.mark.usefixtures("with_nvcc")

UNARY = """abs acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 exp10 expm1 fabs floor ilogb
isfinite isinf isnan lgamma llrint llround log log10 log1p log2 logb lrint lround nearbyint rint round rsqrt signbit
sin sinh sinpi sqrt tan tanh tgamma trunc normcdf erfinv"""
BINARY = "atan2 copysign fdim fmax fmin fmod hypot ldexp max min nextafter pow remainder scalbn scalbln"


def compare(source, labels):
    """Each label, with the fast route's value and nvcc's."""
    module = workbench.compile(source, arch=90)
    assert module._compiled.build.output.compiler == "nvrtc" and not module._compiled.build.output.notices
    (ours,), (theirs,) = values_in(module.ptx).values(), values_in(ptx_of(source)).values()
    return list(zip(labels, ours, theirs, strict=True))


# Most draws depend on the host's headers. Seed 10 starts with an option that only nvcc takes, on any host.
@pytest.mark.parametrize("seeds", [(3, 10), pytest.param((0, 1, 2, 4), marks=pytest.mark.long)])
def test_generated_projects(seeds):
    results = [run_series(seed, length=8) for seed in seeds]
    counts = sum((counts for counts, _ in results), Counter())
    assert [difference for _, differences in results for difference in differences] == []
    assert counts["cases"] > 25 * len(seeds) / 4 and counts["cold nvrtc"] and counts["cold nvcc"] and counts["cached"]


@pytest.mark.parametrize("libraries", ["", "cuda/std/cstdint cuda/std/climits cuda/std/cfloat cuda/std/cstddef"])
def test_every_constant_and_integer_type_of_the_c_headers(libraries):
    _, integers, reals, types = vocabulary()
    integers, reals = ([name for name in names if name[0] != "_"] for names in (integers, reals))
    integers += ["INT64_C(1)", "UINT8_C(1)", "UINT32_C(1)", "UINTMAX_C(1)", "sizeof(NULL)", "sizeof(PRId64)"]
    probes = [*(f"BITS({name})" for name in integers), *(f"VALUE({name})" for name in integers + reals)]
    labels = [*(probe for probe in probes for _ in range(2)), *types]
    probes += [f"TYPE({name})" for name in types]
    source = includes([*libraries.split(), *C_HEADERS.split()]) + PROBES
    compared = compare(source + f"__device__ double probed[] = {{{', '.join(probes)}}};", labels)
    assert len(compared) > 1500 and [row for row in compared if row[1] != row[2]] == []


@pytest.mark.parametrize("scope", ["", "std::"])
def test_every_overload_of_the_math_functions(scope):
    types = ("float", "double", "int", "short", "unsigned", "long", "bool")
    counts = dict.fromkeys(UNARY.split(), 1) | dict.fromkeys(BINARY.split(), 2) | {"fma": 3}
    source, probes = includes(["cmath", "cstdlib"]) + PROBES, []
    for name, count in counts.items():
        if scope and name in ("exp10", "rsqrt", "sinpi", "normcdf", "erfinv", "min", "max", "scalbln"):
            continue
        source += f"template <class... A> __device__ auto of_{name}(int) -> Kind<decltype({scope}{name}(A()...))>;\n"
        source += f"template <class... A> __device__ Kind<void> of_{name}(...);\n"
        probes += [
            f"decltype(of_{name}<{', '.join(each)}>(0))::code" for each in itertools.product(types, repeat=count)
        ]
    compared = compare(source + f"__device__ double probed[] = {{{', '.join(probes)}}};", probes)
    # A call that NVRTC refuses goes to nvcc.
    accepted = [row for row in compared if "99.0" not in row]
    assert len(accepted) > 700 and [row for row in accepted if row[1] != row[2]] == []
