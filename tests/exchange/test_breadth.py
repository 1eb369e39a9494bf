"""Exported calls give the results of eager mode at every size, and have no needless branch.

To check that real Paddle reads them: tests/data/exported/read.py.
"""

import numpy as np
import pytest
from exported_calls import CASES, RANDOM, SIZES, arrays_of, inputs_of, spec_of

import oarlock as paddle
from oarlock import inference
from oarlock._formats.programs import read_program
from oarlock._ir.program import walk
from oarlock.static import InputSpec

# For some sizes, these compute something else or have fewer axes.
BRANCHING = {"cdist", "cov", "histogram", "matrix_rank", "norm_inf", "reduce_as", "squeeze"}
CALLS = CASES | RANDOM
SERVED = [(3, 4), (6, 5), (0, 3)]


def operators_in(prefix):
    program = read_program(prefix.with_suffix(".json").read_bytes())
    return {operation.name for operation in walk(program.operations)}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.sampled(3)
def test_an_exported_call(name, tmp_path):
    function, prefix = CALLS[name], tmp_path / "m"
    paddle.jit.save(function, prefix, spec_of(function))
    assert ("if" in operators_in(prefix)) == (name in BRANCHING)
    layer = paddle.jit.load(prefix)
    predictor = inference.create_predictor(
        inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    )
    for sizes in SIZES:
        inputs = list(map(paddle.to_tensor, inputs_of(function, sizes)))
        try:
            expected = arrays_of(function(*inputs))
        except (ValueError, IndexError):
            assert min(sizes) < 2
            continue
        runs = [layer(*inputs), predictor.run(inputs)] if sizes in SERVED else [layer(*inputs)]
        for results in runs:
            for found, wanted in zip(arrays_of(results), expected, strict=True):
                assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), sizes
                if name in CASES:
                    np.testing.assert_allclose(found, wanted, 2e-4, 2e-4, err_msg=str(sizes))


def test_exported_random_numbers_are_drawn_anew_from_their_distributions(tmp_path):
    def function(x):
        count = x.shape[0]
        return [
            paddle.uniform([count], min=-1, max=3),
            paddle.normal(1.0, 2.0, [count]) - paddle.normal(0.0, 1.0, [count]),
            paddle.randint(0, 3, [count]),
            paddle.bernoulli(x / 4),
            paddle.poisson(x * 3),
            paddle.multinomial(paddle.to_tensor([1.0, 3.0]), count, True),
            paddle.nn.functional.dropout(x, 0.2),
        ]

    paddle.seed(0)
    paddle.jit.save(function, tmp_path / "m", [InputSpec([None])])
    layer, x = paddle.jit.load(tmp_path / "m"), paddle.ones([20000])
    first, second = arrays_of(layer(x)), arrays_of(layer(x))
    np.testing.assert_allclose([a.mean() for a in first], [1, 1, 1, 0.25, 3, 0.75, 1], 0.05)
    variances = [4 / 3, 5, 2 / 3, 3 / 16, 3, 3 / 16, 0.25]
    np.testing.assert_allclose([a.var() for a in first], variances, 0.05)
    assert not any(map(np.array_equal, first, second))


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: paddle.linalg.matrix_exp(x), NotImplementedError, "cannot export matrix_exp"),
        (lambda x: paddle.uniform(x.shape, seed=1), NotImplementedError, "cannot export uniform"),
        (lambda x: paddle.vision.ops.nms(x[None]), ValueError, "boxes must have the shape"),
    ],
)
def test_a_call_that_is_not_exported_is_named(function, error, words, tmp_path):
    with pytest.raises(error, match=words):
        paddle.jit.save(function, tmp_path / "m", [InputSpec([None, None])])


def test_a_size_may_be_a_slice_whose_length_is_open(tmp_path):
    def repeated(x, counts):
        return x.expand([counts[1:2], 2])

    paddle.jit.save(repeated, tmp_path / "model", [InputSpec([2]), InputSpec([None], "int32")])
    found = paddle.jit.load(tmp_path / "model")(paddle.ones([2]), np.array([5, 3], "int32"))
    assert found.shape == [3, 2]
