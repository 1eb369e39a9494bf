"""`ImperativeQuantAware` and its layers."""

import numpy as np
import pytest
from derivatives import check_values
from quantized_cases import IMAGES, network, sample

import oarlock as paddle
from oarlock import inference, nn
from oarlock._exchange.models import read_model
from oarlock.nn.quant import lsq, quant_layers
from oarlock.quantization import ImperativeQuantAware
from oarlock.static import InputSpec


def test_a_layer_rounds_its_operands_and_passes_gradients():
    plain = nn.Linear(2, 2, bias_attr=False)
    plain.weight.set_value(np.float32([[3, 0.3], [1.4, -0.6]]))
    layer = quant_layers.QuantizedLinear(plain, 3, 3, 0.5, "channel_wise_abs_max", "abs_max")
    y = layer(paddle.to_tensor([[6.0, 1.1]]))
    check_values(y, [[6 * 3 + 2 * 1, 6 * 0.4 - 2 * 0.6]], 1e-6)
    y.backward()
    check_values(
        (plain.weight.grad, layer._fake_quant_weight._scale), ([[6, 6], [2, 2]], [3, 0.6]), 1e-6
    )


def test_the_keys_are_paddles():
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.quant.add(), nn.Linear(1, 1))
    model[3].skip_quant = True
    for _ in range(2):
        ImperativeQuantAware().quantize(model)
    assert [key for key in model.state_dict() if key.endswith(("_scale", "weight"))] == [
        "0._layer.weight",
        "0._layer._fake_quant_weight._scale",
        "0._layer._fake_quant_input._scale",
        "0._ma_output_scale._scale",
        "1._ma_output_scale._scale",
        "2._fake_quant_output._scale",
        "3._layer.weight",
        "3._ma_output_scale._scale",
    ]


@pytest.mark.parametrize(
    "kinds", [("abs_max",), ("channel_wise_abs_max",), ("channel_wise_lsq_weight", "lsq_act")]
)
def test_a_trained_model_is_served(kinds, tmp_path):
    aware, x = ImperativeQuantAware(["Conv2D", nn.Linear], *kinds), sample(IMAGES)
    model = aware.quantize(network().train())
    optimizer, losses = paddle.optimizer.SGD(0.02, model.parameters()), []
    for _ in range(8):
        losses.append(model(x).square().mean())
        losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    assert losses[-1] < losses[3]
    aware.save_quantized_model(model, tmp_path / "m", [InputSpec([None, *IMAGES[1:]])])
    assert model.training
    (served,) = inference.create_predictor(inference.Config(tmp_path, "m")).run([x])
    check_values(served, model.eval()(x).numpy(), 1e-4)
    if len(kinds) == 1:
        program = read_model(f"{tmp_path}/m.json", f"{tmp_path}/m.pdiparams").program
        counts = [len(program.named(name)) for name in ("quantize_linear", "dequantize_linear")]
        assert counts == [3, 6]


def test_a_learnt_step_has_the_gradient_of_its_paper():
    layer = lsq.FakeQuantActLSQPlus(3).eval()  # Its step is 1, and its levels run from -4 to 3.
    x = paddle.to_tensor([-9, 0.25, 1.5, 7], stop_gradient=False)
    y = layer(x)
    y.backward()
    gain = (4 * 3) ** -0.5
    expected = ([-4, 0, 2, 3], [0, 1, 1, 0], (-4 - 0.25 + 0.5 + 3) * gain, 2 * gain)
    check_values((y, x.grad, layer.s.grad, layer.beta.grad), expected, 1e-6)
    layer.train()(x)
    check_values(layer(x)[::3], [-9, 7], 1e-6)
