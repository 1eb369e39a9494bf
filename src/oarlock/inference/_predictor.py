"""Predictors, and the handles through which their inputs and outputs pass."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import tensor
from .._core.devices import placed
from .._core.dtypes import BY_NUMPY, DType
from .._core.state import default_backend, using
from .._exchange.models import read_model
from .._exchange.serving import Server
from .._ops.arguments import as_ints
from .._ops.conversion import loose_tensor
from ..version import full_version
from ._config import Config

__all__ = [
    "DataType", "Predictor", "PredictorPool", "Tensor", "create_predictor",
    "get_num_bytes_of_data_type", "get_version",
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

    def copy_to_cpu(self) -> np.ndarray:
        return tensor.wrap(self._held()).numpy()


class Predictor:
    """For one thread at a time. `clone` gives another, on the same weights and compiled code."""

    def __init__(self, config: Config | Server) -> None:
        self._server = server = config if isinstance(config, Server) else _server_for(config)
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
            dense = (np.require(y, requirements=["C", "W"]) for y in self._server.serve(arrays))
            return [placed(tensor.wrap(y)) for y in dense]
        results = self._server.serve([handle._held() for handle in self._inputs.values()])
        for name, array in zip(self._server.outputs, results):
            self._outputs[name]._hold(array)
        return True

    def zero_copy_run(self) -> bool:
        return self.run()

    def clone(self) -> Predictor:
        return Predictor(self._server)

    def clear_intermediate_tensor(self) -> None:
        """None outlives a run."""

    def try_shrink_memory(self) -> None:
        """Forget the plans for the sizes so far."""
        self._server.forget_sizes()


def _handle(handles: dict[str, Tensor], kind: str, name: str) -> Tensor:
    if name not in handles:
        raise ValueError(f"The model has no {kind} {name!r}. It has {list(handles)}.")
    return handles[name]


def _server_for(config: Config) -> Server:
    if not isinstance(config, Config) or config._sources is None:
        raise ValueError("create_predictor: give it a Config that names a model.")
    host = default_backend().on_host(config._threads)
    with using(host):
        model = read_model(*config._sources)
    return Server(model, host, config._device)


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
