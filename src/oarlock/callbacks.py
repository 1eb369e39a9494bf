"""Callbacks, which `Model` calls at each stage of its loops."""

# ruff: noqa: F403

from .hapi.callbacks import *
