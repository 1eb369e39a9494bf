"""Values and parameters of distributions broadcast in each direction. SciPy gives each element."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import oarlock as paddle
from oarlock import distribution as D

# Batch shapes of the first parameter, of the others, and of a value or a second distribution.
LAYOUTS = [
    ((), (), (2, 3)),
    ((2, 3), (), ()),
    ((), (3,), (1,)),
    ((3,), (3, 1), (3,)),
    ((2, 1), (1,), (3, 1, 2)),
    ((1,), (3, 2, 1), (2,)),
]
layouts = pytest.mark.parametrize(("first", "rest", "third"), LAYOUTS)


def tensor(values):
    return paddle.to_tensor(values, "float64")


def near(value, shape):
    """Different numbers close to `value`, or different counts if that is an int."""
    steps = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return value + steps % 3 if isinstance(value, int) else value * (1 + steps / 50)


def same(found, expected):
    assert tuple(found.shape) == np.shape(expected)
    assert_allclose(found.numpy(), expected, rtol=1e-6, atol=1e-9)


def tilted(p):
    rate = np.log((1 - p) / p)
    return stats.truncexpon(rate, scale=1 / rate)


SCALARS = [  # A class, parameters, a value, and SciPy's equivalent.
    (D.Normal, (1.0, 2.0), 0.5, stats.norm),
    (D.Uniform, (-1.0, 2.0), 0.5, lambda a, b: stats.uniform(a, b - a)),
    (D.Laplace, (1.0, 2.0), 0.5, stats.laplace),
    (D.Cauchy, (1.0, 2.0), 0.5, stats.cauchy),
    (D.Gumbel, (1.0, 2.0), 0.5, stats.gumbel_r),
    (D.LogNormal, (0.5, 0.4), 0.5, lambda m, s: stats.lognorm(s, scale=np.exp(m))),
    (D.Exponential, (2.0,), 0.5, lambda rate: stats.expon(scale=1 / rate)),
    (D.Gamma, (0.7, 2.0), 0.5, lambda a, rate: stats.gamma(a, scale=1 / rate)),
    (D.Chi2, (3.0,), 0.5, stats.chi2),
    (D.Beta, (2.0, 1.5), 0.5, stats.beta),
    (D.StudentT, (5.0, 1.0, 2.0), 0.5, stats.t),
    (D.ContinuousBernoulli, (0.2,), 0.5, tilted),
    (D.Bernoulli, (0.3,), 0, stats.bernoulli),
    (D.Geometric, (0.3,), 1, lambda p: stats.geom(p, loc=-1)),
    (D.Poisson, (3.0,), 1, stats.poisson),
    (D.Binomial, (7, 0.3), 1, stats.binom),
]


def log_density(reference):
    return getattr(reference, "logpdf", None) or reference.logpmf


def each(function, *arrays, signature=None):
    with np.errstate(invalid="ignore"):  # It reads the flags that a kernel's idle lanes have set.
        return np.vectorize(function, [float], signature=signature)(*arrays)


@pytest.mark.parametrize(("kind", "centres", "point", "like"), SCALARS)
def test_scalars(kind, centres, point, like):
    def gap(*numbers):  # Which `test_distribution` compares with an integral.
        halves = numbers[: len(centres)], numbers[len(centres) :]
        return D.kl_divergence(*(kind(*map(tensor, half)) for half in halves)).item()

    for first, rest, third in LAYOUTS:
        given = [near(centre, rest if i else first) for i, centre in enumerate(centres)]
        ours, reference = kind(*map(tensor, given)), like(*given)
        x, level = near(point, third), near(0.3, third)
        x = x % 2 if kind is D.Bernoulli else x
        same(ours.log_prob(tensor(x)), log_density(reference)(x))
        same(ours.prob(tensor(x)), np.exp(log_density(reference)(x)))
        same(ours.entropy(), like(*np.broadcast_arrays(*given)).entropy())
        if hasattr(ours, "cdf"):
            same(ours.cdf(tensor(x)), reference.cdf(x))
        if hasattr(ours, "icdf"):
            same(ours.icdf(tensor(level)), reference.ppf(level))
        if kind not in (D.Gumbel, D.StudentT):
            others = [near(c + 3 if isinstance(c, int) else 1.3 * c, third) for c in centres]
            same(D.kl_divergence(ours, kind(*map(tensor, others))), each(gap, *given, *others))


@layouts
@pytest.mark.parametrize("counts", [[1, 2, 3], [2]])
def test_multinomial(first, rest, third, counts):
    shares = softmax(5 * near(1.0, (*first, 3)) ** 2, -1)
    k = np.array([np.roll(counts, i) for i in near(0, third).flat]).reshape(*third, -1)
    ours, whole = D.Multinomial(6, tensor(shares)), k * np.ones(3)
    expected = each(stats.multinomial.logpmf, whole, 6, shares, signature="(n),(),(n)->()")
    same(ours.log_prob(tensor(k)), expected)
    same(ours.prob(tensor(k)), np.exp(expected))
    same(ours.entropy(), each(stats.multinomial.entropy, 6, shares, signature="(),(n)->()"))


@layouts
@pytest.mark.parametrize("width", [3, 1])
def test_dirichlet(first, rest, third, width):
    def gap(a, b):
        return D.kl_divergence(D.Dirichlet(tensor(a)), D.Dirichlet(tensor(b))).item()

    a, b = near(2.0, (*first, 3)), near(0.7, (*third, 3))
    x = softmax(b**3, -1) if width == 3 else np.full((*third, 1), 1 / 3)
    ours, pair = D.Dirichlet(tensor(a)), "(n),(n)->()"
    same(ours.log_prob(tensor(x)), each(stats.dirichlet.logpdf, x * np.ones(3), a, signature=pair))
    same(ours.entropy(), each(stats.dirichlet.entropy, a, signature="(n)->()"))
    same(D.kl_divergence(ours, D.Dirichlet(tensor(b))), each(gap, a, b, signature=pair))


@layouts
@pytest.mark.parametrize("width", [3, 1])
def test_multivariate_normal(first, rest, third, width):
    def covariances(shape):
        return near(0.5, (*shape, 1, 1)) + near(1.0, (*shape, 1, 3)) * np.eye(3)

    def gap(loc, ours, x, theirs):  # The mean of a quadratic is its value at the mean, and a trace.
        at_mean = normal.logpdf(loc, x, theirs) - np.trace(np.linalg.solve(theirs, ours)) / 2
        return -normal.entropy(loc, ours) - at_mean

    normal, ones = stats.multivariate_normal, np.ones(3)
    loc, matrix, x = near(1.0, (*first, 3)), covariances(rest), near(-0.5, (*third, width))
    ours = D.MultivariateNormal(tensor(loc), tensor(matrix))
    expected = each(normal.logpdf, x * ones, loc, matrix, signature="(n),(n),(n,n)->()")
    same(ours.log_prob(tensor(x)), expected)
    same(ours.entropy(), each(normal.entropy, loc, matrix, signature="(n),(n,n)->()"))
    other = 2 * covariances(third)
    expected = each(gap, loc, matrix, x * ones, other, signature="(n),(n,n),(n),(n,n)->()")
    same(D.kl_divergence(ours, D.MultivariateNormal(tensor(x), tensor(other))), expected)


@layouts
def test_lkj(first, rest, third):
    eta, r = near(1.5, first), near(0.4, third)
    factors = np.stack([1 + 0 * r, 0 * r, r, np.sqrt(1 - r**2)], -1).reshape(*third, 2, 2)
    found = D.LKJCholesky(2, tensor(eta)).log_prob(tensor(factors))
    same(found, stats.beta(eta, eta, -1, 2).logpdf(r))


@layouts
def test_categorical(first, rest, third):
    logits, others = near(1.0, (*first, 3)) ** 9, near(2.0, (*third, 3)) ** 2
    ours, positions = D.Categorical(tensor(logits)), near(0, (*third, 2))
    shares = logits / logits.sum(-1, keepdims=True)
    expected = each(np.take, shares, positions, signature="(n),(k)->(k)")
    same(ours.log_prob(paddle.to_tensor(positions)), np.log(expected))
    p, q = np.broadcast_arrays(softmax(logits, -1), softmax(others, -1))
    same(ours.entropy(), stats.entropy(softmax(logits, -1), axis=-1))
    same(ours.kl_divergence(D.Categorical(tensor(others))), stats.entropy(p, q, axis=-1)[..., None])


@layouts
@pytest.mark.parametrize("widths", [(3, 1, 1), (1, 3, 1), (1, 3, 3), (3, 3, 1)])
def test_independent_and_transformed(first, rest, third, widths):
    loc, scale, y = (near(0.8, (*s, n)) for s, n in zip((first, rest, third), widths))
    normal = D.Independent(D.Normal(tensor(loc), tensor(scale)), 1)
    same(normal.log_prob(tensor(y)), stats.norm(loc, scale).logpdf(y).sum(-1))
    same(normal.entropy(), stats.norm(loc, scale + 0 * loc).entropy().sum(-1))
    expected = stats.lognorm(scale, scale=np.exp(loc)).logpdf(y)
    same(D.ExpTransform()(normal).log_prob(tensor(y)), expected.sum(-1))
    steps = [D.AffineTransform(tensor(loc), tensor(scale)), D.ExpTransform()]
    standard = D.Normal(tensor([0]), tensor(1))
    for base, total in ((standard, expected), (D.Independent(standard, 1), expected.sum(-1))):
        same(D.TransformedDistribution(base, steps).log_prob(tensor(y)), total)


@layouts
@pytest.mark.parametrize("widths", [(3, 1, 1), (1, 3, 1), (1, 1, 3)])
def test_jacobians(first, rest, third, widths):
    loc, power, x = (near(1.5, (*s, n)) for s, n in zip((first, rest, third), widths))
    steps = [
        D.ExpTransform(),
        D.PowerTransform(tensor(power)),
        D.AffineTransform(tensor(loc), tensor(-2)),
    ]
    stretch = np.log(2 * power) + power * x + 0 * loc
    chain = D.ChainTransform(steps)
    for transform, total in ((chain, stretch), (D.IndependentTransform(chain, 1), stretch.sum(-1))):
        same(transform.forward_log_det_jacobian(tensor(x)), total)
        same(transform.inverse_log_det_jacobian(transform(tensor(x))), -total)


def test_a_stack_has_a_jacobian_for_each_result():
    stack = D.StackTransform([D.AffineTransform(tensor([0, 1]), tensor(s)) for s in (2, 3)])
    same(stack.forward_log_det_jacobian(tensor([5, 6])), np.log([[2, 2], [3, 3]]))


@pytest.mark.parametrize("shape", [(), (3,), (2, 1)])
@pytest.mark.parametrize("method", ["sample", "rsample"])
def test_a_base_that_transforms_broadcast_is_drawn_for_each_copy(shape, method):
    paddle.seed(0)
    centre, shift = near(100.0, shape), near(-500.0, (2, 3))
    moved = D.AffineTransform(tensor(shift), tensor(1))(D.Normal(tensor(centre), tensor(1)))
    noise = getattr(moved, method)([40, 50]).numpy() - centre - shift
    assert noise.shape == (40, 50, 2, 3)
    assert_allclose(noise.mean((0, 1)), 0, atol=0.1)
    assert_allclose(np.cov(noise.reshape(-1, 6).T), np.eye(6), atol=0.12)


@pytest.mark.parametrize(
    "call",
    [
        lambda: D.Multinomial(2, [1.0]).log_prob(tensor([1, 1])),
        lambda: D.Dirichlet([2.0]).log_prob(tensor([0.5, 0.5])),
        lambda: D.LKJCholesky(4).log_prob(tensor(np.eye(2))),
        lambda: D.kl_divergence(D.Dirichlet([1.0, 2]), D.Dirichlet([1.0])),
        lambda: D.kl_divergence(D.Categorical([1.0, 2]), D.Categorical([1.0])),
    ],
)
def test_events_of_another_size_are_refused(call):
    with pytest.raises(ValueError, match=r"broadcast|same outcomes"):
        call()
