"""The data sets and samplers again, and the default way to collate."""

from .._datasets import (
    ChainDataset,
    ComposeDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from .._samplers import (
    BatchSampler,
    DistributedBatchSampler,
    RandomSampler,
    Sampler,
    SequenceSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from .._worker import get_worker_info
from . import collate as collate

__all__ = [
    "BatchSampler", "ChainDataset", "ComposeDataset", "ConcatDataset", "Dataset",
    "DistributedBatchSampler", "IterableDataset", "RandomSampler", "Sampler", "SequenceSampler",
    "Subset", "SubsetRandomSampler", "TensorDataset", "WeightedRandomSampler",
    "get_worker_info", "random_split",
]  # fmt: skip
