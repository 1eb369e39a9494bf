"""A signal at any moment of a step leaves the run whole."""

import contextlib
import functools
import inspect
import io
import signal
import sys
import threading
import weakref
from unittest import mock

import numpy as np
import pytest
from converted import assert_same, count, events, tensor

import oarlock as paddle
from oarlock._compiler.deferring import Segments
from oarlock._core.signals import held
from oarlock._primitives.composite import Formula
from oarlock.device.cuda.graphs import CUDAGraph

nn = paddle.nn
POINTS = 12  # Of each step, at which a signal comes.
MODES = {"eager": None, "deferred": False, "traced": True}


class Run:
    def __init__(self, mode, kind=paddle.optimizer.Adam, scaled=False):
        paddle.seed(0)
        self.model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        self.optimizer = kind(0.05, parameters=self.model.parameters())
        self.scaler = paddle.amp.GradScaler(scaled)
        self.x = tensor([8, 4], grad=False)
        if MODES[mode] is not None:
            self.step = paddle.jit.to_static(self.step, full_graph=MODES[mode])

    def step(self, x):
        self.scaler.scale(self.model(x).square().mean()).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.clear_grad()

    def train(self, steps):
        for _ in range(steps):
            self.step(self.x)
        return self.state()

    def state(self):
        file = io.BytesIO()
        paddle.save([self.model.state_dict(), self.optimizer.state_dict()], file)
        file.seek(0)
        return [list(part.values()) for part in paddle.load(file, return_numpy=True)]


@contextlib.contextmanager
def signal_at(moment, handler):
    """Handle SIGINT, as Python would, when that many functions have begun or ended."""
    moments = []

    def count_and_handle(frame, event, _):
        if event in ("call", "return") and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            moments.append(event)
            if len(moments) == moment:
                signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    previous = signal.signal(signal.SIGINT, handler)
    sys.setprofile(count_and_handle)
    try:
        yield moments
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, previous)


def seeded_moments(mode, earlier, how_many):
    Run(mode).train(earlier + 1)  # From here on, nothing is done for the first time.
    run = Run(mode)
    run.train(earlier)
    with signal_at(0, signal.SIG_IGN) as moments:
        run.step(run.x)
    return np.random.default_rng(earlier).integers(1, len(moments), how_many)


def is_among(state, states):
    def equal(a, b):
        return all(len(x) == len(y) and all(map(close, x, y)) for x, y in zip(a, b))

    close = functools.partial(np.allclose, atol=1e-5)
    return any(equal(state, each) for each in states)


@pytest.mark.parametrize("earlier", [0, 3])
@pytest.mark.parametrize("mode", MODES)
def test_a_handler_saves_a_whole_step_and_changes_nothing(mode, earlier):
    states = [Run("eager").train(steps) for steps in (earlier, earlier + 1, earlier + 3)]
    saved = []
    for moment in seeded_moments(mode, earlier, POINTS):
        run = Run(mode)
        run.train(earlier)
        with signal_at(moment, lambda *_, run=run: saved.append(run.state())):
            run.step(run.x)
        assert_same(run.train(2), states[2])
    assert len(saved) > POINTS // 2
    assert all(is_among(state, states[:2]) for state in saved)


@pytest.mark.parametrize("earlier", [0, 3])
@pytest.mark.parametrize("mode", ["deferred", "traced"])
def test_training_goes_on_after_ctrl_c(mode, earlier):
    states = [Run("eager").train(earlier + steps) for steps in range(4)]
    interrupts = 0
    for moment in seeded_moments(mode, earlier, POINTS):
        run = Run(mode)
        run.train(earlier)
        try:
            with signal_at(moment, signal.default_int_handler):
                run.step(run.x)
        except KeyboardInterrupt:
            interrupts += 1
        run.optimizer.clear_grad()
        assert paddle.is_grad_enabled()
        assert is_among(run.state(), states[:2]), moment
        assert is_among(run.train(2), states[2:]), moment
    assert interrupts > POINTS // 2


