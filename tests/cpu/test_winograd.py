"""Convolutions that are large enough for Winograd's transforms, against the reference."""

import numpy as np
import pytest
from harness import RUNNABLE, assert_close, isolated_threads, kernels, laid_out
from primitive_table import winograd_calls

import oarlock as paddle
from oarlock._backends.cpu import kernels as lowered
from oarlock._backends.cpu.codegen.targets import TARGETS
from oarlock._core.state import state
from oarlock._ir import reference

F = paddle.nn.functional


def uses_winograd(primitive, arrays, settings, target):
    specs = reference.infer(primitive, arrays, settings)
    plan = lowered.plan_for(primitive, arrays, settings, specs, False, TARGETS[target], 2)
    return any("winograd" in step.kernel.name for step in plan.steps)


@pytest.mark.parametrize("target", [name for name in RUNNABLE if "bf16" not in name])
@pytest.mark.parametrize(
    ("case", "layout", "threads", "tolerance"),
    [
        ((3, 32, 48, (19, 15), ((1, 1), (1, 1))), "channels_last", 2, 1e-5),
        ((1, 80, 32, (30, 33), ((0, 3), (0, 0))), "dense", 7, 1e-5),
        ((13, 48, 144, (7, 8), ((1, 1), (2, 0))), "backwards", 5, 1e-5),
        ((4, 32, 32, (16, 16), ((1, 1), (1, 1)), "bfloat16"), "channels_last", 1, 1e-2),
    ],
)
@pytest.mark.sampled(4)
def test_a_convolution_and_its_gradients(case, layout, threads, tolerance, target):
    for primitive, arrays, settings in winograd_calls(*case):
        assert uses_winograd(primitive, arrays, settings, target)
        expected = reference.REFERENCE.run(primitive, arrays, settings)
        for running in (kernels, isolated_threads):
            with running(target, threads):
                operands = [laid_out(x, layout) for x in arrays]
                assert_close(state.backend.run(primitive, operands, settings), expected, tolerance)


@pytest.mark.parametrize("target", [name for name in RUNNABLE if "bf16" not in name])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 3e37])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_output_whose_window_is_finite_stays_finite(bad, dtype, target):
    for primitive, arrays, settings in winograd_calls(3, 32, 48, (19, 15), ((1, 1), (1, 1)), dtype):
        arrays[0] = arrays[0].copy()
        arrays[0][0, 1, 0, 0] = arrays[0][1, 9, 18, 14] = arrays[0][2, 30, 6, 7] = bad
        with kernels(target):
            found = state.backend.run(primitive, list(map(laid_out, arrays)), settings)
        expected = reference.REFERENCE.run(primitive, arrays, settings)
        tolerance = 1e-3 if dtype == "float32" else 2e-2
        np.testing.assert_allclose(found.astype("f"), expected.astype("f"), tolerance, tolerance)


def test_epilogues_and_frozen_filters(tmp_path):
    class Block(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv = paddle.nn.Conv2D(80, 80, 3, padding=1)

        def forward(self, x):
            y = self.conv(F.relu(self.conv(x)) * 0.5)
            return F.relu(y + self.conv(x) * self.conv.bias.reshape([-1, 1, 1]) + x)

    block, x = Block(), paddle.randn([2, 80, 22, 19])
    block.conv.bias.set_value(paddle.randn([80]))
    paddle.jit.save(block, str(tmp_path / "block"), [x])
    predictor = paddle.inference.create_predictor(paddle.inference.Config(str(tmp_path)))
    with kernels(RUNNABLE[0]):
        fused = paddle.jit.to_static(block.forward)(x)
    for found in (fused, *predictor.run([x])):
        assert_close(found.numpy(), block(x).numpy(), 1e-5)
