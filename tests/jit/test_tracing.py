"""With `full_graph=True`: what is traced when, open sizes, state, and code that cannot convert."""

import copy
import dataclasses
import math
import pickle

import numpy as np
import pytest
from converted import assert_converts, assert_same, count, events, observed, tensor

import oarlock as paddle
from oarlock import nn
from oarlock.static import InputSpec

F = nn.functional


def traced(function, *specs):
    return paddle.jit.to_static(function, specs or None, full_graph=True)


def test_what_makes_a_new_trace():
    runs = []

    @traced
    def scaled(x, factor=2):
        runs.append(paddle.in_dynamic_mode())
        return x * factor

    x = tensor([2])
    for _ in range(3):
        assert_same(scaled(tensor([2], 1)), tensor([2], 1) * 2)
        with paddle.no_grad():
            assert scaled(x).stop_gradient
    assert runs == [False]
    for call in [(tensor([3]), 2), (x.detach(), 2), (x.astype("float64"), 2), (x, 3), (x, 3.0)] * 2:
        assert_same(scaled(*call), call[0] * call[1])
    assert len(runs) == count(scaled, "traces") == 6
    assert "float32[3]" in events(scaled, "new trace")[0]


@dataclasses.dataclass
class Batch:
    features: dict
    scale: float


class Plain:
    def __init__(self, x):
        self.x = x


def test_containers_layers_and_arrays_as_arguments():
    @traced
    def apply(layer, batch, *rest, extra):
        y = layer(batch.features["x"][0]) * batch.scale + rest[0] + extra
        return {"y": [y, None], "name": "same", "batch": Batch({"z": y * 2}, 1.0)}

    layers = [nn.Linear(3, 2), nn.Linear(3, 2)]
    for seed in range(6):
        arguments = layers[seed % 2], Batch({"x": (tensor([4, 3], seed),)}, 0.5), tensor([2], seed)
        extra = np.full(2, seed, "f")
        expected = apply.dygraph_function(*arguments, extra=paddle.to_tensor(extra))
        assert_same(apply(*arguments, extra=extra), expected)
    assert count(apply, "traces") == 2


def test_an_object_whose_tensor_is_replaced():
    double, holder = traced(lambda holder: holder.x * 2), Plain(None)
    for seed in range(3):
        holder.x = tensor([2], seed)
        assert_same(double(holder), holder.x * 2)


def test_one_tensor_as_two_arguments():
    @traced
    def bump(a, b):
        a.add_(paddle.ones([2]))
        return a * 1 + b * 2

    for is_shared in (False, False, True, True, False):
        a = paddle.zeros([2])
        assert bump(a, a if is_shared else a.clone()).tolist() == [3 if is_shared else 1] * 2
        assert a.tolist() == [1, 1]


def test_a_global_tensor_as_the_argument():
    bias = paddle.ones([2])
    shifted = traced(lambda x: x * 2 + bias)
    assert shifted(bias).tolist() == [3, 3]
    assert shifted(paddle.zeros([2])).tolist() == [1, 1]


def test_results_that_are_arguments_or_views_stay_so():
    parts = traced(lambda x: (x, x[0], (x * 2).T))
    for _ in range(3):
        x = paddle.zeros([2, 2])
        same, row, _ = parts(x)
        row[1] = 5
        assert same is x
        assert x.tolist() == [[0, 5], [0, 0]]


def test_constant_results_are_new_in_every_call():
    fresh = traced(lambda x: (paddle.zeros([2]), paddle.to_tensor([1, 2]), [3]))
    for _ in range(4):
        results = fresh(paddle.ones([1]))
        assert_same(results, (paddle.zeros([2]), paddle.to_tensor([1, 2]), [3]))
        results[0][0] = results[1][0] = results[2][0] = 7


