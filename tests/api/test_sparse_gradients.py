"""Row-sparse gradients stay sparse, and act as their dense equals do."""

import tracemalloc
from functools import partial
from unittest import mock

import numpy as np
import pytest
from converted import assert_same, events, python_calls

import oarlock as paddle
from oarlock._backends.cpu.backend import CpuBackend
from oarlock._backends.cpu.runtime import allocator
from oarlock._core.state import using
from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer

nn, optim = paddle.nn, paddle.optimizer
IDS = [[5, 0, 2, 5], [7, 7, 7, 1], [2, 3, 0, 0], [5, 6, 1, 2], [3, 3, 4, 4]]
BY_ROWS = [
    optim.SGD,
    optim.Adagrad,
    *(partial(k, lazy_mode=True) for k in (optim.Adam, optim.AdamW)),
]
each_way = pytest.mark.parametrize("full_graph", [None, False, True], ids=str)


def converted(function, full_graph):
    return function if full_graph is None else paddle.jit.to_static(function, full_graph=full_graph)


def table(sparse=True, rows=9):
    paddle.seed(0)
    return nn.Embedding(rows, 3, padding_idx=0, sparse=sparse)


def loss_of(layer, ids):
    return paddle.sin(layer(ids).astype("float32") + paddle.arange(3.0)).sum()


def trained(sparse, kind, clip, full_graph=None):
    layer, scaler = table(sparse), paddle.amp.GradScaler()
    optimizer = kind(learning_rate=0.1, parameters=layer.parameters(), grad_clip=clip)

    def step(ids, factor):
        for part in (ids, ids[:2]):
            scaler.scale(loss_of(layer, part) * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    step = converted(step, full_graph)
    for ids, factor in zip(IDS, [1.0, 1.0, 1.0, np.inf, 1.0]):
        step(paddle.to_tensor(ids), paddle.to_tensor(factor))
    return layer.weight.numpy()


@pytest.mark.parametrize(
    "clip", [None, nn.ClipGradByValue(0.9), nn.ClipGradByNorm(1), nn.ClipGradByGlobalNorm(1)]
)
@pytest.mark.parametrize(
    "kind",
    [
        "SGD",
        "Momentum",
        "Adagrad",
        "Adadelta",
        "RMSProp",
        "Adam",
        "AdamW",
        "Adamax",
        "Lamb",
        "NAdam",
        "RAdam",
        "ASGD",
        "Rprop",
    ],
)
def test_every_optimizer_through_accumulation_unscaling_and_clipping(kind, clip):
    weights = trained(True, getattr(optim, kind), clip)
    assert_same(weights, trained(False, getattr(optim, kind), clip))
    assert not weights[0].any()


@pytest.mark.parametrize("full_graph", [False, True])
@pytest.mark.parametrize("kind", [*BY_ROWS, optim.Momentum])
def test_converted_steps(kind, full_graph):
    clip = nn.ClipGradByGlobalNorm(1)
    assert_same(trained(True, kind, clip, full_graph), trained(True, kind, clip))


def test_a_traced_step_is_one_native_call():
    layer = table()
    optimizer = optim.Adagrad(0.1, parameters=layer.parameters(), grad_clip=nn.ClipGradByNorm(1))

    @paddle.jit.to_static(full_graph=True)
    def step(ids):
        layer(ids).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    for ids in map(paddle.to_tensor, IDS):
        with python_calls() as names:
            step(ids)
    assert names.count("NativeStage.__call__") == 1
    assert not events(step, "graph break")


@pytest.mark.parametrize("way", [None, False, True, "graphed"], ids=str)
def test_the_gradient_stays_sparse(way):
    layer = table()
    function = CUDAGraphedLayer(layer, 1) if way == "graphed" else converted(layer.forward, way)
    for ids in IDS:
        layer.clear_gradients()
        function(paddle.to_tensor(ids)).sum().backward()
        assert layer.weight.grad.rows() == ids
    function(paddle.to_tensor([4, 0, 8, 1])).sum().backward()
    assert layer.weight.grad.rows() == [0, 1, 3, 4, 8]
    assert layer.weight.grad.numpy()[:, 0].tolist() == [0, 1, 2, 3, 1]


@each_way
def test_a_dense_contribution_makes_it_dense(full_graph):
    layer = table()
    function = converted(lambda ids: layer(ids).sum() + layer.weight[:3].sum(), full_graph)
    for _ in range(3):
        function(paddle.to_tensor([2, 2, 4])).backward()
    assert layer.weight.grad[:5, 0].tolist() == [3, 3, 9, 0, 3]


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_the_clipping_functions(order):
    def clipped(sparse):
        layer = table(sparse)
        loss_of(layer, paddle.to_tensor(IDS[1])).backward()
        norm = nn.utils.clip_grad_norm_(layer.parameters(), 0.5, order)
        nn.utils.clip_grad_value_(layer.parameters(), 0.2)
        assert layer.weight.grad.is_selected_rows() == sparse
        optim.SGD(1, layer.parameters()).step()
        return norm, layer.weight

    assert_same(clipped(True), clipped(False))


@pytest.mark.parametrize("sparse", [False, True])
def test_repeats_of_a_16_bit_row_are_summed_in_float32(sparse):
    layer = nn.Embedding(3, 2, sparse=sparse, weight_attr=nn.initializer.Constant()).bfloat16()
    layer(paddle.ones([1024], "int64")).sum().backward()
    optim.SGD(1, layer.parameters()).step()
    assert layer.weight[:, 0].tolist() == [0, -1024, 0]


@each_way
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("kind", BY_ROWS)
def test_a_step_needs_no_memory_for_the_rows_left_alone(kind, level, full_graph):
    with using(CpuBackend()):
        layer, scaler = table(rows=500_000), paddle.amp.GradScaler(init_loss_scaling=8)
        clip = nn.ClipGradByGlobalNorm(1)
        optimizer = kind(0.1, parameters=layer.parameters(), grad_clip=clip)
        paddle.amp.decorate(layer, optimizer, level)

    def step(ids):
        scaler.scale(loss_of(layer, ids)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    step = converted(step, full_graph)
    with using(CpuBackend()), mock.patch.object(allocator, "_SMALLEST", 1 << 40):  # No pool.
        for ids in IDS:
            step(paddle.to_tensor(ids))
        tracemalloc.start()
        step(paddle.to_tensor(IDS[0]))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 5e5  # The table has 3 MB or more.
