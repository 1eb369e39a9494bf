"""The launcher's command line."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

from ...utils import strtobool
from .._ranks import FIRST_PORT, device_numbers
from .._unsupported import ADVICE

_HINTS = ("legacy", "enable_gpu_log", "gloo_port", "with_gloo")
_REFUSED = (
    *("auto_parallel_config", "auto_cluster_config", "auto_tuner_json"),
    *("servers", "trainers", "trainer_num", "server_num"),
)


def _at_least(low: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if ":" in text:
            raise argparse.ArgumentTypeError("a job cannot grow or shrink: give one number")
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}")
        return int(text)

    return whole_number


def _truth(text: str) -> bool:
    try:
        return strtobool(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected true or false, but got {text!r}") from None


def _listed(text: str) -> list[str]:
    return text.split(",")


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.removeprefix("http://").rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise argparse.ArgumentTypeError(f"expected ip:port, but got {text!r}")
    return host, int(port)


# A flag, its type, its default and its help. As in Paddle, PADDLE_<FLAG> overrides each.
_FLAGS: list[tuple[str, Callable[[str], Any], Any, str]] = [
    ("nproc_per_node", _at_least(1), None, "ranks on this host (default: one for each device)"),
    ("devices", _listed, None, "GPUs, such as 0,1; each gets a rank (default: all visible)"),
    ("nnodes", _at_least(1), None, "hosts in the job, each of which runs a launcher (default: 1)"),
    ("master", _address, None, "ip:port on one of the hosts, where the launchers meet"),
    ("rank", _at_least(-1), -1, "this host's position (default: the master's host is first)"),
    ("sort_ip", _truth, False, "order the hosts by their addresses"),
    ("host", str, None, "this host's address, for the ranks' endpoints"),
    ("ips", _listed, None, "every host's address, in order, in place of --master and --nnodes"),
    ("start_port", _at_least(1), FIRST_PORT, "the first endpoint's port, and that of --ips"),
    ("job_id", str, "default", "a name that all launchers of the job must share"),
    ("log_dir", str, "log", "the folder for workerlog.N (default: log)"),
    ("log_overwrite", _truth, False, "empty the logs first, instead of appending"),
    ("log_level", str.upper, "INFO", "above INFO, the launcher reports only failures"),
    ("max_restart", _at_least(0), 0, "how often to start a failed job again (default: 0)"),
    ("elastic_level", int, -1, "1 or less: the hosts of a job are fixed"),
    ("elastic_timeout", _at_least(1), 600, "seconds to wait for the other hosts (default: 600)"),
    ("run_mode", str, "collective", "only collective"),
]


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m paddle.distributed.launch", description="Run a script on several ranks."
    )
    for name, kind, default, meaning in _FLAGS:
        others = ["--gpus", "--npus", "--xpus"] if name == "devices" else []
        parser.add_argument(f"--{name}", *others, type=kind, default=default, help=meaning)
    for name in (*_HINTS, *_REFUSED):
        parser.add_argument(f"--{name}", help=argparse.SUPPRESS)
    parser.add_argument("training_script", help="a Python file, or any other program")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    options = parser.parse_args(arguments)
    for name, kind, _, _ in _FLAGS:
        variable = "POD_IP" if name == "host" else f"PADDLE_{name.upper()}"
        try:
            if os.environ.get(variable):
                setattr(options, name, kind(os.environ[variable]))
        except (ValueError, argparse.ArgumentTypeError) as error:
            parser.error(f"{variable}: {error}")
    if options.ips:
        options.master = options.master or (options.ips[0], options.start_port)
    options.nnodes = options.nnodes or len(options.ips or [None])
    try:
        options.devices = device_numbers(options.devices)
    except ValueError as error:
        parser.error(f"--gpus: {error}")
    options.nproc_per_node = options.nproc_per_node or len(options.devices or [None])
    if problem := _problem(options):
        parser.error(problem)
    return options


def _problem(options: argparse.Namespace) -> str | None:
    for name in _REFUSED:
        if getattr(options, name):
            return f"--{name} is not supported. {ADVICE}"
    if options.run_mode != "collective":
        return f"--run_mode {options.run_mode} is not supported. {ADVICE}"
    if options.elastic_level > 1:
        return "--elastic_level: a job cannot grow or shrink. --max_restart starts it again."
    if options.nnodes > 1 and options.master is None:
        return "a job on several hosts needs --master ip:port."
    if options.rank >= options.nnodes:
        return f"--rank {options.rank} is not among --nnodes {options.nnodes}."
    return None
