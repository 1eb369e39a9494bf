import json

import pytest

import oarlock as paddle
from oarlock import profiler

nn = paddle.nn


def rows_of(text):
    """By name: the calls, and the last two columns, GFLOP/s and GB/s."""
    split = (line.rsplit(None, 8) for line in text.splitlines() if "%" in line and line[0] != " ")
    return {name: (int(calls), *rest[-2:]) for name, calls, *rest in split}


@pytest.mark.parametrize("full_graph", [None, False, True])
def test_kernels_are_timed_counted_and_given_to_their_layers(full_graph, tmp_path, capsys):
    model = nn.Sequential(nn.Conv2D(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(36, 5))
    optimizer, x = paddle.optimizer.SGD(parameters=model.parameters()), paddle.randn([8, 2, 5, 5])

    def step():
        loss = model(x).cumsum(1).sum()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    step = step if full_graph is None else paddle.jit.to_static(step, full_graph=full_graph)
    ready = profiler.export_chrome_tracing(tmp_path, "worker")
    with profiler.Profiler(scheduler=(4, 6), on_trace_ready=ready) as recording:
        for _ in range(8):
            with profiler.RecordEvent("training"):
                step()
            recording.step()
    (path,) = tmp_path.glob("worker*.json")
    events = json.loads(path.read_text())["traceEvents"]
    assert [e["name"] for e in events if e["cat"] == "ProfileStep"] == [
        "ProfileStep#4",
        "ProfileStep#5",
    ]
    work = [span.work for span in recording._kernels]
    for layer, name, flops, count in [(0, "conv", 2 * 288 * 18, 4), (3, "matmul", 2 * 40 * 36, 6)]:
        own = [each for each in work if each.name.startswith(name)]
        assert [each.layer for each in own] == [model[layer].full_name()] * count
        assert all(flops <= each.flops <= 1.2 * flops for each in own)
    assert sum(e["args"].get("layer") == model[0].full_name() for e in events) >= 4
    recording.summary(time_unit="us")
    rows = rows_of(capsys.readouterr().out)
    assert rows["training"] == (2, "-", "-") and rows["cumsum"][0] in (2, 4)  # One may be folded.
    assert float(rows[model[3].full_name()][2]) >= 0


def test_a_timed_graph_gives_the_same_results_and_errors():
    function = paddle.jit.to_static(lambda x, i: (x * 2)[i].exp() + 1, full_graph=True)
    x, index = paddle.randn([5]), paddle.to_tensor([4, 0])
    expected = [function(x, index).tolist() for _ in range(3)][-1]
    with profiler.Profiler(on_trace_ready=lambda _: None):
        assert function(x, index).tolist() == expected
        with pytest.raises(IndexError, match="9 is out of range"):
            function(x, index + 5)


def test_the_schedule_and_the_timer_follow_paddle():
    schedule = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)
    assert [schedule(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]
    handed = []
    for timer_only in (False, True):
        with profiler.Profiler(
            scheduler=schedule,
            on_trace_ready=lambda p: handed.append(p.step_num),
            timer_only=timer_only,
        ) as timer:
            for _ in range(11):
                timer.step(num_samples=4)
    assert handed == [4, 8]
    assert timer.step_info("images").endswith(" images/s") and not timer.step_info()


def test_what_is_not_built_is_refused():
    with pytest.raises(NotImplementedError, match="profile_memory"):
        profiler.Profiler(profile_memory=True)
    with pytest.raises(NotImplementedError, match="MemoryView"):
        profiler.Profiler().summary(views=profiler.SummaryView.MemoryView)
    with profiler.Profiler(on_trace_ready=id), pytest.raises(RuntimeError, match="another"):
        profiler.Profiler().start()


def test_operators_and_the_steps_of_a_backward_pass_are_timed_once_each(capsys):
    x, labels = paddle.randn([4, 3]), paddle.zeros([4], "int64")
    linear = nn.Linear(3, 3)
    with profiler.Profiler(on_trace_ready=id) as recording:
        nn.functional.cross_entropy(linear(x).exp(), labels).backward()
    x.sin()
    recording.summary(views=profiler.SummaryView.OperatorView)
    calls = {name: row[0] for name, row in rows_of(capsys.readouterr().out).items()}
    assert [calls.get(name) for name in ("linear", "exp", "exp_grad", "cross_entropy")] == [1] * 4
    assert calls.keys().isdisjoint({"backward", "matmul", "sin"})
