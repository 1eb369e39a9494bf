"""The workloads in Paddle's API: the same file runs on PaddlePaddle and on Oarlock.

Modes: eager; static (to_static on the model); step (to_static on the whole training step).
With "xla-" before it, a mode runs through XLA, on the CPU too.
"""

from itertools import pairwise

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

import common


def conv_bn(cin, cout, size, stride, groups=1):
    conv = nn.Conv2D(cin, cout, size, stride, size // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(cout))


def classify(channels):
    return [nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(channels, 10)]


class Residual(nn.Layer):
    def __init__(self, cin, cout, stride):
        super().__init__()
        self.body = nn.Sequential(
            conv_bn(cin, cout, 3, stride), nn.ReLU(), conv_bn(cout, cout, 3, 1)
        )
        self.skip = conv_bn(cin, cout, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x))


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(256), nn.LayerNorm(256)
        self.qkv, self.out = nn.Linear(256, 768), nn.Linear(256, 256)
        self.up, self.down = nn.Linear(256, 1024), nn.Linear(1024, 256)

    def forward(self, x):
        qkv = self.qkv(self.norm1(x)).reshape([-1, 128, 3, 4, 64])
        mixed = F.scaled_dot_product_attention(
            qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], is_causal=True
        )
        x = x + self.out(mixed.reshape([-1, 128, 256]))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(128, 256, num_layers=2), nn.Linear(256, 10)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def resnet():
    layers, cin = [conv_bn(3, 32, 3, 1), nn.ReLU()], 32
    for cout, stride in common.RESNET_STAGES:
        layers.append(Residual(cin, cout, stride))
        cin = cout
    return nn.Sequential(*layers, *classify(cin))


def mobile():
    layers, cin = [conv_bn(3, 16, 3, 2), nn.Hardswish()], 16
    for cout, stride in common.MOBILE_STAGES:
        layers += [
            conv_bn(cin, cin, 3, stride, cin),
            nn.Hardswish(),
            conv_bn(cin, cout, 1, 1),
            nn.Hardswish(),
        ]
        cin = cout
    return nn.Sequential(*layers, *classify(cin))


def dense(sizes, activation):
    layers = [part for a, b in pairwise(sizes) for part in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def gpt():
    blocks = [Block() for _ in range(4)]
    return nn.Sequential(
        nn.Embedding(4096, 256), *blocks, nn.LayerNorm(256), nn.Linear(256, 4096), nn.Flatten(0, 1)
    )


def recsys():
    table = nn.Embedding(common.RECSYS_ROWS, 32, sparse=True)
    return nn.Sequential(table, nn.Flatten(), dense([832, 256, 64, 2], nn.ReLU))


MODELS = {
    "tiny": lambda: dense([10, 20, 5, 10], nn.ReLU),
    "mlp": lambda: dense([784, 512, 512, 10], nn.ReLU),
    "resnet": resnet,
    "mobile": mobile,
    "gpt": gpt,
    "lstm": Recurrent,
    "recsys": recsys,
    "pinn": lambda: dense([1, 64, 64, 64, 1], nn.Tanh),
}


def optimizer_for(workload, parameters):
    if workload in ("tiny", "recsys"):
        return paddle.optimizer.SGD(0.01, parameters=parameters)
    if workload in ("resnet", "mobile"):
        return paddle.optimizer.Momentum(0.01, 0.9, parameters=parameters)
    return paddle.optimizer.Adam(1e-3, parameters=parameters)


def starting_weights(model):
    """Weights that depend on no framework's generator, so that results can be compared."""
    rng = np.random.default_rng(1)
    for p in model.parameters():
        if p.ndim > 1:
            yield p, rng.standard_normal(p.shape, dtype=np.float32) * np.float32(0.05)


def fill(model):
    for p, values in starting_weights(model):
        p.set_value(values)
    for name, p in model.named_parameters():
        if "bias" in name:
            p.set_value(np.zeros(p.shape, np.float32))


def moved(model):
    """Without BLAS, whose threads would go on spinning into the timed steps."""
    changes = (np.subtract(start, p.numpy(), out=start) for p, start in starting_weights(model))
    return [float(np.square(change, out=change).sum() ** 0.5) for change in changes]


def main(workload, mode, dtype):
    if mode.startswith("xla-"):
        paddle.set_device("xla:cpu" if common.DEVICE == "cpu" else common.DEVICE)
        mode = mode.removeprefix("xla-")
    else:
        paddle.set_device("cpu")
    model = MODELS[workload]()
    fill(model)
    optimizer = optimizer_for(workload, model.parameters())

    def residual(x, y):
        (du,) = paddle.grad(model(x), x, create_graph=True)
        (ddu,) = paddle.grad(du, x, create_graph=True)
        return ((ddu - y) ** 2).mean()

    def cross_entropy(x, y):
        return F.cross_entropy(model(x).astype("float32"), y)

    objective = residual if workload == "pinn" else cross_entropy
    if mode == "static":
        model = paddle.jit.to_static(model, full_graph=True)

    def train(x, y):
        if dtype == "float32":
            loss = objective(x, y)
        else:
            with paddle.amp.auto_cast(dtype=dtype):
                loss = objective(x, y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return loss

    if mode == "step":
        train = paddle.jit.to_static(train, full_graph=True)
    data = [
        (paddle.to_tensor(x, stop_gradient=workload != "pinn"), paddle.to_tensor(y))
        for x, y in common.batches(workload)
    ]
    common.measure(lambda x, y: float(train(x, y)), data, lambda: moved(model))


if __name__ == "__main__":
    main(*common.arguments())
