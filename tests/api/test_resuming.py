"""Training that continues from a checkpoint: our own, and those that real Paddle wrote."""

import io
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import nn
from oarlock.optimizer import lr

REAL = Path(__file__).parents[1] / "data" / "checkpoints"
RELEASES = pytest.mark.parametrize("folder", [REAL / "paddle-2.6", REAL / "paddle-3.3"], ids=str)
X = np.linspace(-1, 2, 12, dtype="float32").reshape(4, 3) ** 3
VALUES = np.arange(6).reshape(2, 3)


def train(model, optimizer, scheduler, steps):
    x = paddle.to_tensor(X).astype(model.parameters()[0].dtype)
    for _ in range(steps):
        loss = ((model(x) - x[:, :2]) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        scheduler.step(*[loss][: isinstance(scheduler, lr.ReduceOnPlateau)])


def through_a_file(obj):
    file = io.BytesIO()
    paddle.save(obj, file)
    return paddle.load(io.BytesIO(file.getvalue()))


@RELEASES
@pytest.mark.parametrize("nested", [False, True])
def test_continuing_paddles_run(folder, nested):
    model = nn.Sequential(nn.Linear(3, 2, bias_attr=False), nn.BatchNorm1D(2))
    scheduler = lr.StepDecay(0.1, step_size=2, gamma=0.5)
    optimizer = paddle.optimizer.AdamW(scheduler, parameters=model.parameters())
    whole = paddle.load(folder / "step3.pd")
    model.set_state_dict(whole["model"] if nested else paddle.load(folder / "step3.pdparams"))
    optimizer.set_state_dict(whole["optimizer"] if nested else paddle.load(folder / "step3.pdopt"))
    train(model, optimizer, scheduler, 2)
    for key, expected in paddle.load(folder / "step5.pdparams", return_numpy=True).items():
        assert_allclose(model.state_dict()[key].numpy(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("path", sorted(REAL.glob("*/dtypes.*")), ids=str)
def test_paddles_dtypes(path):
    state = paddle.load(path, safetensors=path.suffix == ".safetensors")
    assert len(state) == 7
    for label, tensor in state.items():
        assert tensor.dtype is getattr(paddle, label)
        assert tensor.tolist() == (VALUES > 0 if label == "bool" else VALUES).tolist()


@RELEASES
@pytest.mark.parametrize("trusted", [False, True])
def test_paddles_other_objects(folder, trusted):
    def load(name):
        return paddle.load(folder / name, allow_pickle=trusted)

    assert load("raw.pd")[0].tolist() == load("binary.pd").tolist() == VALUES.tolist()
    assert load("objects.pd")["dtype"] is paddle.float16
    draws = []
    for _ in range(2):
        paddle.set_rng_state(load("objects.pd")["random"])
        draws.append(paddle.rand([3]).tolist())
    assert draws[0] == draws[1]


@RELEASES
@pytest.mark.parametrize("trusted", [False, True])
def test_dtypes_as_values_keep_their_meaning(folder, trusted):
    settings = paddle.load(folder / "settings.pd", allow_pickle=trusted)
    labels = ["int16", "int32", "int64", "float32", "float64"]
    assert settings["dtypes"] == [getattr(paddle, label) for label in labels]
    assert settings["by dtype"] == {paddle.float32: {paddle.bfloat16}}
    whole = paddle.load(folder / "setting_and_model.pd", allow_pickle=trusted)
    assert whole["dtype"] is paddle.float32


class Network(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 4)
        self.unused = nn.Linear(4, 4)  # It gets no gradient, so the optimizer keeps nothing for it.
        self.rest = nn.Sequential(nn.BatchNorm1D(4), nn.Dropout(0.3), nn.Linear(4, 2))

    def forward(self, x):
        return self.rest(self.first(x))


SCHEDULERS = {
    "warmup": lambda: lr.LinearWarmup(lr.CosineAnnealingDecay(0.1, 7), 2, 0.0, 0.1),
    "restarts": lambda: lr.CosineAnnealingWarmRestarts(0.1, 2, T_mult=2),
    "plateau": lambda: lr.ReduceOnPlateau(0.1, patience=0, cooldown=1, threshold=0.9),
    "product": lambda: lr.MultiplicativeDecay(0.1, lambda epoch: 0.9),
    "cycle": lambda: lr.OneCycleLR(0.1, 12),
}


@pytest.mark.parametrize(
    ("kind", "schedule", "dtype"),
    [
        ("SGD", "plateau", "float32"),
        ("Momentum", "restarts", "float32"),
        ("Adam", "warmup", "float32"),
        ("Adam", "cycle", "float64"),
        ("AdamW", "product", "bfloat16"),
        ("Adagrad", "cycle", "float32"),
        ("Adadelta", "warmup", "float32"),
        ("RMSProp", "restarts", "float32"),
    ],
)
def test_resuming_in_a_rebuilt_model_is_exact(kind, schedule, dtype):
    def build():
        model, scheduler = Network().astype(dtype), SCHEDULERS[schedule]()
        options = {"multi_precision": True} if dtype == "bfloat16" else {}
        make = getattr(paddle.optimizer, kind)
        return model, make(scheduler, parameters=model.parameters(), **options), scheduler

    paddle.seed(0)
    first = build()
    train(*first, 4)
    states = through_a_file([first[0].state_dict(), first[1].state_dict(), paddle.get_rng_state()])
    train(*first, 4)
    second = build()
    second[0].set_state_dict(states[0])
    second[1].set_state_dict(states[1])
    paddle.set_rng_state(states[2])
    train(*second, 4)
    for ours, expected in zip(second[0].parameters(), first[0].parameters(), strict=True):
        assert_array_equal(ours.numpy(), expected.numpy())


def test_an_ambiguous_optimizer_state_is_refused():
    def build():
        model = nn.LayerList([nn.Linear(2, 2), nn.Linear(2, 2)])
        return model, paddle.optimizer.Adam(parameters=model.parameters())

    model, optimizer = build()
    model[1](paddle.ones([2])).sum().backward()
    optimizer.step()
    with pytest.raises(ValueError, match="do not pair up"):
        build()[1].set_state_dict(optimizer.state_dict())


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda state: {f"module.{k}": v for k, v in state.items()}, "prefix 'module.'"),
        (lambda state: {"model": state, "epoch": 1}, r"Pass state\['model'\]"),
        (lambda state: {k[2:]: v for k, v in state.items()}, "into the sublayer '0'"),
        (lambda state: {k + "s": v for k, v in state.items()}, "nearest name given is 0.weights"),
        (lambda state: {}, "among the 0 given"),
    ],
)
def test_a_state_that_matches_no_key_warns_once(change, advice):
    model = nn.Sequential(nn.Linear(2, 2))
    with pytest.warns(UserWarning, match=f"(?s)NOTHING WAS LOADED.*{advice}") as caught:
        missing, _ = model.set_state_dict(change(model.state_dict()))
    assert (len(caught), caught[0].filename, missing) == (1, __file__, ["0.weight", "0.bias"])


def test_a_misspelled_key_is_pointed_out():
    model = nn.Linear(2, 2)
    with pytest.warns(UserWarning, match="Skip loading for bias.*nearest name given is bais"):
        model.set_state_dict({"weight": model.weight, "bais": model.bias})
    with pytest.raises(TypeError, match=r"paddle\.load first"):
        model.set_state_dict("model.pdparams")


def test_the_warning_about_a_missing_key_is_caught_by_the_filter_that_toolkits_use():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*is not found in the provided dict.*")
        missing, _ = paddle.nn.Linear(2, 3).set_state_dict({"weight": paddle.ones([2, 3])})
    assert missing == ["bias"]
