"""An exported model's pair of files."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from .._core.dtypes import BY_NUMPY, as_dtype
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import Spec
from .._formats.programs import MAX_BYTES, read_program
from .._formats.source import BadFile
from .._formats.weights import read_weights
from .._ir.program import Operation, Program
from ..utils._files import opened_together, settle
from .interpreter import check

PROGRAM_SUFFIX, WEIGHTS_SUFFIX, OLD_SUFFIX = ".json", ".pdiparams", ".pdmodel"
_CONVERT = (
    "is in the .pdmodel format of Paddle 2, which Oarlock does not read. Convert it with "
    "PaddlePaddle 3: paddle.jit.save(paddle.jit.load(old_prefix), new_prefix), or export the "
    "network again"
)


class Input(NamedTuple):
    name: str
    spec: Spec  # With -1 for an open size.

    def converted(self, array: np.ndarray) -> np.ndarray:
        """An input of integers or truth values takes other real numbers, if none would change."""
        wanted, given = self.spec.dtype, BY_NUMPY[array.dtype]
        if given is wanted or wanted._kind not in ("int", "bool") or given._kind == "complex":
            return array
        with np.errstate(invalid="ignore"):
            result = array.astype(wanted._numpy)
        if (is_changed := result != array).any():
            raise DTypeError(
                f"The input {self.name!r} must be {wanted._label}, but it is {given._label} and "
                f"holds {array[is_changed][0]}."
            )
        return result

    def check(self, given: Spec) -> None:
        shape, dtype = self.spec
        if given.dtype is not dtype:
            raise DTypeError(
                f"The input {self.name!r} must be {dtype._label}, but it is {given.dtype._label}."
            )
        if len(given.shape) != len(shape):
            raise ShapeError(
                f"The input {self.name!r} must be like {list(shape)}, but has shape "
                f"{list(given.shape)}."
            )


class Model(NamedTuple):
    source: str
    program: Program
    arrays: dict[str, np.ndarray]  # By name.
    inputs: list[Input]
    outputs: list[str]


@contextlib.contextmanager
def _reading(file: IO[bytes] | None, title: str) -> Iterator[IO[bytes]]:
    """`file`, which must exist. Errors get its name."""
    if file is None:
        raise ValueError(f"There is no file {title}.")
    try:
        yield file
    except BadFile as error:
        raise ValueError(f"{title} {error}.") from None
    except NotImplementedError as error:
        raise NotImplementedError(f"{title} {error}.") from None


def _name_of(operation: Operation) -> str:
    name = operation.attributes.get("name")
    if type(name) is not str:
        raise BadFile("is damaged: an input or an output has no name")
    return name


def _input(operation: Operation) -> Input:
    attributes: dict[str, Any] = operation.attributes
    try:
        spec = Spec(tuple(map(int, attributes["shape"])), as_dtype(str(attributes["dtype"])))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadFile("is damaged: an input has no shape or dtype") from None
    return Input(_name_of(operation), spec)


def read_model(program_source: str | bytes, weights_source: str | bytes) -> Model:
    """Each source is a path, or the contents of a file."""
    sources = program_source, weights_source
    with opened_together(*(each for each in sources if isinstance(each, str))) as opened:
        files = [opened.pop(0) if isinstance(each, str) else io.BytesIO(each) for each in sources]
        title = program_source if isinstance(program_source, str) else "the program in memory"
        name = weights_source if isinstance(weights_source, str) else "the weights in memory"
        return _read(files[0], title, files[1], name)


def _method_names(prefix: str) -> list[str]:
    settle(prefix + PROGRAM_SUFFIX)
    folder, stem = os.path.split(prefix)
    pattern = re.compile(rf"{re.escape(stem)}\.(\w+){re.escape(PROGRAM_SUFFIX)}")
    try:
        names = sorted(os.listdir(folder or os.curdir))
    except OSError:  # Opening the model says what is wrong, if anything is.
        return []
    return [match[1] for match in map(pattern.fullmatch, names) if match]


def read_methods(prefix: str) -> tuple[Model, dict[str, Model | Exception]]:
    """The model at `prefix`, and by name, those at `prefix.name`: its layer's other methods.

    Such a file may be unrelated, so one that cannot be read gives its error and raises none.
    """
    names = _method_names(prefix)
    stems = [prefix, *(f"{prefix}.{name}" for name in names)]
    paths = [stem + suffix for stem in stems for suffix in (PROGRAM_SUFFIX, WEIGHTS_SUFFIX)]
    with opened_together(*paths) as files:
        first, *others = zip(files[::2], paths[::2], files[1::2], paths[1::2])
        model, methods = _read(*first), dict[str, Model | Exception]()
        for name, pair in zip(names, others):
            try:
                methods[name] = _read(*pair)
            except (ValueError, NotImplementedError) as error:
                methods[name] = error.with_traceback(None)
    return model, methods


def _read(
    program_file: IO[bytes] | None, title: str, weights_file: IO[bytes] | None, weights_title: str
) -> Model:
    old = title.removesuffix(PROGRAM_SUFFIX) + OLD_SUFFIX
    if program_file is None and os.path.exists(old):
        raise ValueError(f"{old} {_CONVERT}.")
    with _reading(program_file, title) as file:
        text = file.read(MAX_BYTES + 1)
        if text.startswith(b"\n") and not text.lstrip().startswith(b"{"):  # A protocol buffer.
            raise BadFile(_CONVERT)
        program = read_program(text)
        check(program)
        inputs = list(map(_input, program.named("data")))
        outputs = list(map(_name_of, program.named("fetch")))
    arrays = {}
    if program.weights:
        with _reading(weights_file, weights_title) as file:
            arrays = read_weights(file, program.weights.values())
    return Model(title, program, arrays, inputs, outputs)
