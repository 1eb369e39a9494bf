"""Layers that are split among ranks."""
