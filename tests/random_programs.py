"""A seeded generator of programs with views, in-place writes, branches and loops.

Each runs eagerly, recorded, traced and graphed, alone or inside a whole training step. On another
device, all of them are compared with eager mode on the CPU.
For a long campaign: python tests/random_programs.py FIRST_SEED COUNT [DEVICE]
"""

import collections
import linecache
import random
import sys
import traceback

import numpy as np

import oarlock as paddle
from oarlock._compiler import deferring
from oarlock._core.errors import add_note
from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer

F = paddle.nn.functional
VARIABLES = "abcd"  # Each is always [n, 6], with n at least 4.

# Those that start with a variable's name may be views of it.
VALUES = [
    "paddle.tanh({x} + {y})",
    "({x} * paddle.tanh({y}))",
    "({x} - 0.5 * {y})",
    "F.relu({x})",
    "F.gelu({x} * 0.7)",
    "paddle.sin({x})",
    "F.softmax({x}, 1)",
    "F.layer_norm({x} + ramp, 6)",
    "F.dropout({x}, 0.25)",
    "paddle.tanh({x} @ w)",
    "paddle.tanh({x} @ {y}.T @ {x} / n)",
    "F.relu(F.linear({x}, w, w[0]) + {y})",
    "paddle.where({x} > 0.1, {x}, {y} * 0.5)",
    "({x} - {y}.mean(0))",
    "({x} - {y}.max(1, keepdim=True))",
    "({x} / (1 + ({y} * {y}).sum(1, keepdim=True)))",
    "paddle.concat([{x}[:, 2:], {y}[:, :2]], 1)",
    "paddle.concat(paddle.split({x}, 2, 1)[::-1], 1)",
    "paddle.cumsum({x}, 1) * 0.3",
    "paddle.gather({x}, paddle.arange(n) * 3 % n)",
    "paddle.ones([n, 6]) * {x}[1]",
    "paddle.zeros_like({x})",
    "paddle.clone({x})",
    "({x}.astype('float64') * 0.9).astype('float32')",
    "({x} + 0.1 * paddle.masked_select({y}, {y} > 0.3).sum())",
    "F.conv2d({x}.reshape([1, 2, 3, n]), w[:2].reshape([2, 2, 1, 3]), None, 1, [0,1]).view([n, 6])",
    "{x}.reshape([6, n]).T",
    "{x}.flatten().reshape([-1, 6])",
    "{x}.unsqueeze(0)[0]",
    "{x}[::-1]",
    "{x}.T.reshape([n, 6])",
    "{x}.detach() * 1",
    "{x}",
]
CONTROLLED_VALUES = ["halved({x})", "grown({x}, {y})"]
WRITES = [
    "{x}[1] = {y}[2] * 0.5",
    "{x}[:, 1:3] = {y}[:, 3:5]",
    "{x}[1:] = {x}[:-1]",
    "{x}.add_({y} * 0.5)",
    "{x} += 0.25",
    "{x}[2].scale_(0.5)",
    "{x}.T[4] = 0.25",
    "{x}.flatten()[5:9] = {y}[0, :4]",
    "{x}[rows] = {y}[:2]",
    "{x}[{y} > 0.5] = -0.5",
    "with paddle.no_grad(): {x} = {y} * 0.5",
]
CONDITIONS = [
    "{x}.sum() > 0.31",
    "{x}[0, 0] < {y}[1, 1] + 0.013",
    "not {x}.mean() > 0.21",
    "-0.41 < {x}[1, 2] < 0.61",
    "n % 2",
]
PRELUDE = """\
def halved(x):
    if x.abs().max() < 1.1:
        return x * 1
    return x * 0.5

def grown(x, y):
    rows = x[:1]
    while rows.shape[0] < 4 and rows.sum() < 0.71:
        rows = paddle.concat([rows, y[:1] + 0.2])
    return x + rows.mean(0)

def program(x, y, z):
    n, kept = x.shape[0], [x * 0.5]
    a, b, c, d = x * 1, y * 1, z, x * y
"""


class Generator:
    def __init__(self, seed, has_control_flow):
        self.rng, self.has_control_flow, self.counters = random.Random(seed), has_control_flow, 0
        self.values = [each for each in VALUES if has_control_flow or "masked" not in each]
        self.values += CONTROLLED_VALUES * has_control_flow

    def pick(self, templates):
        return self.rng.choice(templates).format(
            x=self.rng.choice(VARIABLES), y=self.rng.choice(VARIABLES)
        )

    def value(self):
        return self.pick(self.values)

    def condition(self):
        first, second = self.pick(CONDITIONS), self.pick(CONDITIONS)
        return self.rng.choice([first, first, f"{first} and {second}", f"{first} or {second}"])

    def block(self, depth, in_loop):
        count = self.rng.randint(1, 4) if depth else self.rng.randint(3, 10)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        choice, target = self.rng.random(), self.rng.choice(VARIABLES)
        if choice < 0.15:
            return [self.pick(WRITES)]
        if choice < 0.68 or depth > 1 or not self.has_control_flow:
            return [f"{target} = {self.value()}"]
        if choice < 0.72:
            return [f"{target} = {self.value()} if {self.condition()} else {self.value()}"]
        if choice < 0.75:
            return [f"kept.append({self.value()})"]
        if choice < 0.8:
            jumps = ["break", "continue"] if in_loop else []
            return [f"if {self.condition()}:", "    " + self.rng.choice([*jumps, "return a, d, c"])]
        otherwise = ["else:", *self.block(depth + 1, in_loop)] * (self.rng.random() < 0.35)
        if choice < 0.9:
            return [f"if {self.condition()}:", *self.block(depth + 1, in_loop), *otherwise]
        self.counters += 1
        i = f"i{self.counters}"
        header = self.rng.choice(
            [
                [f"for {i} in range(2):"],
                [f"for {i} in range(n - 3):"],
                [f"for {i} in {target}[:2] * 1:"],
                [f"for {i} in range(({target}[0, :3] > 0.01).sum()):"],
                [f"{i} = 0", f"while {i} < 3 and ({self.condition()}):", f"    {i} += 1"],
            ]
        )
        last = f"    {target} = {target} + 0.1 * {i}"
        return [*header, *self.block(depth + 1, True), last, *otherwise]

    def source(self):
        end = "    return a, b, paddle.stack(kept).mean(0) + c * d\n"
        return PRELUDE + "\n".join([*self.block(0, False), end])


