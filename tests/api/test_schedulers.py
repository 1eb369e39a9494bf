"""Learning-rate schedulers."""

import pytest

from oarlock.optimizer import lr

SCHEDULES = [
    (lambda: lr.ExponentialDecay(1, 0.5), [1, 0.5, 0.25]),
    (lambda: lr.ExponentialDecay(1, 0.5, last_epoch=1), [0.25, 0.125]),
    (lambda: lr.NaturalExpDecay(1, 1), [1, 0.36788, 0.13534]),
    (lambda: lr.InverseTimeDecay(1, 0.5), [1, 2 / 3, 0.5]),
    (lambda: lr.StepDecay(1, 2), [1, 1, 0.1, 0.1, 0.01]),
    (lambda: lr.MultiStepDecay(1, [1, 3]), [1, 0.1, 0.1, 0.01]),
    (lambda: lr.LambdaDecay(2, lambda t: t), [0, 2, 4]),
    (lambda: lr.MultiplicativeDecay(1, lambda t: t + 1), [1, 2, 6, 24]),
    (lambda: lr.PiecewiseDecay([2], [1, 0.5]), [1, 1, 0.5, 0.5]),
    (lambda: lr.PolynomialDecay(1, 2, 0, power=2), [1, 0.25, 0, 0]),
    (lambda: lr.PolynomialDecay(1, 2, cycle=True), [1, 0.50005, 1e-4, 0.25007, 1e-4, 0.16675]),
    (lambda: lr.LinearLR(1, 3), [0.33333, 0.55556, 0.77778, 1, 1]),
    (lambda: lr.NoamDecay(4, 3), [0, 0.09623, 0.19245, 0.28868, 0.25, 0.22361]),
    (lambda: lr.LinearWarmup(1, 2, 0, 0.5), [0, 0.25, 1, 1]),
    (lambda: lr.LinearWarmup(lr.ExponentialDecay(1, 0.5), 2, 0, 1), [0, 0.5, 1, 0.5, 0.25]),
    (lambda: lr.CosineAnnealingDecay(1, 3), [1, 0.75, 0.25, 0, 0.25, 0.75, 1]),
    (lambda: lr.CosineAnnealingWarmRestarts(1, 2, 2), [1, 0.5, 1, 0.85355, 0.5, 0.14645, 1]),
    (lambda: lr.OneCycleLR(1, 6), [0.04, 0.99442, 0.81176, 0.46269, 0.13356, 1e-4]),
    (lambda: lr.CyclicLR(0, 1, 2, 1, "triangular2"), [0, 0.5, 1, 0, 0.25, 0.5]),
]


@pytest.mark.parametrize(("build", "rates"), SCHEDULES)
def test_schedule_even_when_resumed_at_every_step(build, rates):
    scheduler = build()
    for rate in rates:
        assert scheduler() == pytest.approx(rate, abs=1e-5)
        state, scheduler = scheduler.state_dict(), build()
        scheduler.set_state_dict(state)
        scheduler.step()


def test_plateau():
    scheduler = lr.ReduceOnPlateau(1, factor=0.5, patience=1, cooldown=1, min_lr=0.3)
    rates = []
    for metric in [3, 2, 2, 2, 2, 2, 2, 2]:
        scheduler.step(metric)
        rates.append(scheduler())
    assert rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.3, 0.3]
    assert scheduler.state_dict()["best"] == 2


def test_subclass_steps_to_an_epoch(capsys):
    class Rising(lr.LRScheduler):
        def get_lr(self):
            return self.base_lr * self.last_epoch

    Rising(0.5, verbose=True).step(6)
    assert capsys.readouterr().out.endswith("Epoch 6: Rising set learning rate to 3.0.\n")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lr.StepDecay(-1, 2), "negative"),
        (lambda: lr.StepDecay(1, 0), "step_size"),
        (lambda: lr.MultiStepDecay(1, [3, 2]), "increase"),
        (lambda: lr.PiecewiseDecay([1], [1]), "more values"),
        (lambda: lr.OneCycleLR(1, 6).step(7), "past"),
        (lambda: lr.CyclicLR(0, 1, 2, mode="square"), "mode"),
        (lambda: lr.ReduceOnPlateau(1).step([1, 2]), "one value"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()
