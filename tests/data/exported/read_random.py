"""Checks that real Paddle runs Oarlock's exports of random models as eager mode did.

OARLOCK_PYTHON tests/random_exports.py 0 500 --keep FOLDER    writes them
PADDLE_PYTHON read_random.py FOLDER                           compares their outputs

Each sample runs in a forked process, since Paddle may crash, so this needs a POSIX system.
"""

import collections
import os
import signal
import sys
from pathlib import Path

import numpy as np
import paddle

OUTCOMES = ["agrees", "differs", "raises"]


def outcome(path, arrays, sample):
    inputs, expected = ([arrays[k] for k in arrays if k.startswith(f"{s}{sample}_")] for s in "xy")
    where = (
        f"{path.stem} {[x.shape for x in inputs]}{' (empties)' * int(arrays['empties'][sample])}"
    )
    try:
        layer = paddle.jit.load(str(path.with_suffix("")))
        layer.eval()
        with paddle.no_grad():
            found = [y.numpy() for y in layer(*map(paddle.to_tensor, inputs))]
    except Exception as error:
        print(where, "raises", " ".join(str(error).split())[-330:], flush=True)
        return 2
    for position, (a, b) in enumerate(zip(found, expected, strict=True)):
        if not a.size and not b.size:  # Paddle gives any empty output as float32 [0].
            continue
        if (a.shape, a.dtype) != (b.shape, b.dtype) or not np.allclose(a, b, 1e-4, 1e-4, True):
            shown = [(x.shape, x.dtype.name, x.ravel()[:6].tolist()) for x in (a, b)]
            print(where, f"differs in output {position}:", *shown, flush=True)
            return 1
    return 0


def forked(*arguments):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(outcome(*arguments))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code not in range(3):
        print(arguments[0].stem, f"crashes in sample {arguments[2]}", flush=True)
    return OUTCOMES[code] if code in range(3) else "crashes"


samples, models = collections.Counter(), collections.Counter()
for path in sorted(Path(sys.argv[1]).glob("*.npz")):
    arrays = dict(np.load(path))
    found = [forked(path, arrays, sample) for sample in range(len(arrays["empties"]))]
    samples.update(each + " with empties" * int(e) for each, e in zip(found, arrays["empties"]))
    models[next((each for each in found if each != "agrees"), "agrees")] += 1
print("Models:", dict(models), "Samples:", dict(sorted(samples.items())))
sys.exit(set(models) != {"agrees"})