def _loss(results, x, y):
    parts = [(each * paddle.cos(y.detach() + i)).sum() for i, each in enumerate(results)]
    return sum(parts) + (x * x * y).sum()


class Program(paddle.nn.Layer):
    def __init__(self, source, seed, is_step):
        super().__init__()
        values = np.random.default_rng(seed).standard_normal((6, 6), "f") * 0.4
        self.w = paddle.nn.Parameter(paddle.to_tensor(values))
        self.optimizer = paddle.optimizer.Momentum(
            0.01, parameters=[self.w], grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0)
        )
        name = "<random program>"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        names = {"paddle": paddle, "F": F, "w": self.w, "rows": paddle.to_tensor([3, 0])}
        names["ramp"] = paddle.arange(6.0)
        exec(compile(source, name, "exec"), names)
        self.program = names["program"]
        self.function = self.step if is_step else self.program

    def step(self, x, y, z):
        results = self.program(x, y, z)
        _loss(results, x, y).backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
        return [each.detach() for each in results]

    def forward(self, *inputs):
        return self.function(*inputs)


def observe(layer, weight, seed, call, rows):
    """All that one call shows: its results, its input afterwards, and two orders of gradient.

    The list ends in None if a gradient needs a tensor that was overwritten.
    """
    rng = np.random.default_rng([seed, call])
    x, y, z = (paddle.to_tensor(rng.standard_normal((rows, 6), "f")) for _ in range(3))
    x.stop_gradient = y.stop_gradient = False
    paddle.seed(call)
    seen = []
    try:
        results = layer(x, y, z)
        seen += [each.numpy() for each in (*results, z, weight, paddle.rand([2]))]
        loss = _loss(results, x, y)
        if call % 3 == 2:
            # With fewer targets, eager mode may pass by an overwritten tensor that a graph needs.
            grads = paddle.grad(loss, [x, y, weight], create_graph=True, allow_unused=True)
            loss = (grads[0] ** 2).sum()
        loss.backward()
    except RuntimeError as error:
        if "changed in place" not in str(error):
            raise
        seen.append(None)
    else:
        grads = (each.grad for each in (x, y, weight))
        seen += [np.zeros(1) if grad is None else grad.numpy() for grad in grads]
    weight.clear_gradient(False)
    return seen


def check(seed):
    """Compare the ways to run one program. Returns counts that show what was exercised."""
    has_control_flow, is_open, is_step = seed % 3 > 0, seed % 2 == 1, seed % 5 == 4
    source = Generator(seed, has_control_flow).source()
    eager, recorded, traced, graphed = (Program(source, seed, is_step) for _ in range(4))
    specs = [paddle.static.InputSpec([None, 6])] * 3 if is_open else None
    recorded.function = paddle.jit.to_static(recorded.function)
    traced.function = paddle.jit.to_static(traced.function, specs, full_graph=True)
    is_on_cpu = paddle.get_device() == "cpu"
    ways = {"recorded": (recorded, recorded.w), "traced": (traced, traced.w)}
    if not has_control_flow and not is_step:
        ways["graphed"] = CUDAGraphedLayer(graphed, 1), graphed.w
    if not is_on_cpu:
        with paddle.device.device_guard("cpu"):
            ways["eager"], eager = (eager, eager.w), Program(source, seed, is_step)
    counts = collections.Counter()
    for call, rows in enumerate([4, 5, 4, 5, 4, 5, 5] if is_open else [4] * 6):
        with paddle.device.device_guard("cpu"):
            expected = observe(eager, eager.w, seed, call, rows)
        counts["calls"] += 1
        counts["calls with gradients"] += expected[-1] is not None
        for name, way in ways.items():
            try:
                tolerance = 0 if name == "graphed" and call % 3 < 2 and is_on_cpu else 1e-3
                _compare(observe(*way, seed, call, rows), expected, tolerance)
            except Exception as error:
                add_note(error, f"seed {seed}, call {call}, {name}:\n{source[len(PRELUDE) :]}")
                raise
        if is_step and expected[0] is None:  # The weights may have parted ways.
            break
    ways.pop("eager", None)
    for name, (layer, _) in ways.items():
        journal = getattr(layer, "function", layer)._journal
        counts[f"{name} compilations"] += journal.compilations
    counts["abandoned traces"] += traced.function._abandoned
    return counts


def _compare(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected):
        if theirs is None:  # A compiled part may get by without the overwritten tensor.
            return
        assert ours is not None, "a gradient is refused that eager mode gives"
        np.testing.assert_allclose(ours, theirs, 0, tolerance * max(np.abs(theirs).max(), 1))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    paddle.set_device(sys.argv[3] if len(sys.argv) > 3 else "cpu")
    totals, deferring.REPAYING_BYTES = collections.Counter(), 0
    for seed in range(first, first + count):
        try:
            totals.update(check(seed))
        except Exception:
            totals["failures"] += 1
            traceback.print_exc(limit=-5)
    print(f"{count} programs:", ", ".join(f"{number} {name}" for name, number in totals.items()))
    sys.exit(totals["failures"] > 0)
