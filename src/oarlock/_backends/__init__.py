"""Back ends: each runs the primitives on one kind of device. Importing this sets them to work."""

from .._core.devices import set_manager
from .._core.state import set_default_backend
from . import cpu
from .router import Router

_router = Router(cpu.backend)
set_default_backend(_router)
set_manager(_router)
