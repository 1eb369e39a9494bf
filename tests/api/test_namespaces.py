"""`paddle.compat`, the modules of `paddle.tensor`, flags, and the rarer members of Tensor."""

import importlib
import pkgutil
import sys
import types

import numpy as np
import pytest
import scipy.special
from derivatives import check_values

import oarlock as paddle
from oarlock import compat, to_tensor
from oarlock._ops import flags

M = to_tensor([[3.0, 1.0, 3.0], [0.0, 5.0, 2.0]])
F = compat.nn.functional


def listed(result):
    return [x.tolist() for x in result] if isinstance(result, (tuple, list)) else result.tolist()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: compat.max(M), 5),
        (lambda: compat.max(M, 1), [[3, 5], [0, 1]]),
        (lambda: compat.min(M, dim=0, keepdim=True), [[[0, 1, 2]], [[1, 0, 1]]]),
        (lambda: compat.min(M[0], M[1]), [0, 1, 2]),
        (lambda: compat.median(M), 2),
        (lambda: compat.nanmedian(M, 0), [[0, 1, 2], [1, 0, 1]]),
        (lambda: compat.sort(M[0], descending=True), [[3, 3, 1], [0, 2, 1]]),
        (lambda: compat.split(M[1], 2), [[0, 5], [2]]),
        (lambda: compat.unique(M[0], return_counts=True), [[1, 3], [1, 2]]),
        (lambda: compat.slogdet(-paddle.eye(3)), [-1, 0]),
        (lambda: F.linear(M[0], M, M[:, 0]), [22, 11]),
        (lambda: F.pad(M, [1, -2], value=9), [[9, 3], [9, 0]]),
        (lambda: F.pad(M, [1, 0], "reflect"), [[1, 3, 1, 3], [5, 0, 5, 2]]),
        (lambda: compat.nn.AvgPool1d(2, 2, 1)(M[None]), [[[1.5, 2], [0, 3.5]]]),
        (lambda: paddle.softmax(M[None]), [[[1] * 3] * 2]),
        (lambda: M.clone().resize_([2, 4]), [[3, 1, 3, 0], [5, 2, 0, 0]]),
        (lambda: M.clone().set_(M, [2], [2], 4), [1, 0]),
        (lambda: M.apply(lambda x: x[0] * 2), [6, 2, 6]),
        (lambda: M.split_with_sizes([1, 2], 1)[0], [[3], [0]]),
        (lambda: (paddle.LongTensor([1.5]), paddle.FloatTensor(1, 2)), [[1], [[0, 0]]]),
        (lambda: paddle.tensor.fill_constant([2], "int32", 7), [7, 7]),
    ],
)
def test_examples(call, expected):
    assert listed(call()) == expected


