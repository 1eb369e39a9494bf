"""What language, recommendation and science toolkits use beyond the documented API."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oarlock as paddle
from oarlock import amp, base, geometric, nn, pir
from oarlock import distributed as dist
from oarlock.distributed.fleet.recompute.recompute import (
    check_recompute_necessary,
    switch_rng_state_tracker,
)
from oarlock.distributed.fleet.utils import hybrid_parallel_util, mix_precision_utils, timer_helper

T = paddle.to_tensor

IMPORTS = """
import paddle, pip, setuptools
from paddle.amp.auto_cast import amp_global_state
from paddle.distributed.checkpoint.metadata import Metadata
from paddle.distributed.fleet.layers.mpu.random import get_rng_state_tracker
from paddle.distributed.fleet.meta_parallel.parallel_layers import random
from paddle.distributed.fleet.recompute.recompute import recompute
from paddle.distributed.fleet.recompute import recompute as same
from paddle.incubate.multiprocessing import Queue
from paddle.incubate.nn.layer.fused_dropout_add import FusedDropoutAdd
assert recompute is same and random.get_rng_state_tracker is get_rng_state_tracker
assert not paddle.distributed.parallel.parallel_helper._is_parallel_ctx_initialized()
with paddle.static.amp.fp16_guard(), paddle.framework._no_check_dy2st_diff():
    assert paddle.ones([1]).exp().dtype == paddle.float32
