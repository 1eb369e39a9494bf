"""Time training steps on Oarlock and its peers, side by side, each in a process of its own.

    python compare.py --paddle PYTHON --peers PYTHON [--oarlock PYTHON] [WORKLOAD ...]

--paddle has paddlepaddle installed; --peers has torch, jax and optax. Every framework gets all
the cores; Paddle, which is sometimes faster on one, keeps the better of both. Oarlock's first five
losses and weight changes must agree with Paddle's, or its time is marked WRONG. A column that was
not run or failed shows "-"; the reason for each failure goes to standard error.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

WORKLOADS = ["tiny", "mlp", "resnet", "mobile", "gpt", "lstm", "recsys", "pinn"]
COLUMNS = {  # name: interpreter option, script, mode
    "paddle": ("paddle", "run_paddle.py", "eager"),
    "paddle-static": ("paddle", "run_paddle.py", "static"),
    "torch": ("peers", "run_torch.py", "eager"),
    "torch-compile": ("peers", "run_torch.py", "static"),
    "jax": ("peers", "run_jax.py", "step"),
    "oarlock": ("oarlock", "run_paddle.py", "eager"),
    "oarlock-static": ("oarlock", "run_paddle.py", "static"),
    "oarlock-step": ("oarlock", "run_paddle.py", "step"),
    "oarlock-xla": ("oarlock", "run_paddle.py", "xla-step"),
}
PEERS = [name for name in COLUMNS if not name.startswith("oarlock")]
SPEEDUPS = {  # name: our column, the columns whose best time it is held against
    "eager/paddle": ("oarlock", ["paddle"]),
    "eager/torch": ("oarlock", ["torch"]),
    "static/torch": ("oarlock-static", ["torch", "torch-compile"]),
    "step/best": ("oarlock-step", PEERS),
    "xla/jax": ("oarlock-xla", ["jax"]),
}
CORES = len(os.sched_getaffinity(0))


def run(python, script, *words, threads=CORES):
    """The script's result, or None after saying why it failed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env["OMP_NUM_THREADS"] = str(threads)
    command = [python, Path(__file__).with_name(script), *words]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    label = f"OMP_NUM_THREADS={threads} {python} {script} {' '.join(words)}"
    ending = done.stderr.strip().splitlines()[-6:]
    print(f"{label} failed with status {done.returncode}", *ending, sep="\n    ", file=sys.stderr)
    return None


def agrees(result, reference, dtype):
    loss, weights = (5e-3, 0.05) if dtype == "float32" else (5e-2, 0.3)
    return np.allclose(result["losses"], reference["losses"], loss) and np.allclose(
        result["moved"], reference["moved"], weights
    )


def row(options, workload):
    results = {}
    for _ in range(options.rounds):
        for name, (interpreter, script, mode) in COLUMNS.items():
            python = getattr(options, interpreter)
            if not python or name in options.skip:
                continue
            for threads in {1, CORES} if interpreter == "paddle" else {CORES}:
                if result := run(python, script, workload, mode, options.dtype, threads=threads):
                    results[name] = min(result, results.get(name, result), key=lambda r: r["ms"])
    if options.oarlock:
        reference = results.get("paddle") or run(
            options.paddle, "run_paddle.py", workload, "eager", "float32"
        )
        if reference is None:
            sys.exit(f"{workload}: without Paddle's results, Oarlock's cannot be checked.")
        for name in results.keys() - PEERS:
            results[name]["wrong"] = not agrees(results[name], reference, options.dtype)
    return results


def speedup(results, ours, theirs):
    times = [results[name]["ms"] for name in theirs if name in results]
    if ours not in results or results[ours]["wrong"] or not times:
        return None
    return min(times) / results[ours]["ms"]


def show(label, times, speedups):
    cells = [label, *times, *("-" if ratio is None else f"{ratio:.2f}x" for ratio in speedups)]
    print(*(f"{cell:>14}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--paddle", required=True)
    parser.add_argument("--peers")
    parser.add_argument("--oarlock")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"])
    parser.add_argument("--rounds", type=int, default=1, help="keep each column's best median")
    parser.add_argument(
        "--skip", default="", type=lambda text: text.split(","), help="columns to leave out"
    )
    parser.add_argument(
        "--json", type=Path, help="also write first-step time, peak memory and losses here"
    )
    options = parser.parse_args()

    show("ms per step", [*COLUMNS, *SPEEDUPS], [])
    table, speedups = {}, {name: {} for name in SPEEDUPS}
    for workload in options.workloads:
        results = table[workload] = row(options, workload)
        for name, (ours, theirs) in SPEEDUPS.items():
            speedups[name][workload] = speedup(results, ours, theirs)
        times = [
            "-"
            if name not in results
            else "WRONG"
            if results[name].get("wrong")
            else f"{results[name]['ms']:.3f}"
            for name in COLUMNS
        ]
        show(workload, times, [column[workload] for column in speedups.values()])
    columns = [list(column.values()) for column in speedups.values()]
    show(
        "geometric mean",
        [""] * len(COLUMNS),
        [statistics.geometric_mean(c) if all(c) else None for c in columns],
    )
    if options.json:
        options.json.write_text(json.dumps({"results": table, "speedups": speedups}, indent=1))


if __name__ == "__main__":
    main()
