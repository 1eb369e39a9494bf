"""The workloads in PyTorch, with its fast settings (channels-last, fused optimizers).

Modes: eager; static (torch.compile on the loss).
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

import common


def conv_bn(cin, cout, size, stride, groups=1):
    conv = nn.Conv2d(cin, cout, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout))


def classify(channels):
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)]


class Residual(nn.Module):
    def __init__(self, cin, cout, stride):
        super().__init__()
        self.body = nn.Sequential(
            conv_bn(cin, cout, 3, stride), nn.ReLU(), conv_bn(cout, cout, 3, 1)
        )
        self.skip = conv_bn(cin, cout, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(256), nn.LayerNorm(256)
        self.qkv, self.out = nn.Linear(256, 768), nn.Linear(256, 256)
        self.up, self.down = nn.Linear(256, 1024), nn.Linear(1024, 256)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).reshape(-1, 128, 3, 4, 64).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(-1, 128, 256))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(128, 256, 2, batch_first=True), nn.Linear(256, 10)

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
        return torch.optim.SGD(parameters, 0.01, fused=workload == "tiny")
    if workload in ("resnet", "mobile"):
        return torch.optim.SGD(parameters, 0.01, 0.9, fused=True)
    return torch.optim.Adam(parameters, 1e-3, fused=True)


def main(workload, mode, dtype):
    device = {"gpu": "cuda"}.get(common.DEVICE, common.DEVICE)
    torch.backends.cudnn.allow_tf32 = False  # All frameworks use true float32.
    model = MODELS[workload]().to(device)
    for p in model.parameters():
        if p.ndim > 1:
            nn.init.normal_(p, std=0.05)
    data = [[torch.from_numpy(x).to(device) for x in pair] for pair in common.batches(workload)]
    if workload in ("resnet", "mobile"):
        model = model.to(memory_format=torch.channels_last)
        data = [(x.contiguous(memory_format=torch.channels_last), y) for x, y in data]
    optimizer = optimizer_for(workload, model.parameters())

    def residual(x, y):
        x = x.detach().requires_grad_()
        (du,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        (ddu,) = torch.autograd.grad(du.sum(), x, create_graph=True)
        return ((ddu - y) ** 2).mean()

    def cross_entropy(x, y):
        return F.cross_entropy(model(x).float(), y)

    objective = residual if workload == "pinn" else cross_entropy
    if mode == "static":
        objective = torch.compile(objective, dynamic=False)

    def train(x, y):
        if dtype == "float32":
            loss = objective(x, y)
        else:
            with torch.autocast(device, getattr(torch, dtype)):
                loss = objective(x, y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    common.measure(train, data)


if __name__ == "__main__":
    main(*common.arguments())
