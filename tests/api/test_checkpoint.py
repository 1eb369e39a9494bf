"""`save` and `load`, against the layout of Paddle's files."""

import argparse
import collections
import datetime
import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import types
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from harness import POSIX
from numpy.testing import assert_array_equal

import oarlock as paddle
from oarlock._formats import layout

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
@pytest.mark.parametrize(
    "dtype", ["bool", "int64", "float16", "bfloat16", "float8_e4m3fn", "complex64"]
)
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
    monkeypatch.setattr(layout, "_PIECE_BYTES", 16)
    data = saved({"w": named("w_0")}, protocol=2)
    pieces = {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}
    assert pickle.loads(data)["UnpackBigParamInfor@@"] == {"w": pieces}
    assert loaded(data)["w"].tolist() == VALUES.tolist()


def test_everyday_objects_load_without_trust():
    obj = [
        argparse.Namespace(rate=0.1, folder=Path("runs/a")),
        types.SimpleNamespace(a=range(3), b=slice(1, None), c=bytearray(b"ab")),
        collections.Counter("aab"),
        collections.defaultdict(list, a=[1]),
        collections.deque([1, 2], 5),
        {(1, "a"): frozenset([2]), 2**70: -1.5},
    ]
    for protocol in range(6):
        data = pickle.dumps(obj[2:] if protocol < 2 else obj, protocol)
        assert loaded(data) == pickle.loads(data)


@pytest.mark.parametrize("protocol", [2, 4])
def test_settings_and_times_load_without_trust(protocol):
    zone = datetime.timezone(datetime.timedelta(hours=8), "CST")
    obj = [
        *(datetime.datetime(2024, 2, 29, 1, 2, 3, 4, zone), datetime.date(2024, 2, 29)),
        *(datetime.time(1, 2), np.datetime64("2024-02-29"), np.timedelta64(3, "5ms")),
        *(np.float32, np.bool_, tuple, np.str_(""), PureWindowsPath("c:/a")),
        collections.defaultdict(collections.OrderedDict),
    ]
    assert repr(loaded(saved(obj, protocol=protocol))) == repr(obj)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i8"])
@pytest.mark.parametrize("axes", [(1, 0, 2), (1, 2, 0), (2, 1, 0)])
def test_arrays_in_any_layout(axes, dtype, protocol):
    array = np.arange(24).astype(dtype).reshape(2, 3, 4).transpose(axes)
    assert loaded(pickle.dumps([array], protocol))[0].tolist() == array.tolist()


def test_kinds_of_array(tmp_path):
    VALUES.tofile(tmp_path / "raw")
    mapped = np.memmap(tmp_path / "raw", "float32", "r", shape=(2, 3))
    found = loaded(saved([mapped, VALUES.view(np.matrix)]), return_numpy=True)
    assert [type(each) for each in found] == [np.ndarray, np.matrix]
    assert [each.tolist() for each in found] == [VALUES.tolist()] * 2


def test_uint16_in_safetensors_is_bfloat16():
    from safetensors.numpy import save

    found = loaded(save({"w": named("w_0", "bfloat16").numpy()}), safetensors=True)["w"]
    assert (found.dtype, found.tolist()) == (paddle.bfloat16, VALUES.tolist())


def numbered(number, name=b"paddle\ndtype"):
    return b"c%s\n)\x81K%cb" % (name, number)


def array_by(module, dtype):
    data = pickle.dumps(VALUES.astype(dtype), 2).replace(b"numpy._core", b"numpy.core")
    return data.replace(b"numpy.core", module)[2:-1]


RANDOM_STATE = b"cpaddle.base.libpaddle\nGeneratorState\n)\x81(K\0K\1K\0%stb"


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        (b"", "int16"),
        (numbered(0), "float32"),
        (numbered(10) + array_by(b"numpy.core", "float32"), "int16"),
        (RANDOM_STATE % b"", "float32"),
        (RANDOM_STATE % b"]" + array_by(b"numpy.core", "float32"), "int16"),
        (array_by(b"numpy.core", "float32"), "float32"),
        (array_by(b"numpy.core", "float32") + array_by(b"numpy.core", "int16"), "int16"),
        (array_by(b"numpy._core", "float32"), "int16"),
    ],
    ids=range(8),
)
def test_the_rest_of_a_file_tells_which_paddle_numbered_a_dtype(beside, expected):
    certain = numbered(5, b"paddle.base.libpaddle\nVarDesc.VarType")
    found = loaded(b"\x80\x02(" + numbered(5) + certain + beside + b"l.")
    assert found[:2] == [getattr(paddle, expected), paddle.float32]


class Settings:
    pass


def test_a_dtype_within_a_trusted_object():
    made = b"c%s\nSettings\n)\x81" % __name__.encode()
    fields = b"}(Vdtype\n%sVmean\n%sub." % (numbered(0), array_by(b"numpy.core", "float32"))
    found = loaded(b"\x80\x02" + made + fields, allow_pickle=True)
    assert found.dtype is paddle.bool and type(found.mean) is np.ndarray


