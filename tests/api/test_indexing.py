"""Reading and assigning by index, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import oarlock as paddle

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)


def numbers(shape, start=1.0):
    return (start + np.arange(np.prod(shape, dtype=int))).reshape(shape)


@st.composite
def basic(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    index = draw(hnp.basic_indices(shape, allow_newaxis=True))
    return shape, index if isinstance(index, tuple) else (index,)


@st.composite
def advanced(draw):
    """Slices, new axes, and either integer arrays that broadcast or one mask."""
    shape = draw(hnp.array_shapes(min_dims=1, max_dims=4, max_side=4))
    index = [draw(st.slices(size)) for size in shape]
    first = draw(st.integers(0, len(shape) - 1))
    if draw(st.booleans()):
        last = draw(st.integers(first + 1, len(shape)))
        index[first:last] = [draw(hnp.arrays(bool, shape[first:last]))]
    else:
        for axis in {first} | draw(st.sets(st.integers(0, len(shape) - 1))):
            sizes = draw(st.sampled_from([(1,), (3,), (2, 1), (2, 3)]))
            values = st.integers(-shape[axis], shape[axis] - 1)
            index[axis] = draw(
                hnp.arrays(draw(st.sampled_from(["i4", "i8"])), sizes, elements=values)
            )
    if draw(st.booleans()):
        index.insert(draw(st.integers(0, len(index))), None)
    return shape, tuple(index)


cases = st.one_of(basic(), advanced())
spellings = st.sampled_from([np.asarray, np.ndarray.tolist, paddle.to_tensor])


def spelled(index, spell):
    return tuple(spell(item) if isinstance(item, np.ndarray) else item for item in index)


@seeded
@given(cases, spellings)
def test_reading_and_its_gradient(case, spell):
    shape, index = case
    values = numbers(shape)
    x = paddle.to_tensor(values, stop_gradient=False)
    result = x[spelled(index, spell)]
    np.testing.assert_array_equal(result.numpy(), values[index], strict=True)
    weights, expected = numbers(result.shape), np.zeros(shape)
    result.backward(paddle.to_tensor(weights))
    np.add.at(expected, index, weights)
    np.testing.assert_array_equal(x.grad.numpy(), expected)


@seeded
@given(cases, spellings, st.booleans(), st.booleans())
def test_assignment_and_its_gradients(case, spell, scalar, tracked):
    shape, index = case
    expected = numbers(shape)
    new = numbers(() if scalar else expected[index].shape, 1000.0)
    x, value = (paddle.to_tensor(each, stop_gradient=not tracked) for each in (expected, new))
    target = x.clone()
    target[spelled(index, spell)] = value
    expected[index] = new
    np.testing.assert_array_equal(target.numpy(), expected)
    if tracked:  # Every value is distinct, so the result shows where each element came from.
        weights = numbers(shape)
        target.backward(paddle.to_tensor(weights))
        np.testing.assert_array_equal(x.grad.numpy(), weights * (expected < 1000))
        shares = [weights[expected == each].sum() for each in new.flat]
        np.testing.assert_array_equal(value.grad.numpy().ravel(), shares)


@pytest.mark.parametrize(
    ("index", "shape"),
    [
        (np.s_[0, :, [1, 2]], [3, 2]),  # Integers go first, where NumPy would give [2, 3].
        (np.s_[[0], :, [1]], [1, 3]),
        (np.s_[:, [0], ..., [1]], [2, 1]),
        (True, [1, 2, 3, 4]),
        (False, [0, 2, 3, 4]),
        ([], [0, 3, 4]),
        (range(2), [2, 3, 4]),
        (np.int32(1), [3, 4]),
        (paddle.to_tensor(1), [3, 4]),
        (paddle.to_tensor([1]), [1, 3, 4]),
        (slice(paddle.to_tensor(0), paddle.to_tensor([1])), [1, 3, 4]),
        ([paddle.to_tensor(0), paddle.to_tensor(1)], [2, 3, 4]),
    ],
)
def test_shapes_seen_in_paddle(index, shape):
    assert paddle.zeros([2, 3, 4])[index].shape == shape


@pytest.mark.parametrize(
    "index",
    [2, -3, (0, 3), [2], [-3], (0, 0, 0), (..., ...), [True], ([0, 1], [0, 1, 2]), np.s_[:, [3]]],
)
def test_an_index_that_does_not_fit_is_an_index_error(index):
    x = paddle.zeros([2, 3])
    with pytest.raises(IndexError):
        x[index]
    with pytest.raises(IndexError):
        x[index] = 1
    assert not x.numpy().any()


@pytest.mark.parametrize("index", [1.0, "a", [0.5], paddle.to_tensor([0.0]), {}])
def test_an_index_of_the_wrong_type_is_refused(index):
    with pytest.raises(TypeError, match="index"):
        paddle.zeros([2])[index]


def test_basic_indices_share_memory_and_lists_do_not():
    x = paddle.zeros([2, 3])
    backwards, row, picked = x[:, ::-1], x[paddle.to_tensor(1)], x[[0]]
    backwards[:, 0] = 7
    assert (x.tolist(), row.tolist(), picked.tolist()) == ([[0, 0, 7]] * 2, [0, 0, 7], [[0, 0, 0]])


@pytest.mark.parametrize(
    "value", [2.9, [2, 2], np.full(2, 2.5), paddle.to_tensor([[[2.0]]]), np.float32(2)]
)
def test_a_value_takes_the_dtype_and_shape_of_the_target(value):
    x = paddle.zeros([2, 2], "int32")
    x[1] = value
    assert (x.dtype, x.tolist()) == (paddle.int32, [[0, 0], [2, 2]])


def test_overlapping_assignment_reads_the_old_values():
    x = paddle.arange(5)
    x[1:] = x[:-1]
    x[[4, 3, 2, 1, 0]] = x
    assert x.tolist() == [3, 2, 1, 0, 0]


def test_bad_assignments():
    with pytest.raises(ValueError, match=r"\[2\].*\[3\]"):
        paddle.zeros([2, 3])[0] = paddle.zeros([2])
    with pytest.raises(ValueError, match="leaf"):
        paddle.to_tensor([1.0], stop_gradient=False)[0] = 2


def test_iteration():
    x = paddle.to_tensor([[1.0], [2.0]], stop_gradient=False)
    first, second = x
    (first + 3 * second).backward()
    assert x.grad.tolist() == [[1], [3]]
    with pytest.raises(TypeError, match="0-d"):
        iter(paddle.to_tensor(1))
