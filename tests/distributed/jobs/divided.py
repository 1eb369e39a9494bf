"""Sharding and tensor parallelism against one process that has the whole model and all batches."""

import functools
import gc
import tracemalloc
from pathlib import Path

import numpy as np
import paddle
import paddle.distributed as dist
from checks import RANK, SIZE, close, everyone, raises, run_all, same, same_on_all_ranks, samples
from language import LEVELS, SETUPS, Setup, resume, start, train, trained_alone, verify
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.fleet.layers.mpu import mp_ops
from paddle.distributed.fleet.utils import sequence_parallel_utils as sequences
from paddle.distributed.sharding import group_sharded_parallel, save_group_sharded_model

from oarlock._backends.cpu.runtime.allocator import release_idle


def check_training_matches_one_process():
    for setup in SETUPS:
        for amp in (False, True):
            run = start(setup, amp)
            train(run, range(4))
            verify(run, trained_alone(setup.batches, amp))


def check_steps_that_repeat():
    """After some of them, calls are recalled and backward passes are compiled."""
    for setup in SETUPS:
        train(run := start(setup, amp=False), range(10), SIZE)
        verify(run, trained_alone(SIZE, False, 10))


def check_resuming_on_another_layout():
    for first, second in zip(SETUPS, SETUPS[2:] + SETUPS[:2]):
        amp = first.mp == 1
        run = start(first, amp)
        train(run, range(2), SIZE)
        dist.save_state_dict(run.state(), "checkpoint")
        run = resume(second, amp, "checkpoint")
        train(run, range(2, 4), SIZE)
        verify(run, trained_alone(SIZE, amp))


def check_the_whole_files_of_a_sharded_model():
    for level in LEVELS:
        run = start(Setup(level=level), amp=True)
        train(run, range(2))
        save_group_sharded_model(run.model, "whole", run.optimizer)
        for setup in (None, Setup(level=level)):
            later = start(setup, amp=True)
            later.model.set_state_dict(paddle.load("whole/model.pdmodel"))
            later.optimizer.set_state_dict(paddle.load("whole/model.pdopt"))
            later.scaler.load_state_dict(run.scaler.state_dict())
            train(later, range(2, 4), SIZE)
            verify(later, trained_alone(SIZE, True))
        dist.barrier()
    shares = everyone(run.optimizer.state_dict())
    later.optimizer.set_state_dict(shares[RANK])
    with raises(ValueError, "was not given its state"):
        later.optimizer.set_state_dict(shares[RANK - 1])


def sharded(make, level, rule=paddle.optimizer.AdamW, **settings):
    """A sharded model and its optimizer, and then a plain pair that is equal to it."""
    fleet.init(is_collective=True)
    pairs = []
    for seed in (RANK, 0):
        paddle.seed(seed)
        pairs.append((model := make(), rule(0.01, parameters=model.parameters())))
    return group_sharded_parallel(*pairs[0], level, segment_size=0, **settings)[:2], pairs[1]


def compare(pair, plain, loss, convert=lambda step: step):
    def step(model, optimizer, ranks):
        (sum(loss(model, rank) for rank in ranks) / len(ranks)).backward()
        optimizer.step()
        optimizer.clear_grad()

    converted = convert(lambda: step(*pair, [RANK]))
    for _ in range(3):
        converted()
        step(*plain, range(SIZE))
    getattr(pair[0], "get_all_parameters", list)()
    same_on_all_ranks(pair[0].parameters())
    for ours, theirs in zip(pair[0].parameters(), plain[0].parameters(), strict=True):
        close(ours, theirs, 1e-4)


def perceptron():
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 6))


def square(model, rank):
    return model(samples(rank)).square().mean()


def check_ranks_may_use_different_parameters():
    def loss(model, rank):
        layers, first = model.sublayers()[-5:], 2 * (rank % 2)
        return layers[4](layers[first](samples(rank, 0, (4, 6 + first)))).sum()

    for level in LEVELS[:2]:
        compare(*sharded(perceptron, level), loss)
    (model, _), _ = sharded(perceptron, "os_g")
    square(model, RANK).backward()
    holders = everyone([x.grad is not None for x in model.parameters()])
    assert np.sum(holders, 0).tolist() == [1] * 6


