"""One run of training in several jobs, each of another size and layout.

resized.py STEP LAYOUT    takes that step, from the checkpoint of the step before
"""

import sys

import paddle.distributed as dist
from checks import SIZE
from language import Setup, resume, start, train, trained_alone, verify

BATCHES = 4
step, layout = int(sys.argv[1]), sys.argv[2]
setup = {
    "split": Setup(mp=2, sharding=SIZE // 2),
    "sharded": Setup(level="p_g_os"),
    "whole": Setup(),
}[layout]
run = resume(setup, False, "checkpoint") if step else start(setup, False)
train(run, range(step, step + 1), BATCHES)
dist.save_state_dict(run.state(), "checkpoint")
verify(run, trained_alone(BATCHES, False, step + 1))
print(f"step {step} matches on {SIZE} ranks")
