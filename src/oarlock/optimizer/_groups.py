"""Parameters that share options."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias

from .._core.tensor import Tensor
from ..regularizer import as_regularizer

Group: TypeAlias = dict[str, Any]

_FROM_PYTORCH = {
    "lr": ("learning_rate",),
    "betas": ("beta1", "beta2"),
    "eps": ("epsilon",),
    "nesterov": ("use_nesterov",),
}
_ALWAYS_ALLOWED = ("learning_rate", "weight_decay", "grad_clip", "name", "use_multi_tensor")


@functools.cache
def refused_keys(kind: type, options: tuple[str, ...]) -> dict[str, str]:
    """Keys that look like options of `kind` but would change nothing, each with the reason.

    Any other key is taken for a label, as toolkits give their groups.
    """
    allowed = {*options, *_ALWAYS_ALLOWED}
    reasons = dict.fromkeys(inspect.signature(kind).parameters.keys() - allowed, "Only the optimizer as a whole has that option")
    for key, ours in _FROM_PYTORCH.items():
        advice = " and ".join(map(repr, ours))
        reasons[key] = (
            f"That is PyTorch's name: use {advice}"
            if allowed.issuperset(ours)
            else "This optimizer has no such option"
        )
    reasons["lr"] += ", which multiplies the optimizer's learning rate"
    return {
        key: f"{kind.__name__}: a parameter group cannot have the key {key!r}. {reason}."
        for key, reason in reasons.items()
    }


class ParameterGroup(dict[str, Any]):
    """An entry of `_param_groups`.

    As in Paddle, a step takes the rate and the regularizer from each parameter. The group hands
    its own down whenever they are set, so the latest write counts, to the group or to a parameter.
    """

    def __init__(self, entries: Group, refused: Mapping[str, str], penalises: bool) -> None:
        super().__init__(entries)
        self._refused, self._penalises = refused, penalises
        for key in entries:
            self._check(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self), self._refused, self._penalises)  # It hands nothing down.

    def __setitem__(self, key: str, value: Any) -> None:
        self._check(key)
        self.hand_down(key, value)
        super().__setitem__(key, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def __ior__(self, other: Any) -> ParameterGroup:  # type: ignore[override, misc]
        self.update(other)
        return self

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def _check(self, key: str) -> None:
        if key in self._refused:
            raise ValueError(self._refused[key])

    def hand_down(self, key: str, value: Any) -> None:
        """Give the parameters `value`, if `key` is a setting that they keep."""
        if key == "learning_rate":
            for parameter in self["params"]:
                if getattr(parameter, "optimize_attr", None) is None:
                    parameter.optimize_attr = {}
                parameter.optimize_attr[key] = value
        elif key == "weight_decay" and self._penalises:
            regularizer = as_regularizer("A group's weight_decay", value)
            for parameter in self["params"]:
                parameter.regularizer = regularizer


class Prepared(dict[str, Any]):
    """In place of a group, for a parameter that has come through a subclass's hooks.

    They have found its `rate`, added its penalty, and made the group's options the optimizer's.
    """

    def __init__(self, rate: Tensor) -> None:
        self.rate = rate


def own_rate(parameter: Tensor) -> Any:
    """A number that multiplies the optimizer's rate, or a tensor that takes its place."""
    attributes = getattr(parameter, "optimize_attr", None)
    return attributes.get("learning_rate", 1.0) if attributes else 1.0
