"""Level three: a large parameter stays with its owner, and the others borrow it for each use.

The first touch inside a layer's `forward` fetches it, and it goes when that layer returns. The tape
keeps only a note of it, and the backward pass fetches it again. The owner's is hidden as well, so
that every rank comes to each broadcast.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..._autograd.writes import update
from ..._core.state import exactly, state
from ..._core.tensor import Storage, Tensor
from ..._core.views import detach
from ..._primitives.movement import copy
from ...amp._weights import cache as weight_casts
from ...autograd import saved_tensors_hooks
from ...nn import Layer
from .._absence import Absence, absence_of, hide, show, window
from .._communicator import Communicator
from .._converted import needs_python
from .._primitives import collective
from ..collective import Group


class _Note(NamedTuple):
    """What the tape keeps in place of a parameter, or of a view of one."""

    parameter: Tensor
    window: tuple[Any, ...]
    revision: int


class Lender:
    """Keeps each of `parameters` on its owner in `group`, except while `model` uses it."""

    def __init__(
        self, model: Layer, parameters: Iterable[Tensor], owners: Mapping[str, int], group: Group
    ) -> None:
        self.parameters, self._owners, self._group = list(parameters), owners, group
        self._scopes: list[contextlib.ExitStack] = []  # One for each layer that is running.
        self._lent: dict[Storage, Tensor] = {}
        self._shown = self.parameters.copy()  # Those that have values outside any scope.
        self._is_whole, self._revision = False, 0
        self.put_away()
        for layer in model.sublayers(include_self=True):
            layer.register_forward_pre_hook(self._enter, prepend=True)
            layer.register_forward_post_hook(self._leave, always_call=True)

    def _owns(self, parameter: Tensor) -> bool:
        return self._owners[parameter.name] == self._group.rank

    def put_away(self) -> None:
        for parameter in self._shown:
            hide(parameter, detach(parameter) if self._owns(parameter) else None, self._summon)
        self._shown, self._is_whole = [], False

    def before_update(self) -> None:
        self._revision += 1
        self.put_away()

    def gather(self) -> None:
        """Have all the values on every rank, until training goes on."""
        self.before_update()  # They may be written to.
        for parameter in self.parameters:
            fetched, own = self._fetched(parameter), _absence(parameter).values
            show(parameter, fetched if own is None else own)
        self._shown, self._is_whole = self.parameters.copy(), True

    def _fetched(self, parameter: Tensor) -> Tensor:
        """A row-major copy of the owner's values."""
        if (absence := absence_of(parameter)) is None:
            source = parameter
        else:
            source = absence.outline if absence.values is None else absence.values
        how = {"root": self._owners[parameter.name], "what": f"the fetch of {parameter.name}"}
        with exactly(False):
            values: Tensor = copy(source)
            ranks = self._group._communicator
            update(collective, values, operation=Communicator.broadcast, group=ranks, **how)
        return values

    def _summon(self, parameter: Tensor) -> None:
        own = _absence(parameter).values
        if self._scopes:
            show(parameter, fetched := self._fetched(parameter))
            self._lent[fetched._storage] = parameter
            self._scopes[-1].callback(
                self._take_back, fetched._storage, fetched._storage.writes, own
            )
        elif own is not None:
            show(parameter, own)
            self._shown.append(parameter)
        else:
            owner = self._group.ranks[self._owners[parameter.name]]
            raise RuntimeError(
                f"At level p_g_os, only rank {owner} has the values of {parameter.name} outside a "
                "layer's forward. Call model.get_all_parameters() on every rank first, or list "
                "its layer in exclude_layer."
            )

    def _take_back(self, storage: Storage, writes: int, own: Tensor | None) -> None:
        parameter = self._lent.pop(storage)
        if own is not None and (parameter._storage is not storage or storage.writes != writes):
            own = copy(detach(parameter))  # The layer changed it, as a norm does its statistics.
        hide(parameter, own, self._summon)

    @needs_python
    def _enter(self, layer: Layer, inputs: Any) -> None:
        self._scopes.append(scope := contextlib.ExitStack())
        if len(self._scopes) > 1:
            return
        if state.packer is not None:
            raise NotImplementedError("saved_tensors_hooks does not work around level p_g_os.")
        if state.recording or not self._is_whole:
            self.put_away()
        scope.enter_context(saved_tensors_hooks(self._pack, self._unpack))
        scope.callback(setattr, weight_casts, "casts", weight_casts.casts)
        weight_casts.casts = None  # It would keep each parameter until `auto_cast` ends.

    @needs_python
    def _leave(self, layer: Layer, inputs: Any, outputs: Any) -> None:
        self._scopes.pop().close()

    def _pack(self, x: Tensor) -> Any:
        parameter = self._lent.get(x._storage)
        if parameter is None or parameter._storage is not x._storage or x.dtype != parameter.dtype:
            return x
        return _Note(parameter, window(x, parameter), self._revision)

    def _unpack(self, packed: Any) -> Tensor:
        if isinstance(packed, Tensor):
            return packed
        if packed.revision != self._revision:
            raise RuntimeError(
                f"backward: {packed.parameter.name} may have changed since the forward pass. At "
                "level p_g_os, call backward before step() and get_all_parameters()."
            )
        return self._fetched(packed.parameter).as_strided(*packed.window)


def _absence(parameter: Tensor) -> Absence:
    absence = absence_of(parameter)
    assert absence is not None
    return absence
