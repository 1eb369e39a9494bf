"""Kernels that give exactly what their references do: integers, rounding, scans and orders."""

import numpy as np
import pytest
from harness import LAYOUTS, RUNNABLE, backend_for, isolated_threads, kernels, laid_out

import oarlock as paddle
from oarlock._backends.cpu import kernels as lowered
from oarlock._backends.cpu.backend import CpuBackend
from oarlock._core.dtypes import as_dtype
from oarlock._core.layouts import Layout
from oarlock._core.primitive import PRIMITIVES
from oarlock._core.shapes import Spec, dense_strides
from oarlock._core.state import open_to, state
from oarlock._ir import reference
from oarlock._ir.binding import GuardedSizes
from oarlock._ir.graph import Graph, Output

on_each_target = pytest.mark.parametrize("target", RUNNABLE)
DTYPES = ["float32", "float64", "bfloat16", "float16", "int32", "int64", "bool"]
FLOATS = [0, -0.0, 0.1, 0.5, 0.7, 1, 1.5, 2.5, 3, 7, 255, 2**23 - 0.5, 2**31, 1e-40, 1e20, np.inf]
INTEGERS = [0, 1, 2, 3, 7, 31, 32, 63, 64, 300, 2**31 - 1, 2**31, 2**53 + 1, 2**63 - 1]


