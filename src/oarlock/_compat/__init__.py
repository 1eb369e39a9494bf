"""Standing in for Paddle: the `paddle` alias, and errors for what Oarlock does not have yet."""

import sys

from .missing import explain_missing_names

__all__: list[str] = []

# The package imports its public namespaces before this module.
for _name, _module in list(sys.modules.items()):
    if _name.partition(".")[0] == "oarlock":
        explain_missing_names(_module)
