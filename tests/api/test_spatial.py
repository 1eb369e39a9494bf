"""Convolution, pooling, resizing and normalisation."""

import numpy as np
import pytest
from scipy import ndimage

import oarlock as paddle
from oarlock import nn
from oarlock._operators import OPERATORS
from oarlock.nn import functional as F


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def tensor(*shape, seed=0):
    return paddle.to_tensor(normal(*shape, seed=seed).astype("float32"))


def close(actual, expected, tolerance=1e-4):
    assert tuple(actual.shape) == np.shape(expected)
    np.testing.assert_allclose(actual.numpy(), expected, rtol=tolerance, atol=tolerance)


def ramp(axes):
    return paddle.to_tensor(np.arange(1, 6, dtype="float32").reshape([1] * (axes + 1) + [5]))


@pytest.mark.parametrize(
    ("padding", "pads"),
    [
        (1, [(1, 1), (1, 1)]),
        ([1, 2], [(1, 1), (2, 2)]),
        ([1, 0, 2, 1], [(1, 0), (2, 1)]),
        ([[0, 0], [0, 0], [1, 2], [0, 1]], [(1, 2), (0, 1)]),
        ("valid", [(0, 0), (0, 0)]),
        ("SAME", [(1, 1), (0, 1)]),
    ],
)
def test_convolution_padding_forms(padding, pads):
    x, weight, bias = tensor(2, 3, 7, 8), tensor(4, 3, 3, 3), tensor(4)
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), *pads])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    expected = np.einsum("nihwuv,oiuv->nohw", windows, weight.numpy()) + bias.numpy()[:, None, None]
    close(F.conv2d(x, weight, bias, 2, padding), expected)


@pytest.mark.parametrize(
    ("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_convolution_padding_modes(mode, numpy_mode):
    layer, x = nn.Conv2D(2, 3, 3, padding=[1, 2], padding_mode=mode), tensor(1, 2, 4, 5)
    padded = paddle.to_tensor(np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (2, 2)], numpy_mode))
    close(layer(x), F.conv2d(padded, layer.weight, layer.bias).numpy())


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_transposed_convolution_is_the_adjoint(axes):
    settings = {"stride": 2, "padding": 1, "dilation": 2, "groups": 2}
    x, weight = tensor(2, 4, *[6] * axes), tensor(6, 2, *[3] * axes)
    y = getattr(F, f"conv{axes}d")(x, weight, **settings)
    for choice in ({"output_size": 6}, {"output_padding": 1}):
        back = getattr(F, f"conv{axes}d_transpose")(y, weight, **settings, **choice)
        close((back * x).sum(), (y * y).sum().numpy())


@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_same_padding_refuses_a_dilation(kind, tmp_path):
    layer, x = kind(1, 1, 3, padding="same", dilation=2), tensor(1, 1, 5, 5)
    for run in (layer, lambda x: paddle.jit.save(layer, str(tmp_path / "net"), [x])):
        with pytest.raises(ValueError, match="Give dilation=1 for Paddle's result"):
            run(x)


@pytest.mark.parametrize("name", ["conv2d", "conv2d_transpose"])
def test_a_same_convolution_in_an_exported_model_is_undilated(name):
    x, weight = tensor(1, 1, 5, 5), tensor(1, 1, 3, 3)
    settings = {"strides": [1, 1], "paddings": [0, 0], "groups": 1, "data_format": "NCHW"}
    settings |= {"output_padding": []} if "transpose" in name else {}
    found = OPERATORS[name].body(x, weight, padding_algorithm="SAME", dilations=[2, 2], **settings)
    close(found, getattr(F, name)(x, weight, padding=1).numpy())


