"""Rules for the functions of the API that Paddle has as operators of their own.

A rule takes a builder and the function's own arguments, with values for tensors. Some rules take
only the calls that a condition accepts, and leave the others to their primitives.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import text
from ..._core.dims import is_open, surely
from ..._core.dtypes import float32, int32, int64, uint8
from ..._core.shapes import Spec
from ..._core.state import state
from ..._core.tensor import Tensor
from ..._ops import public as ops
from ..._ops.arguments import Function, as_ints
from ...nn import functional as F
from ...nn._rnn import RNNBase
from ...nn.functional._geometry import as_pads, per_axis
from ...nn.functional._resize import scaled
from ..operators.networks import CELL_MODES
from .builder import OPEN, Builder, Value, double, int64s
from .convolution import padded, with_two_axes
from .errors import NoCounterpart
from .primitives import expanded

_RULES: dict[Any, tuple[Callable[..., Any], Callable[..., Any]]] = {}  # And their conditions.
# Arguments that are numbers even where tensors give them.
_INTEGERS = ("k", "kernel_size", "output_size", "pad", "size", "stride")


def arguments_of(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    spellings = getattr(function, "_aliases", {})
    kwargs = {spellings.get(name, name): value for name, value in kwargs.items()}
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def rule_for(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The plain function, its rule and its arguments by name, or None."""
    if (plain := inspect.unwrap(function)) not in _RULES:
        return None
    rule, accepts = _RULES[plain]
    try:
        given = arguments_of(function, args, kwargs)
        for name in given.keys() & _INTEGERS:
            if any(isinstance(each, Tensor) for each in _listed(given[name])):
                numbers = [n for each in _listed(given[name]) for n in _integers(name, each)]
                given[name] = numbers[0] if len(numbers) == 1 else numbers
        return (plain, rule, given) if accepts(**given) else None
    except (TypeError, AttributeError):  # The function says what is wrong.
        return None


def _integers(name: str, value: Any) -> Sequence[Any]:
    return [None] if value is None else as_ints(name, value)


def _rule(*functions: Any, when: Any = lambda **_: True) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        _RULES.update(dict.fromkeys(map(inspect.unwrap, functions), (rule, when)))
        return rule

    return register


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


@_rule(
    ops.index_select,
    ops.gather,
    when=lambda index, axis, out, **_: (
        index.ndim == 1 and out is None and not isinstance(axis, Tensor)
    ),
)
def _index_select(b: Builder, x: Value, index: Value, axis: Any, **_: Any) -> Value:
    return b.op("gather", x, index, b.setting(axis or 0, int32))


@_rule(
    ops.mean,
    when=lambda x, dtype=None, out=None, **_: (
        x.dtype._kind == "float" and x.ndim and not (dtype or out)
    ),
)
def _mean(b: Builder, x: Value, axis: Any, keepdim: bool, **_: Any) -> Value:
    if isinstance(axis, Value):
        return b.op("mean", x, axis, keepdim=bool(keepdim))
    axes = () if axis is None else as_ints("mean", axis)
    return b.op("mean", x, b.ints(axes or range(x.ndim)), keepdim=bool(keepdim))


@_rule(ops.topk, when=lambda x, out=None, **_: x.ndim and out is None)
def _topk(b: Builder, x: Value, k: Any, axis: int | None, largest: bool, **_: Any) -> list[Value]:
    count, along = b.setting(k, int32), -1 if axis is None else axis
    return b.op("topk", x, count, axis=along, largest=bool(largest), sorted=True)


def _channels_first(b: Builder, function: Any, x: Value, data_format: str | None) -> Any:
    if not (data_format or "").upper().endswith("C") or x.ndim < 3:
        return function(x)
    result = function(b.op("transpose", x, perm=[0, x.ndim - 1, *range(1, x.ndim - 1)]))
    results = [b.op("transpose", y, perm=[0, *range(2, x.ndim), 1]) for y in _listed(result)]
    return results if type(result) is list else results[0]


