"""The optimizers' operators. Each changes several operands, and no exported program has one.

They apply the rules of `paddle.optimizer` to state that the caller keeps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._autograd.writes import update
from .._core.dtypes import widened
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._core.views import detach
from .._ops.arguments import Function, tensor_argument
from .._ops.norms import vector_norm
from .._ops.operands import widen
from .._ops.operators import composite
from .._primitives.differentiation import dense
from .._primitives.indexing import SelectedRows
from ..optimizer import _adam, _adaptive, _directed, _moments, _rprop, _sgd
from ..optimizer._rule import Rule, fuse, hyperparameters
from ..regularizer import L2Decay

Number: TypeAlias = "float | Tensor"
Maybe: TypeAlias = "Tensor | None"
Many: TypeAlias = Sequence[Tensor]
Results: TypeAlias = tuple[Any, ...]

UPDATES: dict[str, Callable[..., Results]] = {}


def _operator(function: Function) -> Function:
    UPDATES[function.__name__] = composite(function)
    return function


class _Step:
    """One parameter's update. All operands are checked before any is changed."""

    def __init__(
        self, name: str, param: Tensor, grad: Tensor, slots: Many, master: Maybe, precise: bool
    ) -> None:
        self._name = name
        has_master = precise and tensor_argument(name, param).dtype._narrow
        if has_master and master is None:
            raise ValueError(f"{name}: multi_precision needs a master_param.")
        self._weights = [param, master] if has_master and master is not None else [param]
        self.slots, self.grad = slots, detach(dense(tensor_argument(name, grad)))
        for each in (*self._weights, *slots, self.grad):
            if not tensor_argument(name, each).is_floating_point():
                raise TypeError(f"{name}: expected floating-point tensors, but got {each.dtype}.")
            if each._shape != param._shape:
                raise ShapeError(
                    f"{name}: the gradient and the state must have the parameter's shape, "
                    f"{param.shape}, but one has {each.shape}."
                )

    @property
    def weights(self) -> Tensor:
        return widen(detach(self._weights[-1]))

    def scalars(self, *values: Number) -> list[Tensor]:
        for each in values:
            if isinstance(each, Tensor) and each.size != 1:
                raise ShapeError(f"{self._name}: expected one number, but got shape {each.shape}.")
        given = [detach(each) if isinstance(each, Tensor) else float(each) for each in values]
        return hyperparameters(lambda: given, widened(self._weights[-1].dtype))

    def apply(self, rule: Rule, *values: Number, rescale: float = 1, l2: float = 0) -> None:
        formula = fuse(rule, L2Decay if l2 else None, rescale != 1, len(self._weights) > 1)
        scalars = self.scalars(*values, *[rescale] * (rescale != 1), *[l2] * bool(l2))
        update(formula, *self._weights, *self.slots[: rule.slots], self.grad, *scalars)


def _each(name: str, count: int, *lists: Sequence[Any] | None) -> list[tuple[Any, ...]]:
    """The operands of each parameter of a merged operator. An absent list gives None."""
    if any(each and len(each) != count for each in lists):
        raise ValueError(f"{name}: each list must have one entry for each of {count} parameters.")
    return list(zip(*(each or [None] * count for each in lists)))


# fmt: off
@_operator
def sgd_(
    param: Tensor, learning_rate: Tensor, grad: Tensor, master_param: Maybe, multi_precision: bool
) -> Results:
    _Step("sgd_", param, grad, [], master_param, multi_precision).apply(_sgd._SGD, learning_rate)
    return param, master_param


@_operator
def momentum_(
    param: Tensor, grad: Tensor, velocity: Tensor, learning_rate: Tensor, master_param: Maybe,
    mu: float, use_nesterov: bool, regularization_method: str | None, regularization_coeff: float,
    multi_precision: bool, rescale_grad: float,
) -> Results:
    if regularization_method not in (None, "", _sgd._L2):
        raise ValueError(
            f"momentum_: regularization_method must be '' or {_sgd._L2!r}, "
            f"but it is {regularization_method!r}."
        )
    step = _Step("momentum_", param, grad, [velocity], master_param, multi_precision)
    rule = _sgd._NESTEROV if use_nesterov else _sgd._MOMENTUM
    l2 = regularization_coeff if regularization_method else 0
    step.apply(rule, learning_rate, mu, rescale=rescale_grad, l2=l2)
    return param, velocity, master_param


