"""Data sets, samplers, and the loader with its worker processes."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from harness import POSIX
from running_jobs import environment

import oarlock as paddle
from oarlock import io
from oarlock.io import _pool

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class Computed(io.Dataset):
    def __init__(self, function, size=8):
        self.function, self.size = function, size

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.size


class Stream(io.IterableDataset):
    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(7) if info is None else range(info.id, 7, info.num_workers))


def listed(loader):
    return [batch.tolist() for batch in loader]


@pytest.fixture(autouse=True)
def no_process_is_left():
    yield
    assert not multiprocessing.active_children()


def test_combining_data_sets():
    tensors = io.TensorDataset([paddle.arange(3), paddle.ones([3, 2])])
    assert (len(tensors), [x.tolist() for x in tensors[2]]) == (3, [2, [1, 1]])
    joined = io.ConcatDataset([range(2), range(0), range(5, 8)])
    assert (list(joined), joined[-1]) == ([0, 1, 5, 6, 7], 7)
    assert list(io.Subset(joined, [4, 0])) == [7, 0]
    assert io.ComposeDataset([[(1, 2)], [3]])[0] == (1, 2, 3)
    assert list(io.ChainDataset([Stream(), Stream()])) == [*range(7)] * 2


def test_random_split_follows_the_seed():
    def split(lengths):
        paddle.seed(1)
        return [list(part) for part in io.random_split(range(10), lengths)]

    parts = split([0.33, 0.33, 0.34])
    assert parts == split([4, 3, 3])
    assert sorted(x for part in parts for x in part) == [*range(10)] and parts[0] != [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("sampler", "indices"),
    [
        (io.SequenceSampler("abc"), [0, 1, 2]),
        (io.RandomSampler(range(6)), [5, 2, 1, 3, 0, 4]),
        (io.RandomSampler(range(6), True, 4), [4, 5, 0, 3]),
        (io.SubsetRandomSampler([5, 5]), [5, 5]),
        (io.WeightedRandomSampler([0, 2, 0], 3), [1, 1, 1]),
        (io.BatchSampler(range(5), batch_size=2), [[0, 1], [2, 3], [4]]),
        (io.BatchSampler(sampler=[3, 1, 2], batch_size=2, drop_last=True), [[3, 1]]),
        (io.DistributedBatchSampler(range(9), 2, 2, 1), [[2, 3], [6, 7], [0]]),
    ],
)
def test_sampler(sampler, indices):
    np.random.seed(0)
    assert (list(sampler), len(sampler)) == (indices, len(indices))


def test_batch_reader():
    assert list(paddle.batch(lambda: range(5), 2)()) == [[0, 1], [2, 3], [4]]
    assert list(paddle.batch(lambda: range(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]


@pytest.mark.parametrize("workers", [0, 2])
def test_collation(workers):
    def sample(i):
        half = paddle.to_tensor([i], "bfloat16")
        return np.full(2, i, "float32"), {"i": i, "x": i / 2, "name": str(i)}, half

    loader = io.DataLoader(Computed(sample, 5), batch_size=2, num_workers=workers)
    _, (array, fields, half), last = loader()
    assert (len(loader), last[0].shape) == (3, [1, 2])
    assert (array.tolist(), array.dtype) == ([[2, 2], [3, 3]], paddle.float32)
    assert (fields["i"].dtype, fields["x"].dtype) == (paddle.int64, paddle.float64)
    assert (fields["name"], half.dtype, half.tolist()) == (["2", "3"], paddle.bfloat16, [[2], [3]])


@pytest.mark.parametrize("workers", [0, 2])
def test_own_collation_and_none(workers):
    data = Computed(lambda i: np.array([i]), 3)
    loader = io.DataLoader(data, batch_size=2, collate_fn=np.concatenate, num_workers=workers)
    assert listed(loader) == [[0, 1], [2]]
    assert listed(io.DataLoader(data, batch_size=None, num_workers=workers)) == [[0], [1], [2]]


def test_stream():
    assert listed(io.DataLoader(Stream(), batch_size=3)) == [[0, 1, 2], [3, 4, 5], [6]]
    loader = io.DataLoader(Stream(), batch_size=3, num_workers=2)
    assert listed(list(loader)) == [[0, 2, 4], [1, 3, 5], [6]]


def test_order_does_not_depend_on_the_workers():
    def epoch(workers):
        np.random.seed(0)
        data = Computed(lambda i: time.sleep(0.01 * (i % 3)) or i)
        return listed(io.DataLoader(data, shuffle=True, num_workers=workers))

    assert epoch(3) == epoch(0)


def test_messages_larger_than_a_pipe():
    loader = io.DataLoader(range(600_000), batch_size=100_000, collate_fn=np.array, num_workers=1)
    assert [int(batch.numpy()[-1]) for batch in loader] == [*range(99_999, 600_000, 100_000)]


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_draw_fresh_numbers_that_follow_the_seed(persistent):
    data = Computed(lambda i: np.array([np.random.rand(), random.random(), *paddle.rand([1])]), 2)

    def two_epochs():
        paddle.seed(3)
        loader = io.DataLoader(data, num_workers=2, persistent_workers=persistent)
        return listed(loader) + listed(loader)

    draws = two_epochs()
    assert draws == two_epochs()
    assert len(np.unique(draws)) == 12


def test_persistent_workers_start_once_and_survive_a_break():
    started = []
    data = Computed(lambda i: np.array([i, os.getpid(), *started]))
    loader = io.DataLoader(
        data, batch_size=None, num_workers=2, persistent_workers=True, worker_init_fn=started.append
    )
    first = listed(loader)
    assert next(iter(loader)).tolist() == first[0]
    assert listed(loader) == first
    assert [row[2:] for row in first] == [[0], [1]] * 4
    assert [(a.tolist()[0], b.tolist()[0]) for a, b in zip(loader, loader)][-1] == (7, 7)


def test_break_ends_the_workers():
    for _ in io.DataLoader(Computed(lambda i: time.sleep(30 * i) or i), num_workers=2):
        assert len(multiprocessing.active_children()) == 2
        break
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda: {}["absent"], KeyError, "(?s)worker 1 failed.\nTraceback.*absent"),
        (lambda: b"\xff".decode(), RuntimeError, "UnicodeDecodeError"),
        (lambda: next(iter(())), RuntimeError, "StopIteration"),
        (lambda: None, TypeError, "not NoneType"),
        (lambda: os._exit(3), RuntimeError, "exited with code 3"),
        pytest.param(lambda: os.kill(os.getpid(), 9), RuntimeError, "signal 9", marks=POSIX),
    ],
)
def test_fault_in_a_worker(fault, error, message):
    data = Computed(lambda i: fault() if i == 1 else i)
    with pytest.raises(error, match=message):
        listed(io.DataLoader(data, num_workers=2))


def outcomes(epoch, count):
    """What each of `count` calls of `next` gives: a batch, or the type of its exception."""
    found = []
    for _ in range(count):
        try:
            found.append(next(epoch).tolist())
        except BaseException as error:
            found.append(type(error))
    return found


def fail(error):
    raise error


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_the_epoch_goes_on_after_a_bad_batch(options):
    faults = {1: OSError, 4: StopIteration, 9: OSError}
    data = Computed(lambda i: fail(faults[i]) if i in faults else i, 10)

    def collate(samples):
        return fail(KeyError) if samples == [6] else np.array(samples)

    loader = io.DataLoader(data, collate_fn=collate, **options)
    expected = [[0], OSError, [2], [3], RuntimeError, [5], KeyError, [7], [8], OSError]
    for _ in range(2):
        assert outcomes(iter(loader), 12) == [*expected, StopIteration, StopIteration]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_stream_outlives_its_collation_but_not_its_own_error(options):
    class Damaged(io.IterableDataset):
        def __iter__(self):
            return (fail(OSError) if i == 3 else i for i in range(9))

    def collate(samples):
        return fail(KeyError) if samples == [1] else np.array(samples)

    loader = io.DataLoader(io.ChainDataset([Damaged(), Stream()]), collate_fn=collate, **options)
    for _ in range(2):
        epoch = iter(loader)
        assert outcomes(epoch, 6) == [[0], KeyError, [2], OSError, RuntimeError, RuntimeError]
    with pytest.raises(RuntimeError, match="cut short by OSError"):
        next(epoch)


def interrupt(process):
    os.kill(process, signal.SIGINT)
    time.sleep(30)


@pytest.mark.parametrize(
    ("fault", "workers", "error"),
    [
        (lambda parent: os._exit(3), 1, RuntimeError),
        (lambda parent: signal.raise_signal(signal.SIGINT), 0, KeyboardInterrupt),
        pytest.param(interrupt, 1, KeyboardInterrupt, marks=POSIX),
    ],
)
def test_an_epoch_that_cannot_go_on_keeps_raising(fault, workers, error, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    parent, waiting = os.getpid(), multiprocessing.Event()
    data = Computed(lambda i: waiting.wait() and (time.sleep(0.1) or fault(parent)))
    epoch = iter(io.DataLoader(data, num_workers=workers))
    waiting.set()
    assert outcomes(epoch, 3) == [error, RuntimeError, RuntimeError]


def test_faults_in_worker_init_fn_and_in_a_sampler_keep_raising():
    epoch = iter(io.DataLoader(Stream(), num_workers=1, worker_init_fn=lambda i: 1 / i))
    with pytest.raises(ZeroDivisionError, match="worker 0"):
        next(epoch)
    assert outcomes(epoch, 2) == [RuntimeError] * 2
    epoch = iter(io.DataLoader(range(4), batch_sampler=([1 // i] for i in (1, 0, 1))))
    assert outcomes(epoch, 4) == [[1], ZeroDivisionError, RuntimeError, RuntimeError]


def test_a_late_batch_comes_after_the_time_out():
    ready = multiprocessing.Event()
    data = Computed(lambda i: ready.wait() and i, 2)
    epoch = iter(io.DataLoader(data, num_workers=1, timeout=0.05))
    with pytest.raises(TimeoutError, match=r"no batch in 0\.05 seconds"):
        next(epoch)
    ready.set()
    found = [each for each in outcomes(epoch, 400) if each is not TimeoutError]
    assert found[:3] == [[0], [1], StopIteration]


def test_a_stalled_worker_is_not_kept_for_the_next_epoch():
    data = Computed(lambda i: time.sleep(30))
    loader = io.DataLoader(data, num_workers=1, timeout=0.01, persistent_workers=True)
    assert outcomes(iter(loader), 2) == [TimeoutError] * 2
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("ending", [pytest.param("Ctrl-C", marks=POSIX), "kill"])
def test_workers_end_with_their_parent(ending):
    script = """if True:
        import signal, time, oarlock
        signal.signal(signal.SIGINT, signal.default_int_handler)
        collate = lambda samples: time.sleep(60 * (samples[0] > 1))
        for i, _ in enumerate(oarlock.io.DataLoader(range(9), collate_fn=collate, num_workers=2)):
            if i:
                print("ready", flush=True)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": environment()}
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True, **pipes) as run:
        assert run.stdout.readline().strip() == b"ready"
        run.kill() if ending == "kill" else os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate(timeout=20)  # It returns once no worker holds the pipe.
    assert output.count(b"Traceback") == (ending == "Ctrl-C")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: io.DataLoader(range(3), batch_size=0), "positive integer"),
        (lambda: io.DataLoader(range(3), num_workers=-1), "negative"),
        (lambda: io.DataLoader(range(3), batch_sampler=[[0]], shuffle=True), "decides"),
        (lambda: io.DataLoader(Stream(), shuffle=True), "IterableDataset"),
        (lambda: io.DataLoader(range(3), places="npu"), "not available"),
        (lambda: len(io.DataLoader(Stream())), "no length"),
        (lambda: list(io.DataLoader(Computed(np.ones), batch_size=2)), r"\[0\] and \[1\]"),
        (lambda: io.TensorDataset([paddle.ones([2]), paddle.ones([3])]), "one length"),
        (lambda: io.random_split(range(5), [2, 2]), "sum to 5"),
        (lambda: list(io.WeightedRandomSampler([1, 0], 2, False)), "at least 2"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


UNGUARDED = """
import collections, multiprocessing, os, paddle, settings
from oarlock.io import _pool
_pool._FORKS = False
print("begun")
settings.factor = 10
paddle.set_default_dtype("float64")
Sample = collections.namedtuple("Sample", "value process")
shift = multiprocessing.get_context("spawn").Value("i", 0)

class Data(paddle.io.Dataset):
    def __getitem__(self, i):
        assert paddle.ones([]).dtype == paddle.float64
        return Sample(settings.scaled(i) + shift.value, os.getpid())

    def __len__(self):
        return 4

loader = paddle.io.DataLoader(Data(), num_workers=2, collate_fn=lambda samples: samples[0])
for shift.value in (0, 1):
    batches = list(loader)
    assert len({os.getpid(), *(int(batch[1]) for batch in batches)}) == 3
    print([int(batch[0]) for batch in batches])
"""
SETTINGS = """
factor, UNSET = 1, object()
def scaled(i, by=UNSET):
    return i * (factor if by is UNSET else by)
"""


def test_without_fork_a_script_needs_no_guard_and_keeps_its_settings(tmp_path):
    (tmp_path / "train.py").write_text(UNGUARDED)
    (tmp_path / "settings.py").write_text(SETTINGS)
    command = [sys.executable, "-W", "error", tmp_path / "train.py"]
    output = subprocess.check_output(command, env=environment(), text=True, timeout=120)
    assert output.splitlines() == ["begun", "[0, 10, 20, 30]", "[1, 11, 21, 31]"]


class Unreadable:
    def __reduce__(self):
        return int, ("one",)


@pytest.mark.parametrize("member", [threading.Lock(), Unreadable()], ids=["packing", "unpacking"])
def test_without_fork_data_that_cannot_be_sent_is_loaded_here(member, monkeypatch):
    monkeypatch.setattr(_pool, "_FORKS", False)
    loader = io.DataLoader(range(3), collate_fn=lambda x: member and np.array(x), num_workers=2)
    with pytest.warns(UserWarning, match="loaded in this process"):
        assert listed(loader) == [[0], [1], [2]]
    assert listed(loader) == [[0], [1], [2]]


def test_a_batch_sampler_joins_the_batches_of_accumulated_steps():
    plain = paddle.io.BatchSampler(range(5), batch_size=2)
    shared = paddle.io.DistributedBatchSampler(range(10), 2, num_replicas=2, rank=1)
    plain._acc_steps = shared._acc_steps = 2
    assert (list(plain), len(plain)) == ([[0, 1, 2, 3], [4]], 2)
    assert (list(shared), len(shared)) == ([[2, 3, 6, 7], [9]], 2)
