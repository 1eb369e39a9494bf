"""The most memory that a rank has resident while it trains, at each level of sharding. Linux only.

    python -m paddle.distributed.launch --nproc_per_node 4 benchmarks/sharding_memory.py LEVEL

LEVEL is os, os_g, p_g_os, or none for DataParallel. The model is 32 square layers under Adam.
What the process had before it made the model is left out.
"""

import re
import sys
from pathlib import Path

import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.distributed.sharding import group_sharded_parallel

DEPTH, WIDTH = 32, 1024


def mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def train(level, depth, width):
    model = nn.Sequential(*(nn.Linear(width, width, bias_attr=False) for _ in range(depth)))
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    if level == "none":
        model = paddle.DataParallel(model)
    else:
        model, optimizer, _ = group_sharded_parallel(model, optimizer, level, segment_size=0)
    for _ in range(2):
        model(paddle.ones([8, width])).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()


def main(level):
    dist.init_parallel_env()
    train(level, dist.get_world_size(), 128)  # Loads LLVM and the kernels.
    before, peaks = mebibytes("VmRSS"), []
    train(level, DEPTH, WIDTH)
    dist.all_gather_object(peaks, mebibytes("VmHWM") - before)
    size = 4 * DEPTH * WIDTH**2 / 2**20
    print(f"{level} on {len(peaks)} ranks: {max(peaks):.0f} MiB, for a model of {size:.0f} MiB")


if __name__ == "__main__":
    main(sys.argv[1])
