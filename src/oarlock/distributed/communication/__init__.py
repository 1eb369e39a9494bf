"""The collectives, under the names of Paddle's own modules."""

# The module is loaded first, so that the name `reduce` ends up as the function.
from .reduce import ReduceOp as ReduceOp  # isort: skip
from .._collectives import *
from .._objects import *
from . import group as group
from . import stream as stream
