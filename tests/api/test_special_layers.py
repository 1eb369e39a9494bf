"""Blocks, unpooling, rarer dropouts, decoding, quantised weights and deep import paths."""

import importlib
import itertools
import pickle
import pkgutil

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax
from slopes import check, draw

import oarlock as paddle
from oarlock import nn
from oarlock.nn import functional as F
from oarlock.nn import quant

T = paddle.to_tensor
IMAGES = draw(2, 3, 4, 6)


def blocks(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 2), (0, 1)])
    windows = sliding_window_view(padded, (2, 5), (2, 3))[:, :, ::2, :, :, ::2]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(2, 18, -1)


def squares(x):
    return x.reshape(2, 3, 2, 2, 3, 2)


def only_peaks(x):
    return (squares(x) * (squares(x) == squares(x).max((3, 5), keepdims=True))).reshape(x.shape)


def shifted(x):
    result = x * np.array([0, 0, 1])[:, None, None]
    result[1, 0], result[0, 1] = x[0, 0], x[1, 1]
    return result


CASES = {
    "unfold": (nn.Unfold([2, 3], [1, 2], [1, 0, 2, 1], [2, 1]), blocks, IMAGES),
    "fold": (
        lambda x: nn.Fold([4, 6], [3, 1])(F.unfold(x, [3, 1])),
        lambda x: x * np.array([1, 2, 2, 1])[:, None],
        IMAGES,
    ),
    "unpool": (
        lambda x: nn.MaxUnPool2D(2)(*F.max_pool2d(x, 2, return_mask=True)),
        only_peaks,
        IMAGES,
    ),
    "lp": (nn.LPPool2D(4, 2), lambda x: (squares(x) ** 4).sum((3, 5)) ** 0.25, IMAGES),
    "lp inf": (nn.LPPool2D(np.inf, 2), lambda x: squares(x).max((3, 5)), IMAGES),
    "fractional": (
        nn.FractionalMaxPool2D([1, 4], random_u=0.3),
        lambda x: np.maximum.reduceat(x, [0, 3, 5, 8], 3),
        draw(1, 2, 1, 11),
    ),
    "shift": (lambda x: F.temporal_shift(x, 2, 0.4), shifted, IMAGES),
    "bilinear": (
        F.bilinear,
        lambda a, b, w, c: np.einsum("ni,oij,nj->no", a, w, b) + c,
        *(draw(2, 3), draw(2, 4), draw(5, 3, 4), draw(1, 5)),
    ),
    "softmax2d": (nn.Softmax2D(), lambda x: softmax(x, 1), IMAGES),
    "rrelu": (nn.RReLU(0.1, 0.5).eval(), lambda x: np.maximum(x, 0.3 * x), IMAGES),
    "spectral": (
        lambda x: nn.SpectralNorm([3, 4], 1, 200, dtype=x.dtype)(x),
        lambda x: x / np.linalg.norm(x, 2),
        draw(3, 4),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    paddle.seed(0)
    check(*CASES[name])


def test_unpooling_takes_a_size_and_checks_its_indices():
    x, layer = T([[[1.0, 2.0]]]), pickle.loads(pickle.dumps(nn.MaxUnPool1D(2)))
    assert layer(x, T([[[1, 4]]]), [1, 1, 5]).tolist() == [[[0, 1, 0, 0, 2]]]
    with pytest.raises(IndexError, match="index 4 is out of range"):
        layer(x, T([[[1, 4]]]))


def test_a_window_of_zeros_has_a_finite_gradient():
    x = paddle.zeros([1, 1, 2], requires_grad=True)
    assert paddle.grad(F.lp_pool1d(x, 2, 2), x)[0].tolist() == [[[0, 0]]]


@pytest.mark.parametrize("channels", [1, 3, 9])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_grid_sample_kernels_agree_with_float64(mode, channels):
    grid, found = np.round(draw(2, 40, 40, 2) * 4) / 4, []  # With ties, and points outside.
    for dtype in ("float32", "float64"):
        x = T(draw(2, channels, 5, 9), dtype, stop_gradient=False)
        y = F.grid_sample(x, T(grid, dtype), mode)
        found.append([y.numpy(), paddle.grad(y, x, T(draw(*y.shape), dtype))[0].numpy()])
    for narrow, wide in zip(*found):
        assert_allclose(narrow, wide, atol=1e-4)


def test_grid_sample_reads_zeros_wherever_a_point_is_not_inside():
    x, grid = paddle.full([1, 1, 2, 2], np.inf), T([[[[np.nan, 0], [1e30, 0], [0, -np.inf]]]])
    assert F.grid_sample(x, grid).tolist() == [[[[0, 0, 0]]]]


@pytest.mark.parametrize("layer", [nn.AlphaDropout(0.3), nn.FeatureAlphaDropout(0.3)])
def test_alpha_dropout_keeps_mean_and_variance(layer):
    paddle.seed(0)
    x = T(draw(100, 100, 2))
    y = layer.train()(x).numpy()
    dropped = y == np.median(np.sort(y.ravel())[3000:4000])
    assert_allclose([y.mean(), y.std(), dropped.mean()], [0, 1, 0.3], atol=0.03)
    assert (dropped[..., 0] == dropped[..., 1]).all() == isinstance(layer, nn.FeatureAlphaDropout)
    assert layer.eval()(x) is x


def test_random_slopes_and_channels():
    paddle.seed(0)
    slopes = -nn.RReLU(0.2, 0.4)(-paddle.ones([999])).numpy()
    assert_allclose([slopes.min(), slopes.mean(), slopes.max()], [0.2, 0.3, 0.4], atol=0.01)
    assert set(F.dropout1d(paddle.ones([9, 9, 4])).sum(2).flatten().tolist()) == {0, 8}


def test_a_wide_beam_finds_the_likeliest_sequence():
    table = log_softmax(draw(3, 3, 3) - [2, 0, 0], 2)  # By the last two tokens; 0 is the end.

    def cell(token, before):
        return T(table)[before, token], token

    def score(path):
        full = (1, 1, *path[: path.index(0) + 1 if 0 in path else 3])
        return sum(table[full[i : i + 3]] for i in range(len(full) - 2))

    decoder = nn.BeamSearchDecoder(cell, 1, 0, 9)
    ids, states, lengths = nn.dynamic_decode(decoder, T([1]), 2, return_length=True)
    paths = [tuple(path) for path in ids.numpy()[0].T]
    assert score(paths[0]) == max(map(score, itertools.product(range(3), repeat=3)))
    assert_allclose(states.log_probs.numpy()[0], list(map(score, paths)), atol=1e-6)
    assert lengths.tolist() == [[path.index(0) + 1 if 0 in path else 3 for path in paths]]


def test_finished_sequences_can_keep_their_states():
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return None, inits, inits == 0

        def step(self, time, inputs, states):
            return states, states - 1, None, states == 1

    results = nn.dynamic_decode(Countdown(), T([1, 3]), impute_finished=True, return_length=True)
    assert [x.tolist() for x in results] == [[[1, 0, 0], [3, 2, 1]], [0, 0], [1, 3]]


def test_the_bilinear_initializer_interpolates():
    attr = paddle.ParamAttr(initializer=nn.initializer.Bilinear())
    layer, x = nn.Conv2DTranspose(1, 1, 4, 2, 1, weight_attr=attr), T(IMAGES[:, :1], "float32")
    expected = F.interpolate(x, scale_factor=2, mode="bilinear")
    assert_allclose(layer(x).numpy()[..., 1:-1, 1:-1], expected.numpy()[..., 1:-1, 1:-1], atol=1e-6)


@pytest.mark.parametrize(
    ("fill", "mean", "std"),
    [
        (nn.init.ones_, 1, 0),
        (nn.init.uniform_, 0.5, 12**-0.5),
        (lambda x: nn.init.normal_(x, 2, 0.5), 2, 0.5),
        (nn.init.kaiming_uniform_, 0, 0.2),
        (lambda x: nn.init.kaiming_normal_(x, mode="fan_out"), 0, 0.1),
        (lambda x: nn.init.xavier_normal_(x, 5), 0, 0.2**0.5),
        (nn.init.eye_, 0.005, 0.07),
    ],
)
def test_initializers_as_functions(fill, mean, std):
    paddle.seed(0)
    x = paddle.zeros([50, 200])
    assert fill(x) is x
    assert_allclose([x.numpy().mean(), x.numpy().std()], [mean, std], atol=0.015)


@pytest.mark.parametrize("group", [-1, 64])
@pytest.mark.parametrize(("bits", "levels"), [("int8", 127), ("int4", 7)])
def test_quantised_weights_are_within_half_a_level(bits, levels, group):
    weight, x, algo = draw(128, 8), draw(2, 128), f"weight_only_{bits}"
    packed, scale = quant.weight_quantize(T(weight, "float32"), algo, group_size=group)
    restored = quant.weight_dequantize(packed, scale, algo, "float32", group).numpy()
    assert abs(restored - weight).max() <= abs(weight).max() / levels / 2
    result = quant.weight_only_linear(T(x), packed, None, scale, bits, group_size=group)
    assert_allclose(result.numpy(), x @ restored, atol=1e-5)
    with pytest.raises(ValueError, match="weight_only_linear: the weight takes"):
        quant.weight_only_linear(T(x[:, :9]), packed, None, scale, bits, group_size=group)


def test_quantised_weights_have_paddles_layout():
    weight = np.outer(np.r_[np.arange(63), 127], [1, -1]).astype("float32")
    codes = quant.weight_quantize(T(weight))[0].numpy().view("uint8").astype(int) - 128
    assert_array_equal(codes[:, :5], [[0, 8, 1, 9, 2], [0, -8, -1, -9, -2]])


def test_outliers_do_not_coarsen_an_int8_product():
    weight, x = draw(16, 4), draw(3, 16)
    x[0, 5] = 1000
    packed, scale = quant.weight_quantize(T(weight, "float32"), "llm.int8")
    exact = x @ (packed.numpy().T * scale.numpy())
    assert_allclose(quant.llm_int8_linear(T(x), packed, None, scale).numpy(), exact, atol=0.1)


@pytest.mark.parametrize("package", ["nn", "optimizer", "io", "autograd", "incubate"])
def test_inner_modules_hold_the_very_same_classes(package):
    root = getattr(paddle, package)
    for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(value, type) and "._" not in module.name and "init" not in module.name:
                assert getattr(root, name, value) is value


def test_private_names_that_libraries_import():
    importlib.import_module("paddle.nn.layer")
    assert isinstance(nn.BatchNorm2D(1), nn.layer.norm._BatchNormBase)
    assert isinstance(nn.Conv1DTranspose(1, 1, 1), nn.layer.conv._ConvNd)
    mask = nn.layer.transformer._convert_attention_mask(T([True, False]), "float32")
    assert mask.tolist() == [0, -1e9]
    assert nn.clip._squared_l2_norm(T([3.0, 4.0])).tolist() == [25]
    assert F.loss.cross_entropy is F.cross_entropy


def test_an_embedding_applies_its_settings_to_a_given_table():
    table = T([[1.0, 2], [3, 4]])
    assert nn.Embedding(2, 2, _weight=table, dtype="float64").weight.dtype == paddle.float64
    attr = paddle.ParamAttr("table", learning_rate=0.5, trainable=False)
    weight = nn.Embedding(2, 2, _weight=table, weight_attr=attr).weight
    assert (weight.name, weight.optimize_attr["learning_rate"]) == ("table", 0.5)
    assert (weight.tolist(), weight.trainable) == (table.tolist(), False)
    assert nn.Embedding(2, 2, _weight=weight, dtype="float32").weight is weight
    with pytest.raises(ValueError, match="shared as it is"):
        nn.Embedding(2, 2, _weight=weight, dtype="float64")
    with pytest.raises(ValueError, match="cannot choose the values"):
        nn.Embedding(2, 2, _weight=table, weight_attr=nn.initializer.Normal())
