"""Milliseconds that a predictor spends on planning each new input size.

    python planning.py MODEL_PREFIX 1,3,48,160:800:8 [DTYPE]

An axis is a size or a range. The first request makes the plan for open sizes, and is shown apart.
"""

import itertools
import random
import statistics
import sys
import time

import numpy as np
from paddle import inference

from oarlock._exchange.pieces import Piece

prefix, axes, dtype = [*sys.argv[1:], "float32"][:3]
choices = [[*map(int, axis.split(":"))] for axis in axes.split(",")]
shapes = list(itertools.product(*(range(*each) if each[1:] else each for each in choices)))
times, plan = [], Piece._compile


def timed(*args):
    start = time.perf_counter()
    executable = plan(*args)
    times.append((time.perf_counter() - start) * 1e3)
    return executable


Piece._compile = timed
predictor = inference.create_predictor(inference.Config(f"{prefix}.json", f"{prefix}.pdiparams"))
for shape in random.Random(0).sample(shapes, 40):
    predictor.run([np.ones(shape, dtype)])
first, *rest = times
median, mean = statistics.median(rest), statistics.mean(rest)
print(f"first {first:.0f}, then median {median:.2f}, mean {mean:.2f}, most {max(rest):.2f}")
