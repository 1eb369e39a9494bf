"""Data in and out of tensors, their attributes and text, and the framework's settings."""

import copy
import pickle

import numpy as np
import pytest

import oarlock as paddle
from oarlock import to_tensor as tensor
from oarlock._ops import printing

FINE = 1 + 1e-12  # float32 rounds it to 1.


def unaligned():
    array = np.zeros(9, np.uint8)[1:].view(np.float32)
    array[:] = [1, 2]
    return array


@pytest.mark.parametrize(
    ("data", "dtype", "expected", "values"),
    [
        (1.5, None, "float32", 1.5),
        ([1, 2], None, "int64", [1, 2]),
        ([True], None, "bool", [True]),
        ([1j], None, "complex64", [1j]),
        ([], None, "float32", []),
        (np.float64(1), None, "float64", 1),
        ([np.ones(1)], None, "float32", [[1]]),
        ([np.int32(1)], None, "int64", [1]),
        ([tensor(1.0, "float64")], None, "float64", [1]),
        ([1.0, tensor(FINE, "float64")], None, "float64", [1, FINE]),
        ((1.0, tensor(2**40 + 1)), None, "float64", [1, 2**40 + 1]),
        ([1.0, tensor(2.0)], None, "float64", [1, 2]),
        ([np.int32(1), tensor(2, "int32")], None, "int32", [1, 2]),
        ([1j, tensor(FINE, "float64")], None, "complex128", [1j, FINE]),
        ([np.ones(1), tensor([FINE], "float64")], None, "float64", [[1], [FINE]]),
        ([[1.0], [tensor(FINE, "float64")]], None, "float64", [[1], [FINE]]),
        ([[1.0], [tensor(FINE * 1j, "complex128")]], None, "complex128", [[1], [FINE * 1j]]),
        ([[1.0], [tensor(-(2**24) - 1)]], None, "float64", [[1], [-(2**24) - 1]]),
        ([[tensor(2.0), 1.0], [1.0, tensor(3)]], None, "float32", [[2, 1], [1, 3]]),
        ([[[1.0], tensor([1.5], "bfloat16")]], None, "float32", [[[1], [1.5]]]),
        ([[1], tensor([1.5], "bfloat16")], "float32", "float32", [[1], [1.5]]),
        ([1.5, tensor(2**53 + 1), -(2**62) - 1], "int64", "int64", [1, 2**53 + 1, -(2**62) - 1]),
        (np.array([16256], "uint16"), None, "bfloat16", [1]),
        (np.array([7], "uint16"), "int64", "int64", [7]),
        ([1.5], "uint16", "bfloat16", [1.5]),
        ([300], "uint8", "uint8", [44]),
        ([1e9], "float16", "float16", [np.inf]),
        (np.array([1, 2], ">i4"), None, "int32", [1, 2]),
        (unaligned(), None, "float32", [1, 2]),
        (np.broadcast_to(np.int8(1), 2), None, "int8", [1, 1]),
    ],
)
def test_to_tensor(data, dtype, expected, values):
    x = tensor(data, dtype)
    assert (x.dtype, x.tolist(), x.stop_gradient) == (getattr(paddle, expected), values, True)


@pytest.mark.parametrize("data", [None, "1", ["a"], [None], {}, [[1], [1, 2]]])
def test_to_tensor_refuses_what_is_not_numbers(data):
    with pytest.raises((TypeError, ValueError)):
        tensor(data, "float32")


def test_data_is_copied_in_and_out():
    array = np.ones((2, 2), "float32")
    x = tensor(array)
    other, exported = tensor(x), x.T.numpy()
    array[:], other[:], exported[:] = 0, 0, 0
    assert x.numpy().all()
    assert exported.flags.c_contiguous
    assert np.asarray(x.astype("bfloat16")).dtype == np.uint16
    assert np.asarray(x.astype("bfloat16"), "float64").tolist() == x.tolist()


def test_the_constructor():
    assert paddle.Tensor().shape == [0]
    assert paddle.Tensor(2, 3).shape == [2, 3]
    assert paddle.Tensor([1, 2]).dtype is paddle.float32
    assert paddle.Tensor(np.arange(2, dtype=np.int64), name="n").dtype is paddle.int64


