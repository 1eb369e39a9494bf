"""Small tools that programs use around the framework."""

from . import dlpack, unique_name
from ._checks import run_check, try_import

__all__ = ["dlpack", "run_check", "try_import", "unique_name"]
