"""VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ... import nn
from ..._core.tensor import Tensor
from .._blocks import Classifier
from ._weights import HAPI, built

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]


def _plan(*depths: int) -> list[Any]:
    widths = (64, 128, 256, 512, 512)
    return [step for width, depth in zip(widths, depths) for step in [*[width] * depth, "M"]]


cfgs = {
    "A": _plan(1, 1, 2, 2, 2),
    "B": _plan(2, 2, 2, 2, 2),
    "D": _plan(2, 2, 3, 3, 3),
    "E": _plan(2, 2, 4, 4, 4),
}


def make_layers(cfg: Sequence[Any], batch_norm: bool = False) -> nn.Sequential:
    """A convolution for each number of channels in `cfg`, and a pooling for each `"M"`."""
    layers: list[nn.Layer] = []
    channels = 3
    for step in cfg:
        if step == "M":
            layers.append(nn.MaxPool2D(2, 2))
            continue
        layers.append(nn.Conv2D(channels, step, 3, padding=1))
        layers += [nn.BatchNorm2D(step), nn.ReLU()] if batch_norm else [nn.ReLU()]
        channels = step
    return nn.Sequential(*layers)


class VGG(Classifier):
    """Three dense layers on top of `features`, which must give 512 channels."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.features = features
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((7, 7))
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout()),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
                nn.Linear(4096, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.features(x), "avgpool", "classifier")


def _variant(name: str, plan: str, published: bool) -> Callable[..., VGG]:
    def build(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
        """A `VGG` of this depth, with ImageNet weights if `pretrained`."""
        url = HAPI.format(name) if published and not batch_norm else None
        return built(
            name, lambda: VGG(make_layers(cfgs[plan], batch_norm), **kwargs), pretrained, url
        )

    build.__name__ = build.__qualname__ = name
    return build


vgg11 = _variant("vgg11", "A", published=False)
vgg13 = _variant("vgg13", "B", published=False)
vgg16 = _variant("vgg16", "D", published=True)
vgg19 = _variant("vgg19", "E", published=True)
