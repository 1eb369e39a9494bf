"""Operators for detecting objects, and for reading images."""

from ..._ops import operators as _operators
from .._blocks import ConvNormActivation as ConvNormActivation
from ._boxes import *
from ._deformable import *
from ._files import *
from ._regions import *
from ._suppression import *
from ._yolo import *

_operators.make_composites(__name__)
