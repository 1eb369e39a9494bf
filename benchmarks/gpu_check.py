"""Check the XLA back end on a GPU, and time it beside PyTorch and JAX, within ten minutes.

    python benchmarks/gpu_check.py [--quick] [--parts checks timings] [WORKLOAD ...]

It runs the Oarlock of this clone, which need not be installed. The checks are the tests in
tests/xla. They need pytest, and use pytest-xdist if it is there. For the timings, several processes
compile at once, and then take turns on the device. Every step reads its loss.

A line is printed for each check and case as soon as it is known, and a summary at the end, where
"-" is a case that failed, ran out of time, or whose framework is not installed. The exit status is
1 if a check fails, or if one of Oarlock's cases is missing or differs from its results on the CPU.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import fcntl
import functools
import importlib
import importlib.util
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

from compare import CORES, WORKLOADS, agrees, show

import common

ROOT = Path(__file__).parents[1]
SCALES = {"mlp": 64, "resnet": 8, "mobile": 8, "gpt": 8, "lstm": 8, "recsys": 8, "pinn": 64}
COLUMNS = {  # name: module, mode
    "torch": ("run_torch", "eager"),
    "torch.compile": ("run_torch", "static"),
    "jax.jit": ("run_jax", "step"),
    "eager": ("run_paddle", "xla-eager"),
    "step": ("run_paddle", "xla-step"),
    "cpu": ("run_paddle", "eager"),  # For its results. It is not timed.
}
OURS, PEERS = ["step", "eager"], ["torch", "torch.compile", "jax.jit"]
TIMED_SECONDS, LEAST_STEPS = 0.25, 5
GRACE_SECONDS = 40  # To finish the case that is compiling at the limit, and again to time them all.


class Extent(NamedTuple):
    check_seconds: int
    compile_seconds: int
    columns: list[str]


QUICK, WHOLE = Extent(85, 65, ["step", "torch"]), Extent(200, 270, OURS + PEERS)


# In a worker


def report(case, **facts):
    print(f"\n{json.dumps({'case': case, **facts})}", flush=True)


@contextlib.contextmanager
def surviving(case):
    try:
        yield
    except Exception:
        report(case, details=brief(traceback.format_exc(-3)))


def brief(text, most=1200):
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


class CheckReporter:
    """A plug-in for pytest, whose own report would be lost if time ran out."""

    def pytest_runtest_logstart(self, nodeid):
        report(nodeid, outcome="unfinished")

    def pytest_runtest_logreport(self, report):
        if not report.passed or report.when == "call":
            self._tell(report)

    def pytest_collectreport(self, report):
        if not report.passed:
            self._tell(report)

    def _tell(self, found):
        details = brief(found.longreprtext) if found.failed else ""
        report(found.nodeid, outcome=found.outcome, details=details)


def check(arguments):
    import pytest

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Their warnings would count as errors.
    os._exit(pytest.main(arguments, [CheckReporter()]))


def prepare(case):
    """Compile and take five steps. Returns the function that takes one, and its batches."""
    (column, workload, dtype), began, handed = case, time.monotonic(), []
    module, mode = COLUMNS[column]
    common.SCALE = SCALES.get(workload, 1) if common.DEVICE == "gpu" else 1
    common.measure = lambda step, data, moved=list: handed.extend([step, data, moved])
    importlib.import_module(module).main(workload, mode, dtype)
    step, data, moved = handed
    losses = [step(*data[i % 4]) for i in range(5)]
    report(case, losses=losses, moved=moved(), first_s=time.monotonic() - began)
    return step, data


def milliseconds(step, data):
    times, end = [], time.perf_counter() + TIMED_SECONDS
    while len(times) < LEAST_STEPS or time.perf_counter() < end:
        start = time.perf_counter()
        step(*data[len(times) % 4])
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def work(cases, lock, deadline):
    """The lock is shared while compiling, and held alone while timing."""
    with open(lock) as turn:
        fcntl.flock(turn, fcntl.LOCK_SH)
        ready = []
        signal.alarm(int(deadline - time.time()) + GRACE_SECONDS)  # A hang must not block the rest.
        for case in cases:
            with surviving(case):
                if time.time() < deadline:
                    ready.append((case, *prepare(case)))
        signal.alarm(0)
        fcntl.flock(turn, fcntl.LOCK_UN)
        fcntl.flock(turn, fcntl.LOCK_EX)
        for case, step, data in ready:
            with surviving(case):
                if case[0] != "cpu":
                    report(case, ms=milliseconds(step, data))
        os._exit(0)  # Still holding the lock, so that closing the device disturbs nobody.


# In the parent


def reports(name, python, task, seconds, **variables):
    """What a worker reports. It is killed, with all that it has started, after `seconds`."""

    def end_in_time():
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)

    paths = filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")])
    variables |= {"PYTHONPATH": os.pathsep.join(paths), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    process = subprocess.Popen(
        [python, __file__, *task],
        cwd=ROOT,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    with process, concurrent.futures.ThreadPoolExecutor(1) as watchdog:
        watchdog.submit(end_in_time)
        yield from (json.loads(line) for line in process.stdout if line.startswith('{"case"'))
        status = process.wait()
    if status:
        why = f"was killed, as after {seconds:.0f} s" if status < 0 else f"ended with {status}"
        yield {"case": name, "outcome": "failed", "details": f"The process {why}."}


def run_checks(options):
    """Returns a function that prints the summary, and returns whether all have passed."""
    arguments = ["tests/xla", "--tb=short", "--color=no", f"--device={options.device}"]
    arguments += ["-k", options.k] if options.k else []
    arguments += [] if options.quick else ["--full"]
    if importlib.util.find_spec("xdist"):
        arguments += ["-p", "xdist", f"--numprocesses={min(CORES, 12)}", "--dist=worksteal"]
    task, seconds = (
        ["--check", json.dumps(arguments)],
        options.limit or options.extent.check_seconds,
    )
    results = {}
    for facts in reports("pytest", sys.executable, task, seconds):
        name = facts["case"].removeprefix("tests/xla/")
        results[name] = facts
        if facts["outcome"] != "unfinished":
            print(f"{facts['outcome']} {name}\n{facts['details']}".rstrip(), flush=True)
    return functools.partial(show_checks, results)


def show_checks(results):
    counts = collections.Counter(facts["outcome"] for facts in results.values())
    print("Checks:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    for name, facts in results.items():
        if facts["outcome"] in ("failed", "unfinished"):
            lines = facts.get("details", "").splitlines()
            reason = next((line for line in lines if line.startswith("E ")), "".join(lines[-1:]))
            print(f"  {facts['outcome']} {name}  {reason[:160]}")
    return not counts["failed"] and not counts["unfinished"]


def groups(options):
    """The cases of each worker: a share of the workloads and dtypes, in some columns."""
    shares = [(OURS, 16), (["cpu"], 4), (["torch"], 1), (["jax.jit"], 3), (["torch.compile"], 7)]
    for columns, most in shares:
        dtypes = ["float32"] if columns == ["cpu"] else options.dtypes
        pairs = list(itertools.product(options.workloads, dtypes))
        count = min(most, CORES, len(pairs))
        for first in range(count):
            yield [
                (column, workload, dtype)
                for column in columns
                if column in [*options.columns, "cpu"]
                for workload, dtype in pairs[first::count]
                if (column, workload) != ("torch.compile", "pinn")  # It has no double backward.
            ]


def run_group(cases, options, lock, results):
    seconds = options.limit or options.extent.compile_seconds
    for facts in reports(
        ["the worker that began with", *cases[0]],
        options.peers if cases[0][0] in PEERS else sys.executable,
        ["--work", json.dumps([cases, lock, time.time() + seconds])],
        seconds + 2 * GRACE_SECONDS,
        BENCHMARK_DEVICE="gpu" if options.device == "gpu" else "cpu",
        OMP_NUM_THREADS="2",
    ):
        case = tuple(facts.pop("case"))
        results.setdefault(case, {}).update(facts)
        print(f"{' '.join(case)}: {described(facts)}\n", end="", flush=True)


def described(facts):
    if "losses" in facts:
        return f"ready in {facts['first_s']:.1f} s, with a loss of {facts['losses'][-1]:.5g}"
    return f"{facts['ms']:.3f} ms" if "ms" in facts else f"FAILED\n{facts['details']}"


def show_table(results, options, dtype):
    """Returns whether Oarlock's cases have all run and are right."""
    passed = True
    show(f"ms, {dtype}", [*PEERS, *OURS[::-1], "eager/torch", "step/best"], [])
    for workload in options.workloads:
        row = {column: results.get((column, workload, dtype), {}) for column in PEERS + OURS[::-1]}
        times = {column: facts["ms"] for column, facts in row.items() if "ms" in facts}
        cells = {column: f"{times[column]:.3f}" if column in times else "-" for column in row}
        reference = results.get(("cpu", workload, "float32"), {})
        for column in set(OURS) & set(options.columns):
            is_checked = column in times and "losses" in reference
            if not (is_checked and agrees(row[column], reference, dtype)):
                passed = False
                cells[column] += " WRONG" if is_checked else " ?" * (column in times)
        ratios = [
            min(found) / times[ours] if found and ours in times else None
            for ours, theirs in [("eager", ["torch"]), ("step", PEERS)]
            for found in [[times[column] for column in theirs if column in times]]
        ]
        show(workload, cells.values(), ratios)
    return passed


