"""Time sparse products and message passing on a random graph, beside PyTorch.

    python graphs.py --oarlock PYTHON --peers PYTHON

Each framework runs in a process of its own on all cores. PyTorch keeps the best of its ways.
"""

import argparse
import json
import subprocess
import time
import warnings

import numpy as np

NODES, EDGES, WIDTH = 20_000, 200_000, 64


def milliseconds(function):
    times = []
    for _ in range(6):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def inputs():
    """The edges in any order and as compressed rows, their weights, and two sets of features."""
    rng = np.random.default_rng(0)
    keys = rng.choice(NODES**2, EDGES, replace=False)
    (targets, sources), (rows, cols) = divmod(keys, NODES), divmod(np.sort(keys), NODES)
    crows = np.searchsorted(rows, np.arange(NODES + 1))
    features = rng.standard_normal((2, NODES, WIDTH), np.float32)
    return sources, targets, crows, cols, rng.random(EDGES, np.float32), *features


def oarlock_ways():
    import paddle
    from paddle import geometric, sparse

    sources, targets, crows, cols, weights, x, y = map(paddle.to_tensor, inputs())
    matrix = sparse.sparse_csr_tensor(crows, cols, weights, [NODES, NODES])
    x.stop_gradient = weights.stop_gradient = False
    ways = {
        "CSR @ dense": [lambda: sparse.matmul(matrix, x)],
        "masked_matmul": [lambda: sparse.masked_matmul(x, y.T, matrix).values()],
        "send_u_recv, sum": [lambda: geometric.send_u_recv(x, sources, targets)],
        "send_u_recv, max": [lambda: geometric.send_u_recv(x, sources, targets, "max")],
        "send_ue_recv, mul": [
            lambda: geometric.send_ue_recv(x, weights, sources, targets, "mul", "sum")
        ],
    }
    return paddle, ways, [x, weights]


def torch_ways():
    import torch

    warnings.simplefilter("ignore")
    sources, targets, crows, cols, weights, x, y = map(torch.from_numpy, inputs())
    matrix = torch.sparse_csr_tensor(crows, cols, weights.clone(), (NODES, NODES))
    x.requires_grad = weights.requires_grad = True
    homes = targets[:, None].expand(-1, WIDTH)

    def sums(sent):
        return [
            lambda: torch.zeros_like(x).index_add_(0, targets, sent()),
            lambda: torch.zeros_like(x).scatter_add_(0, homes, sent()),
        ]

    def sent():
        return x.index_select(0, sources)

    ways = {
        "CSR @ dense": [lambda: matrix @ x, lambda: torch.sparse.mm(matrix, x, "sum")],
        "masked_matmul": [lambda: torch.sparse.sampled_addmm(matrix, x, y.T, beta=0).values()],
        "send_u_recv, sum": sums(sent),
        "send_u_recv, max": [
            lambda: torch.zeros_like(x).scatter_reduce_(
                0, homes, sent(), "amax", include_self=False
            )
        ],
        "send_ue_recv, mul": sums(lambda: sent() * weights[:, None]),
    }
    return torch, ways, [x, weights]


def measure(name):
    """For each workload, the forward pass alone and with its backward pass."""
    framework, workloads, leaves = {"oarlock": oarlock_ways, "torch": torch_ways}[name]()
    grad = framework.autograd.grad if name == "torch" else framework.grad

    def times(way):
        with framework.no_grad():
            forward, ones = milliseconds(way), framework.ones_like(way())
        return forward, milliseconds(lambda: grad([way()], leaves, [ones], allow_unused=True))

    return {key: np.min([*map(times, ways)], 0).tolist() for key, ways in workloads.items()}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for option in ("--oarlock", "--peers", "--run"):
        parser.add_argument(option)
    args = parser.parse_args()
    if args.run:
        return print(json.dumps(measure(args.run)))
    ours, theirs = (
        json.loads(subprocess.check_output([python, __file__, "--run", name]))
        for python, name in ((args.oarlock, "oarlock"), (args.peers, "torch"))
    )
    print("| Milliseconds | Forward | PyTorch | With backward | PyTorch |\n|---|---|---|---|---|")
    for key in ours:
        cells = (f"{each:.1f}" for pair in zip(ours[key], theirs[key]) for each in pair)
        print(f"| {key} | {' | '.join(cells)} |")
    return None


if __name__ == "__main__":
    main()
