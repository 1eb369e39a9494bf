"""Collectives on tensors of more than 2 GiB. They need 12 GB of memory, so `make test` only
makes the same calls with a small limit on the size of a message.

    python -m paddle.distributed.launch --nproc_per_node 2 tests/distributed/large_buffers.py
"""

import paddle
import paddle.distributed as dist

COUNT = (1 << 31) + 5


def holds_only(tensor, value):
    array = tensor.numpy()
    return array.size == COUNT and array.min() == array.max() == value


if __name__ == "__main__":
    dist.init_parallel_env()
    rank = dist.get_rank()
    x = paddle.full([COUNT], rank + 1, "int8")
    dist.all_reduce(x)
    assert holds_only(x, 3)
    dist.broadcast(x.fill_(rank + 4), 1)
    assert holds_only(x, 5)
    (dist.recv if rank else dist.send)(x.fill_(rank + 6), 1 - rank)
    assert holds_only(x, 6)
    print(f"all_reduce, broadcast and send moved {COUNT:,} bytes each")
