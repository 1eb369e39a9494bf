"""Layers, from which neural networks are built."""

from . import functional as functional
from . import initializer as initializer
from . import loss as loss
from . import utils as utils
from ._activation import *
from ._clip import *
from ._common import *
from ._containers import *
from ._conv import *
from ._decoding import *
from ._layer import *
from ._loss import *
from ._many_classes import *
from ._norm import *
from ._padding import *
from ._parameter import Parameter as Parameter
from ._pooling import *
from ._resize import *
from ._rnn import *
from ._spectral import *
from ._sync_norm import *
from ._transformer import *
from .utils import spectral_norm as spectral_norm
