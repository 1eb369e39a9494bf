"""Windows, the mel scale, and the matrices that turn spectra into features.

Frequencies are in hertz. The mel scale is Slaney's, or with `htk` that of the HTK toolkit.
"""

from __future__ import annotations

import math
from typing import Any, TypeVar

from .._core.dtypes import DTypeLike
from .._core.tensor import Tensor
from .._ops import operators as _operators
from .._ops import public as ops
from ..nn.functional import normalize
from ..nn.functional._operands import check_choice, floating

__all__ = [
    "compute_fbank_matrix", "create_dct", "fft_frequencies", "get_window", "hz_to_mel",
    "mel_frequencies", "mel_to_hz", "power_to_db",
]  # fmt: skip

_Scalar = TypeVar("_Scalar", Tensor, float)

# Slaney's scale is linear up to a knee, and logarithmic from there.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, math.log(6.4) / 27


def get_window(
    window: str | tuple[Any, ...],
    win_length: int,
    fftbins: bool = True,
    dtype: DTypeLike = "float64",
) -> Tensor:
    """One of SciPy's windows, by name or as `(name, *parameters)`. It is periodic if `fftbins`."""
    import scipy.signal  # It is slow to import.

    return ops.to_tensor(scipy.signal.get_window(window, win_length, fftbins), dtype)


def hz_to_mel(freq: _Scalar, htk: bool = False) -> _Scalar:
    """A frequency, or a tensor of them, in mels."""
    if not isinstance(freq, Tensor):
        return float(hz_to_mel(ops.to_tensor(freq, "float64"), htk))
    if htk:
        return 2595 * ops.log10(1 + freq / 700)
    share = freq / _KNEE_HZ
    return ops.where(share > 1, _KNEE_MEL + share.clip(1).log() / _LOG_STEP, share * _KNEE_MEL)


def mel_to_hz(mel: _Scalar, htk: bool = False) -> _Scalar:
    """Undo `hz_to_mel`."""
    if not isinstance(mel, Tensor):
        return float(mel_to_hz(ops.to_tensor(mel, "float64"), htk))
    if htk:
        return 700 * (10 ** (mel / 2595) - 1)
    above = ops.exp((mel - _KNEE_MEL) * _LOG_STEP)
    return _KNEE_HZ * ops.where(mel > _KNEE_MEL, above, mel / _KNEE_MEL)


def mel_frequencies(
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float = 11025.0,
    htk: bool = False,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """`n_mels` frequencies from `f_min` to `f_max`, at equal distances in mels."""
    mels = ops.linspace(hz_to_mel(f_min, htk), hz_to_mel(f_max, htk), n_mels, "float64")
    return mel_to_hz(mels, htk).astype(dtype)


def fft_frequencies(sr: int, n_fft: int, dtype: DTypeLike = "float32") -> Tensor:
    """The frequency of each bin of a one-sided spectrum, at `sr` samples a second."""
    return ops.linspace(0, sr / 2, n_fft // 2 + 1, dtype)


def compute_fbank_matrix(
    sr: int,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
    dtype: DTypeLike = "float32",
) -> Tensor:
    """`[n_mels, n_fft // 2 + 1]`: a triangular filter for each band of mels.

    With `norm="slaney"` each has an area of 1, with a number that norm of 1, and else a peak of 1.
    """
    f_max = sr / 2 if f_max is None else f_max
    if not f_min < f_max:
        raise ValueError(f"compute_fbank_matrix: f_min is {f_min}, and not below f_max, {f_max}.")
    bins = fft_frequencies(sr, n_fft, "float64")
    corners = mel_frequencies(n_mels + 2, f_min, f_max, htk, "float64").unsqueeze(1)
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    filters = ops.minimum((bins - low) / (peak - low), (high - bins) / (high - peak)).clip(0)
    if isinstance(norm, str):
        check_choice("compute_fbank_matrix", "norm", norm, "slaney")
        filters = filters * 2 / (high - low)
    elif norm is not None:
        filters = normalize(filters, norm, -1)
    return filters.astype(dtype)


def power_to_db(
    spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0
) -> Tensor:
    """Decibels over `ref_value`, of at least `amin`, and at most `top_db` below the loudest."""
    if amin <= 0 or ref_value <= 0 or (top_db or 0) < 0:
        raise ValueError(
            "power_to_db: amin and ref_value must be positive and top_db not negative, but got "
            f"{amin}, {ref_value} and {top_db}."
        )
    levels = 10 * floating("power_to_db", spect).clip(amin).log10()
    levels = levels - 10 * math.log10(max(ref_value, amin))
    return levels if top_db is None else ops.maximum(levels, levels.max() - top_db)


def create_dct(
    n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: DTypeLike = "float32"
) -> Tensor:
    """`[n_mels, n_mfcc]`: the first columns of the discrete cosine transform of type II."""
    check_choice("create_dct", "norm", norm, "ortho", None)
    bands, orders = (ops.arange(count, dtype="float64") for count in (n_mels, n_mfcc))
    waves = 2 * ops.cos((bands.unsqueeze(1) + 0.5) * orders * (math.pi / n_mels))
    if norm == "ortho":
        waves = waves / ops.sqrt(2 * n_mels * (2 - orders.sign()))
    return waves.astype(dtype)


_operators.make_composites(__name__)
