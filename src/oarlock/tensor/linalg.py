"""Linear algebra."""

# ruff: noqa: F403

from .._ops.distances import *
from .._ops.linalg import *
from .._ops.permuting import *
from .._ops.statistics import *
from ..linalg import *
