"""`reduce` and its operations, under the name of Paddle's module."""

from .._collectives import ReduceOp as ReduceOp
from .._collectives import reduce as reduce
from .._unsupported import refusals

globals().update(refusals("tensor parallelism", "_get_reduce_op"))
