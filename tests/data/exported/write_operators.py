"""Writes `operators.tar.xz`: real Paddle's export of each of `operator_cases`, with its results.

Run it with an interpreter that has PaddlePaddle 3.3.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import paddle
from operator_cases import CASES
from paddle.static import InputSpec


def export(function, arrays, prefix, is_open):
    def spec(array, position):
        shape = [None if is_open and not axis else n for axis, n in enumerate(array.shape)]
        return InputSpec(shape, array.dtype.name, f"x{position}")

    unconverted = paddle.jit.not_to_static(lambda inputs: function(*inputs))

    def forward(inputs):
        return unconverted(inputs)

    specs = [[spec(array, position) for position, array in enumerate(arrays)]]
    paddle.jit.save(paddle.jit.to_static(forward, specs, full_graph=True), prefix)


def record(function, arrays, prefix):
    try:
        export(function, arrays, prefix, is_open=True)
    except (AssertionError, ValueError):  # Paddle needs the first size.
        export(function, arrays, prefix, is_open=False)
    try:
        results = paddle.utils.flatten(function(*map(paddle.to_tensor, arrays)))
    except SystemError:  # The operator has no eager form.
        results = paddle.utils.flatten(paddle.jit.load(prefix)(*map(paddle.to_tensor, arrays)))
    named = {f"x{i}": x for i, x in enumerate(arrays)}
    np.savez(prefix, **named, **{f"y{i}": y.numpy() for i, y in enumerate(results)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, (function, *arrays) in CASES.items():
            record(function, arrays, f"{folder}/{name}")
        with tarfile.open(Path(__file__).with_name("operators.tar.xz"), "w:xz") as archive:
            for path in sorted(Path(folder).iterdir()):
                member = tarfile.TarInfo(path.name)
                member.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(member, file)
