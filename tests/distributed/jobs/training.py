"""DataParallel against one process that sees every rank's samples, checked on every rank."""

import contextlib
import copy
import warnings
from unittest import mock

import numpy as np
import paddle
import paddle.distributed as dist
from checks import RANK, SIZE, close, everyone, raises, run_all, same, same_on_all_ranks, samples
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from oarlock.distributed._communicator import Communicator

RANKS = range(SIZE)
TINY = {"comm_buffer_size": 100 / 2**20, "last_comm_buffer_size": 1 / 2**20}  # Many buckets.


def perceptron():
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))


def pair(make=perceptron, **settings):
    """A wrapped model that started differently on each rank, and a plain one like rank 0's."""
    paddle.seed(RANK)
    wrapped = paddle.DataParallel(make(), **settings)
    paddle.seed(0)
    return wrapped, make()


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


def same_gradients(wrapped, single):
    same_on_all_ranks(gradients(wrapped))
    for ours, theirs in zip(gradients(wrapped), gradients(single), strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            close(ours, theirs)


def loss(model, rank, step=0):
    return model(samples(rank, step)).square().mean()


def mean_loss(model, step=0):
    return sum(loss(model, rank, step) for rank in RANKS) / SIZE


def train(model, objective, steps=4):
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())
    for step in range(steps):
        objective(step).backward()
        optimizer.step()
        optimizer.clear_grad()
    return model.parameters()


def check_training():
    for settings in ({}, TINY):
        wrapped, single = pair(**settings)
        trained = train(wrapped, lambda step, model=wrapped: loss(model, RANK, step))
        same_on_all_ranks(trained)
        expected = train(single, lambda step, model=single: mean_loss(model, step))
        for ours, theirs in zip(trained, expected):
            close(ours, theirs)


def check_buckets():
    wrapped, _ = pair(**TINY)
    sent, original = [], Communicator.all_reduce

    def spy(self, out, **how):
        sent.append(out.size)
        return original(self, out, **how)

    x = samples(RANK)
    x.stop_gradient = False
    (x := x * 2).register_hook(lambda grad: sent.append("the backward pass goes on"))
    with mock.patch.object(Communicator, "all_reduce", spy):
        wrapped(x).sum().backward()
    assert sent[:-1] == [8 + 16 + 2, 8 + 64, 48, "the backward pass goes on"], sent


def check_the_initial_broadcast():
    layer = nn.Linear(2, 2)
    layer.bias.set_value(paddle.full([2], RANK))
    layer.bias.no_sync = True
    layer.register_buffer("kept", paddle.to_tensor([RANK]))
    layer.register_buffer("scratch", paddle.to_tensor([RANK]), persistable=False)
    wrapped = paddle.DataParallel(layer)
    assert (int(layer.kept), int(layer.scratch), float(layer.bias[0])) == (0, RANK, RANK)
    (wrapped(paddle.ones([1, 2])).sum() * RANK).backward()
    same(layer.bias.grad, RANK)
    close(layer.weight.grad, (SIZE - 1) / 2)


def check_accumulation():
    wrapped, single = pair(**TINY)
    with wrapped.no_sync():
        held = loss(wrapped, RANK, 0)
    held.backward()  # It is the forward pass that counts.
    seen = wrapped.parameters()[0].grad
    assert len(set(everyone(seen.numpy().tobytes()))) == SIZE
    second, third = loss(wrapped, RANK, 1), loss(wrapped, RANK, 2)
    with wrapped.no_sync():
        second.backward()
    third.backward()
    sum(mean_loss(single, step) for step in range(3)).backward()
    same_gradients(wrapped, single)
    assert wrapped.parameters()[0].grad is seen


class Heads(nn.Layer):
    def __init__(self):
        super().__init__()
        self.heads = nn.LayerList([nn.Linear(6, 1) for _ in range(SIZE + 2)])

    def forward(self, x, which):
        return self.heads[which](x).square().mean()


def check_graphs_that_differ_by_step_and_rank():
    wrapped, single = pair(Heads, find_unused_parameters=True, **TINY)
    for step in range(3):
        early = [SIZE * (rank == 0) for rank in RANKS]  # Only rank 0 has used this head.
        with wrapped.no_sync():
            wrapped(samples(RANK, 9), early[RANK]).backward()
        wrapped(samples(RANK, step), RANK * step % SIZE).backward()
        for rank in RANKS:
            total = single(samples(rank, 9), early[rank])
            ((total + single(samples(rank, step), rank * step % SIZE)) / SIZE).backward()
        same_gradients(wrapped, single)
        assert gradients(wrapped)[-1] is None
        for model in (wrapped, single):
            model.clear_gradients(set_to_zero=step == 0)


def check_unused_parameters_are_named():
    x, (wrapped, _) = samples(RANK), pair(Heads)
    with raises(RuntimeError, "heads.0.weight got a gradient on only 1 of"):
        wrapped(x, RANK).backward()
    wrapped, _ = pair(Heads)
    wrapped(x, 0).backward()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wrapped(x, 1).backward()
    assert "heads.1.weight" in str(caught[0].message)
    with raises(RuntimeError, "no gradient to heads.0.weight"):
        wrapped(x, 1)
    for layer, text in [
        (nn.Linear(2, 2 + RANK), "weight (float32 [2, 2]), rank 1 has weight (float32 [2, 3])"),
        (nn.Linear(2, 2, bias_attr=not RANK), "bias (float32 [2]), rank 1 has nothing more"),
    ]:
        with raises(ValueError, text):
            paddle.DataParallel(layer)


