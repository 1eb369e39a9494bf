"""Which slots and attributes of a call in Paddle 2 are which operands and attributes today.

`ROWS` is by today's names. An operator's statement has its old ones, if they differ. Where several
operators had one name, a call is the first of them whose row it fits.

A slot is its name, with `?` if it may be empty, `*` if it holds several tensors, and `[]` if it
holds a tensor array. `-` is one that Paddle 2 does not have.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

REQUIRED: Any = ...


class Setting(NamedTuple):
    """An operand that was an attribute, unless one of `slots` has it. The first one decides."""

    attribute: str
    slots: str = ""
    default: Any = REQUIRED


class Was(NamedTuple):
    """An attribute, by its old name."""

    old: str
    default: Any = REQUIRED
    is_dtype: bool = False  # It was a number, which is negative if the dtype is not given.


class Row(NamedTuple):
    operands: tuple[str | Setting, ...]
    results: tuple[str, ...]  # Other outputs are internals.
    attributes: dict[str, Was]
    only: Mapping[str, Any]  # Old attributes that must have these values, if they are there.
    hints: tuple[str, ...]  # Old attributes and slots that bear on no result of this operator.


# They say where and how Paddle would compute a result, or record how the model was made.
HINTS = frozenset(
    """activation_bits bit_length exhaustive_search fix_seed force_cpu force_fp32_output in_dtype
    infer_flags is_test mkldnn_data_type name onednn_data_type op_device op_namescope op_role
    out_threshold place_type quantization_type seed skip_eager_deletion_vars skip_quant use_addto
    use_cudnn use_gpudnn use_mkldnn use_onednn use_quantizer weight_bits with_quant_attr
    workspace_size_MB""".split()  # noqa: SIM905
)
HINT_ENDINGS = (
    ".min",
    ".max",
    "@",
    *(f"{n}_threshold" for n in range(10)),
)  # Calibration's, mostly.

# What some old kernels could do besides. Unless a row says more, only these values are accepted.
NEUTRAL: dict[str, Any] = {
    "axis": -1, "out_dtype": -1, "head_number": 1, "x_data_format": "", "y_data_format": "",
    "fuse_activation": "", "fuse_alpha": 0, "fuse_beta": 0, "fuse_brelu": False,
    "fuse_activation_alpha": 0, "fuse_activation_beta": 0, "fuse_activation_scale": 1,
    "fuse_activation_type": "", "fuse_brelu_threshold": 6, "fuse_relu": False,
    "fuse_relu_before_depthwise_conv": False,
    "fuse_residual_connection": False, "fuse_with_relu": False, "padding_weights": False,
    "Scale_in": 1, "Scale_in_eltwise": 1, "Scale_out": 1, "Scale_weights": [1], "Scale_x": 1,
    "Scale_y": 1, "scale_out": 1, "scale_x": 1, "scale_y": [1],
    **{f"fused_{step}_{x}": [] for step in ("reshape", "transpose") for x in ("X", "Y", "Out")},
}  # fmt: skip

ROWS: dict[str, Row] = {}
_Shared: TypeAlias = dict[str, Any]  # Attributes of several rows.


def _rows(
    names: str,
    /,
    *operands: str | Setting,
    out: str = "Out",
    only: Mapping[str, Any] | None = None,
    hints: str = "",
    **attributes: Any,
) -> None:
    """An attribute that has kept its name is given by its default."""
    row = Row(
        tuple(slot for x in operands for slot in (x.split() if isinstance(x, str) else [x])),
        tuple(out.split()),
        {name: x if isinstance(x, Was) else Was(name, x) for name, x in attributes.items()},
        only or {},
        tuple(hints.split()),
    )
    ROWS.update(dict.fromkeys(names.split(), row))


def _required(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), REQUIRED)


def _dtype(default: Any = REQUIRED, old: str = "dtype") -> Was:
    return Was(old, default, is_dtype=True)


# Arithmetic and activations.

_rows(
    """abs acos acosh as_complex as_real asin asinh assign atan atanh bernoulli bitwise_not ceil
    conj cos cosh digamma erf erfinv exp expm1 floor imag isfinite isinf isnan lgamma log log10
    log1p log2 logical_not logsigmoid poisson real reciprocal relu rsqrt share_data_ sigmoid sign
    silu sin sinh softsign sqrt square tan tanh tanh_shrink trunc""",
    "X",
)
_rows(
    """add bitwise_and bitwise_or bitwise_xor bmm complex divide dot elementwise_pow equal equal_all
    floor_divide fmax fmin greater_equal greater_than less_equal less_than logical_and logical_or
    logical_xor maximum minimum multiply not_equal remainder solve subtract""",
    "X Y",
)
_rows("add_n", "X*")
_rows("atan2", "X1 X2")
_rows("i0 i0e i1 i1e", "x", out="out")
_rows("nextafter", "x y", out="out")
_rows("polygamma", "x", out="out", n=REQUIRED)
_rows("cast", "X", dtype=_dtype(old="out_dtype"))
_rows("celu elu", "X", alpha=1.0)
_rows("clip", "X", Setting("min", "Min"), Setting("max", "Max"))
_rows("gelu", "X", approximate=False)
_rows("hardshrink", "X", threshold=0.5)
_rows("hardsigmoid", "X", slope=0.2, offset=0.5)
_rows("hardswish", "X", only={"threshold": 6.0, "scale": 6.0, "offset": 3.0})
_rows("hardtanh", "X", t_min=0.0, t_max=24.0)
_rows("increment", "X", value=Was("step", 1.0))
_rows("leaky_relu", "X", negative_slope=Was("alpha", 0.02))
_rows("lerp", "X Y Weight")
_rows("log_softmax softmax", "X", axis=-1, hints="data_format")
_rows("logit", "X", eps=1e-6)
_rows("mish", "X", **_Shared({"lambda": Was("threshold", 20.0)}))
_rows("pow", "X", y=Was("factor", 1.0))
_rows("prelu", "X Alpha", data_format="NCHW", mode="all")
_rows("relu6", "X", only={"threshold": 6.0})
_rows("round", "X", decimals=0)
_rows("scale", "X", Setting("scale", "ScaleTensor", 1.0), bias=0.0, bias_after_scale=True)
_rows("selu", "X", **_required("scale alpha"))
_rows("softplus", "X", beta=1.0, threshold=20.0)
_rows("softshrink", "X", threshold=Was("lambda", 0.5))
_rows("stanh", "X", **_required("scale_a scale_b"))
_rows("swish", "X", only={"beta": 1.0})
_rows("thresholded_relu", "X", threshold=1.0, value=0.0)
_rows("where", "Condition X Y")

# Making tensors.

_SHAPE = Setting("shape", "ShapeTensor ShapeTensorList*")
_rows("arange", "Start End Step", dtype=_dtype())
_rows("assign_value", dtype=_dtype(), **_required("shape values"))
_rows("eye", Setting("num_rows"), Setting("num_columns"), dtype=_dtype(5))
_rows("full", shape=[], value=0.0, dtype=_dtype(5))
_rows("full_with_tensor", Setting("value", "ValueTensor", 0.0), _SHAPE, dtype=_dtype(5))
_rows(
    "full_batch_size_like", "Input",
    shape=REQUIRED, dtype=_dtype(5), value=0.0, input_dim_idx=0, output_dim_idx=0,
)  # fmt: skip
_rows("full_like", "X", Setting("value", default=0.0), dtype=_dtype(-1))
_rows("gaussian", _SHAPE, mean=0.0, std=1.0, dtype=_dtype(5))
_rows("is_empty", "X")
_rows("linspace", "Start Stop Num", dtype=_dtype())
_rows("multinomial", "X", Setting("num_samples"), replacement=False)
_rows("numel shape", "Input")
_rows(
    "one_hot", "X", Setting("depth", "depth_tensor"),
    only={"dtype": 5, "allow_out_of_range": False},
)  # fmt: skip
_rows("randint", _SHAPE, dtype=_dtype(3), **_required("low high"))
_rows("randperm", n=REQUIRED, dtype=_dtype(3))
_rows(
    "uniform", _SHAPE, Setting("min"), Setting("max"),
    dtype=_dtype(5), only={"diag_num": 0}, hints="diag_step diag_val",
)  # fmt: skip

# Shaping and joining.

_AXIS = Setting("axis", "AxisTensor", 0)
_REPEATING: _Shared = {"axis": Was("dim", 0), "output_size": -1}
_rows("broadcast_tensors meshgrid", "X*", out="Out*")
_rows("concat", "X*", _AXIS)
_rows("diag", "X", offset=0, padding_value=0.0)
_rows("diagonal", "Input", offset=0, axis1=0, axis2=1)
_rows("expand", "X", Setting("shape", "Shape expand_shapes_tensor*"))
_rows("expand_as", "X Y?", target_shape=[])
_rows("flatten", "X", start_axis=1, stop_axis=1)
_rows("flip", "X", axis=REQUIRED)
_rows("repeat_interleave", "X", repeats=Was("Repeats"), **_REPEATING)
_rows("repeat_interleave_with_tensor_index", "X RepeatsTensor", hints="Repeats", **_REPEATING)
_rows("reshape", "X", Setting("shape", "ShapeTensor* Shape"))
_rows("roll", "X", Setting("shifts", "ShiftsTensor"), axis=[])
_rows("split", "X", Setting("sections", "SectionsTensorList*"), _AXIS, out="Out*", only={"num": 0})
_rows("split_with_num", "X", _AXIS, out="Out*", num=REQUIRED, only={"sections": []})
_rows("squeeze", "X", Setting("axes", default=[]))
_rows("stack", "X*", out="Y", axis=0)
_rows("tile", "X", Setting("repeat_times", "RepeatTimes repeat_times_tensor*"))
_rows("transpose", "X", perm=Was("axis"), hints="data_format")
_rows("triu", "X", diagonal=0, only={"lower": False})
_rows("tril", "X", diagonal=0, only={"lower": True})
_rows("unbind", "X", out="Out*", axis=0)
_rows("unsqueeze", "X", Setting("axes", "AxesTensorList* AxesTensor"))
_rows("unstack", "X", out="Y*", axis=0, num=0)

# Reading and replacing parts.

_STARTS, _ENDS, _STRIDES = (
    Setting(name.lower(), f"{name}Tensor {name}TensorList*", [])
    for name in ("Starts", "Ends", "Strides")
)
_BOUNDS = [Setting(name.lower(), f"{name}TensorList*", []) for name in ("Starts", "Ends", "Steps")]
_PART: _Shared = {"axes": REQUIRED, "decrease_axes": [], "none_axes": []}
_rows("gather", "X Index", Setting("axis", "Axis", 0), hints="overwrite")
_rows("gather_nd index_sample", "X Index")
_rows("index_put", "x indices* value", out="out", accumulate=False)
_rows("index_select", "X Index", axis=Was("dim", 0))
_rows("masked_select", "X Mask", out="Y")
_rows("nonzero", "Condition")
_rows(
    "put_along_axis", "Input Index Value", out="Result",
    axis=Was("Axis"), reduce=Was("Reduce", "assign"), include_self=Was("Include_self", True),
)  # fmt: skip
_rows("scatter", "X Ids Updates", overwrite=True)
_rows("scatter_nd_add", "X Index Updates")
_rows("set_value", "Input", *_BOUNDS, shape=[], values=[], hints="dtype", **_PART)
_rows(
    "set_value_with_tensor", "Input ValueTensor", *_BOUNDS,
    hints="dtype shape values", **_PART,
)  # fmt: skip
_rows("slice", "Input", _STARTS, _ENDS, axes=REQUIRED, decrease_axis=[])
_rows("strided_slice", "Input", _STARTS, _ENDS, _STRIDES, axes=REQUIRED, only={"decrease_axis": []})
_rows("take_along_axis", "Input Index", out="Result", axis=Was("Axis"))

# Tensor arrays.

_rows("array_length", "X[]")
_rows("array_read", "X[] I")
_rows("array_to_tensor", "X[]", out="Out OutIndex", axis=0, use_stack=False)
_rows("array_write_", "Out[] X I", out="Out[]")
_rows("assign_array", "X[]", out="Out[]")
_rows("slice_array", "Input[]", _STARTS, _ENDS, out="Out[]", hints="axes decrease_axis")
_rows(
    "slice_array_dense", "Input[]", Setting("starts", "StartsTensor StartsTensorList"),
    hints="axes decrease_axis ends EndsTensor EndsTensorList",
)  # fmt: skip

# Reducing, sorting and multiplying.

_DIM, _KEEPS = Setting("dim", default=[0]), Was("keep_dim", False)
_SCAN: _Shared = {"flatten": False, "exclusive": False, "reverse": False}
_rows("all amax amin any", "X", axis=Was("dim", [0]), keepdim=_KEEPS, reduce_all=False)
_rows("max mean min prod", "X", _DIM, keepdim=_KEEPS, reduce_all=False)
_rows("frobenius_norm", "X", _DIM, keep_dim=False, reduce_all=False)
_rows("sum", "X", _DIM, dtype=_dtype(-1, "out_dtype"), keepdim=_KEEPS, only={"reduce_all": False})
_rows("mean_all", "X")
_rows("logsumexp", "X", axis=[0], keepdim=False, reduce_all=False)
_rows("argmax argmin", "X", Setting("axis"), keepdims=False, flatten=False, dtype=_dtype(3))
_rows("argsort", "X", out="Out Indices", axis=-1, descending=False, stable=False)
_rows("bincount", "X Weights?", Setting("minlength", default=0))
_rows("cummax cummin", "x", out="out indices", axis=-1, dtype=_dtype(3))
_rows("cumprod", "X", dim=REQUIRED, exclusive=False, reverse=False)
_rows("cumsum", "X", Setting("axis", default=-1), **_SCAN)
_rows("logcumsumexp", "X", axis=-1, **_SCAN)
_rows("mode", "X", out="Out Indices", axis=-1, keepdim=False)
_rows("norm", "X", out="Out Norm", axis=REQUIRED, epsilon=1e-10, is_test=False)
_rows("p_norm", "X", porder=2.0, axis=-1, epsilon=1e-12, keepdim=False, asvector=False)
_rows("searchsorted", "SortedSequence Values", out_int32=False, right=False)
_rows("topk", "X", Setting("k", "K", 1), out="Out Indices", axis=-1, largest=True, sorted=True)
_rows(
    "unique", "X", out="Out Indices Index Counts", only={"is_sorted": True}, is_sorted=REQUIRED,
    return_index=False, return_inverse=False, return_counts=False, axis=[], dtype=_dtype(3),
)  # fmt: skip
_rows("addmm", "Input X Y", beta=Was("Beta", 1.0), alpha=Was("Alpha", 1.0))
_rows("cholesky", "X", upper=False)
_rows("det slogdet", "Input")
_rows("eig", "X", out="Eigenvalues Eigenvectors")
_rows("eigh", "X", out="Eigenvalues Eigenvectors", UPLO="L")
_rows("lu", "X", out="Out Pivots Infos", pivot=Was("pivots", True))
_rows("qr", "X", out="Q R", mode="reduced")
_rows("svd", "X", out="U S VH", full_matrices=False)
_rows("triangular_solve", "X Y", upper=True, transpose=False, unitriangular=False)
_rows("einsum", "Operands*", equation=REQUIRED)
_rows("inverse", "Input", out="Output")
_rows("matmul", "X Y", transpose_x=Was("trans_x", False), transpose_y=Was("trans_y", False))
_rows("fft_c2c", "X", **_required("axes normalization forward"))
_rows("fft_c2r", "X", last_dim_size=0, **_required("axes normalization forward"))
_rows("fft_r2c", "X", **_required("axes normalization forward onesided"))

# Networks.

_LAYOUT = Was("data_layout", "NCHW")
_WINDOWS = _required("strides paddings") | {"padding_algorithm": "EXPLICIT", "data_format": "NCHW"}
_CONVOLUTION: _Shared = _WINDOWS | {"dilations": REQUIRED, "groups": 1}
_POOLING: _Shared = {"global_pooling": False, "adaptive": False, "ceil_mode": False}
_POOL: _Shared = _WINDOWS | _POOLING | {"pooling_type": REQUIRED, "exclusive": True}
_rows("conv2d conv3d depthwise_conv2d", "Input Filter", out="Output", **_CONVOLUTION)
_rows(
    "conv2d_transpose depthwise_conv2d_transpose",
    "Input Filter", Setting("output_size", default=[]),
    out="Output", output_padding=[], **_CONVOLUTION,
)  # fmt: skip
_rows(
    "conv3d_transpose", "Input Filter", out="Output",
    output_padding=[], output_size=[], **_CONVOLUTION,
)  # fmt: skip
_rows("pool2d", "X", Setting("ksize"), **_POOL)
_rows("pool3d", "X", kernel_size=Was("ksize"), **_POOL)
_rows(
    "max_pool2d_with_index max_pool3d_with_index", "X", out="Out Mask",
    kernel_size=Was("ksize"), **_required("strides paddings"), **_POOLING,
)  # fmt: skip
_rows(
    "bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp",
    "X OutSize? SizeTensor*? Scale?", data_format=_LAYOUT, out_d=-1, out_h=-1, out_w=-1, scale=[],
    interp_method=REQUIRED, align_corners=True, align_mode=1,
)  # fmt: skip
_rows(
    "batch_norm", "X Mean Variance Scale? Bias?", out="Y", is_test=False, momentum=0.9,
    epsilon=1e-5, data_format=_LAYOUT, use_global_stats=False, trainable_statistics=False,
)  # fmt: skip
_rows("group_norm", "X Scale? Bias?", out="Y", epsilon=1e-5, groups=REQUIRED, data_format=_LAYOUT)
_rows("instance_norm", "X Scale? Bias?", out="Y", epsilon=1e-5)
_rows("layer_norm", "X Scale? Bias?", out="Y", epsilon=1e-5, begin_norm_axis=1)
_rows(
    "affine_grid", "Theta", Setting("output_shape", "OutputShape"), out="Output", align_corners=True
)
_rows("affine_channel", "X Scale Bias", data_layout="NCHW")
_rows("channel_shuffle", "X", groups=REQUIRED, data_format="NCHW")
_rows(
    "cross_entropy_with_softmax", "Logits Label", out="Softmax Loss", soft_label=False,
    use_softmax=True, numeric_stable_mode=True, ignore_index=-100, axis=-1,
)  # fmt: skip
_rows(
    "dropout", "X Seed?", Setting("dropout_prob", default=0.5),
    is_test=False, mode=Was("dropout_implementation", "downgrade_in_infer"),
)  # fmt: skip
_rows(
    "embedding", "Ids W", padding_idx=-1, sparse=Was("is_sparse", False),
    hints="""entry entry_config epmap grad_inplace height_sections is_distributed remote_prefetch
    slot table_class table_names trainer_id""",
)  # fmt: skip
_rows(
    "flash_attn", "q k v fixed_seed_offset? attn_mask?", out="out",
    dropout=0.0, causal=False, return_softmax=False, is_test=False, rng_name="",
)  # fmt: skip
_rows("fold", "X", out="Y", **_required("output_sizes kernel_sizes strides paddings dilations"))
_rows("gather_tree", "Ids Parents")
_rows(
    "grid_sample", "X Grid", out="Output", mode="bilinear", padding_mode="zeros", align_corners=True
)
_rows("pad", "X", Setting("pad_value", default=0.0), paddings=REQUIRED)
_rows(
    "pad3d", "X", Setting("paddings", "Paddings"),
    mode="constant", pad_value=Was("value", 0.0), data_format="NCDHW",
)  # fmt: skip
_rows("pixel_shuffle", "X", upscale_factor=1, data_format="NCHW")
_rows("pixel_unshuffle", "X", downscale_factor=1, data_format="NCHW")
_rows("maxout", "X", groups=REQUIRED, axis=1)
_rows(
    "rnn", "Input PreState* WeightList* SequenceLength? -", out="Out - State*", dropout_prob=0.0,
    is_bidirec=False, num_layers=1, is_test=False, **_required("input_size hidden_size mode"),
)  # fmt: skip
_rows(
    "sequence_mask", "X", Setting("maxlen", "MaxLenTensor", -1), out="Y",
    out_dtype=_dtype(old="out_dtype"),
)  # fmt: skip
_rows("temporal_shift", "X", seg_num=REQUIRED, shift_ratio=0.25, data_format="NCHW")
_rows(
    "unpool", "X Indices", Setting("output_size"), padding=Was("paddings"), data_format="NCHW",
    only={"unpooling_type": "max"}, **_required("ksize strides"),
)  # fmt: skip
_rows("unfold", "X", out="Y", **_required("kernel_sizes strides paddings dilations"))
_rows("viterbi_decode", "Input Transition Length", out="Scores Path", include_bos_eos_tag=True)

# Detection.

_BINS: _Shared = {"pooled_height": 1, "pooled_width": 1, "spatial_scale": 1.0}
_NMS = _required("score_threshold nms_top_k keep_top_k")
_NMS |= {"background_label": 0, "normalized": True}
_rows(
    "anchor_generator", "Input", out="Anchors Variances",
    stride=[16.0, 16.0], offset=0.5, **_required("anchor_sizes aspect_ratios variances"),
)  # fmt: skip
_rows(
    "box_coder", "PriorBox PriorBoxVar? TargetBox", out="OutputBox",
    code_type="encode_center_size", box_normalized=True, axis=0, variance=[],
)  # fmt: skip
_rows(
    "deformable_conv", "Input Offset Filter Mask?", out="Output",
    deformable_groups=1, groups=1, im2col_step=64, **_required("strides paddings dilations"),
)  # fmt: skip
_rows(
    "distribute_fpn_proposals", "FpnRois RoisNum?",
    out="MultiFpnRois* MultiLevelRoIsNum* RestoreIndex",
    pixel_offset=True, **_required("min_level max_level refer_level refer_scale"),
)  # fmt: skip
_rows(
    "generate_proposals", "Scores BboxDeltas ImShape Anchors Variances",
    out="RpnRois RpnRoiProbs RpnRoisNum", pre_nms_top_n=Was("pre_nms_topN"),
    post_nms_top_n=Was("post_nms_topN"), pixel_offset=True, **_required("nms_thresh min_size eta"),
)  # fmt: skip
_rows(
    "matrix_nms", "BBoxes Scores", out="Out Index RoisNum",
    post_threshold=0.0, use_gaussian=False, gaussian_sigma=2.0, **_NMS,
)  # fmt: skip
_rows(
    "multiclass_nms3", "BBoxes Scores RoisNum?", out="Out Index NmsRoisNum",
    nms_threshold=0.3, nms_eta=1.0, **_NMS,
)  # fmt: skip
_rows("nms", "Boxes", out="KeepBoxesIdxs", threshold=Was("iou_threshold", 1.0))
_rows(
    "prior_box", "Input Image", out="Boxes Variances", min_sizes=REQUIRED, max_sizes=[],
    aspect_ratios=[], variances=[], flip=True, clip=True, step_w=0.0, step_h=0.0, offset=0.5,
    min_max_aspect_ratios_order=False,
)  # fmt: skip
_rows("psroi_pool", "X ROIs RoisNum?", output_channels=1, **_BINS)
_rows("roi_align", "X ROIs RoisNum?", sampling_ratio=-1, aligned=False, **_BINS)
_rows("roi_pool", "X ROIs RoisNum?", **_BINS)
_rows(
    "yolo_box", "X ImgSize", out="Boxes Scores", clip_bbox=True, scale_x_y=1.0, iou_aware=False,
    iou_aware_factor=0.5, **_required("anchors class_num conf_thresh downsample_ratio"),
)  # fmt: skip

# Quantisation. A running scale is a weight, which changes only in training.

_LEVELS: _Shared = {"bit_length": 8, "round_type": 1}
_FROZEN: _Shared = {"is_test": REQUIRED, "only": {"is_test": True}}
_rows(
    "dequantize_linear quantize_linear", "X Scale ZeroPoint InAccum? InState?", out="Y",
    quant_axis=0, bit_length=8, round_type=0, is_test=True, only_observer=False,
    qmin=None, qmax=None, only={"is_test": True}, hints="moving_rate",
)  # fmt: skip
_rows("fake_quantize_abs_max fake_quantize_dequantize_abs_max", "X", out="Out OutScale", **_LEVELS)
_rows(
    "fake_channel_wise_quantize_abs_max fake_channel_wise_quantize_dequantize_abs_max", "X",
    out="Out OutScale", quant_axis=0, **_LEVELS,
)  # fmt: skip
_rows(
    "fake_quantize_dequantize_moving_average_abs_max fake_quantize_moving_average_abs_max",
    "X InScale InAccum? InState?", moving_rate=0.9, **_LEVELS, **_FROZEN,
)  # fmt: skip
_rows("fake_quantize_range_abs_max", "X InScale Iter?", window_size=10000, **_LEVELS, **_FROZEN)
_rows("moving_average_abs_max_scale", "X InAccum? InState?", moving_rate=0.9, **_FROZEN)
_rows("dequantize_abs_max fake_dequantize_max_abs", "X Scale", max_range=REQUIRED)
_rows(
    "fake_channel_wise_dequantize_max_abs", "X Scales*",
    quant_bits=[8], quant_axis=0, x_num_col_dims=1,
)  # fmt: skip

_rows("assert", "Cond Data*?", out="", summarize=-1)

# The operands of a function in `_legacy_C_ops`, and after `>` its results, unless they are its
# row's, or are X and Out. An operand that is also a result is written.
SIGNATURES = {
    **dict.fromkeys(["assign", "concat", "split"], "X Out"),
    **dict.fromkeys(["assign_value", "fill_constant"], "Out"),
    **dict.fromkeys(
        ["flatten2", "flatten_contiguous_range", "squeeze2", "transpose2", "unsqueeze2"],
        "> Out XShape",
    ),
    **dict.fromkeys(["bilinear_interp", "nearest_interp"], "X OutSize"),
    "batch_norm": """X Scale Bias Mean Variance MomentumTensor MeanOut VarianceOut
        > Y MeanOut VarianceOut SavedMean SavedVariance ReserveSpace""",
    "cross_entropy2": "X Label",
    "deformable_conv_v1": "Input Offset Filter > Output",
    "distribute_fpn_proposals": "> MultiFpnRois RestoreIndex MultiLevelRoIsNum",
    "dropout": "> Out Mask",
    "einsum": "> Out InnerCache XShape",
    "expand": "X ExpandTimes",
    "fake_channel_wise_quantize_dequantize_abs_max": "X Out OutScale",
    "fake_quantize_dequantize_abs_max": "X Out OutScale",
    "fc": "Input W Bias",
    "flash_attn": "> out softmax softmax_lse seed_offset",
    "gather": "X Index Axis",
    "group_norm": "X Scale Bias Mean Variance > Y Mean Variance",
    "instance_norm": "> Y SavedMean SavedVariance",
    "layer_norm": "> Y Mean Variance",
    "lookup_table": "W Ids",
    "matmul": "X Y Out",
    "mul": "X Y",
    "multiclass_nms": "BBoxes Scores",
    "repeat_interleave": "X RepeatsTensor",
    "reshape2": "X Shape > Out XShape",
    "rnn": "Input PreState WeightList SequenceLength DropoutState > Out DropoutState State Reserve",
    "roi_pool": "> Out Argmax",
    "sequence_mask": "X MaxLenTensor",
    "set_value": "Input ValueTensor StartsTensorList EndsTensorList StepsTensorList",
    "slice": "Input StartsTensor EndsTensor StartsTensorList EndsTensorList",
    "strided_slice": """Input StartsTensor StartsTensorList EndsTensor EndsTensorList StridesTensor
        StridesTensorList""",
    "top_k": "> Out Indices",
}

# By an operator's old name, the attributes that are not stored as numbers of 32 bits, or that may
# be an empty list of floats.
FIELDS = {
    name: dict.fromkeys(attributes.split(), field)
    for names, field, attributes in [
        ("arg_max arg_min", "long", "axis"),
        ("assert", "long", "summarize"),
        ("eye", "long", "num_columns num_rows"),
        ("fft_c2c fft_r2c", "longs", "axes"),
        ("fill_constant gaussian_random randint uniform_random", "longs", "shape"),
        ("lookup_table_v2", "long", "padding_idx"),
        ("reduce_all reduce_amax reduce_amin reduce_any", "longs", "dim"),
        ("roll", "longs", "axis shifts"),
        ("set_value", "longs", "axes decrease_axes ends none_axes starts steps"),
        ("box_coder", "floats", "variance"),
        ("prior_box", "floats", "aspect_ratios max_sizes variances"),
        ("bicubic_interp_v2 bilinear_interp_v2 linear_interp_v2", "floats", "scale"),
        ("nearest_interp_v2 trilinear_interp_v2", "floats", "scale"),
    ]
    for name in names.split()
} | {"fft_c2r": {"axes": "longs", "last_dim_size": "long"}}

# Until Paddle 2.5 every tensor had an axis. Where these now give none, the file declares one.
GAVE_ONE_AXIS = frozenset(
    """all amax amin any argmax argmin det dot equal equal_all frobenius_norm
    logsumexp matmul max mean mean_all min numel p_norm prod slice squeeze
    is_empty sum""".split()  # noqa: SIM905
)
