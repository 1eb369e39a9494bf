"""Views and in-place writes: what shares memory, and the gradients that follow."""

import numpy as np
import pytest

import oarlock as paddle

SHAPE = (2, 3, 2, 4)
FILTERS = np.random.default_rng(0).normal(size=(3, 3)) / 2


def leaf(values):
    return paddle.to_tensor(np.array(values, np.float64), stop_gradient=False)


def convolved(x):
    """A result that is stored channels-last."""
    return paddle.nn.functional.conv2d(x, paddle.to_tensor(FILTERS.reshape(3, 3, 1, 1)))


class NumPy:
    """The operations of a random program that the two libraries spell differently."""

    constant = staticmethod(np.array)
    detach = staticmethod(np.ndarray.view)

    def clone(x):
        return np.array(x, order="C")

    def sin(x):
        return np.array(np.sin(x), order="C")

    def convolved(x):
        return np.einsum("oi,nihw->nohw", FILTERS, x).copy()

    def diagonal(x, offset, first, second):
        result = x.diagonal(offset, first, second)
        result.setflags(write=True)
        return result

    def add_(x, y):
        x[...] = x + y

    def multiply_(x, y):
        x[...] = x * y

    def tanh_(x):
        x[...] = np.tanh(x)

    def assign(x, index, value):
        x[index] = np.array(value)


class Oarlock:
    constant = paddle.to_tensor
    detach = paddle.Tensor.detach
    clone = paddle.clone
    convolved = convolved
    diagonal = paddle.diagonal
    add_ = paddle.Tensor.add_
    multiply_ = paddle.Tensor.multiply_
    tanh_ = paddle.Tensor.tanh_
    assign = paddle.Tensor.__setitem__

    def sin(x):
        return x.clone().sin()  # The clone is saved, so `x` may change later.


def random_index(rng, shape):
    index = []
    for size in shape:
        start = int(rng.integers(size))
        choices = [slice(None)] * 3 + [start, slice(start, None), slice(start + 1)]
        choices += [slice(None, None, -1), slice(start, None, -2), slice(None, None, 2)]
        index.append(choices[rng.integers(len(choices))])
    return (*index, ...)


def random_shape(rng, size):
    shape = []
    while size > 1:
        shape.append(int(rng.choice([n for n in range(2, size + 1) if size % n == 0])))
        size //= shape[-1]
    return shape or [1]


def random_view(rng, name, shape):
    """An expression for a view, or for the copy that a reshape may be."""
    kind, rank = rng.integers(7), len(shape)
    if kind < 2:
        return f"{name}[{random_index(rng, shape)}]"
    if kind < 4 and rank:
        return f"{name}.transpose({rng.permutation(rank).tolist()})"
    if kind == 4 and rank > 1:
        first, second = rng.permutation(rank)[:2]
        offset = rng.integers(1 - shape[first], shape[second])
        return f"lib.diagonal({name}, {offset}, {first}, {second})"
    return f"{name}.reshape({random_shape(rng, int(np.prod(shape)))})"


def random_value(rng, tensors, shape):
    """An expression that broadcasts to `shape`, and may overlap the target."""
    name, size = rng.choice(list(tensors)), int(np.prod(shape))
    alike = [other for other, array in tensors.items() if array.shape == shape]
    if alike and rng.random() < 0.5:
        return rng.choice(alike)
    if shape and tensors[name].size >= size:
        return f"{name}.reshape([-1])[:{size}].reshape({list(shape)})"
    return f"{name}.mean()"


def random_write(rng, tensors, name):
    shape, kind = tensors[name].shape, rng.integers(7)
    if kind == 0:
        return f"lib.add_({name}, {random_value(rng, tensors, shape)})"
    if kind == 1:
        return f"lib.multiply_({name}, lib.clone(lib.sin({random_value(rng, tensors, shape)})))"
    if kind == 2:
        return f"lib.tanh_({name})"
    index = random_index(rng, shape)
    if kind == 3:
        return f"lib.assign({name}, {index}, 0.5)"
    if kind == 4 and shape:
        index = (rng.permutation(shape[0])[:2].tolist(), ...)
    value = random_value(rng, tensors, tensors[name][index].shape)
    return f"lib.assign({name}, {index}, {value})"


