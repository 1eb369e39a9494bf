"""The operations of neural networks, as functions without state."""

from ._activation import *
from ._attention import *
from ._classification import *
from ._common import *
from ._conv import *
from ._dropout import *
from ._grid import *
from ._loss import *
from ._norm import *
from ._padding import *
from ._pooling import *
from ._resize import *
from ._shuffle import *
