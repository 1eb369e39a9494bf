"""Calls that are exported with every size open that can be. This module runs on Paddle too.

The name of a parameter says which input it gets.
"""

import inspect

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
from paddle.static import InputSpec
from paddle.vision import ops

SIZES = [(3, 4), (6, 5), (1, 1), (2, 1), (0, 3), (2, 0)]


def _inputs(n, m):
    rng = np.random.default_rng(0)
    shapes = {"x": (n, m), "y": (n, m), "v": (n,), "w": (m,), "s": (n, m, 4), "t": (4, 4)}
    shapes |= {"im": (n, 4, m + 2, n + 3), "wave": (n, 3 * m + 9), "q": (n, n), "boxes": (n, 4)}
    made = {name: rng.standard_normal(shape, "float32") for name, shape in shapes.items()}
    made["q"] = made["q"] @ made["q"].T + np.eye(n, dtype="float32")
    made["boxes"] = np.abs(made["boxes"]).reshape(n, 2, 2).cumsum(1).reshape(n, 4) * 2
    return made | {name: rng.integers(0, 4, shape) for name, shape in (("i", n), ("j", (n, m)))}


def inputs_of(function, sizes):
    made = _inputs(*sizes)
    return [made[name] for name in inspect.signature(function).parameters]


def spec_of(function):
    return [
        InputSpec([a if a == b else None for a, b in zip(x.shape, y.shape)], x.dtype.name)
        for x, y in zip(*(inputs_of(function, sizes) for sizes in SIZES[:2]))
    ]


def arrays_of(nest):
    if isinstance(nest, (list, tuple)):
        return [array for each in nest for array in arrays_of(each)]
    return [nest.numpy()]


def size(x, axis):
    return x.shape[axis]


def count(boxes):
    return paddle.shape(boxes)[:1].astype("int32")


def anchors(im):
    corners = im[0].transpose([1, 2, 0])[:, :, None].abs().cumsum(3) * 2
    return corners, paddle.ones_like(corners)


def assigned(x, index, value):
    x = x.clone()
    x[index] = value
    return x


