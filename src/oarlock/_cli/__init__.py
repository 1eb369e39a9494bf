"""The `oarlock` command."""

from __future__ import annotations

import argparse
import io
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import device, version
from .._backends import cpu
from . import model
from .survey import report, survey

_OVERRIDE = Path(__file__).parents[1] / "_compat" / "override"
_RUN_USAGE = "oarlock run (script.py | -m module | -c code) [arguments ...]"
_CHECK_STATUS = (
    "The exit status is 0 if nothing is missing, 1 if something is, 2 for a bad command, and 3 if "
    "nothing is missing but not everything could be read. Arguments are not checked."
)


def _run(arguments: Sequence[str]) -> int:
    """Become Python, with Oarlock's `paddle` ahead of any other for it and all its children."""
    path = os.pathsep.join(filter(None, [str(_OVERRIDE), os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, *arguments], {**os.environ, "PYTHONPATH": path}
    if os.name == "posix":  # Signals and the exit code are then the script's own.
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, env=environment)


def _info() -> int:
    facts = {
        "oarlock": version.oarlock_version,
        "paddle API": version.full_version,
        "python": platform.python_version(),
        **cpu.describe(),
        "devices": ", ".join(["cpu", *device.get_available_device()]),
    }
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:<{width}}  {value}")
    return 0


def _print_any_name() -> None:
    for stream in (sys.stdout, sys.stderr):  # A file's name may be in any encoding.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _check(paths: Sequence[Path]) -> int:
    result = survey(paths)
    _print_any_name()
    for problem in (
        result.problems if result.files else ["There is no .py or .ipynb file to check."]
    ):
        print(problem, file=sys.stderr)
    print(*report(result), sep="\n")
    if any(not use.doubt for use in result.missing):
        return 1
    return 3 if result.problems or not result.files else 0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    # What follows `run` belongs to Python and the script, so argparse must not see it.
    if arguments[:1] == ["run"] and arguments[1:] not in ([], ["-h"], ["--help"]):
        return _run(arguments[1:])
    parser = argparse.ArgumentParser(prog="oarlock", description="Run PaddlePaddle programs.")
    parser.add_argument("--version", action="version", version=version.oarlock_version)
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run a program on Oarlock, even where PaddlePaddle is installed"
    run = commands.add_parser("run", usage=_RUN_USAGE, help=summary, description=summary)
    commands.add_parser("info", help="show the CPU target, threads, devices and kernel cache")
    summary = "list the Paddle names that a project uses and Oarlock lacks, without running it"
    check = commands.add_parser("check", help=summary, description=summary, epilog=_CHECK_STATUS)
    check.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    summary = "describe an exported model, and time it by layer"
    inspect = commands.add_parser("model", help=summary, description=summary, epilog=model.STATUS)
    model.add_options(inspect)
    options = parser.parse_args(arguments)
    if options.command == "model":
        _print_any_name()
        return model.main(options, inspect.error)
    if options.command == "run":
        run.error("name a script, or a module with -m")
    if options.command == "check":
        for path in options.paths:
            if not path.exists():
                check.error(f"there is no file or folder {str(path)!r}")
        return _check(options.paths)
    return _info()
