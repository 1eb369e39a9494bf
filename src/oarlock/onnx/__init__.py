"""Exporting a model as ONNX, by way of the program that `jit.save` would write."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from ..jit._saving import exports_of, prefix_of

__all__ = ["export"]


def export(
    layer: Any,
    path: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    opset_version: int = 9,
    **configs: Any,
) -> None:
    """Write `layer`, or a function, to `path + ".onnx"`. The arguments are those of `jit.save`.

    The operator set is 17, or `opset_version` if that is later.
    """
    if find_spec("onnx") is None:
        raise ImportError("paddle.onnx.export needs onnx: pip install 'oarlock[onnx]'", name="onnx")
    from . import _model

    prefix = prefix_of("onnx.export", path)
    if type(opset_version) is not int or not 7 <= opset_version <= _model.LATEST_OPSET:
        raise ValueError(
            f"onnx.export: opset_version must be from 7 to {_model.LATEST_OPSET}, but got "
            f"{opset_version!r}."
        )
    if opset_version < _model.OPSET and opset_version != 9:
        message = f"onnx.export: writing operator set {_model.OPSET}, not {opset_version}."
        warnings.warn(message, stacklevel=2)
    exported = exports_of("onnx.export", layer, input_spec, configs, only_main=True)[""]
    _model.save(exported, prefix, max(opset_version, _model.OPSET))
