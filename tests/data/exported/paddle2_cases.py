"""Models that only Paddle 2 can write. Each is a function of `x`, which has the shape [N, 4, H, W].

`call` adds an operator by its old name, as the API of `paddle.fluid` did.
"""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.base.layer_helper import LayerHelper
from paddle.static import nn as flow
from paddle.vision import ops

SHAPES = [(2, 4, 6, 8), (3, 4, 7, 5)]


def call(name, inputs, out="Out", dtype="float32", **attributes):
    """Gives the first of the outputs `out`."""
    helper = LayerHelper(name)
    outputs = {slot: helper.create_variable_for_type_inference(dtype) for slot in out.split()}
    inputs = inputs if isinstance(inputs, dict) else {"X": inputs}
    helper.append_op(type=name, inputs=inputs, outputs=outputs, attrs=attributes)
    return outputs[out.split()[0]]


def weight(*shape, low=-1.0):
    values = np.random.default_rng(len(shape)).uniform(low, low + 2, shape).astype("f")
    initializer = paddle.nn.initializer.Assign(values)
    return paddle.static.create_parameter(shape, "float32", default_initializer=initializer)


def integer(value, shape=(1,), dtype="int32"):
    return paddle.full(shape, value, dtype)


def broadcasting(x):
    scaling = {"Scale": weight(4), "Bias": weight(4, low=0)}
    names = ["add", "sub", "mul", "div", "max", "min"]
    return [
        *(call(f"elementwise_{n}", {"X": x, "Y": weight(4, low=1)}, axis=1) for n in names),
        call("elementwise_sub", {"X": weight(4), "Y": x}, axis=1),
        call("elementwise_mul", {"X": x, "Y": x.mean([2, 3])}, axis=0),
        call("elementwise_add", {"X": x, "Y": weight(4, 1)}, axis=1),
        call("elementwise_add", {"X": x, "Y": x[0, 0, 0]}, axis=3),
        call("affine_channel", {"X": x, **scaling}, data_layout="NCHW"),
    ]


def dropped_operators(x):
    corner, ids = x[:, :, :2, :3].reshape([-1, 4, 2, 3]), x.argmax(1).unsqueeze(-1)
    layer = {"Input": corner, "W": weight(24, 5), "Bias": weight(5)}
    return [
        call("mul", {"X": corner, "Y": weight(24, 5)}),
        call("mul", {"X": corner, "Y": weight(2, 3, 5)}, x_num_col_dims=2, y_num_col_dims=2),
        call("fc", layer, activation_type="relu"),
        call("matmul", {"X": x, "Y": x}, transpose_Y=True, alpha=0.25),
        paddle.addmm(weight(2), corner[0, :, 0], weight(3, 2), beta=0.5, alpha=2.0),
        *(call("flatten2", x, "Out XShape", axis=axis) for axis in (0, 1, 3)),
        call("expand", corner, expand_times=[1, 2, 1, 3]),
        call("lookup_table", {"Ids": ids, "W": weight(4, 2)}, padding_idx=1),
        call("top_k", x, "Out Indices", k=2),
        call("norm", x, "Out Norm", axis=1, epsilon=0.5),
        call("mean", x),
        call("shuffle_channel", x, group=2),
        call("reverse", x, axis=[1, 3]),
        call("fill_zeros_like", corner),
        call("reshape", x, shape=[0, -1]),
        call("transpose", x, axis=[0, 2, 3, 1]),
        *(paddle.is_empty(part) for part in (x, x[x > 99])),
    ]


def old_resizing(x):
    def resized(method, inputs=(), **attributes):
        return call(
            f"{method}_interp", {"X": x, **dict(inputs)}, interp_method=method, **attributes
        )

    x = x[:1]
    return [
        resized("nearest", scale=2.0),
        resized("nearest", out_h=4, out_w=11),
        resized("nearest", scale=1.5, align_corners=False),
        resized("bilinear", scale=1.5, align_corners=False, align_mode=0),
        resized("bilinear", {"Scale": paddle.full([1], 0.7)}, align_corners=False),
        resized("bilinear", {"OutSize": integer(5, [2])}),
    ]


