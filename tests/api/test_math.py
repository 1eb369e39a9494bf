"""Elementwise arithmetic and logic, broadcasting, promotion, `out=` and in-place forms."""

import itertools
import operator
import re

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import to_tensor

NAN, INF = float("nan"), float("inf")
A = np.array([[0.3, 0.7, 0.15], [0.55, 0.9, 0.4]])
B = np.array([0.8, -0.37, 0.5])


def same_names(names):
    def spelt(name):
        return "power" if name == "pow" else re.sub("^a(sin|cos|tan)", r"arc\1", name)

    return {name: getattr(np, spelt(name)) for name in names.split()}


UNARY = {
    **same_names("exp expm1 log log1p log2 log10 sqrt square reciprocal abs sign negative angle"),
    **same_names("sin cos tan asin acos atan sinh cosh tanh asinh atanh deg2rad rad2deg"),
    **same_names("floor ceil round trunc real conj nan_to_num"),
    "rsqrt": lambda x: x**-0.5,
    "frac": lambda x: x % 1,
    "erf": scipy.special.erf,
    "erfinv": scipy.special.erfinv,
    "sigmoid": scipy.special.expit,
    "logit": scipy.special.logit,
    "stanh": lambda x: 1.7159 * np.tanh(0.67 * x),
}
BINARY = {
    **same_names("add subtract multiply divide remainder pow maximum minimum fmax fmin"),
    **same_names("atan2 hypot logaddexp copysign heaviside"),
}


