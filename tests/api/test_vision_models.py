"""The image classifiers: values, sizes, checkpoint keys, published weights and lazy loading."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from vision_cases import CASES, RESIZED, layout, outputs, prepared

import oarlock as paddle
from oarlock.vision import models

with np.load(Path(__file__).parents[1] / "data/vision/paddle-3.3.npz") as archive:
    RECORDED = dict(archive)


@pytest.mark.parametrize("name", CASES)
def test_a_model_gives_paddles_outputs(name):
    """Negating any one convolution or matrix moves an output by over 2% of the largest."""
    size = abs(RECORDED[name]).max(1, keepdims=True)
    assert_allclose(outputs(*prepared(name)) / size, RECORDED[name] / size, atol=1e-4, rtol=0)


@pytest.mark.parametrize("builder", RESIZED)
def test_other_depths_and_widths_have_paddles_state(builder):
    assert layout(builder) == RECORDED[f"{builder}.layout"]


# Without the head: an image side, the shape of the result, and the size and last key of the state.
BODIES = {
    "LeNet": (28, [1, 16, 5, 5], 2476, "features.3.bias"),
    "alexnet": (67, [1, 256, 1, 1], 2469696, "_conv5._conv.bias"),
    "vgg11": (32, [1, 512, 7, 7], 9220480, "features.18.bias"),
    "resnet34": (32, [1, 512, 1, 1], 21301696, "layer4.2.bn2._variance"),
    "resnext50_32x4d": (32, [1, 2048, 1, 1], 23048128, "layer4.2.bn3._variance"),
    "densenet121": (32, [1, 1024, 1, 1], 7037504, "batch_norm._variance"),
    "inception_v3": (
        75,
        [1, 2048, 1, 1],
        21820000,
        "inception_block_list.10.branch_pool_conv.1._variance",
    ),
    "mobilenet_v1": (32, [1, 1024, 1, 1], 3228864, "conv6._pointwise_conv.1._variance"),
    "mobilenet_v2": (32, [1, 1280, 1, 1], 2257984, "features.18.1._variance"),
    "mobilenet_v3_large": (32, [1, 960, 1, 1], 2996352, "lastconv.1._variance"),
    "shufflenet_v2_x0_5": (32, [1, 1024, 1, 1], 349744, "_last_conv.1._variance"),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_has_paddles_size(name):
    side, shape, count, last_key = BODIES[name]
    net = getattr(models, name)(num_classes=0)
    state = net.state_dict()
    assert (sum(x.size for x in state.values()), list(state)[-1]) == (count, last_key)
    with paddle.no_grad():
        assert net.eval()(paddle.ones([1, 1 if name == "LeNet" else 3, side, side])).shape == shape


@pytest.mark.parametrize(
    ("name", "options", "side"),
    [
        ("resnet18", {}, 32),
        ("mobilenet_v3_small", {"scale": 0.5}, 32),
        ("shufflenet_v2_x0_25", {}, 32),
        ("squeezenet1_1", {}, 40),
    ],
)
def test_every_parameter_gets_a_gradient(name, options, side):
    paddle.seed(0)
    net = getattr(models, name)(num_classes=3, **options)
    scores = net(paddle.randn([2, 3, side, side]))
    scores.square().sum().backward()
    assert scores.shape == [2, 3]
    assert all(np.isfinite(x.grad.numpy()).all() for x in net.parameters() if x.trainable)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.vgg11(True), "no weights are published"),
        (lambda: models.vgg16(True, batch_norm=True), "no weights are published"),
        (lambda: models.mobilenet_v1(True, 0.5), "no weights are published"),
        (lambda: models.DenseNet(100), "layers must be one of"),
        (lambda: models.ShuffleNetV2(act="tanh"), "act must be one of"),
        (lambda: models.ResNet(models.resnet.BasicBlock, 18, groups=2), "groups"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_the_parts_load_on_first_use():
    script = """
import sys, paddle
assert not {"oarlock.vision.models", "oarlock.vision.ops", "oarlock.hapi", "PIL"} & {*sys.modules}
from paddle.vision import Resize, Cifar10, resnet18
from paddle.vision.models.alexnet import AlexNet
from paddle.vision.models.resnet import BottleneckBlock
assert callable(paddle.vision.models.alexnet) and paddle.vision.resnet18 is resnet18
assert paddle.vision.ops.nms and paddle.Model and not hasattr(paddle.vision, "resnet19")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
