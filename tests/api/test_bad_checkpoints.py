"""`load` on files that are cut, foreign or hostile.

As a script, this runs a long campaign: `python test_bad_checkpoints.py SEED SECONDS`.
"""

import argparse
import collections
import datetime
import io
import os
import pickle
import pickletools
import random
import struct
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle

REAL = Path(__file__).parents[1] / "data" / "checkpoints" / "paddle-3.3"


def loaded(data, **options):
    return paddle.load(io.BytesIO(data), **options)


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def pickled(*reduced):
    return pickle.dumps(Call(*reduced), 4)


def test_loading_runs_no_code(tmp_path):
    folder = str(tmp_path / "made")
    source = f"__import__('os').mkdir({folder!r})"
    files = [
        pickled(os.mkdir, (folder,)),
        pickled(eval, (source, {})),
        pickled(collections.defaultdict, (eval,)),
        pickle.dumps(np.array([None])),
        f"(V{folder}\nios\nmkdir\n.".encode(),
        b"cpkgutil\nresolve_name\n(Vos:mkdir\ntR.",
    ]
    for data in files:
        with pytest.raises(ValueError, match="could run code"):
            loaded(data)
    assert not os.path.exists(folder)


def doubling(levels):
    """Opcodes for a tuple that holds one tuple twice, and so on down."""
    return b")" + b"q\x000h\x00h\x00\x86" * levels


RECONSTRUCT = np.empty(0).__reduce__()[:2]
BLOB = bytes(10**5)
HOSTILE = {
    "long bytes": (b"\x80\x04\x8e" + struct.pack("<Q", 2**40) + b"x.", "at least 1,099,511,"),
    "long bytearray": (b"\x80\x05\x96" + struct.pack("<Q", 2**33) + b"x.", "at least 8,589,"),
    "long record": (bytes(16) + b"\x09\0\0\0\x08\x05\x10\x80\x80\x80\x80\x80\x01", "at least"),
    "large shape": (
        pickled(*RECONSTRUCT, (1, (2**20, 2**20), np.dtype("f4"), False, b"abcd")),
        r"shape \[1048576, 1048576\] has 4 bytes",
    ),
    "zeros": (pickled(bytearray, (2**33,)), "expected bytes"),
    "range": (pickled(list, (range(2**33),)), "expected list"),
    "one blob, many arrays": (
        pickle.dumps(
            [Call(*RECONSTRUCT, (1, (10**5,), np.dtype("u1"), False, BLOB)) for _ in range(99)]
        ),
        "far more data",
    ),
    "deep key": (b"})" + b"\x85" * 10**4 + b"Ns.", "nested too deeply"),
    "wide key": (b"}" + doubling(40) + b"Ns.", "far more data"),
    "deep list": (b"]" * 10**4 + b"a" * (10**4 - 1) + b".", "RecursionError"),
    "deep deque": (b"ccollections\ndeque\nq\x00" + b"h\x00)R" * 10**6, "over 20,000 deques"),
    "attribute of a dtype": (
        b"cpkgutil\nresolve_name\n(Vpaddle:float32\ntR}V_label\nVint8\nsb.",
        "given attributes",
    ),
    "attribute of a class": (b"cnumpy\ndtype\nN}Vx\nNs\x86b.", "given attributes"),
    "missing piece": (
        pickle.dumps({"UnpackBigParamInfor@@": {"w": {"OriginShape": (1,), "slices": ["a"]}}}),
        "piece of a large array",
    ),
}


@pytest.mark.parametrize(("data", "cause"), HOSTILE.values(), ids=HOSTILE)
def test_false_claims_are_refused_cheaply(data, cause):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            loaded(data)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_small_files_that_are_large_only_in_appearance():
    assert loaded(b"Nr\xff\xff\xff\x7f.") is None  # `pickle` would make a table of that length.
    nested = loaded(doubling(60) + b".")
    assert nested[0] is nested[1]


@pytest.mark.parametrize("name", ["step3.pdparams", "raw.pd", "binary.pd"])
def test_every_cut_is_reported_as_one(name):
    data = (REAL / name).read_bytes()
    for end in range(1, len(data)):
        with pytest.raises(ValueError, match=f"cut short.*but has {end:,}"):
            loaded(data[:end])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04" + bytes(99), "is a zip archive"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "is a PyTorch"),
        (b"<!DOCTYPE html>", "is HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"\x93NUMPY\x01\x00", "is a NumPy .npy file"),
        ((REAL / "dtypes.safetensors").read_bytes(), "is a safetensors file"),
        (bytes(999), "is damaged"),
        (b"hello\n", "is damaged"),
    ],
    ids=range(9),
)
def test_foreign_files_are_named(data, cause, tmp_path):
    (tmp_path / "model.pdparams").write_bytes(data)
    with pytest.raises(ValueError, match=f"model.pdparams' {cause}"):
        paddle.load(tmp_path / "model.pdparams")


def samples():
    files = [path.read_bytes() for path in sorted(REAL.iterdir()) if path.stat().st_size < 4096]
    extras = [argparse.Namespace(a=Path("b")), collections.deque([{1}]), frozenset([(1, 2)]), 1j]
    extras += [collections.defaultdict(list), collections.Counter("a"), range(2), np.float32(1)]
    zone = datetime.timezone(datetime.timedelta(hours=8))
    extras += [datetime.datetime(2024, 1, 2, tzinfo=zone), np.timedelta64(1, "s")]
    extras += [np.ones((2, 2, 2), "u1").transpose(1, 0, 2), np.float32]
    return files + [pickle.dumps([*extras, np.ones((2, 2))], protocol) for protocol in (2, 4, 5)]


def instructions(data):
    """A pickle cut at its opcodes, or another file cut into words."""
    is_pickle = data[0] == 0x80
    starts = [at for *_, at in pickletools.genops(data)] if is_pickle else range(0, len(data), 4)
    return [data[start:end] for start, end in zip(starts, [*starts[1:], None])]


def mutants(seed):
    chance, corpus = random.Random(seed), [instructions(data) for data in samples()]
    while True:
        parts = list(chance.choice(corpus))
        is_safetensors = parts[2].startswith(b'{"')
        for _ in range(chance.choice([1, 1, 2, 5])):
            at = chance.randrange(len(parts))
            flipped = bytearray(parts[at] or b"\0")
            flipped[chance.randrange(len(flipped))] = chance.choice([0, 255, *chance.randbytes(3)])
            other = chance.choice(chance.choice(corpus))
            recalled = b"0h" + bytes([chance.randrange(40)])
            parts[at] = chance.choice([flipped, other, b"", parts[at] + recalled, parts[at] * 2])
        yield b"".join(parts), is_safetensors


def outcome(data, safetensors):
    try:
        loaded(data, safetensors=safetensors)
    except ValueError as error:
        assert str(error).startswith("load: the file "), data
        return "refused"
    return "loaded"


def test_mutated_files_load_or_are_refused():
    counts = collections.Counter(outcome(*case) for case, _ in zip(mutants(0), range(3000)))
    assert min(counts["loaded"], counts["refused"]) > 100


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    deadline, counts, slowest = time.monotonic() + float(sys.argv[2]), collections.Counter(), 0
    for case in mutants(int(sys.argv[1])):
        if (start := time.monotonic()) > deadline:
            break
        counts[outcome(*case)] += 1
        slowest = max(slowest, time.monotonic() - start)
    print(dict(counts), f"slowest: {slowest:.3f} s")
