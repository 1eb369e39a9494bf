"""What the object collectives carry, and what they refuse."""

import argparse
import collections
import datetime
import decimal
import http
import pathlib
import pickle

import numpy as np
import paddle
import pytest

from oarlock.distributed._messages import decoded

GRID = np.arange(6).reshape(2, 3)


Point = collections.namedtuple("Point", "x y")


def carried(value):
    paddle.distributed.all_gather_object(received := [], value)
    return received[0]


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**80, -0.0, float("nan"), float("inf"), 1j, "\udc80\u4e2d", b"", b"\xff"],
        {(1, "a"): {2}, 3: frozenset(), "tuple": [(), bytearray(b"x")], None: {"memory": [0, 1]}},
        [collections.OrderedDict(b=1, a=2), collections.Counter("aab"), collections.deque([1], 3)],
        [collections.defaultdict(list, a=[1]), argparse.Namespace(rate=0.1), range(1, 9, 2)],
        [datetime.datetime.fromisoformat("2020-01-02 03:04:05.000006+01:00"), datetime.date.max],
        [datetime.timedelta(-1, 2, 3), decimal.Decimal("0.10"), pathlib.Path("a/b"), slice(2)],
        [np.float64(0.1), np.int8(3), np.bool_(True), np.str_("a"), np.dtype("f2"), paddle.int8],
    ],
)
def test_values_arrive_as_they_were(value):
    assert repr(carried(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        *(GRID.T, GRID[:, ::2], GRID[:0], np.array(1.5), GRID.astype(">f4"), GRID.astype("U2")),
        *(GRID.astype("M8[s]"), np.array([(1, [2, 3])], [("a", "i1"), ("b", "f4", 2)])),
        np.array([[1, 2], {"a": None}], object),
    ],
)
def test_arrays_arrive_writable(array):
    _, received = carried([b"odd", array])
    np.testing.assert_array_equal(received, array, strict=True)
    assert received.flags.writeable and received.flags.aligned


def test_tensors_arrive_as_tensors():
    weight, half = paddle.nn.Linear(2, 3).weight, paddle.to_tensor(GRID).astype("bfloat16").T
    ours, theirs, shape, size = carried([weight, half, half.shape, half.size])
    assert (type(ours), ours.name, ours.stop_gradient) == (type(weight), weight.name, False)
    assert (ours.tolist(), theirs.tolist()) == (weight.tolist(), GRID.T.tolist())
    assert (theirs.dtype, theirs.stop_gradient, shape, size) == (paddle.bfloat16, True, [3, 2], 6)


def test_named_tuples_arrive_if_their_class_is_loaded():
    states = paddle.get_rng_state()
    assert repr(carried([Point(1, [2]), states])) == repr([Point(1, [2]), states])
    for name in (b'"builtins", "print"', b'"os", "_wrap_close"', b'"this", "s"'):
        with pytest.raises(RuntimeError, match="has not defined"):
            decoded(np.frombuffer(framed(b'{"_NamedTuple": [%s, 1]}' % name), np.uint8))


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (collections.namedtuple("Box", "x")(1), r"a \S*Box"),
        (http.HTTPStatus.OK, "a http.HTTPStatus"),
        (np.array([print]), "a builtins.builtin_function"),
        (collections.defaultdict(lambda: 0), "a defaultdict of"),
        (endless(), "a container that holds itself"),
    ],
    ids=range(5),
)
def test_the_rest_is_refused(value, message):
    with pytest.raises(TypeError, match=f"all_gather_object: rank 0 cannot send {message}"):
        carried(value)


def framed(outline):
    return len(outline).to_bytes(8, "little") + outline + bytes(8)


@pytest.mark.parametrize(
    "message",
    [
        pickle.dumps(print),
        framed(b'{"print": ["called"]}'),
        framed(b'{"ndarray": [{"dtype": ["O"]}, [1], {"memory": [0, 8]}]}'),  # Bytes as a pointer.
    ],
    ids=range(3),
)
def test_a_foreign_message_runs_nothing(message):
    with pytest.raises(RuntimeError, match="cannot be read"):
        decoded(np.frombuffer(message, np.uint8))
