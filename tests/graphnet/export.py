"""Has real Paddle export graphs and record its predictor's results. `check.py` runs it.

For each line of input, which names a folder and a prefix, it writes `PREFIX.*` and prints a line.
Each graph runs in a forked process, since Paddle may crash, so this needs a POSIX system.
"""

import json
import os
import runpy
import signal
import sys
import time
from pathlib import Path

import numpy as np
import paddle
from graphs import open_axes
from paddle import _C_ops, inference
from paddle.static import InputSpec


def narrow_the_draws():
    """Two frameworks draw differently, so each draw is left with one possible result."""
    dropout, randint, uniform = _C_ops.dropout, _C_ops.randint, _C_ops.uniform
    _C_ops.dropout = lambda x, seed, p, is_test, *rest: dropout(
        x, seed, p if is_test else 0.0, is_test, *rest
    )
    _C_ops.randint = lambda low, high, *rest: randint(high - 1, high, *rest)
    _C_ops.uniform = lambda shape, dtype, low, high, *rest: uniform(shape, dtype, 0.5, 0.5, *rest)


def mend_roi_align():
    """Paddle gives NaN for a box without area, where Oarlock gives 0."""
    original = _C_ops.roi_align

    def roi_align(*arguments):
        result = original(*arguments)
        return paddle.where(result.isnan(), paddle.zeros_like(result), result)

    _C_ops.roi_align = roi_align


def drawn(meta, random):
    shape, dtype = meta.shape, np.dtype(meta.dtype)
    if meta.data is not None:
        return np.array(meta.data, dtype).reshape(shape)
    known = {k: v for k, v in vars(meta).items() if isinstance(v, (int, float)) and np.isfinite(v)}
    if dtype.kind != "f":
        low, high = known.get("min_val", 0), 1 if dtype.kind == "b" else known.get("max_val", 1)
        return random.integers(low, high, shape, dtype, endpoint=True)
    if "mean" not in known or "std" not in known:
        low = known.get("min_val", 0.1)
        return random.uniform(low, known.get("max_val", low + 0.4), shape).astype(dtype)
    values = np.array(random.standard_normal(shape, np.float32) * meta.std + meta.mean)
    low = known.get("min_val", 0 if meta.mean > 0 and "max_val" in known else -np.inf)
    high = known.get("max_val", np.inf)
    # Reflecting at the bounds makes fewer ties than clipping, and Paddle orders ties by chance.
    values = np.array((2 * values.clip(low, high) - values).clip(low, high), dtype)
    if len(shape) == 2 and shape[1] == 4 and high > 100:  # Boxes inside out crash `roi_align`.
        return np.sort(values.reshape(-1, 2, 2), 1).reshape(shape)
    return values


def arrays_of(path, random, nudge):
    metas = [each for each in runpy.run_path(str(path)).values() if isinstance(each, type)]
    arrays, noise = {meta.name: drawn(meta, random) for meta in metas}, np.random.default_rng(1)
    for array in arrays.values():
        if nudge and array.dtype.kind == "f":  # Whole numbers may be sizes.
            array += array * noise.normal(0, nudge, array.shape) * (array % 1 != 0)
    return arrays


class Model(paddle.nn.Layer):
    def __init__(self, graph, names, weights):
        super().__init__()
        self.graph = graph.eval()
        for name, array in (weights | {"spare": np.ones(1, "f")}).items():
            self.register_buffer(name, paddle.to_tensor(array))

        def call(inputs):
            given = {name: getattr(self, name) for name in weights} | dict(zip(names, inputs))
            results = paddle.utils.flatten(graph.forward(**given))
            results.append(self.spare * 2)  # Paddle's predictor needs a weight.
            # Paddle cannot export an input as an output.
            results = [each for each in results if isinstance(each, paddle.pir.Value)]
            return [_C_ops.assign(y) if any(map(y.is_same, inputs)) else y for y in results]

        self.call = paddle.jit.not_to_static(call)

    def forward(self, inputs):
        return self.call(inputs)


def export(folder, prefix, nudge):
    random = np.random.default_rng(0)
    weights, inputs = (
        arrays_of(folder / f"{n}_meta.py", random, nudge) for n in ("weight", "input")
    )
    opened = open_axes((folder / "model.py").read_text("utf-8"))
    specs = [
        InputSpec(
            [None if axis in opened.get(name, ()) else n for axis, n in enumerate(x.shape)],
            *(x.dtype.name, name),
        )
        for name, x in inputs.items()
    ]
    graph = runpy.run_path(str(folder / "model.py"))["GraphModule"]()
    model = paddle.jit.to_static(Model(graph, list(inputs), weights), [specs], full_graph=True)
    paddle.jit.save(model, prefix, skip_prune_program=True)  # Some inputs have no use.
    return inputs


def record(folder, prefix, nudge):
    inputs = export(Path(folder), prefix, nudge)
    config = inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_onednn()  # It fails on many graphs.
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    inputs = {name: inputs[name] for name in predictor.get_input_names()}
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    start = time.process_time()
    predictor.run()
    seconds = time.process_time() - start
    outputs = {
        n: predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()
    }
    np.savez(f"{prefix}.inputs", **inputs)
    np.savez(f"{prefix}.outputs", **outputs)
    return {"paddle_seconds": seconds}


def main(limit):
    narrow_the_draws()
    mend_roi_align()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        if not (child := os.fork()):
            signal.alarm(int(limit))
            try:
                reply = record(*json.loads(line))
            except Exception as error:
                reply = {
                    "problem": f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"
                }
            print(json.dumps(reply), file=replies)
            os._exit(0)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(json.dumps({"problem": f"It ended with status {code}."}), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