def test_python_numbers():
    x = tensor([[1.5, 2.5]])
    assert (float(x[0, :1]), int(x[0, 1]), bool(x[0, 0]), x.item(1), len(x)) == (
        1.5,
        2,
        True,
        2.5,
        1,
    )
    assert f"{x[0, 0]:.2f} {x[0, 0]}" == "1.50 1.5"
    assert "ab"[tensor(1)] == "b"
    for convert in (bool, float, paddle.Tensor.item):
        with pytest.raises(ValueError, match=r"\[1, 2\]"):
            convert(x)
    with pytest.raises(TypeError, match="integer"):
        range(x[0, 0])


def test_casts():
    x = tensor([1.5], stop_gradient=False)
    assert x.astype("float32") is x.to("cpu") is x.cpu() is x.float() is x.contiguous() is x
    assert x.cast("float32") is not x
    assert x.to("cpu", "float64").dtype is x.to(x.double()).dtype is paddle.float64
    assert (x.long().tolist(), x.long().stop_gradient) == ([1], True)
    x.astype("float64").backward()
    assert x.grad.dtype is paddle.float32


def test_sizes_and_layout():
    x = paddle.zeros([2, 3])
    assert (x.size, x.size(), x.size(-1), x.numel().item(), x.dim()) == (6, [2, 3], 3, 6, 2)
    assert (x.T.strides, x.T.is_contiguous(), x.T.contiguous().strides) == ([1, 3], False, [2, 1])
    assert (x.element_size(), x.place, x.is_floating_point()) == (4, paddle.CPUPlace(), True)
    assert x.name == x.name != paddle.zeros([1]).name


def test_replacing_the_data_of_a_leaf():
    x = tensor([1.0, 2.0], stop_gradient=False)
    view = x[1:]
    x.set_value(np.array([3, 4], "float32"))
    assert (view.tolist(), x.inplace_version) == ([4], 0)
    assert x.copy_(tensor([5.0, 6.0])).tolist() == [5, 6]
    x.backward()
    x.data = tensor([7.0, 8.0])
    assert (x.tolist(), x.grad.tolist(), x.data.stop_gradient) == ([7, 8], [1, 1], True)
    x.data = paddle.zeros([3])
    assert (x.shape, x.grad, x.stop_gradient) == ([3], None, False)
    for wrong in (np.zeros(2, "float32"), np.zeros(3, "float64")):
        with pytest.raises(ValueError, match="set_value"):
            x.set_value(wrong)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 5))])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_duplicates_keep_class_and_attributes(duplicate, dtype):
    x = paddle.create_parameter([2], dtype)
    x.note = ["kept"]
    twin = duplicate(x)
    assert (type(twin), twin.tolist(), twin.note) == (type(x), x.tolist(), ["kept"])
    assert twin.name.startswith(x.name)
    assert twin.data_ptr() != x.data_ptr()
    twin.backward()
    assert (twin.grad.tolist(), x.grad) == ([1, 1], None)


def test_dlpack_shares_memory():
    x = paddle.zeros([2])
    paddle.from_dlpack(paddle.utils.dlpack.to_dlpack(x))[0] = 1
    seen = np.from_dlpack(x)
    x[1] = 2
    assert x.tolist() == seen.tolist() == [1, 2]
    array = np.zeros(2)
    paddle.from_dlpack(array)[0] = 1
    paddle.from_dlpack(array, copy=True)[1] = 1
    assert array.tolist() == [1, 0]


@pytest.mark.parametrize(
    "array",
    [
        np.frombuffer(bytes(8), "float32"),
        unaligned(),
        np.lib.stride_tricks.as_strided(np.zeros(3), (2, 2), (8, 8)),
    ],
)
def test_unsuitable_memory_is_copied(array):
    for share in (paddle.from_dlpack, paddle.from_numpy):
        x = share(array)
        assert x.tolist() == array.tolist()
        x[...] = 9
        assert 9 not in array
    with pytest.raises(BufferError, match="copy=False"):
        paddle.from_dlpack(array, copy=False)


