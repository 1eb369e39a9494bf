"""CIFAR-10 and CIFAR-100."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from ..._formats.source import Source
from ..._formats.unpickler import read
from ...dataset._published import File, cached_file, read_members
from ._base import ImageDataset, Transform

__all__ = ["Cifar10", "Cifar100"]


class Cifar10(ImageDataset):
    """Colour images of 32 by 32 in ten classes, each with a 0-d int64 label.

    `data_file` is the archive of the Python version. By default it comes from Paddle's cache
    folder, and is downloaded into it if need be.
    """

    _URL = "https://dataset.bj.bcebos.com/cifar/cifar-10-python.tar.gz"
    _CHECKSUM = "c58f30108f718f92721af3b95e74349a"
    _STEMS = ("data_batch", "test_batch")
    _LABELS = "labels"

    def __init__(
        self,
        data_file: File | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, ("train", "test"), transform, backend)
        self.data_file = data_file or cached_file(
            "cifar", self._URL, self._CHECKSUM, download, "data_file"
        )
        stem = self._STEMS[self.mode == "test"]
        files = read_members(self.data_file, lambda name: name.split("/")[-1].startswith(stem))
        self.data: list[tuple[np.ndarray, int]] = []
        for name in sorted(files):
            try:
                stored = read(Source(io.BytesIO(files.pop(name))))
            except Exception as error:  # Arbitrary bytes can make a reader raise almost anything.
                raise ValueError(
                    f"{name} in {self.data_file} is not plain data: {error}"
                ) from error
            batch = {key.decode() if type(key) is bytes else key: stored[key] for key in stored}
            if self._LABELS in batch:
                self.data += zip(batch["data"], batch[self._LABELS])
        if not self.data:
            raise ValueError(f"{type(self).__name__}: {self.data_file} has no {self.mode} batches.")

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        row, label = self.data[idx]
        return self._image(row.reshape(3, 32, 32).transpose(1, 2, 0)), np.array(label, np.int64)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """A hundred classes, in the form of `Cifar10`."""

    _URL = "https://dataset.bj.bcebos.com/cifar/cifar-100-python.tar.gz"
    _CHECKSUM = "eb9058c3a382ffc7106e4002c42a8d85"
    _STEMS = ("train", "test")
    _LABELS = "fine_labels"
