"""Collectives on NumPy arrays, as non-blocking MPI calls. A group of one needs no MPI.

Arrays are row-major, and each operation puts its result in the first one.
"""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from .._core.dtypes import BY_NUMPY
from ._messages import decoded, encoded
from ._runtime import poll, runtime

PIECE_BYTES = 1 << 30  # Before MPI 4, a count is a 32-bit integer.
_COLLECTIVE_TAG, _MESSAGE_TAG = 0, 1
_BOOLEAN_OPERATIONS = {"sum": "LOR", "max": "LOR", "prod": "LAND", "min": "LAND"}


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _pieces(array: np.ndarray) -> list[np.ndarray]:
    """Flat views that MPI can count. The last is always short, so a receiver can tell the end."""
    flat, step = array.reshape(-1), PIECE_BYTES // array.itemsize
    return [flat[start : start + step] for start in range(0, flat.size + 1, step)]


def _describe(array: np.ndarray) -> str:
    return f"{array.size} {array.dtype} values"


class _Stage(NamedTuple):
    """MPI requests, and what to do with their statuses once all are complete."""

    requests: list[Any]
    then: Callable[[list[Any]], object] = lambda statuses: None


class Work:
    """An operation under way, on a `channel` on which `peers` must begin the same operations."""

    def __init__(self, what: str, timeout: float, channel: Hashable, peers: Sequence[int]) -> None:
        self._what, self._timeout, self._channel, self._peers = what, timeout, channel, peers
        self._stages: list[tuple[_Stage, list[Any]]] = []
        if peers:
            runtime().begun[channel] += 1
            self._number = runtime().begun[channel]

    def add(self, stage: _Stage) -> None:
        self._stages.append((stage, [runtime().mpi.Status() for _ in stage.requests]))

    def done(self) -> bool:
        """Let MPI move some data, and say whether the result is ready."""
        try:
            while self._stages:
                stage, statuses = self._stages[0]
                if not runtime().mpi.Request.Testall(stage.requests, statuses):
                    return False
                stage.then(statuses)
                del self._stages[0]
        except RuntimeError as error:  # MPI's exceptions are among these.
            runtime().abandoned.append(self)
            if isinstance(error, runtime().mpi.Exception):
                advice = "Check that the ranks agree on its size, and that all are alive"
                raise RuntimeError(f"{self._what} failed. {advice}. MPI says: {error}") from None
            raise
        return True

    def wait(self) -> None:
        try:
            poll(self.done, self._check)
        except BaseException:
            runtime().abandoned.append(self)
            raise

    def _check(self, waited: float) -> None:
        deserter = runtime().deserter(self._peers, self._channel, self._number)
        if deserter is not None:
            raise RuntimeError(
                f"{self._what} cannot finish: rank {deserter} has reached the end of its program "
                "without joining it. Every rank must take the same number of steps."
            )
        if waited > self._timeout:
            raise TimeoutError(
                f"{self._what} timed out after {self._timeout:g} s on rank {runtime().rank}: one "
                f"of the ranks {list(self._peers)} has not joined it. To wait longer, set "
                "PADDLE_PG_TIMEOUT (in milliseconds) or the timeout of new_group."
            )


def _free(handle: Any) -> None:
    if runtime().is_ours() and not runtime().abandoned:
        handle.Free()


