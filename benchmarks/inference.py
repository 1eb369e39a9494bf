"""Time predictors at batch 1: Oarlock, Paddle with its best settings, and ONNX Runtime.

    python benchmarks/inference.py FOLDER --paddle PYTHON [--onnx PYTHON]

FOLDER has the models, which `inference_models.py` exports. ONNX Runtime times the `.onnx` files
that lie beside them, from paddle2onnx. Each column is the median of a run in a process of its own.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

SHAPES = {
    "resnet50": (1, 3, 224, 224),
    "mobilenet_v3_large": (1, 3, 224, 224),
    "mobile_det": (1, 3, 640, 640),
    "mobile_rec": (1, 3, 48, 320),
}
CORES = len(os.sched_getaffinity(0))


def paddle_predictor(prefix, uses_onednn):
    from paddle import inference

    config = inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.set_cpu_math_library_num_threads(CORES)
    config.disable_glog_info()
    config.enable_onednn() if uses_onednn else config.disable_onednn()
    predictor = inference.create_predictor(config)
    source = predictor.get_input_handle(predictor.get_input_names()[0])

    def predict(x):
        source.copy_from_cpu(x)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return predict


def onnx_predictor(prefix):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(f"{prefix}.onnx", options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def measure(prefix, engine):
    """Milliseconds per request, once the engine has given the recorded outputs."""
    is_onnx = engine == "onnx"
    predict = onnx_predictor(prefix) if is_onnx else paddle_predictor(prefix, engine == "onednn")
    recorded = np.load(f"{prefix}.npz")
    expected = recorded["y0_0"]
    np.testing.assert_allclose(predict(recorded["x0"]), expected, 0, 1e-4 * np.abs(expected).max())
    x, times = np.random.default_rng(0).standard_normal(SHAPES[Path(prefix).name], "f"), []
    for _ in range(3):
        predict(x)
    end = time.perf_counter() + 2
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        predict(x)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def in_a_process(python, prefix, engine):
    """The time, or NaN if the engine fails or is wrong."""
    command = [python, __file__, "--measure", prefix, engine]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode:
        print(prefix.name, engine, "failed:", done.stderr.strip()[-200:], file=sys.stderr)
    return float("nan" if done.returncode else done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--paddle", required=True, help="a Python that has PaddlePaddle")
    parser.add_argument("--onnx", help="a Python that has onnxruntime")
    options = parser.parse_args()
    print("ms".ljust(20), *(f"{c:>10}" for c in ("oneDNN", "plain", "ONNX", "Oarlock", "speed-up")))
    ratios = []
    for name in SHAPES:
        prefix = options.folder / name
        theirs = [in_a_process(options.paddle, prefix, engine) for engine in ("onednn", "plain")]
        has_onnx = options.onnx and prefix.with_suffix(".onnx").exists()
        onnx = in_a_process(options.onnx, prefix, "onnx") if has_onnx else np.nan
        ours = in_a_process(sys.executable, prefix, "plain")
        ratios.append(np.nanmin(theirs) / ours)
        print(
            name.ljust(20), *(f"{n:10.2f}" for n in (*theirs, onnx, ours, ratios[-1])), flush=True
        )
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(measure(*sys.argv[2:]))
    else:
        main()
