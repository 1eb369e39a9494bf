"""Shaping, joining, gathering and scattering."""

# ruff: noqa: F401, F403

from .._ops.arrays import tensor_array_to_tensor
from .._ops.broadcasting import *
from .._ops.broadcasting import repeat
from .._ops.conversion import cast, cast_, tolist
from .._ops.creation import fill_, zero_
from .._ops.gathering import *
from .._ops.inserting import *
from .._ops.inserting import fill_diagonal_, fill_diagonal_tensor, fill_diagonal_tensor_
from .._ops.joining import *
from .._ops.patterns import block_diag
from .._ops.permuting import *
from .._ops.products import tensordot
from .._ops.reshaping import *
from .._ops.scattering import *
from .._ops.scattering import put_along_axis_
from .._ops.search import masked_fill, masked_fill_, shard_index, unique, unique_consecutive
from .._ops.strides import *
from .._ops.strides import as_complex, as_real, view_as_complex, view_as_real
