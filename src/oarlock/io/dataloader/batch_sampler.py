"""For programs that import from `paddle.io.dataloader.batch_sampler`."""

from .._samplers import BatchSampler as BatchSampler
from .._samplers import DistributedBatchSampler as DistributedBatchSampler
