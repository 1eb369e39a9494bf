"""Making tensors, from constants and at random."""

import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import oarlock as paddle
from oarlock import to_tensor

M = np.arange(12, dtype="int32").reshape(3, 4)
X = to_tensor(M)


@pytest.mark.parametrize(
    ("run", "dtype", "expected"),
    [
        (lambda: paddle.zeros(2, 3), "float32", np.zeros((2, 3))),
        (lambda: paddle.ones(size=[to_tensor(2), 0], dtype="int8"), "int8", np.ones((2, 0))),
        (lambda: paddle.ones([]), "float32", 1),
        (lambda: paddle.full([2], 3), "float32", [3, 3]),
        (lambda: paddle.full([1], True), "bool", [True]),
        (lambda: paddle.full(to_tensor([2]), to_tensor([2.5]), "int64"), "int64", [2, 2]),
        (lambda: paddle.full_like(X, 7), "int32", np.full((3, 4), 7)),
        (lambda: paddle.ones_like(input=X, dtype="float16"), "float16", np.ones((3, 4))),
        (lambda: X.new_zeros(1, 2), "int32", [[0, 0]]),
        (lambda: X.new_full([1], 4), "int32", [4]),
        (lambda: X.clone().fill_(5), "int32", np.full((3, 4), 5)),
        (lambda: X.clone().zero_(), "int32", np.zeros((3, 4))),
        (lambda: paddle.arange(to_tensor(3)), "int64", [0, 1, 2]),
        (lambda: paddle.arange(7, 0, -3, "float64"), "float64", [7, 4, 1]),
        (lambda: paddle.arange(1, 1.3, 0.1), "float32", [1, 1.1, 1.2]),
        (lambda: paddle.arange(3, 1), "int64", []),
        (lambda: paddle.linspace(0, 1, 7), "float32", np.linspace(0, 1, 7)),
        (lambda: paddle.linspace(2, 9, 1), "float32", [2]),
        (lambda: paddle.linspace(0, 10, 4, "int32"), "int32", [0, 3, 6, 10]),
        (lambda: paddle.logspace(0, 2, 3), "float32", [1, 10, 100]),
        (lambda: paddle.eye(2, 3), "float32", np.eye(2, 3)),
        (lambda: paddle.tril(X, -1), "int32", np.tril(M, -1)),
        (lambda: X.triu(2), "int32", np.triu(M, 2)),
        (lambda: paddle.tril_indices(3, 4, 1), "int64", np.tril_indices(3, 1, 4)),
        (lambda: paddle.triu_indices(3), "int64", np.triu_indices(3)),
        (lambda: paddle.diag(X, 2), "int32", np.diag(M, 2)),
        (lambda: paddle.diag(X, -5), "int32", []),
        (lambda: paddle.diag(X[0, 1:3], 1, 9), "int32", [[9, 1, 9], [9, 9, 2], [9, 9, 9]]),
        (lambda: paddle.diagflat(X, -2), "int32", np.diagflat(M, -2)),
        (lambda: paddle.meshgrid(X[0], X[:, 0])[1], "int32", np.tile(M[:, 0], (4, 1))),
        (lambda: paddle.meshgrid([X[0], X[:, 0]], indexing="xy")[0], "int32", [M[0]] * 3),
        (lambda: paddle.assign([1.0, 2.0]), "float64", [1, 2]),
        (lambda: paddle.assign(1), "int64", [1]),
        (lambda: paddle.assign(X, paddle.zeros([1])), "int32", M),
        (lambda: paddle.polar(to_tensor(2.0), to_tensor(np.pi / 2)), "complex64", 2j),
        (lambda: paddle.as_complex(to_tensor([[1.0, 2.0]])), "complex64", [1 + 2j]),
        (lambda: paddle.as_real(to_tensor([1 + 2j])), "float32", [[1, 2]]),
    ],
)
def test_values(run, dtype, expected):
    result = run()
    assert (result.dtype, result.shape) == (getattr(paddle, dtype), np.shape(expected))
    assert_allclose(result.numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("run", "error", "words"),
    [
        (lambda: paddle.zeros([2, -1]), ValueError, r"zeros.*\[2, -1\]"),
        (lambda: paddle.ones([2.5]), TypeError, "ones: expected an integer"),
        (lambda: paddle.ones([1], device="gpu"), ValueError, "ones.*gpu"),
        (lambda: paddle.ones([1], layout=None), TypeError, "ones.*layout"),
        (lambda: paddle.arange(0, 1, 0), ValueError, "arange"),
        (lambda: paddle.tril(X[0]), ValueError, r"tril.*\[4\]"),
        (lambda: paddle.meshgrid(X, X), ValueError, "meshgrid"),
        (lambda: paddle.rand([1], "int32"), TypeError, "rand.*int32"),
        (lambda: paddle.randint(3, 3), ValueError, "randint"),
        (lambda: paddle.bernoulli(to_tensor([1.5])), ValueError, "between 0 and 1"),
        (lambda: paddle.multinomial(to_tensor([0.0, 1.0]), 2), ValueError, "at least 2"),
        (lambda: paddle.multinomial(to_tensor([np.nan, 1.0])), ValueError, "finite"),
    ],
)
def test_errors(run, error, words):
    with pytest.raises(error, match=words):
        run()


