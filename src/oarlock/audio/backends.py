"""Reading and writing WAV files of integer samples, which is what Paddle's own back end does."""

from __future__ import annotations

import contextlib
import os
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, TypeAlias

import numpy as np

from .._core.dtypes import int16
from .._core.errors import DTypeError, ShapeError
from .._core.tensor import Tensor
from .._ops.arguments import tensor_argument
from .._ops.conversion import to_tensor
from ..nn.functional._operands import check_choice
from ..utils._files import replacing

__all__ = ["get_current_backend", "list_available_backends", "set_backend"]

_Place: TypeAlias = "str | os.PathLike[str] | IO[bytes]"
_BACKEND = "wave_backend"


def list_available_backends() -> list[str]:
    """There is one."""
    return [_BACKEND]


def get_current_backend() -> str:
    """The name of the one back end."""
    return _BACKEND


def set_backend(backend_name: str) -> None:
    """Raise, unless this is the one back end."""
    if backend_name != _BACKEND:
        raise NotImplementedError(f"set_backend: there is only {_BACKEND!r}, not {backend_name!r}.")


@dataclass
class AudioInfo:
    """What a file's header says. `num_samples` is that of each channel."""

    sample_rate: int
    num_samples: int
    num_channels: int
    bits_per_sample: int
    encoding: str


@contextlib.contextmanager
def _reading(name: str, place: _Place) -> Iterator[wave.Wave_read]:
    try:
        with wave.open(os.fspath(place) if isinstance(place, os.PathLike) else place, "rb") as file:
            if file.getsampwidth() > 4:
                raise wave.Error("more than 32 bits")
            yield file
    except (wave.Error, EOFError, RuntimeError) as error:  # The last is for a chunk's wrong size.
        raise NotImplementedError(
            f"{name}: {place} is not a WAV file of integer samples, the only kind that can be read "
            f"({str(error) or 'its header is damaged'})."
        ) from None


def info(filepath: _Place) -> AudioInfo:
    """The header of a WAV file."""
    with _reading("audio.info", filepath) as file:
        channels, width, rate, frames, *_ = file.getparams()
    return AudioInfo(rate, frames, channels, 8 * width, "PCM_U" if width == 1 else "PCM_S")


def load(
    filepath: _Place,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
) -> tuple[Tensor, int]:
    """A float32 waveform `[channels, frames]`, and its rate. With `normalize`, it is in [-1, 1)."""
    if frame_offset < 0 or num_frames < -1:
        raise ValueError(f"audio.load: cannot read {num_frames} frames from frame {frame_offset}.")
    with _reading("audio.load", filepath) as file:
        channels, width, rate, frames, *_ = file.getparams()
        file.setpos(min(frame_offset, frames))
        stored = file.readframes(frames if num_frames == -1 else num_frames)
    frames = len(stored) // (channels * width)  # A stream's header promises more than there is.
    samples = np.zeros((frames, channels, 4), np.uint8)  # Each fills the high bytes of an int32.
    parts = np.frombuffer(stored, np.uint8, frames * channels * width)
    samples[..., 4 - width :] = parts.reshape(frames, channels, width) ^ (0x80 if width == 1 else 0)
    waveform = samples.view("<i4")[..., 0].astype(np.float32)
    waveform /= 2.0 ** (31 if normalize else 32 - 8 * width)
    return to_tensor(waveform.T if channels_first else waveform), rate


def save(
    filepath: _Place,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    encoding: str | None = None,
    bits_per_sample: int | None = 16,
) -> None:
    """Write `[channels, frames]` in 16 bits: int16 as it is, and floats clipped to [-1, 1)."""
    name = "audio.save"
    check_choice(name, "encoding", encoding, None, "PCM_S", "PCM_16")
    check_choice(name, "bits_per_sample", bits_per_sample, None, 16)
    if tensor_argument(name, src).ndim != 2 or not 0 < src.shape[not channels_first] < 2**15:
        layout = "[channels, frames]" if channels_first else "[frames, channels]"
        raise ShapeError(f"{name}: src must be {layout}, but has the shape {[*src.shape]}.")
    if sample_rate < 1:
        raise ValueError(f"{name}: sample_rate must be positive, but got {sample_rate}.")
    if src.dtype._kind == "float":
        src = (src.detach().astype("float32") * 2**15).nan_to_num().clip(-(2**15), 2**15 - 1)
    elif src.dtype is not int16:
        raise DTypeError(f"{name}: src must be floating or int16, but is {src.dtype._label}.")
    samples = (src.T if channels_first else src).numpy().astype(np.int16)
    with contextlib.ExitStack() as stack:
        if isinstance(filepath, (str, os.PathLike)):
            filepath = stack.enter_context(replacing(filepath))
        file = stack.enter_context(wave.open(filepath, "wb"))
        file.setparams((samples.shape[1], 2, sample_rate, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
