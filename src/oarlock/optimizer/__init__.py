"""Optimizers, each of which updates a parameter in one pass over memory."""

from . import lr
from ._adam import Adam, AdamW
from ._adaptive import Adadelta, Adagrad, RMSProp
from ._optimizer import Optimizer
from ._sgd import SGD, Momentum

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Momentum", "Optimizer", "RMSProp", "lr"]
