"""What observers and quanters have in common, and the factories that make one for each layer."""

from __future__ import annotations

import abc
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from .._core.tensor import Tensor
from ..nn import Layer

__all__ = ["BaseObserver", "BaseQuanter", "ObserverFactory", "QuanterFactory", "quanter"]

_Class = TypeVar("_Class", bound=type)


class BaseQuanter(Layer, metaclass=abc.ABCMeta):
    """A layer that learns how to quantise the tensors that pass it."""

    def __init__(self) -> None:
        super().__init__()

    @abc.abstractmethod
    def forward(self, input: Tensor) -> Tensor:
        """`input`, or what it would be after quantising."""

    @abc.abstractmethod
    def scales(self) -> Any:
        """The magnitude that the highest level stands for, or None before any tensor has passed."""

    @abc.abstractmethod
    def zero_points(self) -> Any:
        """Zeros, or None."""

    @abc.abstractmethod
    def quant_axis(self) -> int:
        """The axis that has a scale for each position, or -1 for one scale."""

    @abc.abstractmethod
    def bit_length(self) -> int:
        """The width of the integers."""


class BaseObserver(BaseQuanter):
    """A quanter that only gathers statistics, and returns its input."""

    @abc.abstractmethod
    def cal_thresholds(self) -> None:
        """Work out the scales from the statistics."""


class QuanterFactory(abc.ABC):
    """A class of quanters, with the arguments that go before and after the layer to quantise."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    @abc.abstractmethod
    def _get_class(self) -> type[BaseQuanter]: ...

    def _instance(self, layer: Layer) -> BaseQuanter:
        make: Callable[..., BaseQuanter] = self._get_class()
        return make(*self.args, layer, **self.kwargs)

    def __repr__(self) -> str:
        named = (f"{name}={value}" for name, value in self.kwargs.items())
        return f"{type(self).__name__}({','.join([*map(str, self.args), *named])})"


ObserverFactory = QuanterFactory


def quanter(class_name: str) -> Callable[[_Class], _Class]:
    """Decorates a class of quanters, and adds a factory named `class_name` to its module."""

    def declare(target: _Class) -> _Class:
        namespace = vars(sys.modules[target.__module__])
        members = {"_get_class": lambda self: target, "__module__": target.__module__}
        namespace[class_name] = type(class_name, (QuanterFactory,), members)
        if "__all__" in namespace:
            namespace["__all__"] = [*namespace["__all__"], class_name]
        return target

    return declare