def test_dlpack_refusals():
    with pytest.raises(BufferError, match="bfloat16"):
        paddle.to_dlpack(tensor([1], "bfloat16"))
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(tensor([1.0], stop_gradient=False))
    capsule = paddle.to_dlpack(tensor([1]))
    paddle.from_dlpack(capsule)
    with pytest.raises(BufferError, match="only once"):
        paddle.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("data", "options", "lines"),
    [
        (1.5, {}, ["1.50000000"]),
        ([True, False], {}, ["[True , False]"]),
        ([1.5, np.nan, -np.inf], {}, ["[1.50000000,  nan      , -inf.     ]"]),
        ([1.25 - 2j], {"precision": 3}, ["[(1.250-2.000j)]"]),
        ([1.5, -200], {"precision": 1, "sci_mode": True}, ["[ 1.5e+00, -2.0e+02]"]),
        ([[[1]], [[20]]], {}, ["[[[1 ]],", "", " [[20]]]"]),
        ([1, 2, 3], {"linewidth": 13}, ["[1, 2,", " 3]"]),
        (
            np.eye(3),
            {"threshold": 2, "edgeitems": 1},
            ["[[1., ..., 0.],", " ...,", " [0., ..., 1.]]"],
        ),
        (np.zeros((0, 3)), {}, ["[]"]),
    ],
)
def test_text_seen_in_paddle(data, options, lines, monkeypatch):
    monkeypatch.setattr(printing, "_options", printing._Options())
    paddle.set_printoptions(**options)
    head, *body = str(tensor(data))[:-1].splitlines()
    assert head.startswith(f"Tensor(shape={list(np.shape(data))}, dtype=")
    assert head.endswith(", place=Place(cpu), stop_gradient=True,")
    assert [line[7:] for line in body] == lines


def test_the_default_dtype():
    paddle.set_default_dtype("float64")
    try:
        assert (paddle.get_default_dtype(), tensor(0.1).item()) == ("float64", 0.1)
    finally:
        paddle.set_default_dtype("float32")
    with pytest.raises(TypeError, match="int32"):
        paddle.set_default_dtype(paddle.int32)


def test_limits():
    assert (paddle.finfo("bfloat16").eps, paddle.finfo(paddle.half).max) == (2**-7, 65504)
    assert repr(paddle.iinfo("int8")) == "paddle.iinfo(min=-128, max=127, bits=8, dtype=int8)"


@pytest.mark.parametrize(
    "ask",
    [
        lambda: paddle.set_device("gpu"),
        lambda: paddle.CUDAPlace(0),
        lambda: tensor(1, place="gpu:0"),
        lambda: tensor(1).cuda(),
        lambda: tensor(1).to("gpu"),
    ],
)
@pytest.mark.skipif(paddle.is_compiled_with_cuda(), reason="there is one")
def test_there_is_no_gpu(ask):
    assert (paddle.get_device(), paddle.is_compiled_with_cuda()) == ("cpu", False)
    with pytest.raises(ValueError, match="is not available"):
        ask()


def test_unique_names():
    names = paddle.utils.unique_name
    with names.guard():
        assert names.generate("fc") == "fc_0"
        with names.guard("A"):
            assert names.generate("fc") == "Afc_0"
        assert names.generate("fc") == "fc_1"


def test_installation_checks(capsys):
    paddle.utils.run_check()
    assert "works" in capsys.readouterr().out
    assert paddle.utils.try_import("copy") is copy
    with pytest.raises(ImportError, match="pip install no_such_module"):
        paddle.utils.try_import("no_such_module.part")


@pytest.mark.parametrize("make", [paddle.tensor, paddle.as_tensor, paddle.asarray, paddle.assign])
def test_every_constructor_keeps_the_digits_of_a_tensor_in_a_list(make):
    assert make([1.0, tensor(FINE, "float64")]).tolist() == [1, FINE]


def test_a_large_array_is_copied_too():
    array = np.arange(1 << 19, dtype="float32").reshape(8, -1)
    x = paddle.to_tensor(array)
    array[0, 1] = -1
    assert (x[0, 1].item(), x[-1, -1].item(), x.stop_gradient) == (1, (1 << 19) - 1, True)
