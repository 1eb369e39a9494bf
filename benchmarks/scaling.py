"""How data-parallel training scales: one rank of one thread against two, and an estimate for more.

    python benchmarks/scaling.py [--torch-python PATH] [--workloads resnet gpt]

Each rank trains on a batch of its own, so two ranks would ideally do twice the samples per second.
With `--torch-python`, PyTorch's DistributedDataParallel on Gloo is measured beside Oarlock.
"""

import argparse
import atexit
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common

MESSAGE_BYTES = (4, 1 << 16, 1 << 20, 1 << 24)
NETWORKS = {"10 Gbit/s Ethernet": (50e-6, 1.25e9), "100 Gbit/s RDMA": (3e-6, 12.5e9)}  # Assumed.
HOSTS = (8, 64)
FORMULA = """\
ESTIMATE, not a measurement: n hosts, one rank of one thread on each, and no overlap.
    step(n) = t2 + k * 2 * log2(n) * (latency + a) + 2 * (n - 1) / n * bytes * (1 / bandwidth + b)
    speed-up(n) = n * t1 / step(n)
t1, t2: the steps of one and two ranks, above. k: all-reduces in a step.
a, b: the all-reduce's cost per call and per byte, above. Latency and bandwidth are assumed."""


def median_seconds(action, count):
    """Every rank must make the same number of calls, so the count is fixed beforehand."""
    times = []
    for call in range(count + 3):
        start = time.perf_counter()
        action(call)
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def oarlock_rank(workload):
    import paddle
    import paddle.distributed as dist
    import run_paddle

    dist.init_parallel_env()
    if workload == "all_reduce":
        return lambda count: paddle.zeros([count]), dist.all_reduce
    model = run_paddle.MODELS[workload]()
    run_paddle.fill(model)
    optimizer = run_paddle.optimizer_for(workload, model.parameters())
    model = paddle.DataParallel(model)
    data = [[*map(paddle.to_tensor, batch)] for batch in common.batches(workload)]

    def step(number):
        x, y = data[(number + dist.get_rank()) % len(data)]
        paddle.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)

    return step, sum(4 * int(p.numel()) for p in model.parameters() if p.trainable)


def torch_rank(workload):
    import run_torch
    import torch
    import torch.distributed as dist

    rank, size = int(os.environ["PADDLE_TRAINER_ID"]), int(os.environ["PADDLE_TRAINERS_NUM"])
    store = Path(os.environ["PADDLE_LOG_DIR"], "store").as_uri()
    dist.init_process_group("gloo", store, rank=rank, world_size=size)
    atexit.register(dist.destroy_process_group)  # Or Gloo's threads may abort the exit.
    if workload == "all_reduce":
        return torch.zeros, dist.all_reduce
    model = run_torch.MODELS[workload]()
    data = [[*map(torch.from_numpy, batch)] for batch in common.batches(workload)]
    if data[0][0].ndim == 4:
        model = model.to(memory_format=torch.channels_last)
        data = [(x.contiguous(memory_format=torch.channels_last), y) for x, y in data]
    optimizer = run_torch.optimizer_for(workload, model.parameters())
    if size > 1:
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def step(number):
        x, y = data[(number + rank) % len(data)]
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step, sum(4 * p.numel() for p in model.parameters())


def work(framework, workload, steps):
    """Run as one rank, and print the result."""
    prepared = {"oarlock": oarlock_rank, "torch": torch_rank}[framework](workload)
    if workload == "all_reduce":
        zeros, all_reduce = prepared
        tensors = [zeros(size // 4) for size in MESSAGE_BYTES]
        result = [median_seconds(lambda _, x=x: all_reduce(x), 50) for x in tensors]
    else:
        result = [median_seconds(prepared[0], int(steps)), prepared[1]]
    print("result", json.dumps(result))


def measure(python, framework, workload, ranks, steps):
    threads = dict.fromkeys(["OARLOCK_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with tempfile.TemporaryDirectory() as logs:
        launch = [sys.executable, "-m", "paddle.distributed.launch", "--log_dir", logs]
        rank = [python, __file__, "--rank-of", framework, workload, str(steps)]
        command = [*launch, "--nproc_per_node", str(ranks), *rank]
        done = subprocess.run(
            command, env=os.environ | threads | loopback, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.rpartition("result")[2].splitlines()[0])


def print_estimates(steps, costs):
    per_call, per_byte = costs[0], (costs[-1] - costs[0]) / MESSAGE_BYTES[-1]
    print(f"\n{FORMULA}\nHere a = {per_call * 1e6:.0f} us and b = {per_byte * 1e9:.2f} ns.\n")
    print("| Workload | Assumed network |", " | ".join(f"{n} hosts" for n in HOSTS), "|")
    print("|---" * (2 + len(HOSTS)) + "|")
    for workload, (one, two, size) in steps.items():
        calls = 3 + size // (25 << 20)  # The buckets, and the record of which were used.
        for network, (latency, bandwidth) in NETWORKS.items():
            cells = []
            for n in HOSTS:
                waiting = calls * 2 * (n - 1).bit_length() * (latency + per_call)
                moving = 2 * (n - 1) / n * size * (1 / bandwidth + per_byte)
                cells.append(f"about {n * one / (two + waiting + moving):.1f}x")
            print(f"| {workload} | {network}, {latency * 1e6:g} us |", " | ".join(cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workloads", nargs="+", default=["resnet", "gpt"])
    parser.add_argument("--torch-python", help="a Python that has PyTorch")
    parser.add_argument("--steps", type=int, default=20, help="timed in each run")
    parser.add_argument("--rounds", type=int, default=3, help="runs, of which the median counts")
    parser.add_argument("--rank-of", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_of:
        work(*options.rank_of)
        return
    pythons = {"oarlock": sys.executable, "torch": options.torch_python}
    pythons = {framework: python for framework, python in pythons.items() if python}

    steps = {}
    print("| Workload | Framework | 1 rank, samples/s | 2 ranks, samples/s | Ratio |")
    print("|---" * 5 + "|")
    for workload in options.workloads:
        batch = len(common.batches(workload)[0][0])
        for framework, python in pythons.items():
            runs = [
                measure(python, framework, workload, ranks, options.steps)
                for ranks in (1, 2) * options.rounds
            ]
            one, two = (statistics.median(run[0] for run in runs[i::2]) for i in (0, 1))
            steps.setdefault(workload, (one, two, runs[0][1]))
            rates = f"{batch / one:.1f} | {2 * batch / two:.1f} | {2 * one / two:.2f}x"
            print(f"| {workload} | {framework} | {rates} |", flush=True)

    costs = {name: measure(python, name, "all_reduce", 2, 0) for name, python in pythons.items()}
    print("\n| All-reduce on 2 ranks, bytes |", " | ".join(f"{name}, us" for name in costs), "|")
    print("|---" * (1 + len(costs)) + "|")
    for size, *times in zip(MESSAGE_BYTES, *costs.values()):
        print(f"| {size:,} |", " | ".join(f"{each * 1e6:,.0f}" for each in times), "|")
    print_estimates(steps, costs["oarlock"])


if __name__ == "__main__":
    main()
