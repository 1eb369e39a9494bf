"""The launchers of a job on several hosts: how they meet, agree, and notice each other's loss.

The launcher that can listen on the master's address is the hub, and passes each message on to all.
Messages are lines of JSON. They carry MPI's start-up addresses and news of failure, never tensors.
The hub listens on that address alone, and only until the others have joined.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import socket
import threading
import time
from argparse import Namespace
from typing import Any

SILENCE_SECONDS = 15.0  # A launcher that says nothing for this long is lost.
_BEAT_SECONDS = 1.0
_LONGEST_LINE = 1 << 26


class HostError(RuntimeError):
    """The hosts cannot form a job, or have lost each other."""


class _Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(SILENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.connection, self._lines = connection, connection.makefile("rb")
        self.address: str = connection.getpeername()[0]
        self._lock = threading.Lock()

    def send(self, message: Any) -> None:
        with self._lock, contextlib.suppress(OSError):  # Whoever reads the link reports its loss.
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        """The next message. Raises OSError or ValueError if the link is lost."""
        return json.loads(self._lines.readline(_LONGEST_LINE))

    def close(self) -> None:
        self._lines.close()
        self.connection.close()


def _introduction(options: Namespace, address: str) -> dict[str, Any]:
    address = options.host or address
    listed = options.ips.index(address) if (options.ips or []).count(address) == 1 else -1
    return {
        "job": [options.job_id, options.nnodes, options.max_restart],
        "name": os.urandom(8).hex(),
        "address": address,
        "rank": options.rank if options.rank >= 0 else listed,
        "size": options.nproc_per_node,
    }


def _is_like(introduction: Any, own: dict[str, Any]) -> bool:
    """Whether a launcher wrote it. Anything on the network may connect, such as a port scanner."""
    return isinstance(introduction, dict) and all(
        type(introduction.get(key)) is type(value) for key, value in own.items()
    )


def _positions(hosts: list[dict[str, Any]], by_address: bool) -> list[int]:
    """Each host's position: the one that it asked for, or else the next that is free."""
    asked = [host["rank"] for host in hosts if host["rank"] >= 0]
    if len(set(asked)) != len(asked):
        raise HostError(f"Two hosts have the same --rank: they gave {sorted(asked)}.")
    order = [index for index, host in enumerate(hosts) if host["rank"] < 0]
    if by_address:
        order.sort(key=lambda index: [part.zfill(3) for part in hosts[index]["address"].split(".")])
    given = dict(zip(order, (each for each in range(len(hosts)) if each not in asked)))
    return [given.get(index, host["rank"]) for index, host in enumerate(hosts)]


