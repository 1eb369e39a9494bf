"""Models in the `.pdmodel` format give the outputs that Paddle 2.6 recorded.

tests/data/exported/write_paddle2.py records them. What only earlier versions wrote is made here.
"""

import io
import json
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from exported_cases import arrays_of

import oarlock as paddle
from oarlock import inference
from oarlock._exchange.paddle2.matching import operators_by_old_name
from oarlock._exchange.paddle2.table import ROWS
from oarlock._formats import old_programs
from oarlock._formats.messages import ATTRIBUTE_FIELDS, parsed
from oarlock._formats.weights import write_weights
from oarlock._operators import OPERATORS, keywords_of

with tarfile.open(Path(__file__).parents[1] / "data/exported/paddle-2.6.tar.xz") as archive:
    NAMES = [name.removesuffix(".npz") for name in archive.getnames() if name.endswith(".npz")]
X = np.arange(24, dtype="f").reshape(2, 3, 4) - 7
KINDS = {field: kind for kind, field in ATTRIBUTE_FIELDS.items()}


def assert_recorded(run, prefix):
    recorded = dict(np.load(f"{prefix}.npz"))
    for number in (key[1:] for key in recorded if key.startswith("x")):
        expected = [y for key, y in recorded.items() if key.startswith(f"y{number}_")]
        found = arrays_of(run(paddle.to_tensor(recorded[f"x{number}"])))
        for position, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), position
            if ours.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, err_msg=str(position))
            else:
                np.testing.assert_array_equal(ours, theirs, str(position))


def served(*model):
    predictor = inference.create_predictor(inference.Config(*model))
    return lambda *inputs: predictor.run(inputs)


@pytest.mark.parametrize("name", NAMES)
def test_paddles_export(name, older):
    assert_recorded(paddle.jit.load(older / name), older / name)


@pytest.mark.parametrize(
    "name",
    [
        *("arrays", "branches", "broadcasting", "detection", "going_backwards", "old_resizing"),
        *("recurrent", "repeated", "scan", "tensors_as_attributes", "transformer"),
    ],
)
def test_serving(name, older):
    assert_recorded(served(older, name), older / name)


@pytest.mark.parametrize("name", ["branch", "branches", "classifier", "loop"])
def test_it_is_exported_in_the_newer_format_which_then_counts(name, older, tmp_path):
    paddle.jit.save(paddle.jit.load(older / name), tmp_path / "m")
    (tmp_path / "m.pdmodel").write_bytes(b"stale")
    assert_recorded(paddle.jit.load(tmp_path / "m"), older / name)


def test_every_row_fits_its_operator():
    for name, row in ROWS.items():
        OPERATORS[name].schema.bind(*row.operands, **keywords_of(row.attributes))
    assert operators_by_old_name()["sum"] == ["add_n"]


def test_what_was_frozen_stays_so(older, tmp_path):
    def frozen():
        layer = paddle.jit.load(tmp_path / "classifier")
        return {
            each.name.partition("_")[0] + each.name[-4:]
            for each in layer.parameters()
            if each.stop_gradient
        }

    for suffix in (".pdmodel", ".pdiparams"):
        shutil.copy(older / f"classifier{suffix}", tmp_path)
    assert frozen() == {"batch.w_1", "batch.w_2"}  # The statistics.
    notes = pickle.loads((older / "classifier.pdiparams.info").read_bytes())
    next(each for each in notes.values() if each["structured_name"] == "0.bias")[
        "stop_gradient"
    ] = True
    (tmp_path / "classifier.pdiparams.info").write_bytes(pickle.dumps(notes))
    assert frozen() == {"batch.w_1", "batch.w_2", "conv2d.b_0"}
    (tmp_path / "classifier.pdiparams.info").write_bytes(pickle.dumps(print))
    with pytest.raises(ValueError, match=r"pdiparams\.info"):
        frozen()


def test_the_input_of_a_json_program_may_be_a_feed(theirs, tmp_path):
    document = json.loads((theirs / "unary.json").read_bytes())
    for entry in document["program"]["regions"][0]["blocks"][0]["ops"]:
        if entry["#"] == "1.data":
            entry.update({"#": "1.feed", "A": [x for x in entry["A"] if x["N"] == "name"]})
    (tmp_path / "m.json").write_text(json.dumps(document))
    layer = paddle.jit.load(tmp_path / "m")
    assert layer(-paddle.ones([2, 6]))[0].tolist() == [[1] * 6] * 2
    with pytest.raises(ValueError, match=r"'x' must be like \[-1, 6\]"):
        layer(paddle.ones([6]))


def message(title, /, **fields):
    return type(parsed(title, b""))(**fields).SerializeToString()


