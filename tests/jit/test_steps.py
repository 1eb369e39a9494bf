"""Whole training steps, converted, against eager ones."""

import numpy as np
import pytest
from converted import assert_same, count, events, python_calls, tensor

import oarlock as paddle

nn, F, optim = paddle.nn, paddle.nn.functional, paddle.optimizer
either_setting = pytest.mark.parametrize("full_graph", [False, True])


class Trainer:
    def __init__(self, kind, full_graph=None, clip=None):
        paddle.seed(0)
        self.model = nn.Sequential(
            *(nn.Conv2D(2, 4, 3, bias_attr=False), nn.BatchNorm2D(4), nn.ReLU(), nn.Flatten()),
            *(nn.Dropout(0.3), nn.Linear(16, 3)),
        )
        self.schedule = optim.lr.ExponentialDecay(0.05, 0.8)
        self.optimizer = kind(self.schedule, parameters=self.model.parameters(), grad_clip=clip)
        if full_graph is not None:
            self.step = paddle.jit.to_static(self.step, full_graph=full_graph)

    def step(self, x, y):
        loss = F.cross_entropy(self.model(x), y)
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
        return loss.detach()

    def train(self, steps, batch=6):
        losses = []
        for seed in steps:
            paddle.seed(seed)
            x = tensor([batch, 2, 4, 4], seed, grad=False)
            losses.append(self.step(x, paddle.arange(batch) % 3))
            self.schedule.step()
        return losses, [value.numpy() for value in self.model.state_dict().values()]


@either_setting
@pytest.mark.parametrize(
    ("kind", "clip"),
    [
        (optim.SGD, None),
        (optim.Momentum, nn.ClipGradByGlobalNorm(0.5)),
        (optim.Adam, nn.ClipGradByNorm(0.1)),
        (optim.AdamW, nn.ClipGradByValue(0.05)),
        (optim.RMSProp, None),
        (optim.Lamb, None),
        (optim.Adamax, None),
    ],
)
def test_a_step_with_a_scheduler_statistics_and_dropout(kind, clip, full_graph):
    converted = Trainer(kind, full_graph, clip)
    assert_same(converted.train(range(8)), Trainer(kind, None, clip).train(range(8)), 2e-4)
    compilations = count(converted.step, "compilations")
    converted.train(range(3))
    assert 0 < compilations == count(converted.step, "compilations")


def test_a_traced_step_runs_no_python_of_the_model_or_the_optimizer():
    trainer = Trainer(optim.Adam, True, nn.ClipGradByGlobalNorm(1.0))
    trainer.train(range(5))
    x, y = tensor([6, 2, 4, 4], grad=False), paddle.arange(6) % 3
    with python_calls() as names:
        trainer.step(x, y)
    assert not {"Trainer.step", "Layer.__call__", "Optimizer.step", "Primitive.__call__"} & {*names}
    assert names.count("NativeStage.__call__") == 1


@either_setting
def test_state_can_be_loaded_between_calls(full_graph):
    def interrupted(trainer):
        trainer.train(range(4))
        saved = [
            {
                key: value.clone() if paddle.is_tensor(value) else value
                for key, value in each.items()
            }
            for each in (trainer.model.state_dict(), trainer.optimizer.state_dict())
        ]
        first = trainer.train(range(4, 8))
        trainer.model.set_state_dict(saved[0])
        trainer.optimizer.set_state_dict(saved[1])
        return first, trainer.train(range(4, 8))

    assert_same(*interrupted(Trainer(optim.Adam, full_graph)))


@either_setting
def test_modes_and_batch_sizes_change_between_calls(full_graph):
    def varied(trainer):
        seen = [trainer.train(range(3)), trainer.train(range(3), batch=5)]
        trainer.model.eval()
        seen.append(trainer.train(range(3)))
        trainer.model.train()
        trainer.model[0].weight.stop_gradient = True
        return seen, trainer.train(range(3))

    assert_same(varied(Trainer(optim.Momentum, full_graph)), varied(Trainer(optim.Momentum)), 1e-4)


def test_a_recorded_step_is_one_segment():
    trainer = Trainer(optim.Momentum, False, nn.ClipGradByGlobalNorm(1.0))
    trainer.train(range(3))
    assert not events(trainer.step, "graph break")


@either_setting
def test_a_bad_label_raises_and_changes_no_weight(full_graph):
    trainer = Trainer(optim.SGD, full_graph)
    trainer.train(range(4))
    weights = [parameter for parameter in trainer.model.parameters() if parameter.trainable]
    before = [parameter.numpy() for parameter in weights]
    with pytest.raises(IndexError, match="label 3 is out of range"):
        trainer.step(tensor([6, 2, 4, 4], grad=False), paddle.arange(6))
    for parameter, earlier in zip(weights, before):
        np.testing.assert_array_equal(parameter, earlier)


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_step_by_apply_gradients_follows_its_settings(full_graph):
    weight = paddle.nn.Parameter(paddle.zeros([2]))
    rate = paddle.optimizer.lr.ExponentialDecay(1.0, 0.5)
    optimizer = paddle.optimizer.SGD(rate, [weight])
    step = paddle.jit.to_static(
        lambda grad: optimizer.apply_gradients([(weight, grad)]), full_graph=full_graph
    )
    for number in range(6):
        if number == 4:
            optimizer._grad_clip = paddle.nn.ClipGradByValue(1)
        step(paddle.full([2], 4.0))
        rate.step()
    assert weight.tolist() == [-4 * (1 + 1 / 2 + 1 / 4 + 1 / 8) - 1 / 16 - 1 / 32] * 2
