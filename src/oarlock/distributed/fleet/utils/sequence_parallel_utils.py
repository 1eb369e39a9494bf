"""Between split layers, each rank of fleet's model group keeps a run of the first axis."""

from __future__ import annotations

from typing import Any

from ...._core.tensor import Tensor
from ...._core.views import detach
from ...._ops.operators import composite
from ....nn import Layer
from ..._hooks import hook_gradient
from ..._primitives import fan_in, fan_out, sum_over_ranks
from ...collective import Group
from .._topology import model_group
from ..layers.mpu.mp_layers import _ByColumns, _ByRows
from ..layers.mpu.mp_ops import among_zeros, over, own_part


class ScatterOp:
    @staticmethod
    @composite
    def apply(input: Tensor) -> Tensor:
        """This rank's run of `input`, which is the same on all ranks."""
        group = model_group()
        return own_part("ScatterOp", over(fan_out, "ScatterOp", input, group), 0, group)


class GatherOp:
    @staticmethod
    @composite
    def apply(input: Tensor) -> Tensor:
        """All the runs, for ranks that go on to compute the same."""
        group = model_group()
        return over(fan_in, "GatherOp", among_zeros("GatherOp", input, 0, group), group)


class AllGatherOp:
    @staticmethod
    @composite
    def apply(input: Tensor, group: Group | None = None) -> Tensor:
        """All the runs, for each rank to use in its own way."""
        name, group = "AllGatherOp", group or model_group()
        return over(sum_over_ranks, name, among_zeros(name, input, 0, group), group)


class ReduceScatterOp:
    @staticmethod
    @composite
    def apply(input: Tensor, group: Group | None = None) -> Tensor:
        """This rank's run of the sum of the ranks' inputs."""
        name, group = "ReduceScatterOp", group or model_group()
        return own_part(name, over(sum_over_ranks, name, input, group), 0, group)


def scatter(input: Tensor) -> Tensor:
    """This rank's run of `input`. Its gradient stays on this rank."""
    return own_part("scatter", input, 0, model_group())


def all_gather(input: Tensor) -> Tensor:
    """`AllGatherOp`, without a gradient."""
    return AllGatherOp.apply(detach(input))


def reduce_scatter(input: Tensor) -> Tensor:
    """`ReduceScatterOp`, without a gradient."""
    return ReduceScatterOp.apply(detach(input))


def mark_as_sequence_parallel_parameter(parameter: Tensor) -> None:
    """Say that `parameter` is whole, but meets only this rank's run of the sequence."""
    vars(parameter)["sequence_parallel"] = True


def is_sequence_parallel_parameter(parameter: Tensor) -> bool:
    return getattr(parameter, "sequence_parallel", False)


def register_sequence_parallel_allreduce_hooks(
    model: Layer, accumulation_steps: int, fuse_sequence_parallel_allreduce: bool
) -> None:
    """Have the gradients of marked parameters summed over the ranks, in every backward pass."""
    group = model_group()
    if accumulation_steps <= 0 or group.nranks == 1:
        return
    for parameter in filter(is_sequence_parallel_parameter, model.parameters()):
        if "_sequence_hook" not in vars(parameter):
            hook_gradient(parameter, lambda grad: over(fan_in, "a gradient's sum", grad, group))
            vars(parameter)["_sequence_hook"] = True


class ColumnSequenceParallelLinear(_ByColumns):
    """Takes this rank's run of the sequence, and gives its features of the whole sequence."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.gather_output:
            raise AssertionError("ColumnSequenceParallelLinear needs gather_output=False.")

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(AllGatherOp.apply(x, self.model_parallel_group), self.weight, self.bias)


class RowSequenceParallelLinear(_ByRows):
    """Takes this rank's features of the whole sequence, and gives its run of the sequence."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.input_is_parallel:
            raise AssertionError("RowSequenceParallelLinear needs input_is_parallel=True.")
        if self.bias is not None and self.is_mp:
            mark_as_sequence_parallel_parameter(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        own = self.linear(x, self.weight)
        return self._plus_bias(ReduceScatterOp.apply(own, self.model_parallel_group))