def _pool(kind: str, b: Builder, x: Value, data_format: str | None = None, **given: Any) -> Value:
    axes, extra = x.ndim - 2, [1] * (x.ndim == 3)
    is_adaptive, padding = "output_size" in given, given.get("padding", 0)

    def pool(x: Value) -> Any:
        strides: Sequence[int] = (1,) * axes
        if is_adaptive:
            sizes = _listed(given["output_size"])
            sizes = sizes * (axes // len(sizes))
            window = [x.shape[i - axes] if n is None else n for i, n in enumerate(sizes)]
        else:
            window = list(per_axis("pool", "kernel_size", given["kernel_size"], axes))
            strides = per_axis("pool", "stride", given["stride"] or window, axes)
        pads = [(0, 0)] * len(extra)
        is_last = (data_format or "").endswith("C")
        pads += as_pads(
            "pool", 0 if isinstance(padding, str) else padding, (1,) * axes, (), (), is_last
        )
        is_even = all(before == after for before, after in pads)
        attributes: dict[str, Any] = {
            "strides": int64s([*extra, *strides]),
            "paddings": int64s([each for pair in pads for each in pair[: 2 - is_even]]),
            "ceil_mode": bool(given.get("ceil_mode")),
            "exclusive": bool(given.get("exclusive", True)),
            "data_format": "NCDHW" if axes == 3 else "NCHW",
            "pooling_type": kind,
            "global_pooling": False,
            "adaptive": is_adaptive,
            "padding_algorithm": padding.upper() if isinstance(padding, str) else "EXPLICIT",
        }
        # For a maximum, `pool2d` ignores `adaptive`.
        if kind == "max" and (is_adaptive or given.get("return_mask")):
            if not is_even or isinstance(padding, str) or is_open(window):
                raise NoCounterpart("Paddle has no such pooling with this padding or size")
            found = b.op(
                f"max_pool{x.ndim - 2}d_with_index",
                x,
                kernel_size=[*extra, *window],
                strides=[*extra, *strides],
                paddings=[before for before, _ in pads],
                global_pooling=False,
                adaptive=is_adaptive,
                ceil_mode=bool(given.get("ceil_mode")),
            )
            return found if given["return_mask"] else found[0]
        if axes == 3:
            return b.op("pool3d", x, kernel_size=int64s(window), **attributes)
        return b.op("pool2d", x, b.ints([*extra, *window]), **attributes)

    return _channels_first(b, lambda x: with_two_axes(b, pool, x), x, data_format)


def _is_plain_pool(divisor_override: Any = None, **_: Any) -> bool:
    return divisor_override is None


for _kind in ("avg", "max"):
    _pools = (f"{prefix}{_kind}_pool{axes}d" for prefix in ("", "adaptive_") for axes in (1, 2, 3))
    _rule(*(getattr(F, n) for n in _pools), when=_is_plain_pool)(functools.partial(_pool, _kind))


def _is_plain_resizing(antialias: bool, **_: Any) -> bool:
    return not antialias


@_rule(F.interpolate, when=_is_plain_resizing)
def _interpolate(
    b: Builder, x: Value, size: Any, scale_factor: Any, mode: str, data_format: Any, **rest: Any
) -> Value:
    axes, mode = x.ndim - 2, mode.lower()
    given = _listed(scale_factor if size is None else size)
    if any(isinstance(each, Value) and each.constant is None for each in given):
        raise NoCounterpart("its scale_factor is a tensor")
    given = [n for each in given for n in np.ravel(getattr(each, "constant", each)).tolist()]
    given *= axes // len(given)

    def resize(x: Value) -> Value:
        numbers, is_sized = [1] * (x.ndim - 2 - axes) + given, size is not None
        if not is_sized and (mode == "area" or rest["recompute_scale_factor"]):
            numbers, is_sized = list(map(scaled, x.shape[2:], map(float, numbers))), True
        if mode == "area":
            return _pool("avg", b, x, output_size=numbers)
        sizes = (
            b.cast(b.ints([*map(math.trunc, numbers)]), int32)
            if is_sized and is_open(numbers)
            else None
        )
        fixed = [-1, -1, -1, *map(int, numbers if is_sized and sizes is None else ())][-3:]
        return b.op(
            *(f"{mode}_interp", x, sizes, None, None),
            data_format="NCHW",
            **dict(zip(("out_d", "out_h", "out_w"), fixed)),
            scale=[] if is_sized else list(map(double, numbers)),
            interp_method=mode,
            align_corners=bool(rest["align_corners"]),
            align_mode=int(rest["align_mode"]),
        )

    widened = functools.partial(with_two_axes, b, resize) if mode == "nearest" else resize
    return _channels_first(b, widened, x, data_format)


def _pads_positions(x: Tensor, pad: Any, value: Any, **_: Any) -> bool:
    grows = all(surely(amount >= 0) for amount in pad) and not isinstance(value, Tensor)
    return grows and 3 <= x.ndim <= 5 and len(pad) == 2 * (x.ndim - 2)


@_rule(F.pad, when=_pads_positions)
def _pad(
    b: Builder, x: Value, pad: Any, mode: str, value: Any, data_format: Any, **_: Any
) -> Value:
    return _channels_first(b, lambda x: padded(b, x, list(pad), mode, value), x, data_format)


@_rule(text.viterbi_decode)
def _viterbi_decode(b: Builder, include_bos_eos_tag: bool, name: Any, **given: Value) -> Any:
    potentials, transitions, lengths = given.values()
    return b.op(
        *("viterbi_decode", potentials, transitions, b.cast(lengths, int64)),
        gives=(Spec(lengths.shape, potentials.dtype), Spec((*lengths.shape, OPEN), int64)),
        include_bos_eos_tag=bool(include_bos_eos_tag),
    )


vars(_viterbi_decode)["is_opaque"] = True  # The function reads values, so it gives no types.


@_rule(F.grid_sample)
def _grid_sample(b: Builder, x: Value, grid: Value, name: Any, **settings: Any) -> Value:
    return b.op("grid_sample", x, grid, **settings)


def _uses_statistics(training: bool, use_global_stats: bool | None, **_: Any) -> bool:
    return not training if use_global_stats is None else use_global_stats


@_rule(F.batch_norm, when=_uses_statistics)
def _batch_norm(b: Builder, x: Value, data_format: str, **given: Any) -> Value:
    operands = [given[name] for name in ("running_mean", "running_var", "weight", "bias")]
    statistic = operands[0].spec
    return b.op(
        "batch_norm",
        x,
        *operands,
        internals=[statistic, statistic, Spec((OPEN,), uint8)],
        is_test=True,
        momentum=float(given["momentum"]),
        epsilon=float(given["epsilon"]),
        data_format="NHWC" if x.ndim > 2 and data_format.endswith("C") else "NCHW",
        use_global_stats=True,
        trainable_statistics=False,
    )[0]


@_rule(F.layer_norm, when=lambda epsilon, **_: epsilon <= 1e-3)  # Paddle's limit.
def _layer_norm(b: Builder, x: Value, normalized_shape: Any, epsilon: float, **given: Any) -> Value:
    first = x.ndim - len(_listed(normalized_shape))
    affine = given["weight"], given["bias"]
    flat = [
        b.reshape(each, [math.prod(each.shape)]) if each and each.ndim != 1 else each
        for each in affine
    ]
    statistics = [Spec(x.shape[:first], float32 if x.dtype._narrow else x.dtype)] * 2
    settings = {"epsilon": float(epsilon), "begin_norm_axis": first}
    return b.op("layer_norm", x, *flat, internals=statistics, **settings)


@_rule(F.dropout, when=lambda training, axis, p, **_: not training and axis is None and p)
def _dropout(b: Builder, x: Value, p: float, mode: str, **_: Any) -> Value:
    """It stays in the program for whoever trains that."""
    mode = "downgrade_in_infer" if mode == "downscale_in_infer" else mode
    settings = {"is_test": True, "mode": mode, "seed": 0, "fix_seed": False}
    return b.op(
        "dropout", x, None, b.setting(p, float32), internals=[Spec(x.shape, uint8)], **settings
    )


@_rule(RNNBase.forward, when=lambda self, **_: not self.proj_size)
def _recurrent(
    b: Builder, self: Any, inputs: Value, initial_states: Any, sequence_length: Value | None
) -> list[Value]:
    def turned(x: Value) -> Value:
        return x if self.time_major else b.op("transpose", x, perm=[1, 0, 2])

    x, cells = turned(inputs), [cell for layer in self for cell in layer.children()]
    shape = (len(cells), x.shape[1], self.hidden_size)
    zeros = [expanded(b, b.scalar(0, x.dtype), shape) for _ in range(self.state_components)]
    states = b.combined(zeros if initial_states is None else _listed(initial_states))
    weights = [
        state.backend.value(getattr(cell, f"{kind}_{side}"))  # type: ignore[attr-defined]
        for kind in ("weight", "bias")
        for cell in cells
        for side in ("ih", "hh")
    ]
    lengths = sequence_length and b.cast(sequence_length, int32)
    outputs, _, finals = b.op(
        *("rnn", x, states, b.combined(weights), lengths, b.scalar(0, uint8)),
        internals=[Spec((), x.dtype)],
        dropout_prob=float(self.dropout),
        is_bidirec=self.num_directions == 2,
        input_size=self.input_size,
        hidden_size=self.hidden_size,
        num_layers=self.num_layers,
        mode=next(mode for mode, kind in CELL_MODES.items() if kind == cells[0]._kind),
        seed=0,
        is_test=True,
    )
    return [turned(outputs), *b.unpacked(finals)]
