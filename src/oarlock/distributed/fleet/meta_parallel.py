"""Tensor and pipeline parallelism, which are not supported."""

from .._unsupported import refusals
from ._streams import get_rng_state_tracker as get_rng_state_tracker

globals().update(
    refusals(
        "tensor and pipeline parallelism",
        """ColumnParallelLinear LayerDesc ParallelCrossEntropy PipelineLayer PipelineParallel
        RowParallelLinear SharedLayerDesc TensorParallel VocabParallelEmbedding""",
    )
)
