"""Transforms of images, as objects that remember their settings."""

# ruff: noqa: F403

from ._base import *
from ._colour import *
from ._fixed import *
from ._random import *
