"""Drawing neighbours from a graph, and numbering the nodes of what was drawn from 0.

The neighbours of node `n` are `row[colptr[n] : colptr[n + 1]]`. The buffers that Paddle takes for
its GPU kernels are not needed.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops import public as ops
from .._ops.arguments import tensor_argument
from .._primitives.indexing import check_range
from ..nn.functional._operands import integers

__all__ = ["reindex_graph", "reindex_heter_graph", "sample_neighbors", "weighted_sample_neighbors"]


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of these `lengths` from these `starts`, one after another."""
    return np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())


def _numbers(name: str, what: str, x: Tensor) -> np.ndarray:
    return integers(name, what, x).numpy().ravel()


def _sampled(
    name: str,
    row: Tensor,
    colptr: Tensor,
    nodes: Tensor,
    size: int,
    weights: Tensor | None,
    eids: Tensor | None,
    return_eids: bool,
) -> tuple[Tensor, ...]:
    """Only the edges of `nodes` are read, so the time does not grow with the graph."""
    if return_eids and eids is None:
        raise ValueError(f"{name}: return_eids needs eids.")
    row, colptr = tensor_argument(name, row).flatten(), integers(name, "offset", colptr).flatten()
    if any(each is not None and each.size != row.size for each in (weights, eids)):
        raise ShapeError(f"{name}: weights and ids must be one for each of {row.size} edges.")

    def read(x: Tensor, positions: np.ndarray) -> Tensor:
        return x.flatten()[ops.to_tensor(positions, "int64", x.place)]

    wanted = _numbers(name, "node", nodes)
    check_range(name, wanted, 0, colptr.size - 1, "node")
    starts, ends = (read(colptr, wanted + side).numpy().astype(np.int64) for side in (0, 1))
    if ((starts < 0) | (ends < starts) | (ends > row.size)).any():
        raise ValueError(f"{name}: colptr must rise from 0 to at most the {row.size} edges.")
    counts = ends - starts
    edges = runs(starts, counts)
    if 0 <= size < counts.max(initial=0):
        # The edges that come first in a race of exponential times are a sample by weight.
        times = ops.empty([len(edges)], "float64", device=row.place).exponential_()
        if weights is not None:
            times /= read(weights, edges).detach().astype("float64")
        order = np.lexsort((times.numpy(), np.repeat(np.arange(len(counts)), counts)))
        firsts, counts = counts.cumsum() - counts, np.minimum(counts, size)
        edges = edges[np.sort(order[runs(firsts, counts)])]
    found = read(row, edges), ops.to_tensor(counts, "int32", row.place)
    return (*found, read(eids, edges)) if return_eids and eids is not None else found


def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Up to `sample_size` neighbours of each node, how many each has, and their edges' ids."""
    name = "sample_neighbors"
    return _sampled(name, row, colptr, input_nodes, sample_size, None, eids, return_eids)


def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """As `sample_neighbors`, where each draw is in proportion to the weights of the edges left."""
    name = "weighted_sample_neighbors"
    weights = tensor_argument(name, edge_weight)
    return _sampled(name, row, colptr, input_nodes, sample_size, weights, eids, return_eids)


def renumbered(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's number in the order of first occurrence, and the node of each number."""
    _, firsts, places = np.unique(nodes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[places], nodes[np.sort(firsts)]


def _reindexed(name: str, x: Tensor, neighbors: Tensor, count: Tensor) -> tuple[Tensor, ...]:
    centres, others = _numbers(name, "node", x), _numbers(name, "node", neighbors)
    counts, kinds = _numbers(name, "count", count), count.size // max(x.size, 1)
    if len(counts) != kinds * len(centres) or (counts < 0).any() or counts.sum() != len(others):
        raise ValueError(
            f"{name}: count must share out the {len(others)} neighbours among {len(centres)} nodes."
        )
    numbers, nodes = renumbered(np.concatenate([centres, others]))
    targets = np.repeat(np.tile(numbers[: len(centres)], kinds), counts)
    found = numbers[len(centres) :], targets, nodes
    return tuple(ops.to_tensor(each, x.dtype, x.place) for each in found)


def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """The edges' sources and targets by new numbers, and the node that each number stands for.

    Node `x[i]` has the next `count[i]` of `neighbors`. Nodes are numbered as they first occur.
    """
    return _reindexed("reindex_graph", x, neighbors, count)


def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """As `reindex_graph`, with neighbours and counts for each kind of edge."""
    return _reindexed("reindex_heter_graph", x, ops.concat(neighbors), ops.concat(count))
