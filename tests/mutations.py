"""Whether the tests can fail: a seeded sample of small changes to the source, one at a time.

    python tests/mutations.py [--seed 0] [--count 200] [--again]

One run of the suite under coverage finds the tests that reach each line, child processes included.
Each mutant then meets those tests, in a copy of the source. One that no test reaches has survived.
`--again` reuses the map of the last run, and adds the tests that it does not know.

mutmut rewrites every function into a trampoline, which the tracer would then convert, and
cosmic-ray runs the whole suite for each mutant. So this uses coverage.py and `ast` directly.
"""

import argparse
import ast
import collections
import contextlib
import copy
import hashlib
import os
import queue
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import coverage
import pytest

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "mutations"
MOST_TESTS, SECONDS, MOST_BYTES = 400, 240, 8 << 30  # For one mutant.
PAIRS = [
    *[(ast.Add, ast.Sub), (ast.Mult, ast.FloorDiv), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or)],
    *[(ast.Eq, ast.NotEq), (ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Is, ast.IsNot)],
    (ast.In, ast.NotIn),
]
SWAPS = {ast.Div: ast.Mult, **dict(PAIRS), **{b: a for a, b in PAIRS}}
NAMES = {"min": "max", "max": "min", "any": "all", "all": "any"}


class Mutant(NamedTuple):
    path: Path  # From the root.
    node: ast.AST
    function: range  # The lines of the one around it.
    text: str

    def __str__(self):
        old, new = (text.splitlines()[0][:70] for text in (ast.unparse(self.node), self.text))
        return f"{self.path}:{self.node.lineno}: {old}  ->  {new}"

    def source(self):
        lines, node = (ROOT / self.path).read_bytes().splitlines(keepends=True), self.node
        before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(
            lines[node.end_lineno :]
        )
        text = f"({self.text})" if isinstance(node, ast.expr) else self.text
        return before + text.encode() + after


def changed(node):
    """The text of a mutation of `node`, or None."""
    new = copy.copy(node)
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPS:
            new.op = SWAPS[type(op)]()
        case ast.Compare(ops=[first, *rest]):
            new.ops = [SWAPS[type(first)](), *rest]
        case ast.UnaryOp(op=ast.Not() | ast.USub() | ast.Invert()):
            new = node.operand
        case ast.Constant(value=bool(value)):
            new.value = not value
        case ast.Constant(value=int(value) | float(value)):
            new.value = value + 1
        case ast.IfExp():
            new.body, new.orelse = node.orelse, node.body
        case ast.Call(func=ast.Name(id=name)) if name in NAMES:
            new.func = ast.Name(NAMES[name])
        case ast.Expr(value=ast.Call()):
            new = ast.Pass()
        case _:
            return None
    return ast.unparse(new)


def statements_of(function):
    """All that a call runs, but not annotations, messages, or the bodies of inner functions."""
    waiting = list(function.body)
    while waiting:
        node = waiting.pop()
        if not isinstance(node, (ast.FunctionDef, ast.JoinedStr, ast.Assert, ast.pattern)):
            yield node
            annotation = getattr(node, "annotation", None)
            waiting += (child for child in ast.iter_child_nodes(node) if child is not annotation)


def sample(seed, count):
    """A mutant's rank follows from its own text, so edits elsewhere keep most of the sample."""
    ranked, seen = [], collections.Counter()
    for path in sorted((ROOT / "src").rglob("*.py")):
        path, tree = path.relative_to(ROOT), ast.parse(path.read_bytes())
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            lines = range(function.body[0].lineno, function.end_lineno + 1)
            for node in statements_of(function):
                if text := changed(node):
                    name = f"{seed} {path.as_posix()} {function.name} {text}"
                    seen[name] += 1
                    rank = hashlib.sha256(f"{name} {seen[name]}".encode()).digest()
                    ranked.append((rank, Mutant(path, node, lines, text)))
    return [mutant for _, mutant in sorted(ranked, key=lambda pair: pair[0])[:count]]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """This file is also the plugin that tells coverage which test is running."""
    coverage.Coverage.current().switch_context(item.nodeid)


