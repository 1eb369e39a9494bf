"""Decoding tag sequences."""

from __future__ import annotations

from .._core.errors import ShapeError
from .._core.state import recording
from .._core.tensor import Tensor
from .._ops import operators as _operators
from .._ops import public as ops
from .._ops.arguments import tensor_argument
from ..nn import Layer

__all__ = ["ViterbiDecoder", "viterbi_decode"]


def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The best score of each sequence, and its tags, with zeros after its end.

    `potentials` is `[batch, length, tags]`, and `transition_params[i, j]` is the score of going
    from tag i to tag j. With `include_bos_eos_tag`, its last row is added at the first position,
    and the row before that at the final one.
    """
    shapes = [tensor_argument("viterbi_decode", x).shape for x in (potentials, transition_params)]
    if len(shapes[0]) != 3 or shapes[1] != shapes[0][2:] * 2 or lengths.shape != shapes[0][:1]:
        raise ShapeError(
            "viterbi_decode: expected potentials [batch, length, tags], transitions [tags, tags] "
            f"and lengths [batch], but got {[*shapes[0]]}, {[*shapes[1]]} and {[*lengths.shape]}."
        )
    longest = int(lengths.max())
    if int(lengths.min()) < 1 or longest > shapes[0][1]:
        raise ValueError(f"viterbi_decode: each length must be from 1 to {shapes[0][1]}.")
    with recording(False):
        best, origins = potentials[:, 0], []
        best = best + transition_params[-1] if include_bos_eos_tag else best
        for time in range(1, longest):
            ways = best.unsqueeze(2) + transition_params
            origins.append(ways.argmax(1))
            best = ops.where((lengths > time).unsqueeze(1), ways.max(1) + potentials[:, time], best)
        best = best + transition_params[-2] if include_bos_eos_tag else best
        path = [best.argmax(1)]
        for time, origin in reversed(list(enumerate(origins, 1))):
            earlier = origin.take_along_axis(path[-1].unsqueeze(1), 1).squeeze(1)
            path.append(ops.where(lengths > time, earlier, path[-1]))
        tags = ops.stack(path[::-1], 1)
        return best.max(1), tags * (ops.arange(longest) < lengths.unsqueeze(1)).astype(tags.dtype)


class ViterbiDecoder(Layer):
    """`viterbi_decode` with fixed transitions."""

    def __init__(
        self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = (
            transitions,
            include_bos_eos_tag,
            name,
        )

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)


_operators.make_composites(__name__)
