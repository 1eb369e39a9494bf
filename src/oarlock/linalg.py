"""Linear algebra: products and norms."""

from ._ops.linalg import matmul
from ._ops.norms import matrix_norm, norm, vector_norm

__all__ = ["matmul", "matrix_norm", "norm", "vector_norm"]
