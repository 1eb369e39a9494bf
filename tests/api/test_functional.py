"""Activations, dropout, padding, look-ups and the other common functions, and their layers."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import oarlock as paddle
from oarlock import nn
from oarlock.nn import functional as F

X = np.array([[-30, -4, -2.5, -0.7, -0.2, 0.1], [0.3, 0.8, 1.5, 2.5, 7, 30]])
IMAGES = np.arange(96.0).reshape(1, 4, 4, 6)
TABLE = np.arange(8.0).reshape(4, 2)


def leaf(values):
    return paddle.to_tensor(values, stop_gradient=False)


ACTIVATIONS = [
    (nn.ReLU(), lambda x: np.maximum(x, 0)),
    (nn.ReLU6(), lambda x: x.clip(0, 6)),
    (nn.Hardtanh(-2, max=1), lambda x: x.clip(-2, 1)),
    (nn.LeakyReLU(0.2), lambda x: np.maximum(x, 0.2 * x)),
    (nn.PReLU(6).astype("float64"), lambda x: np.maximum(x, 0.25 * x)),
    (nn.ThresholdedReLU(1.0, 3.0), lambda x: np.where(x > 1, x, 3)),
    (nn.GELU(), lambda x: x * special.ndtr(x)),
    (nn.GELU(True), lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
    (nn.Silu(), lambda x: x * special.expit(x)),
    (nn.Swish(), lambda x: x * special.expit(x)),
    (nn.Hardswish(), lambda x: x * (x + 3).clip(0, 6) / 6),
    (nn.Hardsigmoid(), lambda x: (x * 0.1666667 + 0.5).clip(0, 1)),
    (nn.ELU(2.0), lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
    (nn.CELU(2.0), lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2))),
    (nn.SELU(1.5, 2.0), lambda x: 1.5 * np.where(x > 0, x, 2 * np.expm1(x))),
    (nn.Mish(), lambda x: x * np.tanh(np.logaddexp(x, 0))),
    (nn.Softplus(2), lambda x: np.logaddexp(2 * x, 0) / 2),
    (nn.Softsign(), lambda x: x / (1 + abs(x))),
    (nn.LogSigmoid(), special.log_expit),
    (nn.Sigmoid(), special.expit),
    (nn.Tanh(), np.tanh),
    (nn.Tanhshrink(), lambda x: x - np.tanh(x)),
    (nn.Hardshrink(lambd=1.0), lambda x: x * (abs(x) > 1)),
    (nn.Softshrink(), lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0)),
    (nn.Softmax(0), lambda x: special.softmax(x, 0)),
    (nn.LogSoftmax(), lambda x: special.log_softmax(x, -1)),
    (nn.GLU(), lambda x: x[:, :3] * special.expit(x[:, 3:])),
    (nn.Maxout(2), lambda x: x.reshape(2, 3, 2).max(2)),
    (F.swiglu, lambda x: x[:, :3] * special.expit(x[:, :3]) * x[:, 3:]),
    (F.normalize, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
    (F.label_smooth, lambda x: 0.9 * x + 0.1 / 6),
    (
        lambda x: nn.CosineSimilarity()(x, paddle.ones([2, 1], "float64")),
        lambda x: x.sum(1) / np.linalg.norm(x, axis=1) / 6**0.5,
    ),
    (lambda x: nn.PairwiseDistance(1.0, 0.0)(x, 2 * x), lambda x: abs(x).sum(1)),
]


@pytest.mark.parametrize(("layer", "formula"), ACTIVATIONS)
def test_values_and_gradients(layer, formula):
    x, direction = leaf(X), np.cos(np.arange(X.size)).reshape(X.shape)
    y = layer(x)
    assert_allclose(y.numpy(), formula(X), atol=1e-9)
    (y * y).sum().backward()
    ahead, behind = ((formula(X + step * direction) ** 2).sum() for step in (1e-6, -1e-6))
    assert (x.grad.numpy() * direction).sum() == pytest.approx((ahead - behind) / 2e-6, 1e-5, 1e-6)


def test_made_layers_have_true_signatures():
    assert list(inspect.signature(nn.Softplus).parameters) == ["beta", "threshold", "name"]
    assert list(inspect.signature(nn.MSELoss().forward).parameters) == ["input", "label"]
    with pytest.raises(TypeError, match=r"ReLU.*inplace"):
        nn.ReLU(inplace=True)


def test_in_place_forms():
    x = leaf([-1.0, 2.0])
    y = x * 3
    assert F.relu_(y) is y
    y.backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 6], [0, 3])


def test_hard_gumbel_softmax_is_one_hot_and_differentiable():
    paddle.seed(0)
    sample = F.gumbel_softmax(leaf(np.log([[0.2, 0.8]] * 2000)), hard=True)
    assert set(sample.numpy().flat) == {0, 1}
    assert_allclose(sample.numpy().mean(0), [0.2, 0.8], atol=0.03)
    assert not sample.stop_gradient


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4), (0, 4)])
@pytest.mark.parametrize("bias", [None, np.array([1.0, 2.0]), np.array([5.0])])
def test_linear(shape, bias):
    x = np.random.default_rng(0).normal(size=shape)
    result = F.linear(leaf(x), leaf(TABLE), None if bias is None else leaf(bias))
    assert_allclose(result.numpy(), x @ TABLE + (0 if bias is None else bias))


@pytest.mark.parametrize(
    ("options", "rows", "slopes"),
    [
        ({}, [1, 3, 1], [0, 2, 0, 1]),
        ({"padding_idx": -1}, [1, None, 1], [0, 2, 0, 0]),
        ({"scale_grad_by_freq": True}, [1, 3, 1], [0, 1, 0, 1]),
    ],
)
def test_embedding(options, rows, slopes):
    table = leaf(TABLE)
    result = F.embedding(paddle.to_tensor([1, 3, 1]), table, **options)
    result.backward()
    assert_array_equal(result.numpy(), [[0, 0] if row is None else TABLE[row] for row in rows])
    assert table.grad.numpy()[:, 0].tolist() == slopes


def test_sparse_embedding():
    layer = nn.Embedding(5, 2, padding_idx=0, sparse=True)
    assert layer.weight.tolist()[0] == [0, 0]
    layer(paddle.to_tensor([[3, 0, 3]])).backward()
    assert layer.weight.grad.rows() == [3, 0, 3]
    assert layer.weight.grad.numpy().tolist() == [[1, 1], [0, 0], [1, 1]]


def test_max_norm_shortens_the_rows_that_are_read():
    table = leaf([[3.0, 4.0], [6.0, 8.0], [0.1, 0.0]])
    F.embedding(paddle.to_tensor([0, 2, 0]), table, max_norm=1.0)
    assert_allclose(table.numpy(), [[0.6, 0.8], [6, 8], [0.1, 0]], rtol=1e-6)


def test_encodings():
    labels = paddle.to_tensor([2, 0])
    assert F.one_hot(labels).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert F.one_hot(labels, 4).dtype is paddle.float32
    assert F.sequence_mask(labels, 3, "bool").tolist() == [[True, True, False], [False] * 3]


@pytest.mark.parametrize(
    ("layer", "kept", "evaluated", "shared"),
    [
        (nn.Dropout(0.25), 4 / 3, 1, ()),
        (nn.Dropout(0.25, mode="downscale_in_infer"), 1, 0.75, ()),
        (nn.Dropout(0.25, axis=[0, 2]), 4 / 3, 1, (1, 3)),
        (nn.Dropout2D(0.25), 4 / 3, 1, (2, 3)),
        (nn.Dropout2D(0.25, "NHWC"), 4 / 3, 1, (1, 2)),
    ],
)
def test_dropout(layer, kept, evaluated, shared):
    paddle.seed(0)
    x = leaf(np.ones((200, 4, 4, 4)))
    y = layer.train()(x)
    y.backward()
    values = y.numpy()
    assert_allclose(np.unique(values), [0, kept])
    assert (values == 0).mean() == pytest.approx(0.25, abs=0.05)
    assert_array_equal(values.min(shared), values.max(shared))
    assert_array_equal(x.grad.numpy(), values)
    assert_allclose(layer.eval()(x).numpy(), evaluated)


def test_dropping_everything_gives_zeros():
    assert F.dropout(paddle.to_tensor([np.inf, 1.0]), 1.0).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("constant", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")],
)
def test_pad_modes(mode, numpy_mode):
    x, margins = leaf(IMAGES + 1), [(0, 0), (3, 0), (1, 2), (0, 0)]
    y = nn.Pad2D([1, 2, 3, 0], mode, data_format="NHWC")(x)
    y.backward()
    expected = np.pad(IMAGES + 1, margins, numpy_mode)
    assert_array_equal(y.numpy(), expected)
    assert_array_equal(x.grad.numpy().ravel(), np.bincount(expected.astype(int).ravel())[1:])


@pytest.mark.parametrize(
    ("amounts", "options", "shape"),
    [
        ([1, 0], {}, [1, 4, 4, 7]),
        ([1, 0, 2, 0], {}, [1, 4, 6, 7]),
        ([1, 0, 2, 0, 3, 0], {"value": 2.0}, [1, 7, 6, 7]),
        ([1, 0, 2, 0, 0, 0, 0, 0], {}, [2, 6, 4, 6]),
        ([1, 0, 2, 0, 0, 0, 0, 0], {"pad_from_left_axis": False}, [1, 4, 6, 7]),
        ([-1, -2, 1, -1], {}, [1, 4, 4, 3]),
        ([13, 7, 0, 0], {"mode": "circular"}, [1, 4, 4, 26]),
    ],
)
def test_which_axes_are_padded(amounts, options, shape):
    assert F.pad(leaf(IMAGES), amounts, **options).shape == shape


def test_shuffles():
    x = leaf(IMAGES)
    larger = nn.PixelShuffle(2)(x)
    assert_array_equal(larger.numpy()[:, 0, 1::2, ::2], IMAGES[:, 2])
    assert_array_equal(nn.PixelUnshuffle(2)(larger).numpy(), IMAGES)
    assert_array_equal(nn.ChannelShuffle(2, "NHWC")(x).numpy(), IMAGES[..., [0, 3, 1, 4, 2, 5]])
    assert nn.Flatten()(x).shape == [1, 96]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.one_hot(paddle.to_tensor([3]), 3), IndexError, "one_hot: label 3"),
        (lambda x: F.one_hot(paddle.to_tensor([-1]), 3), IndexError, "one_hot: label -1"),
        (lambda x: F.embedding(x, leaf(TABLE)), TypeError, "integer"),
        (lambda x: nn.Embedding(3, 2, padding_idx=3), ValueError, "padding_idx"),
        (lambda x: F.pad(x, [6, 0, 0, 0], "reflect"), ValueError, "too short"),
        (lambda x: F.pad(x, [1, 0], "replicate"), ValueError, "position axis"),
        (lambda x: F.pad(x, [-4, -3]), ValueError, "crops more"),
        (lambda x: F.dropout(x, 1.5), ValueError, "between 0 and 1"),
        (lambda x: F.dropout3d(x), ValueError, "5 axes"),
        (lambda x: F.glu(x, 0), ValueError, "even size"),
        (lambda x: F.prelu(x, leaf(np.ones(3))), ValueError, "each channel"),
        (lambda x: F.pixel_shuffle(x, 3), ValueError, "divide by 9"),
        (lambda x: F.relu(IMAGES), TypeError, "expected a Tensor"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf(IMAGES))


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.ZeroPad1D(1), [0, 1, 2, 3, 0]),
        (nn.ConstantPad1D([1, 0], 7), [7, 1, 2, 3]),
        (nn.ReflectionPad1D(1), [2, 1, 2, 3, 2]),
        (nn.ReplicationPad1D(1), [1, 1, 2, 3, 3]),
        (nn.CircularPad1D(1), [3, 1, 2, 3, 1]),
    ],
)
def test_padding_layers_of_one_mode(layer, expected):
    assert layer(paddle.to_tensor([[[1, 2, 3]]])).tolist() == [[expected]]


def test_hardtanh_with_crossed_bounds_gives_the_upper_one():
    assert F.hardtanh(paddle.to_tensor([-2.0, 0.0, 2.0]), 1, -1).tolist() == [-1, -1, -1]


def test_a_fractional_length_covers_its_last_position():
    assert F.sequence_mask(paddle.to_tensor([1.5, 2.0]), 3).tolist() == [[1, 1, 0], [1, 1, 0]]


def test_the_first_of_a_tie_in_maxout_gets_the_gradient():
    x = leaf([[0.0, 1.0, 1.0]])
    F.maxout(x, 3).backward()
    assert x.grad.tolist() == [[0, 1, 0]]
    assert F.maxout(leaf([[1, np.nan, np.nan, 1]]), 2).isnan().all()


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_maxout_is_the_largest_of_each_group(groups):
    x = np.sin(IMAGES)
    expected = x.reshape(1, -1, groups, 4, 6).max(2)
    assert_array_equal(F.maxout(leaf(x), groups).numpy(), expected)
    last = F.maxout(leaf(np.moveaxis(x, 1, -1)), groups, -1)
    assert_array_equal(last.numpy(), np.moveaxis(expected, 1, -1))


@pytest.mark.parametrize("groups", [-2, 0, 3, 8])
def test_maxout_needs_whole_groups(groups):
    with pytest.raises(ValueError, match=f"does not divide by {groups}"):
        F.maxout(leaf(IMAGES), groups)


@pytest.mark.parametrize(("lower", "upper"), [(0, 0), (0, 1), (0.25, 0.25), (1, 1)])
def test_rrelus_slopes_may_reach_0_and_1(lower, upper):
    x = -paddle.ones([50])
    assert_allclose(F.rrelu(x, lower, upper, training=False).numpy(), -(lower + upper) / 2)
    assert all(lower <= -value <= upper for value in F.rrelu(x, lower, upper).tolist())


@pytest.mark.parametrize(("lower", "upper"), [(-0.1, 0.5), (0.5, 0.4), (0.5, 1.1)])
def test_rrelu_refuses_other_slopes(lower, upper):
    with pytest.raises(ValueError, match="lower <= upper"):
        F.rrelu(leaf(X), lower, upper)
