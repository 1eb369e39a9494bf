"""PaddleNLP, from its wheel: `Trainer` with ERNIE, and `generate` with Llama."""

from stages import PROGRAMS, Stage, results

CHECKOUT = ""


def stages(_, data):
    script = PROGRAMS / "ernie_and_llama.py"
    jobs = {"train": "", "resume": "own", "evaluate": "own", "export": "", "generate": ""}
    return [Stage(job, [script, job, "@/."], results, 0.002, back) for job, back in jobs.items()]
