"""Linear maps, look-ups, encodings, and the lengths and angles of vectors."""

from __future__ import annotations

from ..._autograd.writes import update
from ..._core import dtypes
from ..._core.dims import larger, same_shape
from ..._core.dtypes import DTypeLike
from ..._core.errors import OutOfRangeError, ShapeError
from ..._core.shapes import Shape
from ..._core.state import recording
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases, as_axis, as_int, tensor_argument
from ..._ops.norms import vector_norm
from ..._ops.operands import flattened, widen
from ..._ops.results import deliver
from ..._primitives.activation import multiply_add
from ..._primitives.composite import Formula
from ..._primitives.elementwise import (
    astype,
    binary,
    equal,
    keep,
    like,
    not_equal,
    promoted,
    sqrt,
    where,
)
from ..._primitives.indexing import gather, lookup, scatter
from ..._primitives.matmul import matmul
from ..._primitives.movement import broadcast, concat, filled, iota, narrow, reshape
from ..._primitives.reduction import reduce_max, reduce_sum
from ._operands import floating, in_range, integers, number

__all__ = [
    "bilinear", "cosine_similarity", "embedding", "embedding_renorm_", "gather_tree",
    "label_smooth", "linear", "normalize", "one_hot", "pairwise_distance", "sequence_mask",
]  # fmt: skip

with_gradient_over = Formula(  # `x` itself, but its gradient is divided by `count`.
    "scale_gradient",
    lambda x, count: x * 1,
    "x count -> out",
    vjp=[lambda g, count: g / count, None],
)
_over_at_least = Formula("unit_norm", lambda x, norm, least: x / where(norm < least, least, norm))
_cosine = Formula("cosine", lambda dot, a, b, least: dot / sqrt(where(a * b < least, least, a * b)))


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`x @ weight + bias`, where `weight` is [in, out]."""
    rows, table = tensor_argument("linear", x)._data, tensor_argument("linear", weight)._data
    if len(rows.shape) >= 2 == len(table.shape):
        if bias is None:
            return matmul(x, weight, transpose_x=False, transpose_y=False)
        added = tensor_argument("linear", bias)._data
        if added.shape == table.shape[1:] and added.dtype == rows.dtype:
            return matmul(x, weight, bias, transpose_x=False, transpose_y=False)
    return x @ weight if bias is None else x @ weight + bias


def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`x1[n] @ weight[i] @ x2[n] + bias[0, i]`, for each sample `n` and output `i`."""
    a, b, w = (floating("bilinear", x)._shape for x in (x1, x2, weight))
    if len(w) != 3 or (a[1:], b[1:]) != (w[1:2], w[2:]) or a[0] != b[0]:
        raise ShapeError(
            "bilinear: inputs of [batch, m] and [batch, n] need a weight of [outputs, m, n], but "
            f"got {list(a)}, {list(b)} and {list(w)}."
        )
    flat = reshape(weight, shape=(w[0] * w[1], w[2]))
    halfway = reshape(matmul(x2, flat, transpose_x=False, transpose_y=True), shape=(a[0], *w[:2]))
    sums = reduce_sum(halfway * reshape(x1, shape=(a[0], 1, a[1])), axes=(2,))
    result = reshape(sums, shape=(a[0], w[0]))
    return result if bias is None else result + bias


