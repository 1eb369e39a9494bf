"""The image classifiers with seeded weights, for both Oarlock and real Paddle to run."""

import math
import zlib

import numpy as np
import paddle
from paddle.vision import models

# A builder, its options, and the side of the images. The sides are small, but most leave the last
# stage several positions, and odd ones test the padding of the strided layers.
CASES = {
    "lenet": ("LeNet", {}, 28),
    "alexnet": ("alexnet", {}, 224),
    "vgg11": ("vgg11", {}, 64),
    "vgg16_batch_norm": ("vgg16", {"batch_norm": True, "num_classes": 0, "with_pool": False}, 33),
    "resnet18": ("resnet18", {}, 33),
    "resnet50": ("resnet50", {}, 33),
    "resnext50_32x4d": ("resnext50_32x4d", {}, 33),
    "wide_resnet50_2": ("wide_resnet50_2", {}, 33),
    "densenet121": ("densenet121", {}, 64),
    "googlenet": ("googlenet", {}, 224),
    "inception_v3": ("inception_v3", {}, 107),
    "mobilenet_v1": ("mobilenet_v1", {"scale": 0.5}, 33),
    "mobilenet_v2": ("mobilenet_v2", {"scale": 0.75}, 33),
    "mobilenet_v3_small": ("mobilenet_v3_small", {"scale": 0.5}, 33),
    "mobilenet_v3_large": ("mobilenet_v3_large", {}, 33),
    "shufflenet_v2_x0_5": ("shufflenet_v2_x0_5", {}, 33),
    "shufflenet_v2_swish": ("shufflenet_v2_swish", {}, 33),
    "squeezenet1_0": ("squeezenet1_0", {}, 51),
    "squeezenet1_1": ("squeezenet1_1", {}, 51),
}
# These differ from a case only in their depths and widths.
RESIZED = """
    vgg13 vgg19 resnet34 resnet101 resnet152 resnext50_64x4d resnext101_32x4d resnext101_64x4d
    resnext152_32x4d resnext152_64x4d wide_resnet101_2 densenet161 densenet169 densenet201
    densenet264 mobilenet_v1 mobilenet_v2 mobilenet_v3_small shufflenet_v2_x0_25
    shufflenet_v2_x0_33 shufflenet_v2_x1_0 shufflenet_v2_x1_5 shufflenet_v2_x2_0
""".split()  # noqa: SIM905
_PERIOD = 65521  # A prime, so that no two rows of a weight are alike.


def _noise(key, shape):
    """Numbers in [-1, 1). Large tensors repeat them, since drawing would take most of the time."""
    stream = np.random.RandomState(zlib.crc32(key.encode()))  # NumPy never changes this stream.
    drawn = stream.uniform(-1, 1, min(math.prod(shape), _PERIOD))
    return np.resize(drawn.astype("float32"), shape)


def _weight(key, shape):
    """Values that keep the signal's size, so that neither it nor any branch fades on the way."""
    noise = _noise(key, shape)
    if len(shape) > 1:
        noise *= math.sqrt(6 / (shape[0] if len(shape) == 2 else math.prod(shape[1:])))
        return noise
    return 1 + noise / 4 if key.endswith(("weight", "_variance")) else noise / 4


def _blank(builder, **options):
    zeros = paddle.nn.initializer.Constant(0)
    paddle.nn.initializer.set_global_initializer(zeros, zeros)  # Quicker than drawing.
    try:
        return getattr(models, builder)(**options)
    finally:
        paddle.nn.initializer.set_global_initializer(None)


def layout(builder):
    """A checksum of the keys and shapes of a body's state, which tells depths and widths apart."""
    state = _blank(builder, num_classes=0).state_dict()
    return zlib.crc32(repr([(key, list(x.shape)) for key, x in state.items()]).encode())


def prepared(name):
    """The model in evaluation mode, and its input."""
    builder, options, side = CASES[name]
    net = _blank(builder, **{"num_classes": 16, **options})
    for key, tensor in net.state_dict().items():
        tensor.set_value(_weight(key, tuple(tensor.shape)))
    net.eval()
    return net, paddle.to_tensor(2 * _noise(name, (1, 1 if builder == "LeNet" else 3, side, side)))


def outputs(net, images):
    """Each of the model's results, as a row."""
    with paddle.no_grad():
        results = net(images)
    results = results if isinstance(results, (list, tuple)) else [results]
    return np.concatenate([result.numpy().reshape(1, -1) for result in results])
