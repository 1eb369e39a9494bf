"""Products, convolutions and loops of arbitrary shapes and layouts, against NumPy."""

import numpy as np
import pytest
from harness import LAYOUTS, RUNNABLE, TOLERANCE, assert_close, kernels, laid_out
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from oarlock._core.state import using
from oarlock._core.tensor import wrap
from oarlock._ir.reference import REFERENCE
from oarlock._primitives.activation import multiply_add
from oarlock._primitives.attention import attention, attention_grad
from oarlock._primitives.convolution import Geometry, conv, conv_input, conv_weight
from oarlock._primitives.indexing import gather, scatter
from oarlock._primitives.matmul import matmul
from oarlock._primitives.movement import copy
from oarlock._primitives.normalization import normalize, softmax
from oarlock._primitives.reduction import reduce_max, reduce_sum

pytestmark = [pytest.mark.parametrize("target", RUNNABLE), pytest.mark.sampled(3)]
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
layouts = st.sampled_from(LAYOUTS)
sizes = st.one_of(st.integers(1, 20), st.sampled_from([31, 48, 64, 65, 130, 257]))


def check(target, primitive, shapes, layouts=("dense",) * 3, threads=2, more=(), **params):
    rng = np.random.default_rng(0)
    arrays = [np.asarray(rng.standard_normal(shape, np.float32)) for shape in shapes]
    with using(REFERENCE):
        expected = primitive(
            *(wrap(a.astype(np.float64)) for a in arrays), *map(wrap, more), **params
        )
    with kernels(target, threads):
        actual = primitive(*map(wrap, [*map(laid_out, arrays, layouts), *more]), **params)
    if isinstance(actual, list):
        actual, expected = actual[0], expected[0]
    assert_close(actual._array(), expected._array(), TOLERANCE["float32"])


@seeded
@given(st.data(), sizes, sizes, sizes, st.booleans(), st.booleans())
def test_matmul(target, data, m, k, n, transpose_x, transpose_y):
    batches = data.draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=3))
    x, y = batches.input_shapes
    shapes = [x + ((k, m) if transpose_x else (m, k)), y + ((n, k) if transpose_y else (k, n))]
    shapes += [(n,)] * data.draw(st.integers(0, 1))
    chosen = [data.draw(layouts) for _ in shapes]
    threads = data.draw(st.sampled_from([1, 2, 5]))
    check(target, matmul, shapes, chosen, threads, transpose_x=transpose_x, transpose_y=transpose_y)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (9, 20_011, 7),
        (4500, 3, 40),
        (50, 1100, 2100),
        (1, 700, 640),
        (3, 90, 77),
        (512, 37, 260),
        (300, 5000, 1),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_products_of_several_blocks(target, m, k, n, transposed):
    shapes = [(k, m), (n, k), (n,)] if transposed else [(m, k), (k, n)]
    check(target, matmul, shapes, threads=3, transpose_x=transposed, transpose_y=transposed)


