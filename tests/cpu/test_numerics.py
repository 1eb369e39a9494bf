"""Accuracy where kernels could quietly lose it: special values, rounding, long sums."""

import ml_dtypes
import numpy as np
import pytest
from harness import RUNNABLE, assert_close, isolated_threads, kernels

import oarlock as paddle
from oarlock._core.primitive import PRIMITIVES
from oarlock._core.state import using
from oarlock._core.tensor import wrap
from oarlock._ir.reference import REFERENCE
from oarlock._primitives.random import threefry

F = paddle.nn.functional
SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, 1e-45, 65520])


@pytest.fixture(params=RUNNABLE)
def on_target(request):
    with kernels(request.param):
        yield


def floats_of_every_size():
    bits = np.arange(0, 2**32, 8191, dtype=np.uint64).astype(np.uint32)
    return np.concatenate(
        [bits.view(np.float32), SPECIAL, 1 - np.float32(2) ** -np.arange(25, dtype="f")]
    )


def doubles_of_every_size():
    rng = np.random.default_rng(0)
    bits = np.arange(0, 2**64 - 2**50, 2**50 + 12345, dtype=np.uint64)
    moderate = rng.standard_normal(40_000) * 10 ** rng.uniform(-2, 3, 40_000)
    ends = [709.78, 709.79, 710.47, 710.48, -745.1, 5e-324, *SPECIAL]
    near_one = 1 + np.outer([1, -1], 2.0 ** -np.arange(54)).ravel()
    return np.concatenate([bits.view(np.float64), moderate, ends, near_one])


def assert_within_ulps(actual, exact, most):
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        errors = np.abs(actual - exact) / np.spacing(np.abs(rounded))
    finite, zero = np.abs(rounded) < np.finfo(actual.dtype).max, exact == 0
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(exact[zero]))
    assert errors[finite].max() <= most


FUNCTIONS = """exp expm1 log log1p sigmoid erf erfinv sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh"""


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_functions_are_within_five_units_in_the_last_place(on_target, name, dtype):
    x = floats_of_every_size() if dtype == "float32" else doubles_of_every_size()
    x = np.concatenate([x, (np.pi / 2 * np.arange(1, 10**6, 97)).astype(dtype)])
    with np.errstate(all="ignore"):
        x = x[x != 0] if name == "erfinv" else x  # SciPy loses the sign of zero.
        exact = PRIMITIVES[name].reference(x.astype(np.float64))
    assert_within_ulps(PRIMITIVES[name](wrap(x))._array(), exact, 5)


