"""Data sets of the files under a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from PIL import Image

from ...dataset._published import File
from ...io import Dataset
from .._decoding import upright_rgb
from ..image import get_image_backend
from ._base import Transform

__all__ = ["DatasetFolder", "ImageFolder"]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def _read(path: File, decode: Callable[[Any], Any]) -> Any:
    with Image.open(path) as image:
        try:
            return decode(image)
        except OSError as error:  # Pillow does not say which file it was.
            raise OSError(f"Cannot read {path}: {error}.") from None


def pil_loader(path: File) -> Any:
    """An RGB Pillow image. As in Paddle, it is not turned upright."""
    return _read(path, lambda image: image.convert("RGB"))


def cv2_loader(path: File) -> Any:
    """An upright HWC uint8 array in RGB order, as OpenCV reads it. Only Pillow is needed."""
    return _read(path, upright_rgb)


def default_loader(path: File) -> Any:
    """An RGB image: an HWC array if the image back end is `"cv2"`, and else a Pillow image."""
    return cv2_loader(path) if get_image_backend() == "cv2" else pil_loader(path)


def _holds_data(folder: str) -> bool:
    """Not if a tool keeps copies or thumbnails there, as Jupyter, macOS and Synology do."""
    return not folder.startswith(".") and folder not in ("__MACOSX", "@eaDir")


def _walk(top: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder of data, with the names of its files but for the metadata that macOS leaves."""
    for folder, inner, names in os.walk(top, followlinks=True):
        inner[:] = filter(_holds_data, inner)
        yield folder, sorted(name for name in names if not name.startswith(("._", ".DS_Store")))


class _Folder(Dataset[Any]):
    def __init__(
        self,
        root: File,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.transform = root, transform
        self.loader = loader or default_loader
        if extensions is None and is_valid_file is None:
            extensions = IMG_EXTENSIONS
        self.extensions = extensions
        given = [extensions] if isinstance(extensions, str) else extensions or [""]
        endings = tuple(ending.lower() for ending in given)

        def files(top: str) -> list[str]:
            walk = sorted(_walk(top))
            paths = (os.path.join(folder, name) for folder, names in walk for name in names)
            fitting = (path for path in paths if path.lower().endswith(endings))
            return list(filter(is_valid_file, fitting))

        self.samples = self._find(os.path.expanduser(root), files)
        if not self.samples:
            raise RuntimeError(
                f"{type(self).__name__}: found no valid files under {root} "
                f"(extensions={extensions})."
            )

    def _find(self, root: str, files: Callable[[str], list[str]]) -> list[Any]:
        raise NotImplementedError

    def _load(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class DatasetFolder(_Folder):
    """Pairs of a loaded file and its class, where each folder in `root` is a class.

    A file counts if it has one of `extensions` and passes `is_valid_file`. By default, images do.
    Hidden folders, `__MACOSX` and the `._` files of macOS never count.
    """

    def _find(self, root: str, files: Callable[[str], list[str]]) -> list[Any]:
        folders = (entry.name for entry in os.scandir(root) if entry.is_dir())
        self.classes = sorted(filter(_holds_data, folders))
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        samples = [
            (path, index)
            for name, index in self.class_to_idx.items()
            for path in files(os.path.join(root, name))
        ]
        self.targets = [index for _, index in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._load(path), target


class ImageFolder(_Folder):
    """The files under `root`, without labels. Each sample is a list of one loaded file."""

    def _find(self, root: str, files: Callable[[str], list[str]]) -> list[Any]:
        return files(root)

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]
