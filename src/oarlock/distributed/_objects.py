"""Collectives on Python objects, which travel as data. `_messages` lists the kinds."""

from __future__ import annotations

from typing import Any

from ._collectives import other_rank
from ._communicator import Communicator
from ._converted import needs_python
from .collective import Group, communicator_of, position_in

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]


@needs_python
def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Append every rank's `obj` to `object_list`."""
    if (ranks := communicator_of("all_gather_object", group)) is not None:
        object_list.extend(ranks.all_gather_object(obj))


@needs_python
def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Replace the contents of `object_list` by those on rank `src`."""
    if (ranks := communicator_of("broadcast_object_list", group)) is None:
        return
    root = position_in("broadcast_object_list", ranks, src)
    peers = [peer for peer in range(ranks.size) if ranks.rank == root != peer]
    what = f"broadcast_object_list from rank {src}"
    for received in ranks.exchange_objects(what, dict.fromkeys(peers, object_list)):
        object_list[:] = received


@needs_python
def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: list[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Make `out_object_list`, on rank `i`, hold just the `in_object_list[i]` of rank `src`."""
    if (ranks := communicator_of("scatter_object_list", group)) is None:
        return
    outgoing = {}
    if ranks.rank == position_in("scatter_object_list", ranks, src):
        outgoing = dict(enumerate(in_object_list or ()))
        if len(outgoing) != ranks.size:
            raise ValueError(
                f"scatter_object_list: got {len(outgoing)} objects for {ranks.size} ranks."
            )
    out_object_list[:] = ranks.exchange_objects(f"scatter_object_list from rank {src}", outgoing)


def _peer(name: str, ranks: Communicator, in_job: int | None, in_group: int | None) -> int:
    if in_group is None:
        return other_rank(name, ranks, in_job or 0)
    if in_job is not None or not 0 <= in_group < ranks.size:
        raise ValueError(f"{name}: give one rank, either of the job or of the group.")
    return other_rank(name, ranks, ranks.members[in_group])


@needs_python
def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group | None = None,
    dst_in_group: int | None = None,
) -> None:
    """Send the objects to one rank."""
    if (ranks := communicator_of("send_object_list", group)) is not None:
        peer = _peer("send_object_list", ranks, dst, dst_in_group)
        ranks.send_object("send_object_list", list(object_list), peer)


@needs_python
def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group | None = None,
    src_in_group: int | None = None,
) -> None:
    """Replace the contents of `object_list` by the objects that one rank sends."""
    if (ranks := communicator_of("recv_object_list", group)) is not None:
        object_list[:] = ranks.recv_object(_peer("recv_object_list", ranks, src, src_in_group))
