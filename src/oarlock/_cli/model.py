"""`oarlock model`: what an exported model takes, gives and is made of, and where its time goes."""

from __future__ import annotations

import argparse
import collections
import contextlib
import math
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn

import numpy as np

from .. import inference
from .._core.dtypes import BY_NUMPY
from .._exchange.models import OLD_SUFFIX, PROGRAM_SUFFIX, WEIGHTS_SUFFIX, Input
from .._exchange.paddle2 import translated
from .._formats.old_programs import is_old_program, read_old_program
from .._formats.programs import MAX_BYTES, read_program
from .._formats.source import BadFile
from .._ir.program import STRUCTURAL, Program, walk
from .._operators import operator_for
from .layer_times import Times, measured

STATUS = (
    "The exit status is 0 if all is well, 1 if the model needs an operator that Oarlock lacks, 2 "
    "for a bad command, 3 if its files cannot be read, and 4 if it fails on the inputs."
)
Refuse = Callable[[str], NoReturn]


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, but got {text!r}")
    return int(text)


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"\d+([x,]\d+)*", sizes):
        raise argparse.ArgumentTypeError(f"expected a shape such as x=1,3,48,320, but got {text!r}")
    return name, tuple(map(int, re.split("[x,]", sizes)))


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a prefix, a folder with one model, or either of its files")
    add("--program", action="store_true", help="print the program too")
    summary = "of the input NAME, or of every input with as many axes; may be repeated"
    add("--shape", type=_shape, action="append", default=[], metavar="[NAME=]N,N", help=summary)
    add("--inputs", metavar="FILE.npz", help="arrays by input name, in place of made-up ones")
    add("--threads", type=_count, default=0, help="default: as the process")
    add("--runs", type=_count, default=10, help="requests to time (default 10); 0 runs nothing")
    add("--depth", type=_count, default=0, help="add up the layers that lie deeper than this")


def _config(path: str) -> inference.Config:
    if os.path.isdir(path) and not os.path.isfile(path + PROGRAM_SUFFIX):
        return inference.Config(path)
    prefix, suffix = os.path.splitext(path)
    if suffix in (PROGRAM_SUFFIX, OLD_SUFFIX):
        is_alone = suffix == OLD_SUFFIX and not os.path.exists(prefix + WEIGHTS_SUFFIX)
        return inference.Config(path, "" if is_alone else prefix + WEIGHTS_SUFFIX)
    folder, name = os.path.split(prefix if suffix == WEIGHTS_SUFFIX else path)
    if not os.path.isdir(folder or os.curdir):
        raise ValueError(f"There is no folder {folder}.")
    return inference.Config(folder or os.curdir, name)


def _print(lines: Iterable[str]) -> None:
    """Names come from the file, so a terminal gets none of their control characters."""
    for line in lines:
        print("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line))


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    for position, line in enumerate([*lines] or ["none"]):
        yield f"{'' if position else title:<13}{line}"


def _typed(name: object, dtype: object, shape: object) -> str:
    return f"{name}: {dtype} {re.sub(r'-1(?![0-9])', '?', str(shape))}"


def _description(program: Program) -> Iterator[str]:
    """It takes nothing for granted, since the program may not have passed its checks."""
    inputs = (
        map(each.attributes.get, ("name", "dtype", "shape")) for each in program.named("data")
    )
    specs = {each.name: each.spec for each in program.weights.values()}.values()
    numbers = sum(math.prod(spec.shape) for spec in specs)
    size = sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in specs)
    names = (each.name for each in walk(program.operations))
    counts = collections.Counter(name for name in names if STRUCTURAL.get(name) != 0)
    lacking = [name for name in counts if name not in STRUCTURAL and not operator_for(name)]
    kinds = ", ".join(f"{name}={count}" for name, count in counts.most_common())
    yield from _section("inputs", (_typed(*each) for each in inputs))
    yield from _section("outputs", (str(y.attributes.get("name")) for y in program.named("fetch")))
    weights = f"{len(specs):,} tensors, {numbers:,} numbers, {size / 1e6:,.1f} MB"
    yield from _section("weights", [weights])
    yield from _section("operators", [f"{counts.total():,} in all", *textwrap.wrap(kinds, 86)])
    yield from _section("unsupported", textwrap.wrap(", ".join(sorted(lacking)), 86))


def _unchecked(data: bytes) -> Program:
    if is_old_program(data):
        return translated(read_old_program(data), to_describe=True)
    return read_program(data)


def _describe(path: str, program: Program, in_full: bool) -> None:
    _print([*_section("model", [path]), *_description(program)])
    _print(["", *str(program).splitlines()] if in_full else [])


