"""`save` and `load`, against the layout of Paddle's files."""

import collections
import io
import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock as paddle
from oarlock._formats import checkpoint

NAMES = "StructuredToParameterName@@"
VALUES = np.arange(6, dtype="float32").reshape(2, 3)


def named(name, dtype="float32"):
    tensor = paddle.to_tensor(VALUES).astype(dtype)
    tensor.name = name
    return tensor


def saved(obj, **options):
    file = io.BytesIO()
    paddle.save(obj, file, **options)
    return file.getvalue()


def loaded(data, **options):
    return paddle.load(io.BytesIO(data), **options)


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "bfloat16", "complex64"])
def test_state_dict(dtype, protocol):
    tensor = named("w_0", dtype)
    data = saved({"w": tensor, "extra": {"epoch": 3}}, protocol=protocol)
    raw, state = pickle.loads(data), loaded(data)
    assert raw[NAMES] == {"w": "w_0"}
    assert raw["w"].dtype == ("uint16" if dtype == "bfloat16" else dtype)
    assert list(state) == ["w", "extra"]
    assert (state["w"].name, state["w"].dtype, state["extra"]) == (
        "w_0",
        tensor.dtype,
        {"epoch": 3},
    )
    assert_array_equal(state["w"].numpy(), tensor.numpy())


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_nested_structure(protocol):
    plain = [np.float32(2), {1}, b"", "é", 1j, None, paddle.float16, paddle.get_rng_state()]
    arrays = [VALUES.T, VALUES.astype(">f8"), np.zeros((0, 2)), np.array(3), np.array(["ab"])]
    obj = {"model": collections.OrderedDict(w=named("w_0")), "plain": plain, "arrays": arrays}
    data = saved(obj, protocol=protocol)
    assert pickle.loads(data)["model"]["w"][0] == "w_0"
    result = loaded(data)
    assert result["model"]["w"].tolist() == VALUES.tolist()
    assert result["plain"] == plain
    for found, array in zip(result["arrays"], arrays, strict=True):
        assert type(found) is np.ndarray and found.flags.writeable
        assert_array_equal(found, array)


def test_load_options_and_bare_arrays():
    state = loaded(saved({"w": named("w_0")}), return_numpy=True, keep_name_table=True)
    assert type(state["w"]) is np.ndarray and state[NAMES] == {"w": "w_0"}
    assert loaded(pickle.dumps({"w": VALUES}, 5))["w"].shape == [2, 3]
    assert loaded(pickle.dumps(Call(eval, "data", {"data": VALUES}))).shape == [2, 3]
    numpy_1 = pickle.dumps([VALUES], 2).replace(b"numpy._core", b"numpy.core")
    assert loaded(numpy_1)[0].tolist() == VALUES.tolist()


def test_old_protocols_cut_large_arrays(monkeypatch):
    monkeypatch.setattr(checkpoint, "_PIECE_BYTES", 16)
    data = saved({"w": named("w_0")}, protocol=2)
    layout = {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}
    assert pickle.loads(data)["UnpackBigParamInfor@@"] == {"w": layout}
    assert loaded(data)["w"].tolist() == VALUES.tolist()


def test_loading_runs_no_code(tmp_path):
    folder = str(tmp_path / "made")
    source = f"__import__('os').mkdir({folder!r})"
    for obj in [Call(os.mkdir, folder), Call(eval, source, {}), np.array([None])]:
        with pytest.raises(ValueError, match="could run code"):
            loaded(pickle.dumps(obj))
    assert not os.path.exists(folder)


def test_save_warns_of_what_load_will_refuse():
    with pytest.warns(UserWarning, match="collections.Counter"):
        saved({"counts": collections.Counter("aab")})


def test_cut_and_foreign_files():
    data = saved({"w": named("w_0")})
    for bad in [*(data[:end] for end in range(len(data))), b"PK\x03\x04", b"hello\n"]:
        with pytest.raises(ValueError, match="cut short, damaged, or was not written"):
            loaded(bad)


def test_failed_save_loses_nothing(tmp_path):
    path = tmp_path / "new" / "model.pdparams"
    paddle.save(named("old"), path)
    with pytest.raises(ValueError, match="state_dict"):
        paddle.save([named("new"), paddle.nn.Layer()], path)
    assert paddle.load(str(path)).name == "old"
    assert os.listdir(path.parent) == [path.name]


def test_save_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    paddle.save([1], link)
    assert link.is_symlink() and paddle.load(target) == [1]
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda folder: paddle.load(folder / "absent"), "no file"),
        (lambda folder: paddle.save(1, folder), "not a folder"),
        (lambda folder: paddle.save(1, folder / "a", protocol=5), "protocol"),
        (lambda folder: paddle.save(1, folder / "a", use_binary_format=True), "use_binary_format"),
        (lambda folder: paddle.save("a", {}), "expected a path"),
    ],
)
def test_bad_arguments(call, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        call(tmp_path)
