"""Check the XLA back end on a GPU, and time it beside PyTorch and JAX, in under ten minutes.

    python benchmarks/gpu_check.py [--device xla:cpu] [--peers PYTHON]

The checks are the tests in tests/xla: every primitive, training, AMP, sparse gradients and replay.
They need pytest and pytest-xdist. A peer that is not installed shows "-". On xla:cpu there are
fewer and smaller workloads. The exit status is 1 if a check fails or a loss differs from the CPU's.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from compare import CORES, agrees, run, show

ROOT = Path(__file__).parents[1]
SCALES = {"gpu": {"mlp": 64, "resnet": 16, "gpt": 16}, "xla:cpu": {"mlp": 1, "lstm": 1}}


def checks_pass(device):
    workers = min(CORES, 8)  # Each process holds some of the GPU's memory.
    command = ["pytest", "-q", f"--numprocesses={workers}", f"--device={device}", "tests/xla"]
    return subprocess.run([sys.executable, "-m", *command], cwd=ROOT).returncode == 0


def row(workload, scale, options):
    """The times, and whether Oarlock's results on the device are those on the CPU."""
    os.environ |= {"BENCHMARK_SCALE": str(scale), "BENCHMARK_DEVICE": "cpu"}
    reference = run(sys.executable, "run_paddle.py", workload, "step", "float32")
    os.environ["BENCHMARK_DEVICE"] = "gpu" if options.device == "gpu" else "cpu"
    peers = [
        run(options.peers, "run_torch.py", workload, "eager", "float32"),
        run(options.peers, "run_jax.py", workload, "step", "float32"),
    ]
    modes = [("xla-eager", "float32"), ("xla-step", "float32"), ("xla-step", "bfloat16")]
    ours = [run(sys.executable, "run_paddle.py", workload, *mode) for mode in modes]
    right = [x and reference and agrees(x, reference, dtype) for x, (_, dtype) in zip(ours, modes)]
    cells = ["-" if result is None else f"{result['ms']:.2f}" for result in peers]
    cells += [f"{result['ms']:.2f}" if ok else "WRONG" for result, ok in zip(ours, right)]
    return cells, all(right)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="gpu", choices=SCALES)
    parser.add_argument(
        "--peers", default=sys.executable, help="a Python with torch, jax and optax"
    )
    options, began = parser.parse_args(), time.monotonic()
    script = "import paddle, sys; print(paddle.device.get_device_name(sys.argv[1]))"
    if subprocess.run([sys.executable, "-c", script, options.device]).returncode:
        return 1
    passed = checks_pass(options.device)
    show("ms per step", ["torch", "jax", "eager", "step", "bfloat16 step"], [])
    for workload, scale in SCALES[options.device].items():
        cells, is_right = row(workload, scale, options)
        show(f"{workload} x{scale}", cells, [])
        passed &= is_right
    print(f"{'Passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
