"""The backward pass, `paddle.grad`, modes, hooks and the lifetime of what the tape keeps."""

import gc
import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock as paddle

F = paddle.nn.functional


def tensor(*values):
    return paddle.to_tensor(np.array(values or (1, 2), np.float64))


def leaf(*values):
    return tensor(*values).requires_grad_()


def listed(tensors):
    return [None if x is None else x.tolist() for x in tensors]


class TestBackward:
    def test_starts_from_ones_and_accumulates(self):
        x = leaf()
        for expected in ([2, 4], [4, 8]):
            y = x * x
            y.backward()
            assert listed([x.grad, y.grad]) == [expected, None]

    def test_several_outputs_with_seeds(self):
        x = leaf()
        y = x * 2
        paddle.autograd.backward([y, y * 3, x], [tensor(1, 10), None, tensor(100, 0)])
        assert x.grad.tolist() == [108, 26]

    def test_does_nothing_for_a_constant(self):
        x = tensor()
        (x * 2).backward()
        assert x.grad is None

    def test_a_seed_must_have_the_shape_of_the_output(self):
        with pytest.raises(ValueError, match=r"\[3\].*\[2\]"):
            (leaf() * 2).backward(tensor(1, 2, 3))

    def test_a_second_pass_needs_retain_graph(self):
        x = leaf()
        y = (x * x).sum()
        y.backward(retain_graph=True)
        y.backward()
        with pytest.raises(SystemError, match="retain_graph"):
            y.backward()
        assert x.grad.tolist() == [4, 8]

    def test_undoes_broadcasting_and_promotion(self):
        x = paddle.ones([3, 1], "float32").requires_grad_()
        (x * tensor(1, 2)).backward()
        assert (x.grad.dtype, x.grad.tolist()) == (paddle.float32, [[3]] * 3)

    @pytest.mark.parametrize(
        "largest", [paddle.max, paddle.amax, lambda x: paddle.maximum(x[0], x[2])]
    )
    def test_ties_share_the_gradient(self, largest):
        x = leaf(3, 1, 3)
        largest(x).backward()
        assert x.grad.tolist() == [0.5, 0, 0.5]

    def test_threads_lose_no_gradient_of_a_shared_leaf(self):
        x = paddle.ones([200_000]).requires_grad_()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: (x * 1).backward(), range(200)))
        assert np.unique(x.grad.numpy()).tolist() == [200]


class TestGrad:
    @pytest.mark.parametrize(
        ("function", "derivative"),
        [
            (paddle.sin, lambda x, n: np.sin(x + n * math.pi / 2)),
            (lambda x: x**5, lambda x, n: math.perm(5, n) * x ** (5 - n)),
            (lambda x: x * x.exp(), lambda x, n: (x + n) * np.exp(x)),
            (paddle.log, lambda x, n: -math.factorial(n - 1) / (-x) ** n),
        ],
    )
    def test_fourth_order_against_formulas(self, function, derivative):
        x = leaf(0.5, 1.5)
        y = function(x)
        for order in range(1, 5):
            (y,) = paddle.grad(y, x, create_graph=True)
            np.testing.assert_allclose(y.numpy(), derivative(x.numpy(), order), 1e-10)
        assert x.grad is None

    @pytest.mark.parametrize(
        "function",
        [
            paddle.tanh,
            F.silu,
            F.softmax,
            lambda x: F.layer_norm(x, 3),
            lambda x: F.cross_entropy(x[None], paddle.to_tensor([1])),
            lambda x: (x[:, None] @ x[None]).sin().prod(0),
        ],
    )
    def test_each_order_is_the_slope_of_the_one_before(self, function):
        def derivatives(offset):
            x = leaf(0.3 + offset, -0.8, 1.1)
            found = [(function(x) * tensor(1, 2, -4)).sum()]
            for _ in range(4):
                found.append(paddle.grad(found[-1], x, create_graph=True)[0][0])
            return np.array(listed(found))

        slopes = (derivatives(1e-5) - derivatives(-1e-5)) / 2e-5
        np.testing.assert_allclose(derivatives(0)[1:], slopes[:-1], 1e-6, 1e-7)

    def test_the_mixed_derivative_of_a_power_with_exponent_zero(self):
        x, y = leaf(2, 4), leaf(0, 0)
        slope = paddle.grad(x**y, x, create_graph=True)
        assert listed(paddle.grad(slope, y)) == [[0.5, 0.25]]

    def test_a_gradient_penalty_reaches_the_weights(self):
        x, w = leaf(1, 2), leaf(3, 4)
        (slope,) = paddle.grad(x * x * w, x, create_graph=True)
        (slope * slope).sum().backward()
        assert listed([x.grad, w.grad]) == [[72, 256], [24, 128]]

    def test_create_graph_decides_on_history_and_on_keeping_the_graph(self):
        x = leaf()
        y = x * x
        assert not paddle.grad(y, x, create_graph=True)[0].stop_gradient
        assert paddle.grad(y, x)[0].stop_gradient
        with pytest.raises(SystemError, match="retain_graph"):
            paddle.grad(y, x)

    @pytest.mark.parametrize("make", [leaf, tensor])
    def test_unused_inputs(self, make):
        x, unused = leaf(), make()
        assert listed(paddle.grad(x * 2, [x, unused], allow_unused=True)) == [[2, 2], None]
        with pytest.raises(ValueError, match=r"input 1.*allow_unused"):
            paddle.grad(x * 2, [x, unused])

    def test_no_grad_vars(self):
        x = leaf()
        y = x * 2
        assert listed(paddle.grad(y * x, x, no_grad_vars=[y])) == [[2, 4]]

    def test_grad_outputs_can_be_differentiated(self):
        x, seed = leaf(), leaf(3, 5)
        (slope,) = paddle.grad([x * x, x * 7], x, [seed, None], create_graph=True)
        assert slope.tolist() == [13, 27]
        assert listed(paddle.grad(slope, [x, seed])) == [[6, 10], [2, 4]]

    def test_inputs_may_be_intermediates_or_outputs(self):
        x = leaf()
        y = x * 2
        z = y * 3
        assert listed(paddle.grad([y, z], [x, y, z])) == [[8, 8], [4, 4], [1, 1]]

    def test_an_input_that_was_stopped_after_its_use(self):
        y = leaf() * 2
        z = y * 3
        y.stop_gradient = True
        assert listed(paddle.grad(z, y)) == [[3, 3]]

    def test_leaves_the_rest_of_the_graph_usable(self):
        x = leaf()
        y = x * x
        paddle.grad(y * y, y)
        y.backward()
        assert x.grad.tolist() == [2, 4]


