"""The losses, against NumPy formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, log_softmax, softmax

import oarlock as paddle
from oarlock import nn
from oarlock.nn import functional as F

X = np.array([[1.0, 2.0, 0.0], [0.0, -1.3, 4.0], [0.7, 0.2, -3.0]])
Y = np.array([[0.2, 0.3, 0.5], [0.6, 0.4, 0.0], [0.1, 0.1, 0.8]])
W = np.array([1.0, 2.0, 4.0])
LABELS = np.array([2, 0, 1])
HOT = np.eye(3)[LABELS]
SMOOTH = 0.7 * HOT + 0.1
T = paddle.to_tensor


def surprise(x, shares):
    return -(log_softmax(x, 1) * shares).sum(1)


def logistic(x, positive=1):
    return -positive * Y * log_expit(x) - (1 - Y) * log_expit(-x)


def huber(x):
    return np.where(abs(x - Y) < 2, (x - Y) ** 2 / 2, 2 * abs(x - Y) - 2)


def check(loss, formula):
    """Compare the values, and the slope along one direction."""
    x, direction = T(X, stop_gradient=False), np.cos(np.arange(9)).reshape(3, 3)
    result = loss(x)
    assert result.shape == np.shape(formula(X))
    assert_allclose(result.numpy(), formula(X), atol=1e-12)
    result.backward()
    slope = np.sum(formula(X + 1e-6 * direction) - formula(X - 1e-6 * direction)) / 2e-6
    assert (x.grad.numpy() * direction).sum() == pytest.approx(slope, 1e-5, 1e-8)


@pytest.mark.parametrize(
    ("reduction", "reduce"), [("none", np.asarray), ("mean", np.mean), ("sum", np.sum)]
)
@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (lambda x, r: nn.MSELoss(r)(x, T(Y)), lambda x: (x - Y) ** 2),
        (lambda x, r: nn.L1Loss(r)(x, T(Y[0])), lambda x: abs(x - Y[0])),
        (lambda x, r: nn.SmoothL1Loss(r, 2.0)(x, T(Y)), huber),
        (lambda x, r: nn.SmoothL1Loss(r, 2.0, False)(x, T(Y)), lambda x: huber(x) / 2),
        (lambda x, r: nn.BCELoss(T(W), r)(F.sigmoid(x), T(Y)), lambda x: W * logistic(x)),
        (lambda x, r: nn.BCEWithLogitsLoss(None, r, T(W))(x, T(Y)), lambda x: logistic(x, W)),
        (lambda x, r: nn.KLDivLoss(r)(x, T(Y)), lambda x: Y * (np.log(Y + (Y == 0)) - x)),
        (lambda x, r: nn.KLDivLoss(r, True)(x, T(Y)), lambda x: np.exp(Y) * (Y - x)),
        (
            lambda x, r: nn.MarginRankingLoss(0.25, r)(x, T(Y), T(2 * HOT - 1)),
            lambda x: np.maximum(0.25 - (2 * HOT - 1) * (x - Y), 0),
        ),
        (
            lambda x, r: F.sigmoid_focal_loss(x, T(Y), T(W[1:2]), reduction=r),
            lambda x: (0.75 - Y / 2) * (Y + expit(x) * (1 - 2 * Y)) ** 2 * logistic(x) / 2,
        ),
        (lambda x, r: nn.CrossEntropyLoss(reduction=r)(x, T(LABELS)), lambda x: surprise(x, HOT)),
        (lambda x, r: nn.NLLLoss(reduction=r)(x, T(LABELS)), lambda x: -(x * HOT).sum(1)),
        (
            lambda x, r: F.cross_entropy(x, T(LABELS[None]), reduction=r, axis=0),
            lambda x: surprise(x.T, HOT)[None],
        ),
        (
            lambda x, r: F.cross_entropy(x, T(Y), reduction=r, soft_label=True),
            lambda x: surprise(x, Y)[:, None],
        ),
        (
            lambda x, r: F.cross_entropy(x, T(LABELS), reduction=r, label_smoothing=0.3),
            lambda x: surprise(x, SMOOTH)[:, None],
        ),
        (
            lambda x, r: F.cross_entropy(F.softmax(x), T(LABELS), reduction=r, use_softmax=False),
            lambda x: surprise(x, HOT),
        ),
    ],
)
def test_reductions(loss, formula, reduction, reduce):
    check(lambda x: loss(x, reduction), lambda x: reduce(formula(x)))


@pytest.mark.parametrize(
    ("label", "options", "targets", "row_weights", "divisor"),
    [
        ([2, -100, 1], {}, HOT, [1, 0, 1], 3),
        ([2, 255, 1], {"ignore_index": 255}, HOT, [1, 0, 1], 2),
        ([0, 0, 0], {"ignore_index": 0}, HOT, [0, 0, 0], 1),
        ([2, -100, 1], {"weight": W}, HOT, [4, 0, 2], 6),
        (LABELS, {"ignore_index": 0, "label_smoothing": 0.3}, SMOOTH, [1, 0, 1], 2),
        (LABELS, {"weight": W, "label_smoothing": 0.3}, SMOOTH, SMOOTH @ W, (SMOOTH @ W).sum()),
        (HOT, {"label_smoothing": 0.3}, SMOOTH, [1, 1, 1], 3),
        (Y, {"weight": W, "soft_label": True}, Y, Y @ W, (Y @ W).sum()),
    ],
)
def test_the_mean_of_cross_entropy(label, options, targets, row_weights, divisor):
    options = {key: T(value) if key == "weight" else value for key, value in options.items()}
    check(
        lambda x: F.cross_entropy(x, T(label), **options),
        lambda x: surprise(x, targets) @ row_weights / divisor,
    )


def test_other_means():
    check(lambda x: F.nll_loss(x, T([2, -100, 1])), lambda x: -(x[0, 2] + x[2, 1]) / 2)
    check(lambda x: F.kl_div(x, T(HOT), "batchmean"), lambda x: -(x * HOT).sum() / 3)


def test_softmax_with_cross_entropy():
    losses, chances = F.softmax_with_cross_entropy(T(X), T(LABELS[:, None]), return_softmax=True)
    assert_allclose(losses.numpy(), surprise(X, HOT)[:, None])
    assert_allclose(chances.numpy(), softmax(X, 1))


def test_extreme_inputs():
    assert F.cross_entropy(T([[0.0, 200.0]]), T([0])).item() == 200
    assert F.cross_entropy(T([[0.0, -np.inf]]), T([[1.0, 0.0]]), soft_label=True).item() == 0
    assert F.binary_cross_entropy(T([0.0, 1.0]), T([1.0, 1.0]), None, "none").tolist() == [100, 0]
    assert F.binary_cross_entropy_with_logits(T([-1e4, 1e4]), T([1.0, 1.0])).item() == 5000
    errors = paddle.full([1000], 100, "float16")
    assert F.l1_loss(errors, paddle.zeros_like(errors)).item() == 100


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.cross_entropy(x, T([0, 3, 1])), IndexError, "label 3"),
        (lambda x: F.cross_entropy(x, T([0, -1, 1]), label_smoothing=0.1), IndexError, "label -1"),
        (lambda x: F.nll_loss(x, T([0, -1, 1])), IndexError, "nll_loss: label -1"),
        (lambda x: F.cross_entropy(x, T([0, 1])), ValueError, r"shape \[3\], but got \[2\]"),
        (lambda x: F.cross_entropy(x, T(W)), TypeError, "integer"),
        (lambda x: F.cross_entropy(x, T(W), soft_label=True), ValueError, "soft labels"),
        (lambda x: F.cross_entropy(x, T(LABELS), T(W[:2])), ValueError, "3 classes"),
        (lambda x: F.binary_cross_entropy(x, T(Y)), ValueError, "between 0 and 1"),
        (lambda x: F.binary_cross_entropy_with_logits(x, T(W)), ValueError, "one shape"),
        (lambda x: F.mse_loss(x, x, "average"), ValueError, "reduction"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(T(X))