def tensors_as_attributes(x):
    one, two = integer(1), integer(2)
    return [
        *(x.sum(one), x.max([one, two]), x.cumsum(two), x.argmax(one), x[:, :1].squeeze(one)),
        *(x.tile([one, two]), x.unsqueeze(two), x.roll(two, 3), x.topk(two)[0]),
        *(paddle.concat([x, x], two), *paddle.split(x, [one, -1], one), paddle.eye(two)),
        *(paddle.scale(x, paddle.full([1], 3.0)), x.clip(x.mean().reshape([1]))),
        *(paddle.full([two, 3], x.max()), F.one_hot(integer(1, [2], "int64"), integer(3))),
        call("pow", {"X": x, "FactorTensor": paddle.full([1], 2.0)}),
        x.repeat_interleave(integer(2, [4]), 1),
        F.pad(x, integer(1, [4])),
        x[:, :, one[0] :],
    ]


def numbers(x):
    whole = (x * 3).astype("int32")
    return [
        *(integer(2**40 + 1, dtype="int64"), paddle.full([2], 0.1, "float64")),
        *(paddle.full([1], -np.inf), paddle.full([], True, "bool"), paddle.full_like(x, np.inf)),
        *(paddle.assign(np.array(each)) for each in ([True, False], [[3, 4]])),
        *(whole.clip(0), whole.clip(max=1), whole.sum(), whole.sum(1, dtype="float32")),
    ]


def going_backwards(x):
    last, back = paddle.shape(x)[3] - 1, integer(-1, [])
    return [
        *(x[..., ::-1], x[:, 2::-2, -1], x[-1, ::2, 4:1:-1], x[:, back, ::2], x[..., last::-1]),
        paddle.strided_slice(x, [2, 3], [4, 1], [back, last], [back, 2]),
        paddle.strided_slice(x, [2, 3], integer(3, [2]), integer(-1, [2]), integer(-2, [2])),
    ]


def more_layers(x):
    even = x[:, :, :4, :4].reshape([-1, 4, 4, 4])
    pooled, places = F.max_pool2d(even, 2, return_mask=True)
    lengths = x[:, 0, 0].argmax(1)
    return [
        F.max_unpool2d(pooled, places, 2),
        *(F.sequence_mask(lengths), F.sequence_mask(lengths, 9, "float32"), F.maxout(x, 2)),
        *(F.pixel_unshuffle(even, 2), F.temporal_shift(x[:2], 2), F.unfold(x, 2)),
        F.affine_grid(even[:1, 0, :2, :3], [1, 1, 3, 4]),
        paddle.einsum("nchw,ndhw->ncd", x, x),
        *paddle.unique(x.argmax(1), True, True, True),
        paddle.scatter(even[0, 0], paddle.assign(np.array([2, 0])), even[0, 1, :2].reshape([2, 4])),
        paddle.index_sample(x[0, 0], x[0, 1].argsort(1)),
        paddle.diag(x[0, 0, 0]),
        *paddle.broadcast_tensors([x[:1, :, :1], x[:, :1]]),
        paddle.static.Print(x, first_n=0, summarize=0),
    ]


def branches(x):
    scale, kept = weight(4, 1, 1), x * 2

    def overwriting():
        paddle.assign(x + 1, kept)
        return flow.cond(x.mean() > 0, lambda: x * scale, lambda: x - scale), x.sum(1)

    chosen = flow.cond(paddle.shape(x)[0] > 2, overwriting, lambda: (x.exp(), x.max(1)))
    cases = {2: lambda: x.abs(), 3: lambda: -x}
    return [*chosen, kept, flow.switch_case(paddle.shape(x)[0], cases, lambda: x)]