KERNEL = [[[[1.0, 10.0, 100.0]]]]
ON_A_RAMP = [
    (  # The dilation is along an axis where the kernel has one element.
        2,
        lambda x: F.conv2d(x, paddle.to_tensor(KERNEL), None, 1, "SAME", [2, 1]),
        [210, 321, 432, 543, 54],
    ),
    (1, lambda x: F.max_pool1d(x, 2), [2, 4]),
    (1, lambda x: F.max_pool1d(x, 2, padding="SAME"), [2, 4, 5]),
    (1, lambda x: F.max_pool1d(x, 2, return_mask=True, ceil_mode=True)[1], [1, 3, 4]),
    (1, nn.MaxPool1D(2, 2, 1, ceil_mode=True), [1, 3, 5]),
    (1, nn.AvgPool1D(3, 1, 1), [1.5, 2, 3, 4, 4.5]),
    (1, nn.AvgPool1D(3, 1, 1, exclusive=False), [1, 2, 3, 4, 3]),
    (1, nn.AvgPool1D(2, exclusive=False, ceil_mode=True), [1.5, 3.5, 5]),
    (1, nn.AvgPool1D(7), [3]),
    (2, nn.AvgPool2D([1, 3], [1, 2], [0, 1], divisor_override=2), [1.5, 4.5, 4.5]),
    (3, nn.MaxPool3D([1, 1, 3], 1), [3, 4, 5]),
    (1, nn.AdaptiveAvgPool1D(3), [1.5, 3, 4.5]),
    (2, nn.AdaptiveAvgPool2D(1), [3]),
    (2, nn.AdaptiveMaxPool2D([None, 2]), [3, 5]),
    (2, nn.Upsample(scale_factor=[1, 1.5]), [1, 1, 2, 3, 3, 4, 5]),
    (2, lambda x: F.interpolate(x.astype("int64"), [1, 3]), [1, 2, 4]),
    (1, nn.Upsample(3, mode="area"), [1.5, 3, 4.5]),
    (1, nn.Upsample(None, 1.5, "linear"), [1, 1.5, 2.167, 2.833, 3.5, 4.167, 4.833]),
    (1, nn.Upsample(None, 1.5, "linear", align_mode=1), [1, 1.667, 2.333, 3, 3.667, 4.333, 5]),
    (2, nn.Upsample([1, 1], mode="bilinear"), [3]),
    (2, nn.UpsamplingBilinear2D([1, 3]), [1, 3, 5]),
    (2, nn.Upsample([1, 7], mode="bicubic"), [0.921, 1.475, 2.329, 3, 3.671, 4.525, 5.079]),
    (2, lambda x: F.interpolate(x, [1, 3], mode="bilinear", antialias=True), [1.429, 3, 4.571]),
    (2, lambda x: F.interpolate(x, [1, 3], mode="bicubic", antialias=True), [1.354, 3, 4.646]),
    (1, lambda x: F.local_response_norm(x, 1, 1.0, 1.0), [1 / 2, 2 / 5, 3 / 10, 4 / 17, 5 / 26]),
    (1, lambda x: F.rms_norm(x, [5])[0], np.arange(1, 6) / 11**0.5),
]


@pytest.mark.parametrize(("axes", "function", "expected"), ON_A_RAMP)
def test_values_on_a_ramp(axes, function, expected):
    close(function(ramp(axes)), np.reshape(expected, [1] * (axes + 1) + [-1]), 1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda **layout: nn.Conv2D(4, 6, 3, 2, 1, groups=2, **layout),
        lambda **layout: nn.Conv2DTranspose(4, 3, 3, 2, **layout),
        lambda **layout: nn.MaxPool2D(2, **layout),
        lambda **layout: nn.AvgPool2D(3, 2, 1, **layout),
        lambda **layout: nn.AdaptiveAvgPool2D(2, **layout),
        lambda **layout: nn.Upsample(scale_factor=2, mode="bicubic", **layout),
        lambda **layout: nn.BatchNorm2D(4, **layout),
        lambda **layout: nn.GroupNorm(2, 4, **layout),
        lambda **layout: nn.InstanceNorm2D(4, **layout),
        lambda **layout: nn.LocalResponseNorm(3, 1.0, **layout),
    ],
)
def test_channels_last_and_empty_batches(make):
    first, last, x = make(), make(data_format="NHWC"), tensor(2, 4, 5, 6)
    last.set_state_dict(first.state_dict())
    expected = first(x).numpy()
    close(last(x.transpose([0, 2, 3, 1])), expected.transpose(0, 2, 3, 1))
    assert first(x[:0]).shape == [0, *expected.shape[1:]]


def test_second_derivative_through_upsampling():
    x = paddle.to_tensor(normal(1, 1, 2, 2), stop_gradient=False)
    (slope,) = paddle.grad((F.interpolate(x, scale_factor=2) ** 2).sum(), x, create_graph=True)
    (slope * slope).sum().backward()
    close(x.grad, 128 * x.numpy())


