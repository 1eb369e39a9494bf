"""Finding where NaNs and infinities arise, and which operations run in which precision."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .._compiler.trees import leaves_of
from .._core.dtypes import BY_NUMPY, float32
from .._core.frames import is_ours
from .._core.primitive import Primitive
from .._core.state import state
from .._core.tensor import Tensor, literal
from .._operators import names_of
from .._ops.arguments import tensor_argument
from ._inspector import observe

__all__ = [
    "DebugMode", "TensorCheckerConfig", "check_layer_numerics", "check_numerics",
    "collect_operator_stats", "compare_accuracy", "disable_operator_stats_collection",
    "disable_tensor_checker", "enable_operator_stats_collection", "enable_tensor_checker",
]  # fmt: skip

_FLOAT16_MAX = float(np.finfo(np.float16).max)
_COLUMNS = ("float16", "bfloat16", "float32", "other")


class DebugMode(enum.Enum):
    """What a check does."""

    CHECK_NAN_INF_AND_ABORT = 0  # Raise at a NaN or an infinity.
    CHECK_NAN_INF = 1  # Report them.
    CHECK_ALL_FOR_OVERFLOW = 2  # Also report float32 values that float16 cannot hold.
    CHECK_ALL = 3  # Report every tensor.


class _Summary:
    def __init__(self, array: np.ndarray) -> None:
        self.dtype, self.shape = BY_NUMPY[array.dtype], list(array.shape)
        values = array.astype(np.float64)
        self.nans, self.infinities = np.isnan(values).sum(), np.isinf(values).sum()
        self.zeros = (values == 0).sum()
        with np.errstate(all="ignore"):
            self.range = [values.max(), values.min(), values.mean()] if values.size else [0.0] * 3

    def __str__(self) -> str:
        return (
            f"{self.dtype._label}{self.shape} with {self.nans} NaN, {self.infinities} infinite and "
            "{} zero elements (max {:.6g}, min {:.6g}, mean {:.6g})"
        ).format(self.zeros, *self.range)

    def finding(self, mode: DebugMode, source: Callable[[], str], is_wrong: bool) -> str | None:
        """The line to report, if any. In the mode that aborts, it is raised."""
        if mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and self.dtype is float32:
            is_wrong = is_wrong or max(map(abs, self.range)) > _FLOAT16_MAX
        if is_wrong or mode is DebugMode.CHECK_ALL:
            if mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
                raise RuntimeError(f"There is a NaN or an infinity: {source()} gave {self}.")
            return f"{source()} gave {self}."
        return None


def _checked_mode(mode: DebugMode) -> DebugMode:
    if not isinstance(mode, DebugMode):
        raise TypeError(f"debug_mode must be a DebugMode, but it is {mode!r}.")
    return mode


def check_numerics(
    tensor: Tensor,
    op_type: str,
    var_name: str,
    debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
) -> tuple[Tensor, Tensor]:
    """The counts of NaNs, infinities and zeros, and the largest, smallest and mean value."""
    summary = _Summary(tensor_argument("check_numerics", tensor)._array())
    is_wrong = bool(summary.nans or summary.infinities)
    line = summary.finding(_checked_mode(debug_mode), lambda: f"{op_type} ({var_name})", is_wrong)
    if line:
        print(line)
    counts = np.array([summary.nans, summary.infinities, summary.zeros], np.int64)
    return literal(counts), literal(np.array(summary.range, np.float32))


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a layer's `forward` raise if an input or an output holds a NaN or an infinity."""

    @functools.wraps(func)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        def check(role: str, values: Any) -> Any:
            for position, tensor in enumerate(leaves_of(values)):
                if isinstance(tensor, Tensor) and tensor.dtype._kind == "float":
                    check_numerics(tensor, type(self).__name__, f"{role} {position}")
            return values

        check("input", (args, kwargs))
        return check("output", func(self, *args, **kwargs))

    return forward


