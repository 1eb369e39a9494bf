"""Oarlock runs programs written for PaddlePaddle 3.3, from a pure-Python wheel."""

# ruff: noqa: F401

from . import (
    autograd,
    device,
    framework,
    io,
    linalg,
    nn,
    optimizer,
    regularizer,
    tensor,
    utils,
    version,
    vision,
)
from ._backends.cpu import get_num_threads, set_num_threads
from ._compat import *
from ._core.tensor import Size, Tensor
from ._formats.checkpoint import *
from ._framework import *
from ._ops.arithmetic import *
from ._ops.conversion import *
from ._ops.creation import *
from ._ops.indexing import *
from ._ops.joining import *
from ._ops.linalg import *
from ._ops.logic import *
from ._ops.printing import *
from ._ops.reductions import *
from ._ops.sampling import *
from ._ops.search import *
from ._ops.selection import *
from ._ops.shaping import *
from ._reader import *
from .autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from .nn._parameter import *

__version__ = version.full_version  # Programs check it for Paddle's features.
