"""Optimizers, most of which update a parameter in one pass over memory."""

from . import lr
from ._adam import Adam, AdamW
from ._adaptive import Adadelta, Adagrad, RMSProp
from ._directed import ASGD, Lamb
from ._lbfgs import LBFGS
from ._moments import Adamax, NAdam, RAdam
from ._optimizer import Optimizer
from ._rprop import Rprop
from ._sgd import SGD, Momentum

__all__ = [
    "ASGD", "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "Lamb", "Momentum",
    "NAdam", "Optimizer", "RAdam", "RMSProp", "Rprop", "lr",
]  # fmt: skip
