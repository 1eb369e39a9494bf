"""Losses that sum over every alignment of labels with a longer input: CTC and the transducer's."""

from __future__ import annotations

import math

from ..._core.dtypes import bool_, int64
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import as_int
from ..._ops.operands import widen
from ..._primitives.composite import Formula
from ..._primitives.elementwise import astype, equal, keep, like, not_equal, where
from ..._primitives.indexing import gather
from ..._primitives.movement import concat, filled, iota, narrow, reshape
from ..._primitives.reduction import reduce_sum
from ..._primitives.trellis import path_sums
from ._activation import log_softmax
from ._common import with_gradient_over
from ._loss import reduced
from ._operands import floating, in_range, integers

__all__ = ["ctc_loss", "rnnt_loss"]

_if_allowed = Formula(
    "path_weight",
    lambda score, allowed: where(allowed, score, like(score, -math.inf)),
    "score allowed -> out",
    vjp=[lambda g, allowed: keep(allowed, g), None],
)


def _positions(size: int, trailing: int = 0) -> Tensor:
    return reshape(iota(size=size), shape=(size, *[1] * trailing))


def _per_sequence(x: Tensor, rank: int) -> Tensor:
    return reshape(x, shape=(x._shape[0], *[1] * (rank - 1)))


def _lengths(name: str, what: str, lengths: Tensor, batch: int, most: int) -> Tensor:
    if integers(name, what, lengths)._shape not in ((batch,), (batch, 1)):
        raise ShapeError(f"{name}: expected {batch} {what}s, but got shape {list(lengths._shape)}.")
    return in_range(name, what, reshape(astype(lengths, int64), shape=(batch,)), most + 1)


def _transcripts(
    name: str, labels: Tensor, lengths: Tensor, batch: int, classes: int, blank: int
) -> tuple[Tensor, Tensor]:
    """The labels, with blanks for padding and in one more column, and their lengths."""
    if integers(name, "label", labels).ndim != 2 or labels._shape[0] != batch:
        raise ShapeError(f"{name}: labels must be [{batch}, length], but got {[*labels._shape]}.")
    if not 0 <= as_int(name, blank) < classes:
        raise ValueError(f"{name}: blank must be one of the {classes} classes, but got {blank}.")
    lengths = _lengths(name, "label length", lengths, batch, labels._shape[1])
    labels = concat(astype(labels, int64), filled((batch, 1), 0, int64), axis=1)
    used = _positions(labels._shape[1]) < _per_sequence(lengths, 2)
    return in_range(name, "label", where(used, labels, like(labels, blank)), classes), lengths


def _surprise(weights: Tensor, last_states: Tensor) -> Tensor:
    """Minus the log-probability of all the paths from state 0 to each sequence's last state."""
    batch, states = weights._shape[::3]
    start = _if_allowed(filled((batch, states), 0, weights.dtype), _positions(states) < 1)
    return 0 - gather(path_sums(start, weights)[0], _positions(batch), last_states)


def _ctc_weights(log_p: Tensor, labels: Tensor, frames: Tensor, counts: Tensor) -> Tensor:
    """The states are a blank, the first label, a blank, and so on. `labels` ends in a blank."""
    (steps, batch, _), width = log_p._shape, labels._shape[1]
    state, step, move = _positions(2 * width - 1), _positions(steps + 1, 2), _positions(3, 1)
    sequence, is_label = _positions(batch, 3), state % 2 > 0
    symbols = gather(labels, sequence, where(is_label, state // 2, like(state, -1)))
    may_skip = is_label & not_equal(symbols, gather(labels, sequence, state // 2 - 1))
    # After its input, and there is always one such step, a path gathers in the closing blank.
    running = step < _per_sequence(frames, 4)
    scores = keep(running, gather(log_p, step % steps, sequence, symbols))
    closing = equal(state, 2 * _per_sequence(counts, 4)) & (move < 2)
    return _if_allowed(scores, where(running, may_skip | (move < 2), closing))


def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification of `[time, batch, classes]` logits.

    The mean first divides each loss by its count of labels. `norm_by_times` divides only the
    gradient, by the input's length. As in Paddle, an input too short for its labels costs 0.
    """
    name, shape = "ctc_loss", floating("ctc_loss", log_probs)._shape
    if len(shape) != 3 or not shape[0]:
        raise ShapeError(f"{name}: the input must be [time, batch, classes], but got {[*shape]}.")
    steps, batch, classes = shape
    frames = _lengths(name, "input length", input_lengths, batch, steps)
    labels, counts = _transcripts(name, labels, label_lengths, batch, classes, blank)
    weights = _ctc_weights(log_softmax(widen(log_probs)), labels, frames, counts)
    losses = _surprise(weights, 2 * counts)

    width = labels._shape[1]
    repeats = equal(narrow(labels, 1, range(width - 1)), narrow(labels, 1, range(1, width)))
    repeats = repeats & (_positions(width - 1) + 1 < _per_sequence(counts, 2))
    needed = counts + reshape(reduce_sum(astype(repeats, int64), axes=(1,)), shape=(batch,))
    losses = keep(needed <= frames, losses)
    if zero_infinity:
        losses = keep(~(losses >= math.inf), losses)
    if norm_by_times:
        losses = with_gradient_over(losses, _at_least_one(frames, losses))
    if reduction == "mean":
        losses = losses / _at_least_one(counts, losses)
    return astype(reduced(name, losses, reduction), log_probs.dtype)


def _at_least_one(counts: Tensor, losses: Tensor) -> Tensor:
    return astype(where(astype(counts, bool_), counts, like(counts, 1)), losses.dtype)


def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The transducer's loss, of `[batch, time, labels + 1, classes]` log-probabilities.

    `fastemit_lambda` enlarges the gradient of emitting a label by that share, but not the loss.
    """
    name, shape = "rnnt_loss", floating("rnnt_loss", input)._shape
    if (
        len(shape) != 4
        or not shape[1]
        or integers(name, "label", label)._shape[1:] != (shape[2] - 1,)
    ):
        raise ShapeError(
            f"{name}: the input must be [batch, time, length + 1, classes] for labels of "
            f"[batch, length], but got {list(shape)} and {list(label._shape)}."
        )
    batch, steps, states, classes = shape
    frames = _per_sequence(_lengths(name, "input length", input_lengths, batch, steps), 4)
    labels, counts = _transcripts(name, label, label_lengths, batch, classes, blank)

    # A state counts the labels so far. A step emits a blank, which takes a frame, or a label.
    sequence, move, state = _positions(batch, 3), _positions(2, 1), _positions(states)
    origin = state - move
    frame = _positions(steps + states - 1, 2) - origin
    symbols = gather(labels, sequence, keep(move > 0, state) - 1)
    scores = widen(gather(input, sequence, frame % steps, origin, symbols))
    if fastemit_lambda:
        scores = with_gradient_over(scores, 1 / (1 + fastemit_lambda * astype(move, scores.dtype)))
    running = (frame >= 0) & (frame < frames) & (state <= _per_sequence(counts, 4))
    waiting = (frame >= frames) & equal(state, _per_sequence(counts, 4)) & (move < 1)
    losses = _surprise(_if_allowed(keep(running, scores), running | waiting), counts)
    return astype(reduced(name, losses, reduction), input.dtype)