class TestStopGradient:
    def test_on_an_intermediate_cuts_later_uses_only(self):
        x = leaf()
        y = x * 2
        before = y * 3
        y.stop_gradient = True
        (before + y * 100).backward()
        assert x.grad.tolist() == [6, 6]

    def test_a_frozen_leaf_keeps_its_gradient_and_thaws(self):
        x = leaf()
        for stop, expected in [(False, 2), (True, 2), (False, 4)]:
            x.stop_gradient = stop
            (x * 2).backward()
            assert x.grad.tolist() == [expected] * 2

    def test_a_detached_tensor_can_become_a_leaf(self):
        x = leaf()
        y = (x * 2).detach().requires_grad_()
        (y * y).backward()
        assert listed([x.grad, y.grad]) == [None, [4, 8]]


def records():
    result = not (leaf() * 2).stop_gradient
    assert result == paddle.is_grad_enabled()
    return result


class TestModes:
    def test_contexts_nest_and_survive_errors(self):
        with paddle.no_grad():
            with paddle.enable_grad():
                with pytest.raises(KeyError), paddle.set_grad_enabled(False):
                    raise KeyError
                assert records()
            assert not records()
        assert records()

    @pytest.mark.parametrize(
        "make", [lambda: paddle.no_grad, paddle.no_grad, lambda: paddle.set_grad_enabled(False)]
    )
    def test_decorators(self, make):
        function = make()(records)
        assert (records(), function(), records()) == (True, False, True)
        assert function.__name__ == "records"

    def test_a_generator_has_its_mode_only_while_it_runs(self):
        @paddle.no_grad()
        def modes():
            yield records()
            yield records()

        assert [(inner, records()) for inner in modes()] == [(False, True)] * 2

    def test_set_grad_enabled_acts_at_once(self):
        with paddle.enable_grad():
            paddle.set_grad_enabled(False)
            assert not records()

    def test_each_thread_has_its_own(self):
        with ThreadPoolExecutor(1) as pool:
            with paddle.no_grad():
                assert pool.submit(records).result()
            pool.submit(paddle.set_grad_enabled, False).result()
            assert (records(), pool.submit(records).result()) == (True, False)


