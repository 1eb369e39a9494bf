"""What an optimizer remembers of a parameter, and how a saved state finds its parameters."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from .._core.repeating import making_state
from .._core.tensor import Tensor
from .._primitives.movement import copy

MASTER = "_fp32_master_0"  # Ends the name of a master weight.
_GENERATED = re.compile(r"(?:[^.]+\.)?[^.]+?_\d+(?:_deepcopy_\d+)*(?=_)")
_NAME = re.compile(r"(?P<kind>[^.]+)_(?P<count>[0-9]+)\.(?P<member>.+)")


@dataclass(eq=False)
class State:
    """`slots` have the parameter's shape. `master` is the float32 copy of a 16-bit parameter."""

    parameter: Tensor
    master: Tensor | None
    slots: list[Tensor]
    scalars: Sequence[Tensor] = ()  # 0-d, and saved with shape [1].
    is_started: bool = True  # Until then there are no slots and no scalars.
    added: dict[str, Tensor] = field(default_factory=dict)  # By a subclass.
    saved: dict[str, Tensor] = field(default_factory=dict)  # Loaded, and not yet asked for.
    beside_master: set[str] = field(default_factory=set)  # Added to the parameter, despite one.

    @classmethod
    def bare(cls, parameter: Tensor, master: Tensor | None = None) -> State:
        return cls(parameter, master, [], is_started=False)

    def owner(self, accumulator: str) -> str:
        """The name under which Paddle files `accumulator`."""
        is_direct = self.master is None or accumulator in self.beside_master
        return str(self.parameter.name) + ("" if is_direct else MASTER)


class Scalars(list[Tensor]):
    """Scalars that are shared by `users` parameters, which always step together."""

    users = 0


def regroup(states: Sequence[State]) -> Scalars:
    """Give `states`, whose scalars are equal, a copy that only they use."""
    making_state()
    earlier = states[0].scalars
    if isinstance(earlier, Scalars):
        earlier.users -= len(states)
    scalars = Scalars(map(copy, earlier))
    scalars.users = len(states)
    for state in states:
        state.scalars = scalars
    return scalars


def _owner_in(key: str, names: Collection[str]) -> str | None:
    """The parameter's name that starts `key`: one of `names`, or else one that a layer gives."""
    for end in reversed([each.start() for each in re.finditer("_(?!deepcopy_)", key)]):
        if key[:end] in names:
            return key[:end]
    generated = _GENERATED.match(key)
    return generated[0] if generated else None


def by_owner(
    state_dict: Mapping[str, Any],
    slots: Collection[str],
    prefix: str,
    names: Collection[str] | None,
) -> dict[str, dict[str, Any]]:
    """The entries of a state dict by parameter name, then by slot or "master".

    With the `names` of the parameters, there may be other slots than `slots`.
    """
    owners: dict[str, dict[str, Any]] = {}
    joint = rf"(?:_fp32_master_\d+)?_(?:{re.escape(prefix)})?"
    known = re.compile(rf"(.+?){joint}({'|'.join(map(re.escape, slots))})_\d+")
    unknown = re.compile(rf"{joint}(.+)_\d+")
    for key, value in state_dict.items():
        owner = None if names is None else _owner_in(key, names)
        if key == "master_weights":
            for name, master in value.items():
                owners.setdefault(name, {})["master"] = master
        elif owner and (match := unknown.fullmatch(key, len(owner))):
            owners.setdefault(owner, {})[match[1]] = value
        elif match := known.fullmatch(key):
            owners.setdefault(match[1], {})[match[2]] = value
        elif key != "LR_Scheduler":
            raise ValueError(
                f"set_state_dict: this kind of optimizer has no state like {key!r}. Was it saved "
                "from another kind, or from a model?"
            )
    return owners


def _creation_order(name: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def _kind(name: str) -> str:
    return re.sub(r"_[0-9]+|_deepcopy", "", name)


def _shifted(
    saved: Mapping[str, Mapping[str, Any]], named: Mapping[str, Tensor]
) -> list[tuple[str, Tensor]] | None:
    """Pairs for a state that leaves out some parameters, as those without a gradient are.

    The counters of each kind of layer have all moved by one amount. None unless the names and
    shapes allow exactly one amount for each kind.
    """
    kinds: dict[str, list[re.Match[str]]] = {}
    for name in saved:
        if not (parts := _NAME.fullmatch(name)):
            return None
        kinds.setdefault(parts["kind"], []).append(parts)

    def moved(parts: re.Match[str], shift: int) -> Tensor | None:
        found = named.get(f"{parts['kind']}_{int(parts['count']) + shift}.{parts['member']}")
        shapes = [tuple(slot.shape) for slot in saved[parts.string].values()]
        return found if found is not None and found._shape in shapes else None

    ours = [parts for name in named if (parts := _NAME.fullmatch(name))]
    pairs = []
    for kind, group in kinds.items():
        shifts = {int(own["count"]) - int(group[0]["count"]) for own in ours if own["kind"] == kind}
        fitting = [n for n in shifts if all(moved(parts, n) is not None for parts in group)]
        if len(fitting) != 1:
            return None
        pairs += [(parts.string, cast(Tensor, moved(parts, fitting[0]))) for parts in group]
    return pairs


def match_owners(
    saved: Mapping[str, Mapping[str, Any]], parameters: Sequence[Tensor]
) -> list[tuple[str, Tensor]]:
    """Pair saved parameter names with parameters.

    Names hold process-wide counters, so a model that is built again has other names. They are
    then paired by the order of those counters, provided that all else about them agrees.
    """
    named = {parameter.name: parameter for parameter in parameters}
    trainable = {name for name, parameter in named.items() if not parameter.stop_gradient}
    if named.keys() >= set(saved) or (trainable and trainable <= set(saved)):
        return [(name, named[name]) for name in saved if name in named]
    theirs, ours = sorted(saved, key=_creation_order), sorted(trainable, key=_creation_order)
    if list(map(_kind, theirs)) != list(map(_kind, ours)):
        if pairs := _shifted(saved, named):
            return pairs
        raise ValueError(
            f"set_state_dict: the state is for {len(theirs)} parameters, named {theirs[:4]} and so "
            f"on, which do not pair up with this optimizer's {len(ours)}, {ours[:4]} and so on. "
            "Build the model under paddle.utils.unique_name.guard() to get the same names again."
        )
    return [(name, named[own]) for name, own in zip(theirs, ours)]
