"""Quantising a model, after its training or during it."""

from . import observers as observers
from . import quanters as quanters
from ._aware import *
from ._base import *
from ._config import *
from ._imperative import *
from ._registry import *
from ._thresholds import *
from ._workflow import *
