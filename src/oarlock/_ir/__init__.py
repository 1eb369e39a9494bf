"""Graphs of primitives, and running them on NumPy."""
