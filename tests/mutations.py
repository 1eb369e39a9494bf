"""Whether the tests can fail: a seeded sample of small changes to the source, one at a time.

    python tests/mutations.py [--seed 0] [--count 200] [--again] [--only TEXT ...] [--placebo]

One run of the suite under coverage finds the tests that reach each line, child processes included.
Each mutant then meets those tests, in a copy of the whole project. It is caught if one of them
fails twice, and the same run passes without it in between. This needs a POSIX system.

mutmut rewrites every function into a trampoline, which the tracer would then convert, and
cosmic-ray runs the whole suite for each mutant. So this uses coverage.py and `ast` directly.
"""

import argparse
import ast
import collections
import contextlib
import copy
import hashlib
import json
import os
import queue
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import coverage

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "mutations"
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "mutations_plugin", "-p", "no:cacheprovider"]
# For one mutant: seconds of tests, as timed under coverage, and the sizes of their batches.
LINE_SECONDS, NEARBY_SECONDS, BATCHES = 60, 8, (1, 8, 60, None)
MOST_BYTES = 4 << 30
COMPILER = "llvm.py"  # Kernels are cached by their IR, which would hide a change to this file.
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


def environment(root, **more):
    kept = {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    paths = os.pathsep.join(map(str, [root / "src", root / "tests"]))
    return kept | {"PYTHONPATH": paths, **{name: str(value) for name, value in more.items()}}


def recorded(name):
    path = WORK / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(name, values):
    (WORK / f"{name}.json").write_text(json.dumps(values, indent=0))


def map_tests(again):
    """The lines that each test reaches, and the seconds of each test that passes."""
    sources = sorted((ROOT / "src").rglob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    if not again or recorded("source") != digest:
        WORK.mkdir(parents=True, exist_ok=True)
        for stale in [*WORK.glob("coverage*"), *WORK.glob("seconds.json")]:
            stale.unlink()
    settings = WORK / "settings.ini"
    settings.write_text(  # A child process takes its context from the test that starts it.
        f"[run]\nsource = {ROOT / 'src'}\ndata_file = {WORK / 'coverage'}\nparallel = true\n"
        "core = ctrace\npatch = _exit\ndisable_warnings = no-data-collected\n"
        "context = ${PYTEST_CURRENT_TEST}\n"
    )
    measured = environment(
        ROOT,
        COVERAGE_PROCESS_START=settings,
        MUTATIONS_SECONDS=WORK / "seconds.json",
        OARLOCK_CACHE_DIR=WORK,
    )
    subprocess.run([*PYTEST, "--tb=line", "-n=auto", "--dist=worksteal"], cwd=ROOT, env=measured)
    combine = [sys.executable, "-m", "coverage", "combine", "-qa", "--rcfile", settings]
    subprocess.check_call(combine)
    for unreadable in WORK.glob("coverage.*"):  # From processes that tests kill.
        unreadable.unlink()
    record("source", digest)
    data = coverage.CoverageData(str(WORK / "coverage"))
    data.read()
    listing = subprocess.check_output([*PYTEST, "--co"], cwd=ROOT, env=environment(ROOT), text=True)
    present = set(listing.splitlines())
    return data, {name: cost for name, cost in recorded("seconds").items() if name in present}


def cheapest(names, seconds, budget):
    """Those that fit in `budget`, with an equal share of it for each test function."""
    spent, turns = collections.Counter(), []
    for name in sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest()):
        function = name.partition("[")[0]
        spent[function] += seconds[name] + 0.01
        turns.append((spent[function], name))
    for _, name in sorted(turns):
        if budget > 0:
            yield name
        budget -= seconds[name]


def tests_for(mutant, data, seconds):
    """Those of its line, then of its function and file: a cached result hides a line from most."""
    contexts = data.contexts_by_lineno(str(ROOT / mutant.path))

    def reaching(lines):
        return {name.rsplit(" (", 1)[0] for line in lines for name in contexts.get(line, ())}

    own = reaching(range(mutant.node.lineno, mutant.node.end_lineno + 1))
    groups = [(own, LINE_SECONDS), (reaching(mutant.function), NEARBY_SECONDS)]
    groups.append((reaching(contexts), NEARBY_SECONDS))
    if "" in own:  # It runs on import, so any test may depend on it.
        groups.append((set(seconds), LINE_SECONDS))
    found = []
    for names, budget in groups:
        found += cheapest((names & seconds.keys()) - set(found), seconds, budget)
    return found


class Copy:
    """The whole project, since tests give child processes the source beside their own file."""

    def __init__(self, folder, seconds):
        self.root, self.scratch, self.seconds = folder / "project", folder / "tmp", seconds
        unwanted = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "build")
        shutil.copytree(ROOT, self.root, ignore=unwanted)
        self.kernels = shutil.copytree(WORK / "kernels", folder / "kernels")

    def failure(self, tests, files, path, source):
        """The first of `tests` to fail, hang or crash while the file at `path` holds `source`."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        kernels = self.scratch / "kernels"
        kernels.mkdir(0o700)
        if path.name != COMPILER:  # Links, so that no mutant leaves a kernel for the next.
            for entry in os.scandir(self.kernels):
                os.link(entry, kernels / entry.name)
        target = self.root / path
        original = target.read_bytes()
        try:
            self._write(target, source)
            return self._run(tests, files)
        finally:
            self._write(target, original)

    @staticmethod
    def _write(target, source):
        target.write_bytes(source)
        for stale in target.parent.glob(f"__pycache__/{target.stem}.*"):
            stale.unlink()

    def _run(self, tests, files):
        listing, current = self.scratch / "tests.json", self.scratch / "current"
        listing.write_text(json.dumps(tests))
        current.write_text(tests[0])
        variables = dict.fromkeys(["HOME", "TMPDIR", "OARLOCK_CACHE_DIR"], self.scratch)
        process = subprocess.Popen(
            [*PYTEST, "-x", "--tb=no", *files],
            cwd=self.root,
            env=environment(
                self.root, MUTATIONS_TESTS=listing, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, **variables
            ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        while process.poll() is None:
            patience = 60 + 5 * self.seconds.get(current.read_text(), 0)
            if time.time() > current.stat().st_mtime + patience:
                break
            time.sleep(0.05)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return (current.read_text() or tests[0]) if process.wait() else None

    def catcher(self, tests, path, source):
        """A test that fails because of `source`, or None. Small batches collect fewer files."""
        original = (self.root / path).read_bytes()
        for size in BATCHES:
            batch, tests = tests[:size], tests[size:]
            files = sorted({name.partition("::")[0] for name in batch})  # Imports have effects.
            while batch and (failed := self.failure(batch, files, path, source)):
                start = batch[: batch.index(failed) + 1]
                anyway = self.failure(start, files, path, original)
                if not anyway and self.failure(start, files, path, source) == failed:
                    return failed
                print("Left out, since it is unreliable here:", anyway or failed, flush=True)
                batch.remove(anyway or failed)
        return None


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--again", action="store_true", help="map only the tests with new names")
    parser.add_argument("--only", nargs="+", default=[""], help="mutants with one of these texts")
    parser.add_argument("--placebo", action="store_true", help="change nothing: all must survive")
    return parser.parse_args()


def main():
    options = arguments()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    data, seconds = map_tests(options.again)
    mutants = sample(options.seed, options.count)
    mutants = [each for each in mutants if any(text in str(each) for text in options.only)]
    if options.placebo:
        mutants = [each._replace(text=ast.unparse(each.node)) for each in mutants]
    chosen = [tests_for(mutant, data, seconds) for mutant in mutants]
    catchers, copies, workers = recorded("catchers"), queue.SimpleQueue(), os.cpu_count()
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))

    def is_caught(mutant, source, tests):
        last = catchers.get(str(mutant))
        compile(source, mutant.path, "exec")  # A syntax error would count as caught.
        project = copies.get()
        try:
            tests = sorted(tests, key=lambda name: name != last)
            catchers[str(mutant)] = name = project.catcher(tests, mutant.path, source)
        finally:
            copies.put(project)
        print(f"caught   {mutant}\n{'':9}by {name}" if name else f"SURVIVED {mutant}", flush=True)
        return bool(name)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(workers) as pool:
        for number in range(workers):
            copies.put(Copy(Path(scratch, str(number)), seconds))
        count = sum(pool.map(is_caught, mutants, map(Mutant.source, mutants), chosen))
    record("catchers", catchers)  # The next run tries these first.
    print(f"{count} of {len(mutants)} mutants were caught.")
    return count > 0 if options.placebo else count < 0.9 * len(mutants)


if __name__ == "__main__":
    sys.exit(main())