def test_torch_stands_for_this_api_where_it_is_asked_to(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", real := types.ModuleType("torch"))
    for name in ("ported_library", "blocked_library"):
        (tmp_path / f"{name}.py").write_text("import torch")
    finders = sys.meta_path.copy()
    with paddle.use_compat_guard(scope="ported_library"):
        torch = importlib.import_module("ported_library").torch
        assert sys.modules["torch"] is real
    assert (torch.sin, torch.sort, torch.relu) == (
        paddle.sin,
        compat.sort,
        paddle.nn.functional.relu,
    )
    assert (torch.nn.Linear, torch.nn.Conv2d) == (compat.nn.Linear, paddle.nn.Conv2d)
    paddle.enable_compat(blocked_modules="blocked_library")
    try:
        assert importlib.import_module("torch.nn.functional").pad is F.pad
        assert importlib.import_module("blocked_library").torch is real
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module("torch.absent")
    finally:
        paddle.disable_compat()
    assert sys.modules["torch"] is real and sys.meta_path == finders


def test_compat_equal_ignores_dtypes():
    assert compat.equal(M, M.int()) is True
    assert compat.equal(M + 0.5, M.int()) is False


@pytest.mark.parametrize("kdim", [None, 3])
def test_multihead_attention(kdim):
    paddle.seed(0)
    layer = compat.nn.MultiheadAttention(4, 2, add_zero_attn=True, kdim=kdim, dtype="float64")
    query, key, value = (
        paddle.randn([n, 1, w], "float64") for n, w in [(2, 4), (3, kdim or 4), (3, 4)]
    )
    state = {name: x.numpy() for name, x in layer.state_dict().items()}
    weights = (
        [state[f"{p}_proj_weight"] for p in "qkv"] if kdim else np.split(state["in_proj_weight"], 3)
    )
    q, k, v = (
        (x.numpy()[:, 0] @ w.T).reshape(-1, 2, 2).swapaxes(0, 1)
        for x, w in zip((query, key, value), weights)
    )
    k, v = (np.pad(x, [(0, 0), (0, 1), (0, 0)]) for x in (k, v))
    shares = scipy.special.softmax(q @ k.swapaxes(-1, -2) / 2**0.5 + [0, -np.inf, 0, 0], -1)
    expected = (shares @ v).swapaxes(0, 1).reshape(2, 1, 4) @ state["out_proj.weight"].T
    padding = to_tensor([[False, True, False]])
    check_values(layer(query, key, value, padding), (expected, shares.mean(0)[None]))
    check_values(layer(query, key, value, padding, need_weights=False)[0], expected)


def test_the_modules_of_tensor_hold_the_same_functions():
    for module in pkgutil.iter_modules(paddle.tensor.__path__, "oarlock.tensor."):
        for name, member in vars(importlib.import_module(module.name)).items():
            if callable(member) and not name.startswith("_") and name in vars(paddle):
                assert member is getattr(paddle, name)
    assert paddle.tensor.einsum is paddle.einsum
    assert paddle.tensor([1]).tolist() == [1]


def test_tensor_arrays():
    arrays = paddle.tensor
    array = arrays.array_write(M, to_tensor([0]), arrays.create_array("float32"))
    arrays.array_write(M[:, :1], 1, array)
    assert arrays.array_length(array) == 2
    assert arrays.array_read(array, to_tensor([0])) is M
    assert listed(arrays.tensor_array_to_tensor(array)) == [[[3, 1, 3, 3], [0, 5, 2, 0]], [3, 1]]
    with pytest.raises(IndexError, match="index 3"):
        arrays.array_write(M, 3, array)


def test_flags(monkeypatch):
    monkeypatch.setattr(flags, "_chosen", {})
    monkeypatch.setenv("FLAGS_call_stack_level", "2")
    paddle.set_flags({"FLAGS_embedding_deterministic": 1, "FLAGS_check_nan_inf": False})
    names = ["FLAGS_embedding_deterministic", "FLAGS_call_stack_level"]
    assert paddle.get_flags(names) == dict(zip(names, [1, 2]))
    with pytest.raises(NotImplementedError, match="check_nan_inf"):
        paddle.set_flags({"FLAGS_check_nan_inf": True})
    with pytest.raises(ValueError, match="FLAGS_unknown"):
        paddle.get_flags("FLAGS_unknown")


def test_parameters_made_under_a_lazy_guard_are_usable():
    with paddle.LazyGuard():
        layer = paddle.nn.Linear(2, 2)
    layer.weight.initialize()
    assert layer.weight._is_initialized()
    assert layer.weight.any()


def test_setting_values_through_the_dense_tensor():
    weight = paddle.nn.Linear(1, 2).weight
    weight.value().get_tensor().set(np.ones((1, 2), "float32"), paddle.CPUPlace())
    assert np.array(weight.get_tensor()).tolist() == [[1, 1]]
    assert not weight.stop_gradient


def test_shared_memory():
    x, other = M.clone(), paddle.zeros([1])
    other.set_(x, [2], offset=12).zero_()
    paddle.asarray(x, copy=False)[0, 0] = 9
    paddle.asarray(x).zero_()
    assert x.tolist() == [[9, 1, 3], [0, 0, 2]]
    assert (x.offset, x[1].offset, x.T[2, 1:].offset, other.offset) == (0, 12, 20, 12)


def test_grad_fn_shows_the_tape():
    x = to_tensor(1.0, stop_gradient=False)
    assert M.grad_fn is None
    assert [node.name() for node in x.exp().grad_fn.next_functions] == [x.grad_fn.name()]
