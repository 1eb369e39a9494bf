"""The pixels of an image that Pillow has opened, as OpenCV would give them."""

from __future__ import annotations

import contextlib
import struct
from typing import Any

import numpy as np
from PIL import Image

from .._primitives.images import with_eight_bits

_ORIENTATION, _EXTRA_SAMPLES = 0x0112, 0x0152
# For each EXIF orientation: whether to swap the axes, and then the steps down and across.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def _orientation(image: Any) -> Any:
    """What the EXIF block says, if it can be read. Pillow turns a TIFF upright by itself.

    `ImageOps.exif_transpose` would also follow XMP, which OpenCV does not.
    """
    exif = Image.Exif()
    with contextlib.suppress(SyntaxError, ValueError, struct.error):
        exif.load(image.info.get("exif", b""))
        return exif.get(_ORIENTATION)
    return None


def upright_rgb(image: Any) -> np.ndarray:
    """An HWC uint8 array, turned as the camera was held."""
    image.load()  # A PNG may keep its EXIF block after the pixels.
    if image.mode == "RGBA" and _EXTRA_SAMPLES in getattr(image, "tag_v2", {}):
        pixels = np.asarray(image.convert("RGBa"))  # OpenCV lays a TIFF, and only that, on black.
    else:  # Pillow warns if it has to drop the transparency of a palette.
        pixels = np.asarray(with_eight_bits(image).convert("RGBA" if image.mode == "P" else "RGB"))
    swap, down, across = _UPRIGHT.get(_orientation(image), (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across, :3].copy()