def typed(array, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(array).astype(as_dtype(dtype)._numpy)


def corners(dtype):
    if "float" in dtype:
        return typed([*FLOATS, *(-x for x in FLOATS), np.nan], dtype)
    return typed(np.array([*INTEGERS, *(-x for x in INTEGERS), -(2**63)], np.int64), dtype)


def check(name, *arrays, layout="dense", **settings):
    """That there is a kernel, and that it gives the reference's numbers and signs."""
    primitive, backend = PRIMITIVES[name], state.backend
    arrays = [laid_out(array, layout) for array in arrays]
    specs = reference.infer(primitive, arrays, settings)
    assert lowered.plan_for(primitive, arrays, settings, specs, False, backend.target, 2).steps
    both = [each.run(primitive, arrays, settings) for each in (backend, reference.REFERENCE)]
    assert both[0].dtype == both[1].dtype
    if specs.dtype._kind == "float":
        both = [each.astype(np.float64) for each in both]
        np.testing.assert_array_equal(*(np.signbit(each) & (each == each) for each in both))
    np.testing.assert_array_equal(*both)


@on_each_target
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_and_remainders(target, dtype):
    rng = np.random.default_rng(0)
    x = np.append(
        corners(dtype), typed(rng.standard_normal(99) * 9 ** rng.uniform(-5, 9, 99), dtype)
    )
    with kernels(target):
        for name in ("floor", "ceil", "trunc", "round"):
            check(name, x)
        for name in ("floor_divide", "remainder"):
            check(name, x[:, None], x)
            check(name, x[-99:] * typed(rng.integers(2**24, size=(99, 1)), dtype), x[-99:])


@on_each_target
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_arithmetic(target, dtype):
    x = corners(dtype)
    with kernels(target):
        for name in ("floor_divide", "remainder"):
            check(name, x[:, None], x[x != 0])
        for name in ("bitwise_left_shift", "bitwise_right_shift"):
            check(name, x[:, None], x)
        check("pow", x[:, None], x[x != x.min()])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("divide", [paddle.floor_divide, paddle.remainder])
def test_integer_division_by_zero_raises(divide, compiled):
    function = paddle.jit.to_static(lambda x, y: divide(x, y - 1), full_graph=True)
    with pytest.raises(ValueError, match="division by zero"):
        (function if compiled else divide)(paddle.arange(37), paddle.arange(36, -1, -1))


def test_arithmetic_on_bools():
    x = np.array([False, True])
    with kernels(RUNNABLE[0]):
        for name in ("add", "multiply", "maximum", "minimum", "less_than", "greater_equal"):
            check(name, x[:, None], x)
        check("abs", x)


@pytest.mark.sampled(3)
@on_each_target
@pytest.mark.parametrize("source", [*DTYPES, "uint8", "int8"])
def test_casts(target, source):
    x = corners(source)
    with kernels(target):
        for goal in [*DTYPES, "uint8", "int16"]:
            is_defined = np.ones(x.shape, bool)  # NumPy leaves the rest to its compiler.
            if "float" in source and "int" in goal:
                wide, limits = x.astype(np.float64), np.iinfo(goal)
                is_defined = (wide >= limits.min) & (wide <= limits.max)
            check("cast", x[is_defined], dtype=as_dtype(goal))


@pytest.mark.parametrize("dtype", ["int32", "int64", "bool"])
def test_reductions_and_scatters_of_integers(dtype):
    rng = np.random.default_rng(0)
    x, index = rng.choice(corners(dtype), (3, 70, 5)), rng.integers(-3, 3, 9)
    with kernels(RUNNABLE[0]):
        for name in ("sum", "prod", "max", "min"):
            for axes in ((1,), (0, 2)):
                check(name, x, axes=axes)
        check("scatter", x, x[0], index, add=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_that_are_not_runs_change_in_place(layout):
    x, updates = np.zeros((4, 3, 5), "f"), np.arange(45, dtype="f").reshape(3, 3, 5)
    table, index = laid_out(x, layout), np.array([2, 0, 2])
    np.add.at(x, index, updates)
    with kernels(RUNNABLE[0]):
        state.backend.update(PRIMITIVES["scatter"], [table, updates, index], {"add": True})
    np.testing.assert_array_equal(table, x)


@pytest.mark.sampled(2)
@on_each_target
@pytest.mark.parametrize("dtype", DTYPES[:-1])
def test_scans(target, dtype):
    x = typed(np.random.default_rng(0).standard_normal((3, 300, 37)) * 3, dtype)
    x[0, 0, 0] = -0.0
    with kernels(target):
        for layout in LAYOUTS:
            for axis in range(3):
                check("cumsum", x, layout=layout, axis=axis)
        check("cumprod", x[:, :9], axis=1)


@pytest.mark.sampled(3)
@on_each_target
@pytest.mark.parametrize("dtype", DTYPES)
def test_orders_keep_ties_in_place_and_nan_on_top(target, dtype):
    rng = np.random.default_rng(0)
    with kernels(target):
        for length in (1, 7, 33, 128, 129, 1500):
            spread = typed(rng.standard_normal(length) * 1000, dtype)
            rows = [spread, np.sort(spread), np.sort(spread)[::-1], spread[:1].repeat(length)]
            x = np.stack([*rows, *rng.choice(corners(dtype), (3, length))])
            check("argmax", x, axis=1)
            check("argmin", x, axis=1)
            for descending in (False, True):
                check("argsort", x, axis=1, descending=descending)
                for k in {1, min(5, length), length // 9 + 1, length // 2 + 1}:
                    check("topk", x, axis=1, descending=descending, k=k)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_orders_along_any_axis_on_many_threads(layout):
    x = np.random.default_rng(0).standard_normal((5, 40, 9), "f")
    with isolated_threads(RUNNABLE[0], 3):
        for axis in range(3):
            check("argmax", x, layout=layout, axis=axis)
            check("sort", x, layout=layout, axis=axis, descending=True)
            check("topk", x, layout=layout, axis=axis, descending=False, k=4)


def test_a_step_of_decoding_and_sampling_is_one_native_call():
    def step(logits, rates):
        angles = paddle.arange(logits.shape[0]).astype("float32")[:, None] * 1e4**-rates
        values, tokens = (logits * angles.cos() + angles.sin().floor()).topk(3)
        kept = paddle.nn.functional.softmax(values).cumsum(-1) < 0.9
        return (tokens // 2 % 3 * kept.astype("int64")).sum(), kept.all(-1), logits.argmax(-1)

    compiled = paddle.jit.to_static(step, full_graph=True)
    operands = paddle.randn([4, 40]), paddle.rand([40])
    for found, wanted in zip(compiled(*operands), step(*operands), strict=True):
        assert found.tolist() == wanted.tolist()
    assert "1 native call of" in paddle.explain(compiled)
    assert "NumPy" not in paddle.explain(compiled)


ON_OPEN_SIZES = [
    ("argmax", {"axis": 1}),
    ("argsort", {"axis": 1, "descending": True}),
    ("topk", {"axis": 1, "descending": True, "k": 2}),
    ("cumsum", {"axis": 0}),
    ("cumsum", {"axis": 1}),
    ("matmul", {"transpose_x": False, "transpose_y": False}),
    ("matmul", {"transpose_x": False, "transpose_y": True}),
]


@pytest.mark.parametrize(
    ("name", "settings"), [*ON_OPEN_SIZES, ("sort", {"axis": 1, "descending": False})]
)
def test_one_plan_serves_every_size(name, settings):
    def shapes(m, n):
        return [(1, n if settings["transpose_y"] else m), (m, n)] if name == "matmul" else [(m, n)]

    backend, graph, dtype = backend_for(RUNNABLE[0]), Graph(), as_dtype("float32")
    with open_to(sizes := GuardedSizes()):
        given = shapes(sizes.input(5, 2, 4096), sizes.input(9, 2, 4096))
        graph.inputs += [graph.new_value(Spec(shape, dtype)) for shape in given]
        graph.outputs += map(Output, graph.add(PRIMITIVES[name], *graph.inputs, **settings))
        examples = [Layout.of(shape, dtype, dense_strides(shape)) for shape in given]
        template = backend.compile_open(graph, examples, sizes)
    for m, n in [(2, 2), (3, 200), (300, 7), (65, 4096)]:
        arrays = [typed(np.random.default_rng(0).integers(9, size=s), dtype) for s in shapes(m, n)]
        executable = template(m, n)
        assert "NumPy" not in str(executable.describe())
        wanted = reference.REFERENCE.run(PRIMITIVES[name], arrays, settings)
        np.testing.assert_array_equal(executable(arrays)[0], wanted)


@pytest.mark.parametrize(("name", "settings"), ON_OPEN_SIZES)
def test_eager_templates_give_the_bits_of_known_sizes(name, settings, caplog):
    rng, changing, known = np.random.default_rng(0), CpuBackend(), CpuBackend()
    sizes = [(2, 40, 50), (3, 45, 60), (5, 70, 33), (4, 300, 310), (8, 290, 320), (9, 280, 330)]
    caplog.set_level("DEBUG", "oarlock.cpu")
    for rows, m, n in [*sizes, (2, 31, 90), (3, 90, 31), (2, 64, 64)]:
        first = [(rows, n if settings["transpose_y"] else m)] if name == "matmul" else []
        arrays = [rng.standard_normal(shape, "f") for shape in (*first, (m, n))]
        known._forget_plans()
        both = [
            each.read(each.run(PRIMITIVES[name], arrays, settings)) for each in (changing, known)
        ]
        np.testing.assert_array_equal(*both)
    assert any(family.templates for family in changing._templates._families.values())
    assert not caplog.records  # Nothing ran on NumPy, and no template failed.
