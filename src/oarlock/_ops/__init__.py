"""The tensor functions of the `paddle` namespace: they check, promote and compose primitives."""
