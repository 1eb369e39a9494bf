"""Adam's relatives, Lamb, ASGD, Rprop, L-BFGS and the averaging optimizers, against NumPy."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from slopes import draw

import oarlock as paddle
from oarlock import incubate, nn, optimizer
from oarlock.optimizer._line_search import Trial, strong_wolfe

T = paddle.to_tensor
START, GRADS, LR = draw(4, 3), draw(9, 4, 3), 0.1
BETAS = {"beta1": 0.7, "beta2": 0.9, "epsilon": 0.01}


def mean(values, beta):
    return sum((1 - beta) * beta**age * value for age, value in enumerate(values[::-1]))


def unbiased(values, beta):
    return mean(values, beta) / (1 - beta ** len(values))


def adamax(p, grads):
    peak = functools.reduce(lambda peak, g: np.maximum(abs(g), 0.9 * peak + 0.01), grads, 0)
    return unbiased(grads, 0.7) / peak


def nadam(p, grads):
    mu = 0.7 * (1 - 0.5 * 0.96 ** (0.5 * np.arange(1, len(grads) + 2)))
    ahead = mu[-1] * mean(grads, 0.7) / (1 - mu.prod())
    return (ahead + (1 - mu[-2]) * grads[-1] / (1 - mu[:-1].prod())) / (
        unbiased(grads**2, 0.9) ** 0.5 + 0.01
    )


def radam(p, grads):
    t = len(grads)
    rho = 19 - 2 * t * 0.9**t / (1 - 0.9**t)
    if rho <= 5:
        return unbiased(grads, 0.7)
    trust = (rho - 4) * (rho - 2) * 19 / (15 * 17 * rho)
    return (
        unbiased(grads, 0.7) * (trust * (1 - 0.9**t)) ** 0.5 / (mean(grads**2, 0.9) ** 0.5 + 0.01)
    )


def lamb(p, grads):
    step = unbiased(grads, 0.7) / (unbiased(grads**2, 0.9) ** 0.5 + 0.01) + 0.2 * p
    return step * np.linalg.norm(p) / np.linalg.norm(step)


def rprop(p, grads):
    rate, sign = np.ones_like(p), 0
    for grad in grads:
        turn = sign * np.sign(grad)
        rate, sign = (
            (rate * np.choose(turn.astype(int) + 1, [0.5, 1, 1.2])).clip(0.3, 1.3),
            np.sign(grad) * (turn >= 0),
        )
    return rate * sign


CASES = {
    "Adamax": (BETAS, adamax, "moment inf_norm beta1_pow_acc"),
    "NAdam": (
        BETAS | {"momentum_decay": 0.5},
        nadam,
        "moment1 moment2 momentum_decay_pow beta2_pow mu_product step",
    ),
    "RAdam": (BETAS, radam, "moment1 moment2 beta1_pow beta2_pow rho step"),
    "Lamb": (
        BETAS | {"lamb_weight_decay": 0.2},
        lamb,
        "moment1 moment2 beta1_pow_acc beta2_pow_acc",
    ),
    "ASGD": ({"batch_num": 3}, lambda p, grads: grads[-3:].mean(0), "d y m"),
    "Rprop": ({"learning_rate_range": (0.03, 0.13)}, rprop, "prevs learning_rates"),
}
each_optimizer = pytest.mark.parametrize("name", CASES)


def build(name, dtype="float64", **options):
    p = nn.Parameter(T(START, dtype))
    return p, getattr(optimizer, name)(LR, parameters=[p], **CASES[name][0], **options)


def run(p, opt, grads):
    for grad in grads:
        p.grad = T(grad, p.dtype)
        opt.step()
    return p.astype("float64").numpy()


def expected(name, decay=0):
    p, seen = START, []
    for grad in GRADS:
        seen.append(grad + decay * p)
        p = p - LR * CASES[name][1](p, np.array(seen))
    return p


@each_optimizer
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-5)])
def test_steps(name, dtype, tolerance):
    assert_allclose(run(*build(name, dtype), GRADS), expected(name), atol=tolerance)


@each_optimizer
def test_a_regularizer_joins_the_gradient_once(name):
    p, opt = build(name)
    p.regularizer = paddle.regularizer.L2Decay(0.3)
    assert_allclose(run(p, opt, GRADS), expected(name, 0.3), atol=1e-9)


@each_optimizer
def test_a_master_weight_keeps_the_precision(name):
    (p, opt), (wide, wide_opt) = build(name, "bfloat16"), build(name, "float32")
    opt._multi_precision = True  # As amp.decorate does, since some have no such argument.
    wide.set_value(p.astype("float32"))
    grads = np.round(GRADS * 16) / 16
    assert_allclose(run(p, opt, grads), run(wide, wide_opt, grads), rtol=2**-8)
    assert_allclose(opt.state_dict()["master_weights"][p.name].numpy(), wide.numpy(), atol=1e-6)


@each_optimizer
def test_sparse_gradients_are_as_good_as_dense(name):
    results = []
    for sparse in (False, True):
        p, opt = build(name)
        for ids in ([0, 2, 0], [1], [2, 3]):
            (nn.functional.embedding(T(ids), p, sparse=sparse) ** 2).sum().backward()
            opt.step()
            opt.clear_grad()
        results.append(p.numpy())
    assert_allclose(*results)


@each_optimizer
@pytest.mark.parametrize("as_paddle_saves_it", [False, True])
def test_training_continues_from_a_saved_state(name, as_paddle_saves_it, tmp_path):
    (p, opt), (again, resumed) = build(name), build(name)
    again.set_value(run(p, opt, GRADS[:4]))
    again.name, state = p.name, opt.state_dict()
    assert set(state) == {f"{p.name}_{slot}_0" for slot in CASES[name][2].split()}
    if as_paddle_saves_it:
        state.pop(f"{p.name}_step_0", None)
    paddle.save(state, str(tmp_path / "state"))
    resumed.set_state_dict(paddle.load(str(tmp_path / "state")))
    assert_allclose(run(again, resumed, GRADS[4:]), expected(name), atol=1e-9)


def rosenbrock(**options):
    p = nn.Parameter(T([-1.2, 1.0], "float64"))
    opt = optimizer.LBFGS(parameters=[p], **options)

    def closure():
        opt.clear_grad()
        loss = 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2
        loss.backward()
        return loss

    return p, opt, closure


@pytest.mark.parametrize("options", [{"line_search_fn": "strong_wolfe", "history_size": 4}, {}])
def test_lbfgs_finds_the_bottom_of_a_curved_valley(options):
    p, opt, closure = rosenbrock(max_iter=200, **options)
    assert opt.step(closure).item() == pytest.approx(24.2)
    assert_allclose(p.numpy(), 1, atol=1e-3)


def test_lbfgs_continues_from_a_saved_state(tmp_path):
    (p, opt, closure), (q, resumed, other) = (rosenbrock(max_iter=4) for _ in range(2))
    opt.step(closure)
    paddle.save(opt.state_dict(), str(tmp_path / "state"))
    resumed.set_state_dict(paddle.load(str(tmp_path / "state")))
    q.set_value(p)
    assert opt.step(closure).item() == resumed.step(other).item()
    assert_array_equal(p.numpy(), q.numpy())


def test_look_ahead_goes_back_part_of_the_way():
    p = nn.Parameter(T(START))
    opt = incubate.LookAhead(optimizer.SGD(1.0, [p]), 0.25, 3)
    result = START - GRADS[0] - 0.25 * GRADS[1:6].sum(0) - GRADS[6]
    assert_allclose(run(p, opt, GRADS[:7]), result)


def test_the_model_average_covers_the_last_two_windows():
    p = nn.Parameter(T(START))
    average = incubate.ModelAverage(0.1, [p], 3, 5)
    for value in GRADS[:8]:
        p.set_value(value)
        run(p, average, [value])
    with average.apply():
        assert_allclose(p.numpy(), GRADS[3:8].mean(0))
    assert_array_equal(p.numpy(), GRADS[7])


def test_the_model_average_restores_only_what_it_replaced():
    p = nn.Parameter(T(START))
    average = incubate.ModelAverage(1.0, [p])
    with average.apply(need_restore=False):
        run(p, average, GRADS[:1])
    average.restore()
    assert_array_equal(p.numpy(), START)
    p.set_value(GRADS[0])
    with average.apply():
        with average.apply():
            pass
        assert_allclose(p.numpy(), START)
    assert_array_equal(p.numpy(), GRADS[0])


def test_look_ahead_tells_its_inner_optimizer_to_skip():
    p = nn.Parameter(T(START))
    opt = incubate.LookAhead(optimizer.SGD(1.0, [p]))
    opt._set_auxiliary_var("found_inf", True)
    assert_array_equal(run(p, opt, GRADS[:1]), START)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("NAdam", {"beta1": 1}),
        ("ASGD", {"batch_num": 0}),
        ("Rprop", {"etas": (1.2, 0.5)}),
        ("LBFGS", {"line_search_fn": "armijo"}),
        ("LBFGS", {"weight_decay": 0.1}),
    ],
)
def test_bad_options_are_named(name, options):
    with pytest.raises((ValueError, NotImplementedError), match=next(iter(options))):
        getattr(optimizer, name)(parameters=[nn.Parameter(T(START))], **options)


@pytest.mark.parametrize("size", [0, 2])
def test_lbfgs_remembers_no_more_than_its_history(size):
    x = paddle.to_tensor([1.0, -2.0, 3.0], stop_gradient=False)
    optimizer = paddle.optimizer.LBFGS(0.1, 6, history_size=size, parameters=[x])

    def closure():
        optimizer.clear_grad()
        (loss := (x**4).sum()).backward()
        return loss

    optimizer.step(closure)
    assert len(optimizer.state["old_sk"]) == size
    with pytest.raises(ValueError, match="history_size"):
        paddle.optimizer.LBFGS(history_size=-1, parameters=[x])


@pytest.mark.parametrize("rate", [1e-3, 0.3, 1, 40])
@pytest.mark.parametrize(
    "curve",
    [  # A shallow valley, a flat start, and a sharp corner.
        lambda a: -a / (a * a + 2),
        lambda a: (a + 0.004) ** 5 - 2 * (a + 0.004) ** 4,
        lambda a: ((1 - a) ** 2 + 1e-6) ** 0.5 + 0.99 * (a * a + 1e-4) ** 0.5 - 0.1 * a,
    ],
)
def test_a_line_search_meets_the_strong_wolfe_conditions(curve, rate):
    def attempt(step):
        return Trial(step, curve(step), curve(complex(step, 1e-30)).imag / 1e-30, None)

    start = attempt(0)
    found = strong_wolfe(attempt, start, rate, 1e-15)
    assert found.loss <= start.loss + 1e-4 * found.step * start.slope
    assert abs(found.slope) <= 0.9 * abs(start.slope)


def test_a_line_search_lands_on_the_minimum_of_a_cubic():
    def attempt(step):
        return Trial(step, step**3 - 3 * step, 3 * step**2 - 3, None)

    assert strong_wolfe(attempt, attempt(0), 3, 1e-15).step == pytest.approx(1)
