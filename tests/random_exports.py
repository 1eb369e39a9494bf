"""A seeded generator of models with open sizes, size arithmetic and control flow.

Each is saved, loaded and compared with eager mode at sizes 0 or 1, odd, even and large.
For a long campaign: OARLOCK_TARGET=numpy python tests/random_exports.py FIRST_SEED COUNT
With `--keep FOLDER`, tests/data/exported/read_random.py can then give the files to real Paddle.
"""

import argparse
import collections
import gc
import linecache
import random
import re
import string
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np

import oarlock as paddle
from oarlock import inference
from oarlock._compiler.trees import leaves_of
from oarlock._core.hooks import Hook
from oarlock._core.state import hooked
from oarlock._tracing.errors import TraceError
from oarlock.static import InputSpec

# In a template, x and y are matrices, n and m are sizes of any sign, p is one from
# 0 to 9, q one from 1 to 4, and e one that is nothing simpler. c is a condition, s a slice and k a
# small number. Elements are small integers, so no branch depends on rounding.
MEASURES = [
    "{x}.shape[0]", "{x}.shape[0]", "{x}.shape[1]", "{x}.shape[-1]", "len({x})", "n", "m", "n", "m",
    "paddle.shape({x})[{axis}]",
]  # fmt: skip
SIZES = [
    "({n} + {m})", "({n} - {m})", "({n} - {k})", "({k} - {n})", "({n} + {k})", "({e} * {m} % 11)",
    "({n} * {k})", "({n} // 2)", "({n} // 3)", "({n} // -2)", "({n} // {q})", "({n} // {e})",
    "({n} % 2)", "({n} % 3)", "({n} % -3)", "({n} % {q})", "(-{n})", "(-(-{n} // 4))",
    "min({n}, {m})", "min({n}, {k})", "max({n}, {m})", "max({n}, {k})", "abs({n} - {k})",
    "int({n} * 0.3)", "int({n} / 2)", "round(int({n}) / 2)", "math.ceil(int({n}) / 3)",
    "math.floor(int({n}) * 0.7)", "int(math.sqrt(abs({n})))", "({n} if {c} else {m})",
    "int({n} > {m})", "int(({x} > 0).sum() % 5)", "({n} or {k})", "({e} ** 2 % 7)",
    "((int({n}) + 3) & ~3)",
]  # fmt: skip
CONDITIONS = [
    "{n} > {m}", "{n} >= {k}", "{n} < {k}", "{n} <= {m}", "{n} == {m}", "{n} != {k}", "{e} == 1",
    "{e} > 3", "{n} % 2 == 0", "{n} % 2", "0 < {n} < 6", "{n} / 2 > {m}", "{e} == 0",
    "{x}.sum() > {k}", "{x}.sum() > {y}.sum()", "({x} > 2).any()", "{x}[:1].sum() < {n}",
    "{x}.shape == {y}.shape", "{x}.shape != [len({y}), 4]",
    "({c} and {c})", "({c} or {c})", "(not {c})", "len(x) in (1, 4)",
]  # fmt: skip
SLICES = [
    "{n}:", ":{n}", "{n}:{m}", "{k}:", ":{k}", "{k}:{n}", "::2", "1::2", "::-1", "::-2", ":",
    "{n}::2", ":{n}:3", "{n}::-1", ":{n}:-1", "{n}:{m}:-2", "{k}:{k}:-1", "-{p}:",
]  # fmt: skip
VIEWS = [
    "{x}", "{x}[{s}]", "{x}[{s}]", "{x}[:, {s}]", "{x}[{s}, {s}]", "{x}.T", "{x}[..., {s}]",
    "{x}.transpose([1, 0])[{s}]", "{x}[{n} % len({x})].unsqueeze(0)", "{x}[:, -1, None]",
    "{x}[None, {k}]", "{x}.unsqueeze(1)[{s}].squeeze(1)", "{x}[-1 - {p}][:, None]",
    "({x} if {c} else {y})",
]  # fmt: skip
# Whether these share memory may depend on the sizes, so models that write get copies of them.
# Beside a size of 0, a -1 could be any size, and an export may choose another than eager mode.
RESHAPES = [
    "{x}.reshape([max({x}.shape[1], 1), -1])", "{x}.reshape([-1, 1])", "{x}.flatten().unsqueeze(0)",
    "{x}[: len({x}) // 2 * 2].reshape([-1, 2])", "{x}.reshape(paddle.shape({x}.T))",
    "{x}.unsqueeze(2).transpose([1, 2, 0]).flatten(1)",
    "paddle.split({x}, [len({x}) // 2, -1])[{axis}]", "paddle.chunk({x}, 2, {axis})[1]",
    "paddle.slice({x}, [{axis}], [{n}], [{m}])", "{x}[:1].expand([{p}, -1])",
    "x[:2].squeeze(0).reshape([-1, 1])",
]  # fmt: skip
VALUES = [
    "({x} + {k})", "({x} * {n} % 7)", "(({x} + {y}[:1, :1]) % 5)", "(({x} - {y}) % 5)",
    "(({x} + {y}.sum()) % 7 - 3)", "(({x}[:, :1] + {y}[:1]) % 5)", "({x} @ {x}.T % 5)",
    "({x}.sum({axis}, keepdim=True) % 7)", "{x}.max({axis}, keepdim=True)", "F.relu({x})",
    "paddle.where({x} > 0, {x}, {x}[::-1])", "paddle.maximum({x}, {x}[:1])", "{x}.clone()",
    "({x}.cumsum({axis}) % 5)", "paddle.roll({x}, {n}, {axis})", "paddle.roll({x}, {k})",
    "paddle.flip({x}, [{axis}])", "paddle.tile({x}, [{q}, 1])[:40]", "paddle.sort({x}, {axis})",
    "paddle.concat([{x}, {x}[{s}]])[:40]", "paddle.concat([{x}[:, {s}], {x}], 1)[:, :40]",
    "paddle.concat([{x}[:, :1], {y}[:, :1]])[:40]", "paddle.stack([{x}, {x} * 2], 1).sum(1)",
    "F.pad({x}[None, None], [0, {p}, {q}, 0])[0, 0]", "F.pad({x}, [{p}, 0, 0, -{e} % 4])",
    "F.pad({x}[None], [1, {q}], mode='replicate')[0]", "F.pad({x}[None], [1, 1], 'reflect')[0]",
    "F.max_pool2d({x}[None, None], 2, ceil_mode=True)[0, 0]", "F.max_pool1d({x}[None], 3, 2, 1)[0]",
    "(F.avg_pool2d({x}[None, None], 2) * 4 % 5)[0, 0]", "F.adaptive_max_pool1d({x}[None], 2)[0]",
    "(F.conv2d({x}[None, None], kernel, stride=2, padding=1) % 5)[0, 0]",
    "(F.conv2d({x}[None, None], kernel, stride=2, padding='SAME') % 5)[0, 0]",
    "(F.conv2d_transpose({x}[None, None, :9, :9], kernel, stride=2) % 5)[0, 0]",
    "F.interpolate({x}[None, None, :9, :9], scale_factor=2)[0, 0]",
    "F.interpolate({x}[None, None], size=[{q}, {q} * 2])[0, 0]",
    "{x}[{x} > 0][None, :40]", "{x}[{x}.sum(1) > 0]",
    "paddle.masked_select({x}, {x} < 0)[:9, None]",
    "paddle.nonzero({x} > 1)[:40].astype('float32')", "paddle.tril({x}, {k})",
    "paddle.topk({x}, min(3, {x}.shape[1]))[0]", "paddle.topk({x}, min({q}, len({x})), 0)[0]",
    "paddle.arange({p}).astype('float32')[None]", "paddle.full([{p}, {q}], {n}, 'float32')",
    "paddle.arange({n}, {m}, 2)[:40, None].astype('float32')", "paddle.zeros_like({x})",
    "paddle.ones(paddle.shape({x}))", "paddle.eye({q})", "{x}[paddle.arange(len({x})) // 2]",
    "paddle.gather({x}, paddle.arange(0, len({x}), 2))", "paddle.clip({x}, max={p})",
    "paddle.stack([each * 2 for each in {x}[:3]])", "{x}.reshape([-1])[: {x}.size // 2, None] + 0",
    "paddle.repeat_interleave({x}[:9], 2, 0)",
    "({x} * (paddle.arange({x}.shape[1]) < {n}).astype('float32'))",
]  # fmt: skip
# Their values are not exact, or they are no matrices, so they are only returned.
# Paddle resizes to a size of 1 wrongly, as docs/compatibility.md says.
RESULTS = [
    "{x}", "{x}.mean({axis})", "x.squeeze()", "{x} / ({e} + 1)", "F.softmax({x})", "{x} > {n}",
    "F.adaptive_avg_pool2d({x}[None, None], [{q}, 2])", "paddle.shape({x})", "{x}.argmax({axis})",
    "F.interpolate({x}[None, None], [{q} + 1, 5], mode='bilinear')", "{x}[{k}]", "{x}.numel()",
]  # fmt: skip
WRITES = [
    "{x}[{s}] = {k}", "{x}[:, {s}] = {n}", "{x}[{s}, {s}] += 1", "{x}[{n} % len({x})] = {k}",
    "{x}[1:] = {x}[:-1] * 1", "{x}[:1] = {y}.sum() % 5", "{x} += 1", "{x}.T[{s}] = {k}",
    "{x}[{s}].scale_(-1)", "{x}[{x} > 1] = {k}", "{x}.clip_(-1, 2)", "{x}[{s}][:, {s}] = {k}",
    "{x}[::-1][:1] = {k}", "{x}.unsqueeze(0)[:, {s}] = {k}",
    "{x}[paddle.arange(len({x}))[::2]] = 0",
    "c = paddle.zeros({x}.shape); c.flatten()[{s}] = 1",
]  # fmt: skip
LOOPS = [
    "for i in range({p}):", "for i in range({k}, min({n}, 7), 2):", "for i in range({p}, 0, -1):",
    "for i in range(2):", "for i in range(len({x}[:5])):", "for row in {x}[:4]:",
    "for i, row in enumerate({x}[-3:]):", "for i in reversed(range({q})):",
    "for row, _ in zip({x}[:4], {y}):",
]  # fmt: skip
ON_LISTS = [
    "items.append({x}[:, :1].sum(0) % 5)", "items.append(paddle.full([1], {n}, 'float32'))",
    "items.append({x}.flatten()[{s}][:3] * 1)", "items.append({x}[:3, 0])",
    "{x} = paddle.concat(items)[None, :40]",
    "n = len(items)", "{x} = {y} + items[-1].sum()", "{x} = items[{n} % len(items)][None]",
]  # fmt: skip
PRELUDE = """\
import math
import oarlock as paddle
F = paddle.nn.functional
kernel = paddle.to_tensor([[[[1.0, 0, -1], [2, 1, 0], [0, -1, 1]]]])
def model(x, y):
    a, b, c, n, m, items = x * 1, y * 1, x + 1, x.shape[0], y.shape[1], [paddle.ones([1])]
"""
# For each kind of size, the pools from which the open sizes are drawn.
SIZE_KINDS = {
    "0 or 1": [0, 1, 1], "odd": [3, 5, 7], "even": [2, 4, 6, 8], "large": [17, 24, 33],
    "mixed": [0, 1, 2, 3, 4, 5, 9],
}  # fmt: skip
_ATTEMPTS = 3  # At each kind, to find sizes for which eager mode raises no error.
_PREDICTED = 20  # One model in so many also goes through a predictor.