class TestHooks:
    def test_run_once_in_order_on_the_whole_gradient(self):
        x, seen = leaf(), []
        y = x * 2
        y.register_hook(lambda g: g + 1)
        y.register_hook(lambda g: seen.append(g.tolist()))
        y.register_hook(lambda g: g * 10)
        (y * 3 + y[0]).backward()
        assert (seen, x.grad.tolist()) == ([[6, 4]], [120, 80])

    def test_on_a_leaf_see_each_pass_until_removed(self):
        x = leaf()
        handle = x.register_hook(lambda g: g * 10)
        for _ in range(2):
            (x * 2).backward()
        assert (handle.remove(), handle.remove()) == (True, False)
        (x * 2).backward()
        assert x.grad.tolist() == [42, 42]

    def test_on_a_leaf_do_not_affect_grad(self):
        x = leaf()
        x.register_hook(lambda g: g * 10)
        assert listed(paddle.grad(x * 2, x)) == [[2, 2]]

    def test_a_write_affects_only_the_hooked_tensor(self):
        x, y, seed = leaf(), leaf(), tensor(1, 1)
        y.register_hook(lambda g: g.scale_(5))
        (x + y).backward(seed)
        assert listed([x.grad, y.grad, seed]) == [[1, 1], [5, 5], [1, 1]]

    def test_belong_to_the_value_before_a_write(self):
        y, seen = leaf() * 2, []
        y.register_hook(lambda g: seen.append(g.tolist()))
        y.scale_(5).backward()
        assert seen == [[5, 5]]

    def test_bad_use(self):
        with pytest.raises(RuntimeError, match="stop_gradient"):
            tensor().register_hook(print)
        x = leaf()
        x.register_hook(lambda g: g[:1])
        with pytest.raises(ValueError, match="register_hook"):
            (x * 2).backward()

    def test_retain_grads_accumulates_after_the_hooks(self):
        x = leaf()
        y = x + 1
        y.retain_grads()
        y.retain_grads()
        y.register_hook(lambda g: g * 10)
        for _ in range(2):
            (y * 3).backward(retain_graph=True)
        x.grad.zero_()
        assert (y.grad.tolist(), y.is_leaf) == ([60, 60], False)


class TestVersions:
    @pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[:1], paddle.Tensor.detach])
    @pytest.mark.parametrize("saved", ["operand", "result"])
    def test_a_changed_saved_tensor_is_refused(self, alias, saved):
        y = leaf() * 1
        z = y.sin() if saved == "operand" else y.exp()
        target = y if saved == "operand" else z
        alias(target).zero_()
        assert target.inplace_version == 1
        with pytest.raises(RuntimeError, match="changed in place"):
            z.backward()

    def test_a_tensor_that_was_not_saved_may_change(self):
        x = leaf()
        y = x * 1
        z = y * tensor(3, 4)
        y.zero_()
        z.backward()
        assert x.grad.tolist() == [3, 4]

    def test_an_in_place_operation_differentiates_at_the_old_values(self):
        x = leaf(2, 3)
        y = x * 1
        y.multiply_(y).backward()
        assert x.grad.tolist() == [4, 6]

    def test_set_value_is_not_counted(self):
        x = leaf()
        y = x * x
        x.set_value(tensor(5, 6))
        y.backward()
        assert (x.inplace_version, x.grad.tolist()) == (0, [2, 4])

    def test_a_changed_gradient_that_a_higher_order_saved_is_refused(self):
        x = leaf()
        y = x * x
        dy, dx = paddle.grad(y.sin(), [y, x], create_graph=True)
        dy.scale_(100)
        with pytest.raises(RuntimeError, match="changed in place"):
            paddle.grad(dx, x)


PASS_THROUGH = {
    "add": lambda x, y: x + y,
    "scaled": lambda x, y: (x + y) * 1,
    "views": lambda x, y: x.reshape([2, 1]) + y[::-1, None],
    "concat": lambda x, y: paddle.concat([x, y]),
    "clone": lambda x, y: x.clone() + y.clone(),
    "sum": lambda x, y: (x + y).sum(),
}


class TestAliasing:
    @pytest.mark.parametrize("function", PASS_THROUGH.values(), ids=PASS_THROUGH)
    @pytest.mark.parametrize("use_grad", [False, True])
    def test_gradients_share_nothing_with_each_other_or_the_seed(self, function, use_grad):
        x, y = leaf(), leaf()
        out = function(x, y)
        seed = paddle.ones_like(out)
        if use_grad:
            dx, dy = paddle.grad(out, [x, y], seed)
        else:
            out.backward(seed)
            dx, dy = x.grad, y.grad
        dx.scale_(3)
        dy.scale_(5)
        assert listed([dx, dy]) == [[3, 3], [5, 5]]
        assert (seed.numpy() == 1).all()

    def test_accumulating_and_clearing_spare_the_seed(self):
        x, seed = leaf(), tensor(3, 4)
        x.backward(seed)
        held = x.grad
        x.backward(held)
        assert held.tolist() == [6, 8]
        x.clear_grad()
        assert listed([held, seed]) == [[0, 0], [3, 4]]

    def test_an_assigned_gradient_is_copied(self):
        x, given = leaf(), tensor(1, 1)
        x.grad = given
        (x * 2).backward()
        assert listed([x.grad, given]) == [[3, 3], [1, 1]]


