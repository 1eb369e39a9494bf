"""Tensor-dependent Python is traced once, and gives eager mode's values and gradients."""

import collections
import contextlib
import functools

import numpy as np
import pytest
from converted import assert_converts, assert_same, count, events, tensor

import oarlock as paddle
from oarlock.static import nn as static

FORMS = []


def form(function):
    FORMS.append(function)
    return function


def clipped(x, limit=1.0):
    if x.abs().max() > limit:
        return x / x.abs().max()
    return x


@form
def if_elif_else(x, y):
    if x.mean() > 1:
        z = x * y
    elif x.mean() > 0:
        z = x + y
    else:
        z = x - 2 * y
    return z


@form
def branches_of_different_size_and_rank(x, y):
    z = x[:1] if x.mean() > 0 else paddle.concat([x, y])
    v = x[0] if y[0, 0] > 0 else y
    return z * z.shape[0], v * v.ndim


@form
def boolean_operators(x, y):
    a, b = x.mean() > 0, y[0, 0] > 0
    if (a and not b) or (b and x[0, 0] < 0.5):
        x = x * 3
    return x, a and b, a or b, not a


@form
def operators_give_their_operands(x, y):
    first = paddle.nn.functional.relu(x.mean())
    return first or y.sum(), first and y.sum()


@form
def short_circuit_protects_an_index(x, y):
    position = (x > 0).sum()
    if position < 3 and y[position].sum() > -9:
        return y[position]
    return x[0]


@form
def chained_comparison(x, y):
    return x * y if -1 < x.mean() <= 0.9 else x


@form
def early_returns(x, y):
    if x.mean() > 1:
        return x * 2, y
    y = y * x
    if x.mean() < -1:
        return y, x
    return x + y, y


@form
def while_loop(x, y):
    steps = 0
    while x.abs().sum() > 2:
        x, steps = x * 0.5 + 0.01 * y, steps + 1
    return x, steps


@form
def loop_variable_grows(x, y):
    while x.shape[0] < 20 and x.sum() < 30:
        x = paddle.concat([x, x * y[0].abs() + 0.3])
    return x / x.shape[0]


@form
def overwritten_loop_value(x, y):
    i = paddle.zeros([], "int64")
    while i < (x[0] > 0).sum():
        y = paddle.sin(y) * x
        i += 1
    return y


@form
def range_of_tensors(x, y):
    for i in range((x[1] > 0).sum(), 0, -1):
        y = y * x[0, i - 1] + i
    return y


@form
def rows_of_a_tensor(x, y):
    total = paddle.zeros([4])
    for i, (a, b) in enumerate(zip(x, y)):
        if a.sum() > 0:
            total = total + i * a * b
    return total + y[0]


@form
def rows_of_a_selection(x, y):
    total = y.sum()
    for value in x[x > 0.5]:
        total = total * 0.5 + value
    return total


@form
def break_continue_else(x, y):
    for i in range(3):
        if x[i].mean() < -1:
            continue
        if x[i].mean() > 1:
            break
        y = y * x[i]
    else:
        y = y + 1
    return y


@form
def while_true(x, y):
    while True:
        x = x * 0.6
        if x.abs().max() < 0.5:
            break
    return x * y


@form
def long_range_that_a_tensor_ends(x, y):
    for i in range(100_000):  # noqa: B007
        if x.abs().max() < 0.3:
            break
        x = x * 0.7
    return x * y, i


@form
def return_from_nested_loops(x, y):
    for i in range(3):
        j = 0
        while j < (x[i] > 0).sum():
            if y[i, j] > 0.4:
                return x * y[i, j]
            j += 1
    return x


@form
def appends_in_a_loop(x, y):
    rows = [y[0]]
    while x.abs().sum() > 4:
        x = x * 0.5
        rows.append(x[0] * rows[-1])
    return paddle.stack(rows), paddle.concat(rows).sum(), len(rows), rows


@form
def appends_and_pops_in_a_branch(x, y):
    kept = []
    for row in x:
        if row.mean() > 0:
            kept.append(row)
    kept.extend([y[0], y[1]])
    last = kept.pop()
    return sum(kept) * last, [each * 2 for each in (kept[0], kept[-1])]


@form
def comprehension_with_a_condition(x, y):
    return paddle.stack([y[0]] + [row * 2 for row in x if row.mean() > 0])


