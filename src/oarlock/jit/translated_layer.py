"""Loading an exported model as a layer."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from .._core.devices import placed
from .._core.tensor import Tensor, wrap
from .._exchange.interpreter import Runner
from .._exchange.models import PROGRAM_SUFFIX, WEIGHTS_SUFFIX, Model, read_model
from .._ops.arguments import tensor_argument
from .._ops.conversion import to_tensor
from ..nn import Layer
from ..nn._parameter import Parameter
from ..static import InputSpec

__all__ = ["TranslatedLayer", "load"]


class TranslatedLayer(Layer):
    """An exported model. It starts in evaluation mode, and can be trained like any layer."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._runner, self._inputs = Runner(model.program, model.source), model.inputs
        keys = {name: f"param_{number}" for number, name in enumerate(model.arrays)}
        self._keys = {value: keys[each.name] for value, each in model.program.weights.items()}
        for name, spec, is_trainable in sorted(
            model.program.weights.values(), key=lambda w: w.name
        ):
            data = placed(wrap(model.arrays[name]))
            parameter = Parameter(data, is_trainable and spec.dtype._kind == "float")
            parameter.name = name
            self.add_parameter(keys[name], parameter)
        self.eval()

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) != len(self._inputs):
            names = [each.name for each in self._inputs]
            raise TypeError(f"The model takes the inputs {names}, but got {len(inputs)}.")
        tensors = [to_tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
        for expected, x in zip(self._inputs, tensors):
            expected.check(tensor_argument("TranslatedLayer", x)._spec)
        weights = {value: self._parameters[key] for value, key in self._keys.items()}
        outputs: list[Tensor] = self._runner(tensors, weights, self.training)
        return outputs if len(outputs) > 1 else outputs[0]

    def _input_spec(self) -> list[InputSpec]:
        return [InputSpec(spec.shape, spec.dtype, name) for name, spec in self._inputs]


def load(path: str | os.PathLike[str], **configs: Any) -> TranslatedLayer:
    """The model in `path + ".json"` and `path + ".pdiparams"`.

    If `path` is a folder, `model_filename` and `params_filename` name the files in it.
    """
    prefix = os.fspath(path)
    files = {"model_filename": prefix + PROGRAM_SUFFIX, "params_filename": prefix + WEIGHTS_SUFFIX}
    for option, name in configs.items():
        if option not in files:
            raise ValueError(f"jit.load: the options are {list(files)}, but got {option!r}.")
        files[option] = files[option] if name is None else os.path.join(prefix, name)
    return TranslatedLayer(read_model(*files.values()))
