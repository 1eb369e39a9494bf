"""Making, finding, saving and restoring what an optimizer remembers of its parameters."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from .._autograd.writes import update
from .._core.devices import beside
from .._core.dtypes import DType, DTypeLike, as_dtype, widened
from .._core.repeating import making_state, unrepeatable
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._core.views import detach
from .._ops.arguments import as_ints
from .._ops.conversion import loose_tensor
from .._primitives.assignment import store
from .._primitives.elementwise import astype
from .._primitives.movement import copy, filled, reshape
from ._accumulators import Accumulators, MasterWeights
from ._groups import Group
from ._hooks import is_built_in, overridden
from ._state import MASTER, Scalars, State, by_owner, match_owners, regroup


class StateKeeper:
    """The part of `Optimizer` that holds a `State` for each parameter.

    A built-in rule finds its tensors there by position, and a subclass by Paddle's names.
    """

    _name: str | None = None
    _multi_precision = False
    _revision = 0  # Moves when the state is held in other tensors.
    _slot_names: tuple[str, ...] = ()
    _scalar_names: tuple[str, ...] = ()

    def _parameters(self) -> list[Tensor]:
        raise NotImplementedError

    # These are made on first use, since subclasses touch them before `super().__init__`.

    @functools.cached_property
    def _states(self) -> dict[int, State]:
        return {}

    @functools.cached_property
    def _named_states(self) -> dict[str, State]:
        """By the names of the parameters, and of their master weights."""
        return {}

    @functools.cached_property
    def _already_create_accumulator(self) -> set[str]:
        return set()

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)  # In a copy, the parameters have other identities and names.
        self._replace_states(list(self._states.values()))

    def _replace_states(self, states: Sequence[State]) -> None:
        self._states, self._named_states = {}, {}
        self._already_create_accumulator = set()
        for state in states:
            self._register(state)
        self._revision += 1

    def _register(self, state: State) -> State:
        name = state.parameter.name
        self._states[id(state.parameter)] = state
        self._named_states[name] = self._named_states[name + MASTER] = state
        if state.master is not None:
            state.master.name = name + MASTER
        return state

    # The state of the built-in rules.

    def _started(self, group: Group, parameter: Tensor) -> State:
        """The parameter's state, with all that the built-in rule needs."""
        state = self._states.get(id(parameter))
        if state is None:
            return self._register(self._new_state(group, parameter))
        if state.is_started:
            return state
        whole = (
            self._restored(parameter, {**state.added, **state.saved})
            if state.saved
            else self._new_state(group, parameter)
        )
        state.slots, state.scalars, state.is_started = whole.slots, whole.scalars, True
        if state.master is None:
            self._set_master(state, whole.master)
        for name in self._slot_names + self._scalar_names:
            state.saved.pop(name, None)
            if name in state.added:
                self._put(state, name, state.added.pop(name), state.owner(name))
        return state

    def _new_state(self, group: Group, parameter: Tensor) -> State:
        if parameter.dtype._kind != "float":
            raise TypeError(
                f"{type(self).__name__}: only floating parameters can be optimized, but "
                f"{parameter.name} is {parameter.dtype}."
            )
        if self._slot_names or self._scalar_names:
            making_state()
        slots = [self._new_slot(group, parameter) for _ in self._slot_names]
        return State(parameter, self._new_master(parameter), slots)

    def _new_slot(self, group: Group, parameter: Tensor) -> Tensor:
        return beside(filled(parameter._shape, 0, widened(parameter.dtype)), parameter)

    # Master weights.

    def _use_master_weights(self, use: bool) -> None:
        self._multi_precision = use

    def _is_dtype_fp16_or_bf16(self, dtype: DTypeLike) -> bool:
        return as_dtype(dtype)._narrow

    def _new_master(self, parameter: Tensor) -> Tensor | None:
        if not (self._multi_precision and parameter.dtype._narrow):
            return None
        making_state()
        return astype(detach(parameter), widened(parameter.dtype))

    def _set_master(self, state: State, master: Tensor | None) -> None:
        if master is not state.master:
            state.master = master
            self._register(state)
            self._revision += 1

    def _create_master_weight(self, param: Tensor) -> Tensor:
        """The float32 copy of `param`, made now if there is none."""
        state = self._state_of(param)
        if (master := state.master) is None:
            making_state()
            master = copy(astype(detach(param), widened(param.dtype)))
            self._set_master(state, master)
        return master

    @property
    def _master_weights(self) -> MasterWeights:
        return MasterWeights(self)

    @_master_weights.setter
    def _master_weights(self, masters: Mapping[str, Tensor]) -> None:
        given = dict(masters)
        self._master_weights.clear()
        self._master_weights.update(given)

    # Accumulators, which is Paddle's word for all that is kept of a parameter.

    @property
    def _prefix(self) -> str:
        return "" if self._name is None else f"{self._name}_"

    @property
    def _accumulators(self) -> Accumulators:
        return Accumulators(self)

    @_accumulators.setter
    def _accumulators(self, accumulators: Mapping[str, Mapping[str, Tensor]]) -> None:
        given = {name: dict(tensors) for name, tensors in accumulators.items()}
        kept = [State.bare(state.parameter, state.master) for state in self._states.values()]
        self._replace_states(kept)
        for name, tensors in given.items():
            self._accumulators[name] = tensors

    def _state_of(self, tensor: Tensor) -> State:
        """The state of a parameter or of a master weight. It may hold nothing yet."""
        state = self._states.get(id(tensor)) or self._named_states.get(tensor.name)
        if state is None or not (tensor is state.parameter or tensor is state.master):
            state = self._register(State.bare(tensor))
        return state

    def _state_named(self, name: str) -> State:
        if name in self._named_states:
            return self._named_states[name]
        return self._state_of({each.name: each for each in self._parameters()}[name])

    def _held(self, state: State) -> list[str]:
        built_in = self._slot_names + self._scalar_names if state.is_started else ()
        return [*built_in, *state.added, *state.saved]

    def _find(self, state: State, name: str) -> Tensor | None:
        """The tensor itself, or a view of it, so that a write reaches the state."""
        if name in state.saved:
            state.added[name] = state.saved.pop(name)
        if state.is_started and name in self._slot_names:
            return state.slots[self._slot_names.index(name)]
        if state.is_started and name in self._scalar_names:
            return reshape(self._own_scalars(state)[self._scalar_names.index(name)], shape=(1,))
        return state.added.get(name)

    def _own_scalars(self, state: State) -> Scalars:
        if isinstance(state.scalars, Scalars) and state.scalars.users == 1:
            return state.scalars
        self._revision += 1
        return regroup([state])

    def _put(self, state: State, name: str, tensor: Tensor, owner: str) -> None:
        if state.is_started and name in self._slot_names:
            state.slots[self._slot_names.index(name)] = tensor
        elif state.is_started and name in self._scalar_names:
            scalar = reshape(tensor.flatten()[:1], shape=())
            self._own_scalars(state)[self._scalar_names.index(name)] = scalar
        else:
            state.added[name] = tensor
        state.saved.pop(name, None)
        if state.master is not None and owner == state.parameter.name:
            state.beside_master.add(name)
        self._revision += 1

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: DTypeLike | None = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: Any = None,
        device: Any = None,
    ) -> Tensor:
        """The tensor `name` of `param`, made now or taken from a loaded state if there is none.

        It is dense and on the device of `param`, whatever the hints `type` and `device` say.
        """
        state = self._state_of(param)
        if name not in state.saved and (found := self._find(state, name)) is not None:
            return found
        unrepeatable("an optimizer makes an accumulator")
        sizes = param._shape if shape is None else tuple(as_ints("_add_accumulator", shape))
        kind = param.dtype if dtype is None else as_dtype(dtype)
        if state.saved:
            tensor = _fitted(state.saved, name, state.parameter, sizes, kind)
        else:
            tensor = beside(filled(sizes, float(fill_value), kind), param)
        tensor.name = f"{param.name}_{self._prefix}{name}_0"
        self._put(state, name, tensor, param.name)
        return tensor

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        """The tensor `name` of a parameter, or of its master weight."""
        found = self._find(self._state_of(param), name)
        if found is None:
            raise LookupError(
                f"{type(self).__name__}: {param.name} has no accumulator {name!r}. Make it with "
                "_add_accumulator, in _create_accumulators."
            )
        return found

    _get_accumulator_master = _get_accumulator

    # Saving and restoring.

    def _entries(self, state: State) -> dict[str, Tensor]:
        """What is saved of `state`, by the names of its accumulators."""
        scalars = [copy(reshape(scalar, shape=(1,))) for scalar in state.scalars]
        built_in = zip(self._slot_names + self._scalar_names, state.slots + scalars)
        return {**dict(built_in), **state.added, **state.saved}

    def _saved_states(self) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        masters = {}
        for state in self._states.values():
            if state.master is not None:
                masters[state.parameter.name] = state.master
                state.master.name = state.parameter.name + MASTER
            for name, tensor in self._entries(state).items():
                owner = state.owner(name)
                tensor.name = key = f"{owner}_{self._prefix}{name}_0"
                if entries.setdefault(key, tensor) is not tensor:
                    raise ValueError(f"state_dict: two parameters have the name {owner!r}.")
        return {**entries, "master_weights": masters} if masters else entries

    def _read_states(self, state_dict: Mapping[str, Any]) -> list[State]:
        """New states for `_adopt_states`. It raises if they do not fit, and changes nothing."""
        parameters = self._parameters()
        is_open = not is_built_in(type(self)) or bool(overridden(self))
        names = {parameter.name for parameter in parameters} if is_open else None
        saved = by_owner(state_dict, self._slot_names + self._scalar_names, self._prefix, names)
        read = self._restored_with_added if is_open else self._restored
        return [read(parameter, saved[name]) for name, parameter in match_owners(saved, parameters)]

    def _adopt_states(self, states: Sequence[State]) -> None:
        for state in states:
            if (earlier := self._states.get(id(state.parameter))) is not None:
                state.beside_master = earlier.beside_master
                for name, tensor in earlier.added.items():  # A subclass may have kept these.
                    update(store, tensor, state.saved.pop(name))
                    state.added[name] = tensor
        self._replace_states(states)

    def _restored(self, parameter: Tensor, saved: Mapping[str, Any]) -> State:
        state = self._new_state({}, parameter)
        state.slots = [
            _fitted(saved, name, parameter, slot._shape, slot.dtype)
            for name, slot in zip(self._slot_names, state.slots)
        ]
        state.scalars = [
            copy(reshape(_fitted(saved, name, parameter, (1,), scalar.dtype), shape=()))
            for name, scalar in zip(self._scalar_names, state.scalars)
        ]
        if state.master is not None and "master" in saved:
            state.master = _fitted(saved, "master", parameter, parameter._shape, state.master.dtype)
        return state

    def _restored_with_added(self, parameter: Tensor, saved: Mapping[str, Any]) -> State:
        """What a subclass keeps is unknown until it asks, so that waits in `State.saved`."""
        makers = {"_add_accumulator", "_add_moments_pows", "_create_accumulators"}
        earlier = self._states.get(id(parameter)) or State.bare(parameter)
        built_in = {*self._slot_names, *self._scalar_names} & saved.keys()
        if built_in and not (makers & overridden(self) or built_in & earlier.added.keys()):
            state = self._restored(parameter, saved)
        else:
            state = State.bare(parameter)
            if "master" in saved and parameter.dtype._narrow:
                wide = widened(parameter.dtype)
                state.master = _fitted(saved, "master", parameter, parameter._shape, wide)
        taken = {"master", *self._held(state)}
        for name, value in saved.items():
            if name not in taken:
                state.saved[name] = copy(beside(detach(loose_tensor(value)), parameter))
        for name, tensor in earlier.added.items():
            state.saved[name] = _fitted(saved, name, parameter, tensor._shape, tensor.dtype)
        return state


def _fitted(
    saved: Mapping[str, Any], name: str, parameter: Tensor, shape: Shape, dtype: DType
) -> Tensor:
    """A copy of `saved[name]`, which must have `shape`."""
    if name not in saved:
        raise ValueError(f"set_state_dict: the state has no {name} for {parameter.name}.")
    value = beside(loose_tensor(saved[name]), parameter)
    if value._shape != shape:
        raise ValueError(
            f"set_state_dict: the {name} of {parameter.name} must have shape "
            f"{list(shape)}, but it has shape {list(value._shape)}."
        )
    return copy(astype(value, dtype))
