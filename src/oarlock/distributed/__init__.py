"""Training on several ranks, over MPI. MPI is loaded when a job of several is joined."""

from . import _unsupported, collective
from . import checkpoint as checkpoint
from . import communication as communication
from . import fleet as fleet
from . import sharding as sharding
from ._collectives import *
from ._objects import *
from ._placements import *
from ._spawn import *
from .checkpoint import *
from .collective import *
from .communication import stream as stream
from .fleet._topology import ParallelMode as ParallelMode
from .fleet.layers.mpu import mp_ops as _mp_ops
from .parallel import *

# Libraries look for them there too.
vars(collective).update({name: getattr(_mp_ops, name) for name in _mp_ops.__all__})


def get_mesh() -> None:
    """The process mesh of automatic parallelism. There never is one."""


def in_auto_parallel_align_mode() -> bool:
    """Whether results are being compared with those of automatic parallelism. They never are."""
    return False


globals().update(
    _unsupported.refusals(
        "automatic parallelism",
        """ColWiseParallel DistAttr DistModel LocalLayer PrepareLayerInput
        PrepareLayerOutput ProcessMesh ReduceType RowWiseParallel SequenceParallelBegin
        SequenceParallelDisable SequenceParallelEnable SequenceParallelEnd ShardingStage1
        ShardingStage2 ShardingStage3 SplitPoint Strategy dtensor_from_fn local_map parallelize
        reshard set_mesh shard_dataloader shard_layer shard_optimizer shard_scaler shard_tensor
        to_distributed to_static unshard_dtensor""",
    ),
    **_unsupported.refusals("distributed static programs", "split"),
    **_unsupported.refusals(
        "parameter-server training",
        "CountFilterEntry InMemoryDataset ProbabilityEntry QueueDataset ShowClickEntry",
    ),
)
