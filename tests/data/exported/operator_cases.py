"""Calls for real Paddle to export, by name: a function, and then its inputs."""

import numpy as np
import paddle
from paddle import _C_ops as C
from paddle.vision import ops

F, L = paddle.nn.functional, paddle.linalg


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("f")


def chances(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.05, 0.95, shape).astype("f")


def ints(*values, dtype="int64"):
    return np.array(values, dtype)


def boxes(*shape, side=20):
    near = chances(*shape, 2) * side
    return np.concatenate([near, near + chances(*shape, 2, seed=1) * side], -1).round()


def stars(count, corners):
    """Polygons that need not be convex, and that run in either direction."""
    angles = (np.arange(corners) + chances(1, count, corners)) * 2 * np.pi / corners
    angles[:, ::2] *= -1
    rays = np.stack([np.cos(angles), np.sin(angles)], -1) * (1 + chances(1, count, corners, 1))
    return (rays + normal(1, count, 1, 2)).reshape(1, count, -1).astype("f")


def nms(least=0.2, each=-1, most=-1, overlap=0.3, normalized=True, eta=1.0, background=-1):
    settings = least, each, most, overlap, normalized, eta, background
    return lambda x, scores, counts=None: C.multiclass_nms3(x, scores, counts, *settings)


SHARED = boxes(2, 24), chances(2, 3, 24)
TIED = boxes(1, 24), chances(1, 3, 24).round(1)
SEPARATE = boxes(20, 3), chances(20, 3), ints(12, 0, 8, dtype="int32")
ROIS = boxes(12, side=500), ints(5, 7, dtype="int32")

CASES = {
    "nms": (nms(), *SHARED),
    "nms_limits": (nms(each=9, most=11, background=1), *SHARED),
    "nms_pixels": (nms(normalized=False, most=2000), *SHARED),
    "nms_adaptive": (nms(overlap=0.9, eta=0.8, most=50), boxes(1, 24, side=4), TIED[1]),
    "nms_ties": (nms(each=7, most=10), *TIED),
    "nms_nothing": (nms(least=2.0), *SHARED),
    "nms_no_area": (nms(), boxes(1, 24, side=1), TIED[1]),
    "nms_blocks": (nms(most=150, overlap=0.2), boxes(1, 150), chances(1, 4, 150).round(2)),
    "nms_separate": (nms(), *SEPARATE),
    "nms_separate_limits": (nms(each=6, most=7, background=2), *SEPARATE),
    "nms_quadrilaterals": (nms(overlap=0.1), stars(24, 4), TIED[1]),
    "nms_polygons": (nms(overlap=0.2), stars(24, 8), TIED[1]),
    "box_encode": (ops.box_coder, boxes(3), chances(3, 4), boxes(2)),
    "box_decode": (
        lambda priors, x: ops.box_coder(priors, [0.1, 0.1, 0.2, 0.2], x, "decode_center_size"),
        *(boxes(3), normal(2, 3, 4)),
    ),
    "box_decode_rows": (
        lambda priors, x: C.box_coder(priors, None, x, "decode_center_size", False, 1, []),
        *(boxes(2), normal(2, 3, 4)),
    ),
    "anchors": (
        lambda x: C.anchor_generator(x, [32.0, 50.0], [0.5, 2.0], [0.1] * 4, [16.0, 8.0], 0.5),
        normal(1, 1, 2, 3),
    ),
    "distribute_proposals": (
        lambda x, counts: ops.distribute_fpn_proposals(x, 2, 5, 4, 224, True, counts),
        *ROIS,
    ),
    "collect_proposals": (
        lambda x, scores, counts: C.collect_fpn_proposals(
            [x, x + 1], [scores, 1 - scores], [counts, counts.flip(0)], 9
        ),
        *(ROIS[0], chances(12, 1), ROIS[1]),
    ),
}

