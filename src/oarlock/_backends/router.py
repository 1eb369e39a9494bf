"""The default back end: it hands each call to the device on which the operands are."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._compiler.simplify import rewritten
from .._core import devices as settings
from .._core import gpus
from .._core.devices import HOST, Device, transfer
from .._core.pending import resolved, within
from .._core.primitive import Primitive
from .._core.signals import holding
from .._core.state import Backend, Executable, Host, called, using
from .._core.views import ViewPrimitive, copy
from .._ir.graph import Call, Graph
from .._ir.interpreter import Interpreter
from .resident import Resident, on_host
from .timed import TimedHost
from .xla import available, default_device, opened

if TYPE_CHECKING:
    from .xla.accelerator import XlaAccelerator

_DIRECT = ("run", "update", "view", "literal", "read", "compile")


class _Choice(threading.local):
    device: Device | None = None


class Router:
    """Until an accelerator is opened, its methods are the host's own, and so it costs nothing."""

    defers = False

    def __init__(self, host: Backend) -> None:
        self._plain_host = host
        self._host: Any = host
        self._is_forked = False
        self._keep_to_host(may_default_to_gpu=gpus.has_plugin())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _keep_to_host(self, may_default_to_gpu: bool = False) -> None:
        self._accelerators: dict[Device, XlaAccelerator] = {}
        self._may_default_to_gpu = may_default_to_gpu  # Which the first tensor finds out.
        self._default, self._choice, self._lock = HOST, _Choice(), threading.Lock()
        self._bind()

    def _bind(self) -> None:
        vars(self).pop("recall", None)
        for name in _DIRECT:
            if self._accelerators:
                vars(self).pop(name, None)
            else:
                vars(self)[name] = getattr(self._host, name)
        if self._may_default_to_gpu:
            vars(self).pop("literal", None)

    def recall(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
        """It gives way to the host's at its first call, since that one has to be compiled."""
        is_on_host = not (self._accelerators or self._may_default_to_gpu)
        recall = vars(self)["recall"] = self._host.recall if is_on_host else called
        return recall(function, args, kwargs)

    def time_calls(self, is_on: bool) -> None:
        self._host = TimedHost(self._plain_host) if is_on else self._plain_host
        self._bind()

    def _after_fork(self) -> None:
        """A device's threads and driver stay behind, so a child computes on the host."""
        self._is_forked = bool(self._accelerators)
        self._may_default_to_gpu &= not self._is_forked
        self._default, self._choice, self._lock = HOST, _Choice(), threading.Lock()
        for accelerator in self._accelerators.values():
            accelerator.abandon()

    def available(self, kind: str) -> Sequence[Device]:
        return [HOST] if kind == HOST.kind else available(kind)

    def open(self, device: Device) -> XlaAccelerator:
        if self._is_forked:
            raise RuntimeError(
                f"{device} cannot be used in a forked process, such as a DataLoader's worker. "
                "Keep the dataset in NumPy arrays or CPU tensors, or use num_workers=0."
            )
        if device not in self._accelerators:
            with self._lock:
                if device not in self._accelerators:
                    self._accelerators[device] = opened(device, self._plain_host)
                self._bind()
        return self._accelerators[device]

    @property
    def device(self) -> Device | None:
        if self._may_default_to_gpu and self._choice.device is None:
            with self.choosing(HOST):
                self._default, self._may_default_to_gpu = default_device(self.open), False
            self._bind()
        return (self._choice.device or self._default) if self._accelerators else None

    @property
    def compiling_host(self) -> Any:
        return None if self._accelerators else self._host.compiling_host

    def choose(self, device: Device) -> None:
        if self._choice.device is None:
            self._default, self._may_default_to_gpu = device, False
            self._bind()
        else:
            self._choice.device = device

    @contextlib.contextmanager
    def choosing(self, device: Device) -> Iterator[None]:
        previous, self._choice.device = self._choice.device, device
        try:
            yield
        finally:
            self._choice.device = previous

    @property
    def epoch(self) -> Hashable:
        device = self.device
        return self._host.epoch if device is None else (self._host.epoch, device, settings.numerics)

    def end_step(self) -> None:
        for accelerator in self._accelerators.values():
            accelerator.end_step()

    def synchronize(self) -> None:
        for accelerator in () if self._is_forked else self._accelerators.values():
            accelerator.synchronize()

    def settle(self, reason: str) -> None:
        """An accelerator catches up by itself when its values are needed."""

    def on_host(self, threads: int = 0) -> Host:
        return self._host.on_host(threads)

    def device_of(self, array: Any) -> Device | None:
        array = resolved(array)
        return array.whole.device if type(array) is Resident else HOST

    def literal(self, array: np.ndarray) -> Any:
        return self._host.literal(array) if self.device is None else Resident.of(array)

    @holding
    def read(self, array: Any) -> np.ndarray:
        array = resolved(array)
        if type(array) is Resident and (keeper := array.whole.keeper) and array.is_sliver:
            array = keeper.receive(array)
        return on_host(array)

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Any:
        return within(resolved(array), ((primitive, tuple(params.items())),))

    @holding  # Meanwhile the current back end may be one that knows no device.
    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        arrays = list(map(resolved, arrays))
        if primitive is transfer:
            return self._transfer(arrays[0], params["to"])
        device = _only(primitive.name, _devices_of(arrays))
        if (site := device or self.device or HOST) != HOST:
            return self.open(site).run(primitive, arrays, params, device)
        operands = list(map(on_host, arrays))
        with using(self._plain_host):
            results = self._host.run(primitive, operands, params)
        if device is not None:
            return results
        return tuple(map(Resident.of, results)) if type(results) is tuple else Resident.of(results)

    @holding
    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        arrays = list(map(resolved, arrays))
        targets = [arrays[position] for position in primitive.overwrites]
        device = _only(primitive.name, _devices_of(arrays, targets))
        site = self._adopt(targets, device)
        if site != HOST:
            self.open(site).update(primitive, arrays, params)
            return
        operands = list(map(on_host, arrays))
        with using(self._plain_host):
            self._host.update(primitive, operands, params)

    def _adopt(self, targets: Iterable[Any], device: Device | None) -> Device:
        """Loose memory that is written with values from `device` stays there. Returns the site."""
        site = device or self.device or HOST
        keeper = None if site == HOST else self.open(site)
        for array in targets:
            if type(array) is Resident:
                (array.base or array).move(device, keeper)
        return site

    def _transfer(self, array: Any, device: Device) -> Any:
        if device == HOST:
            return on_host(array).copy()
        return self.open(device).receive(array)

    @holding
    def compile(self, graph: Graph, inputs: Sequence[Any], exact: bool) -> Executable:
        written = [position for position, x in enumerate(graph.inputs) if x in graph.writes]
        visited = [call.params["to"] for call in graph.calls if call.primitive is transfer]
        devices = _devices_of(inputs, [inputs[position] for position in written], visited)
        if len(devices) > 1:
            return Interpreter(graph, self, "it uses several devices")
        device = devices.pop() if devices else self.device or HOST
        graph = rewritten(graph, _without_transfers)
        if device == HOST:
            with using(self._plain_host):
                executable = self._host.compile(graph, list(map(on_host, inputs)), exact)
        else:
            executable = self.open(device).compile(graph, inputs, self)
        return _Routed(executable, device, written, self._adopt)


def _has_axes_on_host(array: Any) -> bool:
    return bool(array.shape) and (type(array) is not Resident or array.whole.device == HOST)


def _devices_of(
    arrays: Sequence[Any], written: Sequence[Any] = (), visited: Iterable[Device] = ()
) -> set[Device]:
    """Where the placed ones are. A 0-d tensor on the host mixes with any, unless it is written."""
    devices: set[Any] = {x.whole.device if type(x) is Resident else HOST for x in arrays}
    devices.update(visited)
    devices.discard(None)
    if len(devices) > 1 and HOST not in visited and not any(map(_has_axes_on_host, arrays)):
        return devices - {HOST} | (_devices_of(written) if written else set())
    return devices


def _only(name: str, devices: set[Device]) -> Device | None:
    if len(devices) > 1:
        raise ValueError(
            f"{name}: the tensors must be on one device, but they are on "
            f"{' and '.join(sorted(map(repr, devices)))}. Move them, or their layer, with .to()."
        )
    return devices.pop() if devices else None


def _without_transfers(graph: Graph, call: Call) -> Sequence[int] | None:
    return graph.add(copy, *call.operands) if call.primitive is transfer else None


class _Routed:
    """Compiled code for one device, to which its loose inputs come."""

    def __init__(
        self,
        executable: Executable,
        device: Device,
        written: list[int],
        adopt: Callable[[Iterable[Any], Device], Device],
    ) -> None:
        self._executable, self._device = executable, device
        self._written, self._adopt = written, adopt
        self.describe = executable.describe

    def __call__(self, inputs: list[Any]) -> list[Any]:
        self._adopt(map(inputs.__getitem__, self._written), self._device)
        return self._executable(list(map(on_host, inputs)) if self._device == HOST else inputs)
