"""Eager segments, compiled steps and replay on a device."""

import concurrent.futures
import signal
import sys

import numpy as np
import pytest
import random_programs

import oarlock as paddle
from oarlock._backends.xla import accelerator, piecewise
from oarlock.device.cuda.cuda_graphed_layer import CUDAGraphedLayer
from oarlock.device.cuda.graphs import CUDAGraph

nn, F = paddle.nn, paddle.nn.functional


def compilations(subject=None):
    heading = paddle.jit.explain(subject or paddle.get_device()).splitlines()[0]
    return int(heading.split()[-2])


@pytest.mark.parametrize("reads", [True, False])
def test_a_steady_loop_stops_compiling_and_updates_in_place(reads):
    model = nn.Sequential(nn.Linear(20, 30), nn.Dropout(0.1), nn.Linear(30, 3))
    rate = paddle.optimizer.lr.ExponentialDecay(0.01, 0.9)
    optimizer = paddle.optimizer.Adam(rate, parameters=model.parameters())
    samples, labels, counts = paddle.randn([200, 20]), paddle.arange(200) % 3, []
    for step in range(12):  # The slice, the factor, the rate and the mask all change.
        batch = slice(8 * step, 8 * step + 8)
        loss = F.cross_entropy(model(samples[batch]), labels[batch]) * (1 + step)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        rate.step()
        assert not reads or float(loss) > 0
        counts.append(compilations())
    assert counts[3] == counts[-1]
    weight = model[0].weight._data
    earlier = weight.buffer
    paddle.device.synchronize()
    assert weight.host is None and (reads or earlier.is_deleted())


def test_a_loop_that_never_reads_is_cut_into_equal_segments(monkeypatch):
    monkeypatch.setattr(accelerator, "_LONG", 10)
    x, before = paddle.zeros([3]), compilations()
    for _ in range(200):
        x = (x + 2).abs() - 1
    assert x.tolist() == [200] * 3 and compilations() - before <= 4


def test_a_write_may_read_what_it_overwrites():
    values = np.arange(24.0).reshape(3, 2, 4)
    x, expected = paddle.to_tensor(values).sin(), np.sin(values)
    x[:, :, :2] = x.flatten()[:12].reshape([3, 2, 2])
    expected[:, :, :2] = expected.flatten()[:12].reshape(3, 2, 2)
    np.testing.assert_allclose(x.numpy(), expected, 1e-12)


def test_a_donated_buffer_never_writes_into_memory_that_another_tensor_has(device):
    source = paddle.full([1 << 17], 3, "int32", device="cpu") + 0
    first = source.to(device)
    first.tolist()  # Now the host has its values, and the copy may start from those.
    second = paddle.to_tensor(first.cpu()), paddle.to_tensor(source), first.cpu().to(device)
    for x in (first, second[0]):
        x.add_(x)
    assert [int(x.max()) for x in (source, first, *second)] == [3, 6, 6, 3, 3]


def test_a_small_part_of_a_large_tensor_is_read_by_itself():
    x = paddle.arange(1 << 18, dtype="float32").reshape([512, 512]) * 2
    assert x[3, 5:7].tolist() == [3082, 3084] and x._data.whole.host is None


def test_an_eager_error_comes_from_its_call_and_loses_nothing():
    table = paddle.arange(6.0) * 2
    with pytest.raises(IndexError, match="10 is out of range"):
        table[table.max().astype("int64")]
    assert table.tolist() == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_compiled_step_refuses_a_bad_id_and_changes_nothing(sparse):
    table = nn.Embedding(5, 3, sparse=sparse)
    optimizer = paddle.optimizer.Adam(0.1, parameters=table.parameters(), lazy_mode=sparse)

    @paddle.jit.to_static(full_graph=True)
    def step(ids):
        table(ids).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad(False)

    for _ in range(3):
        step(paddle.to_tensor([1, 1, 3]))
    state = [table.weight, *optimizer.state_dict().values()]
    before = [each.numpy() for each in state]
    for ids in ([1, 7, -9], [1, 1, 3], [8, 1, 3]):  # No step waits to find out.
        step(paddle.to_tensor(ids))
    with pytest.raises(IndexError, match="id 7 is out of range for a size of 5"):
        table.weight.numpy()
    np.testing.assert_equal([each.numpy() for each in state], before)
    step(paddle.to_tensor([1, 1, 3]))
    assert (table.weight.numpy() != before[0]).any()
    assert "one XLA program" in paddle.jit.explain(step)


