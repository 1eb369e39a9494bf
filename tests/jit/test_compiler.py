"""What the compiler makes of a graph, as `explain` and the runtime show it."""

import re
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from converted import assert_same, count, events, python_calls, tensor

import oarlock as paddle
from oarlock._compiler import deferring
from oarlock._core.dtypes import float32
from oarlock._core.shapes import Spec
from oarlock._core.state import state
from oarlock._ir import timing
from oarlock._ir.graph import Graph
from oarlock._primitives.elementwise import exp

F = paddle.nn.functional
either_setting = pytest.mark.parametrize("full_graph", [False, True])


def compiled(function, *shapes, full_graph=False):
    inputs = [tensor(shape, seed, grad=False) for seed, shape in enumerate(shapes)]
    converted = paddle.jit.to_static(function, full_graph=full_graph)
    for _ in range(3):
        assert_same(converted(*inputs), function(*inputs))
    return converted, inputs


def kernels(function, *shapes, full_graph=False):
    report = paddle.explain(compiled(function, *shapes, full_graph=full_graph)[0])
    return re.findall(r"kernel: (.*) ->", report)


@either_setting
def test_a_chain_and_its_reduction_are_one_kernel(full_graph):
    found = kernels(lambda x: (paddle.tanh(x * x) + x).sum(1), (5, 7), full_graph=full_graph)
    assert found == ["multiply + tanh + add + sum"]


def launched(function, *shapes):
    """The kernels that a call really launches, as the profiler hears of them."""
    converted, inputs = compiled(function, *shapes)
    names = []

    def hear(work, start, end, parts=()):
        names.extend(name for name, _ in parts)

    with mock.patch.object(timing, "sink", hear), mock.patch.object(timing, "report", hear):
        converted(*inputs)
    return names


@pytest.mark.parametrize(
    ("product", "shapes", "kernel"),
    [
        (paddle.matmul, [(9, 8), (8, 40)], "gemm"),
        (paddle.matmul, [(3, 9, 8), (3, 8, 40)], "gemm"),
        (F.conv2d, [(2, 3, 6, 6), (8, 3, 3, 3)], "gemm"),
        (F.conv2d, [(4, 32, 18, 18), (32, 32, 3, 3)], "winograd"),
    ],
)
def test_an_epilogue_runs_inside_its_product(product, shapes, kernel):
    def function(x, w):
        return F.relu(product(x, w)) + 1

    (found,) = kernels(function, *shapes)
    assert re.fullmatch(r"(matmul|conv\w*) \+ relu \+ add", found)
    assert launched(function, *shapes) == launched(product, *shapes)
    assert launched(function, *shapes)[-1].startswith(kernel)


def test_explain_does_not_call_a_separate_pass_fused():
    def function(x, w, column):
        return F.relu(x @ w + column)

    shapes = (9, 8), (8, 40), (9, 1)
    assert kernels(function, *shapes) == ["matmul", "add + relu"]
    assert launched(function, *shapes)[-2:] == ["gemm", "elementwise"]


def test_repeats_dead_code_and_constants_cost_nothing():
    def function(x):
        paddle.tanh(x)
        return paddle.exp(x) + paddle.exp(x) + paddle.log(paddle.ones([4]) * 3)

    assert kernels(function, (3, 4), full_graph=True) == ["exp + add + add"]


@either_setting
def test_a_segment_is_one_native_call(full_graph):
    def function(x, w):
        return F.softmax(F.layer_norm(x @ w, 8) @ w.T).T.reshape([-1])[::2] * 2

    converted, inputs = compiled(function, (6, 8), (8, 8), full_graph=full_graph)
    with python_calls() as names:
        converted(*inputs)
    assert names.count("NativeStage.__call__") == 1
    assert "CpuBackend.run" not in names


def test_memory_is_reused():
    def function(x, w):
        for _ in range(40):
            x = paddle.tanh(x @ w * 0.3)
        return x

    converted, inputs = compiled(function, (65536, 4), (4, 4))
    megabytes = re.search(r"([\d.]+) MB of working memory", paddle.explain(converted))[1]
    assert float(megabytes) * 1e6 <= 3 * inputs[0].numpy().nbytes