@_operator
def merged_momentum_(
    param: Many, grad: Many, velocity: Many, learning_rate: Many, master_param: Many | None,
    mu: float, use_nesterov: bool, regularization_method: Sequence[str],
    regularization_coeff: Sequence[float], multi_precision: bool, rescale_grad: float,
) -> Results:
    rates = [*learning_rate] * (len(param) if len(learning_rate) == 1 else 1)
    lists = param, grad, velocity, rates, master_param, regularization_method, regularization_coeff
    for p, g, v, rate, master, method, coeff in _each("merged_momentum_", len(param), *lists):
        momentum_(
            p, g, v, rate, master, mu, use_nesterov, method, coeff, multi_precision, rescale_grad
        )
    return param, velocity, master_param


@_operator
def adamw_(
    param: Tensor, grad: Tensor, learning_rate: Tensor, moment1: Tensor, moment2: Tensor,
    moment2_max: Maybe, beta1_pow: Tensor, beta2_pow: Tensor, master_param: Maybe,
    skip_update: Maybe, beta1: Number, beta2: Number, epsilon: Number, lr_ratio: float,
    coeff: float, with_decay: bool, lazy_mode: bool, min_row_size_to_use_multithread: int,
    multi_precision: bool, use_global_beta_pow: bool, amsgrad: bool,
) -> Results:
    if lazy_mode and isinstance(grad, SelectedRows):
        raise NotImplementedError("For lazy_mode on a sparse gradient, use paddle.optimizer.Adam.")
    if amsgrad and moment2_max is None:
        raise ValueError("amsgrad needs a moment2_max.")
    slots = [moment1, moment2, *([moment2_max] if amsgrad and moment2_max is not None else [])]
    step = _Step("adamw_" if with_decay else "adam_", param, grad, slots, master_param,
                 multi_precision)
    if skip_update is None or not skip_update:
        rate = step.scalars(learning_rate)[0] * lr_ratio
        kept = 1 - rate * coeff if with_decay else 1.0
        rule = _adam._AMSGRAD if amsgrad else _adam._ADAM
        step.apply(rule, beta1_pow, beta2_pow, rate, beta1, beta2, epsilon, kept)
        if not use_global_beta_pow:
            update(_adam._advance, beta1_pow, beta2_pow, *step.scalars(beta1, beta2))
    return param, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param


@_operator
def adam_(
    param: Tensor, grad: Tensor, learning_rate: Tensor, moment1: Tensor, moment2: Tensor,
    moment2_max: Maybe, beta1_pow: Tensor, beta2_pow: Tensor, master_param: Maybe,
    skip_update: Maybe, beta1: Number, beta2: Number, epsilon: Number, lazy_mode: bool,
    min_row_size_to_use_multithread: int, multi_precision: bool, use_global_beta_pow: bool,
    amsgrad: bool,
) -> Results:
    return adamw_(
        param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow,
        master_param, skip_update, beta1, beta2, epsilon, 1.0, 0.0, False, lazy_mode,
        min_row_size_to_use_multithread, multi_precision, use_global_beta_pow, amsgrad,
    )


@_operator
def merged_adam_(
    param: Many, grad: Many, learning_rate: Many, moment1: Many, moment2: Many,
    moment2_max: Many | None, beta1_pow: Many, beta2_pow: Many, master_param: Many | None,
    beta1: Number, beta2: Number, epsilon: Number, multi_precision: bool,
    use_global_beta_pow: bool, amsgrad: bool,
) -> Results:
    state = moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param
    options = None, beta1, beta2, epsilon, False, 0, multi_precision, use_global_beta_pow, amsgrad
    for operands in _each("merged_adam_", len(param), param, grad, learning_rate, *state):
        adam_(*(operands + options))
    return param, *state


