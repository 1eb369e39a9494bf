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


def main(fault):
    culprit = dist.get_rank() == dist.get_world_size() - 1
    Path(f"{os.getpid()}.pid").touch()
    if culprit and fault == "never_joins":
        return
    if culprit and fault == "joins_late":
        time.sleep(600)
    dist.init_parallel_env()
    group = dist.new_group(timeout=datetime.timedelta(seconds=1 if fault == "stalls" else 600))
    if "PADDLE_TRAINERS_NUM" in os.environ:
        child = os.posix_spawnp("sleep", ["sleep", "600"], os.environ)
        Path(f"{child}.pid").touch()
    if fault == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    dist.barrier()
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
            case "stalls" | "waits":
                time.sleep(600)
            case "other_size":
                x = paddle.ones([5])
            case "other_call":
                dist.broadcast(x, 0, group)
            case "short_message":
                dist.send(x[:3], 0)
    elif fault == "short_message":
        dist.recv(x, dist.get_world_size() - 1)
    while fault == "goes_on":
        dist.all_reduce(paddle.ones([1000]))
    dist.all_reduce(x, group=group)
    print("the sum is", int(x[0]))


if __name__ == "__main__":
    if sys.argv[2:] == ["spawn"]:
        dist.spawn(main, sys.argv[1:2], nprocs=2)
    else:
        main(sys.argv[1])
