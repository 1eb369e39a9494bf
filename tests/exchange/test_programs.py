"""The form that loading and exporting share, and the operators that it names."""

import numpy as np
import paddle
import pytest

from oarlock._core.dtypes import float32
from oarlock._core.shapes import Spec
from oarlock._ir.program import ABSENT, Block, Malformed, Operation, Program, Weight
from oarlock._operators import OPERATORS, names_of


def branching(then=(3,), after=5):
    yes = Block((), [Operation("add", (1, 2), (3,), {}), Operation("yield", then, (), {})])
    no = Block((), [Operation("yield", (2,), (), {})])
    operations = [
        Operation("data", (), (2,), {"name": "x"}),
        Operation("dropout", (2, ABSENT, 1), (4,), {}),
        Operation("if", (4,), (5,), {}, (yes, no)),
        Operation("fetch", (after,), (), {}),
    ]
    return Program(operations, {1: Weight("w", Spec((3,), float32), True)})


def test_a_program_prints_with_its_regions():
    branching().verify()
    assert str(branching()).splitlines() == [
        "program",
        "  %1: float32[3] = weight('w')",
        "  %2 = data(name='x')",
        "  %4 = dropout(%2, None, %1)",
        "  %5 = if(%4)",
        "    block()",
        "      %3 = add(%1, %2)",
        "      yield(%3)",
        "    block()",
        "      yield(%2)",
        "  fetch(%5)",
    ]


@pytest.mark.parametrize("program", [branching(after=3), branching(then=(5,))])
def test_a_value_is_seen_only_after_it_and_inside_its_block(program):
    with pytest.raises(Malformed, match="which is undefined"):
        program.verify()


def test_a_function_answers_to_the_names_of_its_operators():
    assert names_of("conv1d") == {"conv1d", "conv2d", "depthwise_conv2d"}
    assert names_of("mean") == {"mean", "reduce_mean"}
    for operator in OPERATORS.values():
        homes = (paddle, paddle.linalg, paddle.nn.functional, paddle.nn.functional.flash_attention)
        assert all(any(name in dir(home) for home in homes) for name in operator.serves)


X = np.array([[0.5, -1.0, 2.0], [0.25, 0.0, -3.0]], "f")
CHANCES = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]], "f")
LOGS = X - np.log(np.exp(X).sum(1, keepdims=True))
SOFTMAX = {"use_softmax": True, "numeric_stable_mode": True, "ignore_index": -100, "axis": -1}


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "expected"),
    [
        ("bce_loss", [CHANCES, np.ones_like(X)], {}, [-np.log(CHANCES)]),
        (
            "cross_entropy_with_softmax",
            [X, np.array([[2], [-100]])],
            {"soft_label": False, **SOFTMAX},
            [np.exp(LOGS), [[-LOGS[0, 2]], [0]]],
        ),
        (
            "cross_entropy_with_softmax",
            [X, CHANCES],
            {"soft_label": True, **SOFTMAX},
            [np.exp(LOGS), -(CHANCES * LOGS).sum(1, keepdims=True)],
        ),
        (
            "huber_loss",
            [X, np.zeros_like(X)],
            {"delta": 0.5},
            [np.where(abs(X) < 0.5, X * X / 2, (abs(X) - 0.25) / 2), -X],
        ),
        ("kldiv_loss", [X, CHANCES], {"reduction": "none"}, [CHANCES * (np.log(CHANCES) - X)]),
        (
            "sigmoid_cross_entropy_with_logits",
            [X, np.array([[1, 1, -1], [1, -1, 1]], "f"), None],
            {"normalize": True, "ignore_index": -1},
            [np.log1p(np.exp(-X)) * [[1, 1, 0], [1, 0, 1]] / 4],
        ),
        ("frobenius_norm", [X, np.array([0, 1])], {"keepdim": False}, [np.linalg.norm(X)]),
        (
            "warpctc",
            [X[:, None], np.array([[2]], "int32"), np.array([1]), np.array([1])],
            {"blank": 0, "norm_by_times": False},
            [[[-LOGS[0, 2]]]],
        ),
        (
            "flash_attn",
            [*[X[None, :1, None]] * 3, None, None],
            {
                "dropout": 0,
                "causal": True,
                "return_softmax": False,
                "is_test": True,
                "rng_name": "",
            },
            [X[None, :1, None]],
        ),
    ],
)
def test_losses(name, operands, attributes, expected):
    operands = [each if each is None else paddle.to_tensor(each) for each in operands]
    found = OPERATORS[name].entry(*operands, **attributes)
    for result, value in zip(found if type(found) is tuple else [found], expected, strict=True):
        assert result.shape == list(np.shape(value))
        np.testing.assert_allclose(result.numpy(), value, rtol=1e-5, atol=1e-7)
