"""Each rule of the compiler has a program that it makes shorter, and leaves right."""

import math
import re

import pytest
from converted import assert_same, tensor

import oarlock as paddle
from oarlock._compiler.fusion import FUSIONS
from oarlock._compiler.shortcuts import SHORTCUTS


def _stored(x, view=lambda y: y):
    y = x.exp()
    view(y)[...] = view(x.tanh())
    return y + 1


def _filled(x):
    return x.exp().fill_(2) + x


PROGRAMS = {
    "copy": lambda x: x.clone().exp(),
    "no_change": lambda x: x[:1].sum(0, keepdim=True).exp(),
    "whole_store": _filled,
    "whole_put": lambda x: _stored(x, lambda y: y.flatten()),
    "factor_of_one": lambda x: (x * 1.0).exp(),
    "empty_parts": lambda x: paddle.concat([x[:0], x.exp()]),
    "two_reshapes": lambda x: x.flatten().reshape([2, -1]).exp(),
    "two_transposes": lambda x: x.T.T.exp(),
    "widened_and_back": lambda x: x.astype("float16").astype("float32").astype("float16") * 2,
    "chain": lambda x: x.exp().tanh(),
    "epilogue": lambda x: (x @ x.T).tanh(),
    "reduced_chain": lambda x: x.exp().sum(1),
}


def _length(function):
    """Of the graph and of the list of kernels, together. Endless if it is not compiled."""
    x, converted = tensor((4, 6), grad=False), paddle.jit.to_static(function, full_graph=True)
    for _ in range(2):
        assert_same(converted(x).astype("float32"), function(x).astype("float32"))
    return len(re.findall(r"%\d+: .* = |kernel: ", paddle.explain(converted))) or math.inf


@pytest.mark.parametrize("name", [*SHORTCUTS, *FUSIONS])
def test_a_rule_shortens_its_program(name, monkeypatch):
    length = _length(PROGRAMS[name])
    monkeypatch.delitem(SHORTCUTS if name in SHORTCUTS else FUSIONS, name)
    assert length < _length(PROGRAMS[name])
