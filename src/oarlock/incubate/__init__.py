"""Paddle's experimental API. What is fused there is composed here of ordinary operations."""

from .._ops.operators import make_composites as _make_composites
from . import autograd as autograd
from . import nn as nn
from . import optimizer as optimizer
from ._graphs import *
from ._operators import *
from .optimizer import LookAhead as LookAhead
from .optimizer import ModelAverage as ModelAverage

_make_composites(__name__)
