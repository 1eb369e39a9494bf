"""Translating a function into a program of Paddle's operators, with nothing run.

The function is traced on tensors that have a type and no values, and whose open sizes are `Dim`s.
The `translator` writes each primitive as operators (`primitives`), and some functions of the API
as a whole (`rules`). Wherever Python has to decide something that the `facts` do not settle,
each course is followed. Those that end without an error become the arms of an `if` (`branches`).
"""

from . import detection, functions, layers, quantization  # noqa: F401  They add rules.
from .exporter import exported as exported
from .files import write_files as write_files
