"""Sharded training, which is not supported."""

from ._unsupported import refusals

globals().update(refusals("sharded training", "group_sharded_parallel save_group_sharded_model"))
