"""Reading GraphNet's graphs as text, and choosing among them.

A graph is a function of `_C_ops` calls. A comment above each call has its types.
"""

import math
import random
import re
from pathlib import Path
from typing import NamedTuple

_CALL = re.compile(r"# \w+\.(\w+): \((.*)\) <- \((.*)\)\n((?:.+\n)+)")
_TYPE = re.compile(r"(?<!\w)((?:-?\d+x)*)x?([a-z]+\d*)\b")
_ARGUMENTS = re.compile(r"paddle\.(?:_C_ops\.)?\w+\((.*?)\)(?:,lambda|del|$)")
_VALUE = re.compile(r"\b[a-z]\w*_\d+\b")
_NUMBER = re.compile(r'float\("([^"]*)"\)|(?<![\w"])(-?\d+)')
_HOLD_DATA = ("full", "assign_value_")  # Their attributes are sizes and values, not settings.
_GUESSED_SIZE = 64


class Graph(NamedTuple):
    name: str
    features: frozenset[str]  # Its operators, each with its attributes and dtypes.
    cost: float  # Roughly, in elements that are written.


def _shapes(types):
    return [[int(n) for n in sizes.split("x")[:-1]] for sizes, _ in _TYPE.findall(types)]


def _kind_of_number(match):
    """Small whole numbers are settings, such as axes and strides. Others are sizes or factors."""
    number = float(match[1] or match[2])
    return f"{number:g}" if number in (0, 1) or (match[2] and abs(number) < 8) else "n"


def _feature(operator, results, operands, code):
    found = _ARGUMENTS.search("".join(code.split()))
    settings = found[1].rstrip(",") if found and operator not in _HOLD_DATA else ""
    dtypes = sorted({dtype for _, dtype in _TYPE.findall(f"{results} {operands}")})
    settings = _NUMBER.sub(_kind_of_number, _VALUE.sub("_", settings))
    return f"{operator}({settings}) {' '.join(dtypes)}"


def _declared_shapes(path):
    found = re.findall(r"shape = \[([\d, ]*)\]", path.read_text("utf-8"))
    return [[int(n) for n in re.findall(r"\d+", each)] for each in found]


def read(root, folder):
    inputs, weights = (_declared_shapes(folder / f"{n}_meta.py") for n in ("input", "weight"))
    batch = [*max(inputs, key=math.prod, default=[]), 1][0]

    def size(shape):
        return math.prod(
            n if n >= 0 else _GUESSED_SIZE if i else batch for i, n in enumerate(shape)
        )

    features, cost = set(), 20 * sum(map(math.prod, inputs + weights))
    for operator, results, operands, code in _CALL.findall(
        (folder / "model.py").read_text("utf-8")
    ):
        if operator not in ("combine", "split", "full_int_array") or "_C_ops" in code:
            features.add(_feature(operator, results, operands, code))
            depth = 0  # Of a product's sums.
            if "conv2d" in operator or operator == "matmul":
                x, weight = _shapes(operands)[:2]
                depth = abs(x[-1] if operator == "matmul" else math.prod(weight[1:]))
            cost += 1e6 + size(_shapes(results)[0]) * (1 + depth / 20)
    return Graph(folder.relative_to(root).as_posix(), frozenset(features), cost)


def read_all(root: Path):
    return [read(root, path.parent) for path in sorted(root.glob("**/model.py"))]


def covering(graphs, covered=frozenset()):
    """Cheap graphs that together have every feature of `graphs` that is not yet `covered`."""
    wanted, chosen = set().union(*(graph.features for graph in graphs)) - covered, []
    while wanted:
        chosen.append(max(graphs, key=lambda graph: len(graph.features & wanted) / graph.cost))
        wanted -= chosen[-1].features
    return chosen


def shuffled(graphs):
    return random.Random(0).sample(graphs, len(graphs))


def open_axes(code):
    """By the name of an input: the axes whose sizes the graph leaves open."""
    found = {}
    for _, _, operands, call in _CALL.findall(code):
        if "data_" not in call:
            continue
        call = "".join(call.split())
        arguments = _ARGUMENTS.search(call) or re.search(r"=\[?(.*?)(?:\]|del|$)", call)
        types = re.findall(r"\[.*?\]|[^, ]+", operands)
        for argument, kind in zip(arguments[1].split(","), types):
            if re.fullmatch(r"data_\d+", argument) and kind != "None":
                found.setdefault(argument, {i for i, n in enumerate(_shapes(kind)[0]) if n < 0})
    return found
