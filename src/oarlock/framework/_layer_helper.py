"""How libraries call an operator by its name and slots in Paddle 2."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from .._compiler.trees import leaves_of
from .._core.dtypes import DType, DTypeLike, as_dtype
from .._core.hooks import is_static
from .._core.tensor import Tensor, wrap
from .._ops.operators import delegating
from .._ops.public import assign
from ..nn._parameter import create_parameter


def _assign_variable(result: Tensor, target: Any) -> None:
    from ..static._program import Step, default_main_program  # Static mode has imported it.

    if (stops := vars(target).pop("_blank_stops", None)) is None:
        assign(result, target)
        return
    target._typed, target.stop_gradient = result._spec, stops or result.stop_gradient
    default_main_program().append(Step("assign", assign, ((result,), {}), target))


class LayerHelper:
    """`append_op` runs its operator at once, and its output variables get the results."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs

    @delegating
    def multiple_input(self, input_param_name: str = "input") -> list[Tensor]:
        return list(leaves_of(self.kwargs.get(input_param_name, [])))

    @delegating
    def input_dtype(self, input_param_name: str = "input") -> DType | None:
        dtypes = {x.dtype for x in self.multiple_input(input_param_name)}
        if len(dtypes) > 1:
            raise ValueError(f"{self.layer_type}: the dtypes of {input_param_name} differ.")
        return next(iter(dtypes), None)

    @delegating
    def create_variable_for_type_inference(
        self, dtype: DTypeLike | None, stop_gradient: bool = False, shape: Any = None
    ) -> Tensor:
        """An empty tensor, until it is an output. `shape` is a hint."""
        dtype = as_dtype("float32" if dtype is None else dtype)
        blank = wrap(np.empty(0, dtype._numpy))
        if is_static():
            from ..static._program import new_variable

            blank = new_variable(blank._spec, self.layer_type, False)
        vars(blank)["_blank_stops"] = stop_gradient
        return blank

    def create_parameter(
        self,
        attr: Any,
        shape: Any,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Tensor | None:
        if attr is False:
            return None
        return create_parameter(shape, dtype or "float32", None, attr, is_bias, default_initializer)

    @delegating
    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        immediate = import_module("oarlock._exchange.paddle2.immediate")  # It is slow to import.
        call = type, dict(inputs or {}), outputs or {}, dict(attrs or {})
        immediate.append(*call, *[_assign_variable] * is_static())
