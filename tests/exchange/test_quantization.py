"""paddle.quantization, and the operators of quantised models."""

import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import quantized_cases as cases
from numpy.testing import assert_allclose, assert_array_equal
from quantized_cases import IMAGES, converted, network, sample

import oarlock as paddle
from oarlock import inference, nn, quantization
from oarlock._exchange.models import read_model
from oarlock._operators import OPERATORS
from oarlock.nn.quant.format import LinearQuanter, LinearQuanterDequanter
from oarlock.quantization import PTQ, QAT, ImperativePTQ, QuantConfig
from oarlock.quantization.observers import AbsmaxObserver, GroupWiseWeightObserver
from oarlock.static import InputSpec

ABSMAX = QuantConfig(AbsmaxObserver(), AbsmaxObserver())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What real Paddle recorded."""
    folder = tmp_path_factory.mktemp("quantized")
    with tarfile.open(Path(__file__).parents[1] / "data/exported/quantized.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def recorded(folder):
    with np.load(folder / "recorded.npz") as archive:
        return dict(archive)


def served(folder, name, x):
    return inference.create_predictor(inference.Config(folder, name)).run([x])[0].numpy()


def quantisers_in(prefix):
    program = read_model(f"{prefix}.json", f"{prefix}.pdiparams").program
    found = (each for each in program.operations if "quantize" in each.name)
    return [
        (name, len(operands), len(results), attributes | {"struct_name": "", "stop_gradient": ""})
        for name, operands, results, attributes, _ in found
    ]


def test_the_operators_give_paddles_bits(recorded):
    for number, (name, operands, attributes) in enumerate(cases.operator_calls()):
        results = OPERATORS[name].entry(*cases.tensors(operands), **attributes)
        results = results if type(results) is tuple else [results]
        kept = results[:1] if attributes.get("is_test") else results
        found = np.concatenate([each.numpy().ravel() for each in kept])
        assert_array_equal(found, recorded[f"call {number}"], f"{name} with {attributes}")


def test_an_observing_operator_passes_its_input_on():
    x, total, count = cases.tensors([np.float32([1, -3]), np.float32([4]), np.float32([2])])
    observe = OPERATORS["moving_average_abs_max_scale"].entry
    found = observe(x, total, count, moving_rate=0.5)
    assert [each.tolist() for each in found] == [[1, -3], [2.5], [2], [5]]
    assert observe(x, total, count, is_test=True)[1].tolist() == [2]


@pytest.mark.parametrize("case", cases.MODELS)
def test_models_give_paddles_results(case, recorded):
    model, shape = case()
    assert_allclose(model(sample(shape)).numpy(), recorded[case.__name__], 1e-5, 1e-5)
    assert [*model.state_dict()] == recorded[f"{case.__name__} keys"].tolist()


def test_an_export_is_like_paddles_and_both_are_served(folder, recorded, tmp_path):
    paddle.jit.save(cases.everywhere()[0], tmp_path / "everywhere", [InputSpec([None, 3, 6, 6])])
    paddle.jit.save(paddle.jit.load(folder / "everywhere"), tmp_path / "again")
    theirs = quantisers_in(folder / "everywhere")
    assert quantisers_in(tmp_path / "everywhere") == quantisers_in(tmp_path / "again") == theirs
    for place in (folder, tmp_path):
        assert_allclose(served(place, "everywhere", sample(IMAGES)), recorded["everywhere"], 1e-5)


@pytest.mark.parametrize("case", [cases.groups, cases.trained])
def test_other_models_export(case, recorded, tmp_path):
    model, shape = case()
    paddle.jit.save(model, tmp_path / "m", [InputSpec(shape)])
    found = paddle.jit.load(tmp_path / "m")(sample(shape)).numpy()
    assert_allclose(found, recorded[case.__name__], 1e-5, 1e-5)


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_compiled_model_is_observed(full_graph, recorded):
    result = converted(paddle.jit.to_static(network(), full_graph=full_graph), ABSMAX, IMAGES)
    assert_allclose(result(sample(IMAGES)).numpy(), recorded["everywhere"], 1e-5)


def test_an_observer_that_is_left_exports_as_nothing(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2)).eval()
    result = converted(model, QuantConfig(AbsmaxObserver(), None), [3, 2])
    paddle.jit.save(result, tmp_path / "m", [InputSpec([3, 2])])
    x = sample([3, 2])
    assert_allclose(paddle.jit.load(tmp_path / "m")(x).numpy(), model(x).numpy(), 1e-6)


def test_a_trained_model_converts(recorded):
    model, shape = cases.trained()
    model = QAT(ABSMAX).convert(model)
    assert not any(isinstance(each, quantization.BaseQuanter) for each in model.sublayers())
    # It gains the level -128.
    assert_allclose(model(sample(shape)).numpy(), recorded["trained"], atol=0.005)


def test_imperative_ptq_exports_weights_by_channel(tmp_path):
    model, x = network(), sample(IMAGES)
    model[5].skip_quant = True
    absmax = quantization.AbsmaxQuantizer(), quantization.PerChannelAbsmaxQuantizer()
    ptq = ImperativePTQ(quantization.PTQConfig(*absmax))
    sampling = ptq.quantize(model)
    with pytest.raises(ValueError, match="sample inputs"):
        ptq.save_quantized_model(sampling, tmp_path / "m", [InputSpec(IMAGES)])
    exact = sampling(x).numpy()
    ptq.save_quantized_model(sampling, tmp_path / "m", [InputSpec(IMAGES)])
    assert [each[3]["quant_axis"] for each in quantisers_in(tmp_path / "m")] == [-1, -1, 0] * 2
    assert 0 < abs(paddle.jit.load(tmp_path / "m")(x).numpy() - exact).max() < 0.02


def test_a_linear_fuses_with_its_norm():
    model, x = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1D(2)), sample([4, 3])
    model(x * 5)
    fused = ImperativePTQ().quantize(model, fuse=True, fuse_list=[["0", "1"]])
    assert type(fused[1]) is nn.Identity
    assert_allclose(fused(x).numpy(), model.eval()(x).numpy(), 1e-5, 1e-6)


def test_thresholds(recorded):
    assert_allclose(cases.kl_thresholds(), recorded["kl"], 1e-6)
    share, kl = quantization.HistQuantizer(hist_percent=0.75), quantization.KLQuantizer()
    for top in (1, 2):
        share.sample_data(None, [paddle.linspace(0, top, 5000)])
    kl.sample_data(None, [paddle.to_tensor([0.0, 3.0]), paddle.zeros([2])])
    share.cal_thresholds()
    kl.cal_thresholds()
    assert_allclose(share.thresholds, [1], atol=0.01)
    assert kl.thresholds == [3, 0]


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.head, self.unused = (
            nn.Embedding(300, 4),
            nn.Linear(300, 4),
            nn.Linear(1, 1),
        )
        self.head.weight, self.again, self.none = self.table.weight, self.head, nn.LayerList()
        self.add = nn.quant.add()

    def forward(self, ids):
        rows = self.table(ids)
        scores = rows @ self.table.weight.T
        return self.add(self.head(scores), self.again(scores)), rows, [*self.none]


def test_ids_and_shared_weights_keep_their_values():
    model, ids, ptq = Tied().eval(), paddle.to_tensor([299, 7, 8]), PTQ(ABSMAX)
    observed = ptq.quantize(model)
    observed(ids)
    result = ptq.convert(observed)
    (y, rows, _), (exact, exact_rows, _) = result(ids), model(ids)
    assert_array_equal(rows.numpy(), exact_rows.numpy())
    assert 0 < (y - exact).abs().max() < 0.03 * exact.abs().max()
    assert result.again is result.head
    assert_array_equal(result.unused.weight.numpy(), model.unused.weight.numpy())


def test_a_name_comes_before_a_type_and_a_type_before_the_outer_layer():
    inner = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), inner, nn.Tanh()).eval()
    config = QuantConfig(None, None)
    config.add_layer_config(inner, AbsmaxObserver(4))
    config.add_type_config(nn.Linear, AbsmaxObserver(5), AbsmaxObserver())
    config.add_name_config(model[1].full_name(), AbsmaxObserver(6), AbsmaxObserver())
    layers = converted(model, config, [3, 2]).sublayers()
    assert [each._bit_length for each in layers if type(each) is LinearQuanter] == [5, 6, 5, 4]


@quantization.quanter("Fixed")
class FixedLayer(quantization.BaseQuanter):
    def __init__(self, layer, top):
        super().__init__()
        self.top = top

    def forward(self, input):
        return input

    def scales(self):
        return np.float32([self.top, 2 * self.top])

    def zero_points(self):
        return None

    def quant_axis(self):
        return 1

    def bit_length(self):
        return 3


def test_a_quanter_of_ones_own():
    model = nn.Sequential(nn.quant.Stub(sys.modules[__name__].Fixed(top=3)), nn.Identity()).eval()
    config = QuantConfig(None, None)
    config.add_type_config(nn.quant.Stub)
    result = converted(model, config, [1, 2])
    assert type(result[0]._observer) is LinearQuanterDequanter
    assert result(paddle.to_tensor([[1.2, 1.2], [9, -9]])).tolist() == [[1, 2], [3, -8]]


def test_a_group_size_is_honoured():
    model = nn.Sequential(nn.Linear(4, 1)).eval()
    model[0].weight.set_value(np.float32([[1], [-2], [100], [400]]))
    result = converted(model, QuantConfig(None, GroupWiseWeightObserver(4, 2)), [1, 4])
    assert result[0].weight.flatten().tolist() == [4, -7, 2, 7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PTQ(ABSMAX).quantize(network().train()), "model.eval"),
        (lambda: QAT(ABSMAX).quantize(network()), "model.train"),
        (lambda: PTQ(ABSMAX).convert(PTQ(ABSMAX).quantize(network())), "sample inputs"),
        (lambda: QuantConfig(AbsmaxObserver, None), "expected a factory"),
        (lambda: ABSMAX.add_type_config(nn.ReLU()), "subclass of Layer"),
        (lambda: GroupWiseWeightObserver()._instance(nn.Linear(5, 2)), "groups of 128"),
        (lambda: LinearQuanter(1.0, zero_point=3), "must be 0"),
        (lambda: LinearQuanter(1.0, bit_length=(4, 3)), "float8"),
        (lambda: LinearQuanter([1.0, 2.0], quant_axis=0)(sample([3])), "does not fit"),
        (lambda: ImperativePTQ().quantize(network(), True, True, [["0", "2"]]), "must name"),
        (lambda: quantization.ImperativeQuantAware(fuse_conv_bn=True), "fuse_conv_bn"),
        (lambda: quantization.ImperativeQuantAware(["Embedding"]), "quantizable_layer_type"),
        (lambda: quantization.ImperativeQuantAware(weight_bits=1), "from 2 to 32 bits"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        call()


def test_paddles_inner_modules():
    from paddle.quantization.factory import ObserverFactory
    from paddle.quantization.imperative.ptq_quantizer import KLQuantizer
    from paddle.quantization.observers.abs_max import AbsmaxObserver as Inner

    assert issubclass(Inner, ObserverFactory) and KLQuantizer is quantization.KLQuantizer
