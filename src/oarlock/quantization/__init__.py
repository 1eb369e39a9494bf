"""Quantising a model, after its training or during it."""

from ..utils._unsupported import refusals as _refusals
from . import observers as observers
from . import quanters as quanters
from ._base import *
from ._config import *
from ._imperative import *
from ._thresholds import *
from ._workflow import *

ImperativeQuantAware = _refusals(
    "Paddle's older quantisation-aware training",
    "ImperativeQuantAware",
    "Use paddle.quantization.QAT.",
)["ImperativeQuantAware"]