class Hosts:
    """The job's hosts. This one is at `index`; `sizes` and `addresses` describe them all."""

    def __init__(self, options: Namespace) -> None:
        self.lost: str | None = None
        self._links: list[_Link] = []
        self._news = threading.Condition()
        self._topics: dict[str, dict[int, Any]] = collections.defaultdict(dict)
        self._deadline = time.monotonic() + options.elastic_timeout
        self.index, hosts = self._meet(options)
        self.name: str = hosts[0]["name"]  # Of this job alone.
        self.addresses: list[str] = [host["address"] for host in hosts]
        self.sizes: list[int] = [host["size"] for host in hosts]
        for link in self._links:
            threading.Thread(target=self._listen, args=(link,), daemon=True).start()
            threading.Thread(target=self._beat, args=(link,), daemon=True).start()

    def _meet(self, options: Namespace) -> tuple[int, list[dict[str, Any]]]:
        if options.nnodes == 1:
            return 0, [_introduction(options, "127.0.0.1")]
        try:
            listener = socket.create_server(options.master, backlog=options.nnodes)
        except OSError:  # The address is another host's, or a launcher here has taken it.
            return self._visit(options)
        try:
            with listener:
                hosts = self._welcome(options, listener)
            positions = _positions(hosts, options.sort_ip)
        except HostError as error:
            for link in self._links:
                link.send({"refused": str(error)})
            raise
        hosts = [hosts[positions.index(position)] for position in range(len(hosts))]
        for link, position in zip(self._links, positions[1:]):
            link.send({"index": position, "hosts": hosts})
        return positions[0], hosts

    def _time_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.001)

    def _welcome(self, options: Namespace, listener: socket.socket) -> list[dict[str, Any]]:
        hosts = [_introduction(options, listener.getsockname()[0])]
        while len(hosts) < options.nnodes:
            listener.settimeout(self._time_left())
            try:
                link = _Link(listener.accept()[0])
            except TimeoutError:
                raise HostError(
                    f"Only {len(hosts)} of {options.nnodes} hosts came in "
                    f"{options.elastic_timeout} s."
                ) from None
            with contextlib.suppress(OSError, ValueError, RecursionError):
                host = link.receive()
                if _is_like(host, hosts[0]) and host["job"] == hosts[0]["job"]:
                    hosts.append(host)
                    self._links.append(link)
                    continue
                flags = f"--job_id, --nnodes and --max_restart are {hosts[0]['job']}"
                link.send({"refused": f"The master runs another job: its {flags}."})
            link.close()
        return hosts

    def _visit(self, options: Namespace) -> tuple[int, list[Any]]:
        master = "{}:{}".format(*options.master)
        while not self._links:
            try:
                self._links.append(_Link(socket.create_connection(options.master, 5)))
            except OSError as error:
                if time.monotonic() > self._deadline:
                    raise HostError(f"Cannot reach the master at {master}: {error}.") from None
                time.sleep(0.2)
        (link,) = self._links
        link.send(_introduction(options, link.connection.getsockname()[0]))
        link.connection.settimeout(self._time_left() + SILENCE_SECONDS)
        try:
            reply = link.receive()
            if "refused" in reply:
                raise HostError(reply["refused"])
            link.connection.settimeout(SILENCE_SECONDS)
            return reply["index"], reply["hosts"]
        except (OSError, ValueError, LookupError, TypeError):
            raise HostError(f"The master at {master} did not start the job.") from None

    def _beat(self, link: _Link) -> None:
        while not self.lost:
            link.send(None)
            time.sleep(_BEAT_SECONDS)

    def _listen(self, link: _Link) -> None:
        try:
            while True:
                if (message := link.receive()) is not None:
                    self._spread(message, link)
        except (OSError, ValueError):
            self._spread(["lost", self.index, f"Lost contact with the host {link.address}."], link)

    def _spread(self, message: list[Any], source: _Link | None) -> None:
        topic, host, value = message
        with self._news:  # One message at a time, so that every host hears them in a causal order.
            for link in self._links:
                if link is not source:
                    link.send(message)
            if topic == "lost":
                self.lost = self.lost or value
            self._topics[topic][host] = value
            self._news.notify_all()

    def tell(self, topic: str, value: Any) -> None:
        """Give this host's word on a topic. Each host gives one."""
        self._spread([topic, self.index, value], None)

    def heard(self, topic: str) -> dict[int, Any]:
        """What the hosts have said on a topic so far."""
        with self._news:
            return self._topics[topic].copy()

    def hear_all(self, topic: str, timeout: float | None = None, unless: str = "") -> list[Any]:
        """Every host's word on `topic`. It is an error if one speaks on `unless` instead."""
        with self._news:
            words, others = self._topics[topic], self._topics[unless]
            self._news.wait_for(
                lambda: len(words) == len(self.sizes) or self.lost or others.keys() - words.keys(),
                timeout,
            )
            if len(words) < len(self.sizes):
                absent = [each for host, each in enumerate(self.addresses) if host not in words]
                raise HostError(self.lost or f"The ranks on {', '.join(absent)} did not join.")
            return [words[host] for host in range(len(self.sizes))]

    def close(self) -> None:
        """Hang up, and give the others time to read the last messages before this process ends."""
        for link in self._links:
            with contextlib.suppress(OSError):
                link.connection.shutdown(socket.SHUT_WR)
        with self._news:
            self._news.wait_for(lambda: self.lost or not self._links, _BEAT_SECONDS)
