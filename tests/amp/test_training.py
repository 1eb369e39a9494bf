"""`decorate` and the gradient scaler, eagerly and in converted steps."""

import numpy as np
import pytest
from converted import assert_same, count, events, python_calls, tensor

import oarlock as paddle
from oarlock.amp import GradScaler, auto_cast, decorate

nn, F, optim = paddle.nn, paddle.nn.functional, paddle.optimizer
each_way = pytest.mark.parametrize("full_graph", [None, False, True], ids=str)


def network():
    paddle.seed(0)
    return nn.Sequential(
        nn.Linear(4, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 3), nn.BatchNorm1D(3)
    )


def dtypes_of(model):
    return "".join(
        "." if layer.weight.dtype == paddle.float32 else "L"
        for layer in model
        if layer.parameters()
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"level": "O1"}, "...."),
        ({"level": "O2"}, "L.L."),
        ({"level": "O2", "dtype": "bfloat16"}, "LLL."),
        ({"level": "O2", "dtype": "bfloat16", "excluded_layers": nn.Linear}, ".L.."),
    ],
)
def test_which_layers_are_cast(options, expected):
    assert dtypes_of(decorate(network(), **options)) == expected


def test_an_excluded_instance():
    model = network()
    assert dtypes_of(decorate(model, level="O2", excluded_layers=[model[0]])) == "..L."


def test_save_dtype_round_trips():
    model = decorate(network(), level="O2", save_dtype="float32")
    saved = model.state_dict()
    assert {value.dtype for value in saved.values()} == {paddle.float32}
    model.set_state_dict({key: value * 2 for key, value in saved.items()})
    assert model[0].weight.dtype == paddle.float16
    np.testing.assert_array_equal(model[0].weight, saved["0.weight"] * 2)


@pytest.mark.parametrize(("master_weight", "expected"), [(None, 0.9), (False, 1)])
def test_master_weights_keep_steps_too_small_for_16_bits(master_weight, expected):
    layer = nn.Linear(1, 1, nn.initializer.Constant(1), False)
    optimizer = optim.SGD(1e-3, layer.parameters())
    decorate(layer, optimizer, "O2", "bfloat16", master_weight)
    for _ in range(100):
        layer.weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert float(layer.weight) == pytest.approx(expected, abs=0.004)


def test_an_optimizer_that_has_stepped_gains_master_weights():
    layer = nn.Linear(1, 1, nn.initializer.Constant(1), False)
    optimizer = optim.Momentum(0.25, 0.0, layer.parameters())
    for step in range(3):
        layer.weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        assert float(layer.weight) == 0.75 - step / 4
        decorate(layer, optimizer, "O2", master_weight=step == 0)


@pytest.mark.parametrize(("master_grad", "expected"), [(True, 300), (False, 256)])
def test_master_grad_accumulates_in_float32(master_grad, expected):
    layer = decorate(nn.Linear(1, 1), level="O2", dtype="bfloat16", master_grad=master_grad)
    for _ in range(300):
        layer.weight.sum().backward()
    assert float(layer.weight.grad) == expected


@pytest.mark.parametrize("full_graph", [False, True])
def test_decorate_after_to_static(full_graph):
    converted, eager = paddle.jit.to_static(network(), full_graph=full_graph), network()
    for low in (False, False, False, True, True, True):
        decorate([converted, eager], level="O2" if low else "O1")
        with auto_cast(low, level="O2"):
            assert_same(converted(tensor([5, 4])), eager(tensor([5, 4])), 4e-3)


class Trainer:
    def __init__(self, kind, full_graph, level="O1", master_grad=False, **scaling):
        self.model, self.level, self.scaler = network()[:4], level, GradScaler(**scaling)
        clip = nn.ClipGradByGlobalNorm(1.0)
        self.optimizer = kind(0.01, parameters=self.model.parameters(), grad_clip=clip)
        decorate(self.model, self.optimizer, level, master_grad=master_grad)
        if full_graph is not None:
            self.step = paddle.jit.to_static(self.step, full_graph=full_graph)

    def step(self, x, factor):
        with auto_cast(level=self.level):
            out = self.model(x)
        loss = F.cross_entropy(out.astype("float32"), paddle.arange(6) % 3)
        self.scaler.scale(loss * factor).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.clear_grad()
        return loss.detach()

    def __call__(self, factor=1.0):
        return float(self.step(tensor([6, 4], grad=False), paddle.to_tensor(factor)))

    def state(self):
        kept = self.optimizer.state_dict()
        masters = kept.pop("master_weights", {})
        return [x.numpy() for x in (*self.model.parameters(), *kept.values(), *masters.values())]


