"""The CPU back end."""

from ..._core.reference import REFERENCE
from ..._core.state import set_default_backend

set_default_backend(REFERENCE)
