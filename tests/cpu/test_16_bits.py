"""16-bit kernels sum in float32 and round once, with or without a dot-product instruction."""

import dataclasses

import numpy as np
import pytest
from harness import EMULATED, LAYOUTS, MATRICES, RUNNABLE, assert_close, in_dtype, kernels, laid_out
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock._backends.cpu.codegen.llvm import compile_object, settings_for
from oarlock._backends.cpu.codegen.targets import TARGETS
from oarlock._backends.cpu.kernels import amx, plan_for
from oarlock._backends.cpu.kernels.matmul import amx_agrees
from oarlock._core.state import using
from oarlock._core.tensor import wrap
from oarlock._ir import reference
from oarlock._ir.reference import REFERENCE
from oarlock._primitives.attention import attention, attention_grad
from oarlock._primitives.convolution import Geometry, conv, conv_input, conv_weight
from oarlock._primitives.matmul import matmul

HALF_A_UNIT = {"bfloat16": 2**-8 * 1.01, "float16": 2**-11 * 1.01}
WAYS = [(RUNNABLE[0], "float16"), *((target, "bfloat16") for target in [*RUNNABLE, *EMULATED])]
each_way = pytest.mark.parametrize("way", WAYS, ids="-".join)
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
layouts = st.lists(st.sampled_from(LAYOUTS), min_size=4, max_size=4)
sizes = st.sampled_from([1, 2, 3, 6, 16, 31, 48, 66, 130])
PLAIN = {"transpose_x": False, "transpose_y": False}


def operands(shapes, dtype):
    rng = np.random.default_rng(0)
    return [in_dtype(rng.standard_normal(shape), dtype) for shape in shapes]


def check(way, primitive, shapes, layouts=("dense",) * 4, roundings=1, **params):
    target, dtype = way
    arrays = operands(shapes, dtype)
    with using(REFERENCE):
        expected = primitive(*(wrap(a.astype(np.float64)) for a in arrays), **params)
    with kernels(target, 3):
        actual = primitive(*map(wrap, map(laid_out, arrays, layouts)), **params)
    for got, want in zip(*([x] if not isinstance(x, list) else x for x in (actual, expected))):
        assert got._array().dtype == arrays[0].dtype
        assert_close(got._array(), want._array(), roundings * HALF_A_UNIT[dtype])


@each_way
@seeded
@given(sizes, sizes, sizes, st.booleans(), st.booleans(), st.integers(0, 2), layouts)
def test_matmul(way, m, k, n, transpose_x, transpose_y, batched, chosen):
    x, y = (k, m) if transpose_x else (m, k), (n, k) if transpose_y else (k, n)
    shapes = [(2,) * (batched > 0) + x, (2,) * (batched > 1) + y, (n,)]
    check(way, matmul, shapes, chosen, transpose_x=transpose_x, transpose_y=transpose_y)


@each_way
@pytest.mark.parametrize("size", [(9, 20_010, 7), (50, 2300, 700), (512, 38, 260), (1, 3000, 64)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_of_several_blocks(way, size, transposed):
    m, k, n = size
    shapes = [(k, m), (n, k), (n,)] if transposed else [(m, k), (k, n)]
    check(way, matmul, shapes, transpose_x=transposed, transpose_y=transposed)


@each_way
@seeded
@given(
    st.sampled_from([(1, 3, 16), (1, 18, 70), (1, 160, 8), (3, 6, 4), (2, 5, 7), (20, 1, 1)]),
    st.tuples(st.integers(1, 4), st.integers(1, 2), st.integers(0, 1), st.sampled_from([1, 3])),
    layouts,
)
def test_convolution_and_its_gradients(way, channels, window, chosen):
    (groups, inputs, outputs), (batch, stride, padding, taps) = channels, window
    geometry = Geometry((stride,) * 2, ((padding, padding),) * 2, (1, 1), groups)
    x, weight = (batch, groups * inputs, 7, 6), (groups * outputs, inputs, taps, taps)
    y = geometry.result_shape(x, weight)
    check(way, conv, [x, weight, weight[:1]], chosen, geometry=geometry)
    check(way, conv_input, [y, weight], chosen, shape=x, geometry=geometry)
    check(way, conv_weight, [x, y], chosen, shape=weight, geometry=geometry)


@each_way
@pytest.mark.parametrize("x", [(2, 66, 3, 4), (4, 66, 21, 17)], ids=["few pixels", "many"])
def test_the_weight_s_gradient_with_many_channels(way, x):
    geometry, weight = Geometry((2, 2), ((1, 1),) * 2, (1, 1), 1), (130, 66, 3, 3)
    check(way, conv_weight, [x, geometry.result_shape(x, weight)], shape=weight, geometry=geometry)


@each_way
@pytest.mark.parametrize(("rows", "columns", "width"), [(20, 20, 16), (7, 12, 6), (8, 9, 5)])
def test_attention(way, rows, columns, width):
    """The weights are rounded too where they are paired."""
    query, key = (2, 3, rows, width), (2, 3, columns, width)
    params = {"scale": 0.3, "causal": rows == columns, "roundings": 3}
    check(way, attention, [query, key, key, (rows, columns)], **params)
    check(way, attention_grad, [query, query, key, key], arity=3, **params)


@pytest.mark.parametrize(
    "target", [t for t in TARGETS.values() if t.pair_dot], ids=lambda t: t.name
)
def test_bfloat16_uses_the_dot_product_instruction(target):
    geometry, x, weight = Geometry((1, 1), ((1, 1),) * 2, (1, 1), 1), (2, 8, 5, 5), (8, 8, 3, 3)
    for primitive, shapes, params in [
        (matmul, [(40, 64), (64, 48)], PLAIN),
        (matmul, [(64, 40), (48, 64)], dict.fromkeys(PLAIN, True)),
        (conv, [x, weight], {"geometry": geometry}),
        (conv_input, [x, weight], {"geometry": geometry, "shape": x}),
        (conv_weight, [x, x], {"geometry": geometry, "shape": weight}),
        (attention_grad, [(1, 2, 8, 16)] * 4, {"scale": 1.0, "causal": True, "arity": 3}),
    ]:
        arrays = operands(shapes, "bfloat16")
        specs = reference.infer(primitive, arrays, params)
        plan = plan_for(primitive, arrays, params, specs, False, target, 2)
        sources = {s.kernel.source(target) for s in plan.steps if s.kernel.name == "gemm"}
        assert sources
        for source in sources:
            assert target.pair_dot in source or (target.has_amx and "tdpbf16ps" in source)
            assert ("tdpbf16ps" in source) == target.has_amx or primitive is not matmul
            assert b"llvm." not in compile_object(source, settings_for(target))  # No call is left.


def test_an_amx_unit_is_checked_against_the_plain_kernel(monkeypatch):
    with kernels("matrices"):
        assert amx_agrees(MATRICES)
        monkeypatch.setattr(amx, "CONFIGURATION", (*amx.CONFIGURATION[:6], 0x0F0F0F0F0F0F0F0F, 0))
        with pytest.warns(UserWarning, match="failed a check"):
            assert not amx_agrees(dataclasses.replace(MATRICES, l2_bytes=2 * MATRICES.l2_bytes))
