"""What a predictor fuses and narrows: the plan that runs, and its results in fenced memory."""

import random

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from converted import python_calls
from harness import EMULATED, RUNNABLE, backend_for, kernels
from paddle import nn
from paddle.quantization import PTQ, QuantConfig
from paddle.quantization.observers import AbsmaxObserver

from oarlock._backends.cpu.codegen.targets import TARGETS
from oarlock._backends.cpu.graphs import relays
from oarlock._core.state import using
from oarlock._exchange.models import read_model
from oarlock._exchange.serving import Server
from oarlock._ir import timing
from oarlock._ir.reference import REFERENCE

IMAGES = [None, 16, None, None]
each_target = pytest.mark.parametrize("target", RUNNABLE)


class Net(nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.parts = function, nn.LayerList(layers)
        for parameter in self.parameters():
            if parameter.ndim == 1 and not parameter.stop_gradient:
                parameter.set_value(paddle.uniform(parameter.shape, min=0.5, max=1))

    def forward(self, x):
        return self.function(x, *self.parts)


class Served:
    def __init__(self, net, shape, folder, target, bfloat16=False):
        self.net, self.target, prefix = net, target, str(folder / "m")
        net.eval()
        paddle.jit.save(net, prefix, [paddle.static.InputSpec(shape)])
        model = read_model(f"{prefix}.json", f"{prefix}.pdiparams")
        self.server = Server(model, backend_for(target), bfloat16=bfloat16)

    def error(self, *shape):
        """Against NumPy, as a share of the largest result."""
        self.x = np.random.default_rng(sum(shape)).standard_normal(shape, "f")
        with using(REFERENCE):
            expected = self.net(paddle.to_tensor(self.x)).numpy()
        with kernels(self.target):
            (found,) = self.server.serve([self.x])
        assert found.shape == expected.shape
        return abs(found - expected).max() / abs(expected).max()

    def launches(self, monkeypatch):
        """The kernels of each step that launches any, for the latest input."""
        spans = []
        with monkeypatch.context() as patch, kernels(self.target):
            patch.setattr(timing, "sink", spans.append)
            self.server.serve([self.x])
        return [(each.work.name, [name for name, _ in each.parts]) for each in spans if each.parts]


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


@each_target
def test_producers_write_into_a_concatenation(target, tmp_path, monkeypatch):
    def forward(x, a, b, c, last):
        first = F.relu(a(x))
        larger = F.interpolate(c(x), scale_factor=2)
        return last(paddle.concat([first, b(first), larger, first * 2], 1))

    convolutions = [(16, 20, 1), (20, 24, 3, 1, 1), (16, 5, 2, 2), (69, 3, 1)]
    net = Net(forward, *(nn.Conv2D(*each) for each in convolutions))
    served = Served(net, IMAGES, tmp_path, target)
    assert max(served.error(1, 16, 6, 10), served.error(2, 16, 14, 8)) < 2e-5
    launches = served.launches(monkeypatch)
    assert "concat" not in dict(launches)
    assert ("conv", ["winograd"]) in launches


@each_target
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_resized_map_is_added_in_the_same_launch(target, mode, tmp_path, monkeypatch):
    def forward(x, lateral, down):
        x = lateral(x)
        return F.relu(x + F.interpolate(down(x), scale_factor=2, mode=mode))

    net = Net(forward, nn.Conv2D(16, 12, 1), nn.Conv2D(12, 12, 2, 2))
    served = Served(net, IMAGES, tmp_path, target)
    assert max(served.error(1, 16, 6, 10), served.error(3, 16, 4, 18)) < 1e-5
    assert served.launches(monkeypatch)[-1] == ("resample + add + relu", ["windows"])


@each_target
@pytest.mark.parametrize("outputs", [1, 24])
def test_windows_that_tile_the_result_are_one_product(target, outputs, tmp_path, monkeypatch):
    net = Net(lambda x, up: F.sigmoid(up(x)), nn.Conv2DTranspose(16, outputs, (2, 3), (2, 3)))
    served = Served(net, IMAGES, tmp_path, target)
    assert max(served.error(1, 16, 5, 7), served.error(2, 16, 9, 2)) < 1e-5
    assert [name for _, names in served.launches(monkeypatch) for name in names].count("gemm") == 1


@each_target
def test_a_layer_norm_is_one_launch_after_its_residual(target, tmp_path, monkeypatch):
    net = Net(lambda x, a, norm: norm(x + a(x)), nn.Linear(37, 37), nn.LayerNorm(37))
    served = Served(net, [None, None, 37], tmp_path, target)
    assert served.error(2, 5, 37) < 1e-5
    assert [names for _, names in served.launches(monkeypatch)] == [["gemm"], ["layer_norm"]]


def test_an_empty_cache_leaves_the_rest_compiled(tmp_path):
    def forward(x, project):
        cache = paddle.zeros([x.shape[0], 0, 5])
        return paddle.concat([cache, F.relu(project(x))], 1), cache

    net, prefix = Net(forward, nn.Linear(7, 5)), str(tmp_path / "m")
    paddle.jit.save(net, prefix, [paddle.static.InputSpec([None, None, 7])])
    server = Server(read_model(f"{prefix}.json", f"{prefix}.pdiparams"), backend_for(RUNNABLE[0]))
    for x in (paddle.randn([2, 3, 7]), paddle.randn([4, 6, 7])):
        with python_calls() as names:
            found, cache = server.serve([x.numpy()])
        assert (cache.shape, names.count("NativeStage.__call__")) == ((len(found), 0, 5), 1)
        np.testing.assert_allclose(found, net(x)[0].numpy(), atol=1e-5)


def separable():
    parts = nn.Conv2D(16, 16, 3, (2, 1), 1, groups=16), nn.Hardswish(), nn.Conv2D(16, 20, 1)
    return nn.Sequential(*parts, nn.ReLU()), IMAGES, [(1, 16, 9, 33), (2, 16, 2, 5)]


def excited():
    def forward(x, first, gate, last):
        x = first(x)
        return x + last(x * F.hardsigmoid(gate(x.mean([2, 3], keepdim=True))))

    parts = nn.Conv2D(16, 12, 2), nn.Conv2D(12, 12, 1), nn.Conv2D(12, 12, 1)
    return Net(forward, *parts), IMAGES, [(1, 16, 9, 33), (3, 16, 4, 5)]


def attention():
    def forward(x, project):
        q, k, v = project(x).reshape([0, 0, 3, 6, 8]).transpose([2, 0, 3, 1, 4])
        mask = (x[:, None, None, :, 0] > 1).astype("float32") * -1e4
        return F.softmax(paddle.matmul(q, k, transpose_y=True) / 3 + mask) @ v

    return Net(forward, nn.Linear(48, 144)), [None, None, 48], [(1, 37, 48), (3, 5, 48)]


@each_target
@pytest.mark.parametrize("name", relays.RELAYS)
def test_blocks_go_slice_by_slice(target, name, tmp_path, monkeypatch):
    net, spec, shapes = globals()[name]()
    for count in (1, 0):
        served = Served(net, spec, tmp_path, target)
        assert max(served.error(*shape) for shape in shapes[::-1]) < 1e-5
        assert sum(names.count("together") for _, names in served.launches(monkeypatch)) == count
        monkeypatch.delitem(relays.RELAYS, name, raising=False)


def test_rows_are_fused_however_many_there_are(tmp_path, monkeypatch):
    def forward(x, project):
        y = project(x) + x.mean(1, keepdim=True)
        return y * paddle.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-5)

    served = Served(Net(forward, nn.Linear(48, 48)), [None, None, 48], tmp_path, RUNNABLE[0])
    assert max(served.error(*shape, 48) for shape in [(2, 5), (1, 1), (3, 900), (700, 2)]) < 1e-5
    assert any("together" in names for _, names in served.launches(monkeypatch))


