"""Writes `paddle-3.3.tar.xz`: real Paddle's exports of the test cases, and their outputs.

Run it with an interpreter that has PaddlePaddle 3.3.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import paddle

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from exported_cases import CASES, arrays_of, inputs_of, model_of, spec_of  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    for name in CASES:
        paddle.jit.save(model_of(name), f"{folder}/{name}", spec_of(name))
        loaded = paddle.jit.load(f"{folder}/{name}")
        outputs = [y for x in inputs_of(name) for y in arrays_of(loaded(paddle.to_tensor(x)))]
        np.savez(f"{folder}/{name}.npz", *outputs)
    with tarfile.open(HERE / "paddle-3.3.tar.xz", "w:xz") as archive:
        for path in sorted(Path(folder).iterdir()):
            member = tarfile.TarInfo(path.name)
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)
