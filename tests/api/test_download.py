"""Downloads, from a server of the test's own on the loopback interface."""

import functools
import hashlib
import http.server
import inspect
import io
import os
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from published_files import FILES, write

import oarlock as paddle
from oarlock import audio, hub, text
from oarlock.dataset import common
from oarlock.utils import _transfer, download
from oarlock.vision import models
from oarlock.vision.models import _weights


@pytest.fixture
def asked():
    return []


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch, asked):
    """A folder, and the address under which it is offered. All other addresses lead there too."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def copyfile(self, source, output):
            asked.append(self.path)
            output.write(source.read(3 if "cut" in self.path else -1))

    def stream(method, url, real=httpx.stream, **options):
        return real(method, f"{address}/{url.rpartition('/')[2]}", verify=False, **options)

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(httpx, "stream", stream)
    monkeypatch.setattr(_transfer, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(common, "DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(hub, "HUB_DIR", str(tmp_path / "hub"))
    handler = functools.partial(Quiet, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield tmp_path, address
        server.shutdown()


def test_download_is_cached_and_verified(served):
    folder, address = served
    for name in ("w", "cut"):
        (folder / name).write_bytes(b"weights")
    md5 = hashlib.md5(b"weights").hexdigest()
    for name, checksum, cause in [
        ("w", "0", "checksum"),
        ("cut", None, "complete"),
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


def test_links_are_skipped_and_an_archive_outlives_its_namesake(served):
    folder, address = served
    link = tarfile.TarInfo("model/link")
    link.type, link.linkname = tarfile.SYMTYPE, "../.."
    with tarfile.open(folder / "model", "w") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("model/a"), io.BytesIO())
    with pytest.warns(UserWarning, match="skipped the link"):
        assert os.listdir(download.get_weights_path_from_url(f"{address}/model")) == ["a"]
    assert (folder / "cache/model").is_file()


@pytest.mark.parametrize("has_tqdm", [False, True])
def test_many_ask_and_one_fetches(served, asked, capsys, monkeypatch, has_tqdm):
    folder, address = served
    if has_tqdm:
        pytest.importorskip("tqdm")
    else:
        monkeypatch.setitem(sys.modules, "tqdm", None)
    (folder / "w").mkdir()  # The server redirects to the page in it.
    (folder / "w/index.html").write_bytes(bytes(300_000))
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(download.get_weights_path_from_url, [f"{address}/w"] * 4))
    assert list(map(os.path.getsize, paths)) == [300_000] * 4
    assert (asked, os.listdir(folder / "cache")) == (["/w/"], ["w"])
    assert "100%" in capsys.readouterr().err


def test_published_weights(served, asked, monkeypatch):
    name = "shufflenet_v2_x0_25"
    state, path = models.shufflenet_v2_x0_25().state_dict(), served[0] / f"{name}.pdparams"
    paddle.save(state, str(path))
    with pytest.raises(RuntimeError, match=f"https://.*{name}.*checksum"):
        models.shufflenet_v2_x0_25(pretrained=True)
    asked.clear()
    monkeypatch.setitem(_weights._CHECKSUMS, name, common.md5file(path))
    for _ in range(2):
        with pytest.warns(UserWarning, match="Skip loading for _fc"):
            net = models.shufflenet_v2_x0_25(True, num_classes=2)
        assert net._last_conv[0].weight.equal_all(state["_last_conv.0.weight"])
    assert asked == [f"/{path.name}"] and (served[0] / "cache" / path.name).is_file()


def test_every_published_file_has_a_checksum(monkeypatch):
    def note(url, checksum):
        raise EOFError(checksum)

    found, real = set(), _weights.built
    monkeypatch.setattr(download, "get_weights_path_from_url", note)
    for module in (_weights, models.vgg):
        monkeypatch.setattr(module, "built", lambda name, _, *rest: real(name, list, *rest))
    names = {name for name, member in vars(models).items() if inspect.isfunction(member)}
    for name in names - {"vgg11", "vgg13", "__getattr__"}:
        with pytest.raises(EOFError) as caught:
            getattr(models, name)(pretrained=True)
        found.add(str(caught.value))
    assert found == set(_weights._CHECKSUMS.values())


def test_files_of_data_sets(served):
    folder, address = served
    (folder / "w").touch()
    assert common.download(f"{address}/w", "a", None, "b") == str(folder / "data/a/b")
    with pytest.raises(ValueError, match="outside"):
        common.download(f"{address}/w", "../a", None)


def test_a_read_only_home_serves_only_with_a_cache_of_data_sets(tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.expanduser", lambda _: str(tmp_path))
    monkeypatch.setattr("os.access", lambda *_: False)
    assert common._home() != str(tmp_path)
    (tmp_path / ".cache/paddle/dataset").mkdir(parents=True)
    assert common._home() == str(tmp_path)


def test_a_text_data_set_is_fetched_once(served, asked, monkeypatch):
    name, url, _ = text.UCIHousing._SOURCE
    path = write(served[0] / "housing.data", FILES["housing"])
    monkeypatch.setattr(text.UCIHousing, "_SOURCE", (name, url, common.md5file(path)))
    with pytest.raises(FileNotFoundError, match="pass data_file"):
        text.UCIHousing(download=False)
    assert [len(text.UCIHousing(download=flag)) for flag in (True, True, False)] == [4] * 3
    assert asked == ["/housing.data"]


def test_audio_data_sets(served):
    folder, address = served
    audio.save(sound := io.BytesIO(), paddle.ones([1, 64]) / 2, 8000)

    def offered(name, files):
        return {"url": f"{address}/{name}", "md5": common.md5file(write(folder / name, files))}

    sounds = {f"ESC-50-master/audio/{name}.wav": sound.getvalue() for name in "abc"}
    table = "filename,fold,target\na.wav,1,7\nb.wav,2,3\nc.wav,1,0\n"
    archive = offered("esc.zip", sounds | {audio.datasets.ESC50.meta: table})
    waveform, label = audio.datasets.ESC50(archive=archive)[0]
    assert (waveform.tolist(), label) == ([0.5] * 64, 3)
    held_out = audio.datasets.ESC50("dev", 1, "mfcc", archive, n_fft=32, n_mels=4, n_mfcc=2)
    assert (held_out.labels, held_out[1][0].shape) == ([7, 0], [2, 9])
    names = ["b/OAF_go_sad", "a/YAF_go_fear", "a/._YAF_go_fear", "a/OAF_go_ps"]
    words = {f"{audio.datasets.TESS.audio_path}/{name}.wav": sound.getvalue() for name in names}
    assert audio.datasets.TESS("dev", 2, archive=offered("tess.zip", words)).labels == [5, 6]


HUBCONF = """
from hub_sizes import WIDTH as _WIDTH
dependencies = {}

