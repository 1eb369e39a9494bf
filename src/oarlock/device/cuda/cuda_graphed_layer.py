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
from ..._compiler.trees import flat_results, from_flat_results, joined, split
from ..._core.tensor import Tensor
from ..._tracing.traces import LayerWatch, layers_in
from ...nn import Layer
from ...nn._parameter import Parameter
from ...nn._tree import TABLES

__all__ = ["CUDAGraphedLayer"]

_FALLBACK_SWITCH = "PADDLE_DEBUG_CUDAGRAPHEDLAYER_FALLBACK_TO_DEFAULT"
_MAX_CONFIGURATIONS = 8


class _LayerReplayer(Replayer):
    """For a layer in one configuration: its modes, members and hooks."""

    def __init__(self, layer: Layer, journal: Journal) -> None:
        def forward(structure: Any, tensors: list[Tensor]) -> list[Any]:
            args, kwargs = (tensors, {}) if structure is None else joined(structure, iter(tensors))
            results = flat_results(layer(*args, **kwargs))
            self.watch.accept()  # Its own assignments do not make it another configuration.
            return results

        super().__init__(forward, type(layer).__name__, journal, exact=True)
        self.watch = LayerWatch(layers_in(layer))

    def record(self, static: Hashable, tensors: list[Tensor]) -> Recording:
        """A failed capture leaves the layers' attributes as they were."""
        saved = [layer.__getstate__() for layer in self.watch.layers]
        try:
            return super().record(static, tensors)
        except BaseException:
            for layer, attributes in zip(self.watch.layers, saved):
                for table in TABLES:
                    getattr(layer, table).clear()
                vars(layer).clear()
                layer.__setstate__(attributes)
            self.watch.accept()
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

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_journal": Journal(), "_replayers": []}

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
        replayer = self._replayer()
        if self.is_warmup_step():
            self._warm_up_left -= 1
            results = replayer.run_eagerly(structure, tensors)
        else:
            results = replayer(structure, tensors)
        return from_flat_results(results)

    def _replayer(self) -> _LayerReplayer:
        for replayer in self._replayers:
            if replayer.watch.holds():
                return replayer
        if self._replayers:
            self._journal.note(
                "recompilation", "a mode, a member or a hook of the layer has changed"
            )
        (layer,) = self._sub_layers.values()
        self._replayers.insert(0, _LayerReplayer(layer, self._journal))
        del self._replayers[_MAX_CONFIGURATIONS:]
        return self._replayers[0]

    def _explanation(self) -> list[str]:
        heading = f"{next(iter(self._sub_layers))}: {self._journal.compilations} compilations"
        return [heading, *self._journal.sections()]