@form
def comprehension_over_a_tensor_range(x, y):
    return paddle.stack([y * i for i in range((x[0] > 0).sum() + 1)])


@form
def any_and_all(x, y):
    if any(row.mean() > 1 for row in x):
        y = y * 2
    return y * x if all([x.mean() > -1, y[0, 0] < 1]) else y


@form
def called_functions(x, y):
    def inner(z):
        nonlocal y
        if z.mean() > 0:
            y = y * z
        return z + y

    twice = lambda z: z * 2 if z.sum() > 0 else z  # noqa: E731
    return clipped(inner(x)), twice(y), functools.partial(clipped, limit=2.0)(x)


@form
def functions_that_builtins_call(x, y):
    pair = list(map(clipped, [x, y]))
    return functools.reduce(lambda a, b: a * b if a.sum() > 0 else a + b, pair)


@form
def containers(x, y):
    state = {"a": x, "pair": [x, y]}
    if x.mean() > 0:
        state["a"] = x * y
        state["pair"][1] = y * y
    while state["a"].abs().sum() > 5:
        state["a"] = state["a"] * 0.5
    return state


Pair = collections.namedtuple("Pair", "first second")


class Holder:
    def __init__(self, value):
        self.value = value

    def shrink(self):
        while self.value.abs().sum() > 5:
            self.value = self.value * 0.5

    @property
    def signed(self):
        return self.value if self.value.sum() > 0 else -self.value


@form
def objects(x, y):
    holder, pair = Holder(x), Pair(x, y) if x.mean() > 0 else Pair(y, x * 2)
    holder.shrink()
    return holder.value, pair


@form
def properties(x, y):
    return Holder(x).signed * y


@form
def writes_in_regions(x, y):
    z = x * 1
    row = z[0]
    if x.mean() > 0:
        z[0] = y[1]
    for i in range((x[0] > 0).sum()):
        z[:, i] += y[:, i]
    return z, row * 1


@form
def python_numbers_from_tensors(x, y):
    scale = 1.0
    if float(x.mean()) > 0 and x[0, 0].item() < 3:
        scale = 2.5
    return y * scale + int((x > 0).sum()), max(x[0, 0], y[0, 0]), min(x.mean(), y.mean())


@form
def none_until_the_first_pass(x, y):
    state = None
    for i in range((x[0] > 0).sum() + 1):
        state = y * i if state is None else state * x
    return state


@form
def assigned_first_in_a_loop(x, y):
    for _ in range((x[0] > 0).sum() + 1):
        last = x * y
        x = x * 0.5
    return last


@form
def context_managers_and_handlers(x, y):
    with paddle.no_grad():
        scale = x.abs().mean()
        if scale > 1:
            scale = scale * y.abs().mean()
    try:
        with contextlib.nullcontext():
            if x.mean() > 0:
                return x * scale
        {}["missing"]
    except KeyError:
        y = y * scale
    finally:
        scale = None
    return y


@form
def walrus_and_match(x, y):
    if (mean := x.mean()) > 0:
        y = y * mean
    while (size := y.abs().sum()) > 3:
        y = y * 0.5
    match x.ndim:
        case 2 if y.ndim == 2:
            y = y + size
        case _:
            raise AssertionError
    return y


@form
def dropout_only_where_the_branch_is_taken(x, y):
    if x.mean() > 0:
        y = paddle.nn.functional.dropout(y, 0.5)
    return y * paddle.rand([3, 4])


@form
def gradient_inside_a_loop(x, y):
    for _ in range((x[0] > 0).sum()):
        (slope,) = paddle.grad((paddle.sin(y) * x).sum(), y, create_graph=True)
        y = y - 0.1 * slope
    return y


@form
def tensor_chooses_from_a_list(x, y):
    return [x * 2, y, x * y][(x[0, :2] > 0).sum()]


@form
def static_cond(x, y):
    return static.cond(x.mean() > 0, lambda: (x * y, x), lambda: (x - y, y))


@form
def static_while_loop(x, y):
    def body(i, z):
        return i + 1, static.cond(z.mean() > 0, lambda: z * y, lambda: z + x)

    return static.while_loop(
        lambda i, _: i < (x[0] > 0).sum(), body, [paddle.full([], 0, "int64"), x]
    )


