"""Training steps of `paddle.vision`'s models beside torchvision's, at sizes that no kernel likes.

python vision.py PEERS_PYTHON [MODEL ...]

PEERS_PYTHON has torch and torchvision. PyTorch gets the better of its two memory formats.
"""

import statistics
import sys

import numpy as np
from compare import run, show

import common

MODELS = ["resnet50", "mobilenet_v3_small", "shufflenet_v2_x1_0", "densenet121", "squeezenet1_1"]
SHAPES = ["1x3x224x224", "7x3x97x113"]
CLASSES = 10


def paddle_step(name, mode):
    import paddle

    model = getattr(paddle.vision.models, name)(num_classes=CLASSES)
    optimizer = paddle.optimizer.Momentum(1e-4, 0.9, parameters=model.parameters())

    def step(x, y):
        loss = paddle.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return loss

    return paddle.jit.to_static(step, full_graph=True) if mode == "step" else step, paddle.to_tensor


def torch_step(name, mode):
    import torch
    import torchvision

    layout = getattr(torch, mode)
    model = torchvision.models.get_model(name, num_classes=CLASSES).to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9)

    def step(x, y):
        loss = torch.nn.functional.cross_entropy(model(x.contiguous(memory_format=layout)), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step, torch.from_numpy


def measure(name, shape, mode):
    step, tensor = (paddle_step if mode in ("eager", "step") else torch_step)(name, mode)
    rng, sizes = np.random.default_rng(0), list(map(int, shape.split("x")))
    batch = tensor(rng.standard_normal(sizes, "f")), tensor(rng.integers(0, CLASSES, sizes[0]))
    common.measure(lambda x, y: float(step(x, y)), [batch] * 4, seconds=1.0)


def main(peers, *names):
    show("ms per step", ["input", "torch", "oarlock", "oarlock-step", "eager", "step"], [])
    table = []
    for name in names or MODELS:
        for shape in SHAPES:

            def ms(python, mode, case=(name, shape)):
                return run(python, "vision.py", "--measure", *case, mode)["ms"]

            theirs = min(ms(peers, "contiguous_format"), ms(peers, "channels_last"))
            ours = [ms(sys.executable, mode) for mode in ("eager", "step")]
            table.append([theirs / time for time in ours])
            show(name[:14], [shape, *(f"{time:.1f}" for time in (theirs, *ours))], table[-1])
    show("geometric mean", [""] * 4, map(statistics.geometric_mean, zip(*table)))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    measure(*sys.argv[2:]) if sys.argv[1] == "--measure" else main(*sys.argv[1:])
