"""A layer whose forward and backward passes are captured, and then replayed without Python."""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable
from typing import Any

from ..._compiler.capturing import Refusal, ValueRefusal
from ..._compiler.journal import Journal
from ..._compiler.recording import Recording
from ..._compiler.replay import Replayer
from ..._compiler.trees import Fixed, flat_results, from_flat_results, joined, leaves_of, split
from ..._core.tensor import Tensor
from ..._tracing.guards import Guards, Retries, layers_in
from ..._tracing.reads import Reads
from ...nn import Layer
from ...nn._parameter import Parameter
from ...nn._tree import TABLES

__all__ = ["CUDAGraphedLayer"]

_FALLBACK_SWITCH = "PADDLE_DEBUG_CUDAGRAPHEDLAYER_FALLBACK_TO_DEFAULT"
_MAX_CONFIGURATIONS = 8


def _can_change(argument: Any) -> bool:
    return argument is not None and type(Fixed(argument).key) is int


class _LayerReplayer(Replayer):
    """For a layer in one configuration: its modes, members, hooks and all else that it reads."""

    def __init__(self, layer: Layer, arguments: Any, journal: Journal) -> None:
        def forward(structure: Any, tensors: list[Tensor]) -> list[Any]:
            args, kwargs = (tensors, {}) if structure is None else joined(structure, iter(tensors))
            results = flat_results(layer(*args, **kwargs))
            self.guards.accept_layers()  # Its own assignments do not make it another configuration.
            self.can_replay &= self.guards.places_hold()  # A replay would not change what it reads.
            return results

        super().__init__(forward, type(layer).__name__, journal, exact=True)
        reads = Reads()
        reads.add_reachable([layer, *arguments])
        for argument in arguments:
            reads.add_contents(argument, "an argument")
        self._arguments = set(map(Fixed, filter(_can_change, arguments)))
        self.guards = Guards(reads.items(), layers_in(layer))
        self.can_replay = not (reason := self.guards.too_large())
        if reason:
            journal.note("fallback", f"it runs eagerly, as {reason}")

    def knows(self, arguments: list[Any]) -> bool:
        """Whether its guards cover these."""
        return self._arguments.issuperset(map(Fixed, filter(_can_change, arguments)))

    def record(self, static: Hashable, tensors: list[Tensor]) -> Recording:
        """A failed capture leaves the layers' attributes as they were."""
        saved = [layer.__getstate__() for layer in self.guards.layers]
        try:
            return super().record(static, tensors)
        except BaseException:
            for layer, attributes in zip(self.guards.layers, saved):
                for table in TABLES:
                    getattr(layer, table).clear()
                vars(layer).clear()
                layer.__setstate__(attributes)
            self.guards.accept_layers()
            raise

    def refused(self, error: Exception) -> None:
        if isinstance(error, ValueRefusal):
            raise error
        if isinstance(error, Refusal):
            message = f"CUDAGraphedLayer: {self.title} runs eagerly, since {error.reason}."
            warnings.warn(message, stacklevel=2)


class CUDAGraphedLayer(Layer):
    """Runs `layer` eagerly for `num_warmup_steps` calls, and then replays it, bit for bit.

    Each new shape, mode or Python argument is captured for itself, after one eager call.
    """

    def __init__(self, layer: Layer, num_warmup_steps: int = 3) -> None:
        super().__init__()
        if not isinstance(layer, Layer):
            raise TypeError(f"CUDAGraphedLayer: expected a Layer, but got {type(layer).__name__}.")
        if num_warmup_steps < 0:
            raise ValueError("CUDAGraphedLayer: num_warmup_steps must not be negative.")
        self.add_sublayer(f"Graphed {type(layer).__name__}", layer)
        self._warm_up_left = num_warmup_steps
        self._is_off = os.environ.get(_FALLBACK_SWITCH, "0").lower() in ("1", "true")
        self._journal = Journal()
        self._replayers: list[_LayerReplayer] = []
        self._retries = Retries()

    def __getstate__(self) -> dict[str, Any]:
        return {
            **super().__getstate__(),
            "_journal": Journal(),
            "_replayers": [],
            "_retries": Retries(),
        }

    def is_warmup_step(self) -> bool:
        return self._is_off or self._warm_up_left > 0

    def is_cuda_graph_step(self) -> bool:
        return not self.is_warmup_step()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        tensors: list[Tensor] = []
        if not kwargs and all(type(x) is Tensor for x in args):
            tensors, structure = list(args), None
        else:
            structure = split((args, kwargs), tensors, keeps=Parameter)
        (layer,) = self._sub_layers.values()
        others = [] if structure is None else list(leaves_of((args, kwargs)))
        replayer = self._replayer(layer, [each for each in others if not isinstance(each, Tensor)])
        is_warm_up = self.is_warmup_step()
        self._warm_up_left -= is_warm_up
        if replayer is None:
            return layer(*args, **kwargs)
        run = replayer.run_eagerly if is_warm_up else replayer
        return from_flat_results(run(structure, tensors))

    def _replayer(self, layer: Layer, arguments: list[Any]) -> _LayerReplayer | None:
        """None while what the layer reads keeps changing."""
        for replayer in self._replayers:
            if replayer.knows(arguments) and replayer.guards.hold():
                self._retries.note_hit()
                return replayer if replayer.can_replay else None
        if self._replayers:
            latest = self._replayers[0].guards
            reason = latest.what_changed() or "an argument is another object"
            if not self._retries.allows(latest):
                self._journal.note("fallback", f"it runs eagerly while {reason}")
                return None
            self._journal.note("recompilation", reason)
        self._replayers.insert(0, _LayerReplayer(layer, arguments, self._journal))
        del self._replayers[_MAX_CONFIGURATIONS:]
        return self._replayers[0]

    def _explanation(self) -> list[str]:
        heading = f"{next(iter(self._sub_layers))}: {self._journal.compilations} compilations"
        return [heading, *self._journal.sections()]
