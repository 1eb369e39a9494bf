"""Reshaping, permuting, repeating, joining, gathering and scattering, against NumPy."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import to_tensor as tensor

VALUES = np.arange(1.0, 25).reshape(2, 3, 4)
ORDER = np.array([[[3, 0], [1, 1], [-1, 2]]])
MASK = np.array([True, False, True, True])


def put(a, index, value, combine=None):
    a = a.copy()
    if combine:
        combine.at(a, index, value)
    else:
        a[index] = value
    return a


def windows(a, axis, size):
    return np.lib.stride_tricks.sliding_window_view(a, size, axis)


# Each is linear, so that NumPy's form also gives the gradient.
LINEAR = {
    "reshape": (lambda x: x.reshape([0, -1]), lambda a: a.reshape(2, 12)),
    "reshape spread": (lambda x: x.T.reshape(tensor(6), 4), lambda a: a.T.reshape(6, 4)),
    "reshape_": (lambda x: x.clone().reshape_([-1]), np.ravel),
    "view": (lambda x: x.view(4, 6), lambda a: a.reshape(4, 6)),
    "flatten": (lambda x: x.flatten(start_dim=1), lambda a: a.reshape(2, 12)),
    "flatten 0-d": (lambda x: x[0, 0, 0].flatten(), lambda a: a[0, 0, :1]),
    "unflatten": (lambda x: x.unflatten(-1, [-1, 2]), lambda a: a.reshape(2, 3, 2, 2)),
    "squeeze": (lambda x: x[:1, :1].squeeze([1, 2]), lambda a: a[:1, 0]),
    "unsqueeze": (lambda x: x.unsqueeze([2, 0, -1]), lambda a: a[None, :, :, None, :, None]),
    "atleast_3d": (lambda x: paddle.atleast_3d(x[0, 0]), lambda a: np.atleast_3d(a[0, 0])),
    "transpose": (lambda x: x.transpose([-1, 0, 1]), lambda a: a.transpose(2, 0, 1)),
    "transpose two": (lambda x: x.transpose(0, 1), lambda a: a.swapaxes(0, 1)),
    "permute": (lambda x: x.permute(1, 2, 0), lambda a: a.transpose(1, 2, 0)),
    "mT": (lambda x: x.mT, lambda a: a.swapaxes(-1, -2)),
    "t": (lambda x: x[0].t(), lambda a: a[0].T),
    "moveaxis": (lambda x: x.moveaxis([0, 1], [2, 0]), lambda a: np.moveaxis(a, [0, 1], [2, 0])),
    "expand": (lambda x: x[:, :1].expand([2, -1, 5, 4]), lambda a: np.tile(a[:, :1], (2, 1, 5, 1))),
    "broadcast_tensors": (lambda x: paddle.broadcast_tensors([x[0], x])[0], lambda a: a[[0, 0]]),
    "tile": (lambda x: x.tile([2, 3]), lambda a: np.tile(a, (2, 3))),
    "repeat": (lambda x: x.repeat(2, 1, 0, 1), lambda a: np.tile(a, (2, 1, 0, 1))),
    "flip": (lambda x: x.flip([0, -1]), lambda a: a[::-1, :, ::-1]),
    "rot90": (lambda x: x.rot90(3, [2, 1]), lambda a: np.rot90(a, 3, (2, 1))),
    "roll": (lambda x: x.roll([-1, 9], [1, 2]), lambda a: np.roll(a, (-1, 9), (1, 2))),
    "roll flat": (lambda x: x.roll(5), lambda a: np.roll(a, 5)),
    "diagonal": (lambda x: x.diagonal(-1, 2, 1), lambda a: a.diagonal(-1, 2, 1)),
    "diagonal beyond": (lambda x: x.diagonal(7), lambda a: a.diagonal(7)),
    "unfold": (lambda x: x.unfold(1, 2, 1), lambda a: windows(a, 1, 2)),
    "unfold stepped": (lambda x: x.unfold(-1, 1, 3), lambda a: windows(a, 2, 1)[:, :, ::3]),
    "concat": (lambda x: paddle.cat([x, x[:, :1]], dim=-2), lambda a: a[:, [0, 1, 2, 0]]),
    "stack": (lambda x: paddle.stack([x, 2 * x], 1), lambda a: np.stack([a, 2 * a], 1)),
    "stack last": (lambda x: paddle.stack([x, 2 * x], -1), lambda a: np.stack([a, 2 * a], -1)),
    "hstack": (lambda x: paddle.hstack(list(x)), np.hstack),
    "vstack": (lambda x: paddle.vstack(list(x[0])), lambda a: a[0]),
    "dstack": (lambda x: paddle.dstack(list(x)), np.dstack),
    "column_stack": (lambda x: paddle.column_stack(list(x[0])), lambda a: a[0].T),
    "split": (lambda x: x.split([1, -1, 1], 2)[1], lambda a: a[..., 1:3]),
    "chunk": (lambda x: x.chunk(3, 1)[2], lambda a: a[:, 2:]),
    "tensor_split": (lambda x: x.tensor_split(3, 2)[1], lambda a: a[..., 2:3]),
    "hsplit": (lambda x: x.hsplit([1, 9])[1], lambda a: a[:, 1:]),
    "unbind": (lambda x: x.unbind(1)[2], lambda a: a[:, 2]),
    "unstack": (lambda x: x.unstack(-1, 4)[0], lambda a: a[..., 0]),
    "gather": (lambda x: x.gather(tensor([[2], [2]]), 1), lambda a: a[:, [2, 2]]),
    "gather 0-d": (lambda x: x.gather(tensor(1), 2), lambda a: a[..., 1]),
    "gather elements": (lambda x: x.gather(2, tensor([[[3, 0]]])), lambda a: a[:1, :1, [3, 0]]),
    "gather_nd": (lambda x: x.gather_nd(tensor([[1, 2], [0, -1]])), lambda a: a[[1, 0], 2]),
    "gather_nd all": (lambda x: x.gather_nd(paddle.zeros([1, 0], "int64")), lambda a: a[None]),
    "index_select": (lambda x: x.index_select(2, tensor([3, 0])), lambda a: a[..., [3, 0]]),
    "index_sample": (
        lambda x: x[0].index_sample(tensor(ORDER[0])),
        lambda a: np.take_along_axis(a[0], ORDER[0], 1),
    ),
    "take_along_axis": (
        lambda x: x.take_along_axis(tensor(ORDER), -1),
        lambda a: np.take_along_axis(a, ORDER, -1),
    ),
    "take": (lambda x: x.take(tensor([30, -1]), "wrap"), lambda a: a.take([6, 23])),
    "masked_select": (lambda x: x.masked_select(tensor(MASK)), lambda a: a[..., MASK].ravel()),
    "slice": (lambda x: paddle.slice(x, [2, 0], [-3, 1], [99, 2]), lambda a: a[1:2, :, -3:]),
    "strided_slice": (lambda x: x.strided_slice([2], [3], [-9], [-2]), lambda a: a[..., ::-2]),
    "narrow": (lambda x: x.narrow(1, -2, 1), lambda a: a[:, 1:2]),
    "repeat_interleave": (lambda x: x.repeat_interleave(2), lambda a: a.repeat(2)),
    "repeat_interleave each": (
        lambda x: x.repeat_interleave(tensor([2, 0, 1]), 1),
        lambda a: a.repeat([2, 0, 1], 1),
    ),
    "scatter": (lambda x: x.scatter(tensor([1, 1]), 2 * x), lambda a: put(a, 1, 2 * a[1])),
    "scatter sum": (lambda x: x.scatter(tensor([0, 0]), x, False), lambda a: put(a, 0, a.sum(0))),
    "scatter_ elements": (
        lambda x: x.clone().scatter_(2, tensor([[[3]]]), x),
        lambda a: put(a, (0, 0, 3), a[0, 0, 0]),
    ),
    "scatter_nd": (
        lambda x: paddle.scatter_nd(tensor([[1], [1]]), x, [2, 3, 4]),
        lambda a: put(0 * a, 1, a.sum(0)),
    ),
    "index_add": (
        lambda x: x.index_add(tensor([1, 1]), 1, x[:, :2], 2),
        lambda a: put(a, np.s_[:, [1, 1]], 2 * a[:, :2], np.add),
    ),
    "index_fill": (lambda x: x.index_fill(tensor([2]), 1, 0), lambda a: put(a, np.s_[:, 2], 0)),
    "index_put": (
        lambda x: x.index_put((tensor([1, 1]), tensor([0])), x[0, :2], True),
        lambda a: put(a, ([1, 1], [0]), a[0, :2], np.add),
    ),
    "masked_scatter": (
        lambda x: x.masked_scatter(tensor(MASK), x),
        lambda a: put(a, (..., MASK), a.ravel()[:18].reshape(2, 3, 3)),
    ),
}


@pytest.mark.parametrize("name", LINEAR)
def test_values_and_gradients(name):
    function, reference = LINEAR[name]
    x = tensor(VALUES, stop_gradient=False)
    result = function(x)
    np.testing.assert_array_equal(result.numpy(), reference(VALUES), strict=True)
    weights = np.random.default_rng(0).integers(1, 9, result.shape).astype(float)
    result.backward(tensor(weights))
    expected = [(reference(unit.reshape(2, 3, 4)) * weights).sum() for unit in np.eye(24)]
    np.testing.assert_array_equal(x.grad.numpy().ravel(), expected)


VIEWS = ["reshape", "flatten", "squeeze", "transpose", "diagonal", "unbind", "slice", "narrow"]
VIEWS += ["unfold"]
COPIES = ["expand", "tile", "flip", "roll", "split", "chunk", "unstack", "gather 0-d"]


@pytest.mark.parametrize("name", VIEWS + COPIES)
def test_which_results_share_memory(name):
    x = tensor(VALUES)
    LINEAR[name][0](x)[...] = 0
    assert x.numpy().all() == (name in COPIES)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize(
    ("reduce", "fold"),
    [("add", np.sum), ("mul", np.prod), ("mean", np.mean), ("amax", np.max), ("amin", np.min)],
)
def test_put_along_axis_reduces_repeats(reduce, fold, include_self):
    index = np.array([[1, -3, 0, 1, 1], [3, 2, 3, -1, 0]])
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(2, 4)), generator.normal(size=(2, 5))

    def reference(old, new):
        result = old.copy()
        for row, column in np.ndindex(2, 4):
            if arrivals := list(new[row][index[row] % 4 == column]):
                result[row, column] = fold(arrivals + [old[row, column]] * include_self)
        return result

    x, values = (tensor(each, stop_gradient=False) for each in inputs)
    result = x.put_along_axis(tensor(index), values, 1, reduce, include_self)
    np.testing.assert_allclose(result.numpy(), reference(*inputs))
    result.backward()
    steps = [1e-7 * generator.normal(size=each.shape) for each in inputs]
    change = reference(*map(np.add, inputs, steps)).sum() - reference(*inputs).sum()
    slope = (x.grad.numpy() * steps[0]).sum() + (values.grad.numpy() * steps[1]).sum()
    assert slope == pytest.approx(change, rel=1e-4)


def test_put_along_axis_broadcasts_only_when_asked():
    x, index = paddle.zeros([2, 2]), tensor([[1]])
    assert x.put_along_axis(index, 9, 1).tolist() == [[0, 9], [0, 9]]
    assert x.put_along_axis(index, 9, 1, broadcast=False).tolist() == [[0, 9], [0, 0]]


@pytest.mark.parametrize(
    ("old", "wanted", "new"),
    [([0, 3], [3, 0], [3, 0]), ([0, 3], [-1, 3], [0, 3]), ([2, 0, 4], [0, -1, 2], [0, 4, 2])],
)
def test_reshaping_an_empty_tensor(old, wanted, new):
    assert paddle.zeros(old).reshape(wanted).shape == new


def test_shapes_as_values():
    x = tensor(VALUES)
    assert (paddle.shape(x).tolist(), paddle.shape(x).dtype) == ([2, 3, 4], paddle.int64)
    assert paddle.rank(x).item() == 3
    assert paddle.broadcast_shape([-1, -1, 1], [2, 3]) == [-1, 2, 3]


def test_view_as_another_dtype_shares_the_bits():
    x = tensor([1.0, 2.0])
    x.view("int32")[0] = 0
    assert (x.tolist(), x.view(paddle.uint8).shape) == ([0, 2], [8])


def test_a_leaf_changes_shape_in_place_only_off_the_tape():
    x = tensor(VALUES, stop_gradient=False)
    with pytest.raises(ValueError, match="leaf"):
        x.unsqueeze_(0)
    with paddle.no_grad():
        assert x.flatten_() is x
    (2 * x).backward()
    assert x.grad.tolist() == [2] * 24


def test_out_receives_the_result():
    out = paddle.zeros([2])
    assert paddle.concat([tensor([1.0]), tensor([2.0])], out=out).tolist() == out.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("reshape", ([5, -1],)),
        ("reshape", ([-1, -1],)),
        ("reshape", ([-2, -12],)),
        ("flatten", (2, 1)),
        ("unsqueeze", (4,)),
        ("squeeze", (3,)),
        ("transpose", ([0, 0, 1],)),
        ("t", ()),
        ("moveaxis", ([0, 1], [2, 2])),
        ("expand", ([3, 4],)),
        ("expand", ([-1, 2, 3, 4],)),
        ("tile", ([-1],)),
        ("roll", ([1, 1], 0)),
        ("diagonal", (0, 1, 1)),
        ("unfold", (0, 3, 1)),
        ("split", (2, 1)),
        ("split", ([-1, -1], 1)),
        ("split", ([4, -1], 1)),
        ("chunk", (0,)),
        ("unstack", (0, 3)),
        ("gather", (tensor([2]),)),
        ("gather", (tensor([0.0]),)),
        ("gather", (tensor([[0, 1]]),)),
        ("gather_nd", (tensor([0, 0, 0, 0]),)),
        ("take_along_axis", (tensor([0]), 0)),
        ("put_along_axis", (tensor(ORDER), 1, 2, "median")),
        ("masked_select", (tensor([True, False]),)),
        ("narrow", (0, 1, 2)),
        ("slice", ([0, 1], [0], [1])),
        ("repeat_interleave", (tensor([1, 1]), 1)),
        ("scatter", (tensor([0]), tensor([1.0]))),
        ("index_add", (tensor([0]), 0, paddle.zeros([1, 3, 4], "float32"))),
    ],
)
def test_errors_name_the_operation(name, arguments):
    with pytest.raises(ValueError, match=f"^{name}: "):
        getattr(paddle, name)(tensor(VALUES), *arguments)


@pytest.mark.parametrize("join", [paddle.concat, paddle.stack])
@pytest.mark.parametrize(
    "parts", [[], [tensor([1]), tensor([1.0])], [paddle.zeros([1, 2]), paddle.zeros([1, 3])]]
)
def test_parts_that_cannot_be_joined(join, parts):
    with pytest.raises(ValueError, match=join.__name__):
        join(parts)


def test_fill_diagonal_keeps_to_the_squares_of_a_tall_matrix():
    def filled(**options):
        return paddle.zeros([7, 3]).fill_diagonal_(1, offset=-1, **options).nonzero().tolist()

    assert filled() == [[1, 0], [2, 1]]
    assert filled(wrap=True) == [[1, 0], [2, 1], [5, 0], [6, 1]]


def test_slicing_one_axis_twice_applies_both():
    assert paddle.slice(paddle.arange(5), [0, 0], [1, 0], [4, 2]).tolist() == [1, 2]
