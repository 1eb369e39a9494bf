"""Shared by the tests of converted code: comparing it with eager mode, and reading its report."""

import contextlib
import re
import sys

import numpy as np

import oarlock as paddle
from oarlock._compiler.trees import leaves_of


def tensor(shape, seed=0, scale=1.0, shift=0.0, grad=True):
    values = np.random.default_rng(seed).standard_normal(shape, "f") * scale + shift
    return paddle.to_tensor(np.asarray(values, "f"), stop_gradient=not grad)


def assert_same(actual, expected, tolerance=1e-5):
    """The same nesting of the same values. A number may have become a tensor."""
    actual, expected = list(leaves_of(actual)), list(leaves_of(expected))
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected):
        if isinstance(theirs, paddle.Tensor):
            assert (ours.dtype, ours.stop_gradient) == (theirs.dtype, theirs.stop_gradient)
        elif not isinstance(theirs, (int, float, np.ndarray, np.generic)):
            assert ours == theirs
            continue
        ours, theirs = np.array(ours, np.float64), np.array(theirs, np.float64)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, 0, tolerance * scale)


def observed(function, *inputs):
    """The results of a call, its inputs afterwards, and their gradients."""
    results = function(*inputs)
    tracked = [x for x in leaves_of(results) if not getattr(x, "stop_gradient", True)]
    if tracked:
        sum(paddle.sin(x + i).sum() for i, x in enumerate(tracked)).backward()
    return results, inputs, [None if x.grad is None else x.grad.numpy() for x in inputs]


def assert_converts(function, shapes=((3, 4),) * 6, input_spec=None, full_graph=True):
    """`function(x, y)` agrees with eager mode, on inputs that send it down different paths."""
    converted = paddle.jit.to_static(function, input_spec, full_graph=full_graph)
    for call, shape in enumerate(shapes):
        shift, outcomes = [0.7, -0.9, 0.1, 2.0, -2.0, -0.2][call % 6], []
        for each in (converted, function):
            paddle.seed(call)
            x, y = tensor(shape, call, shift=shift), tensor(shape, call + 100)
            outcomes.append(observed(each, x, y))
        assert_same(*outcomes)
    return converted


def count(function, what):
    """The number of "traces" or "compilations" that `explain` reports."""
    return int(re.search(rf"(\d+) {what}", paddle.explain(function))[1])


def events(function, kind):
    return re.findall(rf"^  {kind}: (.*)", paddle.explain(function), re.MULTILINE)


@contextlib.contextmanager
def python_calls():
    """The qualified names of the Python functions that run inside, in a list."""
    names = []

    def note(frame, event, _):
        if event == "call":
            code, members = frame.f_code, list(frame.f_globals.values())
            methods = ((c, vars(c).get(code.co_name)) for c in members if isinstance(c, type))
            owners = [c.__name__ for c, each in methods if getattr(each, "__code__", 0) is code]
            names.append(".".join([*owners[:1], code.co_name]))

    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(None)
