"""Train a small CNN on Fashion-MNIST. The same file runs on Oarlock and on PaddlePaddle.

On Debian and Ubuntu, `apt install dataset-fashion-mnist` puts the data in the default folder.
"""

import argparse
import functools
import time
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.io import DataLoader
from paddle.vision.datasets import FashionMNIST

BATCH_SIZE = 128


def scale(image):
    return image[np.newaxis] / 255


def load(folder, mode):
    prefix = "train" if mode == "train" else "t10k"
    images = folder / f"{prefix}-images-idx3-ubyte.gz"
    labels = folder / f"{prefix}-labels-idx1-ubyte.gz"
    for path in (images, labels):
        if not path.is_file():
            raise SystemExit(f"{path} is missing. Install dataset-fashion-mnist, or pass --data.")
    # With this back end, images are float32 arrays. It does not need OpenCV.
    dataset = FashionMNIST(str(images), str(labels), mode, scale, download=False, backend="cv2")
    return DataLoader(dataset, batch_size=BATCH_SIZE, shuffle=mode == "train")


def stage(channels_in, channels_out):
    return nn.Sequential(
        nn.Conv2D(channels_in, channels_out, 3, padding=1, bias_attr=False),
        nn.BatchNorm2D(channels_out),
        nn.ReLU(),
        nn.MaxPool2D(2),
    )


def train_epoch(model, batches, optimizer, schedule, casts, scaler):
    """The mean loss."""
    model.train()
    losses = []
    for images, labels in batches:
        with casts():
            logits = model(images)
        loss = F.cross_entropy(logits.astype("float32"), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        schedule.step()
        losses.append(float(loss))
    return np.mean(losses)


@paddle.no_grad()
def accuracy(model, batches):
    model.eval()
    right = sum(int((model(images).argmax(1) == labels[:, 0]).sum()) for images, labels in batches)
    return right / len(batches.dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder of the four idx files (default: %(default)s)",
    )
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--amp", choices=["O1", "O2"], help="the level of mixed precision")
    parser.add_argument("--dtype", choices=["bfloat16", "float16"], default="bfloat16")
    options = parser.parse_args()

    paddle.seed(0)
    np.random.seed(0)  # The loader shuffles with NumPy.
    training, test = load(options.data, "train"), load(options.data, "test")
    model = nn.Sequential(
        stage(1, 16),
        stage(16, 32),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128, bias_attr=False),
        nn.BatchNorm1D(128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
    schedule = paddle.optimizer.lr.OneCycleLR(5e-3, total_steps=options.epochs * len(training))
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
    precision = {"level": options.amp or "O1", "dtype": options.dtype}
    model, optimizer = paddle.amp.decorate(model, optimizer, **precision)
    casts = functools.partial(paddle.amp.auto_cast, bool(options.amp), **precision)
    scaler = paddle.amp.GradScaler(bool(options.amp) and options.dtype == "float16")

    for epoch in range(1, options.epochs + 1):
        start = time.perf_counter()
        loss = train_epoch(model, training, optimizer, schedule, casts, scaler)
        seconds = time.perf_counter() - start
        with casts():
            score = accuracy(model, test)
        print(f"epoch {epoch}: {seconds:.1f} s, loss {loss:.3f}, test accuracy {score:.2%}")


if __name__ == "__main__":
    main()
