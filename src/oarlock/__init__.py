"""Oarlock runs programs written for PaddlePaddle 3.3, from a pure-Python wheel."""

# ruff: noqa: F401

from . import (
    _backends,
    _peers,
    autograd,
    device,
    fft,
    framework,
    io,
    linalg,
    nn,
    optimizer,
    regularizer,
    signal,
    sparse,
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
from ._ops import operators as _entries
from ._ops.flags import *
from ._ops.public import *
from ._reader import *
from .autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from .nn._parameter import *
from .nn.functional import adaptive_avg_pool1d, conv1d, conv2d, conv3d, group_norm, layer_norm
from .tensor.compat_softmax import softmax

_entries.make_members_operators(Tensor)
_entries.make_members_operators(nn._parameter.Parameter)

__version__ = version.full_version  # Programs check it for Paddle's features.
__git_commit__ = version.commit
