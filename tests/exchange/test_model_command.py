"""`oarlock model`."""

import re

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn
from oarlock._cli import main
from oarlock._ir import timing
from oarlock.static import InputSpec


@pytest.fixture
def model(tmp_path):
    model = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.Tanh(), nn.Conv2D(4, 2, 1))
    paddle.jit.save(model, tmp_path / "m", [InputSpec([None, 3, None, None], name="x")])
    return model


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(["model", *map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return status, re.sub(" +", " ", "".join(capsys.readouterr()))

    return run


def layers_in(text):
    return re.findall(r"^ [\d.]+ [\d.]+% .* (\S+)$", text, re.M)


@pytest.mark.parametrize("name", ["", "m", "m.json", "m.pdiparams"])
def test_it_describes_a_model(name, model, tmp_path, command):
    status, text = command(tmp_path / name)
    assert status == 0
    for part in (
        "x: float32 [?, 3, ?, ?]",
        "8 tensors, 138 numbers",
        "conv2d=2",
        "unsupported none",
    ):
        assert part in text
    assert "Not timed" in text and "--shape x=" in text


def test_layers_are_named_by_their_weights(model, tmp_path, command):
    status, text = command(tmp_path, "--shape", "x=2,3,8,6", "--threads", 1, "--runs", 2)
    assert status == 0 and "fetch_name_0: float32 [2, 2, 6, 4]" in text
    assert layers_in(text) == [model[0].full_name(), model[3].full_name()]
    assert timing.sink is None


def test_layers_are_named_by_their_scopes(theirs, tmp_path, command):
    np.savez(tmp_path / "x.npz", x=np.ones((1, 4), "int64"))
    arguments = theirs / "transformer", "--inputs", tmp_path / "x.npz", "--runs", 1
    deep, shallow = (layers_in(command(*arguments, "--depth", n)[1]) for n in (0, 1))
    assert any(re.search(r"/MultiHeadAttention\w*/Linear", name) for name in deep)
    assert shallow == [*dict.fromkeys(name.split("/")[0] for name in deep)]


def test_a_model_that_cannot_load_is_described(model, tmp_path, command):
    program = tmp_path / "m.json"
    program.write_text(program.read_text().replace("1.tanh", "1.novel"))
    status, text = command(tmp_path, "--program")
    assert status == 1 and "unsupported novel" in text and "= novel(%" in text


@pytest.mark.parametrize(("name", "shown"), [(b"mull", "mull"), (b"rint", "rint(old)")])
def test_so_is_one_of_paddle_2(name, shown, older, tmp_path, command):
    program = (older / "classifier.pdmodel").read_bytes()
    (tmp_path / "m.pdmodel").write_bytes(program.replace(b"\x1a\x04relu", b"\x1a\x04" + name))
    status, text = command(tmp_path / "m.pdmodel", "--program")
    assert status == 1 and f"unsupported {shown}\n" in text and "conv2d=" in text


def test_failures(model, tmp_path, command):
    def fails(status, message, *arguments):
        found, text = command(*arguments)
        assert found == status and message in text

    fails(2, "expected a shape", tmp_path, "--shape", "x=1,-3")
    fails(2, "no input 'y'", tmp_path, "--shape", "y=1,3,8,8")
    fails(2, "not an .npz file", tmp_path, "--inputs", tmp_path / "m.json")
    fails(4, "channels", tmp_path, "--shape", "1x5x8x8")
    fails(3, "There is no file", tmp_path / "other")
    (tmp_path / "m.pdiparams").write_bytes(b"\0" * 9)
    fails(3, "conv2d=2", tmp_path)
    (tmp_path / "m.json").write_text("{")
    fails(3, "cut short", tmp_path)