def random_program(seed, root, detaches):
    """Source lines that make tensors `t0`, `t1`... from `x`, and write through them."""
    rng = np.random.default_rng(seed)
    lines, scope = [], {"lib": NumPy, "x": np.zeros(SHAPE)}

    def emit(line):
        lines.append(line)
        exec(line, scope)

    emit(f"t0 = {root}")
    emit("t1 = lib.sin(x[0])")
    for _ in range(16):
        tensors = {name: array for name, array in scope.items() if name[0] == "t"}
        name = rng.choice([*tensors, "t0", [*tensors][-1], [*tensors][-1]])
        new, choice = f"t{len(tensors)}", rng.random()
        if choice < 0.45:
            emit(f"{new} = {random_view(rng, name, tensors[name].shape)}")
        elif choice < 0.55:
            emit(f"{new} = lib.{'detach' if detaches and choice < 0.52 else 'sin'}({name})")
        else:
            emit(random_write(rng, tensors, name))
    return "\n".join(lines)


def run(program, lib, x):
    scope = {"lib": lib, "x": x}
    exec(program, scope)
    return [value for name, value in scope.items() if name[0] == "t"]


def loss(program, lib, x):
    rng = np.random.default_rng(0)
    terms = [lib.sin(t) * lib.constant(rng.normal(size=t.shape)) for t in run(program, lib, x)]
    return sum(term.sum() for term in terms)


ROOTS = {
    "row_major": "lib.clone(x)",
    "channels_last": "lib.convolved(x)",
    "constant": f"lib.constant([0.25] * 48, 'float64').reshape({SHAPE})",
    "detached_view": "lib.detach(lib.constant([[0.25] * 8] * 6, 'float64').transpose([1, 0]))",
}


@pytest.mark.parametrize("stop_gradient", [True, False])
@pytest.mark.parametrize("root", ROOTS)
def test_random_programs_give_the_values_of_numpy(root, stop_gradient):
    x = np.random.default_rng(1).normal(size=SHAPE)
    for seed in range(20):
        program = random_program(seed, ROOTS[root], detaches=True)
        actual = run(program, Oarlock, paddle.to_tensor(x, stop_gradient=stop_gradient))
        for tensor, array in zip(actual, run(program, NumPy, x), strict=True):
            assert tensor.shape == array.shape, program
            np.testing.assert_allclose(tensor.numpy(), array, 0, 1e-10, err_msg=program)


def check_derivatives(program):
    """The first and second derivatives along random directions, against finite differences."""
    point, u, v = np.random.default_rng(2).normal(size=(3, *SHAPE))

    def slope(at, step):
        ahead, behind = (loss(program, NumPy, at + sign * step * u) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    x = leaf(point)
    loss(program, Oarlock, x).backward()
    (first,) = paddle.grad(loss(program, Oarlock, x), x, create_graph=True)
    (second,) = paddle.grad(first, x, paddle.to_tensor(u))
    curvature = (slope(point + 2e-5 * v, 2e-5) - slope(point - 2e-5 * v, 2e-5)) / 4e-5
    np.testing.assert_allclose(first.numpy(), x.grad.numpy(), 0, 1e-10, err_msg=program)
    assert (first.numpy() * u).sum() == pytest.approx(slope(point, 1e-6), abs=1e-5), program
    assert (second.numpy() * v).sum() == pytest.approx(curvature, 1e-4, 1e-3), program


@pytest.mark.parametrize("root", ROOTS)
def test_random_programs_have_the_derivatives_of_finite_differences(root):
    for seed in range(100, 125):
        check_derivatives(random_program(seed, ROOTS[root], detaches=False))


def test_overwriting_through_a_reshape_of_a_detached_transpose_cuts_the_old_values():
    x = leaf(np.ones((3, 2)))
    y = paddle.zeros([2, 3], "float64").T.detach()
    y.add_(x)
    y.T.reshape([6])[:2] = 0.0
    y.sum().backward()
    assert x.grad.tolist() == y.tolist() == [[0, 1], [0, 1], [1, 1]]


SHARING = {
    "index": lambda x: x[1],
    "backwards": lambda x: x[::-1, ::-2],
    "reshape": lambda x: x.reshape([6, -1]),
    "T": lambda x: x.T,
    "transpose": lambda x: x.transpose([0, 2, 1, 3]),
    "flatten": lambda x: x.flatten(1),
    "squeeze": lambda x: x[:1].squeeze(0),
    "unsqueeze": lambda x: x.unsqueeze(1),
    "unbind": lambda x: x.unbind(1)[2],
    "diagonal": lambda x: x.diagonal(),
    "detach": lambda x: x.detach(),
    "astype": lambda x: x.astype(x.dtype),
}
COPYING = {
    "to_tensor": paddle.to_tensor,
    "clone": paddle.clone,
    "cast": lambda x: x.cast(x.dtype),
    "flip": lambda x: x.flip(0),
    "list": lambda x: x[[0, 1]],
    "expand": lambda x: x.expand(x.shape),
    "split": lambda x: x.split(2)[0],
    "chunk": lambda x: x.chunk(2)[1],
    "reshaped_transpose": lambda x: x.transpose([0, 2, 3, 1]).reshape([-1]),
}


@pytest.mark.parametrize("make", [paddle.clone, convolved])
@pytest.mark.parametrize("name", SHARING | COPYING)
def test_what_shares_memory(name, make):
    base = make(paddle.ones(SHAPE, "float64"))
    result = (SHARING | COPYING)[name](base)
    result.fill_(7)
    assert (base.numpy() == 7).sum() == (result.numpy().size if name in SHARING else 0)
    base.fill_(9)
    assert (result.numpy() == (9 if name in SHARING else 7)).all()


def test_numpy_is_a_copy_and_needs_no_detach():
    x = leaf([1, 2])
    x.numpy()[0] = 5
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    "change", [lambda x: x.scale_(2), lambda x: x[:1].zero_(), lambda x: x.__setitem__(0, 5.0)]
)
def test_a_leaf_changes_in_place_only_under_no_grad(change):
    x = leaf([1, 2])
    with pytest.raises(ValueError, match="leaf"):
        change(x)
    assert x.tolist() == [1, 2]
    with paddle.no_grad():
        change(x)
    assert x.tolist() != [1, 2]
    (x * x).sum().backward()
    assert x.is_leaf
    assert x.grad.tolist() == (2 * x).tolist()


