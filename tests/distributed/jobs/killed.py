"""Each start of this job is killed at a later point of a save, and the next reads what is left."""

import os
import signal
from pathlib import Path

import paddle
import paddle.distributed as dist
from checks import RANK, SIZE

# The rank that dies, and the function and the end of the file's name at which it does.
POINTS = [
    (1, os, "replace", ".distcp"),
    (0, os, "replace", ".metadata"),
    (0, Path, "unlink", ".distcp"),
]
attempt = int(os.environ["OARLOCK_RESTARTS"])


def save(number):
    own = {f"of rank {RANK}": paddle.full([3], number)}
    dist.save_state_dict({"number": number, **own}, "checkpoint")


def die_at(owner, name, ending):
    function = getattr(owner, name)

    def call(*paths, **options):
        if str(paths[-1]).endswith(ending):
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*paths, **options)

    setattr(owner, name, call)


if attempt == 0:
    save(0)
found = dist.load_merged_state_dict("checkpoint")
number = found.pop("number")
assert [x.tolist() for x in found.values()] == [[number] * 3] * SIZE
if RANK == 0:
    Path(f"found.{attempt}").write_text(str(number))
if attempt < len(POINTS) and POINTS[attempt][0] == RANK:
    die_at(*POINTS[attempt][1:])
save(attempt + 1)
