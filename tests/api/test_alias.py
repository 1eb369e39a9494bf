"""`import paddle`, what is missing from it, and the `oarlock` command."""

import os
import subprocess
import sys

import pytest

import oarlock as paddle
from oarlock._cli import main

CHECKS = """
import importlib.util, pickle, sys
import paddle.nn.functional as F
from paddle.optimizer.lr import StepDecay
import oarlock, paddle

assert paddle is oarlock and F is oarlock.nn.functional is sys.modules["paddle.nn.functional"]
assert (paddle.__spec__.name, F.__spec__.name) == ("oarlock", "oarlock.nn.functional")
assert pickle.loads(b"cpaddle.optimizer.lr\\nStepDecay\\n.") is StepDecay
assert importlib.util.find_spec("paddle.quantization") is None
for statement in ["import paddle.quantization.config", "from paddle import quantization"]:
    try:
        exec(statement)
    except ImportError as error:
        print(error)
"""

SCRIPT = """
import multiprocessing, subprocess, sys
import paddle, sitecustomize

def show():
    print(paddle.__name__, sitecustomize.OWNER, flush=True)

if __name__ == "__main__":
    print(sys.argv[1:], flush=True)
    show()
    subprocess.run([sys.executable, "-c", "import paddle; print(paddle.__name__)"])
    child = multiprocessing.get_context("spawn").Process(target=show)
    child.start()
    child.join()
    sys.exit(7)
"""


def python(*arguments, first=()):
    path = os.pathsep.join([*map(str, first), os.path.dirname(paddle.__path__[0])])
    environment = {**os.environ, "PYTHONPATH": path}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_paddle_is_oarlock():
    run = python("-W", "error", "-c", CHECKS)
    assert (run.stderr, run.stdout) == ("", "Oarlock does not have paddle.quantization yet.\n" * 2)


@pytest.mark.parametrize("module", [paddle, paddle.nn, paddle.nn.functional, paddle.optimizer.lr])
def test_missing_name(module):
    assert not hasattr(module, "absent")
    with pytest.raises(AttributeError, match=r"paddle[.\w]*\.absent .* does not have it yet"):
        _ = module.absent


def test_version():
    assert (paddle.version.major, paddle.version.minor, paddle.version.cuda()) == (
        "3",
        "3",
        "False",
    )


def test_run_wins_over_another_paddle_in_children_too(tmp_path):
    site = tmp_path / "site"
    (site / "paddle").mkdir(parents=True)
    (site / "paddle" / "__init__.py").touch()
    (site / "sitecustomize.py").write_text("OWNER = 'user'")
    (site / "tool.py").write_text("import paddle; print(paddle.__name__)")
    (tmp_path / "script.py").write_text(SCRIPT)
    run = python("-m", "oarlock", "run", tmp_path / "script.py", "--help", "a b", first=[site])
    lines = ["['--help', 'a b']", "oarlock user", "oarlock", "oarlock user"]
    assert (run.stderr, run.stdout.splitlines(), run.returncode) == ("", lines, 7)
    assert python("-m", "tool", first=[site]).stdout == "paddle\n"
    assert python("-m", "oarlock", "run", "-m", "tool", first=[site]).stdout == "oarlock\n"


def test_info(capsys):
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert all(word in output for word in (paddle.version.oarlock_version, "threads", " cpu"))


@pytest.mark.parametrize("arguments", [[], ["run"], ["row"]])
def test_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: oarlock" in capsys.readouterr().err