def slope(function, x):
    return (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


@pytest.mark.parametrize("name", UNARY)
def test_unary_values_and_gradients(name):
    x = to_tensor(A, stop_gradient=False)
    result = getattr(paddle, name)(x)
    assert_allclose(result.numpy(), UNARY[name](A), rtol=1e-12)
    assert_array_equal(getattr(x, name)().numpy(), result.numpy())
    result.backward()
    assert_allclose(x.grad.numpy(), slope(UNARY[name], A), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", UNARY)
def test_unary_keeps_narrow_dtypes(name, dtype):
    x = to_tensor(A).astype(dtype)
    result = getattr(paddle, name)(x)
    assert result.dtype is x.dtype
    expected = UNARY[name](x.astype("float64").numpy())
    assert_allclose(result.astype("float64").numpy(), expected, rtol=1e-2)


@pytest.mark.parametrize("name", BINARY)
def test_binary_values_and_gradients(name):
    x, y = to_tensor(A, stop_gradient=False), to_tensor(B, stop_gradient=False)
    result, reference = getattr(paddle, name)(x, y), BINARY[name]
    assert_allclose(result.numpy(), reference(A, B), rtol=1e-12)
    result.backward()
    for_y = np.zeros(3) if y.grad is None else y.grad.numpy()
    assert_allclose(for_y, slope(lambda b: reference(A, b), B).sum(0), rtol=1e-6, atol=1e-8)
    for_x = np.zeros(A.shape) if x.grad is None else x.grad.numpy()
    assert_allclose(for_x, slope(lambda a: reference(a, B), A), rtol=1e-6, atol=1e-8)


SPECIAL = np.array([0.0, -0.0, 1.5, -2.0, INF, -INF, NAN])
PREDICATES = {
    **same_names("equal not_equal less_equal greater_equal isclose"),
    **same_names("logical_and logical_or logical_xor fmax fmin copysign logaddexp"),
    "less_than": np.less,
    "greater_than": np.greater,
}


@pytest.mark.parametrize("name", PREDICATES)
def test_pairs_of_special_values(name):
    with np.errstate(invalid="ignore"):
        expected = PREDICATES[name](SPECIAL[:, None], SPECIAL)
    result = getattr(paddle, name)(to_tensor(SPECIAL[:, None]), to_tensor(SPECIAL)).numpy()
    assert result.dtype == expected.dtype
    assert_allclose(result, expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "logical_not"])
@pytest.mark.parametrize(
    "values",
    [SPECIAL, SPECIAL.astype("float16"), np.arange(3), np.array([1j, complex(1, INF), NAN])],
)
def test_tests_on_values(name, values):
    assert_array_equal(getattr(paddle, name)(to_tensor(values)).numpy(), getattr(np, name)(values))


INTS = to_tensor([-7, 2, 5], "int32")
FLOATS = to_tensor([-1.5, 0.5, 2.5])
EXAMPLES = [
    (lambda: paddle.sqrt(to_tensor([4, 9])), "float32", [2, 3]),
    (lambda: paddle.log2(to_tensor([8, 2**29])), "float32", [3, 29]),
    (lambda: paddle.floor(INTS), "int32", [-7, 2, 5]),
    (lambda: paddle.round(FLOATS), "float32", [-2, 0, 2]),
    (lambda: paddle.round(to_tensor([0.126, 151.0], "float64"), 2), "float64", [0.13, 151]),
    (lambda: paddle.round(to_tensor([149, 151]), -2), "int64", [100, 200]),
    (lambda: paddle.add(INTS, INTS, alpha=2), "int32", [-21, 6, 15]),
    (lambda: paddle.sub(input=INTS, other=INTS, alpha=2), "int32", [7, -2, -5]),
    (lambda: paddle.divide(INTS, 2), "float32", [-3.5, 1, 2.5]),
    (lambda: paddle.divide(INTS, 2, rounding_mode="trunc"), "int32", [-3, 1, 2]),
    (lambda: paddle.divide(INTS, 2, rounding_mode="floor"), "int32", [-4, 1, 2]),
    (lambda: paddle.mod(INTS, 3), "int32", [2, 2, 2]),
    (lambda: paddle.pow(INTS, 2.0), "int32", [49, 4, 25]),
    (lambda: paddle.scale(FLOATS, to_tensor([2.0]), 1.0), "float32", [-2, 2, 6]),
    (lambda: paddle.scale(FLOATS, 2.0, 1.0, False, "relu"), "float32", [0, 3, 7]),
    (lambda: paddle.scale(INTS, 0.5), "int32", [-3, 1, 2]),
    (lambda: paddle.scale(to_tensor([2**60 + 1]), 2.0), "int64", [2**61 + 2]),
    (lambda: paddle.clip(FLOATS, 0, to_tensor([1])), "float32", [0, 0.5, 1]),
    (lambda: paddle.clip(INTS, max=3), "int32", [-7, 2, 3]),
    (lambda: paddle.clip(INTS, 0, 2**40), "int32", [0, 2, 5]),
    (lambda: paddle.clip(INTS, 0.5), "float32", [0.5, 2, 5]),
    (lambda: paddle.lerp(FLOATS, -FLOATS, 0.25), "float32", [-0.75, 0.25, 1.25]),
    (lambda: paddle.add_n([INTS, INTS, INTS]), "int32", [-21, 6, 15]),
    (lambda: paddle.increment(to_tensor([1]), 2), "int64", [3]),
    (lambda: paddle.nan_to_num(to_tensor([NAN, INF], "float16"), 1), "float16", [1, 65504]),
    (
        lambda: paddle.imag(paddle.conj(paddle.complex(FLOATS, FLOATS))),
        "float32",
        [1.5, -0.5, -2.5],
    ),
    (lambda: paddle.sgn(to_tensor([2j, 0j])), "complex64", [1j, 0]),
    (lambda: paddle.equal(INTS, 2.5), "bool", [False] * 3),
    (lambda: paddle.bitwise_and(INTS, INTS + 1), "int32", [-8, 2, 4]),
    (lambda: paddle.bitwise_not(INTS), "int32", [6, -3, -6]),
    (lambda: paddle.bitwise_left_shift(INTS, 1), "int32", [-14, 4, 10]),
    (lambda: paddle.bitwise_right_shift(INTS, 1), "int32", [-4, 1, 2]),
    (lambda: paddle.bitwise_right_shift(INTS, 1, False), "int32", [2**31 - 4, 1, 2]),
    (lambda: paddle.allclose(FLOATS, FLOATS + 1e-3, atol=1e-2), "bool", True),
    (lambda: paddle.allclose(FLOATS * NAN, FLOATS * NAN, equal_nan=True), "bool", True),
    (lambda: paddle.equal_all(INTS, INTS[:1]), "bool", False),
    (lambda: paddle.is_empty(INTS[:0]), "bool", True),
]


@pytest.mark.parametrize(("run", "dtype", "expected"), EXAMPLES)
def test_examples(run, dtype, expected):
    result = run()
    assert (result.dtype, result.tolist()) == (getattr(paddle, dtype), expected)


@pytest.mark.parametrize(
    ("run", "error", "words"),
    [
        (lambda: paddle.add(FLOATS, FLOATS[:2]), ValueError, r"add.*\[3\].*\[2\]"),
        (lambda: paddle.exp([1.0]), TypeError, "exp: expected a Tensor"),
        (lambda: paddle.clip(FLOATS, 2, 1), ValueError, "clip: min"),
        (lambda: paddle.clip(FLOATS, FLOATS), ValueError, "clip: expected one number"),
        (lambda: paddle.scale(FLOATS, act="none"), ValueError, "scale: act"),
        (lambda: paddle.add_n([FLOATS, FLOATS[:1]]), ValueError, "add_n"),
        (lambda: paddle.increment(FLOATS), ValueError, "increment"),
        (lambda: paddle.bitwise_or(FLOATS, FLOATS), TypeError, "bitwise_or"),
        (lambda: paddle.zeros([1]).add_(FLOATS), ValueError, "add_: the result"),
        (lambda: paddle.ones([1], requires_grad=True).exp_(), ValueError, "leaf"),
    ],
)
def test_errors(run, error, words):
    with pytest.raises(error, match=words):
        run()


def test_augmented_assignment_rebinds():
    x = original = paddle.ones([2])
    x += 1
    assert (x.tolist(), original.tolist()) == ([2, 2], [1, 1])


def test_in_place_forms_write_through_views_and_keep_gradients():
    x = to_tensor(A, stop_gradient=False)
    y = x.clone()
    row = y[0]
    assert row.multiply_(row).scale_(3.0) is row
    y.sum().backward()
    assert_allclose(y.numpy(), [3 * A[0] ** 2, A[1]])
    assert_allclose(x.grad.numpy(), [6 * A[0], np.ones(3)])


def test_out_takes_the_result():
    x, fitting, other = to_tensor(B, stop_gradient=False), to_tensor(B), paddle.empty([0])
    assert paddle.sin(x, out=fitting) is fitting
    assert paddle.multiply(x, x, out=other) is other
    (fitting + other).backward()
    assert_allclose((fitting + other).numpy(), np.sin(B) + B * B)
    assert_allclose(x.grad.numpy(), np.cos(B) + 2 * B)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=3),
    st.integers(0, 2**32 - 1),
)
def test_broadcasting(shapes, seed):
    rng = np.random.default_rng(seed)
    a, b, weights = (rng.normal(size=s) for s in (*shapes.input_shapes, shapes.result_shape))
    x, y = to_tensor(a, stop_gradient=False), to_tensor(b, stop_gradient=False)
    result = paddle.where(x > y, x * y, paddle.subtract(x, y))
    assert result.shape == shapes.result_shape
    assert_allclose(result.numpy(), np.where(a > b, a * b, a - b))
    result.backward(to_tensor(weights))
    for tensor, slopes in [(x, np.where(a > b, b, 1)), (y, np.where(a > b, a, -1))]:
        expected = np.zeros(tensor.size)
        sources = np.arange(tensor.size).reshape(tensor.shape)
        np.add.at(expected, np.broadcast_to(sources, shapes.result_shape), slopes * weights)
        assert_allclose(tensor.grad.numpy(), expected.reshape(tensor.shape), atol=1e-12)


