"""Operators that are called by name: `_C_ops`, `_legacy_C_ops` and `LayerHelper`."""

import importlib.util
import tarfile
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import _C_ops as C
from paddle import _legacy_C_ops as legacy
from paddle.base.layer_helper import LayerHelper
from paddle.static import InputSpec

from oarlock._operators import OPERATORS

F, CPU = paddle.nn.functional, paddle.CPUPlace()
DATA = Path(__file__).parents[1] / "data/exported"
_spec = importlib.util.spec_from_file_location("operator_cases", DATA / "operator_cases.py")
_spec.loader.exec_module(_cases := importlib.util.module_from_spec(_spec))
DIRECT = [
    name
    for name, (function, *_) in _cases.CASES.items()
    if "C" in getattr(getattr(function, "__code__", None), "co_names", ())
    or getattr(function, "__module__", "") == "oarlock._operators.direct"
]


def normal(*shape):
    return paddle.to_tensor(np.random.default_rng(shape).normal(size=shape).astype("f"))


def same(found, expected):
    for x, y in zip(*map(paddle.utils.flatten, (found, expected)), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        np.testing.assert_allclose(x.numpy(), y.numpy(), 1e-4, 1e-5)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    with tarfile.open(DATA / "operators.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("direct"), filter="data")
    return folder


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", DIRECT)
def test_a_call_gives_what_it_gave_on_paddle(name, recorded):
    function, *inputs = _cases.CASES[name]
    with np.load(recorded / f"{name}.npz") as arrays:
        expected = [paddle.to_tensor(arrays[key]) for key in arrays if key[0] == "y"]
    same(function(*map(paddle.to_tensor, inputs)), expected)


def test_each_order_has_all_that_its_body_needs():
    hints = {"fix_seed", "infer_flags", "place", "seed"}
    for operator in OPERATORS.values():
        parameters = operator.schema.parameters
        needed = {name for name, each in parameters.items() if each.default is each.empty}
        assert needed <= {*operator.positions} <= parameters.keys() | hints, operator.name


IMAGES, FILTERS = (2, 4, 5, 6), (4, 1, 3, 3)
POOL = [1, 1], [0, 0], False, True, "NCHW", "avg", False, False, "EXPLICIT"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: C.slice(x, [2, 1], [1, 0], [3, 1], [1, 1], [1]), lambda x: x[:, 0, 1:3]),
        (lambda x: C.strided_slice(x, [3], [0], [6], [2]), lambda x: x[..., ::2]),
        (lambda x: C.reshape(x, [paddle.to_tensor(8), -1]), lambda x: x.reshape([8, 30])),
        (lambda x: C.sum(x, None, None, False), paddle.sum),
        (lambda x: C.amax(x, 0, False), lambda x: x.amax(0)),
        (lambda x: C.scale(x, 0.1, 1.0, False), lambda x: (x + 1) * 0.1),
        (lambda x: C.clip(x, -0.5, np.inf), lambda x: x.clip(-0.5)),
        (lambda x: C.cast(x, paddle.float64), lambda x: x.astype("float64")),
        (lambda x: C.split_with_num(x, 2, 1), lambda x: x.split(2, 1)),
        (lambda x: C.pad(x, [0] * 6 + [1, 2], 3.0), lambda x: F.pad(x, [1, 2, 0, 0], value=3.0)),
        (lambda x: C.pool2d(x, [2, 2], *POOL), lambda x: F.avg_pool2d(x, 2, 1)),
        (lambda x: C.dropout(x, None, 0.5, True, "downgrade_in_infer", 0, False), lambda x: x / 2),
        (
            lambda x: C.depthwise_conv2d(
                x, normal(*FILTERS), [1, 1], [2, 2], "EXPLICIT", 4, [2, 2], "NCHW"
            ),
            lambda x: F.conv2d(x, normal(*FILTERS), None, 1, 2, 2, 4),
        ),
        (lambda x: legacy.argsort(x, "axis", 0, "descending", True)[0], lambda x: x.sort(0, True)),
        (lambda x: legacy.reshape2(x, None, "shape", [0, -1])[0], lambda x: x.flatten(1)),
        (lambda x: legacy.split(x, 2, "num", 2, "axis", 1), lambda x: x.split(2, 1)),
        (
            lambda x: legacy.elementwise_mul(x, normal(4), "axis", 1),
            lambda x: x * normal(4).reshape([4, 1, 1]),
        ),
        (
            lambda x: legacy.matmul(x, x, "transpose_Y", True, "alpha", 0.5),
            lambda x: x @ x.mT / 2,
        ),
        (
            lambda x: legacy.cast(x, "in_dtype", x.dtype, "out_dtype", paddle.float64),
            lambda x: x.astype("float64"),
        ),
    ],
)
def test_values_and_gradients_are_those_of_the_api(call, expected):
    def outcome(function):
        x = normal(*IMAGES).requires_grad_()
        results = paddle.utils.flatten(function(x))
        return results, paddle.grad(sum(y.square().sum() for y in results), x)

    same(outcome(call), outcome(expected))


