"""Tensors, the tape and the primitives: all that the API and the back ends share."""