@_operator
def adamax_(
    param: Tensor, grad: Tensor, learning_rate: Tensor, moment: Tensor, inf_norm: Tensor,
    beta1_pow: Tensor, master_param: Maybe, beta1: float, beta2: float, epsilon: float,
    multi_precision: bool,
) -> Results:
    step = _Step("adamax_", param, grad, [moment, inf_norm], master_param, multi_precision)
    step.apply(_moments._ADAMAX, beta1_pow, learning_rate, beta1, beta2, epsilon)
    return param, moment, inf_norm, master_param


@_operator
def adagrad_(
    param: Tensor, grad: Tensor, moment: Tensor, learning_rate: Tensor, master_param: Maybe,
    epsilon: float, multi_precision: bool,
) -> Results:
    step = _Step("adagrad_", param, grad, [moment], master_param, multi_precision)
    step.apply(_adaptive._ADAGRAD, learning_rate, epsilon)
    return param, moment, master_param


@_operator
def adadelta_(
    param: Tensor, grad: Tensor, avg_squared_grad: Tensor, avg_squared_update: Tensor,
    learning_rate: Tensor, master_param: Maybe, rho: float, epsilon: float, multi_precision: bool,
) -> Results:
    slots = [avg_squared_grad, avg_squared_update]
    step = _Step("adadelta_", param, grad, slots, master_param, multi_precision)
    step.apply(_adaptive._ADADELTA, learning_rate, rho, epsilon)
    return param, *slots, master_param


@_operator
def rmsprop_(
    param: Tensor, mean_square: Tensor, grad: Tensor, moment: Tensor, learning_rate: Tensor,
    mean_grad: Maybe, master_param: Maybe, epsilon: float, decay: float, momentum: float,
    centered: bool, multi_precision: bool,
) -> Results:
    if centered and mean_grad is None:
        raise ValueError("rmsprop_: centered needs a mean_grad.")
    slots = [moment, mean_square, *([] if mean_grad is None else [mean_grad])]
    step = _Step("rmsprop_", param, grad, slots, master_param, multi_precision)
    rule = _adaptive._CENTERED_RMSPROP if centered else _adaptive._RMSPROP
    step.apply(rule, learning_rate, decay, epsilon, momentum)
    return param, moment, mean_square, mean_grad, master_param


@_operator
def rprop_(
    param: Tensor, grad: Tensor, prev: Tensor, learning_rate: Tensor, master_param: Maybe,
    learning_rate_range: Tensor, etas: Tensor, multi_precision: bool,
) -> Results:
    step = _Step("rprop_", param, grad, [prev, learning_rate], master_param, multi_precision)
    (shrink, grow), (least, most) = etas, learning_rate_range
    step.apply(_rprop._RPROP, shrink, grow, least, most)
    return param, prev, learning_rate, master_param


@_operator
def lamb_(
    param: Tensor, grad: Tensor, learning_rate: Tensor, moment1: Tensor, moment2: Tensor,
    beta1_pow: Tensor, beta2_pow: Tensor, master_param: Maybe, skip_update: Maybe,
    weight_decay: float, beta1: float, beta2: float, epsilon: float, always_adapt: bool,
    multi_precision: bool,
) -> Results:
    step = _Step("lamb_", param, grad, [moment1, moment2], master_param, multi_precision)
    if skip_update is None or not skip_update:
        rate, *betas = step.scalars(learning_rate, beta1, beta2)
        scalars = step.scalars(beta1_pow, beta2_pow, epsilon, weight_decay)
        update(_directed._update_means, moment1, moment2, step.grad, *betas)
        step.grad = _directed._adam_direction(step.weights, moment1, moment2, *scalars)
        if weight_decay > 0 or always_adapt:
            rate = rate * _directed._trust(vector_norm(step.weights), vector_norm(step.grad))
        step.apply(_directed._DESCENT, rate)
        update(_directed.Lamb._advance, beta1_pow, beta2_pow, *betas)
    return param, moment1, moment2, beta1_pow, beta2_pow, master_param
# fmt: on
