"""Damages exported models, then loads and runs them, under a cap on memory.

python fuzz.py FOLDER COUNT
"""

import collections
import contextlib
import json
import random
import sys
import time
from pathlib import Path

import numpy as np

from oarlock import inference

MODELS = {
    "classifier": (1, 4, 8, 8),
    "recurrent": (2, 5, 8),
    "branch": (3, 6),
    "resizing": (1, 4, 8, 8),
}
ODD = [0, -1, 1, 3, 2**31, 2**70, 1e300, "", "x", None, True, [], [[]], {}, [2**40, 2**40]]
CLEAR_ERRORS = (ValueError, IndexError, MemoryError, NotImplementedError, TypeError)


def places(node):
    for key in (
        range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ()
    ):
        yield node, key
        yield from places(node[key])


def with_other_bytes(data, rng):
    data = bytearray(data[: rng.choice([len(data), rng.randrange(len(data) + 1)])])
    for _ in range(rng.randint(1, 3) if data else 0):
        data[rng.randrange(min(len(data), rng.choice([40, len(data)])))] = rng.randrange(256)
    return bytes(data)


def with_other_values(text, rng):
    document = json.loads(text)
    for node, key in rng.sample([*places(document)], rng.randint(1, 3)):
        node[key] = rng.choice(ODD)
    return json.dumps(document).encode()


def attempt(folder, rng):
    name = rng.choice([*MODELS])
    paths = (folder / f"{name}{suffix}" for suffix in (".json", ".pdiparams"))
    files = [path.read_bytes() if path.exists() else b"" for path in paths]
    which, damage = rng.choice(
        [(0, with_other_values)] * 4 + [(0, with_other_bytes), (1, with_other_bytes)]
    )
    files[which] = damage(files[which], rng)
    config, start = inference.Config(), time.process_time()
    config.set_model_buffer(files[0], len(files[0]), files[1], len(files[1]))
    try:
        predictor = inference.create_predictor(config)
    except (ValueError, NotImplementedError) as error:
        assert "in memory" in str(error), error
        return "refused"
    finally:
        assert time.process_time() - start < 10
    with contextlib.suppress(*CLEAR_ERRORS):
        predictor.run([np.ones(MODELS[name], "f")])
        return "ran"
    return "failed to run"


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    seeds = range(int(sys.argv[2]))
    outcomes = collections.Counter(attempt(Path(sys.argv[1]), random.Random(n)) for n in seeds)
    print(dict(outcomes))
    assert len(outcomes) == 3
