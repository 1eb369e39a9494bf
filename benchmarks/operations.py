"""Milliseconds for common operations with their gradients. It runs on Oarlock and on Paddle."""

import statistics
import time

import numpy as np
import paddle
import paddle.nn.functional as F

rng = np.random.default_rng(0)


def real(*shape):
    return paddle.to_tensor(rng.uniform(-1, 1, shape).astype("float32"), stop_gradient=False)


def ids(low, high, *shape, dtype="int64"):
    return paddle.to_tensor(rng.integers(low, high, shape), dtype)


image, table, rows = real(8, 32, 48, 48), real(20_000, 64), ids(0, 20_000, 8192)
lengths = paddle.full([32], 80, "int64"), paddle.full([32], 20, "int64")
OPERATIONS = {
    "nearest": (lambda x: F.interpolate(x, scale_factor=2), image),
    "bilinear": (lambda x: F.interpolate(x, [70, 90], mode="bilinear"), image),
    "zero padding": (lambda x: F.pad(x, [2, 2, 2, 2]), image),
    "reflection": (lambda x: F.pad(x, [2, 2, 2, 2], "reflect"), image),
    "gather": (paddle.gather, table, rows),
    "take_along_axis": (paddle.take_along_axis, table, ids(0, 64, 20_000, 16), 1),
    "scatter": (paddle.scatter, table, rows, real(8192, 64), False),
    "grid_sample": (F.grid_sample, image, real(8, 48, 48, 2)),
    "ctc_loss": (F.ctc_loss, real(80, 32, 500), ids(1, 500, 32, 20, dtype="int32"), *lengths),
}

for name, (function, x, *others) in OPERATIONS.items():
    times = []
    for _ in range(15):
        start = time.perf_counter()
        result = function(x, *others)
        paddle.grad(result, x, result.detach())
        times.append(time.perf_counter() - start)
    print(f"{name:16}{statistics.median(times) * 1e3:8.2f}")
