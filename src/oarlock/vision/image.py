"""Opening images, with Pillow or OpenCV."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..utils import try_import

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_backend = "pil"


def _checked(name: str, backend: str) -> str:
    if backend not in ("pil", "cv2", "tensor"):
        raise ValueError(f"{name}: backend must be 'pil', 'cv2' or 'tensor', but got {backend!r}.")
    return backend


def set_image_backend(backend: str) -> None:
    """Choose the kind of image that `image_load` and the data sets give by default."""
    global _backend
    _backend = _checked("set_image_backend", backend)


def get_image_backend() -> str:
    return _backend


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """A Pillow image; or with `"cv2"`, an HWC array in BGR order; or a CHW tensor in RGB order."""
    backend = _checked("image_load", backend or _backend)
    if backend == "pil":
        from PIL import Image

        return Image.open(path)
    if backend == "tensor":
        from .ops import decode_jpeg, read_file

        return decode_jpeg(read_file(path), "rgb")
    advice = "image_load: backend='cv2' needs OpenCV. Run `pip install opencv-python-headless`."
    cv2 = try_import("cv2", advice)
    encoded = np.fromfile(path, np.uint8)  # On Windows, `imread` opens only ASCII names.
    image = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if encoded.size else None
    if image is None:
        raise OSError(f"image_load: {path} is not an image.")
    return image
