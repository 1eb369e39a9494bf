"""Small tools that programs use around the framework."""

from . import dlpack, unique_name
from ._checks import require_version, run_check, strtobool, try_import
from ._deprecation import deprecated
from ._structures import *

__all__ = [
    "deprecated", "dlpack", "require_version", "run_check", "strtobool", "try_import",
    "unique_name",
]  # fmt: skip
