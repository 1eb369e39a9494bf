"""Optimizers, weight decay and clipping, against the textbook formulas in NumPy."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import nn
from oarlock.optimizer import SGD, Adagrad, Adam, AdamW, Momentum, RMSProp, lr
from oarlock.regularizer import L1Decay, L2Decay

RATE = 0.1
START = np.linspace(-1, 2, 12).reshape(6, 2)
GRADS = np.random.default_rng(0).normal(size=(4, 6, 2)) * [[[3]], [[1]], [[0.1]], [[1]]]


def sgd(p, g, s, t):
    return p - RATE * g


def momentum(p, g, s, t, use_nesterov=False, rescale_grad=1):
    s["v"] = 0.9 * s.get("v", 0) + g * rescale_grad
    return p - RATE * (g + 0.9 * s["v"] if use_nesterov else s["v"])


def adam(p, g, s, t, amsgrad=False, beta2=0.999, epsilon=1e-8):
    s["m"] = 0.9 * s.get("m", 0) + 0.1 * g
    s["v"] = beta2 * s.get("v", 0) + (1 - beta2) * g * g
    s["top"] = np.maximum(s.get("top", 0), s["v"]) if amsgrad else s["v"]
    return p - RATE * s["m"] / (1 - 0.9**t) / (np.sqrt(s["top"] / (1 - beta2**t)) + epsilon)


def adamw(p, g, s, t, weight_decay=0.01):
    return adam(p * (1 - RATE * weight_decay), g, s, t)


def adagrad(p, g, s, t, initial_accumulator_value=0):
    s["v"] = s.get("v", initial_accumulator_value) + g * g
    return p - RATE * g / (np.sqrt(s["v"]) + 1e-6)


def rmsprop(p, g, s, t, centered=False, momentum=0):
    s["v"] = 0.95 * s.get("v", 0) + 0.05 * g * g
    s["m"] = 0.95 * s.get("m", 0) + 0.05 * g * centered
    s["u"] = momentum * s.get("u", 0) + RATE * g / np.sqrt(s["v"] - s["m"] ** 2 + 1e-6)
    return p - s["u"]


RULES = [
    (SGD, sgd, {}),
    (Momentum, momentum, {}),
    (Momentum, momentum, {"use_nesterov": True}),
    (Momentum, momentum, {"rescale_grad": 0.25}),
    (Adam, adam, {}),
    (Adam, adam, {"amsgrad": True, "beta2": 0.5, "epsilon": 0.1}),
    (AdamW, adamw, {}),
    (AdamW, adamw, {"weight_decay": 0.5}),
    (Adagrad, adagrad, {"initial_accumulator_value": 0.5}),
    (RMSProp, rmsprop, {}),
    (RMSProp, rmsprop, {"centered": True, "momentum": 0.5}),
]
KINDS = [SGD, Momentum, Adam, AdamW, Adagrad, RMSProp]
IDS = np.array([4, 1, 4, 4, 0])
PULL = np.array([[1, -1], [0.5, 2], [1, -0.5], [1, 3], [-4, 0.25]], "float32")


def parameter(dtype="float64", **settings):
    result = paddle.create_parameter([6, 2], dtype, attr=paddle.ParamAttr(**settings))
    result.set_value(paddle.to_tensor(START).astype(dtype))
    return result


def train(optimizer, parameters, grads=GRADS):
    for grad in grads:
        for p in parameters:
            p.backward(paddle.to_tensor(grad).astype(p.dtype))
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)


def expected(rule, grads=GRADS, penalty=lambda p: 0, **options):
    p, slots = START, {}
    for t, grad in enumerate(grads, 1):
        p = rule(p, grad + penalty(p), slots, t, **options)
    return p


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize(("kind", "rule", "options"), RULES)
def test_update_rule(kind, rule, options, dtype, tolerance):
    p = parameter(dtype)
    train(kind(RATE, parameters=[p], **options), [p])
    assert_allclose(p.numpy(), expected(rule, **options), atol=tolerance)


@pytest.mark.parametrize(("kind", "rule"), [(SGD, sgd), (Adam, adam), (RMSProp, rmsprop)])
def test_own_regularizer_replaces_weight_decay(kind, rule):
    ps = [parameter(), parameter(regularizer=L1Decay(0.2)), parameter(regularizer=L2Decay(0))]
    train(kind(RATE, parameters=ps, weight_decay=0.3), ps)
    for p, penalty in zip(ps, [lambda p: 0.3 * p, lambda p: 0.2 * np.sign(p), lambda p: 0]):
        assert_allclose(p.numpy(), expected(rule, penalty=penalty))


def test_learning_rate_of_a_parameter_and_of_a_group():
    a, b, c = parameter(learning_rate=3.0), parameter(), parameter()
    train(SGD(RATE, [a]), [a])
    groups = [{"params": b, "learning_rate": 0.5}, {"params": [c], "weight_decay": 0.3}]
    train(SGD(RATE, groups), [b, c])
    assert_allclose(a.numpy(), expected(sgd, 3 * GRADS))
    assert_allclose(b.numpy(), expected(sgd, 0.5 * GRADS))
    assert_allclose(c.numpy(), expected(sgd, penalty=lambda p: 0.3 * p))


def test_adamw_chooses_decay_and_rate_by_parameter():
    a, b = parameter(), parameter()
    optimizer = AdamW(
        2 * RATE,
        parameters=[a, b],
        weight_decay=0.5,
        lr_ratio=lambda p: 0.5,
        apply_decay_param_fun=lambda name: name == a.name,
    )
    train(optimizer, [a, b])
    assert_allclose(a.numpy(), expected(adamw, weight_decay=0.5))
    assert_allclose(b.numpy(), expected(adam))


def test_adam_counts_the_steps_of_each_parameter():
    a, b = parameter(), parameter()
    optimizer = Adam(RATE, paddle.to_tensor([0.9], "float64"), parameters=[a, b])
    for grad, stepping in zip(GRADS, [[a, b], [a], [a, b], [b]]):
        train(optimizer, stepping, [grad])
    assert_allclose(a.numpy(), expected(adam, GRADS[:3]))
    assert_allclose(b.numpy(), expected(adam, GRADS[[0, 2, 3]]))


def test_cleared_gradients_are_zeros_that_keep_momentum_going():
    p = parameter()
    optimizer = Momentum(RATE, parameters=[p, p])
    p.backward(paddle.to_tensor(GRADS[0]))
    optimizer.minimize(p)
    optimizer.clear_grad()
    optimizer.step()
    assert_allclose(p.numpy(), expected(momentum, [GRADS[0], 0]))


def test_scheduler_and_set_lr():
    p, schedule = parameter(), lr.ExponentialDecay(2 * RATE, 0.5)
    optimizer = SGD(5.0, [p])
    optimizer.set_lr(1)
    assert optimizer.get_lr() == 1
    optimizer.set_lr_scheduler(schedule)
    schedule.step()
    train(optimizer, [p])
    assert_allclose(p.numpy(), expected(sgd))
    with pytest.raises(RuntimeError, match="scheduler"):
        optimizer.set_lr(0.5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", [SGD, Momentum, Adam, AdamW])
def test_master_weights_follow_float32(kind, dtype):
    narrow, wide = parameter(dtype), parameter("float32")
    wide.set_value(narrow.astype("float32"))
    optimizer = kind(1e-4, parameters=[narrow, wide], multi_precision=True)
    train(optimizer, [narrow, wide], np.round(GRADS * 4))
    master = optimizer.state_dict()["master_weights"][narrow.name]
    assert master.name == f"{narrow.name}_fp32_master_0"
    assert_allclose(master.numpy(), wide.numpy(), atol=1e-6)
    assert_array_equal(narrow.numpy(), master.astype(dtype).numpy())


def train_table(sparse, build, batches=(IDS, IDS[::-1] + 1)):
    table = nn.Embedding(6, 2, sparse=sparse)
    table.weight.set_value(START.astype("float32"))
    optimizer = build(table.parameters())
    for ids in batches:
        table(paddle.to_tensor(ids)).backward(paddle.to_tensor(PULL[: len(ids)]))
        optimizer.step()
        optimizer.clear_grad()
    return table.weight.numpy()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_decay": 0.3},
        {"grad_clip": nn.ClipGradByGlobalNorm(1.5)},
        {"grad_clip": nn.ClipGradByNorm(1.5)},
        {"grad_clip": nn.ClipGradByValue(1.25)},
        {"grad_clip": nn.ClipGradByValue(1.25, 0.5)},
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_sparse_gradient_acts_as_dense(kind, options):
    def build(parameters):
        return kind(RATE, parameters=parameters, **options)

    assert_allclose(train_table(True, build), train_table(False, build), atol=1e-6)


def test_lazy_adam_moves_only_the_rows_that_were_read():
    def build(parameters):
        return Adam(RATE, parameters=parameters, lazy_mode=True)

    first = train_table(True, build, [IDS])
    assert_allclose(first, train_table(False, build, [IDS]), atol=1e-6)
    second = train_table(True, build, [IDS, IDS[:1], IDS[:0]])
    assert (first != second).any(axis=1).tolist() == [False] * 4 + [True, False]


@pytest.mark.parametrize(
    ("clip", "clipped", "in_place"),
    [
        (nn.ClipGradByValue(0.5, -1), GRADS[0].clip(-1, 0.5), False),
        (nn.ClipGradByNorm(2), GRADS[0] * 2 / np.linalg.norm(GRADS[0]), False),
        (nn.ClipGradByNorm(1e3), GRADS[0], False),
        (nn.ClipGradByGlobalNorm(2), GRADS[0] * 2 / np.linalg.norm([GRADS[0]] * 2), True),
    ],
)
def test_clipping(clip, clipped, in_place):
    ps = [parameter(), parameter("float32"), parameter(need_clip=False)]
    for p in ps:
        p.backward(paddle.to_tensor(GRADS[0]).astype(p.dtype))
    SGD(1.0, ps, grad_clip=clip).step()
    for p, grad in zip(ps, [clipped, clipped, GRADS[0]]):
        assert_allclose(p.numpy(), START - grad, atol=1e-6)
    assert_allclose(ps[0].grad.numpy(), clipped if in_place else GRADS[0], atol=1e-6)


def test_state_has_paddles_names():
    p = parameter(name="w")
    optimizer = Adam(lr.StepDecay(RATE, 2), parameters=[p])
    assert optimizer.state_dict() == {"LR_Scheduler": {"last_epoch": 0, "last_lr": RATE}}
    train(optimizer, [p])
    state = optimizer.state_dict()
    slots = ["moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"]
    assert list(state) == [*(f"w_{slot}_0" for slot in slots), "LR_Scheduler"]
    assert state["w_beta1_pow_acc_0"].tolist() == pytest.approx([0.9**5])


@pytest.mark.parametrize(
    ("kind", "options", "dtype"),
    [(kind, options, "float32") for kind, _, options in RULES]
    + [(AdamW, {"multi_precision": True}, "float16")],
)
def test_training_resumes_in_a_rebuilt_model(kind, options, dtype, tmp_path):
    def build():
        ps, schedule = [parameter(dtype) for _ in range(2)], lr.ExponentialDecay(RATE, 0.5)
        return ps, schedule, kind(schedule, parameters=ps, **options)

    ps, schedule, optimizer = build()
    train(optimizer, ps[1:], GRADS[2:])
    train(optimizer, ps)
    schedule.step()
    paddle.save(optimizer.state_dict(), tmp_path / "run.pdopt")
    twins, _, resumed = build()
    for twin, p in zip(twins, ps):
        twin.set_value(p)
    resumed.set_state_dict(paddle.load(tmp_path / "run.pdopt"))
    train(optimizer, ps)
    train(resumed, twins)
    assert_array_equal([p.numpy() for p in twins], [p.numpy() for p in ps])


def test_a_deep_copy_trains_by_itself():
    p = parameter()
    optimizer = Adam(RATE, parameters=[p])
    train(optimizer, [p], GRADS[:2])
    twin, copied = copy.deepcopy((p, optimizer))
    train(copied, [twin], GRADS[2:])
    assert_allclose(twin.numpy(), expected(adam))
    assert_allclose(p.numpy(), expected(adam, GRADS[:2]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("w_moment2_0"), "no moment2 for w"),
        (lambda state: state.update(w_moment1_0=np.zeros(3)), r"shape \[6, 2\], but .* \[3\]"),
        (lambda state: state.update(w_velocity_0=START), "no state like 'w_velocity_0'"),
        (
            lambda state: state.update({"v" + key[1:]: state.pop(key) for key in list(state)}),
            "do not pair up",
        ),
    ],
)
def test_state_that_does_not_fit_changes_nothing(change, message):
    p = parameter(name="w")
    optimizer = Adam(RATE, parameters=[p])
    train(optimizer, [p], GRADS[:2])
    state = optimizer.state_dict()
    change(state)
    with pytest.raises(ValueError, match=message):
        optimizer.set_state_dict(state)
    train(optimizer, [p], GRADS[2:])
    assert_allclose(p.numpy(), expected(adam))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda p: SGD([p]), TypeError, "go in `parameters=`"),
        (lambda p: SGD(RATE), TypeError, "list of tensors"),
        (lambda p: SGD(RATE, [1]), TypeError, "must be a Tensor"),
        (lambda p: SGD(RATE, [{"params": [p]}] * 2), ValueError, "more than one group"),
        (lambda p: SGD(RATE, [{"weights": [p]}]), ValueError, "'params'"),
        (lambda p: SGD(RATE, [p], weight_decay="l2"), TypeError, "weight_decay"),
        (lambda p: SGD(RATE, [p], grad_clip=1.0), TypeError, "grad_clip"),
        (lambda p: Adam(beta1=1.0, parameters=[p]), ValueError, "beta1"),
        (lambda p: AdamW(parameters=[p], weight_decay=L2Decay(1)), TypeError, "weight_decay"),
        (lambda p: nn.ClipGradByValue(-1), ValueError, "exceeds"),
        (lambda p: nn.ClipGradByNorm(-1), ValueError, "negative"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build(parameter())
