import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gantry

VALUES = np.random.default_rng(3).integers(-9, 10, (4, 6)).astype("i4")


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("op", ["sum", "prod", "min", "max", "argmin", "argmax"])
def test_numpys_functions_give_numpys_results(gpu, op, axis):
    function = getattr(np, op)
    x = gpu.put(VALUES)
    for view in (lambda a: a, lambda a: a[::-1, ::-1], lambda a: a[1:].reshape(2, 9)):
        assert_array_equal(function(view(x), axis), function(view(VALUES), axis), strict=True)


def test_several_operators_give_a_tuple(gpu):
    x = gpu.put([3, 12, 5], "u1")
    assert x.reduce(["xor", "argmax"]) == (10, gantry.Extremum(position=1, value=12))
    assert x.reduce(["and"]) == (0,)
    assert type(x.reduce("or")) is np.uint8


def test_an_exact_sum(gpu):
    assert gpu.put([1e30, 1, -1e30], "f4").sum(determinism="gpu_to_gpu") == 1


def test_each_option_arrives(gpu):
    x = gpu.put([3, np.nan, -4], "f2")
    assert np.isnan(x.sum())
    assert repr(x.sum(skip_nan=True, map="square", initial=0.5, dtype="f8")) == "np.float64(25.5)"
    assert x.max(skip_nan=True, map="abs", tune={"block": 64, "grid": 2}) == 4
    with pytest.raises(gantry.InvalidError, match="block"):
        x.sum(tune={"block": 33})


def test_extremes_keep_their_dtype(gpu):
    assert gpu.put([1, 2**64 - 1], "u8").max() == 2**64 - 1
    largest = gpu.put([1, 2.5], "bfloat16").max()
    assert (largest, largest.dtype.name) == (2.5, "bfloat16")


def test_segments(gpu):
    x, offsets = gpu.put([5, 1, 2, 9, 3]), gpu.put([0, 2, 5])
    sums, (positions, values) = x.reduce(["sum", "argmax"], segments=offsets)
    assert_array_equal([sums, positions, values], [[6, 14], [0, 3], [5, 9]])


def test_results_and_scratch_in_buffers(gpu):
    x, totals = gpu.put(np.ones(1 << 16, "f4")), gpu.zeros(2, "f4")
    plan = gpu.plan(gantry.Reduce(x, "sum", tune={"grid": 4}))
    assert (plan["result_bytes"], plan["results"][0]["dtype"]) == (4, "float32")
    scratch, out = gpu.zeros(plan["scratch_bytes"], "u1"), totals[1:]
    assert x.sum(out=out, scratch=scratch, tune={"grid": 4}) is out
    assert_array_equal(totals.get(), [0, 1 << 16])
    with pytest.raises(gantry.InvalidError, match="scratch"):
        x.sum(scratch=scratch[:1], tune={"grid": 4})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.reduce("mean"), ValueError, "'mean', and must be one of 'sum'"),
        (lambda x: x.reduce([]), ValueError, "1 to 16 operators, not 0"),
        (lambda x: x.reduce(["sum"] * 17), ValueError, "not 17"),
        (lambda x: x.sum(determinism="yes"), ValueError, "gpu_to_gpu"),
        (lambda x: x.sum(tune={"blocks": 1}), ValueError, "'blocks'"),
        (lambda x: x.sum(axis=(0, 1)), TypeError, "axis takes"),
        (lambda x: x.sum(axis=2), gantry.InvalidError, "axis"),
        (lambda x: x.sum(segments=[0, 1]), TypeError, "segments must be a gantry.Buffer"),
        (lambda x: x.argmax(out=x), TypeError, "reduce"),
        (lambda x: x[:0].min(), gantry.InvalidError, "empty"),
        (lambda x: gantry.Reduce(x.reshape(6, 4), "sum", axis=0), ValueError, "copy"),
    ],
)
def test_refusals(gpu, call, error, words):
    with pytest.raises(error, match=words):
        call(gpu.put(VALUES))