@pytest.mark.parametrize("size", [2**55, 2**62, 2**70])
@pytest.mark.parametrize("name", ["zeros", "empty", "rand", "randn", "arange", "randperm"])
def test_impossible_allocation(name, size):
    with pytest.raises(MemoryError):
        getattr(paddle, name)(size)


def test_copies_have_their_own_memory_and_pass_gradients():
    x = paddle.ones([2], requires_grad=True)
    copies = [x.clone(), paddle.assign(x), paddle.meshgrid(x)[0], paddle.add_n(x)]
    paddle.add_n([copy.scale_(2.0) for copy in copies]).backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 1], [8, 8])


def test_assigning_to_a_trained_tensor_keeps_it_a_leaf():
    weight = paddle.ones([2], requires_grad=True)
    paddle.assign(weight * 3, weight)
    (weight * weight).backward()
    assert (weight.tolist(), weight.grad.tolist()) == ([3, 3], [6, 6])


N = 4000


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda: paddle.rand([N]), scipy.stats.uniform()),
        (lambda: paddle.uniform([N], "float64", -2, 3), scipy.stats.uniform(-2, 5)),
        (lambda: paddle.empty([N]).uniform_(1, 2), scipy.stats.uniform(1, 1)),
        (lambda: paddle.randn([N], "float16"), scipy.stats.norm()),
        (lambda: paddle.randn([N], "complex64").imag(), scipy.stats.norm(0, 0.5**0.5)),
        (lambda: paddle.normal(1, 2, [N]), scipy.stats.norm(1, 2)),
        (lambda: paddle.normal(paddle.ones([N]), 3.0), scipy.stats.norm(1, 3)),
        (lambda: paddle.empty([N]).normal_(-1, 0.5), scipy.stats.norm(-1, 0.5)),
        (lambda: paddle.empty([N]).exponential_(4), scipy.stats.expon(0, 0.25)),
        (
            lambda: paddle.randint(-(2**62), 2**63, [N]),
            scipy.stats.uniform(-(2.0**62), 3 * 2.0**62),
        ),
    ],
)
def test_continuous_distributions(draw, distribution):
    paddle.seed(0)
    assert scipy.stats.kstest(draw().astype("float64").numpy(), distribution.cdf).pvalue > 1e-3


WEIGHTS = to_tensor([0.0, 1.0, 0.0, 3.0, 0.0])


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda: paddle.randint(1, 5, [N]), [0, 0.25, 0.25, 0.25, 0.25]),
        (lambda: paddle.randint(0, 2**63, [N]) % 2, [0.5, 0.5]),
        (lambda: paddle.bernoulli(paddle.full([N], 0.2)), [0.8, 0.2]),
        (lambda: paddle.empty([N]).bernoulli_(0.9), [0.1, 0.9]),
        (lambda: paddle.multinomial(WEIGHTS, N, True), [0, 0.25, 0, 0.75]),
        (lambda: paddle.multinomial(WEIGHTS.expand([N, 5])), [0, 0.25, 0, 0.75]),
        (lambda: paddle.multinomial(WEIGHTS.expand([N, 5]), 2)[:, 1], [0, 0.75, 0, 0.25]),
    ],
)
def test_discrete_distributions(draw, shares):
    paddle.seed(0)
    assert_allclose(np.bincount(draw().numpy().astype(int).ravel()) / N, shares, rtol=0.15)


def test_narrow_uniform_numbers_stay_below_the_bound():
    paddle.seed(0)
    assert paddle.rand([N], "bfloat16").max() < 1


def test_randperm_is_a_shuffle():
    paddle.seed(0)
    order = paddle.randperm(50).tolist()
    assert order != sorted(order) == list(range(50))


def test_seed_and_state_repeat_the_stream():
    paddle.seed(7)
    first = paddle.rand([3]).tolist()
    state = pickle.loads(pickle.dumps(paddle.get_rng_state()))
    second = paddle.rand([3]).tolist()
    paddle.set_rng_state(state)
    assert paddle.uniform([3], seed=5).tolist() == paddle.uniform([3], seed=5).tolist()
    assert paddle.rand([3]).tolist() == second != first
    assert paddle.seed(7).initial_seed() == 7
    assert paddle.rand([3]).tolist() == first


@pytest.mark.parametrize(("dtype", "size"), [("float32", 4), ("float64", 3)])
def test_range_counts_in_the_precision_of_its_result(dtype, size):
    assert paddle.range(0, 0.3, 0.1, dtype).shape == [size]


def test_random_integers_must_fit_their_dtype():
    assert paddle.randint(255, 256, [1], "uint8").tolist() == [255]
    with pytest.raises(ValueError, match="int32 bounds"):
        paddle.randint(0, 2**40, [2], "int32")
    with pytest.raises(ValueError, match="uint8 bounds"):
        paddle.zeros([2], "uint8").random_(-1, 3)
