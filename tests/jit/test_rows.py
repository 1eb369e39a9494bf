"""Elementwise work around a reduction along rows is one launch, and gives what it gave apart."""

import numpy as np
import pytest
from harness import RUNNABLE, kernels

import oarlock as paddle
from oarlock._backends.cpu.graphs import rows


def rms_norm(x, w, axis=-1):
    return x * paddle.rsqrt(x.pow(2).mean(axis, True) + 1e-5) * w


def softmax(x, w):
    shares = (x * w - (x * w).max(-1, True)).exp()
    return shares / shares.sum(-1, True)


def with_statistics(x, w):
    mean = x.mean(-1, True)
    deviation = (x - mean).pow(2).mean(-1, True).sqrt()
    return (x - mean) / deviation * w, mean, deviation


def beside_another_view(x, w):
    y = x.cumsum(0)
    return rms_norm(y + y.flip(1), y).cumsum(1)


def in_16_bits(x, w):
    return rms_norm(x.astype("bfloat16").astype("float32"), w).astype("bfloat16")


def with_counts(x, w):
    return paddle.where(x > w, x, 0.0) / ((x > w).sum(-1, keepdim=True) + 1).astype("float32")


def along_channels(x, w):
    return rms_norm(x.transpose([0, 2, 1]), w[:, None], 1)


def across_rows(x, w):
    return rms_norm(x.cumsum(0), w, 1).cumsum(0)


def in_place(x, w):
    return x.copy_(rms_norm(x, w))


FUSED = [rms_norm, softmax, with_statistics, beside_another_view, in_16_bits, with_counts]
FUSED += [along_channels]
APART = [across_rows, in_place]


def results(function, shape):
    rng = np.random.default_rng(0)
    arrays = rng.standard_normal(shape, "f"), rng.standard_normal(shape[-1], "f")
    for _ in range(2):
        found = function(*map(paddle.to_tensor, arrays))
    return [x.astype("float32").numpy() for x in (found if type(found) is tuple else [found])]


@pytest.mark.sampled(5)
@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("function", FUSED + APART)
def test_a_row_goes_through_all_steps_at_once(target, function, monkeypatch):
    shape, found = (5, 131, 77), []
    with kernels(target):
        for widths in (rows.WIDTHS, ()):
            monkeypatch.setattr(rows, "WIDTHS", widths)
            compiled = paddle.jit.to_static(function, full_graph=True)
            found.append(results(compiled, shape))
            assert paddle.explain(compiled).count("row by row") == bool(
                widths and function in FUSED
            )
    for fused, apart, eager in zip(*found, results(function, shape), strict=True):
        np.testing.assert_array_equal(fused, apart)
        np.testing.assert_allclose(fused, eager, 1e-2 if function is in_16_bits else 1e-4, 1e-5)


@pytest.mark.parametrize("shape", [(32,), (1, 8192), (9, 4100)])
def test_few_or_long_rows(shape):
    compiled = paddle.jit.to_static(softmax, full_graph=True)
    np.testing.assert_allclose(results(compiled, shape), results(softmax, shape), 1e-5)
    assert "1 native call of 1 kernel launch" in paddle.explain(compiled)