def test_makers_take_a_place():
    assert C.full([2], 1.5, paddle.float64, CPU).tolist() == [1.5, 1.5]
    assert C.randint(3, 4, [2], paddle.int64, CPU).tolist() == [3, 3]
    assert 2 <= C.uniform([1], paddle.float32, 2.0, 2.5, 0, CPU).item() <= 2.5
    assert C.full_like(normal(1), 2**40 + 1, paddle.int64, CPU).item() == 2**40 + 1


def test_results_are_counted_as_in_paddle():
    x, ones = normal(3, 2), paddle.ones([2])
    assert len(C.batch_norm(x, ones, ones, ones, ones, True, 0.9, 0.0, "NCHW", False, False)) == 6
    assert C.huber_loss(x, x, 1.0).shape == [3, 2]
    assert len(legacy.transpose2(x, "axis", [1, 0])) == 2


def test_only_names_in_place_change_an_operand():
    x = paddle.ones([2])
    for copy in (C.assign(x), C.scale(x, 1.0, 0.0, True), legacy.assign(x, None)):
        C.add_(copy, x)
    assert x.tolist() == [1, 1]
    assert C.scale_(x, 2.0, 1.0, True) is x is legacy.elementwise_add_(x, x)
    assert C.unsqueeze_(x, [0]).tolist() == x.tolist() == [[6, 6]]
    assert C.full_(x, [1], 4.0, x.dtype, CPU).tolist() == x.tolist() == [4]
    assert C.assign_out_(x + 1, x).tolist() == x.tolist() == [5]
    legacy.fill_constant(x, "value", 7.0, "shape", [2], "dtype", x.dtype)
    assert x.tolist() == [7, 7]


def test_a_write_in_place_has_a_gradient():
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    y = x * 1
    C.multiply_(y, x)
    assert paddle.grad(y.sum(), x)[0].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: C.no_such, AttributeError, "does not have the operator"),
        (lambda x: C.softmax(x), TypeError, r"softmax\(x, axis\) got 1"),
        (lambda x: C.reshape(x, "flat"), TypeError, "for shape"),
        (lambda x: C.gaussian([1], 0.0, 1.0, 7, x.dtype, CPU), NotImplementedError, "seed"),
        (lambda x: legacy.relu(x, "slope", 2), ValueError, "'slope' is unknown"),
        (lambda x: legacy.relu(x, x), TypeError, "relu takes X"),
        (lambda x: LayerHelper("a").append_op("no_such"), NotImplementedError, "no_such"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(normal(2))


def suppressed(boxes, scores):
    helper = LayerHelper("multiclass_nms3", **locals())
    dtypes = {"Out": helper.input_dtype("boxes"), "NmsRoisNum": "int32"}
    outputs = {slot: helper.create_variable_for_type_inference(x) for slot, x in dtypes.items()}
    attrs = {"score_threshold": 0.5, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1}
    helper.append_op("multiclass_nms3", {"BBoxes": boxes, "Scores": scores}, outputs, attrs)
    outputs["Out"].stop_gradient = True
    return outputs["Out"] * 2, outputs["NmsRoisNum"]


@pytest.mark.parametrize("how", ["eager", "deferred", "traced", "unconverted", "exported"])
def test_a_layer_helper_runs_its_operator(how, tmp_path):
    function = suppressed
    if how == "exported":
        specs = [InputSpec([None, None, 4]), InputSpec([None, 3, None])]
        paddle.jit.save(function, tmp_path / "model", specs)
        function = paddle.jit.load(tmp_path / "model")
    elif how != "eager":
        inner = paddle.jit.not_to_static(lambda *x: suppressed(*x)) if how[0] == "u" else suppressed
        function = paddle.jit.to_static(lambda *x: inner(*x), full_graph=how != "deferred")
    boxes, scores = map(paddle.to_tensor, _cases.SHARED)
    for factor in (1.0, 0.6):
        rows, _, counts = C.multiclass_nms3(
            boxes, scores * factor, None, 0.5, -1, -1, 0.3, True, 1.0, -1
        )
        same(function(boxes, scores * factor), [rows * 2, counts])


def test_a_trace_repeats_the_calls_of_a_layer_helper():
    @paddle.jit.to_static(full_graph=True)
    def doubled(x):
        helper = LayerHelper("scale")
        out = helper.create_variable_for_type_inference(x.dtype)
        helper.append_op("scale", {"X": x}, {"Out": out}, {"scale": 2.0})
        helper.append_op("scale", {"X": out}, {"Out": out}, {"bias": 1.0})
        return out

    for value in (1.0, 5.0):
        x = paddle.to_tensor([value], stop_gradient=False)
        assert (doubled(x).item(), paddle.grad(doubled(x), x)[0].item()) == (2 * value + 1, 2)
    assert "Python runs" not in paddle.jit.explain(doubled)


def test_operators_join_a_static_program():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            boxes = paddle.static.data("boxes", [None, 24, 4])
            scores = C.scale(paddle.static.data("scores", [None, 3, 24]), 0.9, 0.0, True)
            outputs = suppressed(boxes, legacy.relu(scores))
        feed = dict(zip(["boxes", "scores"], _cases.SHARED))
        found = paddle.static.Executor().run(program, feed, list(outputs))
    finally:
        paddle.disable_static()
    boxes, scores = map(paddle.to_tensor, _cases.SHARED)
    same(list(map(paddle.to_tensor, found)), suppressed(boxes, scores * 0.9))
