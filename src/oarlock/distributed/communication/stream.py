"""The collectives with a choice of device stream. A CPU has none, so that choice is a hint."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ..._ops.operators import delegating
from .. import _collectives
from .._tasks import Task


def _on_stream(
    function: Callable[..., Task | None], order: str = "", **defaults: Any
) -> Callable[..., Task | None]:
    """`function` with `use_calc_stream`. `order` lists its first parameters as `ours:theirs`."""
    own = inspect.signature(function).parameters
    names = {word.split(":")[-1]: word.split(":")[0] for word in order.split()}
    names |= {name: name for name in own if name not in names.values()}
    parameters = [
        own[ours].replace(name=theirs, default=defaults.get(theirs, own[ours].default))
        for theirs, ours in names.items()
    ]
    hint = own["sync_op"].replace(name="use_calc_stream", default=False)
    signature = inspect.Signature([*parameters, hint])

    @delegating
    def call(*args: Any, **kwargs: Any) -> Task | None:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.arguments.pop("use_calc_stream") and not bound.arguments["sync_op"]:
            raise RuntimeError(f"{function.__name__}: use_calc_stream needs sync_op=True.")
        return function(**{names[name]: value for name, value in bound.arguments.items()})

    call.__name__ = call.__qualname__ = function.__name__
    call.__doc__, vars(call)["__signature__"] = function.__doc__, signature
    return call


all_gather = _on_stream(_collectives.all_gather, "tensor_list:tensor_or_tensor_list")
all_reduce = _on_stream(_collectives.all_reduce)
alltoall = _on_stream(
    _collectives.alltoall,
    "out_tensor_list:out_tensor_or_tensor_list in_tensor_list:in_tensor_or_tensor_list",
)
alltoall_single = _on_stream(_collectives.alltoall_single, "out_tensor in_tensor out_split_sizes")
broadcast = _on_stream(_collectives.broadcast)
gather = _on_stream(_collectives.gather)
recv = _on_stream(_collectives.recv)
reduce = _on_stream(_collectives.reduce, dst=0)
reduce_scatter = _on_stream(_collectives.reduce_scatter, "tensor tensor_list:tensor_or_tensor_list")
scatter = _on_stream(_collectives.scatter, "tensor tensor_list:tensor_or_tensor_list")
send = _on_stream(_collectives.send)
