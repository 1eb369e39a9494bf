"""Tensor and pipeline parallelism, which are not supported."""

from .._unsupported import refusals

globals().update(
    refusals(
        "tensor and pipeline parallelism",
        """ColumnParallelLinear LayerDesc ParallelCrossEntropy PipelineLayer PipelineParallel
        RowParallelLinear SharedLayerDesc TensorParallel VocabParallelEmbedding
        get_rng_state_tracker""",
    )
)
