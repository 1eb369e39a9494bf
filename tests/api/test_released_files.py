"""What a release of Oarlock stored opens whole in every later one."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import inference

DATA = Path(__file__).parents[1] / "data" / "released"
pytestmark = pytest.mark.parametrize("folder", [DATA / "e84bccd"], ids=lambda path: path.name)


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(DATA / "write.py")))


def recorded(folder, name):
    with np.load(folder / "expected.npz") as arrays:
        return {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{name}/")}


def assert_weights(network, expected):
    assert network.state_dict().keys() == expected.keys()
    for key, tensor in network.state_dict().items():
        assert_allclose(tensor.numpy(), expected[key], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "part"), [("step3.pdparams", "model"), ("step3.pdopt", "optimizer")]
)
def test_every_tensor_is_exact(folder, name, part):
    expected = recorded(folder, name)
    for state in (paddle.load(folder / name), paddle.load(folder / "step3.pd")[part]):
        assert state.keys() - {"LR_Scheduler"} == expected.keys()
        for key, array in expected.items():
            assert_array_equal(state[key].numpy(), array, strict=True)


def test_every_dtype(folder, script):
    for name in ("dtypes.pdparams", "dtypes.safetensors"):
        state = paddle.load(folder / name, safetensors=name.endswith("safetensors"))
        assert sorted(state) == sorted(script.DTYPES)
        for label, tensor in state.items():
            values = script.VALUES > 0 if label == "bool" else script.VALUES
            assert (tensor.dtype, tensor.tolist()) == (getattr(paddle, label), values.tolist())
    tensor = paddle.load(folder / "binary.pd")
    assert (tensor.dtype, tensor.tolist()) == (paddle.bfloat16, script.VALUES.tolist())


def test_training_resumes(folder, script):
    network, optimizer, _ = run = script.build()
    state = paddle.load(folder / "step3.pd")
    assert (state["step"], state["dtype"]) == (3, paddle.bfloat16)
    network.set_state_dict(state["model"])
    optimizer.set_state_dict(state["optimizer"])
    paddle.set_rng_state(state["random"])
    script.train(*run, 2)
    assert_weights(network, recorded(folder, "step5"))


def test_a_model_resumes(folder, script):
    model = script.prepared()
    model.load(folder / "fitted")
    model.train_batch([script.X], [script.Y])
    assert_weights(model.network, recorded(folder, "fitted"))
    assert float(model._precision.scaler.state_dict()["scale"].item()) == 32


def test_the_exported_model_runs(folder, script):
    layer, expected = paddle.jit.load(folder / "exported"), recorded(folder, "outputs")
    config = inference.Config(str(folder / "exported.json"), str(folder / "exported.pdiparams"))
    predictor = inference.create_predictor(config)
    for key, images in {"whole": script.X, "part": script.X[:3, :, :1]}.items():
        predictor.get_input_handle("image").copy_from_cpu(images)
        predictor.run()
        served = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
        for found in (served, layer(paddle.to_tensor(images)).numpy()):
            assert_allclose(found, expected[key], rtol=1e-4, atol=1e-5)