@seeded
@given(st.data(), st.integers(1, 3))
def test_convolution_and_its_gradients(target, data, rank):
    def per_axis(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * rank))

    groups, inputs, outputs = data.draw(
        st.sampled_from(
            [
                (1, 1, 1),
                (1, 3, 16),
                (1, 17, 70),
                (3, 2, 5),
                (4, 1, 2),
                (37, 1, 1),
                (9, 4, 3),
                (2, 5, 7),
            ]
        )
    )
    padding = tuple(zip(per_axis(0, 3), per_axis(0, 3)))
    geometry = Geometry(per_axis(1, 4), padding, per_axis(1, 3), groups)
    x = (data.draw(st.integers(1, 3)), groups * inputs, *per_axis(1, 24 // rank))
    weight = (groups * outputs, inputs, *per_axis(1, 4))
    axes = zip(x[2:], padding, weight[2:], geometry.dilation)
    assume(all(size + sum(pads) > (taps - 1) * step for size, pads, taps, step in axes))
    y, chosen = geometry.result_shape(x, weight), [data.draw(layouts) for _ in range(3)]
    check(target, conv, [x, weight, weight[:1]], chosen, geometry=geometry)
    check(target, conv_input, [y, weight], chosen, shape=x, geometry=geometry)
    check(target, conv_weight, [x, y], chosen, shape=weight, geometry=geometry)


@pytest.mark.parametrize("threads", [1, 64])
@pytest.mark.parametrize(
    ("x", "weight", "stride", "dilation"),
    [
        ((1, 33, 5, 4), (70, 33, 3, 3), 1, 1),  # Few pixels: the gradient has the weight's layout.
        ((2, 80, 9, 5), (38, 40, 1, 1), 2, 1),
        ((5, 70, 23, 19), (131, 70, 3, 2), 2, 1),  # Many: the windows are packed, by row of taps.
        ((3, 130, 15, 9), (260, 65, 2, 3), 1, 2),
    ],
)
def test_convolutions_of_many_channels(target, x, weight, stride, dilation, threads):
    geometry = Geometry((stride,) * 2, ((1, 0), (1, 2)), (dilation,) * 2, x[1] // weight[1])
    y, given = geometry.result_shape(x, weight), {"threads": threads, "geometry": geometry}
    check(target, conv, [x, weight], **given)
    check(target, conv_input, [y, weight], shape=x, **given)
    check(target, conv_weight, [x, y], shape=weight, **given)


@seeded
@given(
    mutually_broadcastable_shapes(num_shapes=3, max_dims=4, max_side=19), st.tuples(*[layouts] * 3)
)
def test_broadcasting(target, shapes, chosen):
    check(target, multiply_add, shapes.input_shapes, chosen)


@seeded
@given(st.data(), st.lists(sizes, min_size=1, max_size=4), layouts)
def test_copies_and_reductions(target, data, shape, layout):
    assume(np.prod(shape) < 300_000)
    axes = tuple(sorted(data.draw(st.sets(st.integers(0, len(shape) - 1)))))
    check(target, copy, [shape], [layout])
    check(target, reduce_sum, [shape], [layout], axes=axes)
    check(target, reduce_max, [shape], [layout], axes=axes)


@pytest.mark.parametrize("shape", [(3, 70_001), (70_001, 3), (600, 1100)])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_axes(target, shape, axis):
    check(target, reduce_sum, [shape], axes=(axis,))
    check(target, softmax, [shape], axis=axis, logarithm=False)
    check(target, normalize, [shape, shape[1:], shape[1:]], axes=(0, 1), epsilon=1e-5)


@seeded
@given(sizes, sizes, st.integers(1, 900), st.booleans(), layouts)
def test_rows_by_index(target, height, width, count, add, layout):
    index = [laid_out(np.random.default_rng(count).integers(-height, height, count), layout)]
    check(target, gather, [(height, width)], more=index)
    check(target, scatter, [(height, width), (count, width)], ["dense", layout], 3, index, add=add)


@pytest.mark.parametrize(("rows", "depth"), [(67, 40), (97, 600), (203, 7)])
def test_a_transposed_operand_is_packed_within_its_bounds(rows, depth, target):
    rng = np.random.default_rng(rows)
    x, y = rng.standard_normal((depth, rows), "f"), rng.standard_normal((depth, 300), "f")
    with kernels(target, 1):
        found = matmul(wrap(laid_out(x)), wrap(laid_out(y)), transpose_x=True, transpose_y=False)
    assert_close(found._array(), x.T @ y, 2e-5)


@pytest.mark.parametrize(("rows", "columns"), [(150, 150), (130, 70), (70, 131)])
def test_causal_attention_in_bands(rows, columns, target):
    rng = np.random.default_rng(rows)
    shapes = [(rows, 9), (rows, 5), (columns, 5), (columns, 9), (rows, columns)]
    arrays = [rng.standard_normal((2, 3, *shape), "f") for shape in shapes]
    settings = {"scale": 0.4, "causal": True}

    def results():
        g, *operands = (wrap(laid_out(array)) for array in arrays)
        return [
            attention(*operands, **settings),
            *attention_grad(g, *operands, arity=4, **settings),
        ]

    with using(REFERENCE):
        expected = results()
    with kernels(target):
        for found, wanted in zip(results(), expected, strict=True):
            assert_close(found._array(), wanted._array(), 2e-5)
