"""A backward pass gives the gradient of the forward pass as it ran, whatever has stepped since."""

import gc
import weakref

import numpy as np
import pytest
from converted import assert_same, count, tensor

import oarlock as paddle
from oarlock.device.cuda.graphs import CUDAGraph
from oarlock.distributed.fleet.utils import recompute

nn = paddle.nn


class Product(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, [weight])
        return x @ weight

    @staticmethod
    def backward(ctx, grad):
        x, (weight,) = ctx.saved_tensor()
        return grad @ weight.T, x.T @ grad


class Critic(nn.Layer):
    def __init__(self, product=paddle.matmul):
        super().__init__()
        paddle.seed(0)
        self.first, self.product = nn.Linear(4, 4), product
        self.first.bias.set_value(paddle.randn([4]))
        self.weight = self.create_parameter([4, 4])

    def forward(self, x):
        hidden = self.product(self.first(x).tanh(), self.weight).tanh()
        return (hidden @ self.weight.T[::2].T).sin()


def graphed(layer):
    from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer

    return CUDAGraphedLayer(layer, num_warmup_steps=1)


def nested(layer):
    return lambda x: recompute(lambda y: recompute(layer, y * 1.0), x)


FORWARDS = {
    "eager": lambda layer: layer,
    "deferred": lambda layer: paddle.jit.to_static(layer.forward),
    "traced": lambda layer: paddle.jit.to_static(layer.forward, full_graph=True),
    "graphed": graphed,
    "recomputed": lambda layer: lambda x: recompute(layer, x),
    "recomputed twice": nested,
}


def scramble(layer):
    for parameter in layer.parameters():
        parameter.set_value(parameter.detach() * 0.5 + 0.25)


def replayed_by_a_graph(layer):
    graph = CUDAGraph()
    graph.capture_begin()
    scramble(layer)
    graph.capture_end()
    return graph.replay


CHANGES = {
    "set_value": lambda layer: lambda: scramble(layer),
    "bias alone": lambda layer: lambda: layer.first.bias.set_value(layer.first.bias.detach() + 1),
    "deferred": lambda layer: paddle.jit.to_static(lambda: scramble(layer)),
    "traced": lambda layer: paddle.jit.to_static(lambda: scramble(layer), full_graph=True),
    "graph": replayed_by_a_graph,
}


def gradients(loss, x, layer):
    return paddle.grad(loss, [x, *layer.parameters()])


@pytest.mark.parametrize("product", [paddle.matmul, Product.apply], ids=["primitive", "PyLayer"])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("forward", FORWARDS)
def test_a_change_between_the_passes_is_not_seen(forward, change, product):
    layer, x = Critic(product), tensor([3, 4])
    run, alter = FORWARDS[forward](layer), CHANGES[change](layer)
    for _ in range(4):
        expected = gradients(layer(x).sum(), x, layer)
        loss, before = run(x).sum(), layer.first.bias.numpy()
        alter()
        assert not np.allclose(layer.first.bias.numpy(), before)
        assert_same(gradients(loss, x, layer), expected)


@pytest.mark.parametrize("full_graph", [None, False, True])
def test_a_generator_learns_from_the_critic_that_judged_it(full_graph):
    critic, x = Critic(), tensor([3, 4])
    optimizer = paddle.optimizer.Adam(0.3, parameters=critic.parameters())

    def step(x):
        loss = critic(x).sum()
        critic(x.detach() + 1).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return paddle.grad(loss, x)

    if full_graph is not None:
        step = paddle.jit.to_static(step, full_graph=full_graph)
    for _ in range(5):
        expected = paddle.grad(critic(x).sum(), x)
        assert_same(step(x), expected)


def test_second_derivatives_use_the_old_values_too():
    x = paddle.to_tensor([2.0], stop_gradient=False)
    cube = x * x * x
    x.set_value(paddle.to_tensor([10.0]))
    (slope,) = paddle.grad(cube, x, create_graph=True)
    x.set_value(paddle.to_tensor([20.0]))
    assert (slope.item(), paddle.grad(slope, x)[0].item()) == (12, 12)


def test_the_backward_pass_of_a_replay_stays_compiled():
    layer, x = Critic(), tensor([3, 4])
    run = FORWARDS["traced"](layer)
    for _ in range(4):
        loss = run(x).sum()
        scramble(layer)
        loss.backward()
    assert count(run, "compilations") == 2


def test_old_values_are_copied_once_and_only_for_a_living_tape():
    weight, x = tensor([4, 4]), tensor([3, 4])
    loss = sum((x @ weight.T).sum() for _ in range(5))
    claims = [weakref.ref(claim()) for claim in weight._storage.claims]
    weight.set_value(paddle.zeros([4, 4]))
    weight.set_value(paddle.ones([4, 4]))
    assert (len(claims), len({id(claim().data) for claim in claims})) == (5, 1)
    gc.disable()
    try:
        loss.backward()
        assert [claim() for claim in claims] == [None] * 5
        (x @ weight).sum()
        assert not weight._storage.claims
    finally:
        gc.enable()


def test_an_in_place_operation_before_the_change_is_still_refused():
    x, y = tensor([3]), tensor([3], grad=False)
    loss = (x * y).sum()
    y.add_(paddle.ones([3]))
    y.set_value(paddle.zeros([3]))
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_running_statistics_do_not_make_recompute_keep_anything():
    norm, x, runs = nn.BatchNorm1D(4), tensor([3, 4]), []

    def block(x):
        runs.append(1)
        return norm(x).tanh()

    loss = recompute(block, recompute(block, x)).sum()
    assert len(runs) == 2
    loss.backward()
    assert len(runs) == 4


@pytest.mark.parametrize("change", ["in place", "by index", "new data", "new dtype"])
def test_recompute_does_not_run_again_with_other_values(change):
    layer, x = Critic(), tensor([3, 4])
    expected = gradients(layer(x).sum(), x, layer)
    loss, bias = recompute(layer, x).sum(), layer.first.bias
    with paddle.no_grad():
        if change == "in place":
            bias.fill_(3)
        elif change == "by index":
            bias[paddle.to_tensor([0, 1])] = 3
        elif change == "new data":
            bias.data = bias * 3
        else:
            layer.to(dtype="float64")
    assert_same(paddle.grad(loss, x), expected[:1])


def test_recompute_refuses_if_it_could_not_run_before_a_change():
    norm, x = nn.BatchNorm1D(4), tensor([3, 4])
    norm.eval()
    loss = recompute(norm, x).sum()
    norm.train()
    norm(x)
    norm.eval()
    with pytest.raises(RuntimeError, match="did something else"):
        loss.backward()
