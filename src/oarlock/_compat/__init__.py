"""Standing in for Paddle: the `paddle` alias, and errors for what Oarlock does not have yet."""

from .members import explain_missing_members
from .missing import explain_missing_names

__all__: list[str] = []

explain_missing_names()  # The package imports its public namespaces before this module.
explain_missing_members()
