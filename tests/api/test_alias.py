"""`import paddle`, what is missing from it, and the `oarlock` command."""

import functools
import inspect
import os
import subprocess
import sys

import pytest
from harness import is_wine

import oarlock as paddle
from oarlock._cli import main
from oarlock._compat import forwarding

CHECKS = """
import importlib.util, pickle, sys
import paddle.nn.functional as F
from paddle.optimizer.lr import StepDecay
import oarlock, paddle

assert paddle is oarlock and F is oarlock.nn.functional is sys.modules["paddle.nn.functional"]
assert (paddle.__spec__.name, F.__spec__.name) == ("oarlock", "oarlock.nn.functional")
assert pickle.loads(b"cpaddle.optimizer.lr\\nStepDecay\\n.") is StepDecay
assert importlib.util.find_spec("paddle.static.quantization") is None
for statement in ["import paddle.static.quantization.x", "from paddle.static import quantization"]:
    try:
        exec(statement)
    except ImportError as error:
        print(error)
"""

SPELLINGS = """
import importlib.util
import paddle.fluid as fluid
import paddle.tensor.math
from paddle import base
from paddle.base import core, unique_name
from paddle.base.dygraph.base import no_grad
from paddle.base.param_attr import ParamAttr
from paddle.common_ops_import import LayerHelper, convert_dtype
from paddle.fluid.dygraph import to_variable
from paddle.fluid.dygraph.layers import Layer
from paddle.framework.io import load
from paddle.framework import core as same_core
from paddle.nn.layer.loss import *
from paddle.optimizer.optimizer import Optimizer

assert (ParamAttr, no_grad, load) == (paddle.ParamAttr, paddle.no_grad, paddle.load)
assert (Layer, MSELoss) == (paddle.nn.Layer, paddle.nn.loss.MSELoss)
assert Optimizer is paddle.optimizer.Optimizer and paddle.tensor.math.add is paddle.add
assert fluid.core.CPUPlace is same_core.CPUPlace is core.CPUPlace is paddle.CPUPlace
assert fluid.dygraph.guard is base.dygraph.guard and to_variable([1]).shape == [1]
assert paddle.framework.random.get_rng_state is paddle.get_rng_state
assert hasattr(fluid, "Executor") and not importlib.util.find_spec("paddle.fluid.layers")
"""

SAFETENSORS = """
import sys, paddle
from safetensors.paddle import load, load_file, save, save_file

state = {"w": paddle.to_tensor([[1, 2]], "bfloat16")}
save_file(state, sys.argv[1])
for found in (load(save(state)), load_file(sys.argv[1])):
    print(found["w"].dtype, found["w"].tolist())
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
    message = (
        "paddle.static.quantization is missing, because Oarlock does not support quantising "
        "static programs; use paddle.quantization.PTQ.\n"
    )
    assert (run.stderr, run.stdout) == ("", message * 2)


def test_old_and_inner_spellings():
    run = python("-W", "error", "-c", SPELLINGS)
    assert (run.stderr, run.returncode) == ("", 0)


@pytest.mark.skipif(is_wine(), reason="Wine 8 lacks a system library that safetensors needs")
def test_the_safetensors_library_takes_oarlock_for_paddle(tmp_path):
    run = python("-W", "error", "-c", SAFETENSORS, tmp_path / "file")
    assert (run.stderr, run.stdout) == ("", "paddle.bfloat16 [[1.0, 2.0]]\n" * 2)


def test_inner_modules_hide_no_function():
    for package, names in forwarding._FLATTENED.items():
        namespace = functools.reduce(getattr, package.split("."), paddle)
        assert all(inspect.ismodule(getattr(namespace, name)) for name in names.split())


@pytest.mark.parametrize(
    ("owner", "name", "message"),
    [
        (paddle.utils, "cpp_extension", r"does not support C\+\+ extensions"),
        (paddle.Tensor, "set_vocab", r"does not have paddle\.Tensor\.set_vocab yet"),
        (paddle.nn.Layer(), "sharded_state_dict", "does not support auto-parallel training"),
    ],
)
def test_what_is_left_out_says_so(owner, name, message):
    assert not hasattr(owner, name)
    with pytest.raises(AttributeError, match=message):
        getattr(owner, name)


def test_a_missing_members_name_is_free_for_use():
    tensor, layer = paddle.ones([1]), paddle.nn.Layer()
    tensor.nnz, layer.xpu = 1, paddle.nn.ReLU()
    assert tensor.nnz == 1 and [layer.xpu] == layer.sublayers()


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


def test_importing_a_module_leaves_the_function_of_its_name():
    script = """
import paddle
from paddle.amp.auto_cast import amp_state
from paddle.distributed.communication.reduce import ReduceOp
from paddle.distributed.fleet.recompute import recompute_sequential
assert callable(paddle.distributed.fleet.recompute)
assert callable(paddle.distributed.communication.reduce)
with paddle.amp.auto_cast():
    assert amp_state()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_modules_of_features_that_are_left_out_import_but_refuse_work():
    script = """
import paddle, pytest
assert not hasattr(paddle.utils, "cpp_extension")
from paddle.utils.cpp_extension import extension_utils
from paddle.utils.cpp_extension.cpp_extension import CppExtension
assert not isinstance(1, CppExtension)
with pytest.raises(AttributeError, match="does not support C.. extensions"):
    extension_utils.get_build_directory
with pytest.raises(NotImplementedError, match="extensions, which is not supported"):
    CppExtension([])
with pytest.raises(ImportError):
    from paddle.utils.cpp_extension import absent
"""
    subprocess.run([sys.executable, "-c", script], check=True)
