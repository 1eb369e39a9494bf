"""Windows and reinterpretations are views, wherever and however the code runs."""

import numpy as np
import pytest
from converted import assert_converts, assert_same, tensor
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import oarlock as paddle


def numpy_unfold(x, axis, size, step):
    windows = sliding_window_view(x, size, axis, writeable=True)
    return windows[(*[slice(None)] * axis, slice(None, None, step))]


def numpy_pairs(x):
    return x.reshape(4, 3, 2).view("complex64")[..., 0]


def pairs(x):
    return paddle.as_complex(x.reshape([4, 3, 2]))


VIEWS = {  # Of float32 [4, 6]: ours, and NumPy's.
    "unfold": (lambda x: x.unfold(1, 2, 2), lambda x: numpy_unfold(x, 1, 2, 2)),
    "overlapping": (lambda x: x.unfold(0, 3, 1), lambda x: numpy_unfold(x, 0, 3, 1)),
    "of a transpose": (lambda x: x.T.unfold(0, 2, 3), lambda x: numpy_unfold(x.T, 0, 2, 3)),
    "as_strided": (
        lambda x: paddle.as_strided(x, [2, 3], [1, 7], 4),
        lambda x: as_strided(x.ravel()[1:], (2, 3), (4, 28)),
    ),
    "as_strided of a transpose": (
        lambda x: paddle.as_strided(x.T, [2, 3], [1, 7]),
        lambda x: as_strided(x, (2, 3), (4, 28)),
    ),
    "as_strided across gaps": (
        lambda x: paddle.as_strided(x[:, 1:4], [3, 2], [7, 6], 4),
        lambda x: as_strided(x.ravel()[1:], (3, 2), (28, 24)),
    ),
    "as_real": (
        lambda x: paddle.as_real(pairs(x).T),
        lambda x: numpy_pairs(x).T[..., None].view("float32"),
    ),
    "real": (lambda x: pairs(x).real(), lambda x: numpy_pairs(x).real),
    "imag": (lambda x: paddle.imag(pairs(x)), lambda x: numpy_pairs(x).imag),
    "odd pairs": (
        lambda x: paddle.as_real(paddle.as_complex(x[:, 1:3])),
        lambda x: x[:, 1:3],
    ),
}
each_view = pytest.mark.parametrize(("ours", "theirs"), VIEWS.values(), ids=VIEWS)
VALUES = np.arange(24, dtype="f").reshape(4, 6)


@pytest.fixture(params=["cpu", "xla:cpu"])
def device(request):
    if request.param != "cpu":
        pytest.importorskip("jax")
    with paddle.device.device_guard(request.param):
        yield


@each_view
def test_writes_go_both_ways(ours, theirs, device):
    x, expected = paddle.to_tensor(VALUES), VALUES.copy()
    view = ours(x)
    view[1], theirs(expected)[1] = -5.0, -5.0
    np.testing.assert_array_equal(x.numpy(), expected)
    x.scale_(2.0)
    np.testing.assert_array_equal(view.numpy(), theirs(expected) * 2)


@each_view
def test_gradients_follow_reads_and_writes(ours, theirs, device):
    weights = np.random.default_rng(0).normal(size=theirs(VALUES).shape).astype("f")

    def score(y, value, look, cast):
        look(y)[1] = value
        return (look(y) * cast(weights)).sum() + (y * cast(VALUES)).sum()

    def linear(y, value):
        return score(y.copy(), value, theirs, np.asarray)

    x, value = tensor([4, 6]), tensor(theirs(VALUES)[1].shape)
    score(x.clone(), value, ours, paddle.to_tensor).backward()
    units = [np.eye(n, dtype="f") for n in (24, int(value.size))]
    for_x = [linear(unit.reshape(4, 6), 0) for unit in units[0]]
    for_value = [linear(VALUES * 0, unit.reshape(value.shape)) for unit in units[1]]
    np.testing.assert_allclose(x.grad.numpy().ravel(), for_x, atol=1e-4)
    np.testing.assert_allclose(value.grad.numpy().ravel(), for_value, atol=1e-4)


