"""Layers and functions for quantised models."""

from . import format as format
from . import qat as qat
from .functional_layers import *
from .quantized_linear import *
from .stub import Stub as Stub
