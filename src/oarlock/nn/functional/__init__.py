"""The operations of neural networks, as functions without state."""

from ..._ops import operators as _operators
from ..._ops.distances import pdist as pdist
from ..._ops.patterns import diag_embed as diag_embed
from ._activation import *
from ._alignment import *
from ._attention import *
from ._classification import *
from ._common import *
from ._conv import *
from ._dropout import *
from ._grid import *
from ._loss import *
from ._many_classes import *
from ._margins import *
from ._norm import *
from ._padding import *
from ._patches import *
from ._pooling import *
from ._resize import *
from ._shuffle import *
from .flash_attention import flash_attn_qkvpacked as flash_attn_qkvpacked
from .flash_attention import flash_attn_varlen_qkvpacked as flash_attn_varlen_qkvpacked
from .flash_attention import flashmask_attention as flashmask_attention
from .flash_attention import sdp_kernel as sdp_kernel

_operators.make_operators(__name__)
