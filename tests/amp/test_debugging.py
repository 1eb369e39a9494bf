"""Finding the first NaN or infinity."""

import contextlib
import re

import pytest

import oarlock as paddle
from oarlock.amp import debugging
from oarlock.amp.debugging import DebugMode

F = paddle.nn.functional


@contextlib.contextmanager
def checking(**options):
    debugging.enable_tensor_checker(debugging.TensorCheckerConfig(True, **options))
    try:
        yield
    finally:
        debugging.disable_tensor_checker()


def values():
    return paddle.to_tensor([0.0, 1.0], stop_gradient=False)


@pytest.mark.parametrize("full_graph", [None, False, True])
def test_the_first_culprit_is_named(full_graph):
    def function(x):
        return paddle.tanh(paddle.log(x - 0.5)) * 2

    if full_graph is not None:
        function = paddle.jit.to_static(function, full_graph=full_graph)
    for _ in range(3):
        function(values())
    with checking(), pytest.raises(RuntimeError, match=r"log \(.*test_debugging.py, line \d+\)"):
        function(values())
    assert paddle.isnan(function(values())).tolist() == [True, False]


def test_a_culprit_in_the_backward_pass():
    with checking():
        loss = paddle.sqrt(values()).sum()
        with pytest.raises(RuntimeError, match="in the gradient of sqrt"):
            loss.backward()


def test_an_overflow_of_float16():
    x = paddle.full([2, 2], 300.0)
    with checking(), paddle.amp.auto_cast(), pytest.raises(RuntimeError, match="matmul, in linear"):
        F.linear(x, x)


def test_a_mask_of_infinities_is_no_fault():
    with checking():
        assert F.softmax(values() + paddle.to_tensor([0, -paddle.inf])).tolist() == [1, 0]


def test_lists_and_the_log(tmp_path):
    with checking(debug_mode=DebugMode.CHECK_NAN_INF, output_dir=tmp_path, skipped_op_list=["log"]):
        paddle.log(values()), 1 / values()
    (line,) = (tmp_path / "worker.log").read_text().splitlines()
    assert re.match(r"divide .* 0 NaN, 1 infinite", line)
    with checking(checked_op_list=["elementwise_div"]):
        paddle.log(values())
        with pytest.raises(RuntimeError):
            1 / values()


def test_only_the_chosen_steps_are_checked(capsys):
    config = debugging.TensorCheckerConfig(True, DebugMode.CHECK_NAN_INF, debug_step=[2, 3])
    for step in (1, 2, 3):
        debugging.enable_tensor_checker(config)
        paddle.log(values())
        debugging.disable_tensor_checker()
        assert bool(capsys.readouterr().out) == (step == 2)


def test_check_numerics(capsys):
    x = paddle.to_tensor([0.0, 1e5, -1.0])
    counts, extremes = debugging.check_numerics(x, "op", "x", DebugMode.CHECK_ALL_FOR_OVERFLOW)
    assert (counts.tolist(), extremes.tolist()) == ([0, 0, 1], [1e5, -1, 33333])
    assert "op (x) gave float32[3]" in capsys.readouterr().out
    with pytest.raises(RuntimeError, match="1 NaN"):
        debugging.check_numerics(x / x, "op", "x")


def test_check_layer_numerics():
    class Inverse(paddle.nn.Layer):
        @debugging.check_layer_numerics
        def forward(self, x):
            return 1 / x

    assert Inverse()(values() + 1).tolist() == [1, 0.5]
    with pytest.raises(RuntimeError, match=r"Inverse \(output 0\)"):
        Inverse()(values())


def test_operator_statistics(capsys):
    x = paddle.ones([2, 2])
    with debugging.collect_operator_stats():
        with paddle.amp.auto_cast(dtype="bfloat16"):
            x @ x @ x
        x @ x
    assert re.search(r"^matmul +0 +2 +1 +0$", capsys.readouterr().out, re.MULTILINE)
