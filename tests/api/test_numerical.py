"""Special functions, scans, statistics, products and patterns, with their derivatives."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.spatial.distance
import scipy.special
import scipy.stats
from derivatives import check_derivatives, check_values
from numpy.testing import assert_array_equal
from scipy.integrate import cumulative_trapezoid, trapezoid

import oarlock as paddle
from oarlock import to_tensor

NAN, INF = float("nan"), float("inf")
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((2, 3, 4))
CUBE = RANDOM.standard_normal((2, 3, 5))
POSITIVE = np.abs(X) + 1.6
AROUND_ZERO = np.array([-2.3, -0.4, 0.0, 1e-4, 0.7, 3.0])
GAPS = np.where(CUBE > 0.9, NAN, CUBE)


def same(function):
    """A case that is written once for both libraries."""
    return lambda *xs: function(paddle, *xs), lambda *xs: function(np, *xs)


def assigned(x, index, value):
    x = x.copy()
    x[index] = value
    return x


# Each case: the function, its reference, and the operands.
CASES = {
    "lgamma": (paddle.lgamma, scipy.special.gammaln, X),
    "digamma": (paddle.digamma, scipy.special.digamma, POSITIVE),
    "polygamma": (lambda x: x.polygamma(2), lambda x: scipy.special.polygamma(2, x), POSITIVE),
    "multigammaln": (
        lambda x: x.multigammaln(3),
        lambda x: scipy.special.multigammaln(x, 3),
        POSITIVE,
    ),
    "i0": (paddle.i0, scipy.special.i0, AROUND_ZERO),
    "i1": (paddle.i1, scipy.special.i1, AROUND_ZERO),
    "i0e": (paddle.i0e, scipy.special.i0e, X),
    "i1e": (paddle.i1e, scipy.special.i1e, X),
    "sinc": (paddle.sinc, np.sinc, AROUND_ZERO),
    "gammaincc": (
        lambda y: paddle.gammaincc(to_tensor(POSITIVE), y),
        lambda y: scipy.special.gammaincc(POSITIVE, y),
        np.abs(Y[0]),
    ),
    "frexp": (paddle.frexp, np.frexp, X),
    "ldexp": (paddle.ldexp, lambda x, y: x * 2**y, X, Y[0]),
    "logcumsumexp": (
        lambda x: x.logcumsumexp(-1),
        lambda x: np.logaddexp.accumulate(x, -1),
        CUBE,
    ),
    "cummax": (lambda x: x.cummax(1)[0], lambda x: np.maximum.accumulate(x, 1), CUBE),
    "cummin": (lambda x: x.cummin()[0], lambda x: np.minimum.accumulate(x.ravel()), X),
    "diff": (*same(lambda m, x, y: m.diff(x, 2, 0, y, x)), X, Y),
    "trapezoid": (
        *(lambda y, x, f=f: f(y, x, axis=1) for f in (paddle.trapezoid, trapezoid)),
        CUBE,
        X[:, 0],
    ),
    "trapezoid dx": (*(lambda y, f=f: f(y, dx=0.3) for f in (paddle.trapezoid, trapezoid)), CUBE),
    "cumulative_trapezoid": (paddle.cumulative_trapezoid, cumulative_trapezoid, X, Y),
    "kron": (*same(lambda m, x, y: m.kron(x, y)), X, CUBE),
    "tensordot": (*same(lambda m, x, y: m.tensordot(x, y, [[0], [1]])), X, CUBE),
    "tensordot count": (*same(lambda m, x, y: [m.tensordot(x, y, n) for n in (0, 2)]), X, Y),
    "trace": (*same(lambda m, x: m.trace(x, -1, 2, 1)), CUBE),
    "vander": (*same(lambda m, x: [m.vander(x, 4), m.vander(x, None, True)]), AROUND_ZERO),
    "block_diag": (lambda *xs: paddle.block_diag(xs), scipy.linalg.block_diag, X, Y[0]),
    "diag_embed": (
        lambda x: x.diag_embed(1, 2, 0),
        lambda x: np.stack([np.diag(row, -1) for row in x], 1),
        X,
    ),
    "reduce_as": (
        lambda x: x.reduce_as(paddle.ones([3, 1])),
        lambda x: x.sum((0, 2))[:, None],
        CUBE,
    ),
    "cdist": (
        lambda x, y: x.cdist(y, 3),
        lambda x, y: scipy.spatial.distance.cdist(x, y, "minkowski", p=3),
        X,
        Y,
    ),
    "cdist by product": (
        lambda x, y: x.cdist(y, compute_mode="use_mm_for_euclid_dist"),
        scipy.spatial.distance.cdist,
        X,
        Y,
    ),
    "pdist": (paddle.pdist, scipy.spatial.distance.pdist, X),
    "renorm": (
        lambda x: x.renorm(2, 1, 1.2),
        lambda x: x * np.minimum(1.2 / np.linalg.norm(x, axis=0), 1),
        X,
    ),
    "median": (*same(lambda m, x: [m.median(x, 1), m.median(x)]), CUBE),
    "nanmedian": (*same(lambda m, x: [m.nanmedian(x, (0, 2)), m.nanmedian(x, 2)]), GAPS),
    "nanquantile": (*same(lambda m, x: m.nanquantile(x, [0.3, 1.0], 2)), GAPS),
    "sort": (*same(lambda m, x: m.sort(x, 1)), CUBE),
    "crop": (lambda x: paddle.crop(x, [2, -1], [1, 1]), lambda x: x[1:, 1:], X),
    "multiplex": (
        lambda x, y: paddle.multiplex([x, y], to_tensor([[1], [0]])),
        lambda x, y: np.stack([y[0], x[1]]),
        X,
        Y,
    ),
    "as_strided": (
        lambda x: x.T[1:].as_strided([2, 2], [4, 1], 8),
        lambda x: x[:2, 1:3],
        X,
    ),
    "slice_scatter": (
        lambda x, y: x.slice_scatter(y, [1], [0], [4], [2]),
        lambda x, y: assigned(x, np.s_[:, ::2], y),
        X,
        Y[0, :2],
    ),
    "select_scatter": (
        lambda x, y: x.select_scatter(y, 1, -1),
        lambda x, y: assigned(x, np.s_[:, -1], y),
        X,
        Y[:, 0],
    ),
    "diagonal_scatter": (
        lambda x, y: [x.diagonal_scatter(y, 1), x.clone().fill_diagonal_tensor_(y, -1, 1, 0)],
        lambda x, y: [assigned(x, ([0, 1, 2], [1, 2, 3]), y)] * 2,
        X,
        Y[:, 0],
    ),
    "fill_diagonal_": (
        lambda x: x.clone().fill_diagonal_(7, wrap=True),
        lambda x: assigned(x, ([0, 1, 3, 4], [0, 1, 0, 1]), 7),
        X.reshape(6, 2),
    ),
    "bincount": (
        lambda w: to_tensor([3, 0, 3, 1]).bincount(w, 6),
        lambda w: np.bincount([3, 0, 3, 1], w, 6),
        X[0],
    ),
}
for method in ("linear", "lower", "higher", "midpoint", "nearest"):
    CASES[f"quantile {method}"] = (
        lambda x, method=method: x.quantile([0, 0.5, 0.35], [2, 0], True, method),
        lambda x, method=method: np.quantile(
            x, [0, 0.5, 0.35], (2, 0), method=method, keepdims=True
        ),
        CUBE,
    )


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    function, reference, *arrays = CASES[name]
    check_values(function(*map(to_tensor, arrays)), reference(*arrays))
    check_derivatives(function, *arrays)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
def test_scatter_reduce(reduce, include_self):
    index, source = np.array([[0, 2, 0, -4], [1, 1, 3, 1]]), assigned(Y, (0, 0), 0)

    def function(x, source):
        return x.scatter_reduce(1, to_tensor(index), source, reduce, include_self=include_self)

    expected = X.copy()
    for row, column in [(0, 0), (0, 2), (1, 1), (1, 3)]:
        values = [X[row, column]] * include_self + [*source[row][index[row] % 4 == column]]
        expected[row, column] = getattr(np, reduce)(values)
    check_values(function(to_tensor(X), to_tensor(source)), expected)
    check_derivatives(function, X, source)


def test_ties_share_the_gradient_of_an_extreme():
    x, source = paddle.ones([2]).requires_grad_(), paddle.ones([3]).requires_grad_()
    x.scatter_reduce(0, to_tensor([0, 0, 0]), source, "amax").sum().backward()
    assert (x.grad.tolist(), source.grad.tolist()) == ([0.25, 1], [0.25] * 3)


def test_the_incomplete_gamma_function_has_a_gradient_for_its_shape():
    shapes, points = np.array([0.05, 0.5, 3, 40]), np.array([[0.01], [1], [35]])
    for function in (paddle.gammainc, paddle.gammaincc):
        check_derivatives(function, shapes, points, order=1)


def test_logcumsumexp_is_stable():
    x = to_tensor([-INF, -1000, 1000, 1000], stop_gradient=False)
    x.logcumsumexp()[1:].sum().backward()
    check_values(x.grad, [0, 1, 1.5, 0.5], 1e-4)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("kind", ["distinct", "ties", "nan", "integers"])
@pytest.mark.parametrize("axis", [0, 1])
def test_topk_is_the_start_of_a_stable_sort(axis, kind, largest):
    x = np.random.default_rng(0).standard_normal((60, 50))
    x = {"ties": x.round(), "nan": np.where(x > 2, NAN, x), "integers": x.astype(int)}.get(kind, x)
    values, indices = to_tensor(x).topk(7, axis, largest)
    assert_array_equal(indices, to_tensor(x).argsort(axis, largest).numpy().take(range(7), axis))
    assert_array_equal(values, to_tensor(x).sort(axis, largest).numpy().take(range(7), axis))


def test_histograms():
    x, weights = to_tensor(CUBE), np.abs(CUBE)
    check_values(x.histogram(5), np.histogram(CUBE, 5)[0])
    expected, edges = np.histogram(CUBE, 4, (-1, 1), True, weights)
    check_values(x.histogram(4, -1, 1, to_tensor(weights), True), expected, 1e-6)
    check_values(x.histogram_bin_edges(4, -1, 1), edges)
    points, edges = CUBE.reshape(-1, 2), np.array([-1, 0.2, 1.5])
    check_values(to_tensor(points).histogramdd(3), np.histogramdd(points, 3))
    expected = np.histogramdd(points, [edges, 2], [(0, 1), (-1, 1)], True, weights.ravel()[:15])
    options = [to_tensor(edges), 2], [0, 1, -1, 1], True, to_tensor(weights.ravel()[:15])
    check_values(to_tensor(points).histogramdd(*options), expected)


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_windows(name, periodic):
    for length in (1, 2, 7):
        expected = scipy.signal.get_window(
            (name, 12) if name == "kaiser" else name, length, periodic
        )
        check_values(getattr(paddle, f"{name}_window")(length, periodic, dtype="float64"), expected)


T = to_tensor
EXAMPLES = [
    (lambda: T([3, 1, 1, 3, 2]).mode(), [1, 2]),
    (lambda: T([1.0, 3, 3, 2]).cummax()[1], [0, 1, 2, 2]),
    (lambda: T([[NAN, 2, 1], [NAN] * 3]).nanmedian(1, mode="min")[1], [2, -1]),
    (lambda: T([1, NAN, 2]).quantile(0.1).isnan(), True),
    (lambda: T([1, INF, INF]).quantile([0, 0.5]), [1, INF]),
    (lambda: T([1, 1, 2, 1]).unique_consecutive(True, True), [[1, 2, 1], [0, 0, 1, 2], [2, 1, 1]]),
    (lambda: T([2, 1, 2]).unique(return_counts=True), [[1, 2], [1, 2]]),
    (lambda: T([[1, 5], [9, 3]]).isin(T([3, 1, 3])), [[True, False], [False, True]]),
    (lambda: T([1]).isin(T([], "int64"), invert=True), [True]),
    (lambda: T([[16], [1]]).shard_index(20, 2, 1), [[6], [-1]]),
    (lambda: T([[2, 1], [1, 2]]).msort(), [[1, 1], [2, 2]]),
    (lambda: (T([-4, 0]).gcd(T(6)), T([-4, 0]).lcm(T(6))), [[2, 6], [12, 0]]),
    (lambda: T([-0.0, 0.0, -2]).signbit(), [True, False, True]),
    (lambda: T([1j, 2]).isreal(), [False, True]),
    (lambda: T([1], "float16").nextafter(T([2], "float16")), [1 + 2**-10]),
    (lambda: T([2.0**-140, 2.0**127]).frexp(), [[0.5, 0.5], [-139, 128]]),
    (lambda: T([True, False, False]).diff(), [True, False]),
    (lambda: T([1, 2, 3]).combinations(), [[1, 2], [1, 3], [2, 3]]),
    (lambda: T([1, 2]).combinations(2, True), [[1, 1], [1, 2], [2, 2]]),
    (lambda: paddle.cartesian_prod([T([1, 2]), T([3])]), [[1, 3], [2, 3]]),
    (lambda: paddle.tensordot(T([[1, 2], [3, 4]]), T([[10]]), [0]), [[40], [60]]),
    (lambda: paddle.range(1, 2, 0.5), [1, 1.5, 2]),
]


@pytest.mark.parametrize(("call", "expected"), EXAMPLES)
def test_examples(call, expected):
    result = call()
    assert expected == (
        [x.tolist() for x in result] if isinstance(result, tuple) else result.tolist()
    )


ROW = T([1.0, 2.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paddle.gammainc(-ROW, ROW), "must not be negative"),
        (lambda: ROW.polygamma(-1), "must not be negative"),
        (lambda: ROW.gcd(ROW), "must be int"),
        (lambda: ROW.quantile(1.5), "between 0 and 1"),
        (lambda: ROW[:0].mode(), "must not be empty"),
        (lambda: T([-1]).bincount(), "negative"),
        (lambda: ROW.histogram(2, 3, 1), "range"),
        (lambda: T([NAN]).histogram(), "range"),
        (lambda: ROW.trapezoid(ROW, 1.0), "not both"),
        (lambda: paddle.tensordot(ROW, paddle.ones([3]), 1), "differ"),
        (lambda: paddle.crop(ROW, [2], [1]), "no block"),
        (lambda: ROW.as_strided([2], [2]), "reaches outside"),
        (lambda: T([[20]]).shard_index(20, 2, 0), "between 0 and 19"),
        (lambda: ROW.scatter_reduce(0, T([2]), ROW, "amax"), "out of range"),
        (lambda: ROW.reduce_as(paddle.ones([3])), "does not broadcast"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


DRAWS = {
    "poisson": (lambda x: paddle.poisson(x + 3), scipy.stats.poisson(3)),
    "gamma": (lambda x: paddle.standard_gamma(x + 0.4), scipy.stats.gamma(0.4)),
    "binomial": (lambda x: paddle.binomial(T(9), x + 0.3), scipy.stats.binom(9, 0.3)),
    "log_normal": (lambda x: paddle.log_normal(x, 0.5), scipy.stats.lognorm(0.5)),
    "log_normal_": (lambda x: x.log_normal_(1, 2), scipy.stats.lognorm(2, scale=np.e)),
    "cauchy_": (lambda x: x.cauchy_(1, 2), scipy.stats.cauchy(1, 2)),
    "geometric_": (lambda x: x.geometric_(0.3), scipy.stats.geom(0.3)),
    "random_": (lambda x: x.random_(2, 9), scipy.stats.randint(2, 9)),
    "gaussian": (lambda x: paddle.tensor.random.gaussian(x.shape, 1, 2), scipy.stats.norm(1, 2)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_their_distribution_and_the_seed(name):
    draw, distribution = DRAWS[name]
    paddle.seed(0)
    first, second = (draw(paddle.zeros([4000])).numpy() for _ in range(2))
    points = distribution.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    assert np.abs((first[:, None] <= points).mean(0) - distribution.cdf(points)).max() < 0.03
    assert not np.array_equal(first, second)
    paddle.seed(0)
    assert_array_equal(draw(paddle.zeros([4000])), first)


def test_top_p_sampling_draws_from_the_nucleus():
    paddle.seed(0)
    x = T([[0.1, 0.5, 0.05, 0.35]]).tile([200, 1])
    values, ids = x.top_p_sampling(paddle.full([200], 0.8))
    assert set(ids.flatten().tolist()) == {1, 3}
    assert_array_equal(values, x.take_along_axis(ids, 1))


IN_PLACE = dict.fromkeys(["lgamma", "gammaln", "digamma", "i0", "sinc"], ()) | {
    "polygamma": (1,),
    "multigammaln": (2,),
    "gammainc": (T(POSITIVE),),
    "gammaincc": (T(POSITIVE),),
    "ldexp": (T(Y),),
    "renorm": (2, 0, 1.0),
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_in_place_forms(name):
    def changed(x):
        x = x.clone()
        assert getattr(paddle, f"{name}_")(x, *IN_PLACE[name]) is x
        return x

    check_values(changed(T(POSITIVE)), getattr(T(POSITIVE), name)(*IN_PLACE[name]).numpy())
    check_derivatives(changed, POSITIVE, order=1)


def test_resizing_keeps_the_gradient():
    check_derivatives(lambda x: [x.clone().resize_([n]) ** 2 for n in (5, 20)], X)


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (7, 2), (3, 3, 3), (2, 2, 2, 2)])
def test_filling_a_diagonal_is_numpys(shape, wrap):
    expected = np.zeros(shape)
    np.fill_diagonal(expected, 5, wrap)
    assert_array_equal(paddle.zeros(shape).fill_diagonal_(5, wrap=wrap).numpy(), expected)


@pytest.mark.parametrize(
    ("shape", "offset"), [((3,), 0), ((2, 2, 3), 0), ((4, 3, 2), 0), ((2, 2, 2), 1)]
)
def test_only_matrices_and_cubes_have_a_diagonal_to_fill(shape, offset):
    with pytest.raises(ValueError, match="has no diagonal"):
        paddle.zeros(shape).fill_diagonal_(5, offset)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("batch", [(), (3,), (2, 3)])
def test_each_sorted_row_is_searched_for_its_own_values(batch, side):
    rng = np.random.default_rng(0)
    rows, values = np.sort(rng.integers(6, size=(*batch, 5))), rng.integers(-1, 7, (*batch, 4))
    found = paddle.searchsorted(to_tensor(rows), to_tensor(values), side=side).numpy()
    for at in np.ndindex(batch):
        assert_array_equal(found[at], np.searchsorted(rows[at], values[at], side))


@pytest.mark.parametrize("shapes", [[(), (2,)], [(2, 5), (3, 5)], [(2, 3, 5), (2, 4)]])
def test_a_search_needs_one_row_or_one_for_each(shapes):
    with pytest.raises(ValueError, match="one for each row"):
        paddle.searchsorted(*map(paddle.ones, shapes))


def test_logaddexp_shares_the_gradient_of_a_tie():
    x, y = (to_tensor(each, stop_gradient=False) for each in ([0.0, -3, 90, 1], [0.0, -3, 90, 2]))
    paddle.logaddexp(x, y).sum().backward()
    share = scipy.special.expit([0, 0, 0, -1])
    np.testing.assert_allclose([x.grad.numpy(), y.grad.numpy()], [share, 1 - share], 1e-6)
