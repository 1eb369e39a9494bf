"""Simplifying a program whose weights never change. It is done once, for inputs of any size.

Constants are computed. Batch norms, scales and biases go into the convolution before them, and
convolutions of one input that are then added become one. Then products are `narrowed`.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from .._core.primitive import Primitive
from .._core.state import using
from .._core.tensor import Tensor, wrap
from .._ir import reference
from .._ir.program import ABSENT, Operation, Program, walk
from .._operators import keywords_of, operator_for
from ..nn.quant._levels import highest_level
from .narrowing import narrowed

_SMALL = 1 << 16  # Elements. A larger constant is computed only from one that is as large.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)
_REPLACEABLE = ("batch_norm", "conv2d", "depthwise_conv2d", "dequantize_linear", "matmul", "scale")


class _Modest(reference.NumpyBackend):
    """Refuses large results, so that a file cannot make loading take much memory."""

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        specs = reference.infer(primitive, arrays, params)
        limit = max([_SMALL, *(array.size for array in arrays if all(array.strides))])
        sizes = [math.prod(spec.shape) for spec in (specs if isinstance(specs, list) else [specs])]
        if max(*sizes, *(array.size for array in arrays), 0) > limit:
            raise MemoryError
        return super().run(primitive, arrays, params)


class _Linear(NamedTuple):
    """A convolution of `source`, plus `bias`. Without `settings`, `weight` scales each channel."""

    source: int
    weight: np.ndarray
    bias: np.ndarray
    settings: dict[str, Any] | None
    units: np.ndarray | None = None  # What a level stands for, if `weight` is quantised.

    def then(self, scale: Any, shift: Any) -> _Linear | None:
        if {np.size(scale), np.size(shift)} - {1, len(self.bias)}:
            return None
        scale, shift = np.ravel(scale), np.ravel(shift)
        factors = scale.reshape(-1, *[1] * (self.weight.ndim - 1))
        return self._replace(
            weight=(self.weight * factors).astype("f"),
            bias=(self.bias * scale + shift).astype("f"),
            units=None if self.units is None else self.units * factors,
        )

    def is_centred(self) -> bool:
        assert self.settings is not None
        reach = [(size - 1) / 2 for size in self.weight.shape[2:]]
        plain = (self.settings["padding_algorithm"], self.settings["dilations"])
        return plain == ("EXPLICIT", [1, 1]) and self.settings["paddings"] == reach

    def plus(self, other: _Linear) -> _Linear | None:
        """For a convolution that is at least as large as `other`, of the same source."""
        ours, (outputs, inputs, rows, columns) = self.settings, self.weight.shape
        assert ours is not None
        theirs = other.settings or {"strides": [1, 1], "groups": ours["groups"]}
        fits = all(ours[key] == theirs[key] for key in ("strides", "groups")) and self.is_centred()
        if not fits or other.source != self.source or len(other.bias) != outputs:
            return None
        small = other.weight
        if other.settings is None and inputs * ours["groups"] == outputs:
            diagonal = np.arange(outputs)[:, None] % inputs == np.arange(inputs)
            small = (diagonal * small[:, None])[..., None, None]
        elif other.settings is None or not other.is_centred() or small.shape[1] != inputs:
            return None
        margins = [(rows - small.shape[2]) // 2, (columns - small.shape[3]) // 2]
        if min(margins) < 0:
            return None
        small = np.pad(small, [(0, 0), (0, 0), *((margin, margin) for margin in margins)])
        return self._replace(weight=self.weight + small, bias=self.bias + other.bias, units=None)


class _Folder:
    def __init__(self, program: Program, constants: dict[int, np.ndarray]) -> None:
        everything = list(walk(program.operations))
        self.constants = constants
        self.uses = collections.Counter(value for each in everything for value in each.operands)
        self.forms: dict[int, _Linear] = {}
        self.products: dict[int, tuple[int, ...]] = {}  # Of a value and a constant matrix.
        self.quantized = {
            v for each in everything if each.name == "quantize_linear" for v in each.results
        }
        self.units: dict[int, np.ndarray] = {}
        self.levels: dict[int, tuple[int, float]] = {}
        defined = (v for each in everything for b in each.blocks for v in b.arguments)
        made = [*defined, *constants, *(value for each in everything for value in each.results)]
        self._ids = itertools.count(max(made, default=0) + 1)

    def folded(self, operation: Operation) -> Operation | None:
        """What takes the place of `operation`. Earlier ones may be left without a use."""
        is_computed = self._is_computed(operation)
        if operation.name == "dequantize_linear":
            with contextlib.suppress(*_MALFORMED):
                self._note_levels(operation, is_computed)
        if is_computed:
            return None
        if not operation.results or operation.blocks:
            return operation
        result = operation.results[0]
        with contextlib.suppress(*_MALFORMED):
            if (replacement := self._with_bias(operation)) is not None:
                return replacement
            form = (
                None if any(self.uses[v] for v in operation.results[1:]) else self._form(operation)
            )
            if form is not None:
                self.forms[result] = form
            if form is not None and form.settings is not None:
                operands = (form.source, *map(self.new_value, (form.weight, form.bias)))
                if form.units is not None:
                    self.units[operands[1]] = form.units
                return Operation("conv2d", operands, (result,), form.settings)
        return operation  # If it is malformed, running it says so.

    def new_value(self, constant: np.ndarray | None = None) -> int:
        value = next(self._ids)
        if constant is not None:
            self.constants[value] = constant
        return value

    def _note_levels(self, operation: Operation, is_weight: bool) -> None:
        (x, scale, *_), options = operation.operands, operation.attributes
        highest = options.get("qmax") or highest_level(options.get("bit_length", 8))
        if options.get("only_observer") or self.constants[scale].dtype != np.float32:
            return
        # Beside a Python number, NumPy 1 would widen a scale that has no axes.
        units, axis = self.constants[scale] / np.float32(highest), options.get("quant_axis", 0)
        if not is_weight and axis < 0 and x in self.quantized:
            self.levels[operation.results[0]] = x, units.item()
        elif is_weight and (self.constants[x] % 1 == 0).all():
            shape = [-1 if each == axis else 1 for each in range(self.constants[x].ndim)]
            self.units[operation.results[0]] = units.reshape(shape)

    def _is_computed(self, operation: Operation) -> bool:
        operator = operator_for(operation.name)
        known = all(value == ABSENT or value in self.constants for value in operation.operands)
        if not (operator and known) or operator.effect:
            return False
        operands = [wrap(self.constants[v]) if v != ABSENT else None for v in operation.operands]
        try:
            with using(_Modest()):
                result = operator.body(*operands, **keywords_of(operation.attributes))
        except Exception:  # Running the program will say what is wrong, if anything is.
            return False
        first, *others = operation.results or [ABSENT]
        if (
            not isinstance(result, Tensor)
            or first == ABSENT
            or any(self.uses[v] for v in others if v)
        ):
            return False
        self.constants[first] = result._array()
        return True

    def _with_bias(self, operation: Operation) -> Operation | None:
        name, operands, results, attributes, _ = operation
        second = self.constants.get(operands[1]) if len(operands) == 2 else None
        if second is None:
            return None
        if name == "matmul" and second.ndim == 2 and not any(keywords_of(attributes).values()):
            self.products[results[0]] = operands
        elif name == "add" and operands[0] in self.products and self.uses[operands[0]] == 1:
            x, weight = self.products[operands[0]]
            matrix = self.constants[weight]
            if (second.shape, second.dtype) == (matrix.shape[1:], matrix.dtype):
                return Operation("linear_v2", (x, weight, operands[1]), results, {})
        return None

    def _taken(self, value: int) -> _Linear | None:
        """The form of a value that has no other use."""
        return self.forms.pop(value, None) if self.uses[value] == 1 else None

    def _by_channel(self, value: int) -> np.ndarray | None:
        array = self.constants.get(value)
        if array is None or array.dtype != np.float32 or array.ndim > 4:
            return None
        return array if array.size == 1 or array.shape[-3:] == (array.size, 1, 1) else None

    def _form(self, operation: Operation) -> _Linear | None:
        name, operands, options = (
            operation.name.rstrip("_"),
            operation.operands,
            operation.attributes,
        )
        if options.get("data_format", "NCHW") != "NCHW":
            return None
        if name in ("conv2d", "depthwise_conv2d") and len(operands) == 2:
            weight = self.constants[operands[1]]
            is_plain = weight.dtype == np.float32 and weight.ndim == 4
            bias, units = np.zeros(len(weight), "f"), self.units.get(operands[1])
            return _Linear(operands[0], weight, bias, options, units) if is_plain else None
        if name == "batch_norm":
            return self._normalized(operands, options)
        if name == "scale" and (form := self._taken(operands[0])):
            factor, bias = self.constants[operands[1]].item(), options["bias"]
            return form.then(factor, bias if options["bias_after_scale"] else bias * factor)
        if name not in ("add", "multiply"):
            return None
        forms = [self._taken(value) for value in operands]
        for form, other, value in zip(forms, forms[::-1], operands[::-1]):
            if form is None or form.settings is None:
                continue
            if (array := self._by_channel(value)) is not None:
                return form.then(1, array) if name == "add" else form.then(array, 0)
            if name == "add" and other is not None and (total := form.plus(other)):
                return total
        return None

    def _normalized(self, operands: tuple[int, ...], options: dict[str, Any]) -> _Linear | None:
        x, *rest = operands
        if not (
            options["use_global_stats"]
            or (not options["trainable_statistics"] and options["is_test"])
        ):
            return None
        mean, variance, weight, bias = (
            default if value == ABSENT else self.constants[value]
            for value, default in zip(rest, (None, None, 1, 0), strict=True)
        )
        with np.errstate(all="ignore"):
            scale = weight / np.sqrt(np.asarray(variance, np.float64) + options["epsilon"])
        identity = _Linear(x, np.ones(len(scale), "f"), np.zeros(len(scale), "f"), None)
        return (self._taken(x) or identity).then(scale, bias - scale * mean)


def _without_spent(operations: list[Operation]) -> list[Operation]:
    needed, kept = set[int](), []
    for operation in reversed(operations):
        is_replaceable = operation.name.rstrip("_") in _REPLACEABLE
        if not (is_replaceable and needed.isdisjoint(operation.results)):
            needed.update(value for each in walk([operation]) for value in each.operands)
            kept.append(operation)
    return kept[::-1]


def folded(
    program: Program, arrays: dict[str, np.ndarray], allows_bfloat16: bool = False
) -> tuple[Program, dict[int, np.ndarray]]:
    """A program without weights, and the arrays of the values that it takes as given."""
    folder = _Folder(program, {v: arrays[each.name] for v, each in program.weights.items()})
    with np.errstate(all="ignore"):
        operations = [*filter(None, map(folder.folded, program.operations))]
        operations = _without_spent(operations)
        operations = [new for old in operations for new in narrowed(old, folder, allows_bfloat16)]
    operations = _without_spent(operations)
    needed = {value for each in walk(operations) for value in each.operands}
    return Program(operations), {v: x for v, x in folder.constants.items() if v in needed}