def run_timings(options):
    """Returns a function that prints the tables, and returns whether they are right."""
    results, all_cases = {}, list(filter(None, groups(options)))
    with (
        tempfile.NamedTemporaryFile() as lock,
        concurrent.futures.ThreadPoolExecutor(len(all_cases)) as pool,
    ):
        for future in [pool.submit(run_group, x, options, lock.name, results) for x in all_cases]:
            future.result()
    if options.json:
        options.json.write_text(json.dumps({" ".join(k): v for k, v in results.items()}, indent=1))
    return lambda: False not in [show_table(results, options, dtype) for dtype in options.dtypes]


def main():
    parts, dtypes = {"checks": run_checks, "timings": run_timings}, ["float32", "bfloat16"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--dtypes", nargs="+", choices=dtypes, default=dtypes)
    parser.add_argument("--quick", action="store_true", help="do less, within four minutes")
    parser.add_argument("--columns", nargs="+", choices=WHOLE.columns, help="what to time")
    parser.add_argument("-k", help="which checks to run, as in pytest")
    parser.add_argument("--device", default="gpu", choices=["gpu", "xla:cpu"])
    parser.add_argument("--peers", default=sys.executable, help="a Python with torch and jax")
    parser.add_argument("--limit", type=float, help="seconds to check, and to compile")
    parser.add_argument("--json", type=Path, help="also write losses and first-step times here")
    parser.add_argument("--work", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--check", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.check:
        check(options.check)
    if options.work:
        work(*options.work)
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()!r}")
    options.extent = QUICK if options.quick else WHOLE
    options.columns = options.columns or options.extent.columns
    began = time.monotonic()
    summaries = {part: parts[part](options) for part in options.parts}
    failed = [part for part, summarize in summaries.items() if not summarize()]
    verdict = f"FAILED: the {' and the '.join(failed)}" if failed else "Passed"
    print(f"{verdict}, in {time.monotonic() - began:.0f} s.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
