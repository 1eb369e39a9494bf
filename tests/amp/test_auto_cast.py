"""Which dtype each operator runs in: eagerly, converted and replayed."""

import re
import threading

import numpy as np
import pytest
from converted import assert_same, python_calls, tensor

import oarlock as paddle
from oarlock._backends.cpu.backend import CpuBackend
from oarlock.amp import auto_cast
from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer

nn, F = paddle.nn, paddle.nn.functional
each_dtype = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def label(x):
    return str(x.dtype).removeprefix("paddle.")


# An operation on a float32 `x` and a 16-bit `h`, and whether it is low at OD, O1, O2, and at O2
# without promotion.
OPERATIONS = {
    "x @ x": "LLLL",
    "paddle.matmul(h, x)": "LLLL",
    "x.matmul(x)": "LLLL",
    "paddle.einsum('ij,jk->ik', x, h)": "LLLL",
    "F.linear(x, x, x[0])": "LLLL",
    "nn.Linear(4, 2)(x)": "LLLL",
    "nn.Conv2D(1, 2, 3)(x[None, None])": "LLLL",
    "F.scaled_dot_product_attention(*[x[None, None]] * 3)": "LLLL",
    "nn.MultiHeadAttention(4, 2)(x[None])": "LLLL",
    "paddle.exp(h)": "..LL",
    "h.sum()": "..LL",
    "F.softmax(h)": "..LL",
    "nn.LayerNorm(4)(h)": "..LL",
    "F.cross_entropy(h, paddle.arange(4))": "..LL",
    "paddle.log(x * x)": "...L",
    "F.relu(h)": ".LLL",
    "h * 2": ".LLL",
    "nn.BatchNorm1D(4)(h)": ".LLL",
    "h + x": "...L",
    "paddle.concat([h, x])": "...L",
    "nn.Conv2DTranspose(1, 2, 3)(h[None, None])": "...L",
    "nn.LSTM(4, 3)(h[None])[0]": "...L",
    "F.interpolate(h[None, None], scale_factor=2)": "....",
    "F.embedding(paddle.arange(2), h)": "....",
    "x.reshape([-1]).clone()": "....",
    "paddle.zeros_like(h)": "LLLL",
}


@each_dtype
@pytest.mark.parametrize("source", OPERATIONS)
def test_levels(source, dtype):
    settings = [("OD", True), ("O1", True), ("O2", True), ("O2", False)]
    is_wide = dtype == "bfloat16" and "cross_entropy" in source
    for (level, promotes), kind in zip(settings, "...." if is_wide else OPERATIONS[source]):
        x = tensor([4, 4])
        names = {"paddle": paddle, "nn": nn, "F": F, "x": x, "h": x.astype(dtype)}
        with auto_cast(level=level, dtype=dtype, use_promote=promotes):
            result = eval(source, names)
        assert label(result) == (dtype if kind == "L" else "float32"), (level, promotes)
        if not result.stop_gradient:
            result.sum().backward()
            assert x.grad.dtype == paddle.float32


@each_dtype
def test_a_product_rounds_its_operands_and_sums_in_float32(dtype):
    x, y = tensor([8, 3000], 1, shift=1), tensor([3000, 8], 2, shift=1)
    with auto_cast(dtype=dtype):
        product = x @ y
    exact = x.astype(dtype).astype("float64") @ y.astype(dtype).astype("float64")
    np.testing.assert_allclose(product.astype("float64"), exact, paddle.finfo(dtype).eps * 0.51)
    assert float(paddle.ones([5000], dtype).sum()) == pytest.approx(5000, 0.004)


def test_other_dtypes_are_left_alone():
    with auto_cast(level="O2", use_promote=False):
        for dtype in ("float64", "int32"):
            assert label(paddle.ones([2, 2], dtype) @ paddle.ones([2, 2], dtype)) == dtype


def test_custom_lists_take_operator_names():
    x = tensor([4, 4])
    with auto_cast(custom_white_list={"elementwise_add", "exp"}, custom_black_list=["matmul_v2"]):
        assert [*map(label, (x + x, paddle.exp(x), x @ x))] == ["float16", "float16", "float32"]


def test_blocks_nest_and_belong_to_their_thread():
    x, seen = tensor([2, 2]), []

    def look():
        seen.append(label(x @ x))

    with auto_cast(dtype="bfloat16"):
        for inner in (auto_cast(), auto_cast(False), auto_cast(level="O0")):
            inner(look)()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        with pytest.raises(ValueError), auto_cast(False):
            x @ paddle.ones([3, 3])
        look()
    look()
    assert seen == ["float16", "float32", "float32", "float32", "bfloat16", "float32"]


def test_backward_and_updates_inside_a_block_keep_their_precision():
    def weights(inside):
        paddle.seed(0)
        layer = nn.Linear(4, 4)
        clip = nn.ClipGradByGlobalNorm(0.1)
        optimizer = paddle.optimizer.Lamb(0.1, parameters=layer.parameters(), grad_clip=clip)
        loss = paddle.linalg.det(layer(tensor([4, 4])))
        with auto_cast(inside, level="O2", use_promote=False):
            loss.backward()
            optimizer.step()
        return layer.weight.numpy()

    np.testing.assert_array_equal(weights(True), weights(False))


