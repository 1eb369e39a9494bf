"""For programs that import from `paddle.io.dataloader.worker`."""

from .._worker import WorkerInfo as WorkerInfo
from .._worker import get_worker_info as get_worker_info
