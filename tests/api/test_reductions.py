"""Reductions, searching and sorting, products, norms and einsum."""

import functools

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import to_tensor

NAN, INF = float("nan"), float("inf")


def check(function, reference, *shapes):
    """Compare values, and the derivative in a random direction, with those of `reference`."""
    rng = np.random.default_rng(0)
    arrays, directions = ([rng.normal(size=shape) for shape in shapes] for _ in range(2))
    tensors = [to_tensor(array, stop_gradient=False) for array in arrays]
    result, expected = function(*tensors), reference(*arrays)
    assert result.shape == np.shape(expected)
    assert_allclose(result.numpy(), expected, rtol=1e-9, atol=1e-12)
    weights = np.array(rng.normal(size=result.shape))
    result.backward(to_tensor(weights))
    up, down = (reference(*(a + h * d for a, d in zip(arrays, directions))) for h in (1e-6, -1e-6))
    found = sum((x.grad.numpy() * d).sum() for x, d in zip(tensors, directions))
    assert_allclose(found, ((up - down) * weights).sum() / 2e-6, rtol=1e-5, atol=1e-6)


REDUCTIONS = {
    **{name: getattr(np, name) for name in ["sum", "mean", "prod", "max", "min", "amax", "amin"]},
    "var": functools.partial(np.var, ddof=1),
    "std": functools.partial(np.std, ddof=1),
    "logsumexp": scipy.special.logsumexp,
    "norm": lambda x, **options: np.sum(x * x, **options) ** 0.5,
}


@pytest.mark.parametrize(
    ("axis", "keepdim"), [(None, False), (None, True), (-1, False), ((2, 0), True)]
)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name, axis, keepdim):
    check(
        lambda x: getattr(x, name)(axis=axis, keepdim=keepdim),
        lambda x: REDUCTIONS[name](x, axis=axis, keepdims=keepdim),
        (2, 3, 4),
    )


@pytest.mark.parametrize("axis", [None, 1, -1])
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "median"])
def test_along_one_axis(name, axis):
    check(lambda x: getattr(x, name)(axis), lambda x: getattr(np, name)(x, axis), (2, 3, 4))


@pytest.mark.parametrize(
    ("function", "reference", "shapes"),
    [
        (lambda x: x.sort(0, True), lambda x: -np.sort(-x, 0), [(4, 3)]),
        (lambda x: x.topk(2).values, lambda x: -np.sort(-x)[:, :2], [(3, 4)]),
        (lambda x: x.topk(1, 0)[0], lambda x: x.max(0, keepdims=True), [(3, 4)]),
        (lambda x: x.topk(2, 0, False)[0], lambda x: np.sort(x, 0)[:2], [(3, 4)]),
        (lambda x: x.kthvalue(2)[0], lambda x: np.sort(x)[:, 1], [(3, 4)]),
        (lambda x: x.median(dim=1)[0], lambda x: np.sort(x)[:, 1], [(3, 4)]),
        (lambda x, y: x.masked_fill(x > 0, y), lambda x, y: np.where(x > 0, y, x), [(3, 4), ()]),
        (lambda x: paddle.where_(x > 0, x * 2, x), lambda x: np.where(x > 0, x * 2, x), [(5,)]),
        (lambda x: paddle.diag(x, 1), lambda x: np.diag(x, 1), [(3,)]),
        (lambda x: paddle.diag(x, -1), lambda x: np.diag(x, -1), [(3, 4)]),
        (paddle.matmul, np.matmul, [(2, 1, 3, 4), (5, 4, 2)]),
        (paddle.matmul, np.matmul, [(4,), (2, 4, 3)]),
        (paddle.matmul, np.matmul, [(3, 0), (0, 2)]),
        (lambda x, y: x @ y, np.matmul, [(4,), (4,)]),
        (lambda x: np.eye(2, 3) @ x, lambda x: x[:2], [(3, 4)]),
        (
            lambda x, y: x.matmul(y, True, True),
            lambda x, y: x.swapaxes(-1, -2) @ y,
            [(2, 4, 3), (4,)],
        ),
        (
            lambda x, y: x.matmul(y, True, True),
            lambda x, y: x.swapaxes(-1, -2) @ y.swapaxes(-1, -2),
            [(4, 3), (2, 4)],
        ),
        (paddle.bmm, np.matmul, [(2, 3, 4), (2, 4, 5)]),
        (paddle.mm, np.matmul, [(3, 4), (4, 5)]),
        (paddle.mv, np.matmul, [(3, 4), (4,)]),
        (paddle.dot, lambda x, y: (x * y).sum(-1), [(3, 4), (3, 4)]),
        (paddle.outer, np.outer, [(2, 2), (3,)]),
        (paddle.inner, np.inner, [(2, 4), (3, 2, 4)]),
        (lambda b, x: b.addmm(x, x, 0.5, 2), lambda b, x: b / 2 + 2 * x @ x, [(3,), (3, 3)]),
        (paddle.dist, lambda x, y: np.linalg.norm(x - y), [(2, 3), (3,)]),
    ],
)
def test_values_and_gradients(function, reference, shapes):
    check(function, reference, *shapes)


