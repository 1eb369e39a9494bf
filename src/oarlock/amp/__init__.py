"""Automatic mixed precision: matrix products in 16 bits, and the rest in what it needs."""

from . import debugging as debugging
from ._decorate import *
from .amp_lists import black_list as black_list
from .amp_lists import white_list as white_list
from .auto_cast import *
from .grad_scaler import *
