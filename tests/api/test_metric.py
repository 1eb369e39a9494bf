"""Metrics, against their definitions."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import metric

RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.random((40, 5)), RNG.integers(0, 5, 40)
RANKS = (SCORES[np.arange(40), LABELS, None] < SCORES).sum(1)
CHANCES, TRUTH = RNG.permutation(40) / 40 + 0.01, RNG.integers(0, 2, 40)


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None].astype("int32"), np.eye(5)[LABELS]])
def test_accuracy(labels):
    measure, expected = metric.Accuracy((1, 3)), [(k > RANKS).mean() for k in (1, 3)]
    scores, labels = paddle.to_tensor(SCORES), paddle.to_tensor(labels)
    for part in (slice(7), slice(7, None)):
        measure.update(measure.compute(scores[part], labels[part]))
    assert (measure.name(), measure.accumulate()) == (["acc_top1", "acc_top3"], expected)
    correct, total = paddle.zeros([1], "int32"), paddle.zeros([1], "int32")
    assert metric.accuracy(scores, labels, 3, correct, total).item() == pytest.approx(expected[1])
    assert (correct.item(), total.item()) == ((RANKS < 3).sum(), 40)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (metric.Precision(), TRUTH[CHANCES > 0.5].mean()),
        (metric.Recall(), (CHANCES[TRUTH == 1] > 0.5).mean()),
        (metric.Auc(), (CHANCES[TRUTH == 1, None] > CHANCES[TRUTH == 0]).mean()),
        (
            metric.Auc("PR"),
            np.mean([TRUTH[each <= CHANCES].mean() for each in CHANCES[TRUTH == 1]]),
        ),
    ],
)
def test_binary(measure, expected):
    preds = np.c_[1 - CHANCES, CHANCES] if isinstance(measure, metric.Auc) else CHANCES
    measure.update(preds[:9], TRUTH[:9, None])
    measure.update(paddle.to_tensor(preds[9:]), paddle.to_tensor(TRUTH[9:]))
    assert measure.accumulate() == pytest.approx(expected)
    measure.reset()
    assert measure.accumulate() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metric.accuracy(paddle.ones([4, 3]), paddle.ones([3])), "do not go with"),
        (lambda: metric.Recall().update(SCORES, TRUTH), "do not go with"),
        (lambda: metric.Auc().update(SCORES * 2, TRUTH), "between 0 and 1"),
        (lambda: metric.Auc("DET"), "curve must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_accuracy_needs_a_class():
    with pytest.raises(ValueError, match="k must be at least 1"):
        paddle.metric.accuracy(paddle.ones([2, 3]), paddle.to_tensor([0, 1]), k=0)
