"""Paddle's operators, each stated once: its names, its effect, and a body that is its schema.

A body takes its operands in order, and its attributes as keywords. None changes an operand, except
that a list of tensors may grow. It returns its leading results, as a tuple if there are several.
Its other results are internals that nothing may use.
"""

from . import (  # noqa: F401 - They fill OPERATORS.
    detection,
    elementwise,
    indexing,
    losses,
    matrices,
    networks,
    quantization,
    signals,
    tensors,
)
from .table import OPERATORS, Definition, Effect, effect_of, keywords_of, names_of, operator_for

__all__ = [
    "OPERATORS", "Definition", "Effect", "effect_of", "keywords_of", "names_of", "operator_for",
]  # fmt: skip
