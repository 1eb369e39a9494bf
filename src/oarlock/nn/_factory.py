"""Making a layer class from a function whose settings the layer remembers."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .._ops.arguments import aliases
from ._layer import Layer

_SELF = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)


def attribute_alias(attribute: str) -> property:
    """A second name for a layer's attribute."""
    return property(
        lambda self: getattr(self, attribute), lambda self, value: setattr(self, attribute, value)
    )


def layer_for(
    title: str,
    function: Callable[..., Any],
    settings: str,
    *,
    inputs: int = 1,
    prefix: str = "_",
    quiet: bool = False,
    extras: str = "",
    **other_spellings: str,
) -> Any:
    """A class whose constructor takes `settings`, with the defaults that `function` gives them.

    Its `forward` takes the function's first `inputs` arguments. Each setting is kept in the
    attribute `prefix + setting`, and `repr` shows them unless the class is `quiet`. A function
    with a `training` argument gets the layer's mode. `forward` also takes the arguments `extras`,
    which override settings of the same names.
    """
    parameters = inspect.signature(function).parameters
    spare_name = inspect.Parameter("name", _SELF.kind, default=None)
    signature = inspect.Signature(
        [parameters.get(setting, spare_name) for setting in settings.split()]
    )
    passed = [(key, prefix + key) for key in signature.parameters if key in parameters]
    taken = [*list(parameters)[:inputs], *extras.split()]
    call = inspect.Signature([_SELF, *map(parameters.__getitem__, taken)])
    trains = "training" in parameters

    def __init__(self: Layer, /, *args: Any, **kwargs: Any) -> None:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{title}({', '.join(signature.parameters)}): {error}.") from None
        bound.apply_defaults()
        super(cls, self).__init__()
        for key, value in bound.arguments.items():
            setattr(self, prefix + key, value)

    def forward(self: Layer, /, *args: Any, **kwargs: Any) -> Any:
        if extras:
            given = call.bind(self, *args, **kwargs).arguments
            args, kwargs = (), {key: given[key] for key in list(given)[1:]}
        for key, attribute in passed:
            if kwargs.get(key) is None:
                kwargs[key] = getattr(self, attribute)
        if trains:
            kwargs["training"] = self.training
        return function(*args, **kwargs)

    def extra_repr(self: Layer) -> str:
        values = {} if quiet else {key: getattr(self, attribute) for key, attribute in passed}
        return ", ".join(f"{key}={value}" for key, value in values.items() if value is not None)

    __init__.__name__ = title
    vars(__init__)["__signature__"] = inspect.Signature([_SELF, *signature.parameters.values()])
    vars(forward)["__signature__"] = call
    members: dict[str, Any] = {
        "__init__": aliases(**other_spellings)(__init__) if other_spellings else __init__,
        "forward": forward,
        "extra_repr": extra_repr,
        "__doc__": function.__doc__,
        "__module__": __package__,  # Where pickle finds the class.
    }
    for spelling, setting in other_spellings.items():
        members[spelling] = attribute_alias(prefix + setting)
    cls: Any = type(title, (Layer,), members)
    return cls
