"""Files that belong together are replaced together and in order, whatever interrupts them."""

import contextlib
import io
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn
from oarlock._formats import checkpoint
from oarlock.static import InputSpec
from oarlock.utils._files import (
    background,
    drafts,
    opened_together,
    patience,
    replace_together,
    replacing,
)

X = np.ones((2, 2), "float32")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write_group(folder, **texts):
    def writer(text):
        return text and (lambda file: file.write(text))

    replace_together(str(folder / "m"), {f".{key}": writer(text) for key, text in texts.items()})


def read_group(folder, suffixes):
    with opened_together(*(str(folder / f"m.{suffix}") for suffix in suffixes)) as files:
        return [file and file.read() for file in files]


@contextlib.contextmanager
def before_rename(number, action):
    """Call `action` just before the rename with this number, counted from 0."""
    replace, count = os.replace, itertools.count()

    def hooked(*paths):
        if next(count) == number:
            action()
        replace(*paths)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", hooked)
        yield


def raising(error):
    def action(*_):
        raise error

    return action


def trained(**options):
    paddle.seed(0)
    model = paddle.Model(nn.Linear(2, 2))
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    model.prepare(optimizer, nn.MSELoss(), **options)
    model.train_batch([X], [X])
    return model


OLD, NEW = {"a": b"a0", "b": b"b0", "c": None}, {"a": b"a1", "b": None, "c": b"c1", "d": b"d1"}
OLD_FILES = {"m.a": b"a0", "m.b": b"b0"}


@pytest.fixture(params=["links", "no links"])
def folder(request, tmp_path, monkeypatch):
    """Holds the old group, on a file system with or without hard links."""
    if request.param == "no links":
        monkeypatch.setattr(os, "link", raising(OSError()))
    write_group(tmp_path / "run", **OLD)
    return tmp_path / "run"


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("number", range(4))
def test_a_failed_rename_brings_the_old_group_back(number, error, folder):
    with before_rename(number, raising(error)), pytest.raises(error):
        write_group(folder, **NEW)
    assert contents(folder) == OLD_FILES


@pytest.mark.parametrize("number", range(4))
def test_a_kill_between_renames_is_undone_by_the_next_reader(number, folder):
    left = folder.with_name("left")  # A copy is what a kill leaves: the files, without their locks.
    with before_rename(number, lambda: shutil.copytree(folder, left)):
        write_group(folder, **NEW)
    assert contents(folder) == {"m.a": b"a1", "m.c": b"c1", "m.d": b"d1"}
    assert read_group(left, "abcd") == [b"a0", b"b0", None, None]
    paddle.save(1, left / "other")
    assert sorted(os.listdir(left)) == ["m.a", "m.b", "other"]


def test_a_member_with_two_suffixes_belongs_to_its_group(folder):
    left = folder.with_name("left")
    write_group(folder, **{"x.a": b"old"})
    with before_rename(2, lambda: shutil.copytree(folder, left)):
        write_group(folder, **{"x.a": b"new", **NEW})
    assert read_group(left, ["x.a"]) == [b"old"]


def test_undoing_spares_a_file_that_was_put_there_since(folder):
    left = folder.with_name("left")
    with before_rename(3, lambda: shutil.copytree(folder, left)):
        write_group(folder, **NEW)
    (left / "m.a").write_bytes(b"mine")
    assert read_group(left, "a") == [b"mine"]


@pytest.mark.usefixtures("symbolic_links")
def test_a_journal_cannot_name_other_files(tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "other").touch()
    (tmp_path / "m.a").symlink_to(tmp_path / "other")
    entries = [["/../other", False, "0:0"], [".a", False, "0:0"]]
    (tmp_path / ".m.oarlock-journal").write_text(json.dumps(entries))
    assert read_group(tmp_path, "a") == [b""]