def check_thawing_and_second_derivatives():
    def frozen():
        (model := perceptron())[0].weight.stop_gradient = True
        return model

    def penalty(model, rank):
        x = paddle.to_tensor(samples(rank), stop_gradient=False)
        (slope,) = paddle.grad(y := model(x).mean(), x, create_graph=True)
        return y + slope.square().sum()

    for level in LEVELS:
        pair, plain = sharded(frozen, level, paddle.optimizer.SGD)
        pair[0].parameters()[0].stop_gradient = plain[0][0].weight.stop_gradient = False
        compare(pair, plain, penalty)


def check_rules_that_need_whole_tensors():
    def grouped(rate, parameters):
        groups = [{"params": parameters[:2], "grad_clip": nn.ClipGradByNorm(0.01)}]
        groups += [{"params": parameters[2:4], "learning_rate": 2.0}, {"params": parameters[4:]}]
        return paddle.optimizer.Momentum(9, 0.9, groups, grad_clip=nn.ClipGradByGlobalNorm(0.01))

    for level in LEVELS:
        compare(*sharded(perceptron, level, grouped), square)
    compare(*sharded(perceptron, "p_g_os", paddle.optimizer.Lamb), square)
    lazy = functools.partial(paddle.optimizer.Adam, lazy_mode=True)
    table = functools.partial(nn.Embedding, 9, 2, sparse=True)
    compare(*sharded(table, "os", lazy), lambda model, rank: model(paddle.arange(rank + 2)).sum())


def check_level_three_with_views_recomputation_and_conversion():
    class Mixed(nn.Layer):
        def __init__(self):
            super().__init__()
            self.body, self.gru, self.conv = perceptron(), nn.GRU(6, 6), nn.Conv2D(1, 1, 3)

        def forward(self, x):
            x = self.gru(fleet.utils.recompute(self.body, x)[None])[0][0]
            x = x @ self.body[0].weight.T[1:7] + x @ self.body[0].weight[:, ::-1][:, :6]
            return self.conv(x[None, None])

    compare(*sharded(Mixed, "p_g_os"), square)
    for level in LEVELS:
        compare(*sharded(perceptron, level), square, paddle.jit.to_static)
        (model, optimizer), plain = sharded(perceptron, level)
        compare((paddle.jit.to_static(model, full_graph=True), optimizer), plain, square)


def check_level_three_refuses_what_it_lacks():
    (model, optimizer), (plain, _) = sharded(perceptron, "p_g_os")
    first = model.parameters()[0]
    assert (first.shape, first.dtype, int(first.numel())) == ([6, 8], paddle.float32, 48)
    if optimizer._param2rank[first.name] != RANK:
        with raises(RuntimeError, "get_all_parameters"):
            first + 1
    with raises(ValueError, ""):
        model(paddle.ones([1, 5]))
    loss = square(model, RANK)
    model.get_all_parameters()
    with paddle.no_grad():
        if RANK == 0:
            close(model(samples(0)), plain(samples(0)))
    with raises(RuntimeError, "may have changed"):
        loss.backward()
    (model, _), (plain, _) = sharded(perceptron, "p_g_os", exclude_layer=["Linear"])
    same(model.parameters()[0], plain[0].weight.numpy())


def peak_memory(level, width=128, depth=32):
    """The most that a rank has held during a step, in units of the model's size."""
    x = paddle.ones([1, width])
    gc.collect()
    release_idle()
    tracemalloc.start()
    model = nn.Sequential(*(nn.Linear(width, width, bias_attr=False) for _ in range(depth)))
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    model, optimizer, _ = group_sharded_parallel(model, optimizer, level, segment_size=0)
    release_idle()
    for _ in range(2):  # The first step also makes kernels and plans.
        tracemalloc.reset_peak()
        model(x).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    now, peak = tracemalloc.get_traced_memory()
    arrays = [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]  # The idle ones too.
    held = sum(each.size for each in tracemalloc.take_snapshot().filter_traces(arrays).traces)
    tracemalloc.stop()
    return (held + peak - now) / (4 * width * width * depth)


def check_memory_falls():
    """The parameters, their gradients and Adam's two moments make four models."""
    for level, least in zip(LEVELS, [2 + 2 / SIZE, 1 + 3 / SIZE, 4 / SIZE]):
        peak = peak_memory(level)
        print(f"{level} on {SIZE} ranks needs {peak:.2f} times the model's size")
        assert least <= peak < least + 0.3