@form
def static_case_and_switch(x, y):
    pairs = [(x.mean() > 1, lambda: x * y), (x.mean() > 0, lambda: x + y)]
    index = (x[0] > 0).sum()
    return static.case(pairs, lambda: y), static.switch_case(index, {0: lambda: x, 4: lambda: y})


# Python reads a rank that varies; a branch fails for the first call's values.
TRACED_AGAIN = [branches_of_different_size_and_rank, short_circuit_protects_an_index]
PARTLY_EAGER = [rows_of_a_selection, writes_in_regions, context_managers_and_handlers]


@pytest.mark.parametrize("function", FORMS)
def test_form_is_traced_once(function):
    converted = assert_converts(function)
    assert (count(converted, "traces") == 1) != (function in TRACED_AGAIN)
    assert bool(events(converted, "fallback")) == (function in PARTLY_EAGER)


@pytest.mark.parametrize("function", FORMS)
def test_form_is_recorded(function):
    assert count(assert_converts(function, full_graph=False), "compilations")


def test_python_runs_once_and_the_loop_body_is_replayed():
    runs = []

    @paddle.jit.to_static(full_graph=True)
    def shrink(x):
        runs.append(None)
        while x.abs().max() > 0.01:
            x = paddle.tanh(x) * 0.5 + x * 0.1
        return x

    for seed in range(4):
        assert 0.005 < shrink(tensor([5], seed)).abs().max() <= 0.01
    assert len(runs) == 1
    assert "fused kernel: tanh" in paddle.explain(shrink)


@pytest.mark.parametrize("full_graph", [False, True])
@pytest.mark.parametrize(
    "function", [if_elif_else, overwritten_loop_value, lambda x, y: x.sin() * y]
)
def test_gradients_of_third_order(function, full_graph):
    def derivatives(function, seed):
        x, y = tensor([3, 4], seed, shift=1.2), tensor([3, 4], 9)
        found = [function(x, y)]
        for _ in range(3):
            found += paddle.grad(paddle.sin(found[-1]).sum(), x, create_graph=True)
        found[-1].sum().backward()
        return found, y.grad

    converted = paddle.jit.to_static(function, full_graph=full_graph)
    for seed in range(4):
        assert_same(derivatives(converted, seed), derivatives(function, seed), 1e-4)


def test_assert_is_checked_in_every_call():
    @paddle.jit.to_static(full_graph=True)
    def root(x):
        assert (x >= 0).all(), "no root"
        return x.sqrt() * 2 + 1

    for _ in range(3):
        assert root(paddle.to_tensor([4.0])).item() == 5
        with pytest.raises(AssertionError, match="no root") as caught:
            root(paddle.to_tensor([-4.0]))
        assert isinstance(caught.value, ValueError)


def test_raise_fires_only_when_its_branch_is_taken():
    @paddle.jit.to_static(full_graph=True)
    def checked(x):
        if paddle.isnan(x).any():
            raise FloatingPointError("not a number")
        return x * 2

    for _ in range(2):
        assert checked(paddle.ones([1])).item() == 2
        with pytest.raises(FloatingPointError, match="not a number"):
            checked(paddle.to_tensor([np.nan]))
    assert count(checked, "traces") == 1


def test_print_happens_in_every_call_that_reaches_it(capsys):
    @paddle.jit.to_static(full_graph=True)
    def noisy(x):
        if x > 0:
            print("positive", x * 2)
        return x

    for value in (-1.0, 2.0, -3.0, 4.0):
        noisy(paddle.to_tensor(value))
    printed = capsys.readouterr().out
    assert printed.count("positive") == 2
    assert "4." in printed and "8." in printed


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_under_auto_cast_branches_may_differ_in_precision(dtype):
    def function(x):
        y = x @ x if x.sum() > 0 else x
        return y.astype("float32")

    converted = paddle.jit.to_static(function, full_graph=True)
    with paddle.amp.auto_cast(dtype=dtype):
        assert [converted(paddle.full([1, 1], value)).item() for value in (3.0, -3.0)] == [9, -3]
    assert count(converted, "traces") == 1


def test_a_branch_builds_a_container_and_then_changes_it():
    def function(x, y):
        if x.mean() > 0:
            parts = {"first": x}
            parts["first"] = x * y
            parts["second"] = y
        else:
            parts = {"first": y, "second": x}
            parts["second"] = x - y
        return parts["first"] + 2 * parts["second"]

    assert count(assert_converts(function), "traces") == 1