def test_signal_handlers_wait_for_the_last_rename(folder):
    def interrupt():
        signal.raise_signal(signal.SIGINT)

    def handler(*_):
        seen.append(read_group(folder, "abcd"))
        write_group(folder, a=b"a2")
        raise KeyboardInterrupt

    seen, original = [], signal.signal(signal.SIGINT, handler)
    try:
        with before_rename(2, interrupt), pytest.raises(KeyboardInterrupt):
            write_group(folder, **NEW)
        assert signal.getsignal(signal.SIGINT) is handler
    finally:
        signal.signal(signal.SIGINT, original)
    assert seen == [list(NEW.values())]
    assert contents(folder) == {"m.a": b"a2", "m.c": b"c1", "m.d": b"d1"}


def test_readers_and_writers_at_once_never_mix_groups(tmp_path):
    def write(name):
        for number in range(15):
            write_group(tmp_path, a=b"%s%d" % (name, number), b=b"%s%d" % (name, number))

    writers, seen = [threading.Thread(target=write, args=[name]) for name in (b"x", b"y")], []
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers) or not seen:
        seen.append(read_group(tmp_path, "ab"))
    assert all(first == second for first, second in seen)
    assert sorted(os.listdir(tmp_path)) == ["m.a", "m.b"]


def test_a_running_save_keeps_its_draft(tmp_path):
    with replacing(tmp_path / "model") as file:
        file.write(b"slow")
        paddle.save(1, tmp_path / "model")
    assert contents(tmp_path) == {"model": b"slow"}


def test_the_draft_of_another_host_is_removed_once_stale(tmp_path, monkeypatch):
    with replacing(tmp_path / "run" / "model"):
        left = shutil.copytree(tmp_path / "run", tmp_path / "left")
    monkeypatch.setattr(drafts.platform, "node", lambda: "another host")
    paddle.save(1, left / "other")
    assert len(os.listdir(left)) == 3
    for path in left.iterdir():
        os.utime(path, (0, 0))
    paddle.save(1, left / "other")
    assert os.listdir(left) == ["other"]


def test_a_failed_model_save_keeps_the_old_pair(tmp_path, monkeypatch):
    model = trained()
    model.save(tmp_path / "m")
    old = contents(tmp_path)
    model.train_batch([X], [X])
    monkeypatch.setattr(model._optimizer, "state_dict", lambda: {"unsavable": nn.Layer()})
    with pytest.raises(ValueError, match="cannot be saved"):
        model.save(tmp_path / "m")
    assert contents(tmp_path) == old


def test_model_save_leaves_no_part_of_an_older_save(tmp_path):
    trained(amp_configs="O1").save(tmp_path / "m")
    assert sorted(os.listdir(tmp_path)) == ["m.pdopt", "m.pdparams", "m.pdscaler"]
    paddle.Model(nn.Linear(2, 2)).save(tmp_path / "m")
    assert os.listdir(tmp_path) == ["m.pdparams"]


def test_a_failed_model_load_changes_nothing(tmp_path):
    model = trained()
    model.save(tmp_path / "m")
    (tmp_path / "m.pdopt").write_bytes(b"")
    model.train_batch([X], [X])
    weight = model.network.weight.tolist()
    with pytest.raises(ValueError, match=r"m\.pdopt' is empty"):
        model.load(tmp_path / "m")
    assert model.network.weight.tolist() == weight


def test_an_export_that_was_killed_leaves_the_old_model(tmp_path):
    old, run, left = nn.Linear(2, 2), tmp_path / "run", tmp_path / "left"
    paddle.jit.save(old, run / "m", [InputSpec([None, 2])])
    with before_rename(1, lambda: shutil.copytree(run, left)):
        paddle.jit.save(nn.Linear(2, 3), run / "m", [InputSpec([None, 2])])
    x = paddle.to_tensor(X)
    assert paddle.jit.load(left / "m")(x).tolist() == old(x).tolist()


@pytest.fixture
def slow_disk(monkeypatch):
    """Background writes start late enough for anything that does not wait to overtake them."""

    def delayed(path):
        if threading.current_thread() is not threading.main_thread():
            threading.Event().wait(0.05)
        return replacing(path)

    monkeypatch.setattr(checkpoint, "replacing", delayed)


