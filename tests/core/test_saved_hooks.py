"""`saved_tensors_hooks` and `once_differentiable`."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oarlock as paddle
from oarlock.autograd import PyLayer, saved_tensors_hooks
from oarlock.autograd.py_layer import once_differentiable

X = np.array([0.5, -1.0])


def leaf():
    return paddle.to_tensor(X, stop_gradient=False)


def offloading(log):
    return saved_tensors_hooks(lambda x: log.append(x.shape) or x.numpy(), paddle.to_tensor)


class Exp(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(y := x.exp(), [x, None])
        return y

    @staticmethod
    def backward(ctx, grad):
        y, (x, _) = ctx.saved_tensor()
        return grad * (y + x.exp()) / 2


@pytest.mark.parametrize(("exp", "count"), [(paddle.exp, 1), (Exp.apply, 2)])
def test_gradients_of_any_order_come_from_what_is_unpacked(exp, count):
    x, log = leaf(), []
    with offloading(log):
        (first,) = paddle.grad(exp(x), x, create_graph=True)
    assert_allclose(paddle.grad(first, x)[0].numpy(), np.exp(X))
    assert log == [[2]] * count
    with saved_tensors_hooks(lambda x: None, lambda _: paddle.zeros([2], "float64")):
        y = exp(x)
    assert paddle.grad(y, x)[0].tolist() == [(count - 1) / 2] * 2


def test_memory_is_freed_and_blocks_nest():
    outer, inner = [], []
    with offloading(outer):
        with offloading(inner):
            hidden = leaf() * 2
            y, memory = hidden.sin(), weakref.ref(hidden._data)
        y = y.exp()
    del hidden
    assert y.exp().ndim == len(outer) == len(inner) == 1
    assert memory() is None


def test_memory_that_a_hook_keeps_is_guarded():
    x = leaf()
    with saved_tensors_hooks(lambda x: x, lambda x: x):
        y, z = x.sin(), (hidden := x * 2).sin()
    x.set_value(X * 0)
    hidden.add_(hidden)
    assert_allclose(paddle.grad(y, x)[0].numpy(), np.cos(X))
    with pytest.raises(RuntimeError, match="changed in place"):
        z.backward()


@pytest.mark.parametrize("unpack", [lambda x: None, lambda x: x[:1], lambda x: x.cast("float32")])
def test_bad_unpacking(unpack):
    with saved_tensors_hooks(lambda x: x, unpack), pytest.raises(Exception, match="unpack_hook"):
        leaf().sin().backward()


@pytest.mark.parametrize("full_graph", [False, True])
def test_hooks_inside_and_around_converted_code(full_graph):
    log = []

    def inside(x):
        with offloading(log):
            return x.sin()

    within = paddle.jit.to_static(inside, full_graph=full_graph)
    plain = paddle.jit.to_static(lambda x: x.sin(), full_graph=full_graph)
    for _ in range(4):
        log.clear()
        y = within(x := leaf()) + plain(x)
        with offloading(log):
            y = y + plain(x)
        assert log == [[2], [2]]
        assert_allclose(paddle.grad(y, x)[0].numpy(), 3 * np.cos(X))


class Once(Exp):
    backward = staticmethod(once_differentiable(Exp.backward))


@pytest.mark.parametrize("full_graph", [None, False, True])
def test_once_differentiable(full_graph):
    def exp(x):
        return Once.apply(x)

    run = exp if full_graph is None else paddle.jit.to_static(exp, full_graph=full_graph)
    for _ in range(3):
        (first,) = paddle.grad(run(x := leaf()), x, create_graph=True)
        assert_allclose(first.numpy(), np.exp(X))
        with pytest.raises(RuntimeError, match="differentiated again"):
            paddle.grad(first + x, x)
