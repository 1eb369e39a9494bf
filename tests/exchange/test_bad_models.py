"""A model's files are not trusted."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import oarlock as paddle


@pytest.fixture
def load(theirs, tmp_path):
    def load_changed(program=lambda data: data, weights=lambda data: data):
        for suffix, change in ((".json", program), (".pdiparams", weights)):
            data = (theirs / f"classifier{suffix}").read_bytes()
            (tmp_path / f"model{suffix}").write_bytes(change(data))
        return paddle.jit.load(tmp_path / "model")

    return load_changed


def nested(_):
    operations = []
    for _ in range(40):
        region = {"blocks": [{"args": [], "ops": operations}]}
        operations = [{"#": "1.if", "A": [], "I": [], "O": [], "regions": [region]}]
    program = {"regions": [{"blocks": [{"args": [], "ops": operations}]}]}
    return json.dumps({"base_code": {"magic": "pir", "version": 4}, "program": program}).encode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-9], "is cut short"),
        (lambda data: b"[" * 100_000, "nested too deeply"),
        (nested, "limit of 32"),
        (lambda data: b"{}", "not an exported program"),
        (lambda data: data.replace(b'"version":4', b'"version":9'), "later version"),
        (lambda data: data.replace(b'"I":[{"%":', b'"I":[{"%":99', 1), "undefined"),
        (lambda data: data.replace(b'"groups"', b'"__class__"'), "conv2d that Oarlock cannot run"),
        (lambda data: b"\n\xd2\x8c\x01\x08\x00", "is cut short or damaged"),
    ],
)
def test_a_bad_program(load, change, message):
    with pytest.raises(ValueError, match=rf"model\.json .*{message}"):
        load(program=change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "is cut short"),
        (lambda data: data + data, "belongs to another program"),
        (lambda data: data[:23] + b"\x01" + data[24:], "belongs to another program"),
        (lambda data: b"\x80\x04" + data, "holds no weights"),
    ],
)
def test_bad_weights(load, change, message):
    with pytest.raises(ValueError, match=rf"model\.pdiparams .*{message}"):
        load(weights=change)


def test_all_unknown_operators_are_listed(load):
    with pytest.raises(NotImplementedError, match=r"lacks: new_pool2d, new_relu\."):
        load(lambda data: re.sub(rb'"1\.(relu|pool2d)"', rb'"1.new_\1"', data))


def test_a_missing_model(tmp_path):
    with pytest.raises(ValueError, match="There is no file"):
        paddle.jit.load(tmp_path / "absent")


def test_declared_shapes_are_not_believed(load):
    x = paddle.randn([1, 4, 6, 6])
    lying = load(lambda data: data.replace(b"[-1,8,-1,-1]", b"[999,1,999,1]"))
    assert paddle.equal_all(lying(x), load()(x))


@pytest.mark.parametrize("models", ["theirs", "older"])
def test_fuzzing(models, request):
    script = Path(__file__).with_name("fuzz.py")
    folder = request.getfixturevalue(models)
    count = "400" if request.config.getoption("--full") else "150"
    subprocess.run([sys.executable, script, folder, count], check=True, timeout=240)
