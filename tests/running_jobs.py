"""Starting real jobs from tests. The scripts that the ranks run are in `distributed/jobs`."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
JOBS = ROOT / "tests" / "distributed" / "jobs"
LAUNCH = [sys.executable, "-m", "paddle.distributed.launch"]
PATIENCE = 240  # Seconds. Only a job that hangs comes near it.


def environment():
    """That of a process which belongs to no job.

    It may cache bytecode: compiling the package takes three times as long as the rest of a start.
    """
    unwanted = ("PADDLE_", "POD_IP", "PMI_", "SLURM_", "OMPI_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: text for name, text in os.environ.items() if not name.startswith(unwanted)}
    return kept | {"PYTHONPATH": str(ROOT / "src")}


class Job:
    """A command that runs in `folder`. Leaving the `with` block ends it."""

    def __init__(self, command, folder, name="job", **variables):
        self._log = folder / f"{name}.out"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=environment() | {"PYTHONWARNINGS": "error"} | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait(self):
        return self.process.wait(PATIENCE)


def run(command, folder, **variables):
    """The exit status and the output of a command."""
    with Job(command, folder, **variables) as job:
        return job.wait(), job.output


def launch(size, script, *arguments, flags=()):
    return [*LAUNCH, "--nproc_per_node", size, *flags, JOBS / script, *arguments]


def mpiexec(size, script, *arguments):
    starter = [Path(sys.executable).with_name("mpiexec"), "-localhost", "127.0.0.1", "-n", size]
    return [*starter, sys.executable, JOBS / script, *arguments]


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def is_running(pid):
    """A zombie that nobody has collected does not count."""
    try:
        os.kill(pid, 0)
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False
