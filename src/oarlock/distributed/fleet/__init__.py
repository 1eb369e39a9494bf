"""Fleet, in its collective mode."""

from .. import _unsupported
from . import meta_parallel as meta_parallel
from . import utils as utils
from ._fleet import Fleet as Fleet
from ._fleet import PaddleCloudRoleMaker as PaddleCloudRoleMaker
from ._fleet import UtilBase as UtilBase
from ._optimizer import HybridParallelOptimizer as HybridParallelOptimizer
from ._strategy import DistributedStrategy as DistributedStrategy
from ._topology import CommunicateTopology as CommunicateTopology
from ._topology import HybridCommunicateGroup as HybridCommunicateGroup
from ._topology import ParallelMode as ParallelMode
from .recompute import recompute as recompute
from .recompute import recompute_sequential as recompute_sequential

fleet = Fleet()
init = fleet.init
distributed_model = fleet.distributed_model
distributed_optimizer = fleet.distributed_optimizer
distributed_scaler = fleet.distributed_scaler
get_hybrid_communicate_group = fleet.get_hybrid_communicate_group
rank = worker_index = fleet.worker_index
nranks = world_size = worker_num = fleet.worker_num
local_rank = rank_in_node = fleet.local_rank
is_first_worker = fleet.is_first_worker
is_worker = fleet.is_worker
is_server = fleet.is_server
worker_endpoints = fleet.worker_endpoints
barrier_worker = fleet.barrier_worker
util = fleet.util
all_reduce = util.all_reduce

globals().update(
    _unsupported.refusals(
        "parameter-server training",
        """InMemoryDataset MultiSlotDataGenerator MultiSlotStringDataGenerator QueueDataset Role
        UserDefinedRoleMaker init_server init_worker run_server stop_worker""",
    )
)
