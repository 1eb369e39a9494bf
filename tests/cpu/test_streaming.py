"""Products of a few rows with a large matrix, whose numbers may be narrow or packed."""

import numpy as np
import pytest
from harness import RUNNABLE, TOLERANCE, assert_close, in_dtype, isolated_threads, kernels, laid_out

from oarlock._backends.cpu import kernels as lowered
from oarlock._core.state import state
from oarlock._ir import reference
from oarlock._primitives.matmul import matmul
from oarlock._primitives.packed import packed_matmul

pytestmark = [pytest.mark.parametrize("target", RUNNABLE), pytest.mark.sampled(3)]


def check(primitive, arrays, dtype, **settings):
    """Against the reference. Returns the plan."""
    backend = state.backend
    found = backend.run(primitive, [*map(laid_out, arrays)], settings)
    assert_close(found, reference.REFERENCE.run(primitive, arrays, settings), TOLERANCE[dtype])
    specs = reference.infer(primitive, arrays, settings)
    return lowered.plan_for(primitive, arrays, settings, specs, False, backend.target, 1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float64"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_matrix_is_read_where_it_lies(target, dtype, turned):
    rng = np.random.default_rng(0)
    for x, y in [
        ((1, 1, 67), (67, 4101)),
        ((2, 3 if turned else 1, 515), (515, 519)),
        ((2, 1, 64), (2, 64, 33)),
    ]:
        stored = (*y[:-2], y[-1], y[-2]) if turned else y
        arrays = [in_dtype(rng.standard_normal(shape), dtype) for shape in (x, stored, y[-1:])]
        for operands in (arrays, arrays[:2]):
            with isolated_threads(target, 3) if dtype == "float32" else kernels(target):
                plan = check(matmul, operands, dtype, transpose_x=False, transpose_y=turned)
            assert plan.steps[0].kernel.name == ("dots" if turned else "add_rows")
            assert plan.workspace_bytes < arrays[1].nbytes / 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("bits", "groups", "tiled"),
    [(8, 1, True), (8, 3, True), (4, 1, True), (4, 6, True), (8, 1, False)],
)
def test_packed_weights_stay_packed(target, dtype, bits, groups, tiled):
    rng, inputs, outputs = np.random.default_rng(0), 384, 260
    weight = rng.integers(-128, 128, (outputs * bits // 8, inputs), np.int8)
    for rows in (23, 1):
        shapes = (1, rows, inputs), (groups, outputs), (outputs,)
        x, scale, bias = (in_dtype(rng.standard_normal(shape), dtype) for shape in shapes)
        with kernels(target):
            plan = check(packed_matmul, [x, weight, scale, bias], dtype, bits=bits, tiled=tiled)
    assert plan.workspace_bytes < weight.nbytes / 8
