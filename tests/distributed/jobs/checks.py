"""What the scripts that hold many checks share."""

import contextlib
import sys

import numpy as np
import paddle
import paddle.distributed as dist

EARLY_SAMPLER = paddle.io.DistributedBatchSampler(range(12), 2, shuffle=True)
dist.init_parallel_env()
RANK, SIZE = dist.get_rank(), dist.get_world_size()


def samples(rank, step=0, shape=(4, 6)):
    return paddle.to_tensor(np.random.default_rng([rank, step]).standard_normal(shape, "float32"))


@contextlib.contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected)


def close(tensor, expected, tolerance=1e-5):
    expected = expected.numpy() if isinstance(expected, paddle.Tensor) else expected
    np.testing.assert_allclose(tensor.numpy(), expected, tolerance, tolerance)


def everyone(value):
    values = []
    dist.all_gather_object(values, value)
    return values


def same_on_all_ranks(tensors):
    bits = [None if x is None else x.numpy().tobytes() for x in tensors]
    assert everyone(bits) == [bits] * SIZE


def run_all(namespace):
    """Run the checks that the command line names, or else all."""
    assert namespace.keys() >= set(sys.argv[1:]), sys.argv
    for name, check in namespace.items():
        if name.startswith("check_") and (len(sys.argv) == 1 or name in sys.argv):
            check()
    dist.barrier()
    print(f"all checks passed on rank {RANK} of {SIZE}")