def test_a_weight_is_cast_once_until_it_changes():
    layer, x = nn.Linear(4, 4, bias_attr=False), tensor([2, 4], grad=False).astype("float16")
    with auto_cast():
        first = layer(x)
        with python_calls() as names:
            second = layer(x)
        layer.weight.set_value(layer.weight.numpy() * 2)
        assert_same(layer(x), first * 2, 0)
    assert names.count("CpuBackend.run") == 1
    (first + second).sum().backward()
    assert_same(layer.weight.grad.numpy(), 2 * x.numpy().sum(0)[:, None].repeat(4, 1), 2e-3)


def test_casts_fuse_away():
    layer = nn.Linear(8, 8, bias_attr=False)
    converted = paddle.jit.to_static(lambda x: paddle.exp(layer(F.relu(layer(x * x)))))
    with auto_cast(dtype="bfloat16"), paddle.no_grad():
        converted(tensor([6, 8]))
    kernels = re.findall(r"kernel: (.*) ->", paddle.explain(converted))
    assert sorted(kernels) == ["cast", "matmul + cast + exp", "matmul + relu", "multiply + cast"]


def product_in_a_branch(x, y):
    if x.sum() > 0:
        y = paddle.matmul(x, x.T)
    return y, y.mean()


def product_in_a_loop(x, y):
    while paddle.shape(x)[1] >= paddle.shape(y)[1] and x.sum() > 0:
        y = paddle.matmul(x, x.T)
    return y, y.mean()


def logarithm_in_a_branch(x, y):
    if x.sum() > 0:
        y = paddle.log(x * x + 1)
    return y, y.mean()


@each_dtype
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("full_graph", [False, True])
@pytest.mark.parametrize(
    "function", [product_in_a_branch, product_in_a_loop, logarithm_in_a_branch]
)
def test_the_policy_applies_inside_control_flow(function, full_graph, level, dtype):
    converted = paddle.jit.to_static(function, full_graph=full_graph)
    for shift in (2, -2, 2, 2, -2):
        x, y = tensor([6, 3], shift=shift), tensor([3, 3], 1)
        with auto_cast(level=level, dtype=dtype):
            actual, expected = converted(x, y), function(x, y)
        is_low = shift > 0 and function is not logarithm_in_a_branch
        assert label(actual[0]) == (dtype if is_low else "float32")
        assert_same(actual, expected)
        exact = function(x, y)
        np.testing.assert_allclose(actual[0].astype("float32"), exact[0], 0.02 if is_low else 1e-5)
        grads = [paddle.grad(each[1], x if shift > 0 else y)[0] for each in (actual, expected)]
        assert_same(*grads, 1e-2)
    assert label(converted(x.abs(), y)[0]) == "float32"


@each_dtype
def test_a_graphed_layer_follows_the_policy_of_each_call(dtype):
    layer = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 2))
    graphed = CUDAGraphedLayer(layer, 1)
    for enable in [True] * 4 + [False] * 3 + [True]:
        x = tensor([3, 4])
        with auto_cast(enable, dtype=dtype):
            outputs = graphed(x), layer(x)
        assert_same(*outputs, 0)
        assert_same(*(paddle.grad(out, [x, layer[0].weight]) for out in outputs), 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"level": "O3"}, ValueError, "level must be one of"),
        ({"dtype": "float32"}, ValueError, "'float16' or 'bfloat16'"),
        ({"custom_white_list": ["exp"], "custom_black_list": ["exp"]}, ValueError, "both"),
        ({"custom_white_list": "exp"}, TypeError, "collection of names"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        auto_cast(**options)


@pytest.mark.parametrize("use_promote", [True, False])
def test_a_norm_is_cast_alike_when_its_input_is_a_keyword(use_promote):
    x = paddle.to_tensor([[1.0], [3.0]], "float16")
    mean, variance = paddle.zeros([1]), paddle.ones([1])
    with paddle.amp.auto_cast(level="O2", use_promote=use_promote):
        y = F.batch_norm(running_mean=mean, running_var=variance, x=x, training=True, momentum=0.5)
        z = F.layer_norm(weight=variance, normalized_shape=1, input=x)
    assert (y.dtype, z.dtype, mean.tolist()) == (paddle.float16, paddle.float16, [1])


@each_dtype
def test_a_program_can_ask_for_the_dtype_of_its_block(dtype):
    with auto_cast(dtype=dtype):
        assert (paddle.is_autocast_enabled(), paddle.get_autocast_dtype()) == (True, dtype)
    assert (paddle.is_autocast_enabled(), paddle.get_autocast_dtype()) == (False, "float16")


@pytest.mark.parametrize("has_dot", [True, False])
def test_a_cpu_supports_only_the_types_that_make_it_faster(has_dot, monkeypatch):
    monkeypatch.setattr(CpuBackend, "multiplies_bfloat16", has_dot)
    assert paddle.amp.is_bfloat16_supported() is paddle.device.is_bf16_supported() is has_dot
    assert not paddle.amp.is_float16_supported("cpu")
