"""Which keys each attention function shows to a query when their numbers differ.

Paddle's CPU build aligns the first query with the first key, in all the functions that it runs.
The others follow their GPU kernels: cuDNN's and CUTLASS's align the first, FlashAttention the last.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oarlock as paddle
from oarlock import compat
from oarlock.incubate.nn import functional as fused
from oarlock.nn.functional import flash_attention as flash


def heads_first(*operands):
    return (x.swapaxes(1, 2) for x in operands)


def bounds(x):
    return paddle.to_tensor([0, x.shape[1]], "int32")


def multihead(q, k, v, **options):
    layer = compat.nn.MultiheadAttention(q.shape[3], 1, batch_first=True)
    return layer(q[:, :, 0], k[:, :, 0], v[:, :, 0], is_causal=True, **options)[1]


def unpadded(q, k, v):
    sizes = bounds(q), bounds(k), q.shape[1], k.shape[1]
    return flash.flash_attn_unpadded(q[0], k[0], v[0], *sizes, 1.0, causal=True)[0]


AT_THE_FIRST = {
    "scaled": lambda *x: flash.scaled_dot_product_attention(*x, is_causal=True),
    "flash": lambda *x: flash.flash_attention(*x, causal=True)[0],
    "flash_weights": lambda *x: flash.flash_attention(*x, causal=True, return_softmax=True)[1],
    "compat": lambda *x: compat.nn.functional.scaled_dot_product_attention(
        *heads_first(*x), is_causal=True
    ),
    "multihead": multihead,
    "fused": lambda *x: fused.fused_dot_product_attention(*x, is_causal=True),
    "variable_length": lambda q, k, v: fused.variable_length_memory_efficient_attention(
        *heads_first(q, k, v), bounds(q)[1:], bounds(k)[1:], causal=True
    ),
}
AT_THE_LAST = {
    "unpadded": unpadded,
    "flashmask": lambda *x: flash.flashmask_attention(*x, causal=True),
}


def probes(queries, keys):
    """Operands whose scores are equal, and whose result is the weights."""
    zeros = (paddle.zeros([1, length, 1, keys]) for length in (queries, keys))
    return *zeros, paddle.eye(keys).reshape([1, keys, 1, keys])


def assert_sees(weights, visible):
    expected = visible / np.maximum(visible.sum(1, keepdims=True), 1)
    assert_allclose(weights.numpy().reshape(visible.shape), expected, atol=1e-6)


@pytest.mark.parametrize(("queries", "keys"), [(1, 4), (2, 4), (4, 2)])
@pytest.mark.parametrize("name", AT_THE_FIRST | AT_THE_LAST)
def test_alignment(name, queries, keys):
    weights = (AT_THE_FIRST | AT_THE_LAST)[name](*probes(queries, keys))
    assert_sees(weights, np.tri(queries, keys, keys - queries if name in AT_THE_LAST else 0))


def test_multihead_attention_is_causal_beside_a_mask():
    hidden = np.tile(np.arange(4) == 1, (3, 1))
    weights = multihead(*probes(3, 4), attn_mask=paddle.to_tensor(hidden))
    assert_sees(weights, np.tri(3, 4) * ~hidden)
