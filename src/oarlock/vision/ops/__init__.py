"""Operators for detecting objects, and for reading images."""

from .._blocks import ConvNormActivation as ConvNormActivation
from ._boxes import *
from ._deformable import *
from ._files import *
from ._regions import *
from ._suppression import *
from ._yolo import *
