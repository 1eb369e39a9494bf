"""Oxford's 102 kinds of flowers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...dataset._published import File, cached_file, read_named
from ._base import ImageDataset, Transform

__all__ = ["Flowers"]

_PREFIX = "https://paddlemodels.bj.bcebos.com/flowers/"
_FILES = {
    "data_file": ("102flowers.tgz", "52808999861908f626f3c1f4e79d11fa"),
    "label_file": ("imagelabels.mat", "e0620be6f572b9609742df49c70aed4d"),
    "setid_file": ("setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c"),
}
_SETS = {"train": "tstid", "test": "trnid", "valid": "valid"}  # Paddle trains on the larger set.


class Flowers(ImageDataset):
    """Photographs, each with an int64 label of shape [1] that counts from 1."""

    def __init__(
        self,
        data_file: File | None = None,
        label_file: File | None = None,
        setid_file: File | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        from scipy.io import loadmat

        super().__init__(mode, _SETS, transform, backend)
        images, labels, sets = (
            given or cached_file("flowers", _PREFIX + name, checksum, download, argument)
            for given, (argument, (name, checksum)) in zip(
                (data_file, label_file, setid_file), _FILES.items()
            )
        )
        self.labels = loadmat(labels)["labels"][0]
        self.indexes = loadmat(sets)[_SETS[self.mode]][0]
        self._files = read_named(images, [f"jpg/image_{index:05}.jpg" for index in self.indexes])

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        label = self.labels[self.indexes[idx] - 1]
        return self._decoded(self._files[idx]), np.array([label], np.int64)

    def __len__(self) -> int:
        return len(self.indexes)
