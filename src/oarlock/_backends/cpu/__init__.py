"""The CPU back end."""

from ..._core.reference import REFERENCE
from ..._core.state import set_default_backend

set_default_backend(REFERENCE)


def get_num_threads() -> int:
    return 1


def set_num_threads(count: int) -> None:
    raise NotImplementedError