def test_handlers_wait_and_are_put_back():
    heard = []

    def handler(number, frame):
        heard.append(number)

    previous = signal.signal(signal.SIGINT, handler)
    try:
        with held:
            with held:
                signal.raise_signal(signal.SIGINT)
            assert not heard
            with held.lifted():
                signal.raise_signal(signal.SIGINT)
                assert len(heard) == 2
            signal.raise_signal(signal.SIGINT)
        assert heard == [signal.SIGINT] * 3
        assert signal.getsignal(signal.SIGINT) is handler
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_step_runs_in_another_thread():
    run = Run("deferred")
    thread = threading.Thread(target=run.train, args=[2])
    thread.start()
    thread.join()
    assert_same(run.state(), Run("eager").train(2))


def test_tensors_get_their_values_though_compiling_fails(monkeypatch):
    run = Run("deferred")
    run.train(1)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Segments, "executable", mock.Mock(side_effect=MemoryError))
        run.step(run.x)
    assert_same(run.train(1), Run("eager").train(3))


KINDS = ["Adam", "AdamW", "Momentum", "NAdam", "Lamb", "RMSProp", "ASGD", "Rprop"]


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_freezing_and_unfreezing_under_a_traced_step(kind, scaled):
    runs = [Run(mode, getattr(paddle.optimizer, kind), scaled) for mode in ("traced", "eager")]
    for frozen in [True, False, True, False]:
        for run in runs:
            run.model[0].weight.stop_gradient = frozen
        assert_same(*(run.train(3) for run in runs), 1e-4)
    assert not events(runs[0].step, "fallback")


def test_a_step_is_replayed_again_after_a_state_is_loaded():
    run = Run("traced")
    run.train(3)
    run.optimizer.set_state_dict(run.optimizer.state_dict())
    assert_same(run.train(3), Run("eager").train(6))
    assert (count(run.step, "compilations"), events(run.step, "fallback")) == (2, [])


def test_a_first_step_is_not_captured_into_a_graph():
    run, graph = Run("eager"), CUDAGraph()
    graph.capture_begin()
    with pytest.raises(RuntimeError, match="run one step beforehand"):
        run.step(run.x)
    graph.reset()
    run.optimizer.clear_grad(set_to_zero=False)
    assert_same(run.train(2), Run("eager").train(2))


def test_a_handler_that_raises_is_put_back_by_the_next_block():
    for moment in range(1, 24):
        with contextlib.suppress(KeyboardInterrupt), signal_at(moment, signal.default_int_handler):
            with contextlib.suppress(KeyboardInterrupt), held:
                pass
            sys.setprofile(None)
            with held:
                pass
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, moment
        assert not held.depth and not held.waiting


def test_a_waiting_handler_keeps_no_tensor_alive():
    def work():
        x = tensor([3])
        signal.raise_signal(signal.SIGINT)
        return weakref.ref(x)

    with signal_at(0, lambda *_: None), held:
        assert work()() is None


def test_a_handler_saves_once_a_device_is_open():
    pytest.importorskip("jax")
    paddle.ones([1]).to("xla:cpu")
    test_a_handler_saves_a_whole_step_and_changes_nothing("eager", 3)


def test_a_handler_waits_for_an_export(tmp_path):
    class Signalling(nn.Linear):
        def forward(self, x):
            signal.raise_signal(signal.SIGINT)
            return super().forward(x)

    layer, modes = Signalling(4, 2), []
    with signal_at(0, lambda *_: modes.append(layer.training)):
        paddle.jit.save(layer, tmp_path / "model", [paddle.static.InputSpec([None, 4])])
    assert modes and all(modes)


def test_a_handler_can_use_tensors_while_a_formula_becomes_a_kernel():
    x, sent, seen = paddle.to_tensor([1.0, 2.0]), [], []

    def double(value):
        sent.append(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        return value + value

    previous = signal.signal(signal.SIGINT, lambda *_: seen.append((x * 3).tolist()))
    try:
        assert Formula("interrupted", double)(x).tolist() == [2, 4]
    finally:
        signal.signal(signal.SIGINT, previous)
    assert sent and seen == [[3, 6]] * len(sent)
