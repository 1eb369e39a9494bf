"""What the data sets share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from ...dataset._published import File, cached_file
from ...io import Dataset
from ...nn.functional._operands import check_choice

START, END, UNKNOWN = "<s>", "<e>", "<unk>"

_Word = TypeVar("_Word")


def numbered(words: Iterable[_Word]) -> dict[_Word, int]:
    return {word: number for number, word in enumerate(words)}


def lines_of(stored: bytes, encoding: str = "utf-8") -> list[str]:
    return [line.decode(encoding).strip() for line in stored.splitlines()]


class Published(Dataset[tuple[np.ndarray, ...]]):
    """Gives a tuple of arrays for each item of `data`."""

    _SOURCE: ClassVar[tuple[str, str, str]]  # The folder in the cache, the address and the MD5.
    _MODES: ClassVar[tuple[str, ...]] = ("train", "test")
    data: Sequence[Any] | np.ndarray

    def __init__(self, data_file: File | None, mode: str, download: bool) -> None:
        self.mode = mode.lower()
        check_choice(type(self).__name__, "mode", self.mode, *self._MODES)
        self.data_file = data_file or cached_file(*self._SOURCE, download, "data_file")

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        return tuple(np.array(field, np.int64) for field in self.data[idx])

    def __len__(self) -> int:
        return len(self.data)
