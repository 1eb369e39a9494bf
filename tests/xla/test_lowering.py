"""Every primitive on the device, against its NumPy reference."""

import numpy as np
import pytest
from harness import TOLERANCE, assert_close, in_dtype
from primitive_table import IDS, TABLE, Row, rows, ties

import oarlock as paddle
from oarlock._backends.xla.lowering import Target, is_lowered
from oarlock._core import devices
from oarlock._core.devices import current_device, manager, placed
from oarlock._core.dtypes import BY_NUMPY
from oarlock._core.primitive import PRIMITIVES
from oarlock._core.shapes import Spec
from oarlock._core.state import state
from oarlock._core.tensor import wrap
from oarlock._ir.graph import Graph, Output
from oarlock._ir.reference import REFERENCE

F = paddle.nn.functional
ON_HOST = """to_levels
    bincount cholesky cofactors decode_jpeg eig eigh eigvalsh gamma_drift
    gammainc gammainc_slope generate_proposals lu lu_order matrix_exp matrix_nms multiclass_nms nms
    nonzero pinv pool_regions qr region_peaks solve spread_regions svd svdvals transfer variate"""
SPECIAL = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 2.5, 30, -30, 1e30, np.inf, -np.inf, np.nan])


# The corners in which XLA could differ from NumPy.
MORE = [
    *rows("pow", lambda d, n: [d.ints(-9, 9, n, 5), d.ints(-9, 99, 5)]),
    *rows("floor_divide remainder", lambda d, n: [d.ints(-9, 9, n, 4), np.array([-3, -1, 2, 5])]),
    *rows("add multiply maximum minimum", lambda d, n: [d(n, 4) > 0, d(4) > 0]),
    *rows("sum prod max", lambda d, n: ([d(n, 4) > 0], {"axes": (1,)})),
    *rows("sum prod", lambda d, n: ([d.ints(0, 99, n, 9).astype("int8")], {"axes": (1,)})),
    *(
        Row(name, lambda d, n, more=more: ([ties(d, n, 7)], {"axis": 1, **more}))
        for up in (False, True)
        for name, more in [
            ("argsort", {"descending": up}),
            ("argmax" if up else "argmin", {}),
        ]
    ),
    *rows("max min", lambda d, n: ([ties(d, n, 3)], {"axes": (1,)})),
    Row(
        "scatter_fold",
        lambda d, n: (
            [d(4, 2), d(1), d.ints(-4, 4, n, 1), d.ints(0, 2, 2)],
            {"how": "mul", "axis": 0, "include_self": False},
        ),
    ),
    Row("scatter", lambda d, n: ([d(900, 2), d(n, 2), d.ints(0, 2, n)], {"add": False})),
    Row(
        "embed",
        lambda d, n: ([d(n)] * 6, {"shape": (4, n), "regions": tuple((i % 4,) for i in range(6))}),
    ),
]


def on_device(cases):
    """The results of some calls. They are compiled together, so that none is left to the host."""
    graph, inputs = Graph(), []
    for primitive, arrays, settings in cases:
        values = [graph.new_value(Spec(x.shape, BY_NUMPY[x.dtype])) for x in arrays]
        graph.inputs += values
        inputs += [placed(wrap(x))._data for x in arrays]
        graph.outputs += map(Output, graph.add(primitive, *values, **settings))
    executable = state.backend.compile(graph, inputs, False)
    assert executable.describe()[0].startswith("one XLA program")
    return list(map(state.backend.read, executable(inputs)))


def expected_of(primitive, arrays, settings):
    results = REFERENCE.run(primitive, arrays, settings)
    return list(results) if isinstance(results, tuple) else [results]


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, id=id)
        for row, id in zip(TABLE + MORE, IDS + [row.name for row in MORE])
        if row.name not in ON_HOST.split()
    ],
)
@pytest.mark.sampled(4)
def test_a_primitive_matches_its_reference(row):
    runs = [("float32", 0), ("float32", 5), ("float64", 1)]
    if "arity" not in row.build(1)[1] and row.name != "rfftn":  # Residuals stay float32.
        runs += [("bfloat16", 3)]
    cases, tolerances = [], []
    for dtype, n in runs:
        arrays, settings = row.build(n)
        cases.append((row.primitive, [in_dtype(x, dtype) for x in arrays], settings))
        tolerances += [TOLERANCE[dtype]] * len(expected_of(*cases[-1]))
    expected = [result for case in cases for result in expected_of(*case)]
    for got, want, tolerance in zip(on_device(cases), expected, tolerances, strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want, tolerance if want.dtype.kind not in "biu" else 0)


def test_special_values_come_out_as_in_numpy():
    names = """abs sign floor ceil round trunc sqrt exp expm1 log log1p tanh sigmoid erf relu silu
        maximum minimum pow divide floor_divide remainder atan2 less_equal"""
    x = SPECIAL.astype("float32")
    cases = [
        (PRIMITIVES[name], [x[:, None], x][: 1 + (position >= 16)], {})
        for position, name in enumerate(names.split())
    ]
    for case, got in zip(cases, on_device(cases)):
        np.testing.assert_allclose(got, expected_of(*case)[0], 2e-5, 1e-30, err_msg=case[0].name)


