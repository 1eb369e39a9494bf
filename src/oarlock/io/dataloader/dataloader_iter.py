"""For programs that ask whether they hold a loader or a pass over one."""

from .._loader import _Epoch

_DataLoaderIterBase = _Epoch
