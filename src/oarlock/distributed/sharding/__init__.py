"""Data-parallel training in which each rank keeps only a share of the state."""

from .group_sharded import *
