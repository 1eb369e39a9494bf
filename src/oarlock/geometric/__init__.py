"""Learning on graphs."""

from .._ops.operators import make_composites as _make_composites
from ._messages import *
from ._sampling import *

_make_composites(__name__)