def test_topk_orders_special_values_and_ties_as_the_cpu_does():
    floats = np.array([0.0, np.nan, -0.0, 1, -np.nan, -np.inf, 0, 1, np.inf, -0.0], "float32")
    ints = np.array([-(2**63), 5, 2**63 - 1, 5, 0, -1, 0, 9, 9, 1])
    cases = [
        (PRIMITIVES["topk"], [np.stack([x, x[::-1]], 1)], {"axis": 0, "k": k, "descending": down})
        for x, k in [(floats, 9), (np.tile(floats, 200), 8), (ints, 7)]
        for down in (False, True)
    ]
    for case, got in zip(cases, on_device(cases)):
        np.testing.assert_array_equal(got, expected_of(*case)[0])


POOLS = {
    "max": lambda x: F.max_pool2d(x, 3, 2, 1, return_mask=True),
    "max_ceil": lambda x: F.max_pool2d(x, (2, 3), (3, 2), ceil_mode=True, return_mask=True),
    "max_dense": lambda x: F.max_pool2d(x, (5, 2), 1, (2, 0), return_mask=True),
    "average": lambda x: [F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2, 3, ceil_mode=True)],
    "inclusive": lambda x: [F.avg_pool2d(x, 3, 1, 1, exclusive=False)],
    "nearest": lambda x: [F.interpolate(x, scale_factor=2)],
}


def lowered_for_cuda(function, *arrays):
    """The results of a function, and its segments as StableHLO."""
    accelerator = manager().open(current_device())
    results = function(*map(paddle.to_tensor, arrays))
    values = [each.numpy() for each in results]
    target, programs = Target("gpu", devices.numerics, False), accelerator._programs.values()
    return values, "".join(each.lowered(target, "cuda").as_text() for each in programs)


@pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
def test_sliding_windows_need_no_gather_or_scatter(pool):
    def both_passes(x):
        x.stop_gradient = False
        results = pool(x)
        weights = paddle.arange(results[0].size, dtype="float32").reshape(results[0].shape)
        return [*results, *paddle.grad(results[0], x, weights)]

    x = np.random.default_rng(0).integers(0, 4, (2, 2, 8, 7)).astype("float32")
    x[0, 0, :4, :4], x[1, 1, 3, 2:4] = -np.inf, np.nan
    found, text = lowered_for_cuda(both_passes, x)
    assert "reduce_window" in text and "gather" not in text and "scatter" not in text
    with paddle.device.device_guard("cpu"):
        for ours, theirs in zip(found, both_passes(paddle.to_tensor(x)), strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(), 1e-5)


def test_topk_needs_no_sort():
    _, text = lowered_for_cuda(lambda x: (x * 2).topk(2), np.ones((2, 9), "float32"))
    assert "chlo.top_k" in text and "stablehlo.sort" not in text


@pytest.mark.parametrize("flag", ["cublas", "cudnn"])
def test_each_flag_allows_tf32_for_its_own_operation(flag, flags):
    flags(**{f"FLAGS_{flag}_allow_tf32": True})
    _, text = lowered_for_cuda(lambda x: [F.conv2d(x @ x, x)], np.ones((1, 1, 2, 2), "float32"))
    exact = [line for line in text.splitlines() if "HIGHEST" in line]
    assert len(exact) == 1 and {"cublas": "convolution", "cudnn": "dot_general"}[flag] in exact[0]


def test_attention_falls_back_if_cudnn_refuses(monkeypatch):
    def refuse(*operands, **options):
        raise RuntimeError("no such kernel")

    accelerator = manager().open(current_device())
    eager = accelerator.target(devices.numerics)._replace(has_cudnn_attention=True)
    monkeypatch.setattr(accelerator, "target", lambda numerics: eager)
    monkeypatch.setattr("jax.nn.dot_product_attention", refuse)
    x = paddle.full([1, 4, 2, 8], 3, "bfloat16")
    with pytest.warns(UserWarning, match="without cuDNN.*no such kernel"):
        assert F.scaled_dot_product_attention(x, x, x).astype("float32").mean().item() == 3


def test_only_the_listed_primitives_go_through_the_host():
    settings = {"polygamma": {"n": 0}, "sinc": {"order": 0}}
    settings["bessel_i"] = {"order": 0, "scaled": True}
    settings |= {name: {"axes": (0,)} for name in ("fftn", "ifftn", "rfftn", "irfftn")}
    ours = {n: p for n, p in PRIMITIVES.items() if "test" not in getattr(p.infer, "__module__", "")}
    missing = {name for name, each in ours.items() if not is_lowered(each, settings.get(name, {}))}
    between_ranks = {
        n for n in missing if ".distributed." in getattr(ours[n].infer, "__module__", "")
    }
    assert missing - between_ranks == set(ON_HOST.split())


def test_random_draws_equal_the_hosts():
    def draws():
        paddle.seed(7)
        ones = paddle.ones([40])
        exact = [paddle.rand([33]), paddle.randint(0, 99, [9]), paddle.randperm(20)]
        return [*exact, paddle.nn.functional.dropout(ones, 0.5)], paddle.randn([50], "float64")

    with paddle.device.device_guard("cpu"):
        expected = draws()
    found = draws()
    for ours, theirs in zip(found[0], expected[0]):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())
    np.testing.assert_allclose(found[1].numpy(), expected[1].numpy(), 1e-9)
