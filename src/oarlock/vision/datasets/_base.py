"""What the published data sets share."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from PIL import Image

from ...io import Dataset
from ...nn.functional._operands import check_choice
from ..image import get_image_backend

Transform = Callable[[Any], Any] | None


class ImageDataset(Dataset[tuple[Any, Any]]):
    """Gives Pillow images, or with `backend="cv2"` float32 arrays."""

    def __init__(
        self, mode: str, modes: Collection[str], transform: Transform, backend: str | None
    ) -> None:
        self.mode, self.transform = mode.lower(), transform
        self.backend = backend or get_image_backend()
        check_choice(type(self).__name__, "mode", self.mode, *modes)
        check_choice(type(self).__name__, "backend", self.backend, "pil", "cv2")

    def _transformed(self, image: Any) -> Any:
        return image if self.transform is None else self.transform(image)

    def _image(self, pixels: np.ndarray) -> Any:
        """The sample for these pixels. For `"cv2"`, the transform sees them in their own dtype."""
        if self.backend == "cv2":
            image = self._transformed(pixels.copy())
            return image.astype("float32") if hasattr(image, "astype") else image
        return self._transformed(Image.fromarray(pixels.astype(np.uint8)))

    def _opened(self, encoded: bytes) -> Any:
        return Image.open(io.BytesIO(encoded))

    def _decoded(self, encoded: bytes) -> Any:
        """The sample for the contents of an image file."""
        image = self._opened(encoded)
        return self._transformed(image) if self.backend == "pil" else self._image(np.array(image))
