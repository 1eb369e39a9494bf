"""Settings that change between steps take effect, and those that cannot are refused."""

import numpy as np
import pytest
from converted import count, python_calls
from numpy.testing import assert_allclose

import oarlock as paddle
from oarlock import nn
from oarlock.regularizer import L1Decay, L2Decay, WeightDecayRegularizer

optim = paddle.optimizer
every_mode = pytest.mark.parametrize("full_graph", [None, False, True])


class Descent:
    """Two parameters, which are 2 before each step and get the gradient 3."""

    def __init__(self, full_graph=None, kind=optim.SGD, grouped=True, **options):
        self.a, self.b = self.parameters = [paddle.create_parameter([1], "float32") for _ in "ab"]
        self.given = {"params": self.parameters}
        chosen = [self.given] if grouped else self.parameters
        self.optimizer = kind(1.0, parameters=chosen, **options)
        self.group = self.optimizer._param_groups[0]
        if full_graph is not None:
            self.step = paddle.jit.to_static(self.step, full_graph=full_graph)
        for _ in range(3):
            self.moves()

    def step(self):
        (3 * (self.a + self.b)).sum().backward()
        self.optimizer.step()
        self.optimizer.clear_grad()

    def moves(self):
        for each in self.a, self.b:
            each.set_value(np.full(1, 2, "float32"))
        self.step()
        return pytest.approx([2 - float(self.a), 2 - float(self.b)], abs=1e-5)


class Constant(WeightDecayRegularizer):
    def __call__(self, param, grad, block):
        return paddle.full_like(param, self._coeff)


@every_mode
@pytest.mark.parametrize("grouped", [False, True])
def test_a_parameters_rate(full_graph, grouped):
    run = Descent(full_graph, grouped=grouped)
    for rate in 0.5, 0.25, 0, 1.0, 2:
        run.a.optimize_attr["learning_rate"] = rate
        assert run.moves() == [3 * rate, 3]


def test_a_rate_that_changes_at_every_step_is_not_traced_again():
    run, traces = Descent(True), []
    for rate in np.linspace(0.1, 0.9, 8).tolist():
        run.group["learning_rate"] = run.group["weight_decay"] = rate
        run.b.optimize_attr["learning_rate"] = rate / 2
        with python_calls() as names:
            assert run.moves() == [rate * (3 + 2 * rate), rate / 2 * (3 + 2 * rate)]
        traces.append(
            ("Optimizer.step" in names or "step" in names, count(run.step, "compilations"))
        )
    assert set(traces[3:]) == {(False, traces[2][1])}


@every_mode
@pytest.mark.parametrize("where", ["group", "given"])
@pytest.mark.parametrize("kind", [optim.SGD, optim.Momentum])
def test_a_groups_settings(full_graph, where, kind):
    run = Descent(full_graph, kind, **{"momentum": 0.0} if kind is optim.Momentum else {})
    for changes, move in [
        ({"learning_rate": 0.5}, 1.5),
        ({"weight_decay": 0.5}, 2),
        ({"weight_decay": L1Decay(2.0)}, 2.5),
        ({"weight_decay": None, "learning_rate": 2.0}, 6),
        ({"grad_clip": nn.ClipGradByValue(1.0)}, 2),
    ]:
        getattr(run, where).update(changes)
        assert run.moves() == [move, move]


@every_mode
def test_a_rules_own_option_in_a_group(full_graph):
    run = Descent(full_graph, optim.AdamW, weight_decay=0.0, epsilon=0.0)
    for decay in 0.25, 0.5, 0.0:
        run.group["weight_decay"] = decay
        assert run.moves() == [1 + 2 * decay] * 2


@every_mode
def test_a_parameters_own_settings_outlast_a_change_to_its_group(full_graph):
    run = Descent(full_graph)
    run.group.update(learning_rate=0.5, weight_decay=0.5)
    run.a.optimize_attr["learning_rate"], run.a.regularizer = 2.0, L2Decay(1.0)
    assert run.moves() == [10, 2]
    del run.group["learning_rate"]
    assert run.moves() == [10, 4]


@every_mode
def test_a_parameter_that_joins_a_group_gets_its_settings(full_graph):
    run = Descent(full_graph)
    run.group["params"].pop()
    run.group["learning_rate"] = 0.5
    assert run.moves() == [1.5, 0]
    run.b.clear_gradient()
    run.group["params"].append(run.b)
    assert run.moves() == [1.5, 1.5]


@every_mode
@pytest.mark.parametrize("kind", [optim.SGD, optim.ASGD])
def test_a_regularizer(full_graph, kind):
    run = Descent(full_graph, kind, grouped=False, weight_decay=L2Decay(0.5))
    run.optimizer.regularization._coeff = 1.0
    assert run.moves() == [5, 5]
    run.a.regularizer = Constant(4.0)
    assert run.moves() == [7, 5]


