"""Type checkers and editors are told of the members and names that exist at run time."""

import ast
import inspect
import runpy
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

import paddle
import pytest

from oarlock._compat.members import _Absent

ROOT = Path(__file__).parents[1]
CORE = ROOT / "src" / "oarlock" / "_core"


class Plain:
    """Has what Python gives to every class, which depends on its version."""


OF_EVERY_CLASS = {*dir(Plain), "__annotations__", "__slotnames__"}  # Pickling adds the last.


@pytest.fixture(scope="module")
def hook():
    return runpy.run_path(str(ROOT / "hatch_build.py"))


@pytest.fixture(scope="module")
def namespaces(hook):
    return hook["namespaces"]()


def class_body(file, name):
    body = ast.parse((CORE / file).read_bytes()).body
    return next(node.body for node in body if getattr(node, "name", None) == name)


def test_every_member_of_tensor_is_declared(hook):
    nodes = class_body("tensor.py", "Tensor") + class_body("attached.pyi", "Attached")
    declared = {name for node in nodes for name in hook["assigned"](node)}
    present = {name for name, each in vars(paddle.Tensor).items() if type(each) is not _Absent}
    assert declared - OF_EVERY_CLASS == present - OF_EVERY_CLASS, "Update _core/attached.pyi."


def test_a_method_is_declared_as_the_function_that_runs():
    modules = {}
    for node in ast.parse((CORE / "attached.pyi").read_bytes()).body:
        if isinstance(node, ast.ImportFrom):
            package = resolve_name("." * node.level + (node.module or ""), "oarlock._core")
            modules |= {each.asname or each.name: f"{package}.{each.name}" for each in node.names}
    bound = {
        node.targets[0].id: getattr(import_module(modules[node.value.value.id]), node.value.attr)
        for node in class_body("attached.pyi", "Attached")
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute)
    }
    assert "reshape" in bound
    for name, function in bound.items():
        assert inspect.unwrap(vars(paddle.Tensor)[name]) is inspect.unwrap(function), name


def test_a_method_that_is_spelled_out_has_the_parameters_of_the_one_that_runs():
    spelled = {}
    for node in class_body("attached.pyi", "Attached"):
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            spelled[node.name] = [each.arg for each in node.args.args + node.args.kwonlyargs]
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
            spelled |= {target.id: spelled[node.value.id] for target in node.targets}
    for name, parameters in spelled.items():
        if not name.startswith("__"):
            real = inspect.getfullargspec(inspect.unwrap(vars(paddle.Tensor)[name]))
            assert (real.args + real.kwonlyargs)[1:] == parameters[1:], name


def test_every_name_of_the_stubs_is_the_one_that_a_program_gets(namespaces):
    for module, names in namespaces.items():
        namespace = import_module(module.replace("oarlock", "paddle"))
        for name, (home, original) in names.items():
            found = getattr(namespace, name)
            if original:
                assert found is getattr(import_module(home), original), f"{module}.{name}"
            else:
                assert isinstance(found, ModuleType), f"{module}.{name}"


def is_offered(path, member):
    """Whether it is Oarlock's own, and more than the refusal of a feature that is left out."""
    if isinstance(member, ModuleType):  # One without a file stands for such a feature.
        return member.__name__ == path and "__file__" in vars(member)
    home = getattr(member, "__module__", None) or ""
    return home.startswith("oarlock.") and not home.endswith("._unsupported")


def test_every_public_name_is_in_the_stubs(hook, namespaces):
    missing = []
    for module in filter(hook["is_public"], hook["FILES"]):
        members = vars(import_module(module))
        names = members
        if not hook["is_package"](module):  # What it imports for its own use does not count.
            own = [name for name in members if getattr(members[name], "__module__", "") == module]
            names = [*members.get("__all__", ()), *own]
        missing += [
            f"{module}.{name}"
            for name in names
            if name[0] != "_"
            and name not in namespaces[module]
            and is_offered(f"{module}.{name}", members[name])
        ]
    assert not missing, missing
