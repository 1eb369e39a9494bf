"""What a ported program meets at the edges: errors, second spellings and deliberate differences."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn
from oarlock.nn import functional as F

T = paddle.to_tensor
OUT_OF_RANGE = {
    "gather": lambda x: paddle.gather(x, T([4])),
    "gather_nd": lambda x: paddle.gather_nd(x, T([[0, 4]])),
    "index_select": lambda x: paddle.index_select(x, T([4]), 1),
    "index_sample": lambda x: paddle.index_sample(x, T([[4], [0], [0]])),
    "take": lambda x: paddle.take(x[0], T([4])),
    "take_along_axis": lambda x: paddle.take_along_axis(x, T([[4]]), 1),
    "put_along_axis": lambda x: paddle.put_along_axis(x, T([[4]]), 1.0, 1, "mul"),
    "scatter": lambda x: paddle.scatter(x, 1, T([[4]]), x),
    "scatter_add": lambda x: paddle.scatter_add(x, 1, T([[4]]), x),
    "scatter_nd": lambda x: paddle.scatter_nd(T([[4]]), x[:1], [3, 4]),
    "scatter_nd_add": lambda x: paddle.scatter_nd_add(x, T([[4]]), x[:1]),
    "index_add": lambda x: paddle.index_add(x, T([4]), 0, x[:1]),
    "index_fill": lambda x: paddle.index_fill(x, T([4]), 0, 1.0),
    "index_put": lambda x: paddle.index_put(x, (T([4]),), x[:1]),
    r"indexing shape \[3, 4\]": lambda x: x[:, [0, 4]],
    "assignment": lambda x: x.__setitem__([4], 1.0),
    "embedding": lambda x: F.embedding(T([4]), x),
    "one_hot": lambda x: F.one_hot(T([4]), 4),
    "cross_entropy": lambda x: F.cross_entropy(x, T([0, 4, 0])),
    "nll_loss": lambda x: F.nll_loss(x, T([0, 4, 0])),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_a_bad_index_names_the_function_that_was_called(name):
    with pytest.raises(IndexError, match=rf"^{name}: \w+ 4 is out of range"):
        OUT_OF_RANGE[name](paddle.ones([3, 4]))


@pytest.mark.parametrize(
    "function", [F.mse_loss, F.l1_loss, paddle.masked_fill, paddle.masked_scatter]
)
def test_a_misfit_names_the_function_and_both_shapes(function):
    x, other = paddle.ones([2]), paddle.ones([3])
    others = (other > 0, x) if "masked" in function.__name__ else (other,)
    with pytest.raises(ValueError, match=rf"^{function.__name__}: (?=.*\[2\])(?=.*\[3\])"):
        function(x, *others)


@pytest.mark.parametrize("make", [paddle.zeros, paddle.rand, paddle.ones([1]).tile])
def test_an_impossible_size_is_a_memory_error(make):
    with pytest.raises(MemoryError):
        make([2**32, 2**32])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("a=1", "Block(a=1\n  (act): Tanh()\n)"),
        ("a=1\nb=2", "Block(\n  a=1\n  b=2\n\n  (act): Tanh()\n)"),
    ],
)
def test_repr_with_settings_and_sublayers(settings, expected):
    block = type("Block", (nn.Layer,), {"extra_repr": lambda self: settings})()
    block.act = nn.Tanh()
    assert repr(block) == expected


def test_batch_norm_without_a_weight_trains_its_bias():
    norm = nn.BatchNorm1D(2, weight_attr=False)
    upstream = paddle.arange(8.0).reshape([4, 2])
    norm(upstream**2).backward(upstream)
    assert norm.bias.grad.tolist() == [12, 16]


def test_second_spellings():
    assert paddle.framework.ParamAttr is paddle.ParamAttr
    assert paddle.tensor.triu is paddle.triu
    assert nn.loss.MSELoss is nn.MSELoss
    x = paddle.tensor([1.0], requires_grad=True)
    assert (x.tolist(), x.stop_gradient) == ([1], False)
    assert (x.device, paddle.get_device(x), x.is_dist(), x.is_sparse()) == ("cpu", -1, False, False)


def test_random_state_of_an_absent_device():
    with pytest.raises(ValueError, match="'gpu' is not available"):
        paddle.get_rng_state("gpu")
    with pytest.raises(ValueError, match="'gpu' is not available"):
        paddle.set_rng_state(paddle.get_rng_state("cpu"), "gpu")


def test_sign_of_a_complex_number():
    np.testing.assert_allclose(paddle.sign(T([3 + 4j, 0])).numpy(), [0.6 + 0.8j, 0], rtol=1e-6)


def test_heaviside_passes_a_zero_gradient():
    x = T([-1.0, 0.0, 2.0], stop_gradient=False)
    steps = paddle.heaviside(x, T(0.5))
    steps.backward()
    assert (steps.tolist(), x.grad.tolist()) == ([0, 0.5, 1], [0, 0, 0])


def test_stacking_the_rows_of_one_tensor():
    x = T([[1, 2], [3, 4]])
    assert paddle.hstack(x).tolist() == [1, 2, 3, 4]
    assert paddle.column_stack(x).tolist() == [[1, 3], [2, 4]]


def test_adadelta_matches_paddle_and_resumes():
    weight = paddle.create_parameter([2], "float32", is_bias=True)
    state = None
    for _ in range(3):
        optimizer = paddle.optimizer.Adadelta(0.5, 1e-2, 0.8, [weight], weight_decay=0.1)
        if state:
            optimizer.set_state_dict(state)
        (weight * T([1.0, -3.0])).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        state = optimizer.state_dict()
    np.testing.assert_allclose(weight.numpy(), [-0.34089166, 0.35007909], rtol=1e-5)
    assert list(state) == [f"{weight.name}__avg_squared_{part}_0" for part in ("grad", "update")]