@pytest.mark.usefixtures("slow_disk")
@pytest.mark.usefixtures("symbolic_links")
def test_saves_and_loads_of_one_file_keep_their_order(tmp_path, monkeypatch):
    path, link = tmp_path / "m.pdparams", tmp_path / "link"
    link.symlink_to(path)
    monkeypatch.chdir(tmp_path)
    paddle.async_save("first", "m.pdparams")
    monkeypatch.chdir(tmp_path.parent)
    assert paddle.load(link) == "first"
    paddle.async_save("second", link)
    paddle.save("third", path)
    paddle.clear_async_save_task_queue()
    assert paddle.load(path) == "third"
    paddle.async_save("fourth", path)
    paddle.Model(nn.Linear(2, 2)).save(tmp_path / "m")
    paddle.clear_async_save_task_queue()
    assert list(paddle.load(path)) == ["weight", "bias"]


def test_async_save_to_a_stream_is_done_on_return():
    paddle.async_save([1], file := io.BytesIO())
    assert paddle.load(io.BytesIO(file.getvalue())) == [1]


@pytest.mark.filterwarnings("ignore:async_save")
def test_a_failed_async_save_is_raised_until_made_good(tmp_path):
    def fail():
        with before_rename(0, raising(OSError("no room"))):
            paddle.async_save("lost", path)
            background.wait_for(os.path.realpath(path))

    paddle.save("old", path := tmp_path / "model")
    fail()
    with pytest.raises(OSError, match="no room"):
        paddle.load(path)
    fail()
    with pytest.raises(OSError, match="no room"):
        paddle.async_save("kept", tmp_path / "next")
    assert paddle.load(tmp_path / "next") == "kept"
    fail()
    paddle.save("new", path)
    assert paddle.load(path) == "new"


EXITING = """
import atexit, oarlock
log = open("log", "w")
log.write("buffered")
atexit.register(oarlock.async_save, "last", "model")
oarlock.async_save("first", "model")
oarlock.async_save("lost", "log/below a file")
"""


def test_exit_waits_for_saves_and_reports_a_failure(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.path.dirname(paddle.__path__[0])}
    command = [sys.executable, "-W", "ignore", "-c", EXITING]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=120)
    assert run.returncode == 120 and b"below a file was not written" in run.stderr
    assert (paddle.load(tmp_path / "model"), (tmp_path / "log").read_text()) == ("last", "buffered")


def test_a_save_waits_for_a_reader_to_close_the_file(tmp_path):
    path = tmp_path / "m.pdparams"
    paddle.save("old", path)
    with path.open("rb") as reader:
        timer = threading.Timer(0.2, reader.close)
        timer.start()
        paddle.save("new", path)
        timer.join()
    assert (paddle.load(path), os.listdir(tmp_path)) == ("new", ["m.pdparams"])


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows protects an open file")
def test_a_file_that_stays_open_keeps_its_contents(tmp_path, monkeypatch):
    monkeypatch.setattr(patience, "_SECONDS", 0.05)
    path = tmp_path / "m.pdparams"
    paddle.save("old", path)
    with path.open("rb"), pytest.raises(PermissionError, match="close any program"):
        paddle.save("new", path)
    assert (paddle.load(path), os.listdir(tmp_path)) == ("old", ["m.pdparams"])


@pytest.mark.skipif(sys.platform == "win32", reason="a folder cannot be synced there")
@pytest.mark.parametrize("texts", [{"a": b"1"}, {"a": b"1", "b": b"2"}])
def test_contents_reach_the_disk_before_their_names_and_names_before_the_end(
    texts, tmp_path, monkeypatch
):
    synced, fsync, replace = set(), os.fsync, os.replace

    def noting_sync(descriptor):
        synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def checking_rename(source, target):
        assert os.stat(source).st_ino in synced
        synced.discard(tmp_path.stat().st_ino)
        replace(source, target)

    monkeypatch.setattr(os, "fsync", noting_sync)
    monkeypatch.setattr(os, "replace", checking_rename)
    write_group(tmp_path, **texts)
    assert tmp_path.stat().st_ino in synced
