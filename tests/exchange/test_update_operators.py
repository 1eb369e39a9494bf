"""The optimizers' operators in `_C_ops`, against values from Paddle 3.3.1."""

import json
import runpy
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import _C_ops as C

DATA = Path(__file__).parents[1] / "data"
outcome = runpy.run_path(str(DATA / "update_cases.py"))["outcome"]
EXPECTED = json.loads((DATA / "update_cases.json").read_text())


def approximately(values):
    if isinstance(values, list):
        return [approximately(each) for each in values]
    return None if values is None else pytest.approx(values, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("call", EXPECTED, ids=lambda call: call.partition("(")[0])
def test_results_and_state_are_paddles(call):
    assert outcome(paddle, call) == approximately(EXPECTED[call])


def adamw(weight, grad, state, master=None, ratio=1.0):
    first, second, *powers = state
    operands = weight, grad, paddle.to_tensor(0.1), first, second, None, *powers, master, None
    options = 0.9, 0.8, 1e-8, ratio, 0.2, True, False, 1000, master is not None, False, False
    C.adamw_(*operands, *options)


def fresh_state(shape):
    return [paddle.zeros(shape), paddle.zeros(shape), *map(paddle.to_tensor, ([0.9], [0.8]))]


@pytest.mark.parametrize("convert", [lambda step: step, paddle.jit.to_static])
def test_steps_on_a_parameter_are_the_optimizers(convert):
    ours, theirs = (paddle.create_parameter([3], "float32") for _ in range(2))
    theirs.set_value(ours)
    optimizer = paddle.optimizer.AdamW(
        0.1, 0.9, 0.8, parameters=[theirs], weight_decay=0.2, lr_ratio=lambda _: 0.5
    )
    state = fresh_state([3])
    step = convert(lambda grad: adamw(ours, grad, state, ratio=0.5))
    for count in range(4):
        theirs.grad = paddle.to_tensor([1.0, -2.0, 3.0]) + count
        step(theirs.grad)
        optimizer.step()
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)
    assert ours.is_leaf and not ours.stop_gradient


def test_a_master_weight_keeps_what_rounding_loses():
    weight, master = paddle.ones([2], "bfloat16"), paddle.ones([2])
    C.sgd_(weight, paddle.to_tensor(2.0**-12), paddle.ones([2], "bfloat16"), master, True)
    assert (weight.tolist(), master.tolist()) == ([1, 1], [1 - 2.0**-12] * 2)


def test_a_sparse_gradient_and_its_rescaling():
    layer = paddle.nn.Embedding(3, 1, sparse=True)
    layer(paddle.to_tensor([2, 0, 2])).sum().backward()
    weight, velocity, rate = paddle.zeros([3, 1]), paddle.zeros([3, 1]), paddle.to_tensor(1.0)
    C.momentum_(weight, layer.weight.grad, velocity, rate, None, 0.9, False, "", 0.0, False, 0.5)
    assert weight.tolist() == [[-0.5], [0], [-1]]


@pytest.mark.parametrize("wrong", range(4))
def test_state_of_another_shape_changes_nothing(wrong):
    weight, state = paddle.ones([3]), fresh_state([3])
    state[wrong] = paddle.zeros([2])
    with pytest.raises(ValueError, match=r"adamw_: .*\[2\]"):
        adamw(weight, paddle.ones([3]), state)
    assert weight.tolist() == [1, 1, 1]
