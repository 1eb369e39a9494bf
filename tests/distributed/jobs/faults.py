"""A job in which the last rank does what the argument says, once all ranks are at work.

Every process, a child of each rank included, leaves a file that is named after its id.
"""

import datetime
import os
import signal
import sys
import time
from pathlib import Path

import paddle
import paddle.distributed as dist


def disagree(culprit):
    """Faults that a program can catch, each in a group of its own. The job fails all the same."""
    x, last = paddle.ones([4]), dist.get_world_size() - 1
    hasty = dist.new_group(timeout=datetime.timedelta(seconds=0.1))
    first, second = dist.new_group(), dist.new_group()
    for usual, odd in [
        (lambda: dist.recv(x, last, first), lambda: dist.send(x[:3], 0, first)),
        (lambda: dist.all_reduce(x, group=second), lambda: dist.broadcast(x, 0, second)),
        (lambda: dist.all_reduce(x, group=hasty), lambda: None),
    ]:
        try:
            (odd if culprit else usual)()
        except (RuntimeError, TimeoutError) as error:
            print(error)
    dist.barrier()


def main(fault):
    Path(f"{os.getpid()}.pid").touch()
    if fault == "never_joins" and dist.get_rank():
        return
    if fault == "joins_late" and dist.get_rank():
        time.sleep(600)
    dist.init_parallel_env()
    culprit = dist.get_rank() == dist.get_world_size() - 1
    group = dist.new_group()
    if "PADDLE_GLOBAL_SIZE" in os.environ:
        child = os.posix_spawnp("sleep", ["sleep", "600"], os.environ)
        Path(f"{child}.pid").touch()
    if fault == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    dist.barrier()
    if fault == "disagrees":
        disagree(culprit)
        return
    x = paddle.ones([4])
    if culprit:
        Path("struck").touch()
        match fault:
            case "raises" | "stubborn":
                raise KeyError("the culprit's own error")
            case "raises_once" if os.environ["OARLOCK_RESTARTS"] == "0":
                raise KeyError("the culprit's own error")
            case "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "leaves":
                return
            case "vanishes":
                os._exit(0)
            case "waits":
                time.sleep(600)
            case "other_size":
                x = paddle.ones([5])
    while fault == "goes_on":
        dist.all_reduce(paddle.ones([1000]))
    dist.all_reduce(x, group=group)
    print("the sum is", int(x[0]))


if __name__ == "__main__":
    if sys.argv[2:] == ["spawn"]:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` has it ignored.
        dist.spawn(main, sys.argv[1:2], nprocs=2)
    else:
        main(sys.argv[1])
