"""Placing and moving tensors, and what a user can ask about a device."""

import copy
import pickle
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest

import oarlock as paddle
from oarlock._backends import cpu, router
from oarlock._core import devices, gpus
from oarlock._core.devices import manager
from oarlock._core.state import using
from oarlock._core.tensor import wrap

nn = paddle.nn
CPU = paddle.CPUPlace()
MAKERS = {
    "to_tensor": lambda: paddle.to_tensor([1, 2]),
    "Tensor": lambda: paddle.Tensor(np.ones(2)),
    "ones": lambda: paddle.ones([2]),
    "arange": lambda: paddle.arange(2),
    "linspace": lambda: paddle.linspace(0, 1, 2),
    "logspace": lambda: paddle.logspace(0, 1, 2),
    "eye": lambda: paddle.eye(2),
    "randn": lambda: paddle.randn([2]),
    "normal": lambda: paddle.normal(shape=[2]),
    "randint": lambda: paddle.randint(5, shape=[2]),
    "parameter": lambda: nn.Linear(2, 2).weight,
    "statistics": lambda: nn.BatchNorm1D(2)._mean,
    "unpickled": lambda: pickle.loads(pickle.dumps(paddle.ones([2], device="cpu"))),
    "batch": lambda: next(iter(paddle.io.DataLoader([np.ones(2)]))),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_new_tensor_stays_on_the_device_that_was_current(make, device):
    there = make()
    paddle.set_device("cpu")
    here = make()
    assert (str(there.place), here.place) == (f"Place({device})", CPU)
    with pytest.raises(ValueError, match=f"add: .* one device, .* cpu and {device}.* with .to"):
        here + there


def test_operations_follow_their_operands_whatever_is_current(device):
    def work(x):
        scores = nn.functional.dropout(x, 0.5).tril() + paddle.zeros_like(x) + x.new_ones(3)
        scores[[0, 1]] = np.ones(3)
        spread = paddle.distribution.Normal(x, 1.0).sample() + paddle.linalg.matrix_power(x, 0)
        return [scores, spread, x.argsort(), paddle.randn_like(x), paddle.eye(3, device=x.place)]

    there, here = paddle.ones([3, 3]), paddle.ones([3, 3], device="cpu")
    for current in (device, "cpu"):
        paddle.set_device(current)
        for x in (there, here):
            assert {each.place for each in work(x)} == {x.place}
    assert (there * paddle.to_tensor(2.0, place="cpu")).place == there.place


def test_a_move_copies_and_carries_the_gradient_back(device):
    x = paddle.to_tensor([1.0, 2.0], place="cpu", stop_gradient=False)
    moved = x.to(device)
    assert moved.to(device) is moved and x.cpu() is x and x.to(moved).place == moved.place
    (moved * moved).cpu().sum().backward()
    assert (x.grad.place, x.grad.tolist()) == (CPU, [2, 4])
    source = paddle.ones([400], device="cpu")
    moved = source.to(device)
    source.zero_()
    back = moved.cpu()
    moved.scale_(2)
    assert (back.tolist(), moved.tolist()) == ([1] * 400, [2] * 400)


@pytest.mark.parametrize("full_graph", [None, False, True])
def test_a_moved_layer_trains_as_on_the_cpu(full_graph, device):
    paddle.set_device("cpu")
    first = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.Dropout(0.2), nn.Linear(8, 3))
    models, x, y = [first, copy.deepcopy(first).to(device)], paddle.randn([6, 4]), paddle.arange(6)
    for model, place in zip(models, ["cpu", device]):
        optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())

        def step(x, y, model=model, optimizer=optimizer, place=place):
            nn.functional.cross_entropy(model(x.to(place)), y % 3).backward()
            optimizer.step()
            optimizer.clear_grad()

        step = step if full_graph is None else paddle.jit.to_static(step, full_graph=full_graph)
        paddle.seed(0)
        for _ in range(4):
            step(x, y.to(place))
    for ours, theirs in zip(models[1].parameters(), first.parameters()):
        assert str(ours.place) == f"Place({device})"
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-4, 1e-5)


