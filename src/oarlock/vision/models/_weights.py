"""Published weights, which are read from the folder where Paddle keeps them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ..._formats.checkpoint import load
from ...nn import Layer

Net = TypeVar("Net", bound=Layer)
Net_co = TypeVar("Net_co", bound=Layer, covariant=True)

HAPI = "https://paddle-hapi.bj.bcebos.com/models/{}.pdparams"
IMAGENET = "https://paddle-imagenet-models-name.bj.bcebos.com/dygraph/{}_pretrained.pdparams"


class Builder(Protocol[Net_co]):
    def __call__(self, pretrained: bool = False, **kwargs: Any) -> Net_co: ...


def built(name: str, make: Callable[[], Net], pretrained: bool, url: str | None) -> Net:
    """`make()`, with the weights that are published at `url` if `pretrained`."""
    if not pretrained:
        return make()
    if url is None:
        raise ValueError(f"{name}: no weights are published for these settings.")
    path = Path("~/.cache/paddle/hapi/weights", url.rpartition("/")[2]).expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f"{name}: pretrained=True needs the published weights, and Oarlock does not download "
            f"them. Put a copy of {url} at {path}."
        )
    model, state = make(), load(str(path))
    wanted = model.state_dict().keys()
    if absent := [key for key in wanted if key not in state]:
        raise ValueError(f"{name}: {path} is not for this model: it has no {absent[0]}.")
    model.set_state_dict(state)  # It warns of a head for another number of classes, and skips it.
    return model


def variant(
    name: str, model: Callable[..., Net], url: str, *args: Any, **fixed: Any
) -> Builder[Net]:
    """The function `name`, which builds `model` with these arguments."""

    def build(pretrained: bool = False, **kwargs: Any) -> Net:
        return built(name, lambda: model(*args, **fixed | kwargs), pretrained, url)

    build.__name__ = build.__qualname__ = name
    build.__module__ = model.__module__
    build.__doc__ = f"A `{model.__name__}` of this size, with ImageNet weights if `pretrained`."
    return build


def scalable(name: str, model: Callable[..., Net], url: str) -> Callable[..., Net]:
    """The function `name`, which builds a `model` whose weights are published for a scale of 1."""

    def build(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> Net:
        return built(name, lambda: model(scale, **kwargs), pretrained, url if scale == 1 else None)

    build.__name__ = build.__qualname__ = name
    build.__module__ = model.__module__
    build.__doc__ = f"A `{model.__name__}` of any width, with ImageNet weights if `pretrained`."
    return build