CASES = {
    # Making tensors.
    "linspace": lambda x: paddle.linspace(-1, 2, size(x, 1)),
    "linspace_int": lambda x: paddle.linspace(0, size(x, 0), size(x, 1), "float64"),
    "linspace_ends": lambda v: paddle.linspace(v.sum(), v.sum() + 3, 5),
    "logspace": lambda x: paddle.logspace(0, 1, size(x, 1)),
    "arange": lambda x: (
        paddle.arange(size(x, 0), 1, -2),
        paddle.arange(0, size(x, 1), 0.5, "float32"),
    ),
    "eye": lambda x: (paddle.eye(size(x, 0)), paddle.eye(size(x, 0), size(x, 1))),
    "full": lambda x: (
        paddle.full(paddle.shape(x), x.sum()),
        paddle.zeros_like(x),
        x.new_ones([size(x, 1)]),
    ),
    "meshgrid": lambda v, w: paddle.meshgrid(v, w),
    "tril": lambda x, s: (x.tril(), x.triu(1), s.tril(-1)),
    "diag": lambda v: (paddle.diag(v), paddle.diag(v, 1, 2.0), paddle.diagflat(v)),
    "diagonal": lambda x: (paddle.diag(x), x.diagonal(1), x.diagonal(-1), x.trace()),
    "diag_embed": lambda x: paddle.diag_embed(x),
    "fill_diagonal": lambda q: q.clone().fill_diagonal_(2.0),
    "tril_indices": lambda x: paddle.tril_indices(3, 3, 0) + size(x, 0),
    "one_hot": lambda x, i: (F.one_hot(i, 5), F.one_hot(i), F.one_hot(i, size(x, 0) + 4)),
    "sequence_mask": lambda x, i: (F.sequence_mask(i, 5), F.sequence_mask(i, size(x, 1))),
    "sequence_mask_longest": lambda i: F.sequence_mask(i),
    # Shaping.
    "reshape": lambda s: (
        s.reshape([-1, 2, 2]),
        s.reshape([size(s, 1), size(s, 0), 4]),
        s.flatten(1),
    ),
    "view": lambda s: (s.view([size(s, 0), size(s, 1), 2, 2]), s.unflatten(2, [2, 2])),
    "transpose": lambda x, s: (x.t(), x.T, s.permute(2, 0, 1), s.moveaxis(0, 2), s.mT),
    "expand": lambda x, v, w: (
        v.expand([size(x, 1), -1]),
        v[:, None].expand_as(x),
        paddle.broadcast_to(w, x.shape),
    ),
    "broadcast_tensors": lambda v, w: paddle.broadcast_tensors([v[:, None], w[None]]),
    "tile": lambda x, v, w: (x.tile([2, 3]), w.tile([size(x, 0), 1]), v.tile([size(x, 1)])),
    "concat": lambda x, y: (paddle.concat([x, y], 1), paddle.stack([x, y], -1)),
    "hstack": lambda x, y, w: (paddle.hstack([x, y]), paddle.vstack([x, w]), paddle.dstack([x, y])),
    "split": lambda s: (*s.split(2, -1), *s.chunk(2, 2), *s.unbind(2), *s.split([1, -1], 2)),
    "split_open": lambda x, y: (
        *paddle.concat([x, y]).split(2),
        *paddle.concat([x, y], 1).split([size(x, 1), -1], 1),
    ),
    "chunk_open": lambda x, y: paddle.concat([x, y]).chunk(2),
    "tensor_split": lambda x: paddle.tensor_split(x, 2),
    "roll": lambda x: (x.roll(1, 0), x.roll([-2, 3], [0, 1]), x.roll(2)),
    "roll_open": lambda x: x.roll(size(x, 0), 1),
    "flip": lambda x: (x.flip([0, 1]), paddle.rot90(x)),
    "repeat_interleave": lambda x: (x.repeat_interleave(2, 1), x.repeat_interleave(3)),
    "repeat_counts": lambda x, i: x.repeat_interleave(i, 0),
    "repeat_open": lambda x: x.repeat_interleave(size(x, 1), 0),
    "slice": lambda x: (
        paddle.slice(x, [1], [1], [size(x, 0)]),
        paddle.strided_slice(x, [1], [0], [9], [2]),
    ),
    "crop": lambda im: paddle.crop(im, [-1, 2, 2, -1], [0, 1, 1, 0]),
    "narrow": lambda im: im.narrow(2, 1, 2),
    "windows": lambda im: im.unfold(3, 2, 2),
    "diff": lambda x, im: (paddle.diff(im), paddle.diff(x, axis=0)),
    "as_real": lambda x, y, s: (
        paddle.as_real(paddle.complex(x, y)),
        paddle.as_complex(s[..., :2]).abs(),
    ),
    "in_place": lambda x, s: (
        x.clone().flatten_(),
        x.clone().unsqueeze_(0),
        s.clone().reshape_([-1, 4]),
    ),
    "vander": lambda v: (paddle.vander(v, 3), paddle.vander(v)),
    "block_diag": lambda x, y: paddle.block_diag([x, y]),
    "squeeze": lambda x: x.squeeze(),
    # Indexing.
    "getitem": lambda x, im: (x[1:, ::2], x[:-1, None], x[::-1], x[..., -2:], im[:, 0, -1]),
    "getitem_tensor": lambda s, t, i: (s[:, :, i], t[i], t[i, 1], t[i, i], s[..., [0, 2]]),
    "getitem_mask": lambda x, v, w: (x[x > 0], x[v > 0], x[:, w > 0]),
    "setitem_mask": lambda x, y, v: (
        assigned(x, x > 0, 0.5),
        assigned(x, v > 0, 1.0),
        assigned(x, x > 0, y[x > 0]),
    ),
    "setitem_tensor": lambda s, t, i: (assigned(t, i, 2.0), assigned(s, (..., [0, 2]), 1.0)),
    "setitem_slice": lambda x, w: (assigned(x, np.s_[1:, ::2], 3.0), assigned(x, np.s_[:, :], w)),
    "gather": lambda s, t, i: (
        paddle.gather(t, i),
        paddle.index_select(s, i, 2),
        paddle.gather(t, i[:, None], 1),
    ),
    "gather_nd": lambda t, i, j: (
        paddle.gather_nd(t, paddle.stack([i, i], 1)),
        paddle.gather_nd(t, j[..., None]),
    ),
    "take_along_axis": lambda x, s, j: (
        x.take_along_axis(x.argsort(1), 1),
        s.take_along_axis(j[..., None], 2),
    ),
    "index_sample": lambda x, y: paddle.index_sample(x, y.argsort(1)),
    "take": lambda t, j, im: (t.take(j), im.take(j, "wrap"), im.take(j, "clip")),
    "masked_select": lambda x, y, w: (x.masked_select(y > 0), x.masked_select(w > 0)),
    "masked_fill": lambda x, y, v, w: (x.masked_fill(y > 0, 2.0), x.masked_fill(w > 0, v.sum())),
    "masked_scatter": lambda x, y: x.masked_scatter(x > 0, y),
    "where": lambda x, y, w: (paddle.where(x > 0, y, w), *paddle.where(x > 0), x.nonzero()),
    "scatter": lambda x, y, v, i: (
        paddle.scatter(x, v.argsort(), y),
        paddle.scatter(x, i * 0, y, False),
    ),
    "scatter_nd": lambda x, y, v, i: (
        paddle.scatter_nd(i[:, None], v, [4]),
        paddle.scatter_nd_add(x, v.argsort()[:, None], y),
    ),
    "put_along_axis": lambda x, y, s, j: (
        x.put_along_axis(y.argsort(1), y, 1),
        s.put_along_axis(j[..., None], 1.0, 2, "add"),
    ),
    "put_unbroadcast": lambda x, y: paddle.put_along_axis(x, y.argsort(1), y, 1, broadcast=False),
    "put_reduced": lambda x, y, j: [
        x.put_along_axis(j * 0, y, 1, how) for how in ("mul", "amax", "amin", "mean")
    ],
    "index_add": lambda x, y, s, i: (
        paddle.index_add(x, i * 0, 0, y),
        paddle.index_fill(s, i, 2, 1.0),
    ),
    "index_put": lambda v, t, i: paddle.index_put(t, (i, i), v, True),
    "slice_scatter": lambda x, s: (
        paddle.slice_scatter(s, s[..., :2], [2], [1], [3], [1]),
        paddle.select_scatter(s, x, 2, 1),
    ),
    "embedding": lambda t, j: (F.embedding(j, t), F.embedding(j, t, 0)),
    # Arithmetic.
    "shifts": lambda j: (j << 2, (j - 2) >> 1, paddle.bitwise_right_shift(j - 2, j, False), j << j),
    "integers": lambda j: (
        (j - 2) // 3,
        (j - 2) % 3,
        j**2,
        j / 2,
        ~j,
        -j,
        j.abs(),
        j.clip(1, 2),
        j.sign(),
    ),
    "bessel": lambda x: (paddle.i0(x), paddle.i0e(x), paddle.i1(x), paddle.i1e(x)),
    "polygamma": lambda x: (paddle.polygamma(x.abs() + 1, 1), paddle.gammaln(x.abs() + 1)),
    "gammainc": lambda x, y: (
        paddle.gammainc(x.abs() + 1, y.abs()),
        paddle.gammaincc(x.abs() + 1, y.abs()),
    ),
    "sinc": lambda x: paddle.sinc(x),
    "copysign": lambda x, y: (paddle.copysign(x, y), paddle.signbit(x)),
    "nextafter": lambda x, y: paddle.nextafter(x, y),
    "special": lambda x, y: (
        paddle.heaviside(x, y),
        paddle.hypot(x, y),
        paddle.logaddexp(x, y),
        x.frac(),
        x.nan_to_num(),
    ),
    "more_special": lambda x, j: (
        x.sigmoid().logit(),
        paddle.stanh(x),
        x.deg2rad(),
        paddle.ldexp(x, j),
        x.angle(),
    ),
    "close": lambda x, y: (
        paddle.isclose(x, y),
        paddle.allclose(x, y),
        paddle.equal_all(x, y),
        paddle.equal_all(x, x),
    ),
    "clip": lambda x, y, v, w: (
        x.clip(v.sum(), None),
        x.clip(max=size(x, 0)),
        x.scale(2.0, 1.0),
        x.lerp(y, w),
    ),
    "isin": lambda i, j: paddle.isin(j, i),
    # Reducing and ordering.
    "sum": lambda x: (
        x.sum(),
        x.sum(0),
        x.mean(1),
        x.prod(1),
        (x > 0).all(0),
        (x > 0).any(),
        x.count_nonzero(1),
    ),
    "max": lambda x: (x.max(), x.min(1), x.amax(0), x.argmax(1), x.argmin()),
    "nansum": lambda x: (x.nansum(1), x.nanmean(0)),
    "var": lambda x: (x.var(), x.std(1), x.var(0, False, True)),
    "logsumexp": lambda x: (x.logsumexp(), x.logsumexp(1)),
    "norm": lambda x, y: (x.norm(), x.norm(1, 1), x.norm(3, 0), paddle.dist(x, y), F.normalize(x)),
    "norm_inf": lambda x: (x.norm(np.inf, 1), paddle.linalg.matrix_norm(x, 1), x.norm(0, 1)),
    "cumsum": lambda x, j: (x.cumsum(), x.cumsum(0), x.cumprod(1), j.cumsum(1)),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "cummax": lambda x, j: (*paddle.cummax(x, 1), *paddle.cummin(j, 0)),
    "trapezoid": lambda x: (paddle.trapezoid(x), paddle.cumulative_trapezoid(x)),
    "sort": lambda x, j: (
        x.sort(0),
        x.argsort(1, True),
        j.argsort(1, stable=True),
        j.argsort(1, True, True),
    ),
    "topk": lambda x, im: (*im.topk(2), *x.topk(size(x, 1) // 2, largest=False)),
    "kthvalue": lambda x, im: (*im.kthvalue(2), *x.kthvalue(1, 0, True)),
    "median": lambda x: (x.median(), x.median(1), *x.median(0, mode="min")),
    "nanmedian": lambda x: x.nanmedian(),
    "quantile": lambda x: (x.quantile(0.3, 1), x.quantile([0.2, 0.5])),
    "mode": lambda j: paddle.mode(j)[0],
    "unique": lambda j: (j.unique(), *j.unique(True, True, True)),
    "unique_rows": lambda j: (j // 3).unique(True, True, True, 0),
    "unique_consecutive": lambda j: paddle.unique_consecutive(j, True, True),
    "bincount": lambda v, i: (paddle.bincount(i), paddle.bincount(i, v, 6)),
    "histogram": lambda x: (paddle.histogram(x, 4, -1, 1), paddle.histogram(x, 3)),
    "searchsorted": lambda x, v, i, j: (
        paddle.searchsorted(v.sort(), x),
        paddle.bucketize(j, i.sort(), right=True),
    ),
    # Products and matrices.
    "matmul": lambda x, y, v, w, s, t: (
        x @ w,
        v @ x,
        x @ y.T,
        s @ t,
        paddle.bmm(s, s.transpose([0, 2, 1])),
        v.dot(v),
        x.mv(w),
    ),
    "outer": lambda x, y, v, w, t: (
        paddle.outer(v, w),
        paddle.inner(x, y),
        paddle.kron(x, t),
        paddle.addmm(x @ y.T, x, y.T),
    ),
    "einsum": lambda v, w, s: (paddle.einsum("bld,bmd->blm", s, s), paddle.einsum("i,j->ij", v, w)),
    "einsum_more": lambda x, s, t, q: (
        paddle.einsum("ii->i", q),
        paddle.einsum("...d,de,bl->be", s, t, x),
    ),
    "tensordot": lambda x, y, s: (
        paddle.tensordot(s, x, [[0, 1], [0, 1]]),
        paddle.linalg.multi_dot([x, y.T, x]),
    ),
    "cross": lambda s: paddle.cross(s[..., :3], s[..., 1:], 2),
    "pdist": lambda x: paddle.pdist(x),
    "reduce_as": lambda x, w, v: (paddle.reduce_as(x, w), paddle.reduce_as(x, v[:, None])),
    "cdist": lambda x, y: (
        paddle.cdist(x, y + 1),
        F.pairwise_distance(x, y),
        F.cosine_similarity(x, y),
    ),
    "cov": lambda im: (paddle.linalg.cov(im[0, 0]), paddle.linalg.corrcoef(im[0, 0])),
    "inverse": lambda q: (paddle.linalg.inv(q), paddle.linalg.matrix_power(q, -2)),
    "det": lambda q: (paddle.linalg.det(q), paddle.linalg.slogdet(q)),
    "solve": lambda x, v, q: (paddle.linalg.solve(q, x), paddle.linalg.solve(q, v)),
    "triangular_solve": lambda x, q: (
        paddle.linalg.triangular_solve(q, x),
        paddle.linalg.cholesky_solve(x, q),
    ),
    "cholesky": lambda q: (paddle.linalg.cholesky(q), paddle.linalg.cholesky(q, True)),
    "svd": lambda x: [each.abs() for each in paddle.linalg.svd(x)],
    "svdvals": lambda x: (paddle.linalg.svdvals(x), paddle.linalg.norm(x, "nuc", [0, 1])),
    "qr": lambda x: [each.abs() for each in paddle.linalg.qr(x)],
    "eigh": lambda q: (*(each.abs() for each in paddle.linalg.eigh(q)), paddle.linalg.eigvalsh(q)),
    "pinv": lambda x: paddle.linalg.pinv(x),
    "matrix_rank": lambda x: paddle.linalg.matrix_rank(x),
    "lu": lambda q: paddle.linalg.lu(q),
    # Signals.
    "fft": lambda x: (paddle.fft.fft(x), paddle.fft.ifft2(x), paddle.fft.fft(x, 4)),
    "rfft": lambda x, im: (
        paddle.fft.rfft(x),
        paddle.fft.irfft(paddle.fft.rfft(im)),
        paddle.fft.rfft2(im, norm="ortho"),
    ),
    "irfft_sized": lambda x: paddle.fft.irfft(paddle.fft.rfft(x), size(x, 1)),
    "irfft2": lambda im: paddle.fft.irfft2(paddle.fft.rfft2(im), im.shape[2:]),
    "hfft": lambda x, im: (paddle.fft.hfft(im), paddle.fft.ihfft(x)),
    "fftshift": lambda x: (paddle.fft.fftshift(x), paddle.fft.ifftshift(x, 1)),
    "fftfreq": lambda im: (paddle.fft.fftfreq(size(im, 3)), paddle.fft.rfftfreq(size(im, 3))),
    "stft": lambda t, wave: (
        paddle.signal.stft(wave, 8, 2),
        paddle.signal.stft(wave, 8, 3, 4, t[0], False),
    ),
    "istft": lambda wave: paddle.signal.istft(paddle.signal.stft(wave, 8, 2), 8, 2),
    "frame": lambda im, wave: (paddle.signal.frame(wave, 4, 2), paddle.signal.overlap_add(im, 2)),
    # Networks.
    "pad": lambda im: [
        F.pad(im, [1, 2, 2, 0], mode) for mode in ("constant", "reflect", "replicate", "circular")
    ],
    "pad_all": lambda x, s, im: (
        F.pad(x, [1, 0, 2, 1]),
        F.pad(s, [0, 1, 1, 0, 0, 0], value=2.0),
        F.pad(im, [1, 1]),
    ),
    "pad_open": lambda x, im: (
        F.pad(im, [0, -size(im, 3) % 4, 0, -size(im, 2) % 4]),
        F.pad(x, [0, size(x, 1), 0, 0]),
    ),
    "pad_crops": lambda im: F.pad(im, [-1, 1, 0, -1]),
    "pad_line": lambda im: (
        F.pad(im[:, :, 0], [2, 1], "reflect", data_format="NCL"),
        F.zeropad2d(im, [1, 0, 2, 1]),
    ),
    "unfold": lambda im: (F.unfold(im, 3, 2, 1), F.unfold(im, [2, 1], 1, [1, 0, 0, 2], 2)),
    "fold": lambda im: F.fold(im[:, :, :2, :2].flatten(2), [3, 3], 2),
    "max_unpool": lambda im: F.max_unpool2d(*F.max_pool2d(im.tile([2, 2]), 2, return_mask=True), 2),
    "max_unpool_sized": lambda im: F.max_unpool2d(
        *F.max_pool2d(im, 2, return_mask=True), 2, output_size=im.shape
    ),
    "max_unpool1d": lambda im: F.max_unpool1d(*F.max_pool1d(im[:, 0], 2, return_mask=True), 2),
    "max_unpool3d": lambda im: F.max_unpool3d(
        *F.max_pool3d(im[:, None].tile([2, 2]), 2, return_mask=True), 2
    ),
    "pool": lambda im: (
        F.max_pool2d(im, 3, 2, 1),
        F.avg_pool2d(im, 2, ceil_mode=True),
        F.adaptive_avg_pool2d(im, 2),
    ),
    "pool_divided": lambda im: F.avg_pool2d(im, 2, divisor_override=3),
    "pool_whole": lambda im: (F.avg_pool2d(im, im.shape[2:]), F.max_pool1d(im[:, 0], size(im, 3))),
    "interpolate_scaled": lambda im: (
        F.interpolate(im, None, 0.7, "area"),
        F.interpolate(im, None, 1.3, "bilinear", recompute_scale_factor=True),
        F.interpolate(im, None, 0.7, "bilinear"),
    ),
    "causal_mask": lambda x: paddle.nn.Transformer.generate_square_subsequent_mask(
        None, size(x, 1)
    ),
    "lp_pool": lambda im: F.lp_pool2d(im, 2, 2),
    "affine_grid": lambda im: (
        F.affine_grid(im[:, 0, :2, :3], im.shape),
        F.affine_grid(im[:, 0, :2, :3], [size(im, 0), 1, 2, 3], False),
    ),
    "affine_volume": lambda x, v, t: F.affine_grid(v.sum() + t[None, :3], [1, 1, 2, *x.shape]),
    "grid_sample": lambda im: F.grid_sample(im, im[:, :2].transpose([0, 2, 3, 1])),
    "interpolate": lambda im: (
        F.interpolate(im, [size(im, 3), 4], mode="bilinear"),
        F.interpolate(im, None, 2),
    ),
    "shuffles": lambda im: (
        F.pixel_shuffle(im, 2),
        F.channel_shuffle(im, 2),
        F.pixel_unshuffle(im.tile([2, 2]), 2),
    ),
    "temporal_shift": lambda im: F.temporal_shift(im.tile([2, 1, 1, 1]), 2),
    "conv": lambda t, im: (
        F.conv2d(im, t[..., None, None], t[0]),
        F.conv1d(im[:, :, 0], t[..., None], padding=1),
    ),
    "conv_by_input": lambda im: F.conv2d(im, im),
    "group_norm": lambda t, im: (
        F.group_norm(im, 2, weight=t[0], bias=t[1]),
        F.group_norm(im[:, :, 0], 2, data_format="NCL"),
    ),
    "instance_norm": lambda t, im: (
        F.instance_norm(im, weight=t[0], bias=t[1]),
        F.instance_norm(im),
    ),
    "layer_norm": lambda s, t, im: (F.layer_norm(s, 4, t[0], t[1]), F.layer_norm(im, im.shape[2:])),
    "local_response_norm": lambda im: F.local_response_norm(im, 3),
    "activations": lambda x, s, t, im: (
        F.prelu(im, t[0]),
        F.maxout(im, 2),
        F.glu(s),
        F.leaky_relu(x),
        F.rrelu(x, training=False),
    ),
    "softmax": lambda x: (F.softmax(x, 0), F.log_softmax(x)),
    "linear": lambda x, y, s, t: (
        F.linear(s, t, t[0]),
        F.linear(x, y.T),
        F.bilinear(s[:, 0], s[:, 0], t.tile([2, 1, 1])),
    ),
    "attention": lambda s: F.scaled_dot_product_attention(
        *[s.unflatten(2, [2, 2])] * 3, is_causal=True
    ),
    "attention_masked": lambda x, s: F.scaled_dot_product_attention(
        *[s[:, :, None]] * 3, x[:, None, None]
    ),
    "label_smooth": lambda x: F.label_smooth(x),
    "gather_tree": lambda s, j: F.gather_tree(j[..., None].tile([4]), s.argsort(2)),
    "cross_entropy": lambda x, y, s, j: (
        F.cross_entropy(s, j),
        F.cross_entropy(x, F.softmax(y), soft_label=True),
    ),
    "cross_entropy_weighted": lambda s, t, j: (
        F.cross_entropy(s, j, t[0].abs(), 1),
        F.softmax_with_cross_entropy(s, j[..., None]),
    ),
    "nll_loss": lambda s, j: F.nll_loss(s.transpose([0, 2, 1]), j),
    "losses": lambda x, y: (
        F.mse_loss(x, y),
        F.l1_loss(x, y),
        F.smooth_l1_loss(x, y),
        F.kl_div(x, y.abs()),
    ),
    "binary_losses": lambda x, y: (
        F.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
        F.binary_cross_entropy_with_logits(x, y),
        F.sigmoid_focal_loss(x, y),
    ),
    "fused": lambda s, t: (
        fused.fused_linear(s, t, t[0]),
        fused.swiglu(s),
        fused.fused_rms_norm(s, t[0], None, 1e-5, 2)[0],
    ),
    "fused_layer_norm": lambda s, t: fused.fused_layer_norm(s, t[0], t[1], 1e-5, begin_norm_axis=2)[
        0
    ],
    "rotary": lambda s: fused.fused_rotary_position_embedding(s[:, :, None])[0],
    # Detection.
    "nms": lambda v, boxes: (ops.nms(boxes, 0.2), ops.nms(boxes, 0.2, v)),
    "nms_categories": lambda v, i, boxes: (
        ops.nms(boxes, 0.1, v, i, [0, 1, 3]),
        ops.nms(boxes, 0.1, v, i, [0, 1, 2, 3], 2),
    ),
    "matrix_nms": lambda x, boxes: ops.matrix_nms(
        boxes[None], x.T[None].sigmoid(), 0.3, 0.2, 9, 9, return_index=True
    ),
    "roi_align": lambda im, boxes: (
        ops.roi_align(im[:1], boxes, count(boxes), 2),
        ops.roi_align(im[:1], boxes, count(boxes), (1, 2), 0.5, 2, False),
    ),
    "roi_images": lambda im, boxes: ops.roi_align(
        im, boxes * 1.5 - 1, paddle.ones([size(im, 0)], "int32"), 3
    ),
    "roi_pool": lambda im, boxes: ops.roi_pool(im[:1], boxes, count(boxes), 2),
    "psroi_pool": lambda im, boxes: ops.psroi_pool(im[:1], boxes, count(boxes), (1, 2)),
    "deform_conv": lambda t, im: ops.deform_conv2d(
        im, im[:, :2], t[..., None, None], t[0], mask=im[:, :1]
    ),
    "yolo_box": lambda im: ops.yolo_box(
        im.tile([1, 3, 1, 1]), paddle.full([size(im, 0), 2], 64, "int32"), [3, 4, 5, 6], 1, 0.3, 8
    ),
    "prior_box": lambda im: ops.prior_box(im, im.tile([2, 2]), [2.0], [4.0], [2.0], flip=True),
    "box_coder": lambda s, boxes: (
        ops.box_coder(boxes, [0.1, 0.1, 0.2, 0.2], boxes),
        ops.box_coder(boxes, boxes, s.transpose([1, 0, 2]), "decode_center_size"),
    ),
    "generate_proposals": lambda im: ops.generate_proposals(
        im[:, :1], im / 9, paddle.full([size(im, 0), 2], 9.0), *anchors(im), return_rois_num=True
    ),
    "distribute_fpn": lambda boxes: ops.distribute_fpn_proposals(
        boxes * 60, 2, 4, 3, 112, rois_num=count(boxes)
    ),
    "seeded": lambda v: paddle.uniform([9, 9], seed=3) + v.sum(),
}
# Of these, only the types of the results can be compared.
RANDOM = {
    "rand": lambda x: (
        paddle.rand(x.shape),
        paddle.uniform(x.shape, min=-2, max=3),
        x.clone().uniform_(),
    ),
    "randn": lambda x: (
        paddle.randn(x.shape),
        paddle.normal(1.0, 2.0, x.shape),
        paddle.normal(x, x.abs()),
    ),
    "randint": lambda x: (paddle.randint(2, 9, x.shape), paddle.randint_like(x, 5)),
    "randint_open": lambda x, im: paddle.randint(0, size(im, 2), x.shape),
    "randperm": lambda x: (paddle.randperm(size(x, 1)), paddle.randperm(5)),
    "bernoulli": lambda x: (paddle.bernoulli(x.sigmoid()), x.clone().exponential_()),
    "multinomial": lambda x, im: (
        paddle.multinomial(F.softmax(x)),
        paddle.multinomial(im[:, 0, 0].exp(), 2),
        paddle.multinomial(x.exp(), 3, True),
    ),
    "poisson": lambda x, j: (
        paddle.poisson(x.abs()),
        paddle.standard_gamma(x.abs() + 1),
        paddle.binomial(j, x.sigmoid()),
    ),
    "dropout": lambda x, im: (
        F.dropout(x),
        F.dropout2d(im),
        F.alpha_dropout(x),
        F.dropout(x, axis=0),
    ),
    "gumbel_softmax": lambda x: (F.gumbel_softmax(x, hard=True), F.rrelu(x)),
}
