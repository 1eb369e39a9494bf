"""The settings of a fleet job."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

from .._unsupported import ADVICE
from ._topology import SHORT_NAMES, CommunicateTopology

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
    "sync_param_name": ("embedding", "layer_norm", ".b_"),
    "use_hierarchical_allreduce": False,
    "without_graph_optimization": True,
}
# Features that cannot be switched on, and what to do instead. Each has its `<name>_configs`.
_REFUSED = {
    "amp": "Use paddle.amp.auto_cast.",
    "recompute": "Use fleet.utils.recompute.",
    "gradient_merge": "Accumulate gradients under DataParallel.no_sync.",
    "sharding": "Set sharding_degree in hybrid_configs.",
    "tensor_parallel": "Set mp_degree in hybrid_configs.",
    **dict.fromkeys(["lamb", "lars"], "Choose the optimizer itself."),
    **dict.fromkeys(
        [
            *("adaptive_localsgd", "asp", "auto", "auto_search", "dgc", "elastic"),
            *("fp16_allreduce", "heter_ccl_mode", "localsgd", "pipeline", "qat", "semi_auto"),
        ],
        ADVICE,
    ),
}
_KINDS = {short: kind for kind, short in SHORT_NAMES.items()}
_UNBUILT = {"pp": "pipeline", "sep": "segment", "cp": "context", "ep": "expert"}


def _hybrid_defaults() -> dict[str, Any]:
    """What else programs set in the two namespaces only tunes how messages overlap or fuse."""
    return {
        **{f"{kind}_degree": 1 for kind in _KINDS | _UNBUILT},
        "dp_degree": -1,
        "order": list(_KINDS),
        "mp_configs": SimpleNamespace(need_broadcast_data=True),
        "sharding_configs": SimpleNamespace(split_param=False),
    }


class DistributedStrategy:
    """Settings for `fleet.init`, as attributes. One that cannot be honoured is refused when set."""

    find_unused_parameters: bool
    fuse_grad_size_in_MB: float
    last_comm_group_size_MB: float
    sync_batch_norm: bool
    hybrid_configs: dict[str, Any]
    tensor_parallel_configs: dict[str, Any]

    def __init__(self) -> None:
        vars(self).update(_HONOURED | _HINTS | dict.fromkeys(_REFUSED, False))
        vars(self).update({f"{name}_configs": {} for name in _REFUSED})
        vars(self).update(hybrid_configs=_hybrid_defaults())
        self.tensor_parallel_configs = {"tensor_init_seed": -1}

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise TypeError(f"DistributedStrategy has no setting called {name}.")
        if name in _REFUSED and value:
            raise NotImplementedError(
                f"DistributedStrategy.{name} is not supported. {_REFUSED[name]}"
            )
        if name.endswith("_configs"):
            earlier = vars(self)[name]
            value = earlier | {key: _merged(earlier.get(key), x) for key, x in value.items()}
        vars(self)[name] = value

    def _topology(self, size: int) -> CommunicateTopology:
        """How `size` ranks are divided. Data parallelism takes those that are left over."""
        configs = self.hybrid_configs
        if unknown := [key for key in configs.keys() - _hybrid_defaults() if "degree" in key]:
            raise ValueError(f"fleet.init: hybrid_configs cannot have the key {min(unknown)}.")
        for kind, name in _UNBUILT.items():
            if (degree := configs[f"{kind}_degree"]) > 1:
                raise NotImplementedError(
                    f"fleet.init: {kind}_degree={degree} asks for {name} parallelism, which is not "
                    f"supported. {ADVICE}"
                )
        if configs["sharding_configs"].split_param:
            raise NotImplementedError(
                "fleet.init: split_param is not supported. Each parameter has one owner."
            )
        degrees = {kind: max(configs[f"{kind}_degree"], 1) for kind in _KINDS}
        if degrees["dp"] == 1:
            degrees["dp"] = max(size // math.prod(degrees.values()), 1)
        if math.prod(degrees.values()) != size:
            raise ValueError(
                f"fleet.init: dp_degree is {degrees['dp']}, sharding_degree {degrees['sharding']} "
                f"and mp_degree {degrees['mp']}, but their product must be the {size} ranks."
            )
        order = [kind for kind in dict.fromkeys([*configs["order"], *_KINDS]) if kind in _KINDS]
        return CommunicateTopology([*map(_KINDS.__getitem__, order)], [degrees[k] for k in order])

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={vars(self)[name]}" for name in _HONOURED)
        return f"DistributedStrategy({settings})"


def _merged(earlier: Any, value: Any) -> Any:
    """A dict adds to a namespace. Any other value takes the place of the earlier one."""
    if isinstance(earlier, SimpleNamespace) and isinstance(value, dict):
        return SimpleNamespace(**vars(earlier) | value)
    return value
