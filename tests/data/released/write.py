"""Writes what a release of Oarlock stores, which every later one must open: `write.py FOLDER`.

Run it with that release, once. The folder is named for its commit, and never written again.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

X = np.linspace(-1, 2, 48, dtype="float32").reshape(4, 3, 2, 2) ** 3
Y = np.array([[0], [1], [1], [0]], "int64")
VALUES = np.arange(6).reshape(2, 3)
DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64", "float8_e4m3fn", "float8_e5m2"),
    *("float16", "bfloat16", "float32", "float64", "complex64"),
]


def build(dropout=0.25):
    layers = [
        nn.Conv2D(3, 4, 1, bias_attr=False),
        nn.BatchNorm2D(4),
        nn.Tanh(),
        nn.Dropout(dropout),
    ]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(4, 2))
    scheduler = paddle.optimizer.lr.StepDecay(0.1, step_size=2, gamma=0.5)
    return network, paddle.optimizer.AdamW(scheduler, parameters=network.parameters()), scheduler


def train(network, optimizer, scheduler, steps):
    for _ in range(steps):
        nn.functional.cross_entropy(network(paddle.to_tensor(X)), paddle.to_tensor(Y)).backward()
        optimizer.step()
        optimizer.clear_grad()
        scheduler.step()


def prepared():
    """It scales its loss, but computes in float32, so that every machine takes the same steps."""
    network, optimizer, _ = build(dropout=0)
    model = paddle.Model(network)
    scaling = {"init_loss_scaling": 8.0, "incr_every_n_steps": 2}
    exact = {"custom_black_list": ["conv2d", "matmul", "matmul_v2", "linear"]}
    model.prepare(optimizer, nn.CrossEntropyLoss(), amp_configs=scaling | exact)
    return model


def main(folder):
    def record(name, state):
        """The expected values are in NumPy's format, so no reader under test is trusted."""
        tensors = {key: x for key, x in state.items() if isinstance(x, paddle.Tensor)}
        expected.update({f"{name}/{key}": x.numpy() for key, x in tensors.items()})

    expected = {}
    paddle.seed(0)
    network, optimizer, _ = run = build()
    train(*run, 3)
    states = {"model": network.state_dict(), "optimizer": optimizer.state_dict()}
    paddle.save(states["model"], folder / "step3.pdparams")
    paddle.save(states["optimizer"], folder / "step3.pdopt", protocol=2)
    extras = {"random": paddle.get_rng_state(), "step": 3, "dtype": paddle.bfloat16}
    paddle.save(states | extras, folder / "step3.pd")
    record("step3.pdparams", states["model"])
    record("step3.pdopt", states["optimizer"])
    train(*run, 2)
    record("step5", network.state_dict())

    spec = paddle.static.InputSpec([None, 3, None, None], "float32", "image")
    paddle.jit.save(network, folder / "exported", [spec])
    network.eval()
    images = {"whole": X, "part": X[:3, :, :1]}
    record("outputs", {key: network(paddle.to_tensor(x)) for key, x in images.items()})

    model = prepared()
    for _ in range(3):
        model.train_batch([X], [Y])
    model.save(folder / "fitted")
    model.train_batch([X], [Y])
    record("fitted", model.network.state_dict())

    typed = {dtype: paddle.to_tensor(VALUES, "float32").astype(dtype) for dtype in DTYPES}
    paddle.save(typed, folder / "dtypes.pdparams")
    paddle.save(typed, folder / "dtypes.safetensors", safetensors=True)
    paddle.save(typed["bfloat16"], folder / "binary.pd", use_binary_format=True)
    np.savez_compressed(folder / "expected.npz", **expected)


if __name__ == "__main__":
    main(Path(__file__).parent / sys.argv[1])
