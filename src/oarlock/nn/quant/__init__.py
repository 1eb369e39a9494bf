"""Layers and functions for quantised models."""

from . import format as format
from . import lsq as lsq
from . import qat as qat
from . import quant_layers as quant_layers
from ._scales import QuantStub as QuantStub
from .functional_layers import *
from .quantized_linear import *
from .stub import Stub as Stub
