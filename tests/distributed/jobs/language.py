"""A small language model, trained under any layout with all that a real run has.

That is clipping, a schedule, accumulation, tied, frozen and unused parameters, and with `amp`,
float16 with master weights and an overflow on one rank.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import paddle
import paddle.distributed as dist
from checks import SIZE, close, everyone
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.fleet.layers import mpu
from paddle.distributed.fleet.utils import sequence_parallel_utils as sequences
from paddle.distributed.sharding import group_sharded_parallel

WORDS, WIDTH, LENGTH = 12, 8, 4


class Setup(NamedTuple):
    mp: int = 1
    sharding: int = 1
    level: str = ""
    splits_sequence: bool = False

    @property
    def batches(self):
        return SIZE // self.mp


LEVELS = ["os", "os_g", "p_g_os"]
SETUPS = [Setup(level=level) for level in LEVELS] + [Setup(sharding=SIZE), Setup(mp=SIZE)]
SETUPS += [Setup(mp=SIZE, splits_sequence=True)]
if SIZE == 4:
    SETUPS += [Setup(mp=2), Setup(mp=2, sharding=2), Setup(sharding=2)]
    SETUPS += [Setup(mp=2, sharding=2, level="p_g_os"), Setup(sharding=2, level="p_g_os")]


class Model(nn.Layer):
    def __init__(self, is_split, splits_sequence):
        super().__init__()
        self.is_split, self.splits_sequence = is_split, splits_sequence
        self.norm, self.unused = nn.LayerNorm(WIDTH), nn.Linear(3, 3)
        self.frozen = nn.Linear(WIDTH, WIDTH)
        self.frozen.weight.trainable = self.frozen.bias.trainable = False
        column = (
            sequences.ColumnSequenceParallelLinear if splits_sequence else mpu.ColumnParallelLinear
        )
        row = sequences.RowSequenceParallelLinear if splits_sequence else mpu.RowParallelLinear
        if is_split:
            self.table = mpu.VocabParallelEmbedding(WORDS, WIDTH)
            self.up = column(WIDTH, 16, has_bias=True, gather_output=False)
            self.down = row(16, WIDTH, input_is_parallel=True)
        else:
            self.table = nn.Embedding(WORDS, WIDTH)
            self.up, self.down = nn.Linear(WIDTH, 16), nn.Linear(16, WIDTH)
        self.criterion = (
            mpu.ParallelCrossEntropy() if is_split else nn.CrossEntropyLoss(None, -100, "none")
        )
        for parameter in self.norm.parameters():
            sequences.mark_as_sequence_parallel_parameter(parameter)

    def forward(self, words, labels):
        x = self.frozen(self.table(words))
        x = sequences.ScatterOp.apply(x) if self.splits_sequence else x
        x = x + self.down(self.up(self.norm(x)).tanh())
        x = sequences.GatherOp.apply(x) if self.splits_sequence else x
        if self.is_split:
            x = mpu.mp_ops._c_identity(x, self.table.model_parallel_group)
        logits = paddle.matmul(x, self.table.weight, transpose_y=True)
        return self.criterion(logits.astype("float32"), labels).mean()


@dataclasses.dataclass
class Run:
    setup: Setup | None
    amp: bool
    model: Any
    optimizer: Any
    scaler: Any

    def state(self):
        return {"model": self.model, "optimizer": self.optimizer, "scaler": self.scaler}


def own_part(whole, parameter):
    if not parameter.is_distributed:
        return whole
    group = fleet.get_hybrid_communicate_group().get_model_parallel_group()
    return np.split(whole, group.nranks, parameter.split_axis)[group.rank]


def start(setup, amp, seed=0):
    """Without a `setup`, a run of plain layers that knows nothing of other ranks."""
    mp, sharding, level, splits_sequence = setup or Setup()
    if setup:
        strategy = fleet.DistributedStrategy()
        strategy.hybrid_configs = {"mp_degree": mp, "sharding_degree": sharding}
        hcg = fleet.init(is_collective=True, strategy=strategy).get_hybrid_communicate_group()
    model = Model(mp > 1, splits_sequence)
    for index, (name, parameter) in enumerate(model.named_parameters()):
        parameter.name, shape = name, list(parameter.shape)
        if parameter.is_distributed:
            shape[parameter.split_axis] *= mp
        whole = np.random.default_rng([seed, index]).standard_normal(shape, "float32") / 2
        parameter.set_value(own_part(whole, parameter))
    rate = paddle.optimizer.lr.ExponentialDecay(0.1, 0.8)
    clip = nn.ClipGradByGlobalNorm(0.5)
    # With so large an epsilon, a wrong scale of the gradients shows.
    optimizer = paddle.optimizer.AdamW(rate, 0.9, 0.99, 0.1, model.parameters(), grad_clip=clip)
    scaler = paddle.amp.GradScaler(amp, 128)
    if amp:
        paddle.amp.decorate(model, optimizer, "O2", "float16")
    if splits_sequence:
        sequences.register_sequence_parallel_allreduce_hooks(model, 2, False)
    if level:
        groups = {
            "group": hcg.get_sharding_parallel_group(),
            "dp_group": hcg.get_data_parallel_group(),
        }
        groups = groups if sharding > 1 else {}
        wrapped = group_sharded_parallel(model, optimizer, level, scaler, segment_size=9, **groups)
        return Run(setup, amp, *wrapped)
    if setup:
        model, optimizer = fleet.distributed_model(model), fleet.distributed_optimizer(optimizer)
    return Run(setup, amp, model, optimizer, fleet.distributed_scaler(scaler))


def resume(setup, amp, folder):
    run = start(setup, amp, seed=1)
    dist.load_state_dict(run.state(), folder)
    return run


def train(run, steps, batches=None):
    """Each step has twice `batches` batches, which the copies of the model divide."""
    copies, own = (run.setup.batches, dist.get_rank() // run.setup.mp) if run.setup else (1, 0)
    count = 2 * (batches or copies)
    for step in steps:
        for batch in range(own, count, copies):
            words, labels = np.random.default_rng([step, batch]).integers(0, WORDS, (2, LENGTH, 2))
            labels[0, 0] = -100
            with paddle.amp.auto_cast(run.amp, level="O2", dtype="float16"):
                loss = run.model(paddle.to_tensor(words), paddle.to_tensor(labels))
            run.scaler.scale(loss * copies / count).backward()
        if run.amp and step == 1:  # Only the last rank to have this gradient overflows.
            grad = next(x for x in run.model.parameters() if x.name == "up.weight").grad
            holders = everyone(grad is not None) if run.setup else [False] * SIZE
            if grad is not None and not any(holders[dist.get_rank() + 1 :]):
                grad.fill_(float("inf"))
        run.scaler.step(run.optimizer)
        run.scaler.update()
        run.optimizer.clear_grad()
        run.optimizer._learning_rate.step()


@functools.cache
def trained_alone(batches, amp, steps=4):
    train(run := start(None, amp), range(steps), batches)
    return run


def verify(run, expected):
    getattr(run.model, "get_all_parameters", list)()
    assert float(run.scaler._scale) == float(expected.scaler._scale) == (64 if run.amp else 1)
    for ours, theirs in zip(run.model.parameters(), expected.model.parameters(), strict=True):
        try:
            close(ours, own_part(theirs.numpy(), ours), 1e-3 if run.amp else 2e-6)
        except AssertionError as error:
            raise AssertionError(f"{ours.name} under {run.setup}, amp={run.amp}") from error
