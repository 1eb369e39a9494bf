"""Real Paddle's exports of single calls give the results that it recorded.

The calls are in tests/data/exported/operator_cases.py.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from oarlock import inference
from oarlock._exchange.interpreter import Runner
from oarlock._ir.program import Operation, Program
from oarlock._operators import OPERATORS

ARCHIVE = Path(__file__).parents[1] / "data/exported/operators.tar.xz"
with tarfile.open(ARCHIVE) as _archive:
    NAMES = [name[:-4] for name in _archive.getnames() if name.endswith(".npz")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("operators"), filter="data")
    return folder


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", NAMES)
def test_a_predictor_gives_paddles_results(name, folder):
    with np.load(folder / f"{name}.npz") as arrays:
        inputs, expected = ([arrays[key] for key in arrays if key[0] == side] for side in "xy")
    config = inference.Config(f"{folder / name}.json", f"{folder / name}.pdiparams")
    results = inference.create_predictor(config).run(list(map(paddle.to_tensor, inputs)))
    for result, recorded in zip(results, expected, strict=True):
        assert (result.numpy().shape, result.numpy().dtype) == (recorded.shape, recorded.dtype)
        np.testing.assert_allclose(result.numpy(), recorded, 1e-4, 1e-5)


def run(name, *arrays, **attributes):
    return OPERATORS[name].entry(*map(paddle.to_tensor, arrays), **attributes)


def test_boxes_are_clipped_to_their_own_images():
    boxes = np.array([[[-1, 2, 30, 30]], [[5, -3, 30, 30]]], "f")
    images = np.array([[20, 41, 2], [8, 4, 1]], "f")
    assert run("box_clip", boxes, images).tolist() == [[[0, 2, 20, 9]], [[3, 0, 3, 7]]]
    assert run("box_clip", boxes[:, 0], images[:1]).tolist() == [[0, 2, 20, 9], [5, 0, 20, 9]]


@pytest.mark.parametrize(
    ("boxes", "scores", "counts", "message"),
    [
        ((3, 2, 4), (3, 2), [1, 1], "must add up to 3"),
        ((3, 2, 4), (3, 2), [4, -1], "must add up to 3"),
        ((1, 3, 4), (1, 2, 4), [3], r"scores must have the shape \[1, classes, 3\]"),
        ((1, 3, 5), (1, 2, 3), [3], "neither a box nor a polygon"),
    ],
)
def test_suppression_refuses_operands_that_do_not_fit(boxes, scores, counts, message):
    settings = {"score_threshold": 0, "nms_threshold": 0.5, "nms_eta": 1, "normalized": True}
    settings |= {"nms_top_k": -1, "keep_top_k": -1, "background_label": -1}
    with pytest.raises(ValueError, match=message):
        run("multiclass_nms3", np.ones(boxes), np.ones(scores), np.array(counts), **settings)


# Paddle has no kernel for a CPU for the operators below.
X = np.array([[0.5, -1.0, 2.0], [0.25, 0.0, -3.0]], "f")


def test_extremes_with_their_positions():
    found = run("max_with_index", X, dim=1, keepdim=False, flatten=False)
    assert [each.tolist() for each in found] == [[2, 0.25], [2, 0]]
    found = run("min_with_index", X, dim=0, keepdim=True, flatten=False)
    assert [each.tolist() for each in found] == [[[0.25, -1, -3]], [[1, 0, 1]]]


def test_norms():
    found = run("rms_norm", X, X[0], normalized_shape=[3], epsilon=0.5)[0]
    np.testing.assert_allclose(found, X * X[0] / np.sqrt((X * X).mean(1)[:, None] + 0.5), 1e-5)
    settings = {"is_test": True, "use_global_stats": False, "trainable_statistics": False}
    settings |= {"momentum": 0.9, "epsilon": 0.0, "data_format": "NCHW"}
    found = run("sync_batch_norm_", X, X[0], np.full(3, 4, "f"), X[1], X[0], **settings)[0]
    np.testing.assert_allclose(found, (X - X[0]) / 2 * X[1] + X[0], 1e-5)


@pytest.mark.parametrize(("queries", "means"), [(3, [0, 0.5, 1]), (2, [0.5, 1])])
def test_flash_attentions_causal_mask_ends_at_the_last_key(queries, means):
    values = paddle.arange(3.0).reshape([1, 3, 1, 1])
    settings = {"dropout": 0.5, "return_softmax": False, "is_test": True, "rng_name": ""}
    operands = paddle.zeros([1, queries, 1, 1]), values, values, None, None
    found = OPERATORS["flash_attn"].entry(*operands, causal=True, **settings)
    np.testing.assert_allclose(found.flatten(), means, 1e-6)


def test_swiglu_in_16_bits():
    found = run("swiglu", X.astype("float16"), X.astype("float16"))
    assert found.dtype == paddle.float16
    np.testing.assert_allclose(found, X * X / (1 + np.exp(-X)), 2e-3)


def test_unpacking_an_internal_list_for_no_use_is_harmless():
    operations = [
        Operation("data", (), (1,), {}),
        Operation("combine", (1,), (2,), {}),
        Operation("einsum", (2,), (3, 4), {"equation": "ij->i"}),
        Operation("unpack", (4,), (5,), {}),
        Operation("fetch", (3,), (), {}),
    ]
    (found,) = Runner(Program(operations), "model")([paddle.to_tensor(X)], {})
    assert found.tolist() == [1.5, -2.75]
