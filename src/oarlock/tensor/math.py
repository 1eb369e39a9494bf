"""Arithmetic, special functions and reductions."""

# ruff: noqa: F401, F403

from .._ops.arithmetic import *
from .._ops.broadcasting import *
from .._ops.distances import *
from .._ops.gathering import multiplex, take
from .._ops.linalg import *
from .._ops.logic import *
from .._ops.matrices.solving import inverse
from .._ops.patterns import *
from .._ops.products import *
from .._ops.reductions import *
from .._ops.scans import *
from .._ops.search import isin
from .._ops.special import *