@pytest.mark.parametrize("compiles_update", [False, True])
def test_a_bad_label_in_a_compiled_loss_never_reaches_the_optimizer(compiles_update):
    model, x = nn.Linear(30, 20), paddle.randn([2, 30])
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())
    loss = paddle.jit.to_static(lambda y: F.cross_entropy(model(x), y), full_graph=True)
    update = paddle.jit.to_static(lambda: optimizer.step(), full_graph=True)

    def step(label):
        loss(paddle.to_tensor([0, label])).backward()
        try:
            (update if compiles_update else optimizer.step)()
        finally:
            optimizer.clear_grad()
        return [each.numpy() for each in (*model.parameters(), *optimizer.state_dict().values())]

    before = [step(1) for _ in range(4)][-1]
    with pytest.raises(IndexError, match="label 20 is out of range"):
        step(20)
    np.testing.assert_equal([each.numpy() for each in model.parameters()], before[:2])
    assert (step(1)[0] != before[0]).any()


def test_a_bad_label_outlasts_the_capture_of_other_code():
    loss = paddle.jit.to_static(lambda x, y: F.cross_entropy(x, y), full_graph=True)
    other = paddle.jit.to_static(lambda x: x * float(paddle.ones([]) / 2))
    x = paddle.ones([1, 3])
    for label in (0, 0, 0, 3):
        loss(x, paddle.to_tensor([label]))
    with pytest.raises(IndexError, match="label 3"):
        for _ in range(3):
            other(x)
        paddle.device.synchronize()


@pytest.mark.slow
def test_changing_sizes_stop_compiling_and_one_that_stays_is_compiled():
    def train(lengths, counts):
        paddle.seed(0)
        model = nn.Sequential(nn.Embedding(9, 20), nn.Linear(20, 20), nn.LayerNorm(20))
        optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
        for length in lengths:
            ids = paddle.arange(2 * length).reshape([2, length]) % 9
            scores = model(ids).transpose([1, 0, 2])[1:]
            scores[0] *= 2
            loss = F.cross_entropy(scores.flatten(0, 1), ids[:, 1:].flatten())
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            assert float(loss) > 0
            counts.append(compilations(device))
        return model[1].weight.numpy()

    device, lengths, counts = paddle.get_device(), [*range(3, 15), *[20] * 8], []
    found = train(lengths, counts)
    assert counts[5] == counts[12] == counts[-1] - 1
    with paddle.device.device_guard("cpu"):
        np.testing.assert_allclose(found, train(lengths, []), 1e-3, 1e-5)


def test_a_call_that_is_much_work_gets_a_program_of_its_own(monkeypatch):
    monkeypatch.setattr(piecewise, "_FREE_VARIANTS", 0)
    monkeypatch.setattr(piecewise, "_FLOPS", 5000)
    values, before = np.arange(600.0).reshape(20, 30), compilations()
    x = paddle.to_tensor(values)
    for rows in (3, 4):
        result = (x.T @ x)[:rows] + 1
        np.testing.assert_allclose(result.numpy(), (values.T @ values)[:rows] + 1)
    assert compilations() == before + 1


def test_explain_shows_what_goes_through_the_host(device):
    function = paddle.jit.to_static(lambda x: paddle.linalg.svdvals(x * 2) + 1, full_graph=True)
    for _ in range(3):
        result = function(paddle.eye(2))
    assert (result.tolist(), str(result.place)) == ([3, 3], f"Place({device})")
    assert "svdvals outside XLA" in paddle.jit.explain(function)
    assert "on the host: svdvals" in paddle.jit.explain(device)
    assert paddle.masked_select(result, result > 0).shape == [2]


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.conv = nn.Embedding(9, 4, sparse=True), nn.Conv1D(5, 5, 3, padding=1)
        self.head = nn.Linear(4, 3)

    def forward(self, ids):
        return self.head(self.conv(self.table(ids)).mean(1))


