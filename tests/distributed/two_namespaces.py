"""Two launchers in two network namespaces train one job; cutting their link ends both.

It needs root and iproute2, so it is not part of `make test`:

    sudo PYTHONPATH=tests .venv/bin/python tests/distributed/two_namespaces.py

The namespaces are its own, are joined only to each other, and are removed at the end.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from running_jobs import Job, is_running, launch, wait_until

SPACES = [f"oarlock-{os.getpid()}-{host}" for host in (0, 1)]
DEVICE, MASTER = "wire", "10.77.0.1:6070"
# The namespaces share memory, which MPI would notice and use in place of the link.
OVER_THE_LINK = {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": DEVICE, "OARLOCK_NUM_THREADS": "1"}


def ip(arguments):
    return subprocess.run(["ip", *arguments.split()], check=True, stdout=subprocess.PIPE).stdout


@contextlib.contextmanager
def two_hosts():
    with contextlib.ExitStack() as stack:
        for space in SPACES:
            ip(f"netns add {space}")
            stack.callback(ip, f"netns delete {space}")
        ip(f"-n {SPACES[0]} link add {DEVICE} type veth peer name {DEVICE} netns {SPACES[1]}")
        for number, space in enumerate(SPACES, 1):
            ip(f"-n {space} address add 10.77.0.{number}/24 dev {DEVICE}")
            ip(f"-n {space} link set {DEVICE} up")
            ip(f"-n {space} link set lo up")
        yield


@contextlib.contextmanager
def job(ranks, *script):
    command = launch(ranks, *script, flags=["--nnodes", 2, "--master", MASTER])
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        inside = [["ip", "netns", "exec", space, *command] for space in SPACES]
        jobs = (Job(each, Path(name), each[3], **OVER_THE_LINK) for each in inside)
        yield Path(name), [*map(stack.enter_context, jobs)]


def bytes_sent():
    return int(ip(f"netns exec {SPACES[0]} cat /sys/class/net/{DEVICE}/statistics/tx_bytes"))


def main():
    with two_hosts():
        for script in ("training.py", "collectives.py"):
            with job(2, script) as (_, launchers):
                for host, launcher in enumerate(launchers):
                    assert launcher.wait() == 0, launcher.output
                    assert f"all checks passed on rank {2 * host} of 4" in launcher.output
            print(f"{script} passed on 2 hosts of 2 ranks; {bytes_sent():,} bytes sent so far")
        assert bytes_sent() > 1 << 20, "the tensors did not cross the link"

        with job(1, "faults.py", "goes_on") as (folder, launchers):
            wait_until((folder / "struck").exists)
            ip(f"-n {SPACES[1]} link set {DEVICE} down")
            cut = time.monotonic()
            for launcher in launchers:
                assert launcher.wait() != 0, launcher.output
                assert "Lost contact with the host 10.77.0." in launcher.output, launcher.output
            seconds = time.monotonic() - cut
            assert seconds < 30
            assert not any(is_running(int(path.stem)) for path in folder.glob("*.pid"))
        print(f"both launchers failed {seconds:.0f} s after their link was cut")


if __name__ == "__main__":
    main()
