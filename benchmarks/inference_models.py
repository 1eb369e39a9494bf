"""Exports networks with random weights, with whichever `paddle` the interpreter has.

    python benchmarks/inference_models.py FOLDER [--paddlex UNPACKED_WHEEL] MODEL ...

A model is a name from `paddle.vision.models`, `transformer`, `lstm`, or one of the PP-OCRv5
networks `mobile_det`, `mobile_rec`, `server_det` and `server_rec`, which the paddlex wheel defines.
Beside each model, an `.npz` file holds inputs of two sizes and eager mode's outputs for them.
"""

import argparse
import importlib
import sys
import types
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec

# Kernel, inputs, outputs, stride and squeeze-excitation. Text lines shrink mostly in height.
RECOGNITION_BLOCKS = [
    [[3, 16, 32, 1, False]],
    [[3, 32, 64, 1, False], [3, 64, 64, 1, False]],
    [[3, 64, 128, (2, 1), False], [3, 128, 128, 1, False]],
    [[3, 128, 256, (1, 2), False], *[[5, 256, 256, 1, False]] * 4],
    [
        [5, 256, 512, (2, 1), True],
        [5, 512, 512, 1, True],
        [5, 512, 512, (2, 1), False],
        [5, 512, 512, 1, False],
    ],
]


def open_paddlex(folder):
    """Make its network definitions importable. None of its `__init__` files runs."""

    class Settings:
        def __init__(self, **settings):
            vars(self).update(settings)

    class Model(nn.Layer):
        def __init__(self, config):
            super().__init__()

    for path in Path(folder, "paddlex").rglob("__init__.py"):
        name = ".".join(path.parent.relative_to(folder).parts)
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(path.parent)]
    vars(sys.modules["paddlex.inference.models.common.transformers.transformers"]).update(
        PretrainedConfig=Settings,
        PretrainedModel=Model,
        BatchNormHFStateDictMixin=type("_", (), {}),
    )
    sys.modules["paddlex.inference.utils.benchmark"] = types.SimpleNamespace(
        add_inference_operations=lambda *_: None,
        benchmark=types.SimpleNamespace(timeit_with_options=lambda **_: lambda function: function),
    )


def ocr(name):
    size, task = name.split("_")
    package = "text_detection" if task == "det" else "text_recognition"
    module = importlib.import_module(f"paddlex.inference.models.{package}.modeling.pp_ocrv5_{name}")
    cls = getattr(module, f"PPOCRV5{size.title()}{task.title()}")
    backbone = {"scale": 0.95, "divisor": 16, "block_configs": RECOGNITION_BLOCKS}
    net = cls(cls.config_class(**{"backbone_config": backbone} if name == "mobile_rec" else {}))
    if task == "det":
        return nn.Sequential(net.model, net.head), [(1, 3, 96, 128), (2, 3, 64, 160)]
    return nn.Sequential(net.model, net.head), [(1, 3, 48, 320), (2, 3, 48, 104)]


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(100, 64)
        self.body = nn.Transformer(64, 4, 2, 2, 128, activation="gelu")
        self.head = nn.Linear(64, 100)

    def forward(self, tokens):
        x, length = self.words(tokens), paddle.shape(tokens)[1]
        mask = paddle.triu(paddle.full([length, length], -1e9), 1)
        return self.head(self.body(x, x, tgt_mask=mask))


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(100, 32, padding_idx=0)
        self.lstm = nn.LSTM(32, 48, num_layers=2, direction="bidirect")
        self.head = nn.Linear(96, 10)

    def forward(self, tokens):
        outputs, (hidden, _) = self.lstm(self.words(tokens))
        return self.head(outputs), hidden


def build(name):
    """The network, and the shapes of two inputs. A size in which they differ stays open."""
    if name.endswith(("_det", "_rec")):
        return ocr(name)
    if name in ("transformer", "lstm"):
        return Translator() if name == "transformer" else Tagger(), [(2, 7), (3, 12)]
    shape = {"LeNet": (1, 28, 28), "inception_v3": (3, 299, 299)}.get(name, (3, 224, 224))
    return getattr(paddle.vision.models, name)(), [(1, *shape), (2, *shape)]


def randomize(net, example, rng):
    """Give the norms weights of their own, and statistics that keep the signal alive."""
    norms = [layer for layer in net.sublayers() if "BatchNorm" in type(layer).__name__]
    for layer in norms:
        layer.weight.set_value(rng.uniform(0.5, 1, layer.weight.shape).astype("float32"))
        layer.bias.set_value(rng.uniform(0, 0.5, layer.bias.shape).astype("float32"))
        layer._momentum = 0.0
    with paddle.no_grad():
        net(example)
    net.eval()


def export(name, folder):
    paddle.seed(0)
    rng = np.random.default_rng(0)
    net, shapes = build(name)
    inputs = [
        rng.standard_normal(shape, "float32") if len(shape) > 2 else rng.integers(0, 100, shape)
        for shape in shapes
    ]
    randomize(net, paddle.to_tensor(inputs[1]), rng)
    arrays = {}
    for case, x in enumerate(inputs):
        with paddle.no_grad():
            outputs = net(paddle.to_tensor(x))
        arrays[f"x{case}"] = x
        for i, y in enumerate(outputs if isinstance(outputs, (list, tuple)) else [outputs]):
            arrays[f"y{case}_{i}"] = y.numpy()
    shape = [a if a == b else None for a, b in zip(*shapes)]
    paddle.jit.save(net, str(folder / name), [InputSpec(shape, inputs[0].dtype.name, "x")])
    np.savez(folder / f"{name}.npz", **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--paddlex", help="the folder into which the paddlex wheel was unpacked")
    arguments = parser.parse_args()
    if arguments.paddlex:
        open_paddlex(arguments.paddlex)
    for model in arguments.models:
        export(model, arguments.folder)
        print(model, flush=True)