OPEN = [
    lambda x, y: (x * y).reshape([x.shape[0] * 2, -1]) / x.shape[0],
    lambda x, y: x @ y.T * paddle.tril(paddle.ones([x.shape[0]] * 2)) / math.sqrt(len(x)),
    lambda x, y: (
        x[: x.shape[0] // 2].sum(0) + y[-1] * paddle.arange(paddle.shape(x)[0]).sum().item()
    ),
    lambda x, y: x if x.shape[0] > 3 else y * 2,
    lambda x, y: F.pad(x, [0, -x.shape[0] % 4, 0, 0]) * y.size,
    lambda x, y: paddle.stack([a * b for a, b in zip(x, y)]),
    lambda x, y: F.interpolate(x[None, None], [min(x.shape[0], 4), 3]) * float(y.numel()),
    lambda x, y: x.reshape([int(np.prod(x.shape))]) + y.reshape([math.prod(y.shape)]),
]


@pytest.mark.parametrize("function", OPEN)
def test_one_trace_serves_every_size(function):
    shapes = [(size, 4) for size in (3, 5, 2, 4, 5, 5, 1)]
    converted = assert_converts(function, shapes, [InputSpec([None, 4])] * 2)
    assert count(converted, "traces") == 1


def test_a_loop_over_an_open_size():
    def scan(x, y):
        state, outputs = y[0], []
        for t in range(x.shape[0]):
            state = paddle.tanh(state * x[t] + y[t])
            outputs.append(state)
        return paddle.stack(outputs)

    converted = assert_converts(scan, [(n, 4) for n in (2, 7, 1, 30)], [InputSpec([None, 4])] * 2)
    assert count(converted, "traces") == 1


GUARDED = [
    lambda x, y: x * paddle.to_tensor(np.arange(x.shape[0], dtype="f"))[:, None] + y,
    lambda x, y: sum(paddle.unbind(x * y)),
    lambda x, y: x * {2: 1.0, 3: 2.0, 5: 4.0}[x.shape[0]] + y,
    lambda x, y: x * len(f"{x.shape[0] * 4}") + len(str(y.shape[0] * 4)),
    lambda x, y: x[:, :1].squeeze().ndim * y[:1].squeeze(),
    lambda x, y: x * 2 if x.shape == [3, 4] else y,
    lambda x, y: x * [1, 2, 3, 4, 5, 6][x.shape[0]] + y,
]


@pytest.mark.parametrize("function", GUARDED)
def test_python_that_needs_an_open_size_is_right_for_each(function):
    assert_converts(function, [(n, 4) for n in (3, 2, 5, 3, 2)], [InputSpec([None, 4])] * 2)


def test_input_spec():
    spec = InputSpec([None, 2], name="x")
    assert (spec.shape, spec.dtype, spec.name) == ((-1, 2), paddle.float32, "x")
    assert spec.batch(4).shape == (4, -1, 2)
    assert spec.unbatch() == InputSpec([-1, 2], name="x")
    assert InputSpec.from_numpy(np.zeros((2, 3), "i")).dtype == paddle.int32
    with pytest.raises(TypeError, match="list or a tuple"):
        InputSpec(3)


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc, self.norm, self.drop = nn.Linear(4, 4), nn.BatchNorm1D(4), nn.Dropout(0.3)
        self.register_buffer("average", paddle.zeros([4]))
        self.last = paddle.zeros([4])

    def forward(self, x):
        x = self.drop(self.norm(self.fc(x)))
        if self.training and x[0, 0] > 0:
            self.average = 0.9 * self.average + 0.1 * x.detach().mean(0)
        x, self.last = x + self.average + self.last, x[0].detach()
        return x


class Decorated(Net):
    @paddle.jit.to_static(full_graph=True)
    def forward(self, x):
        return super().forward(x) * 1


@pytest.mark.parametrize("kind", ["in place", "decorated", "copied", "pickled", "recorded"])
def test_layers_follow_their_mode_state_and_members(kind):
    eager, layer = Net(), Decorated() if kind == "decorated" else Net()
    if kind != "decorated":
        assert paddle.jit.to_static(layer, full_graph=kind != "recorded") is layer
    if kind in ("copied", "pickled"):
        layer(tensor([5, 4]))
        layer = copy.deepcopy(layer) if kind == "copied" else pickle.loads(pickle.dumps(layer))
        layer.last = paddle.zeros([4])
    layer.set_state_dict(eager.state_dict())
    other, replacement = Net().state_dict(), nn.Linear(4, 4)
    changes = {
        3: lambda net: net.eval(),
        5: lambda net: net.train(),
        7: lambda net: net.set_state_dict(other),
        9: lambda net: setattr(net, "fc", copy.deepcopy(replacement)),
        11: lambda net: setattr(net.fc.weight, "stop_gradient", True),
        13: lambda net: net.fc.register_forward_post_hook(lambda _, x, y: y * y),
        15: lambda net: setattr(net.drop, "p", 0.6),
        17: lambda net: net.norm.eval(),
    }
    for call in range(20):
        outcomes = []
        for net in (layer, eager):
            changes.get(call, id)(net)
            paddle.seed(call)
            seen = observed(net, tensor([5, 4], call))
            outcomes.append((seen, dict(net.state_dict()), net.fc.weight.grad, net.last))
        assert_same(*outcomes, 1e-4)
    assert count(layer, "compilations")
    assert not events(layer, "fallback")


class Doubler(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, grad):
        return grad * context.saved_tensor()[0] * 7


def _hooked(x, y):
    z = x * y
    z.register_hook(lambda grad: grad * 3)
    return paddle.tanh(z) + 1


@pytest.mark.parametrize("full_graph", [False, True])
@pytest.mark.parametrize("function", [lambda x, y: Doubler.apply(x * y) + 1, _hooked])
def test_python_in_the_backward_pass(function, full_graph):
    assert_converts(function, full_graph=full_graph)


def test_values_that_python_reads_stay_tensors():
    read = traced(lambda x: (x.numpy(), x[0].item(), float(x[1]), int(x[1]), np.sin(x.numpy())))
    for values in ([1.0, 2.5], [3.0, -1.5]):
        results = read(paddle.to_tensor(values))
        assert all(isinstance(each, paddle.Tensor) for each in results)
        assert_same(results, (np.array(values), *values, int(values[1]), np.sin(values)))


def test_switches():
    runs = []

    @paddle.jit.not_to_static
    def helper(x):
        runs.append(paddle.in_dynamic_mode())
        return x + 1

    function = traced(lambda x: helper(x) * 2)
    assert [function(paddle.to_tensor(v)).item() for v in (1, 2)] == [4, 6]
    paddle.jit.enable_to_static(False)
    try:
        assert function(paddle.to_tensor(3)).item() == 8
    finally:
        paddle.jit.enable_to_static(True)
    assert runs == [False, False, True]  # It changes a list that it names, so Python runs it.


@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("outer", [False, True])
def test_converted_functions_nest(outer, inner):
    part = paddle.jit.to_static(lambda x: x * x if x.mean() > 0 else -x, full_graph=inner)
    assert_converts(lambda x, y: part(x) * part(y + 1), full_graph=outer)


def _without_source(source):
    names = {"paddle": paddle}
    exec(compile(source, "<stdin>", "exec"), names)
    return names["f"]


def test_a_function_without_source():
    plain = _without_source("def f(x, y):\n for _ in range(2): x = paddle.tanh(x) * y\n return x")
    assert count(assert_converts(plain), "compilations")
    branching = _without_source("def f(x, y):\n return x * y if x.sum() > 0 else y * 2")
    assert_converts(branching, full_graph=False)
    with pytest.raises(RuntimeError, match=r"<stdin>, line 2: .* source is in a file"):
        assert_converts(branching)


def _dtype_differs(x):
    if x.sum() > 0:  # here
        value = x
    else:
        value = x * 2
        value = value.astype("int64")
    return value + 1


def _one_branch_only(x):
    if x.sum() > 0:  # here
        value = x
    return value


def _dtype_drifts(x):
    hidden = x
    while hidden.sum() > 0:  # here
        hidden = hidden.astype("int64") - 1
    return hidden


def _sometimes_none(x):
    if x.sum() > 0:
        return x
    return None  # here


def _strings_differ(x):
    mode = "up"
    if x.sum() > 0:  # here
        mode = "down"
    return x * len(mode)


def _needs_numpy(x):
    return np.linalg.norm(x.numpy())  # here


def _needs_a_list(x):
    return x.tolist()  # here


def _loop_may_not_run(x):
    for _ in range((x < 0).sum()):
        last = x * 2
    return last  # here


def _recurses(x):
    return x if x.sum() < 0.1 else _recurses(x * 0.5)  # here


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (
            _dtype_differs,
            "`value` is a tensor of float32 in one branch .* int64 .* Give it the same",
        ),
        (_one_branch_only, "`value` is assigned in only one branch .* Give it a value"),
        (_dtype_drifts, "`hidden` is a tensor of float32 before this loop but .* int64 .* Cast it"),
        (_sometimes_none, "the result is None in one branch .* float32"),
        (_strings_differ, "`mode` is 'down' in one branch .* 'up'"),
        (_needs_numpy, "Python needs to know the values .* full_graph=False"),
        (_needs_a_list, "Python needs to know the values .* full_graph=False"),
        (_loop_may_not_run, "`last` has no value here"),
        (_recurses, "a tensor decides how deep .* loop"),
    ],
)
def test_errors_name_the_file_line_and_variable(function, words):
    with pytest.raises(RuntimeError, match=rf"test_tracing\.py, line \d+: {words}") as caught:
        traced(function)(paddle.ones([2]))
    assert str(caught.value).endswith("# here")
    assert len(str(caught.value)) < 400 + len(__file__)
    assert_same(paddle.ones([2]) + 1, np.full(2, 2))


