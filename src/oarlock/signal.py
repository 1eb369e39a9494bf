"""Frames of signals, and the short-time Fourier transform."""

from __future__ import annotations

from . import fft
from ._core import dtypes
from ._core.dims import larger, surely
from ._core.errors import DTypeError, ShapeError
from ._core.spans import sliced, span
from ._core.tensor import Tensor
from ._ops import operators as _operators
from ._ops.arguments import as_int, method, named_in_errors, tensor_argument
from ._ops.indexing import positions
from ._ops.operands import require_kind
from ._ops.permuting import moveaxis
from ._primitives.checks import ensure_all
from ._primitives.elementwise import astype, like, minimum
from ._primitives.indexing import gather, scatter
from ._primitives.linalg.notation import conjugate, real_part
from ._primitives.movement import broadcast, copy, embed, filled, iota, narrow, reshape

__all__ = ["istft", "stft"]


def _check_framing(name: str, hop_length: int, axis: int) -> None:
    if axis not in (0, -1):
        raise ValueError(f"{name}: axis must be 0 or -1, but got {axis}.")
    if as_int(name, hop_length) < 1:
        raise ValueError(f"{name}: hop_length must be positive, but got {hop_length}.")


def _times(count: int, length: int, hop: int) -> Tensor:
    """The position in the signal of each element of each frame."""
    return reshape(iota(size=count) * hop, shape=(count, 1)) + iota(size=length)


@named_in_errors
def frame(
    x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None
) -> Tensor:
    """The frames: `[..., frame_length, count]`, or `[count, frame_length, ...]` on axis 0."""
    _check_framing("frame", hop_length, axis)
    size = x._shape[axis] if tensor_argument("frame", x).ndim else 0
    if not 0 < as_int("frame", frame_length) <= size:
        raise ShapeError(f"frame: shape {list(x._shape)} has no frames of length {frame_length}.")
    times = _times((size - frame_length) // hop_length + 1, frame_length, hop_length)
    return gather(x, times) if axis == 0 else gather(x, *positions(x._shape[:-1], 2), times.mT)


def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum of frames laid out as `frame` gives them, each `hop_length` after the last."""
    _check_framing("overlap_add", hop_length, axis)
    if tensor_argument("overlap_add", x).ndim < 2:
        raise ShapeError(f"overlap_add: expected at least 2 axes, but got {list(x._shape)}.")
    frames = x if axis == 0 else moveaxis(x, (-1, -2), (0, 1))
    count, length, *others = frames._shape
    silence = broadcast(like(x, 0), shape=(larger((count - 1) * hop_length + length, 0), *others))
    total = scatter(silence, frames, _times(count, length, hop_length), add=True)
    return total if axis == 0 else copy(moveaxis(total, 0, -1))


def _padded(x: Tensor, before: int, size: int) -> Tensor:
    """`x` among zeros, on a last axis of `size`."""
    region = (*map(span, x._shape[:-1]), span(before, before + x._shape[-1]))
    return embed(x, shape=(*x._shape[:-1], size), regions=(region,))


def _window(
    name: str, window: Tensor | None, length: int | None, n_fft: int, dtype: dtypes.DType
) -> Tensor:
    """The window, centred in `n_fft` points, with the precision of `dtype`."""
    length = n_fft if length is None else length
    if not 0 < length <= n_fft:
        raise ValueError(f"{name}: win_length must lie between 1 and {n_fft}, but got {length}.")
    if window is None:
        window = filled((length,), 1, dtypes.real_part(dtype))
    if tensor_argument(name, window)._shape != (length,):
        raise ShapeError(f"{name}: expected a window of shape [{length}], not {[*window._shape]}.")
    if window.dtype._kind != "complex":
        window = astype(window, dtypes.real_part(dtype))
    return _padded(window, (n_fft - length) // 2, n_fft)


def _centred(x: Tensor, margin: int, mode: str) -> Tensor:
    size = x._shape[-1]
    if mode == "constant":
        return _padded(x, margin, size + 2 * margin)
    if mode != "reflect":
        raise ValueError(f"stft: pad_mode must be 'reflect' or 'constant', but got {mode!r}.")
    if margin >= size:
        raise ShapeError(f"stft: a signal of {size} points is too short to reflect {margin}.")
    times = abs(iota(size=size + 2 * margin) - margin)
    return gather(x, *positions(x._shape[:-1], 1), minimum(times, 2 * (size - 1) - times))


@method
def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The spectrum of each windowed frame of a signal or a batch: `[..., frequencies, frames]`."""
    if tensor_argument("stft", x).ndim not in (1, 2):
        raise ShapeError(f"stft: expected a signal or a batch of them, but got {list(x._shape)}.")
    hop = n_fft // 4 if hop_length is None else hop_length
    _check_framing("stft", hop, -1)
    window = _window("stft", window, win_length, n_fft, x.dtype)
    x = _centred(x, n_fft // 2, pad_mode) if center else x
    if n_fft > x._shape[-1]:
        raise ShapeError(f"stft: a signal of {x._shape[-1]} points has no frame of {n_fft}.")
    frames = x.unfold(-1, n_fft, hop) * window
    is_real = frames.dtype._kind != "complex"
    if onesided and not is_real:
        raise DTypeError("stft: the spectrum of a complex signal cannot be one-sided.")
    transform = fft.rfft if is_real and (onesided or onesided is None) else fft.fft
    return transform(frames, norm="ortho" if normalized else "backward").mT


@method
def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Tensor:
    """The signal whose `stft` is nearest to `x`, cut short or padded with zeros to `length`."""
    bins = n_fft // 2 + 1 if onesided else n_fft
    if tensor_argument("istft", x).ndim not in (2, 3) or x._shape[-2] != bins:
        raise ShapeError(f"istft: expected [{bins}, frames] or a batch, not {list(x._shape)}.")
    hop = n_fft // 4 if hop_length is None else hop_length
    _check_framing("istft", hop, -1)
    require_kind("istft", x.dtype, ("complex",))
    window = _window("istft", window, win_length, n_fft, x.dtype)
    if onesided if return_complex else window.dtype._kind == "complex":
        raise DTypeError("istft: a complex signal needs return_complex=True and onesided=False.")
    window, norm = reshape(window, shape=(n_fft, 1)), "ortho" if normalized else "backward"
    frames = (fft.ifft if return_complex else fft.irfft)(x, n_fft, -2, norm)
    weights = broadcast(real_part(window * conjugate(window)), shape=(n_fft, x._shape[-1]))
    signal, envelope = overlap_add(frames * conjugate(window), hop), overlap_add(weights, hop)
    margin = n_fft // 2 if center else 0
    stop = envelope._shape[0] - margin if length is None else margin + as_int("istft", length)
    kept = sliced(envelope._shape[0], slice(margin, stop))
    signal, envelope = narrow(signal, signal.ndim - 1, kept), narrow(envelope, 0, kept)
    ensure_all(envelope >= 1e-11, "istft: the overlapping windows leave a point with no weight.")
    signal = signal / envelope
    return (
        signal
        if length is None or surely(signal._shape[-1] == stop - margin)
        else _padded(signal, 0, stop - margin)
    )


_operators.make_composites(__name__)
