"""Whether our predictor matches real Paddle's on the graphs of GitHub's PaddlePaddle/GraphNet.

Real Paddle exports each graph, with seeded weights drawn from its statistics. Outcomes are kept in
a file, and a graph that agreed or that Paddle could not run is not tried again.

A threshold, or a deep network of random weights, magnifies rounding. So where outputs differ,
Paddle runs again with the last bits of its numbers changed, to show how much rounding explains.
"""

import argparse
import collections
import functools
import gc
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import graphs
import numpy as np

from oarlock import inference
from oarlock._exchange.interpreter import Runner
from oarlock._exchange.pieces import Piece

TOLERANCE = {"float16": 1e-2}  # Of an output's largest magnitude. For other dtypes, it is 1e-4.
RARE = 1e-5  # The share of a mask that may fall on the other side of its threshold.
NUDGE, LEEWAY = 3e-7, 10  # A relative change, and how many times its effect rounding may have.
AGREES, SENSITIVE, NO_ANSWER = "agrees", "agrees but for rounding", "has no answer from Paddle"
SETTLED = {AGREES, SENSITIVE, NO_ANSWER}
MANY_PIECES, SLOW_SECONDS = 10, 0.01


def errors(found, expected):
    """How many elements are wrong, and by how much at most."""
    count, worst, allowed = 0, 0.0, 0
    parts = [np.array_split(x.ravel(), 1 + x.size // 2**20) for x in (found, expected)]
    if expected.dtype.kind in "fc":
        largest = max(abs(part[np.isfinite(part)]).max(initial=0) for part in parts[1])
        allowed = TOLERANCE.get(expected.dtype.name, 1e-4) * largest + 1e-7
    for ours, theirs in zip(*parts):  # An output may take a gigabyte.
        a, b = (x[ours != theirs].astype(np.result_type(x, float)) for x in (ours, theirs))
        wrong = ~np.isclose(a, b, 0, allowed, equal_nan=True)
        count, worst = count + int(wrong.sum()), abs(a[wrong] - b[wrong]).max(initial=worst)
    return count, worst


def served(prefix):
    start = time.process_time()
    predictor = inference.create_predictor(
        inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    )
    with np.load(f"{prefix}.inputs.npz") as inputs:
        for name, array in inputs.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    first = time.process_time()
    alone, pieces, apply, call = [], [], Runner.apply, Piece.__call__
    with (
        mock.patch.object(Runner, "apply", lambda *a: (alone.append(a[1]), apply(*a))[1]),
        mock.patch.object(Piece, "__call__", lambda *a: (pieces.append(a[0]), call(*a))[1]),
    ):
        predictor.run()
    facts = {"first_seconds": first - start, "seconds": time.process_time() - first}
    facts |= {"pieces": len(pieces), "alone": collections.Counter(s.operation.name for s in alone)}
    names = predictor.get_output_names()
    return facts, {name: predictor.get_output_handle(name).copy_to_cpu() for name in names}


def recorded(exporter, folder, prefix, nudge=0):
    """Paddle's reply, and its outputs if it has any."""
    print(json.dumps([str(folder), prefix, nudge]), file=exporter.stdin, flush=True)
    if not (line := exporter.stdout.readline()):
        sys.exit("Paddle's interpreter has ended. The .log file beside the outcomes says why.")
    if "problem" in (reply := json.loads(line)):
        return reply, {}
    with np.load(f"{prefix}.outputs.npz") as outputs:
        return reply, dict(outputs)


def compared(ours, theirs, nudged):
    """`nudged` gives Paddle's outputs when the weights and inputs change in their last bits."""
    facts = {"outcome": AGREES}
    for name, expected in theirs.items():
        found = ours[name]
        if not found.size and not expected.size:  # Paddle loses the shape and dtype.
            continue
        if (found.shape, found.dtype) != (expected.shape, expected.dtype):
            problem = f"is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
            return {"outcome": "differs", "problem": f"{name} {problem}"}
        count, worst = errors(found, expected)
        if count:
            other = nudged().get(name, expected)
            own = errors(other, expected) if other.shape == expected.shape else (0, 0)
            problem = f"{name} has {count} of {found.size} off by up to {worst:.3g}"
            problem += ", and nudging puts Paddle's own {} off by up to {:.3g}".format(*own)
            is_rare = found.dtype.kind in "biu" and count <= RARE * found.size and worst == 1
            if not (is_rare or (count <= LEEWAY * own[0] and worst <= LEEWAY * own[1])):
                return {"outcome": "differs", "problem": problem}
            facts = {"outcome": SENSITIVE, "problem": problem}
        elif not np.isfinite(expected).any():
            facts.setdefault("problem", f"{name} has no finite element in either predictor")
    return facts


def outcome(exporter, folder, prefix):
    gc.collect()  # The last predictor.
    facts, theirs = recorded(exporter, folder, prefix)
    if not theirs:
        return facts | {"outcome": NO_ANSWER}
    try:
        timings, ours = served(prefix)
    except Exception as error:
        problem = " ".join([repr(error), *getattr(error, "__notes__", ())])
        return facts | {"outcome": "raises", "problem": problem}
    nudged = functools.cache(lambda: recorded(exporter, folder, prefix, NUDGE)[1])
    return facts | timings | compared(ours, theirs, nudged)


def queue(every, known, options):
    """The graphs to try. A sample makes up for each that Paddle could not run."""
    wanted = [g for g in every if re.search(options.only, g.name) and g.cost < options.cost * 1e9]
    if options.sample is None:
        yield from sorted(wanted, key=lambda graph: graph.cost)
        return
    tried = set()
    while True:
        usable = [g for g in wanted if known.get(g.name, {}).get("outcome") != NO_ANSWER]
        covered = set().union(*(g.features for g in usable if g.name in tried))
        if not (chosen := graphs.covering(usable, covered)):
            break
        tried.update(graph.name for graph in chosen)
        yield from chosen
    yield from [graph for graph in graphs.shuffled(wanted) if graph.name not in tried][
        : options.sample
    ]


def report(every, known):
    for name, facts in sorted(known.items()):
        if "problem" in facts:
            print(f"{name} {facts['outcome']}: {facts['problem']}")
        if facts.get("pieces", 0) >= MANY_PIECES:
            print(f"{name} runs as {facts['pieces']} pieces, and alone: {dict(facts['alone'])}")
        if facts.get("seconds", 0) > facts.get("paddle_seconds", 0) + SLOW_SECONDS:
            print(f"{name} takes {facts['seconds']:.3f} s, Paddle {facts['paddle_seconds']:.3f} s")
    counts = collections.Counter(facts["outcome"] for facts in known.values())
    print(f"Of {len(every)} graphs, {len(known)} were tried: {dict(counts)}")
    agreeing = [g for g in every if known.get(g.name, {}).get("outcome") in (AGREES, SENSITIVE)]
    features = [set().union(*(g.features for g in each)) for each in (agreeing, every)]
    operators = [{feature.partition("(")[0] for feature in each} for each in features]
    print("Those that agree have {} of {} operators,".format(*map(len, operators)), end=" ")
    print("and {} of {} combinations of attributes and dtypes.".format(*map(len, features)))
    return AGREES in counts and counts.keys() <= SETTLED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a copy of GraphNet")
    add("paddle", help="an interpreter that has PaddlePaddle 3.3")
    add("--sample", type=int, metavar="N", help="cover every attribute cheaply, then N at random")
    add("--only", default="", metavar="PATTERN", help="only the graphs with this in their names")
    add("--cost", type=float, default=np.inf, help="leave out graphs of about this many seconds")
    add("--timeout", default="600", metavar="SECONDS", help="for Paddle, with each graph")
    add("--outcomes", type=Path, default=Path("build/graphnet.jsonl"), help="delete it to restart")
    options = parser.parse_args()
    if not (every := graphs.read_all(root := options.folder / "paddle_samples")):
        parser.error(f"{root} has no graphs")
    options.outcomes.parent.mkdir(parents=True, exist_ok=True)
    options.outcomes.touch()
    known = dict(map(json.loads, options.outcomes.read_text().splitlines()))
    with tempfile.TemporaryDirectory() as scratch, options.outcomes.open("a", 1) as kept:
        prefix = f"{scratch}/model"
        script = Path(__file__).with_name("export.py")
        command = [options.paddle, "-E", script, options.timeout]  # Not our PYTHONPATH.
        with (
            options.outcomes.with_suffix(".log").open("w") as log,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            ) as exporter,
        ):
            for name, _, _ in queue(every, known, options):
                if known.get(name, {}).get("outcome") not in SETTLED:
                    print(name, end=" ", flush=True)
                    known[name] = outcome(exporter, root / name, prefix)
                    print(known[name]["outcome"])
                    print(json.dumps([name, known[name]]), file=kept)
    return report(every, known)


if __name__ == "__main__":
    sys.exit(not main())