@pytest.mark.parametrize("full_graph", [False, True])
@each_view
def test_converted_code_agrees(ours, theirs, full_graph):
    def function(x, y):
        z = x * y
        view = ours(z)
        before = view.tanh()
        view[1] = ours(y)[0] * 2
        return z, view, before, ours(x * 3).exp() + view

    assert_converts(function, [(4, 6)] * 3, full_graph=full_graph)


@pytest.mark.parametrize("full_graph", [None, False, True])
@pytest.mark.parametrize("dtype", ["int32", "uint8", "int64", "float16", "complex128", "bool"])
def test_bits_are_shared_with_another_dtype(dtype, full_graph, device):
    def function(x):
        y = x * 1
        y.view(dtype)[1:3] = 1
        return y, y.view(dtype)[1:3, 1:]

    run = function if full_graph is None else paddle.jit.to_static(function, full_graph=full_graph)
    expected = np.zeros((4, 8), "f")
    expected.view(dtype)[1:3] = 1
    for _ in range(3):
        whole, part = run(paddle.zeros([4, 8]))
        assert whole.numpy().tobytes() == expected.tobytes()
        np.testing.assert_array_equal(part.numpy(), expected.view(dtype)[1:3, 1:])


def test_the_result_of_a_convolution_is_viewed_as_though_it_were_row_major():
    y = paddle.nn.functional.conv2d(paddle.randn([2, 3, 4, 4]), paddle.randn([4, 3, 1, 1]))
    expected = y.numpy().copy()
    paddle.as_complex(y.view([-1, 2]))[3] = expected.reshape(-1).view("F")[3] = 1 + 2j
    y.view("int64")[1, 2] = expected.view("int64")[1, 2] = 0
    np.testing.assert_array_equal(y.numpy(), expected)


@pytest.mark.parametrize(
    "take",
    [
        lambda x: x.T.view([24]),
        lambda x: x.T.view_as(paddle.ones([24])),
        lambda x: x.T.view("int64"),
        lambda x: x.view("uint8")[:, 1:5].view("float32"),
        lambda x: paddle.as_complex(x[:2].T),
    ],
)
def test_a_view_that_would_be_a_copy_is_refused(take):
    with pytest.raises(ValueError, match=r"Call contiguous\(\) first"):
        take(paddle.ones([4, 6]))


def test_overlapping_windows_take_only_one_value():
    x = paddle.zeros([5])
    windows = x.unfold(0, 3, 1)
    tracked = tensor([])
    for write in (lambda: windows.add_(windows), lambda: windows.__setitem__(..., tracked)):
        with pytest.raises(ValueError, match="overlap"):
            write()
    windows[:2] = 7.0
    paddle.as_strided(x, [2, 2], [2, 1])[...] += paddle.arange(4.0).reshape([2, 2])
    assert x.tolist() == [7, 8, 9, 10, 0]


def test_windows_are_exported(tmp_path):
    class Frames(paddle.nn.Layer):
        def forward(self, x):
            return x.unfold(1, 3, 2) * 2

    path = str(tmp_path / "frames")
    paddle.jit.save(Frames(), path, [paddle.static.InputSpec([None, 9, 2])])
    x = tensor([5, 9, 2], grad=False)
    assert_same(paddle.jit.load(path)(x).numpy(), Frames()(x).numpy())


def test_a_wider_view_needs_each_of_its_rows_to_be_aligned():
    x = paddle.zeros([2, 3], "int32")
    wide = x[:1, :2].view("int64")
    x[0, 0] = 7
    assert wide.tolist() == [[7]]
    with pytest.raises(ValueError, match="cannot be viewed so"):
        x[:, :2].view("int64")
