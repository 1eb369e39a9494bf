"""The older names of `paddle.geometric`. The buffers and their flags serve only Paddle's GPUs."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.tensor import Tensor
from .._ops import public as ops
from ..geometric import (
    reindex_graph,
    sample_neighbors,
    segment_max,
    segment_mean,
    segment_min,
    segment_sum,
    send_u_recv,
)
from ..geometric._sampling import renumbered

__all__ = [
    "graph_khop_sampler", "graph_reindex", "graph_sample_neighbors", "graph_send_recv",
    "segment_max", "segment_mean", "segment_min", "segment_sum",
]  # fmt: skip


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`geometric.send_u_recv`."""
    return send_u_recv(x, src_index, dst_index, pool_type, out_size)


def graph_reindex(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    flag_buffer_hashtable: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`geometric.reindex_graph`."""
    return reindex_graph(x, neighbors, count)


def graph_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    eids: Tensor | None = None,
    perm_buffer: Tensor | None = None,
    sample_size: int = -1,
    return_eids: bool = False,
    flag_perm_buffer: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`geometric.sample_neighbors`."""
    return sample_neighbors(row, colptr, input_nodes, sample_size, eids, return_eids)


def graph_khop_sampler(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_sizes: Sequence[int],
    sorted_eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Neighbours of `input_nodes`, then neighbours of those, with a sample size for each hop.

    Gives the edges' sources and targets as columns of new numbers, the node that each number stands
    for, the numbers of `input_nodes`, and maybe the edges' ids.
    """
    if not sample_sizes:
        raise ValueError("graph_khop_sampler: sample_sizes needs a size for at least one hop.")
    frontier, hops = input_nodes.flatten(), []
    for size in sample_sizes:
        centres = frontier.unique()
        frontier, counts, *ids = sample_neighbors(
            row, colptr, centres, size, sorted_eids, return_eids
        )
        hops.append([frontier, centres.repeat_interleave(counts), *ids])
    sources, targets, *ids = (ops.concat(parts) for parts in zip(*hops))
    parts = [input_nodes.flatten(), sources, targets]
    found = renumbered(ops.concat(parts).numpy())
    numbers, nodes = (ops.to_tensor(each, row.dtype, row.place) for each in found)
    inputs, sources, targets = numbers.split([len(part) for part in parts])
    return (sources.unsqueeze(1), targets.unsqueeze(1), nodes, inputs, *ids)
