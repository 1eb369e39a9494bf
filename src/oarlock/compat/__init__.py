"""Functions whose arguments and results are PyTorch's, where Paddle's own differ."""

from ._functions import *
from .proxy import *
