"""What a stage of a toolkit is, and the data and the stages that several toolkits share."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

PROGRAMS = Path(__file__).with_name("programs")
TWO_RANKS = ["-m", "paddle.distributed.launch", "--nproc_per_node", 2]
N = r"(-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))"
COLOURS = [(230, 30, 30), (30, 230, 30), (30, 30, 230), (230, 230, 30), (30, 230, 230)]


class Stage(NamedTuple):
    name: str
    command: list  # In it, @ at the start of a path is the folder of the files to start from.
    read: Any  # A pattern that finds numbers in the output, or a function of folder and output.
    tolerance: float | None = None  # Relative. None: the numbers only have to be finite.
    back: str = ""  # Repeat on Oarlock's files: "own" results, or the "same" as from Paddle's.
    like: str = ""  # Paddle does not run it. Its results for the stage of this name count.


def results(_, log):
    return " ".join(re.findall("^RESULT (.*)", log, re.M)).split()


def serve(prefix, *shape, name="serve"):
    """Runs where the deployment scripts fail, as they do on Paddle 3.3.1."""
    return Stage(name, [PROGRAMS / "serve.py", prefix, *shape], results, 0.002, "same")


def exists(pattern):
    return lambda folder, log: [path.stat().st_size for path in folder.glob(pattern)]


def pictures(data, size, count=16):
    """Noisy images with one coloured box each, and their masks. Returns name, class and box."""
    random, rows = np.random.default_rng(0), []
    for i in range(count):
        kind = i % len(COLOURS)
        w, h = random.integers(size // 3, size // 2, 2).tolist()
        x, y = random.integers(0, size // 2, 2).tolist()
        image = random.integers(90, 150, (size, size, 3), dtype=np.uint8)
        mask = np.zeros((size, size), np.uint8)
        image[y : y + h, x : x + w], mask[y : y + h, x : x + w] = COLOURS[kind], 1 + kind % 2
        Image.fromarray(image).save(data / f"{i}.png")
        Image.fromarray(mask).save(data / f"mask{i}.png")
        rows.append((f"{i}.png", kind, [x, y, w, h]))
    return rows


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path
