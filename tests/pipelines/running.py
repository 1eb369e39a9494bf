"""What Paddle and Oarlock both do: serve an exported network, and run a pipeline."""

import collections
import gc
import time

import numpy as np
import paddle
from catalogue import PIPELINES, page
from paddle import inference


def serve(name, models):
    """The answers to each request, and then to the first with its last bits changed, timed."""

    def answer(request):
        for key in predictor.get_input_names():
            predictor.get_input_handle(key).copy_from_cpu(request[key])
        start = time.process_time()
        predictor.run()
        seconds.append(time.process_time() - start)
        return [predictor.get_output_handle(y).copy_to_cpu() for y in predictor.get_output_names()]

    folder, seconds = models / name, []
    config = inference.Config(str(folder / "inference.json"), str(folder / "inference.pdiparams"))
    config.set_cpu_math_library_num_threads(1)
    config.disable_mkldnn()  # Paddle 3.3 cannot run most of these networks with it.
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    first, second = (dict(np.load(folder / f"request{i}.npz")) for i in (0, 1))
    nudged = {key: np.nextafter(x, 0 * x) if x.ndim == 4 else x for key, x in first.items()}
    answers = [answer(request) for request in (first, second, nudged)]
    return {"answers": answers, "ms": seconds[-1] * 1e3, "pieces": _pieces()}


def _pieces():
    """How many pieces Oarlock cut the program into, and which operators run between them."""
    if not hasattr(paddle.version, "oarlock_version"):
        return ""
    from oarlock._exchange.serving import _Stretch
    from oarlock._ir.interpreter import Interpreter

    whole = [each for each in gc.get_objects() if type(each) is _Stretch and each.parts is None]
    alone = [each.steps[0].operation.name for each in whole if len(each.steps) == 1]
    counts = ", ".join(f"{count} {name}" for name, count in collections.Counter(alone).items())
    slow = {each._reason for each in gc.get_objects() if type(each) is Interpreter}
    notes = [f"alone: {counts}"] * bool(alone) + [f"not compiled: {why}" for why in sorted(slow)]
    return "; ".join([str(len(whole) - len(alone)), *notes])


def run_pipeline(name):
    """Its result for the page, and the networks that it ran."""
    from paddlex import create_pipeline
    from paddlex.inference.models.runners import PaddleStaticRunner

    def noting(runner, x):
        used.add(runner._model_name)
        return call(runner, x)

    used, call, PaddleStaticRunner.__call__ = set(), PaddleStaticRunner.__call__, noting
    (result,) = create_pipeline(name, device="cpu").predict(page(), **PIPELINES[name][0])
    return {"result": result.json, "networks": sorted(used)}
