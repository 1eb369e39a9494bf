"""The benchmark's workloads, lowered for CUDA. Nothing is compiled or run, so no GPU is needed."""

import collections
import importlib
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import oarlock as paddle
from oarlock._backends.xla.program import Program

WORKLOADS = ["tiny", "mlp", "resnet", "mobile", "gpt", "lstm", "recsys", "pinn"]


class Zeros:
    """Stands in for an executable."""

    def __init__(self, lowered):
        self._results = lowered.out_info

    def __call__(self, *arguments):
        return [jax.device_put(np.zeros(each.shape, each.dtype)) for each in self._results]

    def memory_analysis(self):
        return None


@pytest.fixture
def modules(monkeypatch):
    """Each program that is made, with its StableHLO for CUDA."""
    found = []

    def lower(program, target):
        lowered = program.lowered(target._replace(platform="gpu", has_cudnn_attention=True), "cuda")
        assert lowered.compiler_ir().operation.verify()
        found.append((program, lowered.as_text()))
        return Zeros(lowered)

    monkeypatch.setattr(Program, "_compile", lower)
    monkeypatch.setattr(
        "jax._src.cudnn.fused_attention_stablehlo.check_cudnn_version", lambda: 91200
    )
    return found


@pytest.mark.sampled(12)
@pytest.mark.parametrize("mode", ["step", "eager"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_step_is_one_lean_program_for_cuda(workload, dtype, mode, modules, device, monkeypatch):
    if device != "xla:cpu":
        pytest.skip("a real device runs the workloads in benchmarks/gpu_check.py")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    common, counts = importlib.import_module("common"), []

    def take_steps(step, data, moved):
        for batch in data:
            step(*batch)
            counts.append(len(modules))

    monkeypatch.setattr(common, "measure", take_steps)
    monkeypatch.setattr(common, "RECSYS_ROWS", 100_000)
    importlib.import_module("run_paddle").main(workload, f"xla-{mode}", dtype)
    assert counts[-2] == counts[-1]
    assert not re.search("on the host|call by call", paddle.jit.explain(device))

    program, text = modules[-1]
    assert program.donated and text.count("tf.aliasing_output") == len(program.donated)
    operations = collections.Counter(re.findall(r'= "?stablehlo\.(\w+)', text))
    # Cross-entropy reads each label's score, and an embedding's gradient is summed in float64.
    has_embedding, has_float64 = workload in ("gpt", "recsys"), "xf64>" in text
    assert operations["gather"] <= 1 + 3 * has_embedding and has_float64 == has_embedding
    assert operations["scatter"] == 3 * has_embedding and not operations["sort"]

    calls = set(re.findall(r'custom_call @"?([\w$]+)', text))
    is_fused = (workload, dtype) == ("gpt", "bfloat16")
    assert "__cudnn$fmhaSoftmaxBackward" in calls if is_fused else not calls

    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    kinds = {("xbf16>) ->" in line, "HIGHEST" in line) for line in products}
    narrow, exact = (True, False), (False, True)
    in_bfloat16 = {narrow, exact} if workload == "lstm" else {narrow}  # auto_cast leaves the LSTM.
    assert kinds == ({exact} if dtype == "float32" else in_bfloat16)
