"""The operations of neural networks, as functions without state."""

from ._attention import *
from ._conv import *
from ._norm import *
from ._pooling import *
from ._resize import *
