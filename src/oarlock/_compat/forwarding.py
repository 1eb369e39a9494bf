"""Paddle's inner and former modules, as views of the public namespaces that have their names."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A package, its inner modules, and where their names are. A module that really exists wins.
# None of these may have the name of a function in its package, which importing it would replace.
_INNER = {
    "": {
        "common_ops_import": "base._common_ops",
        "core": "base.core",
        "fluid": "base",
        "paddle": "",
        "pir_utils": "framework._ir_guards",
        "reader": "_reader",
    },
    "base": {
        "initializer": "nn.initializer",
        "layer_helper": "framework",
        "libpaddle": "base.core",
        "param_attr": "base",
        "unique_name": "utils.unique_name",
    },
    "base.dygraph": dict.fromkeys(["base", "container", "layers"], "base.dygraph"),
    "framework": {
        **dict.fromkeys(["dtype", "framework"], ""),
        "core": "base.core",
        "io": "framework",
        "io_utils": "static",
    },
    "distributed.fleet": {
        **dict.fromkeys(["base", "meta_optimizers"], "distributed.fleet"),
        "model": "distributed.fleet.meta_parallel",
    },
    "distributed.fleet.meta_optimizers": {"dygraph_optimizer": "distributed.fleet._optimizer"},
    "distributed.fleet.meta_optimizers.dygraph_optimizer": dict.fromkeys(
        ["dygraph_sharding_optimizer", "hybrid_parallel_optimizer"], "distributed.fleet._optimizer"
    ),
    "distributed.fleet.meta_parallel": {
        "parallel_layers": "distributed.fleet.meta_parallel",
        "sharding": "distributed.sharding",
    },
    "distributed.fleet.meta_parallel.sharding": dict.fromkeys(
        ["group_sharded_optimizer_stage2", "group_sharded_utils"],
        "distributed.sharding.group_sharded",
    ),
    "profiler": {"utils": "profiler"},
    "static": {"io": "static"},
    "static.amp": {"bf16": "static.amp"},
    "distributed.fleet.base": dict.fromkeys(
        ["distributed_strategy", "role_maker", "topology"], "distributed.fleet"
    ),
    "distributed.fleet.layers.mpu": {"random": "distributed.fleet._streams"},
    "distributed.fleet.meta_parallel.parallel_layers": {"random": "distributed.fleet._streams"},
    "quantization.imperative": dict.fromkeys(
        ["ptq", "ptq_config", "ptq_quantizer", "qat"], "quantization"
    ),
    "hapi": {"hub": "hub"},
    "incubate": {"operators": "incubate"},
    "incubate.nn.layer": dict.fromkeys(
        ["fused_dropout_add", "fused_dropout_nd", "fused_linear"], "incubate.nn.layer"
    ),
    "utils": dict.fromkeys(
        ["environments", "install_check", "layers_utils", "lazy_import"], "utils"
    ),
}
_FLATTENED = {
    "audio.backends": "backend init_backend wave_backend",
    "audio.datasets": "dataset esc50 tess",
    "audio.features": "layers",
    "audio.functional": "functional window",
    "distribution": """bernoulli beta binomial categorical cauchy chi2 continuous_bernoulli
        dirichlet distribution exponential exponential_family gamma geometric gumbel independent
        kl laplace lkj_cholesky lognormal multinomial multivariate_normal normal poisson student_t
        transformed_distribution uniform""",
    "geometric": "math message_passing reindex sampling",
    "nn": "clip layer",
    "nn.layer": """activation common container conv distance layers loss norm pooling rnn
        transformer vision""",
    "nn.functional": "activation common conv distance extension input loss norm pooling vision",
    "optimizer": "adadelta adagrad adam adamax adamw lamb momentum optimizer rmsprop sgd",
    "quantization": "base_observer base_quanter config factory imperative ptq qat quantize wrapper",
    "quantization.observers": "abs_max groupwise",
    "quantization.quanters": "abs_max",
    "sparse": "binary creation multiary unary",
    "sparse.nn": "layer",
    "tensor": "attribute creation linalg logic manipulation math ops random search stat",
    "text.datasets": "conll05 imdb imikolov movielens uci_housing wmt14 wmt16",
}


def _home(name: str) -> str | None:
    """Where the names of the module `oarlock.<name>` are, both without that prefix."""
    package, _, last = name.rpartition(".")
    if package.partition(".")[0] == "fluid":
        name = "base" + name.removeprefix("fluid")
        return name if last in ("core", "data_feeder", "dygraph", "framework") else _home(name)
    if last in _FLATTENED.get(package, "").split():
        return {"nn.layer": "nn", "tensor": ""}.get(package, package)
    return _INNER.get(package, {}).get(last)


def is_forwarded(name: str) -> bool:
    return _home(name.removeprefix("oarlock.")) is not None


def forwarded(name: str) -> ModuleType:
    """The module of this dotted name, for which `is_forwarded` holds."""
    if name in sys.modules:
        return sys.modules[name]
    home = import_module(f"oarlock.{_home(name.removeprefix('oarlock.'))}".rstrip("."))

    def look_up(attribute: str) -> Any:
        if is_forwarded(f"{name}.{attribute}"):
            return forwarded(f"{name}.{attribute}")
        if attribute == "__all__":
            return [public for public in vars(home) if not public.startswith("_")]
        if attribute.startswith("__"):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return getattr(home, attribute)

    module = ModuleType(name, home.__doc__)
    spec = ModuleSpec(name, None, is_package=True)
    vars(module).update(__spec__=spec, __path__=[], __getattr__=look_up, __dir__=home.__dir__)
    return sys.modules.setdefault(name, module)
