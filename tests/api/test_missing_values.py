"""One NaN spoils exactly the outputs that depend on it."""

import numpy as np
import pytest

import oarlock as paddle

F = paddle.nn.functional


def conv(outputs, size, function=F.conv2d, **settings):
    shape = [outputs, 32 // settings.get("groups", 1), size, size]
    return lambda x: function(x, paddle.ones(shape), **settings)


LINEAR = {
    "Winograd": conv(32, 3, padding=1),
    "strided": conv(16, 3, stride=2),
    "dilated": conv(16, 3, dilation=2, padding=2),
    "pointwise": conv(19, 1),
    "depthwise": conv(32, 5, groups=32, padding=2),
    "grouped": conv(8, 3, groups=4),
    "transposed": conv(32, 3, F.conv2d_transpose, stride=2),
    "average pooling": lambda x: F.avg_pool2d(x, 3, 2, 1),
    "adaptive pooling": lambda x: F.adaptive_avg_pool2d(x, 5),
    "nearest": lambda x: F.interpolate(x, scale_factor=2),
    "bilinear": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "bicubic": lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
    "unfold": lambda x: F.unfold(x, 3),
    "cumsum": lambda x: x.cumsum(2),
    "tril": paddle.tril,
}


@pytest.mark.parametrize("function", LINEAR.values(), ids=LINEAR)
def test_a_nan_stays_in_its_window(function):
    impulse = np.zeros((4, 32, 16, 16), "f")
    impulse[1, 3, 6, 9] = 1
    reached = np.abs(function(paddle.to_tensor(impulse)).numpy()) > 1e-5
    found = function(paddle.to_tensor(np.where(impulse, np.nan, impulse + 1))).numpy()
    np.testing.assert_array_equal(np.isnan(found), reached)
