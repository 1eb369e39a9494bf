"""Describing the inputs of a program."""

from .._tracing.input_spec import InputSpec as InputSpec
from ._building import data as data
