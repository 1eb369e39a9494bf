"""What eager mode remembers, which is recalls, templates and backward passes, changes no result."""

import gc
import sys
import threading
import weakref
from unittest import mock

import numpy as np
import pytest
import random_eager
from exported_calls import CASES, RANDOM, arrays_of, inputs_of
from harness import plain_backend
from primitive_table import IDS, TABLE

import oarlock as paddle
from oarlock._backends.cpu import recalls, templates
from oarlock._backends.cpu.backend import CpuBackend
from oarlock._compiler import tapes
from oarlock._core.primitive import Primitive
from oarlock._core.state import using
from oarlock._core.tensor import wrap

F = paddle.nn.functional


@pytest.fixture
def host():
    with using(backend := CpuBackend()), mock.patch.object(recalls, "SIGHTINGS", 1):
        yield backend


def tracked(*shape):
    return paddle.arange(1.0, np.prod(shape) + 1).reshape(shape).clone().requires_grad_()


def same_bits(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        zeros = (np.extract(np.equal(x, 0), x) for x in (ours, theirs))
        assert next(zeros).tobytes() == next(zeros).tobytes()  # Their signs.


def test_random_programs_give_the_same_bits():
    found = [random_eager.check(seed, compiles=seed % 12 == 0) for seed in range(60)]
    assert sum(each["compiled backward passes"] for each in found) >= 2


def test_zeros_keep_their_signs_when_a_split_is_planned_for_open_sizes(host):
    signs = []
    for rows in range(4, 10):
        x = tracked(rows, 6)
        (slope,) = paddle.grad((paddle.concat(x.split(2, 1)[::-1], 1) * -0.0).sum(), x)
        signs.append(np.signbit(slope.numpy()[0]).tolist())
    assert signs == signs[:1] * 6


def _results_and_gradients(function, turn):
    paddle.seed(turn)
    arrays = [np.flip(x).copy() if turn % 2 else x for x in inputs_of(function, (3, 4))]
    inputs = [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in arrays]
    results = function(*(x * 1 for x in inputs))
    seen = arrays_of(results)
    if isinstance(results, paddle.Tensor) and not results.stop_gradient:
        results.backward()
    return seen + [x.grad.numpy() for x in inputs if x.grad is not None]


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", [*CASES, *RANDOM])
def test_a_recalled_operator_reads_its_new_values_and_draws_anew(name, host):
    function = {**CASES, **RANDOM}[name]
    actual = [_results_and_gradients(function, turn) for turn in range(2)]
    with using(plain_backend()):
        same_bits(actual[1], _results_and_gradients(function, 1))


@pytest.mark.sampled(8)
@pytest.mark.parametrize("row", TABLE, ids=IDS)
def test_a_template_computes_what_a_plan_for_known_sizes_does(row, host):
    for size in (5, 6, 7, 9, 18):
        arrays, settings = row.build(size)
        arrays = [x.astype("float32") if x.dtype == "float64" else x for x in arrays]
        actual = arrays_of(row.primitive(*map(wrap, arrays), **settings))
        with using(plain_backend()):
            same_bits(actual, arrays_of(row.primitive(*map(wrap, arrays), **settings)))


def test_sizes_that_keep_changing_are_not_planned_again(host):
    layer = paddle.nn.Linear(8, 8)
    with mock.patch.object(templates, "binder", wraps=templates.binder) as bind:
        for rows in range(33, 37):
            float(F.relu(layer(paddle.to_tensor(np.ones((rows, 8), "float32")))).sum())
    assert bind.called
    with mock.patch.object(host, "_program", side_effect=AssertionError):
        F.relu(layer(paddle.to_tensor(np.ones((39, 8), "float32"))))


class TestRecalls:
    def test_they_run_no_primitive_in_python(self, host):
        x, layer = tracked(2, 4), paddle.nn.Linear(4, 3)

        def forward():
            return F.log_softmax(layer(x * x)[:, 1:].clip(0)).mean(-1)

        forward()
        with mock.patch.object(Primitive, "__call__", side_effect=AssertionError):
            assert forward().shape == [2]

    @pytest.mark.parametrize(
        ("first", "second"),
        [(0.0, -0.0), (1, 1.5), (True, 1), (2, 2**70 * 1.0), ([1, 2], [1, 3])],
    )
    def test_numbers_are_told_apart(self, host, first, second):
        x = paddle.to_tensor([1, 2])
        x * first
        with using(plain_backend()):
            expected = (x * second).numpy()
        assert (x * second).numpy().tobytes() == expected.tobytes()

    def test_the_values_of_a_numpy_operand_are_read_each_time(self, host):
        x, array = paddle.arange(3.0), np.zeros(2, "int64")
        for position in range(3):
            array[:] = position
            assert x[array].tolist() == (x[:2] * 0 + array.astype("f")).tolist() == [position] * 2

    def test_one_tensor_twice_is_not_taken_for_two(self, host):
        x, y = tracked(3), tracked(3) + 1
        assert (x * x).tolist() == [1, 4, 9]
        assert (x * (y.detach().requires_grad_())).tolist() == [2, 6, 12]

    def test_the_default_dtype_and_the_mode_count(self, host):
        x = tracked(2)
        assert paddle.ones([2]).dtype == paddle.float32
        assert not x.exp().stop_gradient
        paddle.set_default_dtype("float64")
        try:
            assert paddle.ones([2]).dtype == paddle.float64
        finally:
            paddle.set_default_dtype("float32")
        with paddle.no_grad():
            assert x.exp().stop_gradient

    def test_results_share_no_memory(self, host):
        for _ in range(3):
            zero = paddle.zeros([])
            assert float(zero) == 0
            zero.add_(paddle.ones([]))

    def test_a_view_follows_writes_to_its_base(self, host):
        for _ in range(3):
            x = tracked(2, 2)
            base = x * 1
            row = base[0]
            base[0, 1] = 5 * x[1, 1]
            (row * row).sum().backward()
            assert x.grad.tolist() == [[2, 0], [0, 200]]

    def test_what_they_save_is_protected(self, host):
        for _ in range(3):
            x = tracked(2)
            square = x * x
            x.set_value(np.zeros(2, "float32"))
            square.backward()
            assert x.grad.tolist() == [2, 4]
        y = x.exp()
        y.backward(retain_graph=True)
        y.add_(x)
        with pytest.raises(RuntimeError, match="changed in place"):
            y.backward()

    def test_a_bad_index_is_still_an_error(self, host):
        x = tracked(3)
        assert x[paddle.to_tensor([2])].tolist() == [3]
        with pytest.raises(IndexError, match=r"indexing shape \[3\].* 3 is out of range"):
            x[paddle.to_tensor([3])]

    def test_they_leak_nothing(self, host):
        x = tracked(4, 4)

        def step():
            hidden = (x * 2.0).tanh()
            hidden.register_hook(lambda grad, cycle=hidden: None)
            (hidden[1:] ** 2).sum().backward()
            return weakref.ref(hidden._data)

        def held():
            gc.collect()
            return (
                sys.getrefcount(x._data),
                sys.getrefcount(x._storage),
                len(x._storage.claims or ()),
            )

        for _ in range(5):
            step()
        before, blocks = held(), sys.getallocatedblocks()
        references = [step() for _ in range(300)][-1:]
        assert held() == before
        assert references[0]() is None
        assert sys.getallocatedblocks() < blocks + 200

    def test_threads_share_them(self, host):
        weight, totals = tracked(64, 64), {}

        def work(number):
            with using(host):
                x = paddle.full([64, 64], float(number))
                totals[number] = {float((x @ weight)[0, 0]) for _ in range(200)}

        threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert totals == {number: {number * float(weight[:, 0].sum())} for number in range(4)}


class TestCompiledBackward:
    def steps(self, count, hook=None):
        paddle.seed(0)
        table, layer = paddle.nn.Embedding(9, 8, sparse=True), paddle.nn.Linear(8, 8)
        for turn in range(count):
            hidden = layer(table(paddle.to_tensor([turn % 9, 3])))
            if hook and turn == count - 1:
                hidden.register_hook(hook)
            F.gelu(layer(hidden)).sum().backward()
        return [x.grad.numpy() for x in (layer.weight, layer.bias, table.weight)]

    def test_a_tape_that_repeats_is_compiled(self, host):
        actual = self.steps(6)
        assert [bool(each.executable) for each in tapes._by_host[host].compiled.values()] == [True]
        with using(plain_backend()):
            same_bits(actual, self.steps(6))

    def test_a_late_hook_is_called(self, host):
        heard = []
        self.steps(6, heard.append)
        assert len(heard) == 1