@pytest.mark.parametrize("align_corners", [True, False])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_sampling_on_a_mirroring_grid(mode, align_corners):
    x = tensor(1, 2, 3, 4)
    grid = F.affine_grid(paddle.to_tensor([[[-1.0, 0, 0], [0, 1, 0]]]), x.shape, align_corners)
    close(F.grid_sample(x, grid, mode, align_corners=align_corners), x.numpy()[..., ::-1])


@pytest.mark.parametrize(
    ("padding_mode", "expected"),
    [("zeros", [0.5, 0]), ("border", [1, 5]), ("reflection", [1.5, 3])],
)
def test_sampling_outside_the_input(padding_mode, expected):
    grid = paddle.to_tensor([[[[-1.25, 0], [2, 0]]]])
    close(F.grid_sample(ramp(2), grid, padding_mode=padding_mode), [[[expected]]])


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("make", "grouping", "axes", "parameter_shape"),
    [
        (lambda: nn.BatchNorm2D(4), (2, 4, 15), (0, 2), (4, 1, 1)),
        (lambda: nn.BatchNorm(4), (2, 4, 15), (0, 2), (4, 1, 1)),
        (lambda: nn.InstanceNorm2D(4), (2, 4, 15), 2, (4, 1, 1)),
        (lambda: nn.GroupNorm(2, 4), (2, 2, 30), 2, (4, 1, 1)),
        (lambda: nn.LayerNorm([3, 5]), (2, 4, 15), 2, (3, 5)),
    ],
)
def test_normalisation(make, grouping, axes, parameter_shape):
    layer, x = make(), tensor(2, 4, 3, 5)
    weight, bias = normal(2, *parameter_shape, seed=1).astype("float32")
    for parameter, values in zip(layer.parameters(), (weight, bias)):
        parameter.set_value(values.ravel())
    expected = standardized(x.numpy().reshape(grouping), axes).reshape(2, 4, 3, 5)
    close(layer(x), expected * weight + bias)


def test_batch_norm_tracks_statistics_and_then_uses_them():
    layer, x = nn.BatchNorm1D(3, momentum=0.75), tensor(8, 3)
    assert list(layer.state_dict()) == ["weight", "bias", "_mean", "_variance"]
    layer(x)
    centre, variance = 0.25 * x.numpy().mean(0), 0.75 + 0.25 * x.numpy().var(0)
    close(layer.eval()(x), (x.numpy() - centre) / np.sqrt(variance + 1e-5))
    close(layer.train()(x[:1]), x.numpy()[:1])
    close(layer._mean, centre)
    close(layer._variance, variance)


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_keeps_float32_statistics_for_float16(training):
    layer, x = nn.BatchNorm2D(3).train(training), tensor(2, 3, 4, 4)
    result = layer(x.astype("float16"))
    assert (result.dtype, layer._mean.dtype) == (paddle.float16, paddle.float32)
    close(result, layer(x).numpy(), 1e-2)


def test_conversion_to_sync_batch_norm_shares_parameters():
    model = nn.Sequential(nn.Conv2D(1, 2, 1), nn.Sequential(nn.BatchNorm2D(2)))
    before = model.state_dict()
    model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert type(model[1][0]) is nn.SyncBatchNorm
    assert {k: id(v) for k, v in model.state_dict().items()} == {
        k: id(v) for k, v in before.items()
    }


