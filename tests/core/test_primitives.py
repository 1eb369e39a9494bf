"""Every primitive against its NumPy reference and against finite differences."""

import subprocess
import sys

import numpy as np
import pytest
from harness import (
    LAYOUTS,
    RUNNABLE,
    TOLERANCE,
    assert_close,
    in_dtype,
    isolated_threads,
    kernels,
    laid_out,
)
from primitive_table import IDS, TABLE, Draw

from oarlock._backends.cpu import kernels as lowered
from oarlock._backends.cpu.codegen.targets import TARGETS
from oarlock._core.state import using
from oarlock._core.tensor import wrap
from oarlock._ir import reference
from oarlock._ir.reference import REFERENCE
from oarlock._primitives.differentiation import gradients

each_row = pytest.mark.parametrize("row", TABLE, ids=IDS)
DIFFERENTIABLE = [
    pytest.param(row, id=id) for row, id in zip(TABLE, IDS) if row.primitive.vjp and row.orders
]


def results_of(row, tensors, settings):
    results = row.primitive(*tensors, **settings)
    return results if isinstance(results, list) else [results]


def values(row, arrays, settings):
    return [result._array() for result in results_of(row, map(wrap, arrays), settings)]


LISTING = """
import importlib, importlib.util, pkgutil, sys

def load(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        try:
            if module.name != "oarlock.__main__":
                loaded = importlib.import_module(module.name)
                if module.ispkg:
                    load(loaded)
        except ImportError as error:  # Only an optional dependency may be missing.
            if (error.__cause__ or error).name not in ("jax", "mpi4py", "PyInstaller"):
                raise

spec = importlib.util.find_spec("oarlock")
oarlock = sys.modules["oarlock"] = importlib.util.module_from_spec(spec)  # Still without the API.
load(importlib.import_module("oarlock._primitives"))
from oarlock._primitives.composite import Formula
from oarlock._core.primitive import PRIMITIVES
at_home = set(PRIMITIVES)
spec.loader.exec_module(oarlock)
load(oarlock)
print(*at_home)
print(*(name for name, p in PRIMITIVES.items() if name not in at_home and type(p) is not Formula))
"""


def test_the_table_has_every_primitive():
    """Only a formula may stand beside its user: it is made of primitives that are here."""
    listing = subprocess.check_output([sys.executable, "-c", LISTING], text=True)
    at_home, elsewhere = (set(line.split()) for line in listing.splitlines())
    # The core places tensors with the first. The others need ranks, and are tested on them.
    exchange = (
        "start_all_reduce advance_all_reduces confirm_use wait_all_reduce sum_rows_over_ranks"
    )
    assert elsewhere == {"transfer", "collective", "term_of_sum_over_ranks", *exchange.split()}
    assert at_home | {"transfer"} == {row.name for row in TABLE}


@each_row
def test_the_reference_keeps_the_shape_rule(row):
    for n in (0, 1, 3):
        arrays, settings = row.build(n)
        specs = reference.infer(row.primitive, arrays, settings)
        with using(REFERENCE):
            results = results_of(row, map(wrap, arrays), settings)
        for result, spec in zip(
            results, specs if isinstance(specs, list) else [specs], strict=True
        ):
            shape = [
                size if size >= 0 else actual for size, actual in zip(spec.shape, result.shape)
            ]
            assert (result.shape, result.dtype) == (shape, spec.dtype)


@pytest.mark.sampled(12)
@pytest.mark.parametrize(
    ("row", "target"),
    [
        pytest.param(row, target, id=f"{id}-{target}")
        for row, id in zip(TABLE, IDS)
        for target in (RUNNABLE if row.has_kernel else RUNNABLE[:1])  # NumPy has no targets.
    ],
)
def test_kernels_match_the_reference(row, target):
    runs = [("float32", n, "dense") for n in (0, 1, 3, 32)]
    runs += [("float32", 19, layout) for layout in LAYOUTS]
    runs += [(dtype, 19, "dense") for dtype in ("float64", "float16", "bfloat16")]
    for dtype, n, layout in runs:
        if dtype in ("float16", "bfloat16") and "arity" in row.build(1)[1]:
            continue  # Their residuals stay float32; the test of gradients covers them.
        arrays, settings = row.build(n)
        arrays = [in_dtype(array, dtype) for array in arrays]
        with using(REFERENCE):
            expected = values(row, arrays, settings)
        mixed = [laid_out(a, "dense" if i == 2 else layout) for i, a in enumerate(arrays)]
        with kernels(target):
            actual = values(row, mixed, settings)
        for got, want in zip(actual, expected, strict=True):
            assert got.dtype == want.dtype
            assert_close(got, want, TOLERANCE[dtype])
        for after, before in zip(mixed, arrays):
            assert after.tobytes() == before.tobytes(), "an operand changed"


@pytest.mark.parametrize("row", [pytest.param(r, id=i) for r, i in zip(TABLE, IDS) if r.has_kernel])
def test_threads_keep_out_of_each_others_way(row):
    arrays, settings = row.build(19)
    arrays = [in_dtype(array, "float32") for array in arrays]
    with using(REFERENCE):
        expected = values(row, arrays, settings)
    with isolated_threads(RUNNABLE[0], 7):
        for got, want in zip(values(row, arrays, settings), expected, strict=True):
            assert_close(got, want, TOLERANCE["float32"])


