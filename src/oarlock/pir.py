"""The types of Paddle's programs, which libraries name in `isinstance`."""

from .optimizer._hooks import Block as Block
from .utils._unsupported import refusals

globals().update(refusals("Paddle's own IR", "Value", "A tensor stands for it everywhere."))
