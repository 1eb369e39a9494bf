"""Which model to serve, and how."""

from __future__ import annotations

import copy
import enum
import os
from collections.abc import Collection
from typing import Any, NoReturn

from .._core.devices import HOST
from .._exchange.models import files_at, files_in
from .._ops.arguments import as_int
from .._ops.places import as_device
from ..utils._unsupported import refusals
from ._passes import PassBuilder

__all__ = ["Config", "PlaceType", "PrecisionType", "XpuConfig", "convert_to_mixed_precision"]

XpuConfig = refusals("serving on XPUs", "XpuConfig")["XpuConfig"]

# Switches of Paddle's own engine. Each is remembered, for the question that goes with it.
_SWITCHES = {
    "enable_memory_optim": "memory_optim_enabled",
    "enable_new_executor": "new_executor_enabled",
    "enable_new_ir": "new_ir_enabled",
    "switch_ir_optim": "ir_optim",
    "switch_specify_input_names": "specify_input_name",
    "switch_use_feed_fetch_ops": "use_feed_fetch_ops_enabled",
}
_HINTS = """delete_pass disable_cinn disable_mkldnn_fc_passes disable_onednn_fc_passes
    enable_cinn enable_custom_passes enable_profile enable_save_optim_model
    exp_disable_mixed_precision_ops set_mkldnn_cache_capacity set_mkldnn_op
    set_onednn_cache_capacity set_onednn_op set_optim_cache_dir set_optimization_level
    switch_ir_debug use_optimized_model disable_onnxruntime exp_disable_tensorrt_dynamic_shape_ops
    exp_disable_tensorrt_ops exp_disable_tensorrt_subgraph exp_enable_mixed_precision_ops
    exp_enable_use_cutlass exp_sparse_conv_using_buffer"""
_REFUSED = {
    "other devices or engines": """collect_shape_range_info enable_ipu
        enable_onnxruntime enable_openvino_engine enable_tensorrt_engine
        enable_tuned_tensorrt_dynamic_shape enable_xpu set_trt_dynamic_shape_info
        enable_ort_optimization enable_tensorrt_dla enable_tensorrt_explicit_quantization
        enable_tensorrt_inspector enable_tensorrt_memory_optim enable_tensorrt_varseqlen
        exp_specify_tensorrt_subgraph_precision load_ipu_config mark_trt_engine_outputs
        set_ipu_config set_ipu_custom_info set_tensorrt_optimization_level set_xpu_config
        to_native_config xpu_config set_xpu_device_id""",
    "inputs and outputs in a lower precision": "enable_low_precision_io",
    "choosing the operators that run in bfloat16": "set_bfloat16_op",
}


class PrecisionType(enum.Enum):
    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


_OFF = """onnxruntime_enabled openvino_engine_enabled shape_range_info_collected
    tensorrt_dla_enabled tensorrt_dynamic_shape_enabled tensorrt_engine_enabled
    tensorrt_explicit_quantization_enabled tensorrt_inspector_enabled tensorrt_varseqlen_enabled
    trt_allow_build_at_runtime tuned_tensorrt_dynamic_shape use_xpu"""
# Questions about what cannot be switched on, with the answers that Paddle gives while it is off.
_ANSWERS = dict.fromkeys(_OFF.split(), False) | {
    "fraction_of_gpu_memory_for_pool": 0.0,
    "shape_range_info_path": "",
    "tensorrt_optimization_level": 3,
    "tensorrt_precision_mode": PrecisionType.Float32,
    "xpu_device_id": 0,
}


class PlaceType(enum.Enum):
    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


