"""Profile a workload's training step: python profile_step.py WORKLOAD MODE [shapes]"""

import sys

import run_paddle
from paddle import profiler

import common

STEPS = 10


def measure(step, data, moved):
    for number in range(5):
        step(*data[number % 4])
    with profiler.Profiler(on_trace_ready=lambda _: None, record_shapes=len(sys.argv) > 3) as found:
        for number in range(STEPS):
            step(*data[number % 4])
            found.step()
    print(f"{STEPS} steps:{found.step_info()}")
    found.summary(views=[profiler.SummaryView.OverView, profiler.SummaryView.KernelView])


if __name__ == "__main__":
    common.measure = measure
    run_paddle.main(*sys.argv[1:3], "float32")
