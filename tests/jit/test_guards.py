"""What converted or graphed code reads from Python is never frozen into it."""

import dataclasses
import importlib
import sys
import types

import numpy as np
import pytest
from converted import assert_same, count, events, tensor

import oarlock as paddle
from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer

nn = paddle.nn
GAIN = 1.0


@dataclasses.dataclass(slots=True)
class Slotted:
    shift: float = 0.0


class Settings:
    power = 1

    def __init__(self):
        self.inner = types.SimpleNamespace(scale=1.0)


def gained(x):
    return x * GAIN


class Net(nn.Layer):
    temperature = 1.0

    def __init__(self):
        super().__init__()
        self.scale, self.kind, self.extra = 1.0, "tanh", None
        self.masks, self.table = [paddle.ones([4])], {"a": {"b": [1.0]}}
        self.weights, self.long = np.ones(4, "f"), [1.0] * 300
        self.settings, self.slotted, self.names = Settings(), Slotted(), {"a"}
        self.leaky, self.norm = nn.LeakyReLU(0.1), nn.Sequential(nn.Softmax(-1))
        self.activation = paddle.sin

    @property
    def doubled(self):
        return self.scale * 2

    def helper(self, x):
        return x + 1

    def forward(self, x, options):
        x = gained(self.helper(x)) * self.doubled / self.temperature + self.slotted.shift
        x = x * self.table["a"]["b"][0] * self.long[299] * self.settings.inner.scale
        for mask in self.masks:
            x = x * mask
        x = x * paddle.to_tensor(self.weights) * options.factor * len(self.names)
        x = x**self.settings.power + (self.extra or 0)
        return self.norm(self.leaky(x)) + (x.tanh() if self.kind == "tanh" else x)


CHANGES = {
    "attribute": lambda net, _, patch: setattr(net, "scale", 3.0),
    "its type": lambda net, _, patch: setattr(net, "extra", 2),
    "string": lambda net, _, patch: setattr(net, "kind", "none"),
    "over the class's": lambda net, _, patch: setattr(net, "temperature", 0.5),
    "the class's": lambda net, _, patch: patch.setattr(Net, "temperature", 0.5),
    "global": lambda net, _, patch: patch.setitem(globals(), "GAIN", 2.0),
    "function": lambda net, _, patch: patch.setitem(globals(), "gained", lambda x: -x),
    "method": lambda net, _, patch: patch.setattr(Net, "helper", lambda self, x: x - 1),
    "forward": lambda net, _, patch: setattr(net.norm, "forward", lambda x: x),
    "built-in setting": lambda net, _, patch: setattr(net.leaky, "_negative_slope", 0.9),
    "tensor in a list": lambda net, _, patch: net.masks.__setitem__(0, paddle.full([4], 2.0)),
    "longer list": lambda net, _, patch: net.masks.append(paddle.full([4], 2.0)),
    "nested item": lambda net, _, patch: net.table["a"]["b"].__setitem__(0, 2.0),
    "long list": lambda net, _, patch: net.long.__setitem__(299, 2.0),
    "set": lambda net, _, patch: net.names.add("b"),
    "array in place": lambda net, _, patch: net.weights.__setitem__(2, 5),
    "another array": lambda net, _, patch: setattr(net, "weights", np.arange(4, dtype="f")),
    "object": lambda net, _, patch: setattr(net.settings.inner, "scale", 2.0),
    "its class": lambda net, _, patch: patch.setattr(Settings, "power", 2),
    "slot": lambda net, _, patch: setattr(net.slotted, "shift", 2.0),
    "argument": lambda net, options, patch: setattr(options, "factor", 2.0),
}


class Options:
    factor = 1.0


def unconverted(net):
    forward = paddle.jit.not_to_static(lambda x, options: net(x, options))
    return paddle.jit.to_static(lambda x, options: forward(x, options), full_graph=True)


WAYS = {
    "traced": lambda net: paddle.jit.to_static(net.forward, full_graph=True),
    "unconverted": unconverted,
    "graphed": lambda net: CUDAGraphedLayer(net, num_warmup_steps=1),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_takes_effect(change, way, monkeypatch):
    net, options, x = Net(), Options(), tensor([3, 4], scale=2)
    run, before = WAYS[way](net), net(x, options)
    for _ in range(3):
        assert_same(run(x, options), before)
    assert count(run, "compilations") == 1
    CHANGES[change](net, options, monkeypatch)
    after = net(x, options)
    assert not np.allclose(after.numpy(), before.numpy())
    for _ in range(3):
        assert_same(run(x, options), after)
    assert (count(run, "compilations"), events(run, "fallback")) == (2, [])


def test_a_closure_and_an_equal_number():
    scale = 1000.5
    run = paddle.jit.to_static(lambda x: x * scale, full_graph=True)
    for scale in (1000.5, float("1000.5"), 0.0, -0.0, 1000.5):
        assert repr(run(paddle.ones([])).item()) == repr(scale)
    assert count(run, "traces") == 3


class Scaled(nn.Layer):
    scale = 1.0

    def forward(self, x):
        return (x * self.scale).tanh() + 1


@pytest.mark.parametrize("way", ["traced", "graphed"])
def test_a_number_that_keeps_changing_is_not_traced_every_time(way):
    net, x = Scaled(), tensor([3], grad=False)
    run = WAYS[way](net)
    for step in range(60):
        net.scale = 1 + step / 50
        assert_same(run(x), net(x))
    assert events(run, "fallback")[-1].endswith("`scale` has changed (51 times)")
    compilations = count(run, "compilations")
    for _ in range(120):
        assert_same(run(x), net(x))
    assert count(run, "compilations") == compilations + 1  # It has come to rest.


class Counting(nn.Layer):
    def __init__(self):
        super().__init__()
        self.steps, self.is_ready = 0, False

    def forward(self, x):
        self.steps += 1
        if not self.is_ready:
            self.is_ready, x = True, x + 100
        return x * self.steps


@pytest.mark.parametrize("way", ["traced", "graphed"])
def test_code_that_changes_what_it_reads(way):
    net, twin, x = Counting(), Counting(), tensor([3])
    run = WAYS[way](net)
    for step in range(12):
        if step == 2:
            net.steps = twin.steps = 0
            net.is_ready = twin.is_ready = False
        assert_same(run(x), twin(x))
    assert net.steps == twin.steps


def test_a_huge_array_is_not_compared_at_each_call():
    table = np.zeros(1 << 25, np.uint8)
    run = paddle.jit.to_static(lambda x: x + int(table[5]), full_graph=True)
    for table[5] in range(4):
        assert run(paddle.zeros([])).item() == table[5]
    assert "`table` is too large" in events(run, "fallback")[0]


BLOCK = """
import paddle
{prefix}
def block(x, y):
    if x > 0:
        x = x {sign} y
    return x
"""


@pytest.mark.parametrize("prefix", ["", "class Net(paddle.nn.Layer): pass"])
def test_the_code_that_was_imported_is_converted(prefix, tmp_path, monkeypatch):
    path = tmp_path / "edited.py"
    path.write_text(BLOCK.format(prefix=prefix, sign="+"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "edited", raising=False)
    block, one = importlib.import_module("edited").block, paddle.ones([])
    early = None if prefix else paddle.jit.to_static(block, full_graph=True)
    path.write_text("\n" + BLOCK.format(prefix=prefix, sign="-"))
    run = early or paddle.jit.to_static(block, full_graph=True)
    assert [run(x, one).item() for x in (one, -one)] == [2, -1]
    assert (count(run, "traces"), events(run, "fallback")) == (1, [])
