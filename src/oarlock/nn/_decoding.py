"""Generating sequences with a recurrent cell, step by step."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core.dtypes import bool_, float32, int64
from .._core.tensor import Tensor
from .._ops.arguments import as_int
from .._ops.gathering import repeat_interleave
from .._ops.joining import stack
from .._ops.search import topk
from .._primitives.elementwise import astype, binary, equal, keep, like, not_equal, where
from .._primitives.indexing import gather
from .._primitives.movement import filled, iota, reshape, transpose
from ._cells import first_leaf, map_nested
from .functional._activation import log_softmax
from .functional._common import as_column, gather_tree

__all__ = ["BeamSearchDecoder", "dynamic_decode"]

_NEVER = -1e9  # The log-probability of what must not be chosen.


class Decoder:
    """What `dynamic_decode` drives."""

    tracks_own_finished = False  # Otherwise a sequence that has finished stays so.

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """The first inputs and states, and which sequences are finished already."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize.")

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, the next states, the next inputs, and which sequences are finished."""
        raise NotImplementedError(f"{type(self).__name__} must define step.")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """The results, from the outputs of all steps, with time first."""
        return outputs, final_states


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest sequences for each sample.

    `embedding_fn` makes the cell's input from token ids, and `output_fn` logits from its output.
    """

    tracks_own_finished = True

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Callable[..., Any],
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Tensor], Any] | None = None,
        output_fn: Callable[[Any], Tensor] | None = None,
    ) -> None:
        if beam_size < 1:
            raise ValueError(f"BeamSearchDecoder: beam_size must be positive, but got {beam_size}.")
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """`x` with each sample repeated for all its beams."""
        return repeat_interleave(x, beam_size, 0)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        return reshape(x, shape=(x._shape[0] // self.beam_size, self.beam_size, *x._shape[1:]))

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return reshape(x, shape=(x._shape[0] * x._shape[1], *x._shape[2:]))

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return self._split_batch_beams(self.tile_beam_merge_with_batch(x, self.beam_size))

    def _embedded(self, ids: Tensor) -> Any:
        return self.embedding_fn(ids) if self.embedding_fn else ids

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        """Only the first beam starts alive, or all of them would choose alike."""
        self.batch_size = first_leaf(initial_cell_states)._shape[0]
        shape = (self.batch_size, self.beam_size)
        states = self.StateWrapper(
            map_nested(self._expand_to_beam_size, initial_cell_states),
            keep(iota(size=self.beam_size) > 0, filled(shape, _NEVER, float32)),
            filled(shape, False, bool_),
            filled(shape, 0, int64),
        )
        return self._embedded(filled(shape, self.start_token, int64)), states, states.finished

    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: StateWrapper
    ) -> tuple[OutputWrapper, StateWrapper]:
        batch, beams, tokens = logits._shape
        only_end = keep(binary(not_equal, iota(size=tokens), self.end_token), like(logits, _NEVER))
        totals = where(as_column(beam_state.finished), only_end, log_softmax(logits))
        totals = totals + as_column(beam_state.log_probs)
        scores, choices = topk(reshape(totals, shape=(batch, beams * tokens)), beams)
        parents, ids = choices // tokens, choices % tokens

        def inherited(x: Tensor) -> Tensor:
            return gather(x, as_column(iota(size=batch)), parents)

        was_finished = inherited(beam_state.finished)
        return self.OutputWrapper(scores, ids, parents), self.StateWrapper(
            map_nested(inherited, next_cell_states),
            scores,
            was_finished | binary(equal, ids, self.end_token),
            inherited(beam_state.lengths) + astype(~was_finished, int64),
        )

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        merged = map_nested(self._merge_batch_beams, (inputs, states.cell_states))
        outputs, cell_states = map_nested(self._split_batch_beams, self.cell(*merged, **kwargs))
        logits = self.output_fn(outputs) if self.output_fn else outputs
        outputs, states = self._beam_search_step(time, logits, cell_states, states)
        return outputs, states, self._embedded(outputs.predicted_ids), states.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


def _frozen(finished: Tensor, old: Any, new: Any) -> Any:
    def choose(before: Tensor, after: Tensor) -> Tensor:
        shape = finished._shape + (1,) * (after.ndim - finished.ndim)
        return where(reshape(finished, shape=shape), before, after)

    return map_nested(choose, old, new)


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Step `decoder` until all sequences finish. Returns the outputs and the last states.

    As in Paddle, it takes at most `max_step_num + 1` steps. With `impute_finished`, a finished
    sequence keeps its states. `is_test` is a hint, and `kwargs` go to each step.
    """
    limit = None if max_step_num is None else as_int("dynamic_decode", max_step_num)
    inputs, states, finished = decoder.initialize(inits)
    lengths, history = filled(finished._shape, 0, int64), []
    for time in itertools.count():
        outputs, new_states, inputs, ended = decoder.step(
            filled((1,), time, int64), inputs, states, **kwargs
        )
        history.append(outputs)
        lengths = lengths + astype(~finished, int64)
        if decoder.tracks_own_finished:
            states, finished, lengths = new_states, ended, getattr(new_states, "lengths", lengths)
        else:
            states = _frozen(finished, states, new_states) if impute_finished else new_states
            finished = finished | ended
        if finished.all() or (limit is not None and time >= limit):
            break
    outputs, states = decoder.finalize(
        map_nested(lambda *steps: stack(steps), *history), states, lengths
    )
    if not output_time_major:
        outputs = map_nested(lambda x: transpose(x, axes=(1, 0, *range(2, x.ndim))), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
