"""Says where each rank finds itself."""

import json
import os
import sys

import paddle
import paddle.distributed as dist


def report(*arguments):
    dist.init_parallel_env()
    dist.all_reduce(total := paddle.to_tensor(dist.get_rank() + 1))
    facts = {name: text for name, text in os.environ.items() if name.startswith("PADDLE_")}
    return facts | {"total": int(total), "threads": paddle.get_num_threads(), "argv": arguments}


if __name__ == "__main__" and sys.argv[1:] == ["spawn"]:
    job = dist.spawn(report, ["x" * 200_000], nprocs=3, backend="gloo", join=False)
    assert job.join()
    print(json.dumps([results.get() for results in job.return_queues]))
elif __name__ == "__main__":
    print(json.dumps(report(*sys.argv[1:])))
