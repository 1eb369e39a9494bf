"""Threads, fork, Ctrl-C, memory and recompilation."""

import concurrent.futures
import logging
import os
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
from harness import POSIX, RUNNABLE, is_wine

import oarlock as paddle
from oarlock._backends.cpu import kernel
from oarlock._backends.cpu.backend import CpuBackend
from oarlock._backends.cpu.buffers import Allocation, Buffer
from oarlock._backends.cpu.codegen.targets import TARGETS
from oarlock._backends.cpu.runtime import allocator
from oarlock._core.state import using

nn = paddle.nn


def command(script):
    return [sys.executable, "-c", "import oarlock as paddle\n" + textwrap.dedent(script)]


def run(script, **env):
    environment = os.environ | {"OARLOCK_NUM_THREADS": "3"} | env
    return subprocess.run(
        command(script), env=environment, capture_output=True, text=True, timeout=100
    )


@pytest.fixture
def thread_count():
    before = paddle.get_num_threads()
    yield paddle.set_num_threads
    paddle.set_num_threads(before)


def trained_weights():
    paddle.seed(3)
    model = nn.Sequential(
        nn.Conv2D(3, 24, 3),
        nn.BatchNorm2D(24),
        nn.ReLU(),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(24 * 18 * 18, 5),
    )
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    for _ in range(3):
        model(paddle.randn([16, 3, 20, 20])).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    return b"".join(parameter.numpy().tobytes() for parameter in model.parameters())


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_seed_and_a_thread_count_give_the_same_bits(thread_count, count):
    thread_count(count)
    assert paddle.get_num_threads() == count
    assert trained_weights() == trained_weights()


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (10**6, ValueError), (1.5, TypeError)]
)
def test_a_bad_thread_count_is_refused(count, error):
    with pytest.raises(error):
        paddle.set_num_threads(count)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_take_part_then_sleep_and_wake():
    done = run(
        """
        import os, pathlib, time
        x = paddle.ones([700, 700])
        def workers_time():
            tasks = [task for task in os.listdir("/proc/self/task") if int(task) != os.getpid()]
            stats = (pathlib.Path("/proc/self/task", task, "stat").read_text() for task in tasks)
            return sum(int(stat.rpartition(")")[2].split()[11]) for stat in stats)
        for _ in range(2):
            start = workers_time()
            while workers_time() < start + 5:
                x @ x
            time.sleep(0.3)
            start = workers_time()
            time.sleep(0.3)
            assert workers_time() <= start + 1
    """,
        OPENBLAS_NUM_THREADS="1",
    )
    assert done.returncode == 0, done.stderr


def test_python_threads_train_side_by_side(thread_count):
    thread_count(3)

    def gradient(size):
        x = paddle.to_tensor(np.sin(np.arange(size * 200.0, dtype="float32")).reshape(size, 200))
        x.stop_gradient = False
        for _ in range(20):
            nn.functional.gelu(x @ x.T).mean().backward()
        return x.grad.numpy().tobytes()

    sizes = [150, 151, 90, 150] * 3
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gradient, sizes)) == list(map(gradient, sizes))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_amid_kernels_and_compilation_computes(tmp_path):
    done = run(
        """
        import os, threading
        x = paddle.ones([300, 300])
        x @ x
        def churn():
            for function in (paddle.exp, paddle.tanh, paddle.erf, paddle.log) * 50:
                function(x @ x)
        thread = threading.Thread(target=churn)
        thread.start()
        for _ in range(6):
            if (child := os.fork()) == 0:
                os._exit(int((x @ x - 1).numpy().min() != 299))
            assert os.waitpid(child, 0)[1] == 0
        thread.join()
    """,
        OARLOCK_CACHE_DIR=str(tmp_path),
    )
    assert done.returncode == 0, done.stderr


