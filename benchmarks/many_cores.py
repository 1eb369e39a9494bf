"""How finely a compiled step is split for more cores than this machine has.

python many_cores.py CORES [WORKLOAD ...]

The step is planned for CORES threads, and each kernel launch is then timed on one. A launch counts
for as long as its busiest thread would take, plus a hand-over. Memory bandwidth is left out, so
the speed-up is a bound. With one workload, its costliest launches are listed too.
"""

import collections
import sys
import time

import paddle
import run_paddle
from compare import WORKLOADS, show

from oarlock._backends.cpu import program
from oarlock._backends.cpu.graphs.executable import NativeStage
from oarlock._backends.cpu.runtime import driver
from oarlock._backends.cpu.runtime.extension import extension

import common

HAND_OVER_MS, ROUNDS = 0.003, 4
TASKS = driver.PROGRAM_HEADER.SIZE + driver.STEP_HEADER.TASKS


def launches(workload, cores):
    """The kernel, the number of tasks and the milliseconds on one thread of each launch."""
    times = collections.defaultdict(list)

    def run_apart(stage, arrays):
        for number, (name, table) in enumerate(program.steps_of(stage._table)):
            table[driver.PROGRAM_HEADER.POOL] = 0
            launch, start = extension(stage._target).launcher(table), time.perf_counter()
            launch(*arrays)
            times[stage, number, name, int(table[TASKS])].append(time.perf_counter() - start)

    NativeStage.__call__ = run_apart
    common.measure = lambda step, data, moved: [step(*data[0]) for _ in range(ROUNDS)]
    paddle.set_num_threads(cores)
    run_paddle.main(workload, "step", "float32")
    return [(name, tasks, min(found) * 1e3) for (_, _, name, tasks), found in times.items()]


def shared(tasks, ms, cores):
    return ms * -(-tasks // cores) / tasks + HAND_OVER_MS if tasks > 1 else ms


def main(cores, workloads):
    show("ms per step", ["1 thread", f"{cores} threads", "speed-up"], [])
    for workload in workloads:
        alone = sum(ms for _, _, ms in launches(workload, 1))
        costs = collections.Counter()
        for name, tasks, ms in launches(workload, cores):
            costs[name, tasks] += shared(tasks, ms, cores)
        show(workload, [f"{alone:.2f}", f"{costs.total():.2f}"], [alone / costs.total()])
        for (name, tasks), ms in costs.most_common(15 if len(workloads) == 1 else 0):
            show(name, [f"{tasks} tasks", f"{ms:.3f}"], [])


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdecimal():
        sys.exit(__doc__)
    main(int(sys.argv[1]), sys.argv[2:] or WORKLOADS)
