"""Random numbers."""

# ruff: noqa: F401, F403

from .._ops.sampling import *
from .._ops.sampling import exponential_, gaussian, uniform_
from .._ops.variates import *
from .._ops.variates import random_
