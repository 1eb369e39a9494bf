"""Level two: each gradient moves to its parameter's owner as the backward pass delivers it.

A rank's terms are divided by the number of ranks as they arrive. So at any time the true gradient
is the sum of what the ranks hold, and moving it is right however many passes have added to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from ..._autograd.backward import accumulate, clear_gradient, gradient_of
from ..._core.devices import beside
from ..._core.repeating import unrepeatable
from ..._core.tensor import Tensor
from ..._primitives.movement import filled
from .._absence import outline_of
from .._collectives import reduce
from .._hooks import hook_gradient
from ..collective import Group
from ..fleet._optimizer import largest_over

_END = -1  # In place of a parameter's index: this rank's backward pass is over.


class Collector:
    """After `backward`, an owner has the mean of the ranks' gradients, and the others have none.

    Gradients move one by one for as long as the ranks deliver the same, and the rest at the end.
    """

    def __init__(
        self, parameters: Sequence[Tensor], owners: Mapping[str, int], group: Group
    ) -> None:
        self._parameters, self._owners, self._group = parameters, owners, group
        self._is_in_step = True
        self._waiting: set[int] = set()
        for index, parameter in enumerate(parameters):
            hook_gradient(parameter, lambda grad: grad / group.nranks)
            clear_gradient(parameter, set_to_zero=False)
            if (leaf := parameter._leaf()) is not None:
                leaf.listeners += (functools.partial(self._arrive, index),)

    def _all_are_at(self, index: int) -> bool:
        if self._is_in_step:
            self._is_in_step = sum(largest_over(self._group, [index, -index])) == 0
        return self._is_in_step

    def _arrive(self, index: int) -> Callable[[], None]:
        unrepeatable("its gradients are sharded")
        if self._all_are_at(index):
            self._move(self._parameters[index])
        else:
            self._waiting.add(index)
        return self._finish

    def _finish(self) -> None:
        if self._all_are_at(_END):
            return
        flags = [index in self._waiting for index in range(len(self._parameters))]
        self._is_in_step, self._waiting = True, set()
        for parameter, is_waiting in zip(self._parameters, largest_over(self._group, flags)):
            if is_waiting:
                self._move(parameter)

    def _move(self, parameter: Tensor) -> None:
        owner, leaf = self._owners[parameter.name], parameter._leaf()
        assert leaf is not None
        if gradient_of(parameter) is None:
            zeros = filled(parameter._shape, 0, parameter.dtype)
            accumulate(leaf, beside(zeros, outline_of(parameter)))
        grad = gradient_of(parameter)
        assert grad is not None
        reduce(grad, self._group.ranks[owner], group=self._group)
        if owner != self._group.rank:
            clear_gradient(parameter, set_to_zero=False)
