"""Which operators run in 16 bits (white) and which in float32 (black), by Paddle's names."""

from __future__ import annotations

WHITE_LIST = {
    "conv2d", "einsum", "flash_attn", "fused_gemm_epilogue", "fused_rotary_position_embedding",
    "linear_v2", "matmul", "matmul_v2", "max_pool2d_with_index", "mul",
}  # fmt: skip
ONLY_FP16_WHITE_LIST = {
    "fake_quantize_dequantize_abs_max", "fake_quantize_dequantize_moving_average_abs_max",
    "fused_attention", "fused_feedforward",
}  # fmt: skip
FP16_WHITE_LIST = WHITE_LIST | ONLY_FP16_WHITE_LIST
BF16_WHITE_LIST = WHITE_LIST

# Black at O1.
FP16_BLACK_LIST = {
    "acos", "asin", "atanh", "c_softmax_with_cross_entropy",
    "c_softmax_with_multi_label_cross_entropy", "cosh", "cross_entropy", "cross_entropy2",
    "cumprod", "cumsum", "dist", "erfinv", "exp", "expm1", "frobenius_norm", "group_norm",
    "hsigmoid_loss", "huber_loss", "layer_norm", "log", "log10", "log2", "log_loss", "log_softmax",
    "margin_cross_entropy", "mean", "nll_loss", "pnorm", "pow", "reciprocal", "reduce_mean",
    "reduce_prod", "reduce_sum", "renorm", "rsqrt", "sigmoid_cross_entropy_with_logits", "sinh",
    "softmax", "softmax_with_cross_entropy", "softmin", "softplus", "square", "tan", "tanh_shrink",
    "triplet_margin_loss",
}  # fmt: skip
BF16_BLACK_LIST = FP16_BLACK_LIST

# Black at O1 and O2.
EXTRA_BLACK_LIST = {
    "bicubic_interp_v2", "bilinear_interp_v2", "linear_interp_v2", "lookup_table",
    "lookup_table_v2", "nearest_interp_v2", "scatter", "trilinear_interp_v2",
}  # fmt: skip


def white_list() -> dict[str, dict[str, set[str]]]:
    """The default white list, by dtype and level."""
    lists = {"float16": FP16_WHITE_LIST, "bfloat16": BF16_WHITE_LIST}
    return {dtype: dict.fromkeys(("OD", "O1", "O2"), names) for dtype, names in lists.items()}


def black_list() -> dict[str, dict[str, set[str]]]:
    """The default black list, by dtype and level."""
    lists = {"float16": FP16_BLACK_LIST, "bfloat16": BF16_BLACK_LIST}
    return {
        dtype: {"OD": set(), "O1": names | EXTRA_BLACK_LIST, "O2": EXTRA_BLACK_LIST}
        for dtype, names in lists.items()
    }
