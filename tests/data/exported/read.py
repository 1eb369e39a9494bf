"""Checks that real Paddle runs Oarlock's exports of the test cases.

OARLOCK_PYTHON read.py FOLDER    writes them
PADDLE_PYTHON read.py FOLDER     compares their outputs with the eager models'
"""

import sys
from pathlib import Path

import numpy as np
import paddle

sys.path.insert(0, str(Path(__file__).parents[2]))

from exported_cases import CASES, arrays_of, inputs_of, model_of, spec_of

for name in CASES:
    prefix, model = f"{sys.argv[1]}/{name}", model_of(name)
    if hasattr(paddle.version, "oarlock_version"):
        paddle.jit.save(model, prefix, spec_of(name))
        continue
    for x in map(paddle.to_tensor, inputs_of(name)):
        for found, expected in zip(*map(arrays_of, (paddle.jit.load(prefix)(x), model(x)))):
            np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=name)
