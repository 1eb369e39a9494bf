"""Every function that reads or writes by index, mask or range."""

from . import gathering, scattering
from .gathering import *  # noqa: F403
from .scattering import *  # noqa: F403

__all__: list[str] = []
__all__ += gathering.__all__
__all__ += scattering.__all__