def random_block(rng, width):
    """A function, its layers, and its number of outputs."""
    outputs, act = rng.choice([3, 8, 17, 24, 40]), rng.choice([F.relu, F.hardswish, F.gelu, abs])
    taps, dilation = rng.choice([1, 3, 3, 5]), rng.choice([1, 1, 2])
    same = {"padding": taps // 2 * dilation, "dilation": dilation}
    dense = nn.Conv2D(width, outputs, taps, **same)
    stride = rng.choice([1, 2, (2, 1), 3])
    separate = nn.Conv2D(width, width, taps, stride, groups=width, **same)
    square, narrow = nn.Conv2D(width, width, 3, padding=1), nn.Conv2D(width, outputs, 1)

    def resized(x, a):
        return act(
            F.interpolate(a(F.avg_pool2d(x, 1, 2)), paddle.shape(x)[2:], mode="bilinear") + x
        )

    return rng.choice(
        [
            (lambda x, a: act(a(x)), [dense], outputs),
            (lambda x, a, b: act(b(act(a(x)))), [separate, narrow], outputs),
            (lambda x, a: act(a(x) + x), [square], width),
            (lambda x, a: x * F.hardsigmoid(a(x.mean([2, 3], keepdim=True))), [square], width),
            (
                lambda x, a, b: paddle.concat([act(a(x)), x, b(x)], 1),
                [dense, narrow],
                width + 2 * outputs,
            ),
            (lambda x, a: paddle.concat([y := act(a(x)), y + 1, y], 3), [narrow], outputs),
            (
                lambda x, a, b: paddle.concat([act(a(x) + x), b(x)], 1),
                [square, dense],
                width + outputs,
            ),
            (resized, [square], width),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_networks(seed, tmp_path):
    rng, blocks, width = random.Random(seed), [], 16
    for _ in range(4):
        function, layers, width = random_block(rng, width)
        blocks.append(Net(function, *layers))
    served = Served(nn.Sequential(*blocks), IMAGES, tmp_path, RUNNABLE[0])
    for batch in (1, 2, 1):
        assert served.error(batch, 16, rng.randint(1, 20), rng.randint(2, 40)) < 5e-5


def classifier():
    layers = nn.Conv2D(16, 64, 3, 2, 1), nn.BatchNorm2D(64), nn.ReLU(), nn.Conv2D(64, 34, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(34, 50))


@pytest.mark.parametrize("target", [RUNNABLE[-1], *EMULATED])
def test_bfloat16_is_used_only_with_its_dot_product(target, tmp_path, monkeypatch):
    served = Served(classifier(), IMAGES, tmp_path, target, bfloat16=True)
    error = max(served.error(1, 16, 9, 8), served.error(3, 16, 6, 11))
    assert 1e-4 < error < 2e-2 if target in EMULATED else error < 1e-5
    products = [names for name, names in served.launches(monkeypatch) if "matmul" in name]
    assert products == [["gemm"]]  # Its weights are paired and packed already.


@each_target
def test_a_quantised_model_multiplies_integers(target, tmp_path, monkeypatch):
    config = QuantConfig(None, None)
    config.add_type_config([nn.Conv2D, nn.Linear], AbsmaxObserver(), AbsmaxObserver())
    observed = PTQ(config).quantize(classifier().eval())
    observed(paddle.randn([4, 16, 9, 9]))
    served = Served(PTQ(config).convert(observed), IMAGES, tmp_path, target)
    assert max(served.error(1, 16, 9, 8), served.error(3, 16, 6, 11)) < 2e-3
    names = [name.split()[0] for name, names in served.launches(monkeypatch) if "gemm" in names]
    prefix = "level_" * bool(TARGETS[target].level_dot)
    assert names == [f"{prefix}conv", f"{prefix}conv", f"{prefix}matmul"]


@each_target
@pytest.mark.parametrize("depth", [34, 2100])
def test_sums_of_extreme_levels_are_exact(target, depth, tmp_path):
    layer = nn.Linear(depth, 70, bias_attr=False)
    layer.weight.set_value(np.random.default_rng(0).choice(np.float32([-128, 127]), (depth, 70)))
    net = Net(lambda x, layer: layer((x * 200).round().clip(-128, 127)), layer)
    assert Served(net, [None, depth], tmp_path, target).error(13, depth) == 0


@each_target
@pytest.mark.parametrize(("taps", "blocks"), [((5, 5), 4), ((9, 7), 9), ((3, 6), 2)])
def test_large_filters_are_cut_into_blocks_for_winograd(
    target, taps, blocks, tmp_path, monkeypatch
):
    net = nn.Sequential(nn.Conv2D(33, 36, taps, padding=(taps[0] // 2, 3)), nn.LeakyReLU())
    served = Served(net, [1, 33, None, None], tmp_path, target)
    assert max(served.error(1, 33, 2, 3), served.error(1, 33, 13, 18)) < 2e-5
    assert served.launches(monkeypatch)[-1][1].count("winograd") == blocks
    served.x[0, 5, 6, 8] = np.inf
    with kernels(target):
        (found,) = served.server.serve([served.x])
    assert (~np.isfinite(found)).any(1).sum() == taps[0] * taps[1]
