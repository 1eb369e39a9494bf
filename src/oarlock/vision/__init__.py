"""Image data sets, transforms, models and operators. Each loads when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .image import get_image_backend, image_load, set_image_backend

if TYPE_CHECKING:
    from .datasets import *
    from .models import *
    from .transforms import *

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_GATHERED = ("transforms", "datasets", "models")  # What these export is found here too.


def __getattr__(name: str) -> Any:
    if name in (*_GATHERED, "ops"):
        return import_module(f"{__name__}.{name}")
    for part in () if name.startswith("_") else _GATHERED:
        found = vars(import_module(f"{__name__}.{part}")).get(name)
        if callable(found):
            return found
    raise AttributeError(f"paddle.vision.{name} is misspelled, or Oarlock does not have it yet.")