def test_a_write_through_a_view_enters_the_history_of_the_base():
    x = leaf([1, 2, 3])
    y = x * 1
    earlier = y[1:]
    y[:2].scale_(10)
    (y.sum() + 100 * earlier.sum()).backward()
    assert x.grad.tolist() == [10, 1010, 101]


def test_a_constant_buffer_and_its_views_gain_a_history():
    x, buffer = leaf([1, 2]), paddle.zeros([2, 2], "float64")
    column = buffer[:, 1]
    buffer[0] = x * x
    assert (buffer.stop_gradient, column.stop_gradient) == (False, False)
    column.sum().backward()
    assert x.grad.tolist() == [0, 4]


def test_only_the_last_write_to_a_repeated_index_gets_a_gradient():
    x, y = leaf([1, 2, 3]), paddle.zeros([2], "float64")
    y[[0, 1, 0]] = x
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([3, 2], [0, 1, 1])


def test_stop_gradient_on_a_view_leaves_the_base_alone():
    x = leaf([1, 2])
    y = x * 1
    view = y[:1]
    view.stop_gradient = True
    y.scale_(3)
    assert (view.tolist(), view.stop_gradient, y.stop_gradient) == ([3], True, False)
    (y * view.clone()).sum().backward()
    assert x.grad.tolist() == [9, 9]


def test_stop_gradient_on_a_base_leaves_earlier_views_alone():
    x = leaf([1, 2])
    y = x * 2
    view = y[:1]
    y.stop_gradient = True
    (view.sum() + y.sum() + y[1]).backward()
    assert x.grad.tolist() == [2, 0]


def test_a_base_follows_its_views_after_stop_gradient_is_switched_on_and_off():
    x = leaf([1, 2])
    y = x * 1
    view = y[:1]
    y.stop_gradient = True
    y.stop_gradient = False
    view.scale_(10)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([10, 2], [10, 1])


def test_a_view_of_a_constant_can_become_a_leaf():
    data = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]])
    column = data[:, 1]
    column.stop_gradient = False
    (column * column).sum().backward()
    assert (column.grad.tolist(), data.grad, data.stop_gradient) == ([4, 8], None, True)


def test_a_view_made_under_no_grad_stays_without_history():
    y = leaf([1, 2]) * 1
    with paddle.no_grad():
        view = y[:1]
    y.scale_(2)
    assert (view.tolist(), view.stop_gradient) == ([2], True)


def test_assigning_through_a_view_of_a_leaf():
    x = leaf([[1, 1], [1, 1]])
    flat = x.reshape([-1])
    with pytest.raises(ValueError, match="leaf"):
        flat[0] = leaf(3)
    flat[0] = flat[0] + 5
    flat[1] = 4
    (flat * flat).sum().backward()
    assert (x.is_leaf, x.tolist(), x.grad.tolist()) == (True, [[6, 4], [1, 1]], [[12, 0], [2, 2]])