@every_mode
@pytest.mark.parametrize(
    ("clip", "limit"),
    [
        (nn.ClipGradByValue, "max"),
        (nn.ClipGradByNorm, "clip_norm"),
        (nn.ClipGradByGlobalNorm, "clip_norm"),
    ],
)
def test_clipping(full_graph, clip, limit):
    run = Descent(full_graph, grad_clip=clip(1.0))
    run.b.need_clip = False
    for value in 0.5, 2.0, 0.25:
        setattr(run.group["grad_clip"], limit, value)
        assert run.moves() == [value, 3]


@pytest.mark.parametrize(
    ("kind", "key", "advice"),
    [
        (optim.SGD, "lr", "use 'learning_rate', which multiplies"),
        (optim.AdamW, "betas", "use 'beta1' and 'beta2'"),
        (optim.RMSProp, "eps", "use 'epsilon'"),
        (optim.Momentum, "nesterov", "use 'use_nesterov'"),
        (optim.SGD, "eps", "no such option"),
        (optim.Adam, "amsgrad", "as a whole"),
    ],
)
def test_a_key_that_would_change_nothing_is_refused(kind, key, advice):
    with pytest.raises(ValueError, match=advice):
        kind(0.1, parameters=[{"params": nn.Linear(1, 1).parameters(), key: 0.5}])
    run = Descent(None, kind)
    run.group[key] = 0.5
    with pytest.raises(ValueError, match=advice):
        run.step()


def test_a_refused_key_stops_a_traced_step():
    run = Descent(True)
    run.group["lr"] = 0.5
    with pytest.raises(ValueError, match="learning_rate"):
        run.step()
    del run.group["lr"]
    run.optimizer.clear_grad()
    assert run.moves() == [3, 3]


def test_labels_and_a_subclasss_keys_are_kept():
    parameters = nn.Linear(1, 1).parameters()
    assert optim.SGD(parameters=[{"params": parameters, "depth": 2}])._param_groups[0]["depth"] == 2
    ported = type("Ported", (optim.SGD,), {})(parameters=[{"params": parameters, "lr": 0.5}])
    assert ported._param_groups[0]["lr"] == 0.5


def test_a_group_cannot_join_bare_parameters():
    run = Descent(grouped=False)
    with pytest.raises(ValueError, match="was given groups"):
        run.optimizer._add_param_group({"params": nn.Linear(1, 1).parameters()})


@pytest.mark.parametrize("settings", [{"learning_rate": 0.5}, {"regularizer": L2Decay(0.5)}])
def test_lbfgs_refuses_a_parameters_own_settings(settings):
    weight = paddle.create_parameter([1], "float32", attr=paddle.ParamAttr(**settings))
    with pytest.raises(NotImplementedError, match="of its own"):
        optim.LBFGS(parameters=[weight])


def test_lookahead_runs_the_step_of_a_subclass():
    class Doubled(optim.SGD):
        def step(self):
            super().step()
            super().step()

    weight = paddle.create_parameter([1], "float32", is_bias=True)
    weight.sum().backward()
    paddle.incubate.LookAhead(Doubled(0.5, parameters=[weight])).step()
    assert_allclose(weight.numpy(), [-1])


def test_lookahead_refuses_a_rate():
    optimizer = paddle.incubate.LookAhead(Descent().optimizer)
    with pytest.raises(RuntimeError, match="inner_optimizer"):
        optimizer.set_lr(0.5)
    with pytest.raises(RuntimeError, match="inner_optimizer"):
        optimizer.set_lr_scheduler(optim.lr.StepDecay(0.5, 1))


def test_a_parameter_can_stay_out_of_the_model_average():
    layer = nn.Linear(1, 1, bias_attr=paddle.ParamAttr(do_model_average=False))
    average = paddle.incubate.ModelAverage(1.0, layer.parameters())
    layer(paddle.ones([1])).sum().backward()
    for value in 1, 3:
        for each in layer.parameters():
            each.set_value(np.full(each.shape, value, "float32"))
        average.step()
    with average.apply():
        assert [float(layer.weight), float(layer.bias)] == [2, 3]


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_tensor_can_take_the_place_of_a_parameters_rate(full_graph):
    run, rate = Descent(full_graph), paddle.full([1], 0.5)
    run.optimizer.set_lr(2.0)
    run.a.optimize_attr["learning_rate"] = rate
    for value in 0.5, 0.25, 0.125:
        rate.fill_(value)
        assert run.moves() == [3 * value, 6]