def test_what_is_shared_stays_shared():
    tensor, cycle = named("w_0"), []
    cycle.append(cycle)
    first, second, cycle = loaded(saved([tensor, tensor, cycle]))
    assert first is second and cycle[0] is cycle


def test_files_name_nothing_of_oarlock():
    obj = [paddle.float32, paddle.get_rng_state(), named("w_0"), named("w_0").shape]
    assert b"oarlock" not in saved(obj)
    assert type(loaded(saved(obj))[1][0]) is type(obj[1][0])


def test_numpys_random_state_stays_an_array():
    source = np.random.RandomState(1)
    restored = np.random.RandomState()
    restored.set_state(loaded(saved({"numpy": source.get_state()}))["numpy"])
    assert restored.rand() == source.rand()


def test_streams_hold_one_object_after_another(tmp_path):
    data = saved(named("first")) + saved(named("second"))
    (tmp_path / "both").write_bytes(data)
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data)))
    with open(tmp_path / "both", "rb") as file, open(tmp_path / "both", "rb", 0) as raw:
        for stream in (io.BytesIO(data), file, raw, unpacked):
            assert [paddle.load(stream).name for _ in range(2)] == ["first", "second"]


Point = collections.namedtuple("Point", "x y")


def test_other_classes_need_trust(monkeypatch):
    monkeypatch.setattr(Point, "__module__", "collections")
    monkeypatch.setattr(collections, "Point", Point, raising=False)
    with pytest.warns(UserWarning, match="collections.Point.*allow_pickle"):
        data = saved([Point(named("w_0"), paddle.float16)])
    with pytest.raises(ValueError, match=r"holds collections.Point.*allow_pickle=True"):
        loaded(data)
    assert loaded(data, allow_pickle=True)[0].x.name == "w_0"
    monkeypatch.setenv("OARLOCK_ALLOW_PICKLE", "1")
    assert loaded(data)[0].y is paddle.float16


@pytest.mark.parametrize("option", ["safetensors", "use_binary_format"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (200, 3)])
def test_other_formats(option, dtype, shape):
    tensor = (paddle.rand(list(shape)) * 9).astype(dtype).T
    if option == "safetensors":
        found = loaded(saved({"w": tensor}, safetensors=True), safetensors=True)["w"]
    else:
        found = loaded(saved(tensor, use_binary_format=True))
    assert (found.dtype, found.shape) == (tensor.dtype, tensor.shape)
    assert_array_equal(found.numpy(), tensor.numpy())


def test_mapped_storage(tmp_path):
    (tmp_path / "raw").write_bytes(VALUES.tobytes())
    storage = paddle.MmapStorage(tmp_path / "raw", VALUES.nbytes)
    assert storage.get_slice(paddle.float32, 8, 10).tolist() == [2, 3]


def test_async_save_takes_a_snapshot_and_keeps_order(tmp_path):
    tensor = paddle.zeros([2])
    for _ in range(5):
        paddle.async_save({"w": tensor.add_(paddle.ones([2]))}, tmp_path / "model")
    tensor.zero_()
    paddle.clear_async_save_task_queue()
    assert paddle.load(tmp_path / "model")["w"].tolist() == [5, 5]
    with pytest.warns(UserWarning, match="not written"), pytest.raises(OSError, match="model"):
        paddle.async_save([1], tmp_path / "model" / "below a file")
        paddle.clear_async_save_task_queue()


FULL_DISK = """
import resource, signal, sys, oarlock
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
oarlock.save([bytes(10**5)], sys.argv[1])
"""


@POSIX
@pytest.mark.parametrize("reaction", ["SIG_IGN", "SIG_DFL"])
def test_a_full_disk_or_a_kill_leaves_the_old_file(reaction, tmp_path):
    status = 1 if reaction == "SIG_IGN" else -signal.SIGXFSZ
    path = tmp_path / "model"
    paddle.save(["old"], path)
    environment = os.environ | {"PYTHONPATH": os.path.dirname(paddle.__path__[0])}
    command = [sys.executable, "-c", FULL_DISK, path, reaction]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (run.returncode, paddle.load(path)) == (status, ["old"])
    if reaction == "SIG_IGN":
        assert str(path) in run.stderr.splitlines()[-1] and os.listdir(tmp_path) == ["model"]
    else:
        assert len(os.listdir(tmp_path)) > 1
        paddle.save(["new"], tmp_path / "next")
        assert sorted(os.listdir(tmp_path)) == ["model", "next"]


def test_failed_save_loses_nothing(tmp_path):
    path = tmp_path / "new" / "model.pdparams"
    paddle.save(named("old"), path)
    with pytest.raises(ValueError, match="state_dict"):
        paddle.save([named("new"), paddle.nn.Layer()], path)
    assert paddle.load(str(path)).name == "old"
    assert os.listdir(path.parent) == [path.name]


@POSIX
@pytest.mark.usefixtures("symbolic_links")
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
        (lambda folder: paddle.save({"a": 1}, folder / "a", safetensors=True), "only tensors"),
        (lambda folder: paddle.load(io.StringIO()), "binary file"),
        (lambda folder: paddle.save("a", {}), "expected a path"),
    ],
)
def test_bad_arguments(call, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        call(tmp_path)