def call(name, inputs, out="y", **attributes):
    def slots(found):
        return [
            message("Slot", name=k.encode(), variables=v.encode().split()) for k, v in found.items()
        ]

    def attribute(key, value):
        sample, ending = ((value or [0])[0], "s") if isinstance(value, list) else (value, "")
        field = (
            "block" if key == "sub_block" else type(sample).__name__.replace("str", "text") + ending
        )
        value = value.encode() if field == "text" else value
        return message("Attribute", name=key.encode(), kind=KINDS[field], **{field: value})

    return message(
        "Call",
        name=name.encode(),
        inputs=slots(inputs if isinstance(inputs, dict) else {"X": inputs}),
        outputs=slots({"Out": out}),
        attributes=[attribute(*each) for each in attributes.items()],
    )


def program(*calls, shapes=(), stored=(), inputs="x", outputs="y", blocks=()):
    """Its variables are float32, and like `X` unless `shapes` or `stored` has them."""
    variables = [
        message(
            "Variable",
            name=name.encode(),
            persists=name in stored,
            type={"kind": 7, "tensor": {"spec": {"dtype": 5, "shape": shape}}},
        )
        for name, shape in (
            dict.fromkeys(inputs.split(), X.shape) | dict(shapes) | dict(stored)
        ).items()
    ]
    feeds = [call("feed", "feed", name, col=i) for i, name in enumerate(inputs.split())]
    fetches = [call("fetch", name, "fetch", col=i) for i, name in enumerate(outputs.split())]
    first = message("Block", variables=variables, calls=[*feeds[::-1], *calls, *fetches[::-1]])
    others = [message("Block", calls=each) for each in blocks]
    return message("Program", blocks=[first, *others])


def records(**arrays):
    write_weights(file := io.BytesIO(), arrays)
    return file.getvalue()


def from_memory(data, weights=b""):
    config = inference.Config()
    config.set_model_buffer(data, len(data), weights, len(weights))
    return inference.create_predictor(config)


AFFINE = program(
    call("elementwise_mul", {"X": "x", "Y": "in/w"}, axis=1),
    call("elementwise_add", {"X": "y", "Y": "b"}),
    stored={"in/w": [3], "b": [1], "a_spare": [9]},
)
WEIGHTS = {"in/w": np.array([1, 2, 3], "f"), "b": np.array(5, "f"), "a_spare": np.zeros(0, "uint8")}
TOGETHER, APART = records(**WEIGHTS), {name: records(_=x) for name, x in WEIGHTS.items()}


@pytest.mark.parametrize(
    ("files", "load"),
    [
        ({"m.pdmodel": AFFINE, "m.pdiparams": TOGETHER}, served),
        ({"m.pdmodel": AFFINE, **APART}, served),
        ({"m.pdmodel": AFFINE, **APART}, lambda at: served(at / "m.pdmodel", "")),
        ({"model": AFFINE, "params": TOGETHER}, lambda at: served(at / "model", at / "params")),
        ({"__model__": AFFINE, "__params__": TOGETHER}, served),
        ({"__model__": AFFINE, **APART}, served),
        ({"__model__": AFFINE, **APART}, paddle.jit.load),
        ({"__model__": AFFINE, "__variables__": TOGETHER}, paddle.jit.load),
        ({"__model__": AFFINE, "w": TOGETHER}, lambda at: paddle.jit.load(at, params_filename="w")),
        ({"net": AFFINE, **APART}, lambda at: paddle.jit.load(at, model_filename="net")),
        (
            {"m.pdmodel": program(outputs="x"), "m.f.pdmodel": AFFINE, "m.f.pdiparams": TOGETHER},
            lambda at: paddle.jit.load(at / "m").f,
        ),
        ({}, lambda at: lambda x: from_memory(AFFINE, TOGETHER).run([x])),
    ],
)
def test_layouts_of_files(files, load, tmp_path):
    (tmp_path / "in").mkdir()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    np.testing.assert_array_equal(arrays_of(load(tmp_path)(X))[0], X * [[1], [2], [3]] + 5)


@pytest.mark.parametrize(
    "name", ["../w", "in/../../w", "{folder}/w", "..\\w", "c:w", "w\0", "absent"]
)
def test_separate_weights_are_read_only_from_the_models_folder(name, tmp_path):
    name = name.format(folder=tmp_path.as_posix())
    (tmp_path / "w").write_bytes(records(w=np.ones(1, "f")))
    (tmp_path / "model/in").mkdir(parents=True)
    (tmp_path / "model/__model__").write_bytes(program(outputs=name, stored={name: [1]}))
    with pytest.raises(
        ValueError, match="there is no file" if name == "absent" else "is no file's"
    ):
        served(tmp_path / "model")