def test_an_error_at_run_time_says_where():
    pick = traced(lambda x, i: paddle.gather(x * 2 + 1, i) * 3)
    for _ in range(3):
        assert pick(paddle.ones([2]), paddle.to_tensor([1])).item() == 9
        with pytest.raises(IndexError, match="out of"):
            pick(paddle.ones([2]), paddle.to_tensor([2]))
    assert count(pick, "traces") == 1


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: paddle.jit.to_static(3), TypeError),
        (lambda: paddle.jit.to_static(abs, InputSpec([1])), TypeError),
        (lambda: paddle.jit.to_static(abs, backend="TVM"), ValueError),
        (lambda: paddle.jit.to_static(abs, fullgraph=True), TypeError),
        (lambda: paddle.jit.enable_to_static(0), TypeError),
        (lambda: paddle.explain(abs), TypeError),
        (lambda: paddle.static.nn.cond(True, 1), TypeError),
        (lambda: paddle.static.nn.while_loop(bool, abs, []), ValueError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error, match=r"^(to_static|enable_to_static|explain|cond|while_loop)\b"):
        call()


def test_an_item_of_an_outside_list_is_replaced_at_every_call():
    totals = [paddle.zeros([2])]

    @paddle.jit.to_static(full_graph=True)
    def add(x):
        totals[0] = totals[0] + x

    for number in range(1, 6):
        add(paddle.full([2], float(number)))
        assert totals[0].tolist() == [number * (number + 1) / 2] * 2


