"""Making tensors."""

# ruff: noqa: F401, F403

from .._ops.constructors import *
from .._ops.constructors import create_global_var, create_tensor, fill_constant
from .._ops.conversion import *
from .._ops.creation import *
from .._ops.joining import split_with_sizes
from .._ops.patterns import diag_embed
from .._ops.strides import resize_, set_
from .._ops.variates import cauchy_, geometric_
from ..nn._parameter import create_parameter
