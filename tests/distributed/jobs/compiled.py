"""Compiled code against eager code: the same results, from the same MPI calls in the same order."""

import contextlib
import itertools
from unittest import mock

import numpy as np
import paddle
import paddle.distributed as dist
from checks import RANK, SIZE, close, everyone, raises, run_all, same, same_on_all_ranks, samples
from paddle import nn
from paddle.device.cuda.cuda_graphed_layer import CUDAGraphedLayer
from paddle.distributed import fleet
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients
from paddle.jit import to_static
from paddle.static import InputSpec

from oarlock._compiler import deferring
from oarlock.distributed._communicator import Communicator
from oarlock.distributed._reducer import Reducer

deferring.REPAYING_BYTES = 0  # Or tensors as small as these would never be compiled.
STEPS = 6
TINY = {"comm_buffer_size": 100 / 2**20, "last_comm_buffer_size": 1 / 2**20}


def traced(subject, **options):
    return to_static(subject, full_graph=True, **options)


def eager(subject):
    return subject


def by_rank(subject):
    return (traced, eager, to_static)[RANK % 3](subject)


@contextlib.contextmanager
def listening():
    """The collectives that begin inside, by communicator."""
    calls, original = {}, Communicator._begin

    def spy(self, what):
        calls.setdefault(self, []).append(what)
        return original(self, what)

    with mock.patch.object(Communicator, "_begin", spy):
        yield calls


def agree(program, *ways, tolerance=1e-5):
    """`program(way)` returns tensors, which must be as in eager mode, and alike on all ranks."""
    expected = None
    for way in (eager, *ways):
        paddle.seed(RANK)
        with listening() as calls:
            results = program(way)
        same_on_all_ranks(results)
        expected = expected or (results, sorted(calls.values()))
        assert sorted(calls.values()) == expected[1], way
        for ours, theirs in zip(results, expected[0], strict=True):
            close(ours, theirs, tolerance)


def is_replayed(subject):
    report = paddle.explain(subject)
    return "native call" in report and "fallback:" not in report.partition("Compiled")[0]


class Net(nn.Layer):
    calls = 0

    def __init__(self, norm=nn.Identity):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(6, 8), norm(8), nn.Linear(8, 2)

    def forward(self, x):
        Net.calls += 1
        return self.last(self.norm(self.first(x)).tanh()).square().mean()


def momentum(model, **options):
    return paddle.optimizer.Momentum(0.1, parameters=model.parameters(), **options)


def check_either_order_of_wrapping():
    def parallel(layer):
        return paddle.DataParallel(layer, **TINY)

    def program(wrap):
        model = (parallel if wrap is eager else wrap)(Net())
        optimizer = momentum(model)
        with paddle.no_grad():  # This trace serves for training too.
            model(samples(RANK))
        for step in range(STEPS):
            with model.no_sync():
                model(samples(RANK, step)).backward()
            model.forward(samples(RANK, step + 9)).backward()
            optimizer.step()
            optimizer.clear_grad()
        return model.parameters()

    def graphed(layer):
        return CUDAGraphedLayer(layer, 1)

    def graphed_outside(layer):
        model = graphed(inner := parallel(layer))
        model.no_sync = inner.no_sync
        return model

    ways = [lambda layer, c=c: parallel(c(layer)) for c in (to_static, traced)]
    ways += [lambda layer, c=c: c(parallel(layer)) for c in (to_static, traced)]
    ways += [lambda layer: parallel(graphed(layer)), graphed_outside]
    agree(program, *ways)
    for way in (ways[1], ways[3]):
        Net.calls = 0
        program(way)
        assert Net.calls == 1


def check_whole_steps():
    def program(convert):
        model = paddle.DataParallel(Net(nn.SyncBatchNorm), **TINY)
        clip = nn.ClipGradByGlobalNorm(0.1)
        optimizer = paddle.optimizer.AdamW(0.01, 0.9, 0.9, 1e-3, model.parameters(), grad_clip=clip)

        @convert
        def step(x, y):
            with model.no_sync():
                model(x).backward()
            loss = model(y)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            mean = loss.detach().clone()
            dist.all_reduce(mean, dist.ReduceOp.AVG)
            return mean

        # A rank traces and compiles for its own shapes, at steps of its own.
        shapes = [(4 + (RANK == 1 and number > 3), 6) for number in range(STEPS + 2)]
        losses = [step(samples(RANK, i), samples(RANK, 9, shape)) for i, shape in enumerate(shapes)]
        assert convert in (eager, by_rank) or is_replayed(step), paddle.explain(step)
        return losses + model.parameters()

    agree(program, traced, to_static, by_rank)


