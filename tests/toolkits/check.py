"""Run the unmodified commands of Paddle's toolkits on Paddle and on Oarlock, and compare.

Each toolkit has a file here, which names its checkout from PaddlePaddle's organisation on GitHub.
Nothing is fetched or installed. Besides their framework, both interpreters (Python 3.11) need:

    pip install numpy==1.26.4 paddlenlp==3.0.0b4 aistudio-sdk==0.2.6 paddle2onnx==1.3.1 \\
        pyarrow==21.0.0 opencv-python-headless==4.10.0.84 "setuptools<80" "scikit-learn<1.5" \\
        scikit-image pyyaml filelock prettytable ujson easydict faiss-cpu gast typeguard shapely \\
        terminaltables pycocotools einops h5py hydra-core meshio==5.3.4 pyevtk \\
        scikit-optimize seaborn sympy wget pip lmdb pyclipper rapidfuzz
    pip install --no-deps imgaug==0.4.0 albumentations==1.4.10 albucore==0.0.13 tomli

The toolkits need NumPy 1: paddlenlp pins it, and imgaug and meshio do not import under NumPy 2.
For the stages on two ranks, install Oarlock with its extra `all`.

A stage passes if its command succeeds and gives finite numbers that agree with Paddle's. After
training, both frameworks start from the files that Paddle wrote, so one failure does not hide the
next. `serve` and all of nlp are scripts of our own. A stage marked `<-` gives both of them the
files that Oarlock wrote instead. Logs are in WORK/NAME/{paddle,oarlock}. With --reuse, stages that
Paddle passed before are not run on it again.

With --time, the training runs of speed.py are timed instead, with a thread for each core unless
OMP_NUM_THREADS is set. Each side's fastest step counts, less its wait for data.

Exit code: 0 if all pass; 1 if Oarlock fails a stage; otherwise 2 if Paddle does (those stages are
not counted, and mean that the set-up is wrong).
"""

import argparse
import importlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import speed
from stages import PROGRAMS, write

TOOLKITS = ["seg", "clas", "det", "nlp", "rec", "science", "ocr"]


def run(python, stage, folder, source, repo, limit):
    """The numbers that the stage gives, or its error as a string."""
    command = [re.sub("(^|=)@/", rf"\1../{source}/", str(part)) for part in stage.command]
    # An inherited PYTHONPATH could make both interpreters import the same framework.
    path = [str(folder.with_name("data")), str(repo)]
    env = dict(
        os.environ,
        PYTHONPATH=os.pathsep.join(path),
        HF_HUB_OFFLINE="1",
        MPLBACKEND="Agg",
        HF_HUB_DISABLE_TELEMETRY="1",
        PPNLP_HOME=str(folder / "home"),
        NO_ALBUMENTATIONS_UPDATE="1",
        HYDRA_FULL_ERROR="1",
    )
    for name in ("more", "seen"):  # A stage must not pass on an earlier one's results.
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "bbox.json").unlink(missing_ok=True)
    file = folder / f"{stage.name}-from-{source}.log".replace(" ", "-")
    with file.open("w") as out:
        print(subprocess.list2cmdline([python, *command]), file=out, flush=True)
        try:
            code = subprocess.run(
                [python, *command],
                cwd=folder,
                env=env,
                timeout=limit,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
            ).returncode
        except subprocess.TimeoutExpired:
            return f"still running after {limit} s"
    log = file.read_text(errors="replace").partition("\n")[2]
    errors = re.findall(r"^\s*[\w.]*(?:Error|Exception)\b.*", log, re.M)
    if code:
        return (errors or log.strip().splitlines() or [f"exit code {code}"])[-1].strip()[:240]
    try:
        found = stage.read(folder, log) if callable(stage.read) else re.findall(stage.read, log)
        numbers = np.array(found, float).ravel()
    except (OSError, ValueError, TypeError, IndexError) as error:
        return f"exit code 0, but no result: {error}"
    if not numbers.size or not np.isfinite(numbers).all():
        return f"exit code 0, but the results are {numbers[-6:]}"
    return numbers.tolist()


def compare(found, wanted, tolerance):
    if tolerance is None or isinstance(found, str) or isinstance(wanted, str):
        return found
    if len(found) != len(wanted):
        return f"{len(found)} numbers, where Paddle gives {len(wanted)}"
    wrong = np.flatnonzero(~np.isclose(found, wanted, rtol=tolerance, atol=2e-5))
    if wrong.size:
        return f"number {wrong[0]} is {found[wrong[0]]}, where Paddle gives {wanted[wrong[0]]}"
    return found


def fingerprint(stage, data):
    """It changes with the command, and with the configurations and programs that it names."""
    own = [x for x in stage.command if isinstance(x, Path) and x.parent in (data, PROGRAMS)]
    return str(zlib.crc32(b"".join([str(stage.command).encode(), *map(Path.read_bytes, own)])))


