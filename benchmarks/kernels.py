"""Time large float32 products and 3x3 convolutions beside NumPy's OpenBLAS and PyTorch.

    python kernels.py --oarlock PYTHON --peers PYTHON

Each framework runs in a process of its own on all cores. OpenBLAS is tried with each of its
kernels that the CPU can run, and PyTorch's convolution in both layouts; each keeps its best.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np

PRODUCTS = [(1024, 1024, 1024), (2048, 2048, 2048), (4096, 256, 1024), (1000, 3000, 700)]
CONVOLUTIONS = [(32, 64, 56), (32, 128, 28), (16, 256, 14), (8, 96, 45)]  # batch, channels, size
OPENBLAS_KERNELS = ["", "Haswell", "SkylakeX"]


def gigaflops(function, flops):
    function()
    times, end = [], time.perf_counter() + 0.7
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return flops / statistics.median(times) / 1e9


def operations(framework):
    """How to make a tensor, and the framework's convolutions, each with its input's layout."""
    if framework == "numpy":
        return np.asarray, None, []
    if framework == "torch":
        import torch

        layouts = [lambda x: x, lambda x: x.contiguous(memory_format=torch.channels_last)]
        return torch.from_numpy, torch.nn.functional.conv2d, layouts
    import paddle

    # Inside a model, a convolution's input is laid out by the one before it.
    layouts = [lambda x: x.transpose([0, 2, 3, 1]).clone().transpose([0, 3, 1, 2])]
    return paddle.to_tensor, paddle.nn.functional.conv2d, layouts


def measure(framework):
    tensor, conv2d, layouts = operations(framework)
    rng, rates = np.random.default_rng(0), {}

    def random(*shape):
        return tensor(rng.standard_normal(shape, dtype=np.float32))

    for m, k, n in PRODUCTS:
        product = functools.partial(random(m, k).__matmul__, random(k, n))
        rates[f"matmul {m}x{k}x{n}"] = gigaflops(product, 2 * m * k * n)
    for batch, channels, size in CONVOLUTIONS if conv2d else ():
        x, weight = random(batch, channels, size, size), random(channels, channels, 3, 3)
        flops = 2 * batch * size**2 * channels**2 * 9
        rates[f"conv {batch}x{channels}x{size}x{size}"] = max(
            gigaflops(functools.partial(conv2d, layout(x), weight, padding=1), flops)
            for layout in layouts
        )
    print(json.dumps(rates))


def run(python, framework, openblas=""):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    env |= {"OPENBLAS_CORETYPE": openblas} if openblas else {}
    command = [python, __file__, "--measure", framework]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=not openblas)
    return json.loads(done.stdout) if done.returncode == 0 else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oarlock", default=sys.executable)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--rounds", type=int, default=1, help="keep each column's best median")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure)
        return
    runs = {"oarlock": [], "torch": [], "numpy": []}
    for _ in range(options.rounds):
        runs["oarlock"].append(run(options.oarlock, "oarlock"))
        runs["torch"].append(run(options.peers, "torch"))
        runs["numpy"] += [run(options.peers, "numpy", kernel) for kernel in OPENBLAS_KERNELS]
    print(f"{'GFLOP/s':24}{'openblas':>10}{'torch':>10}{'oarlock':>10}{'ratio':>10}")
    for name in runs["oarlock"][0]:
        ours, torch, numpy = (max(rates.get(name, 0) for rates in each) for each in runs.values())
        cells = [f"{rate:.0f}" if rate else "-" for rate in (numpy, torch, ours)]
        cells.append(f"{ours / max(numpy, torch):.0%}")
        print(f"{name:24}" + "".join(f"{cell:>10}" for cell in cells))


if __name__ == "__main__":
    main()
