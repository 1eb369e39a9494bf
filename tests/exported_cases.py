"""Small models that cross between Paddle and Oarlock. This module runs on both."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

# Each kind of input, at two sizes. Those in which the two differ are left open.
_SHAPES = {
    "rows": [(3, 6), (5, 6)],
    "line": [(2, 4, 9), (3, 4, 14)],
    "image": [(2, 4, 8, 10), (1, 4, 13, 7)],
    "even": [(2, 4, 8, 12), (1, 4, 12, 4)],
    "volume": [(2, 4, 4, 5, 6), (1, 4, 6, 4, 5)],
    "sequence": [(2, 5, 8), (3, 7, 8)],
    "tokens": [(2, 5), (3, 7)],
}


class Function(nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.LayerList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def _each(*layers):
    return Function(lambda x, *layers: [layer(x) for layer in layers], *layers)


def _calls(names, space, argument=lambda x: x):
    return Function(lambda x: [getattr(space, name)(argument(x)) for name in names.split()])


def _pairs(names, first=lambda x: x, second=lambda x: x.abs().flip(1) + 0.5):
    return Function(lambda x: [getattr(paddle, n)(first(x), second(x)) for n in names.split()])


def _size(x, axis):
    """Paddle does not convert `x.shape` inside a lambda."""
    return paddle.shape(x)[axis]


def _whole(x):
    return (x * 5).astype("int64")


def _branch(x, linear):
    if x.sum() > 0:
        y = linear(x)
    elif x.shape[0] > 4:
        y = x * 2
    else:
        y = x - 1
    return y


def _loop(x, linear):
    count = paddle.zeros([], "int64")
    while x.abs().sum() < 200 and count < 20:
        x = x * 1.5 + linear(x).tanh()
        count = count + 1
    return x, count


def _scan(x, linear):
    state = paddle.zeros([x.shape[0], 8])
    for time in range(x.shape[1]):
        state = paddle.tanh(linear(state) + x[:, time])
        if state.mean() > 0:
            state = state * 0.5
    return state


def _collect(x):
    parts = []
    for time in range(x.shape[1]):
        parts.append(x[:, time] * 2)
    return paddle.stack(parts, 1), paddle.concat(parts, 1)


def _grow(x):
    while x.shape[1] < 12:
        x = paddle.concat([x, x.mean(1, keepdim=True) + 1], 1)
    return x.reshape([x.shape[0], -1])


def _assign(x):
    y = x.clone()
    y[:, 1] = 0.5
    y[1:, 2:5] = x[:-1, :3] * 2
    z = paddle.zeros_like(x)
    for row in range(x.shape[0]):
        z[row] = y[row] + x[0]
    return y, z


def _recur(x, lstm, gru, simple):
    lengths = paddle.full([x.shape[0]], 3, "int64")
    a, (h, c) = lstm(x)
    b, g = gru(x, sequence_length=lengths)
    return a, h, c, b, g, *simple(x.transpose([1, 0, 2]))


def _translate(tokens, words, transformer):
    x, length = words(tokens), paddle.shape(tokens)[1]
    return transformer(x, x, tgt_mask=paddle.triu(paddle.full([length, length], -1e9), 1))


def _repeated(x, wide, again, small, norm, skip):
    y = norm(wide(x)) + again(x) + small(x) + skip(x)
    return F.hardswish(y * 0.5 + 0.25) * 2 + 1


_UNARY = """abs sin cos tan sinh cosh tanh atan asinh exp expm1 erf floor ceil round trunc sign
    square isnan isinf isfinite neg zeros_like ones_like assign"""
_POSITIVE = "log log2 log10 log1p sqrt rsqrt reciprocal asin acos atanh erfinv lgamma digamma"
_ACTIVATIONS = """relu relu6 sigmoid hardswish hardsigmoid silu swish gelu elu selu celu mish
    softplus softsign leaky_relu hardtanh log_sigmoid tanhshrink softshrink hardshrink
    thresholded_relu softmax log_softmax normalize glu"""
_BINARY = """add subtract multiply divide maximum minimum fmax fmin atan2 remainder floor_divide
    equal not_equal less_than less_equal greater_than greater_equal"""

# By name: the kind of input, and what makes the model.
CASES = {
    "unary": ("rows", lambda: _calls(_UNARY, paddle)),
    "positive": ("rows", lambda: _calls(_POSITIVE, paddle, F.sigmoid)),
    "activations": ("rows", lambda: _calls(_ACTIVATIONS, F)),
    "binary": ("rows", lambda: _pairs(_BINARY)),
    "logic": (
        "rows",
        lambda: _pairs(
            "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor",
            lambda x: ~(x > 0),
            lambda x: paddle.logical_not(x.abs() > 1),
        ),
    ),
    "scalars": (
        "rows",
        lambda: Function(
            lambda x: [
                *(2 - x, x / 3, 1 / (x * x + 1), x**2, x.abs() ** x, x.clip(-0.5, 0.3), x.clip(0)),
                *(_whole(x) // 2, _whole(x) % 3, _whole(x) * 2 + 1, _whole(x) / 2),
                *(paddle.scale(x, 2, 1, False), paddle.where(x > 0, x, 0.1 * x), x * _size(x, 0)),
                *(F.gelu(x, True), paddle.add_n([x, x * x]), x.astype("float64").exp()),
                x + paddle.to_tensor([1.0, 2, 3, 4, 5, 6]),
                x.masked_fill(x > 0, -1.0),
                paddle.lerp(x, x * x, 0.3),
            ]
        ),
    ),
    "reductions": (
        "line",
        lambda: Function(
            lambda x: [
                *(x.sum(), x.sum(1), x.mean([0, 2], keepdim=True), x.max(-1), x.min(1), x.prod(1)),
                *(x.amax(0), x.amin(2), (x > 0).all(1), (x > 0).any(), (x > 0).sum(2), x.var(2)),
                *(x.argmax(2), x.argmin(1, keepdim=True), x.argmax(), x.logsumexp(2), x.std(1)),
                *(x.cumsum(2), x.cumprod(1), *x.topk(2, 1), x.sort(1), x.argsort(2, True)),
                *(paddle.linalg.norm(x, 2, 1), x.numel()),
            ]
        ),
    ),
    "shaping": (
        "line",
        lambda: Function(
            lambda x: [
                *(x.reshape([0, 2, -1]), x.reshape([_size(x, 2), _size(x, 0) * 4]), x.flatten(1)),
                *(x.transpose([2, 0, 1]), x.unsqueeze([1, -1]).squeeze(1), x.flip([0, 2])),
                *(*x.split(2, 1), *x.split([1, -1], 2), *x.unbind(1), *paddle.unstack(x, 1)),
                *(paddle.concat([x, x * 2], -1), paddle.stack([x, -x], 1), x.tile([2, 1, 2])),
                *(x[:, :1].expand([-1, 3, -1]), x[:1].expand_as(x), x.roll(2, 2), x.tril(1)),
                *(x.triu(), paddle.shape(x), x.repeat_interleave(2, 1)),
            ]
        ),
    ),
    "indexing": (
        "line",
        lambda: Function(
            lambda x: [
                *(x[0], x[:, -1], x[..., 1:-1], x[:, ::2, ::-1], x[:, None, :, :100], x[..., -3:]),
                *(x[:, :, : _size(x, 2) // 2], paddle.slice(x, [1, 2], [1, 0], [3, 5])),
                paddle.gather(x, paddle.to_tensor([3, 0]), 1),
                paddle.index_select(x, paddle.to_tensor([2, 2, 1]), 2),
                paddle.gather_nd(x, paddle.to_tensor([[0, 1], [1, 3]])),
                paddle.take_along_axis(x, x.argsort(1), 1),
                x[:, paddle.to_tensor([1, 3])],
                F.one_hot(x.argmax(1), 4),
            ]
        ),
    ),
    "selecting": (
        "rows",
        lambda: Function(lambda x: [x.masked_select(x > 0) * 2, (x > 0).nonzero(), x[x[:, 0] > 0]]),
    ),
    "creation": (
        "rows",
        lambda: Function(
            lambda x: [
                paddle.arange(_size(x, 0)) * 2,
                paddle.arange(1, 8, 2, dtype="float32") + x[:, :4],
                paddle.full([_size(x, 0), 2], 1.5) + paddle.ones([2]),
                paddle.full_like(x, 3, "int32"),
                paddle.linspace(0, 1, 6) * x,
                x @ paddle.eye(6),
                *paddle.meshgrid(x[0], x[:, 0]),
            ]
        ),
    ),
    "products": (
        "sequence",
        lambda: Function(
            lambda x, linear: [
                *(linear(x), paddle.matmul(x, x, transpose_y=True), x @ x[0, 0]),
                *(paddle.bmm(x.transpose([0, 2, 1]), x), paddle.einsum("bld,bmd->blm", x, x)),
                F.scaled_dot_product_attention(*[x.reshape([0, 0, 2, 4])] * 3, is_causal=True),
            ],
            nn.Linear(8, 3),
        ),
    ),
    "convolutions": (
        "image",
        lambda: _each(
            nn.Conv2D(4, 6, 3, padding=1),
            nn.Conv2D(4, 6, (3, 2), stride=2, padding="SAME", bias_attr=False),
            nn.Conv2D(4, 4, 3, padding=[1, 0, 2, 1], dilation=2, groups=2),
            nn.Conv2D(4, 4, 5, stride=(2, 1), padding=2, groups=4),
            nn.Conv2D(4, 8, 3, padding=1, groups=4, padding_mode="reflect"),
            nn.Conv2DTranspose(4, 3, 2, stride=2),
            nn.Conv2DTranspose(4, 4, 3, stride=2, padding=1, output_padding=1, groups=4),
        ),
    ),
    "pooling": (
        "image",
        lambda: _each(
            nn.MaxPool2D(3, 2, 1),
            nn.MaxPool2D(2, 2, ceil_mode=True),
            nn.MaxPool2D(3, 2, "SAME"),
            nn.AvgPool2D((3, 2)),
            nn.AvgPool2D(3, 1, 1, exclusive=False),
            nn.AdaptiveAvgPool2D(1),
            nn.AdaptiveAvgPool2D((3, 2)),
            nn.AdaptiveMaxPool2D(2),
        ),
    ),
    "resizing": (
        "image",
        lambda: Function(
            lambda x: [
                F.interpolate(x, scale_factor=2),
                F.interpolate(x, scale_factor=[0.5, 1.5], mode="bilinear"),
                F.interpolate(x, [5, 9], mode="bilinear", align_corners=True),
                F.interpolate(x, [_size(x, 3), 6], mode="bilinear", align_mode=1),
                F.interpolate(x[:, :, ::2], paddle.shape(x)[2:], mode="bicubic"),
                F.pad(x, [1, 2, 0, 3], value=0.5),
                F.pad(x, [1, 2, 2, 1], "replicate"),
                F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1]),
                F.pixel_shuffle(x, 2),
                F.channel_shuffle(x, 2),
                F.grid_sample(x, x[:, :2].transpose([0, 2, 3, 1]).tanh()),
            ]
        ),
    ),
    "norms": (
        "image",
        lambda: _each(
            nn.BatchNorm2D(4),
            nn.BatchNorm(4, act="relu"),
            nn.GroupNorm(2, 4),
            nn.InstanceNorm2D(4),
            nn.PReLU(4),
            nn.Dropout(0.3),
            nn.Dropout(0.3, mode="downscale_in_infer"),
        ),
    ),
    "channels_last": (
        "image",
        lambda: nn.Sequential(
            Function(lambda x: x.transpose([0, 2, 3, 1])),
            nn.Conv2D(4, 5, 3, padding=1, data_format="NHWC"),
            nn.BatchNorm2D(5, data_format="NHWC"),
            nn.MaxPool2D(2, data_format="NHWC"),
            nn.Upsample(scale_factor=2, data_format="NHWC"),
        ),
    ),
    "one_axis": (
        "line",
        lambda: _each(
            nn.Sequential(nn.Conv1D(4, 5, 3, padding=1), nn.BatchNorm1D(5), nn.MaxPool1D(2)),
            nn.Sequential(nn.Conv1DTranspose(4, 2, 3, stride=2), nn.AdaptiveAvgPool1D(3)),
            nn.Upsample(scale_factor=2, mode="linear", data_format="NCW"),
        ),
    ),
    "three_axes": (
        "volume",
        lambda: _each(
            nn.Sequential(nn.Conv3D(4, 3, 3, padding=1), nn.BatchNorm3D(3), nn.AvgPool3D(2)),
            nn.Conv3DTranspose(4, 2, 2, stride=2),
            nn.Upsample(scale_factor=2, mode="trilinear", data_format="NCDHW"),
        ),
    ),
    "classifier": (
        "even",
        lambda: nn.Sequential(
            *(nn.Conv2D(4, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(2)),
            *(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(0.5), nn.Linear(8, 3)),
        ),
    ),
    "repeated": (
        "image",
        lambda: Function(
            _repeated,
            *(nn.Conv2D(4, 4, size, padding=size // 2, groups=4) for size in (3, 3, 1)),
            *(nn.BatchNorm2D(4) for _ in range(2)),
        ),
    ),
    "recurrent": (
        "sequence",
        lambda: Function(
            _recur,
            nn.LSTM(8, 4, num_layers=2, direction="bidirect"),
            nn.GRU(8, 3),
            nn.SimpleRNN(8, 2, time_major=True, activation="relu"),
        ),
    ),
    "transformer": (
        "tokens",
        lambda: Function(
            _translate, nn.Embedding(10, 8, padding_idx=0), nn.Transformer(8, 2, 1, 1, 12)
        ),
    ),
    "branch": ("rows", lambda: Function(_branch, nn.Linear(6, 6))),
    "loop": ("rows", lambda: Function(_loop, nn.Linear(6, 6))),
    "scan": ("sequence", lambda: Function(_scan, nn.Linear(8, 8))),
    "collect": ("sequence", lambda: Function(_collect)),
    "grow": ("sequence", lambda: Function(_grow)),
    "assign": ("rows", lambda: Function(_assign)),
}


def model_of(name):
    """In evaluation mode, with the same weights on both frameworks."""
    model, rng = CASES[name][1](), np.random.default_rng(0)
    for key, tensor in sorted(model.state_dict().items()):
        low = 0.5 if key.endswith("_variance") else -0.5
        tensor.set_value(rng.uniform(low, low + 1, tensor.shape).astype("float32"))
    model.eval()
    return model


def inputs_of(name):
    """Two sizes, each with both signs."""
    kind, rng = CASES[name][0], np.random.default_rng(1)
    if kind == "tokens":
        return [rng.integers(0, 10, shape) for shape in _SHAPES[kind]]
    arrays = [rng.standard_normal(shape, "float32") for shape in _SHAPES[kind]]
    return [*arrays, *(-x for x in arrays)] if kind == "rows" else arrays


def spec_of(name):
    shape = [a if a == b else None for a, b in zip(*_SHAPES[CASES[name][0]])]
    return [InputSpec(shape, inputs_of(name)[0].dtype.name, "x")]


def arrays_of(outputs):
    return [y.numpy() for y in (outputs if isinstance(outputs, (list, tuple)) else [outputs])]