@either_setting
def test_results_are_never_overwritten(full_graph):
    converted, _ = compiled(lambda x: paddle.exp(x) + 1, (3, 4), full_graph=full_graph)
    inputs = [tensor((3, 4), seed, grad=False) for seed in range(5)]
    assert_same([converted(x) for x in inputs], [paddle.exp(x) + 1 for x in inputs])


def test_explain_gives_the_reason_for_breaks_fallbacks_and_recompilations():
    def function(x):
        return paddle.lgamma(x) * float((x * 2).sum())

    converted, _ = compiled(function, (3, 4))
    converted(tensor((5, 4), grad=False))
    assert re.match(
        r"the value of a tensor is read, at .*test_compiler.py", *events(converted, "graph break")
    )
    assert events(converted, "compilation")
    assert "fallback to NumPy, as it has no kernel: lgamma" in paddle.explain(converted)


@pytest.mark.parametrize("way", ["recorded", "traced", "open"])
def test_hundreds_of_sizes_cost_bounded_compilations_and_memory(way):
    specs = [paddle.static.InputSpec([None, 2])] if way == "open" else None
    converted = paddle.jit.to_static(lambda x: x * x + 1, specs, full_graph=way != "recorded")

    def run(sizes):
        for size in sizes:
            assert float(converted(paddle.ones([size, 2])).sum()) == 4 * size

    run(range(1, 200))
    tracemalloc.start()
    run(range(200, 300))
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0 < count(converted, "compilations") <= 40
    assert grown < 4e6


def test_the_graph_prints_and_is_verified():
    graph = Graph()
    graph.inputs.append(graph.new_value(Spec((2,), float32)))
    (result,) = graph.add(exp, *graph.inputs)
    graph.verify()
    assert "exp" in str(graph)
    graph.specs[result] = Spec((3,), float32)
    with pytest.raises(RuntimeError, match="exp"):
        graph.verify()


def test_python_keeps_its_meaning_by_default():
    class Counting(paddle.nn.Layer):
        step, seen = 0, ()

        def forward(self, x):
            self.step += 1
            self.seen += (np.median((x * 2).numpy()),)
            return x * self.step

    layer = paddle.jit.to_static(Counting())
    assert [float(layer(paddle.full([1], n, "float32"))) for n in (1, 2, 3)] == [1, 4, 9]
    assert layer.seen == (2, 4, 6)


def test_sizes_that_pass_through_tensors_are_folded():
    def function(x):
        sizes = paddle.shape(x)
        wide = F.interpolate(x[:, :, ::2], sizes[2:], mode="bilinear")
        return wide.reshape([sizes[0], sizes[1] * sizes[2], -1])

    for full_graph in (False, True):
        converted, _ = compiled(function, (2, 3, 4, 5), full_graph=full_graph)
        assert events(converted, "(?:fallback|graph break)") == []


@pytest.mark.parametrize(("dtype", "large"), [("float16", 2048), ("bfloat16", 256)])
def test_a_fused_chain_rounds_each_step_as_eager_mode_does(dtype, large):
    function = paddle.jit.to_static(lambda x, y: x + y - y, full_graph=True)
    x, y = (paddle.full([20], value, dtype) for value in (0.5, large))
    for _ in range(3):
        assert function(x, y).astype("float32").tolist() == [0] * 20  # The sum has no halves.


@pytest.mark.parametrize("rows", [9, 40])
@pytest.mark.parametrize("shape", [(), (40,), (-1, 40)], ids=["number", "row", "matrix"])
def test_an_epilogue_takes_a_number_a_row_or_a_matrix(shape, rows):
    shapes = (rows, 8), (8, 40), tuple(rows if size < 0 else size for size in shape)
    fused = launched(lambda x, w, other: F.relu(x @ w) * other, *shapes)
    assert fused == launched(paddle.matmul, *shapes[:2])


@pytest.mark.parametrize(("size", "is_compiled"), [(8, False), (1 << 18, True)])
def test_the_default_way_queues_only_what_repays_it(size, is_compiled, monkeypatch):
    monkeypatch.setattr(deferring, "REPAYING_BYTES", 1 << 17)
    queued = []

    @paddle.jit.to_static
    def function(x):
        queued.append(state.backend.defers)
        return (x * x + x).tanh()

    for _ in range(3):
        assert function(paddle.zeros([size])).tolist()[:2] == [0, 0]
    assert queued == [True, is_compiled, is_compiled]
    assert function._journal.compilations == is_compiled
