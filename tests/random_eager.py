"""Random eager programs, with and without all that eager mode remembers. No bit may differ.

They change size, write in place, and have hooks and a `PyLayer`. A call is recalled, a plan is
bound from a template, and now and then a backward pass is compiled.
For a long campaign: python tests/random_eager.py FIRST_SEED COUNT
"""

import collections
import functools
import random
import sys
import traceback
from unittest import mock

import numpy as np
import random_programs
from harness import plain_backend

import oarlock as paddle
from oarlock._backends.cpu import recalls
from oarlock._backends.cpu.backend import CpuBackend
from oarlock._compiler import tapes
from oarlock._core.errors import add_note
from oarlock._core.state import using

VALUES = [
    "Doubled.apply({x})",
    "{x}.clip(-0.5, 0.5) * {x}.abs()",
    "paddle.maximum({x}, {y})",
    "{x} * {x}.prod(-1, keepdim=True).tanh()",
    "{x} - {y}[:, None].mean([0, 1])",
    "paddle.take_along_axis({x}, {y}.argsort(1), 1)",
    "{x}[rows].sum(0) + {y}",
    "paddle.stack([{x}, {y}], 1).flatten(1)[:, ::2]",
]
STATEMENTS = ["hooked({x})", "{x} = {y}.detach()", "{x} = {x} * ({y}.sum().item() > 0)"]
_remembering = functools.cache(CpuBackend)


class Doubled(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, grad):
        return grad * 2


class Generator(random_programs.Generator):
    def __init__(self, seed):
        super().__init__(seed, has_control_flow=seed % 4 == 1)
        self.values += VALUES

    def statement(self, depth, in_loop):
        if self.rng.random() < 0.08:
            return [self.pick(STATEMENTS)]
        return super().statement(depth, in_loop)


def _observed(source, seed, sizes):
    heard = []

    def hook(grad):
        heard.append(grad.numpy())
        return grad * 0.5

    layer = random_programs.Program(source, seed, is_step=seed % 5 == 4)
    layer.program.__globals__["Doubled"] = Doubled
    layer.program.__globals__["hooked"] = lambda x: x.stop_gradient or x.register_hook(hook)
    calls = [random_programs.observe(layer, layer.w, seed, *each) for each in enumerate(sizes)]
    arrays = (x for each in [*calls, heard] for x in each)
    return [x if x is None else (x.shape, x.dtype, _bits(x)) for x in arrays]


def _bits(array):
    return np.where(array != array, np.nan, array).tobytes()


def check(seed, compiles):
    """If it `compiles`, one size comes so often that the backward pass may be compiled."""
    source, rng = Generator(seed).source(), random.Random(seed)
    sizes = [rng.randint(4, 40)] * 8 if compiles else [rng.randint(4, 40) for _ in range(3)]
    with using(plain_backend()):
        expected = _observed(source, seed, sizes)
    host = _remembering()
    tapes._by_host.pop(host, None)
    try:
        with (
            using(host),
            mock.patch.object(recalls, "SIGHTINGS", 2),
            mock.patch.object(tapes, "_NODES_PER_WAIT", 1 << 20),
        ):
            assert _observed(source, seed, sizes) == expected
    except Exception as error:
        add_note(error, f"seed {seed}:\n{source[len(random_programs.PRELUDE) :]}")
        raise
    compiled = tapes._by_host[host].compiled.values() if host in tapes._by_host else ()
    return {"compiled backward passes": sum(each.executable is not None for each in compiled)}


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    totals = collections.Counter()
    for seed in range(first, first + count):
        try:
            totals.update(check(seed, compiles=seed % 101 == 0))
        except Exception:
            totals["failures"] += 1
            traceback.print_exc(limit=-5)
    print(f"{count} programs:", ", ".join(f"{number} {name}" for name, number in totals.items()))
    sys.exit(totals["failures"] > 0)
