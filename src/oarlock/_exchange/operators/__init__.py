"""Paddle's operators as functions of their operands, with their attributes as keywords.

None changes an operand, except that a list of tensors may grow. A function returns its leading
results, as a tuple if there are several. Its other results are internals that nothing may use.
"""

from . import elementwise, indexing, networks, signals, tensors  # noqa: F401  They fill OPERATORS.
from .table import OPERATORS as OPERATORS
