"""Recurrent networks, attention and the Transformer."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn
from oarlock.nn import functional as F


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def close(actual, expected):
    expected = expected.numpy() if isinstance(expected, paddle.Tensor) else expected
    assert tuple(actual.shape) == expected.shape
    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-4, atol=1e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(cell, x, h, c):
    values = {key: value.numpy() for key, value in cell.state_dict().items()}
    a = x @ values["weight_ih"].T + values["bias_ih"]
    b = h @ values["weight_hh"].T + values["bias_hh"]
    if isinstance(cell, nn.SimpleRNNCell):
        return np.tanh(a + b), c
    if isinstance(cell, nn.GRUCell):
        reset, hold, _ = np.split(sigmoid(a + b), 3)
        return hold * h + (1 - hold) * np.tanh(np.split(a, 3)[2] + reset * np.split(b, 3)[2]), c
    admit, forget, candidate, emit = np.split(a + b, 4)
    c = sigmoid(forget) * c + sigmoid(admit) * np.tanh(candidate)
    return sigmoid(emit) * np.tanh(c) @ values.get("weight_ho", np.eye(len(c))), c


def run(cell, sequence):
    h, c, outputs = np.zeros(cell.weight_hh.shape[1]), np.zeros(cell.hidden_size), []
    for x in sequence:
        h, c = step(cell, x, h, c)
        outputs.append(h)
    return np.array(outputs)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize(
    ("kind", "extra"),
    [(nn.SimpleRNN, {}), (nn.GRU, {}), (nn.LSTM, {}), (nn.LSTM, {"proj_size": 2})],
)
def test_bidirectional_layers_on_uneven_sequences(kind, extra, time_major):
    model, lengths = kind(3, 5, 2, "bidirect", time_major, **extra), [4, 2]
    order, x = [1, 0, 2] if time_major else [0, 1, 2], paddle.randn([2, 4, 3])
    outputs, states = model(x.transpose(order), None, paddle.to_tensor(lengths))
    for sample, length in enumerate(lengths):
        sequence, last = x.numpy()[sample, :length], []
        for layer in model:
            ahead, back = run(layer.cell_fw, sequence), run(layer.cell_bw, sequence[::-1])
            sequence, last = np.hstack([ahead, back[::-1]]), [*last, ahead[-1], back[-1]]
        close(outputs.transpose(order)[sample], np.pad(sequence, [(0, 4 - length), (0, 0)]))
        close((states[0] if kind is nn.LSTM else states)[:, sample], np.array(last))


@pytest.mark.parametrize("kind", [nn.SimpleRNN, nn.GRU, nn.LSTM])
def test_states_continue_a_sequence(kind):
    model, x = kind(3, 4, 2), paddle.randn([2, 5, 3])
    close(model(x[:, 2:], model(x[:, :2])[1])[0], model(x)[0][:, 2:])


@pytest.mark.parametrize("kind", [nn.SimpleRNN, nn.GRU, nn.LSTM])
def test_stepping_through_cells_gives_the_same_gradients(kind):
    model, x = kind(3, 4, direction="bidirect"), paddle.randn([2, 5, 3])
    whole, stepped = (
        paddle.grad((f(x)[0] ** 2).sum(), model.parameters()) for f in (model, model[0])
    )
    for a, b in zip(whole, stepped, strict=True):
        close(a, b)


def test_gradient_with_initial_states_and_uneven_sequences():
    model = nn.GRU(2, 3, 2, "bidirect").astype("float64")
    x, start, lengths = (
        paddle.randn([2, 3, 2], "float64"),
        paddle.randn([4, 2, 3], "float64"),
        [3, 1],
    )

    def loss():
        return sum((part**2).sum() for part in model(x, start, paddle.to_tensor(lengths)))

    loss().backward()
    for parameter in model.parameters()[1::4]:
        values, direction, ends = parameter.numpy(), paddle.randn(parameter.shape).numpy(), []
        for distance in (1e-6, -1e-6, 0):
            parameter.set_value(values + distance * direction.astype("float64"))
            ends.append(loss().item())
        slope = (parameter.grad.numpy() * direction).sum()
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5)


def test_a_custom_cell_with_nested_states():
    class Total(nn.RNNCellBase):
        state_shape = ((1,), ((1,),))

        def forward(self, x, states, gain):
            total = states[0] + gain * x
            return total, (total, (states[1][0] + 1,))

    model = nn.RNN(Total(), is_reverse=True)
    outputs, (total, (count,)) = model(
        paddle.ones([2, 3, 1]), None, paddle.to_tensor([3, 1]), gain=2
    )
    assert outputs[0].tolist() == [[6], [4], [2]]
    assert (total.tolist(), count.tolist()) == ([[6], [2]], [[3], [1]])


def test_recurrent_state_keys():
    model, parts = nn.LSTM(2, 3), ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    assert list(model.state_dict()) == [f"{p}_l0" for p in parts] + [f"0.cell.{p}" for p in parts]
    assert len(model.parameters()) == 4


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mask_kind", [None, "bool", "float"])
def test_attention_with_shared_heads(mask_kind, causal):
    q, k, v = paddle.randn([2, 4, 4, 3]), paddle.randn([2, 5, 2, 3]), paddle.randn([2, 5, 2, 3])
    added = np.zeros((4, 5), "float32")
    added[:, 1] = -np.inf if mask_kind else 0
    mask = mask_kind and paddle.to_tensor(added == 0 if mask_kind == "bool" else added)
    scores = np.einsum("bqhd,bkhd->bhqk", q.numpy(), k.numpy().repeat(2, 2)) / 3**0.5 + added
    weights = np.exp(scores) * (np.tri(4, 5) if causal else 1)
    weights /= weights.sum(3, keepdims=True)
    expected = np.einsum("bhqk,bkhd->bqhd", weights, v.numpy().repeat(2, 2))
    close(F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal), expected)
    close(F.scaled_dot_product_attention(q[0], k[0], v[0], mask, is_causal=causal), expected[0])


def test_attention_weights_follow_the_mask():
    layer, x = nn.MultiHeadAttention(4, 2, need_weights=True), paddle.randn([1, 2, 4])
    mask = paddle.to_tensor([[0, 0], [1, 0]])
    result, weights = layer(x, attn_mask=mask)
    close(weights[0, 0], np.array([[0.5, 0.5], [1, 0]]))
    layer.need_weights = False
    close(layer(x, attn_mask=mask), result)


@pytest.mark.parametrize(
    "make", [lambda: nn.GRU(4, 4, 2, dropout=0.5), lambda: nn.MultiHeadAttention(4, 2, 0.5)]
)
def test_dropout_acts_only_in_training(make):
    layer, x = make(), paddle.randn([2, 6, 4])
    assert not np.allclose(layer(x)[0].numpy(), layer(x)[0].numpy())
    close(layer.eval()(x)[0], layer(x)[0])


@pytest.mark.parametrize("normalize_before", [False, True])
def test_decoding_with_a_cache_matches_a_causal_mask(normalize_before):
    model = nn.Transformer(4, 2, 1, 2, 8, normalize_before=normalize_before).eval()
    source, target = paddle.randn([2, 5, 4]), paddle.randn([2, 3, 4])
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(3))
    memory = model.encoder(source)
    cache = model.decoder.gen_cache(memory)
    for time in range(3):
        output, cache = model.decoder(target[:, time : time + 1], memory, cache=cache)
        close(output[:, 0], whole[:, time])


def test_stacked_layers_start_from_weights_of_their_own():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2).layers
    assert not np.allclose(first.linear1.weight.numpy(), second.linear1.weight.numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.LSTM(3, 2)(x), r"\[batch, time, 3\]"),
        (lambda x: nn.LSTM(4, 2)(x[:, :0]), "at least one step"),
        (lambda x: nn.LSTM(4, 2)(x, x), "initial states must be"),
        (lambda x: nn.GRU(4, 2)(x, None, paddle.to_tensor([1])), "sequence_length"),
        (lambda x: nn.GRU(4, 2, direction="backward"), "direction"),
        (lambda x: nn.GRUCell(4, 2)(x), r"\[batch, 4\]"),
        (lambda x: nn.LSTMCell(4, 2, proj_size=2), "proj_size"),
        (lambda x: nn.MultiHeadAttention(4, 3), "multiple of"),
        (lambda x: nn.MultiHeadAttention(4, 2)(x, attn_mask=x), "broadcast"),
        (lambda x: F.scaled_dot_product_attention(x, x[0], x), "query, key and value"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(paddle.ones([2, 3, 4]))


@pytest.mark.parametrize("has_ends", [False, True])
def test_viterbi_finds_the_best_of_all_paths(has_ends):
    rng, lengths = np.random.default_rng(0), [4, 1, 3]
    potentials, moves = rng.standard_normal((3, 5, 4)), rng.standard_normal((4, 4))
    decoder = paddle.text.ViterbiDecoder(paddle.to_tensor(moves), has_ends)
    scores, paths = decoder(paddle.to_tensor(potentials), paddle.to_tensor(lengths))
    for row, length, score, path in zip(potentials, lengths, scores, paths):
        expected = max(
            (
                row[range(length), tags].sum()
                + moves[tags[:-1], tags[1:]].sum()
                + has_ends * (moves[-1, tags[0]] + moves[-2, tags[-1]]),
                [*tags, *[0] * (4 - length)],
            )
            for tags in map(list, np.ndindex(*[4] * length))
        )
        assert (float(score), path.tolist()) == (pytest.approx(expected[0]), expected[1])
