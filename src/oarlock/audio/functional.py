"""Windows for spectra."""

from __future__ import annotations

from typing import Any

from .._core.dtypes import DTypeLike
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor

__all__ = ["get_window"]


def get_window(
    window: str | tuple[Any, ...],
    win_length: int,
    fftbins: bool = True,
    dtype: DTypeLike = "float64",
) -> Tensor:
    """One of SciPy's windows, by name or as `(name, *parameters)`. It is periodic if `fftbins`."""
    import scipy.signal  # It is slow to import.

    return to_tensor(scipy.signal.get_window(window, win_length, fftbins), dtype)
