"""What the published data sets share."""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from ...io import Dataset
from ...nn.functional._operands import check_choice
from ..image import get_image_backend

File: TypeAlias = "str | os.PathLike[str]"
Transform = Callable[[Any], Any] | None


def read_members(path: File, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """The wanted files of a tar archive. In memory, they need no handle for workers to share."""
    import tarfile  # It is slow to import.

    try:
        with tarfile.open(path) as archive:
            return {
                member.name: file.read()
                for member in archive
                if member.isfile() and wanted(member.name) and (file := archive.extractfile(member))
            }
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole tar archive ({error}).") from None


def read_named(path: File, names: list[str]) -> list[bytes]:
    found = read_members(path, set(names).__contains__)
    if absent := [name for name in names if name not in found]:
        raise ValueError(f"{path} does not hold {absent[0]}.")
    return [found[name] for name in names]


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
