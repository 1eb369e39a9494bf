"""Predictors, and the handles through which their inputs and outputs pass."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .._core import tensor
from .._core.devices import placed
from .._core.dtypes import BY_NUMPY, DType
from .._core.state import default_backend, using
from .._exchange.models import Model, read_model
from .._exchange.serving import Server
from .._ops.arguments import as_ints
from .._ops.conversion import loose_tensor
from ..version import full_version
from ._config import Config
from ._hooks import Hook, Watcher

__all__ = [
    "DataType", "Predictor", "PredictorPool", "Tensor", "create_predictor",
    "get_num_bytes_of_data_type", "get_trt_compile_version", "get_trt_runtime_version",
    "get_version",
]  # fmt: skip


class DataType(enum.Enum):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    return int("".join(filter(str.isdigit, dtype.name)) or 8) // 8


def get_version() -> str:
    return f"version: {full_version}"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, as in a build of Paddle without TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version


class Tensor:
    """One input or output of a predictor. It stays valid from run to run."""

    def __init__(self, name: str, dtype: DType | None = None) -> None:
        self._name, self._dtype = name, dtype
        self._array: np.ndarray | None = None
        self._shape: list[int] = []

    def _hold(self, array: np.ndarray) -> None:
        self._array, self._shape, self._dtype = array, list(array.shape), BY_NUMPY[array.dtype]

    def _held(self) -> np.ndarray:
        if self._array is None:
            raise RuntimeError(f"{self._name!r} has no data yet: set the inputs, and then run.")
        return self._array

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        return list(self._shape)

    def type(self) -> DataType:
        return DataType[(self._dtype or BY_NUMPY[self._held().dtype])._label.upper()]

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce a shape. As in Paddle, `copy_from_cpu` then sets that of its array."""
        self._shape = list(as_ints("reshape", shape))

    def copy_from_cpu(self, data: np.ndarray) -> None:
        if not isinstance(data, np.ndarray):
            raise TypeError(
                f"copy_from_cpu: expected a NumPy array, but got {type(data).__name__}."
            )
        self._hold(np.require(loose_tensor(data)._array(), requirements="C"))

    def share_external_data(self, data: tensor.Tensor) -> None:
        self._hold(np.require(data._array(), requirements="C"))

    def share_external_data_by_ptr_name(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "share_external_data_by_ptr_name: Oarlock does not open another process's memory."
        )

    def lod(self) -> list[list[int]]:
        return []

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        if len(lod):
            raise NotImplementedError("set_lod: Oarlock has no LoD tensors. Pad the sequences.")

    def copy_to_cpu(self) -> np.ndarray:
        return tensor.wrap(self._held()).numpy()


class Predictor:
    """For one thread at a time. `clone` gives another, on the same weights and compiled code."""

    _model: Model  # As its files have it, for hooks.
    _server: Server

    def __init__(self, config: Config | Predictor) -> None:
        if isinstance(config, Predictor):
            self._model, self._server = config._model, config._server
        else:
            self._model, self._server = _loaded(config)
        server = self._server
        self._watcher: Watcher | None = None
        self._inputs = {name: Tensor(name, spec.dtype) for name, spec in server.inputs}
        self._outputs = {name: Tensor(name) for name in server.outputs}

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._outputs)

    def get_input_handle(self, name: str) -> Tensor:
        return _handle(self._inputs, "input", name)

    def get_output_handle(self, name: str) -> Tensor:
        return _handle(self._outputs, "output", name)

    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """From the input handles to the output handles, or from a list of tensors to another."""
        if inputs is not None:
            if len(inputs) != len(self._inputs):
                raise ValueError(f"run: the inputs are {[*self._inputs]}, but got {len(inputs)}.")
            tensors = (x if isinstance(x, tensor.Tensor) else loose_tensor(x) for x in inputs)
            arrays = [np.require(x._array(), requirements="C") for x in tensors]
            dense = (np.require(y, requirements=["C", "W"]) for y in self._serve(arrays))
            return [placed(tensor.wrap(y)) for y in dense]
        results = self._serve([handle._held() for handle in self._inputs.values()])
        for name, array in zip(self._server.outputs, results):
            self._outputs[name]._hold(array)
        return True

    def _serve(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        arrays = [each.converted(x) for each, x in zip(self._server.inputs, arrays)]
        return (self._watcher or self._server).serve(arrays)

    def _watching(self, hook: Hook) -> Watcher:
        if not callable(hook):
            raise TypeError(f"A hook must be a function of three arguments, but got {hook!r}.")
        self._watcher = self._watcher or Watcher(self._model, self._server)
        return self._watcher

    def register_input_hook(self, hook: Hook) -> None:
        """`hook(operator, name, tensor)` sees each operand. The model then runs uncompiled."""
        self._watching(hook).input_hooks.append(hook)

    def register_output_hook(self, hook: Hook) -> None:
        """`hook(operator, name, tensor)` sees each result. The model then runs uncompiled."""
        self._watching(hook).output_hooks.append(hook)

    def zero_copy_run(self) -> bool:
        return self.run()

    def clone(self) -> Predictor:
        """It starts without hooks."""
        return Predictor(self)

    def clear_intermediate_tensor(self) -> None:
        """None outlives a run."""

    def try_shrink_memory(self) -> int:
        """Forget the plans for the sizes so far. It returns 0, as Paddle's does on a CPU."""
        self._server.forget_sizes()
        return 0


def _handle(handles: dict[str, Tensor], kind: str, name: str) -> Tensor:
    if name not in handles:
        raise ValueError(f"The model has no {kind} {name!r}. It has {list(handles)}.")
    return handles[name]


def _loaded(config: Config) -> tuple[Model, Server]:
    if not isinstance(config, Config) or config._sources is None:
        raise ValueError("create_predictor: give it a Config that names a model.")
    host = default_backend().on_host(config._threads)
    with using(host):
        model = read_model(*config._sources)
    return model, Server(model, host, config._device)


def create_predictor(config: Config) -> Predictor:
    return Predictor(config)


class PredictorPool:
    """`size` predictors for one model."""

    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise ValueError(f"PredictorPool: it needs at least one predictor, but size is {size}.")
        first = create_predictor(config)
        self._predictors = [first.clone() for _ in range(size)]

    def retrieve(self, index: int) -> Predictor:
        return self._predictors[index]