def _given(path: str | None, refuse: Refuse) -> dict[str, np.ndarray]:
    try:
        if path is None:
            return {}
        with open(path, "rb") as file, np.load(file) as archive:
            return dict(archive)
    except Exception as error:  # NumPy and zipfile have many kinds.
        refuse(f"--inputs: {path} is not an .npz file that can be read ({error})")


def _request(
    inputs: Sequence[Input], options: argparse.Namespace, refuse: Refuse
) -> dict[str, np.ndarray | None]:
    """Floats are drawn from [0, 1), and other numbers are 1. None lacks a shape."""
    given, shapes = _given(options.inputs, refuse), dict[str, tuple[int, ...]]()
    ranks = {name: len(spec.shape) for name, spec in inputs if name not in given}
    if options.inputs and len(ranks) == len(inputs):
        refuse(f"--inputs: the model takes {[*ranks]}, but the file holds {[*given]}")
    for name, shape in sorted(options.shape, key=lambda each: bool(each[0])):
        fitting = [each for each in ranks if name in ("", each) and ranks[each] == len(shape)]
        if not fitting:
            which = f"input {name!r}" if name else "input"
            refuse(f"--shape: no {which} with {len(shape)} axes is in need of a shape")
        shapes.update(dict.fromkeys(fitting, shape))
    rng, request = np.random.default_rng(0), dict[str, np.ndarray | None]()
    for name, (declared, dtype) in inputs:
        shape = shapes.get(name, tuple(1 if n < 0 and not i else n for i, n in enumerate(declared)))
        if name in given or min(shape, default=0) < 0:
            request[name] = given.get(name)
        else:
            make = rng.random if dtype._kind == "float" else np.ones
            request[name] = np.asarray(make(shape)).astype(dtype._numpy)
    return request


def _table(times: Times) -> Iterator[str]:
    total = sum(row.nanoseconds for row in times.rows) or 1
    width = max([len("mostly"), *(len(row.work) for row in times.rows)])
    yield f"       ms   share  GFLOP/s  {'mostly':<{width}}  layer"
    for layer, nanoseconds, flops, work in times.rows:
        rate = f"{flops / nanoseconds:.1f}" if flops and nanoseconds else ""
        figures = f"{nanoseconds / 1e6:9.3f} {nanoseconds / total:7.1%} {rate:>8}"
        yield f"{figures}  {work:<{width}}  {layer}"
    yield f"{total / 1e6:9.3f} in all, with each kernel launched by itself"


def _time(predictor: inference.Predictor, options: argparse.Namespace, refuse: Refuse) -> None:
    request = _request(predictor._model.inputs, options, refuse)
    arrays = {name: x for name, x in request.items() if x is not None}
    if lacking := [name for name in request if name not in arrays]:
        wanted = " ".join(f"--shape {name}=N,N,..." for name in lacking)
        _print(["", f"Not timed, because sizes are open. Give {wanted}, or --inputs."])
        return
    for name, x in arrays.items():
        predictor.get_input_handle(name).copy_from_cpu(x)

    def typed(name: str, x: np.ndarray) -> str:
        return _typed(name, BY_NUMPY[x.dtype]._label, list(x.shape))

    _print(["", *_section("request", (typed(*pair) for pair in arrays.items()))])
    times = measured(predictor, options.runs, options.depth)
    names = predictor.get_output_names()
    results = (typed(name, predictor.get_output_handle(name).copy_to_cpu()) for name in names)
    lines = [
        f"{times.median / 1e6:.3f} ms, the median of {options.runs}",
        f"{times.first / 1e6:.0f} ms for the first, which plans and compiles",
    ]
    _print([*_section("answer", results), *_section("time", lines), "", *_table(times)])


def _fail(error: Exception, status: int) -> int:
    print(error, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return status


def main(options: argparse.Namespace, refuse: Refuse) -> int:
    try:
        config = _config(options.path)
    except (ValueError, OSError) as error:
        return _fail(error, 3)
    if options.threads:
        config.set_cpu_math_library_num_threads(options.threads)
    try:
        predictor = inference.create_predictor(config)
    except (NotImplementedError, ValueError, OSError) as error:
        with contextlib.suppress(BadFile, OSError), open(config.prog_file(), "rb") as file:
            _describe(file.name, _unchecked(file.read(MAX_BYTES + 1)), options.program)
        return _fail(error, 1 if isinstance(error, NotImplementedError) else 3)
    _describe(config.prog_file(), predictor._model.program, options.program)
    try:
        if options.runs:
            _time(predictor, options, refuse)
    except (ValueError, TypeError, IndexError, RuntimeError, MemoryError) as error:
        return _fail(error, 1 if isinstance(error, NotImplementedError) else 4)
    return 0
