"""Loading an exported model as a layer."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .._core.devices import placed
from .._core.tensor import Tensor, wrap
from .._exchange.interpreter import Runner
from .._exchange.models import Input, Model, files_at, oldest_files_in, read_methods, read_model
from .._ops.arguments import tensor_argument
from .._ops.conversion import to_tensor
from .._tracing.input_spec import InputSpec
from ..nn import Layer
from ..nn._parameter import Parameter
from ._programs import ProgramView

__all__ = ["TranslatedLayer", "load"]


def _accepted(expected: Input, given: Any) -> Tensor:
    x = to_tensor(given) if isinstance(given, np.ndarray) else given
    ours, theirs = expected.spec.dtype, tensor_argument("TranslatedLayer", x).dtype
    if ours._kind == theirs._kind == "int" and ours.itemsize > theirs.itemsize:
        x = x.astype(ours)  # No value can change, so none has to be read.
    elif ours is not theirs and ours._kind in ("int", "bool"):
        x = placed(wrap(expected.converted(x._array())))
    expected.check(x._spec)
    return x


class _Method:
    """One program, with the key in its layer of each weight."""

    def __init__(self, model: Model, keys: dict[int, str]) -> None:
        self._runner, self._keys = Runner(model.program, model.source), keys
        self.program, self._inputs = model.program, model.inputs

    def run(self, layer: Layer, inputs: Sequence[Any]) -> Any:
        if len(inputs) != len(self._inputs):
            names = [each.name for each in self._inputs]
            raise TypeError(f"The model takes the inputs {names}, but got {len(inputs)}.")
        tensors = list(map(_accepted, self._inputs, inputs))
        weights = {value: layer._parameters[key] for value, key in self._keys.items()}
        outputs = [y.contiguous() for y in self._runner(tensors, weights, layer.training)]
        return outputs if len(outputs) > 1 else outputs[0]

    def input_spec(self) -> list[InputSpec]:
        return [InputSpec(spec.shape, spec.dtype, name) for name, spec in self._inputs]


def _refuse(error: Exception, *inputs: Any) -> NoReturn:
    raise error


class TranslatedLayer(Layer):
    """An exported model. It starts in evaluation mode, and can be trained like any layer."""

    def __init__(self, model: Model, others: Mapping[str, Model | Exception] | None = None) -> None:
        super().__init__()
        self._methods = {"forward": self._adopted(model)}
        for name, other in (others or {}).items():
            if hasattr(self, name):  # Such as `model.eval.json`, which is an export of its own.
                continue
            if isinstance(other, Exception):
                setattr(self, name, partial(_refuse, other))
            else:
                self._methods[name] = self._adopted(other)
                setattr(self, name, partial(self._run_method, name))
        self.eval()

    def _adopted(self, model: Model) -> _Method:
        """Add the weights of `model`. One that an earlier method has too is shared."""
        earlier = {x.name: (key, x) for key, x in self.named_parameters()}
        weights = {each.name: each for each in model.program.weights.values()}
        keys = {}
        for name, spec, is_trainable in sorted(weights.values(), key=lambda w: w.name):
            array, (key, x) = model.arrays[name], earlier.get(name, ("", None))
            if x is None or x._spec != spec or x._array().tobytes() != array.tobytes():
                key = f"param_{len(self._parameters)}"
                x = Parameter(placed(wrap(array)), is_trainable and spec.dtype._kind == "float")
                x.name = name
                self.add_parameter(key, x)
            keys[name] = key
        return _Method(model, {value: keys[w.name] for value, w in model.program.weights.items()})

    def _run_method(self, name: str, *inputs: Any) -> Any:
        return self._methods[name].run(self, inputs)

    def program(self, method_name: str = "forward") -> ProgramView:
        if method_name not in self._methods:
            raise ValueError(f"program: the methods are {[*self._methods]}, not {method_name!r}.")
        return ProgramView(self._methods[method_name].program)

    def forward(self, *inputs: Any) -> Any:
        return self._run_method("forward", *inputs)


def load(path: str | os.PathLike[str], **configs: Any) -> TranslatedLayer:
    """The model in `path + ".json"` or `path + ".pdmodel"`, with the methods saved beside it.

    If `path` is a folder, `model_filename` and `params_filename` name the files in it.
    """
    prefix, options = os.fspath(path), ["model_filename", "params_filename"]
    for option in configs.keys() - options:
        raise ValueError(f"jit.load: the options are {options}, but got {option!r}.")
    names, files = [configs.get(option) for option in options], files_at(prefix)
    if os.path.isdir(prefix) and not any(map(os.path.exists, files)):
        files = oldest_files_in(prefix)
    elif not any(names):
        return TranslatedLayer(*read_methods(prefix))
    program, weights = (os.path.join(prefix, name) if name else x for name, x in zip(names, files))
    return TranslatedLayer(read_model(program, weights, to_train=True))
