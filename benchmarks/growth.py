"""How a compiled step responds to larger batches, more threads, a busy neighbour and a long run.

python growth.py batch|threads|neighbour [WORKLOAD ...]
python growth.py steady
"""

import os
import resource
import subprocess
import sys
from functools import partial

from compare import CORES, WORKLOADS, run, show

import common

ROUNDS = 3


def step(workload, scale=1, threads=CORES):
    os.environ["BENCHMARK_SCALE"] = str(scale)
    return run(sys.executable, "run_paddle.py", workload, "step", "float32", threads=threads)


def best(*runs):
    """The fastest result of each run. They take turns, so that a slow spell hits them all."""
    rounds = [[each() for each in runs] for _ in range(ROUNDS)]
    return [min(results, key=lambda result: result["ms"]) for results in zip(*rounds)]


def batch(workloads):
    show("10x the batch", ["time", "peak memory"], [])
    for workload in workloads or WORKLOADS:
        small, large = best(partial(step, workload), partial(step, workload, 10))
        show(workload, [], [large[key] / small[key] for key in ("ms", "peak_mb")])


def threads(workloads):
    show("ms per step", ["1 thread", f"{CORES} threads", "speed-up"], [])
    for workload in workloads or ["resnet", "gpt"]:
        one, every = best(partial(step, workload, threads=1), partial(step, workload))
        show(workload, [f"{each['ms']:.1f}" for each in (one, every)], [one["ms"] / every["ms"]])


def step_beside_a_loop(workload):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return step(workload)
        finally:
            busy.kill()


def neighbour(workloads):
    show("ms per step", ["alone", "1 thread", "beside a loop"], [])
    for workload in workloads or ["mlp", "resnet", "lstm"]:
        ways = step, partial(step, threads=1), step_beside_a_loop
        results = best(*(partial(way, workload) for way in ways))
        show(workload, [f"{each['ms']:.1f}" for each in results], [])


def steady(modes):
    import run_paddle

    def measure(train, data, moved):
        peaks = []
        for number in range(100_000):
            train(*data[number % 4])
            if number in (1_000, 99_999):
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        show(mode, [f"{peak:.1f}" for peak in peaks], [])

    common.measure = measure
    show("tiny, peak MB", ["1,000 steps", "100,000 steps"], [])
    for mode in modes or ["eager", "static", "step"]:
        run_paddle.main("tiny", mode, "float32")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (batch, threads, neighbour, steady)}
    if len(sys.argv) < 2 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    checks[sys.argv[1]](sys.argv[2:])
