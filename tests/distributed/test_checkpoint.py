"""Distributed checkpoints in one process: their contents, Paddle's own, and damage."""

import shutil
from pathlib import Path

import paddle
import paddle.distributed as dist
import pytest

from oarlock._formats.metadata import LocalTensorIndex, LocalTensorMetadata, Metadata
from oarlock.distributed.checkpoint._stored import _paddles

REAL = Path(__file__).parents[1] / "data" / "checkpoints" / "distributed-paddle-3.3"
DTYPES = ["bool", "uint8", "int64", "float16", "bfloat16", "float64", "complex64"]


def typed(values):
    return {dtype: values.reshape([2, 3]).astype(dtype) for dtype in DTYPES}


@pytest.mark.parametrize("writer", ["paddle", "oarlock"])
def test_every_dtype_comes_back(writer, tmp_path):
    expected = typed(paddle.arange(6.0))
    dist.save_state_dict({"typed": expected, "step": paddle.to_tensor(3)}, tmp_path)
    state = {"typed": typed(paddle.ones([6])), "step": paddle.to_tensor(0)}
    dist.load_state_dict(state, REAL if writer == "paddle" else tmp_path)
    assert int(state["step"]) == 3
    for dtype, x in state["typed"].items():
        assert x.numpy().tobytes() == expected[dtype].numpy().tobytes()


def test_paddles_pieces_are_joined(tmp_path):
    corners = [(0, 0), (0, 2)]
    for rank, part in enumerate(paddle.arange(8.0).reshape([2, 4]).split(2, 1)):
        paddle.save({"w": part}, tmp_path / f"{rank}_0.distcp")
    pieces = [LocalTensorMetadata(corner, (2, 2), "float32") for corner in corners]
    files = {LocalTensorIndex("w", at): f"{rank}_0.distcp" for rank, at in enumerate(corners)}
    ((_, stored),) = _paddles(tmp_path, Metadata({"w": pieces}, files))
    assert stored[0:2, 1:3].tolist() == [[1, 2], [5, 6]]
    with pytest.raises(ValueError, match="do not make it up"):
        dict(_paddles(tmp_path, Metadata({"w": pieces[1:]}, files)))


def test_numbered_saves_stand_side_by_side(tmp_path):
    for number in (2, 10):
        state = {"x": paddle.full([0, 2], 1.0), "note": {"epoch": number}}
        dist.save_state_dict(state, tmp_path, unique_id=number)
    assert dist.load_merged_state_dict(tmp_path, "note") == {"note.epoch": 10}
    assert dist.load_merged_state_dict(tmp_path, unique_id=2)["note.epoch"] == 2


def test_a_failed_load_changes_nothing(tmp_path):
    dist.save_state_dict({"a": paddle.ones([2]), "b": paddle.ones([2])}, tmp_path)
    state = {"a": paddle.zeros([2]), "b": paddle.zeros([3])}
    with pytest.raises(ValueError, match=r"b is float32.*but the checkpoint has"):
        dist.load_state_dict(state, tmp_path)
    state["b"], (data,) = paddle.zeros([2]), tmp_path.glob("*.distcp")
    for damaged in (data.read_bytes()[:-1] + b"\0", data.read_bytes()[:-1]):
        data.write_bytes(damaged)
        with pytest.raises(ValueError, match="is damaged"):
            dist.load_state_dict(state, tmp_path)
    assert state["a"].tolist() == [0, 0]
    with pytest.warns(UserWarning, match=r"lacks \['c'\]"):
        dist.load_state_dict({"a": state["a"], "c": state["b"]}, tmp_path)


def test_a_folder_without_a_checkpoint(tmp_path):
    with pytest.raises(FileNotFoundError, match="no finished checkpoint"):
        dist.load_merged_state_dict(tmp_path)
    paddle.save([1], tmp_path / "0.metadata")
    with pytest.raises(ValueError, match="not written by save_state_dict"):
        dist.load_merged_state_dict(tmp_path)
    shutil.copy(REAL / "0.metadata", tmp_path)
    paddle.save({}, tmp_path / "0_0.distcp")
    with pytest.raises(ValueError, match="does not belong to its index"):
        dist.load_merged_state_dict(tmp_path)
