"""Data-parallel training that survives the loss of a rank, by resuming from its checkpoint.

    python -m paddle.distributed.launch --nproc_per_node 2 --max_restart 3 \\
        examples/resume_training.py --crash-in-epoch 3

The job ends with the same weights whether or not it crashed on the way. On several hosts, the
checkpoint must be on a file system that they share.
"""

import argparse
import os
import signal
import zlib
from pathlib import Path

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn


def spirals(count=1024):
    """Points on three interleaved arms, and the arm of each."""
    rng = np.random.default_rng(0)
    arm, radius = rng.integers(3, size=count), rng.uniform(0.2, 2, count)
    angle = 2 * radius + arm * 2 * np.pi / 3 + rng.normal(0, 0.15, count)
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)
    return list(zip(points.astype("float32"), arm))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--checkpoint", type=Path, default=Path("spirals.pdckpt"))
    parser.add_argument("--crash-in-epoch", type=int, help="kill the last rank there, once")
    options = parser.parse_args()

    dist.init_parallel_env()
    is_first, is_last = dist.get_rank() == 0, dist.get_rank() == dist.get_world_size() - 1
    paddle.seed(0)
    layers = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3)]
    model = paddle.DataParallel(nn.Sequential(*layers))
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    data = spirals()
    sampler = paddle.io.DistributedBatchSampler(data, batch_size=32, shuffle=True)
    loader = paddle.io.DataLoader(data, batch_sampler=sampler)

    done = 0
    if options.checkpoint.exists():
        checkpoint = paddle.load(str(options.checkpoint))
        model.set_state_dict(checkpoint["model"])
        optimizer.set_state_dict(checkpoint["optimizer"])
        done = checkpoint["epoch"]
        print(f"Resuming after epoch {done}")

    crashes = is_last and os.environ.get("OARLOCK_RESTARTS", "0") == "0"
    for epoch in range(done + 1, options.epochs + 1):
        sampler.set_epoch(epoch)
        total = paddle.zeros([])
        for points, arms in loader:
            loss = nn.functional.cross_entropy(model(points), arms)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            total += loss.detach()
            if crashes and epoch == options.crash_in_epoch:
                os.kill(os.getpid(), signal.SIGKILL)
        dist.all_reduce(total, dist.ReduceOp.AVG)
        print(f"Epoch {epoch}: loss {float(total) / len(loader):.4f}")
        if is_first:  # `save` replaces the file in one step, so a crash leaves the last good one.
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            paddle.save({**state, "epoch": epoch}, str(options.checkpoint))

    weights = b"".join(parameter.numpy().tobytes() for parameter in model.parameters())
    print(f"Finished, with a checksum of {zlib.crc32(weights):08x} over the weights")


if __name__ == "__main__":
    main()
