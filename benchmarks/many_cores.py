"""How finely a compiled step is split for more cores than this machine has.

python many_cores.py CORES [WORKLOAD ...]

The step is planned for CORES threads, and each kernel launch is then timed on one. The launches
between two barriers count for as long as their busiest thread would take, plus a hand-over. The
balance is the share of the threads' time that is then spent working. Memory bandwidth is left out,
so the speed-up is a bound. With one workload, its costliest launches are listed too.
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
    """From one barrier to the next: each launch's kernel, tasks, and milliseconds on one thread."""
    times = collections.defaultdict(lambda: collections.defaultdict(list))

    def run_apart(stage, arrays):
        steps = program.steps_of(stage._table)
        for number, group in enumerate(program.groups_of(stage._table)):
            for place, (name, table) in zip(range(len(group)), steps):
                table[driver.PROGRAM_HEADER.POOL] = 0
                launch, start = extension(stage._target).launcher(table), time.perf_counter()
                launch(*arrays)
                elapsed = (time.perf_counter() - start) * 1e3
                times[stage, number][place, name, int(table[TASKS]) or 1].append(elapsed)

    NativeStage.__call__ = run_apart
    common.measure = lambda step, data, moved: [step(*data[0]) for _ in range(ROUNDS)]
    paddle.set_num_threads(cores)
    run_paddle.main(workload, "step", "float32")
    return [[(*key[1:], min(ms)) for key, ms in group.items()] for group in times.values()]


def shared(group, cores):
    total, tasks = sum(ms for _, _, ms in group), sum(tasks for _, tasks, _ in group)
    longest = max(ms / tasks for _, tasks, ms in group)
    return min(total, max(total * -(-tasks // cores) / tasks, longest) + HAND_OVER_MS)


def main(cores, workloads):
    show("ms per step", ["1 thread", f"{cores} threads", "barriers", "balance", "speed-up"], [])
    for workload in workloads:
        alone = sum(ms for group in launches(workload, 1) for _, _, ms in group)
        groups, costs = launches(workload, cores), collections.Counter()
        for group in groups:
            name = group[0][0] if len(group) == 1 else "abreast"
            costs[name, sum(tasks for _, tasks, _ in group)] += shared(group, cores)
        barriers = sum(len(group) > 1 or group[0][1] > 1 for group in groups)
        balance = sum(ms for group in groups for _, _, ms in group) / cores / costs.total()
        cells = [f"{alone:.2f}", f"{costs.total():.2f}", str(barriers), f"{balance:.0%}"]
        show(workload, cells, [alone / costs.total()])
        for (name, tasks), ms in costs.most_common(15 if len(workloads) == 1 else 0):
            show(name, [f"{tasks} tasks", f"{ms:.3f}"], [])


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdecimal():
        sys.exit(__doc__)
    main(int(sys.argv[1]), sys.argv[2:] or WORKLOADS)