class Writer:
    def __init__(self, rng):
        self.rng, self.writes, self.lists = rng, rng.random() < 0.35, rng.random() < 0.2
        self.counters, self.outputs = 0, rng.choice(RESULTS)

    def pick(self, templates, depth=0, names=()):
        """One of `templates`, filled in. Each of x and y is the same wherever it is."""
        rng, text = self.rng, ""
        same = {"x": rng.choice("abc"), "y": rng.choice("abc"), "axis": rng.choice("01")}
        for literal, field, _, _ in string.Formatter().parse(rng.choice(templates)):
            text += literal + (same.get(field) or self.field(field, depth + 1, names))
        return text

    def field(self, field, depth, names):
        rng = self.rng
        if field in ("n", "m") and rng.random() < 0.55 / depth:
            return self.pick(SIZES, depth, names)
        if field in ("n", "m", "e"):
            return self.pick([*MEASURES, *["i"] * 4 * ("i" in names)])
        if field == "k":
            return f"({rng.randint(-3, 4)})"
        templates = {
            "p": ["({n} % 5)", "min(abs({n}), 6)", "max(min({n}, 9), 0)"],
            "q": ["({n} % 3 + 1)", "max(min({n}, 4), 1)"],
            "c": CONDITIONS, "s": SLICES,
        }  # fmt: skip
        return self.pick(templates[field], depth, names) if field else ""

    def value(self, names):
        templates = self.rng.choices([VIEWS, RESHAPES, VALUES], [3, 1, 5])[0]
        if "row" in names and self.rng.random() < 0.4:
            return self.pick(["({x} + row.sum()) % 5", "row[None] * 1", "row[{s}, None] * 1"])
        text = self.pick(templates, 0, names)
        return f"{text} * 1" if templates is RESHAPES and self.writes else text

    def result(self):
        last = self.pick([self.outputs.replace("{axis}", "0")])
        listed = ", paddle.concat(items)" * self.lists
        return f"return a, b, c, paddle.full([], n + 100 * m, 'int64'), {last}{listed}"

    def block(self, count, depth=0, names=()):
        return ["    " + line for _ in range(count) for line in self.statement(depth, names)]

    def statement(self, depth, names):
        rng = self.rng
        weights = {
            "value": 10, "size": 3, "write": 7 * self.writes, "list": 6 * self.lists,
            "if": [3, 1.5, 0][depth], "for": [1.2, 0.3, 0][depth], "while": [0.6, 0.1, 0][depth],
            "jump": [0.4, 3 * ("loop" in names), 0][depth],
        }  # fmt: skip
        (kind,) = rng.choices([*weights], [*weights.values()])

        def body(*more):
            return self.block(rng.randint(1, 2), depth + 1, (*names, *more))

        if kind == "value" and rng.random() < 0.05:
            return [rng.choice(["a, b = b, a", "a, b, c = b, c, a", "n, m = m, n", "n += 1"])]
        if kind == "value":
            return [f"{rng.choice('abc')} = {self.value(names)}"]
        if kind == "size":
            return [f"{rng.choice('nm')} = {self.pick(SIZES, 0, names)}{' % 50' * bool(depth)}"]
        if kind in ("write", "list"):
            return [self.pick(WRITES if kind == "write" else ON_LISTS, 0, names)]
        if kind == "for":
            head = self.pick(LOOPS, 0, names)
            return [head, *body("loop", *re.findall(r"\w+", head.partition(" in ")[0]))]
        condition = self.pick(CONDITIONS, 0, names)
        if kind == "while":
            self.counters += 1
            count = f"count{self.counters}"
            head = [f"{count} = 0", f"while {count} < 3 and {condition}:", f"    {count} += 1"]
            return [*head, *body("loop")]
        if kind == "jump":
            jumps = [self.result(), "raise ValueError('unfit')"]
            jumps += ["break", "continue"] * 2 * ("loop" in names)
            return [f"if {condition}:", f"    {rng.choice(jumps)}"]
        lines = [f"if {condition}:", *body()]
        if rng.random() < 0.2:
            lines += [f"elif {self.pick(CONDITIONS, 0, names)}:", *body()]
        return lines + (["else:", *body()] if rng.random() < 0.5 else [])

    def source(self):
        return PRELUDE + "\n".join([*self.block(self.rng.randint(2, 3)), f"    {self.result()}\n"])


