"""The tensor functions of the `paddle` namespace: they check, promote and compose primitives."""

from . import operators, public

operators.make_operators(public.__name__)
