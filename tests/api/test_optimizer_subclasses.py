"""Paddle's protocol for optimizer subclasses, against results recorded from PaddlePaddle 3.3.1."""

import copy
import json

import numpy as np
import pytest
import subclassed
from numpy.testing import assert_allclose, assert_array_equal
from subclassed import KINDS, Lion, Run, contents

import oarlock as paddle

optim = paddle.optimizer
RECORDED = json.loads(subclassed.RECORD.read_text())
NAMES = "SGD Momentum Adam AdamW Adagrad RMSProp Adadelta Adamax NAdam RAdam Lamb ASGD Rprop"
BUILT_IN = [getattr(optim, name) for name in NAMES.split()]
either_layout = pytest.mark.parametrize("grouped", [False, True])


def recorded(kind, grouped):
    return RECORDED[f"{kind.__name__}-{grouped}"]


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def passing_through(kind):
    class Through(kind):
        def _append_optimize_op(self, block, param_and_grad):
            self.seen.append(contents(param_and_grad)[0])
            return super()._append_optimize_op(block, param_and_grad)

    Through.seen = []
    return Through


@either_layout
@pytest.mark.parametrize("kind", KINDS)
def test_weights_and_state_are_paddles(kind, grouped):
    found, expected = subclassed.results(kind, grouped), recorded(kind, grouped)
    assert_close(found["weights"], expected["weights"])
    assert found["state"].keys() == expected["state"].keys()
    for key, value in expected["state"].items():
        assert_close(found["state"][key], value)


@pytest.mark.parametrize("full_graph", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_converted_step_gives_paddles_weights(kind, full_graph):
    run = Run(kind, True)
    run.step = paddle.jit.to_static(run.step, full_graph=full_graph)
    assert_close(run.train(range(6)), recorded(kind, True)["weights"])


@pytest.mark.parametrize("earlier_steps", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_a_rebuilt_model_resumes_from_a_file(kind, earlier_steps, tmp_path):
    first, second, path = Run(kind, True), Run(kind, True), str(tmp_path / "state")
    first.train(range(3))
    second.train(range(earlier_steps))
    paddle.save(first.optimizer.state_dict(), path)
    second.model.set_state_dict(first.model.state_dict())
    second.optimizer.set_state_dict(paddle.load(path))
    assert sorted(map(str, second.state().values())) == sorted(map(str, first.state().values()))
    assert_close(second.train(range(3, 6)), recorded(kind, True)["weights"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_goes_on_by_itself(kind):
    run = Run(kind, True)
    run.train(range(3))
    for each in copy.deepcopy(run), run:
        assert_close(each.train(range(3, 6)), recorded(kind, True)["weights"])


@either_layout
@pytest.mark.parametrize("kind", BUILT_IN)
def test_a_hook_that_calls_the_built_in_rule_changes_nothing(kind, grouped):
    through = passing_through(kind)
    run = Run(through, grouped)
    assert_close(run.train(range(3)), Run(kind, grouped).train(range(3)))
    assert list(map(id, through.seen)) == list(map(id, run.model.parameters())) * 3


def test_master_weights_are_kept_through_a_hook():
    weight = paddle.create_parameter([2], "bfloat16")
    weight.set_value(paddle.ones([2], "bfloat16"))
    optimizer = passing_through(optim.Adam)(1e-4, parameters=[weight], multi_precision=True)
    weight.sum().backward()
    optimizer.step()
    master = optimizer._master_weights[weight.name]
    assert_allclose(master.numpy(), 1 - 1e-4, rtol=1e-6)
    assert_allclose(optimizer._accumulators["moment1"][master.name].numpy(), 0.1, rtol=1e-6)


def test_a_hook_patched_on_an_optimizer_runs_even_after_a_trace():
    run, seen = Run(optim.SGD, False), []
    run.step = paddle.jit.to_static(run.step, full_graph=True)
    before = run.train(range(3))
    run.optimizer._append_optimize_op = lambda block, pair: seen.append(pair[0].name)
    assert run.train(range(2)) == before
    assert seen == [each.name for each in run.model.parameters()] * 2


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_scaler_keeps_an_overflow_from_the_hooks(full_graph):
    weight = paddle.create_parameter([1], "float32", is_bias=True)
    optimizer = passing_through(optim.SGD)(1.0, parameters=[weight])
    scaler = paddle.amp.GradScaler()

    @paddle.jit.to_static(full_graph=full_graph)
    def step(x):
        scaler.scale((weight * x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    for x in 1, np.inf, 2, np.inf, 4:
        step(paddle.full([1], x))
    assert len(optimizer.seen) == 3
    assert_array_equal(weight.numpy(), [-7])


def test_groups_have_their_defaults():
    model, clip = paddle.nn.Linear(2, 2), paddle.nn.ClipGradByNorm(1.0)
    groups = [{"params": model.weight, "beta1": 0.5}, {"params": [model.bias]}]
    first, second = optim.AdamW(parameters=groups, grad_clip=clip)._param_groups
    assert (first["beta1"], second["beta1"], second["weight_decay"]) == (0.5, 0.9, 0.01)
    assert first["grad_clip"] is clip and first["params"][0] is model.weight
    first, _ = optim.SGD(parameters=groups, weight_decay=0.5)._param_groups
    assert first["grad_clip"] is None and first["weight_decay"]._coeff == 0.5


def test_what_a_subclass_lacks_is_named():
    run = Run(Lion, False)
    with pytest.raises(LookupError, match="no accumulator 'mean'"):
        run.optimizer._get_accumulator("mean", run.model.weight)
    with pytest.raises(NotImplementedError, match="_append_optimize_op"):
        Run(type("Empty", (optim.Optimizer,), {}), False).train([0])


def test_a_state_that_lacks_an_accumulator_is_refused():
    run, other = Run(subclassed.Counting, False), Run(Lion, False)
    run.train([0])
    before = run.state()
    other.train([1])
    with pytest.raises(ValueError, match="no count"):
        run.optimizer.set_state_dict(other.optimizer.state_dict())
    assert run.state() == before