def derivative(function, direction):
    """`function` maps tensors to tensors. This gives the gradients of their weighted sum."""

    def differentiated(tensors):
        outputs = [out for out in function(tensors) if out is not None and not out.stop_gradient]
        inputs = [x for x in tensors if not x.stop_gradient]
        seeds = weights_for(outputs, direction)
        return gradients(outputs, inputs, seeds, create_graph=True, retain_graph=True)

    return differentiated


def random_like(arrays, seed):
    draw = Draw(seed)
    return [
        (draw.complex if a.dtype.kind == "c" else draw)(*a.shape).astype(a.dtype) for a in arrays
    ]


def weights_for(outputs, seed):
    return [wrap(array) for array in random_like([out._array() for out in outputs], seed)]


def is_inexact(array):
    return array.dtype.kind not in "biu"


def tracked(arrays, fixed=()):
    tensors = [wrap(array) for array in arrays]
    for position, (tensor, array) in enumerate(zip(tensors, arrays)):
        tensor.stop_gradient = position in fixed or not is_inexact(array)
    return tensors


def check_against_differences(function, arrays, fixed, seed):
    def objective(arrays):
        outputs = [
            out
            for out in function(tracked(arrays, fixed))
            if out is not None and not out.stop_gradient
        ]
        pairs = zip(weights_for(outputs, seed), outputs)
        return sum(np.vdot(weight._array(), out._array()).real for weight, out in pairs)

    grads = iter(derivative(function, seed)(tracked(arrays, fixed)))
    for position, (array, step) in enumerate(zip(arrays, random_like(arrays, seed + 1))):
        if is_inexact(array) and position not in fixed:
            up, down = (
                objective(
                    [*arrays[:position], np.asarray(array + h * step), *arrays[position + 1 :]]
                )
                for h in (1e-6, -1e-6)
            )
            grad = next(grads)
            slope = 0 if grad is None else np.vdot(grad._array(), step).real
            assert slope == pytest.approx((up - down) / 2e-6, rel=2e-5, abs=2e-6), position


@pytest.mark.parametrize(
    "row", [pytest.param(r, id=i) for r, i in zip(TABLE, IDS) if r.primitive.vjp]
)
@pytest.mark.sampled(2)
def test_two_orders_of_derivative_match_finite_differences(row):
    for n in (0, 1, 3):
        arrays, settings = row.build(n)

        def function(tensors, settings=settings):
            results = results_of(row, row.prepare(*tensors) if row.prepare else tensors, settings)
            return [result for result in results if is_inexact(result._array())]

        with using(REFERENCE):
            for seed in (1, 5)[: row.orders]:
                check_against_differences(function, arrays, row.fixed, seed)
                function = derivative(function, 3)
            if row.orders < 2:
                with pytest.raises(NotImplementedError, match="derivative"):
                    derivative(function, 5)(tracked(arrays, row.fixed))


@pytest.mark.sampled(12)
@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("row", DIFFERENTIABLE)
def test_gradients_on_kernels_match_the_reference(row, target):
    arrays, settings = row.build(19)
    function = derivative(
        lambda xs: [r for r in results_of(row, xs, settings) if is_inexact(r._array())], 1
    )
    # Gradient primitives keep float32 residuals, and rounding moves a recurrent relu's kinks.
    narrow = [] if "arity" in settings or row.name == "rnn_relu" else ["bfloat16"]
    for dtype in ("float32", *narrow):
        typed = [in_dtype(array, dtype) for array in arrays]
        with using(REFERENCE):
            expected = function(tracked(typed, row.fixed))
        with kernels(target):
            actual = function(
                tracked([laid_out(array, "channels_last") for array in typed], row.fixed)
            )
        for got, want in zip(actual, expected, strict=True):
            assert (got is None) == (want is None)
            if want is not None:
                assert got.dtype is want.dtype
                assert_close(got._array(), want._array(), 3 * TOLERANCE[dtype])


@pytest.mark.parametrize(
    "row",
    [each for each in DIFFERENTIABLE if "_grad-" not in each.id and each.values[0].takes_repeats],
)
def test_an_operand_may_repeat_one_number(row):
    """With strides of zero, as default weights and the gradients of sums have."""
    arrays, settings = row.build(5)
    function = derivative(
        lambda xs: [r for r in results_of(row, xs, settings) if is_inexact(r._array())], 1
    )
    for position, array in enumerate(arrays):
        typed = [in_dtype(each, "float32") for each in arrays]
        number = np.round(array.flat[-1] * 64) / 64  # So few bits that its mean is exact.
        typed[position] = np.broadcast_to(number.astype(typed[position].dtype), array.shape)
        with using(REFERENCE):
            expected = function(tracked(typed, row.fixed))
        with kernels(RUNNABLE[0]):
            actual = function(tracked(typed, row.fixed))
        for got, want in zip(actual, expected, strict=True):
            if want is not None:
                assert_close(got._array(), want._array(), 1e-3)


def kernels_of(row, target):
    arrays, settings = row.build(19)
    arrays = [in_dtype(array, "float32") for array in arrays]
    specs = reference.infer(row.primitive, arrays, settings)
    plan = lowered.plan_for(row.primitive, arrays, settings, specs, False, TARGETS[target], 2)
    return {step.kernel for step in plan.steps}


@pytest.mark.parametrize("target", TARGETS)
def test_rows_have_kernels_on_every_target(target):
    """A row that quietly fell back on NumPy would pass the comparisons above."""
    by_row = [kernels_of(row, target) for row in TABLE if row.has_kernel]
    assert all(by_row)
