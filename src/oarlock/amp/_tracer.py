"""This thread's modes, under the names by which libraries ask Paddle's tracer for them."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from .._core.state import state


class AmpLevel(enum.IntEnum):
    O0 = 0
    O1 = 1
    O2 = 2
    O3 = 3
    OD = 4


class Tracer:
    """Only `_has_grad` can be set. The rest follows `auto_cast`."""

    __slots__ = ()

    @property
    def _has_grad(self) -> bool:
        return state.recording

    @_has_grad.setter
    def _has_grad(self, enabled: bool) -> None:
        state.recording = bool(enabled)

    @property
    def _amp_level(self) -> AmpLevel:
        return AmpLevel.O0 if state.autocast is None else AmpLevel[state.autocast.level]

    @property
    def _amp_dtype(self) -> str:
        return "float32" if state.autocast is None else state.autocast.dtype._label

    def _get_amp_op_list(self) -> tuple[set[str], set[str]]:
        """The white and the black list that make `auto_cast` repeat the enclosing block."""
        policy = state.autocast
        return (set(), set()) if policy is None else (set(policy.white), set(policy.black))


@dataclass(frozen=True)
class GlobalState:
    amp_dtype: str


def amp_global_state() -> GlobalState:
    """What holds now. It does not follow later blocks."""
    return GlobalState(Tracer()._amp_dtype)
