"""Run with real Paddle 3.3, to record `quantized_cases` in quantized.tar.xz."""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import paddle

sys.path.insert(0, str(Path(__file__).parents[2]))
import quantized_cases as cases

recorded = {"kl": cases.kl_thresholds()}
for case in cases.MODELS:
    model, shape = case()
    recorded[case.__name__] = model(cases.sample(shape)).numpy()
    recorded[f"{case.__name__} keys"] = np.array([*model.state_dict()])
for number, (name, operands, attributes) in enumerate(cases.operator_calls()):
    if name.endswith("_linear"):
        pairs = [each for pair in attributes.items() for each in pair]
        results = getattr(paddle._legacy_C_ops, name)(*cases.tensors(operands), *pairs)
    else:
        results = getattr(paddle._C_ops, name)(*cases.tensors(operands), *attributes.values())
    results = results if isinstance(results, (list, tuple)) else [results]
    kept = results[:1] if attributes.get("is_test") else results  # The others hold nothing then.
    recorded[f"call {number}"] = np.concatenate([each.numpy().ravel() for each in kept])

with tempfile.TemporaryDirectory() as folder:
    np.savez(f"{folder}/recorded.npz", **recorded)
    model, shape = cases.everywhere()
    paddle.jit.save(model, f"{folder}/everywhere", [paddle.static.InputSpec(shape)])
    with tarfile.open(Path(__file__).with_name("quantized.tar.xz"), "w:xz") as archive:
        for name in ("recorded.npz", "everywhere.json", "everywhere.pdiparams"):
            archive.add(f"{folder}/{name}", name)
