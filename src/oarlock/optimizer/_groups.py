"""Parameters that share options."""

from __future__ import annotations

import functools
import inspect
import operator
from typing import Any, TypeAlias

from .._core.tensor import Tensor
from ..regularizer import as_regularizer

Group: TypeAlias = dict[str, Any]

_FROM_PYTORCH = {
    "lr": ("learning_rate",),
    "betas": ("beta1", "beta2"),
    "eps": ("epsilon",),
    "nesterov": ("use_nesterov",),
    "alpha": ("rho",),
    "dampening": ("dampening",),
    "maximize": ("maximize",),
}
_ALWAYS_ALLOWED = ("learning_rate", "weight_decay", "grad_clip", "name", "use_multi_tensor")


@functools.cache
def refused_keys(kind: type, options: tuple[str, ...]) -> dict[str, str]:
    """Keys that look like options of `kind` but would change nothing, each with the reason.

    Any other key is taken for a label, as toolkits give their groups.
    """
    allowed = {*options, *_ALWAYS_ALLOWED}
    general = inspect.signature(kind).parameters.keys() - allowed
    reasons = dict.fromkeys(general, "Only the optimizer as a whole has that option")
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
    """An entry of `_param_groups`: a copy of the dict `given`, with defaults filled in.

    As in Paddle, a step takes the rate and the regularizer from each parameter, so the group
    hands its own down. A parameter that is then given others keeps them.
    """

    def __init__(self, given: Group, entries: Group) -> None:
        super().__init__(entries)
        self.given, self._given_earlier = given, dict(given)
        self._earlier: Group = {}
        self._members: list[Tensor] = []
        self._rate: Any = 1.0
        self._regularizer: Any = None

    def is_stale(self) -> bool:
        """Whether anything has been written to the group, or to `given`, since `hand_down`."""
        now = [*self, *self.values(), *self.given, *self.given.values(), *self["params"]]
        own, given = self._earlier, self._given_earlier
        earlier = [*own, *own.values(), *given, *given.values(), *self._members]
        return len(now) != len(earlier) or not all(map(operator.is_, now, earlier))

    def written_to_given(self) -> Group:
        """The entries of `given` that have changed since `hand_down`."""
        earlier = self._given_earlier
        return {
            key: value
            for key, value in self.given.items()
            if key not in earlier or marked(value) != marked(earlier[key])
        }

    def hand_down(self, penalises: bool) -> None:
        """Give the parameters the group's rate and, if it `penalises`, its weight decay."""
        rate, regularizer = self.get("learning_rate", 1.0), self._regularizer
        if penalises and self.get("weight_decay") is not self._earlier.get("weight_decay"):
            regularizer = as_regularizer("A group's weight_decay", self.get("weight_decay"))
        members = set(map(id, self._members))
        for parameter in self["params"]:
            is_new = id(parameter) not in members
            if is_new or marked(own_rate(parameter)) == marked(self._rate):
                parameter.optimize_attr = getattr(parameter, "optimize_attr", None) or {}
                parameter.optimize_attr["learning_rate"] = rate
            if penalises and (is_new or parameter.regularizer is self._regularizer):
                parameter.regularizer = regularizer
        self._rate, self._regularizer, self._members = rate, regularizer, list(self["params"])
        self._earlier, self._given_earlier = dict(self), dict(self.given)


class Prepared(dict[str, Any]):
    """In place of a group, for a parameter that has come through a subclass's hooks.

    They have found its `rate`, added its penalty, and made the group's options the optimizer's.
    """

    def __init__(self, rate: Tensor) -> None:
        self.rate = rate


def unpacked(given: Any) -> tuple[Group, Any]:
    """The group, which is empty if there is none, and the contents of what a hook is given."""
    return (given, given["params"]) if isinstance(given, dict) else ({}, given)


def packed(group: Group, contents: Any) -> Any:
    return {**group, "params": contents} if group else contents


def marked(value: Any) -> Any:
    """`value`, in a form that `==` can compare."""
    if isinstance(value, (list, tuple)):
        return list(map(marked, value))
    return (id(value),) if isinstance(value, Tensor) else value


def own_rate(parameter: Tensor) -> Any:
    """A number that multiplies the optimizer's rate, or a tensor that takes its place."""
    attributes = getattr(parameter, "optimize_attr", None)
    return attributes.get("learning_rate", 1.0) if attributes else 1.0
