"""Every kind of sum accumulates widely: its result is the true one, rounded about once."""

import contextlib

import numpy as np
import pytest

import oarlock as paddle
from oarlock._core.state import using
from oarlock._ir.reference import REFERENCE

F = paddle.nn.functional


def zeros(x, *shape):
    return paddle.zeros(shape, x.dtype)


def rows(x):
    return paddle.zeros([len(x)], "int64")


def gradient(function, x, *shape):
    source = zeros(x, *shape)
    source.stop_gradient = False
    result = function(source)
    return paddle.grad(result, source, x.reshape(result.shape))[0]


def along(x, how):
    return paddle.put_along_axis(zeros(x, 2), rows(x), x, 0, how, include_self=False)


def column(x):
    return x[:, None].tile([1, 9])


def depthwise_gradient(x):
    images = paddle.ones([1, 2, len(x) // 64, 64], x.dtype)
    return gradient(lambda w: F.conv2d(images, w, groups=2), x.tile([2]), 2, 1, 1, 1)


SUMS = {  # The largest element of each result is the sum of `x`.
    "sum": lambda x: x.sum(),
    "sum of columns": lambda x: column(x).sum(0),
    "nansum": lambda x: column(x).nansum(0),
    "mean": lambda x: column(x).mean(0).astype("float64") * len(x),
    "cumsum": lambda x: x.cumsum(),
    "cumsum of columns": lambda x: column(x)[:, :2].cumsum(0),
    "logcumsumexp": lambda x: (x * 0).logcumsumexp().astype("float64").exp() * x[0].item(),
    "norm": lambda x: paddle.linalg.vector_norm(column(x), 1, 0),
    "dot": lambda x: paddle.dot(x, paddle.ones_like(x)),
    "trapezoid": lambda x: paddle.trapezoid(paddle.concat([x, x[:1]])),
    "cumulative_trapezoid": lambda x: paddle.cumulative_trapezoid(paddle.concat([x, x[:1]])),
    "index_add": lambda x: paddle.index_add(zeros(x, 2, 9), rows(x), 0, column(x)),
    "index_add_": lambda x: zeros(x, 9, 2).index_add_(rows(x), 1, column(x).T),
    "index_add to a large table": lambda x: paddle.index_add(zeros(x, len(x) + 1), rows(x), 0, x),
    "index_put": lambda x: paddle.index_put(zeros(x, 2), (rows(x),), x, accumulate=True),
    "scatter": lambda x: paddle.scatter(zeros(x, 2, 9), rows(x), column(x), overwrite=False),
    "scatter_nd": lambda x: paddle.scatter_nd(rows(x)[:, None], x, [2]),
    "put_along_axis": lambda x: along(x, "add"),
    "its mean": lambda x: along(x, "mean").astype("float64") * len(x),
    "bincount": lambda x: paddle.bincount(rows(x), x.astype("float32")),
    "histogram": lambda x: paddle.histogram(x.astype("float32"), 2, weight=x.astype("float32")),
    "gather's gradient": lambda x: gradient(lambda t: paddle.gather(t, rows(x)), x, 2),
    "embedding's gradient": lambda x: gradient(lambda t: F.embedding(rows(x), t), x, 2, 1),
    "expand's gradient": lambda x: gradient(lambda t: t.expand([len(x), 1]), x, 1),
    "repeats' gradient": lambda x: gradient(lambda t: t.repeat_interleave(len(x)), x, 1),
    "grid_sample's gradient": lambda x: gradient(
        lambda t: F.grid_sample(t, zeros(x, 1, len(x) // 64, 64, 2)), x, 1, 1, 3, 3
    ),
    "depthwise": depthwise_gradient,
    "average pooling": lambda x: F.adaptive_avg_pool1d(x[None, None], 1).astype("float64") * len(x),
    "pooling to two places": lambda x: (
        F.adaptive_avg_pool1d(x[None, None, 1:], 2).astype("float64") * len(x)
    ),
    "resizing's gradient": lambda x: gradient(
        lambda t: F.interpolate(t, (len(x) // 64, 64)), x, 1, 1, 1, 1
    ),
}
# Plain additions would stop at 256 and 2,048 terms, and be 0.1% off in float32.
CASES = {"bfloat16": (4096, 1e-2), "float16": (8192, 2e-3), "float32": (1 << 18, 2e-5)}


@contextlib.contextmanager
def running_on(place):
    if place == "xla:cpu":
        pytest.importorskip("jax")
    with using(REFERENCE) if place == "numpy" else paddle.device.device_guard(place):
        yield


@pytest.mark.parametrize("place", ["cpu", "numpy", "xla:cpu"])
@pytest.mark.parametrize("dtype", CASES)
@pytest.mark.parametrize("name", SUMS)
@pytest.mark.sampled(2)
def test_a_long_sum(name, dtype, place):
    count, tolerance = CASES[dtype]
    with running_on(place):
        x = paddle.full([count], 0.1, dtype)
        found = SUMS[name](x).astype("float64").max().item()
        tolerance *= 4 if name == "logcumsumexp" else 1  # It is rounded as a logarithm.
        assert found == pytest.approx(count * x[0].item(), tolerance)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("width", [1, 19])
def test_common_and_rare_rows_side_by_side(dtype, width):
    rng = np.random.default_rng(0)
    index = np.minimum(rng.zipf(1.3, 20_000), 2999)
    table, values = (paddle.randn([n, width]).astype(dtype) for n in (3000, len(index)))
    expected = table.astype("float64").numpy()
    np.add.at(expected, index, values.astype("float64").numpy())
    found = paddle.index_add(table, paddle.to_tensor(index), 0, values).astype("float64")
    np.testing.assert_allclose(found.numpy(), expected, 1e-6 if dtype == "float32" else 5e-3, 5e-5)


USES = {
    "whole": lambda x, i: x,
    "slices": lambda x, i: x[:1],
    "both": lambda x, i: x[:1] if i % 2 else x,
}


@pytest.mark.parametrize("uses", USES)
def test_the_gradient_of_a_value_with_many_uses(uses):
    x = paddle.zeros([2], "bfloat16")
    x.stop_gradient = False
    paddle.concat([USES[uses](x, i) for i in range(512)]).sum().backward()
    assert (x.grad.dtype, x.grad[0].item()) == (paddle.bfloat16, 512)


def test_the_gradient_of_a_weight_that_is_cast_once_for_many_steps():
    layer, x = paddle.nn.Linear(1, 1), paddle.ones([1, 1])
    with paddle.amp.auto_cast(dtype="bfloat16"):
        steps = [layer(x) for _ in range(512)]
    paddle.concat(steps).sum().backward()
    assert layer.weight.grad.item() == layer.bias.grad.item() == 512


def tied_by_index(x):
    values = paddle.zeros_like(x)
    values.stop_gradient = False
    return paddle.grad(along(values, "amax") * 1024, values)[0].astype("float32") * len(x) / 1024


QUOTIENTS = {  # Each is 1, though its count is beyond float16.
    "mean by index": lambda x: along(x, "mean"),
    "segment_mean": lambda x: paddle.incubate.segment_mean(x, rows(x)),
    "mean of messages": lambda x: paddle.geometric.send_u_recv(x, rows(x), rows(x), "mean"),
    "cov": lambda x: paddle.linalg.cov(paddle.concat([x, -x])),
    "corrcoef": lambda x: paddle.linalg.corrcoef(paddle.concat([x, -x])),
    "ties of amax": lambda x: gradient(paddle.amax, x[0], len(x)).astype("float32") * len(x),
    "ties by index": tied_by_index,
}


@pytest.mark.parametrize("name", QUOTIENTS)
def test_a_count_does_not_overflow(name):
    found = QUOTIENTS[name](paddle.ones([1 << 17], "float16"))
    assert found.max().item() == pytest.approx(1, 1e-3)
