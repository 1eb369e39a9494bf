"""What an optimizer remembers of a parameter, and how a saved state finds its parameters."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from .._core.tensor import Tensor

_NAME = re.compile(r"(?P<kind>[^.]+)_(?P<count>[0-9]+)\.(?P<member>.+)")


@dataclass(eq=False)
class State:
    """`slots` have the parameter's shape. `master` is the float32 copy of a 16-bit parameter."""

    parameter: Tensor
    master: Tensor | None
    slots: list[Tensor]
    scalars: Sequence[Tensor] = ()  # 0-d, and saved with shape [1].


def by_owner(state_dict: Mapping[str, Any], slots: Collection[str]) -> dict[str, dict[str, Any]]:
    """The entries of a state dict by parameter name, then by slot or "master"."""
    owners: dict[str, dict[str, Any]] = {}
    pattern = re.compile(r"(.+?)(?:_fp32_master_\d+)?_(" + "|".join(slots) + r")_\d+")
    for key, value in state_dict.items():
        if key == "master_weights":
            for name, master in value.items():
                owners.setdefault(name, {})["master"] = master
        elif match := pattern.fullmatch(key):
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