def check_the_operations():
    start(Setup(mp=SIZE), amp=False)
    whole = samples(0, 0, (2 * SIZE, 2 * SIZE))
    rows, columns = (whole.split(SIZE, axis)[RANK] for axis in (0, 1))
    total = sum(range(1, SIZE + 1))
    for function, x, result, factor in [
        (mp_ops._c_identity, whole, whole, SIZE),
        (mp_ops._mp_allreduce, whole * (RANK + 1), whole * total, total / (RANK + 1)),
        (dist.collective._c_concat, columns, whole, 1),
        (mp_ops._c_split, whole, columns, 1),
        (sequences.ScatterOp.apply, whole, rows, 1),
        (sequences.GatherOp.apply, rows, whole, 1),
        (sequences.AllGatherOp.apply, rows, whole, SIZE),
        (sequences.ReduceScatterOp.apply, whole, rows * SIZE, SIZE),
    ]:
        x = paddle.to_tensor(x, stop_gradient=False)
        close(y := function(x), result)
        close(paddle.grad(y.square().sum() / 2, x)[0], x * factor)
    logits, labels = whole * 100, paddle.arange(2 * SIZE)
    loss, softmax = mp_ops._c_softmax_with_cross_entropy(columns * 100, labels, None, True, 1)
    close(loss[:, 0], nn.functional.cross_entropy(logits, labels, None, 1, "none").flatten(), 1e-4)
    close(mp_ops._c_concat(softmax), nn.functional.softmax(logits))
    with raises(ValueError, "each label"):
        fleet.meta_parallel.ParallelCrossEntropy()(columns, labels + 1)
    with raises(ValueError, "each index"):
        fleet.meta_parallel.VocabParallelEmbedding(SIZE, 2)(labels)
    with raises(AssertionError, "cannot divide out_features"):
        fleet.meta_parallel.ColumnParallelLinear(2, SIZE + 1)


def check_streams_and_shared_inputs():
    start(Setup(mp=SIZE), amp=False)
    layer = fleet.meta_parallel.RowParallelLinear(2 * SIZE, 2)
    assert len({*everyone(layer.weight.numpy().tobytes())}) == SIZE
    same_on_all_ranks([paddle.rand([3])])
    x = samples(RANK, 0, (1, 2 * SIZE))
    expected = samples(0, 0, x.shape) @ mp_ops._c_concat(layer.weight.T).T
    close(fleet.distributed_model(layer)(x), expected)
    plain = paddle.optimizer.Adam(parameters=layer.parameters())
    layer(x).sum().backward()
    plain.step()
    with raises(ValueError, "distributed_optimizer"):
        dist.save_state_dict(plain.state_dict(), "unmarked")
    with raises(ValueError, "share this rank and no other"):
        group_sharded_parallel(layer, plain, "os")
    with raises(NotImplementedError, "Lamb needs whole tensors"):
        fleet.distributed_optimizer(paddle.optimizer.Lamb(parameters=layer.parameters()))


def check_gradients_are_not_exchanged_twice():
    (model, _), _ = sharded(perceptron, "os_g", offload=True)
    with raises(TypeError, "already exchanges"):
        paddle.DataParallel(model)
    start(Setup(mp=SIZE), amp=False)
    with raises(ValueError, f"part 1 of {SIZE}"):
        paddle.DataParallel(fleet.meta_parallel.RowParallelLinear(SIZE, 2))


def check_a_split_model_compiles():
    run = start(Setup(mp=SIZE), amp=False)
    run.model = paddle.jit.to_static(run.model, full_graph=True)
    train(run, range(4))
    verify(run, trained_alone(1, False))


def check_a_failure_on_one_rank_reaches_all():
    fleet.init(is_collective=True)
    dist.save_state_dict({"x": paddle.ones([2])}, "kept")
    with raises(OSError, "failed on rank 1"):
        dist.save_state_dict({"x": paddle.zeros([2])}, "kept/0.metadata" if RANK == 1 else "kept")
    with raises(OSError, "must share the folder"):
        dist.save_state_dict({"x": paddle.zeros([2])}, "apart" if RANK == 1 else "kept")
    with raises(ValueError, "different kinds of x"):
        dist.save_state_dict({"x": paddle.zeros([RANK + 1])}, "kept")
    same(dist.load_merged_state_dict("kept")["x"], [1, 1])
    dist.save_state_dict({"x": paddle.zeros([2])}, "kept")
    assert len(list(Path("kept").iterdir())) == SIZE + 1


run_all(globals())
