"""MNIST and Fashion-MNIST."""

from __future__ import annotations

import math
import os
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ...dataset._published import cached_file
from ._base import ImageDataset

__all__ = ["MNIST", "FashionMNIST"]


def _read_idx(path: str | os.PathLike[str], rank: int, what: str) -> np.ndarray:
    """The bytes in an IDX file, which may be compressed with gzip."""
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        import gzip

        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is cut short or damaged ({error}).") from None
    start = 4 + 4 * rank
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) < start:
        raise ValueError(f"{path} is not an IDX file of {what}.")
    shape = struct.unpack(f">{rank}I", data[4:start])
    if len(data) - start != math.prod(shape):
        raise ValueError(
            f"{path} is cut short or damaged: {what} of shape {list(shape)} take "
            f"{math.prod(shape)} bytes, but it has {len(data) - start}."
        )
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy()


class MNIST(ImageDataset):
    """Handwritten digits, as pairs of an image and an int64 label of shape [1].

    An image is a Pillow image (a uint8 array where Pillow is not installed), or with
    `backend="cv2"` a float32 array of values up to 255. Files whose paths are not given come from
    Paddle's cache folder, and are downloaded into it if need be.
    """

    NAME = "mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
    _CHECKSUMS: ClassVar[dict[str, str]] = {
        "train-images-idx3": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1": "ec29112dd5afa0611ce80d1b7f02629c",
    }

    def __init__(
        self,
        image_path: str | os.PathLike[str] | None = None,
        label_path: str | os.PathLike[str] | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, ("train", "test"), transform, backend)
        self.image_path = image_path or self._cached("images-idx3", download)
        self.label_path = label_path or self._cached("labels-idx1", download)
        pixels = _read_idx(self.image_path, 3, "images")
        self._image_shape = pixels.shape[1:]
        self.images = pixels.reshape(len(pixels), math.prod(self._image_shape)).astype(np.float32)
        self.labels = _read_idx(self.label_path, 1, "labels").astype(np.int64)[:, None]
        if len(self.images) != len(self.labels):
            raise ValueError(
                f"{type(self).__name__}: {self.image_path} has {len(self.images)} images, but "
                f"{self.label_path} has {len(self.labels)} labels."
            )

    def _cached(self, part: str, download: bool) -> Path:
        stem = f"{'train' if self.mode == 'train' else 't10k'}-{part}"
        url = f"{self.URL_PREFIX}{stem}-ubyte.gz"
        return cached_file(self.NAME, url, self._CHECKSUMS[stem], download, f"{part[:5]}_path")

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        return self._image(self.images[idx].reshape(self._image_shape)), self.labels[idx].copy()

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in the form of `MNIST`."""

    NAME = "fashion-mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/fashion_mnist/"
    _CHECKSUMS: ClassVar[dict[str, str]] = {
        "train-images-idx3": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1": "bb300cfdad3c16e7a12a480ee83cd310",
    }