def environment(root=ROOT, **more):
    paths = os.pathsep.join(map(str, [root / "src", ROOT / "tests"]))
    return os.environ | {"OARLOCK_CACHE_DIR": str(WORK / "kernels"), "PYTHONPATH": paths, **more}


def collected():
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet"]
    lines = subprocess.check_output(command, cwd=ROOT, env=environment(), text=True).splitlines()
    return [line for line in lines if "::" in line]


def map_tests():
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    settings = WORK / "coverage.ini"
    settings.write_text(  # A child process takes its context from the test that starts it.
        f"[run]\nsource = {ROOT / 'src'}\ndata_file = {WORK / 'coverage'}\nparallel = true\n"
        "core = ctrace\npatch = _exit\ndisable_warnings = no-data-collected\n"
        "context = ${PYTEST_CURRENT_TEST}\n"
    )
    measured = environment(COVERAGE_PROCESS_START=str(settings))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "mutations", "-n", "auto", "--tb=no"]
    subprocess.run([*command, "--dist", "worksteal"], cwd=ROOT, env=measured)
    subprocess.check_call([sys.executable, "-m", "coverage", "combine", "-q", "--rcfile", settings])
    (WORK / "tests.txt").write_text("\n".join(collected()))


def tests_for(mutant, data, tests, new):
    """Those of its line, then those of its function: a cached result hides the line from most."""
    contexts = data.contexts_by_lineno(str(ROOT / mutant.path))
    own = range(mutant.node.lineno, mutant.node.end_lineno + 1)
    found = {}
    for lines in (own, mutant.function, list(contexts)):
        names = {name.rsplit(" (", 1)[0] for line in lines for name in contexts.get(line, ())}
        by_function = collections.defaultdict(list)
        for name in sorted(names & tests):
            by_function[name.partition("[")[0]].append(name)
        turns = [(i, name) for cases in by_function.values() for i, name in enumerate(cases)]
        found |= dict.fromkeys(name for _, name in sorted(turns))
    return [*list(found)[:MOST_TESTS], *new]


def failures(tests, folder):
    """The first test to fail on the source in `folder`, or all of them after a hang or a crash."""
    listing = folder / "tests.txt"
    listing.write_text("\n".join(tests))
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "-p", "no:cacheprovider"]
    process = subprocess.Popen(
        [*command, f"@{listing}"],
        cwd=ROOT,
        env=environment(folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        text=True,
    )
    try:
        output = process.communicate(timeout=SECONDS)[0]
    except subprocess.TimeoutExpired:
        return tests
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    named = [test for test in tests if f"FAILED {test}" in output]
    return (named or tests) if process.returncode else []


def is_caught(mutant, tests, folder):
    """The tests that fail must pass without the mutation, or they would catch anything."""
    target = folder / mutant.path

    def failures_with(source, tests):
        target.write_bytes(source)
        for stale in target.parent.glob(f"__pycache__/{target.stem}.*"):
            stale.unlink()
        return failures(tests, folder) if tests else []

    failed = failures_with(mutant.source(), tests)
    return not failures_with((ROOT / mutant.path).read_bytes(), failed) and bool(failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--again", action="store_true")
    options = parser.parse_args()
    if not options.again:
        map_tests()
    data, tests = coverage.CoverageData(str(WORK / "coverage")), set(collected())
    data.read()
    new = sorted(tests - set((WORK / "tests.txt").read_text().splitlines()))
    mutants = sample(options.seed, options.count)
    chosen = [tests_for(mutant, data, tests, new) for mutant in mutants]
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    copies, workers = queue.SimpleQueue(), os.cpu_count()

    def caught(mutant, tests):
        folder = copies.get()
        try:
            verdict = is_caught(mutant, tests, folder)
        finally:
            copies.put(folder)
        print("caught  " if verdict else "SURVIVED", mutant, flush=True)
        return verdict

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(workers) as pool:
        for number in range(workers):
            shutil.copytree(ROOT / "src", Path(scratch, str(number), "src"))
            copies.put(Path(scratch, str(number)))
        count = sum(pool.map(caught, mutants, chosen))
    print(f"{count} of {len(mutants)} mutants were caught.")
    return count < 0.9 * len(mutants)


if __name__ == "__main__":
    sys.exit(main())
