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
from oarlock._formats.messages import ATTRIBUTE_FIELDS, parsed

MODELS = {
    "classifier": (1, 4, 8, 8),
    "recurrent": (2, 5, 8),
    "branch": (3, 6),
    "resizing": (1, 4, 8, 8),
}
OLD_MODELS = MODELS | dict.fromkeys(
    ["branches", "dropped_operators", "going_backwards"], (2, 4, 6, 8)
)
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


def change_inside(parts, kind, change, rng):
    """Change one of some encoded messages."""
    if parts:
        change(message := parsed(kind, parts[position := rng.randrange(len(parts))]))
        parts[position] = message.SerializeToString()


def with_other_fields(data, rng):
    def attribute(message):
        message.kind = rng.choice([message.kind] * 3 + [*ATTRIBUTE_FIELDS])
        number = rng.choice([0, -1, 1, 3, 2**31 - 1, -(2**31)])
        message.int, message.block, message.long, message.bool = *[number] * 3, not message.bool
        message.float, message.text = rng.choice([number, np.inf, np.nan]), rng.choice(names)
        message.ints[:] = message.longs[:] = [number] * rng.randrange(4)

    def slot(message):
        message.variables[:] = rng.sample(names, rng.choice([0, 1, 1, 1, 2]))

    def variable(message):
        message.persists, message.type.kind = rng.random() < 0.2, rng.choice([7, 7, 13, 9])
        message.type.tensor.spec.shape[:] = [rng.choice([-1, 0, 1, 2**40])] * rng.randrange(6)

    def call(message):
        if rng.random() < 0.1:
            message.name = parsed("Call", rng.choice(block.calls)).name
        elif rng.random() < 0.6:
            change_inside(message.attributes, "Attribute", attribute, rng)
        else:
            change_inside(rng.choice([message.inputs, message.outputs]), "Slot", slot, rng)

    program = parsed("Program", data)
    block = parsed("Block", program.blocks[position := rng.randrange(len(program.blocks))])
    names = [b"", b"\xff", *(parsed("Variable", each).name for each in block.variables)]
    for _ in range(rng.randint(1, 3)):
        change_inside(
            *rng.choice(
                [(block.calls, "Call", call)] * 3 + [(block.variables, "Variable", variable)]
            ),
            rng,
        )
    program.blocks[position] = block.SerializeToString()
    return program.SerializeToString()


def attempt(folder, rng):
    is_old = (folder / "classifier.pdmodel").exists()
    name = rng.choice([*(OLD_MODELS if is_old else MODELS)])
    paths = (folder / f"{name}{end}" for end in (".pdmodel" if is_old else ".json", ".pdiparams"))
    inside = with_other_fields if is_old else with_other_values
    files = [path.read_bytes() if path.exists() else b"" for path in paths]
    which, damage = rng.choice([(0, inside)] * 4 + [(0, with_other_bytes), (1, with_other_bytes)])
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
        predictor.run([np.ones(OLD_MODELS[name], "f")])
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
