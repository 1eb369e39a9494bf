"""Writes `paddle-2.6.tar.xz`: models in the `.pdmodel` format, with inputs and Paddle's outputs.

Run it with an interpreter that has PaddlePaddle 2.6.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle.base.proto.framework_pb2 import ProgramDesc

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from exported_cases import CASES, inputs_of, model_of, spec_of  # noqa: E402
from paddle2_cases import FUNCTIONS, SHAPES  # noqa: E402

UNRUNNABLE = {"collect", "products"}  # Paddle 2 fails on its own exports of these.


def record(prefix, requests):
    path = Path(f"{prefix}.pdmodel")
    program = ProgramDesc.FromString(path.read_bytes())
    for attribute in (a for block in program.blocks for op in block.ops for a in op.attrs):
        if attribute.name == "op_callstack":  # It holds this machine's paths.
            del attribute.strings[:]
    path.write_bytes(program.SerializeToString())
    paddle.enable_static()
    executor, arrays = paddle.static.Executor(), {}
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, names, outputs = paddle.static.load_inference_model(prefix, executor)
        for number, x in enumerate(requests):
            results = map(
                np.array, executor.run(program, {names[0]: x}, outputs, return_numpy=False)
            )
            arrays |= {f"x{number}": x} | {f"y{number}_{i}": y for i, y in enumerate(results)}
    paddle.disable_static()
    np.savez(f"{prefix}.npz", **arrays)


def save_function(function, prefix):
    paddle.enable_static()
    main, startup, executor = (
        paddle.static.Program(),
        paddle.static.Program(),
        paddle.static.Executor(),
    )
    with paddle.static.program_guard(main, startup):
        outputs = function(x := paddle.static.data("x", [-1, 4, -1, -1]))
    executor.run(startup)
    paddle.static.save_inference_model(prefix, [x], outputs, executor, program=main)
    paddle.disable_static()


with tempfile.TemporaryDirectory() as folder:
    for name in sorted(CASES.keys() - UNRUNNABLE):
        paddle.jit.save(model_of(name), f"{folder}/{name}", spec_of(name))
        record(f"{folder}/{name}", inputs_of(name))
    for function in FUNCTIONS:
        save_function(function, prefix := f"{folder}/{function.__name__}")
        rng = np.random.default_rng(0)
        record(prefix, [rng.standard_normal(shape, "float32") for shape in SHAPES])
    with tarfile.open(HERE / "paddle-2.6.tar.xz", "w:xz") as archive:
        for path in sorted(Path(folder).iterdir()):
            member = tarfile.TarInfo(path.name)
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)