def test_files_cross_between_devices(device, tmp_path):
    model, x = nn.Sequential(nn.Linear(30, 20), nn.Tanh()), paddle.randn([2, 30])
    expected, path = model(x).numpy(), str(tmp_path / "model")
    paddle.save(model.state_dict(), path + ".pdparams")
    with paddle.device.device_guard("cpu"):
        twin = nn.Sequential(nn.Linear(30, 20), nn.Tanh())
    twin.set_state_dict(paddle.load(path + ".pdparams"))
    paddle.jit.save(model, path, [paddle.static.InputSpec([None, 30])])
    config = paddle.inference.Config(path + ".json", path + ".pdiparams")
    results = [twin(x.cpu()), model(x), paddle.jit.load(path)(x)]
    results += paddle.inference.create_predictor(config).run([x])
    config.enable_custom_device(device.partition(":")[0])
    results += paddle.inference.create_predictor(config).run([x])
    for result in results:
        np.testing.assert_allclose(result.numpy(), expected, 1e-5, 1e-6)


def test_wide_types_stay_wide_and_jax_keeps_its_settings():
    assert (paddle.ones([70_000], "int64") * 2**40).sum().item() == 70_000 * 2**40
    assert (paddle.ones([], "float64") + 1e-12).item() == 1 + 1e-12
    assert jax.numpy.arange(2).dtype == np.int32 and not jax.config.jax_enable_x64


def test_memory_statistics():
    device = paddle.device
    before = device.memory_allocated()
    device.reset_max_memory_allocated()
    x = paddle.ones([1 << 18])
    assert device.memory_allocated() == before + (1 << 20) <= device.memory_reserved()
    del x
    assert device.memory_allocated() == before <= device.max_memory_allocated() - (1 << 20)
    device.reset_max_memory_allocated()
    assert device.max_memory_allocated() == before
    assert device.device_count() >= 1 and device.get_device_properties().name


def test_a_guard_holds_for_its_own_thread_and_block(device):
    seen = []
    with paddle.device.device_guard("cpu"):
        thread = threading.Thread(target=lambda: seen.append(paddle.get_device()))
        thread.start()
        thread.join()
        seen.append(paddle.get_device())
    assert [*seen, paddle.get_device()] == [device, "cpu", device]


def test_a_loader_honours_places_or_says_why_not(device):
    assert next(iter(paddle.io.DataLoader([np.ones(2)], places=[CPU, "cpu"]))).place == CPU
    with pytest.raises(ValueError, match="'npu' is not available"):
        paddle.io.DataLoader([np.ones(2)], places="npu")
    with pytest.raises(ValueError, match="places has several"):
        paddle.io.DataLoader([np.ones(2)], places=[CPU, device])


def test_workers_keep_to_the_host(device):
    class Squares(paddle.io.Dataset):
        def __init__(self, offset):
            self.offset = offset

        def __getitem__(self, index):
            return paddle.to_tensor([index]) ** 2 + self.offset * 1

        def __len__(self):
            return 4

    (batch,) = paddle.io.DataLoader(Squares(1), batch_size=4, num_workers=1)
    assert (str(batch.place), batch.tolist()) == (f"Place({device})", [[1], [2], [5], [10]])
    with pytest.raises(RuntimeError, match="forked process"):
        list(paddle.io.DataLoader(Squares(paddle.ones([1], "int64")), num_workers=1))


@pytest.mark.parametrize(
    ("name", "advice"),
    [("tpu:99", r"jax\[tpu\]|has tpu"), ("gpu:99", r"\.\[gpu\]|has gpu"), ("npu", "xla:cpu")],
)
def test_a_missing_device_says_what_it_needs(name, advice, device):
    with pytest.raises(ValueError, match=f"set_device: '{name}' is not available.*({advice})"):
        paddle.set_device(name)
    assert paddle.get_device() == device


