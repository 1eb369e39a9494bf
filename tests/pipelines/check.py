"""Check paddlex's networks and pipelines on Oarlock against Paddle. Nothing is downloaded.

    python check.py --paddle PYTHON --oarlock PYTHON --detection DIR --work DIR [NAME ...]

Both interpreters need `pip install "paddlex[ocr,cv]==3.7.2" "tokenizers<1"`.
--detection is a checkout of PaddleDetection at 666f597fd00d3157e84dd9fb2dd3f40bf9918ebc.
A NAME is a network or a pipeline of catalogue.py (default: all). A pipeline needs its networks.

Paddle exports each network with random weights, into a folder where paddlex looks for its own.
Both predictors then answer the same requests on one thread, and both run each pipeline.
`noise` is how far Paddle's own answer moves when the last bit of each pixel changes.
What Paddle made is kept in --work and used again. Logs are there too.
"""

import argparse
import importlib
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
from catalogue import NETWORKS, PIPELINES

TOLERANCE, MOST_SECONDS = 1e-4, 300


def _offline(*args, **kwargs):
    raise OSError("This check uses no network.")


def _job(options, stage, name):
    folder, models = options.work / options.side, options.work / "official_models"
    with open(folder / f"{name}.{stage}.log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if stage == "export":
        result = importlib.import_module("exporting").export(name, models, options.detection)
    else:
        import running

        result = running.serve(name, models) if stage == "serve" else running.run_pipeline(name)
    (folder / f"{name}.{stage}").write_bytes(pickle.dumps(result))


def work(options):
    """As Paddle or as Oarlock. Each job is a fork, which shares the imports and may crash."""
    socket.socket.connect = socket.getaddrinfo = _offline
    import paddle

    if hasattr(paddle.version, "oarlock_version") != (options.side == "oarlock"):
        sys.exit(f"--{options.side} names an interpreter with the other framework.")
    folder = options.work / options.side
    folder.mkdir(parents=True, exist_ok=True)
    for stage in ["export"] * (options.side == "paddle") + ["serve", "pipeline"]:
        for name in filter(
            (PIPELINES if stage == "pipeline" else NETWORKS).__contains__, options.names
        ):
            if options.side == "paddle" and (folder / f"{name}.{stage}").exists():
                continue
            (folder / f"{name}.{stage}").unlink(missing_ok=True)
            if stage == "export":
                importlib.import_module("exporting").definitions(name, options.detection)
            elif stage == "pipeline":
                importlib.import_module("paddlex")
            job = multiprocessing.get_context("fork").Process(
                target=_job, args=(options, stage, name)
            )
            job.start()
            job.join(MOST_SECONDS)
            job.kill()


def error_of(ours, theirs):
    """The largest difference, as a share of the largest value."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype) or not np.isfinite(theirs).all():
        return np.inf
    if theirs.dtype.kind != "f":
        return 0 if np.array_equal(ours, theirs) else np.inf
    return np.nan_to_num(abs(ours - theirs).max() / abs(theirs).max(), nan=np.inf)


def error_of_boxes(ours, theirs):
    """By column. Boxes of nearly equal scores may swap, so each is paired with the nearest."""
    if ours.shape != theirs.shape or not len(theirs):
        return np.inf
    scale = np.maximum(abs(theirs).max(0), 1e-30)
    distances = np.nan_to_num((abs(ours[:, None] - theirs) / scale).max(2), nan=np.inf)
    return max(distances.min(0).max(), distances.min(1).max())


def error_of_answers(name, ours, theirs):
    if NETWORKS[name].kind not in ("ppdet", "object_detection"):
        return max(error_of(*pair) for pair in zip(ours, theirs, strict=True))
    ends = np.cumsum(theirs[1])[:-1]
    images = zip(np.split(ours[0], ends), np.split(theirs[0], ends))
    return max(error_of(ours[1], theirs[1]), *(error_of_boxes(*pair) for pair in images))


def differences(ours, theirs, path="result"):
    """Texts and whole numbers must be equal."""
    if isinstance(theirs, dict) and isinstance(ours, dict) and ours.keys() == theirs.keys():
        for key in theirs:
            yield from differences(ours[key], theirs[key], f"{path}.{key}")
    elif isinstance(theirs, (list, tuple)) and np.iterable(ours) and len(ours) == len(theirs):
        for i, pair in enumerate(zip(ours, theirs)):
            yield from differences(*pair, f"{path}[{i}]")
    elif not (
        abs(ours - theirs) <= TOLERANCE * max(1, abs(theirs))
        if isinstance(theirs, float)
        else np.array_equal(ours, theirs)
    ):
        yield f"{path} is {str(ours)[:80]}, not {str(theirs)[:80]}"


def verdict(name, work):
    stage = "pipeline" if name in PIPELINES else "serve"
    paths = [work / side / f"{name}.{stage}" for side in ("paddle", "oarlock")]
    if missing := [path for path in paths if not path.exists()]:
        return False, f"no result: see {missing[0].parent / name}.*.log"
    theirs, ours = (pickle.loads(path.read_bytes()) for path in paths)
    if stage == "pipeline":
        ran = " ".join(ours["networks"])
        faults = [f"never reached {word}" for word in PIPELINES[name][1].split() if word not in ran]
        faults += differences(ours, theirs)
        return not faults, faults[0] if faults else f"ran {ran}"
    error = max(error_of_answers(name, *pair) for pair in zip(ours["answers"], theirs["answers"]))
    times = f"{ours['ms']:5.0f} ms, Paddle {theirs['ms']:5.0f} ms"
    noise = error_of_answers(name, theirs["answers"][2], theirs["answers"][0])
    return (
        error <= TOLERANCE,
        f"error {error:5.0e}, noise {noise:5.0e}, {times}, pieces: {ours['pieces']}",
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=[*NETWORKS, *PIPELINES])
    for flag in ("--paddle", "--oarlock", "--detection", "--work"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NETWORKS | PIPELINES]:
        parser.error(f"catalogue.py has no {unknown[0]}")
    if options.side:
        return work(options)
    settings = {"PADDLE_PDX_CACHE_HOME": str(options.work), "HF_HUB_OFFLINE": "1"}
    settings |= {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True"}
    for side in ("paddle", "oarlock"):
        settings["PADDLE_PDX_ENABLE_MKLDNN_BYDEFAULT"] = str(side == "oarlock")
        command = [getattr(options, side), __file__, *sys.argv[1:], "--side", side]
        subprocess.run(command, env=os.environ | settings, check=True)
    verdicts = {name: verdict(name, options.work) for name in options.names}
    for name, (passed, words) in verdicts.items():
        print(f"{name:32}{'ok  ' if passed else 'FAIL'} {words}")
    return not all(passed for passed, _ in verdicts.values())


if __name__ == "__main__":
    sys.exit(main())