def net(depth=1):
    "A network."
    return _WIDTH * depth
"""


def test_a_hub_repository(served, asked):
    def publish(hubconf):
        files = {"zoo-v1/hubconf.py": hubconf, "zoo-v1/hub_sizes.py": "WIDTH = 3"}
        write(served[0] / "v1.zip", files)

    path, repository = sys.path.copy(), "someone/zoo:v1"
    publish(HUBCONF.format(["numpy"]))
    assert (hub.list(repository), hub.help(repository, "net")) == (["net"], "A network.")
    assert len(asked) == 1
    (served[0] / "v1.zip").write_text("Sign in")
    with pytest.raises(RuntimeError, match="has no hubconf"):
        hub.list(repository, force_reload=True)
    assert hub.load(Path(hub.HUB_DIR, "someone_zoo_v1"), "net", "local", depth=2) == 6
    with pytest.raises(RuntimeError, match=r"offers \['net'\]"):
        hub.load(repository, "other")
    publish(HUBCONF.format(["numpy", "absent.package"]))
    with pytest.raises(RuntimeError, match=r"needs the packages absent\.package"):
        hub.load(repository, "net", "gitee", force_reload=True)
    with pytest.raises(ValueError, match="owner/name"):
        hub.list("someone/zoo:../v1")
    assert sys.path == path and os.listdir(hub.HUB_DIR) == ["someone_zoo_v1"]


def test_a_state_dict_from_an_address(served, monkeypatch):
    folder, address = served
    monkeypatch.setenv("PADDLE_HOME", str(folder / "home"))
    paddle.save({"w": paddle.ones([2])}, folder / "w")
    md5 = common.md5file(write(folder / "w.zip", {"w": (folder / "w").read_bytes()}))
    assert hub.load_state_dict_from_url(f"{address}/w?v=1")["w"].tolist() == [1, 1]
    state = hub.load_state_dict_from_url(f"{address}/w.zip", None, md5, "z", "numpy")
    assert state["w"].tobytes() == paddle.ones([2]).numpy().tobytes()
    assert sorted(os.listdir(folder / "home/hub/checkpoints")) == ["w", "z"]
    with pytest.raises(RuntimeError, match="checksum"):
        hub.load_state_dict_from_url(f"{address}/w", check_hash=md5)
