"""The names under which the API's functions appear in white and black lists."""

from __future__ import annotations

import functools

# Where Paddle's operator has another name than the function, or is one of several.
_OPERATORS = {
    "add": "elementwise_add",
    "adaptive_avg_pool2d": "pool2d",
    "adaptive_max_pool2d": "max_pool2d_with_index",
    "avg_pool2d": "pool2d",
    "batch_norm": "sync_batch_norm",
    "binary_cross_entropy": "bce_loss",
    "binary_cross_entropy_with_logits": "sigmoid_cross_entropy_with_logits",
    "conv1d": "conv2d depthwise_conv2d",
    "conv1d_transpose": "conv2d_transpose",
    "conv2d": "depthwise_conv2d",
    "cross_entropy": "softmax_with_cross_entropy cross_entropy_with_softmax cross_entropy2",
    "ctc_loss": "warpctc",
    "divide": "elementwise_div",
    "embedding": "lookup_table lookup_table_v2",
    "flash_attention": "flash_attn",
    "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish",
    "kl_div": "kldiv_loss",
    "linear": "linear_v2 matmul matmul_v2",
    "matmul": "matmul_v2",
    "matrix_norm": "frobenius_norm",
    "max": "reduce_max",
    "max_pool2d": "pool2d",
    "maximum": "elementwise_max",
    "mean": "reduce_mean",
    "min": "reduce_min",
    "minimum": "elementwise_min",
    "mm": "matmul matmul_v2",
    "multiply": "elementwise_mul",
    "norm": "pnorm p_norm frobenius_norm",
    "normalize": "pnorm p_norm",
    "pow": "elementwise_pow",
    "prod": "reduce_prod",
    "scaled_dot_product_attention": "flash_attn",
    "smooth_l1_loss": "huber_loss",
    "std": "reduce_sum",
    "subtract": "elementwise_sub",
    "sum": "reduce_sum",
    "tanhshrink": "tanh_shrink",
    "tensordot": "matmul matmul_v2",
    "var": "reduce_sum",
    "vector_norm": "pnorm p_norm",
}
_INTERPOLATIONS = [
    f"{mode}_interp{version}"
    for mode in ("bicubic", "bilinear", "linear", "nearest", "trilinear")
    for version in ("", "_v2")
]


@functools.cache
def operator_names(function: str) -> frozenset[str]:
    """Every name that selects `function`, its own included."""
    others = _INTERPOLATIONS if function in ("interpolate", "upsample") else ()
    return frozenset((function, *others, *_OPERATORS.get(function, "").split()))


def is_loss(function: str) -> bool:
    """Paddle composes most losses from black operators, so they end in float32 with those."""
    return function.endswith(("_loss", "_div", "_cost")) or "cross_entropy" in function