X, Y, IMAGE, SQUARE = normal(3, 4), normal(3, 4, seed=1), normal(2, 4, 6, 5), normal(3, 3)
CHANCES, LABELS, GAPS = chances(3, 4), ints(2, 0, 3), np.where(X > 1, np.nan, X)
CASES |= {
    "accuracy": (lambda x, y: paddle.static.accuracy(x, y, 2), X, LABELS[:, None]),
    "addmm": (lambda z, x: paddle.addmm(z, x, z, 0.5, 2.0), X, SQUARE),
    "affine_channel": (lambda x, y: C.affine_channel(x, y, -y, "NCHW"), IMAGE, X[0]),
    "angle": (lambda x, y: paddle.complex(x, y).angle(), X, Y),
    "baddbmm": (lambda z, x: paddle.baddbmm(z, x, z, 0.5, 2.0), X[None], SQUARE[None]),
    "bce_loss": (F.binary_cross_entropy, CHANCES, chances(3, 4, seed=1)),
    "bilinear": (F.bilinear, X, SQUARE, normal(2, 4, 3), normal(1, 2)),
    "broadcast_tensors": (lambda x, y: paddle.broadcast_tensors([x, y]), X[:, :1], Y[0]),
    "clip_by_norm": (lambda x: [C.clip_by_norm(x, most) for most in (1.0, 9.0)], X),
    "closeness": (lambda x, y: (x.isclose(y, 0.5, 0.2), x.allclose(y, atol=9.0)), X, Y),
    "crop": (lambda x: paddle.crop(x, [2, -1], [1, 1]), X),
    "cross": (lambda x, y: (paddle.cross(x, y), paddle.cross(x, y, 1)), SQUARE, X[:, :3]),
    "cross_entropy": (lambda x, y: F.cross_entropy(x, y, ignore_index=0), X, LABELS),
    "cross_entropy_soft": (lambda x, y: F.cross_entropy(x, y, soft_label=True, axis=0), X, CHANCES),
    "cross_entropy_chances": (
        lambda x, y: [
            *F.softmax_with_cross_entropy(x, y, return_softmax=True),
            F.cross_entropy(x, y, use_softmax=False),
        ],
        *(CHANCES, LABELS[:, None]),
    ),
    "ctc_loss": (
        lambda *operands: F.ctc_loss(*operands, blank=1, reduction="none"),
        *(normal(5, 2, 4), ints([2, 3], [0, 2], dtype="int32"), ints(5, 4), ints(2, 1)),
    ),
    "diag": (lambda x: (paddle.diag(x, 1), paddle.diag(x[0], -1, 2)), X),
    "diag_embed": (lambda x: paddle.diag_embed(x, 1, 0, 2), X),
    "dist": (lambda x, y: paddle.dist(x, y, 3), X, Y),
    "eigenvalues": (lambda x: (L.eigvalsh(x, "U"), L.eigvals(x).abs().sort()), SQUARE),
    "einsum": (lambda x, y: paddle.einsum("ij,kj->ik", x, y), X, Y),
    "empty": (
        lambda x: (
            C.fill_(paddle.empty([2]), 3),
            C.fill_(C.empty_like(x, x.dtype, paddle.CPUPlace()), 2),
        ),
        X,
    ),
    "exclusive_scans": (
        lambda x: [
            C.cumsum(x, 1, False, True, True),
            C.cumprod(x, 0, True, False),
            C.logcumsumexp(x, 1, False, True, False)[:, 1:],
        ],
        X,
    ),
    "fill_diagonal": (lambda x: C.fill_diagonal(x, 2.0, 1, False), X),
    "fill_diagonal_tensor": (lambda x, y: C.fill_diagonal_tensor(x, y, 1, 0, 1), X, SQUARE[0]),
    "fractional_pool": (lambda x: F.fractional_max_pool2d(x, 3, None, 0.3, True), IMAGE),
    "fractional_pool3d": (lambda x: F.fractional_max_pool3d(x, 2, 2, 0.6), IMAGE[None]),
    "frames": (lambda x: paddle.signal.overlap_add(paddle.signal.frame(x, 2, 1), 2), X),
    "frobenius_norm": (
        lambda x: (L.matrix_norm(x, keepdim=True), C.frobenius_norm(x, [], False, True)),
        IMAGE,
    ),
    "gammaln": (paddle.gammaln, CHANCES),
    "heaviside": (paddle.heaviside, X.round(), Y),
    "histogram": (lambda x, y: (x.histogram(3), x.histogram(4, -1, 1, y, True)), X, CHANCES),
    "huber_loss": (lambda x, y: F.smooth_l1_loss(x, y, "none", 0.5), X, Y),
    "index_add": (lambda x, i, y: paddle.index_add(x, i, 1, y), X, LABELS, SQUARE),
    "interp_antialias": (
        lambda x: F.interpolate(x, [3, 2], mode="bilinear", antialias=True),
        IMAGE,
    ),
    "is_empty": (paddle.is_empty, X),
    "kl_div": (
        lambda x, y: [C.kldiv_loss(x, y, "batchmean", False), F.kl_div(x, y, "none", True)],
        X,
        CHANCES,
    ),
    "kron": (paddle.kron, X, SQUARE),
    "kthvalue": (lambda x: paddle.kthvalue(x, 2, 1), X),
    "label_smooth": (lambda x, y: (F.label_smooth(x), F.label_smooth(x, y, 0.3)), X, CHANCES[:1]),
    "linear": (lambda x, y: C.linear_v2(x, y, y[:, 0], True), X, Y),
    "log_loss": (F.log_loss, CHANCES[:, :1], CHANCES[:, 1:2]),
    "logit": (lambda x: (x.logit(), x.logit(0.3)), CHANCES),
    "logspace": (lambda x: x * paddle.logspace(0, 2, 4, 3), X),
    "lp_pool": (lambda x: F.lp_pool2d(x, 2, 2, ceil_mode=True), IMAGE),
    "lstsq": (lambda x, y: L.lstsq(x, y, driver="gelsd"), X.T.copy(), Y.T.copy()),
    "lu": (lambda x, y: (*L.lu_unpack(*L.lu(x)), L.lu_solve(y, *L.lu(x))), SQUARE, X),
    "matrix_power": (lambda x: L.matrix_power(x, -2), SQUARE),
    "matrix_rank": (
        lambda x, tol: [
            L.matrix_rank(x, *given) for given in ([], [1.5], [tol], [None, False, 0.1, 0.5])
        ],
        *(X, CHANCES[0, :1]),
    ),
    "maxout": (lambda x: F.maxout(x, 2), IMAGE),
    "mean_all": (C.mean_all, X),
    "median": (lambda x: (x.median(), *x.median(1, True, "min")), X),
    "multi_dot": (lambda x, y: L.multi_dot([x, x, y]), SQUARE, X),
    "multiplex": (
        lambda x, y, i: paddle.multiplex([x, y], i),
        X,
        Y,
        ints([1], [0], [1], dtype="int32"),
    ),
    "mv": (paddle.mv, X, Y[0]),
    "nanmedian": (lambda x: (x.nanmedian([0, 1]), *x.nanmedian(1, mode="min")), GAPS),
    "nansum": (lambda x: x.nansum(1), GAPS),
    "nll_loss": (lambda x, y, weight: F.nll_loss(x, y, weight, 0), X, LABELS, CHANCES[0]),
    "norm": (lambda x: C.norm(x, 1, 0.1, False), X),
    "pixel_unshuffle": (lambda x: F.pixel_unshuffle(x, 2), normal(1, 2, 4, 2)),
    "range": (lambda x: x + paddle.range(1, 7, 2), X),
    "reduce_as": (paddle.reduce_as, X, Y[0]),
    "renorm": (lambda x: paddle.renorm(x, 2.0, 0, 1.5), X),
    "reverse": (lambda x: C.reverse(x, [1]), X),
    "rint": (C.rint, np.array([0.5, 1.5, -2.5, 0.7], "f")),
    "rrelu": (lambda x: F.rrelu(x, training=False), X),
    "sequence_mask": (lambda x: (F.sequence_mask(x), F.sequence_mask(x, 5, "float32")), LABELS),
    "shard_index": (lambda x: paddle.shard_index(x, 4, 2, 1), LABELS[:, None]),
    "shuffle_channel": (lambda x: C.shuffle_channel(x, 2), IMAGE),
    "sigmoid_cross_entropy": (
        lambda x, y, weight: [
            F.binary_cross_entropy_with_logits(x, y, pos_weight=weight[0]),
            C.sigmoid_cross_entropy_with_logits(x, y.round(), None, True, 1),
            C.sigmoid_cross_entropy_with_logits(x, y, weight, False, -100),
        ],
        *(X, CHANCES, chances(3, 4, seed=1)),
    ),
    "slogdet": (C.slogdet_v2, SQUARE),
    "spectral_norm": (lambda x, u, v: C.spectral_norm(x, u, v, 1, 2, 1e-12), X, Y[0], SQUARE[0]),
    "spread": (
        lambda x: (
            x.var(),
            x.var(1, False),
            x.std([0], keepdim=True),
            x.std(1, False),
            x.var(1, correction=2),
        ),
        X,
    ),
    "squared_l2_norm": (C.squared_l2_norm, X),
    "stanh": (paddle.stanh, X),
    "stft": (lambda x: paddle.signal.stft(x, 4, 2), normal(2, 12)),
    "swiglu": (lambda x, y: (C.swiglu(x, y), C.swiglu(x, None)), X, Y),
    "temporal_shift": (lambda x: F.temporal_shift(x, 2), IMAGE),
    "trace": (lambda x: paddle.trace(x, 1, 3, 1), IMAGE),
    "triangles": (
        lambda x: (x[0] + paddle.tril_indices(3, 4, 1), x[1] + paddle.triu_indices(3, 4, 1)),
        LABELS,
    ),
    "trunc_divide": (lambda x, y: paddle.divide(x, y, rounding_mode="trunc"), X, CHANCES),
    "unique_consecutive": (lambda x: x.unique_consecutive(True, True), ints(1, 1, 2, 1, 3, 3)),
    "unpool": (
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2, output_size=[6, 5]),
        IMAGE,
    ),
    "unpool3d": (
        lambda x: F.max_unpool3d(*F.max_pool3d(x, 2, return_mask=True), 2),
        normal(1, 1, 2, 4, 2),
    ),
    "yolo_loss": (
        lambda *given: ops.yolo_loss(*given, [10, 13, 30, 40], [0, 1], 2, 0.7, 16),
        *(normal(1, 14, 3, 3), chances(1, 2, 4), ints([1, 0], dtype="int32")),
    ),
    # Draws with only one possible result.
    "draws": (
        lambda x: [
            C.uniform_inplace(x, 2.0, 2.00001, 0, 0, 0, 1.0),
            C.gaussian_inplace(x, 3.0, 0.0, 0),
            C.exponential_(x * 1, 1e9),
            C.dirichlet(x.exp()).sum(1),
            F.gumbel_softmax(x * 1e4, hard=True),
        ],
        X,
    ),
}