def test_appending_to_an_outside_list_happens_only_while_tracing():
    seen = []

    @paddle.jit.to_static(full_graph=True)
    def double(x):
        seen.append(x + 1)
        return x * 2

    assert [double(paddle.full([1], value)).item() for value in (1.0, 2.0, 3.0)] == [2, 4, 6]
    assert [x.item() for x in seen] == [2]


def test_a_write_happens_once_when_a_new_size_breaks_the_trace():
    calls = paddle.zeros([1])

    @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([None])], full_graph=True)
    def function(x):
        calls[0] = calls[0] + 1
        return x.sum() * len(np.arange(x.shape[0]))

    sizes = [2, 2, 2, 3, 3, 4]
    assert [function(paddle.ones([size])).item() for size in sizes] == [n * n for n in sizes]
    assert calls.item() == len(sizes)


def test_a_number_that_was_read_from_a_tensor_can_be_rounded():
    def scaled(x):
        return x * round(int((x > 0).sum()) / 2) + round(float(x[0]) / 4, ndigits=1)

    traced = paddle.jit.to_static(scaled, full_graph=True)
    for values in ([1.0, 2, 3], [3.0, -2, -3], [2.0, 1, -1]):
        x = paddle.to_tensor(values)
        assert traced(x).tolist() == scaled(x).tolist()
