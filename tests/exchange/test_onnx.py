"""Models exported as ONNX give the results of eager mode on ONNX Runtime."""

import exported_calls as calls
import exported_cases as models
import numpy as np
import pytest
import quantized_cases

import oarlock as paddle
from oarlock import _C_ops, nn
from oarlock.quantization import ImperativeQuantAware
from oarlock.static import InputSpec

onnx = pytest.importorskip("onnx")

# Each of these needs an operator that is not written.
REFUSED = {
    "as_real", "bessel", "bincount", "cholesky", "close", "cummax", "cumsum", "deform_conv", "det",
    "eigh", "fft", "fold", "gammainc", "gather_tree", "generate_proposals", "hfft", "integers",
    "inverse", "irfft2", "irfft_sized", "istft", "logcumsumexp", "lu", "matrix_nms", "matrix_rank",
    "mode", "multinomial", "nextafter", "pinv", "poisson", "polygamma", "positive", "prior_box",
    "psroi_pool", "put_reduced", "qr", "reductions", "repeat_counts", "rfft", "roi_pool",
    "searchsorted", "shifts", "solve", "stft", "svd", "svdvals", "triangular_solve", "unique",
    "unique_rows", "vander", "yolo_box",
}  # fmt: skip
CALLS = {name: f for name, f in (calls.CASES | calls.RANDOM).items() if name not in REFUSED}


@pytest.fixture
def check(tmp_path):
    """Export, and compare for each list of inputs that eager mode accepts. Gives the model."""
    runtime = pytest.importorskip("onnxruntime")
    runtime.disable_telemetry_events()

    def check(function, spec, feeds, tolerance=2e-4, **options):
        paddle.onnx.export(function, tmp_path / "m", spec, **options)
        path, settings = str(tmp_path / "m.onnx"), runtime.SessionOptions()
        onnx.checker.check_model(path, full_check=True)
        settings.intra_op_num_threads = 1
        session = runtime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        for arrays in feeds:
            try:
                expected = calls.arrays_of(function(*map(paddle.to_tensor, arrays)))
            except (ValueError, IndexError):
                assert min(arrays[0].shape) < 2
                continue
            results = session.run(None, {x.name: y for x, y in zip(session.get_inputs(), arrays)})
            for found, wanted in zip(results, expected, strict=True):
                assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
                if tolerance is not None:
                    np.testing.assert_allclose(found, wanted, tolerance, tolerance)
        return onnx.load(path, load_external_data=False)

    return check


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", [name for name in models.CASES if name not in REFUSED])
def test_a_model(name, check):
    check(models.model_of(name), models.spec_of(name), [[x] for x in models.inputs_of(name)])


@pytest.mark.sampled(8)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CALLS)
def test_a_call(name, check):
    feeds = [calls.inputs_of(CALLS[name], sizes) for sizes in calls.SIZES[:3]]
    check(CALLS[name], calls.spec_of(CALLS[name]), feeds, 2e-4 if name in calls.CASES else None)


@pytest.mark.parametrize(
    "settings", [(0.5, 6, 7, 0.2, True, 1.0, 1), (0.3, -1, -1, 0.4, False, 1.0, -1)]
)
def test_suppression_by_class(settings, check):
    rng = np.random.default_rng(0)
    boxes = (rng.random((2, 20, 2, 2), "f") * 9 + 1).cumsum(2).reshape(2, 20, 4)
    scores = rng.random((2, 3, 20), "f")
    check(
        lambda boxes, scores: _C_ops.multiclass_nms3(boxes, scores, None, *settings),
        [InputSpec([None, None, 4]), InputSpec([None, 3, None])],
        [(boxes, scores), (boxes[:1, :4], scores[:1, :, :4]), (boxes, scores * 0)],
    )


def aware():
    model = ImperativeQuantAware().quantize(quantized_cases.network().train())
    model(quantized_cases.sample(quantized_cases.IMAGES))
    return model.eval(), quantized_cases.IMAGES


@pytest.mark.parametrize(
    ("make", "count"),
    [(quantized_cases.four_bits, 3), (quantized_cases.everywhere, 10), (aware, 3)],
)
def test_levels_of_8_bits_are_onnxs_own(make, count, check):
    model, shape = make()
    saved = check(model, [InputSpec(shape)], [[quantized_cases.sample(shape).numpy()]], 2e-2)
    assert [node.op_type for node in saved.graph.node].count("DequantizeLinear") == count


def test_a_later_operator_set_and_weights_beside_the_model(check, tmp_path, monkeypatch):
    from oarlock.onnx import _model

    layer, spec = nn.Linear(40, 30), [InputSpec([None, 40], name="rows")]
    with monkeypatch.context() as patch:
        patch.setattr(_model, "MOST_BYTES", 100)
        saved = check(lambda x: layer(x).mean(1), spec, [[np.ones((2, 40), "f")]], opset_version=19)
    assert (saved.opset_import[0].version, saved.graph.input[0].name) == (19, "rows")
    assert (tmp_path / "m.onnx.data").stat().st_size == 40 * 30 * 4
    paddle.onnx.export(layer, tmp_path / "m", spec)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_the_reference_evaluator_runs_an_export(tmp_path):
    from onnx.reference import ReferenceEvaluator

    layer, x = nn.Sequential(nn.Linear(3, 2), nn.GELU()), np.eye(3, dtype="f")
    paddle.onnx.export(layer, tmp_path / "m", [InputSpec([None, 3], name="x")])
    (found,) = ReferenceEvaluator(str(tmp_path / "m.onnx")).run(None, {"x": x})
    np.testing.assert_allclose(found, layer(paddle.to_tensor(x)).numpy(), 1e-5, 1e-6)


def test_what_cannot_be_written_is_named_and_leaves_no_file(tmp_path):
    spec = [InputSpec([2, 2])]
    with pytest.raises(NotImplementedError, match="cannot write cumprod, det"):
        paddle.onnx.export(lambda x: paddle.linalg.det(x.cumprod(0)), tmp_path / "m", spec)
    with pytest.raises(ValueError, match="opset_version"):
        paddle.onnx.export(paddle.exp, tmp_path / "m", spec, 99)
    assert not list(tmp_path.iterdir())
