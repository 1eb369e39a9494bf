"""Every function that changes a tensor's shape or the order of its elements."""

from . import broadcasting, permuting, reshaping
from .broadcasting import *  # noqa: F403
from .permuting import *  # noqa: F403
from .reshaping import *  # noqa: F403

__all__: list[str] = []
__all__ += broadcasting.__all__
__all__ += permuting.__all__
__all__ += reshaping.__all__
