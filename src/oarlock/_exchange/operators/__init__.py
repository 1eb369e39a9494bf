"""Paddle's operators as functions of their operands, with their attributes as keywords.

None changes an operand, except that a list of tensors may grow. A function returns its leading
results, as a tuple if there are several. Its other results are internals that nothing may use.
"""

# They fill OPERATORS.
from . import detection, elementwise, indexing, matrices, networks, signals, tensors  # noqa: F401
from .table import OPERATORS as OPERATORS
