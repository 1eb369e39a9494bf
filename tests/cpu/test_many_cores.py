"""Plans for more cores than a test machine has."""

from unittest import mock

import numpy as np
import pytest
import random_programs
from harness import RUNNABLE, backend_for

import oarlock as paddle
from oarlock._backends.cpu import program
from oarlock._backends.cpu.abreast import abreast
from oarlock._backends.cpu.graphs.executable import NativeStage
from oarlock._backends.cpu.runtime import cores
from oarlock._core.state import using

nn = paddle.nn


def trained(labels=(0, 1, 2, 3)):
    paddle.seed(0)
    model = nn.Sequential(
        *(each for _ in range(4) for each in (nn.Linear(96, 96), nn.LayerNorm(96)))
    )
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())

    @paddle.jit.to_static(full_graph=True)
    def step(x, y):
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.clear_grad()

    for label in labels:
        step(paddle.randn([8, 96]), paddle.full([8], label, "int64"))
    return [each.numpy() for each in model.parameters()]


def backwards(steps, threads):
    return [group[::-1] for group in abreast(steps, threads)]


@pytest.fixture
def sixteen_threads():
    with using(backend_for(RUNNABLE[0], 16)):
        yield


@pytest.mark.usefixtures("sixteen_threads")
def test_small_updates_run_side_by_side_and_change_no_bit():
    with mock.patch.object(
        NativeStage, "__call__", autospec=True, side_effect=NativeStage.__call__
    ) as run:
        actual = trained()
    assert max(map(len, program.groups_of(run.call_args.args[0]._table))) >= 8
    with mock.patch.object(program, "abreast", lambda steps, _: [[step] for step in steps]):
        for ours, expected in zip(actual, trained(), strict=True):
            np.testing.assert_array_equal(ours, expected)
    with pytest.raises(IndexError, match="96"):
        trained((0, 1, 2, 96))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", range(16))
@pytest.mark.usefixtures("sixteen_threads")
def test_steps_that_are_abreast_may_run_in_any_order(seed):
    with mock.patch.object(program, "abreast", backwards):
        assert random_programs.check(seed)["calls"]


def test_threads_fill_one_numa_node_after_another(tmp_path):
    for node, processors in enumerate([(0, 2, 4, 6), (1, 3, 5, 7), ()]):
        folder = tmp_path / f"sys/devices/system/node/node{node}"
        for name in ("cpulist", *(f"cpu{each}" for each in processors)):
            (folder / name).mkdir(parents=True)
    even, odd = {0, 2, 4, 6}, {1, 3, 5, 7}
    assert cores.nodes_for(tmp_path, even | odd, 6) == [even] * 3 + [odd] * 3
    assert cores.nodes_for(tmp_path, even | {1}, 5) == [even] * 4 + [{1}]
    assert cores.nodes_for(tmp_path, even | odd, 4) == cores.nodes_for(tmp_path, even, 8) == []
    assert cores.nodes_for(tmp_path / "elsewhere", even, 8) == []
