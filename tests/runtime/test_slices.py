import struct

import numpy as np
import pytest

import workbench
from tests.binary_samples import saxpy_bundle
from workbench import ArgumentError, Slice
from workbench.runtime.arguments.packing import pack
from workbench.runtime.arguments.quick_packing import quick_packer

SOURCE = """
struct Pair { float* data; size_t length; };
__global__ void vectors(float4* x, size_t length) {}
__global__ void narrow(float* x, int length) {}
__global__ void scalar(double x, size_t length) {}
__global__ void nested(Pair pair) {}
template <class T> __global__ void later(float* x, size_t length, T* out, float* y) {}
"""
FLOATS = np.zeros(12, np.float32)


def packed(kernel, *values):
    return pack(kernel._resolved, values)


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
def test_a_slice_fills_an_address_and_a_count(kind):
    arguments = packed(workbench.load(saxpy_bundle(kind), arch=90)["saxpy"], 2.0, Slice(FLOATS[:0]), Slice(FLOATS))
    for each in (arguments, arguments.refreshed()):
        assert struct.unpack("<f4xQQQQ", each.data) == (2.0, 0, 0, 0, 12)
        assert [(reference.offset, reference.view.size) for reference in each.references] == [(8, 0), (24, 12)]


def test_the_quick_packer_leaves_slices_to_the_full_path():
    assert quick_packer(workbench.compile(SOURCE)["vectors"]._resolved, [Slice(FLOATS)], 0) is None


def test_the_count_is_in_the_pointers_elements_and_follows_the_array():
    array = np.zeros((3, 4), np.float32)
    arguments = packed(workbench.compile(SOURCE)["vectors"], Slice(array))
    array.resize((5, 4), refcheck=False)
    assert [each.data[8] for each in (arguments, arguments.refreshed())] == [3, 5]


def test_a_template_is_deduced_from_the_right_array_after_a_slice():
    launch = workbench.compile(SOURCE)["later"][1, 1].bind(Slice(FLOATS), np.zeros(1, np.int32), FLOATS)
    assert launch.kernel.name == "later<int>"


@pytest.mark.parametrize(
    ("name", "values", "complaint"),
    [
        (
            "narrow",
            [Slice(FLOATS)],
            "a pointer and a 64-bit count, but these parameters are `float\\* x` and `int length`",
        ),
        ("scalar", [Slice(FLOATS)], "a pointer and a 64-bit count"),
        ("vectors", [Slice(FLOATS), 3], "takes 2 arguments, and got 3, with each Slice as two"),
        ("vectors", [Slice(np.zeros(4))], "float64"),
        ("nested", [(Slice(FLOATS), 12)], "fills two kernel parameters"),
    ],
)
def test_a_slice_in_the_wrong_place(name, values, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        packed(workbench.compile(SOURCE)[name], *values)


@pytest.mark.parametrize(("value", "complaint"), [(FLOATS[::2], "contiguous"), ([1.0], "takes an array")])
def test_what_cannot_be_a_slice(value, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        Slice(value)