def test_a_device_gives_and_takes_copies_through_dlpack():
    x = paddle.arange(6).reshape([2, 3]).T * 2**40
    theirs = jax.dlpack.from_dlpack(x.astype("bfloat16"))
    back = [paddle.from_dlpack(paddle.to_dlpack(x.T)), manager().open(x.place._device)]
    back[1] = wrap(back[1].imported(theirs))
    expected = x.tolist()
    x.zero_()
    assert x.sum().item() == 0 and theirs.tolist() == expected == back[0].T.tolist()
    assert (back[1].dtype, back[1].place, (back[1] * 1).tolist()) == (
        paddle.bfloat16,
        x.place,
        expected,
    )
    with pytest.raises(BufferError, match="must be copied, but copy=False"):
        x.__dlpack__(copy=False)
    with pytest.raises(ValueError, match="must be on the CPU"):
        x.data_ptr()


def test_events_mark_and_time_the_work_of_streams(device):
    start, end, plain = (paddle.device.Event(enable_timing=timed) for timed in (True, True, False))
    side, usual = paddle.cuda.Stream(), paddle.device.current_stream()
    x = paddle.ones([30, 30])
    start.record()
    with paddle.device.device_guard("cpu"), paddle.device.stream_guard(side):
        assert (paddle.device.cuda.current_stream(), paddle.get_device()) == (side, device)
        y = x @ x
    usual.wait_event(side.record_event(plain))
    plain.synchronize()
    assert plain.query() and y._data.buffer.is_ready() and paddle.cuda.current_stream() is usual
    end.record()
    assert start.elapsed_time(end) > 0 and usual.query()
    with pytest.raises(RuntimeError, match="enable_timing=True"):
        start.elapsed_time(plain)


def test_new_numerics_get_new_programs(flags):
    step, x = paddle.jit.to_static(lambda x: x @ x, full_graph=True), paddle.ones([2, 2])
    for chosen in ({}, {"FLAGS_cudnn_deterministic": 1}):
        flags(**chosen)
        assert [step(x).sum().item() for _ in range(3)] == [8] * 3
    assert "2 compilations" in paddle.jit.explain(step).splitlines()[0]


def test_the_first_tensor_opens_a_gpu_unless_a_device_is_chosen(monkeypatch, device):
    """The test's device stands in for the GPU."""
    stand_in, opened = paddle.ones([]).place._device, []

    def default_device(make_usable):
        opened.append(make_usable(stand_in))
        return stand_in

    monkeypatch.setattr(gpus, "has_plugin", lambda: True)
    monkeypatch.setattr(router, "default_device", default_device)
    for chosen, expected in [(None, device), ("cpu", "cpu")]:
        fresh = router.Router(cpu.backend)
        monkeypatch.setattr(devices, "_manager", fresh)
        with using(fresh):
            paddle.seed(0)
            if chosen:
                paddle.set_device(chosen)
            first = paddle.assign(np.ones((1, 2), "float32"))
            places = {str(x.place) for x in (first, nn.Linear(2, 2)(first))}
            assert places == {f"Place({expected})"} and first.tolist() == [[1, 1]]
    assert len(opened) == 1


def test_asking_for_a_gpu_imports_jax_only_if_one_may_be_there():
    script = "import paddle, sys; print(paddle.is_compiled_with_cuda(), 'jax' in sys.modules)"
    found = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert found.split()[1] == str(gpus.has_plugin())


def test_the_kinds_of_device_are_those_that_jax_finds():
    device, found = paddle.device, jax.devices()
    names = [f"{each.platform}:{i}" for i, each in enumerate(found) if each.platform != "cpu"]
    assert len(device.get_available_device()) == len(names)
    assert device.get_all_device_type() == sorted({name.partition(":")[0] for name in names})


def test_moving_a_layer_is_not_on_the_tape():
    layer = nn.Linear(2, 1)
    layer(paddle.ones([1, 2])).sum().backward()
    layer.to("cpu")
    assert layer.weight.is_leaf and layer.weight.grad.place == CPU
    layer(paddle.ones([1, 2], device="cpu")).sum().backward()
    assert layer.weight.grad.tolist() == [[2], [2]]