"""


def test_imports(tmp_path):
    (tmp_path / "pip.py").touch()  # Its name alone upsets setuptools.
    subprocess.run([sys.executable, "-c", IMPORTS], cwd=tmp_path, check=True, timeout=120)


def test_unified_code_is_not_rewritten():
    @paddle.jit.marker.unified
    class Marked(nn.Layer):
        def forward(self, x):
            seen.append(sys._getframe().f_code is Marked.forward.__code__)
            return x + 1

    @paddle.jit.marker.unified(for_ast=False)
    def unmarked(x):
        seen.append(sys._getframe().f_code is unmarked.__code__)
        return x * 2

    seen, layer = [], Marked()
    assert paddle.jit.to_static(lambda x: unmarked(layer(x)), full_graph=True)(T(1.0)) == 4
    assert seen[:2] == [True, False]


def test_placements_only_describe():
    shard = dist.Shard(1)
    assert shard == dist.Shard(1) != dist.Replicate() and isinstance(shard, dist.Placement)
    assert (shard.is_shard(), shard.is_shard(0), shard.is_replicated()) == (True, False, False)
    with pytest.raises(NotImplementedError, match="automatic parallelism"):
        dist.shard_tensor(T(1.0), None, [shard])


def test_an_optimizer_hook_gets_a_block():
    class Checked(paddle.optimizer.SGD):
        def _append_optimize_op(self, block, pair):
            seen.append((isinstance(block, pir.Block), isinstance(weight, pir.Value)))

    seen, weight = [], base.framework.EagerParamBase.from_tensor(T([1.0]), name="w")
    optimizer = Checked(0.1, [{"params": [weight]}])
    weight.sum().backward()
    optimizer.step()
    assert seen == [(True, False)]
    assert [x.name for x in hybrid_parallel_util.obtain_optimizer_parameters_list(optimizer)] == [
        "w"
    ]


def test_timers(monkeypatch, capsys):
    monkeypatch.setattr(timer_helper, "_shared", [])
    monkeypatch.setattr(timer_helper, "_now", iter(range(99)).__next__)
    with pytest.raises(AssertionError, match="set_timers"):
        timer_helper.get_timers()
    timer_helper.set_timers()
    timer = timer_helper.get_timers()("step")
    timer.start()
    assert timer.elapsed() == 1
    timer.stop()
    with pytest.raises(RuntimeError, match="not running"):
        timer.stop()
    timer_helper.get_timers().log(["step"], 4)
    assert (capsys.readouterr().out, timer.elapsed()) == ("time (ms) | step: 250.00\n", 0)


def test_streams_can_be_put_back(caplog):
    def draws():
        with tracker.rng_state("a"):
            named = paddle.rand([]).item()
        return named, paddle.rand([]).item()

    tracker = paddle.distributed.fleet.meta_parallel.get_rng_state_tracker()
    try:
        tracker.add("a", 5)
        with pytest.raises(ValueError, match="seed 5"):
            tracker.add("b", 5)
        states = paddle.get_rng_state(), tracker.get_states_tracker()
        first = draws()
        with switch_rng_state_tracker(*states):
            assert draws() == first
        assert set(draws()).isdisjoint(first)
    finally:
        tracker.reset()
    check_recompute_necessary([T(1.0)])
    assert "no input needs a gradient" in caplog.text


def test_the_tracer_follows_the_modes():
    tracer, level = paddle.framework._dygraph_tracer(), base.core.AmpLevel
    assert (tracer._amp_level, tracer._amp_dtype, tracer._has_grad) == (level.O0, "float32", True)
    with amp.auto_cast(True, ["exp"], level="O2", dtype="bfloat16"), paddle.no_grad():
        assert (tracer._amp_level, tracer._has_grad) == (level.O2, False)
        assert (tracer._amp_dtype, tracer._get_amp_op_list()) == ("bfloat16", ({"exp"}, set()))


def test_bfloat16_training_has_float32_losses_and_gradients():
    net = amp.decorate(nn.Linear(2, 3), level="O2", dtype="bfloat16")
    wrapped = mix_precision_utils.MixPrecisionLayer(net, "bfloat16")
    with amp.auto_cast(level="O2", dtype="bfloat16"):
        loss = nn.functional.cross_entropy(wrapped(paddle.ones([1, 2])), T([0]))
    loss.backward()
    assert loss.dtype == net.weight.grad.dtype == paddle.float32
    assert list(wrapped.state_dict()) == ["weight", "bias"]


def test_the_scaler_tells_of_a_skipped_step():
    net, scaler = nn.Linear(1, 1), amp.GradScaler()
    optimizer = paddle.optimizer.SGD(0.1, net.parameters())
    for value in (np.inf, 1.0):
        scaler.scale(net(T([value])).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        assert bool(scaler._cache_found_inf) == (value > 1)


def test_messages_along_edges():
    x, edges = T([[1.0, 2], [3, 4], [5, 6]]), (T([0, 1, 2]), T([1, 1, 0]))
    assert geometric.send_u_recv(x, *edges, "mean").tolist() == [[5, 6], [2, 3], [0, 0]]
    scaled = geometric.send_ue_recv(x, T([10.0, 1, 2]), *edges, "mul", "max", 2)
    assert scaled.tolist() == [[10, 12], [10, 20]]
    assert geometric.send_uv(x, x, *edges, "sub").tolist() == [[-2, -2], [0, 0], [4, 4]]
    with pytest.raises(ValueError, match="a row for each edge"):
        geometric.send_ue_recv(x, T([1.0]), *edges)


def test_small_functions():
    assert_allclose(paddle.audio.functional.get_window("hann", 4).numpy(False), [0, 0.5, 1, 0.5])
    longest = paddle.incubate.nn.functional.blha_get_max_len(T([1, 3, 9]), T([2, 0, 9]), T([0, 0]))
    assert [x.tolist() for x in longest] == [[3], [2]]


@pytest.mark.parametrize(
    ("name", "shape"), [("conv1d", [2, 1, 1]), ("conv1d_transpose", [1, 2, 1])]
)
def test_one_bias_serves_every_channel(name, shape):
    bias = T([5.0], stop_gradient=False)
    result = getattr(nn.functional, name)(paddle.ones([1, 1, 1]), paddle.ones(shape), bias)
    assert (result.tolist(), paddle.grad(result, bias)[0].tolist()) == ([[[6], [6]]], [2])


def test_counting_has_a_gradient_of_zero():
    x = T([0, -2, np.inf, np.nan], stop_gradient=False)
    count = paddle.linalg.norm(x, 0, 0)
    assert (count.item(), paddle.grad(count, x)[0].tolist()[:3]) == (3, [0, 0, 0])


@pytest.mark.parametrize("padding", [1, "SAME"])
def test_a_subclass_convolves_with_its_settings(padding):
    layer, x = paddle.nn.Conv2D(2, 4, 3, 2, padding, groups=2), paddle.rand([1, 2, 6, 6])
    names = """stride updated_padding padding_algorithm dilation groups data_format channel_dim
        op_type use_cudnn"""
    settings = [getattr(layer, f"_{name}") for name in names.split()]
    found = paddle.nn.functional.conv._conv_nd(x, layer.weight, layer.bias, *settings)
    assert found.tolist() == layer(x).tolist()


def test_readers_compose():
    reader, numbers = paddle.reader, lambda: iter(range(7))
    doubled = reader.cache(reader.xmap_readers(lambda n: 2 * n, numbers, 2, 3))
    assert list(reader.map_readers(int.__sub__, doubled, numbers)()) == [*range(7)]
    assert list(reader.firstn(reader.chain(numbers, doubled), 9)()) == [*range(7), 0, 2]
    assert sorted([*reader.shuffle(numbers, 4)()][:4]) == [0, 1, 2, 3]


def test_a_float_tensor_gives_a_size_if_it_is_whole():
    assert paddle.ones(T([2.0, 3.0])).shape == paddle.eye(T(2.0), T([3.0])).shape == [2, 3]
    with pytest.raises(TypeError, match="expected an integer"):
        paddle.eye(T(2.5))


def test_a_dtype_without_a_kernel_is_a_runtime_error():
    with pytest.raises(RuntimeError, match="rand: the dtype"):
        paddle.rand([2], "int32")


def test_a_reshape_transform_counts_the_elements_of_an_event():
    x = paddle.arange(6.0).reshape([1, 2, 3])
    assert paddle.distribution.ReshapeTransform((2, 3), (3, 2)).inverse(x).tolist() == x.tolist()
