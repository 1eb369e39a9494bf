"""CUDAGraphedLayer and CUDAGraph really replay, and give eager mode's bits."""

import copy

import numpy as np
import pytest
from converted import assert_same, count, python_calls, tensor

import oarlock as paddle
from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer
from oarlock.device.cuda.graphs import CUDAGraph

nn = paddle.nn


def twins():
    layer = nn.Sequential(
        *(nn.Conv1D(3, 4, 3), nn.BatchNorm1D(4), nn.GELU(), nn.Dropout(0.4)),
        *(nn.Linear(5, 8), nn.LayerNorm(8), nn.Softmax()),
    )
    return CUDAGraphedLayer(layer, 2), copy.deepcopy(layer)


def passes(layer, seeds, batch=4, grad=True):
    """All the forward passes, then the backward ones, and all that they leave."""
    paddle.seed(seeds[0])
    inputs = [tensor([batch, 3, 7], seed, grad=grad) for seed in seeds]
    outputs = [layer(x) for x in inputs]
    for out in outputs:
        (out * out).sum().backward()
    grads = [
        x.grad.numpy()
        for x in (*inputs[: len(inputs) * grad], *layer.parameters())
        if x.grad is not None
    ]
    return outputs, grads, [value.numpy() for value in layer.state_dict().values()]


@pytest.mark.parametrize("grad", [False, True])
def test_replay_gives_the_same_bits_without_python(grad):
    graphed, eager = twins()
    for seed in range(5):
        assert_same(passes(graphed, [seed], grad=grad), passes(eager, [seed], grad=grad), 0)
    out_grad, x = tensor([4, 4, 8], grad=False), tensor([4, 3, 7], grad=grad)
    with python_calls() as names:
        graphed(x).backward(out_grad)
    assert not {"Sequential.forward", "Linear.forward", "Application.backward"} & set(names)
    assert names.count("NativeStage.__call__") == 2


def test_several_forwards_before_their_backwards():
    graphed, eager = twins()
    for seeds in ([0], [1], [2], [3, 4, 5], [6, 7]):
        assert_same(passes(graphed, seeds), passes(eager, seeds), 0)


def test_a_new_shape_or_mode_is_captured_again():
    graphed, eager = twins()
    compilations = []
    for batch, mode in [(4, "train"), (6, "train"), (6, "eval"), (4, "train")]:
        for seed in range(4):
            for layer in (graphed, eager):
                getattr(layer, mode)()
            assert_same(passes(graphed, [seed], batch), passes(eager, [seed], batch), 0)
        compilations.append(count(graphed, "compilations"))
    assert compilations[0] < compilations[1] < compilations[2] == compilations[3]


def test_replay_follows_changed_weights():
    graphed, eager = twins()
    for seed in range(6):
        assert_same(passes(graphed, [seed]), passes(eager, [seed]), 0)
        for layer in (graphed, eager):
            paddle.optimizer.SGD(0.1, layer.parameters()).step()


def test_reading_a_value_during_capture_is_an_error():
    class Reading(nn.Layer):
        def forward(self, x):
            return x * float(x.sum())

    graphed = CUDAGraphedLayer(Reading(), 1)
    graphed(tensor([3]))
    with pytest.raises(RuntimeError, match=r"value of a tensor is read, at .*test_replay.py"):
        graphed(tensor([3]))


def test_cuda_graph_runs_only_at_replay_on_the_same_memory():
    x, total, graph = paddle.ones([3]), paddle.zeros([3]), CUDAGraph()
    graph.capture_begin()
    y = x * 2 + 1
    total.add_(y)
    graph.capture_end()
    assert total.tolist() == [0] * 3
    graph.replay()
    x.set_value(np.array([1, 2, 3], "f"))
    graph.replay()
    assert (y.tolist(), total.tolist()) == ([3, 5, 7], [6, 8, 10])
    graph.reset()
    with pytest.raises(RuntimeError, match="nothing has been captured"):
        graph.replay()


def test_cuda_graph_refuses_to_read_a_value():
    x, graph = paddle.ones([3]), CUDAGraph()
    graph.capture_begin()
    with pytest.raises(RuntimeError, match="cannot be captured"):
        (x * 2).numpy()
    with pytest.raises(RuntimeError, match="cannot be captured"):
        graph.capture_end()
    assert (x * 2).tolist() == [2] * 3


@pytest.mark.parametrize(
    "arguments",
    [
        lambda x, y: ((x, y), {}),
        lambda x, y: ((x,), {"other": y}),
        lambda x, y: (([x, y], 3), {}),
        lambda x, y: (({0: x, 1: y}, 0.5), {}),
    ],
    ids=["tensors", "keyword", "list", "dict"],
)
def test_replay_sees_new_tensors_wherever_they_are_among_the_arguments(arguments):
    class Product(nn.Layer):
        def forward(self, pair, other):
            return pair[0] * pair[1] * other

    graphed = CUDAGraphedLayer(Product(), 1)
    for seed in range(4):
        args, kwargs = arguments(tensor([3], seed), tensor([3], seed + 9))
        assert_same(graphed(*args, **kwargs), Product()(*args, **kwargs), 0)
    assert count(graphed, "compilations") > 0


def test_a_replayed_step_adds_to_the_gradients_that_it_reads():
    weight = tensor([3])

    @paddle.jit.to_static(full_graph=True)
    def step(x):
        (weight * x).sum().backward()
        return weight.grad * 1

    for number in range(1, 6):
        assert step(paddle.ones([3])).tolist() == [number] * 3
    assert count(step, "compilations") == 1 and "1 native call" in paddle.explain(step)


def test_a_function_that_reads_earlier_gradients_is_compiled():
    weight = tensor([3])
    norm = paddle.jit.to_static(lambda x: (weight.grad.detach() * x).sum(), full_graph=True)
    for number in range(1, 6):
        weight.sum().backward()
        assert norm(paddle.ones([3])).item() == 3 * number
    assert "1 native call" in paddle.explain(norm)
