"""Finding and reading an exported model's files."""

from __future__ import annotations

import contextlib
import io
import operator
import os
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from .._core.dtypes import BY_NUMPY, as_dtype
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import Spec
from .._formats import checkpoint
from .._formats.old_programs import is_old_program, read_old_program
from .._formats.programs import MAX_BYTES, read_program
from .._formats.source import BadFile
from .._formats.weights import Fits, fits_loosely, read_weights
from .._ir.program import Operation, Program, Weight
from .._ops.flags import use_pir_api
from ..utils._files import opened_together, settle
from .interpreter import check
from .paddle2 import translated

PROGRAM_SUFFIX, WEIGHTS_SUFFIX, OLD_SUFFIX = ".json", ".pdiparams", ".pdmodel"
NOTES_SUFFIX = ".info"  # After the name of a `.pdmodel`'s weights.
SEPARATE = ""  # As the path of the weights: each has a file of its name, beside the program.
_OLDEST_PROGRAM, _OLDEST_WEIGHTS = "__model__", ("__params__", "__variables__")
_PROGRAM_IN_MEMORY = "the program in memory"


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


def is_json_program(path: str) -> bool:
    """A `.json` file beside a model may also be its user's own."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return re.match(rb'\s*\{\s*"base_code"', file.read(256)) is not None
    return False


def files_at(prefix: str) -> tuple[str, str]:
    """The paths of a program and its weights. Of two formats, the one that is written counts."""
    settle(new := prefix + PROGRAM_SUFFIX)
    is_old = os.path.isfile(prefix + OLD_SUFFIX) and not (use_pir_api() and is_json_program(new))
    return prefix + OLD_SUFFIX if is_old else new, prefix + WEIGHTS_SUFFIX


def oldest_files_in(folder: str) -> tuple[str, str]:
    """The same for a folder in the layout from before models had a prefix."""
    paths = (os.path.join(folder, name) for name in _OLDEST_WEIGHTS)
    return os.path.join(folder, _OLDEST_PROGRAM), next(filter(os.path.isfile, paths), SEPARATE)


def files_in(folder: str) -> tuple[str, str] | None:
    """The same for the model in `folder`, if it has exactly one."""
    names = set(os.listdir(folder) if os.path.isdir(folder) else ())
    stems = {name.removesuffix(WEIGHTS_SUFFIX) for name in names if name.endswith(WEIGHTS_SUFFIX)}
    paired = (stem for stem in stems if {stem + PROGRAM_SUFFIX, stem + OLD_SUFFIX} & names)
    found = [files_at(os.path.join(folder, stem)) for stem in paired]
    if not found and _OLDEST_PROGRAM in names:
        return oldest_files_in(folder)
    found = found or [(os.path.join(folder, n), SEPARATE) for n in names if n.endswith(OLD_SUFFIX)]
    return found[0] if len(found) == 1 else None


def read_model(
    program_source: str | bytes, weights_source: str | bytes, to_train: bool = False
) -> Model:
    """Each source is a path, or the contents of a file.

    `to_train` also reads which weights are frozen, where a file of its own says so.
    """
    if isinstance(program_source, str) and program_source.endswith(OLD_SUFFIX):
        # Scripts from Paddle 2 still give this name to what `jit.save` has written.
        newer = files_at(program_source.removesuffix(OLD_SUFFIX))[0]
        if not os.path.exists(program_source) and os.path.isfile(newer):
            program_source = newer
    sources = program_source, weights_source
    with opened_together(*(each for each in sources if isinstance(each, str))) as opened:
        files = [opened.pop(0) if isinstance(each, str) else io.BytesIO(each) for each in sources]
        title = program_source if isinstance(program_source, str) else _PROGRAM_IN_MEMORY
        name = weights_source if isinstance(weights_source, str) else "the weights in memory"
        notes = name + NOTES_SUFFIX if to_train and name else None
        return _read(files[0], title, files[1], name, notes)


def _method_names(prefix: str, suffix: str) -> list[str]:
    folder, stem = os.path.split(prefix)
    pattern = re.compile(rf"{re.escape(stem)}\.(\w+){re.escape(suffix)}")
    try:
        names = sorted(os.listdir(folder or os.curdir))
    except OSError:  # Opening the model says what is wrong, if anything is.
        return []
    return [match[1] for match in map(pattern.fullmatch, names) if match]


def read_methods(prefix: str) -> tuple[Model, dict[str, Model | Exception]]:
    """The model at `prefix`, and by name, those at `prefix.name`: its layer's other methods.

    Such a file may be unrelated, so one that cannot be read gives its error and raises none.
    """
    suffixes = [path.removeprefix(prefix) for path in files_at(prefix)]
    names = _method_names(prefix, suffixes[0])
    stems = [prefix, *(f"{prefix}.{name}" for name in names)]
    paths = [stem + suffix for stem in stems for suffix in suffixes]
    with opened_together(*paths) as files:
        first, *others = zip(files[::2], paths[::2], files[1::2], paths[1::2])
        notes = paths[1] + NOTES_SUFFIX  # They are for all the methods.
        model, methods = _read(*first, notes), dict[str, Model | Exception]()
        for name, pair in zip(names, others):
            try:
                methods[name] = _read(*pair, notes)
            except (ValueError, NotImplementedError) as error:
                methods[name] = error.with_traceback(None)
    return model, methods


def _read(
    program_file: IO[bytes] | None,
    title: str,
    weights_file: IO[bytes] | None,
    weights_title: str,
    notes_path: str | None,
) -> Model:
    with _reading(program_file, title) as file:
        data = file.read(MAX_BYTES + 1)
        is_named_old = title.endswith((OLD_SUFFIX, _OLDEST_PROGRAM)) and not data.startswith(b"{")
        old = read_old_program(data) if is_named_old or is_old_program(data) else None
        program = translated(old) if old else read_program(data)
        check(program)
        inputs = list(map(_input, program.named("data")))
        outputs = list(map(_name_of, program.named("fetch")))
    specs: dict[str, Spec | None] = {each.name: each.spec for each in program.weights.values()}
    arrays = {}
    if specs and old and weights_title == SEPARATE and title != _PROGRAM_IN_MEMORY:
        arrays = {name: _separate_weight(title, name, spec) for name, spec in specs.items()}
    elif specs:
        unused = dict.fromkeys(each.name for each in old.stored) if old else {}
        with _reading(weights_file, weights_title or f"with the weights of {title}") as file:
            arrays = read_weights(file, unused | specs, fits_loosely if old else operator.eq)
    if old:
        learning = _learning(notes_path) if notes_path else None
        for value, (name, _, is_trainable) in program.weights.items():
            spec = Spec(arrays[name].shape, BY_NUMPY[arrays[name].dtype])
            is_trainable &= learning is None or name in learning
            program.weights[value] = Weight(name, spec, is_trainable)
    return Model(title, program, arrays, inputs, outputs)


def weight_path(folder: str, name: str) -> str:
    """The file of one weight. A name may lead into a folder below `folder`, and nowhere else."""
    if re.search(r"[\\:\0]", name) or not all(part.strip(". ") for part in name.split("/")):
        raise ValueError(
            f"The model in {folder} has a weight whose name is no file's: {name[:80]!r}."
        )
    return os.path.join(folder, name)


def read_arrays(
    path: str, specs: Mapping[str, Spec | None], fits: Fits = operator.eq
) -> dict[str, np.ndarray]:
    with open(path, "rb") as file, _reading(file, path):
        return read_weights(file, specs, fits)


def _separate_weight(program_path: str, name: str, spec: Spec | None) -> np.ndarray:
    if not os.path.isfile(path := weight_path(os.path.dirname(program_path), name)):
        raise ValueError(
            f"{program_path} was given no file with all its weights, and there is no file "
            f"{path[:400]} with that one."
        )
    return read_arrays(path, {name: spec}, fits_loosely)[name]


def _learning(path: str) -> set[str] | None:
    """The weights that training changes, if the notes that Paddle 2 puts beside them are there."""
    if not os.path.isfile(path):
        return None
    notes = checkpoint.load(path, allow_pickle=False)
    if not (isinstance(notes, dict) and all(isinstance(each, dict) for each in notes.values())):
        raise ValueError(f"{path} is damaged: it does not describe weights.")
    learns = {name for name, each in notes.items() if each.get("trainable") is True}
    return {name for name in learns if notes[name].get("stop_gradient") is not True}