@pytest.mark.parametrize("set_to_zero", [True, False])
@pytest.mark.parametrize("owner", ["tensor", "layer", "optimizer"])
def test_clearing_leaves_zeros_or_none(owner, set_to_zero):
    layer = paddle.nn.Linear(1, 2)
    optimizer = paddle.optimizer.SGD(parameters=layer.parameters())
    clear = {
        "tensor": layer.bias.clear_gradient,
        "layer": layer.clear_gradients,
        "optimizer": optimizer.clear_grad,
    }[owner]
    clear(set_to_zero)
    assert layer.bias.grad is None
    for _ in range(2):
        layer(paddle.ones([3, 1])).backward()
        assert layer.bias.grad.tolist() == [3, 3]
        clear(set_to_zero)
        assert listed([layer.bias.grad]) == [[0, 0] if set_to_zero else None]


def rows_of(table, *ids):
    return F.embedding(paddle.to_tensor(ids), table, sparse=True)


class TestSparse:
    @pytest.fixture
    def table(self):
        return paddle.ones([4, 2], "float64").requires_grad_()

    def test_rows_accumulate_over_uses_and_passes(self, table):
        (rows_of(table, 3, 1) * 2 + rows_of(table, 1, 1)).backward()
        rows_of(table, 0).backward()
        values, rows = table.gradient()
        assert table.grad.is_selected_rows()
        assert np.bincount(rows, values[:, 0]).tolist() == [1, 4, 0, 2]

    @pytest.mark.parametrize("use", [lambda t: t[0].sum(), lambda t: (t * t)[0].sum() / 2])
    def test_a_dense_use_makes_the_gradient_dense(self, table, use):
        (rows_of(table, 3, 3).sum() + use(table)).backward()
        rows_of(table, 1).backward()
        assert table.grad[:, 0].tolist() == [1, 1, 0, 2]

    def test_a_computed_table_passes_on_a_dense_gradient(self, table):
        rows_of(table * 3, 2, 2).backward()
        assert table.grad[:, 0].tolist() == [0, 0, 6, 0]

    def test_the_gradient_shares_nothing_with_the_ids_or_the_seed(self, table):
        ids, seed = paddle.to_tensor([2]), tensor(5, 6)[None]
        F.embedding(ids, table, sparse=True).backward(seed)
        ids.zero_()
        seed.zero_()
        assert listed(table.gradient()) == [[[5, 6]], [2]]


DEEP = """
import oarlock as paddle
x = paddle.ones([1]).requires_grad_()
def chain(step):
    y = x * 1
    for _ in range(100_000):
        y = step(y)
    return y
chain(lambda y: y[::-1])
y = chain(paddle.neg)
y.backward()
del y
print(x.grad.item())
"""


def test_deep_graphs_run_and_are_dropped():
    # In a process of its own, since an overflow of the C stack would end the whole run.
    done = subprocess.run([sys.executable, "-c", DEEP], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1.0\n", "")


@pytest.fixture
def without_gc():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("without_gc")
class TestLifetime:
    def test_saved_tensors_are_freed_during_backward(self):
        x, sizes = paddle.ones([1000]).requires_grad_(), []
        for _ in range(20):  # What is remembered of these calls takes memory too.
            x.sin().sin().backward(x.detach())
        y = x * 1
        y.register_hook(lambda _: sizes.append(tracemalloc.get_traced_memory()[0]))
        tracemalloc.start()
        try:
            for _ in range(200):
                y = y.sin()
            before = tracemalloc.get_traced_memory()[0]
            y.backward()
        finally:
            tracemalloc.stop()
        assert before - sizes[0] > 190 * 4000

    @pytest.mark.parametrize(
        "finish",
        [
            lambda y, x: None,
            lambda y, x: y.backward(),
            lambda y, x: y.backward(retain_graph=True),
            lambda y, x: paddle.grad(y, x, create_graph=True)[0].backward(),
        ],
    )
    def test_a_graph_has_no_cycles(self, finish):
        def step():
            x = leaf()
            y = F.softmax(F.silu(x.exp())).clone()
            y.retain_grads()
            y.register_hook(abs)
            view = y[:1]
            view.multiply_(x[1:])
            finish((y * view).tanh(), x)
            return x.grad

        step()  # Kernels are compiled on first use.
        gc.collect()
        step()
        assert gc.collect() == 0


def test_a_square_has_a_third_derivative_of_zero():
    x = paddle.to_tensor([3.0], stop_gradient=False)
    y, derivatives = x**2, []
    for _ in range(3):
        (y,) = paddle.grad(y, x, create_graph=True)
        derivatives.append(y.item())
    assert derivatives == [6, 2, 0]


def test_the_result_of_attention_may_change_in_place():
    x = paddle.ones([1, 3, 1, 2])
    x.stop_gradient = False
    paddle.nn.functional.scaled_dot_product_attention(x, x, x).scale_(2).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 2, rtol=1e-6)
