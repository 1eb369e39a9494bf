"""The functions on tensors again, with the modules that Paddle sorts them into.

As in Paddle, calling this package makes a tensor.
"""

# ruff: noqa: F401

import sys
from types import ModuleType

from .._ops.arrays import *
from .._ops.broadcasting import repeat
from .._ops.constructors import create_tensor, fill_constant
from .._ops.conversion import as_tensor as _as_tensor
from .._ops.joining import split_with_sizes
from .._ops.public import *
from .._ops.sampling import exponential_, uniform_
from .._ops.scattering import put_along_axis_
from .._ops.strides import resize_, set_
from .._ops.variates import random_, top_p_sampling
from ..linalg import *
from ..nn._parameter import create_parameter
from ..signal import *
from .compat_softmax import softmax
from .einsum import einsum  # After its module has loaded, so the function keeps the name.


class _CallableModule(ModuleType):
    __call__ = staticmethod(_as_tensor)


sys.modules[__name__].__class__ = _CallableModule