class TensorCheckerConfig:
    """Settings for `enable_tensor_checker`.

    Findings go to `worker.log` in `output_dir`, or else are printed, each with the innermost
    `stack_height_limit` lines of the program. The lists name operators or primitives. With
    `debug_step=[start, end]`, only those calls of `enable_tensor_checker` count, the first being 1.
    """

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | None = None,
        checked_op_list: Sequence[str] | None = None,
        skipped_op_list: Sequence[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        if isinstance(checked_op_list, str) or isinstance(skipped_op_list, str):
            raise TypeError("TensorCheckerConfig: give a list of names, not one string.")
        if debug_step is not None and not (len(debug_step) == 2 and debug_step[0] < debug_step[1]):
            raise ValueError(f"debug_step must be [start, end], but it is {debug_step}.")
        self.enable, self.debug_mode = enable, _checked_mode(debug_mode)
        self.output_dir, self.stack_height_limit = output_dir, stack_height_limit
        self.checked_op_list, self.skipped_op_list = checked_op_list, skipped_op_list
        self.debug_step = debug_step
        self.current_step_id = 0

    def _check(self, primitive: Primitive, operands: list[np.ndarray]) -> Callable[..., None]:
        # Masks hold infinities on purpose, so one counts only where it is new.
        had_infinity = any(np.isinf(array).any() for array in _floating(operands))

        def check(results: list[np.ndarray]) -> None:
            if primitive.moves_only or not self._covers(primitive):
                return
            for summary in map(_Summary, _floating(results)):
                is_wrong = bool(summary.nans or (summary.infinities and not had_infinity))
                source = functools.partial(_source, primitive, self.stack_height_limit)
                if line := summary.finding(self.debug_mode, source, is_wrong):
                    self._report(line)

        return check

    def _covers(self, primitive: Primitive) -> bool:
        if not (self.checked_op_list or self.skipped_op_list):
            return True
        operator = state.operator or ""
        names = {*names_of(primitive.name), *names_of(operator)}
        if (forward := operator.removesuffix("_grad")) != operator:
            names.update(f"{name}_grad" for name in names_of(forward))
        is_checked = not self.checked_op_list or not names.isdisjoint(self.checked_op_list)
        return is_checked and names.isdisjoint(self.skipped_op_list or ())

    def _report(self, line: str) -> None:
        if self.output_dir is None:
            print(line)
            return
        Path(self.output_dir).mkdir(parents=True, exist_ok=True)
        with Path(self.output_dir, "worker.log").open("a", encoding="utf-8") as log:
            print(line, file=log)


def _floating(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return [array for array in arrays if BY_NUMPY[array.dtype]._kind == "float"]


def _source(primitive: Primitive, height: int) -> str:
    name, operator = primitive.name, state.operator or primitive.name
    if operator.endswith("_grad"):
        name += f", in the gradient of {operator.removesuffix('_grad')}"
    elif operator != name:
        name += f", in {operator}"
    frames = [pair for pair in traceback.walk_stack(sys._getframe()) if not is_ours(pair[0])]
    places = (f"{frame.f_code.co_filename}, line {line}" for frame, line in frames[:height])
    return f"{name} ({'; '.join(places)})" if height > 0 else name


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Check the result of every operation from now on, backward passes and optimizers included.

    Converted code then runs one primitive at a time.
    """
    config = checker_config
    config.current_step_id += 1
    is_due = config.debug_step is None or config.current_step_id in range(*config.debug_step)
    observe("checker", config._check if config.enable and is_due else None)


def disable_tensor_checker() -> None:
    observe("checker", None)


class _Tally(collections.defaultdict[str, collections.Counter[str]]):
    def __call__(self, primitive: Primitive, operands: list[np.ndarray]) -> Callable[..., None]:
        def count(results: list[np.ndarray]) -> None:
            label = BY_NUMPY[results[0].dtype]._label
            self[primitive.name][label if label in _COLUMNS else "other"] += 1

        return count


def enable_operator_stats_collection() -> None:
    """Start counting the primitives that run, by the dtype of their result."""
    observe("statistics", _Tally(collections.Counter))


def disable_operator_stats_collection() -> None:
    """Stop counting, and print the table."""
    tally = observe("statistics", None)
    if isinstance(tally, _Tally):
        line = ("{:<32}" + "{:>10}" * len(_COLUMNS)).format
        print(line("operation", *_COLUMNS))
        for name, counts in sorted(tally.items()):
            print(line(name, *(counts[column] for column in _COLUMNS)))


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """Count the primitives that run inside this block, and then print the table."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()


def compare_accuracy(
    dump_path: str,
    another_dump_path: str,
    output_filename: str,
    loss_scale: float = 1,
    dump_all_tensors: bool = False,
) -> NoReturn:
    raise NotImplementedError(
        "Oarlock does not have compare_accuracy. The logs that it would compare are plain text."
    )
