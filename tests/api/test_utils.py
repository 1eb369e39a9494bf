"""`paddle.utils`, `paddle.version` and the old spellings in `paddle.base`."""

import collections
import functools
import hashlib
import http.server
import io
import os
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from oarlock import base, utils
from oarlock.utils import download

Pair = collections.namedtuple("Pair", "x y")
NEST = {"b": [1, (2,)], "a": Pair(3, "xy")}


def test_structures():
    assert (utils.flatten(NEST), utils.flatten(7)) == ([3, "xy", 1, 2], [7])
    packed = utils.pack_sequence_as(NEST, [5, 6, 7, 8])
    assert repr(packed) == "{'b': [7, (8,)], 'a': Pair(x=5, y=6)}"
    assert utils.map_structure(max, [1, {"a": 5}], [2, {"a": 4}]) == [2, {"a": 5}]
    assert utils.convert_to_list(2, 3, "stride") == utils.convert_to_list((2, 2, 2), 3, "stride")
    utils.assert_same_structure([1, [2]], (1, None), False, lambda part: part is None)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: utils.pack_sequence_as([1], [1, 2]), ValueError),
        (lambda: utils.assert_same_structure([1], (1,)), TypeError),
        (lambda: utils.assert_same_structure([[1]], [1]), ValueError),
        (lambda: utils.assert_same_structure({"a": 1}, {"b": 1}), ValueError),
        (lambda: utils.convert_to_list((1, 2), 3, "stride"), ValueError),
        (lambda: utils.require_version("3.10"), RuntimeError),
        (lambda: utils.require_version("2.0", "3.3"), RuntimeError),
        (lambda: utils.require_version("2.0a"), ValueError),
        (lambda: utils.require_version(2), TypeError),
        (lambda: utils.strtobool("perhaps"), ValueError),
        (lambda: utils.deprecated(level=2)(lambda: 0)(), RuntimeError),
        (lambda: download.get_path_from_url("model.pdparams", "."), ValueError),
        (lambda: base.dygraph.guard("gpu").__enter__(), ValueError),
    ],
)
def test_refusals(call, error):
    with pytest.raises(error):
        call()


def test_versions_and_deprecation():
    utils.require_version("2", "3.3.1")
    assert paddle.version.cuda == paddle.version.cuda() == "False"
    assert "since 2.0" in utils.deprecated(since="2.0")(lambda: 1).__doc__
    assert utils.deprecated(since="9.0", level=1)(lambda: 1)() == 1
    with pytest.warns(UserWarning, match='Use "paddle.new" instead') as caught:
        assert utils.deprecated("paddle.new", "2.0", level=1)(lambda x: x)(5) == 5
    assert caught[0].filename == __file__


def test_base():
    with base.dygraph.guard(base.CPUPlace()):
        x = base.dygraph.to_variable(np.ones(2, "float32"), name="x")
    assert (x.name, x.dtype) == ("x", base.core.VarDesc.VarType.FP32)
    assert base.dygraph.to_variable(x) is x and isinstance(x, base.framework.Variable)
    assert base.dygraph.to_variable(x, dtype="int64").dtype == paddle.int64
    assert (
        isinstance(x.dtype, base.core.DataType) and base.core.DataType.BFLOAT16 is paddle.bfloat16
    )
    assert base.data_feeder.convert_dtype(paddle.bfloat16) == "uint16"
    assert base.core.frombuffer(b"\1\0\2\0\3\0", paddle.int16, 2, 2).tolist() == [2, 3]
    assert base.framework.in_dygraph_mode() and not paddle.framework.in_pir_mode()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and the address under which a server on the loopback interface offers it."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def copyfile(self, source, output):
            output.write(source.read(3 if "cut" in self.path else -1))

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "cache"))
    handler = functools.partial(Quiet, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield tmp_path, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_is_cached_and_verified(served):
    folder, address = served
    for name in ("w", "cut"):
        (folder / name).write_bytes(b"weights")
    md5 = hashlib.md5(b"weights").hexdigest()
    for name, checksum, cause in [
        ("w", "0", "checksum"),
        ("cut", None, "early"),
        ("x", None, "404"),
    ]:
        with pytest.raises(RuntimeError, match=f"{cause}.*put a copy"):
            download.get_weights_path_from_url(f"{address}/{name}", checksum)
    assert os.listdir(folder / "cache") == []
    (folder / "cache" / "w").write_bytes(b"stale")
    for _ in range(2):
        path = download.get_weights_path_from_url(f"{address}/w", md5)
        assert Path(path).read_bytes() == b"weights"
        (folder / "w").unlink(missing_ok=True)


def test_an_archive_is_unpacked_whole_or_not_at_all(served):
    folder, address = served
    cache, url = folder / "cache", f"{address}/model.zip"

    def fetch(text, damage=b"second"):
        with zipfile.ZipFile(folder / "model.zip", "w") as archive:
            archive.writestr("model/a", text)
            archive.writestr("model/b", "second")
        data = (folder / "model.zip").read_bytes()
        (folder / "model.zip").write_bytes(data.replace(b"second", damage))
        download.get_path_from_url(url, cache, check_exist=False)

    with pytest.raises(zipfile.BadZipFile):
        fetch("old", damage=b"broken")
    assert os.listdir(cache) == ["model.zip"]
    fetch("old")
    (cache / "model" / "mine").touch()
    with pytest.raises(zipfile.BadZipFile):
        fetch("new", damage=b"broken")
    assert (cache / "model" / "a").read_text() == "old"
    fetch("new")
    assert (cache / "model" / "a").read_text() == "new"
    assert sorted(os.listdir(cache / "model")) == ["a", "b", "mine"]


def test_archives_are_unpacked(served):
    folder, address = served
    with zipfile.ZipFile(folder / "loose.zip", "w") as archive:
        archive.writestr("a", "1")
        archive.writestr("b", "2")
    for name, member in [("tidy.tgz", "model/a"), ("evil.tgz", "../a")]:
        with tarfile.open(folder / name, "w:gz") as archive:
            archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    fetch = download.get_weights_path_from_url
    assert sorted(os.listdir(fetch(f"{address}/loose.zip"))) == ["a", "b"]
    assert fetch(f"{address}/tidy.tgz") == str(folder / "cache" / "model")
    with pytest.raises(ValueError, match="outside its folder"):
        fetch(f"{address}/evil.tgz")
