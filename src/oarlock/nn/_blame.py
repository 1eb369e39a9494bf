"""Adding to an error's message the place in the model where it arose."""

from __future__ import annotations

import traceback
from types import CodeType
from typing import TYPE_CHECKING

from .._core.errors import DTypeError, OutOfRangeError, ShapeError

if TYPE_CHECKING:
    from ._layer import Layer

_PACKAGE = __name__.partition(".")[0] + "."


def _is_ours(error: Exception) -> bool:
    """Whether the framework raised `error`. The messages of a program's own errors are its own."""
    if isinstance(error, (ShapeError, DTypeError, OutOfRangeError)):
        return True
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__name__", "").startswith(_PACKAGE)


def blame(error: Exception, layer: Layer, call: CodeType) -> None:
    """Name `layer` in `error`, by its path from the outermost model that is running `call`."""
    if hasattr(error, "layer_path") or len(error.args) != 1 or not _is_ours(error):
        return
    callers = [f.f_locals["self"] for f, _ in traceback.walk_stack(None) if f.f_code is call]
    paths = (
        path
        for model in reversed(callers)
        for path, each in model.named_sublayers()
        if each is layer
    )
    path = vars(error)["layer_path"] = next(paths, layer.full_name())
    error.args = (f"{error.args[0]}\n  in layer {path} ({type(layer).__name__})",)