def test_dtype_argument():
    layers = [nn.Conv1D(1, 1, 1, dtype="float64"), nn.LayerNorm(2, dtype="float64")]
    assert {each.dtype for layer in layers for each in layer.parameters()} == {paddle.float64}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.conv2d(x[0], tensor(1, 2, 1, 1)), "conv2d: the input must have 4 axes"),
        (lambda x: F.conv2d(x, tensor(1, 3, 1, 1)), "3 channels"),
        (lambda x: F.conv2d(x, tensor(1, 2, 1, 1), padding=[1, 2, 3]), "padding must be"),
        (lambda x: F.conv2d(x, tensor(1, 2, 1, 1), padding=[[1, 1]] * 4), "padding must be"),
        (lambda x: F.conv2d(x, tensor(1, 2, 1, 1), data_format="NCL"), "data_format"),
        (lambda x: F.conv2d_transpose(x, tensor(2, 1, 1, 1), output_size=9), "output size"),
        (lambda x: nn.Conv2D(3, 4, 1, groups=2), "multiples of groups"),
        (lambda x: F.max_pool2d(x, 2, 0), "stride must be"),
        (lambda x: F.max_pool2d(x, 9, 1), "do not fit"),
        (lambda x: F.avg_pool2d(x, 2, padding=2), "do not fit"),
        (lambda x: F.interpolate(x), "either size or scale_factor"),
        (lambda x: F.interpolate(x, 2, mode="trilinear"), "needs 5 axes"),
        (lambda x: F.interpolate(x, 2, align_corners=True), "align_corners"),
        (lambda x: F.grid_sample(x, x), "needs a grid"),
        (lambda x: nn.BatchNorm2D(3)(x), r"must have shape \[2\]"),
        (lambda x: nn.BatchNorm1D(2)(x), "2 or 3 axes"),
        (lambda x: F.layer_norm(x, 3), "must end in"),
        (lambda x: F.group_norm(x, 3), "3 equal groups"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(tensor(1, 2, 4, 4))


def test_pooling_settings_change_under_paddles_names():
    mean, norm, x = nn.AvgPool2D(1), nn.LPPool2D(2, 1), paddle.ones([1, 1, 2, 2])
    mean.ksize, mean.divisor, norm.ksize = 2, 8, 2
    assert (mean(x).item(), norm(x).item()) == (0.5, 2)


def test_group_norm_freezes_a_parameter_without_a_learning_rate():
    layer = nn.GroupNorm(1, 2, weight_attr=paddle.ParamAttr(learning_rate=0.0))
    assert [each.trainable for each in layer.parameters()] == [False, True]


def test_instance_norm_updates_the_running_statistics_that_it_is_given():
    x, running = tensor(2, 3, 5), [paddle.ones([3]), paddle.ones([3])]
    x.stop_gradient = False
    close(F.instance_norm(x, *running, momentum=0.75), F.instance_norm(x).numpy())
    for found, new in zip(running, (x.numpy().mean(2), x.numpy().var(2))):
        close(found, 0.75 + 0.25 * new.mean(0))
        assert found.stop_gradient


def test_batch_norm_passes_a_lone_value_through():
    layer, x = nn.BatchNorm2D(2, bias_attr=nn.initializer.Constant(3)), tensor(1, 2, 1, 1)
    result = layer(x)
    result.sum().backward()
    close(result, x.numpy())
    for zeros in (layer.weight.grad, layer.bias.grad, layer._mean):
        close(zeros, [0, 0])


@pytest.mark.parametrize(
    ("padding_mode", "align_corners", "mode"),
    [
        ("reflection", True, "mirror"),
        ("reflection", False, "reflect"),
        *[("border", aligned, "nearest") for aligned in (True, False)],
        *[("zeros", aligned, "grid-constant") for aligned in (True, False)],
    ],
)
def test_sampling_far_outside_the_input_is_scipys(padding_mode, align_corners, mode):
    image, grid = normal(4, 5), 3 * normal(1, 10, 20, 2)
    sides = np.array([5, 4])
    places = (grid[0] * (sides - align_corners) + sides - 1) / 2
    expected = ndimage.map_coordinates(image, places.T[::-1], order=1, mode=mode).T
    x, grid = paddle.to_tensor(image[None, None]), paddle.to_tensor(grid)
    close(F.grid_sample(x, grid, "bilinear", padding_mode, align_corners)[0, 0], expected)


@pytest.mark.parametrize("power", [1, 2, 3.5, np.inf])
def test_power_pooling_is_the_norm_of_each_window(power):
    x = np.abs(normal(2, 3, 2, 6))
    rows = np.linalg.norm(x[:, :, 0].reshape(2, 3, 3, 2), power, -1)
    close(F.lp_pool1d(paddle.to_tensor(x[:, :, 0]), power, 2), rows)
    squares = x.reshape(2, 3, 2, 3, 2).swapaxes(2, 3).reshape(2, 3, 1, 3, 4)
    close(F.lp_pool2d(paddle.to_tensor(x), power, 2), np.linalg.norm(squares, power, -1))


def test_power_pooling_needs_a_power():
    with pytest.raises(ValueError, match="norm_type must not be 0"):
        F.lp_pool1d(ramp(1), 0, 2)


def test_a_subclass_reads_an_adaptive_pools_settings_under_paddles_names():
    pool = paddle.nn.AdaptiveAvgPool2D(1, name="mean")
    assert (pool._output_size, pool._data_format, pool._name) == (1, "NCHW", "mean")
