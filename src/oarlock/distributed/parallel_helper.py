"""What libraries ask before they join a job."""

from .collective import is_initialized

_is_parallel_ctx_initialized = _is_data_parallel_mode = is_initialized