# Attributes that only GraphNet's largest graphs have.
def convolutions(x, w):
    padded = [
        F.conv2d(x, w, None, 1, padding) for padding in ([0, 2], [0, 3], [1, 0], [2, 0], [3, 0])
    ]
    dilated = [F.conv2d(x, w, None, 1, n, n) for n in (2, 4, 12)]
    grouped = [F.conv2d(x, w[:, :2], None, stride, 1, 1, 2) for stride in (1, 2)]
    return *padded, *dilated, *grouped, F.conv2d(x, w, None, 2, "SAME")


def depthwise(x, w):
    steps = [(1, 18, 12), ([1, 2], 0, 1), ([1, 2], 1, 1), ([2, 1], 0, 1)]
    return [
        *(F.conv2d(x, w, None, *each, groups=4) for each in steps),
        *(F.conv2d_transpose(x[:, :, :3, :3], w, None, 2 * n, n, groups=4) for n in (1, 2, 4)),
    ]


def pools(x):
    return [
        F.max_pool2d(x, 2, 1, 1),
        F.max_pool2d(x, 1, 2),
        F.avg_pool2d(x, 2, 2, ceil_mode=True),
        F.avg_pool2d(x, 2, 2, "SAME", ceil_mode=True),
        F.avg_pool2d(x, [4, 2], [4, 2]),
    ]


