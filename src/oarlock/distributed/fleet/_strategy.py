"""The settings of a fleet job."""

from __future__ import annotations

from typing import Any

from .._unsupported import ONLY_DATA_PARALLEL

_HONOURED = {
    "find_unused_parameters": False,
    "fuse_grad_size_in_MB": 32,
    "last_comm_group_size_MB": 1.0,
    "sync_batch_norm": False,
}
# They tune GPU libraries, static graphs or parameter servers, and change no result here.
_HINTS = {
    "a_sync": True,
    "conv_workspace_size_limit": 512,
    "cudnn_batchnorm_spatial_persistent": False,
    "cudnn_exhaustive_search": False,
    "fuse_all_reduce_ops": True,
    "fuse_grad_merge": False,
    "fuse_grad_size_in_num": 8,
    "hierarchical_allreduce_inter_nranks": 1,
    "nccl_comm_num": 1,
    "sync_nccl_allreduce": True,
    "use_hierarchical_allreduce": False,
    "without_graph_optimization": True,
}
# Features that cannot be switched on, and what to do instead. Each has its `<name>_configs`.
_REFUSED = {
    "amp": "Use paddle.amp.auto_cast.",
    "recompute": "Use fleet.utils.recompute.",
    "gradient_merge": "Accumulate gradients under DataParallel.no_sync.",
    **dict.fromkeys(["lamb", "lars"], "Choose the optimizer itself."),
    **dict.fromkeys(
        [
            *("adaptive_localsgd", "asp", "auto", "auto_search", "dgc", "elastic"),
            *("fp16_allreduce", "heter_ccl_mode", "localsgd", "pipeline", "qat", "semi_auto"),
            *("sharding", "tensor_parallel"),
        ],
        ONLY_DATA_PARALLEL,
    ),
}
_DEGREES = {
    "dp_degree": -1,
    **{f"{kind}_degree": 1 for kind in ("mp", "pp", "sharding", "sep", "ep", "cp")},
}


class DistributedStrategy:
    """Settings for `fleet.init`, as attributes. One that cannot be honoured is refused when set."""

    find_unused_parameters: bool
    fuse_grad_size_in_MB: float
    last_comm_group_size_MB: float
    sync_batch_norm: bool
    hybrid_configs: dict[str, Any]

    def __init__(self) -> None:
        vars(self).update(_HONOURED | _HINTS | dict.fromkeys(_REFUSED, False))
        vars(self).update({f"{name}_configs": {} for name in _REFUSED}, hybrid_configs={**_DEGREES})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise TypeError(f"DistributedStrategy has no setting called {name}.")
        if name in _REFUSED and value:
            raise NotImplementedError(
                f"DistributedStrategy.{name} is not supported. {_REFUSED[name]}"
            )
        vars(self)[name] = vars(self)[name] | value if name.endswith("_configs") else value

    def _check_degrees(self, size: int) -> None:
        for name, degree in self.hybrid_configs.items():
            if name == "dp_degree" and degree not in (-1, 1, size):  # Paddle fills in a 1 too.
                raise ValueError(f"fleet.init: dp_degree is {degree}, but there are {size} ranks.")
            if name != "dp_degree" and name.endswith("_degree") and degree > 1:
                raise NotImplementedError(
                    f"fleet.init: {name}={degree} is not supported. {ONLY_DATA_PARALLEL}"
                )

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={vars(self)[name]}" for name in _HONOURED)
        return f"DistributedStrategy({settings})"
