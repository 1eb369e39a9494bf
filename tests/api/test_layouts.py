"""Results are contiguous, and share memory, where Paddle's do. `view` and writes depend on it."""

import pytest

import oarlock as paddle
from oarlock import nn

F = nn.functional


def square(x):
    return x @ x.mT + paddle.eye(4)


def gradient(x):
    x = x.detach()
    x.stop_gradient = False
    (x.T * 2).sum().backward()
    return x.grad, *paddle.grad(x.T * x.T, x)


OWN = {  # Each is given a tensor of shape [2, 4, 4].
    "projected LSTM": lambda x: nn.LSTM(4, 3, proj_size=2)(x)[0],
    "RNN": lambda x: nn.RNN(nn.GRUCell(4, 3))(x),
    "states": lambda x: nn.LSTM(4, 3)(x)[1],
    "attention": lambda x: F.scaled_dot_product_attention(*[x.reshape([2, 4, 2, 2])] * 3),
    "einsum": lambda x: (paddle.einsum("bij->bji", x), paddle.einsum("bij,bjk->kib", x, x)),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x[None], 2, "NHWC"),
    "pooling": lambda x: F.max_pool2d(x[None], 2, data_format="NHWC"),
    "convolution": lambda x: F.conv2d(x[None], paddle.ones([3, 4, 1, 1]), data_format="NHWC"),
    "interpolate": lambda x: F.interpolate(x[None], [2, 4], data_format="NHWC"),
    "pad": lambda x: F.pad(x[None], [0, 0, 0, 0]),
    "svd": lambda x: paddle.linalg.svd(x),
    "eigh": lambda x: paddle.linalg.eigh(square(x)),
    "cholesky": lambda x: paddle.linalg.cholesky(square(x), upper=True),
    "fft": lambda x: paddle.fft.rfft(x, axis=1),
    "topk": lambda x: paddle.topk(x, 2, axis=1),
    "split": lambda x: paddle.split(x, 2, axis=1),
    "expand": lambda x: x.expand([3, 2, 4, 4]),
    "indexing": lambda x: x[:, [0, 1]],
    "to a named dtype": lambda x: x.T.to("float32"),
    "alpha_dropout of nothing": lambda x: F.alpha_dropout(x, 0.0),
    "gradients": gradient,
}
SHARED = {  # Whether the result is contiguous.
    "to a dtype": (lambda x: x.to(paddle.float32), True),
    "alpha_dropout in evaluation": (lambda x: F.alpha_dropout(x, training=False), True),
    "moveaxis": (lambda x: x.moveaxis(0, 2), False),
    "unbind": (lambda x: x.unbind(1)[0], False),
    "diagonal": (lambda x: x.diagonal(0, 1, 2), False),
    "crop": (lambda x: paddle.vision.transforms.crop(x[:1], 1, 1, 2, 2), False),
}


def source():
    paddle.seed(0)
    return paddle.rand([2, 4, 4])


@pytest.mark.parametrize("name", OWN)
def test_a_result_is_contiguous_and_its_own(name):
    x = source()
    results = OWN[name](x)
    for result in [results] if isinstance(results, paddle.Tensor) else results:
        result.detach().view([-1])[:] = 7
        assert (result == 7).all()
    assert (x == source()).all()


@pytest.mark.parametrize("name", SHARED)
def test_a_result_shows_its_argument(name):
    x, (function, is_contiguous) = source(), SHARED[name]
    result = function(x)
    result[...] = 7
    assert result.is_contiguous() == is_contiguous
    assert (x == 7).sum() == result.size


def turned(x):
    return (x * 2).transpose([0, 2, 1])


@pytest.mark.parametrize("way", ["deferred", "traced", "loaded"])
def test_the_result_of_a_graph_is_contiguous(way, tmp_path):
    x, function = source(), paddle.jit.to_static(turned, full_graph=way != "deferred")
    if way == "loaded":
        paddle.jit.save(function, tmp_path / "model", [x])
        function = paddle.jit.load(tmp_path / "model")
    x.stop_gradient = False
    for _ in range(4):
        result = function(x)
        assert (result.view([-1]) == turned(x).flatten()).all()
        result.view([-1])[1] = 0
        (grad,) = paddle.grad(result, x)
        assert (result[0, 0, 1], grad[0, 1, 0], grad.sum()) == (0, 0, 62)


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_converted_view_of_an_argument_keeps_its_history(full_graph):
    x, function = source(), paddle.jit.to_static(lambda y: y.T, full_graph=full_graph)
    x.stop_gradient = False
    for _ in range(4):
        y = x * 1
        function(y)[0] = 0
        assert paddle.grad(y, x)[0].sum() == 24