def resizes(x, size):
    return [
        F.interpolate(x, [9, 8], mode="bicubic"),
        F.interpolate(x, [size[0].astype("int32"), size[1]], mode="bilinear"),
        paddle.linspace(-1, 1, size[0]),
        paddle.linspace(-1, 1, size[1].astype("int32")),
    ]


def rearrangements(x):
    orders = [[0, 3, 2, 1], [1, 2, 0, 3], [2, 0, 1, 3]]
    return [
        *(x.transpose(order) for order in orders),
        *(x[None].transpose(order) for order in ([1, 0, 2, 3, 4], [1, 0, 3, 2, 4])),
        *(
            C.pad(x, [0, 0, 0, a, 0, b, 0, 0], 0.0)
            for a, b in [(1, 3), (2, 6), (3, 5), (4, 5), (5, 6), (6, 3)]
        ),
        *(x.flatten(0, 2), x[:1, 1:], x[:, :, 1:, :2], x[None][..., 1:]),
        *(F.layer_norm(x, x.shape[axis:]) for axis in (1, 3)),
        paddle.einsum("nbtc,nbsc->nbts", x, x),
        paddle.einsum("nbts,nbsc->nbtc", x, x.transpose([0, 1, 3, 2])),
    ]


def integers(x, y):
    small, written = x.astype("int32"), paddle.assign(x)
    written = C.set_value(written, [0], [1], [1], [1], [1], [], [1], [25])
    written = C.set_value_with_tensor(written, x[:, :1], [1], [2], [1], [1], [], [])
    for axis, value in [(1, x[:, 1] + 1), (2, x[:, :, 0] + 2)]:
        written = C.set_value_with_tensor(written, value, [2], [3], [1], [axis], [axis], [])
    return [
        *(written, x.flip(1), x.clip(1, 2), x[:, :, 1:, :2], paddle.stack([x, x], 2)),
        *(small + small, small.sum(1), small.flatten(0, 2), small * 2 + 1, small[:, 1:, 1:]),
        *(
            small[..., :1].expand_as(y),
            y.take_along_axis(x, 3),
            x.astype("uint8").astype("float32"),
        ),
        *(*paddle.meshgrid(x[0, 0, 0], x[0, 1, 0]), paddle.tril((x > 1)[:1].expand([2, 3, 3, 3]))),
    ]


