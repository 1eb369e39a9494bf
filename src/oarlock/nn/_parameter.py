"""Parameters, and the settings from which layers create them."""

from __future__ import annotations

from typing import Any, TypeAlias

from .._core import dtypes
from .._core.devices import placed
from .._core.dtypes import DTypeLike
from .._core.hooks import Hook
from .._core.state import state
from .._core.tensor import Tensor
from .._core.views import detach
from .._ops.arguments import as_ints, tensor_argument
from .._ops.hints import ShapeLike
from .._primitives.movement import filled
from ..regularizer import WeightDecayRegularizer
from ..utils import unique_name
from .initializer import Initializer, _choose

__all__ = ["ParamAttr", "create_parameter"]

AttrLike: TypeAlias = "ParamAttr | Initializer | str | bool | None"


class ParamAttr:
    """How a parameter is named, initialised and optimised."""

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: WeightDecayRegularizer | None = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise TypeError(f"ParamAttr: name must be a non-empty string, but got {name!r}.")
        if initializer is not None and not callable(initializer):
            raise TypeError(f"ParamAttr: {initializer!r} is not an initializer.")
        self.name = name
        self.initializer = initializer
        self.learning_rate = learning_rate
        self.regularizer = regularizer
        self.trainable = trainable
        self.do_model_average = do_model_average
        self.need_clip = need_clip

    @staticmethod
    def _to_attr(attr: Any) -> Any:
        """The ParamAttr for one of its shorthands, or False for no parameter at all."""
        if attr is False or isinstance(attr, ParamAttr):
            return attr
        if attr is None or attr is True:
            return ParamAttr()
        if isinstance(attr, str):
            return ParamAttr(name=attr)
        if isinstance(attr, Initializer):
            return ParamAttr(initializer=attr)
        if isinstance(attr, (list, tuple)):
            return [ParamAttr._to_attr(each) for each in attr]
        if isinstance(attr, WeightDecayRegularizer):
            return ParamAttr(regularizer=attr)
        raise TypeError(
            f"Expected a ParamAttr, a name, an initializer or a bool, but got {attr!r}."
        )


class Parameter(Tensor):
    """A tensor that a layer owns and an optimizer updates. It shares the memory of `data`."""

    name: str
    optimize_attr: dict[str, Any]
    regularizer: Any
    need_clip: bool
    _is_plain = True
    block = None  # Its part of a static program, which libraries pass on to initializers.

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        data = placed(filled((0,), 0, dtypes.default_float())) if data is None else data
        self._become(detach(tensor_argument("Parameter", data)))
        self.name = unique_name.generate("_eager_param_base")
        self.stop_gradient = not requires_grad
        self.persistable = True
        self.optimize_attr = {"learning_rate": 1.0}
        self.regularizer = None
        self.do_model_average = True
        self.need_clip = True
        self.is_distributed = False

    @classmethod
    def from_tensor(cls, tensor: Tensor, trainable: bool = True, name: str | None = None) -> Any:
        """A parameter on the memory of `tensor`."""
        parameter = cls(tensor, trainable)
        parameter.name = name or parameter.name
        return parameter

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    __str__ = __repr__


def new_parameter(
    owner: str,
    shape: Any,
    dtype: DTypeLike | None,
    attr: AttrLike,
    is_bias: bool,
    default_initializer: Initializer | None,
) -> Any:
    """An initialised parameter that is named after `owner`, or None if `attr` is False."""
    settings = ParamAttr._to_attr(attr)
    if settings is False:
        return None
    sizes = as_ints("create_parameter", shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"create_parameter: the shape {list(sizes)} has a negative size.")
    dtype = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype)
    parameter = Parameter(placed(filled(sizes, 0, dtype)), settings.trainable)
    parameter.name = settings.name or unique_name.generate(f"{owner}.{'b' if is_bias else 'w'}")
    parameter.optimize_attr["learning_rate"] = settings.learning_rate
    parameter.regularizer = settings.regularizer
    parameter.do_model_average = settings.do_model_average
    parameter.need_clip = settings.need_clip
    initialiser = settings.initializer or _choose(default_initializer, is_bias)
    (state.hook or Hook()).initialise(parameter, lambda: initialiser(parameter, None))
    return parameter


def create_parameter(
    shape: ShapeLike,
    dtype: DTypeLike,
    name: str | None = None,
    attr: AttrLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A parameter outside any layer. By default a bias is zero and a weight is Xavier-uniform."""
    owner = name or unique_name.generate("create_parameter")
    attr = ParamAttr(name=name) if attr is None else attr
    return new_parameter(owner, shape, dtype, attr, is_bias, default_initializer)
