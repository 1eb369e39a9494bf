"""Mixed precision for a whole program."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._core.state import hooked, state
from .._core.tensor import Tensor
from ..amp import GradScaler, auto_cast
from ..optimizer import Optimizer
from ._building import add_call
from ._program import Program, default_main_program
from ._training import Pairs, add_update, append_backward

__all__ = ["AutoMixedPrecisionLists", "CustomOpLists", "decorate", "fp16_guard"]


class AutoMixedPrecisionLists:
    """Operators to add to `auto_cast`'s white and black lists."""

    def __init__(
        self,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        custom_black_varnames: None = None,
        dtype: str = "float16",
    ) -> None:
        if custom_black_varnames:
            raise NotImplementedError("Oarlock chooses a precision by operator, not by variable.")
        self.white_list, self.black_list = (
            {*(custom_white_list or ())},
            {*(custom_black_list or ())},
        )


CustomOpLists = AutoMixedPrecisionLists


def fp16_guard() -> contextlib.nullcontext[None]:
    """A mark that only `decorate(use_fp16_guard=True)`, which is refused, would read."""
    return contextlib.nullcontext()


class _Decorated:
    """An optimizer whose `minimize` puts the program under `auto_cast`, and scales its loss."""

    def __init__(self, optimizer: Optimizer, policy: Any, scaler: GradScaler) -> None:
        self._optimizer, self._policy, self._scaler = optimizer, policy, scaler

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def amp_init(self, *args: Any, **kwargs: Any) -> None:
        """Parameters stay in float32, so there is nothing to convert."""

    def _update(self, pairs: Pairs) -> None:
        for parameter, gradient in pairs:
            parameter.grad = gradient
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.clear_grad(False)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameter_list: Iterable[Any] | None = None,
        no_grad_set: Iterable[Any] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """The gradients that it returns are scaled."""
        block = default_main_program().global_block()
        block.ops[:] = [replace(step, autocast=step.autocast or self._policy) for step in block.ops]
        scaled = add_call("scale", functools.partial(_scaled, self._scaler), [loss])
        pairs = append_backward(scaled, parameter_list or self._parameters(), no_grad_set)
        add_update(self._optimizer, pairs, self._update, startup_program)
        return [], pairs


def _scaled(scaler: GradScaler, loss: Tensor) -> Tensor:
    return scaler.scale(loss.astype("float32"))


def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    level: str = "O1",
    dtype: str = "float16",
    master_weight: bool | None = None,
    master_grad: bool = False,
    init_loss_scaling: float = 2**15,
    incr_every_n_steps: int = 1000,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool | None = None,
    use_amp_guard: bool = False,
    use_promote: bool = False,
    use_pure_fp16: bool = False,
    use_fp16_guard: bool | None = None,
    use_bf16: bool = False,
) -> _Decorated:
    """At every level, parameters and their gradients stay in float32."""
    if use_amp_guard or use_fp16_guard:
        raise NotImplementedError("static.amp.decorate: put the part under amp.auto_cast instead.")
    lists = amp_lists or AutoMixedPrecisionLists()
    level, dtype = "O2" if use_pure_fp16 else level, "bfloat16" if use_bf16 else dtype
    is_dynamic = (
        dtype == "float16" if use_dynamic_loss_scaling is None else use_dynamic_loss_scaling
    )
    with (
        hooked(None),
        auto_cast(True, lists.white_list, lists.black_list, level, dtype, use_promote),
    ):
        policy = state.autocast
    with hooked(None):
        steps = incr_every_n_steps, decr_every_n_nan_or_inf
        scaler = GradScaler(
            dtype == "float16", init_loss_scaling, incr_ratio, decr_ratio, *steps, is_dynamic
        )
    return _Decorated(optimizer, policy, scaler)


def AutoMixedPrecisionListsBF16(
    custom_bf16_list: Iterable[str] | None = None,
    custom_fp32_list: Iterable[str] | None = None,
    custom_fp32_varnames: None = None,
) -> AutoMixedPrecisionLists:
    return AutoMixedPrecisionLists(custom_bf16_list, custom_fp32_list, custom_fp32_varnames)


bf16_guard = fp16_guard


def decorate_bf16(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    use_pure_bf16: bool = False,
    use_bf16_guard: bool | None = None,
) -> _Decorated:
    """`decorate` for bfloat16. As in Paddle, `use_pure_bf16` turns the guard on by default."""
    is_guarded = use_pure_bf16 and use_bf16_guard is not False
    level = "O2" if use_pure_bf16 else "O1"
    return decorate(optimizer, amp_lists, level, "bfloat16", use_amp_guard=is_guarded)
