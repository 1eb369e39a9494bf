"""The losses over alignments, margins and very many classes, against their definitions."""

import itertools

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_expit, log_softmax, logsumexp
from slopes import check, draw

import oarlock as paddle
from oarlock import nn
from oarlock.nn import functional as F

T = paddle.to_tensor
A, B, C = (draw(4, 3, seed=seed) for seed in range(3))
SIGNS, LABELS = np.sign(draw(4, 3, seed=3)), np.array([2, 0, 1, 2])
HOT, COUNTS = np.eye(3)[LABELS], np.arange(12.0).reshape(4, 3)
TEXTS, FRAMES, LENGTHS = np.array([[1, 1], [2, 1], [2, -7], [9, 9]]), [4, 3, 2, 3], [2, 2, 1, 0]
ALIGNED = T(TEXTS), T(FRAMES), T(LENGTHS)


def relu(x):
    return np.maximum(x, 0)


def cosines(a, b):
    return (a * b).sum(1) / norm(a, axis=1) / norm(b, axis=1)


def ctc(logits):
    def spelled(path):
        return [symbol for symbol, _ in itertools.groupby(path) if symbol]

    return -np.array(
        [
            logsumexp(
                [
                    log_softmax(logits[:frames, i], 1)[range(frames), path].sum()
                    for path in itertools.product(range(3), repeat=frames)
                    if spelled(path) == list(TEXTS[i, :length])
                ]
            )
            for i, (frames, length) in enumerate(zip(FRAMES, LENGTHS))
        ]
    )


def transducer(x):
    def rest(i, t, u):
        if t == FRAMES[i]:
            return 0 if u == LENGTHS[i] else -np.inf
        emit = x[i, t, u, TEXTS[i, u]] + rest(i, t, u + 1) if u < LENGTHS[i] else -np.inf
        return np.logaddexp(emit, x[i, t, u, 0] + rest(i, t + 1, u))

    return -np.array([rest(i, 0, 0) for i in range(4)])


def triplets(a, p, n, order):
    near, far, other = (norm(x + 1e-6, order, 1) for x in (a - p, a - n, p - n))
    return relu(near - np.minimum(far, other) + 0.7)


def arcface(x):
    turned = np.cos(1.2 * np.arccos(x) + 0.3) - 0.1
    return -(log_softmax(4 * np.where(HOT, turned, x), 1) * HOT).sum(1, keepdims=True)


def tree(x, w):  # Of three classes, 0 is one turn from the root, and the others two.
    root, child = (x @ w.T).T
    first = log_expit(np.where(LABELS == 0, root, -root))
    return -(first + log_expit(np.choose(LABELS, [0, -child, child])))[:, None]


def npair(a, b):
    same = HOT @ HOT.T
    loss = -(log_softmax(a @ b.T, 1) * same / same.sum(1)[:, None]).sum(1).mean()
    return loss + 0.1 * (a * a + b * b).sum(1).mean()


def ranked(x):
    listed = [[2, 0], [1], [], [0, 1, 2]]
    return np.array(
        [
            sum(relu(1 - row[i] + row[j]) for i in own for j in {0, 1, 2} - set(own)) / 3
            for row, own in zip(x, listed)
        ]
    )


