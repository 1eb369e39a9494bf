"""Reading image files into tensors."""

from __future__ import annotations

import os

import numpy as np

from ..._core.tensor import Tensor
from ..._ops.arguments import tensor_argument
from ..._ops.conversion import to_tensor
from ..._primitives import images
from ...nn.functional._operands import check_choice

__all__ = ["decode_jpeg", "read_file"]


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """The bytes of a file, as a uint8 vector."""
    return to_tensor(np.fromfile(filename, np.uint8))


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """The CHW uint8 image that the bytes `x` encode, with one channel or three."""
    check_choice("decode_jpeg", "mode", mode, "unchanged", "gray", "rgb")
    return images.decode_jpeg(tensor_argument("decode_jpeg", x), mode=mode)
