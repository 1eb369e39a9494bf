"""`paddle.distribution`, against SciPy, numerical integration and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import oarlock as paddle
from oarlock import distribution as D


def tensor(values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def tilted(p):
    """The continuous Bernoulli distribution, for `p` below a half."""
    rate = np.log((1 - p) / p)
    return stats.truncexpon(rate, scale=1 / rate)


# A class, its parameters, other parameters, and SciPy's equivalent.
SCALAR = [
    (D.Normal, (1, 2), (0, 3), stats.norm),
    (D.Uniform, (-1, 2), (-2, 3), lambda a, b: stats.uniform(a, b - a)),
    (D.Laplace, (1, 2), (0, 3), stats.laplace),
    (D.Cauchy, (1, 2), (0, 3), stats.cauchy),
    (D.Gumbel, (1, 2), None, stats.gumbel_r),
    (D.LogNormal, (0.5, 0.4), (0, 1), lambda m, s: stats.lognorm(s, scale=np.exp(m))),
    (D.Exponential, (2,), (3,), lambda rate: stats.expon(scale=1 / rate)),
    (D.Gamma, (0.7, 2), (3, 1), lambda a, rate: stats.gamma(a, scale=1 / rate)),
    (D.Chi2, (3,), (5,), stats.chi2),
    (D.Beta, (2, 1), (3, 4), stats.beta),
    (D.StudentT, (5, 1, 2), None, stats.t),
    (D.ContinuousBernoulli, (0.2,), (0.4,), tilted),
    (D.ContinuousBernoulli, (0.4998,), (0.1,), tilted),
    (D.Bernoulli, (0.3,), (0.6,), stats.bernoulli),
    (D.Geometric, (0.3,), (0.6,), lambda p: stats.geom(p, loc=-1)),
    (D.Poisson, (3,), (5,), stats.poisson),
    (D.Poisson, (60,), (55,), stats.poisson),
    (D.Binomial, (7, 0.3), (9, 0.6), stats.binom),
]
scalars = pytest.mark.parametrize(("kind", "given", "others", "like"), SCALAR)


def log_density(reference):
    return getattr(reference, "logpdf", None) or reference.logpmf


@scalars
def test_values(kind, given, others, like):
    ours, reference = kind(*map(tensor, given)), like(*given)
    levels = np.array([0.1, 0.45, 0.9])
    points = reference.ppf(levels)
    pairs = [
        (ours.log_prob(tensor(points)), log_density(reference)(points)),
        (ours.prob(tensor(points)).log(), log_density(reference)(points)),
        (ours.entropy(), reference.entropy()),
    ]
    if kind is not D.Cauchy:
        pairs += [(ours.mean, reference.mean()), (ours.stddev, reference.std())]
    if hasattr(ours, "cdf"):
        pairs.append((ours.cdf(tensor(points)), reference.cdf(points)))
    if hasattr(ours, "icdf"):
        pairs.append((ours.icdf(tensor(levels)), points))
    if others:
        first, second = log_density(reference), log_density(like(*others))
        if hasattr(reference, "logpdf"):
            gap = integrate.quad(lambda u: first(x := reference.ppf(u)) - second(x), 0, 1)[0]
        else:
            gap = reference.expect(lambda k: first(k) - second(k), maxcount=300)
        pairs.append((D.kl_divergence(ours, kind(*map(tensor, others))), gap))
    for found, expected in pairs:
        assert_allclose(found.numpy(), expected, rtol=2e-6, atol=1e-7)


@scalars
def test_samples(kind, given, others, like):
    paddle.seed(0)
    batch = [paddle.full([2], value, "float32") for value in given]
    drawn = kind(*batch).sample([2000])
    assert (drawn.shape, drawn.dtype) == ([2000, 2], paddle.float32)
    points = like(*given).ppf([0.05, 0.3, 0.6, 0.95])
    shares = (drawn.numpy().reshape(-1, 1) <= points).mean(0)
    assert_allclose(shares, like(*given).cdf(points), atol=0.03)


@scalars
def test_gradients(kind, given, others, like):
    def total(*values):
        ours = kind(*values)
        return ours.entropy() + ours.log_prob(tensor(like(*given).ppf(0.4)))

    leaves = [tensor(value) for value in given]
    total(*leaves).backward()
    for i in range(kind is D.Binomial, len(given)):
        up, down = (total(*map(tensor, given + h * np.eye(len(given))[i])) for h in (1e-5, -1e-5))
        assert_allclose(leaves[i].grad.item(), (up - down).item() / 2e-5, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("kind", "given"), [row[:2] for row in SCALAR[:12] if row[0] != D.Cauchy])
def test_rsample_has_the_means_gradient(kind, given):
    paddle.seed(0)
    leaves = [tensor(value) for value in given]
    found = paddle.grad(kind(*leaves).rsample([20000]).mean(), leaves)
    expected = paddle.grad(kind(*leaves).mean + 0 * sum(leaves), leaves)
    assert_allclose([x.item() for x in found], [x.item() for x in expected], rtol=0.03, atol=0.03)


def test_categorical():
    paddle.seed(0)
    logits = np.array([[1.0, 2, 3], [3, 1, 1]])
    shares = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    ours, drawn = D.Categorical(tensor(logits)), D.Categorical(tensor(logits)).sample([50, 60])
    assert drawn.shape == [50, 60, 2]
    assert_allclose(np.eye(3)[drawn.numpy()].mean((0, 1)), shares, atol=0.03)
    assert_allclose(ours.entropy().numpy(), stats.entropy(shares, axis=1))
    gap = ours.kl_divergence(D.Categorical(tensor(logits[::-1])))
    assert_allclose(gap.numpy(), stats.entropy(shares, shares[::-1], axis=1)[:, None])
    assert_allclose(ours.probs(paddle.to_tensor([[2], [0]])).numpy(), [[0.5], [0.6]])
    assert D.Categorical([0.0, -np.inf]).entropy().item() == 0


COVARIANCE = np.array([[2, 0.5, 0.1], [0.5, 1, -0.3], [0.1, -0.3, 3]])
LOC = np.array([1.0, 2, 3])
GAUSSIAN = stats.multivariate_normal(LOC, COVARIANCE)
VECTORS = [
    (lambda: D.Dirichlet(tensor(LOC)), stats.dirichlet(LOC)),
    (lambda: D.Multinomial(5, tensor(LOC)), stats.multinomial(5, LOC / 6)),
    (lambda: D.MultivariateNormal(tensor(LOC), tensor(COVARIANCE)), GAUSSIAN),
    (lambda: D.MultivariateNormal(LOC, None, tensor(np.linalg.inv(COVARIANCE))), GAUSSIAN),
    (lambda: D.MultivariateNormal(LOC, scale_tril=np.linalg.cholesky(COVARIANCE)), GAUSSIAN),
    (lambda: D.Independent(D.Normal(LOC, LOC), 1), stats.multivariate_normal(LOC, LOC**2)),
]


@pytest.mark.parametrize(("make", "reference"), VECTORS)
def test_vectors(make, reference):
    paddle.seed(0)
    ours = make()
    drawn = ours.sample([4000]).numpy()
    assert_allclose(ours.log_prob(tensor(drawn[0])).item(), log_density(reference)(drawn[0]))
    assert_allclose(ours.entropy().item(), reference.entropy())
    assert_allclose(drawn.mean(0), ours.mean.numpy(), rtol=0.06)
    assert_allclose(drawn.var(0), ours.variance.numpy(), rtol=0.1)


def test_multivariate_divergence():
    ours = D.MultivariateNormal(LOC, tensor(COVARIANCE))
    expected = (np.trace(COVARIANCE) + LOC @ LOC - 3 - np.linalg.slogdet(COVARIANCE)[1]) / 2
    found = D.kl_divergence(ours, D.MultivariateNormal(0 * LOC, tensor(np.eye(3))))
    assert_allclose(found.item(), expected)


def test_lkj():
    paddle.seed(0)
    factors = D.LKJCholesky(4, 1.5).sample([3000]).numpy()
    correlations = factors @ factors.swapaxes(1, 2)
    assert_allclose(correlations[:, range(4), range(4)], 1, rtol=1e-5)
    for row, column in zip(*np.tril_indices(4, -1)):  # All have one marginal distribution.
        assert stats.kstest(correlations[:, row, column], stats.beta(2.5, 2.5, -1, 2).cdf)[0] < 0.04
    found = D.LKJCholesky(2, tensor(3)).log_prob(tensor([[1, 0], [0.6, 0.8]]))
    assert_allclose(found.item(), stats.beta(3, 3, -1, 2).logpdf(0.6))


def test_extreme_parameters():
    paddle.seed(0)
    sparse = D.Dirichlet(paddle.full([3], 1e-4))
    assert sparse.log_prob(sparse.sample([100])).isfinite().all()
    assert D.Beta(1.0, 1.0).log_prob(paddle.to_tensor([0.0, 1.0])).tolist() == [0, 0]
    assert D.Binomial(3, 1.0).entropy().item() == D.Poisson(0.0).entropy().item() == 0
    assert D.kl_divergence(D.Uniform(0, 2), D.Uniform(0, 1)).item() == np.inf
    seeded = [D.Normal(0.0, 1.0).sample([3], seed=5).tolist() for _ in range(2)]
    assert seeded[0] == seeded[1]


@pytest.mark.parametrize(
    ("kind", "given", "like"), [(*row[:2], row[3]) for row in SCALAR if row[0] is not D.Bernoulli]
)
def test_beyond_the_support(kind, given, like):
    leaves, reference = [tensor(value) for value in given], like(*given)
    points = np.array([-3, -2, reference.median(), 9])
    ours, expected = kind(*leaves), log_density(reference)(points)
    found = ours.log_prob(tensor(points))
    assert_allclose(found.numpy(), expected, rtol=1e-6, atol=1e-9)
    assert all(x.isfinite() for x in paddle.grad(found[found.isfinite()].sum(), leaves))
    assert kind is D.Uniform or ours.log_prob(tensor(np.nan)).isnan()
    if hasattr(ours, "cdf"):
        assert_allclose(ours.cdf(tensor(points + 0.5)).numpy(), reference.cdf(points + 0.5), 1e-6)


@scalars
def test_results_keep_a_narrow_dtype(kind, given, others, like):
    def made(values):
        return kind(*(paddle.full([2], value, "float16") for value in values))

    ours = made(given)
    found = [ours.log_prob(0.5), ours.entropy(), ours.sample()]
    found += [ours.cdf(0.5)] if hasattr(ours, "cdf") else []
    found += [ours.kl_divergence(made(others))] if others else []
    found += [ours.mean, ours.variance] if kind is not D.Cauchy else []
    assert [x.dtype for x in found] == [paddle.float16] * len(found)


def test_impossible_values_at_the_edges():
    for ours, value in [
        (D.LogNormal(0.0, 1.0), 0),
        (D.Poisson(0.0), -1),
        (D.Dirichlet([1.0, 2]), [-1, 2]),
        (D.Multinomial(3, [0.0, 1]), [-1, 4]),
        (D.Multinomial(3, [1.0, 1]), [-1, -4]),
    ]:
        assert ours.log_prob(tensor(value)).item() == -np.inf
    assert D.Geometric(1.0).cdf(tensor([-1, 0, 3])).tolist() == [0, 1, 1]


def test_ruling_out_a_rare_outcome_is_infinitely_far():
    assert D.Binomial(200, 0.01).kl_divergence(D.Binomial(150, 0.01)).item() == np.inf
    rare, never = D.Categorical([0.0, -200]), D.Categorical([0.0, -np.inf])
    assert [p.kl_divergence(never).item() for p in (rare, never)] == [np.inf, 0]


@pytest.mark.parametrize(
    ("kind", "given", "others", "point"),
    [
        (D.Gamma, (1e6, 1e6), (1.01e6, 1.01e6), 1.0),
        (D.Beta, (1e6, 1e6), (1.001e6, 1e6), 0.5),
        (D.Dirichlet, ([1e6, 1e6],), ([1.001e6, 1e6],), [0.5, 0.5]),
        (D.Poisson, (1e6,), (1.001e6,), 1e6),
    ],
)
def test_large_parameters_lose_no_digits_in_float32(kind, given, others, point):
    def results(dtype):
        p, q = (kind(*(paddle.to_tensor(x, dtype) for x in each)) for each in (given, others))
        found = p.log_prob(paddle.to_tensor(point, dtype)), p.entropy(), p.kl_divergence(q)
        assert {x.dtype for x in found} == {getattr(paddle, dtype)}
        return [x.item() for x in found]

    assert_allclose(results("float32"), results("float64"), rtol=1e-6)


def test_small_probabilities_lose_no_digits_in_float32():
    assert_allclose(D.Geometric(1e-9).cdf(10).item(), stats.geom.cdf(11, 1e-9), rtol=1e-5)
    assert_allclose(D.Cauchy(0.0, 1.0).cdf(-1e8).item(), 1e-8 / np.pi, rtol=1e-5)
    stick, x = D.StickBreakingTransform(), paddle.to_tensor([20.0, 1, 2])
    assert_allclose(stick.inverse(stick(x)).numpy(), x.numpy(), rtol=1e-5)
    stretch = D.PowerTransform(paddle.to_tensor(40.0)).forward_log_det_jacobian(x / 100)
    assert_allclose(stretch.numpy(), np.log(40) + 39 * np.log(x.numpy() / 100), rtol=1e-5)


def test_a_certain_bernoulli_draw_is_certain():
    paddle.seed(0)
    ours = D.Bernoulli(paddle.to_tensor([0, 1, 2**-10], "bfloat16"))
    assert ours.sample([2000])[:, :2].astype("float32").mean(0).tolist() == [0, 1]
    assert ours.mean[2].item() == 2**-10


def test_a_multivariate_normal_has_its_widest_precision_and_any_signs_in_its_factor():
    ours = D.MultivariateNormal(tensor(LOC), scale_tril=-paddle.eye(3))
    assert ours.mean.dtype == ours.sample().dtype == paddle.float64
    assert_allclose(ours.entropy().item(), 3 * stats.norm.entropy())


@pytest.mark.parametrize("axis", [1, -2])
def test_a_stack_of_transforms_of_vectors(axis):
    stick, x = D.StickBreakingTransform(), tensor(np.arange(24).reshape(4, 2, 3) / 24)
    stack = D.StackTransform([stick, stick], axis)
    assert (stack.forward_shape(x.shape), stack.inverse_shape([4, 2, 4])) == ((4, 2, 4), (4, 2, 3))
    assert_allclose(*(each.forward_log_det_jacobian(x).numpy() for each in (stack, stick)))


def test_complex_normal_is_two_real_ones():
    ours, part = D.Normal(1 + 2j, 2.0), stats.norm(scale=2**0.5)
    found = ours.log_prob(paddle.to_tensor(2 + 0j)).item()
    assert_allclose(found, part.logpdf([1, -2]).sum(), rtol=1e-6)
    assert_allclose(ours.entropy().item(), 2 * part.entropy(), rtol=1e-6)


class Wait(D.ExponentialFamily):
    """The exponential distribution, as a user would define it."""

    _mean_carrier_measure = 0

    def __init__(self, rate):
        self.rate = rate
        super().__init__(rate.shape)

    _natural_parameters = property(lambda self: (-self.rate,))

    def _log_normalizer(self, x):
        return -(-x).log()


def test_a_users_exponential_family():
    rate, other = tensor([0.5, 2]), tensor([1, 3])
    found, expected = (
        kind(rate).entropy() + 3 * D.kl_divergence(kind(rate), kind(other))
        for kind in (Wait, D.Exponential)
    )
    assert_allclose(found.numpy(), expected.numpy())
    assert_allclose(*(paddle.grad(x, rate)[0].numpy() for x in (found, expected)))


def test_the_nearest_registered_divergence_wins():
    class Special(D.Normal):
        pass

    D.register_kl(Special, D.Normal)(lambda p, q: p.kl_divergence(q) + 7)
    assert D.kl_divergence(Special(0, 1), Special(0, 1)).item() == 7
    assert D.kl_divergence(D.Normal(0, 1), Special(0, 1)).item() == 0


TRANSFORMS = [
    lambda: D.AffineTransform(tensor(1), tensor(-2)),
    D.ExpTransform,
    lambda: D.PowerTransform(tensor(3)),
    D.SigmoidTransform,
    D.TanhTransform,
    D.StickBreakingTransform,
    lambda: D.ReshapeTransform((3,), (1, 3)),
    lambda: D.IndependentTransform(D.AffineTransform(tensor(1), tensor(2)), 1),
    lambda: D.AffineTransform(tensor(1), tensor(2))(D.StickBreakingTransform()),
    lambda: D.StackTransform([D.ExpTransform(), D.TanhTransform(), D.SigmoidTransform()], -1),
]


@pytest.mark.parametrize("make", TRANSFORMS)
def test_transforms(make):
    transform, x = make(), np.array([0.3, 0.9, 1.4])
    y = transform(tensor(x))
    assert list(transform.forward_shape([3])) == y.shape
    assert list(transform.inverse_shape(y.shape)) == [3]
    assert_allclose(transform.inverse(y).numpy(), x)
    columns = [transform(tensor(x + h)) - transform(tensor(x - h)) for h in 1e-6 * np.eye(3)]
    stretch = np.linalg.slogdet([column.numpy().ravel()[:3] / 2e-6 for column in columns])[1]
    moved = transform(D.Independent(D.Normal(0 * x, 1 + 0 * x), 1))
    assert_allclose(moved.log_prob(y).item(), stats.norm.logpdf(x).sum() - stretch, rtol=1e-6)
    assert moved.sample([2]).shape == [2, *y.shape]
    forward = transform.forward_log_det_jacobian(tensor(x))
    assert_allclose(transform.inverse_log_det_jacobian(y).numpy(), -forward.numpy())


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: D.Normal("0", 1), TypeError),
        (lambda: D.Normal([0, 0], [1, 1, 1]), ValueError),
        (lambda: D.Normal(0, 1).sample(3), TypeError),
        (lambda: D.Cauchy(0, 1).variance, ValueError),
        (lambda: D.Chi2(-1.0), ValueError),
        (lambda: D.Gamma(-0.5, 1).sample(), ValueError),
        (lambda: D.Gamma(1, -2).sample(), ValueError),
        (lambda: D.Categorical([1, 2]).probs([0]), TypeError),
        (lambda: D.StudentT(1, 0, -1), ValueError),
        (lambda: D.Multinomial(0, [1.0]), ValueError),
        (lambda: D.MultivariateNormal(LOC), ValueError),
        (lambda: D.MultivariateNormal(LOC, np.eye(2)), ValueError),
        (lambda: D.LKJCholesky(3, sample_method="other"), ValueError),
        (lambda: D.Independent(D.Normal(0, 1), 1), ValueError),
        (lambda: D.Poisson(1.0).rsample(), NotImplementedError),
        (lambda: D.kl_divergence(D.Beta(1, 1), D.Gamma(1, 1)), NotImplementedError),
        (lambda: D.AbsTransform().forward_log_det_jacobian(tensor(1)), NotImplementedError),
        (lambda: D.SoftmaxTransform().forward(tensor(1)), ValueError),
        (lambda: D.ReshapeTransform((2, 3), (6,)).forward(paddle.ones([2, 3, 3])), ValueError),
        (lambda: D.ReshapeTransform((2, 3), (6,)).forward_shape([3, 2]), ValueError),
    ],
)
def test_refusals(call, error):
    with pytest.raises(error):
        call()
