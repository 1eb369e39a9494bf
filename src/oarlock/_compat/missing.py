"""Errors for the parts of Paddle's API that Oarlock does not have."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from .forwarding import forwarded, is_forwarded

# Names that load their namespace when they are first used, which keeps `import paddle` quick.
_HOMES = {
    "oarlock.DataParallel": "oarlock.distributed",
    "oarlock.Model": "oarlock.hapi",
    "oarlock.autocast": "oarlock.amp",
    "oarlock.base.core.AmpLevel": "oarlock.amp._tracer",
    "oarlock.base.core.ParallelStrategy": "oarlock.distributed.parallel",
    "oarlock.disable_compat": "oarlock.compat",
    "oarlock.enable_compat": "oarlock.compat",
    "oarlock.enable_static": "oarlock.static",
    "oarlock.framework.enable_static": "oarlock.static",
    "oarlock.explain": "oarlock.jit",
    "oarlock.flops": "oarlock.hapi",
    "oarlock.get_autocast_cpu_dtype": "oarlock.amp",
    "oarlock.get_autocast_dtype": "oarlock.amp",
    "oarlock.get_autocast_gpu_dtype": "oarlock.amp",
    "oarlock.is_autocast_enabled": "oarlock.amp",
    "oarlock.nn.layer.layers.in_declarative_mode": "oarlock.base.dygraph",
    "oarlock.summary": "oarlock.hapi",
    "oarlock.use_compat_guard": "oarlock.compat",
}

# What is left out on purpose, and its names: paths, or last parts in any namespace or class.
_LEFT_OUT = {
    "the layers of Paddle 1, which Paddle 3.3 lacks too": "base.layers fluid.layers",
    "LoD tensors; pad the sequences": """
        LoDTensor create_lod_tensor create_random_int_lodtensor sequence_conv sequence_expand
        sequence_first_step sequence_last_step sequence_pool sequence_softmax""",
    "auto-parallel training": """
        ProcessMesh auto_parallel dtensor_from_fn placements process_mesh reshard shard_dataloader
        shard_layer shard_optimizer shard_tensor sharded_state_dict switch_job_schedule_profiler
        distributed.fleet.auto""",
    "pipeline or expert parallelism": "LocalSharedLayerDesc deep_ep",
    "parameter servers": """
        CountFilterEntry InMemoryDataset ProbabilityEntry QueueDataset ShowClickEntry init_server
        init_worker ps run_server stop_worker DatasetFactory GraphGpuWrapper PSGPU data_generator
        init_coordinator is_coordinator make_fl_strategy save_cache_table distributed.fleet.dataset
        distributed.fleet.load_model distributed.fleet.proto distributed.fleet.save_persistables
        distributed.fleet.shrink EOFException base.core.run_cmd distributed.io incubate.distributed
        distributed.fleet.load_inference_model distributed.fleet.save_inference_model
        distributed.fleet.utils.fs incubate.layers""",
    "remote procedure calls": "distributed.rpc",
    "XPUs and other plug-in devices": """
        block_multihead_attention_xpu default_custom_device_generator default_xpu_generator
        device.xpu get_custom_device_count get_xpu_device_count""",
    "quantising static programs; use paddle.quantization.PTQ": "static.quantization",
    "C++ extensions": "cpp_extension",
}
_REASONS = {name: feature for feature, names in _LEFT_OUT.items() for name in names.split()}


def paddle_name(name: str) -> str:
    """`oarlock.x.y`, as a Paddle program spells it."""
    return ".".join(["paddle", *name.split(".")[1:]])


def _left_out(name: str) -> str | None:
    """The feature that a missing name belongs to, if Oarlock does without that on purpose."""
    return _REASONS.get(name.rpartition(".")[2]) or _REASONS.get(name.partition(".")[2])


def not_built(name: str, certain: bool = False) -> str:
    """The message for a dotted name that is missing. It is `certain` that Paddle has some."""
    name = paddle_name(name)
    if feature := _left_out(name):
        return f"{name} is missing, because Oarlock does not support {feature}."
    if certain:
        return f"Oarlock does not have {name} yet."
    return f"{name} is misspelled, or Oarlock does not have it yet."


def missing_name(name: str, owner: Any, certain: bool = False) -> AttributeError:
    """The error for a dotted name. `oarlock check` reads its `path` and `feature`."""
    error = AttributeError(not_built(name, certain), name=name.rpartition(".")[2], obj=owner)
    vars(error).update(path=paddle_name(name), feature=_left_out(name))
    return error


def explain_missing_names() -> None:
    """Make the public namespaces import their submodules on first use, and say what is missing.

    The error is still an AttributeError.
    """
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "oarlock" and "._" not in name:
            if "__getattr__" not in vars(module):
                _explain(module)
            # Only for a package does `from x import y` ask the import hook, which explains.
            vars(module).setdefault("__path__", [])


def _explain(module: ModuleType) -> None:
    def missing(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        path = f"{module.__name__}.{name}"
        if path in _HOMES and hasattr(sys.modules["oarlock"], _HOMES[path].split(".")[1]):
            found = getattr(import_module(_HOMES[path]), name)
        elif name.isidentifier() and PathFinder.find_spec(path, vars(module).get("__path__", [])):
            found = import_module(path)
        elif is_forwarded(path):
            found = forwarded(path)
        else:
            raise missing_name(path, module)
        explain_missing_names()
        return vars(module).setdefault(name, found)

    vars(module)["__getattr__"] = missing