@pytest.mark.parametrize(("name", "most"), [("pow", 1), ("atan2", 4)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_two_are_accurate_in_every_corner(on_target, name, most, dtype):
    rng, corners = np.random.default_rng(0), [*SPECIAL, 2, -2, 3, -3, 0.5, -0.5, 2**23 + 1, 3e38]
    x, y = (each.ravel() for each in np.meshgrid(corners, corners))
    base = np.exp(rng.standard_normal(50_000) * 10 ** rng.uniform(-6, 1, 50_000))
    x = np.concatenate([x, base, -base]).astype(dtype)
    exponent = rng.uniform(-110, 95, 50_000) / np.log(base)
    y = np.concatenate([y, exponent, exponent.round()]).astype(dtype)
    with np.errstate(all="ignore"):
        exact = PRIMITIVES[name].reference(x.astype(np.float64), y.astype(np.float64))
    assert_within_ulps(PRIMITIVES[name](wrap(x), wrap(y))._array(), exact, most)


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_conversions_are_exact(on_target, narrow):
    every = np.arange(2**16, dtype=np.uint16).view(narrow)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        x = np.concatenate(
            [floats_of_every_size(), wide, wide[1:] / 2 + wide[:-1] / 2]
        )  # And ties.
        expected = x.astype(narrow).astype(np.float32)
        rounded = wrap(x).astype(np.dtype(narrow))._array().astype(np.float32)
    np.testing.assert_array_equal(wrap(every).astype("float32").numpy(), wide)
    np.testing.assert_array_equal(rounded, expected)


def test_float64_rounds_to_float16_once(on_target):
    just_above_a_tie = paddle.to_tensor([1 + 2.0**-11 + 2.0**-40], "float64")
    assert just_above_a_tie.astype("float16").item() == 1 + 2.0**-10


def test_a_long_sum_does_not_drift(on_target):
    for shape, axis in (([4_000_000], 0), ([1_000_000, 4], 0)):
        total = paddle.full(shape, 0.1).sum(axis).numpy()
        np.testing.assert_allclose(total, 0.1 * shape[0], rtol=5e-6)


def test_normalisation_survives_a_large_mean(on_target):
    x = np.random.default_rng(0).standard_normal((4, 500)).astype("float32") + 10_000
    exact = (x - x.mean(1, "float64", keepdims=True)) / x.std(1, "float64", keepdims=True)
    np.testing.assert_allclose(F.layer_norm(paddle.to_tensor(x), 500).numpy(), exact, atol=5e-3)


@pytest.mark.parametrize(
    "normalize",
    [
        lambda x, bias: paddle.nn.functional.layer_norm(x, 4, bias=bias),
        lambda x, bias: paddle.nn.functional.group_norm(x, 2, bias=bias, data_format="NLC"),
    ],
)
def test_a_norm_s_bias_has_its_gradient_without_a_weight(on_target, normalize):
    x, g = np.random.default_rng(0).standard_normal((2, 3, 5, 4), np.float32)
    bias = paddle.to_tensor([0.0] * 4, stop_gradient=False)
    normalize(paddle.to_tensor(x), bias).backward(paddle.to_tensor(g))
    np.testing.assert_allclose(bias.grad.numpy(), g.sum((0, 1)), atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        F.relu,
        F.softmax,
        F.log_softmax,
        lambda x: x.max(-1),
        lambda x: paddle.minimum(x, x.flip(-1)),
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.cross_entropy(x[0, 0], paddle.zeros([4], "int64"), reduction="none"),
        lambda x: F.scaled_dot_product_attention(x, x, x),
    ],
)
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_non_finite_values_spread_as_in_the_reference(on_target, function, special):
    x = np.random.default_rng(0).standard_normal((1, 2, 4, 20)).astype("float32")
    x[0, 0, 1, 17] = special
    with using(REFERENCE):
        expected = function(paddle.to_tensor(x)).numpy()
    np.testing.assert_allclose(
        function(paddle.to_tensor(x)).numpy(), expected, rtol=1e-4, atol=1e-6
    )


def test_random_bits_are_the_reference_s(on_target):
    paddle.seed(-7)
    actual = [paddle.rand([9001], dtype).numpy() for dtype in ("float32", "float64")]
    paddle.seed(-7)
    with using(REFERENCE):
        for got in actual:
            np.testing.assert_array_equal(got, paddle.rand([9001], got.dtype).numpy())


def test_threefry_gives_the_published_answer():
    key, counter = np.uint32([[0x13198A2E], [0x03707344]]), np.uint32([[0x243F6A88], [0x85A308D3]])
    assert np.concatenate(threefry(tuple(key), tuple(counter))).tolist() == [0xC4923A9C, 0x483DF7A0]


@pytest.mark.parametrize("threads", [2, 3, 5, 8])
@pytest.mark.parametrize("width", [8, 9, 12])
def test_threads_that_share_a_table_add_to_each_row_once(width, threads):
    rng = np.random.default_rng(0)
    for rows in range(1, 11):
        ids, updates = np.arange(3 * rows) % rows, rng.integers(1, 9, (3 * rows, width))
        with isolated_threads(RUNNABLE[0], threads):
            operands = paddle.to_tensor(ids[:, None]), paddle.to_tensor(updates, "float32")
            found = paddle.scatter_nd(*operands, [rows, width]).numpy()
        np.testing.assert_array_equal(found, updates.reshape(3, rows, width).sum(0))


@pytest.mark.parametrize(("ratio", "aligned"), [(-1, True), (-1, False), (3, True)])
def test_roi_align_of_boxes_that_hang_over_the_image_or_are_inside_out(ratio, aligned):
    rng = np.random.default_rng(0)
    x, boxes = rng.standard_normal((2, 37, 9, 11), "f"), rng.uniform(-30, 50, (40, 4)).astype("f")
    boxes[:3] = [[-3e3, -2e3, 4e3, 5e3], [4, 4, 4, 4], [0, 0, 22, 18]]

    def results(counts=(15, 25)):
        given = paddle.to_tensor(x, stop_gradient=False), *map(paddle.to_tensor, (boxes, counts))
        out = paddle.vision.ops.roi_align(*given, (3, 2), 0.5, ratio, aligned)
        return out.numpy(), paddle.grad(out, given[0], out.detach())[0].numpy()

    with using(REFERENCE):
        expected = results()
    with kernels(RUNNABLE[0]):
        for actual, wanted in zip(results(), expected):
            assert_close(actual, wanted, 1e-5)
        with pytest.raises(ValueError, match="there are 40 boxes"):
            results((45, -5))
        boxes[7, 2] = np.inf
        with pytest.raises(ValueError, match="finite"):
            results()
