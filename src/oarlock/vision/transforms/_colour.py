"""Random changes of colour."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any, ClassVar

from . import functional as F
from ._base import BaseTransform, Compose, Keys, around

__all__ = [
    "BrightnessTransform",
    "ColorJitter",
    "ContrastTransform",
    "HueTransform",
    "SaturationTransform",
]

Spread = float | Sequence[float]


class _Jitter(BaseTransform):
    _QUALITY: ClassVar[str]
    _FACTORS: ClassVar[tuple[float, float, float]] = (1, 0, math.inf)  # Neutral, least, greatest.

    def __init__(self, value: Spread, keys: Keys = None) -> None:
        super().__init__(keys)
        factors = around(type(self).__name__, self._QUALITY, value, *self._FACTORS)
        self.value = None if factors == self._FACTORS[:1] * 2 else factors

    def _apply_image(self, image: Any) -> Any:
        if self.value is None:
            return image
        return getattr(F, f"adjust_{self._QUALITY}")(image, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """`adjust_brightness` by a factor within `value` of 1, or between a pair of values."""

    _QUALITY = "brightness"


class ContrastTransform(_Jitter):
    """`adjust_contrast` by a factor within `value` of 1, or between a pair of values."""

    _QUALITY = "contrast"


class SaturationTransform(_Jitter):
    """`adjust_saturation` by a factor within `value` of 1, or between a pair of values."""

    _QUALITY = "saturation"


class HueTransform(_Jitter):
    """`adjust_hue` by a factor within `value` of 0, or between a pair of values."""

    _QUALITY, _FACTORS = "hue", (0, -0.5, 0.5)


class ColorJitter(BaseTransform):
    """The four random changes of colour, in a random order."""

    def __init__(
        self,
        brightness: Spread | None = 0,
        contrast: Spread | None = 0,
        saturation: Spread | None = 0,
        hue: Spread | None = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast = brightness, contrast
        self.saturation, self.hue = saturation, hue
        self._steps()

    def _steps(self) -> list[_Jitter]:
        kinds = BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform
        values = [getattr(self, kind._QUALITY) for kind in kinds]
        return [kind(value) for kind, value in zip(kinds, values) if value is not None]

    def _apply_image(self, image: Any) -> Any:
        steps = self._steps()
        random.shuffle(steps)
        return Compose(steps)(image)
