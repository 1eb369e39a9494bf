"""The functions on tensors again. As in Paddle, calling this module makes a tensor."""

import sys
from types import ModuleType

from ._ops import conversion as _conversion
from ._ops.arithmetic import *  # noqa: F403
from ._ops.conversion import *  # noqa: F403
from ._ops.creation import *  # noqa: F403
from ._ops.joining import *  # noqa: F403
from ._ops.linalg import *  # noqa: F403
from ._ops.logic import *  # noqa: F403
from ._ops.reductions import *  # noqa: F403
from ._ops.sampling import *  # noqa: F403
from ._ops.search import *  # noqa: F403
from ._ops.selection import *  # noqa: F403
from ._ops.shaping import *  # noqa: F403


class _CallableModule(ModuleType):
    __call__ = staticmethod(_conversion.as_tensor)


sys.modules[__name__].__class__ = _CallableModule
