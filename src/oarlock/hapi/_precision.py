"""Mixed precision for `Model`."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

from .._core.tensor import Tensor
from ..nn.functional._operands import check_choice

_CASTING = ("custom_white_list", "custom_black_list", "dtype")
_SCALING = (
    *("init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps"),
    *("decr_every_n_nan_or_inf", "use_dynamic_loss_scaling"),
)


class Precision:
    """The casts and the loss scaling that `amp_configs`, a level or a dictionary, asks for."""

    def __init__(self, configs: str | dict[str, Any] | None = None) -> None:
        options = dict(configs) if isinstance(configs, dict) else {"level": configs or "O0"}
        self._level = options.pop("level", "O1")
        check_choice("prepare", "the level of amp_configs", self._level, "O0", "O1", "O2")
        for key in options:
            check_choice("prepare", "each key of amp_configs", key, "level", *_CASTING, *_SCALING)
        self._casting = {key: options.pop(key) for key in _CASTING if key in options}
        self._amp: Any = None if self._level == "O0" else import_module("oarlock.amp")
        self.scaler = self._amp and self._amp.GradScaler(**options)

    def decorate(self, network: Any, optimizer: Any) -> tuple[Any, Any]:
        if self._level != "O2":
            return network, optimizer
        dtype = self._casting.get("dtype", "float16")
        results = self._amp.decorate(network, optimizer, level="O2", dtype=dtype)
        return (results, None) if optimizer is None else results

    def casts(self) -> AbstractContextManager[Any]:
        if self._amp is None:
            return nullcontext()
        return self._amp.auto_cast(level=self._level, **self._casting)

    def backward(self, loss: Tensor) -> None:
        (loss if self.scaler is None else self.scaler.scale(loss)).backward()

    def step(self, optimizer: Any) -> None:
        if self.scaler is None:
            optimizer.step()
        else:
            self.scaler.step(optimizer)
            self.scaler.update()
