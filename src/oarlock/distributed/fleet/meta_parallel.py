"""Tensor parallelism under one roof. Pipeline parallelism is not supported."""

from .._unsupported import refusals
from ._models import ShardingParallel as ShardingParallel
from ._models import TensorParallel as TensorParallel
from ._streams import RNGStatesTracker as RNGStatesTracker
from ._streams import get_rng_state_tracker as get_rng_state_tracker
from ._streams import model_parallel_random_seed as model_parallel_random_seed
from .layers.mpu import ColumnParallelLinear as ColumnParallelLinear
from .layers.mpu import ParallelCrossEntropy as ParallelCrossEntropy
from .layers.mpu import RowParallelLinear as RowParallelLinear
from .layers.mpu import VocabParallelEmbedding as VocabParallelEmbedding

globals().update(
    refusals("pipeline parallelism", "LayerDesc PipelineLayer PipelineParallel SharedLayerDesc")
)
