"""Checking the first and second derivatives of any function against finite differences."""

import numpy as np
from numpy.testing import assert_allclose

import oarlock as paddle

STEP = 1e-5


def _noise(random, shape, is_complex):
    values = random.standard_normal(shape)
    return values + 1j * random.standard_normal(shape) if is_complex else values


def _weighted(results):
    """A real number that depends on every floating result."""
    random = np.random.default_rng(1)
    results = results if isinstance(results, (tuple, list)) else [results]
    return sum(
        (x * paddle.to_tensor(_noise(random, x.shape, x.is_complex()))).real().sum()
        for x in results
        if x is not None and (x.is_floating_point() or x.is_complex())
    )


def _gradients(function, tensors):
    loss = _weighted(function(*tensors))
    if loss.stop_gradient:
        return [None] * len(tensors)
    return paddle.grad(loss, list(tensors), create_graph=True, allow_unused=True)


def check_derivatives(function, *arrays, order=2):
    """Compare derivatives up to `order` with central differences along a random direction."""
    random = np.random.default_rng(2)
    directions = [_noise(random, a.shape, a.dtype.kind == "c") for a in arrays]

    def at(step):
        moved = (a + step * d for a, d in zip(arrays, directions))
        return [paddle.to_tensor(a, stop_gradient=False) for a in moved]

    ahead, behind = (float(_weighted(function(*at(step)))) for step in (STEP, -STEP))
    tensors = at(0)
    slope = 0
    for grad, x, direction in zip(_gradients(function, tensors), tensors, directions):
        if grad is not None:
            assert (grad.shape, grad.dtype) == (x.shape, x.dtype)
            slope += np.vdot(grad.numpy(), direction).real
    assert_allclose(slope, (ahead - behind) / (2 * STEP), rtol=2e-5, atol=1e-7)
    if order > 1:
        check_derivatives(lambda *xs: _gradients(function, xs), *arrays, order=order - 1)


def check_values(actual, expected, tolerance=1e-9):
    """Tensors, or tuples of them, against arrays of the same shapes."""
    if isinstance(actual, (tuple, list)):
        for pair in zip(actual, expected, strict=True):
            check_values(*pair, tolerance)
        return
    assert actual.shape == np.shape(expected)
    assert_allclose(actual.numpy(), expected, rtol=tolerance, atol=tolerance)
