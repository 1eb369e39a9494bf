"""How a compiled step responds to larger batches, more threads, a busy neighbour and a long run.

python growth.py batch|threads|neighbour [WORKLOAD ...]
python growth.py steady [MODE ...]

The settings that are compared each have a process, and take short turns, so that a slow spell of
the machine hits them all. A time is the median of the turns.
"""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from compare import CORES, WORKLOADS, show

import common

SECONDS, FEWEST_TURNS, TURN_SECONDS = 20, 7, 0.15


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def serve(workload):
    """For each line of input, take a turn and print its milliseconds per step."""
    import run_paddle

    def measure(train, data, moved):
        for number in range(4):
            train(*data[number])
        print(flush=True)
        for _ in sys.stdin:
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
                train(*data[count % 4])
                count += 1
            print(elapsed / count * 1e3, peak_mb(), flush=True)

    common.measure = measure
    run_paddle.main(workload, "step", "float32")


@contextlib.contextmanager
def trainer(workload, scale=1, threads=CORES):
    """Gives a function that has it take a turn, and returns the time and the peak memory."""
    env = os.environ | {"BENCHMARK_SCALE": str(scale), "OARLOCK_NUM_THREADS": str(threads)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__, "serve", workload], env=env, **pipes) as child:

        def turn():
            print(file=child.stdin, flush=True)
            return [float(word) for word in child.stdout.readline().split()]

        child.stdout.readline()
        yield turn


def medians(*turns):
    rounds, end = [], time.perf_counter() + SECONDS
    while len(rounds) < FEWEST_TURNS or time.perf_counter() < end:
        rounds.append([turn() for turn in turns])
    return [list(map(statistics.median, zip(*own))) for own in zip(*rounds)]


def batch(*workloads):
    show("10x the batch", ["time", "peak memory"], [])
    for workload in workloads or WORKLOADS:
        with trainer(workload) as small, trainer(workload, 10) as large:
            show(workload, [], [after / before for before, after in zip(*medians(small, large))])


def threads(*workloads):
    """A process of one thread on each core, all at once, shows what the machine itself can give."""
    show("ms per step", ["1 thread", f"{CORES} threads", "processes", "speed-up", "machine's"], [])
    for workload in workloads or ["resnet", "gpt"]:
        with contextlib.ExitStack() as stack, ThreadPoolExecutor(CORES) as pool:
            counts = [CORES, *[1] * CORES]
            shared, *singles = (stack.enter_context(trainer(workload, threads=n)) for n in counts)

            def at_once(singles=singles):
                return [
                    statistics.harmonic_mean(ms for ms, _ in pool.map(lambda run: run(), singles))
                ]

            times = one, every, each = [ms for ms, *_ in medians(singles[0], shared, at_once)]
        show(workload, [f"{ms:.1f}" for ms in times], [one / every, CORES * one / each])


def beside_a_loop(turn):
    command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            return turn()
        finally:
            busy.kill()


def neighbour(*workloads):
    show("ms per step", ["alone", "1 thread", "beside a loop"], [])
    for workload in workloads or ["mlp", "resnet", "lstm"]:
        with trainer(workload) as usual, trainer(workload, threads=1) as single:
            results = medians(usual, single, lambda: beside_a_loop(usual))
        show(workload, [f"{ms:.1f}" for ms, _ in results], [])


def steady(*modes):
    import run_paddle

    def measure(train, data, moved):
        peaks = []
        for number in range(100_000):
            train(*data[number % 4])
            if number in (1_000, 99_999):
                peaks.append(peak_mb())
        show(mode, [f"{peak:.1f}" for peak in peaks], [])

    common.measure = measure
    show("tiny, peak MB", ["1,000 steps", "100,000 steps"], [])
    for mode in modes or ["eager", "static", "step"]:
        run_paddle.main("tiny", mode, "float32")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (batch, threads, neighbour, steady, serve)}
    if len(sys.argv) < 2 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    checks[sys.argv[1]](*sys.argv[2:])
