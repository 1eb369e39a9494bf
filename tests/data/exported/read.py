"""Checks that real Paddle runs Oarlock's exports of the test cases.

OARLOCK_PYTHON read.py FOLDER    writes them
PADDLE_PYTHON read.py FOLDER     compares their outputs with the eager models'

With FLAGS_enable_pir_api=0 for both, they are `.pdmodel` programs, which Paddle 2.6 can read too.
"""

import contextlib
import sys
from pathlib import Path

import numpy as np
import paddle

sys.path.insert(0, str(Path(__file__).parents[2]))

import exported_calls as calls
import old_format_cases
from exported_cases import CASES, arrays_of, inputs_of, model_of, spec_of

WRITES = hasattr(paddle.version, "oarlock_version")

for name in CASES:
    prefix, model = f"{sys.argv[1]}/{name}", model_of(name)
    if WRITES:
        paddle.jit.save(model, prefix, spec_of(name))
        continue
    for x in map(paddle.to_tensor, inputs_of(name)):
        for found, expected in zip(*map(arrays_of, (paddle.jit.load(prefix)(x), model(x)))):
            np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=name)

# Paddle's eager mode refuses some of these calls, so they are compared with Oarlock's results.
# Empty inputs are left out, for many of Paddle's kernels fail on them.
for name, function in (calls.CASES | old_format_cases.CASES | calls.RANDOM).items():
    prefix = f"{sys.argv[1]}/call_{name}"
    if WRITES:
        try:
            paddle.jit.save(function, prefix, calls.spec_of(function))
        except NotImplementedError as error:
            assert ".pdmodel" in str(error), error
            continue
    for sizes in filter(all, calls.SIZES):
        inputs = map(paddle.to_tensor, calls.inputs_of(function, sizes))
        record = Path(f"{prefix}_{sizes[0]}_{sizes[1]}.npz")
        if WRITES:
            with contextlib.suppress(ValueError, IndexError):
                np.savez(record, *calls.arrays_of(function(*inputs)))
        elif record.exists():
            results = calls.arrays_of(paddle.jit.load(prefix)(*inputs))
            for found, expected in zip(results, np.load(record).values(), strict=True):
                assert (found.shape, found.dtype) == (expected.shape, expected.dtype), name
                if name not in calls.RANDOM:
                    np.testing.assert_allclose(found, expected, 5e-4, 5e-4, err_msg=name)
