"""Statistics."""

# ruff: noqa: F401, F403

from .._ops.attributes import numel
from .._ops.quantiles import *
from .._ops.reductions import mean, std, var
