"""Decoding an image file. Pillow is slow to import, so it waits for the first one."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from .._core.dtypes import uint8
from .._core.primitive import Primitive
from .._core.shapes import Spec, require

_BITS_PER_SAMPLE = 0x0102


def with_eight_bits(image: Any) -> Any:
    """`image` with the high byte of each 16-bit grey value, which Pillow's `convert` would clip."""
    from PIL import Image

    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    if image.mode == "F" or getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE) == (32,):
        raise OSError("its 32-bit values have no fixed range to scale to 8 bits")
    high = np.asarray(image).astype(np.uint16) >> 8
    return Image.fromarray(high.astype(np.uint8))


def _infer(x: Spec, *, mode: str) -> Spec:
    require(len(x.shape) == 1 and x.dtype is uint8, "expected a vector of bytes")
    return Spec((-1, -1, -1), uint8)


def _decoded(x: np.ndarray, *, mode: str) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(x.tobytes())) as opened:
            image = with_eight_bits(opened)
            grey = mode == "gray" or (mode == "unchanged" and image.mode == "L")
            return np.atleast_3d(image.convert("L" if grey else "RGB")).transpose(2, 0, 1).copy()
    except OSError as error:
        raise ValueError(f"decode_jpeg: these bytes are not a whole image ({error}).") from None


decode_jpeg = Primitive("decode_jpeg", infer=_infer, reference=_decoded, fallible=True)
