"""The segmentation task of Pascal VOC 2012."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...dataset._published import File, cached_file, read_named
from ._base import ImageDataset, Transform

__all__ = ["VOC2012"]

_URL = "https://dataset.bj.bcebos.com/voc/VOCtrainval_11-May-2012.tar"
_CHECKSUM = "6cd6e144f989b92b3379bac3b3de84fd"
_ROOT = "VOCdevkit/VOC2012"
_SETS = {"train": "trainval", "test": "train", "valid": "val"}  # As in Paddle, they overlap.


class VOC2012(ImageDataset):
    """Photographs, each with an image of its pixels' classes that `transform` leaves alone."""

    def __init__(
        self,
        data_file: File | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, _SETS, transform, backend)
        path = data_file or cached_file("voc2012", _URL, _CHECKSUM, download, "data_file")
        [listing] = read_named(path, [f"{_ROOT}/ImageSets/Segmentation/{_SETS[self.mode]}.txt"])
        stems = listing.decode().split()
        self.data_file = path
        self.data = [f"{_ROOT}/JPEGImages/{stem}.jpg" for stem in stems]
        self.labels = [f"{_ROOT}/SegmentationClass/{stem}.png" for stem in stems]
        files = read_named(path, self.data + self.labels)
        self._pairs = list(zip(files, files[len(stems) :]))

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image, classes = self._pairs[idx]
        label = self._opened(classes)
        return self._decoded(image), label if self.backend == "pil" else np.array(label, "float32")

    def __len__(self) -> int:
        return len(self._pairs)
