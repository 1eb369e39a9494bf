"""Joining samples into a batch."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import array_of
from ..._core.tensor import Tensor, wrap

__all__ = ["default_collate_fn", "default_convert_fn"]


def _stacked(arrays: Sequence[Any]) -> np.ndarray:
    try:
        return array_of(arrays)  # For small samples, several times as fast as `stack`.
    except ValueError:
        shapes = list(dict.fromkeys(np.shape(array) for array in arrays))
        raise ValueError(
            f"DataLoader: the samples of a batch must have one shape, but they have "
            f"{' and '.join(str(list(shape)) for shape in shapes[:2])}. Pad them in a collate_fn."
        ) from None


def default_convert_fn(batch: Any) -> Any:
    """A sample as it is, with its sequences as lists, for a loader that forms no batches."""
    if isinstance(batch, Mapping):
        return {key: default_convert_fn(field) for key, field in batch.items()}
    if isinstance(batch, Sequence) and not isinstance(batch, (str, bytes)):
        return [default_convert_fn(field) for field in batch]
    return batch


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """The samples' structure, with each field stacked along a new first axis."""
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return list(batch)
    if isinstance(first, (np.ndarray, np.generic, numbers.Number)):
        return _stacked(batch)
    if isinstance(first, Tensor):
        return wrap(_stacked([sample._array() for sample in batch]))
    if isinstance(first, Mapping):
        if any(sample.keys() != first.keys() for sample in batch):
            raise ValueError("DataLoader: the samples of a batch must have the same keys.")
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if any(len(sample) != len(first) for sample in batch):
            raise RuntimeError("DataLoader: the samples of a batch must have the same length.")
        return [default_collate_fn(field) for field in zip(*batch)]
    raise TypeError(
        "DataLoader: a sample may hold tensors, arrays, numbers, strings, lists and dicts, but not "
        f"{type(first).__name__}. Convert it, as ToTensor does an image, or pass a collate_fn."
    )
