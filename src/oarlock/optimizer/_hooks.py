"""The methods through which Paddle lets a subclass take part in a step."""

from __future__ import annotations

import functools
import operator
from typing import Any, NoReturn

_PACKAGE = __name__.partition(".")[0]
_HOOKS = (
    "_add_accumulator",
    "_add_moments_pows",
    "_append_optimize_op",
    "_apply_optimize",
    "_create_accumulators",
    "_create_optimization_pass",
    "_create_param_lr",
    "_create_regularization_of_grad",
    "_finish_update",
    "_global_learning_rate",
    "_update_param_group",
    "append_regularization_ops",
)
_hooks_of = operator.attrgetter(*_HOOKS)


class Block:
    """What hooks get as `block`. In Paddle it is part of a static program, unused in eager mode."""

    def append_op(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "block.append_op: Oarlock does not support hand-built static programs. Compute the "
            "update with tensor functions, and store it with set_value or paddle.assign."
        )


BLOCK = Block()


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == _PACKAGE


@functools.lru_cache(maxsize=64)
def _foreign(functions: tuple[Any, ...]) -> frozenset[str]:
    # `__module__` would not do, as a wrapper copies it.
    modules = (getattr(each, "__globals__", {}).get("__name__", "") for each in functions)
    return frozenset(
        hook for hook, module in zip(_HOOKS, modules) if module.partition(".")[0] != _PACKAGE
    )


def overridden(optimizer: object) -> frozenset[str]:
    """The hooks that a subclass defines, or that have been patched on a class or on `optimizer`."""
    found, attributes = _foreign(_hooks_of(type(optimizer))), vars(optimizer).keys()
    return found if attributes.isdisjoint(_HOOKS) else found | (attributes & _HOOKS)
