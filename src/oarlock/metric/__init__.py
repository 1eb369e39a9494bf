"""Metrics that accumulate over batches."""

from .._ops.operators import make_composites as _make_composites
from .metrics import *

_make_composites(__name__)