def outputs_of(function, arrays):
    return [y.numpy() for y in function(*(paddle.to_tensor(x) for x in arrays))]


def _sample(rng, model, shapes, pool):
    """Inputs and their eager outputs, or None."""
    for _ in range(_ATTEMPTS):
        sizes = [[n or rng.choice(pool) for n in shape] for shape in shapes]
        if shapes[0] == shapes[1] and rng.random() < 0.5:
            sizes[1] = sizes[0]
        values = np.random.default_rng(rng.getrandbits(32))
        inputs = [values.integers(-3, 5, shape).astype("float32") for shape in sizes]
        try:
            return inputs, outputs_of(model, inputs)
        except (ValueError, IndexError, TypeError, ZeroDivisionError, RuntimeError):
            continue
    return None


def drawn(seed, folder):
    """The first model of this seed that eager mode runs at every kind of size."""
    rng, path = random.Random(seed), folder / f"model_{seed}.py"
    while True:
        source, namespace, samples = Writer(rng).source(), {"__name__": path.stem}, []
        shapes = [rng.choice([[None, None], [None, None], [None, 4], [3, None]]) for _ in "xy"]
        exec(compile(source, str(path), "exec"), namespace)
        for pool in SIZE_KINDS.values():
            if (sample := _sample(rng, namespace["model"], shapes, pool)) is None:
                break
            samples.append(sample)
        else:
            path.write_text(source, encoding="utf-8")
            return namespace["model"], shapes, samples


