"""The FlashAttention interface, `paddle.incubate`, and Jacobians."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from slopes import check, draw

import oarlock as paddle
from oarlock import incubate, nn
from oarlock.incubate.nn import functional as fused
from oarlock.nn.functional import flash_attention as flash

T = paddle.to_tensor
QKV = draw(1, 5, 4, 6), draw(1, 5, 2, 6), draw(1, 5, 2, 6, seed=1)
ROW, COLUMN = np.indices((5, 5))
CAUSAL, ENDS = ROW >= COLUMN, np.array([2, 2, 5, 5, 5])
PAIRS = (ROW < 2) == (COLUMN < 2)


def attention(visible, scale=6**-0.5):
    def formula(q, k, v):
        k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
        scores = np.where(visible, np.einsum("bqhd,bkhd->bhqk", q, k) * scale, -np.inf)
        return np.einsum("bhqk,bkhd->bqhd", softmax(scores, 3), v)

    return formula


def masked(*bounds, **options):
    indices = T(np.stack(bounds, 1)[None, None], "int32") if bounds else None
    return lambda *qkv: flash.flashmask_attention(*qkv, indices, **options)


def unpadded(*qkv):
    ends = T([0, 2, 5], "int32")
    return flash.flash_attn_unpadded(*(x[0] for x in qkv), ends, ends, 3, 3, 0.3, causal=True)[0][
        None
    ]


def packed(q, k, v):
    qkv = paddle.concat([q.reshape([1, 5, 2, 2, 6]), k[:, :, None], v[:, :, None]], 2)
    return flash.flash_attn_qkvpacked(qkv)[0]


def padded(*qkv):
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in qkv)
    return fused.variable_length_memory_efficient_attention(q, k, v, T([5]), T([3])).transpose(
        [0, 2, 1, 3]
    )


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (
            lambda *x: flash.flash_attention(*x, causal=True, softmax_scale=0.2)[0],
            attention(CAUSAL, 0.2),
        ),
        (packed, attention(True)),
        (unpadded, attention(CAUSAL & PAIRS, 0.3)),
        (padded, attention(COLUMN < 3)),
        (masked(ENDS, causal=True), attention(CAUSAL & PAIRS)),
        (masked(ENDS, [0, 0, 2, 2, 2]), attention(PAIRS)),
        (masked(ENDS, [4] * 5, causal=True), attention(CAUSAL & (PAIRS | (ROW == 4)))),
        (masked(ENDS, [5] * 5, [0] * 5, [0, 0, 2, 2, 2]), attention(PAIRS)),
        (masked(window_size=(2, 1)), attention((ROW - COLUMN <= 2) & (COLUMN - ROW <= 1))),
    ],
)
def test_attention(function, formula):
    check(function, formula, *QKV)


@pytest.mark.parametrize("adjacent", [True, False])
def test_rotary_embedding_multiplies_complex_numbers(adjacent):
    order = [0, 2, 4, 1, 3, 5] if adjacent else list(range(6))
    angles, ids = np.outer(range(9), 100 ** -(np.arange(3) / 3)), np.array([[8, 0, 3, 3, 1]])

    def formula(x, positions=slice(5)):
        turned = (x[..., order[:3]] + 1j * x[..., order[3:]]) * np.exp(1j * angles[positions, None])
        return np.concatenate([turned.real, turned.imag], -1)[..., np.argsort(order)]

    def rotate(x, **options):
        return fused.fused_rotary_position_embedding(
            x, x, use_neox_rotary_style=adjacent, **options
        )[1]

    wide = np.tile(angles, 2)[:, np.argsort(order)]
    tables = {"sin": T(np.sin(wide)), "cos": T(np.cos(wide)), "position_ids": T(ids)}
    check(lambda x: rotate(x, rotary_emb_base=100), formula, QKV[0])
    check(lambda x: rotate(x, **tables), lambda x: formula(x, ids[0]), QKV[0])
    check(
        lambda x: rotate(x.swapaxes(0, 1), time_major=True, **tables).swapaxes(0, 1),
        lambda x: formula(x, ids[0]),
        QKV[0],
    )


def standardised(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


X, Y, W = draw(5, 4), draw(5, 4, seed=1), draw(4)
IDS = np.array([0, 0, 2, 2, 2])


@pytest.mark.parametrize(
    "case",
    [
        (
            lambda x, y: fused.fused_linear(x, y, y[:, 0], True),
            lambda x, y: x @ y.T + y[:, 0],
            X,
            Y,
        ),
        (
            lambda x, y, b: fused.fused_linear_activation(x, y, b, True, False, "relu"),
            lambda x, y, b: np.maximum(x.T @ y + b, 0),
            X,
            Y,
            W,
        ),
        (
            incubate.nn.FusedDropoutAdd(0.2, "downscale_in_infer").eval(),
            lambda x, y: 0.8 * x + y,
            X,
            Y,
        ),
        (
            lambda x, y, b: fused.fused_bias_dropout_residual_layer_norm(x, y, b, training=False),
            lambda x, y, b: standardised(x + y + b),
            X,
            Y,
            W,
        ),
        (
            lambda x, y, w: fused.fused_layer_norm(x, w, w, 1e-5, 2, residual=y)[0],
            lambda x, y, w: standardised(x + 2 * y) * w + w,
            X,
            Y,
            W,
        ),
        (
            lambda x, w: fused.fused_rms_norm(x, w, None, 0.1)[0],
            lambda x, w: w * x / np.sqrt((x * x).mean(1)[:, None] + 0.1),
            X,
            W,
        ),
        (incubate.softmax_mask_fuse, lambda x, y: softmax(x + y, 1), X, Y),
        (
            incubate.softmax_mask_fuse_upper_triangle,
            lambda x: softmax(np.where(CAUSAL, x, -np.inf), 1),
            draw(5, 5),
        ),
        (
            lambda x: incubate.segment_max(x, T(IDS)),
            lambda x: np.stack([x[:2].max(0), 0 * W, x[2:].max(0)]),
            X,
        ),
        (
            lambda x: incubate.graph_send_recv(x, T([0, 3]), T([1, 1]), "mean", 2),
            lambda x: np.stack([0 * W, (x[0] + x[3]) / 2]),
            X,
        ),
    ],
)
def test_values_and_gradients(case):
    check(*case)


@pytest.mark.parametrize("before", [False, True])
def test_the_fused_encoder_layer_is_the_plain_one(before):
    paddle.seed(0)
    plain = nn.TransformerEncoderLayer(8, 2, 12, normalize_before=before).eval()
    layer = incubate.nn.FusedTransformerEncoderLayer(8, 2, 12, normalize_before=before).eval()
    for parameter in plain.parameters():
        parameter.set_value(paddle.randn(parameter.shape))
    projections = [getattr(plain.self_attn, f"{part}_proj") for part in "qkv"]
    values = [
        paddle.stack([each.weight.T for each in projections]).reshape([3, 2, 4, 8]),
        paddle.stack([each.bias for each in projections]).reshape([3, 2, 4]),
    ]
    for part in (plain.self_attn.out_proj, plain.norm1, plain.linear1, plain.linear2, plain.norm2):
        values += part.parameters()
    layer.set_state_dict(dict(zip(layer.state_dict(), values, strict=True)))
    x, mask = paddle.randn([2, 5, 8]), T(CAUSAL)
    expected = plain(x, mask).numpy()
    assert_allclose(layer(x, mask).numpy(), expected, atol=1e-4)
    _, cache = layer(x[:, :4], mask[:4, :4], paddle.zeros([2, 2, 2, 0, 4]))
    assert_allclose(layer(x[:, 4:], None, cache)[0].numpy(), expected[:, 4:], atol=1e-4)


def test_decoding_token_by_token_is_causal_attention():
    qkv, cache = draw(3, 1, 5, 2, 6), paddle.zeros([2, 1, 2, 7, 6], "float64")
    expected = attention(CAUSAL)(*qkv)
    for step in range(5):
        place = (
            {"sequence_lengths": T([[step]])}
            if step % 2
            else {"src_mask": paddle.zeros([1, 1, 1, step + 1])}
        )
        result, _ = fused.masked_multihead_attention(
            T(qkv[:, :, step].reshape(1, 36)), cache, **place
        )
        assert_allclose(result.numpy(), expected[:, step].reshape(1, 12))


def test_decoding_from_blocks_is_causal_attention():
    rows, expected = np.concatenate(QKV, 2).reshape(5, 48), attention(CAUSAL)(*QKV).reshape(5, 24)
    caches, tables = [paddle.zeros([4, 2, 2, 6], "float64") for _ in "kv"], T([[-1] * 3, [3, 0, 2]])
    for start, stop in ((0, 3), (3, 4), (4, 5)):
        lengths = None, T([[0], [start]]), T([[0], [stop - start]])
        results = fused.block_multihead_attention(
            T(rows[start:stop]), *caches, *lengths, *[None] * 4, tables, block_size=2
        )
        assert_allclose(results[0].numpy(), expected[start:stop])


@pytest.mark.parametrize(
    "call",
    [
        lambda: flash.flash_attention(*map(T, QKV), rng_name="local"),
        lambda: masked(return_softmax_lse=True)(*map(T, QKV)),
        lambda: fused.fused_rms_norm(T(X), T(W), None, 0.1, quant_scale=1),
        lambda: incubate.nn.FusedFeedForward(4, 4, nranks=2),
    ],
)
def test_what_is_not_supported_is_refused(call):
    with pytest.raises(NotImplementedError, match="does not support"):
        call()


@pytest.mark.parametrize(
    "index", [..., 1, (slice(None), -1), (2, slice(None, None, -2), 0), (..., 3), (0, slice(0))]
)
def test_a_jacobian_is_indexed_like_an_array(index):
    x = T(X, stop_gradient=False)
    jacobian = paddle.autograd.jacobian(x[:, :3] * x.sum(1, keepdim=True), x, batch_axis=0)
    expected = X[:, :3, None] + np.eye(3, 4) * X.sum(1)[:, None, None]
    assert jacobian.shape == expected.shape
    assert_allclose(jacobian[index].numpy(), expected[index])


def test_hessians_come_in_blocks_that_can_be_differentiated():
    a, b = T(W, stop_gradient=False), T(X[0], stop_gradient=False)
    (by_a, mixed), (_, by_b) = paddle.autograd.hessian((a**3 * b).sum(), [a, b])
    assert_allclose((mixed + by_b).numpy(), np.diag(3 * W**2))
    assert_allclose(paddle.grad(by_a.sum(), a)[0].numpy(), 6 * X[0])


def test_derivatives_of_functions():
    def function(x):
        return T(X) @ x**2

    matrix, derivatives = 2 * X * W, incubate.autograd
    assert_allclose(derivatives.jvp(function, T(W), T(Y[0]))[1].numpy(), matrix @ Y[0])
    assert_allclose(derivatives.vjp(function, T(W))[1].numpy(), matrix.sum(0))
    assert_allclose(derivatives.Jacobian(function, T(W)).numpy(), matrix)
    hessian = derivatives.Hessian(paddle.dot, [T(W)] * 2)
    assert_allclose(hessian.numpy(), np.roll(np.eye(8), 4, 0))


def ones(*shape):
    return paddle.ones(shape)


def rotary(*others, **options):
    return fused.fused_rotary_position_embedding(ones(2, 1, 1, 4), *others, **options)


def uneven(lengths, mask=None):
    qkv = [ones(1, 1, 2, 2)] * 3
    return fused.variable_length_memory_efficient_attention(*qkv, T([2]), T(lengths), mask)


def decoded(mask, dtype="float32"):
    cache = paddle.zeros([2, 1, 1, 5, 2], dtype)
    return fused.masked_multihead_attention(ones(1, 6), cache, None, mask, None, T([[3]]))


def in_blocks(qkv, pasts):
    caches, lengths = [ones(2, 1, 2, 2) for _ in "kv"], (None, T(pasts), T([1]))
    return fused.block_multihead_attention(
        qkv, *caches, *lengths, *[None] * 4, T([[0]]), block_size=2
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: incubate.identity_loss(ones(2), 5), "but got 5"),
        (lambda: incubate.identity_loss(ones(2), None), "but got None"),
        (lambda: incubate.autograd.vjp(paddle.exp, W), "vjp: .*ndarray"),
        (lambda: incubate.nn.FusedFeedForward(4, 0), "dim_feedforward must be positive"),
        (lambda: rotary(ones(2, 3, 1, 4)), "only in their heads"),
        (lambda: rotary(position_ids=T([[0], [1], [2]])), r"must be \[2, 1\]"),
        (lambda: rotary(sin=ones(2, 1, 1, 4), cos=ones(2, 1, 1, 4)), "with position_ids"),
        (lambda: rotary(sin=ones(2, 3, 1, 4), cos=ones(2, 3, 1, 4)), "with position_ids"),
        (lambda: uneven([2], ones(1, 1, 2, 2) > 0), "floating"),
        (lambda: uneven([2, 2]), "each of 1 sequences"),
        (lambda: uneven([3]), "length 3"),
        (lambda: decoded(ones(1, 1, 1, 4) > 0), "floating"),
        (lambda: decoded(ones(1, 1, 1, 3)), "length 3"),
        (lambda: decoded(None, "float16"), "the input's dtype"),
        (lambda: in_blocks(ones(1, 4), [0]), "does not fit"),
        (lambda: in_blocks(ones(1, 6), [0, 0]), "a row for each"),
        (lambda: in_blocks(ones(1, 6), [2]), "room for 2"),
        (
            lambda: fused.fused_multi_head_attention(
                ones(1, 2, 4), ones(3, 2, 2, 4), ones(4, 4), num_heads=4
            ),
            "has 2 heads",
        ),
    ],
)
def test_arguments_that_do_not_fit_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_numbers_of_reductions():
    assert [incubate.identity_loss(ones(2), i).tolist() for i in range(3)] == [2, 1, [1, 1]]


def test_a_wider_mask_or_residual_leaves_the_dtype():
    x, wide = ones(1, 2).astype("float16"), ones(1, 2)
    assert incubate.softmax_mask_fuse(x, wide).dtype == paddle.float16
    assert fused.fused_layer_norm(x, x[0], None, 1e-5, residual=wide)[0].dtype == paddle.float16


def test_compute_dtype_must_be_that_of_the_input():
    x = T([-1.0, 2.0])
    assert fused.fused_bias_act(x, act_method="relu", compute_dtype="fp32").tolist() == [0, 2]
    for call in (
        lambda: fused.fused_bias_act(x, compute_dtype="bf16"),
        lambda: fused.masked_multihead_attention(x, compute_dtype="bf16"),
        lambda: fused.block_multihead_attention(x, *[None] * 10, compute_dtype="bf16"),
    ):
        with pytest.raises(TypeError, match="compute_dtype is 'bf16', but the input is float32"):
            call()


@pytest.mark.parametrize(
    ("sent", "real", "all_real", "grouped", "expected", "gradient"),
    [  # From the formula that Paddle uses where it has no kernel.
        ([2, 1], None, None, False, [16 / 15, 3, 2 / 3, 1 / 3], [4 / 9, 2 / 9]),
        ([[1, 0], [1, 2]], [1, 1, 0], None, True, [1.5, 2, 1, 1], [0.5, 0.5]),
        ([2, 1], [1, 1, 0], [1, 1, 0, 1], False, [1.6, 3, 2 / 3, 1 / 3], [4 / 9, 2 / 9]),
        ([2, 1], [1, 1, 0], [1, 0, 0], False, [9.6, 1, 2, 1], [4, 2]),
    ],
)
def test_the_loss_that_balances_experts(sent, real, all_real, grouped, expected, gradient):
    gates = T([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7]], stop_gradient=False)
    masks = real and T(real, "float32"), all_real and T(all_real, "bool")
    loss, tokens, shares = fused.cal_aux_loss(gates, T(sent), *masks, 2, grouped, 2, 1e-6)
    loss.backward()
    assert_allclose([loss.item(), tokens.item(), *shares.tolist()], expected, rtol=1e-6)
    assert_allclose(gates.grad.numpy(), [gradient] * 3, rtol=1e-6)
    with pytest.raises(ValueError, match=r"but got \[3, 2\] and \[3\]"):
        fused.cal_aux_loss(gates, T([1, 1, 1]), *masks, 2, grouped, 2, 1e-6)


def test_padded_sequences_attend_within_their_lengths():
    qkv, ends = paddle.randn([2, 3, 3, 2, 4]), T([0, 2, 5], "int32")
    found, _ = flash.flash_attn_varlen_qkvpacked(qkv.flatten(0, 1), ends, ends, 3, 3, 0.5)
    first, second = (flash.flash_attn_qkvpacked(x[None])[0][0] for x in (qkv[0, :2], qkv[1]))
    wanted = paddle.concat([first, paddle.zeros([1, 2, 4]), second])
    np.testing.assert_allclose(found, wanted, 0, 1e-6)
    with pytest.raises(ValueError, match="varlen_padded=False"):
        flash.flash_attn_varlen_qkvpacked(qkv.flatten(0, 1)[:5], ends, ends, 3, 3, 0.5)
