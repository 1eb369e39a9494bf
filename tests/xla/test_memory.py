"""Running out of memory loses no weight, and leaves the device usable."""

import jax
import numpy as np
import pytest

import oarlock as paddle
from oarlock._backends.xla import piecewise
from oarlock._backends.xla.program import Program

nn = paddle.nn


@pytest.fixture
def failures(monkeypatch):
    """For each True in this list, the next product's program fails after taking its donations."""
    planned, call = [], Program.__call__

    def failing(self, operands, verdict):
        buffers = call(self, operands, verdict)
        has_product = any(each.primitive.name == "matmul" for each in self.graph.calls)
        if has_product and planned and planned.pop(0):
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory.")
        return buffers

    monkeypatch.setattr(Program, "__call__", failing)
    monkeypatch.setattr(piecewise, "_FLOPS", 1000)  # So that no product is left to the host.
    return planned


def trainer(is_compiled=False):
    model = nn.Linear(30, 20)
    optimizer = paddle.optimizer.Adam(0.1, parameters=model.parameters())

    def step(x):
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    def state():
        return [each.numpy() for each in (*model.parameters(), *optimizer.state_dict().values())]

    return model, paddle.jit.to_static(step, full_graph=True) if is_compiled else step, state


@pytest.mark.parametrize(
    ("is_compiled", "planned"),
    [(True, [True] * 2), (False, [True] * 3), (False, [True, True, False, True])],
    ids=["compiled", "forward", "backward"],
)
def test_a_step_that_does_not_fit_changes_nothing(is_compiled, planned, failures):
    _, step, state = trainer(is_compiled)
    x = paddle.ones([4, 30])
    for _ in range(3):
        float(step(x))
    before = state()
    other = paddle.to_tensor(np.zeros(1 << 20, "float32"))  # The step has less room than before.
    failures += planned
    with pytest.raises(MemoryError, match="is out of memory"):
        float(step(x))
    np.testing.assert_equal(state(), before)
    assert not failures and np.isfinite(float(step(x))) and (state()[0] != before[0]).any()
    del other


def test_a_value_error_of_jax_may_mean_out_of_memory(monkeypatch):
    def refuse(*arguments, **options):
        raise ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4 GiB.")

    monkeypatch.setattr(jax, "device_put", refuse)
    with pytest.raises(MemoryError, match="is out of memory"):
        paddle.to_tensor(np.zeros(1 << 20, "float32"))


def test_a_step_runs_if_only_the_spare_copies_do_not_fit(failures):
    model, step, _ = trainer()
    before = model.weight.numpy()
    failures.append(True)
    float(step(paddle.ones([4, 30])))
    np.testing.assert_allclose(abs(model.weight.numpy() - before), 0.1, 1e-3)


def test_work_that_was_queued_beside_the_failure_is_kept(failures):
    model, step, _ = trainer()
    float(step(paddle.ones([5, 30])))  # Adam's first step reads values.
    model.weight.set_value(np.full((30, 20), 2, "float32"))
    x, kept = paddle.ones([4, 30]), model.weight * 3
    failures += [True] * 3
    loss = step(x)
    with pytest.raises(MemoryError, match="is out of memory"):
        paddle.device.synchronize()
    assert (model.weight.numpy() == 2).all() and (kept.numpy() == 6).all()
    with pytest.raises(MemoryError, match="has no values"):
        loss + 1
    assert loss.detach().zero_().item() == 0
