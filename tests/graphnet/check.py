"""Whether our predictor matches real Paddle's on the graphs of GitHub's PaddlePaddle/GraphNet.

Real Paddle exports each graph, with seeded weights drawn from its statistics. Outcomes are kept in
a file, and a graph that agreed or that Paddle could not run is not tried again.
"""

import argparse
import collections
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
AGREES, NO_ANSWER = "agrees", "has no answer from Paddle"
MANY_PIECES, SLOW_SECONDS = 10, 0.01


def difference(found, expected):
    """How `found` is wrong, if it is."""
    if not found.size and not expected.size:  # Paddle loses the shape and dtype.
        return None
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return f"is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
    if expected.dtype.kind in "fc":
        largest = abs(expected[np.isfinite(expected)]).max(initial=0)
        allowed = TOLERANCE.get(expected.dtype.name, 1e-4) * largest + 1e-7
        wrong = ~np.isclose(found, expected, 0, allowed, equal_nan=True)
    else:
        wrong = found != expected
    if not wrong.any():
        return None
    return f"has {wrong.sum()} of {wrong.size} wrong: {found[wrong][:3]}, not {expected[wrong][:3]}"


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
    with np.load(f"{prefix}.outputs.npz") as outputs:
        for name, expected in outputs.items():
            if problem := difference(predictor.get_output_handle(name).copy_to_cpu(), expected):
                return facts | {"outcome": "differs", "problem": f"{name} {problem}"}
            if expected.size and not np.isfinite(expected).any():
                facts["problem"] = f"{name} has no finite element in either predictor"
    return facts | {"outcome": AGREES}


def outcome(exporter, folder, prefix):
    print(folder, file=exporter.stdin, flush=True)
    if not (reply := exporter.stdout.readline()):
        sys.exit("Paddle's interpreter has ended. The .log file beside the outcomes says why.")
    theirs = json.loads(reply)
    if "problem" in theirs:
        return theirs | {"outcome": NO_ANSWER}
    try:
        return theirs | served(prefix)
    except Exception as error:
        problem = " ".join([repr(error), *getattr(error, "__notes__", ())])
        return theirs | {"outcome": "raises", "problem": problem}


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
    agreeing = [g for g in every if known.get(g.name, {}).get("outcome") == AGREES]
    features = [set().union(*(g.features for g in each)) for each in (agreeing, every)]
    operators = [{feature.partition("(")[0] for feature in each} for each in features]
    print("Those that agree have {} of {} operators,".format(*map(len, operators)), end=" ")
    print("and {} of {} combinations of attributes and dtypes.".format(*map(len, features)))
    return AGREES in counts and counts.keys() <= {AGREES, NO_ANSWER}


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
        command = [options.paddle, "-E", script, prefix, options.timeout]  # Not our PYTHONPATH.
        with (
            options.outcomes.with_suffix(".log").open("w") as log,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            ) as exporter,
        ):
            for name, _, _ in queue(every, known, options):
                if known.get(name, {}).get("outcome") not in (AGREES, NO_ANSWER):
                    print(name, end=" ", flush=True)
                    known[name] = outcome(exporter, root / name, prefix)
                    print(known[name]["outcome"])
                    print(json.dumps([name, known[name]]), file=kept)
    return report(every, known)


if __name__ == "__main__":
    sys.exit(not main())