def _compare(run, samples):
    for inputs, expected in samples:
        where = f"for inputs of {[x.shape for x in inputs]}"
        found = outputs_of(run, inputs)
        assert len(found) == len(expected), where
        for position, (ours, eager) in enumerate(zip(found, expected)):
            is_alike = (ours.shape, ours.dtype) == (eager.shape, eager.dtype)
            assert is_alike and (
                ours.tobytes() == eager.tobytes() or np.allclose(ours, eager, 1e-5, 1e-5, True)
            ), f"output {position} {where} is {ours!r}, not {eager!r}"


def _meets_empties(model, inputs):
    """Whether any tensor on the way has no elements, which real Paddle often mishandles."""
    found = []

    class Watching(Hook):
        def call(self, operator, args, kwargs):
            result = operator.function(*args, **kwargs)
            found.extend(0 in x._shape for x in leaves_of(result) if isinstance(x, paddle.Tensor))
            return result

    with hooked(Watching()):
        outputs_of(model, inputs)
    return any(found)


def check(seed, folder, predicts=False, records=False):
    """None if the export is right, or why it is refused. Anything else raises."""
    (model, shapes, samples), prefix = drawn(seed, folder), folder / f"model_{seed}"
    try:
        paddle.jit.save(model, prefix, list(map(InputSpec, shapes)))
    except (NotImplementedError, TraceError) as refusal:
        assert f"{prefix.name}.py, line " in str(refusal), f"no line is named: {refusal}"
        return str(refusal)
    finally:
        linecache.clearcache()
    _compare(paddle.jit.load(prefix), samples)
    if predicts:
        config = inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
        predictor = inference.create_predictor(config)
        _compare(lambda *inputs: predictor.run(list(inputs)), samples)
    if records:
        sides = [(i, *pair) for i, each in enumerate(samples) for pair in zip("xy", each)]
        arrays = {f"{side}{i}_{j}": x for i, side, each in sides for j, x in enumerate(each)}
        np.savez(prefix, **arrays, empties=[_meets_empties(model, x) for x, _ in samples])
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("count", type=int, nargs="?", default=20_000)
    parser.add_argument("--keep", type=Path, help="a folder for the files and the eager outputs")
    parser.add_argument("--predicted", type=int, default=_PREDICTED, help="one model in so many")
    given = parser.parse_args()
    gc.set_threshold(50_000)  # Collecting would take a tenth of the time.
    totals, reasons = collections.Counter(), collections.defaultdict(list)
    for seed in range(given.first, given.first + given.count):
        with tempfile.TemporaryDirectory() as temporary:
            folder = given.keep or Path(temporary)
            folder.mkdir(exist_ok=True)
            try:
                refusal = check(seed, folder, seed % given.predicted == 0, bool(given.keep))
            except Exception as error:
                kind = "wrong" if isinstance(error, AssertionError) else "crashed"
                totals[kind] += 1
                source = (folder / f"model_{seed}.py").read_text(encoding="utf-8")
                print(f"Seed {seed} {kind}:\n{source[len(PRELUDE) :]}", end="")
                print(traceback.format_exc(limit=-3)[-900:], flush=True)
                continue
        totals["refused" if refusal else "right"] += 1
        if (seed - given.first) % 1000 == 999:
            print(f"Up to seed {seed}: {dict(totals)}", flush=True)
        if refusal:
            reasons[re.sub(r"^.*?line \d+: |, at \S+ line \d+", "", refusal)[:110]].append(seed)
    for reason, seeds in sorted(reasons.items(), key=lambda pair: -len(pair[1])):
        print(f"{len(seeds):6} refused, such as {seeds[:4]}: {reason}")
    print(f"{given.count} models:", ", ".join(f"{n} {name}" for name, n in totals.items()))
    sys.exit(totals["wrong"] + totals["crashed"] > 0)


if __name__ == "__main__":
    main()