class Config:
    """`Config(program_file, weights_file)`, `Config(folder, prefix)`, `Config(folder)` or a copy.

    Without `set_cpu_math_library_num_threads`, a predictor uses `paddle.get_num_threads()` threads.
    """

    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, *model: Any) -> None:
        self._sources: tuple[str | bytes, str | bytes] | None = None
        self._folder, self._threads = "", 0
        self._switches = dict.fromkeys(_SWITCHES.values(), False) | {"ir_optim": True}
        self._passes, self._pool_size = PassBuilder(), 100
        self._uses_onednn, self._is_quiet, self._device = True, False, HOST
        self._uses_bfloat16 = self._uses_int8 = False
        if len(model) == 1 and isinstance(model[0], Config):
            vars(self).update(vars(model[0]), _switches=dict(model[0]._switches))
            self._passes = copy.deepcopy(self._passes)
        elif model:
            self.set_model(*model)

    def set_model(self, first: Any, second: Any = None, /) -> None:
        first = os.fspath(first)
        if second is not None and not os.path.isdir(first):
            self._sources, self._folder = (first, os.fspath(second)), ""
            return
        found = files_at(os.path.join(first, os.fspath(second))) if second else files_in(first)
        if found is None:
            raise ValueError(f"Config: {first} must be a folder with one exported model in it.")
        self._sources, self._folder = found, first

    def set_prog_file(self, path: str) -> None:
        self._sources = os.fspath(path), self.params_file()

    def set_params_file(self, path: str) -> None:
        self._sources = self.prog_file(), os.fspath(path)

    def set_model_buffer(
        self, program: Any, program_size: int, params: Any, params_size: int
    ) -> None:
        """The contents of the two files."""
        text = program.encode() if isinstance(program, str) else bytes(program)
        self._sources = text[:program_size], bytes(params)[:params_size]

    def model_from_memory(self) -> bool:
        return self._sources is not None and isinstance(self._sources[0], bytes)

    def model_dir(self) -> str:
        return self._folder

    def prog_file(self) -> Any:
        return self._sources[0] if self._sources else ""

    def params_file(self) -> Any:
        return self._sources[1] if self._sources else ""

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        if as_int("set_cpu_math_library_num_threads", count) < 1:
            raise ValueError(f"A predictor needs at least one thread, but got {count}.")
        self._threads = int(count)

    def cpu_math_library_num_threads(self) -> int:
        """The count that was set, or else 0."""
        return self._threads

    def enable_onednn(self) -> None:
        self._uses_onednn = True

    def disable_onednn(self) -> None:
        self._uses_onednn = False

    def onednn_enabled(self) -> bool:
        return self._uses_onednn

    enable_mkldnn, disable_mkldnn, mkldnn_enabled = enable_onednn, disable_onednn, onednn_enabled

    def enable_onednn_bfloat16(self) -> None:
        """Products take bfloat16 operands, if the CPU has an instruction for them."""
        self._uses_bfloat16 = True

    def onednn_bfloat16_enabled(self) -> bool:
        return self._uses_bfloat16

    def enable_onednn_int8(self, op_list: Collection[str] = ()) -> None:
        """A quantised model runs on integers with or without this. `op_list` is a hint."""
        self._uses_int8 = True

    def onednn_int8_enabled(self) -> bool:
        return self._uses_int8

    enable_mkldnn_bfloat16, mkldnn_bfloat16_enabled = (
        enable_onednn_bfloat16,
        onednn_bfloat16_enabled,
    )
    enable_mkldnn_int8, mkldnn_int8_enabled = enable_onednn_int8, onednn_int8_enabled

    def pass_builder(self) -> PassBuilder:
        return self._passes

    def disable_glog_info(self) -> None:
        self._is_quiet = True

    def glog_info_disabled(self) -> bool:
        return self._is_quiet

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int = 0,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Run on a GPU. The size of the pool is a hint."""
        self.enable_custom_device("gpu", device_id, precision_mode)
        self._pool_size = memory_pool_init_size_mb

    def memory_pool_init_size_mb(self) -> int:
        return self._pool_size

    def enable_custom_device(
        self,
        device_type: str,
        device_id: int = 0,
        precision: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Run on a device of the type "gpu", "tpu" or "xla"."""
        if precision is not PrecisionType.Float32:
            raise NotImplementedError("Oarlock's predictor keeps to the precision of the model.")
        self._device = as_device("Config", f"{device_type}:{device_id}")

    def disable_gpu(self) -> None:
        self._device = HOST

    def use_gpu(self) -> bool:
        return self._device.kind == "gpu"

    def gpu_device_id(self) -> int:
        return self._device.number

    def summary(self) -> str:
        model = "in memory" if self.model_from_memory() else self.prog_file()
        threads = self._threads or "as the process"
        return f"model: {model}\ndevice: {self._device}\nthreads: {threads}"


def convert_to_mixed_precision(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        "convert_to_mixed_precision: Oarlock does not rewrite a model's files in another precision."
    )


def _add_answer(name: str, answer: Any) -> None:
    setattr(Config, name, lambda self: answer)


def _add_switch(setter: str, getter: str) -> None:
    def set_(self: Config, x: bool = True) -> None:
        self._switches[getter] = bool(x)

    setattr(Config, setter, set_)
    setattr(Config, getter, lambda self: self._switches[getter])


def _add_refusal(name: str, feature: str) -> None:
    def refuse(self: Config, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name}: Oarlock's predictor does not support {feature}.")

    setattr(Config, name, refuse)


for _names in _SWITCHES.items():
    _add_switch(*_names)
for _name, _answer in _ANSWERS.items():
    _add_answer(_name, _answer)
for _name in _HINTS.split():
    setattr(Config, _name, lambda self, *args, **kwargs: None)
for _feature, _refused in _REFUSED.items():
    for _name in _refused.split():
        _add_refusal(_name, _feature)
