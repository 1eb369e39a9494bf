"""A predictor's memory over many requests of random widths, from four threads. Linux only.

python soak.py MODEL_PREFIX [REQUESTS]

The model takes `[1, 3, 48, width]`, as text recognisers do.
"""

import itertools
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from paddle import inference

prefix, count = sys.argv[1], int([*sys.argv[2:], 10_000][0])
first = inference.create_predictor(inference.Config(f"{prefix}.json", f"{prefix}.pdiparams"))
page = np.random.default_rng(0).standard_normal((1, 3, 48, 800), "f")
own, numbers, sums = threading.local(), itertools.count(1), {}


def serve(width):
    own.predictor = getattr(own, "predictor", None) or first.clone()
    total = own.predictor.run([page[..., :width]])[0].numpy()[..., :64].sum(dtype=float)
    assert sums.setdefault(width, total) == total, "a result depends on other requests"
    if (number := next(numbers)) % (count // 10) == 0:
        resident = Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]
        print(f"{number:6} requests {int(resident) / 1024:6.0f} MB", flush=True)


with ThreadPoolExecutor(4) as pool:
    for _ in pool.map(serve, random.Random(0).choices(range(32, 801), k=count)):
        pass