def check_that_all_ranks_skip_an_overflow():
    def program(convert):
        layer = nn.Linear(6, 2)
        optimizer, scaler = momentum(layer), paddle.amp.GradScaler(init_loss_scaling=16)
        paddle.amp.decorate(layer, optimizer, "O2", master_grad=True)
        model = paddle.DataParallel(layer, **TINY)

        @convert
        def step(x):
            with paddle.amp.auto_cast(level="O2"):
                out = model(x)
            scaler.scale(out.astype("float32").mean()).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()

        for number in range(STEPS):
            before = layer.weight.numpy()
            step(samples(RANK, number) * (1e5 if (RANK, number) == (1, 4) else 1))
            assert (before == layer.weight.numpy()).all() == (number == 4)
        assert scaler.state_dict()["scale"] == 8
        return [parameter.astype("float32") for parameter in layer.parameters()]

    agree(program, traced, to_static, by_rank)


class Reader(nn.Layer):
    def __init__(self, norm=nn.Identity):
        super().__init__()
        self.table, self.norm = nn.Embedding(1000, 6, sparse=True), norm(6)
        self.body = nn.Sequential(nn.Linear(6, 130), nn.Linear(130, 130), nn.Linear(130, 1))

    def forward(self, ids, weight=1.0):
        Net.calls += 1
        return (self.body(self.norm(self.table(ids))).astype("float32") * weight).square().mean()


def ids_of(rank, step, count=5):
    return paddle.to_tensor(np.random.default_rng([rank, step]).integers(9, 99, count))


def plan_of(subject):
    """The kernels and messages of the latest graph, in the order in which they run."""
    return paddle.explain(subject).rpartition("working memory:")[2].strip().splitlines()


def check_that_a_step_with_no_sync_amp_and_sparse_rows_replays_whole():
    def program(convert, ranks=(RANK,)):
        paddle.seed(0)
        layer = Reader()
        model = paddle.DataParallel(layer, **TINY) if len(ranks) == 1 else layer
        no_sync = getattr(model, "no_sync", contextlib.nullcontext)
        optimizer = paddle.optimizer.Adam(0.01, 0.9, 0.9, 0.1, model.parameters(), lazy_mode=True)
        scaler = paddle.amp.GradScaler(init_loss_scaling=64)

        def backward(batches):
            with paddle.amp.auto_cast():
                loss = sum(model(*batch) for batch in batches) / len(batches)
            scaler.scale(loss).backward()

        @convert
        def step(first, second):
            with no_sync():
                backward(first)
            backward(second)
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()

        def batches(number):  # One rank overflows, under `no_sync`.
            weights = [paddle.to_tensor(1e9 if (r, number) == (1, 4) else 1.0) for r in ranks]
            return [(ids_of(rank, number), weight) for rank, weight in zip(ranks, weights)]

        for number in range(STEPS):
            Net.calls = 0
            with mock.patch.object(Reducer, "_send", autospec=True, side_effect=send) as sends:
                step(batches(number), batches(number + 9))
        assert scaler.state_dict()["scale"] == 32
        if convert is traced:
            assert Net.calls == sends.call_count == 0
            assert "Events:\n  none" in paddle.explain(step), paddle.explain(step)
            plans.append(plan_of(step))
        results.append(model.parameters())
        return model.parameters()

    send, plans, results = Reducer._send, [], []
    agree(program, traced, by_rank, tolerance=1e-4)
    for ours, theirs in zip(results[1], program(eager, range(SIZE)), strict=True):
        close(ours, theirs, 1e-4)
    starts, pauses, products, waits = (
        [position for position, line in enumerate(plans[0]) if name in line]
        for name in ("start_all_reduce", "advance_all_reduces", "matmul", "wait_all_reduce")
    )
    assert len(starts) == len(waits) == 6 and len(pauses) == 1, plans[0]
    for start, later in itertools.pairwise(starts[1::2]):  # Each layer has two buckets.
        assert any(start < product < later for product in products), plans[0]
    assert max(*starts, *products) < waits[0], plans[0]


def check_a_replay_that_meets_other_rows_than_it_expects():
    def program(convert):
        layer = Reader(lambda size: nn.Sequential(nn.SyncBatchNorm(size), nn.Dropout(0.2)))
        model = paddle.DataParallel(layer, **TINY)
        optimizer = paddle.optimizer.SGD(0.01, model.parameters())
        seen = paddle.zeros([])

        @convert
        def step(ids, is_tied):
            dist.all_reduce(total := ids.sum().astype("float32"))
            seen.add_(total)
            loss = model(ids)
            (loss + layer.table.weight.square().mean() if is_tied else loss).backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)

        for number in range(12):  # Rank 0 does the same at every step.
            count = 40 if RANK == 1 and number in (3, 5) else 4
            step(ids_of(RANK, number, count), RANK == 1 and number == 8)
        if convert is traced and RANK == 0:
            report = paddle.explain(step)
            assert "more rows of table.weight, or none\n" in report, report  # Only once.
            assert "a sparse and a dense gradient" in report and is_replayed(step), report
        return [seen, *model.parameters()]

    agree(program, traced)


def check_no_sync_around_a_step():
    def program(convert):
        model = paddle.DataParallel(Net())
        step = convert(lambda x: model(x).backward())
        for number in range(STEPS):
            with contextlib.nullcontext() if number % 2 else model.no_sync():
                step(samples(RANK, number))
        assert convert is not traced or is_replayed(step), paddle.explain(step)
        return [parameter.grad for parameter in model.parameters()]

    agree(program, traced, to_static)


