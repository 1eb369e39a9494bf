"""Exchanging gradients by hand, after a backward pass under `no_sync`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...._autograd.backward import gradient_of
from ...._core.state import recording
from ...._core.tensor import Tensor
from ...._ops.operators import delegating
from ...._primitives.indexing import SelectedRows
from ..._converted import scripted
from ..._reducer import average
from ...collective import Group, communicator_of


@delegating
def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: Any) -> None:
    """Average the gradients over the data-parallel ranks of `hcg`, or without one, over all.

    They must have gradients for the same parameters.
    """
    group = None if hcg is None else hcg.get_data_parallel_group()
    scripted(_average_gradients, list(parameter_list), group)


def _average_gradients(parameters: list[Tensor], group: Group | None) -> None:
    ranks = communicator_of("fused_allreduce_gradients", group)
    assert ranks is not None
    with recording(False):
        for parameter in parameters if ranks.size > 1 else ():
            if (grad := gradient_of(parameter)) is not None:
                average(parameter, ranks, sparse=isinstance(grad, SelectedRows))


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Tensor]:
    """The optimizer's parameters, out of their groups."""
    entries = optimizer._parameter_list
    return [x for each in entries for x in (each["params"] if isinstance(each, dict) else [each])]