class Communicator:
    """Some ranks of the job, and a line between them that no other communicator's messages cross.

    `members` are their ranks in the job. All other ranks here are positions in `members`.
    """

    def __init__(
        self, members: Sequence[int], rank: int, timeout: float, handle: Any, key: Hashable = ()
    ) -> None:
        self.members, self.rank, self.size = tuple(members), rank, len(members)
        self.timeout = timeout
        self._handle, self._key = handle, key  # The key is the same on every member.
        self._others = [member for member in members if member != members[rank]]
        if handle is not None:
            weakref.finalize(self, _free, handle).atexit = False

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def subset(self, ranks: Sequence[int], timeout: float) -> Communicator | None:
        """A new communicator, or None outside `ranks`. Every member of this one must call it."""
        asked = self.all_gather_object(list(ranks))  # It also bounds the wait in `Split`.
        for rank in ranks:
            if asked[rank] != list(ranks):
                raise ValueError(
                    f"new_group: rank {rank} asks for {asked[rank]}, not for {list(ranks)}."
                )
        inside, handle, key = self.rank in ranks, None, None
        if self._others:
            color = ranks[0] if inside else runtime().mpi.UNDEFINED
            handle = self._handle.Split(color, self.rank)
            key = (self._key, runtime().begun[self._key])
        if not inside:
            return None
        members = [self.members[rank] for rank in ranks]
        return Communicator(members, ranks.index(self.rank), timeout, handle, key)

    def _begin(self, what: str) -> Work:
        """Start a collective. MPI would mix up different calls silently, so compare `what`."""
        work = Work(what, self.timeout, self._key, self._others)
        if not self._others:
            return work
        mpi, digest = runtime().mpi, zlib.crc32(what.encode())
        extremes = np.array([digest, -digest], np.int64)

        def compare(statuses: object) -> None:
            if extremes[0] != -extremes[1]:
                raise RuntimeError(
                    f"The ranks disagree: rank {runtime().rank} called {what}, but another did "
                    "not. All must make the same collective calls, in the same order."
                )

        work.add(_Stage([self._handle.Iallreduce(mpi.IN_PLACE, extremes, mpi.MAX)], compare))
        return work

    def agree(self, what: str) -> None:
        """Wait until every rank has come to `what`."""
        self._begin(what).wait()

    def barrier(self, out: np.ndarray) -> Work:
        return self._begin("barrier")

    def broadcast(self, out: np.ndarray, *, root: int, what: str = "broadcast") -> Work:
        work = self._begin(f"{what} of {_describe(out)} from rank {self.members[root]}")
        if self._others:
            work.add(_Stage([self._handle.Ibcast(piece, root) for piece in _pieces(_bytes(out))]))
        return work

    def all_reduce(self, out: np.ndarray, *, op: str, what: str = "all_reduce") -> Work:
        work = self._begin(f"{what} ({op}) of {_describe(out)}")
        self._reduce(work, out, op, out, slice(None))
        return work

    def reduce(self, out: np.ndarray, *, op: str, root: int) -> Work:
        work = self._begin(f"reduce ({op}) of {_describe(out)} to rank {self.members[root]}")
        self._reduce(work, out if self.rank == root else out.copy(), op, out, slice(None), root)
        return work

    def reduce_scatter(self, out: np.ndarray, whole: np.ndarray, *, op: str) -> Work:
        work = self._begin(f"reduce_scatter ({op}) of {_describe(whole)}")
        share = slice(self.rank * out.size, (self.rank + 1) * out.size)
        if self._others:
            self._reduce(work, whole.copy(), op, out, share)
        else:
            _bytes(out)[:] = _bytes(whole)
        return work

    def _reduce(
        self,
        work: Work,
        values: np.ndarray,
        op: str,
        out: np.ndarray,
        share: slice,
        root: int | None = None,
    ) -> None:
        """Reduce `values` in place, and give `out` its `share`, on `root` or else on every rank."""
        if not self._others:
            return
        mpi, dtype = runtime().mpi, BY_NUMPY[values.dtype]
        total = values.astype(np.float32) if dtype._narrow else values
        name = "sum" if op == "avg" else op
        operation = getattr(mpi, _BOOLEAN_OPERATIONS[name] if total.dtype == bool else name.upper())

        def start(piece: np.ndarray) -> Any:
            if root is None:
                return self._handle.Iallreduce(mpi.IN_PLACE, piece, operation)
            buffers = (mpi.IN_PLACE, piece) if self.rank == root else (piece, None)
            return self._handle.Ireduce(*buffers, operation, root)

        def finish(statuses: object) -> None:
            if root not in (None, self.rank) or (total is out and op != "avg"):
                return
            result = total.reshape(-1)[share]
            with np.errstate(all="ignore"):
                if op == "avg":
                    result = result // self.size if dtype._kind == "int" else result / self.size
                out.reshape(-1)[:] = result

        work.add(_Stage([*map(start, _pieces(total))], finish))

    def all_gather(self, out: np.ndarray, part: np.ndarray) -> Work:
        work = self._begin(f"all_gather of {_describe(part)}")
        if self._others and out.nbytes < PIECE_BYTES:
            work.add(_Stage([self._handle.Iallgather(_bytes(part), _bytes(out))]))
            return work
        return self._exchange(work, dict.fromkeys(range(self.size), part), self._shares(out))

    def gather(self, out: np.ndarray, part: np.ndarray, *, root: int) -> Work:
        work = self._begin(f"gather of {_describe(part)} to rank {self.members[root]}")
        return self._exchange(work, {root: part}, self._shares(out) if self.rank == root else {})

    def scatter(self, out: np.ndarray, whole: np.ndarray, *, root: int) -> Work:
        work = self._begin(f"scatter of {_describe(out)} from rank {self.members[root]}")
        return self._exchange(work, self._shares(whole) if self.rank == root else {}, {root: out})

    def alltoall(
        self, out: np.ndarray, whole: np.ndarray, *, sent: Sequence[int], received: Sequence[int]
    ) -> Work:
        work = self._begin(f"alltoall of {out.dtype} values")
        return self._exchange(work, self._shares(whole, sent), self._shares(out, received))

    def send(self, out: np.ndarray, message: np.ndarray, *, peer: int) -> Work:
        what = f"send of {_describe(message)} to rank {self.members[peer]}"
        work = Work(what, self.timeout, (self._key, self.rank, peer), [self.members[peer]])
        return self._exchange(work, {peer: message}, {}, _MESSAGE_TAG)

    def recv(self, out: np.ndarray, *, peer: int) -> Work:
        what = f"recv of {_describe(out)} from rank {self.members[peer]}"
        work = Work(what, self.timeout, (self._key, peer, self.rank), [self.members[peer]])
        return self._exchange(work, {}, {peer: out}, _MESSAGE_TAG)

    def _shares(self, whole: np.ndarray, sizes: Sequence[int] = ()) -> dict[int, np.ndarray]:
        ends = np.cumsum(sizes or [whole.size // self.size] * self.size, dtype=np.int64)
        return dict(enumerate(np.split(whole.reshape(-1), ends[:-1])))

    def _exchange(
        self,
        work: Work,
        sends: Mapping[int, np.ndarray],
        receives: Mapping[int, np.ndarray],
        tag: int = _COLLECTIVE_TAG,
    ) -> Work:
        if self.rank in receives:
            _bytes(receives[self.rank])[:] = _bytes(sends[self.rank])
        if not self._others:
            return work

        def pieces(arrays: Mapping[int, np.ndarray]) -> list[tuple[np.ndarray, int]]:
            peers = (peer for peer in arrays if peer != self.rank)
            return [(piece, peer) for peer in peers for piece in _pieces(_bytes(arrays[peer]))]

        def check_sizes(statuses: list[Any]) -> None:
            for (piece, peer), status in zip(incoming, statuses):
                if status.Get_count() != piece.size:
                    raise RuntimeError(
                        f"Rank {self.members[peer]} sent less than the "
                        f"{_describe(receives[peer])} that rank {runtime().rank} expects."
                    )

        incoming = pieces(receives)
        requests = [self._handle.Irecv(piece, peer, tag) for piece, peer in incoming]
        requests += [self._handle.Isend(piece, peer, tag) for piece, peer in pieces(sends)]
        work.add(_Stage(requests, check_sizes))
        return work

    def all_gather_object(self, value: object) -> list[Any]:
        return self.exchange_objects("all_gather_object", dict.fromkeys(range(self.size), value))

    def exchange_objects(self, what: str, outgoing: Mapping[int, object]) -> list[Any]:
        """Send a value to each of some ranks. Returns what was sent here, in the order of ranks.

        If a value cannot travel, every rank raises, and they stay in step.
        """
        distinct = {id(value): value for value in outgoing.values()}
        try:
            messages = {key: encoded([value]) for key, value in distinct.items()}
            sends = {peer: messages[id(value)] for peer, value in outgoing.items()}
        except TypeError as error:
            sends = dict.fromkeys(range(self.size), encoded(self._refusal(what, error)))
        sent = np.array([len(sends.get(peer, ())) for peer in range(self.size)], np.int64)
        sizes = np.empty_like(sent)
        self._exchange(self._begin(what), self._shares(sent), self._shares(sizes)).wait()
        receives = {peer: np.empty(size, np.uint8) for peer, size in enumerate(sizes) if size}
        self._exchange(self._begin(what), sends, receives).wait()
        return [*map(_opened, receives.values())]

    def send_object(self, what: str, value: object, peer: int) -> None:
        """If `value` cannot travel, both this rank and `peer` raise."""
        try:
            message, refusal = encoded([value]), None
        except TypeError as error:
            message = encoded(refusal := self._refusal(what, error))
        for part in (np.array(message.size, np.int64), message):
            self.send(np.empty(0), part, peer=peer).wait()
        if refusal is not None:
            raise TypeError(refusal)

    def recv_object(self, peer: int) -> Any:
        self.recv(size := np.empty((), np.int64), peer=peer).wait()
        self.recv(message := np.empty(int(size), np.uint8), peer=peer).wait()
        return _opened(message)

    def _refusal(self, what: str, error: TypeError) -> str:
        return (
            f"{what}: rank {self.members[self.rank]} cannot send {error}. Only data travels "
            "between ranks: numbers, strings, built-in containers, arrays and tensors. Convert it "
            "to those, as dict(), vars() or state_dict() do."
        )


def _opened(message: np.ndarray) -> Any:
    """A message holds a list of one value, or else the text of its sender's refusal."""
    contents = decoded(message)
    if isinstance(contents, str):
        raise TypeError(contents)
    return contents[0]
