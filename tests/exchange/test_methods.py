"""A layer's converted methods are exported beside `forward`, and come back with it."""

import copy
import os

import pytest
from numpy.testing import assert_allclose

import oarlock as paddle
from oarlock import nn
from oarlock.static import InputSpec

SPEC = [InputSpec([None, 2])]


class Coder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.shared, self.head = nn.Linear(2, 2), nn.Linear(2, 3)

    @paddle.jit.to_static(input_spec=SPEC)
    def forward(self, x):
        return self.shared(x)

    @paddle.jit.to_static(input_spec=SPEC)
    def encode(self, x):
        return self.head(self.shared(x))

    @paddle.jit.to_static
    def doubled(self, x):
        return x * 2


@pytest.fixture
def x():
    paddle.seed(0)
    return paddle.randn([3, 2])


def test_methods_come_back_and_share_their_weights(x, tmp_path):
    paddle.jit.save(coder := Coder(), tmp_path / "m")
    files = ["m.encode.json", "m.encode.pdiparams", "m.json", "m.pdiparams"]
    assert sorted(os.listdir(tmp_path)) == files
    layer = copy.deepcopy(paddle.jit.load(tmp_path / "m"))
    assert len(layer.parameters()) == 4
    for each in (coder, layer):
        each(x).sum().backward()
        paddle.optimizer.SGD(0.1, each.parameters()).step()
    paddle.jit.save(layer, tmp_path / "again")
    for each in (layer, paddle.jit.load(tmp_path / "again")):
        assert_allclose(each.encode(x).numpy(), coder.encode(x).numpy(), atol=1e-5)


def test_a_call_gives_a_method_its_specs(x, tmp_path):
    (coder := Coder()).doubled(x)
    paddle.jit.save(coder, tmp_path / "m", SPEC)
    assert not hasattr(paddle.jit.load(tmp_path / "m"), "doubled")
    paddle.jit.save(coder, tmp_path / "m")
    assert paddle.jit.load(tmp_path / "m").doubled(x).tolist() == (x * 2).tolist()


def test_unrelated_files_beside_a_model_do_not_change_it(x, tmp_path):
    expected = {}
    for name in ("m", "m.v2", "m.eval"):
        with paddle.utils.unique_name.guard():
            paddle.jit.save(linear := nn.Linear(2, 2), tmp_path / name, SPEC)
        expected[name] = linear(x).numpy()
    (tmp_path / "m.config.json").write_text("{}")
    layer = paddle.jit.load(tmp_path / "m")
    layer.eval()
    assert_allclose(layer(x).numpy(), expected["m"], atol=1e-6)
    assert_allclose(layer.v2(x).numpy(), expected["m.v2"], atol=1e-6)
    with pytest.raises(ValueError, match=r"m\.config\.json"):
        layer.config(x)