@pytest.mark.parametrize(("dtype", "full_graph"), [("float16", True), ("bfloat16", False)])
def test_amp_and_sparse_gradients_train_as_on_the_cpu(dtype, full_graph, device):
    def train():
        paddle.seed(0)
        model, ids = Tagger(), paddle.arange(20).reshape([4, 5]) % 7
        optimizer = paddle.optimizer.SGD(0.5, parameters=model.parameters())
        scaler = paddle.amp.GradScaler(dtype == "float16", 2.0**19, decr_every_n_nan_or_inf=1)

        @paddle.jit.to_static(full_graph=full_graph)
        def step():
            with paddle.amp.auto_cast(dtype=dtype):
                scores = model(ids)
            scaler.scale(F.cross_entropy(scores.astype("float32"), ids[:, 0] % 3)).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad(False)
            return scores.dtype

        assert {step() for _ in range(6)} == {getattr(paddle, dtype)}
        return [each.numpy() for each in model.parameters()], scaler.state_dict().get(
            "scale", 2**19
        )

    found, scale = train()
    with paddle.device.device_guard("cpu"):
        expected, expected_scale = train()
    assert scale == expected_scale and (scale < 2**19) == (dtype == "float16")
    for ours, theirs in zip(found, expected):
        np.testing.assert_allclose(ours, theirs, 0, 0.03)


def test_a_graphed_layer_replays_one_executable_for_each_pass():
    layer = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 2))
    graphed, x, seen = CUDAGraphedLayer(layer, 1), paddle.randn([3, 4]), []
    for _ in range(4):
        y = graphed(x)
        y.square().sum().backward()
        seen.append([y.numpy(), layer[0].weight.grad.numpy()])
        layer.clear_gradients(False)
    assert compilations(graphed) == 2
    for eager, replayed, again in zip(seen[0], seen[2], seen[3]):
        np.testing.assert_allclose(replayed, eager, 1e-5, 1e-6)
        np.testing.assert_array_equal(replayed, again)


def test_a_cuda_graph_fills_the_same_tensors_again():
    x, graph = paddle.ones([3]), CUDAGraph()
    graph.capture_begin()
    y = x * 2
    x.add_(paddle.ones([]))
    graph.capture_end()
    graph.replay()
    graph.replay()
    assert (x.tolist(), y.tolist(), y.place) == ([3] * 3, [4] * 3, x.place)


def test_threads_share_a_device():
    def count(start):
        total = paddle.full([4], start)
        for _ in range(5):
            total += 1
        return total.tolist()

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, range(3))) == [[start + 5] * 4 for start in range(3)]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 9))])
def test_every_way_to_run_a_program_agrees_with_the_cpu(seed):
    assert random_programs.check(seed)["recorded compilations"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x, bad: paddle.gather(x, bad), IndexError),
        (lambda x, bad: paddle.scatter(x, bad, x[:1]), IndexError),
        (lambda x, bad: F.embedding(bad, x), (IndexError, ValueError)),
        (lambda x, bad: bad // (bad - 9), (ZeroDivisionError, ValueError)),
    ],
    ids=["gather", "scatter", "embedding", "divide"],
)
def test_a_bad_value_is_raised_by_the_call_that_is_given_it(call, error):
    x, bad = paddle.ones([3, 2]) * 2, paddle.to_tensor([9])
    with pytest.raises(error):
        call(x, bad)
    assert x.sum().item() == 12


def test_a_write_through_a_diagonal_reaches_its_matrix():
    values = np.arange(72.0).reshape(4, 2, 3, 3)
    x = paddle.to_tensor(values) + 0
    x.diagonal(0, 2, 3).multiply_(paddle.to_tensor(np.array([2.0, 3, 4])))
    np.testing.assert_array_equal(x.numpy(), values * (1 + np.diag([1, 2, 3])))


def test_the_profiler_times_what_the_device_runs(capsys):
    x = paddle.ones([8, 8])
    with paddle.profiler.Profiler(on_trace_ready=lambda _: None) as recording:
        assert (x @ x).sum().item() == 512
    recording.summary()
    assert "XLA" in capsys.readouterr().out


def test_a_handler_can_use_tensors_in_the_middle_of_an_operation_on_the_host():
    loose, seen = paddle.to_tensor([1.0, 2.0]), []
    x = paddle.ones([2], device="cpu")

    def interrupt(frame, event, _):
        if event == "call" and frame.f_code.co_name in ("run", "update"):
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    previous = signal.signal(signal.SIGINT, lambda *_: seen.append(loose.reshape([2, 1]).tolist()))
    sys.setprofile(interrupt)
    try:
        x.add_(x * 2)
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, previous)
    assert x.tolist() == [3, 3] and seen[:1] == [[[1], [2]]]
