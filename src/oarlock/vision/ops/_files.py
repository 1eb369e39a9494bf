"""Reading image files into tensors."""

from __future__ import annotations

import io
import os

import numpy as np
from PIL import Image

from ..._core.dtypes import uint8
from ..._core.primitive import Primitive
from ..._core.shapes import Spec, require
from ..._core.tensor import Tensor
from ..._ops.arguments import tensor_argument
from ..._ops.conversion import to_tensor
from ...nn.functional._operands import check_choice
from .._decoding import with_eight_bits

__all__ = ["decode_jpeg", "read_file"]


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """The bytes of a file, as a uint8 vector."""
    return to_tensor(np.fromfile(filename, np.uint8))


def _infer(x: Spec, *, mode: str) -> Spec:
    require(len(x.shape) == 1 and x.dtype is uint8, "expected a vector of bytes")
    return Spec((-1, -1, -1), uint8)


def _decoded(x: np.ndarray, *, mode: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(x.tobytes())) as opened:
            image = with_eight_bits(opened)
            grey = mode == "gray" or (mode == "unchanged" and image.mode == "L")
            return np.atleast_3d(image.convert("L" if grey else "RGB")).transpose(2, 0, 1).copy()
    except OSError as error:
        raise ValueError(f"decode_jpeg: these bytes are not a whole image ({error}).") from None


_decode = Primitive("decode_jpeg", infer=_infer, reference=_decoded, fallible=True)


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """The CHW uint8 image that the bytes `x` encode, with one channel or three."""
    check_choice("decode_jpeg", "mode", mode, "unchanged", "gray", "rgb")
    return _decode(tensor_argument("decode_jpeg", x), mode=mode)