@POSIX
def test_ctrl_c_interrupts_and_leaves_everything_working():
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        paddle.set_num_threads(3)
        x = paddle.ones([200, 200])
        for _ in range(10):
            try:
                print("ready", flush=True)
                while True:
                    (x @ x).sum()
            except KeyboardInterrupt:
                assert (x @ x).numpy().min() == 200
    """
    with subprocess.Popen(command(script), stdout=subprocess.PIPE, text=True) as process:
        try:
            for round in range(10):
                assert process.stdout.readline() == "ready\n"
                time.sleep(0.011 * round)
                process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_new_sizes_compile_nothing():
    convolution, lstm = nn.Conv2D(3, 8, 3, padding=1), nn.LSTM(8, 8)

    def step(size):
        features = nn.functional.relu(convolution(paddle.ones([size // 3, 3, size, size + 1])))
        scores = lstm(features.mean(2).transpose([0, 2, 1]))[0]
        nn.functional.log_softmax(scores, 1).mean().backward()

    for size in (6, 20, 45):
        step(size)
    compiled = len(kernel.NAMES)
    for size in range(7, 45):
        step(size)
    assert len(kernel.NAMES) == compiled


def test_plans_are_bounded(monkeypatch):
    monkeypatch.setattr(sys.modules[CpuBackend.__module__], "_MAX_PLAN_BYTES", 100_000)
    with using(backend := CpuBackend()):
        for size in range(1, 200):
            assert float(paddle.ones([size]).sum()) == size
    assert len(backend._plans) < 30


def test_large_plans_do_not_evict_each_other(monkeypatch):
    monkeypatch.setattr(sys.modules[CpuBackend.__module__], "_MAX_PLAN_BYTES", 100_000)
    layer, wave = nn.Conv1D(4, 4, 9, groups=4), paddle.ones([1, 4, 2000])
    with using(backend := CpuBackend()):
        layer(wave).sum().backward()
        layer.clear_gradients(set_to_zero=False)
        plans = backend._plans.copy()
        layer(wave).sum().backward()
    assert backend._plans == plans


def test_memory_is_used_again_but_never_while_a_view_lives():
    x = paddle.ones([123_456])
    address = x._array().ctypes.data
    assert address % 64 == 0
    view = np.from_dlpack(x[5:10])
    del x
    others = [paddle.zeros([123_456]) for _ in range(3)]
    assert view.tolist() == [1] * 5
    del others, view
    assert paddle.zeros([123_456])._array().ctypes.data == address


def test_idle_memory_is_given_back():
    for size in np.geomspace(1e6, 2e7, 40):
        paddle.ones([int(size)])
    pool = allocator._pool
    assert pool.held <= pool.peak * 1.5 + 2**26


@pytest.mark.parametrize("shape", [[10**7, 10**7], [2**62, 4], [10**10] * 3])
def test_an_impossible_allocation_is_a_memory_error(shape):
    with pytest.raises(MemoryError):
        paddle.ones(shape)
    with pytest.raises(MemoryError):
        paddle.rand(shape)


@pytest.mark.skipif(is_wine(), reason="Wine 8 ends a process that asks for terabytes")
def test_an_impossible_result_is_a_memory_error():
    column = paddle.ones([3_000_000, 1])
    for operation in (lambda: column + column.T, lambda: column @ column.T):
        with pytest.raises(MemoryError):
            operation()


def test_a_bad_index_changes_nothing():
    table = paddle.ones([4, 3])
    with pytest.raises(IndexError, match="index 4 is out of range"):
        table[paddle.to_tensor([0, 4])] = 0.0
    assert table.numpy().all()


def test_a_plan_cannot_view_memory_outside_its_buffer():
    buffer = Buffer(Allocation(1, 0, 0, 11), paddle.float32, (3, 4), (4, 1))
    assert buffer.narrow(0, 2, 3, -1).offset == 8
    for escape in (lambda: buffer.narrow(0, 1, 3), lambda: buffer.item(-1)):
        with pytest.raises(RuntimeError, match="out of bounds"):
            escape()


def test_a_fallback_on_numpy_is_logged(caplog):
    with caplog.at_level(logging.DEBUG, "oarlock.cpu"):
        paddle.ones([3, 1, 4, 1, 5]).lgamma()
    assert "lgamma runs on NumPy" in caplog.text


@pytest.mark.parametrize("target", [*RUNNABLE, "numpy"])
def test_the_target_can_be_chosen(target):
    script = "print(paddle._backends.cpu.describe()['CPU target'], float(paddle.ones([9]).sum()))"
    words = run(script, OARLOCK_TARGET=target).stdout.split()
    assert (words[0], words[-1]) == (target, "9.0")


@pytest.mark.parametrize("target", ["sparc", *(name for name in TARGETS if name not in RUNNABLE)])
def test_a_target_that_cannot_run_is_refused(target):
    assert "this machine runs only" in run("paddle.ones([1])", OARLOCK_TARGET=target).stderr


@pytest.mark.parametrize(
    "obstacle",
    [
        "sys.modules['llvmlite'] = None",
        "platform.machine = lambda: 'riscv64'",
        "mock.patch('llvmlite.binding.JITLibraryBuilder.link', side_effect=OSError).start()",
    ],
)
def test_without_generated_code_numpy_takes_over_with_one_warning(obstacle):
    script = f"""
import platform, sys
from unittest import mock
import paddle
{obstacle}
x = paddle.ones([2, 2])
print(paddle.jit.to_static(lambda x: x @ x)(x + 1).sum().item())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("computes with NumPy")) == ("32.0\n", 1), done.stderr
