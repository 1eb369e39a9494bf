"""With FLAGS_enable_pir_api=0, exports are `.pdmodel` programs that give eager mode's results.

To check that real Paddle reads them: tests/data/exported/read.py.
"""

import os
import pickle
import subprocess
import sys

import exported_calls as calls
import exported_cases as cases
import numpy as np
import old_format_cases
import pytest
import quantized_cases

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import inference, nn
from oarlock._formats.messages import ATTRIBUTE_FIELDS, parsed
from oarlock._formats.old_programs import calls_in, read_old_program
from oarlock._ops import flags
from oarlock.static import InputSpec

FLAG, ROWS = "FLAGS_enable_pir_api", [InputSpec([None, 3])]
# These have rows or respellings that the other cases do not reach.
CALLS = old_format_cases.CASES | {
    name: calls.CASES[name]
    for name in """arange bessel det eigh getitem_mask index_put lu nextafter pad_open polygamma qr
    squeeze svd triangular_solve""".split()  # noqa: SIM905
}


@pytest.fixture(autouse=True)
def older_format(monkeypatch):
    monkeypatch.setattr(flags, "_chosen", dict(flags._chosen))
    paddle.set_flags({FLAG: False})


def assert_same(found, expected):
    for ours, wanted in zip(cases.arrays_of(found), cases.arrays_of(expected), strict=True):
        assert (ours.shape, ours.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(ours, wanted, 2e-4 * (ours.dtype.kind in "fc"), 2e-4)


def written(function, folder):
    paddle.jit.save(function, folder / "m", calls.spec_of(function))
    return list(calls_in(read_old_program((folder / "m.pdmodel").read_bytes()).calls))


@pytest.mark.parametrize("name", cases.CASES)
def test_a_model(name, tmp_path):
    paddle.jit.save(model := cases.model_of(name), tmp_path / "m", cases.spec_of(name))
    layer = paddle.jit.load(tmp_path / "m")
    for x in map(paddle.to_tensor, cases.inputs_of(name)):
        assert_same(layer(x), model(x))


@pytest.mark.parametrize("name", CALLS)
def test_a_call(name, tmp_path):
    written(function := CALLS[name], tmp_path)
    runs = [paddle.jit.load(tmp_path / "m")]
    if name in old_format_cases.CASES:
        predictor = inference.create_predictor(inference.Config(str(tmp_path)))
        runs.append(lambda *inputs: predictor.run(inputs))
    for sizes in calls.SIZES[:2]:
        inputs = list(map(paddle.to_tensor, calls.inputs_of(function, sizes)))
        for run in runs:
            assert_same(run(*inputs), function(*inputs))


def test_a_quantised_model(tmp_path):
    model, shape = quantized_cases.four_bits()
    paddle.jit.save(model, tmp_path / "m", [InputSpec(shape)])
    x = quantized_cases.sample(shape)
    assert_same(paddle.jit.load(tmp_path / "m")(x), model(x))


def test_it_has_what_only_paddle_needs(tmp_path):
    def function(x, i):
        return paddle.index_put(x, [i % 1], x[0]), (x > 0).flatten(), x.argmax(1)

    found = written(function, tmp_path)
    assert [call.outputs["Out"][0].name for call in found[:2]] == ["i", "x"]
    by_name = {call.name: call for call in found}
    assert by_name["index_put"].inputs["x"] == by_name["index_put"].outputs["out"]
    assert by_name["greater_than"].attributes["axis"] == -1
    flatten = by_name["flatten_contiguous_range"].outputs
    assert flatten.keys() == {"Out", "XShape"} and flatten["Out"][0].spec.dtype == paddle.int32
    block = parsed("Block", parsed("Program", (tmp_path / "m.pdmodel").read_bytes()).blocks[0])
    assert block.HasField("index") and block.parent == -1
    argmax = parsed("Call", block.calls[found.index(by_name["arg_max"])])
    kinds = {x.name: x.kind for x in (parsed("Attribute", each) for each in argmax.attributes)}
    assert ATTRIBUTE_FIELDS[kinds[b"axis"]] == "long"


@pytest.mark.parametrize(
    ("function", "spec", "words"),
    [
        (lambda x: paddle.gammaincc(x, x), ROWS, "lacks its operators gammaincc"),
        (
            lambda x: F.max_pool2d(x, 2, ceil_mode=True, return_mask=True),
            [InputSpec([1, 1, 5, 5])],
            "max_pool2d_with_index has no ceil_mode",
        ),
        (lambda feed: feed + 1, ROWS, "'feed' would stand for two things"),
    ],
)
def test_what_paddle_2_lacks_is_refused(function, spec, words, tmp_path):
    with pytest.raises(NotImplementedError, match=words):
        paddle.jit.save(function, tmp_path / "m", spec)
    assert not os.listdir(tmp_path)


class Halves(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 2), nn.Linear(3, 2)
        self.second.bias.stop_gradient = True

    def forward(self, x):
        return self.first(x)

    @paddle.jit.to_static(input_spec=ROWS, full_graph=True)
    def other(self, x):
        return self.second(x)


def test_one_file_of_notes_serves_all_methods(tmp_path):
    paddle.jit.save(model := Halves(), tmp_path / "m", ROWS)
    notes = pickle.loads((tmp_path / "m.pdiparams.info").read_bytes())
    frozen = {"stop_gradient": True, "trainable": False, "structured_name": "second.bias"}
    assert len(notes) == 4 and notes[model.second.bias.name] == frozen
    layer, x = paddle.jit.load(tmp_path / "m"), paddle.ones([1, 3])
    assert [w.name for w in layer.parameters() if w.stop_gradient] == [model.second.bias.name]
    assert_same(layer.other(x), model.second(x))


def test_each_format_replaces_the_other(tmp_path):
    older, newer = ["m.pdiparams", "m.pdiparams.info", "m.pdmodel"], ["m.json", "m.pdiparams"]
    for is_on, names in [(True, newer), (False, older), (True, newer)]:
        paddle.set_flags({FLAG: is_on})
        paddle.jit.save(nn.Linear(3, 2), tmp_path / "m", ROWS)
        assert sorted(os.listdir(tmp_path)) == names


def test_of_two_formats_the_flag_chooses(tmp_path):
    paddle.jit.save(lambda x: x + 1, tmp_path / "old", ROWS)
    paddle.set_flags({FLAG: True})
    paddle.jit.save(lambda x: x + 2, tmp_path / "m", ROWS)
    (tmp_path / "old.pdmodel").rename(tmp_path / "m.pdmodel")
    for is_on in (True, False):
        paddle.set_flags({FLAG: is_on})
        assert paddle.jit.load(tmp_path / "m")(paddle.zeros([1, 3]))[0, 0] == 1 + is_on


def test_a_json_file_that_is_no_program_is_left_alone(tmp_path):
    (tmp_path / "m.json").write_text('{"labels": []}')
    paddle.jit.save(lambda x: x + 1, tmp_path / "m", ROWS)
    assert (tmp_path / "m.json").read_text() == '{"labels": []}'
    paddle.set_flags({FLAG: True})
    assert paddle.jit.load(tmp_path / "m")(paddle.zeros([1, 3])).tolist() == [[1] * 3]


def test_a_program_that_is_only_looked_at_may_have_any_operator():
    function = paddle.jit.to_static(lambda x: paddle.gammaincc(x, x), ROWS, full_graph=True)
    assert "gammaincc" in str(function.main_program)


def test_the_environment_counts_at_import():
    code = f"import os, oarlock as p; del os.environ['{FLAG}']; print(p.framework.use_pir_api())"
    assert (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {FLAG: "off"}
        ).strip()
        == b"False"
    )
