"""A seeded generator of programs with views, in-place writes, branches and loops.

For a long campaign: python tests/random_programs.py FIRST_SEED COUNT
"""

import linecache
import random
import sys

import numpy as np

import oarlock as paddle
from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer

F = paddle.nn.functional
VARIABLES = "abcd"  # Each is always [4, 6].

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
    "F.relu(F.linear({x}, w, w[0]) + {y})",
    "paddle.where({x} > 0.1, {x}, {y} * 0.5)",
    "({x} - {y}.mean(0))",
    "({x} / (1 + ({y} * {y}).sum(1, keepdim=True)))",
    "paddle.concat([{x}[:, 2:], {y}[:, :2]], 1)",
    "paddle.cumsum({x}, 1) * 0.3",
    "paddle.gather({x}, rows)",
    "paddle.ones([4, 6]) * {x}[1]",
    "paddle.clone({x})",
    "F.conv2d({x}.reshape([1, 2, 3, 4]), w[:2].reshape([2, 2, 1, 3]), padding=[0, 1])"
    ".reshape([4, 6])",
    "{x}.reshape([6, 4]).T",
    "{x}.reshape([24]).reshape([4, 6])",
    "{x}[::-1]",
    "{x}.T.reshape([4, 6])",
    "{x}.detach() * 1",
]
WRITES = [
    "{x}[1] = {y}[2] * 0.5",
    "{x}[:, 1:3] = {y}[:, 3:5]",
    "{x}[1:] = {x}[:-1]",
    "{x}.add_({y} * 0.5)",
    "{x}[2].scale_(0.5)",
    "{x}.T[4] = 0.25",
    "{x}.reshape([24])[5:9] = {y}[0, :4]",
    "{x}[rows[:2]] = {y}[:2]",
    "{x}[{y} > 0.5] = -0.5",
]
CONDITIONS = ["{x}.sum() > 0.3", "{x}[0, 0] < {y}[1, 1] + 0.01", "not {x}.mean() > 0.2"]


class Generator:
    def __init__(self, seed, has_control_flow):
        self.rng, self.has_control_flow, self.counters = random.Random(seed), has_control_flow, 0

    def pick(self, templates):
        return self.rng.choice(templates).format(
            x=self.rng.choice(VARIABLES), y=self.rng.choice(VARIABLES)
        )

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
            return [f"{target} = {self.pick(VALUES)}"]
        if choice < 0.72:
            return [
                f"{target} = {self.pick(VALUES)} if {self.condition()} else {self.pick(VALUES)}"
            ]
        if choice < 0.75:
            return [f"kept.append({self.pick(VALUES)})"]
        if choice < 0.8:
            jumps = ["break", "continue"] if in_loop else []
            return [f"if {self.condition()}:", "    " + self.rng.choice([*jumps, "return a, d, c"])]
        if choice < 0.9:
            otherwise = ["else:", *self.block(depth + 1, in_loop)] * (self.rng.random() < 0.5)
            return [f"if {self.condition()}:", *self.block(depth + 1, in_loop), *otherwise]
        self.counters += 1
        i = f"i{self.counters}"
        header = self.rng.choice(
            [
                [f"for {i} in range(2):"],
                [f"for {i} in range(({target}[0, :3] > 0).sum()):"],
                [f"{i} = 0", f"while {i} < 3 and ({self.condition()}):", f"    {i} += 1"],
            ]
        )
        return [*header, *self.block(depth + 1, True), f"    {target} = {target} + 0.1 * {i}"]

    def source(self):
        start = ["a, b, c, d = x * 1, y * 1, z, x * y", "kept = [x * 0.5]"]
        end = ["return a, b, paddle.stack(kept).mean(0) + c * d"]
        lines = [*(f"    {line}" for line in start), *self.block(0, False), f"    {end[0]}"]
        return "\n".join(["def program(x, y, z):", *lines, ""])


class Program(paddle.nn.Layer):
    def __init__(self, source, seed):
        super().__init__()
        values = np.random.default_rng(seed).standard_normal((6, 6), "f") * 0.4
        self.w = paddle.nn.Parameter(paddle.to_tensor(values))
        name = f"<random program {seed} {hash(source)}>"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        names = {"paddle": paddle, "F": F, "w": self.w, "rows": paddle.to_tensor([3, 0, 3, 1])}
        names["ramp"] = paddle.arange(6.0)
        exec(compile(source, name, "exec"), names)
        self.function = names["program"]

    def forward(self, *inputs):
        return self.function(*inputs)


def observe(layer, weight, seed, call):
    """All that one call shows: its results, its input afterwards, and two orders of gradient."""
    rng = np.random.default_rng([seed, call])
    x, y, z = (paddle.to_tensor(rng.standard_normal((4, 6), "f")) for _ in range(3))
    x.stop_gradient = y.stop_gradient = False
    paddle.seed(call)
    results = layer(x, y, z)
    seen = [each.numpy() for each in (*results, z, paddle.rand([2]))]
    loss = sum(
        (each * paddle.to_tensor(rng.standard_normal((4, 6), "f"))).sum() for each in results
    )
    loss = loss + (x * x * y).sum()
    try:
        if call % 3 == 2:
            loss = (paddle.grad(loss, x, create_graph=True)[0] ** 2).sum()
        loss.backward()
    except RuntimeError as error:
        assert "changed in place" in str(error)
        seen.append(None)
    else:
        grads = (each.grad for each in (x, y, weight))
        seen += [np.zeros(1) if grad is None else grad.numpy() for grad in grads]
    weight.clear_gradient(False)
    return seen


def check(seed):
    """Returns how many graphs the traced program compiled."""
    has_control_flow = seed % 3 > 0
    source = Generator(seed, has_control_flow).source()
    eager, recorded, traced, graphed = (Program(source, seed) for _ in range(4))
    recorded.function = paddle.jit.to_static(recorded.function)
    traced.function = paddle.jit.to_static(traced.function, full_graph=True)
    ways = {"recorded": (recorded, recorded.w), "traced": (traced, traced.w)}
    if not has_control_flow:
        ways["graphed"] = CUDAGraphedLayer(graphed, 1), graphed.w
    for call in range(6):
        expected = observe(eager, eager.w, seed, call)
        for name, way in ways.items():
            message = f"seed {seed}, call {call}, {name}:\n{source}"
            try:
                actual = observe(*way, seed, call)
            except Exception as error:
                error.add_note(message)
                raise
            # Eager mode refuses a gradient that needs an overwritten tensor. A compiled part may
            # get by without it, or be asked for more, since it is one node.
            for ours, theirs in zip(actual, expected):
                if ours is None or theirs is None:
                    assert theirs is None or name == "traced", message
                    break
                tolerance = 0 if name == "graphed" and call % 3 < 2 else 1e-3
                scale = max(np.abs(theirs).max(), 1)
                np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, err_msg=message)
    return traced.function._journal.compilations


if __name__ == "__main__":
    import traceback
    import warnings

    warnings.simplefilter("ignore")
    first, count = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception:
            failures += 1
            traceback.print_exc(limit=-5)
    sys.exit(f"{failures} of {count} programs failed." if failures else 0)
