"""Paddle's experimental API. What is fused there is composed here of ordinary operations."""

from . import autograd as autograd
from . import nn as nn
from . import optimizer as optimizer
from ._operators import *
from .optimizer import LookAhead as LookAhead
from .optimizer import ModelAverage as ModelAverage
