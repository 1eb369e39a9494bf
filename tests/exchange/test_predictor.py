"""paddle.inference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from converted import python_calls
from exported_cases import CASES, Function, arrays_of, inputs_of, spec_of

import oarlock as paddle
from oarlock import inference
from oarlock._backends.cpu import kernel
from oarlock._backends.cpu.kernels import frozen


def predictor_for(folder, name):
    return inference.create_predictor(inference.Config(folder, name))


def predict(predictor, x):
    handle = predictor.get_input_handle(predictor.get_input_names()[0])
    handle.reshape(x.shape)
    handle.copy_from_cpu(x)
    assert predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def image(height, width):
    return np.random.default_rng(height).standard_normal((1, 4, height, width), "f")


def test_the_calls_that_ocr_pipelines_make(theirs):
    config = inference.Config(str(theirs / "classifier.json"), str(theirs / "classifier.pdiparams"))
    config.disable_gpu()
    config.enable_mkldnn()
    config.set_mkldnn_cache_capacity(10)
    config.set_cpu_math_library_num_threads(1)
    config.enable_new_ir(True)
    config.enable_new_executor()
    config.set_optimization_level(3)
    config.delete_pass("matmul_transpose_reshape_fuse_pass")
    config.enable_memory_optim()
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    assert predictor._server._backend.threads == 1
    assert predictor.get_input_handle("x").type() == inference.DataType.FLOAT32
    output = predictor.get_output_handle(predictor.get_output_names()[0])
    first = predict(predictor, image(8, 8))
    expected = paddle.jit.load(theirs / "classifier")(image(8, 8)).numpy()
    assert not np.allclose(predict(predictor, image(6, 10)), first)
    assert output.shape() == [1, 3]
    np.testing.assert_allclose(first, expected, 1e-5)
    with pytest.raises(NotImplementedError, match="enable_xpu"):
        config.enable_xpu()


def test_norms_and_parallel_convolutions_fold_into_one(theirs):
    names = [each.name for each in predictor_for(theirs, "repeated")._server.program.operations]
    assert (names.count("conv2d"), names.count("add")) == (1, 0)
    assert not any("norm" in name for name in names)


def test_a_new_size_compiles_no_kernel_and_packs_no_weight(theirs):
    predictor = predictor_for(theirs, "classifier")
    before = set(frozen._made)
    predict(predictor, image(40, 48))
    kernels, packed = len(kernel.NAMES), set(frozen._made)
    for size in range(42, 60, 3):
        predict(predictor, image(size, size + 10))
    assert len(kernel.NAMES) == kernels
    assert packed - before and packed >= set(frozen._made)
    with python_calls() as names:
        predict(predictor, image(57, 67))
    assert names.count("NativeStage.__call__") == 1
    assert "Runner.apply" not in names


def _stretched(name, rng):
    """An input of the case whose open axes are longer, by an even number."""
    x, (spec,) = inputs_of(name)[0], spec_of(name)
    for axis, size in enumerate(spec.shape):
        if size < 0:
            x = x.take(rng.integers(0, x.shape[axis], x.shape[axis] + 2 * rng.integers(9)), axis)
    return x


@pytest.mark.parametrize("name", CASES)
def test_open_sizes_give_eager_results_in_any_order(name, theirs, caplog):
    caplog.set_level("DEBUG", "oarlock.cpu")
    rng, layer = np.random.default_rng(0), paddle.jit.load(theirs / name)
    inputs = [_stretched(name, rng) for _ in range(4)]
    first, second = (predictor_for(theirs, name) for _ in range(2))
    forwards = [arrays_of(first.run([x])) for x in inputs]
    backwards = [arrays_of(second.run([x])) for x in inputs[::-1]][::-1]
    for x, found, again in zip(inputs, forwards, backwards):
        for ours, twin, eager in zip(found, again, arrays_of(layer(x)), strict=True):
            np.testing.assert_array_equal(ours, twin)
            np.testing.assert_allclose(ours, eager, 1e-4, 1e-4)
    assert "open sizes" not in caplog.text


@pytest.mark.parametrize("name", ["classifier", "convolutions", "transformer", "recurrent"])
def test_a_new_size_is_not_planned(name, theirs):
    rng, predictor = np.random.default_rng(1), predictor_for(theirs, name)
    for _ in range(6):
        predictor.run([_stretched(name, rng)])
    with python_calls() as names:
        for _ in range(4):
            predictor.run([_stretched(name, rng)])
    assert "bind" in names and not {"Plan.launch", "Runner.apply"} & {*names}


def test_a_branch_runs_as_native_pieces(theirs):
    predictor = predictor_for(theirs, "branch")
    for rows in (3, 4):
        predict(predictor, np.ones((rows, 6), "f"))
    with python_calls() as names:
        predict(predictor, np.ones((9, 6), "f"))
    assert names.count("Piece.__call__") == 2
    assert not {"Plan.launch", "Primitive.__call__"} & {*names}


def test_an_output_shares_no_memory_with_an_input_or_a_weight(tmp_path):
    layer = Function(lambda x, linear: (x, linear.bias, x), paddle.nn.Linear(2, 2))
    paddle.jit.save(layer, tmp_path / "m", [paddle.static.InputSpec([None])])
    predictor, x = predictor_for(tmp_path, "m"), np.ones(3, "f")
    for y in predictor.run([x]):
        y.add_(paddle.ones_like(y))
    assert [y.tolist() for y in predictor.run([x])] == [[1] * 3, [0] * 2, [1] * 3]


@pytest.mark.parametrize("name", ["classifier", "repeated"])
def test_threads_give_the_serial_results(name, theirs):
    first = predictor_for(theirs, name)
    images = [image(*size) for size in np.random.default_rng(0).integers(4, 40, (80, 2))]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: predict(first.clone(), x), images))
    for ours, x in zip(found, images):
        np.testing.assert_array_equal(ours, predict(first, x))


def test_bad_requests(theirs):
    predictor = predictor_for(theirs, "classifier")
    with pytest.raises(RuntimeError, match="'x' has no data"):
        predictor.run()
    with pytest.raises(ValueError, match=r"no input 'y'. It has \['x'\]"):
        predictor.get_input_handle("y")
    with pytest.raises(TypeError, match="must be float32, but it is float64"):
        predict(predictor, image(8, 8).astype("float64"))
    with pytest.raises(ValueError, match="4 channels"):
        predict(predictor, image(8, 8)[:, :3])
    assert predict(predictor, image(8, 8)).shape == (1, 3)
    with pytest.raises(IndexError, match="out of range"):
        predict(predictor_for(theirs, "transformer"), np.array([[1, 10]], "int64"))


def test_the_classes_take_a_config(theirs):
    config, x = inference.Config(theirs, "classifier"), image(8, 8)
    first, second = inference.Predictor(config), inference.PredictorPool(config, 2).retrieve(1)
    np.testing.assert_array_equal(predict(first, x), predict(second, x))
    with pytest.raises(ValueError, match="at least one"):
        inference.PredictorPool(config, 0)