def regions(x, rois, counts):
    levels = ops.distribute_fpn_proposals(rois, 2, 6, 4, 112, False, counts.astype("int64"))
    return *levels, *(ops.roi_align(x[:, :1], rois, counts, 2, 0.005, n) for n in (0, -1))


def deformed(x, w, shifts, mask):
    return [
        ops.deform_conv2d(x, shifts[:, :, ::n, ::n], w, None, n, 1, mask=mask[:, :, ::n, ::n])
        for n in (1, 2)
    ]


CASES |= {
    "convolutions": (convolutions, IMAGE[:1], normal(2, 4, 3, 3)),
    "deformed": (deformed, IMAGE[:1], normal(2, 4, 3, 3), normal(1, 18, 6, 5), chances(1, 9, 6, 5)),
    "depthwise": (depthwise, IMAGE[:1], normal(4, 1, 4, 4)),
    "integers": (integers, (chances(1, 3, 3, 3) * 3).astype("int64"), normal(1, 3, 3, 3)),
    "pools": (pools, normal(1, 2, 5, 5)),
    "rearrangements": (rearrangements, normal(2, 3, 2, 4)),
    "regions": (regions, IMAGE, *ROIS),
    "resizes": (resizes, IMAGE[:1, :1], ints(7, 3)),
}
