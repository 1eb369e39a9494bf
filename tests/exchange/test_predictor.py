"""paddle.inference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from converted import python_calls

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
    names = [
        each.name for each in predictor_for(theirs, "repeated")._server._runner.program.operations
    ]
    assert (names.count("conv2d"), names.count("add")) == (1, 0)
    assert not any("norm" in name for name in names)


def test_a_new_size_compiles_no_kernel_and_packs_no_weight(theirs):
    predictor = predictor_for(theirs, "classifier")
    before = set(frozen._made)
    predict(predictor, image(40, 48))
    kernels, packed = kernel.address_of.cache_info().misses, set(frozen._made)
    for size in range(42, 60, 3):
        predict(predictor, image(size, size + 10))
    assert kernel.address_of.cache_info().misses == kernels
    assert packed - before and packed >= set(frozen._made)
    with python_calls() as names:
        predict(predictor, image(57, 67))
    assert names.count("NativeStage.__call__") == 1
    assert "Runner.__call__" not in names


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