def test_weights_have_the_dtype_of_the_file_but_must_have_their_sizes():
    data = program(outputs="w", stored={"w": [2, 3]})
    assert from_memory(data, records(w=np.ones((2, 3), "int8"))).run([X])[0].dtype == paddle.int8
    with pytest.raises(ValueError, match="belongs to another program"):
        from_memory(data, records(w=np.ones((3, 2), "f")))


def test_inputs_and_outputs_are_in_the_order_of_their_columns():
    subtracting = call("elementwise_sub", {"X": "x", "Y": "a"})
    predictor = from_memory(program(subtracting, inputs="x a", outputs="y a"))
    assert (predictor.get_input_names(), predictor.get_output_names()) == (["x", "a"], ["y", "a"])
    np.testing.assert_array_equal(predictor.run([X, X * 3])[0], X * -2)


def test_before_tensors_could_have_no_axes_they_had_one():
    data = program(
        call("reduce_max", "x", "most", reduce_all=True),
        call("reshape2", "x", "flat", shape=[-1]),
        call("slice", {"Input": "flat"}, "one", axes=[0], starts=[1], ends=[2], decrease_axis=[0]),
        call("concat", "most one"),
        shapes={"most": [1], "one": [1]},
    )
    assert from_memory(data).run([X])[0].tolist() == [16, -6]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize(("layout", "first"), [("NCHW", 2), ("NHWC", 1)])
def test_pad2d(mode, layout, first):
    padding = call("pad2d", "x", paddings=[1, 0, 2, 1], mode=mode, data_format=layout)
    widths = [(0, 0)] * first + [(1, 0), (2, 1)] + [(0, 0)] * (2 - first)
    (y,) = from_memory(program(padding, shapes={"x": [1, 2, 3, 4]})).run([X[None]])
    np.testing.assert_array_equal(y, np.pad(X[None], widths, mode))


def test_idle_options_of_old_kernels_are_accepted():
    idle = {"Scale_x": 1.0, "x_data_format": "", "fused_reshape_X": [], "X0_threshold": 3.0}
    adding = call("elementwise_add", {"X": "x", "Y": "x", "Bias": ""}, use_mkldnn=True, **idle)
    np.testing.assert_array_equal(from_memory(program(adding)).run([X])[0], X * 2)


def looping(block):
    return call("while", {"Condition": "x"}, sub_block=block)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (program(call("elementwise_add", {"X": "x", "Y": "x"}, Scale_x=2.0)), "Scale_x is 2.0"),
        (program(call("tanh", "x", fuse_relu=True)), "tanh that .* fuse_relu is True"),
        (program(call("hard_swish", "x", offset=2.0)), "offset is 2.0, and only 3"),
        (program(call("relu", "x", leak=0.5)), "'leak' is unknown"),
        (program(call("relu", {"X": "x", "ResidualData": "x"})), "tensor as 'ResidualData'"),
        (program(call("relu", "x x")), "X holds 2 variables"),
        (program(call("transpose2", "x")), "has no axis"),
        (program(call("cast", "x", out_dtype=7)), "no dtype"),
        (program(call("lod_array_length", "x")), "must be a tensor array"),
        (program(call("relu", "z")), "nothing gives 'z' a value"),
        (
            program(call("equal", {"X": "x", "Y": "w"}, axis=2), stored={"w": [3, 4]}),
            "2 axes cannot start at axis 2 of 3",
        ),
        (program(outputs=""), "no outputs"),
        (program(looping(1), blocks=[[looping(1)]]), "used twice"),
        (program(looping(1), blocks=[[looping(n + 2)] for n in range(40)]), "limit of 32"),
        (program(*[b""] * 200_001), "limit of 200,000"),
        (AFFINE[:-9], "is cut short"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_program_that_is_refused(data, words):
    with pytest.raises(ValueError, match=f"the program in memory .*{words}"):
        from_memory(data)


def test_the_number_of_parts_is_limited(monkeypatch):
    monkeypatch.setattr(old_programs, "MAX_PARTS", 50)
    with pytest.raises(ValueError, match="limit of 50"):
        from_memory(program(call("sum", "x " * 50)))


def test_what_is_lacking_is_named():
    with pytest.raises(NotImplementedError, match=r"lacks: lod_reset, sequence_pool\."):
        from_memory(program(call("sequence_pool", "x"), call("lod_reset", "y")))
    with pytest.raises(NotImplementedError, match="changes its weight 'n' from run to run"):
        from_memory(program(call("increment", "n", "n"), stored={"n": [1]}, outputs="n"))
