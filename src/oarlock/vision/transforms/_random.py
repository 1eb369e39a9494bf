"""Random changes of geometry. As in Paddle, they draw from Python's and NumPy's generators."""

from __future__ import annotations

import math
import numbers
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.tensor import Tensor
from ..._ops.results import LOOSE
from ..._ops.sampling import randn
from . import functional as F
from ._base import BaseTransform, Keys, around, fraction, interval

__all__ = [
    "RandomAffine", "RandomCrop", "RandomErasing", "RandomHorizontalFlip", "RandomPerspective",
    "RandomResizedCrop", "RandomRotation", "RandomVerticalFlip",
]  # fmt: skip

_ATTEMPTS = 10  # At finding a random rectangle that fits.


def _sides(area: int, scale: Sequence[float], ratio: Sequence[float]) -> Iterator[tuple[int, int]]:
    """Some rectangles with a random share of `area`. The first side is `ratio` times the second."""
    for _ in range(_ATTEMPTS):
        part = np.random.uniform(scale[0], scale[1]) * area
        aspect = math.exp(np.random.uniform(*np.log(ratio)))
        yield round(math.sqrt(part * aspect)), round(math.sqrt(part / aspect))


class _Sometimes(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = fraction(type(self).__name__, "prob", prob)

    def _change(self, image: Any) -> Any:
        raise NotImplementedError

    def _apply_image(self, image: Any) -> Any:
        return self._change(image) if random.random() < self.prob else image


class RandomHorizontalFlip(_Sometimes):
    """`hflip`, with the probability `prob`."""

    def _change(self, image: Any) -> Any:
        return F.hflip(image)


class RandomVerticalFlip(_Sometimes):
    """`vflip`, with the probability `prob`."""

    def _change(self, image: Any) -> Any:
        return F.vflip(image)


class RandomCrop(BaseTransform):
    """A rectangle of `size` from anywhere in the image, which is padded first."""

    def __init__(
        self,
        size: F.Size,
        padding: F.Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size = F._pair("RandomCrop", size)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _get_param(self, img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """The top, left, height and width of a random rectangle."""
        (height, width), (high, wide) = F._size("RandomCrop", img), output_size
        if high > height or wide > width:
            raise ValueError(
                f"RandomCrop: {high} by {wide} does not fit in an image of {height} by {width}. "
                "Pass pad_if_needed=True to pad small images."
            )
        if (high, wide) == (height, width):
            return 0, 0, high, wide
        return random.randint(0, height - high), random.randint(0, width - wide), high, wide

    def _apply_image(self, image: Any) -> Any:
        if self.padding is not None:
            image = F.pad(image, self.padding, self.fill, self.padding_mode)
        for axis in (1, 0) if self.pad_if_needed else ():
            if (lack := self.size[axis] - F._size("RandomCrop", image)[axis]) > 0:
                image = F.pad(image, (lack, 0) if axis else (0, lack), self.fill, self.padding_mode)
        return F.crop(image, *self._get_param(image, self.size))


class RandomResizedCrop(BaseTransform):
    """A rectangle with a random share `scale` of the area and a random `ratio`, resized."""

    def __init__(
        self,
        size: F.Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size = F._pair("RandomResizedCrop", size)
        self.scale = interval("RandomResizedCrop", "scale", scale, 0)
        self.ratio = interval("RandomResizedCrop", "ratio", ratio, 0)
        self.interpolation = interpolation

    def _rectangle(self, height: int, width: int) -> tuple[int, int, int, int]:
        for wide, high in _sides(height * width, self.scale, self.ratio):
            if 0 < high <= height and 0 < wide <= width:
                return random.randint(0, height - high), random.randint(0, width - wide), high, wide
        # The largest rectangle in the middle whose ratio is allowed.
        high, wide = (
            min(height, round(width / self.ratio[0])),
            min(width, round(height * self.ratio[1])),
        )
        return (height - high) // 2, (width - wide) // 2, high, wide

    def _apply_image(self, image: Any) -> Any:
        part = F.crop(image, *self._rectangle(*F._size("RandomResizedCrop", image)))
        return F.resize(part, self.size, self.interpolation)


class RandomRotation(BaseTransform):
    """`rotate` by up to `degrees` either way, or by an angle between a pair."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = around("RandomRotation", "degrees", degrees)
        self.interpolation, self.expand = interpolation, expand
        self.center, self.fill = center, fill

    def _apply_image(self, image: Any) -> Any:
        angle = random.uniform(*self.degrees)
        return F.rotate(image, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(BaseTransform):
    """`affine` with settings from these ranges. `translate` holds shares of the width and height.

    `shear` is a range for the x axis, or four numbers: that range and one for the y axis.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Any = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        name = "RandomAffine"
        self.degrees = around(name, "degrees", degrees)
        for share in () if translate is None else F._points(name, "translate", translate, 2):
            fraction(name, "translate", share)
        self.translate = translate
        self.scale = None if scale is None else interval(name, "scale", scale, 0)
        ranges = [shear[:2], shear[2:]] if np.size(shear) == 4 else [shear]
        self.shear = shear and [end for each in ranges for end in around(name, "shear", each)]
        self.interpolation, self.fill, self.center = interpolation, fill, center

    def _apply_image(self, image: Any) -> Any:
        angle, move, shear = random.uniform(*self.degrees), [0, 0], [0.0, 0.0]
        sides = F._size("RandomAffine", image)[::-1]
        for axis, (share, side) in enumerate(zip(self.translate or (), sides)):
            move[axis] = int(random.uniform(-share * side, share * side))
        scale = 1.0 if self.scale is None else random.uniform(*self.scale)
        for axis in range(len(self.shear or ()) // 2):
            shear[axis] = random.uniform(*self.shear[2 * axis : 2 * axis + 2])
        return F.affine(
            image, angle, move, scale, shear, self.interpolation, self.fill, self.center
        )


class RandomPerspective(_Sometimes):
    """Moves each corner inwards, by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        self.distortion_scale = fraction("RandomPerspective", "distortion_scale", distortion_scale)
        self.interpolation, self.fill = interpolation, fill

    def get_params(
        self, width: int, height: int, distortion_scale: float
    ) -> tuple[list[list[int]], list[list[int]]]:
        """The corners, clockwise from the top left, and the places to which they move."""

        def moved(side: int, far: int) -> int:
            reach = int(distortion_scale * (side // 2)) + 1
            return int(random.uniform(side - reach, side) if far else random.uniform(0, reach))

        corners = (0, 0), (1, 0), (1, 1), (0, 1)
        starts = [[x * (width - 1), y * (height - 1)] for x, y in corners]
        return starts, [[moved(width, x), moved(height, y)] for x, y in corners]

    def _change(self, image: Any) -> Any:
        height, width = F._size("RandomPerspective", image)
        starts, ends = self.get_params(width, height, self.distortion_scale)
        return F.perspective(image, starts, ends, self.interpolation, self.fill)


class RandomErasing(_Sometimes):
    """Fills a random rectangle with `value`: a number, one for each channel, or `"random"`."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        self.scale = interval("RandomErasing", "scale", scale, 0, 1)
        self.ratio = interval("RandomErasing", "ratio", ratio, 0)
        if (
            value != "random"
            if isinstance(value, str)
            else not isinstance(value, numbers.Real | Sequence)
        ):
            raise ValueError(f"RandomErasing: value must be numbers or 'random', not {value!r}.")
        self.value, self.inplace = value, inplace

    def _filling(self, image: Any, high: int, wide: int) -> Any:
        pixels = F._pixels("RandomErasing", image)
        planar = isinstance(pixels, Tensor)
        channels = pixels.shape[-3] if planar else np.atleast_3d(pixels).shape[2]
        if isinstance(self.value, str):
            if planar:
                return randn([channels, high, wide], device=LOOSE)
            noise = np.random.normal(size=[high, wide, channels])
            return (noise * 255).astype(np.int64) % 256 if pixels.dtype == np.uint8 else noise
        if np.size(self.value) not in (1, channels):
            raise ValueError(f"RandomErasing: value {self.value} is not for {channels} channels.")
        return np.reshape(self.value, (-1, 1, 1) if planar else (1, 1, -1))

    def _change(self, image: Any) -> Any:
        height, width = F._size("RandomErasing", image)
        for high, wide in _sides(height * width, self.scale, self.ratio):
            if high < height and wide < width:
                value = self._filling(image, high, wide)
                top, left = (
                    np.random.randint(0, room + 1) for room in (height - high, width - wide)
                )
                return F.erase(image, top, left, high, wide, value, self.inplace)
        return image
