"""Exports by real Paddle and by Oarlock give the outputs that real Paddle recorded.

To check that real Paddle reads ours: tests/data/exported/read.py.
"""

import numpy as np
import pytest
from exported_cases import CASES, Function, arrays_of, inputs_of, model_of, spec_of

import oarlock as paddle
from oarlock import inference
from oarlock.static import InputSpec

nn = paddle.nn


def assert_recorded(prefix, name, theirs):
    layer = paddle.jit.load(prefix)
    predictor = inference.create_predictor(
        inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    )
    expected = list(np.load(theirs / f"{name}.npz").values())
    for run in (layer, lambda x: predictor.run([x])):
        found = [y for x in inputs_of(name) for y in arrays_of(run(paddle.to_tensor(x)))]
        for ours, recorded in zip(found, expected, strict=True):
            assert (ours.shape, ours.dtype) == (recorded.shape, recorded.dtype)
            np.testing.assert_allclose(ours, recorded, 1e-4, 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_paddles_export(name, theirs):
    assert_recorded(theirs / name, name, theirs)


@pytest.mark.parametrize("name", CASES)
def test_our_export(name, theirs, tmp_path):
    paddle.jit.save(model_of(name), tmp_path / name, spec_of(name))
    assert_recorded(tmp_path / name, name, theirs)


def test_a_loaded_model_is_fine_tuned_and_exported_again(theirs, tmp_path):
    layer, x = paddle.jit.load(theirs / "classifier"), paddle.to_tensor(inputs_of("classifier")[0])
    original = model_of("classifier")
    for model in (layer, original):
        optimizer = paddle.optimizer.SGD(0.1, model.parameters())
        model(x).square().sum().backward()
        optimizer.step()
    np.testing.assert_allclose(layer(x), original(x), 1e-4, 1e-5)
    layer.train()
    assert not paddle.equal_all(layer(x), layer(x))  # Dropout is at work.
    paddle.jit.save(layer, tmp_path / "tuned")
    assert layer.training
    np.testing.assert_allclose(paddle.jit.load(tmp_path / "tuned")(x), original(x), 1e-4, 1e-5)


def test_a_function_with_nested_and_plain_arguments(tmp_path):
    def function(pair, factor):
        return {"sum": pair[0].sum(1) + pair[1].sum(1) * factor, "same": pair[0]}

    specs = [[InputSpec([None, None], name="a"), InputSpec([None, None], name="b")], 3]
    paddle.jit.save(function, tmp_path / "f", specs)
    same, total = paddle.jit.load(tmp_path / "f")(paddle.ones([1, 2]), paddle.ones([1, 5]))
    assert (total.tolist(), same.tolist()) == ([17], [[1, 1]])


def test_a_converted_layer_is_saved_for_its_latest_call(tmp_path):
    layer, x = paddle.jit.to_static(nn.Linear(3, 2)), paddle.ones([4, 3])
    with pytest.raises(ValueError, match="give input_spec"):
        paddle.jit.save(layer, tmp_path / "m")
    expected = layer(x)
    paddle.jit.save(layer, tmp_path / "m")
    np.testing.assert_allclose(paddle.jit.load(tmp_path / "m")(x), expected, 1e-6)


def _writes_into_either(x):
    y, z = x * 1, x * 2
    either = y if x.sum() > 0 else z
    either[0] = 1
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.view("int32"), r"view, at .*test_crossing.py, line \d+"),
        (lambda x: x * len(np.arange(x.shape[0])), "needs the value of a size"),
        (_writes_into_either, "a write may have changed"),
    ],
)
def test_what_has_no_counterpart_is_named_and_nothing_is_written(function, message, tmp_path):
    with pytest.raises(NotImplementedError, match=message):
        paddle.jit.save(Function(function), tmp_path / "m", [InputSpec([None, 3])])
    assert not list(tmp_path.iterdir())


def test_a_dicts_outputs_are_sorted_by_key_as_in_paddle(tmp_path):
    paddle.jit.save(lambda x: {"b": x + 1, "a": x * 2, "c": 0}, tmp_path / "f", [InputSpec([1])])
    assert [y.item() for y in paddle.jit.load(tmp_path / "f")(paddle.to_tensor([3.0]))] == [6, 4]


def test_open_sizes_become_tensors(tmp_path):
    def function(x):
        rows, columns = x.shape
        return rows * 2 + 1, "fixed", paddle.to_tensor([[columns / 2, 7, rows]])

    paddle.jit.save(function, tmp_path / "f", [InputSpec([None, None])])
    count, table = paddle.jit.load(tmp_path / "f")(paddle.ones([1, 3]))
    assert (count.tolist(), count.dtype, table.tolist()) == (3, paddle.int64, [[1.5, 7, 1]])


def test_arithmetic_on_open_sizes_is_pythons(tmp_path):
    def numbers(rows, columns):
        signs = [-rows, abs(rows - columns), min(rows, columns), max(rows, columns)]
        return [*signs, -rows // 2, -rows % 3, rows**2, int(rows / 2), len(range(1, rows, 2))]

    paddle.jit.save(lambda x: numbers(*x.shape), tmp_path / "f", [InputSpec([None, None])])
    loaded = paddle.jit.load(tmp_path / "f")
    for shape in [(1, 4), (7, 2)]:
        assert [y.item() for y in loaded(paddle.ones(shape))] == numbers(*shape)