def check_freezing_and_thawing():
    def partly_frozen():
        model = perceptron()
        model[0].weight.trainable = False
        return model

    wrapped, single = pair(partly_frozen)
    for step, trainable in enumerate([False, True, False]):
        for model in (wrapped, single):
            model.clear_gradients(set_to_zero=False)
            model.parameters()[0].trainable = trainable
        loss(wrapped, RANK, step).backward()
        mean_loss(single, step).backward()
        same_gradients(wrapped, single)


def check_sparse_gradients():
    def ids(rank, step):
        return paddle.to_tensor([[rank, 7, 7], [step, 9, rank]])

    class Tables(nn.Layer):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(20, 6, sparse=True), nn.Linear(6, 1)

        def forward(self, rank, step, use):
            x = self.table(ids(rank, step)) if use(rank) != "none" else samples(rank)
            tied = self.table.weight.square().sum() if use(rank) == "dense" else 0
            return self.head(x).square().mean() + tied

    for find, use in [
        (False, lambda rank: "sparse"),
        (False, lambda rank: "dense"),
        (True, lambda rank: "sparse" if rank else "none"),
        (True, lambda rank: "sparse" if rank else "dense"),
    ]:
        wrapped, single = pair(Tables, find_unused_parameters=find)
        wrapped(RANK, 0, use).backward()
        grad = wrapped.parameters()[0].grad
        assert grad.is_selected_rows() == (use(0) != "dense")
        wrapped.clear_gradients(set_to_zero=False)
        trained = train(wrapped, lambda step, m=wrapped, use=use: m(RANK, step, use))
        same_on_all_ranks(trained)
        expected = train(single, lambda s, m=single, u=use: sum(m(r, s, u) for r in RANKS) / SIZE)
        for ours, theirs in zip(trained, expected):
            close(ours, theirs)


def check_mixed_dtypes_and_overflow():
    class Mixed(nn.Layer):
        def __init__(self):
            super().__init__()
            for dtype in ("float16", "bfloat16", "float32", "float64"):
                self.add_parameter(f"in_{dtype}", self.create_parameter([2], dtype=dtype))

        def forward(self, scale):
            return sum((x.astype("float64") * scale).sum() for x in self.parameters())

    wrapped, _ = pair(Mixed)
    wrapped(paddle.to_tensor([40960, np.inf if RANK == 1 else 0], "float64")).backward()
    for parameter in wrapped.parameters():
        assert parameter.grad.dtype == parameter.dtype
        same(parameter.grad.astype("float64"), [40960, np.inf])


def check_a_group():
    members = [*RANKS][-2:]
    wrapped, _ = pair(lambda: nn.Linear(1, 1), group=dist.new_group(members))
    wrapped(paddle.full([1, 1], RANK)).backward()
    same(wrapped.parameters()[0].grad, np.mean(members) if RANK in members else RANK)


def check_a_copy_and_a_failed_backward_pass():
    def fail(grad):
        raise KeyError

    wrapped, single = pair(**TINY)
    wrapped = copy.deepcopy(wrapped)
    hook = wrapped.parameters()[0].register_hook(fail)
    with contextlib.suppress(KeyError):
        loss(wrapped, RANK, 1).backward()
    hook.remove()
    wrapped.clear_gradients()
    loss(wrapped, RANK).backward()
    mean_loss(single).backward()
    same_gradients(wrapped, single)


def check_fleet_with_recompute():
    class Nested(paddle.autograd.PyLayer):  # As libraries write their own recomputation.
        @staticmethod
        def forward(ctx, layer, x):
            ctx.layer, ctx.x = layer, x.detach()
            return layer(x)

        @staticmethod
        def backward(ctx, grad):
            ctx.x.stop_gradient = False
            with paddle.enable_grad():
                paddle.autograd.backward(ctx.layer(ctx.x), grad)
            return ctx.x.grad

    class Recomputed(nn.Sequential):
        def forward(self, x):
            return Nested.apply(self[4], fleet.utils.recompute(self[:4], x))

    fleet.init(is_collective=True, strategy=fleet.DistributedStrategy())
    _, single = pair()
    wrapped = fleet.distributed_model(Recomputed(*copy.deepcopy(single)))
    for step in range(3):
        with wrapped.no_sync() if step == 1 else contextlib.nullcontext():
            loss(wrapped, RANK, step).backward()
        if step == 1:
            fused_allreduce_gradients(wrapped.parameters(), None)
        mean_loss(single, step).backward()
        same_gradients(wrapped, single)


def check_sync_batch_norm():
    for layout, axis in [("NCHW", 1), ("NHWC", 3)]:

        def make(layout=layout):
            convolution = nn.Conv2D(3, 3, 1, data_format=layout)
            return nn.Sequential(convolution, nn.BatchNorm2D(3, data_format=layout), nn.Tanh())

        wrapped, _ = pair(lambda: nn.SyncBatchNorm.convert_sync_batchnorm(make()), **TINY)
        _, single = pair(make)
        batches = [samples(rank, axis, (1 + rank, 3, 3, 3)) + rank for rank in RANKS]
        ours, theirs = wrapped(batches[RANK]), single(paddle.concat(batches))
        start = sum(range(RANK + 1))
        close(ours, theirs[start : start + RANK + 1])
        (ours**3).sum().backward()
        ((theirs**3).sum() / SIZE).backward()
        same_on_all_ranks([*wrapped.parameters(), *gradients(wrapped)])
        for mine, other in zip(wrapped.parameters(), single.parameters()):
            close(*((mine.grad, other.grad) if mine.trainable else (mine, other)), 2e-4)
        if RANK == 0:  # Evaluation needs no other rank.
            close(wrapped.eval()(batches[0]), single.eval()(batches[0]))


run_all(globals())