def check_sparse_rows_that_accumulate_over_calls():
    def program(convert):
        model = paddle.DataParallel(Reader())
        optimizer = momentum(model)
        step = convert(lambda ids: model(ids).backward())
        for number in range(STEPS):
            with model.no_sync():
                step(ids_of(RANK, number))
            step(ids_of(RANK, number + 9))
            optimizer.step()
            optimizer.clear_grad()
        return model.parameters()

    agree(program, traced)


class Branching(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 6, sparse=True)
        self.left, self.right, self.idle = (nn.Linear(6, 1) for _ in range(3))

    def forward(self, ids):
        x = self.table(ids)
        y = self.left(x) if ids[0] % 3 == 0 else self.right(x)
        return y.square().mean()


def check_branches_and_sparse_gradients():
    def program(convert):
        model = paddle.DataParallel(Branching(), find_unused_parameters=True, **TINY)
        optimizer = momentum(model)

        @convert
        def step(ids):
            model(ids).backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)

        for number in range(STEPS + 2):
            step(paddle.to_tensor([RANK + number, 7, 7, RANK]))
        return model.parameters()

    agree(program, traced, to_static, by_rank)


def check_an_unused_parameter_is_named():
    for convert in (traced, to_static):
        model = paddle.DataParallel(Branching())
        step = convert(lambda ids, model=model: model(ids).backward())
        with raises(RuntimeError, "left.weight got a gradient on only 1 of"):
            step(paddle.to_tensor([min(RANK, 1)]))


def check_that_dry_runs_reach_no_other_rank():
    def program(convert):
        norm = nn.SyncBatchNorm(6)

        def function(x, flag):
            total = x.sum(0) * len(x)
            if flag > 0:
                total += norm(x).square().sum(0)
                dist.all_reduce(total)
            else:
                dist.broadcast(total, 0)
            while flag > 1:
                dist.all_reduce(total, dist.ReduceOp.MAX)
                flag = flag - 1
            return total

        if convert is traced:
            function = traced(function, input_spec=[InputSpec([None, 6])])
        batches = [samples(RANK, i, (2 + (RANK + i) % 3, 6)) for i in range(STEPS)]
        return [function(x, paddle.to_tensor(i % 4)) for i, x in enumerate(batches)] + [norm._mean]

    agree(program, traced)


def check_collectives_that_a_compiler_could_drop_or_merge():
    def program(convert):
        @convert
        def function(x):
            for _ in range(2):
                dist.all_reduce(paddle.ones([3]))  # Of a constant, and never used.
            first, second = x * 2, x * 2
            dist.all_reduce(first)
            dist.barrier()
            dist.all_reduce(second[1:, ::2])
            dist.stream.broadcast(second, SIZE - 1)
            dist.all_gather(parts := [], x + 1)
            dist.alltoall(swapped := [], parts)
            dist.scatter(own := paddle.empty_like(x), swapped, 0)
            if RANK == 0:
                dist.send(first + 1, 1)
            elif RANK == 1:
                dist.recv(own, 0)
            dist.all_reduce(own)
            return paddle.concat([first, second, own, *parts])

        results = [function(samples(RANK, step)) for step in range(STEPS)]
        assert convert is not traced or is_replayed(function), paddle.explain(function)
        return results

    agree(program, traced, to_static, by_rank)


def check_calls_that_need_python():
    def with_tasks(x):
        task = dist.all_reduce(total := x * 2, sync_op=False)
        inbox = paddle.empty_like(x)
        ring = [(dist.isend, x + 1, (RANK + 1) % SIZE), (dist.irecv, inbox, (RANK - 1) % SIZE)]
        for each in (task, *dist.batch_isend_irecv([dist.P2POp(*each) for each in ring])):
            each.wait()
        dist.all_reduce(inbox)
        return total + inbox

    def with_objects(x):
        return paddle.concat(everyone(x * 2)) + fleet.util.all_reduce(RANK).item()

    for function in (with_tasks, with_objects):
        agree(lambda way, f=function: [*map(way(f), map(samples, [RANK] * 4, range(4)))], traced)


def check_a_task_from_before_a_replay():
    function = traced(lambda x: (dist.barrier(), x + 1)[1])
    for step in range(STEPS):
        dist.all_reduce(x := paddle.ones([2]), sync_op=step < 3)
        same(function(x), SIZE + 1)


def check_recompute_and_an_exchange_by_hand():
    def program(convert):
        model = paddle.DataParallel(Net())
        optimizer = momentum(model)

        @convert
        def step(x):
            with model.no_sync():
                fleet.utils.recompute(lambda y: model(y + x), x * 2).backward()
            fused_allreduce_gradients(iter(model.parameters()), None)
            optimizer.step()
            optimizer.clear_grad()

        for number in range(STEPS):
            step(samples(RANK, number))
        assert convert is not traced or is_replayed(step), paddle.explain(step)
        return model.parameters()

    agree(program, traced, to_static)


run_all(globals())
