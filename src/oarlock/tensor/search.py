"""Searching and sorting."""

# ruff: noqa: F401, F403

from .._ops.gathering import index_sample, index_select, masked_select
from .._ops.quantiles import mode
from .._ops.search import *
from .._ops.variates import top_p_sampling