CASES = {
    "ctc": (lambda x: F.ctc_loss(x, *ALIGNED, reduction="none"), ctc, draw(4, 4, 3)),
    "ctc mean": (
        lambda x: nn.CTCLoss()(x, *ALIGNED),
        lambda x: np.mean(ctc(x) / [2, 2, 1, 1]),
        draw(4, 4, 3),
    ),
    "rnnt": (lambda x: nn.RNNTLoss(0, 0, "none")(x, *ALIGNED), transducer, draw(4, 4, 3, 3)),
    "soft margin": (
        lambda x: nn.SoftMarginLoss("none")(x, T(SIGNS)),
        lambda x: -log_expit(x * SIGNS),
        A * 99,
    ),
    "labels soft margin": (
        lambda x, w: nn.MultiLabelSoftMarginLoss(w, "none")(x, T(HOT)),
        lambda x, w: -(w * log_expit(x * (2 * HOT - 1))).mean(1),
        A,
        B,
    ),
    "hinge": (
        lambda x: nn.HingeEmbeddingLoss(0.5, "none")(x, T(SIGNS)),
        lambda x: np.where(SIGNS > 0, x, relu(0.5 - x)),
        A,
    ),
    "cosine": (
        lambda a, b: nn.CosineEmbeddingLoss(-0.9, "none")(a, b, T([1, -1, -1, 1])),
        lambda a, b: np.where([1, 0, 0, 1], 1 - cosines(a, b), relu(cosines(a, b) + 0.9)),
        A,
        B,
    ),
    "triplet": (
        nn.TripletMarginLoss(0.7, 3, swap=True, reduction="none"),
        lambda *x: triplets(*x, 3),
        A,
        B,
        C,
    ),
    "own distance": (
        nn.TripletMarginWithDistanceLoss(nn.PairwiseDistance(1), 0.7, True, "none"),
        lambda *x: triplets(*x, 1),
        A,
        B,
        C,
    ),
    "multi margin": (
        lambda x, w: nn.MultiMarginLoss(2, 0.6, w, "none")(x, T(LABELS)),
        lambda x, w: (
            w[LABELS] * ((1 - HOT) * relu(0.6 + x - (x * HOT).sum(1)[:, None]) ** 2).mean(1)
        ),
        A,
        B[0],
    ),
    "labels margin": (
        lambda x: nn.MultiLabelMarginLoss("none")(
            x, T([[2, 0, -1], [1, -1, 0], [-1, 9, 9], [0, 1, 2]])
        ),
        ranked,
        A,
    ),
    "npair": (lambda a, b: F.npair_loss(a, b, T(LABELS), 0.4), npair, A, B),
    "dice": (
        lambda x: F.dice_loss(x, T(LABELS[:, None]), 0.1),
        lambda x: np.mean(1 - 2 * (x * HOT).sum(1) / (x.sum(1) + 1.1)),
        abs(A),
    ),
    "poisson": (
        lambda x: nn.PoissonNLLLoss(False, reduction="none")(x, T(COUNTS, x.dtype)),
        lambda x: x - COUNTS * np.log(x + 1e-8),
        abs(A) + 1,
    ),
    "gaussian": (
        nn.GaussianNLLLoss(True, reduction="none"),
        lambda x, y, v: -stats.norm.logpdf(y, x, np.sqrt(v)[:, None]),
        A,
        B,
        abs(C[:, 0]) + 1,
    ),
    "hsigmoid": (lambda x, w: F.hsigmoid_loss(x, T(LABELS), 3, w), tree, A, B[:2]),
    "arcface": (
        lambda x: F.margin_cross_entropy(x, T(LABELS), 1.2, 0.3, 0.1, 4, reduction=None),
        arcface,
        np.tanh(A),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    check(*CASES[name])


def test_poisson_in_full_is_near_the_likelihood():
    losses = F.poisson_nll_loss(T(A), T(COUNTS), full=True, reduction="none")
    assert_allclose(losses.numpy(), -stats.poisson.logpmf(COUNTS, np.exp(A)), atol=0.05)


def gradient(loss, array):
    x = T(array, "float32", stop_gradient=False)
    return paddle.grad(loss(x), x)[0].numpy()


def test_options_that_change_only_the_gradient():
    plain, timed = (
        gradient(lambda x, by=by: nn.CTCLoss()(x, *ALIGNED, by), draw(4, 4, 3))
        for by in (False, True)
    )
    assert_allclose(timed, plain / np.array(FRAMES)[:, None], atol=1e-7)
    plain, eager = (
        gradient(lambda x, by=by: F.rnnt_loss(x, *ALIGNED, 0, by), draw(4, 4, 3, 3))
        for by in (0, 0.5)
    )
    assert_allclose(eager, plain * [1, 1.5, 1.5], atol=1e-6)


def test_ctc_without_an_alignment():
    logits, sizes = draw(2, 2, 3), (T([[1, 1], [1, 2]]), T([2, 2]), T([2, 2]))
    logits[:, 1, 2] = -np.inf
    assert F.ctc_loss(T(logits), *sizes, reduction="none").tolist() == [0, np.inf]
    assert F.ctc_loss(T(logits), *sizes, zero_infinity=True).item() == 0
    assert not gradient(lambda x: F.ctc_loss(x, *sizes, zero_infinity=True), logits).any()


def test_ctc_stays_accurate_over_a_long_input():
    logits, labels = 3 * draw(300, 1, 9), np.random.default_rng(0).integers(1, 9, (1, 70))
    wide, sizes = T(logits, stop_gradient=False), (T(labels), T([300]), T([70]))
    F.ctc_loss(wide, *sizes, reduction="sum").backward()
    narrow = gradient(lambda x: F.ctc_loss(x, *sizes, reduction="sum"), logits)
    assert_allclose(narrow, wide.grad.numpy(), atol=2e-4)


def test_adaptive_softmax_is_a_distribution_and_trains_its_clusters():
    paddle.seed(0)
    layer = nn.AdaptiveLogSoftmaxWithLoss(8, 9, [3, 5], div_value=2, head_bias=True)
    x, labels = T(draw(4, 8), "float32"), [0, 8, 4, 5]
    whole, (chosen, loss) = layer.log_prob(x).numpy(), layer(x, T(labels))
    assert_allclose(logsumexp(whole, 1), 0, atol=1e-5)
    assert_allclose(chosen.numpy(), whole[range(4), labels], atol=1e-5)
    assert_array_equal(layer.predict(x).numpy(), whole.argmax(1))
    loss.backward()
    assert [p.grad.numpy().any() for p in layer.parameters()] == [True] * 6


def test_a_custom_tree_gives_a_sparse_gradient():
    layer = nn.HSigmoidLoss(3, 5, is_custom=True, is_sparse=True)
    loss = layer(T(A[:1], "float32"), T([0]), T([[4, 1]]), T([[1, 0]]))
    scores = layer.weight.numpy()[[4, 1]] @ A[0]
    assert loss.item() == pytest.approx(-log_expit(scores * [1, -1]).sum(), 1e-5)
    loss.backward()
    assert layer.weight.grad.rows() == [4, 1]


@pytest.mark.parametrize(("wanted", "count"), [(2, 3), (6, 6)])
def test_sampled_classes_include_every_label(wanted, count):
    labels = [7, 3, 7, 1]
    places, classes = (x.numpy() for x in F.class_center_sample(T(labels), 10, wanted))
    assert (list(classes[places]), list(classes[:3]), len(set(classes))) == (
        labels,
        [1, 3, 7],
        count,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.ctc_loss(T(draw(3, 4, 3)), *ALIGNED), "input length 4 is out of range"),
        (lambda: F.ctc_loss(T(draw(4, 4, 2)), *ALIGNED), "label 2 is out of range"),
        (lambda: F.ctc_loss(T(draw(4, 4, 3)), *ALIGNED, blank=3), "blank"),
        (lambda: F.rnnt_loss(T(draw(4, 4, 2, 3)), *ALIGNED), r"length \+ 1"),
        (lambda: F.gaussian_nll_loss(T(A), T(B), T(C)), "negative"),
        (lambda: F.hsigmoid_loss(T(A), T(LABELS), 2, T(B)), "label 2 is out of range"),
        (lambda: F.multi_margin_loss(T(A), T(-LABELS)), "label -2 is out of range"),
        (
            lambda: F.triplet_margin_with_distance_loss(T(A), T(B), T(C), paddle.subtract),
            "negative",
        ),
        (lambda: nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3, 2]), "cutoffs"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_classes_are_not_shared_out_in_a_job(monkeypatch):
    labels = T(LABELS)
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    with pytest.raises(NotImplementedError, match="group=False"):
        F.class_center_sample(labels, 3, 2)


def test_the_smallest_tree_of_classes_is_a_logistic_regression():
    layer, x, labels = nn.HSigmoidLoss(3, 2), A.astype("float32"), np.array([[0], [1], [1], [0]])
    logits = x @ layer.weight.numpy().T + layer.bias.numpy()
    assert_allclose(layer(T(x), T(labels)).numpy(), -log_expit(logits * (2 * labels - 1)), 1e-5)
    assert nn.HSigmoidLoss(3, 1, is_custom=True).weight.shape == [1, 3]
    for classes, is_custom in [(1, False), (0, True)]:
        with pytest.raises(ValueError, match="leaves no tree"):
            nn.HSigmoidLoss(3, classes, is_custom=is_custom)
