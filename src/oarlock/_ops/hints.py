"""The types of the arguments that many public functions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from .._core.tensor import Tensor
from .places import Place

IntLike: TypeAlias = int | np.integer | Tensor  # The tensor has one element.
RealLike: TypeAlias = float | np.floating | IntLike
ScalarLike: TypeAlias = complex | np.complexfloating | np.bool_ | RealLike
TensorLike: TypeAlias = Tensor | complex | np.ndarray | np.generic | Sequence[complex]
Axes: TypeAlias = IntLike | Sequence[IntLike]
ShapeLike: TypeAlias = IntLike | Sequence[IntLike] | np.ndarray
DeviceLike: TypeAlias = Place | str | int
