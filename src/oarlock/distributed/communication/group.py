"""Groups of ranks."""

from ..collective import (
    Group,
    _get_global_group,
    destroy_process_group,
    get_backend,
    get_group,
    is_initialized,
)

__all__ = [
    "Group",
    "_get_global_group",
    "destroy_process_group",
    "get_backend",
    "get_group",
    "is_initialized",
]
