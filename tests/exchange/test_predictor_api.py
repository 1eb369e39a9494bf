"""A predictor's hooks, the dtypes that it takes, and what a Config answers."""

import numpy as np
import pytest
from exported_cases import arrays_of, inputs_of

import oarlock as paddle
from oarlock import inference, nn
from oarlock.static import InputSpec


def exported(folder, layer, spec):
    paddle.jit.save(layer, folder / "m", [spec])
    return inference.create_predictor(inference.Config(folder))


def test_hooks_see_copies_of_the_models_own_tensors(tmp_path):
    model = nn.Sequential(nn.Conv2D(1, 2, 1, bias_attr=False), nn.BatchNorm2D(2)).eval()
    model[1].bias.set_value(np.float32([5, 7]))
    predictor, seen = exported(tmp_path, model, InputSpec([None, 1, 2, 2], name="x")), {}

    def spoil(side):
        def hook(operator, name, tensor):
            seen.setdefault((side, operator.partition(":")[0]), {})[name] = tensor.numpy()
            tensor.zero_()

        return hook

    predictor.register_input_hook(spoil("in"))
    predictor.register_output_hook(spoil("out"))
    x = paddle.arange(4.0).reshape([1, 1, 2, 2])
    for _ in range(2):
        np.testing.assert_allclose(predictor.run([x])[0].numpy(), model(x).numpy(), 1e-6)
    assert [*seen["in", "pd_op.conv2d"]] == ["x", model[0].weight.name]
    ((name, convolved),) = seen["out", "pd_op.conv2d"].items()
    np.testing.assert_allclose(convolved, model[0](x).numpy(), 1e-6)
    assert name in seen["in", "pd_op.batch_norm"]
    assert any(predictor.get_output_names()[0] in tensors for tensors in seen.values())
    seen.clear()
    predictor.clone().run([x])
    assert not seen
    with pytest.raises(TypeError, match="must be a function"):
        predictor.register_output_hook(None)


@pytest.mark.parametrize("name", ["branch", "recurrent"])
def test_hooks_change_no_result(name, theirs):
    predictor, seen = inference.create_predictor(inference.Config(theirs, name)), []
    x = inputs_of(name)[0]
    expected = arrays_of(paddle.jit.load(theirs / name)(x))
    predictor.register_output_hook(lambda operator, name, tensor: seen.append(operator))
    for found, wanted in zip(arrays_of(predictor.run([x])), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert len({*seen}) > 3


@pytest.mark.parametrize("declared", ["int64", "int32"])
def test_an_input_of_integers_takes_numbers_that_it_holds(declared, tmp_path):
    table = nn.Embedding(10, 3)
    predictor = exported(tmp_path, table, InputSpec([None], declared, "ids"))
    for run in (lambda x: predictor.run([x])[0], paddle.jit.load(tmp_path / "m")):
        for given in ("uint8", "int16", "int32", "int64", "float32"):
            rows = run(np.array([7, 2], given)).numpy()
            np.testing.assert_array_equal(rows, table.weight.numpy()[[7, 2]])
        for bad in (2.5, np.nan, 2.0**70, *[2**32 + 1] * (declared == "int32")):
            with pytest.raises(TypeError, match=f"'ids' must be {declared}, but .* holds"):
                run(np.array([1, bad]))


def test_a_config_remembers_its_passes():
    config = inference.Config()
    config.pass_builder().set_passes(["a", "b"])
    config.pass_builder().append_pass("c")
    config.pass_builder().insert_pass(1, "c")
    twin = inference.Config(config)
    twin.pass_builder().delete_pass("c")
    assert config.pass_builder().all_passes() == ["a", "c", "b", "c"]
    assert twin.pass_builder().debug_string() == "Passes to apply:\n  - a\n  - b\n"


def test_other_engines_are_off_and_stay_so():
    config = inference.Config()
    config.disable_onnxruntime()
    assert not (
        config.onnxruntime_enabled() or config.tensorrt_engine_enabled() or config.use_xpu()
    )
    assert config.tensorrt_precision_mode() is inference.Config.Precision.Float32 is config.Float32
    assert inference.get_trt_runtime_version() == (0, 0, 0)
    refused = (
        config.enable_tensorrt_dla,
        inference.XpuConfig,
        inference.convert_to_mixed_precision,
    )
    for call in (*refused, lambda: inference.Tensor("x").set_lod([[0, 2]])):
        with pytest.raises(NotImplementedError):
            call()
