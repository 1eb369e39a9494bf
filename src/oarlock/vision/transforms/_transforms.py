"""Transforms of images, as objects that remember their settings."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from ..._core.tensor import Tensor
from .functional import _pixels, normalize, to_tensor

Keys = Sequence[str] | None


class Compose:
    """Applies `transforms` one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data


class BaseTransform:
    """Applies the method `_apply_<key>` to the field of a tuple that each of `keys` names."""

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        """What the fields of one sample share, such as a random choice."""

    def _apply_image(self, image: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_image.")

    def __call__(self, inputs: Any) -> Any:
        fields = list(inputs) if isinstance(inputs, tuple) else [inputs]
        self.params = self._get_params(tuple(fields))
        for i, key in enumerate(self.keys[: len(fields)]):
            if apply := getattr(self, f"_apply_{key}", None):
                fields[i] = apply(fields[i])
        return fields[0] if len(fields) == 1 else tuple(fields)


class ToTensor(BaseTransform):
    """`to_tensor`, as a transform."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Any) -> Tensor:
        return to_tensor(image, self.data_format)


class Normalize(BaseTransform):
    """`normalize`, as a transform. As in Paddle, a lone number stands for three channels."""

    def __init__(
        self,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([x] * 3 if isinstance(x, numbers.Real) else x for x in (mean, std))
        self.data_format = data_format
        self.to_rgb = to_rgb

    def _apply_image(self, image: Any) -> Any:
        return normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders an image's axes, by default from HWC to CHW."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Any) -> Any:
        pixels = _pixels("Transpose", image)
        return (pixels[..., None] if pixels.ndim == 2 else pixels).transpose(list(self.order))