@pytest.mark.parametrize(
    ("p", "axis"),
    [(p, 1) for p in (0.5, 1, 2, 3, -1, INF, -INF)]
    + [(p, axes) for p in ("fro", 1, -1, INF, -INF) for axes in [(0, 1), (-1, 0)]],
)
def test_norms(p, axis):
    check(lambda x: paddle.linalg.norm(x, p, axis), lambda x: np.linalg.norm(x, p, axis), (2, 3, 4))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij, ...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...j,j...->...i", [(2, 4, 3), (3, 1)]),
        ("ij,j", [(2, 3), (1,)]),
        ("iji->j", [(3, 2, 3)]),
        ("ba", [(2, 3)]),
        (",i->i", [(), (3,)]),
        ("ab,cd,bc,de->ae", [(2, 3), (4, 5), (3, 4), (5, 2)]),
    ],
)
def test_einsum(equation, shapes):
    check(
        functools.partial(paddle.einsum, equation), functools.partial(np.einsum, equation), *shapes
    )


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.text("abcde", max_size=4), min_size=1, max_size=4), st.data())
def test_any_einsum(subscripts, data):
    labels = data.draw(st.permutations(sorted(set("".join(subscripts)))))
    sizes = {label: data.draw(st.sampled_from([2, 3, 1, 2, 0])) for label in labels}
    result = "".join(labels[: data.draw(st.integers(0, len(labels)))])
    shapes = [[sizes[label] for label in subscript] for subscript in subscripts]
    test_einsum(f"{','.join(subscripts)}->{result}", shapes)


def test_einsum_gives_a_new_tensor():
    x = paddle.ones([2])
    paddle.einsum("i->i", x).zero_()
    assert paddle.einsum("i->ii", x).tolist() == [[1, 0], [0, 1]]


M = to_tensor([[1, 5, 0], [4, 0, 6]], "int32")
GAPS = to_tensor([1.0, NAN, 3.0, 1.0])
SORTED = to_tensor([1.0, 2.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("run", "dtype", "expected"),
    [
        (lambda: M.sum(), "int64", 16),
        (lambda: (M > 0).sum(dim=0), "int64", [2, 1, 1]),
        (lambda: M.sum(1, True), "int64", [[6], [10]]),
        (lambda: M[0, 1].sum(-1, "float64"), "float64", 5),
        (lambda: (-M).mean(), "int32", -2),
        (lambda: paddle.full([5000], 6e4, "float16").mean(), "float16", 6e4),
        (lambda: paddle.full([4], 6e4, "float16").std(), "float16", 0),
        (lambda: paddle.full([4], 1e3, "float16").norm(), "float16", 2e3),
        (lambda: SORTED.var(unbiased=False), "float32", 0.5),
        (lambda: SORTED.var(correction=2), "float32", 1),
        (lambda: M.all(0), "bool", [True, False, False]),
        (lambda: M[:0].any(), "bool", False),
        (lambda: M.count_nonzero(1), "int64", [2, 2]),
        (lambda: M.norm(0, dtype="float32"), "float32", 4),
        (lambda: M.cumsum(1), "int64", [[1, 6, 6], [4, 4, 10]]),
        (lambda: M[0, 1].cumsum(0), "int64", 5),
        (lambda: M.median(), "float32", 2.5),
        (lambda: GAPS.median(), "float32", NAN),
        (lambda: GAPS.median(0, mode="min")[1], "int64", 1),
        (lambda: GAPS.nansum(), "float32", 5),
        (lambda: GAPS[:3].nanmean(), "float32", 2),
        (lambda: to_tensor([[-INF, -INF], [1e3, -INF]]).logsumexp(1), "float32", [-INF, 1e3]),
        (lambda: M.argmax(keepdim=True), "int64", [[5]]),
        (lambda: M.argmin(1, dtype="int32"), "int32", [2, 1]),
        (lambda: GAPS.argsort(descending=True), "int64", [1, 2, 0, 3]),
        (lambda: GAPS.topk(3, largest=False).indices, "int64", [0, 3, 2]),
        (lambda: M[0, 1].topk(1)[0], "int32", 5),
        (lambda: (M > 4).nonzero(), "int64", [[0, 1], [1, 2]]),
        (lambda: paddle.where(M > 4)[1], "int64", [1, 2]),
        (lambda: paddle.where(M[0] > 4, 1, 0), "int64", [0, 1, 0]),
        (lambda: paddle.where(M[0] > 4, 1.0, 0.0), "float32", [0, 1, 0]),
        (lambda: paddle.where(M[0, 0] > 4, paddle.ones([1], "float16"), -1e9), "float32", [-1e9]),
        (lambda: paddle.searchsorted(SORTED, to_tensor([0, 2, 9])), "int64", [0, 1, 4]),
        (lambda: paddle.bucketize(SORTED, SORTED, True, True), "int32", [1, 3, 3, 4]),
    ],
)
def test_examples(run, dtype, expected):
    result = run()
    assert (result.dtype, result.shape) == (getattr(paddle, dtype), np.shape(expected))
    assert_array_equal(result.numpy(), expected)


@pytest.mark.parametrize(("axis", "shape"), [(-1, [3, 0]), (0, [0, 5]), (1, [3, 5]), (None, [])])
def test_mean_of_an_empty_tensor(axis, shape):
    x = paddle.zeros([3, 0, 5], requires_grad=True)
    result = x.mean(axis)
    result.backward()
    assert (result.shape, x.grad.shape) == (shape, [3, 0, 5])
    assert np.isnan(result.numpy()).all()


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
def test_norm_has_a_gradient_at_zero(p):
    x = paddle.zeros([2], requires_grad=True)
    x.norm(p).backward()
    assert x.grad.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("shape", "axis"), [((6, 5), None), ((9, 2), 0), ((2, 9, 1), 1), ((0,), None)]
)
def test_unique(shape, axis):
    array = np.random.default_rng(0).integers(0, 3, shape)
    values, *extras = np.unique(array, True, True, True, axis)
    found = paddle.unique(to_tensor(array), True, True, True, axis)
    assert [x.tolist() for x in found] == [values.tolist(), *(x.ravel().tolist() for x in extras)]
    assert paddle.unique(to_tensor(array), axis=axis).tolist() == values.tolist()


