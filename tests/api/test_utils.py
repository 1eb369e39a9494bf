"""`paddle.utils`, `paddle.version` and the old spellings in `paddle.base`."""

import collections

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