@each_way
@pytest.mark.parametrize(
    ("kind", "level", "master_grad"),
    [(optim.Momentum, "O1", False), (optim.AdamW, "O2", False), (optim.Lamb, "O2", True)],
)
def test_an_overflow_skips_the_update_and_the_scale_adapts(kind, level, master_grad, full_graph):
    options = {"init_loss_scaling": 64, "incr_every_n_steps": 3}
    trainer, eager = (
        Trainer(kind, way, level, master_grad, **options) for way in (full_graph, None)
    )
    scales = []
    for factor in [1, 1, 1, 1, 1e9, 1, np.nan, 1e9, 1, 1, 1]:
        before = trainer.state()
        assert trainer(float(factor)) == pytest.approx(eager(float(factor)), 5e-3)
        untouched = all(map(np.array_equal, before, trainer.state()))
        assert untouched == (factor != 1)
        scales.append(trainer.scaler.state_dict()["scale"].item())
    assert scales == [64, 64, 128, 128, 64, 64, 32, 16, 16, 16, 32]


def test_the_scaler_needs_no_python_in_a_traced_step():
    trainer = Trainer(optim.Adam, True, init_loss_scaling=64)
    losses = [trainer() for _ in range(8)]
    compilations = count(trainer.step, "compilations")
    with python_calls() as names:
        trainer(1e9)
    assert losses[-1] < losses[0]
    assert "GradScaler.step" not in names
    assert names.count("NativeStage.__call__") == 1
    assert count(trainer.step, "compilations") == compilations
    assert not events(trainer.step, "fallback")


def test_scaling_saves_gradients_that_float16_would_lose():
    def gradient(scaler):
        layer = nn.Linear(1, 1)
        with auto_cast():
            out = layer(paddle.ones([1, 1]))
        scaler.scale(out.astype("float32").sum() * 1e-9).backward()
        scaler.unscale_(optim.SGD(1, layer.parameters()))
        return float(layer.weight.grad)

    assert gradient(GradScaler(False)) == 0
    assert gradient(GradScaler()) == pytest.approx(1e-9, 1e-2)


def test_gradients_are_unscaled_once_and_steps_need_an_update_between():
    layer, scaler = nn.Linear(1, 1, nn.initializer.Constant(1), False), GradScaler()
    optimizer = optim.SGD(0.25, layer.parameters())
    scaler.scale(layer.weight.sum()).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="unscale_"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.step(optimizer)
    scaler.update()
    optimizer.clear_grad()
    scaled = scaler.scale(layer.weight.sum())
    scaled.backward()
    scaler.minimize(optimizer, scaled)
    assert float(layer.weight) == 0.5


def test_the_scaler_resumes(tmp_path):
    first, second = (
        Trainer(optim.SGD, None, init_loss_scaling=8, incr_every_n_steps=3),
        GradScaler(),
    )
    for _ in range(4):
        first()
    paddle.save(first.scaler.state_dict(), tmp_path / "scaler")
    second.load_state_dict(paddle.load(tmp_path / "scaler"))
    assert second.state_dict() == first.scaler.state_dict()
    assert (second.state_dict()["scale"], second.state_dict()["incr_count"]) == (16, 1)


def test_bfloat16_needs_no_scaler():
    scaler, x = GradScaler(), tensor([2, 2])
    with auto_cast(dtype="bfloat16"):
        loss = (x @ x).sum()
    with pytest.warns(UserWarning, match="switched off"):
        assert scaler.scale(loss) is loss


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_the_high_level_model_trains_in_mixed_precision(level):
    x = np.random.default_rng(0).standard_normal((16, 4), "f")
    model = paddle.Model(network())
    optimizer = optim.Adam(0.02, parameters=model.parameters())
    configs = {"level": level, "init_loss_scaling": 64}
    model.prepare(optimizer, nn.CrossEntropyLoss(), amp_configs=configs)
    losses = [np.ravel(model.train_batch([x], [x[:, :3].argmax(1)]))[0] for _ in range(30)]
    assert losses[-1] < losses[0] / 2


@each_way
def test_a_skipped_step_runs_none_of_a_subclasss_python(full_graph):
    class Counting(optim.SGD):
        steps = 0

        def step(self):
            self.steps += 1
            super().step()

    layer, scaler = nn.Linear(1, 1), GradScaler(init_loss_scaling=2)
    optimizer = Counting(0.1, layer.parameters())

    def step(x):
        scaler.scale(layer(x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    step = step if full_graph is None else paddle.jit.to_static(step, full_graph=full_graph)
    for value in [1, np.inf, 1, 1, np.inf, 1]:
        step(paddle.full([1, 1], value))
    assert optimizer.steps == 4 and layer.weight.isfinite().all()