DTYPES = {
    "b": "bool",
    "i4": "int32",
    "i8": "int64",
    "f2": "float16",
    "bf": "bfloat16",
    "f4": "float32",
    "f8": "float64",
    "c4": "complex64",
    "c8": "complex128",
}
# Rows and columns follow `DTYPES`. A dash is a mix that is refused.
TWO_VECTORS = """
    b  -  -  -  -  -  -  c4 c8
    -  i4 -  -  -  -  -  c4 c8
    -  -  i8 -  -  -  -  c4 c8
    -  -  -  f2 f4 f4 f8 c4 c8
    -  -  -  f4 bf f4 f8 c4 c8
    -  -  -  f4 f4 f4 f8 c4 c8
    -  -  -  f8 f8 f8 f8 c8 c8
    c4 c4 c4 c4 c4 c4 c8 c4 c8
    c8 c8 c8 c8 c8 c8 c8 c8 c8
"""
VECTOR_AND_0D = """
    b  i4 i8 f2 bf f4 f8 c4 c8
    i4 i4 i4 f2 bf f4 f8 c4 c8
    i8 i8 i8 f2 bf f4 f8 c4 c8
    f2 f2 f2 f2 f2 f2 f2 c4 c8
    bf bf bf bf bf bf bf c4 c8
    f4 f4 f4 f4 f4 f4 f4 c4 c8
    f8 f8 f8 f8 f8 f8 f8 c8 c8
    c4 c4 c4 c4 c4 c4 c8 c4 c4
    c8 c8 c8 c8 c8 c8 c8 c8 c8
"""


