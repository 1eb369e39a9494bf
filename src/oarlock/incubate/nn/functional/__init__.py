"""Functions that Paddle runs as fused GPU kernels."""

from ...._ops import operators as _operators
from ....nn.functional import swiglu as swiglu
from ._attention import *
from ._blocks import *
from ._decoding import *
from ._experts import *
from ._rotary import *

_operators.make_composites(__name__)