def check(name, args):
    """Yields True or False for each stage, or None if Paddle cannot run it."""
    toolkit = importlib.import_module(name)
    work, repo = args.work / name, args.checkouts / toolkit.CHECKOUT
    for part in ("data", "oarlock", "paddle"):
        if part == "data" or not (args.reuse and (part == "paddle" or args.only)):
            shutil.rmtree(work / part, ignore_errors=True)
        (work / part).mkdir(parents=True, exist_ok=True)
    record = work / "paddle/passed.json"
    passed = json.loads(record.read_text()) if record.exists() else {}

    def on(side, stage, source):
        return run(getattr(args, side), stage, work / side, source, repo, args.limit)

    def show(stage, side, result, start):
        verdict = f"FAIL  {result}" if isinstance(result, str) else "PASS"
        print(f"{name:8}{stage:22}{side:8}{time.time() - start:4.0f} s  {verdict}", flush=True)
        return not isinstance(result, str)

    def on_paddle(stage):
        key, start = fingerprint(stage, work / "data"), time.time()
        if key not in passed and stage.name.endswith("train"):  # Its family gets new weights.
            for each in stages.values():
                if each.name.rpartition(" ")[0] == stage.name.rpartition(" ")[0]:
                    passed.pop(fingerprint(each, work / "data"), None)
        wanted = passed.get(key) or on("paddle", stage, "paddle")
        if show(stage.name, "paddle", wanted, start):
            passed[key] = wanted
            write(record, passed)
        return wanted

    stages = {stage.name: stage for stage in toolkit.stages(repo, work / "data")}
    written = True
    for stage in (each for each in stages.values() if re.fullmatch(args.only or ".*", each.name)):
        wanted = on_paddle(stages[stage.like or stage.name])
        fair = not isinstance(wanted, str)
        start = time.time()
        found = compare(on("oarlock", stage, "paddle"), wanted, stage.tolerance)
        good = show(stage.name, "oarlock", found, start)
        yield good if fair else None
        if stage.name.endswith(("train", "export")):
            written = good
        if stage.back and fair and not written:
            yield show(stage.name + " <-", "oarlock", "not run: it wrote no files", time.time())
        elif stage.back and fair:
            start, theirs = time.time(), on("paddle", stage, "oarlock")
            if stage.back == "same":
                theirs = compare(theirs, wanted, stage.tolerance)
            good, start = show(stage.name + " <-", "paddle", theirs, start), time.time()
            found = compare(on("oarlock", stage, "oarlock"), theirs, stage.tolerance)
            yield show(stage.name + " <-", "oarlock", found, start) and good


def time_steps(name, args):
    """Yields how many times faster Oarlock is in each run, or None if either side fails."""
    work = args.work / "speed" / name
    repo = args.checkouts / importlib.import_module(name).CHECKOUT
    shutil.rmtree(work, ignore_errors=True)
    for part in ("data", "oarlock", "paddle"):
        (work / part).mkdir(parents=True)

    def seconds(side, stage):
        found = run(getattr(args, side), stage, work / side, side, repo, args.limit)
        if isinstance(found, str):
            return print(f"{stage.name:28}{side} FAIL  {found}", flush=True)
        return np.ptp(np.reshape(found, (-1, 2)), axis=1).min()

    for stage in speed.RUNS[name](repo, work / "data"):
        if re.fullmatch(args.only or ".*", stage.name):
            theirs, ours = seconds("paddle", stage), seconds("oarlock", stage)
            if ratio := theirs and ours and theirs / ours:
                times = f"paddle {theirs:7.3f} s  oarlock {ours:7.3f} s"
                print(f"{stage.name:28}{times}{ratio:7.1f}x", flush=True)
            yield ratio


def report_speed(args):
    threads = os.environ.setdefault("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    ratios = [x for name in args.names if name in speed.RUNS for x in time_steps(name, args)]
    if not ratios or not all(ratios):
        return 1
    print(f"Geometric mean, on {threads} threads: {statistics.geometric_mean(ratios):.1f}x")
    return 0


def is_oarlock(python):
    probe = [python, "-c", "import paddle; print(paddle.__name__)"]
    env = os.environ | {"PYTHONPATH": ""}
    return subprocess.check_output(probe, env=env, text=True).split()[-1] == "oarlock"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for side in ("--paddle", "--oarlock"):  # Links are kept: they select the virtual environment.
        parser.add_argument(
            side, required=True, type=lambda p: os.path.abspath(shutil.which(p) or p)
        )
    for folder in ("--checkouts", "--work"):
        parser.add_argument(folder, required=True, type=lambda p: Path(p).resolve())
    parser.add_argument("--reuse", action="store_true")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--only", metavar="PATTERN", help="the stages whose names match it")
    parser.add_argument("--limit", type=int, default=600, help="seconds for one command")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", default=TOOLKITS, help=" ".join(TOOLKITS)
    )
    args = parser.parse_args()
    for name in args.names:
        if (
            name not in TOOLKITS
            or not (args.checkouts / importlib.import_module(name).CHECKOUT).is_dir()
        ):
            parser.error(f"{name}: no such toolkit, or its checkout is missing")
    if is_oarlock(args.paddle) or not is_oarlock(args.oarlock):
        parser.error("--paddle must import real Paddle, and --oarlock must import Oarlock")
    if args.time:
        return report_speed(args)
    results = [result for name in args.names for result in check(name, args)]
    if None in results:
        print(f"{results.count(None)} stages fail on Paddle itself and are not counted")
    print(f"{results.count(True)} of {len(results) - results.count(None)} stages pass")
    return 1 if False in results else 2 if None in results else 0


if __name__ == "__main__":
    sys.exit(main())
