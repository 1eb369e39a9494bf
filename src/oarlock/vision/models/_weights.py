"""Published weights, which are fetched into the folder where Paddle keeps them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ..._formats.checkpoint import load
from ...nn import Layer

Net = TypeVar("Net", bound=Layer)
Net_co = TypeVar("Net_co", bound=Layer, covariant=True)

HAPI = "https://paddle-hapi.bj.bcebos.com/models/{}.pdparams"
IMAGENET = "https://paddle-imagenet-models-name.bj.bcebos.com/dygraph/{}_pretrained.pdparams"
# The MD5 checksum of each file, by its stem.
_CHECKSUMS = {
    "AlexNet_pretrained": "7f0f9f737132e02732d75a1459d98a43",
    "DenseNet121_pretrained": "db1b239ed80a905290fd8b01d3af08e4",
    "DenseNet161_pretrained": "62158869cb315098bd25ddbfd308a853",
    "DenseNet169_pretrained": "82cc7c635c3f19098c748850efb2d796",
    "DenseNet201_pretrained": "16ca29565a7712329cf9e36e02caaf58",
    "DenseNet264_pretrained": "3270ce516b85370bba88cfdd9f60bff4",
    "GoogLeNet_pretrained": "80c06f038e905c53ab32c40eca6e26ae",
    "inception_v3": "649a4547c3243e8b59c656f41fe330b8",
    "mobilenetv1_1.0": "3033ab1975b1670bef51545feb65fc45",
    "mobilenet_v2_x1.0": "0340af0a901346c8d46f4529882fb63d",
    "mobilenet_v3_small_x1.0": "34fe0e7c1f8b00b2b056ad6788d0590c",
    "mobilenet_v3_large_x1.0": "118db5792b4e183b925d8e8e334db3df",
    "resnet18": "cf548f46534aa3560945be4b95cd11c4",
    "resnet34": "8d2275cf8706028345f78ac0e1d31969",
    "resnet50": "ca6f485ee1ab0492d38f323885b0ad80",
    "resnet101": "02f35f034ca3858e1e54d4036443c92d",
    "resnet152": "7ad16a2f1e7333859ff986138630fd7a",
    "resnext50_32x4d": "dc47483169be7d6f018fcbb7baf8775d",
    "resnext50_64x4d": "063d4b483e12b06388529450ad7576db",
    "resnext101_32x4d": "967b090039f9de2c8d06fe994fb9095f",
    "resnext101_64x4d": "98e04e7ca616a066699230d769d03008",
    "resnext152_32x4d": "18ff0beee21f2efc99c4b31786107121",
    "resnext152_64x4d": "77c4af00ca42c405fa7f841841959379",
    "wide_resnet50_2": "0282f804d73debdab289bd9fea3fa6dc",
    "wide_resnet101_2": "d4360a2d23657f059216f5d5a1a9ac93",
    "shufflenet_v2_x0_25": "1e509b4c140eeb096bb16e214796d03b",
    "shufflenet_v2_x0_33": "3d7b3ab0eaa5c0927ff1026d31b729bd",
    "shufflenet_v2_x0_5": "5e5cee182a7793c4e4c73949b1a71bd4",
    "shufflenet_v2_x1_0": "122d42478b9e81eb49f8a9ede327b1a4",
    "shufflenet_v2_x1_5": "faced5827380d73531d0ee027c67826d",
    "shufflenet_v2_x2_0": "cd3dddcd8305e7bcd8ad14d1c69a5784",
    "shufflenet_v2_swish": "adde0aa3b023e5b0c94a68be1c394b84",
    "SqueezeNet1_0_pretrained": "30b95af60a2178f03cf9b66cd77e1db1",
    "SqueezeNet1_1_pretrained": "a11250d3a1f91d7131fd095ebbf09eee",
    "vgg16": "89bbffc0f87d260be9b8cdc169c991c4",
    "vgg19": "23b18bb13d8894f60f54e642be79a0dd",
}


class Builder(Protocol[Net_co]):
    def __call__(self, pretrained: bool = False, **kwargs: Any) -> Net_co: ...


def built(name: str, make: Callable[[], Net], pretrained: bool, url: str | None) -> Net:
    """`make()`, with the weights that are published at `url` if `pretrained`."""
    if not pretrained:
        return make()
    if url is None:
        raise ValueError(f"{name}: no weights are published for these settings.")
    from ...utils.download import get_weights_path_from_url  # It is slow to import.

    model = make()  # Bad settings cost no download.
    checksum = _CHECKSUMS[url.rpartition("/")[2].removesuffix(".pdparams")]
    state = load(path := get_weights_path_from_url(url, checksum))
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
