"""Checking a function of tensors against a NumPy formula and against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oarlock as paddle


def draw(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def check(function, formula, *arrays):
    """Values in float64 and in float32, where kernels run, and each operand's gradient in both."""
    expected = np.asarray(formula(*arrays))
    weights = draw(*expected.shape, seed=7)
    for dtype, tolerance in (("float64", 1e-6), ("float32", 3e-4)):
        tensors = [paddle.to_tensor(array, dtype, stop_gradient=False) for array in arrays]
        result = function(*tensors)
        assert (result.shape, result.numpy().dtype) == (expected.shape, dtype)
        assert_allclose(result.numpy(), expected, tolerance, tolerance)
        grads = paddle.grad(result, tensors, paddle.to_tensor(weights, dtype))
        for position, (array, grad) in enumerate(zip(arrays, grads)):
            step = draw(*array.shape, seed=position + 8)
            up, down = (
                formula(*arrays[:position], array + h * step, *arrays[position + 1 :])
                for h in (1e-6, -1e-6)
            )
            slope = np.sum((up - down) * weights) / 2e-6
            assert np.sum(grad.numpy() * step) == pytest.approx(
                slope, 10 * tolerance, 10 * tolerance
            )