def arrays(x):
    items, first = paddle.tensor.create_array("float32"), integer(0, dtype="int64")
    paddle.tensor.array_write(x[:, :, 0], first, items)

    def body(row, items):
        before = paddle.tensor.array_read(items, row - 1)
        line = flow.cond(row % 2 == 0, lambda: before * 2, lambda: before + x[:, :, row[0]])
        return row + 1, paddle.tensor.array_write(line, row, items)

    rows = paddle.shape(x)[2].astype("int64")
    count, items = flow.while_loop(lambda row, _: row < rows, body, [first + 1, items])
    copy = paddle.assign(items, paddle.tensor.create_array("float32"))
    paddle.tensor.array_write(x[:, :, 1], count, copy)
    joined = paddle.tensor.manipulation.tensor_array_to_tensor
    return [
        *(count, paddle.tensor.array_length(items), paddle.tensor.array_length(copy), items[2]),
        *(joined(items, 1, True)[0], joined(copy, 2)[0], joined(items[1:3], 0)[0]),
    ]


def detection(x):
    corners = x[:, :2].flatten(2).transpose([0, 2, 1])[:, :20] * 2 + 8
    boxes, scores = paddle.concat([corners, corners + 5], 2), F.sigmoid(x.flatten(2)[:, :, :20])
    limits = {"score_threshold": 0.3, "nms_top_k": 10, "keep_top_k": 8}
    suppression = {"BBoxes": boxes, "Scores": scores}
    priors, spread = ops.prior_box(x, x, [2.0], [4.0], [2.0], flip=True)
    counts, extents = integer(20), paddle.full([paddle.shape(x)[0], 2], 64, "int32")
    levels, restore, by_level = ops.distribute_fpn_proposals(
        boxes[0] * boxes[0], 2, 3, 3, 100, rois_num=counts
    )
    return [
        call("multiclass_nms3", suppression, "Out Index NmsRoisNum", nms_threshold=0.5, **limits),
        call("multiclass_nms", suppression, background_label=-1, **limits),
        *ops.matrix_nms(boxes, scores, 0.3, 0.2, 10, 8, return_index=True),
        *(priors[0], spread[0], *levels, restore, *by_level),
        ops.box_coder(boxes[0], [0.1, 0.1, 0.2, 0.2], boxes[1:2] / 9, "decode_center_size"),
        *ops.yolo_box(paddle.concat([x, x[:, :3]], 1)[..., :2, :2], extents, [3, 4], 2, 0.1, 8),
        ops.roi_align(x[:1], boxes[0], counts, 2, 0.4),
        ops.deform_conv2d(x, x[:, :2], weight(2, 4, 1, 1), mask=x[:, 3:]),
        ops.deform_conv2d(x, x[:, :2], weight(2, 4, 1, 1)),
    ]


def quantized(x):
    scale, scales, filters = weight(1, low=1), weight(4, low=1), weight(4, 3)
    whole = {"Scale": scale, "ZeroPoint": integer(0)}
    by_channel = {"Scale": scales, "ZeroPoint": integer(0, [4])}
    levels = call("quantize_linear", {"X": x, **whole}, "Y", quant_axis=-1)
    running = {"X": x, "InScale": scale}
    return [
        call("dequantize_linear", {"X": levels, **whole}, "Y", quant_axis=-1),
        call("quantize_linear", {"X": x, **by_channel}, "Y", quant_axis=1, bit_length=4),
        call("fake_quantize_dequantize_abs_max", x, "Out OutScale"),
        call(
            "fake_channel_wise_quantize_dequantize_abs_max", filters, "Out OutScale", quant_axis=1
        ),
        call(
            "fake_quantize_dequantize_moving_average_abs_max", running, "Out OutScale", is_test=True
        ),
        call("fake_quantize_range_abs_max", running, "Out OutScale", is_test=True),
        call("fake_dequantize_max_abs", {"X": levels, "Scale": scale}, max_range=127.0),
        call("fake_channel_wise_dequantize_max_abs", {"X": filters, "Scales": [scales]}),
    ]


FUNCTIONS = [
    broadcasting, dropped_operators, old_resizing, tensors_as_attributes, numbers, going_backwards,
    more_layers, branches, arrays, detection, quantized,
]  # fmt: skip