@pytest.mark.parametrize(
    ("run", "error", "words"),
    [
        (lambda: M.sum(2), IndexError, "sum: axis 2"),
        (lambda: M.max(dim=0), TypeError, "dim"),
        (lambda: M[:0].max(), ValueError, "max.*empty"),
        (lambda: M.topk(4), ValueError, r"topk.*\[2, 3\]"),
        (lambda: M.argmax(dtype="float32"), ValueError, "argmax"),
        (lambda: paddle.where(M, M, M), ValueError, "where.*bool"),
        (lambda: paddle.where(M > 0, M), ValueError, "both x and y"),
        (lambda: M @ M, ValueError, r"matmul.*\[2, 3\].*\[2, 3\]"),
        (lambda: M @ M[:, 0], ValueError, r"matmul.*\[2, 3\].*\[2\]"),
        (lambda: SORTED @ SORTED.astype("float64"), ValueError, "matmul.*same dtype"),
        (lambda: paddle.bmm(M, M.T), ValueError, "bmm"),
        (lambda: paddle.addmm(M, M, M.T), ValueError, r"addmm.*\[2, 2\]"),
        (lambda: paddle.linalg.matrix_norm(paddle.ones([2, 2]), 3), ValueError, "p must be"),
        (lambda: paddle.einsum("ij,jk", M, M), ValueError, r"label 'j'.*\[2, 3\]"),
        (lambda: paddle.einsum("ii", M), ValueError, "one size"),
        (lambda: paddle.einsum("i", M), ValueError, "2 axes"),
        (lambda: paddle.einsum("ij->k", M), ValueError, "label 'k'"),
        (lambda: paddle.einsum("i..j", M), ValueError, "ellipsis"),
    ],
)
def test_errors(run, error, words):
    with pytest.raises(error, match=words):
        run()


def test_searching_takes_nan_as_the_largest():
    rows = to_tensor([1, 2, NAN, NAN, NAN])
    assert paddle.searchsorted(rows, to_tensor([1.5, 0, 3, NAN])).tolist() == [1, 0, 2, 5]
    assert paddle.searchsorted(rows, to_tensor([2, NAN]), right=True).tolist() == [2, 5]
    assert paddle.isin(to_tensor([1, 2, 3, NAN]), rows).tolist() == [True, True, False, False]


def test_std_takes_none_as_unbiased():
    assert to_tensor([1.0, 3, 5]).std(unbiased=None).item() == 2


def test_cumsum_in_place_keeps_narrow_integers_in_their_memory():
    x = to_tensor([[1, 2], [3, 4]], "int32")
    assert x[1].cumsum_(dim=0).dtype == paddle.int32
    assert x.tolist() == [[1, 2], [3, 7]]


def test_a_lone_row_is_one_variable():
    x = to_tensor([[1.0, 3, 5]])
    assert paddle.linalg.cov(x, rowvar=False).tolist() == 4
    assert_allclose(paddle.linalg.corrcoef(x, rowvar=False).item(), 1, rtol=1e-6)


@pytest.mark.parametrize("shapes", [[(2, 1, 3), (4, 5, 3)], [(2, 5, 3), (4, 1, 3)]])
def test_tensordot_broadcasts_a_summed_axis_of_either_side(shapes):
    check(
        lambda x, y: paddle.tensordot(x, y, [1, 2]),
        lambda x, y: (x[:, None] * y).sum((2, 3)),
        *shapes,
    )
