"""Time single features of Oarlock, each against its own baseline.

python features.py [replay] [sparse] [narrow] [loading]
"""

import functools
import sys
import time

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.device.cuda.cuda_graphed_layer import CUDAGraphedLayer
from paddle.vision import transforms as T


def medians(*functions, seconds=2.0):
    """Milliseconds per call. The functions take turns, so a change of clock speed hits them all."""
    times = [[] for _ in functions]
    for function in functions * 6:
        function()
    end = time.perf_counter() + seconds
    while len(times[0]) < 20 or time.perf_counter() < end:
        for function, own in zip(functions, times):
            for _ in range(4):
                start = time.perf_counter()
                function()
                own.append(time.perf_counter() - start)
    return [float(np.median(own)) * 1e3 for own in times]


def replay():
    stack = nn.Sequential(*(nn.Sequential(nn.Linear(32, 32), nn.ReLU()) for _ in range(20)))
    x, optimizer = paddle.randn([8, 32]), paddle.optimizer.SGD(parameters=stack.parameters())

    def passes(layer):
        layer(x).sum().backward()
        optimizer.clear_grad()

    eager, graphed = medians(
        *(functools.partial(passes, f) for f in (stack, CUDAGraphedLayer(stack)))
    )
    print(f"20 layers: eager {eager:.3f} ms, graphed {graphed:.3f} ms, {eager / graphed:.2f}x")


def sparse():
    def stepper(kind, rows):
        table = nn.Embedding(rows, 32, sparse=True)
        optimizer = kind(0.01, parameters=table.parameters())
        rng = np.random.default_rng(0)

        def step():
            paddle.tanh(table(paddle.to_tensor(rng.integers(0, rows, (256, 16))))).sum().backward()
            optimizer.step()
            optimizer.clear_grad()

        return step

    for name in ("SGD", "Adagrad", "Adam", "AdamW"):
        kind = getattr(paddle.optimizer, name)
        kind = functools.partial(kind, lazy_mode=True) if name.startswith("Adam") else kind
        small, large = medians(stepper(kind, 100_000), stepper(kind, 10_000_000))
        print(
            f"{name}: 100,000 rows {small:.2f} ms, 10 million {large:.2f} ms, {large / small:.2f}x"
        )


def narrow():
    convolve = functools.partial(F.conv2d, padding=1)
    for name, function, shapes in [
        ("matmul", paddle.matmul, [(1024, 1024)] * 2),
        ("thin matmul", paddle.matmul, [(4096, 256), (256, 96)]),
        ("convolution", convolve, [(16, 64, 28, 28), (64, 64, 3, 3)]),
        ("attention", F.scaled_dot_product_attention, [(8, 256, 4, 64)] * 3),
    ]:

        def passes(operands, function=function):
            out = function(*operands)
            paddle.grad(out, operands, out.detach())

        dtypes = ("float32", "bfloat16", "float16")
        operands = [[paddle.randn(s).astype(t).requires_grad_() for s in shapes] for t in dtypes]
        wide, *times = medians(*(functools.partial(passes, each) for each in operands))
        speeds = (f"{dtype} {wide / ms:.0%}" for dtype, ms in zip(dtypes[1:], times))
        print(f"{name} with gradients: float32 {wide:.1f} ms; the speed of", ", ".join(speeds))


class Images(paddle.io.Dataset):
    def __init__(self):
        self.image = np.random.default_rng(0).integers(0, 255, (160, 160, 3), np.uint8)
        steps = [T.RandomResizedCrop(64), T.ColorJitter(0.4, 0.4, 0.4), T.Transpose()]
        self.transform = T.Compose([*steps, T.Normalize([127] * 3, [127] * 3)])

    def __len__(self):
        return 32 * 45

    def __getitem__(self, index):
        return self.transform(self.image), index % 10


def loading():
    model = paddle.vision.models.mobilenet_v1(scale=0.5, num_classes=10)
    optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())

    def milliseconds(batches, trains=True):
        times = []
        for x, y in batches:
            if trains:
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
                optimizer.clear_grad()
            times.append(time.perf_counter())
        return (times[-9] - times[-34]) / 25 * 1e3  # The last ones were loaded ahead.

    loader = functools.partial(paddle.io.DataLoader, Images(), batch_size=32)
    step, load = milliseconds(list(loader())), milliseconds(loader(), trains=False)
    ideal = step + load / paddle.get_num_threads()
    times = (f"{n} workers {milliseconds(loader(num_workers=n)):.1f}" for n in (0, 1, 2, 4))
    print(f"step {step:.1f} ms, batch {load:.1f}, shared evenly {ideal:.1f};", ", ".join(times))


if __name__ == "__main__":
    features = {feature.__name__: feature for feature in (replay, sparse, narrow, loading)}
    for name in sys.argv[1:] or features:
        features[name]()
