"""For programs that import from `paddle.nn.clip`."""

from .._autograd.sparse_rows import merged
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives.indexing import SelectedRows
from ._clip import ClipGradBase, ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue, _square_norm

GradientClipBase, GradientClipByGlobalNorm = ClipGradBase, ClipGradByGlobalNorm
GradientClipByNorm, GradientClipByValue = ClipGradByNorm, ClipGradByValue


def _squared_l2_norm(x: Tensor) -> Tensor:
    return _square_norm(x).reshape([1])


def merge_selected_rows(x: SelectedRows, name: str | None = None) -> SelectedRows:
    """A row-sparse gradient with each row once."""
    return merged(x)


def get_tensor_from_selected_rows(x: SelectedRows, name: str | None = None) -> Tensor:
    """The values of a row-sparse gradient, as an ordinary tensor."""
    return detach(x)