def padding_row(name: str, padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise OutOfRangeError(f"{name}: padding_idx {padding_idx} is out of range for {rows} rows.")
    return padding_idx % rows


def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Shorten the rows of `weight` that `x` names to at most `max_norm`, in place."""
    ids = integers("embedding_renorm_", "id", x)
    with recording(False):
        rows = lookup(weight, ids, sparse=False)
        norm = vector_norm(rows, norm_type, -1, True)
        limited = where(norm > max_norm, rows * (max_norm / (norm + 1e-7)), rows)
        update(scatter, weight, limited, ids, add=False)
    return weight


def as_column(x: Tensor) -> Tensor:
    return reshape(x, shape=(*x._shape, 1))


@aliases(input="x")
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The row of `weight` for each id in `x`, and zeros for `padding_idx`.

    Rows that are read and longer than `max_norm` are first shortened, in `weight` itself. With
    `sparse`, the gradient holds only the rows that were read.
    """
    ids, shape = integers("embedding", "id", x), tensor_argument("embedding", weight)._shape
    if len(shape) != 2:
        raise ShapeError(f"embedding: the weight must be a matrix, but got shape {list(shape)}.")
    if max_norm:
        embedding_renorm_(ids, weight, max_norm, norm_type)
    rows = lookup(weight, ids, sparse=bool(sparse))
    if scale_grad_by_freq:
        zeros = filled((shape[0], 1), 0, dtypes.widened(weight.dtype))
        counts = gather(scatter(zeros, like(zeros, 1), ids, add=True), ids)
        rows = astype(with_gradient_over(widen(rows), counts), weight.dtype)
    if padding_idx is None:
        return rows
    padding = padding_row("embedding", padding_idx, shape[0])
    return keep(as_column(binary(not_equal, ids, padding)), rows)


@aliases(input="x")
def _largest(name: str, x: Tensor, least: int) -> int:
    numbers = flattened(astype(x, dtypes.int64)), filled((1,), least, dtypes.int64)
    return larger(as_int(name, reduce_max(concat(*numbers, axis=0), axes=(0,))), least)


def one_hot(x: Tensor, num_classes: int = -1, name: str | None = None) -> Tensor:
    """float32 rows with a 1 at each label. By default the largest label is the last class."""
    labels, count = integers("one_hot", "label", x), as_int("one_hot", num_classes)
    if count == -1:
        count = _largest("one_hot", labels, -1) + 1
    elif count < 0:
        raise ValueError(f"one_hot: num_classes must be -1 or a count, but got {count}.")
    hits = equal(as_column(in_range("one_hot", "label", labels, count)), iota(size=count))
    return astype(hits, dtypes.float32)


def sequence_mask(
    x: Tensor, maxlen: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """For each length in `x`, a row of that many ones, then zeros up to `maxlen`."""
    is_float = tensor_argument("sequence_mask", x).dtype._kind == "float"
    lengths = widen(x) if is_float else astype(x, dtypes.int64)
    width = -1 if maxlen is None else as_int("sequence_mask", maxlen)
    if width < 0:
        width = _largest("sequence_mask", lengths, 0)
    positions = astype(iota(size=width), lengths.dtype)
    return astype(positions < as_column(lengths), dtypes.as_dtype(dtype))


def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The sequences that a beam search ended with, traced back through `[time, batch, beams]`."""
    shape = integers("gather_tree", "parent", parents)._shape
    if len(shape) != 3 or tensor_argument("gather_tree", ids)._shape != shape:
        raise ShapeError(
            "gather_tree: ids and parents must both be [time, batch, beams], but got "
            f"{list(ids._shape)} and {list(shape)}."
        )
    parents = in_range("gather_tree", "parent", parents, shape[2])
    batch = reshape(iota(size=shape[1]), shape=(1, shape[1], 1))
    beams = [broadcast(iota(size=shape[2]), shape=(1, *shape[1:]))]
    for step in range(shape[0] - 1, 0, -1):
        beams.append(gather(narrow(parents, 0, step), batch, beams[-1]))
    steps = reshape(iota(size=shape[0]), shape=(shape[0], 1, 1))
    return gather(ids, steps, batch, concat(*reversed(beams), axis=0))


def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """`label` mixed with a share `epsilon` of `prior_dist`, which by default is uniform."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"label_smooth: epsilon must be between 0 and 1, but got {epsilon}.")
    if not floating("label_smooth", label).ndim:
        raise ShapeError("label_smooth: the labels need an axis of classes, but got shape [].")
    classes = label._shape[-1]
    prior = 1 / larger(classes, 1) if prior_dist is None else reshape(prior_dist, shape=(classes,))
    return multiply_add(label, number(label, 1 - epsilon), number(label, prior * epsilon))


@aliases(input="x", dim="axis", eps="epsilon")
def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` divided by its `p`-norm along `axis`, or by `epsilon` if that is larger."""
    axis = as_axis("normalize", axis, floating("normalize", x).ndim)
    norm = vector_norm(widen(x), p, axis, True)
    return deliver(_over_at_least(x, norm, number(x, epsilon)), out)


def _stretched(x: Tensor, shape: Shape) -> Tensor:
    return x if same_shape(x._shape, shape) else broadcast(x, shape=shape)


@aliases(dim="axis")
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors. The product of their norms is at least `eps`."""
    x1, x2 = promoted("cosine_similarity", x1, x2)
    a, b = widen(floating("cosine_similarity", x1)), widen(x2)
    products = a * b
    shape, axis = products._shape, as_axis("cosine_similarity", axis, products.ndim)
    terms = (products, _stretched(a * a, shape), _stretched(b * b, shape))
    sums = [reduce_sum(term, axes=(axis,) if shape else ()) for term in terms]
    cosines = astype(_cosine(*sums, number(a, eps * eps)), x1.dtype)
    return reshape(cosines, shape=shape[:axis] + shape[axis + 1 :])


@aliases(x1="x", x2="y", eps="epsilon")
def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    return vector_norm(floating("pairwise_distance", x) - y + epsilon, p, -1, keepdim)