@pytest.mark.parametrize(
    ("table", "shape"), [(TWO_VECTORS, [2]), (VECTOR_AND_0D, [])], ids=["1d", "0d"]
)
def test_promotion_of_tensors(table, shape):
    def result(x, y):
        try:
            return paddle.multiply(x, y).dtype
        except TypeError:
            return None

    pairs = itertools.product(DTYPES.values(), repeat=2)
    for (first, second), cell in zip(pairs, table.split(), strict=True):
        x, y = paddle.ones([2], first), paddle.ones(shape, second)
        expected = None if cell == "-" else getattr(paddle, DTYPES[cell])
        assert result(x, y) is result(y, x) is expected, (first, second)


@pytest.mark.parametrize(
    ("combine", "number", "row"),
    [
        (operator.add, 2, "i8 i4 i8 f2 bf f4 f8 c4 c8"),
        (operator.mul, 2.0, "f4 f4 f4 f2 bf f4 f8 c4 c8"),
        (operator.truediv, 2, "f4 f4 f4 f2 bf f4 f8 c4 c8"),
    ],
)
def test_promotion_with_numbers(combine, number, row):
    for dtype, cell in zip(DTYPES.values(), row.split(), strict=True):
        x = paddle.ones([2], dtype)
        assert combine(x, number).dtype is combine(number, x).dtype is getattr(paddle, DTYPES[cell])


def test_rounding_integers_is_exact():
    numbers = [2**60 + 1, -(2**60) - 1, 5, 15, 25, -5, -15, -16, 14]
    for decimals in (-1, -2, -18, -30):
        rounded = paddle.round(paddle.to_tensor(numbers), decimals)
        assert rounded.tolist() == [round(number, decimals) for number in numbers]


def test_a_logical_shift_by_a_negative_count_gives_zero():
    x, y = paddle.to_tensor([-8, -8], "int8"), paddle.to_tensor([1, -1], "int8")
    assert paddle.bitwise_right_shift(x, y, is_arithmetic=False).tolist() == [124, 0]
